//! Runs the steps that are the CPU's.

use opencl_sys::CL_COMPLETE;

use super::GpuExecutor;
use crate::callback;
use crate::command::{Migration, Op, Transfer};
use crate::hw::DeviceLost;
use crate::sched::job::Job;
use crate::sched::lowering::HostStep;

fn run_on_cpu(transfer: &Transfer) -> Result<(), DeviceLost> {
    (transfer.run_on_cpu().then_some(())).ok_or(DeviceLost::HostMemoryGone)
}

impl GpuExecutor {
    pub fn run_on_host<'a>(
        &self,
        steps: impl IntoIterator<Item = (&'a Job, &'a HostStep)>,
    ) -> Result<(), DeviceLost> {
        let mut has_read_kernel_memory = false;
        for (job, step) in steps {
            self.run_step(job, step)?;
            has_read_kernel_memory |=
                matches!(step, HostStep::Transfer(it) if it.reads_kernel_memory());
        }
        match has_read_kernel_memory && self.vm().is_unplugged() {
            true => Err(DeviceLost::Unplugged),
            false => Ok(()),
        }
    }

    fn run_step(&self, job: &Job, step: &HostStep) -> Result<(), DeviceLost> {
        match (step, &*job.op) {
            (HostStep::Transfer(transfer), _) => run_on_cpu(transfer)?,
            (
                HostStep::ThroughAperture {
                    transfer,
                    writes_vram,
                },
                _,
            ) => {
                run_on_cpu(transfer)?;
                match writes_vram {
                    true => self.vm().flush_aperture(),
                    false => self.vm().check_vram()?,
                }
            }
            (HostStep::Own, Op::Map { .. }) => self.group.observer.view_changes(job),
            (HostStep::ReleaseView(allocation, map), _) => {
                self.group.observer.view_changes(job);
                allocation.release_view(map);
            }
            (HostStep::StartCallback(returned), _) => {
                let (op, returned) = (job.op.clone(), returned.clone());
                callback::invoke(Box::new(move || {
                    if let Op::Callback(call) = &*op {
                        call();
                    }
                    drop(op);
                    returned.advance(CL_COMPLETE, 0);
                }));
            }
            (HostStep::Move, _) => job.claim.iter().for_each(|claim| claim.make_moves()),
            (HostStep::Own, Op::Migrate(Migration { system, to, .. })) => (system.iter())
                .for_each(|bytes| self.group.memory.prefetch(self.device, bytes.clone(), *to)),
            (HostStep::Own, Op::FreeSvm(pointers, call)) => {
                (pointers.iter()).for_each(|&pointer| _ = self.group.free_svm(pointer, Some(call)));
            }
            (HostStep::Own, _) => {}
        }
        Ok(())
    }
}
