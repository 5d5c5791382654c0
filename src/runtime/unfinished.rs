//! All of a context's commands that have not ended, for a free that waits for those that use its memory.
//!
//! Commands keep no list of what they use beyond their references to it. So the free waits for the
//! last of those to go. A buffer or a command buffer may have one too, and for that case it also ends
//! when every command that was enqueued before it has.

use std::sync::Arc;

use opencl_sys::CL_COMPLETE;

use crate::mm::Allocation;
use crate::os::sync::Mutex;
use crate::sched::{Event, WeakWorker, Worker};

#[derive(Default)]
pub struct Unfinished {
    workers: Mutex<Vec<WeakWorker>>,
    /// Of the commands that out-of-order queues have held back.
    held_back: Mutex<Vec<Arc<Event>>>,
}

struct EndsOnDrop(Arc<Event>);

impl Drop for EndsOnDrop {
    fn drop(&mut self) {
        self.0.advance(CL_COMPLETE, 0);
    }
}

/// First drops the items that are over, if the list is full.
fn push_pruning<T>(list: &Mutex<Vec<T>>, item: T, is_over: impl Fn(&T) -> bool) {
    let mut list = list.lock();
    if list.len() == list.capacity() {
        list.retain(|it| !is_over(it));
        let left = list.len();
        list.reserve(left);
    }
    list.push(item);
}

impl Unfinished {
    pub fn add_worker(&self, worker: &Worker) {
        push_pruning(&self.workers, worker.downgrade(), WeakWorker::is_gone);
    }

    pub fn add_held_back(&self, event: Arc<Event>) {
        push_pruning(&self.held_back, event, |it| it.has_ended());
    }

    /// For an allocation that the application has freed.
    pub fn wait_for_users(&self, allocation: Arc<Allocation>) {
        if Arc::strong_count(&allocation) == 1 {
            return;
        }
        let over = Event::queued(0, false);
        (allocation.last_word).get_or_init(|| Box::new(EndsOnDrop(over.clone())));
        drop(allocation);
        let mut all = self.held_back.lock().clone();
        all.extend(self.workers.lock().iter().filter_map(WeakWorker::mark));
        let last_of_all = Arc::new(EndsOnDrop(over.clone()));
        for event in all {
            let share = last_of_all.clone();
            event.when_ended(move || drop(share));
        }
        drop(last_of_all);
        over.wait();
    }
}
