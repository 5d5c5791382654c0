//! DPP and SDWA: a further word that says which lanes, or which bytes, an instruction works on.

use super::operands::FIRST_VGPR;
use super::{Reader, Result, bit, bits, refuse, require_zero};
use crate::inst::{Extension, Field, Gather, Rest, Sdwa, VectorInst};
use crate::isa::Generation::*;
use crate::ops::Type;
use crate::ops::lanes::Form;

const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
pub const SDWA: u32 = 249;
const DPP16: u32 = 250;

/// The lane that `lane` reads (ISA, "DPP_CTRL").
fn dpp16_source(r: &Reader, control: u32, lane: u32) -> Result<Option<u32>> {
    let (amount, gfx9) = (control & 15, r.generation == Gfx9);
    let (row, column) = (lane & !15, lane & 15);
    Ok(match control {
        0..=0xff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
        0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
        0x111..=0x11f => column.checked_sub(amount).map(|from| row | from),
        0x121..=0x12f => Some(row | (column + 16 - amount) & 15),
        0x130 if gfx9 => (lane < 63).then_some(lane + 1),
        0x134 if gfx9 => Some((lane + 1) % 64),
        0x138 if gfx9 => lane.checked_sub(1),
        0x13c if gfx9 => Some((lane + 63) % 64),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 if gfx9 => row.checked_sub(1),
        0x143 if gfx9 => (lane >= 32).then_some(31),
        0x150..=0x15f if !gfx9 || r.target.isa.traits().cdna => Some(row | amount),
        0x160..=0x16f if !gfx9 => Some(lane ^ amount),
        _ => return refuse(format!("DPP control {control:#x} is reserved")),
    })
}

/// If `code` announces a DPP word, reads it into `inst` and makes `code` the VGPR that it names.
/// Returns DPP16's ABS and NEG bits.
pub fn dpp(r: &mut Reader, inst: &mut VectorInst, code: &mut u32) -> Result<(u32, u32)> {
    if *code != DPP16 && !(matches!(*code, DPP8 | DPP8_FETCH_INACTIVE) && r.generation > Gfx9) {
        return Ok((0, 0));
    }
    let word = r.word()?;
    let control = bits(word, 16, 8);
    let is_wide = inst
        .op
        .sources
        .iter()
        .chain(&inst.op.result)
        .any(|ty| ty.is_wide());
    if is_wide && !(r.target.isa.traits().cdna && control >> 4 == 0x15) {
        return refuse("this DPP takes no 64-bit operands");
    }
    let kind = std::mem::replace(code, FIRST_VGPR + bits(word, 7, 0));
    let mut gather = Gather {
        from: [None; 64],
        enabled: !0,
        fetch_inactive: kind == DPP8_FETCH_INACTIVE,
        bound_control: true,
    };
    for (lane, from) in (0..).zip(&mut gather.from) {
        *from = match kind {
            DPP16 => dpp16_source(r, control, lane)?,
            _ => Some(lane & !7 | word >> (8 + 3 * (lane % 8)) & 7),
        }
        .map(|from| from as u8);
    }
    let mut modifiers = (0, 0);
    if kind == DPP16 {
        let enabled = |lane: &u32| bit(word, 28 + lane / 16) && bit(word, 24 + lane / 4 % 4);
        gather.enabled = (0..64).filter(enabled).map(|lane| 1 << lane).sum();
        gather.fetch_inactive = bit(word, 18) && r.generation > Gfx9;
        gather.bound_control = bit(word, 19);
        let both_sources = |first| bits(word, first, first) | bits(word, first + 2, first + 2) << 1;
        modifiers = (both_sources(21), both_sources(20));
    }
    inst.extension = Some(Extension::Dpp(gather).into());
    Ok(modifiers)
}

fn field(select: u32, signed: bool) -> Result<Field> {
    let (shift, bits) = match select as u8 {
        byte @ 0..4 => (8 * byte, 8),
        word @ 4..6 => (16 * (word - 4), 16),
        6 => (0, 32),
        _ => return refuse("SDWA select 7 is reserved"),
    };
    Ok(Field {
        shift,
        bits,
        signed,
    })
}

/// Reads the SDWA word into `inst`, and corrects the codes of the first two sources.
/// Returns the ABS and NEG bits.
pub fn sdwa(r: &mut Reader, inst: &mut VectorInst, codes: &mut [u32; 2]) -> Result<(u32, u32)> {
    let (word, op) = (r.word()?, inst.op);
    r.takes_literal = false;
    if op.sources.iter().chain(&op.result).any(|ty| ty.is_wide())
        || !matches!(op.form, Form::Plain | Form::WritesExec)
    {
        return refuse("the opcode has no SDWA form");
    }
    codes[0] = FIRST_VGPR + bits(word, 7, 0);
    let mut sdwa = Sdwa {
        sources: [field(6, false)?; 2],
        dst: field(6, false)?,
        rest: Rest::Zero,
    };
    let (mut abs, mut neg) = (0, 0);
    for (index, code) in codes.iter_mut().enumerate().take(op.sources.len()) {
        let byte = word >> (16 + 8 * index);
        sdwa.sources[index] = field(byte & 7, bit(byte, 3))?;
        neg |= bits(byte, 4, 4) << index;
        abs |= bits(byte, 5, 5) << index;
        if bit(byte, 7) {
            *code -= FIRST_VGPR;
        }
    }
    if let Some(ty) = op.result {
        sdwa.dst = field(bits(word, 10, 8), false)?;
        sdwa.rest = match bits(word, 12, 11) {
            0 => Rest::Zero,
            1 => Rest::SignExtend,
            2 => Rest::Keep,
            _ => return refuse("DST_UNUSED 3 is reserved"),
        };
        (inst.clamp, inst.omod) = (bit(word, 13), bits(word, 15, 14) as u8);
        if !Type::is_float(ty) {
            require_zero(inst.omod.into(), "OMOD")?;
        }
    } else if bit(word, 15) && (op.form == Form::Plain || r.generation == Gfx9) {
        inst.flags_to = r.scalar_register(bits(word, 14, 8), r.mask_type().registers())?;
    }
    inst.extension = Some(Extension::Sdwa(sdwa).into());
    Ok((abs, neg))
}
