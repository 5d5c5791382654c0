//! Steps in which the host reads and writes memory itself.

use std::fs::File;
use std::ops::Range;
use std::slice;

use super::memory::{Access, Kind, Name, Place, compare};
use super::order::{Events, Id, Setback, Step, command};
use super::sequence::Sequence;
use crate::support::*;

/// It lasts over other steps, which keep out of its way.
#[derive(Clone)]
pub struct Mapping {
    pub access: Access,
    place: Place,
    part: Range<usize>,
    flags: cl_map_flags,
    pointer: *mut u8,
    command: Id,
}

impl Sequence {
    pub fn map(&mut self) -> Step {
        let choices =
            [CL_MAP_READ, CL_MAP_WRITE, CL_MAP_READ | CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION];
        let (flags, blocks) = (self.random.choice(choices).unwrap(), self.random.bool());
        let writes = flags != CL_MAP_READ;
        let (place, part) = match self.beside_a_mapping() {
            Some(place_and_part) => place_and_part,
            None => {
                let place = self.any_place(true, |_| true)?;
                let part = self.any_part(place.size);
                (place, part)
            }
        };
        eprintln!("  map {part:?} of {place} with flags {flags}, blocking: {blocks}");
        let (access, mut pointer) = (place.access(&part, writes), null_mut());
        let (block, start, size) = (blocks.into(), part.start, part.len());
        let call = |queue, Events { count, list, result }| match place.name {
            Name::Buffer(buffer) => {
                let mut status = 0;
                pointer = cl!(clEnqueueMapBuffer(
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
                ));
                status
            }
            Name::Pointer(base) => {
                pointer = base.wrapping_add(start).cast();
                cl!(clEnqueueSVMMap(queue, block, flags, pointer, size, count, list, result))
            }
        };
        let command = self.enqueue(slice::from_ref(&access), blocks, call)?;
        self.mappings.push(Mapping {
            access,
            place,
            part,
            flags,
            pointer: pointer.cast(),
            command,
        });
        Ok(())
    }

    /// Now and then, a part right behind an allocation's only mapping: those may be mapped at once.
    fn beside_a_mapping(&mut self) -> Option<(Place, Range<usize>)> {
        let Mapping { place, part, .. } = self.random.choice(&self.mappings)?.clone();
        let is_alone =
            self.mappings.iter().filter(|other| other.place.memory == place.memory).count() == 1;
        (is_alone && part.end < place.size && self.random.bool()).then(|| {
            let size = self.any_size(place.size - part.end);
            (place, part.end..part.end + size)
        })
    }

    /// Checks what a mapping holds, writes to it if it may, and ends it.
    pub fn unmap(&mut self) -> Step {
        let Some(index) = self.random.choice(0..self.mappings.len()) else { return Ok(()) };
        let Mapping { access, place, part, flags, pointer, command } = self.mappings[index].clone();
        self.order.wait_for(&[command])?;
        eprintln!("  use and unmap {part:?} of {place}");
        // SAFETY: the map command has completed.
        let mapped = unsafe { slice::from_raw_parts_mut(pointer, part.len()) };
        let mut written = 0..part.len();
        if flags != CL_MAP_WRITE_INVALIDATE_REGION {
            compare_view(&format!("mapping {command}"), mapped, self.model(&place, &part))?;
            written = self.any_part(part.len());
        }
        if access.writes {
            self.random.fill(&mut mapped[written]);
            self.model(&place, &part).copy_from_slice(mapped);
        }
        match place.name {
            Name::Buffer(buffer) => self.enqueue(
                &[access],
                false,
                command!(clEnqueueUnmapMemObject(buffer, pointer.cast())),
            ),
            Name::Pointer(_) => {
                self.enqueue(&[access], false, command!(clEnqueueSVMUnmap(pointer.cast())))
            }
        }?;
        self.mappings.swap_remove(index);
        Ok(())
    }

    /// Uses some bytes of fine-grain memory unmapped, while commands may be at work on the others.
    pub fn touch_fine_grain(&mut self) -> Step {
        let is_fine = |place: &Place| {
            matches!(place.kind, Kind::FineSvm | Kind::SystemSvm) && !place.is_buffer()
        };
        let place = self.any_place(true, is_fine)?;
        let (part, Name::Pointer(pointer)) = (self.any_part(place.size), place.name) else {
            unreachable!()
        };
        self.order.wait_for(&self.conflicts(&[place.access(&part, true)]))?;
        eprintln!("  the host reads and writes {part:?} of {place}");
        // SAFETY: the allocation is live, and every command that uses these bytes has completed.
        let bytes = unsafe { slice::from_raw_parts_mut(pointer.add(part.start), part.len()) };
        compare_view("fine-grain memory", bytes, self.model(&place, &part))?;
        self.random.fill(bytes);
        self.model(&place, &part).copy_from_slice(bytes);
        Ok(())
    }
}

/// An unplug turns what the host has mapped to zeros, and no call is there to report it.
#[track_caller]
fn compare_view(what: &str, view: &[u8], expected: &[u8]) -> Step {
    let view = view.to_vec();
    let is_unplugged = || {
        let node = File::open("/dev/dri/renderD128");
        node.is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV))
    };
    if view != expected && is_unplugged() {
        return Err(Setback::Lost);
    }
    compare(what, &view, expected);
    Ok(())
}
