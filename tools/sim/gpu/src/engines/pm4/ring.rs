//! What a user queue's ring adds to the command processor.
//!
//! No kernel code runs around its packets. Nothing flushes a cache or waits for waves, and since
//! the queue is one process's own, its registers and what it left running carry over.

use rescl_sim_shader::{Access, AddressSpace, GpuAddress, Registers};

use super::memory::{AlreadyMapped, Memory};
use super::packet::{self, Packet, join};
use super::processor::{Level, Processor};
use super::{Engine, Hang, Submission, Switches};
use crate::hazards::Checker;
use crate::lock;

/// How much of a kernel is compared with what ran at its address before. An entry is aligned to it.
const COMPARED_DWORDS: u32 = 64;

/// A user queue has no jobs. For the journal and for `drop`, its ring is cut into pieces that look
/// like them, wherever the doorbell rang or not: each has at most one IB, and ends after a run of
/// RELEASE_MEMs, unless the next packet waits for the last of those.
pub struct RingJob<'a> {
    pub words: &'a [u32],
    /// The address and bytes of its IB.
    pub ib: Option<(u64, u32)>,
}

/// Takes a job from the front of `ring`, which is not empty.
pub fn take_job<'a>(ring: &mut &'a [u32], engine: &Engine) -> RingJob<'a> {
    let (all, mut ib, mut released) = (*ring, None, false);
    let mut last_store = None;
    while !ring.is_empty() {
        let mut after = *ring;
        match packet::decode(&mut after, engine.generation) {
            Ok((_, Packet::Nop)) => {}
            Ok((_, Packet::Release { store, .. })) => {
                (released, last_store) = (true, store.map(|store| store.to.address));
            }
            Ok((_, Packet::Wait { at, .. })) if last_store == Some(at.address) => released = false,
            _ if released => break,
            Ok((_, Packet::Call { .. })) if ib.is_some() => break,
            Ok((_, Packet::Call { address, bytes })) => ib = Some((address, bytes)),
            // What it skips must be in the same job. An error comes again when the packet runs.
            Ok((_, Packet::Skip { .. })) | Err(_) => after = &[],
            Ok(_) => {}
        }
        *ring = after;
    }
    let words = &all[..all.len() - ring.len()];
    RingJob { words, ib }
}

impl<'a, S: Submission> Processor<'a, S> {
    pub fn for_user_queue(engine: &'a Engine, queue: &'a S) -> Self {
        Self::idle(engine, queue, true)
    }

    /// The host may have written anything before it rang, and seen any RELEASE_MEM so far.
    pub fn doorbell(&mut self) {
        self.note(Checker::doorbell);
    }

    /// Finds, by its value, code that has replaced other code with no invalidation on any queue.
    pub(super) fn check_code(&self, registers: &Registers) -> Result<(), String> {
        let entry = GpuAddress(join(registers.pgm_lo, registers.pgm_hi) << 8);
        if AlreadyMapped(self.job)
            .translate(entry, Access::Execute)
            .is_none()
        {
            return Ok(());
        }
        let memory = Memory::new(self.job, "the fetch of a kernel");
        let code = memory
            .words(entry, COMPARED_DWORDS, Access::Execute)
            .unwrap_or_default();
        match lock(&self.engine.fetched_code).insert(entry.0, code.clone()) {
            Some(old) if old != code => Err(format!(
                "other code has run at {entry}, and may still be in the instruction cache: \
                 an ACQUIRE_MEM that invalidates it is missing"
            )),
            _ => Ok(()),
        }
    }

    /// Call [`Self::complete_releases`] afterwards.
    pub fn run_ring(&mut self, words: &[u32], switches: &Switches) -> Result<(), Hang> {
        self.begin_job(switches, Default::default());
        let outcome = self.run_packets(&"the ring", words, Level::Ring);
        self.end_job();
        outcome.map(drop)
    }
}
