//! The layout of the memory from which the GPU reads a queue's batches.
//!
//! The command processor's part is uncached. It starts with a page of single words: the gates and
//! the trap status. Then each batch that can be in flight has a slot, which
//! holds its timestamps and then its indirect buffer. Kernel arguments are apart, in cached memory,
//! where each slot has an equal share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::timeslice::Gate;
use crate::cmdstream::aql::signal::Signal;
use crate::command::Dispatch;
use crate::hw::{GpuAddress, MOST_COMMAND_BYTES, QUEUE_DEPTH, ScratchRing};
use crate::mm::Allocation;

const HEADER_BYTES: usize = 4096;
/// The GPU writes it, so it has a cache line that the host never writes.
const TRAP_OFFSET: usize = 512;
/// Each slice has two timestamps. They lie in a signal, which is where AQL can store them.
pub const MOST_SLICES_IN_A_BATCH: usize = 1024;
const TIMESTAMP_BYTES: usize = MOST_SLICES_IN_A_BATCH * size_of::<Signal>();
/// What each slot has.
pub const PACKET_BYTES: usize = MOST_COMMAND_BYTES;
const USUAL_ARGUMENT_BYTES: usize = 256 << 10;

/// A time that the GPU writes for a slice.
#[derive(Clone, Copy)]
pub enum Timestamp {
    /// The command processor has come to it.
    Start = Signal::START_TIME as isize,
    End = Signal::END_TIME as isize,
}

#[derive(Clone)]
pub struct CommandMemory {
    pub packets: Arc<Allocation>,
    pub arguments: Arc<Allocation>,
    /// An AQL queue has one for all dispatches.
    pub scratch_ring: Option<ScratchRing>,
}

impl CommandMemory {
    pub const PACKETS_SIZE: usize = HEADER_BYTES + QUEUE_DEPTH * (TIMESTAMP_BYTES + PACKET_BYTES);

    /// Enough for dispatches like this one, or of the driver's own.
    pub fn arguments_size(dispatch: Option<&Dispatch>) -> usize {
        let kernarg = dispatch.map_or(0, Dispatch::argument_bytes);
        QUEUE_DEPTH * USUAL_ARGUMENT_BYTES.max((kernarg * 2).next_power_of_two())
    }

    /// Whether the two can be in use together. A queue's memory for packets never changes.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.arguments, &other.arguments) && self.scratch_ring == other.scratch_ring
    }

    pub fn slot(&self, index: usize) -> Slot {
        Slot {
            memory: self.clone(),
            index,
            start: HEADER_BYTES + index * (TIMESTAMP_BYTES + PACKET_BYTES),
            argument_room: self.arguments.size() / QUEUE_DEPTH,
        }
    }

    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: it is aligned, within the allocation, and only ever accessed whole.
        unsafe { AtomicU32::from_ptr(self.packets.host_pointer(offset, 4).cast()) }
    }

    pub fn trap_address(&self) -> GpuAddress {
        self.packets.address() + TRAP_OFFSET as u64
    }

    pub fn has_trapped(&self) -> bool {
        self.word(TRAP_OFFSET).load(Ordering::Acquire) != 0
    }

    pub fn gate_address(&self, gate: Gate) -> GpuAddress {
        self.packets.address() + gate as u64 * 4
    }

    pub fn set_gate(&self, gate: Gate, is_open: bool) {
        (self.word(gate as usize * 4)).store(is_open.into(), Ordering::Release);
    }

    pub fn set_gates(&self, are_open: bool) {
        self.set_gate(Gate::NextDispatch, are_open);
        self.set_gate(Gate::NextSlice, are_open);
    }
}

/// One batch's part of the memory.
#[derive(Clone)]
pub struct Slot {
    pub memory: CommandMemory,
    pub index: usize,
    start: usize,
    pub argument_room: usize,
}

impl Slot {
    fn signal_offset(&self, slice: usize) -> usize {
        assert!(slice < MOST_SLICES_IN_A_BATCH);
        self.start + slice * size_of::<Signal>()
    }

    fn timestamp_word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: it is aligned, within the allocation, and only ever accessed whole.
        unsafe { AtomicU64::from_ptr(self.memory.packets.host_pointer(offset, 8).cast()) }
    }

    /// Clears both timestamps of the slice, and gives the address of one.
    pub fn new_timestamp(&self, slice: usize, which: Timestamp) -> GpuAddress {
        let (packets, offset) = (&self.memory.packets, self.signal_offset(slice));
        let signal = packets.host_pointer(offset, size_of::<Signal>());
        // SAFETY: it is aligned, and the slot's batch has not been submitted yet.
        unsafe { signal.cast::<Signal>().write(Signal::pending(None)) };
        self.timestamp_address(slice, which)
    }

    pub fn timestamp_address(&self, slice: usize, which: Timestamp) -> GpuAddress {
        self.memory.packets.address() + (self.signal_offset(slice) + which as usize) as u64
    }

    /// The GPU's clock, or `None` if the GPU has not been there.
    pub fn timestamp(&self, slice: usize, which: Timestamp) -> Option<u64> {
        let word = self.timestamp_word(self.signal_offset(slice) + which as usize);
        Some(word.load(Ordering::Acquire)).filter(|&ticks| ticks != 0)
    }

    pub fn arguments_address(&self) -> GpuAddress {
        self.memory.arguments.address() + (self.index * self.argument_room) as u64
    }

    /// Writes each in one go, as the arguments may be across the bus. Gives the packets' address.
    ///
    /// # Safety
    /// The slot's last batch must have ended.
    pub unsafe fn fill(&self, arguments: &[u8], packets: &[u8]) -> GpuAddress {
        assert!(arguments.len() <= self.argument_room && packets.len() <= PACKET_BYTES);
        let (memory, packets_at) = (&self.memory, self.start + TIMESTAMP_BYTES);
        // SAFETY: these parts are the slot's, which the caller has alone.
        unsafe {
            (memory.arguments).write(self.index * self.argument_room, arguments);
            memory.packets.write(packets_at, packets);
        }
        memory.packets.address() + packets_at as u64
    }
}
