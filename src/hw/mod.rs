//! What the layers above need from a GPU, and the kernel interfaces that provide it.
//!
//! A back end implements [`Vm`], [`BufferObject`] and [`Ring`]. Callers validate; a back end
//! reports only what the kernel refuses.

mod amdgpu;
mod chips;
mod family;
mod gpu;

use std::fmt;
use std::ops::{Add, Range};
use std::ptr::NonNull;

use nix::errno::Errno;

pub use amdgpu::survey;
pub use chips::{CHIPS, Chip, IpVersion};
pub use family::{CacheControl, Family, RegisterSet, ScratchAddressing, ScratchRules};
pub use gpu::{Gpu, PciAddress, Rejection, Survey, Topology};

/// The size of a page in the GPU's page tables.
pub const GPU_PAGE: u64 = 4096;

/// An address in a GPU's virtual address space, sign-extended from 48 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct GpuAddress(pub u64);

impl GpuAddress {
    /// The low and the high half, in the order that packets and registers take them.
    pub fn halves(self) -> [u32; 2] {
        [self.0 as u32, (self.0 >> 32) as u32]
    }
}

impl Add<u64> for GpuAddress {
    type Output = Self;

    fn add(self, offset: u64) -> Self {
        Self(self.0 + offset)
    }
}

impl fmt::Display for GpuAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::LowerHex::fmt(&self.0, f)
    }
}

/// Names a buffer object in a submission's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BoHandle(u32);

/// A request that the kernel refused.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{request} failed with {errno}")]
pub struct Error {
    pub request: &'static str,
    pub errno: Errno,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Where the kernel puts memory that it allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// System memory that the CPU reads and writes.
    System,
    /// Video memory that the CPU writes.
    VisibleVideo,
    /// Video memory that the CPU never touches.
    Video,
}

bitflags::bitflags! {
    /// What the GPU may do through a mapping, beyond reading.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        const WRITE = 1;
        const EXECUTE = 2;
        /// Bypass the GPU's L2 cache.
        const UNCACHED = 4;
        /// Let host and GPU synchronise through atomics while a kernel runs, if this GPU can.
        const COHERENT = 8;
    }
}

/// Where a buffer object appears to the GPU. Address and size are multiples of [`GPU_PAGE`].
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub address: GpuAddress,
    pub size: u64,
    pub access: Access,
}

/// One address space on one GPU.
pub trait Vm: Send + Sync {
    /// Addresses that no CPU pointer can have, for memory whose address the driver chooses.
    fn driver_addresses(&self) -> Range<u64>;

    /// Allocates memory and maps it.
    fn allocate(&self, placement: Placement, mapping: Mapping) -> Result<Box<dyn BufferObject>>;

    /// Maps the process's own pages, from `host_address` on.
    ///
    /// # Safety
    /// The GPU accesses these pages in any submission that lists the result: nothing else may
    /// come to live there until it is dropped.
    unsafe fn adopt(&self, host_address: usize, mapping: Mapping) -> Result<Box<dyn BufferObject>>;

    /// Makes a ring, whose submissions run in order.
    fn create_ring(&self) -> Result<Box<dyn Ring>>;

    /// Reads the counter that timestamp packets write.
    fn clock(&self) -> Result<u64>;
}

/// Memory mapped in a [`Vm`]. Dropping it unmaps and frees it.
pub trait BufferObject: Send + Sync {
    fn handle(&self) -> BoHandle;

    /// The CPU's view of memory from [`Vm::allocate`], unless its placement gives none.
    fn cpu_view(&self) -> Option<NonNull<u8>>;
}

/// A command buffer, and all the memory that it may touch.
pub struct Submission<'a> {
    pub commands: GpuAddress,
    pub command_bytes: u32,
    /// Not empty, and free of duplicates.
    pub resident: &'a [BoHandle],
}

/// Stands for a submission until it is waited for.
#[must_use]
pub struct Fence {
    sequence: u64,
    listed: BoHandle,
}

pub trait Ring: Send {
    fn submit(&mut self, submission: &Submission<'_>) -> std::result::Result<Fence, Loss>;

    /// Returns, with either result, only when the submission can touch memory no more. After
    /// `Ok`, the host sees all that it wrote.
    fn wait(&mut self, fence: Fence) -> std::result::Result<(), Loss>;
}

/// Why work did not run to its end. The [`Vm`] cannot be trusted afterwards.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Loss {
    #[error("GPU page fault on a {} in the page at {page:#}", if *.write { "write" } else { "read" })]
    Fault { page: GpuAddress, write: bool },
    #[error("the GPU did not finish within the kernel's job time-out (amdgpu.lockup_timeout)")]
    TimedOut,
    #[error("the GPU was reset, as it can be when any job runs into the kernel's job time-out")]
    Reset,
    #[error("host memory that the GPU needs was unmapped or write-protected while still in use")]
    HostMemoryGone,
    #[error(transparent)]
    Refused(#[from] Error),
}
