//! A module's functions, as their callers see them.

use foldhash::{HashMap, HashSet};
use spirv::{
    Decoration, FunctionControl, FunctionParameterAttribute as Attribute, LinkageType, Op,
};

use super::globals::{Globals, linkage_text};
use super::output::{CALL, FUNCTION, own_symbol};
use super::types::{Kind, Type};
use super::words::{Id, Instruction, Result, require, unsupported};
use crate::compiler::symbols::symbol;

pub type Functions<'a> = HashMap<Id, Function<'a>>;

pub struct EntryPoints {
    pub names: HashSet<Vec<u8>>,
    pub functions: HashSet<Id>,
}

pub struct Function<'a> {
    pub id: Id,
    /// Its `OpFunction`.
    pub start: Instruction<'a>,
    /// For people.
    pub name: Vec<u8>,
    pub symbol: String,
    pub returns: Type,
    pub parameters: Vec<(Id, Type)>,
    /// It is empty in a declaration.
    pub body: &'a [Instruction<'a>],
    /// Khronos's translator makes an entry point that only calls this, and exports this by its name.
    pub is_kernels_body: bool,
    pub is_entry_point: bool,
    control: FunctionControl,
    linkage: Option<LinkageType>,
}

impl<'a> Function<'a> {
    /// `instructions` ends before the `OpFunctionEnd`.
    pub fn read(
        instructions: &'a [Instruction<'a>],
        globals: &Globals,
        kernels: &EntryPoints,
    ) -> Result<Self> {
        let start = instructions[0];
        let (id, ty) = (start.word(1)?, globals.ty(start.word(3)?)?);
        let Kind::Function {
            returns,
            parameters,
        } = &ty.kind
        else {
            return Err(format!("its type is {ty}"));
        };
        globals.ty(start.word(0)?)?.require(returns)?;
        let first_label = instructions.iter().position(|it| it.op == Op::Label);
        let (head, body) = instructions.split_at(first_label.unwrap_or(instructions.len()));
        let declared = Vec::from_iter(
            head[1..]
                .iter()
                .filter(|it| !globals.annotations.is_remark(**it)),
        );
        require!(
            declared.len() == parameters.len()
                && declared.iter().all(|it| it.op == Op::FunctionParameter),
            "it does not begin with the {} parameters of its type",
            parameters.len()
        );
        let parameters = declared.iter().zip(parameters).map(|(it, expected)| {
            Ok((
                it.word(1)?,
                globals
                    .ty(it.word(0)?)
                    .and_then(|ty| ty.require(expected).map(|()| ty))?,
            ))
        });
        let mut linkage = globals.annotations.linkage(id)?;
        let is_imported = matches!(linkage, Some((_, LinkageType::Import)));
        require!(
            is_imported == body.is_empty(),
            "it must either have a body or be imported"
        );
        let name = (linkage.as_ref().map(|it| &it.0[..])).or(globals.annotations.name(id));
        let name = name.unwrap_or_default().to_vec();
        let is_kernels_body = linkage
            .take_if(|it| !is_imported && kernels.names.contains(&it.0))
            .is_some();
        Ok(Self {
            id,
            start,
            symbol: linkage
                .as_ref()
                .map_or_else(|| own_symbol(id), |it| symbol(&it.0)),
            name,
            returns: returns.clone(),
            parameters: parameters.collect::<Result<_>>()?,
            body,
            is_kernels_body,
            is_entry_point: kernels.functions.contains(&id),
            control: FunctionControl::from_bits_truncate(start.word(2)?),
            linkage: linkage.map(|it| it.1),
        })
    }

    /// Makes it ready to be called, if it is imported.
    pub fn declare(&self, globals: &mut Globals) -> Result<()> {
        if self.body.is_empty() {
            if self.name.starts_with(b"llvm.") {
                return unsupported(format_args!(
                    "LLVM's intrinsic {}",
                    self.name.escape_ascii()
                ));
            }
            let declaration = self.header(globals)?;
            globals.output.declare(&self.symbol, || declaration);
        }
        Ok(())
    }

    /// Its declaration, or the start of its definition. The parameters are `%p0`, `%p1` and so on.
    pub fn header(&self, globals: &Globals) -> Result<String> {
        let is_definition = !self.body.is_empty();
        let parameters = self.parameters.iter().enumerate().map(|(index, (id, ty))| {
            let promises = if is_definition {
                promises(*id, ty, globals)?
            } else {
                String::new()
            };
            Ok(format!(
                "{ty}{}{promises} %p{index}",
                extension(*id, ty, globals)
            ))
        });
        let parameters = parameters.collect::<Result<Vec<_>>>()?.join(", ");
        let (returns, symbol) = (&self.returns, &self.symbol);
        let signature = format!(
            "{} {returns} @{symbol}({parameters})",
            extension(self.id, returns, globals)
        );
        // Forced inlining could make a vast program of a small one, so `Inline` stays a hint.
        let inlining = match self.control {
            _ if self.is_kernels_body => "",
            // At -O0 clang forbids all inlining, for the sake of a debugger that there is not.
            it if it.contains(FunctionControl::OPT_NONE_EXT) => "",
            it if it.contains(FunctionControl::DONT_INLINE) => " noinline",
            it if it.contains(FunctionControl::INLINE) => " inlinehint",
            _ => "",
        };
        Ok(match is_definition {
            true => format!(
                "define {}{signature}{inlining} {FUNCTION}",
                linkage_text(self.linkage)
            ),
            false => format!("declare hidden{signature} {CALL}"),
        })
    }
}

fn extension(id: Id, ty: &Type, globals: &Globals) -> &'static str {
    match ty.kind {
        Kind::Bool => " zeroext",
        Kind::Int(_) if globals.annotations.has_attribute(id, Attribute::Sext) => " signext",
        Kind::Int(_) if globals.annotations.has_attribute(id, Attribute::Zext) => " zeroext",
        _ => "",
    }
}

pub fn is_restricted(id: Id, globals: &Globals) -> bool {
    globals.annotations.has_attribute(id, Attribute::NoAlias)
        || globals.annotations.has(id, Decoration::Restrict)
}

/// What the optimiser may take for granted of a pointer parameter.
fn promises(id: Id, ty: &Type, globals: &Globals) -> Result<String> {
    if ty.space().is_err() || globals.annotations.has_attribute(id, Attribute::ByVal) {
        return Ok(String::new());
    }
    let alignment = globals
        .stated_alignment(id)?
        .map(|it| format!(" align {it}"));
    let aliasing = if is_restricted(id, globals) {
        " noalias"
    } else {
        ""
    };
    Ok(format!("{aliasing}{}", alignment.unwrap_or_default()))
}
