//! The OpenCL object model: contexts, queues, events, buffers, programs and kernels.

mod buffer;
mod clock;
mod context;
mod destructors;
mod device;
mod engine;
mod error;
mod event;
mod kernarg;
mod kernel;
mod launch;
mod module;
mod ndrange;
mod program;
mod queue;
mod svm;
mod transfer;
mod transfer_kernels;
mod workspace;

pub use buffer::{Buffer, Contents};
pub use clock::now;
pub use context::{Context, ErrorCallback};
pub use device::{
    Device, LANGUAGE_FEATURES, MAX_ARGUMENT_BYTES, MAX_GLOBAL_VARIABLE_BYTES, PRINTF_BUFFER_BYTES,
};
pub use error::{Error, Result};
pub(crate) use error::{ensure, error};
pub use event::Event;
pub use kernel::{Argument, Kernel};
pub use module::KernelCode;
pub use ndrange::NdRange;
pub use program::Program;
pub use queue::{Order, Queue, Work};
pub use transfer::{DeviceMemory, Pitches, Place, Transfer};
