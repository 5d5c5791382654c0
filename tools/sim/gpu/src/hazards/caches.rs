//! The state of the GPU's caches, as far as the hazard checks need it. The simulator keeps no data in
//! them. It only notes which lines may be out of date, and which L2 has not written back.

use std::ops::Range;

use rescl_sim_shader::Cache;

use super::footprint::{Footprint, Origin};
use super::ranges::Ranges;
use super::recent::{Entry, Recent};
use super::{CACHES, Work};

/// The smallest line of any cache (AMDGPUUsage; Mesa's tcc_cache_line_size).
const LINE: u64 = 64;

struct State {
    /// Not invalidated in this submission, so any line may be there, and out of date.
    unknown: bool,
    /// The parts that were invalidated all the same.
    known: Ranges,
    /// The lines filled since the last invalidation.
    held: Ranges,
    stale: Recent<Stale>,
}

/// What one piece of work has outdated in a cache.
struct Stale {
    serial: u64,
    origin: Origin,
    ranges: Ranges,
}

impl Entry for Stale {
    fn ranges(&self) -> usize {
        self.ranges.len()
    }
}

pub struct Caches {
    states: [State; CACHES.len()],
    pub dirty: Recent<Dirty>,
}

/// Writes of one piece of work that may still be in L2.
pub struct Dirty {
    pub serial: u64,
    pub origin: Origin,
    pub ranges: Ranges,
    /// Those that the host could map.
    pub results: Ranges,
}

impl Entry for Dirty {
    fn ranges(&self) -> usize {
        self.ranges.len() + self.results.len()
    }
}

pub struct StaleRead {
    pub cache: Cache,
    pub address: u64,
    /// `None` if the change may have come before the submission.
    pub writer: Option<Origin>,
}

impl Caches {
    pub fn new() -> Self {
        let state = |_| State {
            unknown: true,
            known: Ranges::default(),
            held: Ranges::default(),
            stale: Recent::default(),
        };
        Self {
            states: CACHES.map(state),
            dirty: Recent::default(),
        }
    }

    /// Any line of data may be out of date.
    pub fn outdate_data(&mut self) {
        let [_, data @ ..] = Self::new().states;
        for (state, outdated) in self.states[1..].iter_mut().zip(data) {
            *state = outdated;
        }
    }

    pub fn stale_read(&self, footprint: &Footprint) -> Option<StaleRead> {
        let mut all = CACHES.into_iter().zip(&self.states).zip(&footprint.hits);
        all.find_map(|((cache, state), hits)| {
            hits.first()?;
            // What the submission itself put into L2 is up to date.
            let own = |range: &_| cache == Cache::L2 && state.held.contains(range);
            let fresh = |range: &_| own(range) || state.known.contains(range);
            let inherited = state
                .unknown
                .then(|| hits.iter().find(|range| !fresh(range)));
            let inherited = inherited.flatten().map(|range| (range.start, None));
            let (address, writer) = inherited.or_else(|| {
                let mut stale = state.stale.iter().rev();
                stale.find_map(|it| Some((hits.first_shared(&it.ranges)?, Some(it.origin))))
            })?;
            Some(StaleRead {
                cache,
                address,
                writer,
            })
        })
    }

    /// Notes what `work` leaves in the caches.
    pub fn record(&mut self, work: &Work) {
        CACHES.into_iter().for_each(|cache| self.fill(cache, work));
        self.soil(work);
    }

    /// For work that will be recorded again, as part of something larger.
    pub fn retract(&mut self, work: &Work) {
        for state in &mut self.states {
            state.stale.retain(|entry| entry.serial != work.serial);
        }
        self.dirty.retain(|entry| entry.serial != work.serial);
    }

    fn fill(&mut self, cache: Cache, work: &Work) {
        let (state, footprint) = (&mut self.states[cache as usize], &work.footprint);
        let lines = footprint.hits[cache as usize].iter();
        let lines = lines.map(|range| range.start / LINE * LINE..range.end.next_multiple_of(LINE));
        state.held.extend(lines);
        let stale = match cache {
            Cache::L2 => {
                state.held.extend(footprint.dirty.iter());
                let past_l2 = footprint.changed.intersection(&footprint.bypassed);
                past_l2.intersection(&state.held)
            }
            // One compute unit's store may leave a line there that another's then outdates. Mesa
            // always invalidates these between two dispatches (si_memory_barrier).
            Cache::Vector | Cache::ShaderArray if work.is_dispatch() => footprint.changed.clone(),
            _ => footprint.changed.intersection(&state.held),
        };
        if !stale.is_empty() {
            state.stale.push(Stale {
                serial: work.serial,
                origin: work.origin,
                ranges: stale,
            });
        }
    }

    fn soil(&mut self, work: &Work) {
        let Footprint { dirty, results, .. } = &work.footprint;
        if !dirty.is_empty() {
            let entry = Dirty {
                serial: work.serial,
                origin: work.origin,
                ranges: dirty.clone(),
                results: dirty.intersection(results),
            };
            self.dirty.push(entry);
        }
    }

    /// No cache operation waits for the work in `running`, which may yet undo it.
    pub fn invalidate(&mut self, cache: Cache, running: &Recent<Work>) {
        let state = &mut self.states[cache as usize];
        (state.unknown, state.held) = (false, Ranges::default());
        state.stale.retain(|_| false);
        running.iter().for_each(|work| self.fill(cache, work));
    }

    /// What one piece of work has outdated stays so, unless all of it is in `range`.
    pub fn invalidate_range(&mut self, cache: Cache, range: &Range<u64>, running: &Recent<Work>) {
        let state = &mut self.states[cache as usize];
        state.known.insert(range.clone());
        state.stale.retain(|entry| !entry.ranges.is_within(range));
        running.iter().for_each(|work| self.fill(cache, work));
    }

    /// Writes back what work up to the number `serial` has left, where all of that is in `range`.
    pub fn write_back(&mut self, serial: u64, range: &Range<u64>, running: &Recent<Work>) {
        let is_running = |serial| {
            running
                .binary_search_by_key(&serial, |work| work.serial)
                .is_ok()
        };
        (self.dirty).retain(|entry| {
            entry.serial > serial || is_running(entry.serial) || !entry.ranges.is_within(range)
        });
    }
}
