//! The two observers: the usual one, and the one of a checked or traced process.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::allocation_info::{AllocationInfo, id_of, recorded_kind, recorded_kinds};
use super::calls::Calls;
use super::checker::{Checker, Free};
use super::diagnosis::explain_loss;
use super::launch_checks;
use super::notes::{JobNotes, SetNotes, culprit_of};
use super::order::Members;
use super::output::{Counter, RECORDER};
use super::tracer::Tracer;
use crate::command::Dispatch;
use crate::error;
use crate::hw::{Backend, Gpu, GpuAddress};
use crate::mm::{Allocation, DeviceIndex, MemoryManager, MemoryRef, PerDevice, PointerSet};
use crate::os::{self, SETTINGS};
use crate::sched::{
    Annotation, BatchOutcome, CallObserver, ExecInfo, FreedOperand, Interests, Job, Launch,
    Launches, LossReport, Observer, PoolMark, SubmittedBatch,
};
use crate::trace::Stack;
use crate::trace::record::{self, ExecInfoValue, MemoryKind};

static SETS: Counter = Counter::new();

/// The observer that the settings ask for.
pub fn observer_for(gpus: &PerDevice<&'static Gpu>, backend: Backend) -> Box<dyn Observer> {
    let tracer = (RECORDER.as_ref()).map(|recorder| Tracer::new(recorder, gpus, backend));
    let checker = SETTINGS.check.is_on().then(|| Checker::new(gpus));
    match tracer.is_some() || checker.is_some() {
        true => Box::new(Debugger {
            calls: Calls::new(tracer, checker.is_some()),
            tracer,
            checker,
        }),
        false => Box::new(FaultReporter),
    }
}

/// Costs nothing until a context is lost.
struct FaultReporter;

impl Observer for FaultReporter {
    fn explain_loss(&self, memory: &MemoryManager, report: &LossReport<'_>) -> String {
        explain_loss(memory, None, report)
    }
}

struct Debugger {
    tracer: Option<Tracer>,
    checker: Option<Checker>,
    calls: Calls,
}

impl Debugger {
    /// Only the first call for an allocation counts.
    fn register(&self, allocation: &Allocation, kind: MemoryKind, stack: Stack) {
        allocation.annotation.get_or_init(|| {
            let info = AllocationInfo::new(kind, stack);
            if let Some(tracer) = &self.tracer {
                tracer.allocated(allocation, &info);
            }
            Box::new(info)
        });
    }

    fn freed(&self, allocation: &Allocation, call: Stack) {
        if let Some(info) = AllocationInfo::of(allocation) {
            info.note_free(call.clone());
        }
        if let Some(checker) = &self.checker {
            checker.freed(allocation, call);
        }
        self.calls.freed(allocation);
    }

    /// Until the result is dropped, launches with indirect access may still use the memory.
    fn freeing(
        &self,
        memory: &MemoryManager,
        address: GpuAddress,
        free: Free,
        call: Stack,
    ) -> Option<Annotation> {
        let found = memory.svm.containing(address);
        if let Some(checker) = &self.checker {
            checker.check_free(address, found.as_ref(), free, &call);
        }
        let (allocation, _) = found.filter(|(it, offset)| *offset == 0 && free.takes(it))?;
        self.freed(&allocation, call);
        Some(self.checker.as_ref()?.kernels.withdrawal_of(&allocation))
    }
}

fn annotate(set: &Arc<PointerSet>, call: &Stack) -> record::PointerSet {
    let members = set.snapshot().members();
    let recorded = record::PointerSet {
        id: SETS.next(),
        members: members.iter().map(|it| id_of(it.allocation())).collect(),
        strays: set.unresolved.iter().map(|pointer| pointer.0).collect(),
    };
    set.annotation.get_or_init(|| {
        Box::new(SetNotes {
            id: recorded.id,
            call: call.clone(),
            members: recorded.members.clone(),
            by_id: Members::new(recorded.id, &members),
            are_strays_harmless: Default::default(),
        })
    });
    recorded
}

impl Observer for Debugger {
    fn interests(&self) -> Interests {
        Interests {
            timings: self.tracer.is_some(),
            checks: self.checker.is_some(),
        }
    }

    fn calls(&self) -> Option<&dyn CallObserver> {
        Some(&self.calls)
    }

    fn call_stack(&self) -> Stack {
        Stack::capture()
    }

    fn allocated(&self, allocation: &Arc<Allocation>, reported_as: Option<MemoryKind>) {
        let kind = reported_as.or(allocation.kind().map(recorded_kind));
        let kind = kind.unwrap_or(MemoryKind::HostPointerBuffer);
        self.register(allocation, kind, Stack::capture());
        if let Some(checker) = &self.checker {
            checker.allocated(allocation);
        }
        self.calls.allocated(allocation);
    }

    fn allocation_failed(&self) {
        self.checker.iter().for_each(Checker::allocation_failed);
    }

    fn freeing_svm(&self, memory: &MemoryManager, address: GpuAddress, call: Option<&Stack>) {
        let call = call.cloned().unwrap_or_else(Stack::capture);
        self.freeing(memory, address, Free::Svm, call);
    }

    fn freeing_usm(
        &self,
        memory: &MemoryManager,
        address: GpuAddress,
        waits: bool,
    ) -> Option<Annotation> {
        let free = if waits { Free::BlockingUsm } else { Free::Usm };
        self.freeing(memory, address, free, Stack::capture())
    }

    fn buffer_released(&self, allocation: &Allocation) {
        self.freed(allocation, Stack::capture());
    }

    fn pool_marked(
        &self,
        memory: &MemoryManager,
        mark: PoolMark,
        start: u64,
        size: u64,
    ) -> error::Result<()> {
        (self.checker.as_ref()).map_or(Ok(()), |it| it.kernels.mark(memory, mark, start, size))
    }

    fn prepare_checks(
        &self,
        memory: &MemoryManager,
        device: DeviceIndex,
        dispatch: &mut Dispatch,
    ) -> error::Result<()> {
        (self.checker.as_ref()).map_or(Ok(()), |it| {
            it.kernels.prepare(memory, device, dispatch, &|address| {
                it.freed_at(address).is_some()
            })
        })
    }

    fn exec_info_set(&self, kernel: &str, value: ExecInfo<'_>) {
        let call = Stack::capture();
        let value = match value {
            ExecInfo::SvmPointers(set) => ExecInfoValue::SvmPointers(annotate(set, &call)),
            ExecInfo::DevicePointers(set) => ExecInfoValue::DevicePointers(annotate(set, &call)),
            ExecInfo::UsmPointers(set) => ExecInfoValue::UsmPointers(annotate(set, &call)),
            ExecInfo::IndirectAccess(kinds) => ExecInfoValue::IndirectAccess(recorded_kinds(kinds)),
            ExecInfo::UsesSystemSvm(uses) => ExecInfoValue::FineGrainSystem(uses),
        };
        if let Some(tracer) = &self.tracer {
            tracer.exec_info(kernel, value, &call);
        }
    }

    fn unresolved_argument(
        &self,
        kernel: &str,
        index: usize,
        pointer: GpuAddress,
        is_allowed: bool,
    ) {
        if let Some(checker) = &self.checker {
            launch_checks::unresolved_argument(checker, kernel, index, pointer, is_allowed);
        }
    }

    fn replay_refused(&self, operand: FreedOperand<'_>) {
        if self.checker.is_some() {
            launch_checks::freed_before_replay(operand);
        }
    }

    fn enqueued(&self, job: &Job, recorded: Option<&Stack>) -> Option<Annotation> {
        let operands = job.op.memory().map(MemoryRef::allocation);
        (job.allocations().chain(operands)).for_each(|it| {
            self.register(
                it,
                it.kind().map_or(MemoryKind::Driver, recorded_kind),
                Stack::default(),
            )
        });
        let (launch, checker) = (job.launch(), self.checker.as_ref());
        let call = match checker.and(launch).is_some() || recorded.is_some() {
            true => Stack::capture().replaying(recorded),
            false => Stack::default(),
        };
        if let Some((checker, launch)) = checker.zip(launch) {
            launch_checks::at_enqueue(checker, launch, &call);
        }
        Some(Box::new(JobNotes {
            call,
            is_traced: launch.is_some().into(),
            _in_use: checker.map(|it| it.in_use.add(&job.op, launch.map(culprit_of))),
            host_ticket: checker.and_then(|it| it.host.enqueued(&job.op)),
        }))
    }

    fn view_changes(&self, job: &Job) {
        if let Some(ticket) = JobNotes::of(job).and_then(|it| it.host_ticket.as_ref()) {
            ticket.note_run();
        }
    }

    fn lowering(&self, memory: &MemoryManager, launch: Launch<'_>) {
        if self.checker.is_some() {
            launch_checks::check_maps(memory, launch);
        }
    }

    fn submitting(
        &self,
        memory: &MemoryManager,
        batch: &SubmittedBatch<'_>,
        launches: Launches<'_, '_>,
    ) -> os::Result<u64> {
        let launches = Vec::from_iter(launches);
        if let Some(checker) = &self.checker {
            launch_checks::before(checker, memory, batch.device, &launches)?;
        }
        let Some(tracer) = &self.tracer else {
            return Ok(0);
        };
        // A transfer has no kernel until it runs.
        for &launch in &launches {
            if JobNotes::of(launch.job)
                .is_some_and(|it| !it.is_traced.swap(true, Ordering::Relaxed))
            {
                tracer.launch(launch, batch.queue);
            }
        }
        Ok(tracer.submitting(batch, &launches))
    }

    fn retired(
        &self,
        memory: &MemoryManager,
        batch: u64,
        device: DeviceIndex,
        launches: Launches<'_, '_>,
        outcome: BatchOutcome<'_>,
    ) {
        if let Some(checker) = &self.checker {
            launches
                .for_each(|it| launch_checks::after(checker, memory, device, it, outcome.is_ok()));
        }
        if let Some(tracer) = &self.tracer {
            tracer.completed(batch, outcome);
        }
    }

    fn explain_loss(&self, memory: &MemoryManager, report: &LossReport<'_>) -> String {
        self.checker.iter().for_each(|it| it.host.context_lost());
        explain_loss(memory, self.checker.as_ref(), report)
    }
}
