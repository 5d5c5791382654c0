//! An OpenCL 3.0 driver for AMD GPUs on the amdgpu kernel interface.

pub mod compiler;
pub mod hw;
pub mod log;
