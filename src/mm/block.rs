//! Memory that the kernel knows as one object on each GPU. Whoever holds it keeps it mapped.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::foreign::Announcement;
use super::movable::Movable;
use super::reclaim::{Holdings, Reclaimer};
use super::{DeviceIndex, Error, Heap, Result};
use crate::hw::{BoHandle, GpuAddress, LARGE_FRAGMENT, Vm};
use crate::os::sync::Mutex;
use crate::os::{self, Guards, HostPages, Place};

/// How the CPU's view of a block relates to the memory that GPUs use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// They are the same memory.
    Shared,
    /// The view is a shadow copy, which is valid only where it is mapped.
    WhileMapped,
    /// The view is the application's memory, and GPUs have a copy that no kernel writes.
    Always,
}

pub(super) enum HostView {
    None,
    /// The block's own pages, which are in its holdings.
    Own(Validity),
    /// A shadow copy whose pages are made for the first map. Most buffers never need them.
    OnDemand(OnceLock<HostPages>),
    /// The application's pages, from this address on.
    Imported(usize, Validity),
}

/// When a submission that uses a block must list it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Listing {
    Always,
    /// Only once its context has had to leave KFD for the render node.
    AfterKfd,
    /// It is a per-VM buffer object of the render node.
    Never,
}

/// Takes what is left of a block that has been freed.
type Recycler = Box<dyn FnOnce(Block) + Send + Sync>;

pub struct Block {
    /// The same on every GPU.
    pub address: GpuAddress,
    pub size: usize,
    pub heap: Heap,
    /// False if a GPU's write to it faults, or would dirty pages that are only to be read.
    pub gpu_writes: bool,
    /// The host and a running kernel see each other's writes to it, if the GPU has host atomics.
    pub is_coherent: bool,
    pub(super) listing: Listing,
    /// The number by which a trace knows it.
    pub trace_id: OnceLock<u64>,
    pub(super) view: HostView,
    pub(super) holdings: Holdings,
    /// Parts of its shadow copy that the GPUs have been given.
    pub(super) view_pins: Mutex<Vec<Arc<Block>>>,
    pub(super) movable: Option<Arc<Movable>>,
    /// The GPU whose VRAM it is in, if it is isolated.
    pub(super) vram_of: Option<Arc<dyn Vm>>,
    pub(super) announcement: Option<Announcement>,
    /// Present if it is worth keeping once it has been freed.
    pub(super) recycler: Option<Recycler>,
    /// `None` if the holdings must go at once, because the application is about to free the pages.
    pub(super) reclaimer: Option<Arc<Reclaimer>>,
}

impl Block {
    /// `None` if the CPU cannot see it at all.
    pub fn validity(&self) -> Option<Validity> {
        match self.view {
            HostView::None => None,
            HostView::OnDemand(_) => Some(Validity::WhileMapped),
            HostView::Own(validity) | HostView::Imported(_, validity) => Some(validity),
        }
    }

    /// For a movable block, the answer holds only while a command keeps it from moving.
    #[inline]
    pub fn is_in_vram(&self) -> bool {
        self.heap == Heap::Vram || self.movable.as_ref().is_some_and(|it| it.is_on_card())
    }

    /// Whether the host's view is the application's memory, which it can take away.
    pub fn is_imported(&self) -> bool {
        matches!(self.view, HostView::Imported(..))
    }

    /// Where the host's view starts, if it has one by now.
    pub fn host_address(&self) -> Option<usize> {
        match self.view {
            HostView::Imported(address, _) => Some(address),
            _ => self.own_pages().map(HostPages::start),
        }
    }

    pub(super) fn host_range(&self) -> Option<Range<usize>> {
        self.host_address().map(|start| start..start + self.size)
    }

    /// Where the CPU reaches its VRAM through the PCI BAR, if it can. An isolated block may have
    /// system memory there.
    pub(super) fn aperture_address(&self) -> Option<usize> {
        if let Some(movable) = &self.movable {
            return movable.cpu_address();
        }
        let Holdings {
            aperture,
            objects,
            backing,
            ..
        } = &self.holdings;
        if let Some(pages) = backing {
            return Some(pages.start());
        }
        if self.heap != Heap::Vram || aperture.get().is_none() && os::mappings_are_scarce() {
            return None;
        }
        let open = || objects.iter().flatten().next()?.open_aperture();
        aperture.get_or_init(open).as_ref().map(HostPages::start)
    }

    /// Lets Linux take back the pages of its shadow copy at these offsets.
    ///
    /// # Safety
    /// Their content must no longer be needed.
    pub(super) unsafe fn discard_view(&self, offsets: Range<usize>) {
        let Some(pages) = self.own_pages() else {
            return;
        };
        // A change to a pinned page would wait for the GPU, or stop its queues.
        let (start, end) = (pages.start() + offsets.start, pages.start() + offsets.end);
        let is_apart = |pinned: Range<usize>| pinned.end <= start || end <= pinned.start;
        (self.view_pins.lock()).retain(|pin| pin.host_range().is_some_and(is_apart));
        // SAFETY: the caller's promise.
        unsafe { pages.discard(offsets) };
    }

    pub(super) fn own_pages(&self) -> Option<&HostPages> {
        match &self.view {
            HostView::Own(_) => self.holdings.pages.as_ref(),
            HostView::OnDemand(pages) => pages.get(),
            HostView::None | HostView::Imported(..) => None,
        }
    }

    /// Gives a view that is made on demand its pages.
    pub fn prepare_view(&self) -> Result<()> {
        if let HostView::OnDemand(slot) = &self.view
            && slot.get().is_none()
        {
            // Huge pages are quicker to fault in, and to walk for a pin.
            let alignment = if self.size < LARGE_FRAGMENT {
                1
            } else {
                LARGE_FRAGMENT
            };
            let pages = HostPages::sparse(Place::Anywhere, self.size, alignment, Guards::Open);
            // Another thread may have been first.
            let _ = slot.set(pages.map_err(|_| Error::HostMemory(self.size))?);
        }
        Ok(())
    }

    /// Adds what a submission on the device must list for it.
    pub fn list_in(&self, device: DeviceIndex, list: &mut Vec<BoHandle>) {
        if let Some(object) = &self.holdings.objects[device]
            && self.listing != Listing::Never
        {
            object.list_in(list);
        }
    }

    /// What listing it takes of the system memory that a GPU can have mapped at once.
    pub fn system_bytes(&self) -> u64 {
        match self.heap {
            _ if self.listing == Listing::Never => 0,
            Heap::Gtt | Heap::Userptr | Heap::Movable => self.size as u64,
            Heap::Vram | Heap::SystemSvm => 0,
        }
    }

    /// Takes the block out of a device's page tables, or puts it back. Calls must alternate.
    pub fn set_mapped(&self, device: DeviceIndex, mapped: bool) -> os::Result<()> {
        let object = self.holdings.objects[device].as_ref();
        object.map_or(Ok(()), |object| object.set_mapped(mapped))
    }

    /// Its GPU addresses, with the unused ones around them that nothing else can have.
    pub fn surroundings(&self) -> Range<u64> {
        match (&self.holdings.addresses, &self.holdings.pages) {
            (Some(reservation), _) => reservation.range(),
            (None, Some(it)) => it.surroundings().start as u64..it.surroundings().end as u64,
            (None, None) => self.address.0..self.address.0 + self.size as u64,
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.view_pins.get_mut().clear();
        if let Some(recycler) = self.recycler.take().filter(|_| !self.is_imported()) {
            return recycler(Self {
                trace_id: OnceLock::new(),
                view: mem::replace(&mut self.view, HostView::None),
                holdings: mem::take(&mut self.holdings),
                view_pins: Mutex::default(),
                announcement: self.announcement.take(),
                movable: None,
                vram_of: None,
                recycler: None,
                reclaimer: self.reclaimer.take(),
                ..*self
            });
        }
        (self.announcement, self.movable) = (None, None);
        if let Some(reclaimer) = &self.reclaimer {
            reclaimer.reclaim(mem::take(&mut self.holdings));
        }
    }
}
