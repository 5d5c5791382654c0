//! Vector ALU instructions: fetch and modify the sources, run the kernel, write the result.

use super::moves::gather;
use crate::float::{F16, Float, Mode, convert, mul};
use crate::host::Level;
use crate::inst::{Location, Source, VectorInst};
use crate::ops::Type;
use crate::ops::lanes::{Inputs, LANES, Outputs, Row};
use crate::wave::Wave;

/// Room for operands that are not in registers as they are needed.
pub struct Buffers {
    sources: [[Row; 2]; 3],
    results: [Outputs; 2],
}

impl Buffers {
    pub fn new() -> Self {
        Self {
            sources: [[Row::ZERO; 2]; 3],
            results: [const {
                Outputs {
                    rows: [Row::ZERO; 2],
                    flags: 0,
                }
            }; 2],
        }
    }

    #[inline(always)]
    pub fn run(&mut self, level: Level, wave: &mut Wave, inst: &VectorInst) {
        let mut flags = 0;
        for half in 0..wave.halves() {
            if wave.exec(half) != 0 {
                let result = &mut self.results[0];
                let written = compute(level, wave, half, inst, &mut self.sources, result);
                write(wave, half, inst, result, written);
                flags |= u64::from(result.flags & written) << (LANES * half);
            }
        }
        // Only now: the second half may read the register that takes the flags.
        if inst.op.writes_flags {
            wave.set_scalar(inst.flags_to, flags, wave.wave64);
        }
    }

    #[inline(always)]
    pub fn run_pair(&mut self, level: Level, wave: &mut Wave, pair: &[VectorInst; 2]) {
        for half in 0..wave.halves() {
            let mut written = [0; 2];
            for index in 0..2 {
                written[index] = compute(
                    level,
                    wave,
                    half,
                    &pair[index],
                    &mut self.sources,
                    &mut self.results[index],
                );
            }
            for index in 0..2 {
                write(
                    wave,
                    half,
                    &pair[index],
                    &self.results[index],
                    written[index],
                );
            }
        }
    }
}

/// Returns the lanes that take the result.
#[inline(always)]
fn compute(
    level: Level,
    wave: &Wave,
    half: usize,
    inst: &VectorInst,
    buffers: &mut [[Row; 2]; 3],
    result: &mut Outputs,
) -> u32 {
    let mut written = wave.exec(half);
    let [first, second, third] = buffers;
    let count = inst.op.sources.len();
    let a = match (&inst.dpp, inst.sources[0].location) {
        (Some(dpp), Location::Vgpr(register)) => {
            let exchanged;
            (exchanged, written) = gather(dpp, wave.vgpr(half, register), half, written);
            modify(wave, &inst.sources[0], [&exchanged; 2], first);
            [&first[0]; 2]
        }
        _ => fetch(wave, half, &inst.sources[0], first),
    };
    let b = if count > 1 {
        fetch(wave, half, &inst.sources[1], second)
    } else {
        a
    };
    let c = if count > 2 {
        fetch(wave, half, &inst.sources[2], third)
    } else {
        a
    };

    let mode = wave.mode();
    let inputs = Inputs {
        rows: [a, b, c],
        flags: if inst.op.reads_flags {
            (wave.scalar(inst.flags_from) >> (LANES * half)) as u32
        } else {
            0
        },
        first_lane: (LANES * half) as u32,
        mode,
        clamp: inst.clamp,
        signed: inst.signed,
    };
    let kernel = inst.op.kernel;
    match level {
        // SAFETY: this function is inlined into code that was entered because the host has `level`.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 if !mode.has(Mode::UNUSUAL) => unsafe { kernel.avx2(&inputs, result) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 if !mode.has(Mode::UNUSUAL) => unsafe { kernel.avx512(&inputs, result) },
        _ => kernel.general(&inputs, result),
    }

    let flushed = inst.dst_flush & wave.flush_results != 0;
    if inst.clamp || inst.omod != 0 {
        match inst.op.result {
            Some(Type::F16) => modify_result::<F16>(mode, inst, flushed, &mut result.rows),
            Some(Type::F32) => modify_result::<f32>(mode, inst, flushed, &mut result.rows),
            Some(Type::F64) => modify_result::<f64>(mode, inst, flushed, &mut result.rows),
            _ => {}
        }
    }
    if flushed && let Some(ty) = inst.op.result {
        flush(ty, &mut result.rows);
    }
    written
}

#[inline(always)]
fn fetch<'a>(
    wave: &'a Wave,
    half: usize,
    source: &Source,
    buffer: &'a mut [Row; 2],
) -> [&'a Row; 2] {
    let wide = source.ty.is_wide();
    let plain = source.clear | source.flip == 0
        && !source.high
        && !source.low_on_top
        && !source.widen
        && source.flush & wave.flush_sources == 0;
    match source.location {
        Location::Vgpr(register) => {
            let rows = [
                wave.vgpr(half, register),
                wave.vgpr(half, usize::from(register) + usize::from(wide)),
            ];
            if plain {
                return rows;
            }
            modify(wave, source, rows, buffer);
        }
        Location::Scalar(scalar) => {
            let value = wave.scalar(scalar);
            let (low, high) = (
                Row([value as u32; LANES]),
                Row([(value >> 32) as u32; LANES]),
            );
            if plain {
                buffer[0] = low;
                if wide {
                    buffer[1] = high;
                }
            } else {
                modify(wave, source, [&low, &high], buffer);
            }
        }
    }
    [&buffer[0], &buffer[1]]
}

#[inline(always)]
fn modify(wave: &Wave, source: &Source, rows: [&Row; 2], buffer: &mut [Row; 2]) {
    let top = usize::from(source.ty.is_wide());
    if top == 1 {
        buffer[0] = *rows[0];
    }
    let (down, up) = (
        16 * u32::from(source.high),
        16 * u32::from(source.low_on_top),
    );
    buffer[top] = Row::from_fn(|lane| {
        let word = rows[top].0[lane];
        (word >> down & 0xffff | word << up & 0xffff_0000) & !source.clear ^ source.flip
    });
    if source.flush & wave.flush_sources != 0 {
        flush(source.ty, buffer);
    }
    if source.widen {
        widen(&mut buffer[0]);
    }
}

#[inline(never)]
fn widen(row: &mut Row) {
    row.0 = row
        .0
        .map(|half| convert::<F16, f32>(Mode(0), F16(half as u16)).to_bits());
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
            if value.wide() <= 0.0 || value.nan() && mode.has(Mode::DX10_CLAMP) {
                value = F::with_bits(0);
            } else if value.wide() > 1.0 {
                value = F::narrow(1.0);
            }
        }
        (*low, *high) = (value.bits() as u32, (value.bits() >> 32) as u32);
    }
}

#[inline(always)]
fn write(wave: &mut Wave, half: usize, inst: &VectorInst, result: &Outputs, lanes: u32) {
    let Some(ty) = inst.op.result else { return };
    let [low, high] = &result.rows;
    let dst = wave.vgpr_mut(half, inst.dst);
    if ty.is_half() {
        let shift = if inst.dst_high { 16 } else { 0 };
        dst.merge(
            &Row::from_fn(|lane| low.0[lane] << shift),
            lanes,
            0xffff << shift,
        );
        return;
    }
    dst.merge(low, lanes, !0);
    if ty.is_wide() {
        wave.vgpr_mut(half, usize::from(inst.dst) + 1)
            .merge(high, lanes, !0);
    }
}
