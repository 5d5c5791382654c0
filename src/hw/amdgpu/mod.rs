//! The amdgpu kernel driver's render node.

mod discovery;
mod node;
mod render_ring;
mod render_vm;
mod sysfs;
mod uapi;
#[cfg(test)]
mod uapi_test;

pub use discovery::survey;
pub use render_vm::RenderVm;
