//! An open render node: one DRM file, with its own GPU address space and GEM handles.

use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use zerocopy::FromBytes;

use super::uapi;
use crate::hw::amdgpu::ioctl::DeviceFile;
use crate::hw::{GPU_PAGE, LARGE_FRAGMENT};
use crate::os::{Error, HostPages, Result};

pub struct Node(DeviceFile);

impl Node {
    pub fn open(path: &Path) -> Result<Self> {
        DeviceFile::open(path).map(Self)
    }

    /// Asks an INFO query. An older kernel leaves the fields that it lacks at zero.
    pub fn info<Answer: FromBytes>(&self, query: u32) -> Result<Answer> {
        let mut answer = Answer::new_zeroed();
        let request = uapi::Info {
            return_pointer: (&raw mut answer).expose_provenance() as u64,
            return_size: size_of::<Answer>() as u32,
            query,
            // The union of parameters. Only HW_IP_INFO reads it, as the type of engine.
            read_mmr_reg: [uapi::HW_IP_COMPUTE, 0, 0, 0],
        };
        // SAFETY: the kernel writes at most return_size bytes, and any bits make an Answer.
        unsafe { self.call_with_addresses(request) }?;
        Ok(answer)
    }

    /// The driver's name, and the minor version of its interface.
    pub fn version(&self) -> Result<(Vec<u8>, i32)> {
        let mut name = Vec::new();
        let version = drm_ffi::get_version(self.as_fd(), Some(&mut name), None, None)
            .map_err(|error| Error::from_io("VERSION", &error))?;
        let name = name.into_iter().map(|c| c as u8).collect();
        Ok((name, version.version_minor))
    }

    /// The kernel then refuses every call, even this one that leaves the GPU alone.
    pub fn is_unplugged(&self) -> bool {
        let answer = self.info::<u32>(uapi::INFO_ACCEL_WORKING);
        answer.is_err_and(|error| error.errno == Errno::ENODEV)
    }

    /// How many resets have cost the GPU its video memory.
    pub fn vram_losses(&self) -> Result<u32> {
        self.info(uapi::INFO_VRAM_LOST_COUNTER)
    }

    /// Makes ACQUIRE_VM wait for the SDMA job that clears a new file's page directory.
    ///
    /// Linux 7.2 overlooks that job's fence (amdgpu_vm_make_compute, amdgpu_sync_resv), so the job can
    /// erase entries that the CPU has written since. Closing a mapped object of the address space
    /// queues a later job, whose fence it does see (amdgpu_gem_object_close).
    pub fn expose_table_updates(self: &Arc<Self>) -> Result<()> {
        let flags = uapi::GEM_CREATE_VM_ALWAYS_VALID;
        let object = GemHandle::create(self, GPU_PAGE, uapi::GEM_DOMAIN_GTT, flags)?;
        let mapped = self.call(uapi::GemVa {
            handle: object.number,
            operation: uapi::VA_OP_MAP,
            flags: uapi::VM_PAGE_READABLE,
            // Any will do that the kernel has not reserved.
            va_address: 1 << 32,
            map_size: GPU_PAGE,
            ..Default::default()
        });
        mapped.map(drop)
    }

    pub fn create_context(&self) -> Result<u32> {
        let created = self.call(uapi::Ctx {
            op: uapi::CTX_OP_ALLOC_CTX,
            ..Default::default()
        })?;
        Ok(uapi::reply(&created))
    }

    pub fn free_context(&self, ctx_id: u32) {
        let freed = self.call(uapi::Ctx {
            op: uapi::CTX_OP_FREE_CTX,
            ctx_id,
            ..Default::default()
        });
        if let Err(error) = freed {
            log::debug!("freeing kernel context {ctx_id}: {error}");
        }
    }

    /// The `CTX_QUERY2_FLAGS` of what has happened since the kernel context was made.
    pub fn context_state(&self, ctx_id: u32) -> Result<u64> {
        let state = self.call(uapi::Ctx {
            op: uapi::CTX_OP_QUERY_STATE2,
            ctx_id,
            ..Default::default()
        })?;
        Ok(uapi::reply(&state))
    }
}

impl Deref for Node {
    type Target = DeviceFile;

    fn deref(&self) -> &DeviceFile {
        &self.0
    }
}

/// A GEM object, which is closed when this is dropped.
pub struct GemHandle {
    pub node: Arc<Node>,
    pub number: u32,
}

impl GemHandle {
    pub fn own(node: &Arc<Node>, number: u32) -> Self {
        let node = node.clone();
        Self { node, number }
    }

    pub fn create(node: &Arc<Node>, size: u64, domains: u64, flags: u64) -> Result<Self> {
        let created = node.call(uapi::GemCreate {
            bo_size: size,
            // So that large pages can map it, as in Mesa's amdgpu_get_optimal_alignment.
            alignment: (1 << size.ilog2()).min(LARGE_FRAGMENT as u64),
            domains,
            domain_flags: flags,
        })?;
        Ok(Self::own(node, uapi::reply(&created)))
    }

    pub fn from_dma_buf(node: &Arc<Node>, dma_buf: BorrowedFd<'_>) -> Result<Self> {
        let imported = drm_ffi::gem::fd_to_handle(node.as_fd(), dma_buf)
            .map_err(|error| Error::from_io("PRIME_FD_TO_HANDLE", &error))?;
        Ok(Self::own(node, imported.handle))
    }

    pub fn map_for_cpu(&self, view: &mut HostPages) -> Result<()> {
        let request = uapi::GemMmap {
            handle: self.number,
            _pad: 0,
        };
        view.map_device(self.node.as_fd(), uapi::reply(&self.node.call(request)?))
    }
}

impl Drop for GemHandle {
    fn drop(&mut self) {
        if let Err(error) = drm_ffi::gem::close(self.node.as_fd(), self.number) {
            log::debug!("GEM_CLOSE of handle {} failed: {error}", self.number);
        }
    }
}
