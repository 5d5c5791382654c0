//! The progress of a command, or of a user event, and those who want to hear of it.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use opencl_sys::{CL_COMPLETE, CL_QUEUED, CL_RUNNING, CL_SUBMITTED, cl_int};

use super::timeline::{SyncPoint, TimelineId};
use crate::callback;
use crate::os::sync::{Condvar, Mutex};

type StatusCallback = Box<dyn FnOnce(cl_int) + Send>;

static UNSET_USER_EVENTS: AtomicUsize = AtomicUsize::new(0);

/// A status only ever falls: from `CL_QUEUED` to `CL_COMPLETE`, or to an error below that.
pub struct Event {
    /// Changed under the lock.
    status: AtomicI32,
    state: Mutex<State>,
    changed: Condvar,
    /// Set when a worker takes its command.
    sync_point: OnceLock<SyncPoint>,
    application_has_it: AtomicBool,
    has_dependents: AtomicBool,
    /// What an observer of the context keeps about it.
    pub annotation: OnceLock<Box<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct State {
    times: Times,
    /// When the GPU started the command, if it timed that.
    started_on_device: Option<u64>,
    /// That of the first command, if it stands for several that end with its own.
    first: Option<Arc<Event>>,
    /// The application's, each with the status that triggers it.
    callbacks: Vec<(cl_int, StatusCallback)>,
    /// Those that have been triggered and have not yet returned.
    unfinished_callbacks: usize,
    /// The driver's own, which are quick, for when it has ended.
    wakers: Vec<Box<dyn FnOnce() + Send>>,
}

/// When each status was reached, in nanoseconds of [`crate::os::clock`].
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub queued: u64,
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
}

impl Event {
    /// For a command. `application_has_it` if its handle is given out.
    pub fn queued(now: u64, application_has_it: bool) -> Arc<Self> {
        let mut state = State::default();
        state.times.queued = now;
        Arc::new(Self {
            status: CL_QUEUED.into(),
            state: Mutex::new(state),
            changed: Condvar::default(),
            sync_point: OnceLock::new(),
            application_has_it: application_has_it.into(),
            has_dependents: false.into(),
            annotation: OnceLock::new(),
        })
    }

    pub fn user() -> Arc<Self> {
        let event = Self::queued(0, true);
        event.advance(CL_SUBMITTED, 0);
        UNSET_USER_EVENTS.fetch_add(1, Ordering::Relaxed);
        let uncount = || _ = UNSET_USER_EVENTS.fetch_sub(1, Ordering::Relaxed);
        event.state.lock().wakers.push(Box::new(uncount));
        event
    }

    /// In the whole process.
    pub fn is_any_user_event_unset() -> bool {
        UNSET_USER_EVENTS.load(Ordering::Relaxed) > 0
    }

    pub fn status(&self) -> cl_int {
        self.status.load(Ordering::Acquire)
    }

    pub fn has_ended(&self) -> bool {
        self.status() <= CL_COMPLETE
    }

    pub fn times(&self) -> Times {
        let state = self.state.lock();
        let started = state.started_on_device.unwrap_or(state.times.started);
        let own = Times {
            started,
            ended: state.times.ended.max(started),
            ..state.times
        };
        let first = state.first.clone();
        drop(state);
        first.map_or(own, |first| {
            let first = first.times();
            let ended = own.ended.max(first.ended);
            Times { ended, ..first }
        })
    }

    /// Makes its times span the commands from that of `first` to its own.
    pub fn start_with(&self, first: Arc<Self>) {
        self.state.lock().first = Some(first);
    }

    pub(super) fn set_sync_point(&self, point: SyncPoint) {
        let _ = self.sync_point.set(point);
    }

    pub(super) fn sync_point(&self) -> Option<SyncPoint> {
        self.sync_point.get().copied()
    }

    /// The value that the timeline has when the command has been retired, if it is on that one.
    pub fn value_on(&self, timeline: TimelineId) -> Option<u64> {
        let point = self.sync_point.get()?;
        (point.timeline == timeline).then_some(point.value)
    }

    /// Says that the application can no longer ask for its status.
    pub fn release(&self) {
        self.application_has_it.store(false, Ordering::Relaxed);
    }

    /// Says that work on another timeline waits for it.
    pub fn add_dependent(&self) {
        self.has_dependents.store(true, Ordering::Relaxed);
    }

    /// Whether anything but the later commands of its own queue could notice that it ends late.
    pub(super) fn is_observed(&self) -> bool {
        self.application_has_it.load(Ordering::Relaxed)
            || self.has_dependents.load(Ordering::Relaxed)
    }

    /// Moves to a later status and invokes the callbacks that are due. False if it was there.
    pub fn advance(self: &Arc<Self>, status: cl_int, now: u64) -> bool {
        let mut state = self.state.lock();
        let previous = self.status();
        if previous <= CL_COMPLETE.max(status) {
            return false;
        }
        let times = &mut state.times;
        if previous == CL_QUEUED {
            times.submitted = now.max(times.queued);
        }
        if previous > CL_RUNNING {
            times.started = now.max(times.submitted);
        }
        if status <= CL_COMPLETE && times.ended == 0 {
            times.ended = now;
        }
        self.status.store(status, Ordering::Release);
        let is_due = |(trigger, _): &mut (cl_int, _)| status <= *trigger;
        let due: Vec<_> = state.callbacks.extract_if(.., is_due).collect();
        state.unfinished_callbacks += due.len();
        let wakers = (status <= CL_COMPLETE).then(|| std::mem::take(&mut state.wakers));
        drop(state);

        if let Some(wakers) = wakers {
            self.changed.notify_all();
            wakers.into_iter().for_each(|wake| wake());
        }
        for (trigger, call) in due {
            let event = self.clone();
            callback::invoke(Box::new(move || {
                call(reported(trigger, status));
                event.state.lock().unfinished_callbacks -= 1;
                event.changed.notify_all();
            }));
        }
        true
    }

    /// Replaces the host's idea of when the command started or ended, if the dispatch that the GPU
    /// has timed is its first or its last step.
    pub(super) fn set_device_times(&self, span: Range<u64>, is_first: bool, is_last: bool) {
        let state = &mut *self.state.lock();
        // Two clocks cannot be read at one instant: keep the order that is known.
        let start = span.start.max(state.times.submitted);
        if is_first {
            state.started_on_device = Some(start);
        }
        if is_last {
            state.times.ended = start + span.end.saturating_sub(span.start);
        }
    }

    /// Has the application's function called, perhaps at once, when the event reaches `trigger` or
    /// fails.
    pub fn on_status(&self, trigger: cl_int, call: impl FnOnce(cl_int) + Send + 'static) {
        let mut state = self.state.lock();
        let status = self.status();
        if status > trigger {
            return state.callbacks.push((trigger, Box::new(call)));
        }
        drop(state);
        callback::invoke(Box::new(move || call(reported(trigger, status))));
    }

    /// Calls `wake` when the event has ended, on whichever thread ends it. It must not block.
    pub fn when_ended(&self, wake: impl FnOnce() + Send + 'static) {
        self.add_dependent();
        let mut state = self.state.lock();
        if !self.has_ended() {
            return state.wakers.push(Box::new(wake));
        }
        drop(state);
        wake();
    }

    /// Blocks until the event has ended, and gives its status. It waits for the event's callbacks
    /// too, since an application that wakes may free what they use.
    pub fn wait(&self) -> cl_int {
        // A callback that waits for its own event must not wait for itself to return.
        let waits_for_callbacks = !callback::is_running();
        self.changed.wait_while(&mut self.state.lock(), |state| {
            !self.has_ended() || waits_for_callbacks && state.unfinished_callbacks > 0
        });
        self.status()
    }
}

fn reported(trigger: cl_int, status: cl_int) -> cl_int {
    if status < CL_COMPLETE {
        status
    } else {
        trigger
    }
}
