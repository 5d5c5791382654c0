//! Memory on the render node: GEM objects and their GPUVM mappings.

use std::ops::Range;
use std::sync::Arc;

use nix::errno::Errno;

use super::node::{GemHandle, Node};
use super::render_ring::RenderRing;
use super::uapi;
use crate::hw::{
    Abilities, Access, Backend, BoHandle, BufferObject, Error, Gpu, HostPages, Mapping, Placement,
    Prefetch, Result, Ring, Vm,
};

pub struct RenderVm {
    node: Arc<Node>,
    abilities: Abilities,
    reports_faults: bool,
    integrated: bool,
    /// The count before any of its memory was made.
    video_losses: u32,
    /// The kinds of access that need MTYPE_UC.
    uncached: Access,
}

impl RenderVm {
    pub fn open(gpu: &Gpu) -> Result<Self> {
        let node = Arc::new(Node::open(&gpu.node)?);
        let device: uapi::DeviceInfo = node.info(uapi::INFO_DEV_INFO)?;
        Ok(Self {
            video_losses: node.video_losses()?,
            node,
            abilities: Abilities {
                backend: Backend::Drm,
                driver_addresses: Some(device.high_va_offset..device.high_va_max),
                // It follows amdgpu.noretry, which no query reports.
                xnack: None,
                system_svm: false,
            },
            reports_faults: gpu.reports_faults,
            integrated: gpu.integrated,
            uncached: gpu.uncached_accesses(),
        })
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
        };
        object.set_mapped(true)?;
        Ok(Box::new(object))
    }
}

impl Vm for RenderVm {
    fn abilities(&self) -> &Abilities {
        &self.abilities
    }

    fn allocate(
        &self,
        placement: Placement,
        mapping: Mapping,
        view: Option<&mut HostPages>,
    ) -> Result<Box<dyn BufferObject>> {
        // An APU's video memory is a small part of the same RAM.
        let video = match self.integrated {
            true => uapi::GEM_DOMAIN_VRAM | uapi::GEM_DOMAIN_GTT,
            false => uapi::GEM_DOMAIN_VRAM,
        };
        // Without this, video memory holds what another process left there.
        let cleared = uapi::GEM_CREATE_VRAM_CLEARED;
        let (domains, flags) = match placement {
            Placement::System => (uapi::GEM_DOMAIN_GTT, 0),
            Placement::VisibleVideo => (video, uapi::GEM_CREATE_CPU_ACCESS_REQUIRED),
            Placement::Video => (video, uapi::GEM_CREATE_NO_CPU_ACCESS | cleared),
        };
        let handle = GemHandle::create(&self.node, mapping.size, domains, flags)?;
        if let Some(view) = view {
            handle.show_in(view)?;
        }
        self.map(handle, mapping)
    }

    unsafe fn adopt(&self, host_address: usize, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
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

    fn prefetch(&self, _: Range<u64>, _: Prefetch) -> Result<()> {
        Err(Error {
            request: "a prefetch on the render node",
            errno: Errno::EOPNOTSUPP,
        })
    }

    fn create_ring(&self) -> Result<Box<dyn Ring>> {
        Ok(Box::new(RenderRing::new(
            self.node.clone(),
            self.reports_faults,
            self.video_losses,
        )?))
    }

    fn is_unplugged(&self) -> bool {
        self.node.is_unplugged()
    }

    fn clock(&self) -> Result<u64> {
        self.node.info(uapi::INFO_TIMESTAMP)
    }
}

/// Closing the handle also removes its mapping (amdgpu_gem_object_close).
struct GemObject {
    handle: GemHandle,
    request: uapi::GemVa,
}

impl BufferObject for GemObject {
    fn handle(&self) -> BoHandle {
        BoHandle(self.handle.number)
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
}
