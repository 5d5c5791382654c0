//! Makes allocations that have one address on all of a context's GPUs.

use std::ops::Range;
use std::sync::Arc;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::allocation::{Allocation, Extent, Home};
use super::host_pages::{HostPages, page_size};
use super::ranges::RangeAllocator;
use super::{Error, Result};
use crate::hw::{self, Access, BufferObject, GpuAddress, Mapping, Placement, Vm};

/// Aligned ranges let the kernel use large page-table fragments.
const RESERVATION_ALIGNMENT: u64 = 64 << 10;

/// When the host and a GPU see each other's writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coherence {
    /// Between submissions.
    Coarse,
    /// At once.
    Fine,
}

pub struct AddressSpace {
    /// Indexed by the device's position in the context.
    vms: Vec<Box<dyn Vm>>,
    driver_addresses: Arc<Mutex<RangeAllocator>>,
}

impl AddressSpace {
    pub fn new(vms: Vec<Box<dyn Vm>>) -> Self {
        let common = (vms.iter().map(|vm| vm.driver_addresses()))
            .reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))
            .unwrap_or_default();
        let driver_addresses = Arc::new(Mutex::new(RangeAllocator::new(common)));
        Self {
            vms,
            driver_addresses,
        }
    }

    pub fn vm(&self, device: usize) -> &dyn Vm {
        &*self.vms[device]
    }

    /// New host pages that every GPU sees at the CPU's own address.
    pub fn allocate_shared(
        &self,
        size: usize,
        alignment: usize,
        coherence: Coherence,
    ) -> Result<Arc<Allocation>> {
        let pages = HostPages::new(size, alignment)?;
        let start = pages.addresses().start;
        let mapping = Mapping {
            address: GpuAddress(start as u64),
            size: pages.addresses().len() as u64,
            access: match coherence {
                Coherence::Coarse => Access::WRITE,
                Coherence::Fine => Access::WRITE | Access::COHERENT,
            },
        };
        // SAFETY: the allocation owns the pages and drops them after the objects.
        let objects = unsafe { self.adopt_everywhere(start, mapping) }?;
        let extent = Extent {
            address: mapping.address,
            size,
            host_address: Some(start),
            writable: true,
        };
        Ok(Arc::new(Allocation::new(
            extent,
            objects,
            Home {
                _pages: Some(pages),
                _addresses: None,
            },
        )))
    }

    /// New host pages at an address of the driver's choice. Compiled code uses the GPU's native
    /// atomics there, and not the compare-and-swap loops that memory shared over PCIe needs.
    pub fn allocate_buffer(&self, size: usize) -> Result<Arc<Allocation>> {
        let pages = HostPages::new(size, 1)?;
        // SAFETY: the allocation owns the pages and drops them after the objects.
        unsafe { self.map_host_memory(pages.addresses().start, size, true, Some(pages)) }
    }

    /// Maps the application's own memory on every GPU. It gets a new address, since its first
    /// and last page may be shared with other such memory. Read-only pages are taken, read-only,
    /// unless `must_write` is set.
    ///
    /// # Safety
    /// The memory must stay the GPUs' to use for as long as the allocation lives.
    pub unsafe fn import(
        &self,
        host_address: usize,
        size: usize,
        must_write: bool,
    ) -> Result<Arc<Allocation>> {
        // SAFETY: the caller's promise.
        unsafe { self.map_host_memory(host_address, size, must_write, None) }
    }

    /// # Safety
    /// As for `import`.
    unsafe fn map_host_memory(
        &self,
        host_address: usize,
        size: usize,
        must_write: bool,
        owned: Option<HostPages>,
    ) -> Result<Arc<Allocation>> {
        let skew = host_address % page_size();
        let (range, mut mapping) = self.reserve(skew + size, Access::WRITE)?;
        // SAFETY: the caller's promise.
        let adopt = |mapping| unsafe { self.adopt_everywhere(host_address - skew, mapping) };
        let objects = match adopt(mapping) {
            Err(error) if error.errno == Errno::EPERM && !must_write => {
                mapping.access = Access::empty();
                adopt(mapping)
            }
            outcome => outcome,
        }?;
        let extent = Extent {
            address: mapping.address + skew as u64,
            size,
            host_address: Some(host_address),
            writable: mapping.access.contains(Access::WRITE),
        };
        Ok(Arc::new(Allocation::new(
            extent,
            objects,
            Home {
                _pages: owned,
                _addresses: Some(range),
            },
        )))
    }

    /// Memory for the driver's own use on one GPU.
    pub fn allocate_private(
        &self,
        device: usize,
        size: usize,
        placement: Placement,
        access: Access,
    ) -> Result<Arc<Allocation>> {
        let (range, mapping) = self.reserve(size, access)?;
        let object = self.vms[device].allocate(placement, mapping)?;
        let extent = Extent {
            address: mapping.address,
            size,
            host_address: object.cpu_view().map(|view| view.expose_provenance().get()),
            writable: true,
        };
        let mut objects: Vec<_> = self.vms.iter().map(|_| None).collect();
        objects[device] = Some(object);
        Ok(Arc::new(Allocation::new(
            extent,
            objects,
            Home {
                _pages: None,
                _addresses: Some(range),
            },
        )))
    }

    /// # Safety
    /// As for [`Vm::adopt`].
    unsafe fn adopt_everywhere(
        &self,
        host_address: usize,
        mapping: Mapping,
    ) -> hw::Result<Vec<Option<Box<dyn BufferObject>>>> {
        // SAFETY: the caller's promise.
        (self
            .vms
            .iter()
            .map(|vm| unsafe { vm.adopt(host_address, mapping) }.map(Some)))
        .collect()
    }

    fn reserve(&self, size: usize, access: Access) -> Result<(Reservation, Mapping)> {
        let page = page_size() as u64;
        let size = (size as u64).next_multiple_of(page);
        // An unmapped page follows, so that an overrun faults instead of hitting a neighbour.
        let padded = (size + page).next_multiple_of(RESERVATION_ALIGNMENT);
        let range = self
            .driver_addresses
            .lock()
            .take(padded, RESERVATION_ALIGNMENT);
        let range = range.ok_or(Error::AddressSpace(size))?;
        let address = GpuAddress(range.start);
        let allocator = self.driver_addresses.clone();
        Ok((
            Reservation { range, allocator },
            Mapping {
                address,
                size,
                access,
            },
        ))
    }
}

/// GPU addresses that are taken until this is dropped.
pub(super) struct Reservation {
    range: Range<u64>,
    allocator: Arc<Mutex<RangeAllocator>>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.allocator.lock().give_back(self.range.clone());
    }
}

/// Host memory of each size, mapped on no GPU.
#[cfg(test)]
pub(super) fn unmapped_allocations(sizes: &[usize]) -> Vec<Arc<Allocation>> {
    let space = AddressSpace::new(Vec::new());
    let allocate = |&size| space.allocate_shared(size, 1, Coherence::Coarse).unwrap();
    sizes.iter().map(allocate).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn shared_memory_is_aligned_zeroed_and_shares_no_page(
            requests in prop::collection::vec((1..20_000usize, 0..22u32), 1..12),
        ) {
            let space = AddressSpace::new(Vec::new());
            let mut live = Vec::new();
            for (size, alignment_log) in requests {
                let new = space.allocate_shared(size, 1 << alignment_log, Coherence::Fine).unwrap();
                prop_assert_eq!(new.address().0, new.host_address() as u64);
                prop_assert_eq!(new.host_address() % page_size().max(1 << alignment_log), 0);
                // SAFETY: only this test has the memory.
                unsafe {
                    prop_assert_eq!(new.bytes(), vec![0; size]);
                    new.write(0, &vec![0xff; size]);
                }
                live.push(new);
            }
            live.sort_by_key(|allocation| allocation.address());
            for pair in live.windows(2) {
                prop_assert!(pair[0].host_address() + pair[0].size() <= pair[1].host_address());
            }
        }
    }

    #[test]
    fn impossible_sizes_are_errors() {
        let space = AddressSpace::new(Vec::new());
        for (size, alignment) in [
            (0, 1),
            (usize::MAX, 1),
            (usize::MAX - 8191, 1 << 20),
            (1 << 60, 1),
        ] {
            let outcome = space.allocate_shared(size, alignment, Coherence::Coarse);
            assert!(matches!(outcome, Err(Error::HostMemory(_))), "{size}");
        }
    }
}
