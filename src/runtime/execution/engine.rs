//! Takes a lane's steps in order: submits launches in batches, does the host's work between them,
//! and finds out how each ended. One thread at a time runs it.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use opencl_sys::{
    CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_OUT_OF_RESOURCES, CL_RUNNING,
    CL_SUBMITTED, cl_int,
};

use super::batch::{Batch, Position};
use super::command_memory::{CommandMemory, Leave, Mark};
use super::flight::Flight;
use super::step::{Ended, Step};
use crate::hw::{Loss, RING_DEPTH, Ring};
use crate::runtime::clock::{Calibration, now};
use crate::runtime::debug::{self, Submitted};
use crate::runtime::launch::Launch;
use crate::runtime::{Context, Event, Result, Work};

pub struct Engine {
    lane: u64,
    device: usize,
    profiles: bool,
    /// Those that have not ended. The first has the number `first`.
    pub steps: VecDeque<Step>,
    first: u64,
    /// Where the work that has not been submitted starts.
    next: Position,
    pub ended: Vec<Ended>,
    /// Threads wait for the steps before each of these, so no later ones are batched with those.
    pub goals: Vec<u64>,
    /// The status of a command whose remaining steps are not to run.
    failure: Option<cl_int>,
    batch: Batch,
    flights: VecDeque<Flight>,
    /// That of the flights.
    memory: Option<CommandMemory>,
    /// A leave has been taken away, so nothing is submitted until all flights have ended.
    is_draining: bool,
    /// A flight has skipped work, and so have those behind it.
    was_cut: bool,
    /// The GPU's clock when the first step started, if that was in an earlier batch.
    started_at: Option<u64>,
    last_end: u64,
    spare_lists: Vec<Vec<Position>>,
    ring: Box<dyn Ring>,
    context: Arc<Context>,
}

pub enum Progress {
    Made,
    /// Nothing is in flight, and the next step waits for this.
    Blocked(Arc<Event>),
}

/// Whether a step can run.
enum Readiness {
    Ready,
    Blocked(Arc<Event>),
    Failed(cl_int),
}

impl Engine {
    pub fn new(context: Arc<Context>, device: usize, profiles: bool, lane: u64) -> Result<Self> {
        let (vm, gpu) = (context.memory.vm(device), &context.devices()[device].gpu);
        let (backend, traces) = (vm.abilities().backend, context.tracer().is_some());
        Ok(Self {
            lane,
            device,
            profiles,
            steps: VecDeque::new(),
            first: 0,
            next: Position::before(0),
            ended: Vec::new(),
            goals: Vec::new(),
            failure: None,
            batch: Batch::new((gpu, device), backend, profiles, traces),
            flights: VecDeque::new(),
            memory: None,
            is_draining: false,
            was_cut: false,
            started_at: None,
            last_end: 0,
            spare_lists: Vec::new(),
            ring: vm.create_ring()?,
            context,
        })
    }

    /// How many steps have ended.
    pub fn count_ended(&self) -> u64 {
        self.first
    }

    /// Does one thing, given at least one step. `is_waiting` if the caller has one of the goals.
    pub fn advance(&mut self, is_waiting: bool) -> Progress {
        let is_open = self.flights.len() < RING_DEPTH
            && !self.is_draining
            && !self.flights.iter().any(|flight| flight.is_alone);
        if is_open && let Some(step) = self.step(self.next.step) {
            match (self.readiness(step), self.flights.is_empty()) {
                (Readiness::Ready, _) if step.launch().is_some_and(|it| self.can_follow(it)) => {
                    self.submit();
                    return Progress::Made;
                }
                (_, false) => {}
                (Readiness::Blocked(event), true) => return Progress::Blocked(event),
                (Readiness::Failed(status), true) => self.end_first(status, None),
                (Readiness::Ready, true) => self.run_on_host(),
            }
        }
        if !self.flights.is_empty() {
            // New work could be submitted only if none is waiting already.
            let is_starving = is_open && self.step(self.next.step).is_none();
            self.wait_for_oldest(is_waiting || !is_starving);
        }
        Progress::Made
    }

    fn step(&self, number: u64) -> Option<&Step> {
        self.steps.get((number - self.first) as usize)
    }

    fn readiness(&self, step: &Step) -> Readiness {
        let mut failure = self.failure;
        for event in &step.wait_list {
            match event.status() {
                CL_COMPLETE => {}
                ..CL_COMPLETE => failure = Some(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
                // An earlier step, which could fail now only by losing the context.
                _ if event.position_in(self.lane).is_some() => {}
                _ => return Readiness::Blocked(event.clone()),
            }
        }
        match self.context.check_not_lost() {
            Ok(()) => failure.map_or(Readiness::Ready, Readiness::Failed),
            Err(error) => Readiness::Failed(error.code),
        }
    }

    /// Whether a batch can start with the launch, given those in flight.
    fn can_follow(&self, launch: &Launch) -> bool {
        self.flights.is_empty() || !self.must_be_alone(launch) && self.shares_memory(launch)
    }

    /// Launches share the printf buffer; and a check must know which launch it speaks of.
    fn must_be_alone(&self, launch: &Launch) -> bool {
        launch.printf.is_some() || self.context.checker().is_some()
    }

    fn shares_memory(&self, launch: &Launch) -> bool {
        (self.memory.as_ref()).is_some_and(|memory| Arc::ptr_eq(&memory.0, &launch.commands))
    }

    fn run_on_host(&mut self) {
        let step = &mut self.steps[0];
        if let Some(event) = step.event.as_ref().filter(|_| step.opens) {
            event.advance(CL_SUBMITTED);
            event.advance(CL_RUNNING);
        }
        let mut is_met = true;
        match mem::replace(&mut step.work, Work::Nothing) {
            Work::HostTransfer(transfer) if transfer.has_lost_host_memory() => {
                return self.lose(Loss::HostMemoryGone);
            }
            Work::HostTransfer(transfer) => {
                transfer.run_on_host();
                if transfer.reads_kernel_memory()
                    && self.context.memory.vm(self.device).is_unplugged()
                {
                    return self.lose(Loss::Unplugged);
                }
            }
            Work::Call(call) => call(),
            Work::Condition(holds) => is_met = holds(),
            _ => {}
        }
        match is_met {
            true => self.end_first(CL_COMPLETE, None),
            false => self.end_first(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, None),
        }
    }

    fn end_first(&mut self, status: cl_int, on_device: Option<Range<u64>>) {
        let step = self.steps.pop_front().expect("a step is to end");
        self.first += 1;
        if self.next.step < self.first {
            self.next = Position::before(self.first);
        }
        self.failure = Some(status).filter(|&status| status != CL_COMPLETE && !step.closes);
        self.ended.push(Ended {
            step,
            status,
            on_device,
        });
    }

    /// Encodes as many steps from `next` on as can go together. The first is a ready launch.
    fn fill_batch(&mut self, memory: &CommandMemory) -> (Position, bool) {
        let (mut at, mut is_observed) = (self.next, false);
        while let Some(step) = self.steps.get((at.step - self.first) as usize) {
            let is_first = at == self.next;
            if !is_first
                && (self.goals.contains(&at.step)
                    || !matches!(self.readiness(step), Readiness::Ready))
            {
                break;
            }
            match &step.work {
                // A marker's times come from the host, and would be out of order.
                Work::Nothing if !self.profiles => at.step += 1,
                Work::Launch(launch) => {
                    let is_alone = self.must_be_alone(launch);
                    // The host might be waiting for an earlier event before it answers.
                    let could_deadlock = launch.may_await_host && is_observed;
                    let fits =
                        self.shares_memory(launch) && self.batch.has_room_for(launch, memory);
                    if !is_first && (is_alone || could_deadlock || !fits) {
                        break;
                    }
                    at = self.batch.add(launch, memory, at);
                    if is_alone || at.group != [0; 3] {
                        return (at, is_alone);
                    }
                }
                _ => break,
            }
            // An event that the application has released, and that nothing waits for, is ours alone.
            is_observed |= (step.event.as_ref()).is_some_and(|event| Arc::strong_count(event) > 1);
        }
        (at, false)
    }

    fn submit(&mut self) {
        let start = self.next;
        if self.flights.is_empty() {
            let launch = self.step(start.step).and_then(Step::launch);
            let memory = CommandMemory(launch.expect("it is a launch").commands.clone());
            memory.set_leave(Leave::NextLaunch, true);
            memory.set_leave(Leave::NextPart, true);
            self.memory = Some(memory);
        }
        let memory = self
            .memory
            .clone()
            .expect("it was just set, or flights have it");
        let area = (self.flights.back()).map_or(0, |flight| (flight.area + 1) % RING_DEPTH);
        self.batch.begin(area, !self.flights.is_empty());
        let (end, is_alone) = self.fill_batch(&memory);
        let steps = || self.steps.range(span(self.first, start, end));
        let launches = || steps().filter_map(Step::launch);

        for (index, step) in steps().enumerate() {
            if let Some(event) = step.event.as_ref().filter(|_| step.opens) {
                event.advance(CL_SUBMITTED);
                if index == 0 && self.flights.is_empty() {
                    event.advance(CL_RUNNING);
                }
            }
        }
        let (context, device) = (&*self.context, self.device);
        if let Some(checker) = context.checker()
            && let Err(error) = launches().try_for_each(|it| checker.before(context, device, it))
        {
            return self.lose(error.into());
        }
        let commands = self.batch.finish(&memory);
        tracing::info!(
            "submitting {} to {} with a residency list of {}:\n{}",
            debug::name_kernels(launches()),
            context.devices()[device].gpu.node.display(),
            self.batch.resident.handles().len(),
            self.batch.resident
        );
        let trace_id = context.tracer().map_or(0, |tracer| {
            let submitted = Submitted {
                device,
                queue: self.lane,
                commands: (commands, self.batch.packets()),
                listed: self.batch.resident.handles().len(),
            };
            tracer.submitting(submitted, launches())
        });
        match self.ring.submit(&self.batch.submission(commands)) {
            Ok(fence) => {
                let spare = self.spare_lists.pop().unwrap_or_default();
                let dispatches = mem::replace(&mut self.batch.dispatches, spare);
                let mut flight = Flight::new(fence, area, dispatches, end);
                (flight.is_alone, flight.trace_id) = (is_alone, trace_id);
                self.flights.push_back(flight);
                self.next = end;
            }
            Err(loss) => {
                if let Some(tracer) = context.tracer() {
                    tracer.completed(trace_id, Err(loss));
                }
                self.lose(loss);
            }
        }
    }

    fn wait_for_oldest(&mut self, is_patient: bool) {
        let memory = self.memory.clone().expect("flights have it");
        let oldest = &mut self.flights[0];
        let outcome = oldest.wait(&mut *self.ring, &memory, is_patient);
        self.is_draining |= oldest.withdrawn.is_some();
        let outcome = match outcome {
            Ok(true) => self.retire_oldest(&memory),
            Ok(false) => Ok(()),
            Err(loss) => Err(loss),
        };
        if let Err(loss) = outcome {
            self.lose(loss);
        }
    }

    fn retire_oldest(&mut self, memory: &CommandMemory) -> std::result::Result<(), Loss> {
        let clock = self
            .batch
            .is_timed()
            .then(|| self.calibrate())
            .transpose()?;
        let mut flight = self.flights.pop_front().expect("one has ended");
        let started = match self.is_draining {
            true => flight.started(memory),
            false => flight.dispatches.len(),
        };
        let reached = *flight.dispatches.get(started).unwrap_or(&flight.end);
        if let Some(checker) = self.context.checker()
            && let Some(launch) = self.steps[0].launch()
        {
            checker.after(self.device, launch, true);
        }
        let status =
            (self.context.check_not_lost()).map_or_else(|lost| lost.code, |()| CL_COMPLETE);
        let (mut timings, mut dispatch) = (Vec::new(), 0);
        while !self.was_cut && self.first < reached.step {
            let of_step = flight.dispatches[dispatch..].iter();
            let count = of_step.take_while(|at| at.step == self.first).count();
            let mark = |index, mark| memory.read_mark(flight.area, index, mark).unwrap_or(0);
            let on_device = clock.as_ref().filter(|_| count > 0).map(|clock| {
                let start = (self.started_at.take()).unwrap_or_else(|| mark(dispatch, Mark::Start));
                let span =
                    clock.time_of(start)..clock.time_of(mark(dispatch + count - 1, Mark::End));
                self.keep_in_order(span)
            });
            if let Some(launch) = self.steps[0].launch() {
                print_output(launch);
                if self.context.tracer().is_some() {
                    timings.extend(on_device.clone().map(|span| (launch.number, span)));
                }
            }
            dispatch += count;
            self.end_first(status, on_device);
        }
        if dispatch < started && self.started_at.is_none() {
            self.started_at = memory.read_mark(flight.area, dispatch, Mark::Start);
        }
        if !self.was_cut && reached != flight.end {
            (self.was_cut, self.next) = (true, reached);
        }
        if let Some(tracer) = self.context.tracer() {
            tracer.completed(flight.trace_id, Ok(timings));
        }
        self.spare_lists.push(mem::take(&mut flight.dispatches));
        if self.flights.is_empty() {
            (self.memory, self.is_draining, self.was_cut) = (None, false, false);
        } else if let Some(event) = self.steps.front().and_then(|step| step.event.as_ref()) {
            // A later start than the GPU's own would spoil its times.
            if !self.profiles {
                event.advance(CL_RUNNING);
            }
        }
        Ok(())
    }

    fn calibrate(&self) -> crate::hw::Result<Calibration> {
        Ok(Calibration {
            ticks: self.context.memory.vm(self.device).clock()?,
            time: now(),
            counter_khz: self.context.devices()[self.device].gpu.counter_khz,
        })
    }

    /// Each batch has its own calibration, and their errors must not make launches overlap.
    fn keep_in_order(&mut self, span: Range<u64>) -> Range<u64> {
        if !self.profiles {
            return span;
        }
        let start = span.start.max(self.last_end);
        self.last_end = start + span.end.saturating_sub(span.start);
        start..self.last_end
    }

    /// The ring has stopped. Any failure loses the context, since later commands were queued on the
    /// strength of this one's results; each then fails in its turn.
    fn lose(&mut self, loss: Loss) {
        let context = &self.context;
        let mut suspects: Vec<u64> = Vec::new();
        for flight in &self.flights {
            let started = (self.memory.as_ref()).map_or(0, |memory| flight.started(memory));
            suspects.extend(flight.dispatches[..started].iter().map(|at| at.step));
            if let Some(tracer) = context.tracer() {
                tracer.completed(flight.trace_id, Err(loss));
            }
        }
        suspects.dedup();
        let launch_of = |&number: &u64| self.step(number)?.launch();
        let suspects: Vec<_> = suspects.iter().filter_map(launch_of).collect();
        // After a fault, the output is needed most.
        suspects.iter().copied().for_each(print_output);
        let others_ran = Flight::count_in_process() > self.flights.len();
        context.lose_with(|| debug::report_loss(context, &suspects, loss, others_ran));
        if let Some(checker) = context.checker()
            && let Some(launch) = self.steps[0].launch()
        {
            checker.after(self.device, launch, false);
        }
        self.forget_flights();
    }

    fn forget_flights(&mut self) {
        self.flights.clear();
        (self.memory, self.is_draining, self.was_cut) = (None, false, false);
        self.next = Position::before(self.first);
    }

    /// After a panic, when nothing about the engine's state is certain.
    pub fn abandon(&mut self) {
        self.context.lose("the driver panicked".into());
        for flight in &self.flights {
            let _ = self.ring.wait(flight.fence, None);
        }
        self.forget_flights();
        while !self.steps.is_empty() {
            self.end_first(CL_OUT_OF_RESOURCES, None);
        }
    }
}

/// The indices of the steps that have work between two positions.
fn span(first: u64, start: Position, end: Position) -> Range<usize> {
    (start.step - first) as usize..(end.step - first) as usize + usize::from(end.group != [0; 3])
}

/// Writes through C's `stdout`, so that the text keeps its place among the application's own.
fn print_output(launch: &Launch) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let Some(buffer) = &launch.printf else {
        return;
    };
    // SAFETY: the launch has ended.
    let text = (launch.code.module.code.printf_formats()).render(unsafe { buffer.bytes() });
    // SAFETY: the slice is valid for its length, and stdio locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
