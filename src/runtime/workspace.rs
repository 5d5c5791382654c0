//! The memory that a queue's launches use in turn. Barriers keep those that share it apart.

use std::sync::Arc;

use super::{Context, PRINTF_BUFFER_BYTES, Result};
use crate::hw::{Access, Placement};
use crate::mm::Allocation;

#[derive(Default)]
pub struct Workspace {
    commands: Slot,
    scratch: Slot,
    printf: Slot,
    staging: Slot,
}

/// An allocation that grows by being replaced. Queued launches keep the one they were given.
#[derive(Default)]
struct Slot(Option<Arc<Allocation>>);

impl Slot {
    fn at_least(
        &mut self,
        (context, device): (&Context, usize),
        size: usize,
        placement: Placement,
        access: Access,
    ) -> Result<Arc<Allocation>> {
        if let Some(held) = self.0.as_ref().filter(|held| held.size() >= size) {
            return Ok(held.clone());
        }
        let grown = context
            .memory
            .allocate_private(device, size, placement, access)?;
        Ok(self.0.insert(grown).clone())
    }
}

impl Workspace {
    /// Uncached, because the command processor fetches the IB before any packet in it can
    /// invalidate a cache. Writable, for marks.
    pub fn commands(&mut self, on: (&Context, usize), size: usize) -> Result<Arc<Allocation>> {
        self.commands.at_least(
            on,
            size,
            Placement::System,
            Access::WRITE | Access::EXECUTE | Access::UNCACHED,
        )
    }

    pub fn scratch(&mut self, on: (&Context, usize), size: usize) -> Result<Arc<Allocation>> {
        let mut take = |placement| self.scratch.at_least(on, size, placement, Access::WRITE);
        take(Placement::Video).or_else(|_| take(Placement::System))
    }

    pub fn staging(&mut self, on: (&Context, usize), size: usize) -> Result<Arc<Allocation>> {
        (self.staging).at_least(on, size, Placement::System, Access::WRITE)
    }

    /// Cached, so that the atomics that claim space in it stay on the GPU.
    pub fn printf(&mut self, on: (&Context, usize)) -> Result<Arc<Allocation>> {
        self.printf
            .at_least(on, PRINTF_BUFFER_BYTES, Placement::System, Access::WRITE)
    }
}
