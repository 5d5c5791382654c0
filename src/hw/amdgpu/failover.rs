//! An address space on KFD's primary context that moves to the render node after a fault.
//!
//! One page fault stops the queues of every OpenCL context that shares the primary context, for as
//! long as the process lives. Their memory is unharmed, though. So this wrapper keeps a table of
//! what its context has mapped, and can map the same memory at the same addresses on a render node.
//! System SVM cannot come along.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use iset::IntervalMap;
use nix::errno::Errno;

use super::drm::DrmVm;
use super::kfd::{KfdVm, Object};
use crate::hw::{
    Access, BoHandle, BufferObject, DeviceLost, Domain, Gpu, GpuAddress, HwQueue, Mapping,
    Prefetch, Userptr, Vm, VmCaps,
};
use crate::os::sync::Mutex;
use crate::os::{Error, HostPages, Result};

pub struct FailoverVm {
    gpu: Arc<Gpu>,
    kfd: KfdVm,
    caps_before: VmCaps,
    caps_after: VmCaps,
    exports_memory: bool,
    is_abandoned: AtomicBool,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Set once, under the table's lock, when the memory has moved or has failed to.
    drm: OnceLock<Result<DrmVm>>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<u64, Entry>,
    next_id: u64,
}

struct Entry {
    mapping: Mapping,
    is_mapped: bool,
    backing: Backing,
}

enum Backing {
    Allocated(Object),
    /// The process's pages from this address on.
    Imported(Object, usize),
    /// The process's pages, which system SVM reaches with no object.
    Shared,
    /// Ranges that were shared may overlap, and then have objects in common.
    Moved(Vec<Arc<dyn BufferObject>>),
}

impl FailoverVm {
    pub fn new(gpu: Arc<Gpu>, kfd: KfdVm, exports_memory: bool) -> Self {
        Self {
            caps_before: VmCaps {
                // Otherwise GTT would have to be copied while the host may be writing it.
                userptr: match exports_memory {
                    true => kfd.caps().userptr,
                    false => Userptr::Required,
                },
                // A copy would leave the CPU's view behind.
                cpu_writes_vram: exports_memory && kfd.caps().cpu_writes_vram,
                has_aperture: exports_memory && kfd.caps().has_aperture,
                shares_faults: true,
                ..kfd.caps().clone()
            },
            caps_after: VmCaps {
                has_aperture: gpu.has_large_bar,
                ..DrmVm::LOWER_HALF_CAPS
            },
            gpu,
            kfd,
            exports_memory,
            is_abandoned: AtomicBool::new(false),
            shared: Arc::default(),
        }
    }

    /// Whether KFD has stopped, and for a reason that has left the GPU and its memory whole.
    fn must_move(&self) -> bool {
        (self.kfd.check_not_stopped()).is_err_and(DeviceLost::is_a_kernels_mistake)
            && self.gpu.no_compute_ring.is_none()
            && !self.is_abandoned.load(Ordering::Relaxed)
    }

    /// The render node, with all memory moved there, if KFD has had to be left.
    fn successor(&self) -> Result<Option<&DrmVm>> {
        if self.shared.drm.get().is_none() && self.must_move() {
            let mut table = self.shared.table.lock();
            self.shared.drm.get_or_init(|| self.move_all(&mut table));
        }
        let drm = self.shared.drm.get().map(Result::as_ref);
        drm.transpose().map_err(|error| *error)
    }

    /// Makes an object on whichever back end is in use.
    fn add(
        &self,
        mapping: Mapping,
        make: impl FnOnce(Option<&DrmVm>) -> Result<Made>,
    ) -> Result<Box<dyn BufferObject>> {
        self.successor()?;
        // Under the lock, so that no object is made on KFD after the move.
        let mut table = self.shared.table.lock();
        let drm = self.shared.drm.get().and_then(|drm| drm.as_ref().ok());
        let backing = match make(drm)? {
            Made::OnRenderNode(object) => return Ok(object),
            Made::OnKfd(backing) => backing,
        };
        table.next_id += 1;
        let (id, is_mapped) = (table.next_id, true);
        let entry = Entry {
            mapping,
            is_mapped,
            backing,
        };
        table.entries.insert(id, entry);
        let shared = self.shared.clone();
        Ok(Box::new(Movable {
            shared,
            id,
            is_exported: self.exports_memory,
        }))
    }

    fn move_all(&self, table: &mut Table) -> Result<DrmVm> {
        let drm = DrmVm::open(&self.gpu)?;
        if drm.vram.losses != self.kfd.vram.losses {
            let (request, errno) = ("moving memory that a reset has cleared", Errno::ECANCELED);
            return Err(Error { request, errno });
        }
        let shared = import_shared_pages(&drm, table)?;
        for entry in table.entries.values_mut() {
            let mapping = entry.mapping;
            let objects = match &entry.backing {
                Backing::Allocated(object) if self.exports_memory => {
                    vec![
                        drm.import_dma_buf(object.export()?.as_fd(), mapping)?
                            .into(),
                    ]
                }
                Backing::Allocated(object) => vec![copy(object, &drm, mapping)?.into()],
                &Backing::Imported(_, host_address) => {
                    // SAFETY: the promise that was given for the KFD object still holds.
                    vec![unsafe { drm.import_host(host_address, mapping) }?.into()]
                }
                Backing::Shared => shared.values(pages_of(mapping)).cloned().collect(),
                Backing::Moved(_) => continue,
            };
            let is_hidden = !entry.is_mapped;
            entry.backing = Backing::Moved(objects);
            if is_hidden {
                entry.set_mapped(false)?;
            }
        }
        log::warn!(
            "a fault has stopped KFD for this process: a context moves to the render node {}, \
             and has no fine-grain system SVM from now on",
            self.gpu.node.display()
        );
        self.gpu.warn_if_faults_are_missed();
        Ok(drm)
    }
}

enum Made {
    OnKfd(Backing),
    OnRenderNode(Box<dyn BufferObject>),
}

fn pages_of(mapping: Mapping) -> Range<u64> {
    mapping.address.0..mapping.address.0 + mapping.size
}

/// Mappings on the render node may not overlap, so the ranges are cut wherever one begins or ends.
fn import_shared_pages(
    drm: &DrmVm,
    table: &Table,
) -> Result<IntervalMap<u64, Arc<dyn BufferObject>>> {
    let (mut ranges, mut cuts) = (IntervalMap::new(), BTreeSet::new());
    let entries = table.entries.values();
    for Entry { mapping, .. } in entries.filter(|it| matches!(it.backing, Backing::Shared)) {
        let pages = pages_of(*mapping);
        cuts.extend([pages.start, pages.end]);
        ranges.force_insert(pages, mapping.access);
    }
    let mut objects = IntervalMap::new();
    for (&start, &end) in cuts.iter().zip(cuts.iter().skip(1)) {
        let Some(access) = ranges.values(start..end).copied().reduce(Access::union) else {
            continue;
        };
        let mapping = Mapping {
            address: GpuAddress(start),
            size: end - start,
            access,
        };
        // SAFETY: the promise that was given for each shared range still holds.
        objects.insert(start..end, unsafe { drm.share_host(mapping) }?.into());
    }
    Ok(objects)
}

/// For video memory, which nothing else touches now that the queues have stopped. The CPU reads it
/// slowly, but Linux before 6.4 offers no other way out of KFD.
fn copy(object: &Object, drm: &DrmVm, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
    let size = mapping.size as usize;
    let (mut from, mut to) = (HostPages::reserve(size, 1)?, HostPages::reserve(size, 1)?);
    object.map_for_cpu(&mut from)?;
    let copy = drm.allocate(Domain::VisibleVram, mapping, Some(&mut to))?;
    let [source, target] = [&from, &to].map(|it| ptr::with_exposed_provenance_mut(it.start()));
    // SAFETY: both mappings are this function's own, and that large.
    unsafe { ptr::copy_nonoverlapping::<u8>(source, target, size) };
    Ok(copy)
}

impl Vm for FailoverVm {
    fn caps(&self) -> &VmCaps {
        match self.shared.drm.get().is_some() || self.must_move() {
            true => &self.caps_after,
            false => &self.caps_before,
        }
    }

    fn allocate(
        &self,
        domain: Domain,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>> {
        self.add(mapping, |drm| match drm {
            Some(drm) => drm.allocate(domain, mapping, view).map(Made::OnRenderNode),
            None => {
                let object = self.kfd.allocate_object(domain, mapping, view)?;
                Ok(Made::OnKfd(Backing::Allocated(object)))
            }
        })
    }

    unsafe fn import_host(&self, host: usize, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
        self.add(mapping, |drm| match drm {
            // SAFETY: the caller's promise.
            Some(drm) => unsafe { drm.import_host(host, mapping) }.map(Made::OnRenderNode),
            None => {
                // SAFETY: likewise.
                let object = unsafe { self.kfd.import_object(host, mapping) }?;
                Ok(Made::OnKfd(Backing::Imported(object, host)))
            }
        })
    }

    unsafe fn share_host(&self, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
        self.add(mapping, |drm| match drm {
            // SAFETY: the caller's promise.
            Some(drm) => unsafe { drm.share_host(mapping) }.map(Made::OnRenderNode),
            None => Ok(Made::OnKfd(Backing::Shared)),
        })
    }

    fn prefetch(&self, pages: Range<u64>, prefetch: Prefetch) -> Result<()> {
        match self.must_move() {
            true => Ok(()),
            false => self.kfd.prefetch(pages, prefetch),
        }
    }

    fn migrate(&self, pages: Range<u64>, to: Prefetch) -> Result<()> {
        match self.must_move() {
            true => Ok(()),
            false => self.kfd.migrate(pages, to),
        }
    }

    fn create_queue(&self) -> Result<Box<dyn HwQueue>> {
        match self.successor()? {
            Some(drm) => drm.create_queue(),
            None => self.kfd.create_queue(),
        }
    }

    fn recover(&self, loss: DeviceLost) -> std::result::Result<(), DeviceLost> {
        self.successor()?.map(drop).ok_or(loss)
    }

    fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    fn is_reusable(&self) -> bool {
        !self.is_abandoned.load(Ordering::Relaxed) && self.kfd.is_healthy()
    }

    fn is_unplugged(&self) -> bool {
        self.kfd.is_unplugged()
    }

    fn check_vram(&self) -> std::result::Result<(), DeviceLost> {
        self.kfd.check_vram()
    }

    fn clock(&self) -> Result<u64> {
        self.kfd.clock()
    }
}

/// An object that was made on KFD.
struct Movable {
    shared: Arc<Shared>,
    id: u64,
    /// If not, the move makes a copy, to which no mapping of the CPU's would lead.
    is_exported: bool,
}

impl Entry {
    fn set_mapped(&self, mapped: bool) -> Result<()> {
        match &self.backing {
            Backing::Allocated(object) | Backing::Imported(object, _) => object.set_mapped(mapped),
            Backing::Shared => Ok(()),
            Backing::Moved(objects) => objects.iter().try_for_each(|it| it.set_mapped(mapped)),
        }
    }
}

impl BufferObject for Movable {
    fn list_in(&self, list: &mut Vec<BoHandle>) {
        if self.shared.drm.get().is_some()
            && let Backing::Moved(objects) = &self.shared.table.lock().entries[&self.id].backing
        {
            objects.iter().for_each(|object| object.list_in(list));
        }
    }

    fn set_mapped(&self, mapped: bool) -> Result<()> {
        let mut table = self.shared.table.lock();
        let entry = table.entries.get_mut(&self.id).expect("it has an entry");
        entry.set_mapped(mapped)?;
        entry.is_mapped = mapped;
        Ok(())
    }

    fn open_aperture(&self) -> Option<HostPages> {
        match &self.shared.table.lock().entries[&self.id].backing {
            Backing::Allocated(object) if self.is_exported => object.open_aperture(),
            _ => None,
        }
    }
}

impl Drop for Movable {
    fn drop(&mut self) {
        let _freed_after_the_lock = self.shared.table.lock().entries.remove(&self.id);
    }
}
