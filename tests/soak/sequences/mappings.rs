//! Steps that map and unmap, and in which the host reads and writes memory itself.

use std::fs::File;
use std::ops::Range;
use std::slice;

use super::memory::{Access, Kind, Name, Place, compare};
use super::order::{Events, Failure, Id, Step, command};
use super::sequence::Sequence;
use crate::support::*;

const FLAGS: [cl_map_flags; 4] =
    [CL_MAP_READ, CL_MAP_WRITE, CL_MAP_READ | CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION];

/// It lasts over other steps. Only copies and fills with SVM pointers may conflict with it.
#[derive(Clone)]
pub struct Mapping {
    pub access: Access,
    pub place: Place,
    pub part: Range<usize>,
    pub pointer: *mut u8,
    flags: cl_map_flags,
    /// False from a map that invalidates the region until the host has written it.
    is_defined: bool,
    command: Id,
}

impl Mapping {
    /// One that has yet to be enqueued.
    fn new(place: Place, part: Range<usize>, flags: cl_map_flags) -> Self {
        let access = place.access(&part, flags != CL_MAP_READ);
        let is_defined = flags != CL_MAP_WRITE_INVALIDATE_REGION;
        Self { access, place, part, pointer: null_mut(), flags, is_defined, command: 0 }
    }

    fn enqueue(&mut self, blocks: bool, queue: Handle, events: Events) -> cl_int {
        let Events { count, list, result } = events;
        let (block, flags, start, size) =
            (blocks.into(), self.flags, self.part.start, self.part.len());
        match self.place.name {
            Name::Buffer(buffer) => {
                let mut status = 0;
                self.pointer = cl!(clEnqueueMapBuffer(
                    queue,
                    buffer,
                    block,
                    flags,
                    start,
                    size,
                    count,
                    list,
                    result,
                    &mut status
                ))
                .cast();
                status
            }
            Name::Pointer(base) => {
                self.pointer = base.wrapping_add(start);
                let pointer = self.pointer.cast();
                cl!(clEnqueueSVMMap(queue, block, flags, pointer, size, count, list, result))
            }
        }
    }

    /// Maps may overlap if both are for reading. An unmap names only where its map starts, so two
    /// that start together must end together.
    fn may_be_open_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.access, &other.access);
        let is_ambiguous = ours.memory == theirs.memory
            && ours.bytes.start == theirs.bytes.start
            && ours.bytes != theirs.bytes;
        !ours.shares_bytes_with(theirs) && !is_ambiguous
    }
}

impl std::fmt::Display for Mapping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of {} with flags {}", self.part, self.place, self.flags)
    }
}

impl Sequence {
    pub fn map(&mut self) -> Step {
        let (flags, blocks) = (self.random.choice(FLAGS).unwrap(), self.random.u8(..3) == 0);
        let mut mapping = match self.random.choice(self.mappings.clone()) {
            Some(other) if self.random.bool() => self.near(other, flags),
            _ => {
                let wants_coarse = self.random.bool();
                let place = self
                    .any_place(true, |place| wants_coarse && place.kind == Kind::CoarseSvm)
                    .or_else(|_| {
                        self.any_place(flags != CL_MAP_READ, |place| !place.kind.is_usm())
                    })?;
                let part = self.any_part(place.size);
                Mapping::new(place, part, flags)
            }
        };
        if !self.mappings.iter().all(|other| mapping.may_be_open_with(other)) {
            return Ok(());
        }
        eprintln!("  map {mapping}, blocking: {blocks}");
        let access = [mapping.access.clone()];
        mapping.command =
            self.enqueue(&access, blocks, |queue, events| mapping.enqueue(blocks, queue, events))?;
        self.mappings.push(mapping);
        Ok(())
    }

    /// A mapping that is adjacent to `other`, overlaps it, or is elsewhere in the same object.
    fn near(&mut self, other: Mapping, flags: cl_map_flags) -> Mapping {
        let Mapping { place, part, access, .. } = other;
        let (part, flags) = match self.random.u8(..5) {
            0 if !access.writes => (part, CL_MAP_READ),
            1 if !access.writes => (self.any_part_around(&part, place.size), CL_MAP_READ),
            0 | 2 if part.start > 0 => (part.start - self.any_size(part.start)..part.start, flags),
            0..=3 if part.end < place.size => {
                (part.end..part.end + self.any_size(place.size - part.end), flags)
            }
            _ => (self.any_part(place.size), flags),
        };
        Mapping::new(place, part, flags)
    }

    /// A range within `size` that has a byte of `part`, and may reach past either end of it.
    fn any_part_around(&mut self, part: &Range<usize>, size: usize) -> Range<usize> {
        let inside = self.any_part(part.len());
        let mut around = part.start + inside.start..part.start + inside.end;
        if part.start > 0 && self.random.u8(..3) == 0 {
            around.start = part.start - self.any_size(part.start);
        }
        if part.end < size && self.random.u8(..3) == 0 {
            around.end = part.end + self.any_size(size - part.end);
        }
        around
    }

    /// An SVM pointer, and a range of it that is wholly or partly mapped.
    pub fn svm_around_a_mapping(&mut self) -> Option<(Place, Range<usize>)> {
        let Access { memory, bytes, .. } = self.random.choice(&self.mappings)?.access.clone();
        let place = self.memories[memory].places(memory).find(|place| !place.is_buffer())?;
        let part = self.any_part_around(&bytes, place.size);
        Some((place, part))
    }

    pub fn breaks_a_map_for_reading(&self, access: &Access) -> bool {
        self.mappings.iter().any(|it| !it.access.writes && it.access.shares_bytes_with(access))
    }

    /// Has the host write the invalidated mappings that a command is about to read.
    pub fn define(&mut self, read: &Access) -> Step {
        for index in 0..self.mappings.len() {
            let mapping = &self.mappings[index];
            if !mapping.is_defined && mapping.access.shares_bytes_with(read) {
                self.use_mapping(index)?;
            }
        }
        Ok(())
    }

    pub fn use_any_mapping(&mut self) -> Step {
        self.random.choice(0..self.mappings.len()).map_or(Ok(()), |index| self.use_mapping(index))
    }

    /// Checks what a mapping holds, and writes to it if it may. Commands may be at work on the
    /// rest of its allocation meanwhile.
    pub fn use_mapping(&mut self, index: usize) -> Step {
        let Mapping { access, place, part, pointer, is_defined, command, .. } =
            self.mappings[index].clone();
        let uses = self.memories[access.memory].uses.iter();
        let earlier = uses.filter(|(_, other)| other.shares_bytes_with(&access)).map(|&(id, _)| id);
        self.order.wait_for(&Vec::from_iter(earlier.chain([command])))?;
        eprintln!("  the host uses {}", self.mappings[index]);
        // SAFETY: the map has completed, and so has every command that conflicts over these bytes.
        let mapped = unsafe { slice::from_raw_parts_mut(pointer, part.len()) };
        let mut written = 0..part.len();
        if is_defined {
            compare_view(&format!("mapping {command}"), mapped, self.model(&place, &part))?;
            written = self.any_part(part.len());
        }
        if access.writes {
            let bytes = self.any_bytes(written.len());
            mapped[written.clone()].copy_from_slice(&bytes);
            self.model(&place, &part)[written].copy_from_slice(&bytes);
        }
        self.mappings[index].is_defined = true;
        Ok(())
    }

    /// Now and then the host has not waited for the map, which may still be behind a user event.
    pub fn unmap(&mut self) -> Step {
        let Some(index) = self.random.choice(0..self.mappings.len()) else { return Ok(()) };
        if !self.mappings[index].is_defined || self.random.u8(..4) > 0 {
            self.use_mapping(index)?;
        }
        self.enqueue_unmap(index).map(drop)
    }

    fn enqueue_unmap(&mut self, index: usize) -> Step<Id> {
        eprintln!("  unmap {}", self.mappings[index]);
        let Mapping { access, place, pointer, command, .. } = self.mappings[index].clone();
        let (queue, access, pointer) = (self.order.any_queue(), [access], pointer.cast());
        let needs = [self.conflicts(&access), vec![command]].concat();
        let id = match place.name {
            Name::Buffer(buffer) => {
                let call = command!(clEnqueueUnmapMemObject(buffer, pointer));
                self.order.enqueue(queue, needs, false, call)
            }
            Name::Pointer(_) => {
                self.order.enqueue(queue, needs, false, command!(clEnqueueSVMUnmap(pointer)))
            }
        }?;
        self.note_uses(id, &access);
        self.mappings.swap_remove(index);
        Ok(id)
    }

    /// Enqueues a second map at an open map's address, and only then the first one's unmap. A user
    /// event holds the second map back until that unmap has completed.
    pub fn map_again_behind_a_gate(&mut self) -> Step {
        let Some(index) = self.random.choice(0..self.mappings.len()) else { return Ok(()) };
        let Mapping { place, part, .. } = self.mappings[index].clone();
        let size =
            if self.random.bool() { part.len() } else { self.any_size(place.size - part.start) };
        let flags = self.random.choice(FLAGS).unwrap();
        let mut next = Mapping::new(place, part.start..part.start + size, flags);
        let mut others = self.mappings.iter().enumerate().filter(|&(other, _)| other != index);
        if !others.all(|(_, other)| next.may_be_open_with(other)) {
            return Ok(());
        }
        self.use_mapping(index)?;
        eprintln!("  map {next}, held back");
        let access = [next.access.clone()];
        let needs = self.conflicts(&access);
        let call = |queue, events| next.enqueue(false, queue, events);
        // The model has no state for a step that is half done.
        let held = self.order.enqueue_and_hold(needs, call);
        next.command = held.map_err(|_| Failure::Lost)?;
        let unmap = self.enqueue_unmap(index).map_err(|_| Failure::Lost)?;
        self.order.wait_for(&[unmap]).map_err(|_| Failure::Lost)?;
        self.order.stop_holding();
        self.note_uses(next.command, &access);
        self.mappings.push(next);
        Ok(())
    }

    /// Uses some bytes of fine-grain memory unmapped, while commands may be at work on the others.
    pub fn touch_fine_grain(&mut self) -> Step {
        let place =
            self.any_place(true, |place| place.kind.is_fine_grain() && !place.is_buffer())?;
        let part = self.any_part(place.size);
        self.order.wait_for(&self.conflicts(&[place.access(&part, true)]))?;
        eprintln!("  the host reads and writes {part:?} of {place}");
        // SAFETY: the allocation is live, and every command that uses these bytes has completed.
        let bytes =
            unsafe { slice::from_raw_parts_mut(place.pointer_to(part.start).cast(), part.len()) };
        compare_view("fine-grain memory", bytes, self.model(&place, &part))?;
        self.random.fill(bytes);
        self.model(&place, &part).copy_from_slice(bytes);
        Ok(())
    }
}

/// An unplug turns what the host has mapped to zeros, and no call is there to report it.
#[track_caller]
pub fn compare_view(what: &str, view: &[u8], expected: &[u8]) -> Step {
    let view = view.to_vec();
    let is_unplugged = || {
        let node = File::open("/dev/dri/renderD128");
        node.is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV))
    };
    if view != expected && is_unplugged() {
        return Err(Failure::Lost);
    }
    compare(what, &view, expected);
    Ok(())
}
