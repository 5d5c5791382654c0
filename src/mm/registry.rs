//! Finds the SVM allocation that an application's pointer is in.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::Allocation;
use super::membership::Memberships;

/// The allocations that the application has not freed.
#[derive(Default)]
pub(super) struct Registry {
    alone: BTreeMap<u64, (Arc<Allocation>, Memberships)>,
    /// By address. There are few, and finding a slot in one takes a division.
    slabs: Vec<SlabIndex>,
}

struct SlabIndex {
    start: u64,
    end: u64,
    slot_size: u32,
    slots: Vec<Option<Arc<Allocation>>>,
    /// By slot, as far as the last one that has been in a set.
    memberships: Vec<Memberships>,
    /// The slots that are full, or lent out. They keep the slab, and so its addresses.
    occupied: usize,
}

/// An allocation that has been taken out. `restore` or `release` must follow.
pub(super) struct Lent {
    pub allocation: Arc<Allocation>,
    slot: usize,
}

impl Registry {
    pub fn insert(&mut self, allocation: Arc<Allocation>) {
        let address = allocation.address().0;
        let Some(slab) = &allocation.slab else {
            (self.alone).insert(address, (allocation, Memberships::default()));
            return;
        };
        let start = slab.block.address.0;
        let position = self.slabs.partition_point(|index| index.start < start);
        if self.slabs.get(position).is_none_or(|at| at.start != start) {
            let index = SlabIndex {
                start,
                end: start + slab.block.size as u64,
                slot_size: slab.class.slot_size as u32,
                slots: Vec::new(),
                memberships: Vec::new(),
                occupied: 0,
            };
            self.slabs.insert(position, index);
        }
        let index = &mut self.slabs[position];
        let slot = index.slot_of(address);
        if index.slots.len() <= slot {
            index.slots.resize(slot + 1, None);
        }
        index.slots[slot] = Some(allocation);
        index.occupied += 1;
    }

    /// Takes out the allocation that starts at `address`, if it suits, with any memberships.
    #[inline]
    pub fn lend(
        &mut self,
        address: u64,
        suits: impl Fn(&Allocation) -> bool,
    ) -> Option<(Lent, Option<Memberships>)> {
        let Some(position) = self.slab_at(address) else {
            self.alone.get(&address).filter(|it| suits(&it.0))?;
            let (allocation, memberships) = self.alone.remove(&address)?;
            return Some((
                Lent {
                    allocation,
                    slot: 0,
                },
                Some(memberships),
            ));
        };
        let index = &mut self.slabs[position];
        let slot = index.slot_of(address);
        let is_it = |it: &mut Arc<Allocation>| it.address().0 == address && suits(it);
        let allocation = index.slots.get_mut(slot)?.take_if(is_it)?;
        let memberships = index.memberships.get_mut(slot).filter(|it| !it.is_empty());
        Some((Lent { allocation, slot }, memberships.map(mem::take)))
    }

    /// Puts an allocation back that was lent from a slab.
    #[inline]
    pub fn restore(&mut self, Lent { allocation, slot }: Lent) {
        let position = self.slab_at(allocation.address().0);
        self.slabs[position.expect("a lent slot keeps its index")].slots[slot] = Some(allocation);
    }

    /// Gives up a lent allocation for good.
    pub fn release(&mut self, Lent { allocation, .. }: Lent) -> Arc<Allocation> {
        if let Some(position) = self.slab_at(allocation.address().0) {
            self.slabs[position].occupied -= 1;
            if self.slabs[position].occupied == 0 {
                self.slabs.remove(position);
            }
        }
        allocation
    }

    /// The allocation that holds the byte at `address`.
    pub fn containing(&self, address: u64) -> Option<&Arc<Allocation>> {
        let nearest = match self.slab_at(address).map(|position| &self.slabs[position]) {
            Some(index) => index.slots.get(index.slot_of(address))?.as_ref()?,
            None => &self.alone.range(..=address).next_back()?.1.0,
        };
        nearest.addresses().contains(&address).then_some(nearest)
    }

    /// The same, with its memberships.
    #[inline]
    pub fn entry(&mut self, address: u64) -> Option<(&Arc<Allocation>, &mut Memberships)> {
        let (nearest, memberships) = match self.slab_at(address) {
            Some(position) => {
                let index = &mut self.slabs[position];
                let slot = index.slot_of(address);
                let allocation = index.slots.get(slot)?.as_ref()?;
                if index.memberships.len() <= slot {
                    (index.memberships).resize_with(slot + 1, Memberships::default);
                }
                (allocation, &mut index.memberships[slot])
            }
            None => {
                let (allocation, memberships) = self.alone.range_mut(..=address).next_back()?.1;
                (&*allocation, memberships)
            }
        };
        (nearest.addresses().contains(&address)).then_some((nearest, memberships))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        let packed = self.slabs.iter().flat_map(|index| &index.slots).flatten();
        packed.chain(self.alone.values().map(|(allocation, _)| allocation))
    }

    #[inline]
    fn slab_at(&self, address: u64) -> Option<usize> {
        let position = self.slabs.partition_point(|index| index.end <= address);
        (self.slabs.get(position)?.start <= address).then_some(position)
    }
}

impl SlabIndex {
    fn slot_of(&self, address: u64) -> usize {
        ((address - self.start) as u32 / self.slot_size) as usize
    }
}
