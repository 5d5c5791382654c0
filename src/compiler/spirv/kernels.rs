//! The kernel for each entry point. It calls the entry point's function, which is inlined at once.

use std::fmt::Write;

use foldhash::HashMap;
use spirv::{
    AccessQualifier, Decoration, ExecutionMode, ExecutionModel,
    FunctionParameterAttribute as Attribute,
};

use super::debug_entries::Position;
use super::functions::{Function, Functions, is_restricted};
use super::globals::Globals;
use super::lines::declaring;
use super::output::CALL;
use super::template::Template;
use super::types::{Kind, Space, Type};
use super::words::{Id, Instruction, Result, require, unsupported};
use crate::compiler::ir::functions::SMALL_GROUPS;
use crate::compiler::ir::wave_sizes;
use crate::compiler::symbols::{quoted, symbol};

/// For local memory of an unknown type, so that the widest access is aligned.
const LOCAL_ALIGNMENT: u64 = 16;
/// Khronos's translator can keep the source's types in strings that start so.
const TYPES: &[u8] = b"kernel_arg_type.";
const QUALIFIERS: &[u8] = b"kernel_arg_type_qual.";

pub struct Kernels<'a, 'm> {
    functions: &'m Functions<'a>,
    template: &'m Template,
    names_all_arguments: bool,
    bodies: HashMap<&'m [u8], &'m Function<'a>>,
    /// The lists of types and qualifiers, by the start of their strings.
    lists: HashMap<Vec<u8>, Vec<Vec<u8>>>,
}

/// What `clGetKernelArgInfo` tells.
struct Argument {
    /// As SPIR numbers them.
    space: u32,
    access: &'static str,
    base_type: Vec<u8>,
    type_name: Vec<u8>,
    qualifiers: String,
    name: Vec<u8>,
}

impl<'a, 'm> Kernels<'a, 'm> {
    pub fn new(
        functions: &'m Functions<'a>,
        template: &'m Template,
        names_all_arguments: bool,
        globals: &Globals,
    ) -> Self {
        let bodies = functions.values().filter(|it| it.is_kernels_body);
        let strings = globals.annotations.strings.values();
        let lists = strings
            .filter(|it| it.starts_with(TYPES) || it.starts_with(QUALIFIERS))
            .filter_map(|it| {
                let (start, list) = it.split_at(memchr::memrchr(b'.', it)?);
                Some((
                    start.to_vec(),
                    list[1..].split(|&it| it == b',').map(Vec::from).collect(),
                ))
            });
        Self {
            functions,
            template,
            names_all_arguments,
            bodies: bodies.map(|it| (&it.name[..], it)).collect(),
            lists: lists.collect(),
        }
    }

    pub fn write(&self, entry_point: Instruction, globals: &mut Globals) -> Result<()> {
        let model = entry_point.enumerant(0, ExecutionModel::from_u32)?;
        require!(
            model == ExecutionModel::Kernel,
            "it is a {model:?} shader, not a kernel"
        );
        let (function, name) = (
            self.functions.get(&entry_point.word(1)?),
            entry_point.string(2)?.0,
        );
        let function = function.filter(|it| !it.body.is_empty() && it.returns.is_void());
        let function = function.ok_or("its function must have a body, and return nothing")?;
        require!(
            str::from_utf8(&name).is_ok_and(|it| !it.is_empty()),
            "its name is empty or not UTF-8"
        );
        let symbol = symbol(&name);
        globals.output.define(&symbol)?;
        let inner = self
            .bodies
            .get(&name[..])
            .filter(|it| it.parameters.len() == function.parameters.len());
        let inner = inner.unwrap_or(&function);
        let lists = [TYPES, QUALIFIERS].map(|start| {
            let list = self.lists.get(&[start, &name].concat());
            // Each item ends with a comma.
            list.filter(|it| it.len() == function.parameters.len() + 1)
        });

        let (mut parameters, mut passed, mut described) = (Vec::new(), Vec::new(), Vec::new());
        let Globals {
            lines,
            annotations,
            output,
            ..
        } = globals;
        let (description, location) = lines.as_mut().map_or(Default::default(), |it| {
            let description = it.begin_function(function.id, &name, annotations, output);
            (
                description,
                it.location(Position::default(), annotations, output),
            )
        });
        let (mut variables, mut copies) = (String::new(), String::new());
        for (index, ((id, ty), (inner_id, _))) in function
            .parameters
            .iter()
            .zip(&inner.parameters)
            .enumerate()
        {
            let (ids, listed) = (
                [*id, *inner_id],
                lists.map(|it| it.map(|it| &it[index][..])),
            );
            let argument = describe(ids, ty, listed, globals);
            let mut argument = argument.map_err(|reason| format!("argument {index}: {reason}"))?;
            if self.names_all_arguments && argument.name.is_empty() {
                argument.name = format!("arg{index}").into();
            }
            if ty.space() == Ok(Space::Private) {
                let value = globals.pointee(ty)?.stored();
                let (alignment, size) = (globals.alignment(*id, &value)?, value.size);
                let [from, to] = ["ptr addrspace(4)", "ptr addrspace(5)"]
                    .map(|it| format!("{it} align {alignment}"));
                parameters.push(format!(
                    "ptr addrspace(4) byref({value}) align {alignment} %{index}"
                ));
                let _ = writeln!(
                    variables,
                    "  %copy{index} = alloca {value}, align {alignment}, addrspace(5)"
                );
                let copy = "llvm.memcpy.p5.p4.i64";
                let _ = writeln!(
                    copies,
                    "  call void @{copy}({to} %copy{index}, {from} %{index}, i64 {size}, i1 false)"
                );
                globals.output.declare(copy, || {
                    format!("declare void @{copy}({ty}, ptr addrspace(4), i64, i1)")
                });
                passed.push(format!("{ty} %copy{index}"));
            } else {
                parameters.push(format!(
                    "{ty}{} %{index}",
                    pointer_attributes(ids, ty, globals)?
                ));
                passed.push(format!("{ty} %{index}"));
            }
            // The checks name a local argument after the variable that it is stored in.
            if let (Some(lines), Ok(Space::Local), [_, ..]) =
                (&mut globals.lines, ty.space(), &argument.name[..])
            {
                let node = lines.variable(
                    &argument.name,
                    Position::default(),
                    &globals.annotations,
                    &mut globals.output,
                );
                let home = format!("ptr addrspace(5) %home{index}");
                let declaration = declaring(&home, &node, &mut globals.output);
                let _ = writeln!(
                    variables,
                    "  %home{index} = alloca {ty}, align 4, addrspace(5)"
                );
                let _ = writeln!(
                    copies,
                    "  store {ty} %{index}, {home}, align 4\n  {declaration}{location}"
                );
            }
            globals
                .output
                .budget
                .spend(argument.type_name.len() + argument.name.len())?;
            described.push(argument);
        }

        let mut metadata = argument_metadata(&described, globals);
        let mut attributes = self.template.kernel_attributes.clone();
        let modes = globals
            .annotations
            .execution_modes
            .get(&function.id)
            .cloned()
            .unwrap_or_default();
        let mut stated = Vec::new();
        globals.output.budget.spend(size_of_val(&modes[..]))?;
        for mode in modes {
            let node = execution_mode(mode, &mut attributes, globals)
                .map_err(|reason| mode.blame(reason))?;
            if let Some((kind, items)) = node.filter(|it| !stated.contains(&it.0)) {
                stated.push(kind);
                let _ = write!(metadata, " !{kind} {}", globals.output.tuple(items));
            }
        }
        let group = globals.output.kernel_group(attributes);
        let (parameters, passed, callee) =
            (parameters.join(", "), passed.join(", "), &function.symbol);
        globals.output.line(format_args!(
            "define protected amdgpu_kernel void @{symbol}({parameters}) {group}{description}{metadata} {{
entry:
{variables}{copies}  call void @{callee}({passed}) alwaysinline {CALL}{location}
  ret void
}}"
        ));
        globals.output.budget.spend(0)
    }
}

fn pointer_attributes(ids: [Id; 2], ty: &Type, globals: &Globals) -> Result<String> {
    let Ok(space) = ty.space() else {
        return Ok(String::new());
    };
    let mut alignment = globals
        .stated_alignment(ids[0])?
        .max(globals.stated_alignment(ids[1])?);
    if space == Space::Local {
        // The driver places the memory as this says.
        let natural = Some(globals.pointee(ty)?.alignment).filter(|&it| it > 1);
        alignment = alignment.max(natural.or(Some(LOCAL_ALIGNMENT)));
    }
    let aliasing = if ids.iter().any(|&id| is_restricted(id, globals)) {
        " noalias"
    } else {
        ""
    };
    Ok(format!(
        "{aliasing}{}",
        alignment
            .map(|it| format!(" align {it}"))
            .unwrap_or_default()
    ))
}

/// `listed` has the type and the qualifiers that the source had, if the module kept them.
fn describe(
    ids: [Id; 2],
    ty: &Type,
    listed: [Option<&[u8]>; 2],
    globals: &Globals,
) -> Result<Argument> {
    let annotations = &globals.annotations;
    let has = |attribute| {
        ids.iter()
            .any(|&id| annotations.has_attribute(id, attribute))
    };
    let access = |access| match access {
        AccessQualifier::ReadOnly => "read_only",
        AccessQualifier::WriteOnly => "write_only",
        AccessQualifier::ReadWrite => "read_write",
    };
    let is_signed = !has(Attribute::Zext);
    let pointer = |space| {
        Ok::<_, String>((
            space,
            "none",
            [type_name(&globals.pointee(ty)?, true, globals), b"*".into()].concat(),
        ))
    };
    let (space, access, base_type) = match &ty.kind {
        Kind::Pointer(Space::Global, _) => pointer(1)?,
        Kind::Pointer(Space::Constant, _) => pointer(2)?,
        Kind::Pointer(Space::Local, _) => pointer(3)?,
        Kind::Pointer(Space::Private, _) if has(Attribute::ByVal) => {
            (0, "none", type_name(&globals.pointee(ty)?, true, globals))
        }
        Kind::Image(image) => (1, access(image.access), format!("{}_t", image.name).into()),
        Kind::Pipe(it) => (1, access(*it), "void".into()),
        Kind::Sampler => (0, "none", "sampler_t".into()),
        Kind::Struct { .. } | Kind::Array(..) => (0, "none", type_name(ty, true, globals)),
        _ if ty.c_name(true).is_some() => (0, "none", type_name(ty, is_signed, globals)),
        _ => return Err(format!("a kernel cannot take a {ty}")),
    };
    let was_stated = |word: &str| {
        listed[1].is_some_and(|it| it.split(|&it| it == b' ').any(|it| it == word.as_bytes()))
    };
    let is_pointer = space > 0 && ty.space().is_ok();
    let qualifiers = [
        ("const", space == 2 || has(Attribute::NoWrite)),
        ("restrict", ids.iter().any(|&id| is_restricted(id, globals))),
        (
            "volatile",
            ids.iter()
                .any(|&id| annotations.has(id, Decoration::Volatile)),
        ),
    ];
    let qualifiers = qualifiers
        .into_iter()
        .filter(|it| is_pointer && (it.1 || was_stated(it.0)))
        .map(|it| it.0);
    let pipe = matches!(ty.kind, Kind::Pipe(_)).then_some("pipe");
    // The driver knows an image's shape by the name of its type.
    let listed_type =
        listed[0].filter(|it| !matches!(ty.kind, Kind::Image(_)) && str::from_utf8(it).is_ok());
    let name = ids
        .iter()
        .find_map(|&id| annotations.name(id))
        .unwrap_or_default();
    Ok(Argument {
        space,
        access,
        type_name: listed_type.map_or(base_type.clone(), Vec::from),
        base_type,
        qualifiers: Vec::from_iter(qualifiers.chain(pipe)).join(" "),
        name: String::from_utf8_lossy(name).into_owned().into(),
    })
}

/// As near to the name in OpenCL C as the module tells. Its integers have no sign.
fn type_name(ty: &Type, is_signed: bool, globals: &Globals) -> Vec<u8> {
    let name = match &ty.kind {
        Kind::Struct { id, .. } => globals.annotations.name(*id).unwrap_or(b"anonymous"),
        Kind::Opaque(name) => name,
        Kind::Array(element, _) => {
            return [type_name(element, is_signed, globals), b"[]".into()].concat();
        }
        Kind::Pointer(..) => return "void*".into(),
        Kind::Bool => return "bool".into(),
        _ => return ty.c_name(is_signed).unwrap_or("void".into()).into(),
    };
    let name = String::from_utf8_lossy(name);
    match name.split_once('.') {
        Some((keyword @ ("struct" | "union" | "class"), rest)) => {
            format!("{keyword} {rest}").into()
        }
        _ => format!("struct {name}").into(),
    }
}

fn argument_metadata(arguments: &[Argument], globals: &mut Globals) -> String {
    fn text(bytes: impl AsRef<[u8]>) -> String {
        format!("!{}", quoted(bytes.as_ref()))
    }
    let mut list = |kind: &str, item: fn(&Argument) -> String| {
        format!(
            " !kernel_arg_{kind} {}",
            globals.output.tuple(arguments.iter().map(item))
        )
    };
    let lists = [
        list("addr_space", |it| format!("i32 {}", it.space)),
        list("access_qual", |it| text(it.access)),
        list("type", |it| text(&it.type_name)),
        list("base_type", |it| text(&it.base_type)),
        list("type_qual", |it| text(&it.qualifiers)),
        list("name", |it| text(&it.name)),
    ];
    lists.concat()
}

/// The kind and the items of the metadata that clang has for the same attribute.
fn execution_mode(
    it: Instruction,
    attributes: &mut String,
    globals: &Globals,
) -> Result<Option<(&'static str, Vec<String>)>> {
    use ExecutionMode::*;
    let mode = it.enumerant(1, ExecutionMode::from_u32)?;
    let numbers = |count: usize| {
        let number = |index| match mode {
            LocalSizeId | LocalSizeHintId | SubgroupsPerWorkgroupId => {
                Ok(globals.integer(it.word(index)?)? as u32)
            }
            _ => it.word(index),
        };
        (2..2 + count).map(number).collect::<Result<Vec<u32>>>()
    };
    let items = |numbers: Vec<u32>| numbers.iter().map(|it| format!("i32 {it}")).collect();
    Ok(Some(match mode {
        LocalSize | LocalSizeId => {
            let sizes = numbers(3)?;
            let volume = sizes.iter().copied().fold(1, u32::saturating_mul);
            require!(
                (1..=1024).contains(&volume),
                "a work-group cannot have {volume} items"
            );
            let limits = format!(r#" "amdgpu-flat-work-group-size"="{volume},{volume}""#);
            *attributes = attributes.replace(SMALL_GROUPS, &limits);
            ("reqd_work_group_size", items(sizes))
        }
        LocalSizeHint | LocalSizeHintId => ("work_group_size_hint", items(numbers(3)?)),
        SubgroupSize => ("intel_reqd_sub_group_size", items(numbers(1)?)),
        SubgroupsPerWorkgroup | SubgroupsPerWorkgroupId => (wave_sizes::COUNT, items(numbers(1)?)),
        VecTypeHint => {
            let (lanes, element) = (it.word(2)? >> 16, it.word(2)? as u16);
            let element =
                ["i8", "i16", "i32", "i64", "half", "float", "double"].get(usize::from(element));
            let ty = match (element, lanes) {
                (Some(element), 0 | 1) => element.to_string(),
                (Some(element), 2 | 3 | 4 | 8 | 16) => format!("<{lanes} x {element}>"),
                _ => return Err("there is no such type".into()),
            };
            ("vec_type_hint", vec![format!("{ty} undef"), "i32 1".into()])
        }
        // Nothing is contracted unless an instruction or an option allows it.
        ContractionOff => return Ok(None),
        _ => return unsupported(format_args!("the execution mode {mode:?}")),
    }))
}
