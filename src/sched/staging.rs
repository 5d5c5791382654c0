//! A queue's ring of system memory, through which bytes pass between the CPU and the GPU.
//!
//! It is used in quarters. Transfers take the bytes of one in turn, and it is free again when the
//! last of their steps has ended. So the CPU can fill one quarter while the GPU reads another.

use std::sync::Arc;

use crate::command::{MemoryAt, Operand};
use crate::mm::{Allocation, MemoryRef};
use crate::os::sync::Mutex;

/// To or from system memory, copying this much twice costs less than waiting for the GPU.
pub const LARGEST_IN_BATCH: usize = 64 << 10;
const QUARTERS: usize = 4;
/// No cache line then holds bytes of two transfers.
const ALIGNMENT: usize = 256;

pub struct StagingRing {
    pub memory: Arc<Allocation>,
    /// Only the thread that runs the queue's scheduler takes it.
    cursor: Mutex<Cursor>,
}

#[derive(Default)]
struct Cursor {
    quarter: usize,
    taken: usize,
    /// How many of the queue's steps must have ended for each to be free.
    free_after: [u64; QUARTERS],
}

impl StagingRing {
    /// Room for enough such transfers to be worth a batch.
    pub fn size_for(transfer_bytes: usize) -> usize {
        transfer_bytes
            .clamp(16 << 10, 256 << 10)
            .next_power_of_two()
            * 16
    }

    pub fn new(memory: Arc<Allocation>) -> Self {
        let cursor = Mutex::default();
        Self { memory, cursor }
    }

    pub fn largest_part(&self) -> usize {
        self.memory.size() / QUARTERS
    }

    pub fn holds(&self, operand: &Operand) -> bool {
        (operand.memory()).is_some_and(|at| Arc::ptr_eq(at.allocation(), &self.memory))
    }

    /// Takes bytes until `until` steps have ended, of which `ended` have. If there is no room, it
    /// gives the number of steps that must end first.
    pub fn take(&self, bytes: usize, ended: u64, until: u64) -> Result<MemoryAt, u64> {
        let (mut cursor, room) = (self.cursor.lock(), self.largest_part());
        assert!(bytes <= room);
        if cursor.taken + bytes > room {
            let next = (cursor.quarter + 1) % QUARTERS;
            if cursor.free_after[next] > ended {
                return Err(cursor.free_after[next]);
            }
            (cursor.quarter, cursor.taken) = (next, 0);
        }
        let (quarter, offset) = (cursor.quarter, cursor.quarter * room + cursor.taken);
        cursor.taken += bytes.next_multiple_of(ALIGNMENT);
        cursor.free_after[quarter] = until;
        let memory = MemoryRef::Whole(self.memory.clone());
        Ok(MemoryAt { memory, offset })
    }
}
