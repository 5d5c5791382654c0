//! Which bytes a command uses. For a transfer or a map they are known. For a kernel they are not,
//! and the guess errs on the side of silence.

use std::array;
use std::ops::Range;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::members::{Members, Sharing};
use crate::command::{Dispatch, MemoryAt, MemoryUse, Side, Transfer};
use crate::debug::allocation_info::id_of;
use crate::hw::{self, Pitches};
use crate::mm::Allocation;

#[derive(Default)]
pub struct Footprint {
    pub uses: Vec<Use>,
    /// The sets into which it may follow pointers.
    pub sets: SmallVec<[Arc<Members>; 2]>,
    pub writes_sets: bool,
    /// A launch's global ids.
    ids: Option<[Range<u64>; 3]>,
    /// It has SVM atomics, with which it may order its accesses to fine-grain memory.
    pub has_atomics: bool,
}

pub struct Use {
    pub id: u64,
    pub allocation: Weak<Allocation>,
    pub sharing: Sharing,
    pub writes: bool,
    pub argument: Option<u32>,
    /// The compiler has lost track of the kernel's pointers.
    is_guessed: bool,
    bytes: Bytes,
}

/// By offsets in the allocation.
#[derive(PartialEq)]
enum Bytes {
    Exactly(Rows),
    /// Some of those that an argument declares.
    Within {
        declared: Range<usize>,
        pointer: usize,
        global_offset: [u64; 3],
    },
}

#[derive(PartialEq)]
struct Rows {
    span: Range<usize>,
    extent: [usize; 3],
    pitches: Pitches,
}

pub enum Overlap {
    /// The first bytes that both use.
    Exactly(Range<usize>),
    /// A transfer uses all that a launch could.
    Somewhere,
    Suspected,
}

impl Footprint {
    pub fn of_transfer(transfer: &Transfer) -> Self {
        let extent = transfer.extent();
        let use_of = |(side, writes): (&Side, bool)| {
            let at = side.operand.memory().filter(|_| transfer.size() > 0)?;
            let (span, pitches) = (at.offset..at.offset + side.span(extent), side.pitches);
            Some(Use::new(
                at.allocation(),
                writes,
                Bytes::Exactly(Rows {
                    span,
                    extent,
                    pitches,
                }),
            ))
        };
        let sides = [
            transfer.source().zip(Some(false)),
            Some((transfer.target(), true)),
        ];
        Self {
            uses: sides.into_iter().flatten().filter_map(use_of).collect(),
            ..Self::default()
        }
    }

    pub fn of_map(at: &MemoryAt, rows: hw::Rows, writes: bool) -> Self {
        let rows = Rows {
            span: at.offset..at.offset + rows.span(),
            extent: rows.extent,
            pitches: rows.pitches,
        };
        Self {
            uses: vec![Use::new(at.allocation(), writes, Bytes::Exactly(rows))],
            ..Self::default()
        }
    }

    pub fn of_launch(dispatch: &Dispatch, sets: impl Iterator<Item = Arc<Members>>) -> Self {
        let (info, geometry) = (dispatch.code.info(), &dispatch.geometry);
        let sets = SmallVec::from_iter(sets.filter(|_| info.reaches_beyond_arguments));
        // With no set, a pointer of unknown origin can only lead into an argument's memory.
        let strays =
            info.reaches_beyond_arguments && sets.is_empty() && dispatch.indirect.is_empty();
        let use_of = |used: &MemoryUse| {
            let (arg, allocation) = (&info.args[used.argument], used.memory.allocation());
            let writes = used.may_write && (arg.is_written || strays && !arg.is_const);
            let pointer = dispatch.arguments.word_at(arg.offset);
            let bytes = Bytes::Within {
                declared: used.memory.range(),
                pointer: pointer.wrapping_sub(allocation.address().0) as usize,
                global_offset: geometry.offset,
            };
            let argument = Some(used.argument as u32);
            (writes || arg.is_read || strays).then(|| Use {
                argument,
                is_guessed: if writes {
                    info.writes_beyond_arguments
                } else {
                    !arg.is_read
                },
                ..Use::new(allocation, writes, bytes)
            })
        };
        let named = &dispatch.arguments.uses;
        let ids = |axis: usize| {
            geometry.offset[axis]..geometry.offset[axis].saturating_add(geometry.global[axis])
        };
        Self {
            uses: named.iter().filter_map(use_of).collect(),
            writes_sets: info.writes_beyond_arguments,
            sets,
            ids: Some(array::from_fn(ids)),
            has_atomics: dispatch.sets.declared().any(|it| it.has_atomics)
                || named.iter().any(|it| it.memory.allocation().has_atomics())
                || dispatch.shares_with_host && info.may_poll,
        }
    }

    /// Two launches with no global id in common are taken for parts of one range.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        (self.ids.as_ref().zip(other.ids.as_ref())).is_some_and(|(ours, theirs)| {
            ours.iter().zip(theirs).any(|(a, b)| common(a, b).is_none())
        })
    }

    /// Whether whatever could meet the other in its sets could meet this there too.
    pub fn has_sets_of(&self, other: &Self) -> bool {
        let has = |set| self.sets.iter().any(|it| Arc::ptr_eq(it, set));
        (self.writes_sets || !other.writes_sets)
            && self.ids == other.ids
            && other.sets.iter().all(has)
    }
}

impl Use {
    fn new(allocation: &Arc<Allocation>, writes: bool, bytes: Bytes) -> Self {
        Self {
            id: id_of(allocation),
            allocation: Arc::downgrade(allocation),
            sharing: Sharing::of(allocation),
            writes,
            argument: None,
            is_guessed: false,
            bytes,
        }
    }

    /// Whether whatever meets the other, which is of the same allocation, meets this too.
    pub fn includes(&self, other: &Self) -> bool {
        let holds = |rows: &Rows| rows.covers(other.bytes.bounds());
        (self.writes || !other.writes)
            && (self.bytes == other.bytes
                || matches!(&self.bytes, Bytes::Exactly(rows) if holds(rows)))
    }

    /// For uses of one allocation.
    pub fn overlap(&self, other: &Self) -> Option<Overlap> {
        common(self.bytes.bounds(), other.bytes.bounds())?;
        match (&self.bytes, &other.bytes) {
            (Bytes::Exactly(ours), Bytes::Exactly(theirs)) => {
                ours.first_common(theirs).map(Overlap::Exactly)
            }
            (
                Bytes::Exactly(rows),
                Bytes::Within {
                    declared,
                    pointer,
                    global_offset,
                },
            )
            | (
                Bytes::Within {
                    declared,
                    pointer,
                    global_offset,
                },
                Bytes::Exactly(rows),
            ) => {
                if rows.covers(declared) {
                    return Some(match self.is_guessed || other.is_guessed {
                        true => Overlap::Suspected,
                        false => Overlap::Somewhere,
                    });
                }
                // Most kernels use the element that their pointer is at.
                let holds_first =
                    *global_offset == [0; 3] && rows.iter().any(|row| row.contains(pointer));
                holds_first.then_some(Overlap::Suspected)
            }
            (
                Bytes::Within {
                    declared, pointer, ..
                },
                Bytes::Within {
                    declared: theirs,
                    pointer: their_pointer,
                    ..
                },
            ) => {
                // OpenCL leaves it undefined for sub-buffers that overlap.
                (pointer == their_pointer || declared != theirs).then_some(Overlap::Suspected)
            }
        }
    }
}

impl Bytes {
    fn bounds(&self) -> &Range<usize> {
        match self {
            Self::Exactly(rows) => &rows.span,
            Self::Within { declared, .. } => declared,
        }
    }
}

impl Rows {
    /// In rising order.
    fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        let [width, height, depth] = self.extent;
        let start = move |y, z| self.span.start + y * self.pitches.row + z * self.pitches.slice;
        (0..depth).flat_map(move |z| (0..height).map(move |y| start(y, z)..start(y, z) + width))
    }

    fn covers(&self, range: &Range<usize>) -> bool {
        let has_no_gaps = self.extent.iter().product::<usize>() == self.span.len();
        has_no_gaps && self.span.start <= range.start && range.end <= self.span.end
    }

    fn first_common(&self, other: &Self) -> Option<Range<usize>> {
        let (mut ours, mut theirs) = (self.iter().peekable(), other.iter().peekable());
        loop {
            let (a, b) = (ours.peek()?, theirs.peek()?);
            match common(a, b) {
                None if a.start < b.start => ours.next(),
                None => theirs.next(),
                found => return found,
            };
        }
    }
}

fn common<T: Copy + Ord>(a: &Range<T>, b: &Range<T>) -> Option<Range<T>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|it| it.start < it.end)
}
