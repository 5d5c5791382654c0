//! The state machine of one queue.
//!
//! Commands are lowered to steps when they are ready, and steps end in order. Dispatches go to the
//! GPU in batches, of which two can be in flight. A step for the host runs when none is. The caller
//! does all waiting, as [`Scheduler::poll`] tells it, and says what time it is.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use opencl_sys::{CL_COMPLETE, CL_RUNNING, CL_SUBMITTED, cl_int};

use super::backlog::{Backlog, Stall};
use super::executor::{Constraints, Executor, InBatch, Progress};
use crate::hw::{DeviceLost, QUEUE_DEPTH, SubmitError};
use crate::sched::command::Command;
use crate::sched::event::Event;
use crate::sched::step::{Position, Step, Work};
use crate::sched::timeline::TimelineId;
use crate::sched::timeslice::{LONGEST_UNWATCHED, Protection, TimeSlicer, WATCH_PERIOD};

/// The kernel refuses a submission while others hold the memory that it needs. Mesa waits as long
/// before it tries again.
const RETRY_PERIOD: Duration = Duration::from_millis(1);
const RETRY_PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_SLEEP: Duration = Duration::from_micros(200);

/// What the caller is to do before it polls again. It must also take out the finished commands and
/// end their events, before any later command can look at those.
pub enum Action {
    Continue,
    /// Do the work of [`Scheduler::host_step`], and call [`Scheduler::end_step`].
    RunOnHost,
    /// Wait for [`Scheduler::oldest_batch`], at most this long. If it ends, call
    /// [`Scheduler::retire_oldest`].
    WaitForGpu(Option<Duration>),
    Sleep(Duration),
    /// Call [`Scheduler::rewind`], having dealt with the cause.
    Lost(DeviceLost),
    /// Nothing is in flight, and nothing can be done until this has ended.
    Park(Arc<Event>),
    /// All commands have finished.
    Idle,
}

/// Whether more batches may be submitted. The queue is `Open` again when none is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Open,
    /// The batch in flight must be alone.
    Exclusive,
    /// A gate has been closed, or the kernel is short of memory.
    Draining,
    /// A batch has skipped work, and so will any behind it. `next` is where it stopped.
    Preempted,
    /// The kernel has been short of memory with nothing in flight.
    BackingOff {
        since: Duration,
        until: Duration,
    },
}

struct InFlightBatch<B> {
    batch: B,
    /// Where each slice starts, and where the batch ends.
    slices: Vec<Position>,
    end: Position,
    /// When it came to be the oldest.
    waited_since: Option<Duration>,
}

pub struct Scheduler<E: Executor> {
    timeline: TimelineId,
    backlog: Backlog<E>,
    /// Where the work that has not been submitted starts.
    next: Position,
    in_flight: VecDeque<InFlightBatch<E::Batch>>,
    flow: Flow,
    pub slicer: Option<TimeSlicer>,
    /// Threads wait for the timeline to reach each of these, so a batch ends there.
    pub wait_targets: Vec<u64>,
    /// Each with its status, for the caller to take.
    pub finished: Vec<(Command<E::Job>, cl_int)>,
    // Kept for their room.
    lowered: Vec<Work<E::Dispatch, E::HostWork>>,
    spare_slices: Vec<Vec<Position>>,
}

impl<E: Executor> Scheduler<E> {
    pub fn new(timeline: TimelineId, slicer: Option<TimeSlicer>) -> Self {
        Self {
            timeline,
            backlog: Backlog::new(),
            next: Position::before(0),
            in_flight: VecDeque::new(),
            flow: Flow::Open,
            slicer,
            wait_targets: Vec::new(),
            finished: Vec::new(),
            lowered: Vec::new(),
            spare_slices: Vec::new(),
        }
    }

    /// Takes all of them.
    pub fn append(&mut self, commands: &mut VecDeque<Command<E::Job>>) {
        match self.is_empty() {
            true => mem::swap(&mut self.backlog.commands, commands),
            false => self.backlog.commands.append(commands),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.commands.is_empty()
    }

    /// Whether all its work is on the GPU, and there is room for another batch.
    pub fn is_starving(&self) -> bool {
        let backlog = &self.backlog;
        self.flow == Flow::Open
            && (1..QUEUE_DEPTH).contains(&self.in_flight.len())
            && self.next.step == backlog.first_step + backlog.steps.len() as u64
            && backlog.unlowered == backlog.first_command + backlog.commands.len() as u64
    }

    /// The value of its timeline: how many commands have finished.
    pub fn retired(&self) -> u64 {
        self.backlog.first_command
    }

    /// With `expects_more`, waits end soon enough for new commands to be submitted before the GPU
    /// runs dry.
    pub fn poll(&mut self, executor: &mut E, now: Duration, expects_more: bool) -> Action {
        let is_open = matches!(self.flow, Flow::Open | Flow::BackingOff { .. });
        let mut is_starving = false;
        if is_open && self.in_flight.len() < QUEUE_DEPTH {
            match (
                self.prepare(executor, self.next.step),
                self.in_flight.is_empty(),
            ) {
                (Err(Stall::Empty), true) => return Action::Idle,
                (Err(Stall::Blocked(event)), true) => return Action::Park(event),
                (Err(Stall::Paused), true) => unreachable!("every step so far has ended"),
                (Err(stall), false) => is_starving = matches!(stall, Stall::Empty),
                (Ok(()), _) => {
                    if let Some(action) = self.start_next(executor, now) {
                        return action;
                    }
                }
            }
        }
        Action::WaitForGpu(self.watch_oldest(executor, now, is_starving && expects_more))
    }

    /// Sees to it that there is a step of this number, and that it waits for nothing.
    fn prepare(&mut self, executor: &mut E, step: u64) -> Result<(), Stall> {
        while step == self.backlog.first_step + self.backlog.steps.len() as u64 {
            self.backlog
                .lower_more(executor, self.timeline, &mut self.lowered)?;
        }
        match &self.backlog.step(step).0.work {
            Work::Await(event) if !event.has_ended() => Err(Stall::Blocked(event.clone())),
            _ => Ok(()),
        }
    }

    /// `None` if the next step must wait for the batches in flight.
    fn start_next(&mut self, executor: &mut E, now: Duration) -> Option<Action> {
        let (step, command) = self.backlog.step(self.next.step);
        match (executor.failure(), &step.work, self.in_flight.back_mut()) {
            (Some(status), _, None) | (None, &Work::Fail(status), None) => self.fail_first(status),
            (None, Work::Dispatch(_), _) => return self.submit(executor, now),
            (None, Work::Marker | Work::Await(_) | Work::Trailing(_), Some(last)) => {
                advance(command, CL_SUBMITTED, now);
                self.next.step += 1;
                last.end = self.next;
            }
            (None, Work::Marker | Work::Await(_), None) => self.end_step(executor),
            (None, Work::Host(_) | Work::Trailing(_), None) => {
                advance(command, CL_RUNNING, now);
                return Some(Action::RunOnHost);
            }
            (_, _, Some(_)) => return None,
        }
        Some(Action::Continue)
    }

    /// The next step is a dispatch. `None` if it cannot go behind the batch in flight.
    fn submit(&mut self, executor: &mut E, now: Duration) -> Option<Action> {
        if let Flow::BackingOff { until, .. } = self.flow
            && now < until
        {
            return Some(Action::Sleep(until - now));
        }
        let (job, dispatch) = self.backlog.dispatch(self.next.step);
        let Constraints {
            runs_alone,
            awaits_forecast,
            ..
        } = executor.constraints(job, dispatch, self.next, self.most_dispatches());
        let ahead = self.in_flight.back().map(|it| &it.batch);
        if (runs_alone || awaits_forecast) && ahead.is_some() || !executor.begin_batch(job, ahead) {
            return None;
        }
        let mut slices = self.spare_slices.pop().unwrap_or_default();
        slices.clear();
        let end = self.fill_batch(executor, &mut slices);
        for step in self.next.step..end.step + u64::from(end.is_within_a_step()) {
            let is_running = step == self.next.step && self.in_flight.is_empty();
            let status = if is_running { CL_RUNNING } else { CL_SUBMITTED };
            advance(self.backlog.step(step).1, status, now);
        }
        let (since, until) = match self.flow {
            Flow::BackingOff { since, .. } => (since, now + RETRY_PERIOD),
            _ => (now, now + RETRY_PERIOD),
        };
        self.flow = match executor.submit(self.backlog.dispatches_of(&slices, end)) {
            Ok(batch) => {
                self.next = end;
                self.in_flight.push_back(InFlightBatch {
                    batch,
                    slices,
                    end,
                    waited_since: None,
                });
                if runs_alone {
                    Flow::Exclusive
                } else {
                    Flow::Open
                }
            }
            Err(SubmitError::Lost(loss)) => return Some(Action::Lost(loss)),
            Err(SubmitError::OutOfMemory(_)) if !self.in_flight.is_empty() => Flow::Draining,
            Err(SubmitError::OutOfMemory(refusal)) if now - since >= RETRY_PATIENCE => {
                return Some(Action::Lost(refusal.into()));
            }
            Err(SubmitError::OutOfMemory(_)) => Flow::BackingOff { since, until },
        };
        Some(Action::Continue)
    }

    fn most_dispatches(&self) -> usize {
        match (self.flow, &self.slicer) {
            // The shortest residency list is the likeliest to fit.
            (Flow::BackingOff { .. }, _) => 1,
            (_, Some(slicer)) => slicer.most_dispatches(),
            (_, None) => usize::MAX,
        }
    }

    /// Encodes as many steps from `next` on as can go together, and gives the position after them.
    fn fill_batch(&mut self, executor: &mut E, slices: &mut Vec<Position>) -> Position {
        let (mut at, mut room, mut is_observed) = (self.next, self.most_dispatches(), false);
        // How long the work since the last gate may take, or with no gates, since the first
        // observed event. If the batch ahead skips work, all of this one must be skipped too.
        let mut unwatched = match self.in_flight.back() {
            Some(ahead) if executor.has_gates(&ahead.batch) => Duration::MAX,
            _ => Duration::ZERO,
        };
        while room > 0 && self.prepare(executor, at.step).is_ok() {
            let ((step, command), is_first) = (self.backlog.step(at.step), slices.is_empty());
            let starts_command = step.is_first && !at.is_within_a_step();
            if !is_first && starts_command && self.wait_targets.contains(&step.command) {
                break;
            }
            match &step.work {
                Work::Marker | Work::Await(_) | Work::Trailing(_) => at.step += 1,
                Work::Host(_) | Work::Fail(_) => break,
                Work::Dispatch(dispatch) => {
                    let (job, slicer) = (&command.job, self.slicer.as_ref());
                    let constraints = executor.constraints(job, dispatch, at, room);
                    let protection = Protection::of(slicer, constraints.forecast, &mut unwatched);
                    // No event completes before its batch, and the host might be waiting for one
                    // before it answers this kernel.
                    let holds_up_an_event = is_observed
                        && (constraints.may_await_host
                            || slicer.is_none() && unwatched > LONGEST_UNWATCHED);
                    if !is_first
                        && (constraints.runs_alone
                            || constraints.awaits_forecast
                            || holds_up_an_event)
                    {
                        break;
                    }
                    if slicer.is_none() && !is_observed {
                        unwatched = Duration::ZERO;
                    }
                    match executor.encode(job, dispatch, at, room, protection, slices) {
                        Some(reached) => at = reached,
                        None => break,
                    }
                    let is_last = constraints.runs_alone
                        || constraints.ends_batch
                        || at.is_within_a_dispatch();
                    room = if is_last {
                        0
                    } else {
                        room - 1 - constraints.further_dispatches
                    };
                }
            }
            is_observed |=
                !at.is_within_a_step() && command.event.as_ref().is_some_and(|it| it.is_observed());
        }
        at
    }

    /// Closes a gate if it is time to, and gives the longest that the caller may wait.
    fn watch_oldest(&mut self, executor: &E, now: Duration, is_starving: bool) -> Option<Duration> {
        let oldest = &mut self.in_flight[0];
        let waited = now - *oldest.waited_since.get_or_insert(now);
        let has_started = |slice| executor.has_started(&oldest.batch, slice);
        let slicer = self.slicer.as_mut();
        let verdict = slicer.map(|it| it.watch(waited, oldest.slices.len(), has_started));
        let verdict = verdict.unwrap_or_default();
        if let Some(gate) = verdict.close {
            executor.close_gate(&oldest.batch, gate);
            if self.flow != Flow::Preempted {
                self.flow = Flow::Draining;
            }
        }
        let for_new_work = is_starving.then(|| (waited / 2).clamp(SHORTEST_SLEEP, WATCH_PERIOD));
        verdict.look_again_in.into_iter().chain(for_new_work).min()
    }

    pub fn oldest_batch(&self) -> Option<&E::Batch> {
        self.in_flight.front().map(|it| &it.batch)
    }

    /// The oldest batch's fence has signalled, which does not mean that all of it ran.
    pub fn retire_oldest(&mut self, executor: &mut E, now: Duration) {
        let oldest = self.in_flight.pop_front().expect("one has ended");
        let started = match self.flow {
            Flow::Draining => oldest.started(executor),
            Flow::Preempted => 0,
            _ => oldest.slices.len(),
        };
        if let Some(slicer) = &mut self.slicer {
            slicer.learn(&oldest.slices, started);
        }
        let dispatches = self.backlog.dispatches_of(&oldest.slices, oldest.end);
        executor.retire(oldest.batch, dispatches, Progress::Ran(started));
        if self.flow != Flow::Preempted {
            let reached = *oldest.slices.get(started).unwrap_or(&oldest.end);
            executor.run_trailing(self.backlog.trailing_before(reached.step));
            while self.backlog.first_step < reached.step {
                self.end_step(executor);
            }
            if reached != oldest.end {
                (self.flow, self.next) = (Flow::Preempted, reached);
            }
        }
        self.spare_slices.push(oldest.slices);
        match self.backlog.commands.front() {
            _ if self.in_flight.is_empty() => self.flow = Flow::Open,
            Some(command) if self.flow == Flow::Open => advance(command, CL_RUNNING, now),
            _ => {}
        }
    }

    /// The dispatches in flight that the GPU has come to.
    pub fn started_dispatches(&self, executor: &E) -> Vec<InBatch<'_, E>> {
        let mut started = Vec::new();
        for it in &self.in_flight {
            let slices = &it.slices[..it.started(executor)];
            started.extend(self.backlog.dispatches_of(slices, it.end));
        }
        started.dedup_by(|one, other| {
            std::ptr::eq(one.step, other.step) && one.members == other.members
        });
        started
    }

    /// Forgets the batches in flight, of which none can run any more. Their work is submitted
    /// again, unless the context has been lost.
    pub fn rewind(&mut self, executor: &mut E, loss: DeviceLost) {
        if let Some(oldest) = self
            .in_flight
            .front()
            .filter(|_| self.flow != Flow::Preempted)
        {
            self.next = oldest.slices[0];
        }
        for it in self.in_flight.drain(..) {
            let dispatches = self.backlog.dispatches_of(&it.slices, it.end);
            executor.retire(it.batch, dispatches, Progress::Lost(loss));
        }
        self.flow = Flow::Open;
    }

    /// # Panics
    /// Unless the last action was [`Action::RunOnHost`].
    pub fn host_step(&self) -> (&E::Job, &E::HostWork) {
        match self.backlog.step(self.next.step) {
            (
                Step {
                    work: Work::Host(work) | Work::Trailing(work),
                    ..
                },
                command,
            ) => (&command.job, work),
            _ => unreachable!("the next step is the host's"),
        }
    }

    /// The first step has been done.
    pub fn end_step(&mut self, executor: &E) {
        if self.pop_step() {
            self.finish_first(executor.failure().unwrap_or(CL_COMPLETE));
        }
    }

    fn fail_first(&mut self, status: cl_int) {
        while !self.pop_step() {
            if self.backlog.steps.is_empty() {
                self.backlog.drop_rest();
                break;
            }
        }
        self.flow = Flow::Open;
        self.finish_first(status);
    }

    /// Gives whether it was its command's last.
    fn pop_step(&mut self) -> bool {
        let step = self.backlog.steps.pop_front().expect("a step is to end");
        self.backlog.first_step += 1;
        if self.next.step < self.backlog.first_step {
            self.next = Position::before(self.backlog.first_step);
        }
        step.is_last
    }

    fn finish_first(&mut self, status: cl_int) {
        let command = self.backlog.commands.pop_front().expect("it had steps");
        self.backlog.first_command += 1;
        self.finished.push((command, status));
    }

    /// Fails every command, and trusts nothing about its own state. No batch may be able to run.
    pub fn abort(&mut self, status: cl_int) {
        let backlog = &mut self.backlog;
        backlog.first_command += backlog.commands.len() as u64;
        backlog.first_step += backlog.steps.len() as u64;
        backlog.drop_rest();
        backlog.unlowered = backlog.first_command;
        (self.finished).extend(backlog.commands.drain(..).map(|command| (command, status)));
        backlog.steps.clear();
        self.lowered.clear();
        self.in_flight.clear();
        (self.next, self.flow) = (Position::before(backlog.first_step), Flow::Open);
    }
}

impl<B> InFlightBatch<B> {
    fn started(&self, executor: &impl Executor<Batch = B>) -> usize {
        let has_started = |&slice: &usize| executor.has_started(&self.batch, slice);
        (0..self.slices.len()).take_while(has_started).count()
    }
}

fn advance<J>(command: &Command<J>, status: cl_int, now: Duration) {
    if let Some(event) = &command.event {
        event.advance(status, now.as_nanos() as u64);
    }
}
