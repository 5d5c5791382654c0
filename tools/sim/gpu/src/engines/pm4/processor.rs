//! Runs the packets of one job, or of a user queue, one after another. It keeps the registers, starts
//! dispatches on the shader core, and tells the hazard checks of each step.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rescl_sim_shader::{
    Access, Cache, Culprit, Descriptor, Dispatch, GpuAddress, Stop, Textures, Traps,
};

use super::fields::CS_PARTIAL_FLUSH;
use super::generation::{APERTURES, USER_QUEUE_APERTURES};
use super::memory::{AlreadyMapped, Memory, Tlb};
use super::meter::Meter;
use super::packet::{self, Dma, Grid, Interrupt, Packet, Place, Source, Store, Test, Value, width};
use super::registers::RegisterFile;
use super::switches::{MEM_SYNC, Sieve, Switches, WAIT, Waivers};
use super::{Client, Engine, Fault, Hang, IB_ALIGNMENT, Submission, sign_extend};
use crate::clock::{self, GpuTime};
use crate::cost::Step;
use crate::hazards::{CacheActions, CacheNames, Checker, Leftovers, Origin, Span, Trace};
use crate::journal::{Event, Loaded};
use crate::lock;

/// The state of a user queue, or of one of the kernel's rings during one job. There no register and
/// no cache carries over from the job before: another process may have run in between.
pub struct Processor<'a, S: Submission> {
    pub(super) engine: &'a Engine,
    pub(super) job: &'a S,
    pub(super) registers: RegisterFile<'a>,
    pub(super) sieve: Sieve,
    /// A user queue has none: its page tables change at any time.
    tlb: Option<Tlb>,
    pub(super) hazards: Option<Checker<'a>>,
    pub(super) names: &'static CacheNames,
    /// How many XCCs share a dispatch.
    pub(super) dies: u32,
    /// The packet that runs.
    pub(super) origin: Origin,
    user_queue: bool,
    in_job: bool,
    no_exec: bool,
    scalar_loads: bool,
    waivers: Waivers,
    /// The address after the timestamp, if the last RELEASE_MEM stored one.
    timestamp_end: Option<u64>,
    /// What the last RELEASE_MEMs of a user queue have yet to do.
    releases: Vec<(Option<Store>, Option<Interrupt>)>,
}

/// Where packets are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Ring,
    Ib,
}

impl Place {
    pub(super) fn span(self, bytes: u64) -> Span {
        Span {
            range: self.address.0..self.address.0 + bytes,
            through_l2: self.through_l2,
        }
    }
}

impl Store {
    fn perform<S: Submission>(self, memory: &Memory<'_, S>, engine: &Engine) {
        let value = match self.value {
            Value::Immediate(value) => Some(value),
            Value::Clock => Some(engine.clock()),
            Value::Memory(from) => memory.load(from.address, self.wide),
        };
        value.and_then(|value| memory.store(self.to.address, value, self.wide));
    }
}

impl<'a, S: Submission> Processor<'a, S> {
    pub fn new(engine: &'a Engine, job: &'a S, switches: &Switches, before: Leftovers) -> Self {
        let mut processor = Self::idle(engine, job, false);
        processor.begin_job(switches, before);
        processor
    }

    pub(super) fn idle(engine: &'a Engine, job: &'a S, user_queue: bool) -> Self {
        Self {
            engine,
            job,
            registers: RegisterFile::new(engine.model, &engine.registers, user_queue),
            sieve: Sieve::default(),
            tlb: (!user_queue).then(Tlb::default),
            hazards: None,
            names: &engine.generation.cache_format.names,
            dies: 1,
            origin: Origin {
                packet: "",
                job: 0,
                dword: 0,
            },
            user_queue,
            in_job: false,
            no_exec: false,
            scalar_loads: false,
            waivers: Waivers::default(),
            timestamp_end: None,
            releases: Vec::new(),
        }
    }

    pub(super) fn begin_job(&mut self, switches: &Switches, before: Leftovers) {
        lock(&self.engine.jobs).begun += 1;
        (self.in_job, self.origin.job) = (true, self.job.id());
        self.sieve = Sieve::new(switches, self.job.journal().is_kept());
        let checker = || {
            self.hazards
                .take()
                .unwrap_or_else(|| Checker::new(self.job, self.names, self.dies, before))
        };
        self.hazards = switches.checks_hazards().then(checker);
        self.no_exec = switches.no_exec;
        self.scalar_loads = switches.scalar_loads;
        self.waivers = switches.waivers;
    }

    pub(super) fn end_job(&mut self) {
        if !std::mem::take(&mut self.in_job) {
            return;
        }
        lock(&self.engine.jobs).ended += 1;
        if !self.sieve.names.is_empty() {
            self.job.journal().record(|| Event::Packets {
                job: self.job.id(),
                names: std::mem::take(&mut self.sieve.names),
            });
        }
    }

    /// What the kernel emits for IB_FLAG_EMIT_MEM_SYNC (gfx_v*_emit_mem_sync).
    pub fn sync_memory(&mut self) {
        if self.sieve.keeps(MEM_SYNC) {
            let everything = CacheActions {
                invalidate: [true; 5],
                write_back: true,
            };
            self.note(|hazards| hazards.acquire(everything));
            self.job.charge(Step::Acquire(everything));
        }
    }

    /// Runs an IB and those that it chains to.
    pub fn run(&mut self, address: u64, bytes: u32) -> Result<(), Hang> {
        let mut next = self.run_one(address, bytes)?;
        // A chain may be a loop, which must let simulated time pass.
        let time = GpuTime::start();
        while let Some((address, bytes)) = next {
            time.as_ref().map(GpuTime::step);
            self.check_time("INDIRECT_BUFFER")?;
            next = self.run_one(address, bytes)?;
        }
        Ok(())
    }

    fn check_time(&self, packet: &'static str) -> Result<(), Hang> {
        match self.job.waves_killed().load(Ordering::SeqCst) {
            true => Err(Hang::Stuck(packet)),
            false => Ok(()),
        }
    }

    /// Call it after the last IB, with the number of the newest job submitted so far.
    pub fn finish(mut self, newest_job: u64) -> Leftovers {
        let hazards = self.hazards.take();
        hazards.map_or_else(Leftovers::default, |hazards| hazards.finish(newest_job))
    }

    /// Gives the IB that this one chains to.
    fn run_one(&mut self, address: u64, bytes: u32) -> Result<Option<(u64, u32)>, Hang> {
        let name = format_args!("the IB at {address:#x}");
        let violation = |text| Hang::Violation(format!("{name}: {text}"));
        // Neither kfdtest nor tinygrad pads the IBs of a user queue.
        let alignment = if self.user_queue { 4 } else { IB_ALIGNMENT };
        let start = packet::address(address, alignment.into()).map_err(violation)?;
        if bytes == 0 || !bytes.is_multiple_of(alignment) {
            return Err(violation(format!(
                "its size, {bytes} bytes, is not a positive multiple of {alignment}"
            )));
        }
        (self.job).charge(Step::Fetch(start.0..start.0 + u64::from(bytes)));
        // Mesa and ROCm both map theirs executable, so that is required.
        match Memory::new(self.job, "the fetch of an IB").words(start, bytes / 4, Access::Execute) {
            Some(words) => self.run_packets(&name, &words, Level::Ib),
            None => Ok(None),
        }
    }

    /// Gives the IB that the packets chain to.
    pub(super) fn run_packets(
        &mut self,
        name: &dyn Display,
        words: &[u32],
        level: Level,
    ) -> Result<Option<(u64, u32)>, Hang> {
        let mut rest = words;
        let is_modelled = self.job.stats().cost.model().is_some();
        while !rest.is_empty() {
            let offset = words.len() - rest.len();
            let place = |text| Hang::Violation(format!("{name}, dword {offset}: {text}"));
            let (opcode, packet) =
                packet::decode(&mut rest, self.engine.generation).map_err(place)?;
            if !matches!(packet, Packet::Nop | Packet::Release { .. }) {
                self.complete_releases();
            }
            if self.job.halted() {
                return Err(Hang::Stuck(opcode));
            }
            (self.origin.packet, self.origin.dword) = (opcode, offset);
            if is_modelled {
                self.charge_packet(&packet, &words[offset..], rest);
            }
            match (packet, level) {
                (Packet::Chain { address, bytes }, Level::Ib) if rest.is_empty() => {
                    return Ok(Some((address, bytes)));
                }
                (Packet::Call { address, bytes }, Level::Ring) => self.run(address, bytes)?,
                (packet, _) => self.execute(packet, &mut rest).map_err(|hang| match hang {
                    Hang::Violation(text) => place(format!("{opcode}: {text}")),
                    stuck => stuck,
                })?,
            }
        }
        Ok(None)
    }

    /// Makes the stores and interrupts of the RELEASE_MEMs that have passed.
    pub fn complete_releases(&mut self) {
        self.complete_each_release(|| ());
    }

    /// The same, with a call after each, and before the host can learn of the next.
    pub fn complete_each_release(&mut self, after_each: impl Fn()) {
        for (store, interrupt) in self.releases.drain(..) {
            let raise = |when| {
                if let Some(interrupt) = interrupt.as_ref().filter(|i| i.after_store == when) {
                    self.job.interrupt(interrupt.context);
                }
            };
            raise(false);
            let memory = Memory::new(self.job, "RELEASE_MEM");
            if let Some(store) = store {
                store.perform(&memory, self.engine);
            }
            raise(true);
            after_each();
        }
    }

    /// `rest` is what follows in the IB. An access that faults is dropped, and the stream goes on.
    fn execute(&mut self, packet: Packet<'_>, rest: &mut &[u32]) -> Result<(), Hang> {
        match packet {
            Packet::Nop => {}
            Packet::Chain { .. } => {
                return Err(Hang::Violation("a chain must end its IB".into()));
            }
            // (RADV's radv_CmdExecuteCommands)
            Packet::Call { .. } => {
                let text = "a compute ring cannot call a second-level IB; only CHAIN works";
                return Err(Hang::Violation(text.into()));
            }
            Packet::Event(event) => {
                if self.sieve.keeps(event.name) && event.kind == CS_PARTIAL_FLUSH {
                    self.note(Checker::wait_for_waves);
                }
            }
            Packet::Acquire { .. } if self.hazards.is_none() && self.sieve.is_idle() => {}
            Packet::Acquire { mut caches, range } => {
                if self.waivers.tc_wb_action {
                    caches = caches.completed();
                }
                let actions = caches.actions(|name| self.sieve.keeps(name));
                if actions.invalidate[Cache::Instruction as usize] {
                    lock(&self.engine.fetched_code).clear();
                }
                match range.filter(|range| !self.waivers.means_all_memory(range)) {
                    Some(range) => self.note(|hazards| hazards.acquire_range(actions, &range)),
                    None => self.note(|hazards| hazards.acquire(actions)),
                }
            }
            Packet::Release {
                caches,
                store,
                interrupt,
            } => {
                let actions = caches.actions(|name| self.sieve.keeps(name));
                self.check_release(actions, store.as_ref(), rest)?;
                self.releases.push((store, interrupt));
                if !self.user_queue {
                    self.complete_releases();
                }
            }
            Packet::SetRegisters { first, values } => self.set_registers(first, values)?,
            Packet::SetPairs { space, pairs } => {
                for [offset, value] in pairs {
                    self.set_registers(space + offset, &[*value])?;
                }
            }
            Packet::LoadRegisters { first, count, from } => {
                let values = self.read_words(from, count)?;
                self.set_registers(first, &values.unwrap_or_default())?;
            }
            Packet::Dispatch { grid, initiator } => {
                let dim = match grid {
                    Grid::Direct(dim) => Some(dim),
                    Grid::Indirect(from) => self.read_words(from, 3)?.map(|d| [d[0], d[1], d[2]]),
                };
                dim.map_or(Ok(()), |dim| self.dispatch(dim, initiator))?;
            }
            Packet::Write { to, stride, words } => self.write(to, stride, words, rest)?,
            Packet::Copy(store) => {
                let (origin, bytes) = (self.origin, width(store.wide));
                let read = match store.value {
                    Value::Memory(from) => Some(from.span(bytes)),
                    _ => None,
                };
                self.check(|hazards| hazards.packet(origin, read, Some(store.to.span(bytes))))?;
                store.perform(&self.memory(), self.engine);
            }
            Packet::Wait { at, test } => {
                if self.sieve.keeps(WAIT) {
                    self.wait(at, &test)?;
                }
            }
            Packet::Dma(dma) => self.dma(dma)?,
            Packet::Skip { unless, dwords } => {
                let beyond = || Hang::Violation("it skips past the end of the IB".into());
                let after = rest.get(dwords as usize..).ok_or_else(beyond)?;
                let origin = self.origin;
                self.check(|hazards| hazards.packet(origin, Some(unless.span(4)), None))?;
                if self.memory().load(unless.address, false) == Some(0) {
                    *rest = after;
                }
            }
        }
        Ok(())
    }

    pub(super) fn note(&mut self, step: impl FnOnce(&mut Checker<'a>)) {
        self.hazards.as_mut().map(step);
    }

    fn check(
        &mut self,
        step: impl FnOnce(&mut Checker<'a>) -> Result<(), String>,
    ) -> Result<(), Hang> {
        (self.hazards.as_mut().map_or(Ok(()), step)).map_err(Hang::Violation)
    }

    fn memory(&self) -> Memory<'_, S> {
        Memory::new(self.job, self.origin.packet).with_tlb(self.tlb.as_ref())
    }

    fn read_words(&mut self, from: Place, count: u32) -> Result<Option<Vec<u32>>, Hang> {
        let (origin, span) = (self.origin, from.span(4 * u64::from(count)));
        self.check(|hazards| hazards.packet(origin, Some(span), None))?;
        Ok(self.memory().words(from.address, count, Access::Read))
    }

    fn set_registers(&mut self, first: u32, values: &[u32]) -> Result<(), Hang> {
        for (offset, value) in (first..).zip(values) {
            let written = (self.registers).write(offset, *value, |name| self.sieve.keeps(name));
            written.map_err(Hang::Violation)?;
        }
        Ok(())
    }

    /// Whether a store to `to` can only be meant for someone else: the IB never waits for it.
    pub(super) fn is_for_others(&self, to: Place, mut rest: &[u32]) -> bool {
        while !rest.is_empty() {
            match packet::decode(&mut rest, self.engine.generation) {
                Ok((_, Packet::Wait { at, .. })) if at.address == to.address => return false,
                Ok((_, Packet::Chain { .. } | Packet::Call { .. })) | Err(_) => return false,
                Ok(_) => {}
            }
        }
        true
    }

    /// Passes on what `verdict` has against a store as a flag for the host, if it is one.
    fn check_flag(
        &self,
        to: Place,
        rest: &[u32],
        verdict: impl FnOnce(&Checker<'a>) -> Result<(), String>,
    ) -> Result<(), Hang> {
        match self.hazards.as_ref().map(verdict) {
            Some(Err(text)) if self.is_for_others(to, rest) => Err(Hang::Violation(text)),
            _ => Ok(()),
        }
    }

    fn write(&mut self, to: Place, stride: bool, words: &[u32], rest: &[u32]) -> Result<(), Hang> {
        let dwords = if stride { words.len() as u64 } else { 1 };
        let (origin, span) = (self.origin, to.span(4 * dwords));
        if dwords <= 2 {
            self.check_flag(to, rest, |hazards| hazards.flag_now(&span))?;
        }
        self.check(|hazards| hazards.packet(origin, None, Some(span)))?;
        let mut pairs = (to.address.0..).step_by(4).zip(words);
        pairs.try_for_each(|(at, word)| {
            let at = if stride { GpuAddress(at) } else { to.address };
            self.memory().store(at, (*word).into(), false)
        });
        Ok(())
    }

    fn check_release(
        &mut self,
        actions: CacheActions,
        store: Option<&Store>,
        rest: &[u32],
    ) -> Result<(), Hang> {
        if !self.job.has_eop_buffer() {
            return Err(Hang::Violation("the queue has no EOP buffer".into()));
        }
        let origin = self.origin;
        let span = store.map(|store| store.to.span(width(store.wide)));
        self.note(|hazards| hazards.release(origin, actions, span.clone()));
        let timestamp_end = self.timestamp_end.take();
        let Some((store, span)) = store.zip(span) else {
            return Ok(());
        };
        match store.value {
            Value::Clock => self.timestamp_end = Some(span.range.end),
            // It says only that the timestamp has been written (Mesa's si_query_hw_do_emit_stop).
            _ if !store.wide && timestamp_end == Some(span.range.start) => {}
            _ => self.check_flag(store.to, rest, |hazards| hazards.flag_at_end_of_pipe(&span))?,
        }
        Ok(())
    }

    fn wait(&mut self, at: Place, test: &Test) -> Result<(), Hang> {
        let (paused, alone) = self.engine.alone_during(|| {
            let mut paused = false;
            let fails = |word| !test.holds(word as u32);
            self.job.poll(at.span(4), || {
                if !self.memory().load(at.address, false).is_some_and(fails) {
                    return Some(Ok(paused));
                }
                paused = true;
                self.check_time(self.origin.packet).err().map(Err)
            })
        });
        let changed_by_host = paused? && alone;
        self.check(|hazards| hazards.waited(at.span(4), changed_by_host))
    }

    fn dma(&mut self, Dma { from, to, bytes }: Dma) -> Result<(), Hang> {
        if self.no_exec {
            return Ok(());
        }
        // A prefetch changes nothing, and Mesa waits for DMA by moving no bytes.
        if let Some(to) = to.filter(|_| bytes != 0) {
            let read = match from {
                Source::Fill(_) => None,
                Source::Memory(from) => Some(from.span(bytes.into())),
            };
            let origin = self.origin;
            self.check(|hazards| hazards.packet(origin, read, Some(to.span(bytes.into()))))?;
        }
        let data = match from {
            Source::Fill(word) => Some(word.to_le_bytes().repeat(bytes as usize / 4)),
            Source::Memory(from) => self.memory().read(from.address, bytes, Access::Read),
        };
        (data.zip(to)).and_then(|(data, to)| self.memory().write(to.address, &data));
        Ok(())
    }

    pub(super) fn dispatch(&mut self, dim: [u32; 3], initiator: u32) -> Result<(), Hang> {
        if self.user_queue {
            self.check_time(self.origin.packet)?;
        }
        self.job.journal().record(|| Event::Dispatch {
            job: self.job.id(),
            initiator,
            dim,
            registers: self.registers.by_name(),
        });
        self.job.stats().dispatches.add(1);
        if self.no_exec {
            return Ok(());
        }
        let registers = match self.waivers.accum_offset {
            true => self.registers.without_agprs().for_dispatch(dim, initiator),
            false => self.registers.for_dispatch(dim, initiator),
        };
        let registers = registers.map_err(Hang::Violation)?;
        self.job.check_dispatch().map_err(Hang::Violation)?;
        if self.user_queue && self.hazards.is_some() {
            self.check_code(&registers).map_err(Hang::Violation)?;
        }
        let (engine, origin) = (self.engine, self.origin);
        let trace = Trace::new(
            self.job,
            engine.generation.has_gl1,
            &registers,
            self.hazards.as_ref(),
        );
        let checker = self.hazards.as_ref().map(|_| &trace as _);
        let time = GpuTime::start();
        let meter = Meter::new(self.job, checker, time.as_ref());
        let (job, written) = (self.job, &self.registers);
        let describe = |fault: &rescl_sim_shader::Fault| {
            // The likeliest cause of a wild address.
            let unset = (written.unset_user_data()).map_or(String::new(), |t| format!("; {t}"));
            let item = Culprit::of(fault, &registers, &AlreadyMapped(job));
            Fault {
                address: fault.address,
                access: fault.access,
                client: Client::Shader,
                origin: format!("{item} (pc {:#x}{unset})", sign_extend(fault.pc.0)),
                culprit: Some(item),
            }
        };
        let report = |exception, fault: &_| job.exception(exception, describe(fault));
        let descriptors = Mutex::new(BTreeSet::new());
        let note = |descriptor: &Descriptor| {
            if job.journal().is_kept() {
                lock(&descriptors).insert(descriptor.clone());
            }
        };
        let (result, alone) = engine.alone_during(|| {
            engine.core.run(&Dispatch {
                observer: match self.job.stats().is_metering() || time.is_some() {
                    true => Some(&meter),
                    false => checker,
                },
                registers: &registers,
                replays: self.job.replays(),
                traps: self.user_queue.then(|| Traps {
                    handler: job.trap_handler(),
                    report: &report,
                }),
                textures: Textures {
                    untiles: self.waivers.sw_mode,
                    report: &note,
                },
                apertures: if self.user_queue {
                    USER_QUEUE_APERTURES
                } else {
                    APERTURES
                },
                memory: self.job,
                clock: &|| engine.counter_at(time.as_ref().map_or_else(clock::now, GpuTime::step)),
                cancel: self.job.waves_killed(),
            })
        });
        time.as_ref().inspect(|time| time.finish());
        meter.charge(self.dies);
        let descriptors = std::mem::take(&mut *lock(&descriptors));
        if !descriptors.is_empty() {
            job.journal().record(|| Event::Descriptors {
                job: job.id(),
                descriptors,
            });
        }
        if self.scalar_loads && result.is_ok() {
            self.record_scalar_loads(&trace);
        }
        match result {
            Ok(()) => self.check(|hazards| hazards.dispatch(origin, &trace, alone))?,
            Err(Stop::Cancelled) => {}
            Err(Stop::Violation(text)) => return Err(Hang::Violation(text)),
            Err(Stop::Fault(fault)) => job.fault(describe(&fault)),
            // The job's fence can now overtake the interrupt, unless a dispatch or a wait comes first.
            Err(Stop::Handled { ended: true }) => job.waves_killed().store(true, Ordering::SeqCst),
            Err(Stop::Handled { ended: false }) => return Err(Hang::Stuck(origin.packet)),
        }
        Ok(())
    }

    /// Kernel arguments are among them, wherever a driver's ABI puts those.
    fn record_scalar_loads(&self, trace: &Trace<'_>) {
        let read = |range: Range<u64>| {
            let start = range.start & !3;
            let count = (range.end - start).div_ceil(4) as u32;
            let words = (self.memory()).words(GpuAddress(start), count, Access::Read)?;
            let address = sign_extend(start);
            Some(Loaded { address, words })
        };
        let loads = &trace.footprint().hits[Cache::Scalar as usize];
        self.job.journal().record(|| Event::ScalarLoads {
            job: self.job.id(),
            ranges: loads.iter().filter_map(read).collect(),
        });
    }
}

impl<S: Submission> Drop for Processor<'_, S> {
    fn drop(&mut self) {
        self.end_job();
    }
}
