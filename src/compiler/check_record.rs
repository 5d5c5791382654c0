//! The tables that checked code reads, and the reports that it writes. builtins/check_launch.cl and
//! builtins/check_races.cl have the same structures and numbers, and say what they mean.

use bitflags::bitflags;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const SKIPPED_OBJECT: u64 = 0xffff_fff1;
/// For `Launch::barrier_words`, if the launch's local memory has no room for them.
pub const NO_BARRIER_WORDS: u32 = u32::MAX;
pub const BARRIER_BYTES: u32 = 8;
/// A group's cells cover this many bytes more than its local memory has, for wrong reads.
pub const SPARE_LOCAL_BYTES: u32 = 128;
/// How many bytes of cells each byte of memory needs.
pub const CELL_BYTES: usize = 4;
/// Launches are told apart by tags from 1 to this.
pub const LAST_TAG: u32 = 255;
/// Work-groups whose numbers differ by a multiple of this are not told apart.
pub const GROUPS_TOLD_APART: u64 = 4096;
/// The size of `struct synchronisation`.
pub const SYNCHRONISATION_BYTES: usize = 16;

const PLACE_SHIFT: u32 = 9;
const MISTAKE_SHIFT: u32 = 5;

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Does: u32 {
        const READS = 1;
        const WRITES = 2;
        const IS_ATOMIC = 4;
        const SWAPS = 8;
        /// What it reads is only moved, so it need not have been written.
        const COPIES = 16;
    }
}

pub(super) fn site(place: u32, does: Does) -> u32 {
    place << PLACE_SHIFT | does.bits()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    /// Of its object, and of all that the launch declares.
    Outside,
    ReadOnly,
    /// It was made all the same, as was the next.
    InOtherMemory,
    InNoSlot,
    Subscript {
        index: i64,
        length: u64,
    },
    Barrier {
        arrivals: u64,
        items: u64,
    },
    /// It `is_run` unless one word of global memory alone looks unwritten.
    Unwritten {
        is_run: bool,
    },
    Race(Party),
    /// Coordinates outside an image, which has the first `axes` of the three.
    Pixel {
        at: [i32; 3],
        extent: [u32; 3],
        axes: usize,
    },
}

/// The earlier access of a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Party {
    pub writes: bool,
    pub is_atomic: bool,
    /// 0 if it is not known.
    pub place: u32,
    pub item: u32,
    /// For global memory, the lower bits of its group's number.
    pub group: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableKind {
    Private = 1,
    Local = 2,
    Program = 3,
}

/// What a pointer was derived from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    /// The offset is the address.
    None,
    Entry {
        address: u64,
        is_looked_up: bool,
    },
    /// Its number is 0 if it has no name.
    Variable {
        kind: VariableKind,
        size: u32,
        number: u32,
    },
}

impl Object {
    pub(super) fn variable(kind: VariableKind, size: u32, number: u32) -> u64 {
        u64::from(size) << 32 | u64::from(number << 4) | kind as u64
    }

    pub fn of(object: u64) -> Self {
        let kind = match object & 3 {
            _ if object == 0 => return Self::None,
            0 => {
                return Self::Entry {
                    address: object & !7,
                    is_looked_up: object & 4 != 0,
                };
            }
            1 => VariableKind::Private,
            2 => VariableKind::Local,
            _ => VariableKind::Program,
        };
        Self::Variable {
            kind,
            size: (object >> 32) as u32,
            number: object as u32 >> 4,
        }
    }
}

#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Entry {
    pub start: u64,
    pub size: u64,
    pub cells: u64,
    pub flags: u32,
    pub is_touched: u32,
}

impl Entry {
    pub const IS_WRITABLE: u32 = 1;
    pub const IS_POOL: u32 = 2;
    pub const IS_UNLISTED: u32 = 4;
}

#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Table {
    pub entries: u64,
    pub count: u64,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Tally {
    key: u32,
    pub count: u32,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Report {
    pub offset: u64,
    pub object: u64,
    pub size: u64,
    details: [u64; 2],
    /// Both are linear, and the item's is by the enqueued size of a group.
    pub group: u64,
    pub item: u32,
    pub order: u32,
}

impl Tally {
    pub fn place(self) -> u32 {
        self.key >> PLACE_SHIFT
    }

    pub fn does(self) -> Does {
        Does::from_bits_truncate(self.key)
    }

    /// `None` if the tally is not in use.
    pub fn mistake(self, report: &Report) -> Option<Mistake> {
        let [first, second] = report.details;
        Some(match self.key >> MISTAKE_SHIFT & 15 {
            1 => Mistake::Outside,
            2 => Mistake::ReadOnly,
            3 => Mistake::InOtherMemory,
            4 => Mistake::InNoSlot,
            5 => Mistake::Subscript {
                index: first as i64,
                length: second,
            },
            6 => Mistake::Barrier {
                arrivals: first,
                items: second,
            },
            7 => Mistake::Unwritten {
                is_run: second != 0 || report.object & 3 != 0,
            },
            number @ (8 | 9) => Mistake::Race(Party {
                writes: number == 9,
                is_atomic: first & 1 << 25 != 0,
                place: Some(first as u32 >> 10 & 0x7ff)
                    .filter(|&it| it != 0x7ff)
                    .unwrap_or(0),
                item: first as u32 & 0x3ff,
                group: first >> 44 & (GROUPS_TOLD_APART - 1),
            }),
            10 => Mistake::Pixel {
                at: [report.offset, report.offset >> 32, first].map(|it| it as i32),
                extent: [report.size, report.size >> 32, first >> 32].map(|it| it as u32),
                axes: second.min(3) as usize,
            },
            _ => return None,
        })
    }
}

/// The start of a launch's record. The entries of its arguments follow.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Launch {
    pub reports_made: u32,
    pub reports_lost: u32,
    pub was_stopped: u32,
    pub most_skipped_reads: u32,
    /// A power of two.
    pub report_count: u32,
    pub entry_count: u32,
    pub local_bytes: u32,
    pub barrier_words: u32,
    pub tallies: u64,
    pub reports: u64,
    /// The launch's four sets, and then the two tables of the USM that it may reach indirectly.
    pub sets: [Table; 6],
    pub pools: Table,
    pub slots: Table,
    /// The addresses that are the driver's, and so no system memory.
    pub reserved: Table,
    pub tag: u32,
    pub local_groups: u32,
    pub local_cells: u64,
    pub synchronisation: u64,
    pub wave_size: u64,
    pub system: Entry,
    /// The program's variables.
    pub image: Entry,
}

const _: () = assert!(size_of::<Launch>() == 288);
