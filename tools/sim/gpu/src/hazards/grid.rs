//! Recognises the dispatches that are pieces of one grid.
//!
//! With COMPUTE_START_* a driver can launch a grid in several boxes (RADV's vkCmdDispatchBase). Each
//! wave then starts as it would in one dispatch, and no order among work-groups is promised in either.

use std::ops::Range;

use rescl_sim_shader::Registers;
use smallvec::SmallVec;

/// In COMPUTE_DISPATCH_INITIATOR.
const PARTIAL_TG_EN: u32 = 1 << 1;
const FORCE_START_AT_000: u32 = 1 << 2;
const USE_THREAD_DIMENSIONS: u32 = 1 << 5;

type GroupBox = [Range<u32>; 3];

pub struct Grid {
    /// All that a wave can tell, apart from its place.
    common: Registers,
    boxes: SmallVec<[GroupBox; 1]>,
}

impl Grid {
    pub fn of(registers: &Registers) -> Self {
        let initiator = registers.dispatch_initiator;
        let sizes = registers.group_size();
        let groups = [0, 1, 2].map(|axis| {
            let unit = match initiator & USE_THREAD_DIMENSIONS {
                0 => 1,
                _ => sizes[axis].max(1),
            };
            registers.start[axis]..registers.dim[axis].div_ceil(unit)
        });
        let placement = PARTIAL_TG_EN | FORCE_START_AT_000 | USE_THREAD_DIMENSIONS;
        Self {
            common: Registers {
                dispatch_initiator: initiator & !placement,
                dim: [0; 3],
                start: [0; 3],
                num_thread: sizes,
                ..*registers
            },
            boxes: [groups].into(),
        }
    }

    /// Whether the two differ only in their work-groups, and have none in common.
    pub fn continues(&self, earlier: &Self) -> bool {
        let apart = |a: &GroupBox, b: &GroupBox| {
            (a.iter().zip(b)).any(|(a, b)| a.end <= b.start || b.end <= a.start)
        };
        self.common == earlier.common
            && (self.boxes.iter()).all(|a| earlier.boxes.iter().all(|b| apart(a, b)))
    }

    pub fn join(&mut self, other: &Self) {
        self.boxes.extend(other.boxes.iter().cloned());
    }

    pub fn groups(&self) -> u64 {
        let volume = |axes: &GroupBox| {
            (axes.iter()).fold(1_u64, |count, axis| count.saturating_mul(axis.len() as u64))
        };
        self.boxes.iter().map(volume).fold(0, u64::saturating_add)
    }
}
