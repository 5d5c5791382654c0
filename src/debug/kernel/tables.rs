//! The tables in which a kernel looks up the memory of its sets. Each is made once for a set.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::cells::Cells;
use super::members::Members;
use super::pieces::{Piece, Pieces};
use crate::compiler::check_record::{Entry, Table};
use crate::debug::notes::prune_when_full;
use crate::mm::{
    Allocation, DeviceIndex, MemoryManager, MemoryRef, PointerSet, Result, SetSnapshot,
};

/// Entries in memory that a GPU reads.
pub struct Entries {
    pub piece: Piece,
    /// Those that the entries name.
    _cells: Vec<Piece>,
    /// All that a launch needs resident for it.
    pub resident: Vec<Arc<Allocation>>,
}

pub struct SetTable {
    pub entries: Entries,
    pub members: Arc<Members>,
}

/// For one device.
pub struct Tables {
    pub pieces: Pieces,
    /// By the set's address and whether they have cells.
    sets: HashMap<(usize, bool), Latest>,
}

struct Latest {
    set: Weak<PointerSet>,
    version: u64,
    table: Arc<SetTable>,
}

/// Gives entries their cells, if it has any to give, and keeps those that it gave.
pub struct CellGiver<'a> {
    pub memory: &'a MemoryManager,
    pub cells: Option<&'a mut Cells>,
    pub given: Vec<Piece>,
}

impl CellGiver<'_> {
    pub fn cells_of(&mut self, allocation: &Arc<Allocation>) -> u64 {
        let cells = self
            .cells
            .as_mut()
            .and_then(|it| it.of(self.memory, allocation));
        cells.map_or(0, |(value, piece)| {
            self.given.push(piece);
            value
        })
    }

    pub fn entry_of(&mut self, memory: &MemoryRef, may_write: bool) -> Entry {
        let (addresses, allocation) = (memory.addresses(), memory.allocation());
        let is_writable = match memory {
            MemoryRef::Whole(allocation) => allocation.kernels_write(),
            MemoryRef::Region(region) => region.kernels_write,
        };
        Entry {
            start: addresses.start,
            size: addresses.end - addresses.start,
            // Reads alone cannot race.
            cells: if may_write && is_writable {
                self.cells_of(allocation)
            } else {
                0
            },
            flags: if is_writable { Entry::IS_WRITABLE } else { 0 },
            is_touched: 0,
        }
    }
}

impl Entries {
    pub fn new(pieces: &mut Pieces, entries: &[Entry], giver: CellGiver<'_>) -> Result<Self> {
        let piece = pieces.cut(giver.memory, size_of_val(entries))?;
        piece.write(0, entries);
        let mut resident = Vec::from_iter(
            giver
                .given
                .iter()
                .chain([&piece])
                .map(|it| it.memory().clone()),
        );
        resident.sort_by_key(Arc::as_ptr);
        resident.dedup_by(|one, other| Arc::ptr_eq(one, other));
        Ok(Self {
            piece,
            _cells: giver.given,
            resident,
        })
    }

    pub fn table(&self) -> Table {
        Table {
            entries: self.piece.address(),
            count: (self.piece.size() / size_of::<Entry>()) as u64,
        }
    }
}

impl SetTable {
    /// The members are in the order of their addresses.
    pub fn new(
        pieces: &mut Pieces,
        members: &[MemoryRef],
        mut giver: CellGiver<'_>,
    ) -> Result<Arc<Self>> {
        let entries = Vec::from_iter(members.iter().map(|it| giver.entry_of(it, true)));
        Ok(Arc::new(Self {
            entries: Entries::new(pieces, &entries, giver)?,
            members: Members::of(members),
        }))
    }
}

impl Drop for SetTable {
    fn drop(&mut self) {
        self.members.note_touches(&self.entries.piece);
    }
}

impl Tables {
    pub fn new(device: DeviceIndex) -> Self {
        Self {
            pieces: Pieces::new(device),
            sets: HashMap::new(),
        }
    }

    pub fn of(&mut self, set: &SetSnapshot, giver: CellGiver<'_>) -> Result<Arc<SetTable>> {
        let key = (Arc::as_ptr(&set.set).addr(), giver.cells.is_some());
        if let Some(latest) = self.sets.get(&key).filter(|it| it.version == set.version()) {
            return Ok(latest.table.clone());
        }
        let mut members = set.members();
        members.sort_by_key(|it| it.addresses().start);
        let table = SetTable::new(&mut self.pieces, &members, giver)?;
        prune_when_full(&mut self.sets, |it| it.set.strong_count() > 0);
        let (set, version) = (Arc::downgrade(&set.set), set.version());
        (self.sets).insert(
            key,
            Latest {
                set,
                version,
                table: table.clone(),
            },
        );
        Ok(table)
    }
}
