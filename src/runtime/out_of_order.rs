//! Out-of-order queues. A worker runs its commands in order, so such a queue holds a command back
//! until it can run, and it then holds up no other.

use std::sync::Arc;

use super::lane::Lane;
use crate::os::sync::Mutex;
use crate::sched::{Command, Event, Job, Order, Worker};

#[derive(Default)]
pub(super) struct OutOfOrder(Mutex<State>);

/// Only commands that were held back matter. The others are in the worker, ahead of any later one.
#[derive(Default)]
struct State {
    /// When the worker has these, it has every command enqueued so far.
    frontier: Vec<Arc<Event>>,
    barrier: Option<Arc<Event>>,
}

/// Commands that go to a worker together. The later ones wait for nothing but earlier ones.
pub(super) trait Commands:
    AsMut<[Command<Job>]> + IntoIterator<Item = Command<Job>> + Send + 'static
{
}

impl Commands for [Command<Job>; 1] {}
impl Commands for Vec<Command<Job>> {}

impl OutOfOrder {
    pub fn enqueue(&self, lane: &Lane, mut commands: impl Commands, order: Order) {
        let worker = &lane.worker;
        let is_outstanding =
            |it: &Arc<Event>| !it.has_ended() && it.value_on(worker.timeline()).is_none();
        let mut state = self.0.lock();
        let mut blockers = commands.as_mut()[0].wait_list().to_vec();
        blockers.extend(state.barrier.clone());
        if order.follows_all {
            blockers.append(&mut state.frontier);
        }
        blockers.retain(is_outstanding);
        if blockers.is_empty() {
            state.barrier = None;
            drop(state);
            return worker.enqueue(commands);
        }

        let last = commands.as_mut().last_mut().expect("there is one");
        let event = last.event.get_or_insert_with(|| Event::queued(0, false));
        if order.precedes_all {
            state.barrier = Some(event.clone());
        }
        if state.frontier.len() == state.frontier.capacity() {
            state.frontier.retain(is_outstanding);
            let left = state.frontier.len();
            state.frontier.reserve(left);
        }
        state.frontier.push(event.clone());
        drop(state);
        lane.siblings.unfinished.add_held_back(event.clone());
        let held = Arc::new(Held {
            commands: Mutex::new(Some(commands)),
            worker: worker.clone(),
        });
        for blocker in blockers {
            let held = held.clone();
            blocker.when_ended(move || drop(held));
        }
    }

    /// The events that `clFinish` must wait for, beyond what the worker has.
    pub fn frontier(&self) -> Vec<Arc<Event>> {
        self.0.lock().frontier.clone()
    }
}

/// They go to the worker when the last event that they wait for lets go of this.
struct Held<C: Commands> {
    commands: Mutex<Option<C>>,
    worker: Arc<Worker>,
}

impl<C: Commands> Drop for Held<C> {
    fn drop(&mut self) {
        if let Some(commands) = self.commands.get_mut().take() {
            self.worker.enqueue_and_flush(commands);
        }
    }
}
