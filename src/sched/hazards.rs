//! Finds which dispatches of a batch must wait for the ones before them.

use std::ops::Range;

use crate::command::{Dispatch, PointerSets, Transfer};

/// Past this many ranges, a barrier is cheaper than comparing.
const MOST_RANGES: usize = 64;
/// Caches hold lines, so neighbours in one count as the same memory.
const CACHE_LINE: u64 = 128;
/// Stands for any scratch buffer, as all share the registers that describe one.
const SCRATCH: Range<u64> = 0..1;

/// What the dispatches since the last barrier may touch.
#[derive(Default)]
pub struct HazardTracker {
    reach: Reach,
    /// Each with whether it may be written.
    ranges: Vec<(Range<u64>, bool)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Reach {
    #[default]
    Nothing,
    TheRanges,
    Anything,
}

impl HazardTracker {
    pub fn clear(&mut self) {
        self.ranges.clear();
        self.reach = Reach::Nothing;
    }

    /// Adds the dispatch, and tells whether a barrier must come first.
    pub fn add(&mut self, dispatch: &Dispatch, sets: &PointerSets, overlaps_none: bool) -> bool {
        let is_unknown = !sets.is_empty() || dispatch.reach_is_unknown();
        self.add_footprint(footprint(dispatch), overlaps_none || is_unknown)
    }

    /// The same for work that may touch anything.
    pub fn add_unknown(&mut self) -> bool {
        self.add_footprint(std::iter::empty(), true)
    }

    /// The same for a blit, of which the very bytes are known.
    pub fn add_transfer(&mut self, transfer: &Transfer, overlaps_none: bool) -> bool {
        let sides = (transfer.source().zip(Some(false))).into_iter();
        let touched = sides
            .chain([(transfer.target(), true)])
            .map(|(side, writes)| {
                let start = side.operand.canonical_address() as u64;
                (
                    lines_of(start..start + side.span(transfer.extent()) as u64),
                    writes,
                )
            });
        self.add_footprint(touched, overlaps_none)
    }

    fn add_footprint(
        &mut self,
        footprint: impl Iterator<Item = (Range<u64>, bool)> + Clone,
        touches_anything: bool,
    ) -> bool {
        let reach = if touches_anything {
            Reach::Anything
        } else {
            Reach::TheRanges
        };
        let collides = |(new, new_writes): (Range<u64>, bool)| {
            (self.ranges.iter()).any(|(old, old_writes)| {
                (new_writes || *old_writes) && new.start < old.end && old.start < new.end
            })
        };
        let waits = match (self.reach, reach) {
            (Reach::Nothing, _) => false,
            (Reach::TheRanges, Reach::TheRanges) => {
                self.ranges.len() > MOST_RANGES || footprint.clone().any(collides)
            }
            _ => true,
        };
        if waits {
            self.ranges.clear();
        }
        self.reach = reach;
        if reach == Reach::TheRanges {
            self.ranges.extend(footprint);
        }
        waits
    }
}

fn lines_of(bytes: Range<u64>) -> Range<u64> {
    bytes.start / CACHE_LINE * CACHE_LINE..bytes.end.next_multiple_of(CACHE_LINE)
}

fn footprint(dispatch: &Dispatch) -> impl Iterator<Item = (Range<u64>, bool)> + Clone {
    let named = dispatch.arguments.uses.iter().map(|used| {
        let (base, range) = (
            used.memory.allocation().canonical_address(),
            used.memory.range(),
        );
        let (start, end) = (base + range.start as u64, base + range.end as u64);
        (lines_of(start..end), used.may_write)
    });
    let module = &dispatch.code.module;
    let variables = (module.code.global_variable_bytes() > 0).then(|| module.memory.addresses());
    let own = [variables, dispatch.scratch.map(|_| SCRATCH)];
    named.chain(own.into_iter().flatten().map(|range| (range, true)))
}
