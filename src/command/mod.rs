//! What a command does, as immutable data.
//!
//! An [`Op`] is a snapshot that an enqueue takes. It holds the memory and the code that it needs,
//! and nothing of the queue that will run it or of the progress that it has made. So one op can be
//! run any number of times, on any queue of its device. The scheduler relies on that when it
//! submits work again.

mod blit;
mod code;
mod dispatch;
mod geometry;
mod gpu_transfer;
mod kernarg;
mod op;
mod operand;
mod pool;
mod section;
mod transfer;

pub use blit::{BlitKernels, Blitter};
pub use code::{
    CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL, CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL, KernelCode,
    Module,
};
pub use dispatch::{Arguments, Checks, Dispatch, MemoryUse, PointerSets, SystemSvm, place_local};
pub use geometry::Geometry;
pub use gpu_transfer::Blit;
pub use kernarg::{QueueAddresses, write_descriptors, write_kernarg};
pub use op::{MapAccess, Migration, Op};
pub use operand::{HostRange, MemoryAt, Operand};
pub use pool::{OpPool, SpareOp};
pub use section::{Member, Prepared, Section, SectionRun};
pub use transfer::{Side, Transfer, TransferKind};
