//! The packet processor of an AQL queue, which on hardware is firmware of the command processor. It
//! turns each packet into the waits, cache operations and dispatches of a [`Processor`], so the same
//! checks judge both kinds of queue. See docs/simulator/queues.md.

mod descriptor;
mod kernel;
mod packet;
mod signal;
mod strict;

use rescl_sim_shader::{Access, GpuAddress};

use super::pm4::{
    ADDRESS_MASK, AQL_ACQUIRE, AQL_BARRIER, AQL_RELEASE, Engine, Hang, Memory, Processor,
    Submission, Switches,
};
use crate::cost::Step;
use crate::hazards::{CacheActions, CacheNames, Span};
use descriptor::{QueueDescriptor, Scratch};
use kernel::Kernel;
use packet::{Body, Condition, Launch, Packet, Scope};
use signal::{Change, Signal};
use strict::Unreleased;

pub use packet::{INVALID, PACKET_BYTES, Words, is_valid};

/// What the packet processor stores in the queue's inactive signal to get scratch for waves of 64
/// and of 32, and to give it back (ROCr's DynamicQueueEventsHandler).
const NEEDS_SCRATCH: [u64; 2] = [1, 0x401];
const RETURNS_SCRATCH: u64 = 0x200;

static NAMES: CacheNames = CacheNames {
    acquire: "an acquire fence of",
    wait: "the barrier bit is missing",
    invalidate: [
        "the instruction cache, which only a PM4 IB can make,",
        "agent scope",
        "agent scope",
        "agent scope",
        "system scope",
    ],
    acquire_write_back: "system scope",
    release_write_back: "a write-back of L2",
};

/// A packet, and its place in the queue.
pub struct Slot {
    /// Counts all packets of the queue. It is a dispatch's id.
    pub index: u64,
    pub address: GpuAddress,
    pub words: Words,
}

/// What is left to do once a packet's slot is free again.
#[derive(Default)]
struct Completion {
    signal: Option<Signal>,
    /// The queue's inactive signal, if the scratch ring goes back to the runtime.
    returns_scratch: Option<Signal>,
}

pub struct PacketProcessor<'a, S: Submission> {
    engine: &'a Engine,
    queue: &'a S,
    processor: Processor<'a, S>,
    read_pointer: GpuAddress,
    /// Whether the doorbell has rung since the last packet.
    rung: bool,
    /// The name of the packet that runs.
    name: &'static str,
    completion: Completion,
    /// The firmware's copy of the scratch ring's description, and the queue's count of updates then.
    scratch: Option<(Scratch, u64)>,
    unreleased: Unreleased,
    is_strict: bool,
}

fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

impl<'a, S: Submission> PacketProcessor<'a, S> {
    pub fn new(engine: &'a Engine, queue: &'a S, read_pointer: GpuAddress) -> Self {
        Self {
            engine,
            queue,
            processor: Processor::for_aql_queue(engine, queue, &NAMES),
            read_pointer,
            rung: false,
            name: "",
            completion: Completion::default(),
            scratch: None,
            unreleased: Unreleased::default(),
            is_strict: false,
        }
    }

    /// The host may have written anything, and seen any signal, before it wrote the next packet.
    pub fn doorbell(&mut self) {
        self.rung = true;
    }

    /// Call [`Self::complete`] afterwards.
    pub fn run(&mut self, slot: &Slot, switches: &Switches) -> Result<(), Hang> {
        let place = |text| Hang::Violation(format!("AQL packet {}: {text}", slot.index));
        let (name, mut packet) = packet::decode(&slot.words).map_err(place)?;
        (self.name, self.is_strict) = (name, switches.is_strict && switches.checks_hazards());
        self.processor.begin_packet(name, switches);
        self.sift(&mut packet);
        let outcome = self.execute(slot, &packet);
        self.processor.end_packet();
        outcome.map_err(|hang| match hang {
            Hang::Violation(text) => place(format!("{name}: {text}")),
            stuck => stuck,
        })
    }

    /// Signals the end of the packet that ran.
    pub fn complete(&mut self) {
        let completion = std::mem::take(&mut self.completion);
        if let Some(signal) = completion.signal {
            signal.send(self.queue, Change::Decrement);
        }
        if let Some(signal) = completion.returns_scratch {
            self.scratch = None;
            signal.send(self.queue, Change::Store(RETURNS_SCRATCH));
            _ = self.wait_until(signal, || Ok(!self.descriptor()?.uses_scratch_once));
        }
    }

    /// Takes out what the command `drop` names. A fence then has the next smaller scope.
    fn sift(&mut self, packet: &mut Packet) {
        packet.barrier = packet.barrier && self.processor.keeps(AQL_BARRIER);
        let fences = [
            (&mut packet.acquire, AQL_ACQUIRE),
            (&mut packet.release, AQL_RELEASE),
        ];
        for (scope, [agent, system]) in fences {
            match *scope {
                Scope::Agent if !self.processor.keeps(agent) => *scope = Scope::None,
                Scope::System if !self.processor.keeps(system) => *scope = Scope::Agent,
                _ => {}
            }
        }
    }

    /// The phases are those of HSA's system architecture, "Packet process flow".
    fn execute(&mut self, slot: &Slot, packet: &Packet) -> Result<(), Hang> {
        if std::mem::take(&mut self.rung) {
            self.processor.others_have_run(self.is_strict);
        }
        if packet.barrier {
            self.processor.drain();
        }
        (packet.completion).map_or(Ok(()), |signal| self.check_signal(signal))?;
        let wakes_host = |signal: Signal| signal.has_mailbox(&Memory::new(self.queue, self.name));
        if let Some(lack) = self.unreleased.add(packet)
            && self.is_strict
            && packet.completion.is_some_and(wakes_host)
        {
            return Err(Hang::Violation(format!("it wakes the host while {lack}")));
        }
        let mut start = self.engine.clock();
        let mut returns_scratch = None;
        match &packet.body {
            Body::Dispatch(launch) => {
                let kernel = self.kernel(launch)?;
                let queue = self.with_scratch_for(&kernel, launch)?;
                start = self.engine.clock();
                self.processor.acquire(acquire(packet.acquire));
                self.dispatch(slot, launch, &kernel, &queue)?;
                if queue.uses_scratch_once && launch.private_bytes != 0 {
                    returns_scratch = Some(self.inactive_signal(&queue)?);
                }
            }
            Body::Barrier { conditions, any } => {
                self.wait_for(conditions, *any)?;
                self.processor.acquire(acquire(packet.acquire));
            }
            Body::Pm4(jump) => {
                self.processor.acquire(acquire(packet.acquire));
                self.processor.call(jump)?;
            }
        }
        if self.queue.halted() {
            return Err(self.stuck());
        }
        let flag = packet.completion.map(Signal::value_address);
        let actions = release(packet.release, self.engine.model().xccs);
        self.processor.release(actions, flag);
        if returns_scratch.is_some() {
            self.processor.drain();
        }
        if let Some(signal) = packet.completion
            && self.descriptor()?.profiles
        {
            signal.stamp(&self.memory(), [start, self.engine.clock()]);
        }
        self.completion = Completion {
            signal: packet.completion,
            returns_scratch,
        };
        Ok(())
    }

    fn memory(&self) -> Memory<'a, S> {
        Memory::new(self.queue, self.name)
    }

    /// For a packet that has faulted, or whose queue was stopped.
    fn stuck(&self) -> Hang {
        Hang::Stuck(self.name)
    }

    fn descriptor(&self) -> Result<QueueDescriptor, Hang> {
        let queue = QueueDescriptor::read(self.queue, self.read_pointer).ok_or(self.stuck())?;
        if queue.reclaims_asynchronously {
            let text = "the asynchronous reclaim of scratch is not modelled";
            return Err(Hang::Violation(text.into()));
        }
        Ok(queue)
    }

    fn check_signal(&self, signal: Signal) -> Result<(), Hang> {
        let in_l2 = (self.processor).shares_through_l2("a signal", signal.value_address());
        match in_l2.or_else(|| signal.flaw(&self.memory())) {
            Some(text) => Err(Hang::Violation(text)),
            None => Ok(()),
        }
    }

    fn inactive_signal(&self, queue: &QueueDescriptor) -> Result<Signal, Hang> {
        let absent = "it needs scratch from the runtime, and the queue has no inactive signal";
        let signal = Signal::at(queue.inactive_signal).and_then(|it| it.ok_or(absent.into()));
        let signal = signal.map_err(Hang::Violation)?;
        self.check_signal(signal).map(|()| signal)
    }

    fn wait_until(
        &self,
        signal: Signal,
        holds: impl Fn() -> Result<bool, Hang>,
    ) -> Result<(), Hang> {
        let at = Span::word(signal.value_address().0, false);
        self.queue.poll(at, || match holds() {
            _ if self.queue.halted() => Some(Err(self.stuck())),
            Ok(false) => None,
            outcome => Some(outcome.map(drop)),
        })
    }

    fn wait_for(&mut self, conditions: &[Condition], any: bool) -> Result<(), Hang> {
        if conditions.is_empty() {
            return Ok(());
        }
        (conditions.iter()).try_for_each(|condition| self.check_signal(condition.signal))?;
        let holds = |condition: &Condition| {
            (condition.signal.value(&self.memory())).is_some_and(|value| condition.holds(value))
        };
        // A barrier-AND need not see all of its signals at 0 at once.
        for alternatives in conditions.chunks(if any { conditions.len() } else { 1 }) {
            self.wait_until(alternatives[0].signal, || {
                Ok(alternatives.iter().any(holds))
            })?;
        }
        self.processor.others_have_run(self.is_strict);
        Ok(())
    }

    fn kernel(&self, launch: &Launch) -> Result<Kernel, Hang> {
        (self.queue).charge(Step::Blocking(Span::word(launch.descriptor.0, true)));
        let words = self.memory().words(launch.descriptor, 16, Access::Read);
        Kernel::decode(self.engine, launch.descriptor, &words.ok_or(self.stuck())?)
            .map_err(|text| Hang::Violation(format!("the kernel descriptor: {text}")))
    }

    /// The queue's descriptor, once the runtime has made the scratch ring large enough. The firmware
    /// reads the ring's description anew when the queue is put on the GPU (ROCr's
    /// AsyncReclaimMainScratch), and when its copy has too small a ring, which tinygrad relies on.
    fn with_scratch_for(
        &mut self,
        kernel: &Kernel,
        launch: &Launch,
    ) -> Result<QueueDescriptor, Hang> {
        loop {
            let (mut queue, updates) = (self.descriptor()?, self.queue.updates());
            let suffices = |it: &Scratch| it.wave_bytes >= kernel.scratch_wave_bytes(launch);
            let copy = (self.scratch).filter(|(copy, at)| *at == updates && suffices(copy));
            queue.scratch = self
                .scratch
                .insert(copy.unwrap_or((queue.scratch, updates)))
                .0;
            if suffices(&queue.scratch) {
                return Ok(queue);
            }
            // The runtime frees the old ring at once (HandleInsufficientScratch).
            self.processor.drain();
            let signal = self.inactive_signal(&queue)?;
            let request = NEEDS_SCRATCH[usize::from(kernel.is_wave32())];
            signal.send(self.queue, Change::Store(request));
            self.wait_until(signal, || Ok(signal.value(&self.memory()) == Some(0)))?;
        }
    }

    fn dispatch(
        &mut self,
        slot: &Slot,
        launch: &Launch,
        kernel: &Kernel,
        queue: &QueueDescriptor,
    ) -> Result<(), Hang> {
        let mut user_sgprs = kernel.user_sgprs(self.engine, slot, launch, queue);
        let first = (launch.arguments & ADDRESS_MASK) + 4 * u64::from(kernel.preload.start);
        let count = kernel.preload.len() as u32;
        let preloaded = self.memory().words(GpuAddress(first), count, Access::Read);
        user_sgprs.extend(preloaded.ok_or(self.stuck())?);
        let registers = kernel.registers(self.engine, launch, &queue.scratch, &user_sgprs);
        let registers = registers.map_err(Hang::Violation)?;
        (self.processor).dispatch_with(&registers, launch.grid, kernel.initiator())
    }
}

/// No scope reaches the instruction cache (ROCr's InvalidateCodeCaches).
fn acquire(scope: Scope) -> CacheActions {
    let (near, l2) = (scope >= Scope::Agent, scope == Scope::System);
    CacheActions {
        invalidate: [false, near, near, near, l2],
        write_back: l2,
    }
}

/// The caches before L2 write through. Each die has an L2 of its own, so where there are several, even
/// the agent's other waves need a write-back (AMDGPUUsage, "Memory Model GFX942").
fn release(scope: Scope, dies: u32) -> CacheActions {
    CacheActions {
        invalidate: [false; 5],
        write_back: scope == Scope::System || scope == Scope::Agent && dies > 1,
    }
}
