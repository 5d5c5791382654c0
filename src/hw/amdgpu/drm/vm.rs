//! Memory on the render node: GEM objects and their GPUVM mappings.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::node::{GemHandle, Node};
use super::queue::{DrmQueue, last_fault};
use super::{VramWatch, uapi};
use crate::hw::amdgpu::queue_pool::QueuePool;
use crate::hw::{
    Access, Backend, BoHandle, BufferObject, DeviceLost, Domain, Gpu, HwQueue, Mapping, Userptr,
    Vm, VmCaps,
};
use crate::os::{HostPages, Result};

/// The amdgpu interface version that added INFO_GPUVM_FAULT, in Linux 6.7.
const MINOR_WITH_FAULT_QUERY: i32 = 55;

pub struct DrmVm {
    node: Arc<Node>,
    caps: VmCaps,
    has_fault_query: bool,
    is_abandoned: AtomicBool,
    integrated: bool,
    has_large_bar: bool,
    pub vram: VramWatch,
    /// The kinds of access that need MTYPE_UC.
    uncached: Access,
    queues: QueuePool<DrmQueue>,
}

impl DrmVm {
    pub fn open(gpu: &Gpu) -> Result<Self> {
        let node = Arc::new(Node::open(&gpu.node)?);
        let device: uapi::DeviceInfo = node.info(uapi::INFO_DEV_INFO)?;
        Ok(Self {
            vram: VramWatch::begin(&node, None)?,
            has_fault_query: Self::has_fault_query(node.version()?.1),
            node,
            caps: VmCaps {
                driver_addresses: Some(device.high_va_offset..device.high_va_max),
                has_aperture: gpu.has_large_bar,
                ..Self::LOWER_HALF_CAPS
            },
            is_abandoned: AtomicBool::new(false),
            integrated: gpu.integrated,
            has_large_bar: gpu.has_large_bar,
            uncached: gpu.uncached_accesses(),
            queues: QueuePool::default(),
        })
    }

    /// For an address space in which every GPU address is one that the process has reserved.
    pub const LOWER_HALF_CAPS: VmCaps = VmCaps {
        backend: Backend::Drm,
        driver_addresses: None,
        // It follows amdgpu.noretry, which no query reports.
        xnack: None,
        system_svm: false,
        migrates_pages: false,
        userptr: Userptr::Cheap,
        shares_faults: false,
        imports_read_only: true,
        cpu_writes_vram: true,
        has_aperture: false,
        unmap_waits_for_jobs: true,
    };

    pub fn has_fault_query(interface_minor: i32) -> bool {
        interface_minor >= MINOR_WITH_FAULT_QUERY
    }

    /// Maps memory of the same GPU that another interface has exported.
    pub fn import_dma_buf(
        &self,
        dma_buf: BorrowedFd<'_>,
        mapping: Mapping,
    ) -> Result<Box<dyn BufferObject>> {
        self.map(GemHandle::from_dma_buf(&self.node, dma_buf)?, mapping)
    }

    fn map(&self, handle: GemHandle, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
        let flag = |access, flag| u32::from(mapping.access.intersects(access)) * flag;
        let object = GemObject {
            request: uapi::GemVa {
                handle: handle.number,
                flags: uapi::VM_PAGE_READABLE
                    | flag(Access::WRITE, uapi::VM_PAGE_WRITEABLE)
                    | flag(Access::EXECUTE, uapi::VM_PAGE_EXECUTABLE)
                    | flag(self.uncached, uapi::VM_MTYPE_UC),
                va_address: mapping.address.0,
                map_size: mapping.size,
                ..Default::default()
            },
            handle,
            has_large_bar: self.has_large_bar,
        };
        object.set_mapped(true)?;
        Ok(Box::new(object))
    }
}

impl Vm for DrmVm {
    fn caps(&self) -> &VmCaps {
        &self.caps
    }

    fn allocate(
        &self,
        domain: Domain,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>> {
        // An APU's video memory may be a small part of the same RAM.
        let visible = match self.integrated {
            true => uapi::GEM_DOMAIN_VRAM | uapi::GEM_DOMAIN_GTT,
            false => uapi::GEM_DOMAIN_VRAM,
        };
        // Without this, video memory holds what another process left there.
        let cleared = uapi::GEM_CREATE_VRAM_CLEARED;
        let (domains, flags) = match domain {
            Domain::Gtt => (uapi::GEM_DOMAIN_GTT, 0),
            Domain::VisibleVram => (visible, uapi::GEM_CREATE_CPU_ACCESS_REQUIRED),
            Domain::Vram if self.has_large_bar => (uapi::GEM_DOMAIN_VRAM, cleared),
            Domain::Vram => (
                uapi::GEM_DOMAIN_VRAM,
                uapi::GEM_CREATE_NO_CPU_ACCESS | cleared,
            ),
        };
        // Such a BO shares the page directory's lock and fences, so a submission does nothing for it
        // unless it has been evicted (amdgpu_vm_validate).
        let per_vm = u64::from(mapping.access.contains(Access::UNLISTED));
        let flags = flags | (per_vm * uapi::GEM_CREATE_VM_ALWAYS_VALID);
        let handle = GemHandle::create(&self.node, mapping.size, domains, flags)?;
        if let Some(view) = view {
            handle.map_for_cpu(view)?;
        }
        self.map(handle, mapping)
    }

    unsafe fn import_host(
        &self,
        host_address: usize,
        mapping: Mapping,
    ) -> Result<Box<dyn BufferObject>> {
        // VALIDATE makes bad or missing pages fail this call, not some later submission.
        let mut flags = uapi::GEM_USERPTR_REGISTER | uapi::GEM_USERPTR_VALIDATE;
        if !mapping.access.contains(Access::WRITE) {
            flags |= uapi::GEM_USERPTR_READONLY;
        }
        let request = uapi::GemUserptr {
            addr: host_address as u64,
            size: mapping.size,
            flags,
            handle: 0,
        };
        // SAFETY: the caller gives these pages to the GPU.
        let created = unsafe { self.node.call_with_addresses(request) }?;
        self.map(GemHandle::own(&self.node, created.handle), mapping)
    }

    fn create_queue(&self) -> Result<Box<dyn HwQueue>> {
        let make = || DrmQueue::new(self.node.clone(), self.has_fault_query, self.vram.losses);
        Ok(Box::new(self.queues.lease(make)?))
    }

    fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    /// Linux keeps an address space's last fault for good, and the next context would get the blame.
    fn is_reusable(&self) -> bool {
        !self.is_abandoned.load(Ordering::Relaxed)
            && self.check_vram().is_ok()
            && (!self.has_fault_query || last_fault(&self.node).is_ok_and(|it| it.is_none()))
    }

    fn unreported_fault(&self) -> Option<DeviceLost> {
        let may_have_one = self.has_fault_query && !self.is_abandoned.load(Ordering::Relaxed);
        may_have_one.then(|| last_fault(&self.node).ok()?)?
    }

    fn is_unplugged(&self) -> bool {
        self.node.is_unplugged()
    }

    fn check_vram(&self) -> std::result::Result<(), DeviceLost> {
        self.vram.check()
    }

    fn clock(&self) -> Result<u64> {
        self.node.info(uapi::INFO_TIMESTAMP)
    }
}

/// Closing the handle also removes its mapping (amdgpu_gem_object_close).
struct GemObject {
    handle: GemHandle,
    request: uapi::GemVa,
    has_large_bar: bool,
}

impl BufferObject for GemObject {
    fn list_in(&self, list: &mut Vec<BoHandle>) {
        list.push(BoHandle(self.handle.number));
    }

    fn set_mapped(&self, mapped: bool) -> Result<()> {
        let operation = match mapped {
            true => uapi::VA_OP_MAP,
            false => uapi::VA_OP_UNMAP,
        };
        let request = uapi::GemVa {
            operation,
            ..self.request
        };
        self.handle.node.call(request).map(drop)
    }

    fn open_aperture(&self) -> Option<HostPages> {
        let size = self.has_large_bar.then_some(self.request.map_size)?;
        let mut pages = HostPages::reserve(size as usize, 1).ok()?;
        self.handle.map_for_cpu(&mut pages).ok().map(|()| pages)
    }
}
