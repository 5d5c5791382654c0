//! RDNA3's encodings (ISA, "Microcode Formats").

mod memory;
mod opcodes;
mod scalar;
mod vector;

use super::{Reader, Result, bits, expand_literal, inline_constant, refuse};
use crate::inst::{Kind, Location, Scalar, sreg};
use crate::ops::Type;

const NULL: u32 = 124;
const LITERAL: u32 = 255;
const FIRST_VGPR: u32 = 256;

pub fn decode(r: &mut Reader) -> Result<Kind> {
    let word = r.word()?;
    let graphics = |encoding: &str, opcode: u32| {
        refuse(format!(
            "{encoding} opcode {opcode}: images and graphics are not modelled"
        ))
    };
    match word >> 24 {
        0x00..=0x7b => vector::vop2(r, word),
        0x7c..=0x7d => vector::vopc(r, word),
        0x7e..=0x7f => vector::vop1(r, word),
        0x80..=0xaf => scalar::sop2(r, word),
        0xb0..=0xbf => match bits(word, 27, 23) {
            29 => scalar::sop1(r, word),
            30 => scalar::sopc(r, word),
            31 => scalar::sopp(r, word),
            _ => scalar::sopk(r, word),
        },
        0xc8..=0xcb => vector::vopd(r, word),
        0xcc => vector::vop3p(r, word),
        0xcd => graphics("VINTERP", bits(word, 22, 16)),
        0xce => graphics("LDSDIR", bits(word, 21, 20)),
        0xd4..=0xd7 => vector::vop3(r, word),
        0xd8..=0xdb => memory::ds(r, word),
        0xdc..=0xdd => memory::flat(r, word),
        0xe0..=0xe3 => memory::mubuf(r, word),
        0xe8..=0xeb => graphics("MTBUF", bits(word, 18, 15)),
        0xf0..=0xf3 => graphics("MIMG", bits(word, 25, 18)),
        0xf4..=0xf7 => memory::smem(r, word),
        0xf8..=0xfb => graphics("EXP", 0),
        _ => refuse("unknown encoding"),
    }
}

/// `count` scalar registers. Two are aligned to two, and more to four.
fn scalar_register(code: u32, count: u32) -> Result<u8> {
    let (register, room) = match code {
        0..=107 => (code as u8, if code < 106 { 106 - code } else { 108 - code }),
        108..=123 => return refuse(format!("ttmp{} belongs to the trap handler", code - 108)),
        NULL => (sreg::DISCARD, count),
        125 => (sreg::M0, 1),
        126..=127 => (sreg::EXEC + (code - 126) as u8, 128 - code),
        _ => return refuse(format!("operand code {code} is reserved here")),
    };
    if count > room || !code.is_multiple_of(count.min(4)) {
        return refuse(format!(
            "{count} scalar registers cannot start at operand code {code}"
        ));
    }
    Ok(register)
}

fn scalar_source(r: &mut Reader, code: u32, ty: Type) -> Result<Scalar> {
    Ok(match (code, inline_constant(code, ty)) {
        (_, Some(constant)) => Scalar::Constant(constant),
        (NULL, _) => Scalar::Constant(0),
        (235, _) => Scalar::Register(sreg::SHARED_BASE),
        (236, _) => Scalar::Register(sreg::SHARED_LIMIT),
        (237, _) => Scalar::Register(sreg::PRIVATE_BASE),
        (238, _) => Scalar::Register(sreg::PRIVATE_LIMIT),
        (253, _) => Scalar::Register(sreg::SCC),
        (LITERAL, _) => Scalar::Constant(expand_literal(r.literal()?, ty)),
        _ => Scalar::Register(scalar_register(code, ty.registers())?),
    })
}

fn source(r: &mut Reader, code: u32, ty: Type) -> Result<Location> {
    match code.checked_sub(FIRST_VGPR) {
        Some(vgpr) => r.vgpr(vgpr, ty.registers()).map(Location::Vgpr),
        None => scalar_source(r, code, ty).map(Location::Scalar),
    }
}
