//! Lets the invalidation of a TLB, and the preemption of a queue, wait for the accesses under way.
//!
//! A thread is inside the gate from its first translation until it next waits, starts a packet or ends
//! a work-group's turn. It may use the translations that it has for as long as it stays inside.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

/// It holds the epoch, which counts how often the gate was closed.
#[derive(Default)]
pub struct Gate(RwLock<u64>);

thread_local! {
    static PASS: RefCell<Option<RwLockReadGuard<'static, u64>>> = const { RefCell::new(None) };
}

impl Gate {
    /// The epoch, if this thread is inside.
    pub fn epoch(&self) -> Option<u64> {
        PASS.with_borrow(|pass| pass.as_deref().copied())
    }

    pub fn enter(&'static self) {
        let enter = || self.0.read().unwrap_or_else(PoisonError::into_inner);
        PASS.with_borrow_mut(|pass| _ = pass.get_or_insert_with(enter));
    }

    pub fn leave(&self) {
        PASS.take();
    }

    /// Runs `change` with nobody inside. No translation from before is used afterwards.
    pub fn close_for(&self, change: impl FnOnce()) {
        self.leave();
        let mut epoch = self.0.write().unwrap_or_else(PoisonError::into_inner);
        *epoch += 1;
        change();
    }
}
