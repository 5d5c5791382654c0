//! The memory that a checked context has, and has lately freed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use super::allocation_info::{id_of, subject_of};
use crate::mm::{Allocation, Heap};
use crate::trace::finding::Subject;

/// Fewer than have their addresses held back, since memory that a command holds is released out
/// of turn. A pointer into one of these can be nothing else.
const FREES_REMEMBERED: usize = 8000;

#[derive(Default)]
pub struct AllocationLog {
    /// By id.
    live: BTreeMap<u64, Weak<Allocation>>,
    /// By address.
    freed: BTreeMap<u64, Subject>,
    /// Their addresses, the oldest first.
    order: VecDeque<u64>,
}

impl AllocationLog {
    pub fn add(&mut self, allocation: &Arc<Allocation>) {
        self.live
            .insert(id_of(allocation), Arc::downgrade(allocation));
    }

    pub fn remove(&mut self, allocation: &Allocation) {
        self.live.remove(&id_of(allocation));
        // The address is the application's own, and stays valid as a system pointer.
        if allocation.block().heap == Heap::SystemSvm && allocation.kind().is_none() {
            return;
        }
        if self.order.len() == FREES_REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.freed.remove(&oldest);
        }
        self.order.push_back(allocation.address().0);
        self.freed
            .insert(allocation.address().0, subject_of(allocation));
    }

    pub fn live(&self) -> impl Iterator<Item = Arc<Allocation>> {
        self.live.values().filter_map(Weak::upgrade)
    }

    pub fn live_count(&self) -> usize {
        self.live.len()
    }

    pub fn freed(&self) -> impl Iterator<Item = &Subject> {
        self.freed.values()
    }

    /// The freed allocation that held the address, or ended at it.
    pub fn freed_at(&self, address: u64) -> Option<&Subject> {
        let (_, nearest) = self.freed.range(..=address).next_back()?;
        (address - nearest.address <= nearest.size).then_some(nearest)
    }
}
