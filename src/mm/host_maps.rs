//! The ranges of an allocation that the application has mapped.

use std::ops::Range;

#[derive(Default)]
pub struct HostMaps(Vec<HostMap>);

struct HostMap {
    range: Range<usize>,
    writes: bool,
}

impl HostMaps {
    pub fn add(&mut self, range: Range<usize>, writes: bool) {
        self.0.push(HostMap { range, writes });
    }

    /// Ends one of the maps that start at `offset`. A pointer does not tell which, so the one
    /// that lets the host write most stays longest.
    pub fn remove(&mut self, offset: usize) {
        let from_here = (self.0.iter().enumerate()).filter(|(_, map)| map.range.start == offset);
        if let Some((index, _)) = from_here.min_by_key(|(_, map)| (map.writes, map.range.end)) {
            self.0.swap_remove(index);
        }
    }

    /// The ranges that the host may have written.
    pub fn written(&self) -> impl Iterator<Item = Range<usize>> {
        let writing = self.0.iter().filter(|map| map.writes);
        writing.map(|map| map.range.clone())
    }

    /// The parts of `range` for which the host's view is not the newer one, in order.
    pub fn unwritten_parts(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let mut written: Vec<_> = self.written().collect();
        written.sort_unstable_by_key(|taken| taken.start);
        let (mut parts, mut from) = (Vec::new(), range.start);
        for taken in written.into_iter().chain(Some(range.end..range.end)) {
            parts.push(from..taken.start.min(range.end));
            from = from.max(taken.end);
        }
        parts.retain(|part| !part.is_empty());
        parts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn the_unwritten_parts_are_the_bytes_in_no_writing_map(
            maps in prop::collection::vec((0..40usize, 1..20usize, any::<bool>()), 0..6),
            (start, size) in (0..40usize, 1..30usize),
        ) {
            let mut all = HostMaps::default();
            maps.iter().for_each(|&(at, size, writes)| all.add(at..at + size, writes));
            let is_written = |byte: &usize| {
                maps.iter().any(|&(at, size, writes)| writes && (at..at + size).contains(byte))
            };
            let expected = (start..start + size).filter(|byte| !is_written(byte));
            let parts = all.unwritten_parts(start..start + size);
            prop_assert_eq!(Vec::from_iter(parts.into_iter().flatten()), Vec::from_iter(expected));
        }
    }
}
