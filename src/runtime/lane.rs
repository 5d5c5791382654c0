//! The part of a queue that runs commands, which may be those of another queue of its GPU.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::relay::{self, Relay};
use super::unfinished::Unfinished;
use crate::command::{Op, Transfer};
use crate::error::Result;
use crate::mm::{DeviceIndex, PerDevice};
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
    /// For its transfers of other GPUs' device USM. Each is made when one needs it.
    helpers: PerDevice<Mutex<Option<Arc<Lane>>>>,
    pub siblings: Arc<Lanes>,
}

/// A context's lanes, and what they share.
pub struct Lanes {
    by_timeline: Mutex<HashMap<TimelineId, Weak<Lane>>>,
    pub unfinished: Unfinished,
    pub migrator: Option<Arc<Migrator>>,
    pub group: Arc<DeviceGroup>,
}

impl Lanes {
    pub fn new(group: &Arc<DeviceGroup>) -> Arc<Self> {
        Arc::new(Self {
            by_timeline: Mutex::default(),
            unfinished: Unfinished::default(),
            migrator: Migrator::new(group),
            group: group.clone(),
        })
    }

    pub fn add(self: &Arc<Self>, device: DeviceIndex) -> Result<Arc<Lane>> {
        let worker = Worker::new(self.group.clone(), device)?;
        let timeline = worker.timeline();
        self.unfinished.add_worker(&worker);
        let lane = Arc::new(Lane {
            device,
            reservations: Reservations::new(device),
            claimant: (self.migrator.as_ref()).map(|it| it.claimant(device, timeline)),
            worker: Arc::new(worker),
            helpers: self.group.members.map(|_| Mutex::default()),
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
        let mut job;
        if let Some(transfer) = relay::beyond_reach(&op, self.device) {
            let relay = self.relay_for(transfer)?;
            job = Job::bare(op);
            job.claim = Some(Box::new(relay));
        } else {
            job = self.reservations.reserve(group, op)?;
            if let Some(claimant) = &self.claimant {
                job.claim = claimant.claim(&job.op)?;
            }
        }
        job.is_profiled = is_profiled;
        job.annotation = group.observer.enqueued(&job, recorded);
        Ok(job)
    }

    #[cold]
    fn relay_for(&self, transfer: &Transfer) -> Result<Relay> {
        let job_of = |(device, leg)| {
            let helper = match &mut *self.helpers[device].lock() {
                Some(helper) => helper.clone(),
                none => none.insert(self.siblings.add(device)?).clone(),
            };
            let job = helper.job_for(Arc::new(Op::Transfer(leg)), false, None)?;
            Ok((helper.worker.clone(), job))
        };
        let legs = relay::legs_of(transfer, &self.siblings.group.memory)?;
        Ok(Relay(Mutex::new(
            legs.into_iter().map(job_of).collect::<Result<_>>()?,
        )))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        (self.siblings.by_timeline.lock()).remove(&self.worker.timeline());
    }
}
