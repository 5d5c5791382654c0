//! Copies and fills.

use std::ptr;
use std::sync::Arc;

use super::Buffer;
use crate::mm::{Allocation, Backing};

/// Where a transfer reads or writes.
#[derive(Clone)]
pub enum Place {
    /// The application's own memory, which it keeps valid until the command ends.
    Host(usize),
    Device(DeviceMemory),
    /// The host's mirror of it.
    View(DeviceMemory),
    /// The same, as the target of a linear copy that spares what is mapped for writing by then.
    StaleView(DeviceMemory),
}

/// A byte of a buffer or of SVM, which this keeps alive.
#[derive(Clone)]
pub struct DeviceMemory {
    pub(super) allocation: Arc<Allocation>,
    pub(super) offset: usize,
    pub(super) buffer: Option<Arc<Buffer>>,
}

impl Place {
    fn host_address(&self) -> usize {
        match self {
            Self::Host(address) => *address,
            Self::Device(at) | Self::View(at) | Self::StaleView(at) => {
                at.allocation.host_address() + at.offset
            }
        }
    }

    pub fn memory(&self) -> Option<&DeviceMemory> {
        match self {
            Self::Host(_) => None,
            Self::Device(memory) | Self::View(memory) | Self::StaleView(memory) => Some(memory),
        }
    }

    /// Whether no kernel of the driver's can be given it.
    pub(super) fn is_on_host(&self) -> bool {
        !matches!(self, Self::Device(_))
    }

    pub(super) fn is_seen_by_host(&self) -> bool {
        !matches!(self, Self::Device(memory) if memory.allocation.is_mirrored())
    }

    pub(super) fn advanced(&self, bytes: usize) -> Self {
        let mut place = self.clone();
        match &mut place {
            Self::Host(address) => *address += bytes,
            Self::Device(memory) | Self::View(memory) | Self::StaleView(memory) => {
                memory.offset += bytes
            }
        }
        place
    }
}

/// The bytes from one row, and from one slice, of a box to the next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Pitches {
    pub row: usize,
    pub slice: usize,
}

pub enum Transfer {
    /// A box of `extent[0]` bytes by `extent[1]` rows by `extent[2]` slices.
    Copy {
        from: (Place, Pitches),
        to: (Place, Pitches),
        extent: [usize; 3],
    },
    /// `size` is a multiple of the pattern's length.
    Fill {
        to: Place,
        size: usize,
        pattern: Vec<u8>,
    },
}

impl Transfer {
    pub fn linear(from: Place, to: Place, size: usize) -> Self {
        Self::Copy {
            from: (from, Pitches::default()),
            to: (to, Pitches::default()),
            extent: [size, 1, 1],
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Copy { extent, .. } => extent.contains(&0),
            Self::Fill { size, .. } => *size == 0,
        }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &Place> {
        let (from, to) = match self {
            Self::Copy { from, to, .. } => (Some(&from.0), &to.0),
            Self::Fill { to, .. } => (None, to),
        };
        from.into_iter().chain([to])
    }

    /// Whether a copy would write a byte that it also reads.
    pub fn overlaps_itself(&self) -> bool {
        let Self::Copy { from, to, extent } = self else {
            return false;
        };
        let (mut read, mut written) = (rows(from, *extent), rows(to, *extent));
        let span = |rows: &mut dyn DoubleEndedIterator<Item = usize>| {
            let first = rows.next().unwrap_or(0);
            first..rows.next_back().unwrap_or(first) + extent[0]
        };
        let (source, target) = (span(&mut read.clone()), span(&mut written.clone()));
        if source.end <= target.start || target.end <= source.start {
            return false;
        }
        // Both go up, so one pass meets every pair of neighbours.
        let (mut a, mut b) = (read.next(), written.next());
        while let Some((source, target)) = a.zip(b) {
            if source.abs_diff(target) < extent[0] {
                return true;
            } else if source < target {
                a = read.next();
            } else {
                b = written.next();
            }
        }
        false
    }

    /// Whether it reads memory that goes away with the GPU.
    pub(super) fn reads_kernel_memory(&self) -> bool {
        let is_the_kernels = |at: &DeviceMemory| at.allocation.block().backing == Backing::Gtt;
        matches!(self, Self::Copy { from, .. } if from.0.memory().is_some_and(is_the_kernels))
    }

    /// Whether the memory of a host-pointer buffer has been unmapped or protected under it.
    pub(super) fn has_lost_host_memory(&self) -> bool {
        let is_gone = |side: &(Place, Pitches), extent: [usize; 3], writes| {
            let end = || rows(side, extent).next_back().unwrap_or(0) + extent[0];
            let memory = side.0.memory();
            memory.is_some_and(|at| {
                !at.allocation
                    .host_reaches(side.0.host_address()..end(), writes)
            })
        };
        match self {
            _ if self.is_empty() => false,
            Self::Copy { from, to, extent } => {
                is_gone(from, *extent, false) || is_gone(to, *extent, true)
            }
            Self::Fill { to, size, .. } => {
                is_gone(&(to.clone(), Pitches::default()), [*size, 1, 1], true)
            }
        }
    }

    pub(super) fn run_on_host(&self) {
        match self {
            Self::Copy {
                from: (from, _),
                to: (to @ Place::StaleView(view), _),
                extent: [size, ..],
            } => {
                let whole = view.offset..view.offset + size;
                let stale = view.allocation.host_maps().unwritten_parts(whole);
                for part in stale {
                    let [from, to] =
                        [from, to].map(|side| side.host_address() + part.start - view.offset);
                    // SAFETY: bounds were checked at enqueue.
                    unsafe { ptr::copy(pointer(from), pointer(to), part.len()) };
                }
            }
            Self::Copy { from, to, extent } => {
                for (from, to) in rows(from, *extent).zip(rows(to, *extent)) {
                    // SAFETY: bounds were checked at enqueue. The two may be the same memory,
                    // when a host-pointer buffer is read to its own pointer.
                    unsafe { ptr::copy(pointer(from), pointer(to), extent[0]) };
                }
            }
            Self::Fill { to, size, pattern } => {
                let block = pattern.repeat((*size).min(4096).div_ceil(pattern.len()).max(1));
                for done in (0..*size).step_by(block.len()) {
                    let (to, bytes) = (to.host_address() + done, block.len().min(size - done));
                    // SAFETY: bounds were checked at enqueue.
                    unsafe { ptr::copy_nonoverlapping(block.as_ptr(), pointer(to), bytes) };
                }
            }
        }
    }
}

/// The host address of each row of a box, in rising order.
fn rows(
    (place, pitches): &(Place, Pitches),
    [_, height, depth]: [usize; 3],
) -> impl DoubleEndedIterator<Item = usize> + Clone {
    let (start, Pitches { row, slice }) = (place.host_address(), *pitches);
    (0..depth).flat_map(move |z| (0..height).map(move |y| start + z * slice + y * row))
}

fn pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn overlap_agrees_with_a_comparison_of_every_byte(
            extent in [1..6usize, 1..4, 1..4],
            layouts in prop::array::uniform2((0..40usize, 0..8usize, 0..3usize)),
        ) {
            let [from, to] = layouts.map(|(start, row_gap, slice_gap)| {
                let row = extent[0] + row_gap;
                (Place::Host(start), Pitches { row, slice: row * (extent[1] + slice_gap) })
            });
            let bytes = |side| rows(side, extent).flat_map(|row| row..row + extent[0]).collect::<HashSet<_>>();
            let expected = !bytes(&from).is_disjoint(&bytes(&to));
            prop_assert_eq!(Transfer::Copy { from, to, extent }.overlaps_itself(), expected);
        }
    }
}
