//! The types, constants and variables that a module defines before its functions.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use spirv::{AccessQualifier, BuiltIn, Decoration, Dim, LinkageType, Op, StorageClass};

use super::annotations::Annotations;
use super::constants::Constant;
use super::function_pointers::Targets;
use super::lines::Lines;
use super::module::Spirv;
use super::output::Output;
use super::types::{Image, Kind, Space, Type};
use super::words::{Id, Instruction, Result, require, truncated, unsupported};

const MAX_ALIGNMENT: u64 = 1 << 29;

#[derive(Clone)]
pub enum Global {
    /// Also the address of a variable.
    Constant(Constant),
    BuiltIn(BuiltIn),
    /// A constant variable in private memory. Each function that uses it gets a copy.
    Private(Constant),
}

pub struct Globals<'a> {
    pub annotations: Annotations<'a>,
    pub output: Output,
    /// Only if the debugger's checks will be added.
    pub lines: Option<Lines<'a>>,
    pub targets: Targets<'a>,
    specialisations: &'a BTreeMap<u32, u64>,
    types: HashMap<Id, Type>,
    pub values: HashMap<Id, (Type, Global)>,
}

impl<'a> Globals<'a> {
    pub fn new(annotations: Annotations<'a>, output: Output, module: &'a Spirv) -> Self {
        Self {
            annotations,
            output,
            lines: None,
            targets: Targets::of(module.bytes()),
            specialisations: &module.values,
            types: HashMap::default(),
            values: HashMap::default(),
        }
    }

    pub fn ty(&self, id: Id) -> Result<Type> {
        (self.types.get(&id).cloned()).ok_or_else(|| format!("%{id} is not a type"))
    }

    /// It is void for an untyped pointer.
    pub fn pointee(&self, pointer: &Type) -> Result<Type> {
        match pointer.kind {
            Kind::Pointer(_, 0) => Ok(Type::void()),
            Kind::Pointer(_, pointee) => self.ty(pointee),
            _ => Err(format!("{pointer} is not a pointer")),
        }
    }

    pub fn constant(&self, id: Id) -> Result<(Type, Constant)> {
        match self.values.get(&id) {
            Some((ty, Global::Constant(constant))) => Ok((ty.clone(), constant.clone())),
            _ => Err(format!("%{id} is not a constant")),
        }
    }

    pub fn constant_of(&self, id: Id, expected: &Type) -> Result<Constant> {
        let (ty, constant) = self.constant(id)?;
        ty.require(expected)?;
        Ok(constant)
    }

    pub fn integer(&self, id: Id) -> Result<u64> {
        match self.constant(id)? {
            (ty, Constant::Bits(bits)) if ty.has_ints() => Ok(bits),
            _ => Err(format!("%{id} is not a constant integer")),
        }
    }

    /// What a decoration promises of a pointer, or asks of a variable.
    pub fn stated_alignment(&self, id: Id) -> Result<Option<u64>> {
        let by_id = self.annotations.number(id, Decoration::AlignmentId);
        let literal = self.annotations.number(id, Decoration::Alignment);
        let stated = by_id
            .map(|it| self.integer(it))
            .transpose()?
            .or(literal.map(u64::from));
        stated
            .filter(|&it| it > 0)
            .map(checked_alignment)
            .transpose()
    }

    /// Of a variable that holds a value of that type.
    pub fn alignment(&self, id: Id, ty: &Type) -> Result<u64> {
        ty.require_size()?;
        Ok(self.stated_alignment(id)?.unwrap_or(1).max(ty.alignment))
    }

    /// Takes an instruction that stands outside the functions.
    pub fn read(&mut self, it: Instruction<'a>) -> Result<()> {
        let is_read_elsewhere = matches!(
            it.op,
            Op::Capability
                | Op::Extension
                | Op::ExtInstImport
                | Op::MemoryModel
                | Op::EntryPoint
                | Op::ExecutionMode
                | Op::ExecutionModeId
                | Op::ModuleProcessed
        );
        if is_read_elsewhere
            || it.op.is_debug()
            || it.op.is_annotation()
            || self.annotations.is_remark(it)
        {
            return Ok(());
        } else if it.op.is_type()
            || matches!(it.op, Op::TypeForwardPointer | Op::TypeUntypedPointerKHR)
        {
            return self.read_type(it);
        }
        let is_variable = matches!(it.op, Op::Variable | Op::UntypedVariableKHR);
        let is_constant = it.op.is_constant()
            || matches!(
                it.op,
                Op::Undef | Op::SizeOf | Op::ConstantFunctionPointerINTEL
            );
        if !is_variable && !is_constant {
            return unsupported("outside a function, this instruction");
        }
        let (ty, id) = (self.ty(it.word(0)?)?, it.word(1)?);
        ty.require_size()?;
        let (ty, it) = typed_variable(it.skip(2), &ty)?;
        let global = match is_variable {
            true => self.read_variable(it, &ty, id)?,
            false => Global::Constant(self.read_constant(it, &ty, id)?),
        };
        require!(
            self.values.insert(id, (ty, global)).is_none(),
            "%{id} is defined twice"
        );
        self.output.budget.spend(0)
    }

    fn read_type(&mut self, it: Instruction) -> Result<()> {
        let id = it.word(0)?;
        let ty = |index| self.ty(it.word(index)?);
        let types = |start| {
            it.words_from(start)
                .iter()
                .map(|&id| self.ty(id))
                .collect::<Result<_>>()
        };
        let space = || Space::of(it.enumerant(1, StorageClass::from_u32)?);
        let kind = match it.op {
            Op::TypeVoid => Kind::Void,
            Op::TypeBool => Kind::Bool,
            Op::TypeInt => Kind::Int(it.word(1)?),
            Op::TypeFloat if it.operands.len() <= 2 => Kind::Float(it.word(1)?),
            Op::TypeVector => Kind::Vector(ty(1)?, it.word(2)?),
            Op::TypeArray => Kind::Array(ty(1)?, self.integer(it.word(2)?)?),
            Op::TypeRuntimeArray => Kind::Array(ty(1)?, 0),
            Op::TypeStruct => {
                let is_packed = self.annotations.has(id, Decoration::CPacked);
                Kind::Struct {
                    id,
                    members: types(1)?,
                    is_packed,
                }
            }
            Op::TypeOpaque => Kind::Opaque(it.string(1)?.0),
            Op::TypeForwardPointer if self.types.contains_key(&id) => return Ok(()),
            Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => Kind::Pointer(space()?, 0),
            Op::TypePointer => Kind::Pointer(space()?, it.word(2)?),
            Op::TypeFunction => Kind::Function {
                returns: ty(1)?,
                parameters: types(2)?,
            },
            Op::TypeImage => Kind::Image(image(it)?),
            Op::TypeSampler => Kind::Sampler,
            Op::TypeSampledImage if matches!(ty(1)?.kind, Kind::Image(_)) => {
                Kind::SampledImage(ty(1)?)
            }
            Op::TypeEvent => Kind::Event,
            Op::TypePipe => Kind::Pipe(it.enumerant(1, AccessQualifier::from_u32)?),
            Op::TypeReserveId => Kind::Reservation,
            _ => return unsupported("this type"),
        };
        let ty = Type::checked(kind)?;
        match &ty.kind {
            Kind::Struct {
                members, is_packed, ..
            } => {
                let mut list = Vec::new();
                for member in members.iter().map(|it| it.stored().to_string()) {
                    self.output.budget.spend(member.len())?;
                    list.push(member);
                }
                let (open, close) = if *is_packed { ("<{", "}>") } else { ("{", "}") };
                self.output.line(format_args!(
                    "{ty} = type {open} {} {close}",
                    list.join(", ")
                ));
            }
            Kind::Array(..) => self.output.budget.spend(ty.to_string().len())?,
            _ => {}
        }
        let is_announced = |old: Type| matches!(old.kind, Kind::Pointer(_, 0)) && old == ty;
        require!(
            self.types.insert(id, ty.clone()).is_none_or(is_announced),
            "%{id} is defined twice"
        );
        Ok(())
    }

    fn read_constant(&mut self, it: Instruction<'a>, ty: &Type, id: Id) -> Result<Constant> {
        let spec_id = self.annotations.number(id, Decoration::SpecId);
        let given = spec_id
            .and_then(|it| self.specialisations.get(&it))
            .copied();
        let is_number = ty.is_scalar() && ty.has_numbers();
        Ok(match (it.op, &ty.kind) {
            (Op::Undef, _) => Constant::Undefined,
            (Op::ConstantNull, _) => Constant::null(ty),
            (Op::SpecConstantTrue | Op::SpecConstantFalse, Kind::Bool)
                if let Some(given) = given =>
            {
                Constant::Bits((given != 0).into())
            }
            (Op::ConstantTrue | Op::SpecConstantTrue, Kind::Bool) => Constant::Bits(1),
            (Op::ConstantFalse | Op::SpecConstantFalse, Kind::Bool) => Constant::Bits(0),
            (Op::SpecConstant, _) if is_number && let Some(given) = given => {
                Constant::Bits(truncated(given, ty.bits()))
            }
            (Op::Constant | Op::SpecConstant, _) if is_number => {
                Constant::Bits(it.number(0, ty.bits())?)
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
                let count = it.operands.len() as u64;
                require!(count == ty.length()?, "{ty} does not have {count} members");
                let members = it.operands.iter().zip(0..);
                let members = members.map(|(&id, index)| self.constant_of(id, ty.member(index)?));
                let members: Rc<[_]> = members.collect::<Result<_>>()?;
                // DPC++ spells out the initialiser that a variable in local memory does not have.
                match members.iter().all(|it| matches!(it, Constant::Undefined)) {
                    true => Constant::Undefined,
                    false => Constant::Composite(members),
                }
            }
            (Op::ConstantSampler, Kind::Sampler) => match *it.operands {
                [addressing @ 0..=4, is_normalised @ 0..=1, filter @ 0..=1] => {
                    Constant::Sampler(is_normalised | addressing << 1 | 0x10 << filter)
                }
                _ => return Err("there is no such sampler".into()),
            },
            (Op::ConstantFunctionPointerINTEL, Kind::Pointer(..)) => {
                Constant::Function(self.targets.add(it, &self.annotations)?)
            }
            (Op::SizeOf, Kind::Int(32)) => {
                let (pointer, _) = self
                    .values
                    .get(&it.word(0)?)
                    .ok_or("its pointer is not defined")?;
                Constant::Bits(truncated(self.pointee(pointer)?.size, 32))
            }
            (Op::SpecConstantOp, _) => {
                let mut operation = it.skip(1);
                operation.op = it.enumerant(0, Op::from_u32)?;
                let folded = self.fold(operation, ty, id);
                folded.map_err(|reason| format!("Op{:?}: {reason}", operation.op))?
            }
            _ => return unsupported(format_args!("such a constant of type {ty}")),
        })
    }
}

pub fn linkage_text(linkage: Option<LinkageType>) -> &'static str {
    match linkage {
        None => "internal",
        Some(LinkageType::Export) => "hidden",
        Some(LinkageType::Import) => "external hidden",
        // A link would drop a `linkonce_odr` that only a later input needs.
        Some(LinkageType::LinkOnceODR) => "weak_odr hidden",
    }
}

pub fn checked_alignment(bytes: u64) -> Result<u64> {
    require!(
        bytes.is_power_of_two() && bytes <= MAX_ALIGNMENT,
        "{bytes} is not an alignment"
    );
    Ok(bytes)
}

fn image(it: Instruction) -> Result<Image> {
    let (is_depth, is_array, is_multisampled) =
        (it.word(3)? == 1, it.word(4)? == 1, it.word(5)? == 1);
    let (shape, dimensions) = match (it.enumerant(2, Dim::from_u32)?, is_array, is_depth) {
        _ if is_multisampled => return unsupported("a multisampled image"),
        (Dim::Dim1D, _, false) => ("1d", 1),
        (Dim::DimBuffer, false, false) => ("1d_buffer", 1),
        (Dim::Dim2D, ..) => ("2d", 2),
        (Dim::Dim3D, false, false) => ("3d", 3),
        _ => return unsupported("an image of this shape"),
    };
    let (array, depth) = (
        if is_array { "_array" } else { "" },
        if is_depth { "_depth" } else { "" },
    );
    Ok(Image {
        name: format!("image{shape}{array}{depth}"),
        access: match it.operands.get(8) {
            Some(_) => it.enumerant(8, AccessQualifier::from_u32)?,
            None => AccessQualifier::ReadOnly,
        },
        dimensions,
        is_array,
        is_depth,
    })
}

/// The pointer type and the operands that a variable of any scope would have as an `OpVariable`.
pub fn typed_variable<'a>(it: Instruction<'a>, pointer: &Type) -> Result<(Type, Instruction<'a>)> {
    Ok(match it.op {
        Op::UntypedVariableKHR => (
            Type::checked(Kind::Pointer(pointer.space()?, it.word(1)?))?,
            it.skip(1),
        ),
        _ => (pointer.clone(), it),
    })
}
