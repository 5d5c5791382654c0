//! Measures a dispatch: the bytes that it moves over the bus, as if no cache held any of them, the
//! simulated time that its accesses take, and what the cost model needs.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rescl_sim_shader::{
    AccessKind, CacheControl, GpuAddress, MemoryAccess, Observer, Recorder, Shape,
};

use super::Submission;
use crate::clock::GpuTime;
use crate::cost::{Step, Usage};
use crate::lock;

/// Watches every work-group, and shows `inner` only those that it asks for.
pub struct Meter<'a, S> {
    job: &'a S,
    inner: Option<&'a dyn Observer>,
    groups: AtomicU64,
    time: Option<&'a GpuTime>,
    counts_bytes: bool,
    /// `None` while the cost model is off.
    usage: Option<Mutex<Usage>>,
}

impl<'a, S: Submission> Meter<'a, S> {
    pub fn new(job: &'a S, inner: Option<&'a dyn Observer>, time: Option<&'a GpuTime>) -> Self {
        let groups = AtomicU64::new(1);
        Self {
            job,
            inner,
            groups,
            time,
            counts_bytes: job.stats().is_metering(),
            usage: job.stats().cost.model().map(|_| Mutex::default()),
        }
    }

    /// Call it when the dispatch has ended.
    pub fn charge(&self, xccs: u32) {
        if let Some(usage) = &self.usage {
            self.job.charge(Step::Dispatch(&lock(usage), xccs));
        }
    }
}

impl<S: Submission> Observer for Meter<'_, S> {
    fn watches(&self, _index: u64, count: u64) -> bool {
        self.groups.store(count, Ordering::Relaxed);
        true
    }

    fn launched(&self, shape: Shape) {
        if let Some(usage) = &self.usage {
            lock(usage).shape = shape;
        }
    }

    fn recorder(&self) -> Box<dyn Recorder + '_> {
        Box::new(Thread {
            meter: self,
            inner: self.inner.map(Observer::recorder),
            last_group: None,
            places: Vec::new(),
            bytes: 0,
            usage: self.usage.as_ref().map(|_| Usage::default()),
        })
    }
}

struct Thread<'a, S: Submission> {
    meter: &'a Meter<'a, S>,
    inner: Option<Box<dyn Recorder + 'a>>,
    /// With whether `inner` watches it.
    last_group: Option<(u64, bool)>,
    /// Recent answers of [`Submission::across_bus`].
    places: Vec<(Range<u64>, bool)>,
    bytes: u64,
    usage: Option<Usage>,
}

const MOST_PLACES: usize = 16;

impl<S: Submission> Thread<'_, S> {
    fn inner_watches(&mut self, group: u64) -> bool {
        let Meter { inner, groups, .. } = self.meter;
        let ask =
            || inner.is_some_and(|inner| inner.watches(group, groups.load(Ordering::Relaxed)));
        let known = self.last_group.filter(|(last, _)| *last == group);
        self.last_group
            .insert(known.unwrap_or_else(|| (group, ask())))
            .1
    }

    fn is_across_bus(&mut self, address: u64) -> bool {
        if let Some((_, across)) = self
            .places
            .iter()
            .find(|(range, _)| range.contains(&address))
        {
            return *across;
        }
        let Some(place) = self.meter.job.across_bus(address) else {
            return false;
        };
        self.places.truncate(MOST_PLACES - 1);
        self.places.insert(0, place);
        self.places[0].1
    }
}

impl<S: Submission> Recorder for Thread<'_, S> {
    fn access(&mut self, access: &MemoryAccess) {
        // Which fetches are reported depends on the number of threads.
        if let Some(time) = self.meter.time.filter(|_| access.kind != AccessKind::Fetch) {
            time.step();
        }
        if self.meter.counts_bytes && self.is_across_bus(access.start.0) {
            self.bytes += access.len;
        }
        if let Some(usage) = &mut self.usage {
            usage.access(access);
        }
        if (access.kind == AccessKind::Fetch || self.inner_watches(access.group))
            && let Some(inner) = &mut self.inner
        {
            inner.access(access);
        }
    }

    fn atomic(&mut self, address: GpuAddress) {
        if let Some(usage) = &mut self.usage {
            usage.atomic(address.0);
        }
    }

    fn executed(&mut self, instructions: u64) {
        if let Some(usage) = &mut self.usage {
            usage.instructions += instructions;
        }
    }

    fn instruction_ended(&mut self) {
        if let Some(usage) = &mut self.usage {
            usage.instruction_ended();
        }
    }

    fn accessed(&mut self) {
        if let Some(inner) = &mut self.inner {
            inner.accessed();
        }
    }

    fn cache_control(&mut self, group: u64, control: CacheControl) {
        if self.inner_watches(group)
            && let Some(inner) = &mut self.inner
        {
            inner.cache_control(group, control);
        }
    }
}

impl<S: Submission> Drop for Thread<'_, S> {
    fn drop(&mut self) {
        self.meter.job.stats().shader.add(self.bytes);
        if let Some((all, own)) = self.meter.usage.as_ref().zip(self.usage.take()) {
            lock(all).merge(own);
        }
    }
}
