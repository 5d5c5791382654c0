//! A run of memory that GPUs can reach. Whoever holds it keeps it mapped.

use std::sync::atomic::{AtomicBool, Ordering};

use super::address_space::Reservation;
use super::host_pages::HostPages;
use crate::hw::{BoHandle, BufferObject, GpuAddress};

pub struct Allocation {
    address: GpuAddress,
    size: usize,
    host_address: Option<usize>,
    writable: bool,
    retired: AtomicBool,
    /// One for each device that has it mapped. Dropped before `_home`, so that the addresses
    /// are never handed out while a GPU still has them mapped.
    objects: Vec<Option<Box<dyn BufferObject>>>,
    _home: Home,
}

/// What an allocation gives back when no GPU has it mapped any more.
pub(super) struct Home {
    pub _pages: Option<HostPages>,
    pub _addresses: Option<Reservation>,
}

/// Where an allocation is, for the GPUs and for the CPU.
pub(super) struct Extent {
    pub address: GpuAddress,
    pub size: usize,
    pub host_address: Option<usize>,
    pub writable: bool,
}

impl Allocation {
    pub(super) fn new(
        extent: Extent,
        objects: Vec<Option<Box<dyn BufferObject>>>,
        home: Home,
    ) -> Self {
        Self {
            address: extent.address,
            size: extent.size,
            host_address: extent.host_address,
            writable: extent.writable,
            retired: AtomicBool::new(false),
            objects,
            _home: home,
        }
    }

    pub fn address(&self) -> GpuAddress {
        self.address
    }

    /// The size that was asked for, not rounded to pages.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the CPU sees the first byte.
    ///
    /// # Panics
    /// For memory placed where the CPU cannot see it.
    pub fn host_address(&self) -> usize {
        self.host_address.expect("the allocation has a CPU view")
    }

    /// False for an application's read-only pages.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// How far `address` is from the start, if it is inside or just past the end.
    pub fn offset_of(&self, address: GpuAddress) -> Option<usize> {
        let offset = address.0.checked_sub(self.address.0)? as usize;
        (offset <= self.size).then_some(offset)
    }

    /// Whether the application has freed it, though queued work may still hold it.
    pub fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Acquire)
    }

    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Release);
    }

    pub(super) fn handle(&self, device: usize) -> BoHandle {
        let object = self.objects[device].as_ref();
        object
            .expect("the allocation is mapped on the device")
            .handle()
    }

    /// Copies bytes in.
    ///
    /// # Safety
    /// Nothing else may access them meanwhile.
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(self.writable);
        let target = self.host_pointer(offset, bytes.len());
        // SAFETY: the range is inside the allocation, and the caller has it alone.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    /// Nothing may write the memory while the slice lives.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation is this long, and the caller keeps writers away.
        unsafe { std::slice::from_raw_parts(self.host_pointer(0, self.size), self.size) }
    }

    fn host_pointer(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(offset <= self.size && size <= self.size - offset);
        std::ptr::with_exposed_provenance_mut(self.host_address() + offset)
    }
}
