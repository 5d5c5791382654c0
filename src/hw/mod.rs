//! What the layers above need from a GPU, and the kernel interfaces that provide it.
//!
//! A back end implements [`Vm`], [`BufferObject`] and [`Ring`]. Callers validate; a back end
//! reports only what the kernel refuses.

mod amdgpu;
mod chips;
mod family;
mod gpu;
mod host_pages;
mod system_svm;

use std::fmt;
use std::ops::{Add, Range};
use std::time::Duration;

use nix::errno::Errno;

pub use amdgpu::{create_vms, survey};
pub use chips::{CHIPS, Chip, IpVersion};
pub use family::{
    CacheControl, Family, InstructionSet, RegisterSet, ScratchAddressing, ScratchRules, Xnack,
};
pub use gpu::{Backend, Gpu, PciAddress, Rejection, Survey, Topology};
pub use host_pages::{HostPages, page_size};
pub use system_svm::NoSystemSvm;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The memory nearest to the GPU that the CPU can write.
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

/// What sets one kind of [`Vm`] apart from another.
#[derive(Clone, Debug)]
pub struct Abilities {
    pub backend: Backend,
    /// Addresses that no CPU pointer can have, for memory whose address the driver chooses.
    /// Without them, each GPU address must be reserved in the process's own address space.
    pub driver_addresses: Option<Range<u64>>,
    /// Whether waves retry after a page fault, where that is known.
    pub xnack: Option<bool>,
    /// Whether the GPU reaches all of the process's memory, at the CPU's addresses.
    pub system_svm: bool,
}

/// Where system memory should be when a kernel comes for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// Where it is, and mapped.
    InPlace,
    ToDevice,
    ToHost,
}

/// One address space on one GPU.
pub trait Vm: Send + Sync {
    fn abilities(&self) -> &Abilities;

    /// Allocates memory and maps it. The CPU sees it in `view`, which is as large.
    fn allocate(
        &self,
        placement: Placement,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>>;

    /// Maps the process's own pages, from `host_address` on.
    ///
    /// # Safety
    /// The GPU accesses these pages in any submission that lists the result: nothing else may
    /// come to live there until it is dropped.
    unsafe fn adopt(&self, host_address: usize, mapping: Mapping) -> Result<Box<dyn BufferObject>>;

    /// A hint about whole pages, for a [`Vm`] with system SVM.
    fn prefetch(&self, pages: Range<u64>, prefetch: Prefetch) -> Result<()>;

    /// Makes a ring, whose submissions run in order.
    fn create_ring(&self) -> Result<Box<dyn Ring>>;

    /// Whether the GPU has gone. The CPU's views of the kernel's memory then read as zeros.
    fn is_unplugged(&self) -> bool;

    /// Reads the counter that timestamp packets write.
    fn clock(&self) -> Result<u64>;
}

/// Memory mapped in a [`Vm`]. Dropping it unmaps and frees it.
pub trait BufferObject: Send + Sync {
    fn handle(&self) -> BoHandle;

    /// Takes the memory out of the GPU's page tables, or puts it back. Calls must alternate.
    fn set_mapped(&self, mapped: bool) -> Result<()>;
}

/// A command buffer, and all the memory that it may touch.
pub struct Submission<'a> {
    pub commands: GpuAddress,
    pub command_bytes: u32,
    /// Not empty, and free of duplicates.
    pub resident: &'a [BoHandle],
}

/// A submission's number on its ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence(u64);

/// The most submissions that a [`Ring`] takes before the oldest has been waited for.
pub const RING_DEPTH: usize = 2;

/// When a call gives a [`Loss`], none of the ring's submissions can touch memory any more.
pub trait Ring: Send {
    fn submit(&mut self, submission: &Submission<'_>) -> std::result::Result<Fence, Loss>;

    /// Whether the GPU has come to the submission's end, by a read of memory. Only `wait` tells
    /// how it ended.
    fn has_passed(&self, fence: Fence) -> bool;

    /// Sleeps until the submission has ended, or gives false when `limit` has gone by. After
    /// true, the host sees all that it wrote.
    fn wait(&mut self, fence: Fence, limit: Option<Duration>) -> std::result::Result<bool, Loss>;
}

/// Why work did not run to its end. The [`Vm`] cannot be trusted afterwards.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Loss {
    #[error("GPU page fault on a {} in the page at {page:#}", if *.write { "write" } else { "read" })]
    Fault { page: GpuAddress, write: bool },
    #[error(
        "an access outside the GPU's address space, as through a pointer that was never set, or an \
         illegal instruction"
    )]
    Violation,
    #[error("a work-item reached a trap instruction, such as __builtin_trap()")]
    Trap,
    #[error(
        "a work-group ran past the kernel's job time-out. Give each work-group less to do, or \
         set RESCL_BACKEND=kfd, which has no time-out, or raise amdgpu.lockup_timeout"
    )]
    TimedOut,
    #[error(
        "the GPU was reset. If a work-group of this program ran past the kernel's job time-out, \
         give it less to do, or set RESCL_BACKEND=kfd, or raise amdgpu.lockup_timeout"
    )]
    Reset,
    #[error("the GPU was unplugged, or its driver was unbound")]
    Unplugged,
    #[error("host memory that the GPU needs was unmapped or write-protected while still in use")]
    HostMemoryGone,
    #[error(transparent)]
    Refused(#[from] Error),
}

impl Loss {
    /// From the 48 bits that the kernel reports.
    fn fault(page: u64, write: bool) -> Self {
        let page = GpuAddress(((page << 16) as i64 >> 16) as u64);
        Self::Fault { page, write }
    }
}

/// Where `make headers` unpacks the kernel's register and packet headers.
#[cfg(test)]
pub(crate) fn amdgpu_headers() -> std::path::PathBuf {
    // This is <target>/<profile>/deps/<test>.
    let test = std::env::current_exe().unwrap();
    test.ancestors().nth(3).unwrap().join("amdgpu-headers")
}
