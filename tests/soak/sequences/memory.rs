//! The model of memory: what each allocation must hold, and which commands conflict over it.

use std::ops::Range;

use super::order::Id;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Buffer,
    CoarseSvm,
    FineSvm,
    SystemSvm,
    Usm(UsmKind),
}

impl Kind {
    pub fn is_usm(self) -> bool {
        matches!(self, Self::Usm(_))
    }

    /// Whether the host uses it with no map.
    pub fn is_fine_grain(self) -> bool {
        !matches!(self, Self::Buffer | Self::CoarseSvm | Self::Usm(UsmKind::Device))
    }
}

pub struct Memory {
    pub kind: Kind,
    /// The only device whose kernels may use it.
    pub owner: Option<usize>,
    /// What it holds once all commands so far have run.
    pub bytes: Vec<u8>,
    /// For SVM or USM that has not been freed.
    pub pointer: Option<*mut u8>,
    /// The buffers and sub-buffers on it that have not been released.
    pub buffers: Vec<(Buffer, Range<usize>)>,
    pub uses: Vec<(Id, Access)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Name {
    Buffer(Handle),
    Pointer(*mut u8),
}

/// A buffer, a sub-buffer or an SVM pointer, and the part of an allocation that it stands for.
#[derive(Clone)]
pub struct Place {
    pub memory: usize,
    pub kind: Kind,
    pub owner: Option<usize>,
    pub name: Name,
    pub start: usize,
    pub size: usize,
}

/// The part of an allocation that a command or a mapping has to itself, or shares with readers.
#[derive(Clone)]
pub struct Access {
    pub memory: usize,
    /// What other commands must keep out of.
    pub range: Range<usize>,
    /// What the host must keep out of, within memory that it has mapped.
    pub bytes: Range<usize>,
    pub writes: bool,
}

/// Rows of a part of a place, which are packed on the host's side.
#[derive(Clone)]
pub struct Rows {
    pub origin: [usize; 3],
    pub region: [usize; 3],
    pub pitch: usize,
}

impl Memory {
    pub fn new(kind: Kind, bytes: Vec<u8>) -> Self {
        Self { kind, owner: None, bytes, pointer: None, buffers: Vec::new(), uses: Vec::new() }
    }

    pub fn places(&self, index: usize) -> impl Iterator<Item = Place> {
        let place = move |name, range: Range<usize>| Place {
            memory: index,
            kind: self.kind,
            owner: self.owner,
            name,
            start: range.start,
            size: range.len(),
        };
        let buffers = self
            .buffers
            .iter()
            .map(move |(buffer, range)| place(Name::Buffer(buffer.0), range.clone()));
        buffers
            .chain(self.pointer.map(|pointer| place(Name::Pointer(pointer), 0..self.bytes.len())))
    }
}

impl Place {
    /// Only fine-grain memory and USM may be shared byte by byte. Otherwise the specification orders use
    /// by whole memory objects, of which only sub-buffers that do not overlap are independent.
    pub fn access(&self, part: &Range<usize>, writes: bool) -> Access {
        let range = match (self.kind, self.name) {
            (Kind::CoarseSvm, _) => 0..usize::MAX,
            (_, Name::Buffer(_)) => self.in_memory(&self.whole()),
            (_, Name::Pointer(_)) => self.in_memory(part),
        };
        Access { memory: self.memory, range, bytes: self.in_memory(part), writes }
    }

    pub fn whole(&self) -> Range<usize> {
        0..self.size
    }

    pub fn in_memory(&self, part: &Range<usize>) -> Range<usize> {
        self.start + part.start..self.start + part.end
    }

    pub fn is_buffer(&self) -> bool {
        matches!(self.name, Name::Buffer(_))
    }

    pub fn pointer_to(&self, offset: usize) -> *mut c_void {
        let Name::Pointer(base) = self.name else { panic!("{self} has no pointer") };
        base.wrapping_add(offset).cast()
    }

    pub fn suits_device(&self, device: Option<usize>) -> bool {
        self.owner.is_none() || device.is_none() || self.owner == device
    }
}

impl Rows {
    pub fn one(part: &Range<usize>) -> Self {
        Self { origin: [part.start, 0, 0], region: [part.len(), 1, 1], pitch: part.len() }
    }

    fn ranges(&self, place: &Place) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.region[1]).map(|row| self.origin[0] + row * self.pitch);
        starts.map(|start| place.in_memory(&(start..start + self.region[0])))
    }

    pub fn gather(&self, place: &Place, memories: &[Memory]) -> Vec<u8> {
        let rows = self.ranges(place).map(|row| &memories[place.memory].bytes[row]);
        rows.collect::<Vec<_>>().concat()
    }

    pub fn scatter(&self, place: &Place, memories: &mut [Memory], bytes: &[u8]) {
        for (row, bytes) in self.ranges(place).zip(bytes.chunks(self.region[0])) {
            memories[place.memory].bytes[row].copy_from_slice(bytes);
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {}", self.kind, self.memory)?;
        match self.name {
            Name::Buffer(_) => write!(f, " (buffer over {:?})", self.in_memory(&self.whole())),
            Name::Pointer(_) => Ok(()),
        }
    }
}

impl Access {
    pub fn to_all_of(memory: usize, writes: bool) -> Self {
        Self { memory, range: 0..usize::MAX, bytes: 0..usize::MAX, writes }
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.may_conflict_with(other) && overlap(&self.range, &other.range)
    }

    pub fn shares_bytes_with(&self, other: &Self) -> bool {
        self.may_conflict_with(other) && overlap(&self.bytes, &other.bytes)
    }

    fn may_conflict_with(&self, other: &Self) -> bool {
        self.memory == other.memory && (self.writes || other.writes)
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

#[track_caller]
pub fn compare(what: &str, actual: &[u8], expected: &[u8]) {
    if actual != expected {
        let wrong: Vec<_> = (0..expected.len()).filter(|&i| actual[i] != expected[i]).collect();
        let (first, last) = (wrong[0], wrong[wrong.len() - 1]);
        panic!(
            "{what}: {} of {} bytes are wrong, from {first} to {last}; the first is {} and not {}",
            wrong.len(),
            expected.len(),
            actual[first],
            expected[first]
        );
    }
}
