//! Handles. As with the kernel's IDR, the lowest free one is reused at once.

use std::collections::BTreeSet;

pub struct Ids<T> {
    /// Handle `n` is slot `n - 1`.
    slots: Vec<Option<T>>,
    free: BTreeSet<u32>,
}

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            free: BTreeSet::new(),
        }
    }
}

impl<T> Ids<T> {
    pub fn add(&mut self, value: T) -> u32 {
        self.add_with(|_| value).0
    }

    /// For a value that knows its own handle.
    pub fn add_with(&mut self, make: impl FnOnce(u32) -> T) -> (u32, &T) {
        let id = self.free.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32
        });
        (id, self.slots[id as usize - 1].insert(make(id)))
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.slots.get(id.checked_sub(1)? as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.slots.get_mut(id.checked_sub(1)? as usize)?.as_mut()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        let value = self.slots.get_mut(id.checked_sub(1)? as usize)?.take()?;
        self.free.insert(id);
        Some(value)
    }
}
