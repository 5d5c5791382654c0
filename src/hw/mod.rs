//! What the layers above need from a GPU, and the tables of what differs between GPUs.
//!
//! A back end implements [`Vm`], [`BufferObject`] and [`HwQueue`], and describes itself in
//! [`VmCaps`] and [`QueueCaps`]. Callers act on those capabilities, never on which back end it is.
//! Callers validate, and a back end reports only what the kernel refuses.
//!
//! The back ends are in [`amdgpu`]. That is a layer of its own, which nothing else here imports.

mod address;
pub mod amdgpu;
mod caps;
mod chips;
mod family;
mod gpu;
mod lost;
mod queue;
mod rows;
mod vm;

pub use address::{GPU_PAGE, GpuAddress, LARGE_FRAGMENT};
pub use caps::{Backend, PacketFormat, QueueCaps, Userptr, VmCaps};
pub use chips::{CHIPS, Chip, DotProducts, IpVersion};
pub use family::{
    CacheControl, Family, InstructionSet, PrivilegedWaves, RegisterSet, ScratchAddressing,
    ScratchRules, Textures, Xnack,
};
pub use gpu::{Gpu, MemoryUse, MissedFaults, NoComputeRing, PciAddress, PciId, Topology};
pub use lost::DeviceLost;
pub use queue::{
    BoHandle, Call, Fence, HwQueue, MOST_CALLS, MOST_COMMAND_BYTES, QUEUE_DEPTH, ScratchRing,
    Submission, SubmitError,
};
pub use rows::{Pitches, Rows};
pub use vm::{Access, BufferObject, Domain, Mapping, Prefetch, Vm};
