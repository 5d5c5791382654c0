//! Memory on the render node: GEM objects and their GPUVM mappings.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use super::node::Node;
use super::render_ring::RenderRing;
use super::uapi;
use crate::hw::{
    Access, BoHandle, BufferObject, Error, GPU_PAGE, Gpu, Mapping, Placement, Result, Ring, Vm,
};

pub struct RenderVm {
    node: Arc<Node>,
    high_addresses: Range<u64>,
    reports_faults: bool,
    integrated: bool,
    /// The kinds of access that need MTYPE_UC.
    uncached: Access,
}

impl RenderVm {
    pub fn open(gpu: &Gpu) -> Result<Self> {
        let node = Arc::new(Node::open(&gpu.node)?);
        let device: uapi::DeviceInfo = node.info(uapi::INFO_DEV_INFO)?;
        // An atomic on uncached memory needs the link to carry it. Without SVM atomics, host and
        // GPU meet only between submissions, and then the cache does no harm.
        let mut uncached = Access::UNCACHED;
        if gpu.host_atomics && !gpu.chip.family.uncached_reorders {
            uncached |= Access::COHERENT;
        }
        Ok(Self {
            node,
            uncached,
            integrated: gpu.integrated,
            high_addresses: device.high_va_offset..device.high_va_max,
            reports_faults: gpu.reports_faults,
        })
    }

    /// Takes ownership of a new handle and maps it for the GPU.
    fn map(&self, handle: u32, mapping: Mapping) -> Result<GemObject> {
        let object = GemObject {
            node: self.node.clone(),
            handle,
            size: mapping.size as usize,
            cpu_view: None,
        };
        let flag = |access, flag| {
            if mapping.access.intersects(access) {
                flag
            } else {
                0
            }
        };
        self.node.call(uapi::GemVa {
            handle,
            operation: uapi::VA_OP_MAP,
            flags: uapi::VM_PAGE_READABLE
                | flag(Access::WRITE, uapi::VM_PAGE_WRITEABLE)
                | flag(Access::EXECUTE, uapi::VM_PAGE_EXECUTABLE)
                | flag(self.uncached, uapi::VM_MTYPE_UC),
            va_address: mapping.address.0,
            map_size: mapping.size,
            ..Default::default()
        })?;
        Ok(object)
    }
}

impl Vm for RenderVm {
    fn driver_addresses(&self) -> Range<u64> {
        self.high_addresses.clone()
    }

    fn allocate(&self, placement: Placement, mapping: Mapping) -> Result<Box<dyn BufferObject>> {
        // An APU's video memory is a small part of the same RAM.
        let video = match self.integrated {
            true => uapi::GEM_DOMAIN_VRAM | uapi::GEM_DOMAIN_GTT,
            false => uapi::GEM_DOMAIN_VRAM,
        };
        let (domains, domain_flags) = match placement {
            Placement::System => (uapi::GEM_DOMAIN_GTT, 0),
            Placement::VisibleVideo => (video, uapi::GEM_CREATE_CPU_ACCESS_REQUIRED),
            Placement::Video => (video, uapi::GEM_CREATE_NO_CPU_ACCESS),
        };
        let created = self.node.call(uapi::GemCreate {
            bo_size: mapping.size,
            alignment: GPU_PAGE,
            domains,
            domain_flags,
        })?;
        let mut object = self.map(uapi::reply(&created), mapping)?;
        if placement != Placement::Video {
            object.map_for_cpu()?;
        }
        Ok(Box::new(object))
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
        Ok(Box::new(self.map(created.handle, mapping)?))
    }

    fn create_ring(&self) -> Result<Box<dyn Ring>> {
        Ok(Box::new(RenderRing::new(
            self.node.clone(),
            self.reports_faults,
        )?))
    }

    fn clock(&self) -> Result<u64> {
        self.node.info(uapi::INFO_TIMESTAMP)
    }
}

struct GemObject {
    node: Arc<Node>,
    handle: u32,
    size: usize,
    cpu_view: Option<NonNull<c_void>>,
}

// SAFETY: the CPU mapping belongs to the process, not to a thread.
unsafe impl Send for GemObject {}
// SAFETY: shared use only reads the fields.
unsafe impl Sync for GemObject {}

impl GemObject {
    fn map_for_cpu(&mut self) -> Result<()> {
        let failed = |errno| Error {
            request: "mmap",
            errno,
        };
        let request = uapi::GemMmap {
            handle: self.handle,
            _pad: 0,
        };
        let offset: u64 = uapi::reply(&self.node.call(request)?);
        let size = NonZeroUsize::new(self.size).ok_or(failed(Errno::EINVAL))?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let view = unsafe {
            mmap(
                None,
                size,
                protection,
                MapFlags::MAP_SHARED,
                self.node.as_fd(),
                offset as i64,
            )
        };
        self.cpu_view = Some(view.map_err(failed)?);
        Ok(())
    }
}

impl BufferObject for GemObject {
    fn handle(&self) -> BoHandle {
        BoHandle(self.handle)
    }

    fn cpu_view(&self) -> Option<NonNull<u8>> {
        self.cpu_view.map(NonNull::cast)
    }
}

impl Drop for GemObject {
    fn drop(&mut self) {
        if let Some(view) = self.cpu_view {
            // SAFETY: the view is this object's own, and borrows of it have ended.
            let _ = unsafe { munmap(view, self.size) };
        }
        // Closing the handle also removes its GPUVM mappings (amdgpu_gem_object_close).
        if let Err(error) = drm_ffi::gem::close(self.node.as_fd(), self.handle) {
            tracing::debug!("GEM_CLOSE of handle {} failed: {error}", self.handle);
        }
    }
}
