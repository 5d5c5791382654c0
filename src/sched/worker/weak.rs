//! Follows a worker's commands to their end, even after its queue has been released.

use std::sync::{Arc, Weak};

use super::{Shared, Worker};
use crate::command::Op;
use crate::sched::command::Command;
use crate::sched::event::Event;
use crate::sched::job::Job;

pub struct WeakWorker(Weak<Shared>);

impl Worker {
    pub fn downgrade(&self) -> WeakWorker {
        WeakWorker(Arc::downgrade(&self.0))
    }
}

impl WeakWorker {
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }

    /// Flushes it, and gives an event that ends when all its commands so far have. `None` if they have.
    pub fn mark(&self) -> Option<Arc<Event>> {
        let worker = self.0.upgrade()?;
        let mut state = worker.state.lock();
        let event = (state.retired < state.enqueued).then(|| Event::queued(0, false))?;
        let marker = Command::new(
            Job::bare(Arc::new(Op::Nothing)),
            Vec::new(),
            Some(event.clone()),
        );
        worker.push(&mut state, marker, None);
        state.hurried_until = state.enqueued;
        worker.flush(&mut state);
        Some(event)
    }
}
