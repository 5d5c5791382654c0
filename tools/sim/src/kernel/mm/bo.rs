//! Buffer objects (BOs): the kernel's unit of GPU memory. A BO is VRAM, system memory that the kernel
//! owns (GTT), or pages of the application's own (a userptr).

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::pages::Pages;
use super::residency::{Seat, Wish};
use crate::cost::Work;
use crate::journal;
use crate::kernel::device::Device;
use crate::kernel::drm::uapi::*;
use crate::kernel::{PAGE, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Gtt,
    Vram,
    Userptr { address: u64, flags: u32 },
}

pub struct Bo {
    device: &'static Device,
    /// Unique in the process, where a handle is reused.
    pub id: u64,
    pub handle: u32,
    pub size: u64,
    pub placement: Placement,
    /// The domains and flags of GEM_CREATE.
    pub domains: u64,
    pub flags: u64,
    pub mmap_offset: u64,
    /// Whether KFD made it, and so keeps it resident for the user queues.
    pub kfd: bool,
    /// Set while a userptr of KFD's has no pages.
    pub pages_lost: AtomicBool,
    /// For a BO that was imported from a dma-buf, the one whose memory it has.
    pub exporter: Option<Arc<Bo>>,
    /// Set at its first export, to whether the dma-buf can be mapped for writing.
    pub exported_writable: OnceLock<bool>,
    /// What GEM_METADATA keeps.
    pub metadata: Mutex<Option<Box<Metadata>>>,
    seat: Arc<Seat>,
    /// Whether the BO counts against its heap. A userptr does from its first validation.
    placed: AtomicBool,
    /// Whether a VRAM BO is where the CPU can reach it.
    in_view: AtomicBool,
    /// Whether the CPU has had a mapping that it can use.
    pub used_by_cpu: AtomicBool,
}

impl Bo {
    pub fn new(
        device: &'static Device,
        id: u64,
        handle: u32,
        placement: Placement,
        request: &GemCreate,
    ) -> Self {
        device.bos.fetch_add(1, Ordering::Relaxed);
        Self {
            device,
            id,
            handle,
            size: request.bo_size,
            placement,
            domains: request.domains,
            flags: request.domain_flags,
            mmap_offset: (device.mmap_offsets).fetch_add(request.bo_size, Ordering::Relaxed),
            kfd: false,
            pages_lost: AtomicBool::new(false),
            exporter: None,
            exported_writable: OnceLock::new(),
            metadata: Mutex::default(),
            seat: Arc::new(Seat {
                size: request.bo_size,
                pages: OnceLock::new(),
                in_vram: false.into(),
                kfd_holds: 0.into(),
                discardable: request.domain_flags & GEM_CREATE_DISCARDABLE != 0,
            }),
            placed: AtomicBool::new(false),
            in_view: AtomicBool::new(false),
            used_by_cpu: AtomicBool::new(false),
        }
    }

    /// On the exporter's own GPU this is the same BO under another handle (amdgpu_gem_prime_import).
    /// On another it is a GTT BO that shares the pages, which the exporter must already have, and
    /// few of the flags (amdgpu_dma_buf_create_obj).
    pub fn import(device: &'static Device, id: u64, handle: u32, exporter: &Arc<Self>) -> Self {
        let same_gpu = exporter.is_on(device);
        let (placement, domains, inherited) = match same_gpu {
            true => (exporter.placement, exporter.domains, !0),
            false => (
                Placement::Gtt,
                GEM_DOMAIN_GTT,
                GEM_CREATE_COHERENCE | GEM_CREATE_CPU_GTT_USWC,
            ),
        };
        let request = GemCreate {
            bo_size: exporter.size,
            alignment: 0,
            domains,
            domain_flags: exporter.flags & inherited,
        };
        let mut bo = Self::new(device, id, handle, placement, &request);
        if same_gpu {
            (bo.seat, bo.placed) = (exporter.seat.clone(), true.into());
        } else if let Some(pages) = exporter.seat.pages.get() {
            bo.seat.pages.get_or_init(|| pages.clone());
        }
        bo.exporter = Some(exporter.clone());
        bo
    }

    /// The number of the BO whose memory this is.
    pub fn memory_id(&self) -> u64 {
        self.exporter
            .as_ref()
            .map_or(self.id, |exporter| exporter.id)
    }

    pub fn is_shared(&self) -> bool {
        self.exporter.is_some() || self.exported_writable.get().is_some()
    }

    /// KFD has freed the allocation, though a dma-buf or a CPU mapping may still keep the BO.
    pub fn remove_eviction_fence(&self) {
        self.seat.kfd_holds.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn has_eviction_fence(&self) -> bool {
        self.seat.stays()
    }

    /// For an import into KFD.
    pub fn kept_by_kfd(mut self) -> Self {
        self.kfd = true;
        self.seat.kfd_holds.fetch_add(1, Ordering::Relaxed);
        self
    }

    /// `registers` are the pages of a BO that stands for doorbells or registers.
    pub fn owned_by_kfd(mut self, registers: Option<Arc<Pages>>) -> Self {
        self.kfd = true;
        self.seat = Arc::new(Seat {
            size: self.size,
            pages: registers.map_or_else(OnceLock::new, OnceLock::from),
            in_vram: false.into(),
            kfd_holds: 1.into(),
            discardable: false,
        });
        self
    }

    pub fn is_gtt(&self) -> bool {
        self.placement == Placement::Gtt
    }

    /// Where it is now, whatever it asked for.
    pub fn in_vram(&self) -> bool {
        self.seat.in_vram.load(Ordering::Relaxed)
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn is_on(&self, device: &Device) -> bool {
        std::ptr::eq(self.device, device)
    }

    pub fn always_valid(&self) -> bool {
        self.flags & GEM_CREATE_VM_ALWAYS_VALID != 0
    }

    /// The host range and flags of a userptr.
    pub fn userptr(&self) -> Option<(Range<u64>, u32)> {
        match self.placement {
            Placement::Userptr { address, flags } => Some((address..address + self.size, flags)),
            _ => None,
        }
    }

    pub fn read_only(&self) -> bool {
        self.userptr()
            .is_some_and(|(_, flags)| flags & GEM_USERPTR_READONLY != 0)
    }

    /// Another GPU is about to use this BO's memory (amdgpu_dma_buf_map).
    fn serve_peer(&self) {
        if self.device.config.p2p && self.in_vram() {
            self.enter_view();
        } else if !self.has_eviction_fence() {
            self.device.move_to_gtt(self.id);
        }
    }

    pub fn place(&self) {
        if let Some(exporter) = self.exporter.as_ref().filter(|it| !it.is_on(self.device)) {
            exporter.serve_peer();
        }
        if !self.placed.swap(true, Ordering::Relaxed) {
            let wish = match self.placement {
                Placement::Vram if self.domains & GEM_DOMAIN_GTT != 0 => Wish::VramIfFree,
                Placement::Vram => Wish::Vram,
                _ => Wish::Gtt,
            };
            self.device.seat(self.id, self.seat.clone(), wish);
            self.charge_new_memory();
            let (visible, vram) = (self.device.visible_vram.size, self.device.vram.size);
            // The flag is dropped if it cannot be met (amdgpu_gem_create_ioctl).
            let asked = self.flags & GEM_CREATE_CPU_ACCESS_REQUIRED != 0 && self.size < visible;
            if self.in_vram() && (asked || visible == vram) {
                self.enter_view();
            }
        }
    }

    /// GEM_CREATE clears VRAM before its first use (amdgpu_gem_create_ioctl). KFD wipes it after the
    /// last, which no one waits for (amdgpu_amdkfd_gpuvm_alloc_memory_of_gpu).
    fn charge_new_memory(&self) {
        let cost = &self.device.stats.cost;
        match self.placement {
            _ if self.exporter.is_some() => {}
            Placement::Gtt => cost.charge(Work::NewSystemPages, self.size / PAGE),
            Placement::Vram if !self.kfd => cost.charge(Work::VramBytesCleared, self.size),
            _ => {}
        }
    }

    /// Whether the BO was out of view until now.
    fn enter_view(&self) -> bool {
        let entered = !self.in_view.swap(true, Ordering::Relaxed);
        if entered {
            self.device
                .visible_vram
                .demand
                .fetch_add(self.size, Ordering::Relaxed);
        }
        entered
    }

    /// Whether the CPU can reach the BO, after a move to visible VRAM or GTT if it needs one
    /// (amdgpu_bo_fault_reserve_notify).
    pub fn bring_into_view(&self) -> bool {
        let device = self.device;
        if self.size >= device.visible_vram.size.max(device.gtt.size) {
            return false;
        }
        if self.in_vram() && self.device.config.small_bar && self.enter_view() {
            device.cpu_faults.next();
            device.bytes_moved.fetch_add(self.size, Ordering::Relaxed);
        }
        true
    }

    /// Where the BO's first byte is in this process.
    pub fn host_address(&self) -> Result<u64> {
        match self.placement {
            Placement::Userptr { address, .. } => Ok(address),
            _ => Ok(self.pages()?.address),
        }
    }

    /// For a BO that is no userptr.
    pub fn pages(&self) -> Result<&Arc<Pages>> {
        Pages::in_cell(&self.seat.pages, self.size)
    }

    pub fn describe(&self) -> journal::Bo {
        journal::Bo {
            handle: self.handle,
            size: self.size,
            userptr: self.userptr().map(|(range, _)| range.start),
            domain: match self.placement {
                Placement::Userptr { .. } => "userptr",
                _ if self.in_vram() => "vram",
                _ => "gtt",
            },
        }
    }
}

impl Drop for Bo {
    fn drop(&mut self) {
        self.device.bos.fetch_sub(1, Ordering::Relaxed);
        self.device.unseat(self.id);
        if *self.in_view.get_mut() {
            self.device
                .visible_vram
                .demand
                .fetch_sub(self.size, Ordering::Relaxed);
        }
    }
}
