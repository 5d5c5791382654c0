//! KFD's side of dma-buf: it exports its allocations, and makes an allocation of another's BO
//! (kfd_chardev.c, amdgpu_amdkfd_gpuvm.c).

use std::sync::Arc;
use std::sync::atomic::Ordering;

use nix::errno::Errno;
use zerocopy::IntoBytes;

use super::Kfd;
use super::memory::Allocation;
use super::uapi::*;
use crate::journal::Event;
use crate::kernel::mm::bo::Bo;
use crate::kernel::{Descriptors, DmaBuf, Result, require, user};
use crate::lock;

fn kind_of(bo: &Bo) -> u32 {
    if bo.is_gtt() { GTT } else { VRAM }
}

impl Kfd {
    /// It works whatever has become of the queues (kfd_ioctl_export_dmabuf).
    pub(super) fn export_dmabuf(
        &self,
        request: &mut ExportDmabuf,
        descriptors: &dyn Descriptors,
    ) -> Result<()> {
        let memory = lock(&self.memory);
        let allocation = memory.allocations.get(&request.handle);
        let Allocation { bo, flags, .. } = allocation.ok_or(Errno::EINVAL)?;
        if flags & (DOORBELL | MMIO_REMAP) != 0 {
            return (self.kernel).refuse("EXPORT_DMABUF: doorbells and registers are not modelled");
        }
        let buffer = DmaBuf::export(bo, flags & WRITABLE != 0)?;
        // Jobs of the render node may now write it, and the kernel flushes the HDP for those.
        self.node((request.handle >> 32) as u32)?.hdp.forget(bo);
        drop(memory);
        let fd = descriptors.install(buffer, request.flags.cast_signed())?;
        request.dmabuf_fd = fd.cast_unsigned();
        Ok(())
    }

    /// (amdgpu_amdkfd_get_dmabuf_info)
    pub(super) fn get_dmabuf_info(
        &self,
        request: &mut DmabufInfo,
        descriptors: &dyn Descriptors,
    ) -> Result<()> {
        let bo = descriptors.dma_buf(request.dmabuf_fd.cast_signed())?.bo;
        let Some(node) = self.node_of(bo.device()) else {
            return (self.kernel).refuse("GET_DMABUF_INFO: its GPU is not in KFD's topology");
        };
        let metadata = lock(&bo.metadata).as_deref().copied().unwrap_or_default();
        let room = std::mem::replace(&mut request.metadata_size, metadata.data_size_bytes);
        request.size = bo.size;
        require(request.metadata_size <= room, Errno::EINVAL)?;
        // CPU_ACCESS_REQUIRED is dropped once the BO is placed (amdgpu_bo_create), and set by the CPU's
        // first access (amdgpu_bo_fault_reserve_notify).
        let public = bo.used_by_cpu.load(Ordering::Relaxed);
        request.gpu_id = node.id;
        request.flags = kind_of(&bo) | if public { PUBLIC } else { 0 };
        let bytes = &metadata.data.as_bytes()[..request.metadata_size as usize];
        match request.metadata_ptr {
            0 => Ok(()),
            address => user::write_bytes(address, bytes),
        }
    }

    /// The allocation counts against none of KFD's limits (import_obj_create).
    pub(super) fn import_dmabuf(
        &self,
        request: &mut ImportDmabuf,
        descriptors: &dyn Descriptors,
    ) -> Result<()> {
        let node = self.node(request.gpu_id)?;
        let vm = node.bind()?;
        let buffer = descriptors.dma_buf(request.dmabuf_fd.cast_signed())?;
        buffer.attach(self.kernel, node.device)?;
        let memory = &mut *lock(&self.memory);
        let (id, number) = (self.kernel.bos.next(), memory.new_number(node));
        let bo = Arc::new(Bo::import(node.device, id, number, &buffer.bo).kept_by_kfd());
        bo.place();
        node.device.bring_back(|id| id == buffer.bo.id);
        self.kernel.journal.record(|| Event::Import {
            file: vm.number,
            bo: bo.describe(),
        });
        let flags = kind_of(&bo) | WRITABLE | EXECUTABLE;
        request.handle = memory.add(node, bo, request.va_addr, flags);
        Ok(())
    }
}
