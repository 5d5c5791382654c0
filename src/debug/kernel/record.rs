//! A launch's record: what its kernel may touch, and room for its reports.

use std::mem::offset_of;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cells::{Cells, LocalCells};
use super::pieces::{Piece, Pieces};
use super::pools::Pools;
use super::tables::{CellGiver, Entries, SetTable, Tables};
use super::usm::UsmTables;
use crate::command::{Checks, Dispatch};
use crate::compiler::ArgKind;
use crate::compiler::check_record::{
    BARRIER_BYTES, CELL_BYTES, Entry, GROUPS_TOLD_APART, Launch, NO_BARRIER_WORDS, Report,
    SPARE_LOCAL_BYTES, SYNCHRONISATION_BYTES, Table, Tally,
};
use crate::error::Result;
use crate::hw::{Gpu, GpuAddress};
use crate::mm::{self, Allocation, DeviceIndex, MemoryManager, UsmScope};
use crate::os::process_memory::NULL_RANGE;
use crate::os::sync::Mutex;
use crate::os::{Check, SETTINGS, arena};

/// The most mistakes that one launch tells apart.
const MOST_REPORTS: usize = 128;
/// A wave is stopped when a line's skipped reads pass this, and as many more for each work-item.
const SKIPPED_READS: [u64; 2] = [1 << 16, 64];
/// The end of the addresses that a process has.
const SYSTEM_END: u64 = 1 << 47;

/// Whether an address is in SVM that has been freed.
pub type IsFreed<'a> = &'a dyn Fn(u64) -> bool;

pub struct Record {
    piece: Piece,
    /// The offsets of the tallies and of the reports.
    parts: [usize; 2],
    /// The three that the application gave, and the one of RESCL_RESIDENCY=all.
    pub(super) sets: [Option<Arc<SetTable>>; 4],
    /// Those of indirect access, from its submission on.
    pub(super) usm: Mutex<[Option<Arc<SetTable>>; 2]>,
    pools: Option<Arc<[Entries; 2]>>,
    /// The number of marks that the pools had been given at the enqueue.
    pub(super) marks: u64,
    _cells: Vec<Piece>,
    local_cells: Option<Arc<LocalCells>>,
}

/// What the records of one device are made of.
pub(super) struct DeviceRecords {
    gpu: &'static Gpu,
    pieces: Pieces,
    tables: Tables,
    pub usm: UsmTables,
    cells: Option<Cells>,
    /// The pools and their slots, as they were after that many marks.
    pools: Option<(u64, Arc<[Entries; 2]>)>,
}

impl DeviceRecords {
    pub fn new(device: DeviceIndex, gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            pieces: Pieces::new(device),
            tables: Tables::new(device),
            usm: UsmTables::new(device),
            cells: (SETTINGS.check == Check::All).then(|| Cells::new(device, gpu)),
            pools: None,
        }
    }

    pub fn forget(&mut self, allocation: &Allocation) {
        self.cells.iter_mut().for_each(|it| it.forget(allocation));
    }

    pub fn give_record(
        &mut self,
        memory: &MemoryManager,
        dispatch: &mut Dispatch,
        pools: &Pools,
        is_freed: IsFreed<'_>,
    ) -> Result<()> {
        let mut launch = Launch {
            local_bytes: dispatch.lds_bytes.next_multiple_of(4),
            wave_size: dispatch.code.wave_size().into(),
            ..Launch::default()
        };
        launch.barrier_words = match dispatch.lds_bytes.next_multiple_of(BARRIER_BYTES) {
            start if start + BARRIER_BYTES > self.gpu.chip.family.lds_bytes => NO_BARRIER_WORDS,
            start => {
                dispatch.lds_bytes = start + BARRIER_BYTES;
                start
            }
        };
        let (code, geometry) = (&dispatch.code, &dispatch.geometry);
        let items = geometry.global.into_iter().fold(1, u64::saturating_mul);
        let most = items
            .saturating_mul(SKIPPED_READS[1])
            .saturating_add(SKIPPED_READS[0]);
        launch.most_skipped_reads = most.try_into().unwrap_or(u32::MAX);

        let mut sets = [const { None }; 4];
        let given = [
            &dispatch.sets.svm,
            &dispatch.sets.usm,
            &dispatch.sets.buffers,
            &dispatch.sets.everything,
        ];
        for (index, set) in given.into_iter().enumerate() {
            let Some(set) = set else { continue };
            let cells = self
                .cells
                .as_mut()
                .filter(|_| code.info().writes_beyond_arguments);
            let table = self.tables.of(
                set,
                CellGiver {
                    memory,
                    cells,
                    given: Vec::new(),
                },
            )?;
            launch.sets[index] = sets[index].insert(table).entries.table();
        }
        let pool_tables = self.pool_tables(memory, pools)?;
        if let Some(tables) = &pool_tables {
            [launch.pools, launch.slots] = tables.each_ref().map(Entries::table);
        }

        let mut giver = CellGiver {
            memory,
            cells: self.cells.as_mut(),
            given: Vec::new(),
        };
        let mut entries = argument_entries(dispatch, pools, &mut giver, is_freed);
        // A kernel that cannot find a pointer in memory may still keep one in a private structure.
        let system = dispatch.system_svm;
        let reaches_system =
            system.is_needed || (system.is_allowed && code.info().reaches_beyond_arguments);
        if reaches_system {
            entries.extend(
                memory
                    .mapped_allocations()
                    .iter()
                    .filter_map(|it| view_entry(it)),
            );
        }
        launch.entry_count = entries.len() as u32;
        let has_variables = code.module.code.global_variable_bytes() > 0;
        launch.image = Entry {
            start: code.module.memory.address().0,
            size: code.module.code.image_size(),
            cells: if has_variables {
                giver.cells_of(&code.module.memory)
            } else {
                0
            },
            flags: Entry::IS_WRITABLE,
            is_touched: 0,
        };
        let cells = giver.given;
        if reaches_system {
            launch.system = system_from(NULL_RANGE);
            let reserved = arena::ranges().map(|it| Entry {
                start: it.start as u64,
                size: it.len() as u64,
                ..Entry::default()
            });
            entries.extend(reserved);
            entries[launch.entry_count as usize..].sort_by_key(|it| it.start);
        }

        let groups = geometry.group_count();
        let local_cells = (self.cells.as_mut().filter(|_| launch.local_bytes > 0))
            .and_then(|it| it.for_local(memory, launch.local_bytes + SPARE_LOCAL_BYTES, groups));
        let finds_races = self.cells.is_some();
        let synchronisation_bytes = usize::from(finds_races)
            * groups.min(GROUPS_TOLD_APART) as usize
            * SYNCHRONISATION_BYTES;
        // A place may have a few kinds of mistake.
        let report_count = (2 * code.module.code.places().count() + 2)
            .next_power_of_two()
            .min(MOST_REPORTS);
        let synchronisation = size_of::<Launch>() + size_of_val(&entries[..]);
        let tallies = synchronisation + synchronisation_bytes;
        let reports = tallies + report_count * size_of::<Tally>();
        let piece = self
            .pieces
            .cut(memory, reports + report_count * size_of::<Report>())?;
        let at = |offset: usize| piece.address() + offset as u64;
        launch.report_count = report_count as u32;
        (launch.synchronisation, launch.tallies, launch.reports) =
            (at(synchronisation), at(tallies), at(reports));
        launch.reserved = Table {
            entries: at(offset_of_entry(launch.entry_count as usize)),
            count: entries.len() as u64 - u64::from(launch.entry_count),
        };
        piece.write(0, &launch);
        piece.write(size_of::<Launch>(), &entries[..]);
        piece.clear(synchronisation, reports - synchronisation);

        let tables = (sets.iter().flatten().map(|it| &it.entries))
            .chain(pool_tables.iter().flat_map(|it| it.iter()));
        let pieces = [&piece]
            .into_iter()
            .chain(&cells)
            .chain(local_cells.as_ref().map(|it| &it.piece));
        dispatch.checks = Some(Box::new(Checks {
            record: GpuAddress(piece.address()),
            resident: pieces
                .map(Piece::memory)
                .chain(tables.flat_map(|it| &it.resident))
                .cloned()
                .collect(),
            runs_alone: finds_races,
            notes: Box::new(Record {
                piece,
                parts: [tallies, reports],
                sets,
                usm: Mutex::default(),
                pools: pool_tables,
                marks: pools.marks(),
                _cells: cells,
                local_cells,
            }),
        }));
        Ok(())
    }

    fn pool_tables(
        &mut self,
        memory: &MemoryManager,
        pools: &Pools,
    ) -> Result<Option<Arc<[Entries; 2]>>> {
        if pools.is_empty() {
            self.pools = None;
        } else if self.pools.as_ref().is_none_or(|it| it.0 != pools.marks()) {
            let mut giver = CellGiver {
                memory,
                cells: self.cells.as_mut(),
                given: Vec::new(),
            };
            let [wholes, slots] = pools.entries(&mut giver);
            let wholes = Entries::new(&mut self.tables.pieces, &wholes, giver)?;
            let giver = CellGiver {
                memory,
                cells: None,
                given: Vec::new(),
            };
            let slots = Entries::new(&mut self.tables.pieces, &slots, giver)?;
            self.pools = Some((pools.marks(), Arc::new([wholes, slots])));
        }
        Ok(self.pools.as_ref().map(|it| it.1.clone()))
    }

    /// For a launch with indirect access that is about to be submitted.
    pub fn give_usm_tables(
        &mut self,
        memory: &MemoryManager,
        dispatch: &Dispatch,
        scope: UsmScope,
    ) -> mm::Result<()> {
        let Some(record) = Record::of(dispatch) else {
            return Ok(());
        };
        let cells = (self.cells.as_mut()).filter(|_| dispatch.code.info().writes_beyond_arguments);
        let (tables, mut launch) = (self.usm.of(memory, scope, cells)?, record.launch());
        for (slot, table) in launch.sets[record.sets.len()..].iter_mut().zip(&tables) {
            *slot = table
                .as_ref()
                .map(|it| it.entries.table())
                .unwrap_or_default();
        }
        record.piece.write(0, &launch);
        *record.usm.lock() = tables;
        Ok(())
    }

    /// Fills in what is only known when the launch is submitted, as one that is preempted is again.
    pub fn start(&mut self, record: &Record, lowest_mapped: impl FnOnce() -> u64) {
        let mut launch = record.launch();
        if launch.system.size > 0 {
            launch.system = system_from(lowest_mapped().max(NULL_RANGE));
        }
        if let Some(cells) = &mut self.cells {
            if launch.tag == 0 {
                launch.tag = cells.next_tag();
            }
            let local = record.local_cells.as_ref().filter(|it| cells.take(it));
            let group_bytes = (launch.local_bytes + SPARE_LOCAL_BYTES) as usize * CELL_BYTES;
            (launch.local_cells, launch.local_groups) = local.map_or((0, 0), |it| {
                (it.piece.address(), (it.piece.size() / group_bytes) as u32)
            });
        }
        record.piece.write(0, &launch);
    }
}

/// One for each pointer argument, and then one for any other memory that those declare.
fn argument_entries(
    dispatch: &Dispatch,
    pools: &Pools,
    giver: &mut CellGiver<'_>,
    is_freed: IsFreed<'_>,
) -> SmallVec<[Entry; 16]> {
    let (mut entries, mut others) = (SmallVec::new(), Vec::new());
    let (uses, mut local_sizes) = (
        &dispatch.arguments.uses,
        dispatch.arguments.local_sizes.iter(),
    );
    let is_written = |allocation| {
        uses.iter()
            .any(|it| it.may_write && Arc::ptr_eq(it.memory.allocation(), allocation))
    };
    let mut pending = uses.iter().peekable();
    for (index, argument) in dispatch.code.info().args.iter().enumerate() {
        if let ArgKind::Local { .. } = argument.kind {
            let size = local_sizes.next().copied().unwrap_or(0).into();
            entries.push(Entry {
                size,
                flags: Entry::IS_UNLISTED,
                ..Entry::default()
            });
        } else if argument.kind != ArgKind::Value {
            let (pointer, mut own) = (dispatch.arguments.word_at(argument.offset), None);
            while let Some(used) = pending.next_if(|it| it.argument == index) {
                let may_write = giver.cells.is_some() && is_written(used.memory.allocation());
                let entry = giver.entry_of(&used.memory, may_write);
                // Of two that meet at the pointer, it is in the later.
                let is_better = own.is_none() || entry.start == pointer;
                others.extend(if is_better {
                    own.replace(entry)
                } else {
                    Some(entry)
                });
            }
            let is_system = dispatch.system_svm.is_needed
                && (NULL_RANGE..SYSTEM_END).contains(&pointer)
                && !is_freed(pointer);
            entries.push(match own {
                Some(whole) if let Some(narrowed) = pools.narrow(whole, pointer) => {
                    others.push(whole);
                    narrowed
                }
                Some(whole) => whole,
                None if is_system => system_from(NULL_RANGE),
                None => Entry {
                    flags: Entry::IS_UNLISTED,
                    ..Entry::default()
                },
            });
        }
    }
    entries.extend(others);
    entries
}

/// The host's view of a mapped buffer is system memory, though its address is the driver's.
fn view_entry(allocation: &Allocation) -> Option<Entry> {
    let start = allocation.view_address()? as u64;
    let size = allocation.size() as u64;
    (start != allocation.address().0).then(|| Entry {
        start,
        size,
        flags: Entry::IS_WRITABLE,
        ..Entry::default()
    })
}

fn system_from(start: u64) -> Entry {
    let flags = Entry::IS_WRITABLE | Entry::IS_UNLISTED;
    Entry {
        start,
        size: SYSTEM_END - start,
        flags,
        ..Entry::default()
    }
}

fn offset_of_entry(index: usize) -> usize {
    size_of::<Launch>() + index * size_of::<Entry>()
}

impl Record {
    pub(super) fn of(dispatch: &Dispatch) -> Option<&Self> {
        dispatch.checks.as_ref()?.notes.downcast_ref()
    }

    pub(super) fn launch(&self) -> Launch {
        self.piece.read(0)
    }

    /// Its submission has ended. Gives whether it has reports.
    pub(super) fn end(&self) -> bool {
        if let Some(cells) = self
            .local_cells
            .as_ref()
            .filter(|_| self.launch().local_cells != 0)
        {
            cells.give_back();
        }
        self.piece.read::<u32>(offset_of!(Launch, reports_made)) > 0
    }

    /// The entry of the pointer argument that has that many before it.
    pub(super) fn argument(&self, index: usize) -> Entry {
        self.piece.read(offset_of_entry(index))
    }

    /// The entry at an address of the GPU's, with its index if it is in the record's own list.
    pub(super) fn entry_at(&self, address: u64) -> Option<(Entry, Option<usize>)> {
        if let Some(offset) = self.piece.offset_of(address) {
            let index = offset
                .checked_sub(size_of::<Launch>())
                .map(|it| it / size_of::<Entry>());
            return Some((self.piece.read(offset), index));
        }
        let usm = self.usm.lock();
        let sets = self
            .sets
            .iter()
            .chain(&*usm)
            .flatten()
            .map(|it| &it.entries);
        let mut tables = sets.chain(self.pools.iter().flat_map(|it| it.iter()));
        tables.find_map(|it| Some((it.piece.read(it.piece.offset_of(address)?), None)))
    }

    /// Empties them, as a launch that is preempted goes on later.
    pub(super) fn take_reports(&self) -> Vec<(Tally, Report)> {
        let [tallies, reports] = self.parts;
        let both = (0..self.launch().report_count as usize).map(|index| {
            let tally: Tally = self.piece.read(tallies + index * size_of::<Tally>());
            (
                tally,
                self.piece
                    .read::<Report>(reports + index * size_of::<Report>()),
            )
        });
        let mut made = Vec::from_iter(both.filter(|(tally, _)| tally.count > 0));
        made.sort_by_key(|(_, report)| report.order);
        self.piece.clear(tallies, reports - tallies);
        self.piece.clear(0, offset_of!(Launch, most_skipped_reads));
        made
    }
}
