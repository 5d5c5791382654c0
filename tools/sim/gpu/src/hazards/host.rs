//! Notices the host's writes to words that a running dispatch polls or updates in L2.
//!
//! The simulator does not see the host's accesses. It keeps each word's last value instead, and
//! a change that no work-group accounts for is the host's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use super::ranges::Ranges;

const MOST_WORDS: usize = 256;

struct Word {
    last: u32,
    /// Atomics that have begun and not ended. Until they have, the value tells nothing.
    updates: u32,
    changed: bool,
}

/// By GPU address.
#[derive(Default)]
pub struct Words(BTreeMap<u64, Word>);

impl Words {
    /// Call it before a read or, with `update`, an atomic. False if there is no room for the word.
    pub fn before(&mut self, address: u64, memory: &AtomicU32, update: bool) -> bool {
        let value = memory.load(Ordering::SeqCst);
        if self.0.len() == MOST_WORDS && !self.0.contains_key(&address) {
            return false;
        }
        let word = self.0.entry(address).or_insert(Word {
            last: value,
            updates: 0,
            changed: false,
        });
        word.changed |= word.updates == 0 && word.last != value;
        word.updates += u32::from(update);
        true
    }

    pub fn after(&mut self, address: u64, memory: &AtomicU32, update: bool) {
        let value = memory.load(Ordering::SeqCst);
        if let Some(word) = self.0.get_mut(&address) {
            word.changed |= word.updates == 0 && word.last != value;
            word.updates -= u32::from(update);
            word.last = value;
        }
    }

    /// A word that changed, and is not among those that the dispatch wrote unseen.
    pub fn changed_by_host(&self, written: &Ranges) -> Option<u64> {
        let changed = self.0.iter().filter(|(_, word)| word.changed);
        (changed.map(|(at, _)| *at)).find(|at| !written.touches(&(*at..at + 4)))
    }
}
