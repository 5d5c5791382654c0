//! The timelines of one queue: its command processor, its waves and the end of its pipe.
//! Each runs ahead of the others until a step makes it wait.

use std::ops::Range;
use std::sync::Mutex;

use rescl_sim_config::GpuConfig;
use rescl_sim_shader::Cache;

use super::Model;
use super::dispatch::{Length, Load, Placement, used};
use super::memory::{Caches, Regions, Source};
use super::time::{Ends, Part, Time};
use super::usage::{PATH_NAMES, Usage};
use super::weights::*;
use crate::hazards::{CacheActions, Span};
use crate::lock;

/// What an engine does.
pub enum Step<'a> {
    /// Work that the host submitted at this time reaches the queue.
    Doorbell(Time),
    /// The same for a job of Linux's scheduler, with the ends of the jobs that it depends on.
    Job(Time, &'a [&'a Completion]),
    /// A PM4 or SDMA packet, and its dwords.
    Packet(&'static str, u64),
    AqlPacket(&'static str),
    /// The fetch of an IB.
    Fetch(Range<u64>),
    /// An access that the next packet waits for.
    Blocking(Span),
    /// Waits for the waves.
    Drain,
    /// Waits for the end of the pipe too, as AQL's barrier bit does.
    Barrier,
    Acquire(CacheActions),
    /// An event at the end of the pipe. The command processor goes on.
    Release(CacheActions),
    /// Comes before a store that someone may wait for, or an interrupt, and **blocks** until the
    /// host may learn of it. It follows the last release if `released`, and else the last packet.
    Signal {
        at: Option<u64>,
        released: bool,
    },
    /// A store at the end of the pipe that only the queue itself waits for.
    OwnFlag(u64),
    /// `polled` is for the signals of AQL and SDMA queues. ROCr polls those for 200 µs before it
    /// sleeps (InterruptSignal::WaitRelaxed), by the CPU's own counter, which `spin` cannot stop.
    Interrupt {
        polled: bool,
    },
    /// These two enclose a wait for a word. `paused` if it did not hold at once.
    Poll,
    Polled {
        at: Span,
        paused: bool,
    },
    /// The next packet waits for it. A fill has no source.
    Copy {
        from: Option<u64>,
        to: u64,
        bytes: u64,
    },
    /// SDMA sets each copy up apart.
    StartSdma,
    /// With the number of dies that it spreads over.
    Dispatch(&'a Usage, u32),
}

/// When a job ended, and on which queue.
pub struct Completion {
    pub(super) time: Time,
    queue: usize,
}

#[derive(Default)]
pub struct Timeline(Mutex<Clocks>);

impl Timeline {
    /// Of the last [`Step::Signal`].
    pub fn completion(&self) -> Completion {
        Completion {
            time: lock(&self.0).signalled,
            queue: self.identity(),
        }
    }

    fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// A queue, as the model needs it.
pub struct Queue<'a> {
    pub timeline: &'a Timeline,
    pub gpu: &'a GpuConfig,
}

#[derive(Default)]
struct Clocks {
    processor: Time,
    /// When the next dispatch can start, and when all waves have ended.
    units_free: Time,
    waves_done: Time,
    end_of_pipe: Time,
    signalled: Time,
    /// Whether a dispatch came after the last drain.
    has_waves: bool,
    /// Whether only copies have come since the last copy. They overlap each other's latency.
    copying: bool,
    /// The number of stores that had been delivered when the present wait began.
    poll_began: u64,
    caches: Caches,
}

fn after(start: Time, length: Length) -> Time {
    (start.plus(Part::Shaders, length.instructions))
        .plus(Part::Memory, length.whole - length.instructions)
}

struct Charge<'a> {
    model: &'a Model,
    queue: &'a Queue<'a>,
    regions: Regions<'a>,
    clocks: &'a mut Clocks,
}

impl Model {
    pub fn charge(&self, queue: &Queue<'_>, regions: Regions<'_>, step: Step<'_>) {
        let mut charge = Charge {
            model: self,
            queue,
            regions,
            // Only the queue's own thread takes this lock.
            clocks: &mut lock(&queue.timeline.0),
        };
        charge.step(step);
    }
}

impl Charge<'_> {
    fn step(&mut self, step: Step<'_>) {
        let (model, clocks) = (self.model, &mut *self.clocks);
        clocks.copying &= matches!(step, Step::Packet(..) | Step::StartSdma | Step::Copy { .. });
        match step {
            Step::Doorbell(rung) => {
                (clocks.processor).wait_for(rung.plus(Part::RoundTrips, DOORBELL));
            }
            Step::Job(submitted, dependencies) => self.job(submitted, dependencies),
            Step::Packet(name, dwords) => {
                model.count(&["packets", name], 1);
                model.count(&["events", "packet_dwords"], dwords);
                (clocks.processor).spend(Part::Packets, PACKET + DWORD * dwords);
            }
            Step::AqlPacket(name) => {
                clocks.processor.spend(Part::Packets, AQL_PACKET);
                self.step(Step::Packet(name, 16));
            }
            Step::Fetch(range) => {
                let source = self.source(range.start);
                let (bytes, mut load) = (range.end - range.start, Load::default());
                load.moving(self.queue.gpu.model, source, false, bytes);
                model.count(&["ib_bytes", source.name()], bytes);
                (self.clocks.processor).spend(Part::Packets, source.latency() + load.of_memory());
            }
            Step::Blocking(span) => self.block_on(&span),
            Step::Drain => self.drain(),
            Step::Barrier => {
                let released = clocks.end_of_pipe;
                self.drain();
                self.clocks.processor.wait_for(released);
            }
            Step::Acquire(actions) => {
                let length = self.act_on_caches(actions);
                self.clocks.processor.spend(Part::Barriers, length);
            }
            Step::Release(actions) => {
                let mut idle = clocks.processor;
                idle.wait_for(clocks.waves_done);
                (clocks.end_of_pipe).wait_for(idle.plus(Part::Barriers, DRAIN));
                let length = self.act_on_caches(actions);
                self.clocks.end_of_pipe.spend(Part::Barriers, length);
            }
            Step::Signal { at, released } => {
                let sent = match released {
                    true => clocks.end_of_pipe,
                    false => clocks.processor,
                };
                self.clocks.signalled = sent.plus(Part::RoundTrips, self.one_way(at));
                model.deliver(self.clocks.signalled, at);
            }
            Step::OwnFlag(at) => {
                let sent = clocks.end_of_pipe;
                model.store(at, sent.plus(Part::Barriers, self.one_way(Some(at))));
            }
            Step::Interrupt { polled } => model.interrupt((!polled).then_some(clocks.signalled)),
            Step::Poll => clocks.poll_began = model.begin_poll(),
            Step::Polled { at, paused } => {
                let since = paused.then_some(clocks.poll_began);
                (clocks.processor).wait_for(model.end_poll(at.range.start, since));
                self.block_on(&at);
            }
            Step::Copy { from, to, bytes } => self.copy(from, to, bytes),
            Step::StartSdma => clocks.processor.spend(Part::Packets, SDMA_START),
            Step::Dispatch(usage, xccs) => self.dispatch(usage, xccs),
        }
    }

    fn source(&self, address: u64) -> Source {
        (self.regions)(address).map_or(Source::L2, |region| Source::behind(&region, false))
    }

    /// To a word, or else to the host.
    fn one_way(&self, to: Option<u64>) -> Ends {
        to.map_or(Source::BusUncached, |to| self.source(to))
            .latency()
            / 2.0
    }

    /// Linux hears of another ring's job by its interrupt, and only then wakes the scheduler. For a
    /// job of the same ring it drains the pipe (amdgpu_cs_sync_rings).
    fn job(&mut self, mut ready: Time, dependencies: &[&Completion]) {
        for Completion { time, queue } in dependencies {
            self.model.count(&["events", "dependencies"], 1);
            match *queue == self.queue.timeline.identity() {
                true => self.clocks.processor.wait_for(*time),
                false => ready.wait_for(time.plus(Part::RoundTrips, INTERRUPT)),
            }
        }
        self.step(Step::Doorbell(ready.plus(Part::RoundTrips, WAKE_UP)));
        self.clocks.processor.spend(Part::Packets, JOB);
    }

    fn block_on(&mut self, span: &Span) {
        let source = self.clocks.caches.source_of(span, self.regions);
        self.model.count(&["blocking_accesses", source.name()], 1);
        (self.clocks.processor).spend(Part::Packets, source.latency());
    }

    fn drain(&mut self) {
        let clocks = &mut *self.clocks;
        if std::mem::take(&mut clocks.has_waves) {
            self.model.count(&["events", "drains"], 1);
            (clocks.processor).wait_for(clocks.waves_done.plus(Part::Barriers, DRAIN));
        }
    }

    /// Gives the time that it takes.
    fn act_on_caches(&mut self, actions: CacheActions) -> Ends {
        let names = ["instruction", "scalar", "vector", "gl1", "l2"];
        for (name, _) in (names.iter().zip(actions.invalidate)).filter(|(_, done)| *done) {
            self.model.count(&["invalidations", name], 1);
        }
        (self.model).count(&["events", "write_backs"], actions.write_back.into());
        self.clocks.caches.apply(actions);
        let (near, l2) = actions.invalidate.split_at(Cache::L2 as usize);
        NEAR_CACHES * u64::from(near.contains(&true))
            + L2_FLUSH * u64::from(l2[0] || actions.write_back)
    }

    fn copy(&mut self, from: Option<u64>, to: u64, bytes: u64) {
        let (mut load, mut latency) = (Load::default(), Ends::default());
        for (address, write) in from.map(|at| (at, false)).into_iter().chain([(to, true)]) {
            let source = self.source(address);
            self.model.count(&["dma_bytes", source.name()], bytes);
            load.moving(self.queue.gpu.model, source, write, bytes);
            latency = latency + source.latency();
        }
        self.model.load(self.queue.gpu, &load);
        let is_first = !std::mem::replace(&mut self.clocks.copying, true);
        let moving = load.of_memory().max(Ends::from(bytes) / DMA_RATE);
        (self.clocks.processor).spend(Part::Memory, moving + latency * u64::from(is_first));
    }

    fn dispatch(&mut self, usage: &Usage, xccs: u32) {
        let (model, clocks, gpu) = (self.model, &mut *self.clocks, self.queue.gpu.model);
        let placement = Placement::new(gpu, xccs, usage.shape);
        let traffic = (clocks.caches).run(usage, placement.near_caches, self.regions);
        clocks.caches.limit_to(l2_bytes(gpu));
        let estimate = placement.estimate(usage, &traffic, self.regions);
        model.load(self.queue.gpu, &estimate.load);

        // The command processor stays one dispatch ahead of the waves.
        clocks.processor.spend(Part::Packets, DISPATCH);
        clocks.processor.wait_for(clocks.units_free);
        let start = clocks.processor.plus(Part::Kernel, model.take_stalls());
        clocks.units_free = after(start, estimate.busy);
        clocks.waves_done.wait_for(after(start, estimate.done));
        clocks.has_waves = true;

        for (name, count) in [
            ("dispatches", 1),
            ("xccs_used", xccs.into()),
            ("waves", placement.waves),
            ("wave_slots", placement.slots),
            ("instructions", usage.instructions),
            ("atomics", usage.atomics.values().sum()),
            ("atomic_chains", *usage.atomics.values().max().unwrap_or(&0)),
        ] {
            model.count(&["events", name], count);
        }
        for (group, paths) in [
            ("lines_read", traffic.read),
            ("lines_written", traffic.written),
        ] {
            for (path, lines) in PATH_NAMES.into_iter().zip(&paths) {
                used(lines)
                    .for_each(|(from, count)| model.count(&[group, path, from.name()], count));
            }
        }
    }
}
