//! What a work-group or a sub-group does together: copies, votes, broadcasts, reductions and scans.

use spirv::{GroupOperation, Op, Scope};

use crate::compiler::spirv::body::{Body, Operation};
use crate::compiler::spirv::mangling::As;
use crate::compiler::spirv::types::{Kind, Space, Type, Value};
use crate::compiler::spirv::words::{Id, Result, require, unsupported};

pub const SUB_GROUP: &str = "sub_group";
const EVENT: &str = "ocl_event";

/// A type of that size for which the libraries have the copies of a group.
fn element_of(bytes: u64) -> Result<Type> {
    match bytes {
        1 | 2 | 4 | 8 => Ok(Type::int(8 * bytes as u32)),
        16 | 32 | 64 | 128 => Ok(Type::int(64).times(bytes as u32 / 8)),
        _ => unsupported(format_args!("an element of {bytes} bytes")),
    }
}

impl Body<'_, '_> {
    /// How the names of the built-in functions for an execution scope start.
    pub fn group(&mut self, scope: Id) -> Result<&'static str> {
        match self.scope(scope)? {
            Some(Scope::Workgroup) => Ok("work_group"),
            Some(Scope::Subgroup) => Ok(SUB_GROUP),
            _ => unsupported("a group other than a work-group or a sub-group"),
        }
    }

    pub fn require_group(&mut self, scope: Id, group: &str) -> Result<()> {
        require!(
            self.group(scope)? == group,
            "it is supported only for a {}",
            group.replace('_', "-")
        );
        Ok(())
    }

    /// The libraries' copies are done when they return, so an event is only handed on.
    pub fn copy_as_group(&mut self, Operation { it, op, .. }: &Operation) -> Result<Value> {
        self.require_group(it.word(0)?, "work_group")?;
        let [to, from] = self.operands(it.skip(1))?;
        let (element, rest) = match op {
            Op::GroupAsyncCopy => (self.globals.pointee(&to.ty)?, it.skip(3)),
            _ => (element_of(self.globals.integer(it.word(3)?)?)?, it.skip(4)),
        };
        let [count, stride, event] = self.operands(rest)?;
        let spaces = [to.ty.space()?, from.ty.space()?];
        require!(
            spaces.contains(&Space::Local) && spaces.contains(&Space::Global),
            "it copies only between global and local memory"
        );
        let is_strided = stride.bits != Some(1);
        let (count, stride) = (self.count(&count, 64)?, self.count(&stride, 64)?);
        let space = if self.template.has_private_events {
            Space::Private
        } else {
            Space::Generic
        };
        let none = Value::new(&Type::pointer(space), "null");
        let mut arguments = vec![
            (As::PointerTo(&element), &to),
            (As::ConstPointerTo(&element), &from),
            (As::Unsigned, &count),
        ];
        arguments.extend(is_strided.then_some((As::Unsigned, &stride)));
        arguments.push((As::Named(EVENT), &none));
        let name = if is_strided {
            "async_work_group_strided_copy"
        } else {
            "async_work_group_copy"
        };
        self.library(name, &none.ty, &arguments).map(|_| event)
    }

    pub fn wait_for_events(&mut self, Operation { it, ty, .. }: &Operation) -> Result<()> {
        self.require_group(it.word(0)?, "work_group")?;
        let [count, events] = self.operands(it.skip(1))?;
        let (count, events, event) = (
            self.count(&count, 32)?,
            self.generic(&events)?,
            Type::checked(Kind::Event)?,
        );
        self.library(
            "wait_group_events",
            ty,
            &[(As::Signed, &count), (As::PointerTo(&event), &events)],
        )
        .map(drop)
    }

    pub fn vote(&mut self, Operation { it, op, .. }: &Operation) -> Result<Value> {
        let name = match op {
            Op::GroupAll => format!("{}_all", self.group(it.word(0)?)?),
            Op::GroupAny => format!("{}_any", self.group(it.word(0)?)?),
            _ => {
                self.require_group(it.word(0)?, SUB_GROUP)?;
                format!(
                    "sub_group_non_uniform_{}",
                    if *op == Op::GroupNonUniformAll {
                        "all"
                    } else {
                        "any"
                    }
                )
            }
        };
        let predicate = self.predicate(it.word(1)?)?;
        let answer = self.library(&name, &predicate.ty, &[(As::Signed, &predicate)])?;
        Ok(self.is_not_zero(&answer))
    }

    /// A truth value as the `int` that OpenCL C takes.
    pub fn predicate(&mut self, id: Id) -> Result<Value> {
        let truth = self.value(id)?.retyped(&Type::bool())?;
        self.count(&truth, 32)
    }

    pub fn broadcast(&mut self, Operation { it, .. }: &Operation) -> Result<Value> {
        let (group, [value, id]) = (self.group(it.word(0)?)?, self.operands(it.skip(1))?);
        let (bits, dimensions) = if group == SUB_GROUP { (32, 1) } else { (64, 3) };
        require!(id.ty.lanes() <= dimensions, "its id is a {}", id.ty);
        let id = self.resize(&id, bits, false)?;
        let id = Vec::from_iter((0..id.ty.lanes()).map(|lane| self.lane(&id, lane)));
        self.moved(
            &format!("{group}_broadcast"),
            &[value],
            &Vec::from_iter(id.iter().map(|it| (As::Unsigned, it))),
        )
    }

    /// Calls a function that brings a value from another work-item, for each lane of it, as a `uint` or
    /// a `ulong`. Every such function has those two forms.
    pub fn moved(&mut self, name: &str, values: &[Value], rest: &[(As, &Value)]) -> Result<Value> {
        let ty = values[0].ty.clone();
        require!(
            ty.lane().is_scalar() && values.iter().all(|it| it.ty == ty),
            "it takes no {ty}"
        );
        let (bits, word) = (
            Type::int(ty.bits()),
            Type::int(ty.bits().next_multiple_of(32)),
        );
        self.by_lanes(&ty, |body, lane| {
            let words = Vec::from_iter(values.iter().map(|it| {
                let element = body.lane(it, lane);
                let element = body.cast("bitcast", &element, &bits);
                body.cast("zext", &element, &word)
            }));
            let arguments = Vec::from_iter(
                words
                    .iter()
                    .map(|it| (As::Unsigned, it))
                    .chain(rest.iter().copied()),
            );
            let result = body.library(name, &word, &arguments)?;
            let result = body.cast("trunc", &result, &bits);
            Ok(body.cast("bitcast", &result, ty.lane()))
        })
    }

    pub fn reduce_or_scan(&mut self, Operation { it, op, .. }: &Operation) -> Result<Value> {
        use Op::*;
        let is_within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(*op as u32));
        let (group, value) = (self.group(it.word(0)?)?, self.value(it.word(2)?)?);
        // For the extension's operations, a sub-group has only the functions that are not uniform.
        let is_uniform = is_within(GroupIAdd, GroupSMax)
            || (is_within(GroupIMulKHR, GroupLogicalXorKHR) && group != SUB_GROUP);
        if !is_uniform {
            self.require_group(it.word(0)?, SUB_GROUP)?;
        }
        let (ints, floats, bools) = (
            value.ty.has_ints(),
            value.ty.has_floats(),
            value.ty.has_bools(),
        );
        let (operation, fits, is_signed) = match op {
            GroupIAdd | GroupNonUniformIAdd => ("add", ints, false),
            GroupFAdd | GroupNonUniformFAdd => ("add", floats, false),
            GroupIMulKHR | GroupNonUniformIMul => ("mul", ints, false),
            GroupFMulKHR | GroupNonUniformFMul => ("mul", floats, false),
            GroupSMin | GroupNonUniformSMin => ("min", ints, true),
            GroupUMin | GroupNonUniformUMin => ("min", ints, false),
            GroupFMin | GroupNonUniformFMin => ("min", floats, false),
            GroupSMax | GroupNonUniformSMax => ("max", ints, true),
            GroupUMax | GroupNonUniformUMax => ("max", ints, false),
            GroupFMax | GroupNonUniformFMax => ("max", floats, false),
            GroupBitwiseAndKHR | GroupNonUniformBitwiseAnd => ("and", ints, false),
            GroupBitwiseOrKHR | GroupNonUniformBitwiseOr => ("or", ints, false),
            GroupBitwiseXorKHR | GroupNonUniformBitwiseXor => ("xor", ints, false),
            GroupLogicalAndKHR | GroupNonUniformLogicalAnd => ("logical_and", bools, true),
            GroupLogicalOrKHR | GroupNonUniformLogicalOr => ("logical_or", bools, true),
            _ => ("logical_xor", bools, true),
        };
        require!(fits, "it takes no {}", value.ty);
        let (uniformity, mut cluster) = (if is_uniform { "" } else { "non_uniform_" }, None);
        let name = match it.enumerant(1, GroupOperation::from_u32)? {
            GroupOperation::Reduce => format!("{group}_{uniformity}reduce_{operation}"),
            GroupOperation::InclusiveScan => {
                format!("{group}_{uniformity}scan_inclusive_{operation}")
            }
            GroupOperation::ExclusiveScan => {
                format!("{group}_{uniformity}scan_exclusive_{operation}")
            }
            GroupOperation::ClusteredReduce if !is_uniform => {
                cluster = Some(self.value(it.word(3)?).and_then(|it| self.count(&it, 32))?);
                format!("{group}_clustered_reduce_{operation}")
            }
            other => return unsupported(format_args!("the operation {other:?}")),
        };
        // A work-group has no functions for short integers. In the top bits of a word they have the
        // same sums, order and identities, and in the bottom bits the same products.
        let spare = 32u32.saturating_sub(value.ty.bits());
        let shift = (ints && spare > 0 && group != SUB_GROUP)
            .then(|| Value::int(32, if operation == "mul" { 0 } else { spare.into() }));
        self.by_lanes(&value.ty, |body, lane| {
            let mut element = body.lane(&value, lane);
            if bools || shift.is_some() {
                element = body.count(&element, 32)?;
            }
            let element = shift
                .iter()
                .fold(element, |it, shift| body.binary("shl", &it, shift));
            let mut arguments = vec![(As::signed_if(is_signed), &element)];
            arguments.extend(cluster.iter().map(|it| (As::Unsigned, it)));
            let result = body.library(&name, &element.ty, &arguments)?;
            let result = shift
                .iter()
                .fold(result, |it, shift| body.binary("lshr", &it, shift));
            Ok(if bools {
                body.is_not_zero(&result)
            } else {
                body.cast("trunc", &result, value.ty.lane())
            })
        })
    }
}
