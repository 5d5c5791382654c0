//! Maps and unmaps. They move bytes only where the host's view is a mirror, and then only the
//! mapped ones.

use std::ops::Range;
use std::sync::Arc;

use super::{DeviceMemory, Place, Queue, Result, Transfer, Work};
use crate::mm::{Allocation, MapId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MapAccess {
    Read,
    ReadWrite,
    /// The old content is of no interest.
    Overwrite,
}

/// A map that is forgotten if the command that holds this never runs.
struct Pending(Option<(Arc<Allocation>, MapId)>);

impl Pending {
    fn open(mut self) {
        if let Some((allocation, id)) = self.0.take() {
            allocation.host_maps().open(id);
        }
    }

    /// False if the map never took place.
    fn close(mut self) -> bool {
        (self.0.take()).is_some_and(|(allocation, id)| allocation.host_maps().remove(id))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some((allocation, id)) = self.0.take() {
            allocation.host_maps().remove(id);
        }
    }
}

impl Queue {
    fn follows_maps_of(&self, allocation: &Allocation) -> bool {
        allocation.is_mirrored() || self.context.checker().is_some()
    }

    pub fn prepare_map(
        &self,
        memory: DeviceMemory,
        size: usize,
        access: MapAccess,
    ) -> Result<Work> {
        let (allocation, range) = (&memory.allocation, memory.offset..memory.offset + size);
        if !self.follows_maps_of(allocation) {
            return Ok(Work::Nothing);
        }
        let mut steps = Vec::new();
        // Nothing can have changed a mirror of read-only memory, and nothing can write it back.
        if allocation.is_mirrored() && allocation.is_writable() && access != MapAccess::Overwrite {
            let sides = [Place::Device, Place::StaleView];
            steps.push(self.copy_part(&memory, range.clone(), sides)?);
        }
        let id = allocation.host_maps().add(range, access != MapAccess::Read);
        let map = Pending(Some((allocation.clone(), id)));
        steps.push(Work::Call(Box::new(|| map.open())));
        Ok(Work::Steps(steps))
    }

    /// The view is the application's to use until this runs, even if it releases the buffer first,
    /// so the work holds the memory.
    pub fn prepare_unmap(&self, memory: DeviceMemory) -> Result<Work> {
        let allocation = &memory.allocation;
        let found = self.follows_maps_of(allocation);
        let found = found.then(|| allocation.host_maps().to_unmap(memory.offset));
        let Some((id, written)) = found.flatten() else {
            return Ok(Work::Call(Box::new(|| drop(memory))));
        };
        let written = written.filter(|_| allocation.is_mirrored() && allocation.is_writable());
        let copy = |part| self.copy_part(&memory, part, [Place::View, Place::Device]);
        let copy = written.map(copy).transpose()?;
        allocation.host_maps().claim(id);
        let map = Pending(Some((allocation.clone(), id)));
        // After a map that failed, the view holds nothing that may be copied back.
        let needs_map = copy.is_some();
        let close = Work::Condition(Box::new(move || {
            let _held = memory;
            map.close() || !needs_map
        }));
        Ok(Work::Steps([close].into_iter().chain(copy).collect()))
    }

    fn copy_part(
        &self,
        memory: &DeviceMemory,
        part: Range<usize>,
        sides: [fn(DeviceMemory) -> Place; 2],
    ) -> Result<Work> {
        let offset = part.start;
        let [from, to] = sides.map(|side| {
            side(DeviceMemory {
                offset,
                ..memory.clone()
            })
        });
        self.prepare_transfer(Transfer::linear(from, to, part.len()))
    }
}
