//! A context's memory, as the layers above use it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::address_space::AddressSpace;
use super::addressed::AddressedBuffers;
use super::pin::Pins;
use super::pool::Pools;
use super::slab::Class;
use super::svm_heap::SvmHeap;
use super::tenancy::Tenancy;
use super::{
    Allocation, Block, Budget, ClosedMap, DeviceIndex, DriverMemory, FreesDeferred, Heap,
    MemoryKind, PerDevice, Relocation, Request, Result, cache, foreign, import,
};
use crate::hw::{GPU_PAGE, GpuAddress, Prefetch, Rows, Userptr, Vm};
use crate::os::page_size;
use crate::os::sync::Mutex;

pub struct MemoryManager {
    pub svm: SvmHeap,
    pub addressed_buffers: AddressedBuffers,
    pools: Pools,
    code: PerDevice<Pools>,
    pins: Pins,
    /// The allocations with maps that may have been forgotten: see `coherence`. Few programs have any.
    doubted: Mutex<HashMap<usize, Weak<Allocation>>>,
    has_doubts: AtomicBool,
    shared_usm_is_system_memory: AtomicBool,
    /// The allocations that have an open map, if the space isolates them.
    mapped: Mutex<HashMap<usize, Weak<Allocation>>>,
    /// The last field, so that the others have given their blocks back to it.
    space: Tenancy,
}

impl MemoryManager {
    /// `is_apu` and `budget` are the first GPU's. With `isolates`, each allocation gets pages of
    /// its own, so that a fault shows a program's mistakes.
    pub fn new(
        vms: PerDevice<Arc<dyn Vm>>,
        is_apu: bool,
        budget: &'static Budget,
        isolates: bool,
    ) -> Self {
        Self::over(Tenancy::new(AddressSpace::new(
            vms, is_apu, budget, isolates,
        )))
    }

    /// Takes over the address space of a context that has just gone, if that had the same GPUs.
    pub fn recycled(budgets: &[&Budget]) -> Option<Self> {
        Tenancy::of_vacant(budgets).map(Self::over)
    }

    #[cfg(test)]
    pub fn without_gpus(isolates: bool) -> Self {
        Self::over(Tenancy::new(AddressSpace::without_gpus(isolates)))
    }

    fn over(space: Tenancy) -> Self {
        Self {
            svm: SvmHeap::new(space.vms.first().cloned()),
            addressed_buffers: AddressedBuffers::default(),
            pools: Pools::default(),
            code: space.vms.map(|_| Pools::default()),
            pins: Pins::new(&space),
            doubted: Mutex::default(),
            has_doubts: false.into(),
            shared_usm_is_system_memory: false.into(),
            mapped: Mutex::default(),
            space,
        }
    }

    /// Lets a context of several GPUs keep memory in the VRAM of those that have a budget here.
    pub fn with_cards(mut self, cards: PerDevice<Option<&'static Budget>>) -> Self {
        if cards.len() > 1 {
            self.space.cards = cards;
        }
        self
    }

    /// `None` if no block is movable.
    pub fn first_card(&self) -> Option<DeviceIndex> {
        (self.space.cards.indices()).find(|&device| self.space.cards[device].is_some())
    }

    /// For a movable block. An APU never has.
    pub fn vram_has_room(&self, device: DeviceIndex, bytes: usize) -> bool {
        self.space.cards[device].is_some_and(|budget| budget.vram.has_room_for(bytes as u64))
    }

    /// # Panics
    /// Unless the block is movable.
    pub fn relocate<'a>(&'a self, block: &'a Arc<Block>) -> Relocation<'a> {
        Relocation::of(&self.space, block)
    }

    pub fn vms(&self) -> &PerDevice<Arc<dyn Vm>> {
        &self.space.vms
    }

    pub fn has_system_svm(&self) -> bool {
        self.space.has_system_svm()
    }

    /// Whether a GPU takes any host page that it touches, unless the page is inaccessible.
    pub fn resolves_faults(&self) -> bool {
        self.space.resolves_faults()
    }

    pub fn allocate(&self, request: Request<'_>) -> Result<Arc<Allocation>> {
        Ok(Arc::new(self.pools.allocate(&self.space, request)?))
    }

    /// The same, and the heap holds it until the application frees it.
    pub fn allocate_svm(&self, request: Request<'_>, label: u64) -> Result<Arc<Allocation>> {
        let allocation = self.allocate(request)?;
        allocation.renew(request.size, label);
        if request.kind == MemoryKind::AtomicSvm {
            self.expect_waiting_kernels();
        }
        self.svm.insert(allocation.clone());
        Ok(allocation)
    }

    /// Says that the application is about to get shared USM that it may treat as system memory, and
    /// so need not declare to its kernels.
    pub fn give_shared_usm_as_system_memory(&self) {
        (self.shared_usm_is_system_memory).store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn has_shared_usm_as_system_memory(&self) -> bool {
        self.shared_usm_is_system_memory.load(Ordering::Relaxed)
    }

    /// Says that from now on a kernel of the context may wait for the host.
    pub fn expect_waiting_kernels(&self) {
        if self.space.unmap_waits_for_jobs() {
            self.pins.forbid();
        }
    }

    /// The system memory that every submission has resident, whatever it lists.
    #[inline]
    pub fn unlisted_system_bytes(&self) -> u64 {
        self.space.always_resident.bytes()
    }

    /// Frees all that is only kept for reuse.
    pub fn empty_caches(&self) {
        cache::empty_all();
    }

    /// Memory for the driver's own use on one GPU.
    pub fn allocate_for_driver(
        &self,
        device: DeviceIndex,
        role: DriverMemory,
        size: usize,
    ) -> Result<Arc<Allocation>> {
        let make = |size| self.space.driver_block(device, role, size);
        if let DriverMemory::Code { alignment } = role
            && let Some(class) = Class::of(MemoryKind::Buffer, size, alignment)
            && !self.space.isolates
        {
            return self.code[device]
                .slot(class, size, None, make)
                .map(Arc::new);
        }
        let allocation = Allocation::new(make(size)?.into(), 0, size, None);
        if role == DriverMemory::Commands {
            let zeros = [0; GPU_PAGE as usize];
            // SAFETY: nothing else knows the allocation yet.
            unsafe { allocation.write(0, &zeros[..size.min(zeros.len())]) };
        }
        Ok(Arc::new(allocation))
    }

    /// Gives the GPUs the application's own memory. If the result has no shared address, they have
    /// a copy, which the caller must fill.
    ///
    /// # Safety
    /// The memory must stay the GPUs' to use for as long as the allocation lives.
    pub unsafe fn import(&self, address: usize, request: Request<'_>) -> Result<Arc<Allocation>> {
        let (host, writes) = (address..address + request.size, request.kernels_write);
        // Programs wrap the same array in a new buffer again and again.
        if self.space.userptr() == Userptr::Cheap
            // SAFETY: the caller's promise.
            && let Some(pinned) = unsafe { self.pins.of_host(&self.space, host, writes) }
        {
            return Ok(Arc::new(pinned));
        }
        // SAFETY: the caller's promise.
        unsafe { import::import(&self.space, address, request) }.map(Arc::new)
    }

    /// Gives the GPUs the application's pages for one transfer. The result starts at `host.start`.
    /// `None` if they cannot have them, so that the bytes must be staged.
    ///
    /// # Safety
    /// The memory must stay the GPUs' to use for as long as the allocation lives.
    pub unsafe fn pin(&self, host: Range<usize>, gpu_writes: bool) -> Option<Arc<Allocation>> {
        self.mapped_memory_at(&host).or_else(|| {
            // SAFETY: the caller's promise.
            unsafe { self.pins.of_host(&self.space, host, gpu_writes) }.map(Arc::new)
        })
    }

    /// The same at no cost, if the range is in a mapped buffer that the GPUs reach anyway.
    pub fn mapped_memory_at(&self, host: &Range<usize>) -> Option<Arc<Allocation>> {
        self.pins.in_mapped_block(host).map(Arc::new)
    }

    /// The same for these offsets of a shadow copy, which an open map must cover until the
    /// transfer has ended.
    pub fn pin_view(&self, of: &Allocation, offsets: Range<usize>) -> Option<Arc<Allocation>> {
        assert!(offsets.end <= of.size());
        let start = of.view_address().filter(|_| of.has_shadow_pages())?;
        let host = start + offsets.start..start + offsets.end;
        (self.pins.of_shadow(&self.space, of.block(), host)).map(Arc::new)
    }

    /// Makes the allocation's view ready for a map.
    pub fn prepare_view(&self, allocation: &Allocation) -> Result<()> {
        if allocation.kind().is_some()
            && !self.space.isolates
            && let Some(address) = allocation.shared_address()
        {
            (self.pins).note_mapped(allocation.block(), address - allocation.offset());
        }
        allocation.block().prepare_view()
    }

    /// For a pointer that is in none of this context's SVM: the shadow copy that holds it, if
    /// system SVM would lead to another context's VRAM there.
    pub fn foreign_shadow_at(&self, address: usize) -> Option<Range<usize>> {
        foreign::shadow_at(address)
    }

    /// A hint about system memory or shared USM. Whatever comes of it, a kernel finds the right bytes.
    pub fn prefetch(&self, device: DeviceIndex, bytes: Range<u64>, prefetch: Prefetch) {
        let page = page_size() as u64;
        let Some(end) = bytes.end.checked_next_multiple_of(page) else {
            return;
        };
        let (vm, pages) = (&self.vms()[device], bytes.start / page * page..end);
        let outcome = match self.svm.containing(GpuAddress(bytes.start)) {
            Some((it, _)) if it.block().heap == Heap::SystemSvm => vm.migrate(pages, prefetch),
            Some(_) => Ok(()),
            None => vm.prefetch(pages, prefetch),
        };
        if let Err(error) = outcome {
            log::debug!("no prefetch of {:#x}: {error}", bytes.start);
        }
    }

    /// To be held while a kernel that may wait for the host is on the device.
    pub fn defer_frees(&self, device: DeviceIndex) -> Option<FreesDeferred> {
        let is_needed = self.vms()[device].caps().unmap_waits_for_jobs;
        is_needed.then(|| self.space.reclaimer.defer())
    }

    /// Whether freed memory is waiting for the last of those to be dropped.
    pub fn has_deferred_frees(&self) -> bool {
        self.space.reclaimer.has_deferred()
    }

    /// Gives the parts of the map that are stale in the view, each with its offset.
    pub fn open_map(
        &self,
        allocation: &Arc<Allocation>,
        start: usize,
        rows: Rows,
        writes: bool,
    ) -> Vec<(usize, Rows)> {
        let mut maps = allocation.maps();
        let stale = match rows.has_gaps() {
            true => Vec::from_iter(maps.open_rows(start, rows, writes).then_some((start, rows))),
            false => (maps.open(start..start + rows.span(), writes).into_iter())
                .map(|part| (part.start, Rows::one(part.len())))
                .collect(),
        };
        drop(maps);
        if self.space.isolates {
            (self.mapped.lock()).insert(Arc::as_ptr(allocation).addr(), Arc::downgrade(allocation));
        }
        stale
    }

    /// The allocations that have an open map. Only a manager that isolates them knows.
    pub fn mapped_allocations(&self) -> Vec<Arc<Allocation>> {
        let (mut mapped, mut found) = (self.mapped.lock(), Vec::new());
        mapped.retain(|_, allocation| {
            let open = allocation.upgrade().filter(|it| it.maps().has_any_open());
            open.map(|it| found.push(it)).is_some()
        });
        found.sort_by_key(|it| it.address());
        found
    }

    /// Ends one of the open maps that start at this offset. `None` if there is none.
    /// [`Allocation::release_view`] must follow.
    pub fn close_map(&self, allocation: &Arc<Allocation>, start: usize) -> Option<ClosedMap> {
        let mut maps = allocation.maps();
        let (closed, has_doubts) = (maps.close(start), maps.has_doubts());
        drop(maps);
        if has_doubts {
            let mut doubted = self.doubted.lock();
            doubted.insert(Arc::as_ptr(allocation).addr(), Arc::downgrade(allocation));
            self.has_doubts.store(true, Ordering::Relaxed);
        }
        closed
    }

    /// Says that a kernel of the application's is next to run, and which offsets it may write.
    #[inline]
    pub fn before_kernel(&self, may_write: impl Fn(&Allocation, Range<usize>) -> bool) {
        if !self.has_doubts.load(Ordering::Relaxed) {
            return;
        }
        let mut doubted = self.doubted.lock();
        doubted.retain(|_, allocation| {
            allocation.upgrade().is_some_and(|allocation| {
                let mut maps = allocation.maps();
                maps.forget_doubted(|range| may_write(&allocation, range));
                maps.has_doubts()
            })
        });
        self.has_doubts
            .store(!doubted.is_empty(), Ordering::Relaxed);
    }
}
