//! A list that forgets its oldest entries, so that a stream's cost in time and memory is bounded.

use std::collections::VecDeque;
use std::ops::Deref;

const MOST_ENTRIES: usize = 1024;
/// Between these two counts, entries stay while they hold no more than `MOST_RANGES` together.
const FEWEST_ENTRIES: usize = 64;
const MOST_RANGES: usize = 1 << 16;

pub trait Entry {
    /// How many address ranges it holds.
    fn ranges(&self) -> usize;
}

pub struct Recent<T> {
    entries: VecDeque<T>,
    ranges: usize,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self {
            entries: VecDeque::new(),
            ranges: 0,
        }
    }
}

impl<T> Deref for Recent<T> {
    type Target = VecDeque<T>;

    fn deref(&self) -> &VecDeque<T> {
        &self.entries
    }
}

impl<T: Entry> Recent<T> {
    pub fn push(&mut self, entry: T) {
        self.ranges += entry.ranges();
        self.entries.push_back(entry);
        while self.len() > MOST_ENTRIES || self.len() > FEWEST_ENTRIES && self.ranges > MOST_RANGES
        {
            self.pop_oldest();
        }
    }

    pub fn pop_oldest(&mut self) -> Option<T> {
        (self.entries.pop_front()).inspect(|entry| self.ranges -= entry.ranges())
    }

    pub fn pop_newest(&mut self) -> Option<T> {
        (self.entries.pop_back()).inspect(|entry| self.ranges -= entry.ranges())
    }

    /// `keep` may change an entry, but not its ranges.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        self.entries.retain_mut(|entry| {
            let kept = keep(entry);
            if !kept {
                self.ranges -= entry.ranges();
            }
            kept
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Entry for usize {
        fn ranges(&self) -> usize {
            *self
        }
    }

    #[test]
    fn small_entries_are_kept_longer_than_large_ones() {
        let mut list = Recent::default();
        for (ranges, kept) in [(1, MOST_ENTRIES), (256, 256), (4096, FEWEST_ENTRIES)] {
            (0..2000).for_each(|_| list.push(ranges));
            assert_eq!((list.len(), list.ranges), (kept, kept * ranges));
        }
        list.retain(|_| false);
        assert_eq!(list.ranges, 0);
    }
}
