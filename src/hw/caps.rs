//! What sets one back end's address spaces and hardware queues apart from another's.

use std::fmt;
use std::ops::Range;

use super::GpuAddress;

/// The kernel interface through which a GPU is driven. It is for reports: behaviour follows from
/// the capabilities below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The render node: the kernel schedules each submission, and holds what it lists.
    Drm,
    /// `/dev/kfd`: the process has hardware queues, and all its memory is resident.
    Kfd,
}

impl Backend {
    /// Less what only a queue itself knows.
    pub const fn queue_caps(self) -> QueueCaps {
        let is_kfd = matches!(self, Self::Kfd);
        QueueCaps {
            has_job_timeout: !is_kfd,
            is_user_queue: is_kfd,
            format: PacketFormat::Pm4,
            barrier_word: None,
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Drm => "drm",
            Self::Kfd => "kfd",
        })
    }
}

#[derive(Clone, Debug)]
pub struct VmCaps {
    pub backend: Backend,
    /// Addresses that no CPU pointer can have, for memory whose address the driver chooses.
    /// Without them, each GPU address must be reserved in the process's own address space.
    pub driver_addresses: Option<Range<u64>>,
    /// Whether waves retry after a page fault, where that is known.
    pub xnack: Option<bool>,
    /// Whether the GPU reaches all of the process's memory, at the CPU's addresses.
    pub system_svm: bool,
    /// Whether Linux can move the process's pages to VRAM, and brings them back when the CPU
    /// touches them. The GPU's accesses to such pages are coherent with the host's.
    pub migrates_pages: bool,
    /// Whether a fault in it stops the queues of other contexts too.
    pub shares_faults: bool,
    pub userptr: Userptr,
    /// Whether the GPU can be given writable pages to read, without Linux marking them as written.
    pub imports_read_only: bool,
    /// Whether [`super::Domain::VisibleVram`] can be had.
    pub cpu_writes_vram: bool,
    /// Whether [`super::BufferObject::open_aperture`] can succeed.
    pub has_aperture: bool,
    /// Whether freeing memory holds all later mappings back until the running jobs have ended
    /// (amdgpu_vm_clear_freed).
    pub unmap_waits_for_jobs: bool,
}

/// How well an address space takes the process's own pages, as against memory of the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Userptr {
    Absent,
    /// Any change to such a page stops all of the process's queues for a while.
    Costly,
    /// Each submission walks the pages that it lists.
    Cheap,
    /// No other system memory could be taken along to the render node after a fault.
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueCaps {
    /// Whether the kernel ends a submission that runs for too long.
    pub has_job_timeout: bool,
    /// Whether the process feeds the hardware itself. Linux takes such a queue off the GPU by
    /// having a trap handler save its waves.
    pub is_user_queue: bool,
    pub format: PacketFormat,
    /// What the barriers of a PM4 user queue write and poll. It starts as zero.
    pub barrier_word: Option<GpuAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketFormat {
    Pm4,
    Aql,
}
