//! Takes a queue's commands, and decides which thread runs its scheduler.
//!
//! A thread that waits for the queue runs the scheduler itself, which saves two switches of thread.
//! Otherwise the worker's own thread does. That one gives a stream of launches a moment to gather,
//! and keeps waking by itself while they come, so that an enqueue makes no system call. Whichever
//! thread it is, it runs none of the application's callbacks meanwhile.
//!
//! A thread that sleeps on a fence can submit nothing. So for a moment after a submission the
//! worker's thread leaves the scheduler alone, in case more work or a waiting thread comes.

mod lending;
pub mod weak;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::callback_thread::CallbackThread;
use super::command::Command;
use super::event::Event;
use super::group::DeviceGroup;
use super::job::Job;
use super::runner::Runner;
use super::timeline::{SyncPoint, TimelineId};
use crate::callback;
use crate::command::OpPool;
use crate::error::{Result, error};
use crate::mm::DeviceIndex;
use crate::os::sync::{Condvar, Mutex, MutexGuard};
use crate::os::{clock, thread};

/// How long commands wait for company.
const LINGER: Duration = Duration::from_micros(200);
/// So many need no more.
const FULL_BATCH: usize = 256;
/// So many are worth a system call, if the GPU has nothing else of the queue's.
const FIRST_BATCH: u64 = 64;
/// A thread that is this many commands ahead of the GPU waits for it, so that memory stays bounded.
const BACKLOG: u64 = 4096;
/// But for no longer than this, as the GPU may be waiting for that thread.
const BACKLOG_PATIENCE: Duration = Duration::from_millis(10);

/// When it is dropped, the commands that it has still run.
pub struct Worker(Arc<Shared>);

struct Shared {
    timeline: TimelineId,
    state: Mutex<State>,
    /// For the worker's thread.
    work: Condvar,
    /// For the application's.
    progress: Condvar,
    /// Whether `state` has one, for a look without the lock.
    has_loan: AtomicBool,
    pool: OpPool,
    callbacks: CallbackThread,
}

struct State {
    /// `None` while a thread runs it, and after the worker has closed.
    runner: Option<Box<Runner>>,
    /// The commands that the scheduler does not have yet, and when the first came.
    pending: VecDeque<Command<Job>>,
    pending_since: Duration,
    is_flushed: bool,
    /// When the scheduler was last given commands.
    appended_at: Duration,
    /// Until the timeline has this value, something may want to hear of its progress at once.
    hurried_until: u64,
    /// The timeline's last sync point, and its value.
    enqueued: u64,
    retired: u64,
    /// The values that threads are waiting for.
    wait_targets: Vec<u64>,
    /// The scheduler waits for an event.
    is_parked: bool,
    /// The value of `retired` when waiting for the backlog to shrink last came to nothing.
    stalled_at: Option<u64>,
    thread_sleeps: bool,
    is_closed: bool,
    loan: Option<Loan>,
    /// The last sync point of another timeline that one of its commands has waited for.
    follows: Option<SyncPoint>,
}

/// The last command that the queue has given to another queue's worker.
#[derive(Clone)]
struct Loan {
    event: Arc<Event>,
    to: Arc<Shared>,
    in_a_row: u32,
}

impl Loan {
    fn pending(&self) -> Option<SyncPoint> {
        self.event.sync_point().filter(|_| !self.event.has_ended())
    }

    /// Not even a callback of it is left to wait for.
    fn is_settled(&self) -> bool {
        self.event.has_ended() && self.to.callbacks.is_idle()
    }
}

impl Worker {
    pub fn new(group: Arc<DeviceGroup>, device: DeviceIndex) -> Result<Self> {
        let timeline = TimelineId::unique();
        let state = State {
            runner: Some(Box::new(Runner::new(group, device, timeline)?)),
            pending: VecDeque::new(),
            pending_since: Duration::ZERO,
            is_flushed: false,
            appended_at: Duration::ZERO,
            hurried_until: 0,
            enqueued: 0,
            retired: 0,
            wait_targets: Vec::new(),
            is_parked: false,
            stalled_at: None,
            thread_sleeps: false,
            is_closed: false,
            loan: None,
            follows: None,
        };
        let shared = Arc::new(Shared {
            timeline,
            state: Mutex::new(state),
            work: Condvar::default(),
            progress: Condvar::default(),
            has_loan: false.into(),
            pool: OpPool::default(),
            callbacks: CallbackThread::default(),
        });
        let worker = Self(shared.clone());
        thread::spawn("rescl-queue", move || shared.serve())
            .map_err(|cause| error!(CL_OUT_OF_HOST_MEMORY, "no thread for the queue: {cause}"))?;
        Ok(worker)
    }

    pub fn timeline(&self) -> TimelineId {
        self.0.timeline
    }

    pub fn pool(&self) -> &OpPool {
        &self.0.pool
    }

    /// For a thread of the application's, which is held back if it is far ahead of the GPU. No
    /// other command comes between these.
    pub fn enqueue(&self, commands: impl IntoIterator<Item = Command<Job>>) {
        let mut state = self.0.state.lock();
        let mut lent = self.0.unsettled_loan(&mut state);
        for command in commands {
            self.0.push(&mut state, command, lent.take());
        }
        self.0.hold_back(state);
    }

    /// For commands that have been held back already, or whose events are awaited. It never blocks.
    pub fn enqueue_and_flush(&self, commands: impl IntoIterator<Item = Command<Job>>) {
        let mut state = self.0.state.lock();
        for command in commands {
            self.0.push(&mut state, command, None);
        }
        state.hurried_until = state.enqueued;
        self.0.flush(&mut state);
    }

    /// Submits what has been enqueued without waiting for more to batch it with.
    pub fn flush(&self) {
        for worker in self.0.loan().iter().map(|it| &it.to).chain([&self.0]) {
            worker.flush(&mut worker.state.lock());
        }
    }

    /// Says that something other than a waiting thread cares when the commands so far end.
    pub fn hurry(&self) {
        for worker in self.0.loan().iter().map(|it| &it.to).chain([&self.0]) {
            let mut state = worker.state.lock();
            let was_hurried = state.hurried_until > state.retired;
            state.hurried_until = state.enqueued;
            if !was_hurried && state.scheduler_has_work() {
                worker.wake(&mut state);
            }
        }
    }

    /// Waits for every command so far.
    pub fn finish(&self) {
        let mut state = self.0.state.lock();
        let target = state.enqueued;
        if let Some(loan) = state.loan.clone() {
            // What was lent may wait for these.
            self.0.flush(&mut state);
            MutexGuard::unlocked(&mut state, || loan.to.wait_for(&loan.event));
        }
        self.0.wait_until(state, target);
    }

    /// Waits for the event's command, unless the worker does not have it yet. Gives whether it has.
    pub fn wait_for(&self, event: &Event) -> bool {
        self.0.wait_for(event) || self.0.loan().is_some_and(|it| it.to.wait_for(event))
    }
}

impl Drop for Worker {
    /// An idle worker lets go of everything at once, and a busy one when it has drained.
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.is_closed, state.is_flushed) = (true, true);
        let is_idle = state.retired == state.enqueued && self.0.callbacks.is_idle();
        let runner = state.runner.take_if(|_| is_idle);
        // Two workers that have lent to each other would never be dropped.
        let loan = state.loan.take();
        self.0.wake(&mut state);
        drop(state);
        drop((runner, loan));
    }
}

impl State {
    fn can_run(&self) -> bool {
        self.runner.is_some() && !self.is_parked
    }

    fn pending_is_due(&self) -> bool {
        !self.pending.is_empty()
            && (self.is_flushed
                || self.pending.len() >= FULL_BATCH
                || clock::now() >= self.pending_since + LINGER)
    }

    /// Whether no thread runs the scheduler, although it has commands that it could get on with.
    fn scheduler_has_work(&self) -> bool {
        !self.is_parked && (self.runner.as_ref()).is_some_and(|it| !it.scheduler.is_empty())
    }

    /// How long the scheduler, whose work is all on the GPU, is still to be left alone.
    fn time_to_linger(&self, runner: &Runner) -> Option<Duration> {
        let may_linger = runner.scheduler.is_starving()
            && self.hurried_until <= self.retired
            && self.wait_targets.is_empty()
            && !self.pending_is_due();
        may_linger.then(|| (self.appended_at + LINGER).checked_sub(clock::now()))?
    }
}

impl Shared {
    #[inline]
    fn loan(&self) -> Option<Loan> {
        let has_loan = self.has_loan.load(Ordering::Relaxed);
        has_loan.then(|| self.state.lock().loan.clone())?
    }

    /// The event of the loan, if the queue's next command must wait for it.
    #[inline]
    fn unsettled_loan(&self, state: &mut State) -> Option<Arc<Event>> {
        if state.loan.take_if(|it| it.is_settled()).is_some() {
            self.has_loan.store(false, Ordering::Relaxed);
        }
        Some(state.loan.as_ref()?.event.clone())
    }

    /// The command is to run after `lent`, whatever comes of that.
    fn push(&self, state: &mut State, mut command: Command<Job>, lent: Option<Arc<Event>>) {
        let timeline = self.timeline;
        for event in command.wait_list().iter().chain(&lent) {
            if event.value_on(timeline).is_none() {
                event.add_dependent();
                state.follows = event.sync_point().or(state.follows);
            }
        }
        command.predecessor = lent;
        if state.pending.is_empty() {
            state.pending_since = clock::now();
        }
        state.enqueued += 1;
        if let Some(event) = &command.event {
            let value = state.enqueued;
            event.set_sync_point(SyncPoint { timeline, value });
        }
        state.pending.push_back(command);
        if state.enqueued - state.retired == FIRST_BATCH
            && state.pending.len() as u64 == FIRST_BATCH
        {
            self.flush(state);
        } else if state.thread_sleeps && state.can_run() {
            self.wake(state);
        }
    }

    fn hold_back(&self, mut state: MutexGuard<'_, State>) {
        if state.enqueued - state.retired > BACKLOG
            && !state.is_parked
            && state.stalled_at != Some(state.retired)
            && (self.progress.wait_for(&mut state, BACKLOG_PATIENCE)).timed_out()
        {
            state.stalled_at = Some(state.retired);
        }
    }

    fn wait_for(self: &Arc<Self>, event: &Event) -> bool {
        let target = event.value_on(self.timeline);
        (target.map(|target| self.wait_until(self.state.lock(), target))).is_some()
    }

    fn wake(&self, state: &mut State) {
        state.thread_sleeps = false;
        self.work.notify_one();
    }

    fn flush(&self, state: &mut State) {
        if !state.pending.is_empty() {
            state.is_flushed = true;
            self.wake(state);
        }
    }

    /// The worker's thread.
    fn serve(self: Arc<Self>) {
        let (mut state, mut enqueued_before) = (self.state.lock(), 0);
        loop {
            if let Some(left) = state
                .runner
                .as_ref()
                .and_then(|it| state.time_to_linger(it))
            {
                self.work.wait_for(&mut state, left);
            } else if state.scheduler_has_work() || state.can_run() && state.pending_is_due() {
                self.run(&mut state, None);
            } else if state.is_closed && state.retired == state.enqueued {
                let runner = state.runner.take();
                drop(state);
                // The context's destructors come after those of its buffers.
                self.callbacks.wait_until(u64::MAX);
                return drop(runner);
            } else if state.can_run() && !state.pending.is_empty() {
                let left = (state.pending_since + LINGER).saturating_sub(clock::now());
                self.work.wait_for(&mut state, left);
            } else if mem::replace(&mut enqueued_before, state.enqueued) != state.enqueued {
                self.work.wait_for(&mut state, LINGER);
            } else {
                state.thread_sleeps = true;
                self.work.wait(&mut state);
                state.thread_sleeps = false;
            }
        }
    }

    fn wait_until(self: &Arc<Self>, mut state: MutexGuard<'_, State>, target: u64) {
        state.wait_targets.push(target);
        while state.retired < target {
            if state.can_run() {
                self.run(&mut state, Some(target));
            } else {
                state.is_flushed |= !state.pending.is_empty();
                self.progress.wait(&mut state);
            }
        }
        let own = state.wait_targets.iter().position(|&other| other == target);
        own.map(|index| state.wait_targets.swap_remove(index));
        drop(state);
        // A callback that waits for the queue must not wait for itself to return.
        if !callback::is_running() {
            self.callbacks.wait_until(target);
        }
    }

    /// Runs the scheduler until it reaches `target`, is blocked, or has nothing to do.
    fn run(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, target: Option<u64>) {
        let mut runner = state.runner.take().expect("the caller has seen it");
        let (mut blocker, mut callbacks) = (None, Vec::new());
        while blocker.is_none() && target.is_none_or(|target| state.retired < target) {
            if target.is_some() && !state.pending.is_empty() || state.pending_is_due() {
                state.appended_at = clock::now();
                runner.scheduler.append(&mut state.pending);
                state.is_flushed = state.is_closed;
            }
            if runner.scheduler.is_empty() || state.time_to_linger(&runner).is_some() {
                break;
            }
            runner
                .scheduler
                .wait_targets
                .clone_from(&state.wait_targets);
            let first_unretired = state.retired + 1;
            MutexGuard::unlocked(state, || {
                let advance = || runner.advance(target.is_none(), &self.pool);
                blocker = callback::collect(&mut callbacks, advance);
                if !callbacks.is_empty() {
                    self.callbacks.push(first_unretired, &mut callbacks);
                }
            });
            if state.retired != runner.scheduler.retired() {
                state.retired = runner.scheduler.retired();
                self.progress.notify_all();
            }
        }
        let is_starving = runner.scheduler.is_starving();
        (state.runner, state.is_parked) = (Some(runner), blocker.is_some());
        self.progress.notify_all();
        // Unless the thread sleeps, it looks by itself soon enough for work that is on the GPU.
        let is_urgent =
            state.scheduler_has_work() && (!is_starving || state.hurried_until > state.retired);
        let is_left_over = state.thread_sleeps && state.retired < state.enqueued;
        if target.is_some() && (is_urgent || is_left_over) {
            self.wake(state);
        }
        if let Some(event) = blocker {
            let worker = self.clone();
            MutexGuard::unlocked(state, || event.when_ended(move || worker.unpark()));
        }
    }

    fn unpark(&self) {
        let mut state = self.state.lock();
        state.is_parked = false;
        self.wake(&mut state);
    }
}
