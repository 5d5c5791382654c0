//! Hands out ranges of GPU addresses.

use std::collections::BTreeMap;
use std::ops::Range;

pub struct RangeAllocator {
    /// Start and end of each free range. No two touch.
    free: BTreeMap<u64, u64>,
}

impl RangeAllocator {
    pub fn new(whole: Range<u64>) -> Self {
        let free = BTreeMap::from([(whole.start, whole.end)]);
        Self { free }
    }

    /// Takes the lowest free range of this size and alignment.
    pub fn take(&mut self, size: u64, alignment: u64) -> Option<Range<u64>> {
        let (hole, taken) = self.free.iter().find_map(|(&start, &end)| {
            let aligned = start.checked_next_multiple_of(alignment)?;
            let taken = aligned..aligned.checked_add(size)?;
            (taken.end <= end).then_some((start..end, taken))
        })?;
        self.free.remove(&hole.start);
        for rest in [hole.start..taken.start, taken.end..hole.end] {
            if !rest.is_empty() {
                self.free.insert(rest.start, rest.end);
            }
        }
        Some(taken)
    }

    /// Returns a range that `take` gave.
    pub fn give_back(&mut self, range: Range<u64>) {
        let end = self.free.remove(&range.end).unwrap_or(range.end);
        let start = match self.free.range(..range.start).next_back() {
            Some((&start, &before_end)) if before_end == range.start => start,
            _ => range.start,
        };
        self.free.insert(start, end);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    /// Ends at the top of the address space, where careless arithmetic overflows.
    const WHOLE: Range<u64> = u64::MAX - 500..u64::MAX;

    fn lowest_fit(live: &[Range<u64>], size: u64, alignment: u64) -> Option<Range<u64>> {
        WHOLE
            .filter(|start| start % alignment == 0)
            .filter_map(|start| Some(start..start.checked_add(size)?))
            .find(|new| {
                live.iter()
                    .all(|old| new.end <= old.start || old.end <= new.start)
            })
    }

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn agrees_with_a_search_of_every_address(
            steps in prop::collection::vec((1..120u64, 0..7u32, any::<Option<Index>>()), 0..60),
        ) {
            let mut allocator = RangeAllocator::new(WHOLE);
            let mut live = Vec::new();
            for (size, alignment_log, victim) in steps {
                let expected = lowest_fit(&live, size, 1 << alignment_log);
                prop_assert_eq!(allocator.take(size, 1 << alignment_log), expected.clone());
                live.extend(expected);
                if let Some(victim) = victim.filter(|_| !live.is_empty()) {
                    allocator.give_back(live.swap_remove(victim.index(live.len())));
                }
            }
            live.into_iter().for_each(|range| allocator.give_back(range));
            prop_assert_eq!(allocator.take(500, 1), Some(WHOLE));
        }
    }
}
