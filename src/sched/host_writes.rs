//! The host memory that a queue's unfinished steps may still write.
//!
//! The CPU's half of a staged transfer runs out of its turn: an upload's when it is lowered, and a
//! download's when its batch has ended. This tells when that would change a result.

use std::ops::Range;

use crate::command::Op;

/// Past this many, they are merged into one.
const MOST_WRITES: usize = 16;
const EVERYWHERE: Range<usize> = 0..usize::MAX;

#[derive(Default)]
pub struct HostWrites {
    writes: Vec<Write>,
    /// The latest `until` of a download.
    downloads_until: u64,
}

struct Write {
    range: Range<usize>,
    /// It is done when this many of the queue's steps have ended.
    until: u64,
    is_download: bool,
}

impl HostWrites {
    /// How many steps must have ended before the CPU may read the range.
    pub fn before_cpu(&self, range: &Range<usize>) -> u64 {
        self.latest(range, |_| true)
    }

    /// The same before the GPU may touch it. Barriers order the GPU's own accesses.
    pub fn before_gpu(&self, range: &Range<usize>) -> u64 {
        self.latest(range, |it| it.is_download)
    }

    /// The same for all that a launch or a section may touch, when `ended` steps have.
    #[inline]
    pub fn before_launch(&self, op: &Op, ended: u64) -> u64 {
        if self.downloads_until <= ended {
            return 0;
        }
        let each = host_ranges(op).map(|(range, _)| self.before_gpu(&range));
        each.max().unwrap_or(0)
    }

    #[inline]
    pub fn add_launch(&mut self, op: &Op, ended: u64, until: u64) {
        for (range, _) in host_ranges(op).filter(|&(_, may_write)| may_write) {
            self.add(range, false, ended, until);
        }
    }

    fn latest(&self, range: &Range<usize>, counts: impl Fn(&Write) -> bool) -> u64 {
        let overlaps = |it: &&Write| it.range.start < range.end && range.start < it.range.end;
        let writes = self.writes.iter().filter(overlaps).filter(|it| counts(it));
        writes.map(|it| it.until).max().unwrap_or(0)
    }

    /// A download is written by the CPU, and anything else by the GPU.
    pub fn add(&mut self, mut range: Range<usize>, mut is_download: bool, ended: u64, until: u64) {
        (self.writes)
            .retain(|it| it.until > ended && (&it.range, it.is_download) != (&range, is_download));
        if self.writes.len() == MOST_WRITES {
            for old in self.writes.drain(..) {
                range = range.start.min(old.range.start)..range.end.max(old.range.end);
                is_download |= old.is_download;
            }
        }
        if is_download {
            self.downloads_until = until;
        }
        self.writes.push(Write {
            range,
            until,
            is_download,
        });
    }
}

/// What it may touch, at the CPU's addresses, each with whether it may be written.
fn host_ranges(op: &Op) -> impl Iterator<Item = (Range<usize>, bool)> {
    let named = op.uses().iter().filter_map(|used| {
        let (start, offsets) = (
            used.memory.allocation().shared_address()?,
            used.memory.range(),
        );
        Some((start + offsets.start..start + offsets.end, used.may_write))
    });
    let is_unknown = op.may_touch_any_host_memory();
    named.chain(is_unknown.then_some((EVERYWHERE, true)))
}
