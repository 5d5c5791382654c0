//! SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{opcodes, scalar_register, scalar_source};
use crate::decode::{Reader, Result, ZERO, bits, not_modelled, refuse, signed_bits};
use crate::float::Mode;
use crate::inst::{
    Condition, Flow, HardwareRegister, Kind, Location, Move, MoveOp, Relative, Scalar, ScalarInst,
    State, sreg,
};
use crate::ops::scalar::{ScalarForm, ScalarOp};
use crate::ops::{self, Type};

// Message numbers: LLVM, SIDefines.h.
const MSG_DEALLOC_VGPRS: u32 = 3;
const MSG_RTN_GET_REALTIME: u32 = 131;

fn operation(name: &str) -> Result<&'static ScalarOp> {
    ops::scalar(name).map_or_else(not_modelled, Ok)
}

/// `source` decodes the explicit source with the given index.
fn alu(
    op: &'static ScalarOp,
    dst: u32,
    mut source: impl FnMut(usize, Type) -> Result<Scalar>,
) -> Result<Kind> {
    let dst = op
        .result
        .map_or(Ok(sreg::DISCARD), |ty| scalar_register(dst, ty.registers()))?;
    let mut sources = [Scalar::Constant(0); 2];
    for (index, &ty) in op.sources.iter().enumerate() {
        sources[index] = match (index, op.form) {
            (0, _) | (_, ScalarForm::Plain) => source(index, ty)?,
            (_, ScalarForm::Update) => Scalar::Register(dst),
            _ => Scalar::Register(sreg::EXEC),
        };
    }
    Ok(Kind::Scalar(ScalarInst { op, dst, sources }))
}

fn alu_with_fields(r: &mut Reader, name: &str, word: u32) -> Result<Kind> {
    alu(operation(name)?, bits(word, 22, 16), |index, ty| {
        scalar_source(r, word >> (8 * index) & 0xff, ty)
    })
}

pub fn sop2(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::SOP2, bits(word, 29, 23))?;
    alu_with_fields(r, name, word)
}

pub fn sopc(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::SOPC, bits(word, 22, 16))?;
    alu_with_fields(r, name, word)
}

pub fn sop1(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::SOP1, bits(word, 15, 8))?;
    let (dst, source) = (bits(word, 22, 16), bits(word, 7, 0));
    let ty = if name.ends_with("b64") {
        Type::B64
    } else {
        Type::B32
    };
    let wide = ty.is_wide();
    let relative = match name {
        "s_getpc_b64" => {
            return alu(operation("s_mov_b64")?, dst, |_, _| {
                Ok(Scalar::Constant(r.relative(0)))
            });
        }
        "s_setpc_b64" | "s_swappc_b64" => {
            let link = if name == "s_setpc_b64" {
                sreg::DISCARD
            } else {
                scalar_register(dst, 2)?
            };
            return Ok(Kind::Flow(Flow::Call {
                target: scalar_source(r, source, ty)?,
                link,
            }));
        }
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => {
            if source != MSG_RTN_GET_REALTIME {
                return refuse(format!("message {source} is not modelled"));
            }
            let dst = scalar_register(dst, ty.registers())?;
            return Ok(Kind::State(State::RealTime { dst, wide }));
        }
        "s_movrels_b32" | "s_movrels_b64" => Relative::Source,
        "s_movreld_b32" | "s_movreld_b64" => Relative::Destination,
        "s_movrelsd_2_b32" => Relative::Split,
        _ => return alu_with_fields(r, name, word),
    };
    Ok(Kind::Move(Move {
        op: MoveOp::Scalar { relative, wide },
        dst: scalar_register(dst, ty.registers())?,
        sources: [Location::Scalar(scalar_source(r, source, ty)?), ZERO, ZERO],
    }))
}

/// The register, shift and mask of S_GETREG's and S_SETREG's immediate.
fn hardware_field(word: u32) -> Result<(HardwareRegister, u32, u32)> {
    let register = match bits(word, 5, 0) {
        1 => HardwareRegister::Mode,
        15 => HardwareRegister::MemoryBases,
        20 => HardwareRegister::ScratchLow,
        21 => HardwareRegister::ScratchHigh,
        29 => HardwareRegister::Cycles,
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
    let name = r.opcode(&opcodes::SOPK, bits(word, 27, 23))?;
    let (register, signed) = (bits(word, 22, 16), signed_bits(word.into(), 15, 0));
    Ok(match name {
        "s_version" | "s_waitcnt_vmcnt" | "s_waitcnt_expcnt" | "s_waitcnt_lgkmcnt" => Kind::Nop,
        "s_waitcnt_vscnt" => Kind::State(State::Fence),
        "s_call_b64" => Kind::Flow(Flow::Call {
            target: Scalar::Constant(r.relative(signed)),
            link: scalar_register(register, 2)?,
        }),
        "s_getreg_b32" => {
            let dst = scalar_register(register, 1)?;
            let (register, shift, mask) = hardware_field(word)?;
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
                super::LITERAL
            };
            let value = scalar_source(r, code, Type::B32)?;
            match hardware_field(word)? {
                (HardwareRegister::Mode, shift, mask) => {
                    Kind::State(State::SetMode { value, shift, mask })
                }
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
            alu(op, register, |index, ty| match index {
                0 if register_first => scalar_source(r, register, ty),
                _ => Ok(Scalar::Constant(constant.into())),
            })?
        }
    })
}

pub fn sopp(r: &mut Reader, word: u32) -> Result<Kind> {
    let name = r.opcode(&opcodes::SOPP, bits(word, 22, 16))?;
    let immediate = bits(word, 15, 0);
    let target = r.relative(signed_bits(word.into(), 15, 0));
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
        "s_wait_idle" => Kind::State(State::Fence),
        "s_sendmsg" if immediate == MSG_DEALLOC_VGPRS => Kind::Nop,
        "s_sendmsg" => return refuse(format!("message {immediate} is not modelled")),
        "s_trap" => return refuse(format!("trap {immediate} with no trap handler")),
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
        "s_barrier" => Kind::Flow(Flow::Barrier),
        "s_icache_inv" => Kind::Flow(Flow::InvalidateCode),
        "s_endpgm" => Kind::Flow(Flow::End),
        _ => return not_modelled(),
    })
}
