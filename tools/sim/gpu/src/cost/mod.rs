//! The cost model: how long a driver's work would keep Linux, the bus and the GPU busy. Its times are
//! modelled, and no measurement. See docs/simulator/cost.md.
//!
//! Engines report their steps to a queue's `timeline`, which `weights` turns into time. This module
//! has the host's timeline, on which only Linux's work takes time. The `gate` ties the two together.

mod dispatch;
mod doorbells;
mod gate;
mod memory;
mod report;
pub mod spin;
mod time;
mod timeline;
mod usage;
mod weights;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{io, ptr};

use rescl_sim_config::GpuConfig;

pub use doorbells::Doorbells;
pub use memory::Region;
pub use time::Time;
pub use timeline::{Completion, Queue, Step, Timeline};
pub use usage::Usage;

use crate::{inside, lock};
use dispatch::Load;
use gate::Gate;
use report::Counts;
use time::{Ends, Part};
use weights::*;

/// Set once a model has started. Until then a reading of the clock need not look for the machine.
pub static EVER_ON: AtomicBool = AtomicBool::new(false);

/// Simulated time would jump to a time-out while the gate holds a completion back.
pub const NEEDS_REAL_TIME: &str = "the cost model does not work in simulated time";

/// The model of a machine, which is off at first.
#[derive(Default)]
pub struct Cost(OnceLock<Model>);

impl Cost {
    #[inline]
    pub fn model(&self) -> Option<&Model> {
        self.0.get()
    }

    /// `first` has the bus that Linux and the CPU are taken to copy over. `look` is as for
    /// [`Gate::keep`].
    pub fn start(
        &'static self,
        first: &GpuConfig,
        look: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<()> {
        if self.model().is_none() {
            crate::clock::can_see_threads()?;
            inside::spawn(move || self.0.wait().gate.keep(&look))?;
            self.0.get_or_init(|| Model {
                bus_rate: bus_rate(first.model),
                ..Model::default()
            });
            EVER_ON.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    #[inline]
    pub fn charge(&self, work: Work, amount: u64) {
        if let Some(model) = self.model() {
            model.work(work, amount);
        }
    }
}

/// What Linux or the CPU does, in proportion to an amount.
#[derive(Clone, Copy)]
pub enum Work {
    ListEntries,
    PagesWalked,
    NewSystemPages,
    VramBytesCleared,
    BytesMigrated,
    CpuBytesToVram,
    RetryFaults,
}

#[derive(Default)]
pub struct Model {
    bus_rate: Ends,
    gate: Gate,
    state: Mutex<State>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct State {
    host: Time,
    /// The host's time at the last report, and what each GPU has had to do since.
    reported: Time,
    loads: HashMap<usize, Load>,
    /// Whether a completion has come since the last submission.
    informed: bool,
    /// The interrupt that the next wait for one of KFD's events ends with.
    interrupt: Option<Time>,
    /// The GPUs' last store to each word, with its number among the completions.
    stores: HashMap<u64, (Time, u64)>,
    /// Linux's work that the running dispatch has had to wait for.
    stalls: Ends,
}

impl Model {
    fn count(&self, name: &[&'static str], amount: u64) {
        lock(&self.counts).add(name, amount);
    }

    fn in_kernel(&self, event: &'static str, amount: u64, each: Ends) {
        self.count(&["events", event], amount);
        lock(&self.state).host.spend(Part::Kernel, each * amount);
    }

    fn work(&self, work: Work, amount: u64) {
        let byte = Ends::from(1.0);
        let (event, each) = match work {
            Work::ListEntries => ("list_entries", LIST_ENTRY),
            Work::PagesWalked => ("pages_walked", PAGE_WALK),
            Work::NewSystemPages => ("new_system_pages", NEW_PAGE),
            Work::VramBytesCleared => ("vram_bytes_cleared", byte / DMA_RATE),
            Work::BytesMigrated => ("bytes_migrated", byte / self.bus_rate),
            Work::CpuBytesToVram => ("cpu_bytes_to_vram", byte / self.bus_rate),
            Work::RetryFaults => ("retry_faults", RETRY_FAULT),
        };
        // The gate's thread counts the CPU's bytes.
        if inside::is_engine_thread() && !matches!(work, Work::CpuBytesToVram) {
            self.count(&["events", event], amount);
            let stalls = &mut lock(&self.state).stalls;
            *stalls = *stalls + each * amount;
        } else {
            self.in_kernel(event, amount, each);
        }
    }

    /// A wait is charged when it succeeds: how often it times out depends on the simulator's speed.
    pub fn ioctl(&self, name: &str) {
        if !name.contains("WAIT") {
            self.in_kernel("system_calls", 1, SYSTEM_CALL);
        }
        if let Some((event, each)) = of_ioctl(name) {
            self.in_kernel(event, 1, each);
        }
    }

    /// Gives the time at which the host submits.
    pub fn submit(&self) -> Time {
        self.gate.note_submission();
        let mut state = lock(&self.state);
        let is_reply = std::mem::take(&mut state.informed);
        self.count(&["events", "round_trips"], is_reply.into());
        state.host
    }

    /// A wait in the kernel has ended. Linux learns of a job's end only from its interrupt, so that
    /// holds even if the thread has seen the end in memory.
    pub fn waited_for<'a>(&self, jobs: impl Iterator<Item = &'a Completion>) {
        let last = jobs.map(|job| job.time).reduce(|mut last, end| {
            last.wait_for(end);
            last
        });
        last.inspect(|last| self.woken(*last));
    }

    /// The same for KFD's events.
    pub fn waited_for_event(&self) {
        let interrupt = lock(&self.state).interrupt.take();
        interrupt.inspect(|raised| self.woken(*raised));
    }

    fn woken(&self, raised: Time) {
        let host = &mut lock(&self.state).host;
        let running = raised.plus(Part::RoundTrips, INTERRUPT + WAKE_UP);
        let sleeps = running.total().0[1] > host.total().0[1];
        self.count(&["events", "interrupts_waited_for"], sleeps.into());
        host.wait_for(running);
        host.spend(Part::Kernel, SYSTEM_CALL);
    }

    /// For a thread that polls: sleeps until a completion has been made. False if none is coming.
    pub fn listen(&self) -> bool {
        self.gate.listen()
    }

    fn deliver(&self, time: Time, at: Option<u64>) {
        self.gate.pass(time);
        at.inspect(|at| self.store(*at, time));
        let mut state = lock(&self.state);
        state.host.wait_for(time);
        state.informed = true;
    }

    fn store(&self, at: u64, time: Time) {
        let number = self.gate.completions();
        lock(&self.state).stores.insert(at, (time, number));
    }

    fn interrupt(&self, raised: Option<Time>) {
        self.count(&["events", "interrupts"], 1);
        lock(&self.state).interrupt = raised;
    }

    fn begin_poll(&self) -> u64 {
        self.gate.set_polling(true);
        self.gate.completions()
    }

    /// When the word got its value. If the wait paused and no engine stored the word after
    /// completion `since`, the host is taken to have.
    fn end_poll(&self, at: u64, since: Option<u64>) -> Time {
        self.gate.set_polling(false);
        self.count(&["events", "waits_on_the_gpu"], 1);
        let state = lock(&self.state);
        match (state.stores.get(&at), since) {
            (Some((time, number)), _) if Some(*number) > since => *time,
            (_, Some(_)) => state.host,
            _ => Time::default(),
        }
    }

    fn load(&self, gpu: &GpuConfig, more: &Load) {
        let loads = &mut lock(&self.state).loads;
        (loads.entry(ptr::from_ref(gpu).addr()).or_default()).add(more);
    }

    fn take_stalls(&self) -> Ends {
        std::mem::take(&mut lock(&self.state).stalls)
    }

    /// The end of the critical path. Each queue's timeline has had the GPU to itself, so this also
    /// leaves time for all their work on what they share.
    fn now(&self) -> Time {
        let state = &mut *lock(&self.state);
        for (_, load) in state.loads.drain() {
            (state.host).wait_for(state.reported.plus(Part::Shaders, load.alus));
            (state.host).wait_for(state.reported.plus(Part::Memory, load.of_memory()));
        }
        state.reported = state.host;
        state.host
    }
}
