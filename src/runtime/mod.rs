//! The OpenCL object model: contexts, queues, events, buffers, programs and kernels.

mod buffer;
mod clock;
mod context;
mod debug;
mod destructors;
mod device;
mod error;
mod event;
mod exec_info;
mod execution;
mod kernarg;
mod kernel;
mod launch;
mod launch_box;
mod mapping;
mod module;
mod ndrange;
mod program;
mod queue;
mod settings;
mod staging;
mod svm;
mod transfer;
mod transfer_kernels;
mod workspace;

pub use buffer::{BASE_ALIGNMENT, Buffer, BufferSpec, Origin};
pub use clock::now;
pub use context::{Context, ErrorCallback};
pub use debug::start as start_debugger;
pub use device::{
    Device, LANGUAGE_FEATURES, MAX_ARGUMENT_BYTES, MAX_GLOBAL_VARIABLE_BYTES, PRINTF_BUFFER_BYTES,
};
pub use error::{Error, Result};
pub(crate) use error::{ensure, error};
pub use event::Event;
pub use exec_info::MAX_EXEC_INFO_POINTERS;
pub use kernel::{Argument, Kernel};
pub use mapping::MapAccess;
pub use module::KernelCode;
pub use ndrange::NdRange;
pub use program::Program;
pub use queue::{Order, Queue, Work};
pub use staging::Uploader;
pub use svm::Grain;
pub use transfer::{DeviceMemory, Pitches, Place, Transfer};
