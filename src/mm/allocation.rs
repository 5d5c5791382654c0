//! A run of memory that GPUs can reach. Whoever holds it keeps it mapped, and its address taken.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use super::coherence::Maps;
use super::slab::Slab;
use super::{Block, DeviceIndex, MemoryKind, Validity};
use crate::hw::GpuAddress;
use crate::os::process_memory::{Protection, allows};
use crate::os::sync::{Mutex, MutexGuard};

pub struct Allocation {
    block: Arc<Block>,
    offset: usize,
    /// `None` for the driver's memory, and for the application's own.
    kind: Option<MemoryKind>,
    pub(super) kernels_write: bool,
    pub(super) slab: Option<Arc<Slab>>,
    /// The SVM heap changes these two, under its lock, when it reuses the value.
    size: AtomicUsize,
    label: AtomicU64,
    /// The application has freed this SVM, which something still holds.
    pub(super) is_freed: AtomicBool,
    maps: OnceLock<Box<Mutex<Maps>>>,
    /// What an observer of the context keeps about it.
    pub annotation: OnceLock<Box<dyn Any + Send + Sync>>,
    /// The last field, so that it is dropped when the memory has gone.
    pub last_word: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Allocation {
    pub(super) fn new(
        block: Arc<Block>,
        offset: usize,
        size: usize,
        kind: Option<MemoryKind>,
    ) -> Self {
        Self {
            block,
            offset,
            kind,
            kernels_write: true,
            slab: None,
            size: size.into(),
            is_freed: false.into(),
            label: 0.into(),
            maps: OnceLock::new(),
            annotation: OnceLock::new(),
            last_word: OnceLock::new(),
        }
    }

    pub fn block(&self) -> &Arc<Block> {
        &self.block
    }

    /// From the start of its block.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn kind(&self) -> Option<MemoryKind> {
        self.kind
    }

    /// False for `CL_MEM_READ_ONLY` SVM and host-pointer buffers. A slot of a slab is always
    /// writable, and other buffers have the answer in their regions.
    pub fn kernels_write(&self) -> bool {
        self.kernels_write
    }

    pub fn address(&self) -> GpuAddress {
        self.block.address + self.offset as u64
    }

    /// The size that was asked for.
    pub fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    /// What the API keeps with an SVM allocation, to answer queries.
    pub fn label(&self) -> u64 {
        self.label.load(Relaxed)
    }

    /// The only GPU that can use it, if not all can.
    #[inline]
    pub fn owner(&self) -> Option<DeviceIndex> {
        self.kind?.owner()
    }

    #[inline]
    pub fn is_usable_on(&self, device: DeviceIndex) -> bool {
        self.owner().is_none_or(|owner| owner == device)
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address().0..self.address().0 + self.size() as u64
    }

    /// Whether the host and a running kernel may talk through it.
    pub fn has_atomics(&self) -> bool {
        self.kind == Some(MemoryKind::AtomicSvm)
    }

    /// Where the host's view has the first byte, if there is a view by now.
    pub fn view_address(&self) -> Option<usize> {
        Some(self.block.host_address()? + self.offset)
    }

    /// Where the CPU reaches the very memory that GPUs use, if it does.
    pub fn shared_address(&self) -> Option<usize> {
        (self.view_address()).filter(|_| self.block.validity() == Some(Validity::Shared))
    }

    /// Where the CPU reaches the GPU's own copy of memory in VRAM, if the BAR is large enough.
    /// Writes there are combined, and reads are very slow. [`crate::hw::Vm::flush_aperture`] must
    /// follow a write, and [`crate::hw::Vm::check_vram`] a read. If the block is movable, only a
    /// command that keeps it from moving may ask.
    pub fn aperture_address(&self) -> Option<usize> {
        Some(self.block.aperture_address()? + self.offset)
    }

    /// An address by which to tell whether two allocations overlap. Two host-pointer buffers over
    /// the same memory have different GPU addresses.
    pub fn canonical_address(&self) -> u64 {
        (self.shared_address()).map_or(self.address().0, |address| address as u64)
    }

    /// Whether the CPU can make this access to these offsets of its view. Only the application's
    /// own pages can be read-only, or gone.
    pub fn view_allows(&self, offsets: Range<usize>, needed: Protection) -> bool {
        match self.view_address().filter(|_| self.block.is_imported()) {
            Some(start) => allows(start + offsets.start..start + offsets.end, needed),
            None => true,
        }
    }

    pub fn maps(&self) -> MutexGuard<'_, Maps> {
        self.maps.get_or_init(Box::default).lock()
    }

    /// Like `maps`, but `None` if it has never been mapped.
    pub fn maps_if_any(&self) -> Option<MutexGuard<'_, Maps>> {
        Some(self.maps.get()?.lock())
    }

    pub(super) fn renew(&self, size: usize, label: u64) {
        self.size.store(size, Relaxed);
        self.label.store(label, Relaxed);
    }

    /// Whether nothing of its past would show if it stood for a new allocation.
    pub(super) fn is_blank(&self) -> bool {
        self.maps.get().is_none() && self.annotation.get().is_none()
    }

    /// Copies bytes in.
    ///
    /// # Safety
    /// The memory must be the driver's, and nothing else may access the bytes meanwhile.
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        let target = self.host_pointer(offset, bytes.len());
        // SAFETY: the range is inside the allocation, and the caller has it alone.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    /// The memory must be the driver's, and nothing may write it while the slice lives.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation is this long, and the caller keeps writers away.
        unsafe { std::slice::from_raw_parts(self.host_pointer(0, self.size()), self.size()) }
    }

    /// # Panics
    /// Unless the CPU sees that many bytes of the memory itself there.
    pub fn host_pointer(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(offset <= self.size() && size <= self.size() - offset);
        let start = self.shared_address().expect("the CPU sees the memory");
        std::ptr::with_exposed_provenance_mut(start + offset)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // A trace must have the free before the slot's next use.
        self.annotation.take();
        if self.maps.get().is_some() && self.has_shadow_pages() {
            self.discard_view(0..self.size());
        }
        if let Some(slab) = &self.slab {
            slab.give_back(self.offset);
        }
    }
}
