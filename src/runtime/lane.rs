//! The part of a queue that runs commands, which may be those of another queue of its GPU.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use crate::command::Op;
use crate::error::Result;
use crate::mm::DeviceIndex;
use crate::os::sync::Mutex;
use crate::sched::{Claimant, DeviceGroup, Job, Migrator, Reservations, TimelineId, Worker};
use crate::trace::Stack;

pub struct Lane {
    pub device: DeviceIndex,
    reservations: Reservations,
    /// `None` if the context has no movable blocks.
    claimant: Option<Arc<Claimant>>,
    /// Commands that are held back have it too, so a queue that has been released still drains.
    pub worker: Arc<Worker>,
    pub siblings: Arc<Lanes>,
}

/// A context's lanes, and what they share.
pub struct Lanes {
    by_timeline: Mutex<HashMap<TimelineId, Weak<Lane>>>,
    pub migrator: Option<Arc<Migrator>>,
    pub group: Arc<DeviceGroup>,
}

impl Lanes {
    pub fn new(group: &Arc<DeviceGroup>) -> Arc<Self> {
        Arc::new(Self {
            by_timeline: Mutex::default(),
            migrator: Migrator::new(group),
            group: group.clone(),
        })
    }

    pub fn add(self: &Arc<Self>, device: DeviceIndex) -> Result<Arc<Lane>> {
        let worker = Worker::new(self.group.clone(), device)?;
        let timeline = worker.timeline();
        let lane = Arc::new(Lane {
            device,
            reservations: Reservations::new(device),
            claimant: (self.migrator.as_ref()).map(|it| it.claimant(device, timeline)),
            worker: Arc::new(worker),
            siblings: self.clone(),
        });
        (self.by_timeline.lock()).insert(timeline, Arc::downgrade(&lane));
        Ok(lane)
    }

    pub fn find(&self, timeline: TimelineId) -> Option<Arc<Lane>> {
        self.by_timeline.lock().get(&timeline)?.upgrade()
    }
}

impl Lane {
    /// Sets aside all that the op needs to run here. `recorded` is as for an observer.
    #[inline]
    pub fn job_for(&self, op: Arc<Op>, is_profiled: bool, recorded: Option<&Stack>) -> Result<Job> {
        let group = &self.siblings.group;
        let mut job = self.reservations.reserve(group, op)?;
        job.is_profiled = is_profiled;
        if let Some(claimant) = &self.claimant {
            job.claim = claimant.claim(&job.op)?;
        }
        job.annotation = group.observer.enqueued(&job, recorded);
        Ok(job)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        (self.siblings.by_timeline.lock()).remove(&self.worker.timeline());
    }
}
