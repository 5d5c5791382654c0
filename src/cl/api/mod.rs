//! The entry points, with a file for each kind of object or of command.
//!
//! An `unsafe` block here reads or writes through a pointer of the application's. What makes it
//! safe is the specification's rule for that parameter, which its comment names.

pub mod absent;
mod amd_attributes;
pub mod buffer;
pub mod buffer_commands;
pub mod command_buffer;
pub mod context;
pub mod device;
pub mod device_info;
pub mod event;
pub mod image;
pub mod image_commands;
pub mod image_info;
pub mod kernel;
pub mod kernel_info;
pub mod launch;
pub mod mutable_dispatch;
pub mod pipe;
pub mod platform;
mod prelude;
pub mod program;
pub mod program_info;
pub mod queue;
pub mod rect;
pub mod sampler;
pub mod svm;
pub mod unified_svm;
pub mod usm;
pub mod variables;
