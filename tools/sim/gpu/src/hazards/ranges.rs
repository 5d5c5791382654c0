//! Sets of GPU addresses.

use std::ops::Range;

use smallvec::SmallVec;

/// A set forgets what does not fit in this many ranges, so that scattered accesses stay cheap.
const MOST_RANGES: usize = 4096;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Default)]
pub struct Ranges(SmallVec<[Range<u64>; 3]>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    pub fn first(&self) -> Option<u64> {
        Some(self.0.first()?.start)
    }

    pub fn contains(&self, range: &Range<u64>) -> bool {
        let next = self.0.get(self.0.partition_point(|r| r.end <= range.start));
        next.is_some_and(|next| next.start <= range.start && range.end <= next.end)
    }

    pub fn is_within(&self, range: &Range<u64>) -> bool {
        let ends = self.0.first().zip(self.0.last());
        ends.is_none_or(|(first, last)| range.start <= first.start && last.end <= range.end)
    }

    pub fn touches(&self, range: &Range<u64>) -> bool {
        let next = self.0.get(self.0.partition_point(|r| r.end <= range.start));
        next.is_some_and(|next| next.start < range.end)
    }

    /// False if the set is full and `range` was left out.
    pub fn insert(&mut self, range: Range<u64>) -> bool {
        if range.is_empty() {
            return true;
        }
        let all = &mut self.0[..];
        let first = match all.last() {
            Some(last) if last.start > range.start => all.partition_point(|r| r.end < range.start),
            Some(last) if last.end >= range.start => all.len() - 1,
            _ => all.len(),
        };
        let joined = all[first..].iter().take_while(|r| r.start <= range.end);
        match joined.count() {
            0 if all.len() == MOST_RANGES => return false,
            0 if first == all.len() => self.0.push(range),
            0 => self.0.insert(first, range),
            count => {
                let end = range.end.max(all[first + count - 1].end);
                all[first] = range.start.min(all[first].start)..end;
                if count > 1 {
                    self.0.drain(first + 1..first + count);
                }
            }
        }
        true
    }

    /// False if some were left out.
    pub fn extend(&mut self, ranges: impl Iterator<Item = Range<u64>>) -> bool {
        ranges.filter(|range| !self.insert(range.clone())).count() == 0
    }

    /// What both hold, in order. A small set does not have to walk through a large one.
    fn common<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Range<u64>> + 'a {
        let (mut left, mut right) = (&self.0[..], &other.0[..]);
        std::iter::from_fn(move || {
            loop {
                let (a, b) = (left.first()?, right.first()?);
                if a.end <= b.start {
                    left = ending_after(left, b.start);
                } else if b.end <= a.start {
                    right = ending_after(right, a.start);
                } else {
                    match a.end < b.end {
                        true => left = &left[1..],
                        false => right = &right[1..],
                    }
                    return Some(a.start.max(b.start)..a.end.min(b.end));
                }
            }
        })
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.common(other).take(MOST_RANGES).collect())
    }

    pub fn first_shared(&self, other: &Self) -> Option<u64> {
        Some(self.common(other).next()?.start)
    }
}

/// Searches in steps that double, as the answer is most often near the start.
fn ending_after(ranges: &[Range<u64>], address: u64) -> &[Range<u64>] {
    let mut bound = 1;
    while bound < ranges.len() && ranges[bound].end <= address {
        bound *= 2;
    }
    let near = &ranges[..bound.min(ranges.len())];
    &ranges[near.partition_point(|range| range.end <= address)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(ranges: impl Iterator<Item = Range<u64>>) -> u64 {
        ranges.flatten().fold(0, |all, bit| all | 1 << bit)
    }

    #[test]
    fn sets_agree_with_bit_masks() {
        let mut seed = 1_u64;
        let mut range = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005) | 1;
            let start = (seed >> 40) % 52;
            start..start + (seed >> 56) % 12
        };
        for round in 0..2000 {
            let [(a, a_bits), (b, b_bits)] = [round % 9, round % 7].map(|count| {
                let pieces: Vec<_> = (0..count).map(|_| range()).collect();
                let mut set = Ranges::default();
                assert!(set.extend(pieces.iter().cloned()));
                (set, bits(pieces.into_iter()))
            });
            assert_eq!(bits(a.iter()), a_bits);
            assert!(a.0.windows(2).all(|pair| pair[0].end < pair[1].start));
            assert_eq!(bits(a.intersection(&b).iter()), a_bits & b_bits);
            for probe in b.iter() {
                let probe_bits = bits([probe.clone()].into_iter());
                assert_eq!(a.contains(&probe), a_bits & probe_bits == probe_bits);
                assert_eq!(a.touches(&probe), a_bits & probe_bits != 0);
            }
        }
    }

    #[test]
    fn a_full_set_says_so_and_still_joins() {
        let mut set = Ranges::default();
        assert!(set.extend((0..MOST_RANGES as u64).map(|i| 2 * i..2 * i + 1)));
        assert!(!set.insert(1 << 20..1 << 21));
        assert!(set.insert(0..1 << 21) && set.contains(&(0..1 << 21)));
    }
}
