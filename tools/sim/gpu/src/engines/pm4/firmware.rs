//! The steps of the command processor that the firmware of an AQL queue takes by itself, where a PM4
//! queue has a packet for each.

use rescl_sim_shader::GpuAddress;

use super::packet::{self, Packet};
use super::processor::Processor;
use super::registers::RegisterFile;
use super::{Engine, Hang, Submission, Switches};
use crate::cost::Step;
use crate::hazards::{CacheActions, CacheNames, Checker, Span};

impl<'a, S: Submission> Processor<'a, S> {
    /// `names` are the words in which errors say what is missing.
    pub fn for_aql_queue(engine: &'a Engine, queue: &'a S, names: &'static CacheNames) -> Self {
        let mut processor = Self::for_user_queue(engine, queue);
        // The queue has an MQD on every die, and they share out each grid (init_mqd_v9_4_3).
        (processor.names, processor.dies) = (names, engine.model.xccs);
        processor
    }

    /// Each packet is a job.
    pub fn begin_packet(&mut self, name: &'static str, switches: &Switches) {
        self.begin_job(switches, Default::default());
        (self.origin.packet, self.origin.dword) = (name, 0);
        self.job.charge(Step::AqlPacket(name));
    }

    pub fn end_packet(&mut self) {
        self.end_job();
    }

    /// Like a doorbell, but L2 and the instruction cache count as invalidated. A runtime knows whether
    /// anyone has written what they hold, and may invalidate them through another queue. With
    /// `is_strict`, L2 does not.
    pub fn others_have_run(&mut self, is_strict: bool) {
        self.doorbell();
        self.note(|hazards| {
            hazards.acquire(CacheActions {
                invalidate: [true, false, false, false, !is_strict],
                write_back: false,
            });
        });
    }

    /// Whether the command `drop` leaves that part of the packet in.
    pub fn keeps(&mut self, name: &'static str) -> bool {
        self.sieve.keeps(name)
    }

    /// Waits for all earlier packets and their release fences.
    pub fn drain(&mut self) {
        self.note(Checker::drain);
        self.job.charge(Step::Barrier);
    }

    pub fn acquire(&mut self, actions: CacheActions) {
        self.note(|hazards| hazards.acquire(actions));
        self.job.charge(Step::Acquire(actions));
    }

    /// At the end of the pipe. `flag` is the word that changes afterwards.
    pub fn release(&mut self, actions: CacheActions, flag: Option<GpuAddress>) {
        let origin = self.origin;
        let span = flag.map(|flag| Span {
            range: flag.0..flag.0 + 8,
            through_l2: false,
        });
        self.note(|hazards| hazards.release(origin, actions, span));
        self.job.charge(Step::Release(actions));
    }

    /// No register carries over from the dispatch before.
    pub fn dispatch_with(
        &mut self,
        registers: &[(&str, u32)],
        dim: [u32; 3],
        initiator: u32,
    ) -> Result<(), Hang> {
        self.registers = RegisterFile::new(self.engine.model, &self.engine.registers, true);
        for (name, value) in registers {
            (self.registers.write_named(name, *value)).map_err(Hang::Violation)?;
        }
        self.dispatch(dim, initiator)
    }

    /// Runs the IB that the INDIRECT_BUFFER in `jump` calls.
    pub fn call(&mut self, mut jump: &[u32]) -> Result<(), Hang> {
        match packet::decode(&mut jump, self.engine.generation).map_err(Hang::Violation)? {
            (_, Packet::Call { address, bytes }) => self.run(address, bytes)?,
            (name, _) => return Err(Hang::Violation(format!("it holds {name}, not a call"))),
        }
        self.complete_releases();
        Ok(())
    }

    /// The complaint, if the host and the command processor cannot share the word at `address`.
    pub fn shares_through_l2(&self, what: &str, address: GpuAddress) -> Option<String> {
        self.hazards.as_ref()?;
        self.engine.shares_through_l2(self.job, what, address.0)
    }
}
