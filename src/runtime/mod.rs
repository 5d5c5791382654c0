//! OpenCL's objects: devices, contexts, queues, buffers, images, pipes, SVM, programs and kernels.
//!
//! This layer turns calls, which `cl` has validated, into ops, and hands them to the scheduler. A
//! [`Context`] owns the memory manager and the observer, and is passed to nothing below it.

mod caps;
mod context;
mod device;
mod lane;
mod memory;
mod out_of_order;
mod program;
mod queue;
mod recording;
mod relay;
mod unfinished;

pub use caps::{DeviceCaps, Feature, FeatureKind};
pub use context::Context;
pub use device::{Device, MAX_ARGUMENT_BYTES, MAX_GLOBAL_VARIABLE_BYTES, check_size};
pub use memory::{
    BASE_ALIGNMENT, Buffer, BufferSpec, HostCopy, Image, ImageSpec, MAX_PACKET_BYTES, Origin, Part,
    Pipe, Svm, SvmRequest,
};
pub use program::{
    Argument, Kernel, MAX_EXEC_INFO_POINTERS, NdRange, Program, snapshot, suggest_group,
};
pub use queue::{EventUse, Queue, ReplayPart};
pub use recording::{Content, RecordedLaunch, Recording, Update};
