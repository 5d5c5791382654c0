//! Works out `OpSpecConstantOp`. Lengths of arrays and initialisers need the result, and LLVM's own
//! constants have almost no operations.

use half::f16;
use spirv::{Decoration, Op};

use super::constants::Constant;
use super::globals::Globals;
use super::pointers;
use super::types::{Type, Value};
use super::words::{Id, Instruction, Result, require, signed, truncated, unsupported};

/// LLVM reads an expression by recursion.
const MAX_EXPRESSION_BYTES: usize = 1 << 14;

/// One lane of an operand.
#[derive(Clone, Copy, Default)]
struct Number {
    bits: u64,
    width: u32,
}

impl Globals<'_> {
    pub fn fold(&mut self, it: Instruction, ty: &Type, id: Id) -> Result<Constant> {
        for decoration in [Decoration::FPRoundingMode, Decoration::SaturatedConversion] {
            require!(
                !self.annotations.has(id, decoration),
                "{decoration:?} is not supported here"
            );
        }
        if let Some(op) = pointers::typed_chain(it.op) {
            return self.fold_chain(op, it.skip(1), &self.ty(it.word(0)?)?, ty);
        }
        let (first_type, first) = self.constant(it.word(0)?)?;
        match it.op {
            Op::CompositeExtract => {
                let (mut part_type, mut part) = (&first_type, first);
                for &index in it.words_from(1) {
                    part = part.member(part_type, index.into())?;
                    part_type = part_type.member(index.into())?;
                }
                part_type.require(ty).map(|()| part)
            }
            Op::CompositeInsert => {
                let whole = self.constant_of(it.word(1)?, ty)?;
                self.inserted(ty, &whole, it.words_from(2), (&first_type, first))
            }
            Op::VectorShuffle => {
                let (mut all, picks) = (Vec::new(), it.words_from(2));
                for (source_type, source) in [(first_type, first), self.constant(it.word(1)?)?] {
                    source_type.lane().require(ty.lane())?;
                    all.extend(lanes(&source_type, &source)?);
                }
                let lane = |&pick: &u32| {
                    all.get(pick as usize)
                        .cloned()
                        .unwrap_or(Constant::Undefined)
                };
                from_lanes(ty, picks.iter().map(lane).collect())
            }
            Op::Select => {
                require!(first_type.has_bools(), "its condition is a {first_type}");
                let sides = [
                    self.constant_of(it.word(2)?, ty)?,
                    self.constant_of(it.word(1)?, ty)?,
                ];
                let side = |condition: &Number| &sides[condition.bits as usize];
                match &numbers(&first_type, &first)?[..] {
                    [condition] => Ok(side(condition).clone()),
                    all => {
                        let picked = all
                            .iter()
                            .zip(0..)
                            .map(|(it, lane)| side(it).member(ty, lane));
                        from_lanes(ty, picked.collect::<Result<_>>()?)
                    }
                }
            }
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain => {
                self.fold_chain(it.op, it, &self.pointee(&first_type)?, ty)
            }
            Op::Bitcast
            | Op::ConvertPtrToU
            | Op::ConvertUToPtr
            | Op::PtrCastToGeneric
            | Op::GenericCastToPtr
                if first_type.space().or(ty.space()).is_ok() =>
            {
                match first {
                    Constant::Null | Constant::Bits(0) => return Ok(Constant::null(ty)),
                    // The GPU's private addresses are not constant once they are generic.
                    Constant::Function(_) if ty.space().is_ok() => return Ok(first),
                    Constant::Function(token) if ty.is_scalar() && ty.has_ints() => {
                        return Ok(Constant::Bits(truncated(token.into(), ty.bits())));
                    }
                    _ => {}
                }
                let mut value = first.value(&first_type, &mut self.output.budget)?;
                for (cast, to) in pointers::casts(it.op, &first_type, ty)? {
                    value = Value::new(&to, format!("{cast} ({value} to {to})"));
                }
                expression(value.retyped(ty)?.text.to_string())
            }
            Op::Bitcast => reinterpreted(&first_type, &first, ty),
            _ => self.fold_lanes(it, ty),
        }
    }

    fn fold_chain(
        &mut self,
        op: Op,
        it: Instruction,
        pointee: &Type,
        ty: &Type,
    ) -> Result<Constant> {
        ty.space().and(self.constant_of(it.word(0)?, ty))?;
        let values = self.constant_values(it)?;
        let (keyword, operands) = pointers::access_chain(op, &values[0], pointee, &values[1..])?;
        expression(format!("{keyword} ({operands})"))
    }

    fn constant_values(&mut self, it: Instruction) -> Result<Vec<Value>> {
        let value = |&id| {
            let (ty, constant) = self.constant(id)?;
            constant.value(&ty, &mut self.output.budget)
        };
        it.operands.iter().map(value).collect()
    }

    fn inserted(
        &mut self,
        ty: &Type,
        whole: &Constant,
        path: &[u32],
        part: (&Type, Constant),
    ) -> Result<Constant> {
        let Some((&index, rest)) = path.split_first() else {
            return part.0.require(ty).map(|()| part.1);
        };
        let old = whole.member(ty, index.into())?;
        let new = self.inserted(ty.member(index.into())?, &old, rest, part)?;
        self.output
            .budget
            .spend((ty.length()? as usize).saturating_mul(size_of::<Constant>()))?;
        let member = |it| {
            if it == u64::from(index) {
                Ok(new.clone())
            } else {
                whole.member(ty, it)
            }
        };
        Ok(Constant::Composite(
            (0..ty.length()?).map(member).collect::<Result<_>>()?,
        ))
    }

    fn fold_lanes(&mut self, it: Instruction, ty: &Type) -> Result<Constant> {
        require!(
            it.operands.len() <= 2 && ty.lane().is_scalar(),
            "it is not supported in a constant"
        );
        let operands = it
            .operands
            .iter()
            .map(|&id| self.constant(id))
            .collect::<Result<Vec<_>>>()?;
        if operands
            .iter()
            .any(|it| matches!(it.1, Constant::Expression(_)))
        {
            return match (it.op, &self.constant_values(it)?[..]) {
                (Op::IAdd | Op::ISub, [a, b]) if a.ty == *ty && b.ty == *ty && ty.has_ints() => {
                    expression(format!(
                        "{} ({a}, {b})",
                        if it.op == Op::IAdd { "add" } else { "sub" }
                    ))
                }
                _ => unsupported("on an address, it"),
            };
        }
        let mut pairs = vec![[Number::default(); 2]; ty.lanes() as usize];
        for side in 0..2 {
            let (operand_type, operand) = operands.get(side).unwrap_or(&operands[0]);
            require!(
                operand_type.lanes() == ty.lanes(),
                "it makes {ty} of {operand_type}"
            );
            for (pair, number) in pairs.iter_mut().zip(numbers(operand_type, operand)?) {
                pair[side] = number;
            }
        }
        let results = pairs.into_iter().map(|[a, b]| {
            let bits = on_integers(it.op, a, b).or_else(|| on_floats(it.op, a, b, ty.bits()));
            Ok(Constant::Bits(truncated(
                bits.ok_or("it is not supported in a constant")?,
                ty.bits(),
            )))
        });
        from_lanes(ty, results.collect::<Result<_>>()?)
    }
}

fn expression(text: String) -> Result<Constant> {
    require!(
        text.len() <= MAX_EXPRESSION_BYTES,
        "the address is nested too deeply"
    );
    Ok(Constant::Expression(text.into()))
}

fn lanes(ty: &Type, constant: &Constant) -> Result<Vec<Constant>> {
    match ty.lanes() {
        1 => Ok(vec![constant.clone()]),
        count => (0..count.into())
            .map(|lane| constant.member(ty, lane))
            .collect(),
    }
}

fn from_lanes(ty: &Type, mut lanes: Vec<Constant>) -> Result<Constant> {
    require!(
        lanes.len() == ty.lanes() as usize,
        "{ty} does not have {} lanes",
        lanes.len()
    );
    Ok(if ty.lanes() == 1 {
        lanes.remove(0)
    } else {
        Constant::Composite(lanes.into())
    })
}

fn numbers(ty: &Type, constant: &Constant) -> Result<Vec<Number>> {
    require!(ty.lane().is_scalar(), "an operand is a {ty}");
    let number = |lane| match lane {
        Constant::Bits(bits) => Ok(Number {
            bits,
            width: ty.bits(),
        }),
        Constant::Undefined => Ok(Number {
            bits: 0,
            width: ty.bits(),
        }),
        _ => unsupported("on an address, it"),
    };
    lanes(ty, constant)?.into_iter().map(number).collect()
}

fn reinterpreted(from: &Type, constant: &Constant, to: &Type) -> Result<Constant> {
    require!(
        to.has_numbers() && from.lanes() * from.bits() == to.lanes() * to.bits(),
        "{from} cannot be cast to {to}"
    );
    let numbers = numbers(from, constant)?.into_iter();
    let bits =
        Vec::from_iter(numbers.flat_map(|it| (0..it.width).map(move |bit| it.bits >> bit & 1)));
    let lane =
        |bits: &[u64]| Constant::Bits(bits.iter().rev().fold(0, |high, bit| high << 1 | bit));
    from_lanes(to, bits.chunks(to.bits() as usize).map(lane).collect())
}

/// Where SPIR-V leaves a result undefined, any will do.
fn on_integers(op: Op, first: Number, second: Number) -> Option<u64> {
    let (a, b) = (first.bits, second.bits);
    let (signed_a, signed_b) = (signed(a, first.width), signed(b, second.width));
    let remainder = signed_a.checked_rem(signed_b).unwrap_or(0);
    Some(match op {
        Op::UConvert => a,
        Op::SConvert => signed_a as u64,
        Op::SNegate => a.wrapping_neg(),
        Op::Not | Op::LogicalNot => !a,
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b).unwrap_or(0),
        Op::UMod => a.checked_rem(b).unwrap_or(0),
        Op::SDiv => signed_a.checked_div(signed_b).unwrap_or(0) as u64,
        Op::SMod if remainder != 0 && (remainder ^ signed_b) < 0 => (remainder + signed_b) as u64,
        Op::SRem | Op::SMod => remainder as u64,
        Op::ShiftLeftLogical => a.wrapping_shl(b as u32),
        Op::ShiftRightLogical => a.wrapping_shr(b as u32),
        Op::ShiftRightArithmetic => signed_a.wrapping_shr(b as u32) as u64,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::BitwiseXor => a ^ b,
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SLessThan => (signed_a < signed_b).into(),
        Op::SLessThanEqual => (signed_a <= signed_b).into(),
        Op::SGreaterThan => (signed_a > signed_b).into(),
        Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
        _ => return None,
    })
}

/// A double has enough bits that rounding its result again gives what a narrower operation would.
fn on_floats(op: Op, first: Number, second: Number, width: u32) -> Option<u64> {
    let [a, b] = [first, second].map(|it| match it.width {
        16 => f16::from_bits(it.bits as u16).to_f64(),
        32 => f32::from_bits(it.bits as u32).into(),
        _ => f64::from_bits(it.bits),
    });
    let integer = signed(first.bits, first.width);
    let result = match op {
        Op::ConvertFToS => return Some(a as i64 as u64),
        Op::ConvertFToU => return Some(a as u64),
        Op::ConvertSToF if width == 32 => (integer as f32).into(),
        Op::ConvertUToF if width == 32 => (first.bits as f32).into(),
        Op::ConvertSToF => integer as f64,
        Op::ConvertUToF => first.bits as f64,
        Op::FConvert => a,
        Op::FNegate => -a,
        Op::FAdd => a + b,
        Op::FSub => a - b,
        Op::FMul => a * b,
        Op::FDiv => a / b,
        Op::FMod if a % b != 0.0 && (a < 0.0) != (b < 0.0) => a % b + b,
        Op::FMod => (a % b).copysign(b),
        Op::FRem => a % b,
        _ => return None,
    };
    Some(match width {
        16 => f16::from_f32(rounded_to_odd(result)).to_bits().into(),
        32 => (result as f32).to_bits().into(),
        _ => result.to_bits(),
    })
}

/// A float that rounds to the same half as the double does.
fn rounded_to_odd(exact: f64) -> f32 {
    let near = exact as f32;
    match f64::from(near) {
        _ if near.to_bits() & 1 == 1 => near,
        it if it < exact => near.next_up(),
        it if it > exact => near.next_down(),
        _ => near,
    }
}
