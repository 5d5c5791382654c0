//! GPU address spaces, and the memory that is mapped in them.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use super::{BoHandle, DeviceLost, GpuAddress, HwQueue, VmCaps};
use crate::os::{HostPages, Result};

/// Where the kernel puts memory that it allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// System memory that the CPU reads and writes.
    Gtt,
    /// The memory nearest to the GPU that the CPU can write.
    VisibleVram,
    /// Video memory, which the CPU reaches only through [`BufferObject::open_aperture`].
    Vram,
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
        /// Reach it in every submission, listed or not. The process's own pages cannot have that
        /// on the render node.
        const UNLISTED = 16;
    }
}

/// Where a buffer object appears to the GPU. Address and size are multiples of a GPU page.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub address: GpuAddress,
    pub size: u64,
    pub access: Access,
}

/// Where system memory should be when a kernel comes for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// Where it is, and mapped.
    InPlace,
    ToDevice,
    ToHost,
}

/// One context's address space on one GPU.
pub trait Vm: Send + Sync {
    /// These change if the address space has to leave its back end: see [`Vm::recover`].
    fn caps(&self) -> &VmCaps;

    /// Allocates memory and maps it. The CPU sees it in `view`, which is as large.
    fn allocate(
        &self,
        domain: Domain,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>>;

    /// Maps the process's own pages, from `host_address` on. With system SVM, pages that are to
    /// appear at the CPU's address are better given to [`Vm::share_host`].
    ///
    /// # Safety
    /// The GPU accesses these pages in any submission that lists the result: nothing else may
    /// come to live there until it is dropped.
    unsafe fn import_host(
        &self,
        host_address: usize,
        mapping: Mapping,
    ) -> Result<Box<dyn BufferObject>>;

    /// Makes the process's pages reachable at the CPU's addresses, where system SVM does the work.
    /// Unlike imports, such ranges may overlap each other and pages that system pointers lead to.
    ///
    /// # Safety
    /// As for `import_host`.
    unsafe fn share_host(&self, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
        // SAFETY: the caller's promise.
        unsafe { self.import_host(mapping.address.0 as usize, mapping) }
    }

    /// A hint about whole pages of system memory. Without system SVM it does nothing.
    fn prefetch(&self, _pages: Range<u64>, _prefetch: Prefetch) -> Result<()> {
        Ok(())
    }

    /// For pages of `share_host`, where [`VmCaps::migrates_pages`]. Any call gives this GPU access.
    /// Unlike `prefetch`, none keeps the pages from following later faults.
    fn migrate(&self, _pages: Range<u64>, _to: Prefetch) -> Result<()> {
        Ok(())
    }

    fn create_queue(&self) -> Result<Box<dyn HwQueue>>;

    /// Tries to make the address space usable again after `loss`, for a caller that had no work
    /// under way and so cannot have caused it. Memory keeps its addresses and its content, but
    /// queues must be made anew.
    fn recover(&self, loss: DeviceLost) -> std::result::Result<(), DeviceLost> {
        Err(loss)
    }

    /// Says that the context is lost, so that its address space is neither recovered nor reused.
    fn abandon(&self) {}

    /// Whether it would serve another context as well as a new one would, now that its own has gone.
    fn is_reusable(&self) -> bool {
        false
    }

    /// A fault that came on record only after its context's last command had ended.
    fn unreported_fault(&self) -> Option<DeviceLost> {
        None
    }

    /// Whether the GPU has gone. The CPU's views of the kernel's memory then read as zeros.
    fn is_unplugged(&self) -> bool;

    /// Makes what this thread has written to video memory visible to later submissions, by
    /// emptying the CPU's write-combining buffers. The GPU's own, the HDP, is flushed before each
    /// submission: by Linux on the render node (amdgpu_ib_schedule), and by a user queue itself.
    fn flush_aperture(&self) {
        fence(Ordering::SeqCst);
    }

    /// Says whether what the CPU has read from video memory was still there.
    fn check_vram(&self) -> std::result::Result<(), DeviceLost>;

    /// Reads the counter that timestamp packets write.
    fn clock(&self) -> Result<u64>;
}

/// Memory mapped in a [`Vm`]. Dropping it unmaps and frees it.
pub trait BufferObject: Send + Sync {
    /// Adds what a submission must list to keep the memory resident.
    fn list_in(&self, list: &mut Vec<BoHandle>);

    /// Takes the memory out of the GPU's page tables, or puts it back. Calls must alternate.
    fn set_mapped(&self, mapped: bool) -> Result<()>;

    /// Maps memory of [`Domain::Vram`] for the CPU, write-combined, if the GPU allows that. The
    /// first access to a page waits until Linux has cleared or moved it (ttm_bo_vm_fault_idle).
    fn open_aperture(&self) -> Option<HostPages>;
}
