//! The layout of the memory from which the GPU reads a queue's batches.
//!
//! It starts with the two words through which the host cuts a batch short, and one for barriers.
//! Then each batch that can be in flight has an area: marks, then kernel arguments, then its
//! indirect buffer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::compiler::KernelInfo;
use crate::hw::{GpuAddress, RING_DEPTH};
use crate::mm::Allocation;

const HEADER_BYTES: usize = 4096;
/// In a cache line that the host never writes.
const BARRIER_OFFSET: u64 = 256;
/// The most dispatches in a batch.
pub const MOST_MARKS: usize = 1024;
const MARK_BYTES: usize = 16;
/// For arguments and packets.
const USUAL_ROOM: usize = 256 << 10;

/// What the GPU may start. The host takes these away in this order.
#[derive(Clone, Copy)]
pub enum Leave {
    NextLaunch,
    NextPart,
}

/// A time that the GPU writes for a dispatch.
#[derive(Clone, Copy)]
pub enum Mark {
    /// The command processor has come to it.
    Start,
    End,
}

#[derive(Clone)]
pub struct CommandMemory(pub Arc<Allocation>);

impl CommandMemory {
    /// Enough for launches of this kernel.
    pub fn size_for(kernel: &KernelInfo) -> usize {
        let room = USUAL_ROOM.max((kernel.kernarg_size as usize * 2).next_power_of_two());
        HEADER_BYTES + RING_DEPTH * (MOST_MARKS * MARK_BYTES + room)
    }

    fn area_bytes(&self) -> usize {
        (self.0.size() - HEADER_BYTES) / RING_DEPTH
    }

    /// The offset and the size of an area's room for arguments and packets.
    pub(super) fn room(&self, area: usize) -> (usize, usize) {
        let marks = MOST_MARKS * MARK_BYTES;
        let start = HEADER_BYTES + area * self.area_bytes();
        (start + marks, self.area_bytes() - marks)
    }

    fn mark_offset(&self, area: usize, dispatch: usize, mark: Mark) -> usize {
        HEADER_BYTES + area * self.area_bytes() + dispatch * MARK_BYTES + mark as usize * 8
    }

    fn mark_word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: it is aligned, within the allocation, and only ever accessed whole.
        unsafe { AtomicU64::from_ptr(self.0.host_pointer(offset, 8).cast()) }
    }

    /// Clears the mark, and gives its address.
    pub(super) fn new_mark(&self, area: usize, dispatch: usize, mark: Mark) -> GpuAddress {
        let offset = self.mark_offset(area, dispatch, mark);
        self.mark_word(offset).store(0, Ordering::Relaxed);
        self.0.address() + offset as u64
    }

    /// The GPU's clock, or `None` if the GPU has not been there.
    pub(super) fn read_mark(&self, area: usize, dispatch: usize, mark: Mark) -> Option<u64> {
        let word = self.mark_word(self.mark_offset(area, dispatch, mark));
        Some(word.load(Ordering::Acquire)).filter(|&ticks| ticks != 0)
    }

    pub(super) fn barrier_address(&self) -> GpuAddress {
        self.0.address() + BARRIER_OFFSET
    }

    pub(super) fn leave_address(&self, leave: Leave) -> GpuAddress {
        self.0.address() + leave as u64 * 4
    }

    pub(super) fn set_leave(&self, leave: Leave, is_given: bool) {
        let pointer = self.0.host_pointer(leave as usize * 4, 4).cast();
        // SAFETY: it is aligned, within the allocation, and the GPU only reads it.
        unsafe { AtomicU32::from_ptr(pointer) }.store(is_given.into(), Ordering::Release);
    }
}
