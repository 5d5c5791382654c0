//! The one interface through which the debugger sees what a context does.
//!
//! Every context has an observer. The usual one only explains a loss, so all other methods do
//! nothing by default. The runtime calls those of the first part on the application's threads, and
//! the scheduler calls those of the second.

use std::ops::Range;
use std::sync::Arc;

use opencl_sys::cl_command_type;

use super::call_observer::CallObserver;
use super::job::{Annotation, Job, Launch};
use super::timeline::TimelineId;
use crate::command::Dispatch;
use crate::error;
use crate::hw::{DeviceLost, GpuAddress, PacketFormat};
use crate::mm::{Allocation, DeviceIndex, MemoryManager, MemoryRef, PointerSet, UsmKinds};
use crate::os;
use crate::trace::Stack;
use crate::trace::record::MemoryKind;

/// What an observer needs the driver to do differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interests {
    /// Time each dispatch on the GPU.
    pub timings: bool,
    /// Submit alone each kernel that has no checks of its own, and keep track of maps also where
    /// they move no bytes.
    pub checks: bool,
}

/// The value of a `clSetKernelExecInfo` call.
pub enum ExecInfo<'a> {
    SvmPointers(&'a Arc<PointerSet>),
    DevicePointers(&'a Arc<PointerSet>),
    UsesSystemSvm(bool),
    UsmPointers(&'a Arc<PointerSet>),
    /// All the kinds that the kernel has from now on.
    IndirectAccess(UsmKinds),
}

/// What an allocator of the application's says of its memory.
#[derive(Clone, Copy)]
pub enum PoolMark {
    Created,
    Destroyed,
    SlotAllocated,
    SlotFreed,
}

/// Memory that a recorded command names, and that the application has freed since.
pub struct FreedOperand<'a> {
    pub memory: &'a MemoryRef,
    pub kind: cl_command_type,
    /// The kernel's name and the argument's index, if the command is a launch.
    pub argument: Option<(&'a str, usize)>,
    pub recorded: &'a Stack,
}

/// The launches of a batch. Most observers never look at them, so they are made on demand.
pub type Launches<'a, 'b> = &'a mut dyn Iterator<Item = Launch<'b>>;

pub struct SubmittedBatch<'a> {
    pub device: DeviceIndex,
    pub queue: TimelineId,
    pub address: GpuAddress,
    pub packets: &'a [u32],
    pub format: PacketFormat,
    /// The length of the list that the kernel is given, if it is given one.
    pub listed: Option<usize>,
}

/// When a launch ran, on the host's clock.
pub struct Timing {
    pub launch: u64,
    pub span: Range<u64>,
}

/// The timings are those of the launches that ended in the batch.
pub type BatchOutcome<'a> = Result<&'a [Timing], DeviceLost>;

pub struct LossReport<'a> {
    pub loss: DeviceLost,
    /// Those that the GPU had come to.
    pub launches: &'a [Launch<'a>],
    /// Another queue of the process had work on a GPU too.
    pub others_ran: bool,
}

#[allow(unused_variables)]
pub trait Observer: Send + Sync {
    fn interests(&self) -> Interests {
        Interests::default()
    }

    fn calls(&self) -> Option<&dyn CallObserver> {
        None
    }

    /// The application's stack, or an empty one if nothing would use it.
    fn call_stack(&self) -> Stack {
        Stack::default()
    }

    fn allocated(&self, allocation: &Arc<Allocation>, reported_as: Option<MemoryKind>) {}

    fn allocation_failed(&self) {}

    /// `call` is the enqueue's stack, if the free was enqueued. The address may be anything.
    fn freeing_svm(&self, memory: &MemoryManager, address: GpuAddress, call: Option<&Stack>) {}

    /// The same for a call that takes only USM. The result is dropped when the call ends, which if
    /// it `waits` is when no command uses the memory.
    fn freeing_usm(
        &self,
        memory: &MemoryManager,
        address: GpuAddress,
        waits: bool,
    ) -> Option<Annotation> {
        None
    }

    /// The application has let go of the buffer that owns this memory.
    fn buffer_released(&self, allocation: &Allocation) {}

    fn pool_marked(
        &self,
        memory: &MemoryManager,
        mark: PoolMark,
        start: u64,
        size: u64,
    ) -> error::Result<()> {
        Ok(())
    }

    /// Gives its `checks` to a launch of checked code.
    fn prepare_checks(
        &self,
        memory: &MemoryManager,
        device: DeviceIndex,
        dispatch: &mut Dispatch,
    ) -> error::Result<()> {
        Ok(())
    }

    fn exec_info_set(&self, kernel: &str, value: ExecInfo<'_>) {}

    /// A pointer argument is in no SVM allocation. It `is_allowed` to be a system pointer.
    fn unresolved_argument(
        &self,
        kernel: &str,
        index: usize,
        pointer: GpuAddress,
        is_allowed: bool,
    ) {
    }

    /// A command buffer is not replayed, because a command of it needs memory that has been freed.
    fn replay_refused(&self, command: FreedOperand<'_>) {}

    /// `recorded` is the stack that recorded the job's command, if that is in a command buffer.
    fn enqueued(&self, job: &Job, recorded: Option<&Stack>) -> Option<Annotation> {
        None
    }

    /// The job's map has fetched its bytes, or its unmap has read them. A map is told of only with
    /// [`Interests::checks`].
    fn view_changes(&self, job: &Job) {}

    /// The maps that are open now are those that the launch will find. Later commands of its queue
    /// may be lowered before it is submitted. It is called only with [`Interests::checks`].
    fn lowering(&self, memory: &MemoryManager, launch: Launch<'_>) {}

    /// Gives a number for the batch. If this succeeds, `retired` is called with that number.
    fn submitting(
        &self,
        memory: &MemoryManager,
        batch: &SubmittedBatch<'_>,
        launches: Launches<'_, '_>,
    ) -> os::Result<u64> {
        Ok(0)
    }

    fn retired(
        &self,
        memory: &MemoryManager,
        batch: u64,
        device: DeviceIndex,
        launches: Launches<'_, '_>,
        outcome: BatchOutcome<'_>,
    ) {
    }

    /// Logs why the context is lost, and gives the same text. It is called at most once.
    fn explain_loss(&self, memory: &MemoryManager, report: &LossReport<'_>) -> String;
}
