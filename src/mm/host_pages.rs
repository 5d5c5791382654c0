//! Anonymous pages of the process.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::{Error, Result};

pub fn page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeroed pages that share none of their bytes with anything else, as two GPU mappings cannot.
pub struct HostPages {
    start: NonNull<c_void>,
    mapped_size: usize,
    usable: Range<usize>,
}

// SAFETY: the pages belong to the process, not to a thread.
unsafe impl Send for HostPages {}
// SAFETY: shared use only reads the fields.
unsafe impl Sync for HostPages {}

impl HostPages {
    /// `alignment` is a power of two.
    pub fn new(size: usize, alignment: usize) -> Result<Self> {
        let no_room = || Error::HostMemory(size);
        let page = page_size();
        let usable_size = size.checked_next_multiple_of(page).ok_or_else(no_room)?;
        // The slack is never touched, so it costs addresses but no memory.
        let mapped_size = (usable_size.checked_add(alignment.saturating_sub(page)))
            .and_then(NonZeroUsize::new)
            .ok_or_else(no_room)?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mmap_anonymous(None, mapped_size, protection, MapFlags::MAP_PRIVATE) }
            .map_err(|_| no_room())?;
        let aligned = start.expose_provenance().get().next_multiple_of(alignment);
        Ok(Self {
            start,
            mapped_size: mapped_size.get(),
            usable: aligned..aligned + usable_size,
        })
    }

    pub fn addresses(&self) -> Range<usize> {
        self.usable.clone()
    }
}

impl Drop for HostPages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        if let Err(errno) = unsafe { munmap(self.start, self.mapped_size) } {
            tracing::debug!("munmap of {:p} failed with {errno}", self.start);
        }
    }
}
