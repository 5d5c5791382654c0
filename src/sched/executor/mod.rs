//! Carries out the scheduler's decisions, on a hardware queue and on the host.

mod host_steps;
mod loss;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use opencl_sys::{CL_OUT_OF_RESOURCES, cl_int};

use super::batch::{BatchBuilder, BatchTraits};
use super::command_memory::{Slot, Timestamp};
use super::encoding::Encoder;
use super::forecast::{Forecast, Forecaster, Past};
use super::group::DeviceGroup;
use super::host_writes::HostWrites;
use super::job::{Job, Launch, name_kernels, residency_of};
use super::lowering::{DispatchStep, HostStep, LastPin, LoweredWork, Lowering, Plan};
use super::marks::Marks;
use super::observer::{Interests, SubmittedBatch, Timing};
use super::piece::{Inclusion, Piece};
use super::printf::print_output;
use super::profiler::Profiler;
use super::scheduler::{Constraints, Executor, InBatch, Progress};
use super::step::{Frontier, Position, Work};
use super::timeline::TimelineId;
use super::timeslice::{Gate, LONGEST_UNWATCHED, Protection, TimeSlicer};
use crate::command::Op;
use crate::error::Result as ClResult;
use crate::hw::{DeviceLost, Fence, HwQueue, QUEUE_DEPTH, SubmitError, Vm};
use crate::mm::{Allocation, DeviceIndex, FreesDeferred};
use crate::os::clock;

/// A short job ends sooner than a sleeping thread wakes.
const SPIN: Duration = Duration::from_micros(40);
/// The other waves of a kernel may wait for ever for one that has trapped.
const TRAP_POLL: Duration = Duration::from_millis(100);

/// The batches that the process has on its GPUs.
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

pub struct GpuExecutor {
    hw_queue: Box<dyn HwQueue>,
    builder: BatchBuilder,
    forecaster: Forecaster,
    host_writes: HostWrites,
    last_pin: LastPin,
    // Kept for their room.
    plan: Plan,
    spare_marks: Vec<Marks>,
    profiler: Profiler,
    interests: Interests,
    /// How many of `IN_FLIGHT` are its own.
    in_flight: usize,
    spun_for: Option<Fence>,
    has_recovered: bool,
    timeline: TimelineId,
    device: DeviceIndex,
    group: Arc<DeviceGroup>,
}

pub struct GpuBatch {
    fence: Fence,
    slot: Slot,
    marks: Marks,
    traits: BatchTraits,
    submitted_at: Duration,
    /// The observer's.
    number: u64,
    frees_deferred: Option<FreesDeferred>,
}

fn launches_in<'a>(
    part: &InBatch<'a, GpuExecutor>,
) -> impl Iterator<Item = Launch<'a>> + Clone + use<'a> {
    let (job, step) = (&part.command.job, part.dispatch);
    (part.members.clone()).map(move |member| step.member(job, member).0)
}

impl GpuExecutor {
    pub fn new(
        group: Arc<DeviceGroup>,
        device: DeviceIndex,
        timeline: TimelineId,
    ) -> ClResult<Self> {
        let (gpu, interests) = (group.members[device].gpu, group.observer.interests());
        let hw_queue = group.memory.vms()[device].create_queue()?;
        Ok(Self {
            builder: BatchBuilder::new(gpu, device, hw_queue.caps(), interests.timings),
            forecaster: Forecaster::new(gpu, hw_queue.caps().has_job_timeout),
            host_writes: HostWrites::default(),
            last_pin: LastPin::default(),
            plan: Plan::new(),
            spare_marks: Vec::new(),
            hw_queue,
            profiler: Profiler::new(gpu.counter_khz),
            interests,
            in_flight: 0,
            spun_for: None,
            has_recovered: false,
            timeline,
            device,
            group,
        })
    }

    /// `None` if the queue has no time-out.
    pub fn time_slicer(&self) -> Option<TimeSlicer> {
        self.hw_queue.caps().has_job_timeout.then(TimeSlicer::new)
    }

    fn encoder(&self) -> Encoder<'_> {
        Encoder {
            builder: &self.builder,
            forecaster: &self.forecaster,
            memory: &self.group.memory,
            device: self.device,
            has_job_timeout: self.hw_queue.caps().has_job_timeout,
        }
    }

    /// The piece that starts there, with the memory that it was encoded in.
    #[inline]
    fn piece_at<'a>(
        &self,
        step: &'a DispatchStep,
        at: Position,
        room: usize,
    ) -> Option<(&'a Piece, &'a [Arc<Allocation>])> {
        match step {
            DispatchStep::Section(step) if !at.is_within_a_dispatch() => {
                step.piece_at(at.member, room, self.encoder())
            }
            _ => None,
        }
    }

    /// The batch has ended, having run this many slices.
    fn learn_from(&mut self, batch: &GpuBatch, started: usize) {
        let whole = clock::now() - batch.submitted_at;
        // A forecast may have been wrong.
        if batch.traits.trusts_history && whole > LONGEST_UNWATCHED {
            self.forecaster.forget_all();
        }
        let counter_khz = self.group.members[self.device].gpu.counter_khz;
        for (key, time) in (batch.marks).trial_times(&batch.slot, counter_khz, started, whole) {
            self.forecaster.record(key, time);
        }
    }

    fn vm(&self) -> &dyn Vm {
        &*self.group.memory.vms()[self.device]
    }

    /// True if the batch has ended.
    pub fn wait(
        &mut self,
        batch: &GpuBatch,
        mut limit: Option<Duration>,
    ) -> Result<bool, DeviceLost> {
        if self.spun_for.replace(batch.fence) != Some(batch.fence) && !batch.traits.is_long {
            let start = clock::now();
            while !self.hw_queue.has_passed(batch.fence) && clock::now() - start < SPIN {
                std::hint::spin_loop();
            }
        }
        if self.hw_queue.has_passed(batch.fence) {
            limit = None;
        } else if batch.traits.may_trap {
            limit = Some(limit.map_or(TRAP_POLL, |limit| limit.min(TRAP_POLL)));
        }
        let waited = self.hw_queue.wait(batch.fence, limit);
        // A fault or a time-out may be only what came of the trap.
        if batch.traits.may_trap && batch.slot.memory.has_trapped() {
            return Err(DeviceLost::Trap);
        }
        if waited? && batch.traits.is_timed {
            (self.profiler).calibrate(&*self.group.memory.vms()[self.device])?;
        }
        waited
    }

    /// The application's launches are logged at `info`, and the driver's own at `debug`.
    fn log_residency<'a>(&self, launches: impl Iterator<Item = Launch<'a>> + Clone) {
        for (level, is_blit) in [(log::Level::Info, false), (log::Level::Debug, true)] {
            let chosen = launches.clone().filter(|it| it.dispatch.is_blit == is_blit);
            if log::log_enabled!(level) && chosen.clone().next().is_some() {
                let list = residency_of(chosen.clone(), self.device);
                log::log!(
                    level,
                    "submitting {} to {} with a residency list of {}:\n{list}",
                    name_kernels(chosen),
                    self.group.members[self.device].gpu.node.display(),
                    list.block_count(),
                );
            }
        }
    }

    /// Gives the time that the dispatch ran, if it has ended and the GPU has timed it.
    fn time(&mut self, slot: &Slot, part: &InBatch<'_, Self>, has_ended: bool) -> Option<Timing> {
        let ticks = |slice, which| slot.timestamp(slice, which).unwrap_or(0);
        self.profiler
            .started(ticks(part.slices.start, Timestamp::Start));
        let span = has_ended.then(|| {
            self.profiler.ended(
                ticks(part.slices.end - 1, Timestamp::End),
                part.command.job.is_profiled,
            )
        })?;
        if let Some(event) = &part.command.event {
            event.set_device_times(span.clone(), part.step.is_first, part.step.is_last);
        }
        let launch = part.command.job.number;
        Some(Timing { launch, span }).filter(|_| self.interests.timings)
    }
}

impl Executor for GpuExecutor {
    type Job = Job;
    type Dispatch = DispatchStep;
    type HostWork = Box<HostStep>;
    type Rest = Plan;
    type Batch = GpuBatch;

    fn failure(&self) -> Option<cl_int> {
        self.group.is_lost().then_some(CL_OUT_OF_RESOURCES)
    }

    fn lower(
        &mut self,
        job: &Job,
        rest: Option<Plan>,
        frontier: Frontier,
        steps: &mut Vec<LoweredWork>,
    ) -> Option<(Plan, u64)> {
        let is_new = rest.is_none();
        if let Some(launch) = (is_new && self.interests.checks)
            .then(|| job.launch())
            .flatten()
        {
            self.group.observer.lowering(&self.group.memory, launch);
        }
        if let Some(rest) = rest {
            self.plan = rest;
        }
        let mut lowering = Lowering {
            job,
            memory: &self.group.memory,
            follows_all_maps: self.interests.checks,
            is_serial: job.is_profiled || self.interests.checks,
            frontier,
            host_writes: &mut self.host_writes,
            last_pin: &mut self.last_pin,
            plan: &mut self.plan,
            steps,
        };
        let pause = if is_new {
            lowering.begin()
        } else {
            lowering.resume()
        };
        if let Some(section) = job.section() {
            for work in steps.iter_mut() {
                if let Work::Dispatch(DispatchStep::Section(step)) = work {
                    step.encoding = self.encoder().encoding_of(section);
                }
            }
        }
        // A marker's times come from the host, and in a batch they would be out of order.
        if steps.is_empty() && pause.is_none() && job.is_profiled {
            steps.push(Work::Host(HostStep::Own.into()));
        }
        pause.map(|until| (mem::take(&mut self.plan), until))
    }

    fn run_trailing<'a>(&mut self, steps: impl Iterator<Item = (&'a Job, &'a Box<HostStep>)>) {
        if !self.group.is_lost()
            && let Err(loss) = self.run_on_host(steps.map(|(job, step)| (job, &**step)))
        {
            self.lose(loss, &[]);
        }
    }

    /// To the application the map is gone, so the view must not stay the valid copy.
    fn skip(&mut self, job: &Job) {
        if let Op::Unmap(start) = &*job.op
            && let Some(closed) = self
                .group
                .memory
                .close_map(start.allocation(), start.offset)
        {
            start.allocation().release_view(&closed);
        }
    }

    fn constraints(
        &self,
        job: &Job,
        step: &DispatchStep,
        from: Position,
        room: usize,
    ) -> Constraints {
        if let Some((piece, _)) = self.piece_at(step, from, room) {
            return Constraints {
                forecast: piece.forecast,
                further_dispatches: piece.dispatches - 1,
                may_await_host: job.op.may_await_host(),
                ..Constraints::default()
            };
        }
        let (Launch { dispatch, .. }, blit) = step.member(job, from.member);
        let forecast = self.forecaster.of(dispatch, blit);
        let units = self.group.members[self.device].gpu.topology.compute_units;
        Constraints {
            forecast: forecast.at_most(),
            // An idle GPU costs less than slicing every launch of a stream.
            awaits_forecast: matches!(forecast, Forecast::Unproven(_, Past::OnTrial))
                && dispatch.geometry.group_count() > units.into()
                && self.hw_queue.caps().has_job_timeout,
            ends_batch: blit.is_some_and(|it| it.ends_batch),
            // A queue has one printf buffer.
            runs_alone: dispatch.code.prints
                || (dispatch.checks.as_ref())
                    .map_or(self.interests.checks && !dispatch.is_blit, |it| {
                        it.runs_alone
                    }),
            may_await_host: dispatch.may_await_host,
            further_dispatches: 0,
        }
    }

    fn begin_batch(&mut self, job: &Job, ahead: Option<&GpuBatch>) -> bool {
        let memory = &job.resources.as_ref().expect("it dispatches").commands;
        let index = match ahead {
            None => {
                memory.set_gates(true);
                0
            }
            // If batches always overlapped, the memory would never be freed.
            Some(ahead)
                if ahead.frees_deferred.is_some() && self.group.memory.has_deferred_frees() =>
            {
                return false;
            }
            Some(ahead) if ahead.slot.memory.is(memory) => (ahead.slot.index + 1) % QUEUE_DEPTH,
            Some(_) => return false,
        };
        // SAFETY: fewer batches than there are slots are in flight, and they take slots in turn.
        unsafe { self.builder.begin(memory.slot(index)) };
        true
    }

    fn encode(
        &mut self,
        job: &Job,
        step: &DispatchStep,
        from: Position,
        room: usize,
        protection: Protection<'_>,
        slices: &mut Vec<Position>,
    ) -> Option<Position> {
        if let Some((piece, memory)) = self.piece_at(step, from, room) {
            let inclusion = Inclusion {
                job: job.section().expect("only a section has pieces"),
                piece,
                memory,
                is_gated: protection.is_gated,
            };
            if !slices.is_empty() && !self.builder.has_room_for_piece(inclusion, slices.len()) {
                return None;
            }
            self.builder.include(inclusion, from, slices);
            return Some(step.after(from, piece.members.len()));
        }
        let (launch, blit) = step.member(job, from.member);
        if !slices.is_empty() && !self.builder.has_room_for(launch, protection, slices.len()) {
            return None;
        }
        let forecast = self.forecaster.of(launch.dispatch, blit);
        if let Forecast::Unproven(key, _) = forecast {
            self.forecaster.begin_trial(key);
        }
        let reached = (self.builder).add(launch, blit, forecast, from, protection, slices);
        Some(match reached.is_within_a_dispatch() {
            true => reached,
            false => step.after(from, 1),
        })
    }

    fn submit<'a>(
        &mut self,
        dispatches: impl Iterator<Item = InBatch<'a, Self>> + Clone,
    ) -> Result<GpuBatch, SubmitError> {
        let (memory, observer) = (&self.group.memory, &self.group.observer);
        let launches = || dispatches.clone().flat_map(|part| launches_in(&part));
        if self.builder.traits.may_await_host
            && !memory.has_system_svm()
            && launches().any(|it| it.dispatch.system_svm.is_needed)
        {
            return Err(SubmitError::Lost(DeviceLost::SystemSvmGone));
        }
        let address = self.builder.finish();
        self.log_residency(launches());
        let listed = self.builder.resident.handles().len();
        let submitted = SubmittedBatch {
            device: self.device,
            queue: self.timeline,
            address,
            packets: self.builder.packets(),
            format: self.hw_queue.caps().format,
            listed: (!self.hw_queue.caps().is_user_queue).then_some(listed),
        };
        let number = observer.submitting(memory, &submitted, &mut launches());
        let number = number.map_err(|refusal| SubmitError::Lost(refusal.into()))?;
        let frees = (self.builder.traits.may_await_host).then(|| memory.defer_frees(self.device));
        let submission = self.builder.submission(address);
        let submitted_at = clock::now();
        // SAFETY: the scheduler keeps the jobs, which hold all memory that the packets name, until
        // the batch has been retired. The application answers for what its kernels do.
        let fence = unsafe { self.hw_queue.submit(&submission) }.inspect_err(|&error| {
            let loss = match error {
                SubmitError::OutOfMemory(refusal) => refusal.into(),
                SubmitError::Lost(loss) => loss,
            };
            observer.retired(memory, number, self.device, &mut launches(), Err(loss));
        })?;
        self.in_flight += 1;
        IN_FLIGHT.fetch_add(1, Ordering::Relaxed);
        Ok(GpuBatch {
            fence,
            slot: self.builder.slot().clone(),
            marks: mem::replace(
                &mut self.builder.marks,
                self.spare_marks.pop().unwrap_or_default(),
            ),
            traits: self.builder.traits,
            submitted_at,
            number,
            frees_deferred: frees.flatten(),
        })
    }

    fn has_started(&self, batch: &GpuBatch, slice: usize) -> bool {
        batch.marks.has_started(&batch.slot, slice)
    }

    fn has_gates(&self, batch: &GpuBatch) -> bool {
        batch.traits.has_gates
    }

    fn close_gate(&self, batch: &GpuBatch, gate: Gate) {
        batch.slot.memory.set_gate(gate, false);
    }

    fn retire<'a>(
        &mut self,
        batch: GpuBatch,
        dispatches: impl Iterator<Item = InBatch<'a, Self>> + Clone,
        progress: Progress,
    ) {
        self.in_flight -= 1;
        IN_FLIGHT.fetch_sub(1, Ordering::Relaxed);
        if let Progress::Ran(started) = progress {
            self.learn_from(&batch, started);
        }
        let mut timings = Vec::new();
        let outcome = match progress {
            Progress::Lost(loss) => Err(loss),
            Progress::Ran(_) if !batch.traits.is_timed && !batch.traits.prints => Ok(&timings[..]),
            Progress::Ran(started) => {
                for part in dispatches
                    .clone()
                    .take_while(|it| it.slices.start < started)
                {
                    let has_ended = part.is_finished_here && part.slices.end <= started;
                    if self.builder.times(&part.command.job) {
                        timings.extend(self.time(&batch.slot, &part, has_ended));
                    }
                    if has_ended && batch.traits.prints {
                        // SAFETY: it has ended.
                        launches_in(&part).for_each(|launch| unsafe { print_output(launch) });
                    }
                }
                Ok(&timings[..])
            }
        };
        let mut launches = dispatches.flat_map(|part| launches_in(&part));
        (self.group.observer).retired(
            &self.group.memory,
            batch.number,
            self.device,
            &mut launches,
            outcome,
        );
        self.spare_marks.push(batch.marks);
    }
}
