//! An OpenCL context's share of a GPU's KFD address space.

use std::ops::Range;
use std::sync::Arc;

use super::attachment::Attachment;
use super::memory::{self, Object};
use super::process::{Process, Refusal};
use super::queue::UserQueue;
use super::{TopologyNode, uapi};
use crate::hw::amdgpu::drm::VramWatch;
use crate::hw::amdgpu::drm::uapi::INFO_TIMESTAMP;
use crate::hw::amdgpu::queue_pool::QueuePool;
use crate::hw::{
    Access, Backend, BufferObject, DeviceLost, Domain, Gpu, HwQueue, Mapping, Prefetch, Userptr,
    Vm, VmCaps, Xnack,
};
use crate::os::{HostPages, Result};

pub struct KfdVm {
    attachment: Arc<Attachment>,
    caps: VmCaps,
    uncached: Access,
    queues: QueuePool<UserQueue>,
    pub vram: VramWatch,
    _process: Arc<Process>,
}

impl KfdVm {
    pub fn attach(
        process: &Arc<Process>,
        gpu: &Gpu,
        topology: TopologyNode,
        system_svm: bool,
    ) -> std::result::Result<Self, Refusal> {
        let (attachment, xnack) = process.attach(gpu, topology, system_svm)?;
        let (family, cpu_writes_vram) = (gpu.chip.family, attachment.device.hdp.is_some());
        // Without XNACK only a prefetch moves pages. Linux maps them uncached, so each atomic on them
        // must be able to cross the link.
        let can_prefetch =
            topology.has_svm && gpu.host_atomics && !gpu.integrated && !process.is_secondary;
        Ok(Self {
            vram: VramWatch::begin(&attachment.device.node, Some(gpu.node.clone()))?,
            attachment,
            caps: VmCaps {
                backend: Backend::Kfd,
                // KFD's aperture is the lower half, and its SVM ranges must overlap no mapping.
                driver_addresses: None,
                xnack: (family.xnack != Xnack::Never).then_some(xnack),
                system_svm,
                migrates_pages: system_svm || can_prefetch,
                userptr: match process.is_secondary {
                    true => Userptr::Absent,
                    false => Userptr::Costly,
                },
                // It faults writable pages in for writing, whatever the GPU is to do with them.
                shares_faults: false,
                imports_read_only: false,
                cpu_writes_vram,
                has_aperture: cpu_writes_vram,
                unmap_waits_for_jobs: false,
            },
            uncached: gpu.uncached_accesses(),
            queues: QueuePool::default(),
            _process: process.clone(),
        })
    }

    pub fn check_not_stopped(&self) -> std::result::Result<(), DeviceLost> {
        self.attachment.check_not_stopped()
    }

    /// Unlike `check_not_stopped`, this also finds what has happened while no queue was waiting.
    pub fn is_healthy(&self) -> bool {
        self.attachment.check_plugged_in().is_ok()
            && self.attachment.check_for_exception().is_ok()
            && self.check_not_stopped().is_ok()
    }

    pub fn allocate_object(
        &self,
        domain: Domain,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Object> {
        let (device, flags) = (&self.attachment.device, self.flags(mapping.access));
        let allocate = |heap| Object::allocate(device, mapping.address, mapping.size, heap | flags);
        let (gtt, vram) = (
            uapi::IOC_ALLOC_MEM_FLAGS_GTT,
            uapi::IOC_ALLOC_MEM_FLAGS_VRAM,
        );
        let object = match domain {
            Domain::Gtt => allocate(gtt),
            // The render node falls back like this by itself.
            Domain::VisibleVram => allocate(vram).or_else(|_| allocate(gtt)),
            Domain::Vram => allocate(vram),
        }?;
        if let Some(view) = view {
            object.map_for_cpu(view)?;
        }
        Ok(object)
    }

    /// # Safety
    /// As for [`Vm::import_host`].
    pub unsafe fn import_object(&self, host_address: usize, mapping: Mapping) -> Result<Object> {
        let request = uapi::Allocate {
            va_addr: mapping.address.0,
            size: mapping.size,
            mmap_offset: host_address as u64,
            flags: uapi::IOC_ALLOC_MEM_FLAGS_USERPTR | self.flags(mapping.access),
            ..Default::default()
        };
        // SAFETY: the caller gives these pages to the GPU.
        unsafe { Object::new(&self.attachment.device, request) }
    }

    /// Each attribute is a type and a value.
    fn set_attributes(&self, pages: Range<u64>, attributes: [[u32; 2]; 2]) -> Result<()> {
        let request = uapi::SvmWithAttributes {
            request: uapi::Svm {
                start_addr: pages.start,
                size: pages.end - pages.start,
                op: uapi::IOCTL_SVM_OP_SET_ATTR,
                nattr: attributes.len() as u32,
            },
            attributes,
        };
        self.attachment.device.kfd.call(request).map(drop)
    }

    /// The attribute that takes pages there.
    fn move_to(&self, to: Prefetch) -> [u32; 2] {
        let location = match to {
            // Setting flags is what makes the kernel map the range now (svm_range_apply_attrs).
            Prefetch::InPlace => {
                return [
                    uapi::IOCTL_SVM_ATTR_SET_FLAGS,
                    uapi::IOCTL_SVM_FLAG_COHERENT,
                ];
            }
            Prefetch::ToDevice => self.attachment.device.topology.gpu_id,
            Prefetch::ToHost => uapi::IOCTL_SVM_LOCATION_SYSMEM,
        };
        [uapi::IOCTL_SVM_ATTR_PREFETCH_LOC, location]
    }

    fn flags(&self, access: Access) -> u32 {
        let flag = |wanted, flag| u32::from(access.intersects(wanted)) * flag;
        flag(Access::WRITE, uapi::IOC_ALLOC_MEM_FLAGS_WRITABLE)
            | flag(Access::EXECUTE, uapi::IOC_ALLOC_MEM_FLAGS_EXECUTABLE)
            | flag(self.uncached, memory::UNCACHED)
    }
}

impl Vm for KfdVm {
    fn caps(&self) -> &VmCaps {
        &self.caps
    }

    fn allocate(
        &self,
        domain: Domain,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>> {
        Ok(Box::new(self.allocate_object(domain, mapping, view)?))
    }

    unsafe fn import_host(
        &self,
        host_address: usize,
        mapping: Mapping,
    ) -> Result<Box<dyn BufferObject>> {
        // SAFETY: the caller's promise.
        let object = unsafe { self.import_object(host_address, mapping) }?;
        Ok(Box::new(object))
    }

    fn prefetch(&self, pages: Range<u64>, prefetch: Prefetch) -> Result<()> {
        if !self.caps.system_svm {
            return Ok(());
        }
        let access = match prefetch {
            Prefetch::ToDevice => uapi::IOCTL_SVM_ATTR_ACCESS,
            Prefetch::InPlace | Prefetch::ToHost => uapi::IOCTL_SVM_ATTR_ACCESS_IN_PLACE,
        };
        let gpu = self.attachment.device.topology.gpu_id;
        self.set_attributes(pages, [[access, gpu], self.move_to(prefetch)])
    }

    fn migrate(&self, pages: Range<u64>, to: Prefetch) -> Result<()> {
        let access = [
            uapi::IOCTL_SVM_ATTR_ACCESS,
            self.attachment.device.topology.gpu_id,
        ];
        self.set_attributes(pages, [access, self.move_to(to)])
    }

    fn create_queue(&self) -> Result<Box<dyn HwQueue>> {
        let make = || UserQueue::new(self.attachment.clone());
        Ok(Box::new(self.queues.lease(make)?))
    }

    fn is_unplugged(&self) -> bool {
        self.attachment.check_plugged_in().is_err()
    }

    fn check_vram(&self) -> std::result::Result<(), DeviceLost> {
        self.vram.check()
    }

    fn clock(&self) -> Result<u64> {
        self.attachment.device.node.info(INFO_TIMESTAMP)
    }
}
