//! The ranges of an allocation that the application has mapped, or has asked to.

use std::ops::Range;

/// Past this many, the oldest maps that were never unmapped and protect nothing are forgotten.
const MOST_MAPS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapId(u64);

/// The oldest first.
#[derive(Default)]
pub struct HostMaps {
    maps: Vec<HostMap>,
    made: u64,
}

struct HostMap {
    id: MapId,
    range: Range<usize>,
    /// Its unmap must copy the range back.
    writes: bool,
    /// While it is open, the host's view of the range is the newer one.
    protects: bool,
    /// Its command has run.
    is_open: bool,
    /// Its unmap has been enqueued.
    is_claimed: bool,
}

impl HostMaps {
    /// Notes a map whose command has yet to run.
    pub fn add(&mut self, range: Range<usize>, writes: bool) -> MapId {
        if self.maps.len() >= MOST_MAPS {
            let is_idle = |map: &HostMap| map.is_open && !map.protects && !map.is_claimed;
            let oldest = self.maps.iter().position(is_idle);
            oldest.map(|index| self.maps.remove(index));
        }
        self.made += 1;
        let id = MapId(self.made);
        self.maps.push(HostMap {
            id,
            range,
            writes,
            protects: writes,
            is_open: false,
            is_claimed: false,
        });
        id
    }

    pub fn open(&mut self, id: MapId) {
        (self.maps.iter_mut().filter(|map| map.id == id)).for_each(|map| map.is_open = true);
    }

    /// Whether it was open.
    pub fn remove(&mut self, id: MapId) -> bool {
        let index = self.maps.iter().position(|map| map.id == id);
        index.is_some_and(|index| self.maps.remove(index).is_open)
    }

    /// The map that an unmap at `offset` ends, and the range to copy back. A pointer does not tell
    /// which of several is meant; the newest is right for nested maps, and for forgotten ones.
    pub fn to_unmap(&self, offset: usize) -> Option<(MapId, Option<Range<usize>>)> {
        let map = (self.maps.iter()).rfind(|map| map.range.start == offset && !map.is_claimed)?;
        Some((map.id, map.writes.then(|| map.range.clone())))
    }

    /// Notes that the map's unmap is enqueued. If that was meant for an older map at the same
    /// place, the host may go on writing, so those now copy back too. But they may as well have
    /// been forgotten, so they no longer keep a kernel's results from the host.
    pub fn claim(&mut self, id: MapId) {
        let Some(index) = self.maps.iter().position(|map| map.id == id) else {
            return;
        };
        let (older, [map, ..]) = self.maps.split_at_mut(index) else {
            return;
        };
        map.is_claimed = true;
        let is_twin = |it: &&mut HostMap| it.range.start == map.range.start && !it.is_claimed;
        for twin in older.iter_mut().filter(is_twin).filter(|_| map.writes) {
            twin.range.end = map
                .range
                .end
                .max(if twin.writes { twin.range.end } else { 0 });
            (twin.writes, twin.protects) = (true, false);
        }
    }

    /// The ranges that the host may be writing.
    pub fn written(&self) -> impl Iterator<Item = Range<usize>> {
        let writing = self.maps.iter().filter(|map| map.protects && map.is_open);
        writing.map(|map| map.range.clone())
    }

    /// Whether a command that is enqueued now finds all of the range mapped for writing.
    pub fn stays_written(&self, range: Range<usize>) -> bool {
        let covers = |map: &HostMap| map.range.start <= range.start && range.end <= map.range.end;
        (self.maps.iter()).any(|map| map.protects && map.is_open && !map.is_claimed && covers(map))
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
        fn the_unwritten_parts_are_the_bytes_in_no_open_writing_map(
            maps in prop::collection::vec((0..40usize, 1..20usize, any::<[bool; 2]>()), 0..8),
            (start, size) in (0..40usize, 1..30usize),
        ) {
            let mut all = HostMaps::default();
            for &(at, size, [writes, has_run]) in &maps {
                let id = all.add(at..at + size, writes);
                has_run.then(|| all.open(id));
            }
            let is_written = |byte: &usize| {
                maps.iter().any(|&(at, size, both)| both == [true; 2] && (at..at + size).contains(byte))
            };
            let expected = (start..start + size).filter(|byte| !is_written(byte));
            let parts = all.unwritten_parts(start..start + size);
            prop_assert_eq!(Vec::from_iter(parts.into_iter().flatten()), Vec::from_iter(expected));
        }
    }
}
