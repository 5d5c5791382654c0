//! Stops a queue that has failed, and then gets a new one or loses the context.

use std::sync::atomic::Ordering;

use super::{GpuBatch, GpuExecutor, IN_FLIGHT, launches_in};
use crate::hw::DeviceLost;
use crate::sched::batch::BatchBuilder;
use crate::sched::forecast::Forecaster;
use crate::sched::observer::LossReport;
use crate::sched::printf::print_output;
use crate::sched::scheduler::InBatch;

impl GpuExecutor {
    /// Returns when nothing that was submitted can touch memory any more.
    pub fn stop(&mut self, in_flight: Option<&GpuBatch>) {
        if let Some(batch) = in_flight {
            batch.slot.memory.set_gates(false);
        }
        self.hw_queue.stop();
    }

    /// Gets a new hardware queue, if the old one was stopped by another context's fault. None of
    /// its work may have started.
    pub fn recover(&mut self, loss: DeviceLost) -> bool {
        let is_possible =
            loss.is_a_kernels_mistake() && !self.has_recovered && !self.group.is_lost();
        if !is_possible || self.vm().recover(loss).is_err() {
            return false;
        }
        let Ok(hw_queue) = self.vm().create_queue() else {
            return false;
        };
        let gpu = self.group.members[self.device].gpu;
        self.builder = BatchBuilder::new(gpu, self.device, hw_queue.caps(), self.interests.timings);
        self.forecaster = Forecaster::new(gpu, hw_queue.caps().has_job_timeout);
        (self.hw_queue, self.spun_for, self.has_recovered) = (hw_queue, None, true);
        true
    }

    /// Any failure loses the context, since later commands were enqueued on the strength of this
    /// one's results. The queue has been stopped, and the GPU had come to `started`.
    pub fn lose(&self, loss: DeviceLost, started: &[InBatch<'_, Self>]) {
        let mut launches = Vec::from_iter(started.iter().flat_map(launches_in));
        // After a fault, the output is needed most.
        // SAFETY: the queue has been stopped.
        (launches.iter()).for_each(|&launch| unsafe { print_output(launch) });
        if matches!(loss, DeviceLost::Trap) && launches.iter().any(|it| it.dispatch.code.may_trap) {
            launches.retain(|launch| launch.dispatch.code.may_trap);
        }
        let report = LossReport {
            loss,
            launches: &launches,
            others_ran: IN_FLIGHT.load(Ordering::Relaxed) > self.in_flight,
        };
        let group = &self.group;
        group.lose(|| group.observer.explain_loss(&group.memory, &report));
    }

    pub fn lose_to_a_panic(&self) {
        self.group.lose(|| "the driver panicked".into());
    }
}
