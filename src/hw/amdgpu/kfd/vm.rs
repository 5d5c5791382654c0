//! A context's share of a GPU's KFD address space.

use std::ops::Range;

use super::memory::{self, Object};
use super::process::{self, Refusal};
use super::ring::UserQueue;
use super::{TopologyNode, uapi};
use crate::hw::amdgpu::uapi::INFO_TIMESTAMP;
use crate::hw::{
    Abilities, Access, Backend, BufferObject, Family, Gpu, HostPages, Mapping, Placement, Prefetch,
    Result, Ring, Vm, Xnack,
};

struct KfdVm {
    access: process::Access,
    abilities: Abilities,
    family: &'static Family,
    uncached: Access,
}

pub fn attach(
    gpu: &Gpu,
    topology: TopologyNode,
    system_svm: bool,
) -> std::result::Result<Box<dyn Vm>, Refusal> {
    let access = process::access(gpu, topology, system_svm)?;
    let family = gpu.chip.family;
    Ok(Box::new(KfdVm {
        access,
        abilities: Abilities {
            backend: Backend::Kfd,
            // KFD's aperture is the lower half, and its SVM ranges must overlap no mapping.
            driver_addresses: None,
            xnack: (family.xnack != Xnack::Never).then_some(access.xnack),
            system_svm,
        },
        family,
        uncached: gpu.uncached_accesses(),
    }))
}

impl KfdVm {
    fn flags(&self, access: Access) -> u32 {
        let flag = |wanted, flag| u32::from(access.intersects(wanted)) * flag;
        flag(Access::WRITE, uapi::IOC_ALLOC_MEM_FLAGS_WRITABLE)
            | flag(Access::EXECUTE, uapi::IOC_ALLOC_MEM_FLAGS_EXECUTABLE)
            | flag(self.uncached, memory::UNCACHED)
    }
}

impl Vm for KfdVm {
    fn abilities(&self) -> &Abilities {
        &self.abilities
    }

    fn allocate(
        &self,
        placement: Placement,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>> {
        let heap = match placement {
            // KFD refuses the CPU any video memory behind a small BAR, and does not flush the
            // CPU's writes to it before a queue runs.
            Placement::System | Placement::VisibleVideo => uapi::IOC_ALLOC_MEM_FLAGS_GTT,
            Placement::Video => uapi::IOC_ALLOC_MEM_FLAGS_VRAM,
        };
        let flags = heap | self.flags(mapping.access);
        let object = Object::allocate(self.access.device, mapping.address, mapping.size, flags)?;
        if let Some(view) = view {
            object.show_in(view)?;
        }
        Ok(Box::new(object))
    }

    unsafe fn adopt(&self, host_address: usize, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
        let request = uapi::Allocate {
            va_addr: mapping.address.0,
            size: mapping.size,
            mmap_offset: host_address as u64,
            flags: uapi::IOC_ALLOC_MEM_FLAGS_USERPTR | self.flags(mapping.access),
            ..Default::default()
        };
        // SAFETY: the caller gives these pages to the GPU.
        Ok(Box::new(unsafe {
            Object::new(self.access.device, request)
        }?))
    }

    fn prefetch(&self, pages: Range<u64>, prefetch: Prefetch) -> Result<()> {
        let gpu = self.access.device.topology.gpu_id;
        let in_place = [uapi::IOCTL_SVM_ATTR_ACCESS_IN_PLACE, gpu];
        let attributes = match prefetch {
            // Setting flags is what makes the kernel map the range now (svm_range_apply_attrs).
            Prefetch::InPlace => [
                in_place,
                [
                    uapi::IOCTL_SVM_ATTR_SET_FLAGS,
                    uapi::IOCTL_SVM_FLAG_COHERENT,
                ],
            ],
            Prefetch::ToDevice => [
                [uapi::IOCTL_SVM_ATTR_ACCESS, gpu],
                [uapi::IOCTL_SVM_ATTR_PREFETCH_LOC, gpu],
            ],
            Prefetch::ToHost => [
                in_place,
                [
                    uapi::IOCTL_SVM_ATTR_PREFETCH_LOC,
                    uapi::IOCTL_SVM_LOCATION_SYSMEM,
                ],
            ],
        };
        let request = uapi::SvmWithAttributes {
            request: uapi::Svm {
                start_addr: pages.start,
                size: pages.end - pages.start,
                op: uapi::IOCTL_SVM_OP_SET_ATTR,
                nattr: attributes.len() as u32,
            },
            attributes,
        };
        self.access.device.kfd.call(request).map(drop)
    }

    fn create_ring(&self) -> Result<Box<dyn Ring>> {
        Ok(Box::new(UserQueue::new(self.access, self.family)?))
    }

    fn is_unplugged(&self) -> bool {
        self.access.check_plugged_in().is_err()
    }

    fn clock(&self) -> Result<u64> {
        self.access.device.node.info(INFO_TIMESTAMP)
    }
}
