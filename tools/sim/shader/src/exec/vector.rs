//! Vector ALU instructions.
//!
//! Most run straight on the registers, in their operation's own loop. Those with DPP, SDWA, flushed
//! denormals or rarer modifiers are staged: the same loop runs on prepared copies.

use super::moves::gather;
use crate::float::{F16, Float, Mode, convert, mul};
use crate::host::{Level, Simd, multiversion};
use crate::inst::{Extension, Field, Location, Rest, Source, VectorInst, sreg};
use crate::ops::Type;
use crate::ops::kernel::RowState;
use crate::ops::lanes::{LANES, Row};
use crate::wave::Wave;

/// Two rows for each source, then two for the result.
pub type Stage = [Row; 8];
const RESULT: usize = 6;

#[inline(always)]
fn call_kernel(simd: Simd, inst: &VectorInst, vgprs: &mut [Row], state: &RowState) -> u32 {
    let (kernel, usual) = (inst.op.kernel, !state.mode.has(Mode::UNUSUAL));
    match simd.level() {
        // SAFETY: a `Simd` proves that the host has its level.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 if usual => unsafe { kernel.avx512(inst, vgprs, state) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 if usual => unsafe { kernel.avx2(inst, vgprs, state) },
        _ => kernel.general(inst, vgprs, state),
    }
}

#[inline(always)]
fn run_half(
    simd: Simd,
    wave: &mut Wave,
    half: usize,
    inst: &VectorInst,
    stages: &mut [Stage; 2],
) -> u32 {
    let (exec, mode) = (wave.exec(half), wave.mode());
    if inst.staged_if & wave.flush_any != 0 {
        return run_staged(simd, wave, half, std::slice::from_ref(inst), stages);
    }
    if exec == 0 {
        return 0;
    }
    let state = RowState {
        sgprs: &wave.sgprs,
        exec,
        first_lane: (LANES * half) as u32,
        mode,
    };
    call_kernel(
        simd,
        inst,
        &mut wave.vgprs[half * wave.vgpr_count..],
        &state,
    ) & exec
}

#[inline(always)]
pub fn run(simd: Simd, wave: &mut Wave, inst: &VectorInst, stages: &mut [Stage; 2]) {
    let mut flags = u64::from(run_half(simd, wave, 0, inst, stages));
    if wave.wave64 {
        flags |= u64::from(run_half(simd, wave, 1, inst, stages)) << LANES;
    }
    // Only now: the second half may read the register that takes the flags.
    if inst.op.writes_flags {
        wave.sgprs.write(inst.flags_to, flags, wave.wave64);
    }
}

pub fn run_pair(simd: Simd, wave: &mut Wave, pair: &[VectorInst; 2], stages: &mut [Stage; 2]) {
    for half in 0..wave.halves() {
        run_staged(simd, wave, half, pair, stages);
    }
}

multiversion! {
    /// All of `insts` read before any writes. Returns the flags.
    fn run_staged(simd, wave: &mut Wave, half: usize, insts: &[VectorInst], stages: &mut [Stage; 2]) -> u32 {
        let (mut flags, mut written) = (0, [0; 2]);
        for (index, inst) in insts.iter().enumerate() {
            (flags, written[index]) = compute(simd, wave, half, wave.exec(half), inst, &mut stages[index]);
        }
        for (index, inst) in insts.iter().enumerate() {
            deliver(wave, half, inst, &stages[index], written[index]);
        }
        flags
    }
}

#[inline(never)]
pub fn run_whole_wave(simd: Simd, wave: &mut Wave, inst: &VectorInst, stages: &mut [Stage; 2]) {
    let outcomes = [0, 1]
        .map(|half| compute_apart(simd, wave, half, wave.exec(half), inst, &mut stages[half]));
    for (half, stage) in stages.iter().enumerate() {
        deliver(wave, half, inst, stage, outcomes[half].1);
    }
    if inst.op.writes_flags {
        wave.sgprs.write(
            inst.flags_to,
            u64::from(outcomes[1].0) << LANES | u64::from(outcomes[0].0),
            true,
        );
    }
}

#[inline(never)]
pub fn run_uniform(simd: Simd, wave: &mut Wave, inst: &VectorInst, stage: &mut Stage) {
    let (flags, _) = compute_apart(simd, wave, 0, 1, inst, stage);
    let (register, value) = match inst.op.result {
        Some(ty) if ty.is_half() => (inst.dst as u8, stage[RESULT].0[0] & 0xffff),
        Some(_) => (inst.dst as u8, stage[RESULT].0[0]),
        None => (sreg::SCC, flags),
    };
    wave.sgprs.write(register, value.into(), false);
}

multiversion! {
    fn compute_apart(simd, wave: &Wave, half: usize, exec: u32, inst: &VectorInst, stage: &mut Stage) -> (u32, u32) {
        compute(simd, wave, half, exec, inst, stage)
    }
}

/// Moves a stage's result to the destination's `lanes`.
#[inline(always)]
fn deliver(wave: &mut Wave, half: usize, inst: &VectorInst, [.., low, high]: &Stage, lanes: u32) {
    let Some(ty) = inst.op.result else { return };
    let Some(Extension::Sdwa(sdwa)) = inst.extension.as_deref() else {
        return inst.write(
            ty,
            [low, high],
            &mut wave.vgprs[half * wave.vgpr_count..],
            lanes,
        );
    };
    let field = Field {
        shift: 0,
        bits: sdwa.dst.bits.min(if ty.is_half() { 16 } else { 32 }),
        signed: sdwa.rest == Rest::SignExtend && sdwa.dst.bits < 32,
    };
    let row = Row::from_fn(|lane| extract(low.0[lane], field) << sdwa.dst.shift);
    let own = u32::MAX >> (32 - sdwa.dst.bits) << sdwa.dst.shift;
    wave.vgpr_mut(half, inst.dst).merge(
        &row,
        lanes,
        if sdwa.rest == Rest::Keep { own } else { !0 },
    );
}

#[inline(always)]
fn extract(
    word: u32,
    Field {
        shift,
        bits,
        signed,
    }: Field,
) -> u32 {
    let top = word << (32 - bits - shift);
    if signed {
        (top as i32 >> (32 - bits)) as u32
    } else {
        top >> (32 - bits)
    }
}

/// Leaves the result in the stage. Returns the flags, and the lanes that take the result.
#[inline(always)]
fn compute(
    simd: Simd,
    wave: &Wave,
    half: usize,
    mut written: u32,
    inst: &VectorInst,
    stage: &mut Stage,
) -> (u32, u32) {
    let mut staged = VectorInst {
        dst: RESULT as u16,
        dst_high: false,
        extension: None,
        ..*inst
    };
    let (buffers, _) = stage.as_chunks_mut::<2>();
    for (index, source) in staged
        .sources
        .iter_mut()
        .enumerate()
        .take(inst.op.sources.len())
    {
        let buffer = &mut buffers[index];
        for (word, row) in buffer
            .iter_mut()
            .enumerate()
            .take(source.ty.registers() as usize)
        {
            *row = match source.location {
                Location::Vgpr(register) => *wave.vgpr(half, usize::from(register) + word),
                Location::Scalar(scalar) => {
                    Row([(wave.sgprs.read(scalar) >> (32 * word)) as u32; LANES])
                }
            };
        }
        match (inst.extension.as_deref(), index, source.location) {
            (Some(Extension::Dpp(dpp)), 0, Location::Vgpr(register)) => {
                for (row, register) in buffer
                    .iter_mut()
                    .zip(register..register + source.ty.registers() as u16)
                {
                    (*row, written) = gather(dpp, wave, register, half);
                }
            }
            (Some(Extension::Sdwa(sdwa)), 0 | 1, _) => {
                buffer[0] = Row::from_fn(|lane| extract(buffer[0].0[lane], sdwa.sources[index]));
            }
            _ => {}
        }
        modify(wave, source, buffer);
        *source = Source {
            location: Location::Vgpr(2 * index as u16),
            high: false,
            clear: 0,
            flip: 0,
            ..*source
        };
    }

    let mode = wave.mode();
    let state = RowState {
        sgprs: &wave.sgprs,
        exec: !0,
        first_lane: (LANES * half) as u32,
        mode,
    };
    let flags = call_kernel(simd, &staged, stage, &state);

    let result = &mut stage.as_chunks_mut().0[RESULT / 2];
    let flushed = inst.dst_flush & wave.flush_results != 0;
    if inst.clamp || inst.omod != 0 {
        match inst.op.result {
            Some(Type::F16) => modify_result::<F16>(mode, inst, flushed, result),
            Some(Type::F32) => modify_result::<f32>(mode, inst, flushed, result),
            Some(Type::F64) => modify_result::<f64>(mode, inst, flushed, result),
            _ => {}
        }
    }
    if flushed && let Some(ty) = inst.op.result {
        flush(ty, result);
    }
    (flags & written, written)
}

#[inline(always)]
fn modify(wave: &Wave, source: &Source, buffer: &mut [Row; 2]) {
    let (down, up) = (
        16 * u32::from(source.high),
        16 * u32::from(source.low_on_top),
    );
    for word in &mut buffer[usize::from(source.ty.is_wide())].0 {
        *word = (*word >> down & 0xffff | *word << up & 0xffff_0000) & !source.clear ^ source.flip;
    }
    if source.flush & wave.flush_sources != 0 {
        flush(source.ty, buffer);
    }
    if source.widen {
        for word in &mut buffer[0].0 {
            *word = convert::<F16, f32>(Mode(0), F16(*word as u16)).to_bits();
        }
    }
}

/// Turns denormals into zeros of the same sign.
#[inline(always)]
fn flush(ty: Type, [low, high]: &mut [Row; 2]) {
    let flush_top = |row: &mut Row, exponent: u32, sign: u32| {
        *row = Row::from_fn(|lane| {
            row.0[lane]
                & if row.0[lane] & exponent == 0 {
                    sign
                } else {
                    !0
                }
        });
    };
    match ty {
        Type::F64 => {
            *low = Row::from_fn(|lane| {
                if high.0[lane] & 0x7ff0_0000 == 0 {
                    0
                } else {
                    low.0[lane]
                }
            });
            flush_top(high, 0x7ff0_0000, 1 << 31);
        }
        Type::F16 => flush_top(low, 0x7c00, 1 << 15),
        _ => flush_top(low, 0x7f80_0000, 1 << 31),
    }
}

/// OMOD, then CLAMP. OMOD is ignored in IEEE mode and where results may be denormal, and turns
/// -0 into +0 (LLVM, SIFoldOperands::isOMod and tryFoldOMod).
#[inline(never)]
fn modify_result<F: Float>(
    mode: Mode,
    inst: &VectorInst,
    flushed: bool,
    [low, high]: &mut [Row; 2],
) {
    let scales = inst.omod != 0 && flushed && !mode.has(Mode::IEEE);
    let factor = F::narrow([1.0, 2.0, 4.0, 0.5][usize::from(inst.omod & 3)]);
    for (low, high) in low.0.iter_mut().zip(&mut high.0) {
        let mut value = F::read(*low, *high);
        if scales {
            value = mul(mode, value, factor);
            value = if value.exponent() == 0 {
                F::with_bits(0)
            } else {
                value
            };
        }
        if inst.clamp {
            if value.wide() <= 0.0 || value.nan() && mode.has(Mode::DX10_CLAMP | Mode::GFX12) {
                value = F::with_bits(0);
            } else if value.wide() > 1.0 {
                value = F::narrow(1.0);
            }
        }
        (*low, *high) = (value.bits() as u32, (value.bits() >> 32) as u32);
    }
}
