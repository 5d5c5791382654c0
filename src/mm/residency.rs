//! The memory that a submission may touch.

use std::fmt;
use std::sync::Arc;

use super::Allocation;
use crate::hw::BoHandle;

/// Why an allocation is resident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Argument(usize),
    ExecInfo,
    Code,
    Scratch,
    Printf,
    Commands,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(index) => write!(f, "argument {index}"),
            Self::ExecInfo => f.write_str("exec-info set"),
            Self::Code => f.write_str("code"),
            Self::Scratch => f.write_str("scratch"),
            Self::Printf => f.write_str("printf buffer"),
            Self::Commands => f.write_str("IB and kernel arguments"),
        }
    }
}

/// Distinct allocations in address order, each with the first reason given for it. None of
/// them can be unmapped or reused while the set lives.
#[derive(Default)]
pub struct ResidencySet(Vec<(Arc<Allocation>, Reason)>);

impl ResidencySet {
    pub fn entries(&self) -> &[(Arc<Allocation>, Reason)] {
        &self.0
    }

    pub fn contains(&self, allocation: &Allocation) -> bool {
        let address = |(listed, _): &(Arc<Allocation>, Reason)| listed.address();
        self.0
            .binary_search_by_key(&allocation.address(), address)
            .is_ok()
    }

    /// The list for a submission to `device`.
    pub fn handles(&self, device: usize) -> Vec<BoHandle> {
        self.0
            .iter()
            .map(|(allocation, _)| allocation.handle(device))
            .collect()
    }
}

impl Extend<(Arc<Allocation>, Reason)> for ResidencySet {
    fn extend<T: IntoIterator<Item = (Arc<Allocation>, Reason)>>(&mut self, entries: T) {
        self.0.extend(entries);
        // The stable sort merges runs that are in order already, as a pointer set is, and keeps
        // the first reason first.
        self.0.sort_by_key(|(allocation, _)| allocation.address());
        self.0.dedup_by_key(|(allocation, _)| allocation.address());
    }
}

impl fmt::Display for ResidencySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(allocation, reason)| {
            let (address, size) = (allocation.address(), allocation.size());
            writeln!(f, "  {address:#18} {size:>11} bytes  {reason}")
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::mm::address_space::unmapped_allocations;

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn lists_each_allocation_once_with_its_first_reason_and_keeps_it_alive(
            batches in prop::collection::vec(prop::collection::vec(0..24usize, 0..30), 0..5),
        ) {
            let allocations = unmapped_allocations(&[1; 24]);
            let mut set = ResidencySet::default();
            let mut expected = BTreeMap::new();
            let mut reasons = (0..).map(Reason::Argument);
            for batch in batches {
                let picked = batch.iter().map(|&which| allocations[which].clone());
                let entries: Vec<_> = picked.zip(&mut reasons).collect();
                for (allocation, reason) in &entries {
                    expected.entry(allocation.address()).or_insert(*reason);
                }
                set.extend(entries);
            }
            let listed: Vec<_> = set.entries().iter().map(|(a, reason)| (a.address(), *reason)).collect();
            prop_assert_eq!(listed, Vec::from_iter(expected.clone()));

            let watched: Vec<_> = allocations.into_iter().map(|a| (a.address(), Arc::downgrade(&a))).collect();
            for (address, allocation) in &watched {
                prop_assert_eq!(allocation.strong_count() > 0, expected.contains_key(address));
            }
            drop(set);
            prop_assert!(watched.iter().all(|(_, allocation)| allocation.strong_count() == 0));
        }
    }
}
