//! The allocations that a kernel's exec-info pointers stand for.

use std::collections::TryReserveError;
use std::sync::{Arc, Weak};

use super::{Allocation, Registry};
use crate::hw::GpuAddress;

/// Distinct allocations, in address order. It names allocations, not addresses: one that is
/// freed drops out, and a later one at the same address does not take its place.
#[derive(Default)]
pub struct PointerSet(Vec<Weak<Allocation>>);

impl PointerSet {
    /// Also returns the distinct pointers that are in no allocation.
    pub fn resolve(
        mut pointers: Vec<GpuAddress>,
        registry: &Registry,
    ) -> Result<(Self, Vec<GpuAddress>), TryReserveError> {
        pointers.sort_unstable();
        pointers.dedup();

        let mut members = Vec::new();
        members.try_reserve_exact(pointers.len())?;
        let mut covered_until = GpuAddress(0);
        pointers.retain(|&pointer| {
            if pointer < covered_until {
                return false;
            }
            let Some((allocation, _)) = registry.containing(pointer) else {
                return true;
            };
            covered_until = allocation.address() + allocation.size() as u64;
            members.push(Arc::downgrade(&allocation));
            false
        });
        Ok((Self(members), pointers))
    }

    /// How many allocations it named when it was made.
    pub fn named(&self) -> usize {
        self.0.len()
    }

    /// Those that have not been freed since.
    pub fn live(&self) -> impl Iterator<Item = Arc<Allocation>> {
        let held = self.0.iter().filter_map(Weak::upgrade);
        held.filter(|allocation| !allocation.is_retired())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::mm::address_space::unmapped_allocations;

    fn size() -> impl Strategy<Value = usize> {
        // Whole pages make neighbours that touch.
        prop_oneof![1..9000usize, Just(4096), Just(8192)]
    }

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn holds_exactly_the_live_allocations_pointed_into(
            sizes in prop::collection::vec(size(), 1..20),
            picks in prop::collection::vec(any::<(Index, Index, u8)>(), 0..60),
            freed in prop::collection::vec(any::<Index>(), 0..6),
        ) {
            let allocations = unmapped_allocations(&sizes);
            let registry = Registry::default();
            allocations.iter().for_each(|allocation| registry.insert(allocation.clone()));
            let pointers: Vec<_> = picks.iter().map(|(which, inside, kind)| {
                let (start, size) = (which.get(&allocations).address().0, *which.get(&sizes) as u64);
                let inside = start + inside.index(size as usize) as u64;
                let choices = [0, start - 1, start, inside, start + size - 1, start + size, u64::MAX];
                GpuAddress(choices[usize::from(*kind) % choices.len()])
            }).collect();
            let owner = |pointer: &GpuAddress| allocations.iter().find(|allocation| {
                (allocation.address()..allocation.address() + allocation.size() as u64).contains(pointer)
            });

            let (set, unknown) = PointerSet::resolve(pointers.clone(), &registry).unwrap();
            let strays: BTreeSet<_> = pointers.iter().copied().filter(|p| owner(p).is_none()).collect();
            prop_assert_eq!(unknown, Vec::from_iter(strays));

            let mut expected: BTreeSet<_> = pointers.iter().filter_map(owner).map(|a| a.address()).collect();
            prop_assert_eq!(set.named(), expected.len());
            // `allocations` still holds the freed ones, as a queued command would.
            for which in freed {
                let address = which.get(&allocations).address();
                registry.retire(address);
                expected.remove(&address);
            }
            let live: Vec<_> = set.live().map(|allocation| allocation.address()).collect();
            prop_assert_eq!(live, Vec::from_iter(expected));
        }
    }
}
