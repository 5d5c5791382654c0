//! The tables in which a kernel with indirect access looks up USM.
//!
//! A launch gets them when it is submitted, since it may use what was allocated after its enqueue.
//! Allocations come and go between launches, so there are two. The older has most entries, and is
//! made anew only when the newer has grown to about the square root of its size. A free empties its
//! entry where it is, so a launch that is still queued finds the memory freed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;
use std::sync::{Arc, Weak};

use super::cells::Cells;
use super::pieces::Pieces;
use super::tables::{CellGiver, SetTable};
use crate::compiler::check_record::Entry;
use crate::debug::notes::is_within;
use crate::hw::Backend;
use crate::mm::{Allocation, DeviceIndex, MemoryKind, MemoryManager, MemoryRef, Result, UsmScope};

/// The newer table may always have this many entries.
const FEW: usize = 64;

/// For one device.
pub struct UsmTables {
    device: DeviceIndex,
    /// By address.
    live: BTreeMap<u64, Weak<Allocation>>,
    /// One for each scope that a launch has had, with and without cells.
    pairs: Vec<Pair>,
    pieces: Pieces,
    /// The one on which the tables were made, and whether the context has had to leave another.
    backend: Option<(Backend, bool)>,
}

struct Pair {
    scope: UsmScope,
    has_cells: bool,
    /// The newer and the older.
    tables: [Option<Arc<SetTable>>; 2],
    /// The addresses of the live allocations that the older lacks.
    recent: BTreeSet<u64>,
    /// Since the newer was made.
    has_grown: bool,
    has_shrunk: bool,
}

/// Whether Linux walks the pages of host and shared USM for each submission with indirect access.
pub fn is_costly(memory: &MemoryManager) -> bool {
    matches!(&**memory.vms(), [first, _, ..] if first.caps().backend == Backend::Drm)
}

impl UsmTables {
    pub fn new(device: DeviceIndex) -> Self {
        Self {
            device,
            live: BTreeMap::new(),
            pairs: Vec::new(),
            pieces: Pieces::unlisted(device),
            backend: None,
        }
    }

    pub fn add(&mut self, allocation: &Arc<Allocation>) {
        if !allocation.kind().is_some_and(MemoryKind::is_usm) {
            return;
        }
        let address = allocation.address().0;
        self.live.insert(address, Arc::downgrade(allocation));
        for pair in (self.pairs.iter_mut()).filter(|it| is_within(Some(it.scope), allocation)) {
            pair.recent.insert(address);
            pair.has_grown = true;
        }
    }

    pub fn withdraw(&mut self, address: u64, allocation: &Weak<Allocation>) {
        // A free that has waited may find that the address has a new owner.
        if !self
            .live
            .get(&address)
            .is_some_and(|it| it.ptr_eq(allocation))
        {
            return;
        }
        self.live.remove(&address);
        for pair in &mut self.pairs {
            pair.recent.remove(&address);
            pair.has_shrunk = true;
            (pair.tables.iter().flatten()).for_each(|table| empty_entry(table, address));
        }
    }

    /// The newer table and the older. Where `is_costly`, the older is exact, for the advisor.
    pub fn of(
        &mut self,
        memory: &MemoryManager,
        scope: UsmScope,
        cells: Option<&mut Cells>,
    ) -> Result<[Option<Arc<SetTable>>; 2]> {
        // What was made under KFD would have to be listed on the render node, and so would its cells.
        let backend = memory.vms()[self.device].caps().backend;
        if self.backend.get_or_insert((backend, false)).0 != backend {
            (self.backend, self.pieces) = (Some((backend, true)), Pieces::unlisted(self.device));
            self.pairs.clear();
        }
        let cells = cells.filter(|_| self.backend.is_some_and(|(_, has_moved)| !has_moved));
        let has_cells = cells.is_some();
        let known =
            (self.pairs.iter()).position(|it| (it.scope, it.has_cells) == (scope, has_cells));
        let index = known.unwrap_or_else(|| {
            self.pairs.push(Pair {
                scope,
                has_cells,
                tables: [None, None],
                recent: BTreeSet::new(),
                has_grown: false,
                has_shrunk: false,
            });
            self.pairs.len() - 1
        });
        let pair = &mut self.pairs[index];
        let giver = CellGiver {
            memory,
            cells,
            given: Vec::new(),
        };
        let member = |held: &Weak<Allocation>| {
            let allocation = held.upgrade().filter(|it| is_within(Some(scope), it));
            allocation.map(MemoryRef::Whole)
        };
        let is_outdated = match is_costly(memory) {
            true => pair.has_grown || pair.has_shrunk,
            false => pair.recent.len() > FEW.max(self.live.len().isqrt()),
        };
        if is_outdated || pair.tables[1].is_none() {
            let all = Vec::from_iter(self.live.values().filter_map(member));
            pair.tables = [None, Some(SetTable::new(&mut self.pieces, &all, giver)?)];
            pair.recent.clear();
        } else if pair.has_grown {
            let recent = Vec::from_iter(pair.recent.iter().filter_map(|it| member(&self.live[it])));
            pair.tables[0] = Some(SetTable::new(&mut self.pieces, &recent, giver)?);
        }
        (pair.has_grown, pair.has_shrunk) = (false, false);
        Ok(pair.tables.clone())
    }
}

fn empty_entry(table: &SetTable, address: u64) {
    let members = table.members.0.lock();
    if let Ok(index) = members.binary_search_by_key(&address, |it| it.subject.address) {
        let size = index * size_of::<Entry>() + offset_of!(Entry, size);
        table.entries.piece.write(size, &0_u64);
    }
}
