//! Keeps freed blocks, still mapped, for the next request of their kind and size.
//!
//! Linux clears all new memory, and on the render node an unmap holds later mappings back until the
//! running jobs have ended. A block comes here when its last holder lets go, so no job uses it.

use std::sync::Arc;
use std::time::Duration;

use super::budget::Account;
use super::cache::{Cache, Limits};
use super::{Block, Budget, DeviceIndex, DriverMemory, Heap, MemoryKind};

/// Blocks of one purpose and heap differ only in size and address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Application(MemoryKind),
    /// Like that, but a spare is out of the page tables, so that a stale pointer faults.
    Guarded(MemoryKind),
    Driver(DeviceIndex, DriverMemory),
}

pub(super) struct SpareBlocks {
    vram: Arc<Cache<(Purpose, Block)>>,
    system: Arc<Cache<(Purpose, Block)>>,
    is_on: bool,
}

impl SpareBlocks {
    pub fn new(budget: &Budget, is_on: bool) -> Self {
        // The share is Mesa's (pb_cache_init in amdgpu_winsys.c).
        let cache = |account: &Account| {
            Cache::new(Limits {
                items: 256,
                bytes: account.limit as usize / 8,
                lifetime: Duration::from_secs(1),
            })
        };
        let [vram, system] = [&budget.vram, &budget.system].map(cache);
        Self {
            vram,
            system,
            is_on,
        }
    }

    /// A spare block that is at most an eighth too large, or else a new one.
    pub fn take_or<E>(
        &self,
        (purpose, heap): (Purpose, Heap),
        (size, alignment): (usize, usize),
        make: impl FnOnce() -> Result<Block, E>,
    ) -> Result<Block, E> {
        let cache = match heap {
            Heap::Vram if self.is_on => &self.vram,
            Heap::Gtt | Heap::Userptr | Heap::SystemSvm if self.is_on => &self.system,
            _ => return make(),
        };
        let spare = cache.take(|(other, block)| {
            (*other, block.heap) == (purpose, heap)
                && (block.size.checked_sub(size)).is_some_and(|excess| excess <= size / 8)
                && block.address.0.is_multiple_of(alignment as u64)
        });
        let spare = spare.filter(|(_, block)| purpose.set_in_use(block, true));
        let mut block = spare.map_or_else(make, |(_, block)| Ok(block))?;
        let cache = Arc::downgrade(cache);
        block.recycler = Some(Box::new(move |freed| {
            if let Some(cache) = cache.upgrade()
                && purpose.set_in_use(&freed, false)
            {
                let bytes = freed.size;
                cache.put((purpose, freed), bytes);
            }
        }));
        Ok(block)
    }
}

impl Purpose {
    /// False if the block can only be freed now.
    fn set_in_use(self, block: &Block, is_in_use: bool) -> bool {
        let mut devices = block.holdings.objects.indices();
        let change = || devices.all(|device| block.set_mapped(device, is_in_use).is_ok());
        !matches!(self, Self::Guarded(_))
            || (block.reclaimer.as_ref()).is_some_and(|it| it.unless_deferring(change))
    }
}
