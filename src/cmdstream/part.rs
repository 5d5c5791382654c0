//! Cuts a three-dimensional box, of work-groups or of bytes, into smaller ones in row order.

/// A box within a larger one. No size is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub start: [u64; 3],
    pub size: [u64; 3],
}

impl Part {
    /// The largest part of `whole`, of at most `budget` elements, that goes on from `start`.
    pub fn of(whole: [u64; 3], start: [u64; 3], budget: u64) -> Self {
        let mut size = [1; 3];
        let mut room = budget.max(1);
        for axis in 0..3 {
            size[axis] = room.min(whole[axis] - start[axis]);
            if size[axis] < whole[axis] {
                break;
            }
            room /= whole[axis];
        }
        Self { start, size }
    }

    pub fn end(&self) -> [u64; 3] {
        std::array::from_fn(|axis| self.start[axis] + self.size[axis])
    }

    /// Where the part after this one starts, if there is one.
    pub fn next(&self, whole: [u64; 3]) -> Option<[u64; 3]> {
        let end = self.end();
        let axis = (0..3).find(|&axis| end[axis] < whole[axis])?;
        let mut next = self.start;
        next[..axis].fill(0);
        next[axis] = end[axis];
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn elements(start: [u64; 3], end: [u64; 3]) -> impl Iterator<Item = [u64; 3]> {
        let along = move |axis: usize| start[axis]..end[axis];
        along(2).flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])))
    }

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn the_parts_cover_the_box_once_in_order_and_within_their_budgets(
            whole in [1..9u64, 1..6, 1..6],
            budgets in prop::collection::vec(1..120u64, 1..6),
        ) {
            let (mut covered, mut start) = (Vec::new(), Some([0; 3]));
            for &budget in budgets.iter().cycle() {
                let Some(at) = start else { break };
                let part = Part::of(whole, at, budget);
                prop_assert!((1..=budget).contains(&part.size.iter().product()));
                covered.extend(elements(part.start, part.end()));
                start = part.next(whole);
            }
            prop_assert_eq!(covered, Vec::from_iter(elements([0; 3], whole)));
            prop_assert_eq!(Part::of(whole, [0; 3], whole.iter().product()).size, whole);
        }
    }
}
