//! The back end on `/dev/kfd`: one address space for each GPU that all contexts share, and
//! hardware queues that the process feeds itself.

mod memory;
pub(super) mod packets;
mod process;
mod ring;
mod topology;
mod trap;
pub(super) mod uapi;
mod vm;

pub use process::{Refusal, given_up, probe};
pub use topology::TopologyNode;
pub use vm::attach;
