//! The C entry points: handles, validation and queries.
//!
//! An entry point is a plain function under its name in the specification. It takes the
//! pointer types of `args` and `handle`, returns a `Result`, and makes all its checks before it
//! changes anything. `boundary` turns it into a C function, and `table` gives that to the loader.

#![allow(non_snake_case)]
// The specification sets the parameter lists.
#![allow(clippy::too_many_arguments)]

mod absent;
mod args;
mod boundary;
mod buffer;
mod buffer_commands;
mod context;
mod device;
mod device_info;
mod enqueue;
mod event;
mod handle;
mod info;
mod kernel;
mod kernel_info;
mod launch;
mod platform;
mod program;
mod program_info;
mod queue;
mod rect;
mod svm;
mod table;

/// What every file of entry points uses.
mod prelude {
    pub use std::ffi::{c_char, c_void};
    pub use std::sync::Arc;

    pub use opencl_sys::*;

    pub(super) use super::args::{Address, In, Out};
    pub(super) use super::buffer::Memory;
    pub(super) use super::context::Context;
    pub(super) use super::device::Device;
    pub(super) use super::enqueue::Enqueue;
    pub(super) use super::event::Event;
    pub(super) use super::handle::{Handle, Ref};
    pub(super) use super::info::{Info, unknown_query};
    pub(super) use super::kernel::Kernel;
    pub(super) use super::platform::Platform;
    pub(super) use super::program::Program;
    pub(super) use super::queue::Queue;
    pub(crate) use crate::runtime::{self, Result, ensure, error};
}
