//! Moves between lanes, and between registers that M0 picks.

use crate::inst::{Gather, Location, Move, MoveOp, Relative, Scalar, sreg};
use crate::ops::lanes::{LANES, Row, lanes_of};
use crate::wave::Wave;

/// Returns the exchanged row and the lanes that take it.
#[inline(never)]
pub fn gather(pattern: &Gather, row: &Row, half: usize, exec: u32) -> (Row, u32) {
    let mut written = exec & (pattern.enabled >> (LANES * half)) as u32;
    let exchanged = Row::from_fn(|lane| match pattern.from[lane] {
        Some(from) if pattern.fetch_inactive || exec >> from & 1 != 0 => row.0[usize::from(from)],
        _ => {
            written &= !(u32::from(!pattern.bound_control) << lane);
            0
        }
    });
    (exchanged, written)
}

/// The lane that `lane` reads (ISA, DS_SWIZZLE_B32).
fn swizzle_source(pattern: u32, lane: u32) -> u32 {
    let (low, middle) = (pattern & 31, pattern >> 5 & 31);
    match pattern {
        0xe000.. => lane.reverse_bits() >> 27 >> low.count_ones() | lane & low,
        0xc000.. => {
            let rotated = if pattern & 0x400 == 0 {
                lane + middle
            } else {
                lane + 32 - middle
            };
            lane & low | rotated & !low & 31
        }
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & low | middle) ^ pattern >> 10,
    }
}

fn row(wave: &Wave, half: usize, location: Location) -> Row {
    match location {
        Location::Vgpr(register) => *wave.vgpr(half, register),
        Location::Scalar(scalar) => Row([wave.sgprs.read(scalar) as u32; LANES]),
    }
}

fn element(wave: &Wave, location: Location, lane: usize) -> u32 {
    match location {
        Location::Vgpr(register) => wave.vgpr(lane / LANES, register).0[lane % LANES],
        Location::Scalar(scalar) => wave.sgprs.read(scalar) as u32,
    }
}

/// What M0 adds to the source's and the destination's number.
fn displacements(wave: &Wave, relative: Relative) -> (usize, usize) {
    let m0 = wave.sgpr(sreg::M0) as usize;
    match relative {
        Relative::Neither => (0, 0),
        Relative::Source => (m0, 0),
        Relative::Destination => (0, m0),
        Relative::Both => (m0, m0),
        Relative::Split => (m0 & 0x3ff, m0 >> 16 & 0x3ff),
    }
}

/// Replaces the destination in each half. Lanes exchange data only within their half.
fn each_half(wave: &mut Wave, inst: &Move, new: impl Fn([Row; 2], usize, u32) -> (Row, u32)) {
    for half in 0..wave.halves() {
        let sources = [0, 1].map(|index| row(wave, half, inst.sources[index]));
        let (result, written) = new(sources, half, wave.exec(half));
        wave.vgpr_mut(half, inst.dst).merge(&result, written, !0);
    }
}

#[inline(never)]
pub fn run(wave: &mut Wave, inst: &Move) {
    let [first, second, third] = inst.sources;
    let selected_lane = element(wave, second, 0) as usize % wave.lanes();
    let active = |row: &Row, exec: u32, from: u32| {
        if exec >> from & 1 != 0 {
            row.0[from as usize]
        } else {
            0
        }
    };
    let addressed =
        |address: u32, offset: u16| address.wrapping_add(offset.into()) / 4 % LANES as u32;
    match inst.op {
        MoveOp::ReadFirstLane => {
            let lane = wave.mask(sreg::EXEC).trailing_zeros() as usize % 64;
            wave.sgprs
                .write(inst.dst, element(wave, first, lane).into(), false);
        }
        MoveOp::ReadLane => {
            wave.sgprs
                .write(inst.dst, element(wave, first, selected_lane).into(), false)
        }
        MoveOp::WriteLane => {
            wave.vgpr_mut(selected_lane / LANES, inst.dst).0[selected_lane % LANES] =
                element(wave, first, 0);
        }
        MoveOp::Permute16 {
            across,
            fetch_inactive,
            bound_control,
        } => {
            let selects =
                u64::from(element(wave, third, 0)) << 32 | u64::from(element(wave, second, 0));
            let from = std::array::from_fn(|lane| {
                Some(
                    (lane as u8 & 16 ^ u8::from(across) << 4)
                        | (selects >> (4 * (lane % 16))) as u8 & 15,
                )
            });
            let pattern = Gather {
                from,
                enabled: !0,
                fetch_inactive,
                bound_control,
            };
            each_half(wave, inst, |[data, _], half, exec| {
                gather(&pattern, &data, half, exec)
            });
        }
        MoveOp::Permute64 if wave.wave64 => {
            let rows = [row(wave, 1, first), row(wave, 0, first)];
            each_half(wave, inst, |_, half, exec| (rows[half], exec));
        }
        MoveOp::Permute64 => {}
        MoveOp::Swizzle { pattern } => each_half(wave, inst, |[data, _], _, exec| {
            (
                Row::from_fn(|lane| {
                    active(&data, exec, swizzle_source(pattern.into(), lane as u32))
                }),
                exec,
            )
        }),
        MoveOp::Pull { offset } => each_half(wave, inst, |[address, data], _, exec| {
            (
                Row::from_fn(|lane| active(&data, exec, addressed(address.0[lane], offset))),
                exec,
            )
        }),
        MoveOp::Push { offset } => each_half(wave, inst, |[address, data], _, exec| {
            let mut result = Row::ZERO;
            for lane in lanes_of(exec) {
                result.0[addressed(address.0[lane], offset) as usize] = data.0[lane];
            }
            (result, exec)
        }),
        MoveOp::Vector { relative, swap } => move_vector(wave, inst, relative, swap),
        MoveOp::Scalar { relative, wide } => {
            let (from, to) = displacements(wave, relative);
            let displaced = |register: u8, by: usize| {
                let register = usize::from(register) + by;
                (by == 0 || register + usize::from(wide) < sreg::GENERAL.into())
                    .then_some(register as u8)
            };
            let value = match first {
                Location::Scalar(Scalar::Register(register)) => {
                    wave.sgpr_pair(displaced(register, from).unwrap_or(0))
                }
                Location::Scalar(Scalar::Constant(value)) => value,
                Location::Vgpr(_) => 0,
            };
            wave.sgprs.write(
                displaced(inst.dst, to).unwrap_or(sreg::DISCARD),
                value,
                wide,
            );
        }
    }
}

/// Out of range, a source is v0 and a write is dropped (ISA, "Out-of-Range Behavior"). That is no
/// violation: the compiler may index a vector before it knows that the index is good.
fn move_vector(wave: &mut Wave, inst: &Move, relative: Relative, swap: bool) {
    let (from, to) = displacements(wave, relative);
    let dst = usize::from(inst.dst) + to;
    let source = match inst.sources[0] {
        Location::Vgpr(register) if usize::from(register) + from < wave.vgpr_count => {
            Location::Vgpr(register + from as u8)
        }
        Location::Vgpr(_) if swap => return,
        Location::Vgpr(_) => Location::Vgpr(0),
        scalar => scalar,
    };
    if dst >= wave.vgpr_count {
        return;
    }
    for half in 0..wave.halves() {
        let (exec, new, old) = (
            wave.exec(half),
            row(wave, half, source),
            *wave.vgpr(half, dst),
        );
        wave.vgpr_mut(half, dst).merge(&new, exec, !0);
        if let (true, Location::Vgpr(register)) = (swap, source) {
            wave.vgpr_mut(half, register).merge(&old, exec, !0);
        }
    }
}
