//! Joins a scheduler to its executor and to the clock. One thread at a time runs it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use opencl_sys::{CL_OUT_OF_RESOURCES, cl_int};

use super::event::Event;
use super::executor::GpuExecutor;
use super::group::DeviceGroup;
use super::scheduler::{Action, Scheduler};
use super::timeline::TimelineId;
use crate::command::{OpPool, SpareOp};
use crate::error::Result;
use crate::hw::DeviceLost;
use crate::mm::DeviceIndex;
use crate::os::clock;

pub struct Runner {
    pub scheduler: Scheduler<GpuExecutor>,
    executor: GpuExecutor,
    // Kept for their room.
    spares: Vec<SpareOp>,
    ended: Vec<(Arc<Event>, cl_int)>,
    group: Arc<DeviceGroup>,
}

impl Runner {
    pub fn new(group: Arc<DeviceGroup>, device: DeviceIndex, timeline: TimelineId) -> Result<Self> {
        let executor = GpuExecutor::new(group.clone(), device, timeline)?;
        Ok(Self {
            scheduler: Scheduler::new(timeline, executor.time_slicer()),
            executor,
            spares: Vec::new(),
            ended: Vec::new(),
            group,
        })
    }

    /// Does one thing, which may be to wait. Gives the event that blocks the queue, if one does.
    pub fn advance(&mut self, expects_more: bool, pool: &OpPool) -> Option<Arc<Event>> {
        let blocker = catch_unwind(AssertUnwindSafe(|| self.act(expects_more)));
        if blocker.is_err() {
            self.executor.stop(self.scheduler.oldest_batch());
            self.executor.lose_to_a_panic();
            self.scheduler.abort(CL_OUT_OF_RESOURCES);
        }
        if !self.scheduler.finished.is_empty() {
            self.group.clone().publish(|| self.publish(pool));
        }
        blocker.unwrap_or_default()
    }

    fn act(&mut self, expects_more: bool) -> Option<Arc<Event>> {
        let (scheduler, executor) = (&mut self.scheduler, &mut self.executor);
        let outcome = match scheduler.poll(executor, clock::now(), expects_more) {
            Action::Park(event) => return Some(event),
            Action::Continue | Action::Idle => Ok(()),
            Action::Lost(loss) => Err(loss),
            Action::Sleep(time) => {
                std::thread::sleep(time);
                Ok(())
            }
            Action::RunOnHost => {
                let (job, step) = scheduler.host_step();
                (executor.run_on_host([(job, &**step)])).map(|()| scheduler.end_step(executor))
            }
            Action::WaitForGpu(limit) => {
                let oldest = scheduler.oldest_batch().expect("one is in flight");
                executor.wait(oldest, limit).map(|has_ended| {
                    if has_ended {
                        scheduler.retire_oldest(executor, clock::now());
                    }
                })
            }
        };
        if let Err(loss) = outcome {
            self.deal_with(loss);
        }
        None
    }

    fn deal_with(&mut self, loss: DeviceLost) {
        let (scheduler, executor) = (&mut self.scheduler, &mut self.executor);
        executor.stop(scheduler.oldest_batch());
        let started = scheduler.started_dispatches(executor);
        if started.is_empty() && executor.recover(loss) {
            scheduler.slicer = executor.time_slicer();
        } else {
            executor.lose(loss, &started);
        }
        scheduler.rewind(executor, loss);
    }

    /// All memory is let go first: once an event has ended, the application may expect that
    /// releasing an object frees it.
    fn publish(&mut self, pool: &OpPool) {
        for (command, status) in self.scheduler.finished.drain(..) {
            drop(command.job.annotation);
            self.spares.extend(SpareOp::of(command.job.op));
            self.ended.extend(command.event.zip(Some(status)));
        }
        if !self.spares.is_empty() {
            pool.restock(&mut self.spares);
        }
        if !self.ended.is_empty() {
            let now = clock::nanoseconds();
            for (event, status) in self.ended.drain(..) {
                event.advance(status, now);
            }
        }
    }
}
