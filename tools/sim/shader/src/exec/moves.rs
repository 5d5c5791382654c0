//! Moves between lanes, and between registers that M0 picks.

use crate::inst::{Gather, Location, Move, MoveOp, Relative, Scalar, Vgpr, sreg};
use crate::ops::lanes::{LANES, Row};
use crate::wave::Wave;

/// Returns one half's row of the exchanged register, and the lanes that take it.
#[inline(never)]
pub fn gather(pattern: &Gather, wave: &Wave, register: Vgpr, half: usize) -> (Row, u32) {
    let mut written = wave.exec(half) & (pattern.enabled >> (LANES * half)) as u32;
    let readable = if pattern.fetch_inactive {
        !0
    } else {
        wave.mask(sreg::EXEC)
    };
    let rows = [0, wave.halves() - 1].map(|half| wave.vgpr(half, register));
    let exchanged = Row::from_fn(
        |lane| match pattern.from[LANES * half + lane].map(usize::from) {
            Some(from) if readable >> from & 1 != 0 => rows[from / LANES % 2].0[from % LANES],
            _ => {
                written &= !(u32::from(!pattern.bound_control) << lane);
                0
            }
        },
    );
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
        Relative::Indexed {
            source,
            destination,
        } => (
            usize::from(source) * (m0 & 0xff),
            usize::from(destination) * (m0 & 0xff),
        ),
    }
}

/// Replaces the destination. `new` gives a half's row and the lanes that take it, and sees the
/// registers from before the instruction.
fn each_half(wave: &mut Wave, inst: &Move, new: impl Fn(&Wave, usize) -> (Row, u32)) {
    let rows = [Some(new(wave, 0)), wave.wave64.then(|| new(wave, 1))];
    for (half, (row, written)) in rows.iter().flatten().enumerate() {
        wave.vgpr_mut(half, inst.dst).merge(row, *written, !0);
    }
}

/// Each active lane takes `data` from the lane that `from` names, or 0 if that is inactive.
fn pull(wave: &mut Wave, inst: &Move, data: Location, from: impl Fn(&Wave, usize) -> usize) {
    let exec = wave.mask(sreg::EXEC);
    each_half(wave, inst, |wave, half| {
        let row = Row::from_fn(|lane| match from(wave, LANES * half + lane) {
            from if exec >> from & 1 != 0 => element(wave, data, from),
            _ => 0,
        });
        (row, wave.exec(half))
    });
}

#[inline(never)]
pub fn run(wave: &mut Wave, inst: &Move) {
    let [first, second, third] = inst.sources;
    let selected_lane = element(wave, second, 0) as usize % wave.lanes();
    let addressed = |wave: &Wave, lane: usize, offset: u16, whole_wave: bool| {
        let reach = if whole_wave { wave.lanes() } else { LANES } - 1;
        let index = element(wave, first, lane).wrapping_add(offset.into()) as usize / 4;
        lane & !reach | index & reach
    };
    match inst.op {
        MoveOp::ReadFirstLane => {
            let lane = wave.mask(sreg::EXEC).trailing_zeros() as usize % 64;
            wave.sgprs
                .write(inst.dst as u8, element(wave, first, lane).into(), false);
        }
        MoveOp::ReadLane => wave.sgprs.write(
            inst.dst as u8,
            element(wave, first, selected_lane).into(),
            false,
        ),
        MoveOp::WriteLane => {
            wave.vgpr_mut(selected_lane / LANES, inst.dst).0[selected_lane % LANES] =
                element(wave, first, 0);
        }
        MoveOp::Permute16 {
            across,
            by_lane,
            fetch_inactive,
            bound_control,
        } => {
            let Location::Vgpr(register) = first else {
                return;
            };
            let selects =
                u64::from(element(wave, third, 0)) << 32 | u64::from(element(wave, second, 0));
            let from = std::array::from_fn(|lane| {
                let select = match by_lane {
                    true => element(wave, second, lane % wave.lanes()) as u8,
                    false => (selects >> (4 * (lane % 16))) as u8,
                };
                Some((lane as u8 & !15 ^ u8::from(across) << 4) | select & 15)
            });
            let pattern = Gather {
                from,
                enabled: !0,
                fetch_inactive,
                bound_control,
            };
            each_half(wave, inst, |wave, half| {
                gather(&pattern, wave, register, half)
            });
        }
        MoveOp::Permute64 if wave.wave64 => {
            each_half(wave, inst, |wave, half| {
                (row(wave, 1 - half, first), wave.exec(half))
            });
        }
        MoveOp::Permute64 => {}
        MoveOp::Swizzle { pattern } => pull(wave, inst, first, |_, lane| {
            lane & LANES | swizzle_source(pattern.into(), (lane % LANES) as u32) as usize
        }),
        MoveOp::Pull { offset, whole_wave } => {
            pull(wave, inst, second, |wave, lane| {
                addressed(wave, lane, offset, whole_wave)
            });
        }
        MoveOp::Push { offset, whole_wave } => {
            let (exec, mut rows) = (wave.mask(sreg::EXEC), [Row::ZERO; 2]);
            for lane in (0..wave.lanes()).filter(|lane| exec >> lane & 1 != 0) {
                let to = addressed(wave, lane, offset, whole_wave);
                rows[to / LANES].0[to % LANES] = element(wave, second, lane);
            }
            each_half(wave, inst, |wave, half| (rows[half], wave.exec(half)));
        }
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
                displaced(inst.dst as u8, to).unwrap_or(sreg::DISCARD),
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
            Location::Vgpr(register + from as Vgpr)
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
