//! Maps and unmaps. They move bytes only where the host's view is a mirror, and then only the
//! mapped ones.

use std::ops::Range;
use std::sync::Arc;

use super::{DeviceMemory, Place, Queue, Result, Transfer, Work};
use crate::mm::Allocation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MapAccess {
    Read,
    ReadWrite,
    /// The old content is of no interest.
    Overwrite,
}

/// A change to an allocation's maps, to be made once its command has been accepted.
pub struct MapChange {
    allocation: Arc<Allocation>,
    offset: usize,
    /// The size and whether it writes; `None` for an unmap.
    new: Option<(usize, bool)>,
}

impl MapChange {
    pub fn commit(self) {
        if !self.allocation.is_mirrored() {
            return;
        }
        let mut maps = self.allocation.host_maps();
        match self.new {
            Some((size, writes)) => maps.add(self.offset..self.offset + size, writes),
            None => maps.remove(self.offset),
        }
    }
}

impl Queue {
    pub fn prepare_map(
        &self,
        memory: DeviceMemory,
        size: usize,
        access: MapAccess,
    ) -> Result<(Work, MapChange)> {
        let (allocation, offset) = (memory.allocation.clone(), memory.offset);
        let (range, writes) = (offset..offset + size, access != MapAccess::Read);
        let mut steps = Vec::new();
        // Nothing can have changed a mirror of read-only memory, and nothing can write it back.
        if allocation.is_mirrored() && allocation.is_writable() && access != MapAccess::Overwrite {
            // What the host may have written under another map must not be lost.
            let stale = allocation.host_maps().unwritten_parts(range.clone());
            for part in stale {
                steps.push(self.copy_part(&memory, part, [Place::Device, Place::View])?);
            }
        }
        if let Some(checker) = self.context.checker() {
            steps.push(checker.on_map(&allocation, range, writes));
        }
        let new = Some((size, writes));
        let change = MapChange {
            allocation,
            offset,
            new,
        };
        Ok((Work::Steps(steps), change))
    }

    pub fn prepare_unmap(&self, memory: DeviceMemory) -> Result<(Work, MapChange)> {
        let (allocation, offset) = (memory.allocation.clone(), memory.offset);
        let mut steps = Vec::new();
        if allocation.is_mirrored() {
            let maps = allocation.host_maps();
            let written = maps.written().filter(|range| range.start == offset);
            let widest = written.max_by_key(|range| range.end);
            drop(maps);
            if let Some(part) = widest {
                steps.push(self.copy_part(&memory, part, [Place::View, Place::Device])?);
            }
        }
        if let Some(checker) = self.context.checker() {
            steps.push(checker.on_unmap(&allocation, offset));
        }
        // The view is the application's to use until this command runs, even if it releases the
        // buffer first. A copy from the view holds it too.
        if steps.is_empty() || !allocation.is_mirrored() {
            steps.push(Work::Call(Box::new(|| drop(memory))));
        }
        let change = MapChange {
            allocation,
            offset,
            new: None,
        };
        Ok((Work::Steps(steps), change))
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
