//! Operand codes, and whether the registers that they name are allocated.

use super::{Reader, Result, refuse};
use crate::inst::{Location, Scalar, Vgpr, sreg};
use crate::isa::Generation::*;
use crate::ops::Type;

pub const LITERAL: u32 = 255;
pub const FIRST_VGPR: u32 = 256;

impl Reader<'_> {
    /// The code that reads as zero and discards writes.
    pub fn null(&self) -> Option<u32> {
        match self.generation {
            Gfx9 => None,
            Gfx10 => Some(125),
            Gfx11 | Gfx12 => Some(124),
        }
    }

    /// `count` scalar registers. Two are aligned to two, and more to four.
    pub fn scalar_register(&mut self, code: u32, count: u32) -> Result<u8> {
        let gfx9 = self.generation == Gfx9;
        let general = if gfx9 { 102 } else { 106 };
        let (register, room) = match code {
            _ if code < general => (code as u8, general - code),
            _ if Some(code) == self.null() => return Ok(sreg::DISCARD),
            102..=103 if self.target.isa.traits().architected_scratch => {
                return refuse("FLAT_SCRATCH belongs to the hardware");
            }
            102..=103 => (sreg::FLAT_SCRATCH + (code - 102) as u8, 104 - code),
            106..=107 => (code as u8, 108 - code),
            108..=123 if self.target.in_handler => (sreg::TTMP + (code - 108) as u8, 124 - code),
            108..=123 => return refuse(format!("ttmp{} belongs to the trap handler", code - 108)),
            124 => (sreg::M0, 1),
            125 if !gfx9 => (sreg::M0, 1),
            126..=127 => (sreg::EXEC + (code - 126) as u8, 128 - code),
            _ => return refuse(format!("operand code {code} is reserved here")),
        };
        if count > room || !code.is_multiple_of(count.next_power_of_two().min(4)) {
            return refuse(format!(
                "{count} scalar registers cannot start at operand code {code}"
            ));
        }
        if code < general {
            self.needs.sgprs = self.needs.sgprs.max((code + count) as u8);
        }
        self.note_special(register);
        Ok(register)
    }

    /// On gfx9, VCC is the last pair of a wave's SGPRs and FLAT_SCRATCH the third last
    /// (AMDGPUUsage, "Flat Scratch").
    pub fn note_special(&mut self, register: u8) {
        let from_end = match register & !1 {
            sreg::VCC => 2,
            sreg::FLAT_SCRATCH => 6,
            _ => 0,
        };
        self.needs.special_sgprs = self.needs.special_sgprs.max(from_end);
    }

    pub fn scalar_source(&mut self, code: u32, ty: Type) -> Result<Scalar> {
        Ok(match (code, inline_constant(code, ty)) {
            (_, Some(constant)) => Scalar::Constant(constant),
            _ if Some(code) == self.null() => Scalar::Constant(0),
            (115..=117, _) if self.generation == Gfx12 && !ty.is_wide() => {
                Scalar::Register(sreg::TTMP + (code - 108) as u8)
            }
            (235, _) => Scalar::Register(sreg::SHARED_BASE),
            (236, _) => Scalar::Register(sreg::SHARED_LIMIT),
            (237, _) => Scalar::Register(sreg::PRIVATE_BASE),
            (238, _) => Scalar::Register(sreg::PRIVATE_LIMIT),
            (253, _) => Scalar::Register(sreg::SCC),
            (LITERAL, _) => Scalar::Constant(expand_literal(self.literal()?, ty)),
            _ => Scalar::Register(self.scalar_register(code, ty.registers())?),
        })
    }

    pub fn source(&mut self, code: u32, ty: Type) -> Result<Location> {
        match code.checked_sub(FIRST_VGPR) {
            Some(vgpr) => self.vgpr(vgpr, ty.registers()).map(Location::Vgpr),
            None => self.scalar_source(code, ty).map(Location::Scalar),
        }
    }

    pub fn vgpr(&mut self, first: u32, count: u32) -> Result<Vgpr> {
        self.vector_register(false, first, count)
    }

    /// VGPRs or AGPRs. No instruction that gets past this indexes beyond the register file.
    pub fn vector_register(&mut self, accumulator: bool, first: u32, count: u32) -> Result<Vgpr> {
        if count == 0 {
            return Ok(0);
        }
        let (target, last) = (self.target, first + count - 1);
        let (total, split) = (u32::from(target.vgprs), u32::from(target.accum_offset));
        let file = if accumulator { 'a' } else { 'v' };
        if last > 255 || target.isa.traits().cdna && count > 1 && first % 2 == 1 {
            return refuse(format!("{file}[{first}:{last}] is no valid tuple"));
        }
        if accumulator && split + last >= total {
            return refuse(format!(
                "a{last} is beyond the {} AGPRs that COMPUTE_PGM_RSRC1 has after ACCUM_OFFSET",
                total - split
            ));
        }
        if accumulator {
            return Ok((split + first) as Vgpr);
        }
        if last >= total {
            return refuse(format!(
                "v{last} is beyond the {total} VGPRs of COMPUTE_PGM_RSRC1"
            ));
        }
        if last >= split {
            return refuse(format!(
                "v{last} is beyond the {split} VGPRs of COMPUTE_PGM_RSRC3.ACCUM_OFFSET"
            ));
        }
        self.needs.shared_vgprs |= last + u32::from(target.shared_vgprs) >= total;
        Ok(first as Vgpr)
    }

    pub fn mask_type(&self) -> Type {
        if self.target.wave64 {
            Type::B64
        } else {
            Type::B32
        }
    }
}

/// The inline constants, by operand code (LLVM, AMDGPUDisassembler::decodeFPImmed).
pub fn inline_constant(code: u32, ty: Type) -> Option<u64> {
    use crate::float::{F16, Float};
    const FLOATS: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];
    let integer = |value: i64| {
        Some(if ty.is_wide() {
            value as u64
        } else {
            (value as u32).into()
        })
    };
    let value = match code {
        128..=192 => return integer(i64::from(code) - 128),
        193..=208 => return integer(192 - i64::from(code)),
        240..=247 => FLOATS[code as usize - 240],
        // 1 / (2 pi), which hardware rounds down.
        248 => f64::from_bits(0x3fc4_5f30_6dc9_c882),
        _ => return None,
    };
    Some(match ty {
        Type::B64 | Type::I64 | Type::F64 => value.bits(),
        Type::F16 | Type::PairF16 => F16::narrow(value).bits(),
        Type::PairBf16 => (value as f32).bits() >> 16,
        Type::B16 | Type::B32 | Type::F32 => (value as f32).bits(),
    })
}

/// ISA, "Literal Constants": a double takes it as its high word.
fn expand_literal(literal: u32, ty: Type) -> u64 {
    match ty {
        Type::F64 => u64::from(literal) << 32,
        Type::I64 => i64::from(literal as i32) as u64,
        _ => literal.into(),
    }
}
