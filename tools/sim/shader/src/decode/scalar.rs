//! SOP1, SOP2, SOPC, SOPK and SOPP.

use super::operands::LITERAL;
use super::{Reader, Result, ZERO, bits, not_modelled, refuse, signed_bits};
use crate::Isa;
use crate::float::Mode;
use crate::inst::{
    Condition, Flow, HardwareRegister, Kind, Location, Move, MoveOp, Relative, Scalar, ScalarInst,
    State, sreg,
};
use crate::inst::{Source, VectorInst};
use crate::isa::Generation::*;
use crate::ops::lanes::Form;
use crate::ops::scalar::{ScalarForm, ScalarOp};
use crate::ops::{self, Type};

// Message numbers: LLVM, SIDefines.h.
const MSG_DEALLOC_VGPRS: u32 = 3;
const MSG_RTN_GET_REALTIME: u32 = 131;

/// The operand code of the work-group's barrier.
const MINUS_ONE: u32 = 193;
const OTHER_BARRIERS: &str = "only barrier -1, the work-group's, is modelled";

fn operation(name: &str) -> Result<&'static ScalarOp> {
    ops::scalar(name).map_or_else(not_modelled, Ok)
}

/// `source` decodes the explicit source with the given index.
fn alu(
    r: &mut Reader,
    op: &'static ScalarOp,
    dst: u32,
    mut source: impl FnMut(&mut Reader, usize, Type) -> Result<Scalar>,
) -> Result<Kind> {
    let dst = op.result.map_or(Ok(sreg::DISCARD), |ty| {
        r.scalar_register(dst, ty.registers())
    })?;
    let mut sources = [Scalar::Constant(0); 2];
    for (index, &ty) in op.sources.iter().enumerate() {
        sources[index] = match (index, op.form) {
            (0, _) | (_, ScalarForm::Plain) => source(r, index, ty)?,
            (_, ScalarForm::Update) => Scalar::Register(dst),
            _ => Scalar::Register(sreg::EXEC),
        };
    }
    Ok(Kind::Scalar(ScalarInst { op, dst, sources }))
}

/// A float instruction means what the vector instruction of its name does.
fn float(r: &mut Reader, name: &str, word: u32) -> Result<Kind> {
    let vector_name = format!("v{}", name[1..].replace("_hi_", "_"));
    let op = ops::vector(&vector_name).map_or_else(not_modelled, Ok)?;
    let (first, second, dst) = (bits(word, 7, 0), bits(word, 15, 8), bits(word, 22, 16));
    let codes = match op.form {
        Form::LiteralFactor => [first, LITERAL, second],
        Form::LiteralAddend => [first, second, LITERAL],
        _ => [first, second, dst],
    };
    let mut inst = VectorInst::new(op);
    for (index, &ty) in op.sources.iter().enumerate() {
        inst.sources[index] = Source::new(op, ty, r.source(codes[index], ty)?);
    }
    inst.sources[0].high = name.contains("_hi_");
    if op.result.is_some() {
        inst.dst = r.scalar_register(dst, 1)?.into();
    }
    Ok(Kind::Uniform(inst.into()))
}

/// Enters or stays in gfx9's VGPR indexing mode, whose index and operand mask are in M0.
fn set_indexing(r: &mut Reader, index: Option<u32>, operands: Option<u32>) -> Result<Kind> {
    let operands = operands.map(|mask| mask as u8 & 15);
    r.indexing = r.indexing.map(|old| operands.unwrap_or(old));
    let index = index
        .map(|code| r.scalar_source(code, Type::B32))
        .transpose()?;
    Ok(Kind::State(State::SetIndexing { index, operands }))
}

fn alu_with_fields(r: &mut Reader, name: &str, word: u32) -> Result<Kind> {
    if name.contains("_f16") || name.contains("_f32") {
        return float(r, name, word);
    }
    alu(r, operation(name)?, bits(word, 22, 16), |r, index, ty| {
        r.scalar_source(word >> (8 * index) & 0xff, ty)
    })
}

pub fn sop2(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode("SOP2", bits(word, 29, 23))?;
    alu_with_fields(r, name, word)
}

pub fn sopc(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode("SOPC", bits(word, 22, 16))?;
    if name == "s_set_gpr_idx_on" {
        r.indexing = Some(0);
        return set_indexing(r, Some(bits(word, 7, 0)), Some(bits(word, 15, 8)));
    }
    alu_with_fields(r, name, word)
}

pub fn sop1(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode("SOP1", bits(word, 15, 8))?;
    let (dst, source) = (bits(word, 22, 16), bits(word, 7, 0));
    let ty = if name.ends_with("b64") {
        Type::B64
    } else {
        Type::B32
    };
    let wide = ty.is_wide();
    let relative = match name {
        "s_getpc_b64" => {
            // gfx12 does not extend the sign (LLVM, hasGetPCZeroExtension).
            let pc = if r.generation == Gfx12 {
                crate::tlb::truncate(r.relative(0))
            } else {
                r.relative(0)
            };
            return alu(r, operation("s_mov_b64")?, dst, |_, _, _| {
                Ok(Scalar::Constant(pc))
            });
        }
        "s_set_gpr_idx_idx" => return set_indexing(r, Some(source), None),
        "s_sleep_var" => return r.scalar_source(source, ty).map(|_| Kind::Flow(Flow::Sleep)),
        "s_barrier_signal" if source == MINUS_ONE => return Ok(Kind::State(State::SignalBarrier)),
        "s_barrier_signal" => return refuse(OTHER_BARRIERS),
        "s_setpc_b64" | "s_swappc_b64" => {
            let link = if name == "s_setpc_b64" {
                sreg::DISCARD
            } else {
                r.scalar_register(dst, 2)?
            };
            return Ok(Kind::Flow(Flow::Call {
                target: r.scalar_source(source, ty)?,
                link,
            }));
        }
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => {
            if source != MSG_RTN_GET_REALTIME {
                return refuse(format!("message {source} is not modelled"));
            }
            let dst = r.scalar_register(dst, ty.registers())?;
            return Ok(Kind::State(State::RealTime { dst, wide }));
        }
        "s_movrels_b32" | "s_movrels_b64" => Relative::Source,
        "s_movreld_b32" | "s_movreld_b64" => Relative::Destination,
        "s_movrelsd_2_b32" => Relative::Split,
        _ => return alu_with_fields(r, name, word),
    };
    if r.target.in_handler && [dst, source].iter().any(|code| (108..=123).contains(code)) {
        return refuse("indexing the trap handler's registers is not modelled");
    }
    Ok(Kind::Move(Move {
        op: MoveOp::Scalar { relative, wide },
        dst: r.scalar_register(dst, ty.registers())?.into(),
        sources: [Location::Scalar(r.scalar_source(source, ty)?), ZERO, ZERO],
    }))
}

/// The register, shift and mask of S_GETREG's and S_SETREG's immediate.
fn hardware_field(r: &Reader, word: u32) -> Result<(HardwareRegister, u32, u32)> {
    let register = match bits(word, 5, 0) {
        1 => HardwareRegister::Mode,
        15 if r.generation < Gfx12 => HardwareRegister::MemoryBases,
        20 if r.generation > Gfx9 => HardwareRegister::ScratchLow,
        21 if r.generation > Gfx9 => HardwareRegister::ScratchHigh,
        29 | 30 if r.generation == Gfx12 => HardwareRegister::Cycles {
            high: bits(word, 5, 0) == 30,
            bits: 32,
        },
        29 if r.generation > Gfx9 && r.target.isa != Isa::Gfx1010 => HardwareRegister::Cycles {
            high: false,
            bits: 20,
        },
        id => return refuse(format!("hardware register {id} is not modelled")),
    };
    let shift = bits(word, 10, 6);
    Ok((
        register,
        shift,
        u32::MAX >> (31 - bits(word, 15, 11)) << shift,
    ))
}

pub fn sopk(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode("SOPK", bits(word, 27, 23))?;
    let (register, signed) = (bits(word, 22, 16), signed_bits(word.into(), 15, 0));
    Ok(match name {
        "s_nop" => Kind::Nop,
        "s_waitcnt_vscnt" => Kind::State(State::Fence),
        "s_call_b64" => Kind::Flow(Flow::Call {
            target: Scalar::Constant(r.relative(signed)),
            link: r.scalar_register(register, 2)?,
        }),
        "s_getreg_b32" => {
            let dst = r.scalar_register(register, 1)?;
            let (register, shift, mask) = hardware_field(r, word)?;
            Kind::State(State::Get {
                dst,
                register,
                shift,
                mask,
            })
        }
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let code = if name == "s_setreg_b32" {
                register
            } else {
                LITERAL
            };
            let value = r.scalar_source(code, Type::B32)?;
            match hardware_field(r, word)? {
                (HardwareRegister::Mode, shift, mask) => {
                    Kind::State(State::SetMode { value, shift, mask })
                }
                (
                    register @ (HardwareRegister::ScratchLow | HardwareRegister::ScratchHigh),
                    0,
                    u32::MAX,
                ) if r.generation == Gfx10 => Kind::Scalar(ScalarInst {
                    op: operation("s_mov_b32")?,
                    dst: sreg::FLAT_SCRATCH + u8::from(register == HardwareRegister::ScratchHigh),
                    sources: [value, Scalar::Constant(0)],
                }),
                (other, ..) => return refuse(format!("writing {other:?} is not modelled")),
            }
        }
        _ => {
            let op = operation(name)?;
            let constant = if name.ends_with("u32") {
                bits(word, 15, 0)
            } else {
                signed as u32
            };
            let register_first = op.form == ScalarForm::Plain && op.sources.len() == 2;
            alu(r, op, register, |r, index, ty| match index {
                0 if register_first => r.scalar_source(register, ty),
                _ => Ok(Scalar::Constant(constant.into())),
            })?
        }
    })
}

pub fn sopp(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode("SOPP", bits(word, 22, 16))?;
    let immediate = bits(word, 15, 0);
    let target = r.relative(signed_bits(word.into(), 15, 0));
    if name.contains("vcc") {
        r.note_special(sreg::VCC);
    }
    let branch = |condition| Kind::Flow(Flow::Branch { condition, target });
    let set_mode = |mask: u32| {
        let value = Scalar::Constant(immediate.into());
        Kind::State(State::SetMode {
            value,
            shift: mask.trailing_zeros(),
            mask,
        })
    };
    Ok(match name {
        "s_nop" => Kind::Nop,
        // On gfx9, VM_CNT counts stores too.
        "s_waitcnt" if r.generation == Gfx9 && immediate & 0xc00f == 0 => Kind::State(State::Fence),
        "s_waitcnt" => Kind::Nop,
        "s_waitcnt_vscnt" => Kind::State(State::Fence),
        "s_set_gpr_idx_mode" => return set_indexing(r, None, Some(immediate)),
        "s_set_gpr_idx_off" => {
            r.indexing = None;
            Kind::Nop
        }
        "s_sendmsg" if immediate == MSG_DEALLOC_VGPRS && r.generation >= Gfx11 => Kind::Nop,
        "s_sendmsg" => return refuse(format!("message {immediate} is not modelled")),
        "s_trap" => Kind::Flow(Flow::Trap(immediate as u16)),
        "s_code_end" => return refuse("execution ran past the end of the code"),
        "s_round_mode" => set_mode(Mode::ROUND),
        "s_denorm_mode" => set_mode(Mode::DENORM),
        "s_branch" => branch(Condition::Always),
        "s_cbranch_scc0" => branch(Condition::Scc(false)),
        "s_cbranch_scc1" => branch(Condition::Scc(true)),
        "s_cbranch_vccz" => branch(Condition::AnyVcc(false)),
        "s_cbranch_vccnz" => branch(Condition::AnyVcc(true)),
        "s_cbranch_execz" => branch(Condition::AnyExec(false)),
        "s_cbranch_execnz" => branch(Condition::AnyExec(true)),
        "s_sleep" => Kind::Flow(Flow::Sleep),
        "s_barrier" => Kind::Flow(Flow::Barrier { signals: true }),
        "s_barrier_wait" if immediate == 0xffff => Kind::Flow(Flow::Barrier { signals: false }),
        "s_barrier_wait" => return refuse(OTHER_BARRIERS),
        "s_icache_inv" => Kind::Flow(Flow::InvalidateCode),
        "s_endpgm" => Kind::Flow(Flow::End),
        _ => return not_modelled(),
    })
}
