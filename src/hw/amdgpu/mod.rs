//! The amdgpu kernel driver: its render nodes, and its compute interface, KFD.

mod discovery;
mod ioctl;
mod kfd;
mod node;
mod render_ring;
mod render_vm;
mod route;
mod sysfs;
mod uapi;
#[cfg(test)]
mod uapi_test;

pub use discovery::survey;
pub use route::{Route, create_vms};
