//! A context's shared virtual memory, and what the application's pointers stand for.

use std::sync::Arc;

use crate::command::{HostRange, MemoryAt, Operand};
use crate::error::{Result, ensure};
use crate::hw::GpuAddress;
use crate::mm::{Allocation, DeviceIndex, MemoryKind, MemoryRef, Request};
use crate::sched::DeviceGroup;

#[derive(Clone, Copy)]
pub struct Svm<'a>(pub &'a DeviceGroup);

#[derive(Clone, Copy)]
pub struct SvmRequest {
    pub kind: MemoryKind,
    pub size: usize,
    /// A power of two.
    pub alignment: usize,
    pub kernels_write: bool,
    /// The allocation keeps it for queries.
    pub label: u64,
}

impl Svm<'_> {
    /// Gives the address, which is the same for the host and every device.
    #[inline]
    pub fn allocate(self, request: SvmRequest) -> Result<usize> {
        let SvmRequest {
            kind,
            size,
            alignment,
            label,
            ..
        } = request;
        // An allocation that an observer has annotated is never kept for reuse.
        match self.0.memory.svm.reuse(kind, size, alignment, label) {
            Some(address) => Ok(address.0 as usize),
            None => self.allocate_anew(request),
        }
    }

    #[inline(never)]
    fn allocate_anew(self, wanted: SvmRequest) -> Result<usize> {
        let Self(group) = self;
        let request = Request {
            kind: wanted.kind,
            size: wanted.size,
            alignment: wanted.alignment,
            kernels_write: wanted.kernels_write,
            can_blit: &|| group.members[DeviceIndex::FIRST].can_blit(),
        };
        let allocation = (group.memory.allocate_svm(request, wanted.label))
            .inspect_err(|_| group.observer.allocation_failed())?;
        group.observer.allocated(&allocation, None);
        Ok(allocation.address().0 as usize)
    }

    pub fn allocation_at(self, address: usize) -> Option<Arc<Allocation>> {
        Some(self.0.memory.svm.containing(GpuAddress(address as u64))?.0)
    }

    /// Finds what a range of the application's addresses is: SVM, or else plain host memory.
    pub fn locate(self, range: HostRange) -> Result<Operand> {
        let (address, size) = (range.start(), range.size());
        ensure!(
            address.checked_add(size).is_some(),
            CL_INVALID_VALUE,
            "{size} bytes at {address:#x} wrap around"
        );
        let Some((allocation, offset)) = self.0.memory.svm.containing(GpuAddress(address as u64))
        else {
            // Device USM has such addresses, and the process has none.
            ensure!(
                size == 0 || address.cast_signed() >= 0,
                CL_INVALID_VALUE,
                "{address:#x} is neither the host's memory nor live device USM of this context"
            );
            return Ok(Operand::Host(range));
        };
        let room = allocation.size() - offset;
        ensure!(
            size <= room,
            CL_INVALID_VALUE,
            "{size} bytes at {address:#x} overrun its allocation, which has {room} from there"
        );
        let memory = MemoryRef::Whole(allocation);
        Ok(Operand::Svm(MemoryAt { memory, offset }))
    }

    /// Like `locate`, for calls that take plain host memory only with system SVM.
    pub fn locate_shared(self, range: HostRange) -> Result<Operand> {
        let (operand, address) = (self.locate(range)?, range.start());
        ensure!(
            address != 0 && (operand.memory().is_some() || self.0.memory.has_system_svm()),
            CL_INVALID_VALUE,
            "{address:#x} is in no SVM allocation of this context"
        );
        Ok(operand)
    }
}
