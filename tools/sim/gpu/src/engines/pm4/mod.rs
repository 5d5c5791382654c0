//! The command processor of a compute ring. It knows nothing of the kernel but [`Submission`].
//!
//! Each packet is finished before the next begins, and there are no caches. It tells
//! [`crate::hazards`] of each step, which judges whether hardware would have done the same.

mod cache_control;
mod charges;
mod fields;
mod firmware;
mod generation;
#[cfg(test)]
pub(super) mod header_tests;
mod memory;
mod meter;
mod packet;
mod processor;
mod registers;
mod ring;
mod switches;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rescl_sim_config::Model;
use rescl_sim_shader::{Access, Chip, Exception, GpuAddress, Isa, ShaderCore, TrapHandler};

use crate::cost::{self, Region, Step};
use crate::hazards::{Pages, Span};
use crate::journal::Journal;
use crate::stats::Stats;
use crate::{clock, lock};

pub use fields::only;
pub use generation::{APERTURES, Generation, USER_QUEUE_APERTURES};
pub use memory::Memory;
pub use packet::{Test, address, join};
pub use processor::Processor;
pub use ring::take_job;
pub use switches::{AQL_ACQUIRE, AQL_BARRIER, AQL_RELEASE, Switches};

/// The bits of an address that page tables hold (AMDGPU_GMC_HOLE_MASK).
pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Of an IB's start and of its size, in bytes (amdgpu_hw_ip_info).
pub const IB_ALIGNMENT: u32 = 32;

/// An address as userspace writes it (amdgpu_gmc_sign_extend).
pub fn sign_extend(address: u64) -> u64 {
    ((address << 16).cast_signed() >> 16).cast_unsigned()
}

/// The hardware that all of a GPU's rings share.
pub struct Engine {
    model: &'static Model,
    generation: &'static Generation,
    registers: registers::Layout,
    core: ShaderCore,
    jobs: Mutex<JobCounts>,
    /// By address, how each kernel began that a user queue has run since the instruction caches were
    /// last invalidated.
    fetched_code: Mutex<HashMap<u64, Vec<u32>>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct JobCounts {
    begun: u64,
    ended: u64,
}

impl Engine {
    pub fn new(model: &'static Model) -> Self {
        let generation = Generation::of(model);
        let chip = Chip {
            isa: generation.isa,
            shader_engines: model.shader_engines,
        };
        Self {
            model,
            generation,
            registers: registers::Layout::of(generation.isa),
            core: ShaderCore::new(chip),
            jobs: Mutex::default(),
            fetched_code: Mutex::default(),
        }
    }

    /// For a job: runs `work`, and tells whether no other job was on the GPU meanwhile.
    fn alone_during<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let before = *lock(&self.jobs);
        let result = work();
        let alone = before.begun == before.ended + 1 && before == *lock(&self.jobs);
        (result, alone)
    }

    /// Runs the `work` of another engine, during which no job is alone on the GPU.
    pub fn as_job<T>(&self, work: impl FnOnce() -> T) -> T {
        lock(&self.jobs).begun += 1;
        let result = work();
        lock(&self.jobs).ended += 1;
        result
    }

    pub fn model(&self) -> &'static Model {
        self.model
    }

    pub fn isa(&self) -> Isa {
        self.generation.isa
    }

    /// The complaint, if the command processor would find `what` in L2 after the host has changed it.
    pub fn shares_through_l2(&self, pages: &dyn Pages, what: &str, address: u64) -> Option<String> {
        let cached = |address| pages.mapping(address).is_some_and(|m| m.cached && m.system);
        (self.generation.cp_uses_l2 && cached(address)).then(|| {
            format!("{what} is in system memory that L2 caches: it must be COHERENT or UNCACHED")
        })
    }

    /// The GPU's real-time counter.
    pub fn clock(&self) -> u64 {
        self.counter_at(clock::now())
    }

    fn counter_at(&self, time: Duration) -> u64 {
        (time.as_nanos() * u128::from(self.model.counter_khz) / 1_000_000) as u64
    }
}

/// What a job's packets run against. Its windows stay valid for as long as it is borrowed.
pub trait Submission: Pages {
    fn id(&self) -> u64;
    fn journal(&self) -> &Journal;
    fn stats(&self) -> &Stats;
    /// The addresses that are like `address`, and whether the GPU reaches them over the bus.
    fn across_bus(&self, address: u64) -> Option<(Range<u64>, bool)>;
    /// Hears of each access that `translate` refused.
    fn fault(&self, fault: Fault);
    /// Once set, no wave runs, and a packet that would wait is stuck.
    fn waves_killed(&self) -> &AtomicBool;
    /// Whether no further packet may run.
    fn halted(&self) -> bool;
    /// Whether the queue has the buffer in which end-of-pipe events wait. The kernel's rings do.
    fn has_eop_buffer(&self) -> bool {
        true
    }
    /// Whether an access may meet a retry fault, and be made again.
    fn replays(&self) -> bool {
        false
    }
    /// Refuses a dispatch for what the kernel has not set up.
    fn check_dispatch(&self) -> Result<(), String> {
        Ok(())
    }
    /// How often a user queue has been put on the GPU anew by UPDATE_QUEUE.
    fn updates(&self) -> u64 {
        0
    }
    /// A user queue's second-level trap handler.
    fn trap_handler(&self) -> Option<TrapHandler> {
        None
    }
    /// Hears of a user queue's wave that traps, in place of `fault`, while the dispatch still runs.
    fn exception(&self, _exception: Exception, _fault: Fault) {}
    /// Hears of a RELEASE_MEM's interrupt. On its own rings, the kernel only looks at its fences.
    fn interrupt(&self, _context: u32) {}

    /// The queue, as the cost model knows it.
    fn modelled(&self) -> cost::Queue<'_>;
    /// Tells the cost model of a step, if it is on.
    #[inline]
    fn charge(&self, step: Step<'_>) {
        let region = |address| {
            let (range, across_bus) = self.across_bus(address)?;
            Some(Region {
                range,
                across_bus,
                cached: self.mapping(address)?.cached,
            })
        };
        if let Some(model) = self.stats().cost.model() {
            model.charge(&self.modelled(), &region, step);
        }
    }
    /// Polls the word `at` with `check`, until that gives a value.
    fn poll<T>(&self, at: Span, mut check: impl FnMut() -> Option<T>) -> T {
        self.charge(Step::Poll);
        let mut paused = false;
        let outcome = clock::poll(Duration::from_millis(1), || {
            let outcome = check();
            paused |= outcome.is_none();
            outcome
        });
        self.charge(Step::Polled { at, paused });
        outcome
    }
}

#[derive(Clone, Copy)]
pub enum Client {
    CommandProcessor,
    Shader,
}

pub struct Fault {
    pub address: GpuAddress,
    pub access: Access,
    pub client: Client,
    /// Who made the access, in words.
    pub origin: String,
    pub culprit: Option<rescl_sim_shader::Culprit>,
}

impl Fault {
    /// GCVM_L2_PROTECTION_FAULT_STATUS, with the client ids of gfxhub_v3_0.c and gmc_v9_0.c.
    pub fn status(&self, is_mapped: bool, vmid: u32) -> u32 {
        let (refused, write) = match self.access {
            Access::Read => (2, 0),
            Access::Write => (4, 1),
            Access::Execute => (8, 0),
        };
        let client = match (self.client, self.access) {
            (Client::CommandProcessor, Access::Execute) => 4,
            (Client::CommandProcessor, _) => 5,
            (Client::Shader, Access::Execute) => 9,
            (Client::Shader, _) => 8,
        };
        (u32::from(!is_mapped) | refused) << 4 | client << 9 | write << 18 | vmid << 20
    }
}

/// Why a job will never reach its fence.
pub enum Hang {
    /// Something that hardware leaves undefined, or that is not modelled. The text names it.
    Violation(String),
    /// The named packet was still waiting when the job's time was up.
    Stuck(&'static str),
}
