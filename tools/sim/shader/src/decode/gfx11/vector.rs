//! VOP1, VOP2, VOPC, VOP3, VOP3P and VOPD, with DPP.

use super::{FIRST_VGPR, LITERAL, opcodes, scalar_register, scalar_source, source};
use crate::decode::{
    Reader, Result, ZERO, bit, bits, inline_constant, not_modelled, refuse, require_zero,
};
use crate::inst::{Gather, Kind, Move, MoveOp, Relative, Source, VectorInst};
use crate::ops::lanes::{Form, VectorOp};
use crate::ops::{self, Type};

const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const DPP16: u32 = 250;

fn operation(name: &str) -> Result<&'static VectorOp> {
    ops::vector(name).map_or_else(not_modelled, Ok)
}

/// The lane of its row of 16 that `lane` reads (ISA, "DPP_CTRL").
fn dpp16_source(control: u32, lane: u32) -> Result<Option<u32>> {
    let amount = control & 15;
    Ok(match control {
        0..=0xff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
        0x101..=0x10f => Some(lane + amount).filter(|&from| from < 16),
        0x111..=0x11f => lane.checked_sub(amount),
        0x121..=0x12f => Some((lane + 16 - amount) % 16),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x150..=0x15f => Some(amount),
        0x160..=0x16f => Some(lane ^ amount),
        _ => return refuse(format!("DPP control {control:#x} is reserved")),
    })
}

/// If `code` announces a DPP word, reads it and makes `code` the VGPR that it names.
/// Returns DPP16's ABS and NEG bits too.
fn dpp(r: &mut Reader, op: &VectorOp, code: &mut u32) -> Result<(Option<Box<Gather>>, u32, u32)> {
    if !matches!(*code, DPP8 | DPP8_FETCH_INACTIVE | DPP16) {
        return Ok((None, 0, 0));
    }
    let word = r.word()?;
    if op.sources.iter().chain(&op.result).any(|ty| ty.is_wide()) {
        return refuse("DPP takes no 64-bit operands");
    }
    let kind = std::mem::replace(code, FIRST_VGPR + bits(word, 7, 0));
    let mut gather = Gather {
        from: [None; 32],
        enabled: !0,
        fetch_inactive: kind == DPP8_FETCH_INACTIVE,
        bound_control: true,
    };
    for (lane, from) in (0..).zip(&mut gather.from) {
        *from = match kind {
            DPP16 => dpp16_source(bits(word, 16, 8), lane % 16)?.map(|from| lane & 16 | from),
            _ => Some(lane & !7 | word >> (8 + 3 * (lane % 8)) & 7),
        }
        .map(|from| from as u8);
    }
    if kind != DPP16 {
        return Ok((Some(gather.into()), 0, 0));
    }
    let enabled = |lane: &u32| bit(word, 28 + lane / 16) && bit(word, 24 + lane / 4 % 4);
    gather.enabled = (0..64).filter(enabled).map(|lane| 1 << lane).sum();
    (gather.fetch_inactive, gather.bound_control) = (bit(word, 18), bit(word, 19));
    let both_sources = |first| bits(word, first, first) | bits(word, first + 2, first + 2) << 1;
    Ok((Some(gather.into()), both_sources(21), both_sources(20)))
}

/// The instructions that are no [`VectorOp`]. `opsel` is zero in the short encoding.
fn special(r: &mut Reader, name: &str, dst: u32, codes: [u32; 3], opsel: u32) -> Result<Kind> {
    let vector = |relative, swap| (MoveOp::Vector { relative, swap }, 1);
    let permute = |across| {
        (
            MoveOp::Permute16 {
                across,
                fetch_inactive: bit(opsel, 0),
                bound_control: bit(opsel, 1),
            },
            3,
        )
    };
    let (op, count) = match name {
        "v_nop" => return Ok(Kind::Nop),
        "v_readfirstlane_b32" => (MoveOp::ReadFirstLane, 1),
        "v_readlane_b32" => (MoveOp::ReadLane, 2),
        "v_writelane_b32" => (MoveOp::WriteLane, 2),
        "v_permlane16_b32" => permute(false),
        "v_permlanex16_b32" => permute(true),
        "v_permlane64_b32" => (MoveOp::Permute64, 1),
        "v_movrels_b32" => vector(Relative::Source, false),
        "v_movreld_b32" => vector(Relative::Destination, false),
        "v_movrelsd_b32" => vector(Relative::Both, false),
        "v_movrelsd_2_b32" => vector(Relative::Split, false),
        "v_swap_b32" => vector(Relative::Neither, true),
        "v_swaprel_b32" => vector(Relative::Split, true),
        _ => return not_modelled(),
    };
    let mut sources = [ZERO; 3];
    for index in 0..count {
        sources[index] = source(r, codes[index], Type::B32)?;
        let wants_vgpr = index == 0 && op != MoveOp::WriteLane;
        let takes_any = op == vector(Relative::Destination, false).0;
        if !takes_any && wants_vgpr != (codes[index] >= FIRST_VGPR) {
            return refuse(format!("source {index} is the wrong kind of register"));
        }
    }
    let dst = match op {
        MoveOp::ReadFirstLane | MoveOp::ReadLane => scalar_register(dst, 1)?,
        _ => r.vgpr(dst, 1)?,
    };
    Ok(Kind::Move(Move { op, dst, sources }))
}

/// The operands of VOP1, VOP2, VOPC or half a VOPD.
fn short_operands(
    r: &mut Reader,
    op: &'static VectorOp,
    dst: u32,
    src0: u32,
    vsrc1: u32,
) -> Result<VectorInst> {
    let (dst, vsrc1) = (FIRST_VGPR + dst, FIRST_VGPR + vsrc1);
    let codes = match op.form {
        Form::LiteralFactor => [src0, LITERAL, vsrc1],
        Form::LiteralAddend => [src0, vsrc1, LITERAL],
        _ => [src0, vsrc1, dst],
    };
    // A 16-bit operand's top register bit picks the half (ISA, "16-bit Math and VGPRs").
    let split = |code: u32, ty: Type| {
        let high = ty.is_half() && op.form != Form::PackedAccumulate && code >= FIRST_VGPR + 128;
        (if high { code - 128 } else { code }, high)
    };
    let mut inst = VectorInst::new(op);
    for (index, &ty) in op.sources.iter().enumerate() {
        let (code, high) = split(codes[index], ty);
        inst.sources[index] = Source {
            high,
            ..Source::new(op, ty, source(r, code, ty)?)
        };
    }
    if let Some(ty) = op.result {
        let (code, high) = split(dst, ty);
        (inst.dst, inst.dst_high) = (r.vgpr(code - FIRST_VGPR, ty.registers())?, high);
    }
    Ok(inst)
}

fn short(r: &mut Reader, name: &str, word: u32) -> Result<Kind> {
    let (dst, mut src0) = (bits(word, 24, 17), bits(word, 8, 0));
    let Some(op) = ops::vector(name) else {
        return special(r, name, dst, [src0, 0, 0], 0);
    };
    let (gather, abs, neg) = dpp(r, op, &mut src0)?;
    let mut inst = short_operands(r, op, dst, src0, bits(word, 16, 9))?;
    inst.dpp = gather;
    inst.modify(abs, neg)?;
    if op.form != Form::PackedAccumulate {
        return Ok(Kind::Vector(inst));
    }
    let mut high = VectorInst {
        dst_high: true,
        ..inst.clone()
    };
    high.sources
        .iter_mut()
        .for_each(|source| source.high = true);
    // Here alone an inline constant stands for both halves (LLVM, getPKFMACF16InlineEncoding).
    high.sources[0].high = inline_constant(src0, Type::F16).is_none();
    Ok(Kind::Pair([inst, high].into()))
}

pub fn vop1(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::VOP1, bits(word, 16, 9))?;
    short(r, name, word)
}

pub fn vop2(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::VOP2, bits(word, 30, 25))?;
    short(r, name, word)
}

pub fn vopc(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::VOPC, bits(word, 24, 17))?;
    short(r, name, word)
}

pub fn vopd(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let x_dst = bits(word, 63, 56);
    let y_dst = bits(word, 55, 49) << 1 | !x_dst & 1;
    let mut half = |opcode, dst, fields: u32| {
        let op = operation(&r.opcode(&opcodes::VOPD, opcode)?.replace("dual_", ""))?;
        short_operands(r, op, dst, bits(fields, 8, 0), bits(fields, 16, 9))
    };
    let y = half(bits(word, 21, 17), y_dst, bits(word, 63, 32))?;
    let x = half(bits(word, 25, 22), x_dst, first)?;
    if r.wave64 {
        return refuse("VOPD does not work in wave64: is CS_W32_EN missing?");
    }
    Ok(Kind::Pair([x, y].into()))
}

fn long_codes(word: u64) -> [u32; 3] {
    [32, 41, 50].map(|low| bits(word, low + 8, low))
}

pub fn vop3(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let name = match bits(word, 25, 16) {
        opcode @ 0..256 => r.opcode(&opcodes::VOPC, opcode),
        opcode @ 256..320 => r.opcode(&opcodes::VOP2, opcode - 256),
        opcode @ 384..512 => r.opcode(&opcodes::VOP1, opcode - 384),
        opcode => r.opcode(&opcodes::VOP3, opcode),
    }?;
    let (dst, mut codes) = (bits(word, 7, 0), long_codes(word));
    let (mut abs, mut opsel) = (bits(word, 10, 8), bits(word, 14, 11));
    let Some(op) = ops::vector(name) else {
        let kind = special(r, name, dst, codes, opsel)?;
        require_zero(abs | bits(word, 15, 15) | bits(word, 63, 59), "a modifier")?;
        return Ok(kind);
    };
    if !matches!(op.form, Form::Plain | Form::Accumulate | Form::WritesExec) {
        return refuse("the opcode has no VOP3 form");
    }

    let mut inst = VectorInst::new(op);
    inst.dpp = dpp(r, op, &mut codes[0])?.0;
    let mask = r.mask_type();
    match op.result {
        None if op.form == Form::WritesExec => {}
        None => inst.flags_to = scalar_register(dst, mask.registers())?,
        Some(ty) => {
            inst.dst = r.vgpr(dst, ty.registers())?;
            if op.writes_flags {
                inst.flags_to = scalar_register(bits(word, 14, 8), mask.registers())?;
                (abs, opsel) = (0, 0);
            }
        }
    }
    if op.reads_flags && op.sources.len() == 2 {
        inst.flags_from = scalar_source(r, codes[2], mask)?;
    }
    if op.form == Form::Accumulate {
        codes[2] = FIRST_VGPR + dst;
        opsel = opsel & !4 | opsel >> 1 & 4;
    }
    let mut halves = u32::from(op.result.is_some_and(Type::is_half)) << 3;
    for (index, &ty) in op.sources.iter().enumerate() {
        let high = bit(opsel, index as u32);
        inst.sources[index] = Source {
            high,
            ..Source::new(op, ty, source(r, codes[index], ty)?)
        };
        halves |= u32::from(ty.is_half()) << index;
    }
    require_zero(opsel & !halves, "OPSEL")?;
    inst.modify(abs, bits(word, 63, 61))?;
    (inst.dst_high, inst.clamp, inst.omod) =
        (bit(opsel, 3), bit(word, 15), bits(word, 60, 59) as u8);
    if !op.result.is_some_and(Type::is_float) {
        require_zero(inst.omod.into(), "OMOD")?;
    }
    Ok(Kind::Vector(inst))
}

pub fn vop3p(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let op = operation(r.opcode(&opcodes::VOP3P, bits(word, 22, 16))?)?;
    let mut codes = long_codes(word);
    let (neg_lo, neg_hi) = (bits(word, 63, 61), bits(word, 10, 8));
    let (select_lo, select_hi) = (
        bits(word, 13, 11),
        bits(word, 60, 59) | bits(word, 14, 14) << 2,
    );

    let mut inst = VectorInst::new(op);
    inst.dpp = dpp(r, op, &mut codes[0])?.0;
    (inst.dst, inst.clamp) = (r.vgpr(bits(word, 7, 0), 1)?, bit(word, 15));
    for (index, &ty) in op.sources.iter().enumerate() {
        let widen = matches!(op.form, Form::Mixed { .. }) && bit(select_hi, index as u32);
        let ty = if widen { Type::F16 } else { ty };
        let is_pair = matches!(ty, Type::PairF16 | Type::PairBf16);
        let high = (ty.is_half() || is_pair) && bit(select_lo, index as u32);
        let low_on_top = is_pair && !bit(select_hi, index as u32);
        let location = source(r, codes[index], ty)?;
        inst.sources[index] = Source {
            high,
            low_on_top,
            widen,
            ..Source::new(op, ty, location)
        };
    }

    match op.form {
        Form::Packed => {
            let mut high = VectorInst {
                dst_high: true,
                ..inst.clone()
            };
            (0..)
                .zip(&mut high.sources)
                .for_each(|(index, source)| source.high = bit(select_hi, index));
            inst.modify(0, neg_lo)?;
            high.modify(0, neg_hi)?;
            return Ok(Kind::Pair([inst, high].into()));
        }
        Form::Mixed { high } => {
            inst.dst_high = high;
            inst.modify(neg_hi, neg_lo)?;
        }
        Form::MixedSign => {
            require_zero(neg_lo >> 2 | neg_hi, "NEG")?;
            inst.signed = [bit(neg_lo, 0), bit(neg_lo, 1)];
        }
        _ if op.result == Some(Type::F32) => {
            inst.sources[2].modify(bit(neg_hi, 2), bit(neg_lo, 2));
            for (index, source) in (0..2).zip(&mut inst.sources) {
                source.flip = bits(neg_lo, index, index) << 15 | bits(neg_hi, index, index) << 31;
            }
        }
        _ => require_zero(neg_lo | neg_hi, "NEG")?,
    }
    if op.sources[0] == Type::B32 {
        require_zero(select_lo | !select_hi & 3, "OPSEL")?;
    }
    Ok(Kind::Vector(inst))
}
