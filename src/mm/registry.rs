//! Finds the allocation that an application's pointer is in.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Allocation;
use crate::hw::GpuAddress;

/// The allocations that the application has not freed.
#[derive(Default)]
pub struct Registry(RwLock<BTreeMap<GpuAddress, Arc<Allocation>>>);

impl Registry {
    pub fn insert(&self, allocation: Arc<Allocation>) {
        self.0.write().insert(allocation.address(), allocation);
    }

    /// Takes out the allocation that starts at `address`, and with that out of every pointer set.
    pub fn retire(&self, address: GpuAddress) -> Option<Arc<Allocation>> {
        self.0
            .write()
            .remove(&address)
            .inspect(|allocation| allocation.retire())
    }

    /// The allocation that holds the byte at `address`, and the byte's offset.
    pub fn containing(&self, address: GpuAddress) -> Option<(Arc<Allocation>, usize)> {
        self.reaching(address)
            .filter(|(allocation, offset)| *offset < allocation.size())
    }

    /// Like `containing`, but a pointer just past the end counts too, as it does in C.
    pub fn reaching(&self, address: GpuAddress) -> Option<(Arc<Allocation>, usize)> {
        let allocations = self.0.read();
        let (_, allocation) = allocations.range(..=address).next_back()?;
        Some((allocation.clone(), allocation.offset_of(address)?))
    }
}
