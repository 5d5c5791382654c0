//! Variables, loads, stores and copies, and arithmetic on pointers.

use spirv::{MemoryAccess, Op};

use crate::compiler::spirv::body::{Body, Operation};
use crate::compiler::spirv::constants::Constant;
use crate::compiler::spirv::globals::{checked_alignment, typed_variable};
use crate::compiler::spirv::mangling::As;
use crate::compiler::spirv::output::own_symbol;
use crate::compiler::spirv::pointers;
use crate::compiler::spirv::types::{Kind, Space, Type, Value};
use crate::compiler::spirv::words::{Instruction, Result, require};

/// What the memory operands of an instruction say.
#[derive(Clone, Copy)]
pub struct Access {
    pub alignment: u64,
    is_volatile: bool,
    is_nontemporal: bool,
}

impl Access {
    pub fn aligned(alignment: u64) -> Self {
        Self {
            alignment: alignment.max(1),
            is_volatile: false,
            is_nontemporal: false,
        }
    }

    /// `it` starts at the mask, if there is one. What follows the mask's operands is given back.
    fn read<'a>(it: Instruction<'a>, ty: &Type) -> Result<(Self, Instruction<'a>)> {
        let mask = MemoryAccess::from_bits_truncate(it.word(0).unwrap_or(0));
        let without_operands =
            MemoryAccess::VOLATILE | MemoryAccess::NONTEMPORAL | MemoryAccess::NON_PRIVATE_POINTER;
        let access = Self {
            alignment: match mask.contains(MemoryAccess::ALIGNED) && it.word(1)? > 0 {
                true => checked_alignment(it.word(1)?.into())?,
                false => ty.alignment.max(1),
            },
            is_volatile: mask.contains(MemoryAccess::VOLATILE),
            is_nontemporal: mask.contains(MemoryAccess::NONTEMPORAL),
        };
        Ok((
            access,
            it.skip(1 + (mask - without_operands).bits().count_ones() as usize),
        ))
    }

    /// The words before and after the operands of a load or a store.
    fn text(self) -> (&'static str, String) {
        let hint = if self.is_nontemporal {
            ", !nontemporal !{i32 1}"
        } else {
            ""
        };
        (
            if self.is_volatile { "volatile " } else { "" },
            format!("align {}{hint}", self.alignment),
        )
    }
}

pub fn require_writable(pointer: &Value) -> Result<()> {
    require!(
        pointer.ty.space()? != Space::Constant,
        "it writes constant memory"
    );
    Ok(())
}

impl Body<'_, '_> {
    pub fn private_variable(&mut self, Operation { it, ty, id, .. }: &Operation) -> Result<Value> {
        require!(
            ty.space()? == Space::Private,
            "a function has only private variables"
        );
        let (ty, it) = typed_variable(*it, ty)?;
        let (variable, pointee) = (self.variable(&ty, *id)?, self.globals.pointee(&ty)?);
        if let Ok(initial) = it.word(1) {
            self.store_id(
                &variable,
                &pointee,
                initial,
                Access::aligned(pointee.alignment),
            )?;
        }
        Ok(variable)
    }

    pub fn mark_lifetime(&mut self, it: Instruction) -> Result<()> {
        let variable = self.value(it.word(0)?)?;
        if variable.ty.space()? == Space::Private {
            let edge = if it.op == Op::LifetimeStart {
                "start"
            } else {
                "end"
            };
            let whole = Value::new(&Type::int(64), "-1");
            self.call(
                &format!("llvm.lifetime.{edge}.p5"),
                &Type::void(),
                &[&whole, &variable],
            );
        }
        Ok(())
    }

    pub fn load(&mut self, Operation { it, ty, .. }: &Operation) -> Result<Value> {
        let pointer = self.value(it.word(0)?)?;
        self.load_from(&pointer, ty, Access::read(it.skip(1), ty)?.0)
    }

    pub fn load_from(&mut self, pointer: &Value, ty: &Type, access: Access) -> Result<Value> {
        pointer.ty.space().and(ty.require_size())?;
        let (stored, (before, after)) = (ty.stored(), access.text());
        let value = self.compute(
            &stored,
            format_args!("load {before}{stored}, {pointer}, {after}"),
        );
        Ok(self.unstored(&value, ty))
    }

    pub fn store(&mut self, Operation { it, .. }: &Operation) -> Result<()> {
        let pointer = self.value(it.word(0)?)?;
        let ty = match self.globals.constant(it.word(1)?) {
            Ok((ty, _)) => ty,
            Err(_) => self.value(it.word(1)?)?.ty,
        };
        self.store_id(&pointer, &ty, it.word(1)?, Access::read(it.skip(2), &ty)?.0)
    }

    fn store_id(&mut self, pointer: &Value, ty: &Type, id: u32, access: Access) -> Result<()> {
        let is_aggregate = |ty: &Type| matches!(ty.kind, Kind::Array(..) | Kind::Struct { .. });
        match self.globals.constant(id) {
            Ok((own, constant)) if is_aggregate(&own) && !access.is_volatile => {
                own.require(ty)?;
                self.store_constant(pointer, ty, &constant, access.alignment)
            }
            _ => self
                .value(id)
                .and_then(|value| self.store_to(pointer, &value, access)),
        }
    }

    pub fn store_to(&mut self, pointer: &Value, value: &Value, access: Access) -> Result<()> {
        require_writable(pointer)?;
        let (value, (before, after)) = (self.stored(value), access.text());
        self.emit(format_args!("store {before}{value}, {pointer}, {after}"));
        Ok(())
    }

    /// As clang does it: a store would take an instruction for each member.
    pub fn store_constant(
        &mut self,
        pointer: &Value,
        ty: &Type,
        constant: &Constant,
        alignment: u64,
    ) -> Result<()> {
        require_writable(pointer)?;
        let size = Value::int(64, ty.size);
        match constant {
            Constant::Undefined => {}
            Constant::Null => {
                let name = format!("llvm.memset.{}.i64", pointer.ty.suffix());
                let arguments = [
                    pointer,
                    &Value::int(8, 0),
                    &size,
                    &Value::new(&Type::bool(), "false"),
                ];
                self.call(&name, &Type::void(), &arguments);
            }
            _ => {
                let (mut content, number) = (String::new(), self.fresh(ty).text);
                constant.write_stored(ty, &mut content, &mut self.globals.output.budget)?;
                let (name, own) = (
                    format!("@{}.{}", own_symbol(self.function.id), &number[1..]),
                    ty.alignment,
                );
                self.globals.output.line(format_args!(
                    "{name} = private unnamed_addr addrspace(4) constant {content}, align {own}"
                ));
                let source = Value::new(&Type::pointer(Space::Constant), name);
                self.copy([(pointer, alignment), (&source, own)], &size, false)?;
            }
        }
        Ok(())
    }

    pub fn copy_memory(&mut self, Operation { it, op, .. }: &Operation) -> Result<()> {
        let [to, from] = self.operands(*it)?;
        let (ty, size, operands) = match op {
            Op::CopyMemorySized => (Type::int(8), self.value(it.word(2)?)?, it.skip(3)),
            _ => {
                let mut ty = self.globals.pointee(&to.ty)?;
                if ty.is_void() {
                    ty = self.globals.pointee(&from.ty)?;
                }
                ty.require_size()?;
                (ty.clone(), Value::int(64, ty.size), it.skip(2))
            }
        };
        let (writing, rest) = Access::read(operands, &ty)?;
        let reading = if rest.operands.is_empty() {
            writing
        } else {
            Access::read(rest, &ty)?.0
        };
        let is_volatile = writing.is_volatile || reading.is_volatile;
        self.copy(
            [(&to, writing.alignment), (&from, reading.alignment)],
            &size,
            is_volatile,
        )
    }

    /// The target comes first. Each pointer has its alignment.
    pub fn copy(
        &mut self,
        ends: [(&Value, u64); 2],
        size: &Value,
        is_volatile: bool,
    ) -> Result<()> {
        let [(to, _), (from, _)] = ends;
        require_writable(to).and(from.ty.space())?;
        let (size, name) = (
            self.count(size, 64)?,
            format!("llvm.memcpy.{}.{}.i64", to.ty.suffix(), from.ty.suffix()),
        );
        self.globals.output.declare(&name, || {
            format!("declare void @{name}({}, {}, i64, i1)", to.ty, from.ty)
        });
        let [to, from] =
            ends.map(|(it, alignment)| format!("{} align {alignment} {}", it.ty, it.text));
        self.emit(format_args!(
            "call void @{name}({to}, {from}, {size}, i1 {is_volatile})"
        ));
        Ok(())
    }

    pub fn access_chain(&mut self, Operation { it, op, .. }: &Operation) -> Result<Value> {
        let typed = pointers::typed_chain(*op);
        let rest = it.skip(typed.is_some().into());
        let (base, indices) = (self.value(rest.word(0)?)?, self.all_operands(rest.skip(1))?);
        let pointee = match typed {
            Some(_) => self.globals.ty(it.word(0)?)?,
            None => self.globals.pointee(&base.ty)?,
        };
        let (keyword, operands) =
            pointers::access_chain(typed.unwrap_or(*op), &base, &pointee, &indices)?;
        Ok(self.compute(&base.ty, format_args!("{keyword} {operands}")))
    }

    /// The pointer that lies that many elements further.
    pub fn element(&mut self, pointer: &Value, element: &Type, index: &Value) -> Result<Value> {
        let (keyword, operands) = pointers::access_chain(
            Op::PtrAccessChain,
            pointer,
            element,
            std::slice::from_ref(index),
        )?;
        Ok(self.compute(&pointer.ty, format_args!("{keyword} {operands}")))
    }

    pub fn compare_pointers(&mut self, Operation { it, op, ty, .. }: &Operation) -> Result<Value> {
        let [one, other] = self.operands(*it)?;
        let (space, pointee) = (one.ty.space()?, self.globals.pointee(&one.ty)?);
        let size = if pointee.is_void() { 1 } else { pointee.size };
        other.ty.require(&one.ty)?;
        if *op != Op::PtrDiff {
            return Ok(self.compare(
                if *op == Op::PtrEqual {
                    "icmp eq"
                } else {
                    "icmp ne"
                },
                &one,
                &other,
            ));
        }
        require!(size > 0, "what it points to has no size");
        let address = Type::int(if space.is_narrow() { 32 } else { 64 });
        let [one, other] = [one, other].map(|it| self.cast("ptrtoint", &it, &address));
        let bytes = self.binary("sub", &one, &other);
        let bytes = self.resize(&bytes, 64, true)?;
        let elements = self.binary("sdiv", &bytes, &Value::int(64, size));
        self.resize(&elements, ty.bits(), true)
    }

    pub fn pointer_semantics(&mut self, Operation { it, .. }: &Operation) -> Result<Value> {
        let pointer = self
            .value(it.word(0)?)?
            .retyped(&Type::pointer(Space::Generic))?;
        let fences = self.library(
            "get_fence",
            &Type::int(32),
            &[(As::PointerTo(&Type::void()), &pointer)],
        )?;
        // The bits for local and global memory are in the same order.
        Ok(self.binary("shl", &fences, &Value::int(32, 8)))
    }

    pub fn size_of(&mut self, Operation { it, ty, .. }: &Operation) -> Result<Value> {
        let pointer = self.value(it.word(0)?)?;
        let size = Value::int(64, self.globals.pointee(&pointer.ty)?.size);
        self.resize(&size, ty.bits(), false)
    }
}
