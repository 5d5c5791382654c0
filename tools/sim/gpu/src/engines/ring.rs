//! A queue's ring in memory, and how an engine takes packets out of it.
//!
//! A PM4 queue's pointers count dwords, an SDMA queue's bytes, and an AQL queue's packets. All have 64
//! bits and never wrap, except PM4's read pointer, which has 32 and wraps at the ring's end (the queues
//! of libhsakmt's kfdtest).

use std::time::Duration;

use rescl_sim_shader::{Access, GpuAddress};

use super::aql::{self, PACKET_BYTES, Slot};
use super::pm4::{Engine, Memory, Submission};
use crate::clock;

/// The text says why the queue hangs.
type Result<T> = std::result::Result<T, String>;

/// A function that gives `None` has faulted.
#[derive(Clone, Copy, PartialEq)]
pub struct Ring {
    pub base: u64,
    pub bytes: u64,
    pub read_pointer: GpuAddress,
    pub write_pointer: GpuAddress,
}

fn memory<S: Submission>(queue: &S) -> Memory<'_, S> {
    Memory::new(queue, "the ring's fetch")
}

impl Ring {
    /// The command processor must see what the host writes to the ring and its pointers.
    pub fn check_caching(self, engine: &Engine, queue: &impl Submission) -> Result<()> {
        let parts = [
            ("its ring", self.base),
            ("its write pointer", self.write_pointer.0),
            ("its read pointer", self.read_pointer.0),
        ];
        let flaw = |(name, address)| engine.shares_through_l2(queue, name, address);
        parts.into_iter().find_map(flaw).map_or(Ok(()), Err)
    }

    /// The write pointer in memory.
    pub fn written(self, queue: &impl Submission) -> Option<u64> {
        memory(queue).load(self.write_pointer, true)
    }

    /// It must have reached `least`: the scheduler reloads it each time that it maps the queue.
    fn written_at_least(
        self,
        queue: &impl Submission,
        doorbell: u64,
        least: u64,
    ) -> Result<Option<u64>> {
        match self.written(queue) {
            Some(stored) if stored < least => Err(format!(
                "the doorbell has {doorbell}, but the write pointer only {stored}"
            )),
            stored => Ok(stored),
        }
    }

    /// Takes out the dwords between two write pointers, which count `unit` for each.
    fn fetch(
        self,
        queue: &impl Submission,
        [read, written]: [u64; 2],
        unit: u64,
        access: Access,
    ) -> Result<Option<Vec<u32>>> {
        let dwords = self.bytes / 4;
        // The hardware takes a full ring for an empty one.
        let fits = |count: &u64| count.is_multiple_of(unit) && count / unit < dwords;
        let count = written.checked_sub(read).filter(fits).ok_or_else(|| {
            format!("the doorbell went from {read} to {written}, which a ring of {dwords} dwords cannot hold")
        })? / unit;
        if self.written_at_least(queue, written, written)?.is_none() {
            return Ok(None);
        }
        let start = read / unit % dwords;
        let first = count.min(dwords - start);
        let part = |at: u64, dwords: u64| {
            memory(queue).words(GpuAddress(self.base + 4 * at), dwords as u32, access)
        };
        Ok(part(start, first).and_then(|mut words| {
            words.extend(part(0, count - first)?);
            Some(words)
        }))
    }

    /// It moves the read pointer too, which tells what was fetched, and not what has finished.
    pub fn fetch_pm4(
        self,
        queue: &impl Submission,
        read: u64,
        written: u64,
    ) -> Result<Option<Vec<u32>>> {
        let words = self.fetch(queue, [read, written], 1, Access::Execute)?;
        let wrapped = written % (self.bytes / 4);
        Ok(words.inspect(|_| _ = memory(queue).store(self.read_pointer, wrapped, false)))
    }

    pub fn fetch_sdma(
        self,
        queue: &impl Submission,
        read: u64,
        written: u64,
    ) -> Result<Option<Vec<u32>>> {
        self.fetch(queue, [read, written], 4, Access::Read)
    }

    /// For SDMA and AQL.
    pub fn report_read(self, queue: &impl Submission, read: u64) {
        memory(queue).store(self.read_pointer, read, true);
    }

    fn slot_address(self, index: u64) -> GpuAddress {
        GpuAddress(self.base + index % (self.bytes / PACKET_BYTES) * PACKET_BYTES)
    }

    /// How many AQL packets can run, from `read` on. The doorbell has the index of one that must run,
    /// even if it is not valid yet. Those behind it run too if they are ready, since another thread's
    /// doorbell may have been overwritten.
    pub fn wait_for_packets(self, queue: &impl Submission, read: u64, last: u64) -> Result<u64> {
        clock::poll(Duration::from_millis(1), || {
            let ready = self.ready_packets(queue, read, last);
            let is_halted = queue.halted();
            match ready {
                _ if is_halted => Some(Ok(0)),
                Ok(0) if read <= last => None,
                ready => Some(ready),
            }
        })
    }

    /// How many packets in a row are valid. Writers may reserve more than the ring holds.
    fn ready_packets(self, queue: &impl Submission, read: u64, last: u64) -> Result<u64> {
        let reserved = self.written_at_least(queue, last, last + 1)?;
        let end = reserved
            .unwrap_or(read)
            .min(read + self.bytes / PACKET_BYTES);
        let is_valid = |index: &u64| {
            let header = memory(queue).load(self.slot_address(*index), false);
            header.is_some_and(|header| aql::is_valid(header as u32))
        };
        Ok((read..end).take_while(is_valid).count() as u64)
    }

    pub fn slot(self, queue: &impl Submission, index: u64) -> Option<Slot> {
        let (address, mut words) = (self.slot_address(index), aql::Words::default());
        let fetched = memory(queue).words(address, words.len() as u32, Access::Execute)?;
        words.copy_from_slice(&fetched);
        Some(Slot {
            index,
            address,
            words,
        })
    }

    /// Call it only when the packet has run, because a kernel may read its own.
    pub fn free_slot(self, queue: &impl Submission, slot: &Slot) {
        let emptied = slot.words[0] & !0xffff | aql::INVALID;
        memory(queue).store(slot.address, emptied.into(), false);
        self.report_read(queue, slot.index + 1);
    }
}
