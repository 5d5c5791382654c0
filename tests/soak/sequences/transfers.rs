//! Steps that read, write, copy, fill and migrate.

use std::ops::Range;

use super::memory::{Kind, Name, Place, Rows, compare};
use super::order::{Id, Step, command};
use super::sequence::Sequence;
use super::work::{Operand, Work, memcpy};
use crate::support::*;

/// Host memory that a command reads or writes.
pub struct Staged {
    /// None if the call failed, after which the driver may or may not have used it.
    command: Option<Id>,
    bytes: Vec<u8>,
    /// What a read must bring.
    expected: Option<Vec<u8>>,
}

const ZERO: *const usize = [0; 3].as_ptr();

impl Sequence {
    /// Mostly a single row, for which the plain call is used.
    fn any_rows(&mut self, place: &Place, part: &Range<usize>) -> Rows {
        let is_plain = !place.is_buffer() || part.len() == place.size || self.random.u8(..4) > 0;
        let count = if is_plain { 1 } else { self.random.usize(1..=part.len().min(9)) };
        let pitch = part.len() / count;
        let width = if count == 1 { pitch } else { self.random.usize(1..=pitch) };
        Rows { origin: [part.start, 0, 0], region: [width, count, 1], pitch }
    }

    /// Commands must keep out of a mapped buffer. An SVM pointer is good for a copy or a fill
    /// whatever is mapped, unless that would write to what is mapped for reading.
    pub fn any_operand(&mut self, writes: bool) -> Step<(Place, Range<usize>)> {
        if self.random.bool()
            && let Some((place, part)) = self.svm_around_a_mapping()
            && !self.breaks_a_map_for_reading(&place.access(&part, writes))
        {
            return Ok((place, part));
        }
        let place = self.any_place(writes, |_| true)?;
        let part = self.any_part(place.size);
        Ok((place, part))
    }

    pub fn write(&mut self) -> Step {
        let (place, part) = self.any_operand(true)?;
        self.write_part(&place, part)
    }

    pub fn write_part(&mut self, place: &Place, part: Range<usize>) -> Step {
        let (rows, blocks) = (self.any_rows(place, &part), self.random.u8(..5) == 0);
        let Rows { origin, region, pitch } = &rows;
        eprintln!("  write {region:?} at {} of {place}, blocking: {blocks}", part.start);
        let bytes = self.any_bytes(region[0] * region[1]);
        let (access, from, size) =
            ([place.access(&part, true)], address_of(&bytes[..]), bytes.len());
        let block = blocks.into();
        let result = match place.name {
            Name::Buffer(to) if region[1] > 1 => {
                let (origin, region) = (origin.as_ptr(), region.as_ptr());
                let call = command!(clEnqueueWriteBufferRect(
                    to, block, origin, ZERO, region, *pitch, 0, 0, 0, from
                ));
                self.enqueue(&access, blocks, call)
            }
            Name::Buffer(to) => self.enqueue(
                &access,
                blocks,
                command!(clEnqueueWriteBuffer(to, block, part.start, size, from)),
            ),
            Name::Pointer(_) => {
                let to = place.pointer_to(part.start);
                self.enqueue(&access, blocks, memcpy(place.kind.is_usm(), blocks, to, from, size))
            }
        };
        if result.is_ok() {
            rows.scatter(place, &mut self.memories, &bytes);
        }
        self.staged.push(Staged { command: result.as_ref().ok().copied(), bytes, expected: None });
        result.map(drop)
    }

    pub fn read(&mut self) -> Step {
        let (place, part) = self.any_operand(false)?;
        self.define(&place.access(&part, false))?;
        self.read_part(&place, part).map(drop)
    }

    pub fn read_part(&mut self, place: &Place, part: Range<usize>) -> Step<Id> {
        let (rows, blocks) = (self.any_rows(place, &part), self.random.u8(..4) == 0);
        let Rows { origin, region, pitch } = &rows;
        eprintln!("  read {region:?} at {} of {place}, blocking: {blocks}", part.start);
        let expected = rows.gather(place, &self.memories);
        let mut bytes: Vec<_> = expected.iter().map(|byte| !byte).collect();
        let (access, to, size) =
            ([place.access(&part, false)], bytes.as_mut_ptr().cast(), bytes.len());
        let block = blocks.into();
        let result = match place.name {
            Name::Buffer(from) if region[1] > 1 => {
                let (origin, region) = (origin.as_ptr(), region.as_ptr());
                let call = command!(clEnqueueReadBufferRect(
                    from, block, origin, ZERO, region, *pitch, 0, 0, 0, to
                ));
                self.enqueue(&access, blocks, call)
            }
            Name::Buffer(from) => self.enqueue(
                &access,
                blocks,
                command!(clEnqueueReadBuffer(from, block, part.start, size, to)),
            ),
            Name::Pointer(_) => {
                let from = place.pointer_to(part.start);
                self.enqueue(&access, blocks, memcpy(place.kind.is_usm(), blocks, to, from, size))
            }
        };
        self.staged.push(Staged {
            command: result.as_ref().ok().copied(),
            bytes,
            expected: Some(expected),
        });
        result
    }

    /// Checks the reads that have completed, and spoils the memory of all transfers that have.
    /// With `by_events`, the word of a command's event is enough.
    pub fn check_reads(&mut self, by_events: bool) {
        let is_over =
            |id| self.order.is_done(id) || (by_events && self.order.claims_completion(id));
        for mut staged in self.staged.extract_if(.., |staged| staged.command.is_some_and(is_over)) {
            if let Some(expected) = &staged.expected {
                compare(&format!("read {}", staged.command.unwrap()), &staged.bytes, expected);
            }
            staged.bytes.fill(0xee);
            std::hint::black_box(&staged.bytes);
        }
    }

    pub fn copy(&mut self) -> Step {
        let ((to, target), (from, source)) = (self.any_operand(true)?, self.any_operand(false)?);
        let leading = if self.random.bool() { &target } else { &source };
        let size = leading.len().min(to.size).min(from.size);
        let [target, source] = [(&to, target), (&from, source)]
            .map(|(place, part)| part.start.min(place.size - size))
            .map(|start| start..start + size);
        let accesses = [to.access(&target, true), from.access(&source, false)];
        // A buffer's read or write needs a pointer that the host can follow.
        let lacks_host_side =
            to.is_buffer() != from.is_buffer() && to.owner.or(from.owner).is_some();
        if lacks_host_side
            || accesses[0].shares_bytes_with(&accesses[1])
            || self.breaks_a_map_for_reading(&accesses[0])
        {
            return Ok(());
        }
        self.define(&accesses[1])?;
        let to_rows = self.any_rows(if from.is_buffer() { &to } else { &from }, &target);
        let from_rows = Rows { origin: [source.start, 0, 0], ..to_rows.clone() };
        eprintln!("  copy {:?} from {source:?} of {from} to {target:?} of {to}", to_rows.region);
        let to = Operand { place: to, part: target, rows: to_rows };
        self.submit(Work::Copy([to, Operand { place: from, part: source, rows: from_rows }]))
    }

    pub fn fill(&mut self) -> Step {
        let (place, part) = self.any_operand(true)?;
        let unit = 1 << self.random.u32(..=part.len().ilog2().min(7));
        let base = if let Name::Pointer(pointer) = place.name { pointer.addr() } else { 0 };
        let start = (base + part.start).next_multiple_of(unit) - base;
        let part = start..start + (part.end - start) / unit * unit;
        if part.is_empty() {
            return Ok(());
        }
        eprintln!("  fill {part:?} of {place} with a pattern of {unit}");
        let pattern = self.any_bytes(unit);
        self.submit(Work::Fill(Operand { rows: Rows::one(&part), place, part }, pattern))
    }

    pub fn migrate(&mut self) -> Step {
        let place = self.any_place(true, |_| true)?;
        let (part, flags) = (
            self.any_part(place.size),
            self.random.choice([0, CL_MIGRATE_MEM_OBJECT_HOST]).unwrap(),
        );
        eprintln!("  migrate {part:?} of {place} with flags {flags}");
        // Fine-grain memory stays usable by all while it moves.
        let access = [place.access(&part, place.kind == Kind::CoarseSvm || place.is_buffer())];
        match place.name {
            Name::Buffer(buffer) => self.enqueue(
                &access,
                false,
                command!(clEnqueueMigrateMemObjects(1, &buffer, flags)),
            ),
            Name::Pointer(_) if place.kind.is_usm() => {
                let (start, size) = (place.pointer_to(part.start), part.len());
                let queue = self.order.any_queue_on(place.owner)?;
                let call = command!(clEnqueueMigrateMemINTEL_t[start, size, flags]);
                self.enqueue_on(queue, &access, false, call)
            }
            Name::Pointer(pointer) => {
                let (mut start, size) =
                    (pointer.wrapping_add(part.start).cast_const().cast(), part.len());
                self.enqueue(
                    &access,
                    false,
                    command!(clEnqueueSVMMigrateMem(1, &mut start, &size, flags)),
                )
            }
        }
        .map(drop)
    }
}
