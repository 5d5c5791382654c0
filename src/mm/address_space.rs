//! Makes blocks, each with one address on all of a context's GPUs. This is the mechanism whose
//! choices `placement` makes.

use std::sync::{Arc, Once, OnceLock};

use super::block::{HostView, Listing};
use super::budget::{AlwaysResident, Charge, drivers_share};
use super::foreign::Announcement;
use super::movable::Movable;
use super::placement::{self, Conditions, LARGE};
use super::reclaim::{Holdings, Reclaimer};
use super::spare::{Purpose, SpareBlocks};
use super::va::VaSpace;
use super::{
    Block, Budget, DeviceIndex, DriverMemory, Error, Heap, MemoryKind, PerDevice, Result, Validity,
};
use super::{cache, isolation};
use crate::hw::{
    Access, Backend, BufferObject, Domain, GpuAddress, LARGE_FRAGMENT, Mapping, Prefetch, Userptr,
    Vm,
};
use crate::os::sync::Mutex;
use crate::os::{self, Guards, HostPages, Place, SETTINGS, page_size};

/// Memory for the application.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kind: MemoryKind,
    pub size: usize,
    /// A power of two.
    pub alignment: usize,
    /// If not, a write may be made to fault.
    pub kernels_write: bool,
    /// Whether there is a kernel to copy to and from VRAM. Finding out may take a build.
    pub can_blit: &'a dyn Fn() -> bool,
}

impl Request<'_> {
    fn block_alignment(&self) -> usize {
        self.alignment.max(match self.size {
            LARGE_FRAGMENT.. => LARGE_FRAGMENT,
            _ => 1,
        })
    }
}

pub(super) struct AddressSpace {
    spares: SpareBlocks,
    pub vms: PerDevice<Arc<dyn Vm>>,
    pub va: VaSpace,
    pub reclaimer: Arc<Reclaimer>,
    /// Each allocation is to have a block of its own, that ends where it does and whose addresses
    /// are not soon reused. That lets a fault show a program's mistakes: see `isolation`.
    pub isolates: bool,
    is_apu: bool,
    pub budget: &'static Budget,
    /// The GPUs that take movable blocks into their VRAM.
    pub cards: PerDevice<Option<&'static Budget>>,
    pub always_resident: AlwaysResident,
}

impl AddressSpace {
    /// `is_apu` and `budget` are the first GPU's, and matter only if it is alone.
    pub fn new(
        vms: PerDevice<Arc<dyn Vm>>,
        is_apu: bool,
        budget: &'static Budget,
        isolates: bool,
    ) -> Self {
        let offered = vms.iter().map(|vm| vm.caps().driver_addresses.clone());
        let common = (offered.collect::<Option<Vec<_>>>().into_iter().flatten())
            .reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        Self {
            spares: SpareBlocks::new(budget, !isolates),
            cards: vms.map(|_| None),
            always_resident: AlwaysResident::default(),
            vms,
            va: VaSpace::new(common),
            reclaimer: Reclaimer::new(isolates),
            isolates,
            is_apu,
            budget,
        }
    }

    pub fn has_system_svm(&self) -> bool {
        (self.vms.first()).is_some_and(|vm| vm.caps().system_svm)
    }

    /// Whether a GPU takes any host page that it touches, unless the page is inaccessible.
    pub fn resolves_faults(&self) -> bool {
        self.vms.iter().any(|vm| vm.caps().xnack == Some(true))
    }

    pub fn unmap_waits_for_jobs(&self) -> bool {
        self.vms.iter().any(|vm| vm.caps().unmap_waits_for_jobs)
    }

    pub fn userptr(&self) -> Userptr {
        (self.vms.first()).map_or(Userptr::Required, |vm| vm.caps().userptr)
    }

    pub fn block(&self, request: Request<'_>) -> Result<Block> {
        let size = request.size.checked_next_multiple_of(page_size());
        let size = size.ok_or(Error::HostMemory(request.size))?;
        let conditions = self.conditions_for(Request { size, ..request });
        let purpose = match request.kind.is_svm() && !self.unmap_waits_for_jobs() {
            true => Purpose::Guarded(request.kind),
            false => Purpose::Application(request.kind),
        };
        let heaps = placement::for_application(request.kind, size, conditions);
        let mut outcome = Err(Error::HostMemory(size));
        for heap in heaps.filter(|&heap| !heap.has_shadow() || (request.can_blit)()) {
            outcome = self.spare_or_new((purpose, heap), (size, request.alignment), || {
                let request = Request { size, ..request };
                // Asked first, since the context may leave KFD at any time.
                let listing = self.listing_for(heap, request.kind);
                let has_two_copies =
                    self.isolates && !request.kind.is_fine_grain() && (request.can_blit)();
                let mut block = match has_two_copies {
                    true => self.isolated_copies(heap, request),
                    false => self.block_in(heap, request),
                }?;
                block.listing = listing;
                if listing == Listing::Never && heap == Heap::Gtt {
                    block.holdings._residence = Some(self.always_resident.add(size as u64));
                }
                Ok(block)
            });
            match &outcome {
                Err(refusal) if refusal.is_shortage() => {
                    log::debug!("{size} bytes do not fit in {heap:?} memory: {refusal}");
                    if heap == Heap::Vram && !self.is_apu && !request.kind.is_usm() {
                        warn_of_spill();
                    }
                }
                _ => break,
            }
        }
        outcome
    }

    fn conditions_for(&self, request: Request<'_>) -> Conditions {
        let (Request { kind, size, .. }, system) = (request, &self.budget.system);
        let has_several_gpus = self.vms.len() > 1;
        let margin = u64::from(kind.is_usm()) * drivers_share(system.limit);
        let for_all = Conditions {
            has_several_gpus,
            has_card: self.cards.iter().any(Option::is_some),
            is_apu: self.is_apu,
            userptr: self.userptr(),
            migrates_pages: self.vms.iter().all(|vm| vm.caps().migrates_pages),
            may_use_vram: SETTINGS.use_vram && (!self.isolates || self.can_isolate_in_vram(size)),
            gtt_is_full: !system.make_room_for((size as u64).saturating_add(margin)),
            has_more_vram_than_gtt: self.budget.vram.limit > system.limit,
            spares_mappings: match self.isolates {
                // Every launch with indirect access would pay for a userptr.
                _ if kind.is_usm() && (kind.is_fine_grain() || !self.isolates) => {
                    !os::mappings_can_be_spared()
                }
                true => self.isolation_spares_mappings(kind, size),
                false => os::mappings_are_scarce(),
            },
        };
        let Some(owner) = kind.owner() else {
            return for_all;
        };
        let has_vram = !has_several_gpus || self.cards[owner].is_some();
        Conditions {
            has_several_gpus: false,
            is_apu: !has_several_gpus && self.is_apu,
            may_use_vram: for_all.may_use_vram && has_vram && (request.can_blit)(),
            ..for_all
        }
    }

    fn listing_for(&self, heap: Heap, kind: MemoryKind) -> Listing {
        match self.vms.first().map(|vm| vm.caps().backend) {
            Some(Backend::Kfd) => Listing::AfterKfd,
            _ if kind.is_usm() && matches!(heap, Heap::Vram | Heap::Gtt) => Listing::Never,
            _ => Listing::Always,
        }
    }

    /// If memory is short, what is kept for reuse makes way.
    fn spare_or_new(
        &self,
        kind: (Purpose, Heap),
        size_and_alignment: (usize, usize),
        make: impl Fn() -> Result<Block>,
    ) -> Result<Block> {
        self.spares
            .take_or(kind, size_and_alignment, || match make() {
                Err(refusal) if refusal.is_shortage() && cache::empty_all() => make(),
                outcome => outcome,
            })
    }

    fn block_in(&self, heap: Heap, request: Request<'_>) -> Result<Block> {
        let Request { kind, size, .. } = request;
        let mut holdings = Holdings::default();
        holdings._charge = self.charge(heap, request)?;
        let view = match heap {
            Heap::Vram if kind.owner().is_some() => HostView::None,
            Heap::Vram | Heap::Movable if !kind.is_svm() => HostView::OnDemand(OnceLock::new()),
            Heap::Vram | Heap::Movable => HostView::Own(Validity::WhileMapped),
            _ => HostView::Own(Validity::Shared),
        };
        if matches!(view, HostView::Own(_)) {
            let alignment = request.block_alignment();
            holdings.pages = Some(self.pages_for(heap, self.place(), size, alignment)?);
        }
        // Buffers and device USM go in the upper half, where compiled code uses the GPU's native
        // atomics, and not the compare-and-swap loops that memory shared over PCIe needs.
        let is_the_hosts = kind.is_svm() && kind.owner().is_none();
        let mapping = Mapping {
            address: self.address_for(&mut holdings, is_the_hosts, size, 1, self.place())?,
            size: size as u64,
            access: self.access_for(heap, request),
        };
        let movable = (heap == Heap::Movable).then(|| Movable::new(&self.vms));
        holdings.objects = match heap {
            _ if let Some(movable) = &movable => movable.stand_ins(),
            Heap::Vram => self.allocate(first_user(kind), Domain::Vram, mapping, None)?,
            _ => self.back_with_system_memory(heap, kind.owner(), mapping, &mut holdings.pages)?,
        };
        let mut block = self.finish(heap, mapping, view, holdings);
        block.movable = movable;
        self.announce(&mut block, kind);
        Ok(block)
    }

    /// A block whose two copies the CPU reaches both, in whichever heap.
    fn isolated_copies(&self, heap: Heap, request: Request<'_>) -> Result<Block> {
        let Request { kind, size, .. } = request;
        let mut holdings = Holdings::default();
        holdings._charge = self.charge(heap, request)?;
        let shadow = isolation::shadow_pages(size, request.block_alignment())?;
        let mut address = GpuAddress(shadow.start() as u64);
        holdings.pages = Some(shadow);
        // To system SVM, the pointer of a buffer's map must stay host memory.
        if !kind.is_svm() {
            let (own, reservation) = self.va.reserve(size, 1, Place::Arena)?;
            (address, holdings.addresses) = (own, Some(reservation));
        }
        let mapping = Mapping {
            address,
            size: size as u64,
            access: self.access_for(heap, request),
        };
        holdings.objects = match heap {
            Heap::Vram => self.allocate(DeviceIndex::FIRST, Domain::Vram, mapping, None)?,
            _ => {
                holdings.backing = Some(isolation::backing_pages(heap, size)?);
                self.back_with_system_memory(heap, kind.owner(), mapping, &mut holdings.backing)?
            }
        };
        let mut block = self.finish(
            heap,
            mapping,
            HostView::Own(Validity::WhileMapped),
            holdings,
        );
        block.isolate(&self.vms[DeviceIndex::FIRST])?;
        self.announce(&mut block, kind);
        Ok(block)
    }

    /// A movable block has no memory until its first command, and so could hold no canary.
    fn can_isolate_in_vram(&self, size: usize) -> bool {
        matches!(&*self.vms, [only] if only.caps().has_aperture)
            && (!os::mappings_are_scarce() || size >= LARGE && os::mappings_can_be_spared())
    }

    /// Under KFD, fine-grain SVM must stay GTT: a GPU with XNACK would take a userptr's pages back.
    fn isolation_spares_mappings(&self, kind: MemoryKind, size: usize) -> bool {
        let spares = match kind.is_fine_grain() {
            true => self.userptr() == Userptr::Cheap,
            false => os::mappings_are_scarce(),
        };
        spares && size < LARGE
    }

    /// Where the application's memory gets its addresses.
    pub fn place(&self) -> Place {
        match self.isolates {
            true => Place::Arena,
            false => Place::Anywhere,
        }
    }

    fn charge(
        &self,
        heap: Heap,
        Request { kind, size, .. }: Request<'_>,
    ) -> Result<Option<Charge>> {
        let card = kind.owner().and_then(|owner| self.cards[owner]);
        Ok(match heap {
            Heap::Vram => Some(card.unwrap_or(self.budget).vram.share(size)?),
            Heap::Movable | Heap::SystemSvm => None,
            _ => Some(self.budget.system.charge(size as u64)),
        })
    }

    fn access_for(&self, heap: Heap, request: Request<'_>) -> Access {
        let has_atomics = heap == Heap::SystemSvm
            || matches!(request.kind, MemoryKind::AtomicSvm | MemoryKind::HostUsm);
        let mut access = Access::empty();
        access.set(Access::UNLISTED, request.kind.is_usm());
        // With atomics the host writes under a running kernel, which a read-only userptr might miss.
        access.set(
            Access::WRITE,
            request.kernels_write || !self.isolates || has_atomics,
        );
        // Without atomics, host and GPU meet only between submissions, so the GPU may cache it.
        access.set(Access::COHERENT, has_atomics);
        access
    }

    fn announce(&self, block: &mut Block, kind: MemoryKind) {
        let has_shadow = block.validity() == Some(Validity::WhileMapped);
        if has_shadow && kind.is_svm() && self.has_system_svm() {
            block.announcement = block.host_range().map(Announcement::of);
        }
    }

    /// Memory for the driver's own use on one GPU.
    pub fn driver_block(
        &self,
        device: DeviceIndex,
        role: DriverMemory,
        size: usize,
    ) -> Result<Block> {
        let caps = self.vms[device].caps();
        let size = size.next_multiple_of(page_size());
        let block_in = |vram: Option<Domain>| {
            let heap = vram.map_or(placement::for_driver(caps.userptr), |_| Heap::Vram);
            self.spare_or_new((Purpose::Driver(device, role), heap), (size, 1), || {
                self.driver_block_in(device, vram, role, size)
            })
        };
        let vram = match role {
            DriverMemory::Code { .. } | DriverMemory::Arguments if caps.cpu_writes_vram => {
                Domain::VisibleVram
            }
            DriverMemory::Scratch => Domain::Vram,
            _ => return block_in(None),
        };
        block_in(Some(vram)).or_else(|_| block_in(None))
    }

    fn driver_block_in(
        &self,
        device: DeviceIndex,
        vram: Option<Domain>,
        role: DriverMemory,
        size: usize,
    ) -> Result<Block> {
        let mut holdings = Holdings::default();
        let (access, alignment) = match role {
            DriverMemory::Commands => (Access::WRITE | Access::EXECUTE | Access::UNCACHED, 1),
            DriverMemory::Code { alignment } => (Access::WRITE | Access::EXECUTE, alignment),
            DriverMemory::Arguments | DriverMemory::Scratch | DriverMemory::Exchange => {
                (Access::WRITE, 1)
            }
            DriverMemory::Unlisted => (Access::WRITE | Access::UNLISTED, 1),
        };
        if role == DriverMemory::Unlisted && self.vms[device].caps().backend == Backend::Drm {
            holdings._residence = Some(self.always_resident.add(size as u64));
        }
        let system = placement::for_driver(self.vms[device].caps().userptr);
        let view = match vram {
            Some(Domain::Vram) => HostView::None,
            _ => {
                let like = if vram.is_some() { Heap::Gtt } else { system };
                holdings.pages = Some(self.pages_for(like, Place::Anywhere, size, alignment)?);
                HostView::Own(Validity::Shared)
            }
        };
        let mapping = Mapping {
            address: self.address_for(&mut holdings, false, size, alignment, Place::Anywhere)?,
            size: size as u64,
            access,
        };
        let pages = &mut holdings.pages;
        holdings.objects = match vram {
            Some(domain) => self.allocate(device, domain, mapping, pages.as_mut())?,
            None => self.back_with_system_memory(system, Some(device), mapping, pages)?,
        };
        Ok(self.finish(vram.map_or(system, |_| Heap::Vram), mapping, view, holdings))
    }

    pub fn pages_for(
        &self,
        heap: Heap,
        place: Place,
        size: usize,
        alignment: usize,
    ) -> Result<HostPages> {
        let seals = match place {
            Place::Anywhere => self.resolves_faults() && !os::mappings_are_scarce(),
            Place::Arena => self.resolves_faults() || isolation::can_guard(size),
        };
        let guards = match seals {
            true => Guards::Sealed,
            false => Guards::Open,
        };
        let pages = match heap {
            Heap::Vram | Heap::Movable => HostPages::sparse(place, size, alignment, guards),
            Heap::Gtt => HostPages::reserve_in(place, size, alignment),
            Heap::Userptr | Heap::SystemSvm => {
                HostPages::for_userptr(place, size, alignment, guards)
            }
        };
        pages.map_err(|_| Error::HostMemory(size))
    }

    /// The address of the block's pages if it must be or may as well be, and otherwise a new one.
    fn address_for(
        &self,
        holdings: &mut Holdings,
        is_the_hosts: bool,
        size: usize,
        alignment: usize,
        place: Place,
    ) -> Result<GpuAddress> {
        if let Some(pages) = &holdings.pages
            && (is_the_hosts || !self.va.has_upper_half())
        {
            return Ok(GpuAddress(pages.start() as u64));
        }
        let (address, reservation) = self.va.reserve(size, alignment, place)?;
        holdings.addresses = Some(reservation);
        Ok(address)
    }

    fn back_with_system_memory(
        &self,
        heap: Heap,
        only_on: Option<DeviceIndex>,
        mapping: Mapping,
        pages: &mut Option<HostPages>,
    ) -> os::Result<Objects> {
        let pages = pages.as_mut().expect("system memory has pages");
        match heap {
            Heap::Gtt => {
                let device = only_on.unwrap_or(DeviceIndex::FIRST);
                self.allocate(device, Domain::Gtt, mapping, Some(pages))
            }
            Heap::SystemSvm => self.on_devices(only_on, |vm| {
                // SAFETY: the block owns the pages, and Linux unmaps them from the GPUs as they go.
                let object = unsafe { vm.share_host(mapping) }?;
                let start = mapping.address.0;
                vm.migrate(start..start + mapping.size, Prefetch::InPlace)?;
                Ok(object)
            }),
            // SAFETY: the block owns the pages, and unmaps them from the GPUs first.
            _ => self.on_devices(only_on, |vm| unsafe {
                vm.import_host(pages.start(), mapping)
            }),
        }
    }

    fn allocate(
        &self,
        device: DeviceIndex,
        domain: Domain,
        mapping: Mapping,
        mut view: Option<&mut HostPages>,
    ) -> os::Result<Objects> {
        self.on_devices(Some(device), |vm| vm.allocate(domain, mapping, view.take()))
    }

    /// Makes an object on one device, or on all.
    pub fn on_devices(
        &self,
        only_on: Option<DeviceIndex>,
        mut make: impl FnMut(&dyn Vm) -> os::Result<Box<dyn BufferObject>>,
    ) -> os::Result<Objects> {
        let object = |device| {
            let is_wanted = only_on.is_none_or(|only| only == device);
            is_wanted.then(|| make(&*self.vms[device])).transpose()
        };
        self.vms.indices().map(object).collect()
    }

    pub fn finish(
        &self,
        heap: Heap,
        mapping: Mapping,
        view: HostView,
        holdings: Holdings,
    ) -> Block {
        Block {
            address: mapping.address,
            size: mapping.size as usize,
            heap,
            gpu_writes: mapping.access.contains(Access::WRITE),
            is_coherent: mapping.access.contains(Access::COHERENT),
            listing: Listing::Always,
            trace_id: OnceLock::new(),
            reclaimer: (!matches!(view, HostView::Imported(..))).then(|| self.reclaimer.clone()),
            view,
            holdings,
            view_pins: Mutex::default(),
            movable: None,
            vram_of: None,
            announcement: None,
            recycler: None,
        }
    }

    /// Host memory only, mapped on no GPU.
    #[cfg(test)]
    pub fn without_gpus(isolates: bool) -> Self {
        static NONE: Budget = Budget::new(0, 0);
        Self::new(PerDevice::default(), false, &NONE, isolates)
    }
}

/// The GPU whose VRAM the kind gets.
fn first_user(kind: MemoryKind) -> DeviceIndex {
    kind.owner().unwrap_or(DeviceIndex::FIRST)
}

pub(super) fn warn_of_spill() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        log::warn!("VRAM is full: new memory goes to system memory, where kernels run much slower");
    });
}

type Objects = PerDevice<Option<Box<dyn BufferObject>>>;
