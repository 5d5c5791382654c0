//! The footprint of one dispatch or packet: the addresses that it read, wrote or updated atomically,
//! and the caches that those accesses went through. Two footprints are compared to find a hazard.

use std::fmt;
use std::ops::Range;

use rescl_sim_shader::Cache;

use super::ranges::Ranges;
use super::{CACHES, Pages};

/// A packet, for messages.
#[derive(Clone, Copy)]
pub struct Origin {
    pub packet: &'static str,
    pub job: u64,
    pub dword: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { packet, job, dword } = self;
        write!(f, "the {packet} at dword {dword} of job {job}")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
    Atomic,
}

/// For each of [`CACHES`], whether an access may end there.
pub type Route = [bool; CACHES.len()];

#[derive(Default)]
pub struct Footprint {
    pub reads: Ranges,
    pub writes: Ranges,
    pub atomics: Ranges,
    /// The last two together.
    pub changed: Ranges,
    /// For each cache, what may have been read from it.
    pub hits: [Ranges; CACHES.len()],
    /// What was changed and may stay in L2.
    pub dirty: Ranges,
    /// What was read or written past L2, though the mapping is cached.
    pub bypassed: Ranges,
    /// What was changed where the host can map it.
    pub results: Ranges,
}

impl Footprint {
    pub fn add(
        &mut self,
        pages: &dyn Pages,
        ranges: impl Iterator<Item = Range<u64>>,
        usage: Use,
        route: Route,
    ) {
        let mut last = None;
        for mut range in ranges {
            while !range.is_empty() {
                let Some(mapping) = super::mapping_at(pages, &mut last, range.start) else {
                    break;
                };
                let piece = range.start..range.end.min(mapping.range.end);
                range.start = piece.end;
                let (cached, host_visible) = (mapping.cached, mapping.host_visible);
                let in_l2 = cached && route[Cache::L2 as usize];
                let mut route = route;
                route[Cache::L2 as usize] = in_l2;
                let (reads, changes) = (usage != Use::Write, usage != Use::Read);
                let hits = (route.into_iter().map(|on| on && reads)).zip(&mut self.hits);
                let sets = [
                    (usage == Use::Read, &mut self.reads),
                    (usage == Use::Write, &mut self.writes),
                    (usage == Use::Atomic, &mut self.atomics),
                    (changes, &mut self.changed),
                    (changes && in_l2, &mut self.dirty),
                    (cached && !in_l2, &mut self.bypassed),
                    (changes && host_visible, &mut self.results),
                ];
                for (_, set) in hits.chain(sets).filter(|(wanted, _)| *wanted) {
                    set.insert(piece.clone());
                }
            }
        }
    }

    fn sets(&self) -> impl Iterator<Item = &Ranges> {
        let Self {
            reads,
            writes,
            atomics,
            changed,
            hits,
            dirty,
            bypassed,
            results,
        } = self;
        [reads, writes, atomics, changed, dirty, bypassed, results]
            .into_iter()
            .chain(hits)
    }

    pub fn ranges(&self) -> usize {
        self.sets().map(Ranges::len).sum()
    }

    pub fn join(&mut self, other: &Self) {
        let Self {
            reads,
            writes,
            atomics,
            changed,
            hits,
            dirty,
            bypassed,
            results,
        } = self;
        let own = [reads, writes, atomics, changed, dirty, bypassed, results];
        for (own, other) in own.into_iter().chain(hits).zip(other.sets()) {
            own.extend(other.iter());
        }
    }

    /// An address at which the order of the two matters, and what each does to it.
    pub fn depends_on(&self, earlier: &Self) -> Option<(u64, [&'static str; 2])> {
        let pairs = [
            (&self.reads, &earlier.changed, ["reads", "writing"]),
            (&self.atomics, &earlier.writes, ["updates", "writing"]),
            (&self.writes, &earlier.changed, ["writes", "writing"]),
            (&self.changed, &earlier.reads, ["writes", "reading"]),
        ];
        (pairs.into_iter()).find_map(|(now, then, verbs)| Some((now.first_shared(then)?, verbs)))
    }
}
