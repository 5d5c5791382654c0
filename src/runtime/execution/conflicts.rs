//! Finds which launches of a batch must wait for the ones before them.

use std::ops::Range;

use crate::runtime::launch::Launch;

/// Past this many ranges, a barrier is cheaper than comparing.
const MOST_RANGES: usize = 64;
/// Caches hold lines, so neighbours in one count as the same memory.
const CACHE_LINE: u64 = 128;
/// Stands for any scratch buffer, as all share the registers that describe one.
const SCRATCH: Range<u64> = 0..1;

/// What the launches since the last barrier may touch.
#[derive(Default)]
pub struct Conflicts {
    /// Each with whether it may be written.
    ranges: Vec<(Range<u64>, bool)>,
    any_launch: bool,
    anything: bool,
}

impl Conflicts {
    pub fn clear(&mut self) {
        self.ranges.clear();
        (self.any_launch, self.anything) = (false, false);
    }

    /// Adds the launch, and tells whether a barrier must come first.
    pub fn admit(&mut self, launch: &Launch, runs_alone: bool) -> bool {
        let anything = runs_alone || launch.may_await_host || launch.sets().next().is_some();
        let collides = |(new, new_writes): (Range<u64>, bool)| {
            (self.ranges.iter()).any(|(old, old_writes)| {
                (new_writes || *old_writes) && new.start < old.end && old.start < new.end
            })
        };
        let waits = self.any_launch
            && (anything
                || self.anything
                || self.ranges.len() > MOST_RANGES
                || footprint(launch).any(collides));
        if waits {
            self.clear();
        }
        (self.any_launch, self.anything) = (true, anything);
        if !anything {
            self.ranges.extend(footprint(launch));
        }
        waits
    }
}

/// By the host's addresses where there are any: two host-pointer buffers can be the same memory.
fn footprint(launch: &Launch) -> impl Iterator<Item = (Range<u64>, bool)> {
    let named = launch.storage.uses.iter().map(|used| {
        let (base, range) = (used.allocation.host_address(), used.range());
        let (start, end) = ((base + range.start) as u64, (base + range.end) as u64);
        let lines = start / CACHE_LINE * CACHE_LINE..end.next_multiple_of(CACHE_LINE);
        (lines, used.may_write)
    });
    let module = &launch.code.module;
    let variables = (module.code.global_variable_bytes() > 0).then(|| module.memory.addresses());
    let own = [variables, launch.scratch.as_ref().map(|_| SCRATCH)];
    named.chain(own.into_iter().flatten().map(|range| (range, true)))
}
