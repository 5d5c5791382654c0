//! Walks gfx9's page tables, as amdgpu_vm.h and gmc_v9_0_get_vm_pde describe them.

use std::ops::Range;

use rescl_sim_shader::Access;

use super::{PAGE_SHIFT, Place};

const VALID: u64 = 1;
const SYSTEM: u64 = 1 << 1;
const EXECUTABLE: u64 = 1 << 4;
const READABLE: u64 = 1 << 5;
const WRITABLE: u64 = 1 << 6;
const FRAGMENT_SHIFT: u32 = 7;
/// On a valid page, the kernel's way to end the retries (AMDGPU_VM_NORETRY_FLAGS_TF).
const PRT: u64 = 1 << 51;
/// An entry of a directory that maps memory itself.
const PDE_IS_PTE: u64 = 1 << 54;
/// An entry of the last table that leads to one more.
const TRANSLATE_FURTHER: u64 = 1 << 56;
const UNCACHED: u64 = 3 << 57;
/// In an entry that leads to a last table: the logarithm of the pages that each of its entries maps.
const BLOCK_FRAGMENT_SHIFT: u32 = 59;

const PAGE_ADDRESS: u64 = 0xffff_ffff_f000;
const TABLE_ADDRESS: u64 = 0xffff_ffff_ffc0;
const DIRECTORY_BITS: u32 = 9;

/// The registers of one VMID.
pub struct Tables {
    /// In the form of a directory's entry.
    pub root: u64,
    /// How many directories come before the last table.
    pub depth: u32,
    /// The last table maps 2 MiB times two to this power.
    pub block_size: u32,
    pub addresses: Range<u64>,
}

/// GPU addresses that are contiguous in memory, and alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Translation {
    pub start: u64,
    pub len: u64,
    pub place: Place,
    flags: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Invalid,
    Forbidden,
    /// One that is never retried.
    Final,
    /// An entry leads to a place where there is no memory.
    Wild(Place),
}

impl Translation {
    /// VRAM as VMID 0 sees it, without page tables.
    pub fn of_vram(addresses: Range<u64>) -> Self {
        Self {
            start: addresses.start,
            len: addresses.end - addresses.start,
            place: Place::Vram(0),
            flags: VALID | EXECUTABLE | READABLE | WRITABLE | UNCACHED,
        }
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.len
    }

    pub fn is_cached(&self) -> bool {
        self.flags & UNCACHED != UNCACHED
    }

    pub fn is_system(&self) -> bool {
        self.flags & SYSTEM != 0
    }

    pub fn allows(&self, access: Access) -> bool {
        let needed = match access {
            Access::Read => READABLE,
            Access::Write => WRITABLE,
            Access::Execute => READABLE | EXECUTABLE,
        };
        self.flags & needed == needed
    }
}

fn place_of(entry: u64, mask: u64) -> Place {
    match entry & SYSTEM {
        0 => Place::Vram(entry & mask),
        _ => Place::System(entry & mask),
    }
}

impl Tables {
    /// `load` reads an entry.
    pub fn walk(
        &self,
        address: u64,
        load: impl Fn(Place) -> Option<u64>,
    ) -> Result<Translation, Refusal> {
        if !self.addresses.contains(&address) {
            return Err(Refusal::Final);
        }
        // `offset` is from the first address that the table maps.
        let (mut parent, mut offset) = (self.root, address - self.addresses.start);
        let mut directories = self.depth;
        let mut has_gone_further = false;
        loop {
            if parent & VALID == 0 {
                return Err(Refusal::Invalid);
            }
            let shift = PAGE_SHIFT
                + match directories {
                    0 => (parent >> BLOCK_FRAGMENT_SHIFT) as u32,
                    _ => self.block_size + DIRECTORY_BITS * directories,
                };
            let (table, index) = (place_of(parent, TABLE_ADDRESS), offset >> shift);
            let entry_at = |index: u64| load(table.plus(8 * index));
            let entry = entry_at(index).ok_or(Refusal::Wild(table))?;
            if directories > 0 && entry & PDE_IS_PTE == 0 {
                directories -= 1;
            } else if directories == 0 && entry & TRANSLATE_FURTHER != 0 && !has_gone_further {
                has_gone_further = true;
            } else {
                return leaf(address, shift, index, entry, entry_at);
            }
            (parent, offset) = (entry, offset & ((1 << shift) - 1));
        }
    }
}

/// The translation of `entry`, which is at `index` of a table whose entries each map `1 << shift` bytes.
///
/// It covers the entry's whole fragment if that is intact. KFD unmaps single pages of a fragment and
/// leaves the others' field as it was, and no source says what hardware makes of that.
fn leaf(
    address: u64,
    shift: u32,
    index: u64,
    entry: u64,
    entry_at: impl Fn(u64) -> Option<u64>,
) -> Result<Translation, Refusal> {
    if entry & VALID == 0 {
        return Err(Refusal::Invalid);
    } else if entry & PRT != 0 {
        return Err(Refusal::Final);
    }
    let fragment = PAGE_SHIFT + (entry >> FRAGMENT_SHIFT & 0x1f) as u32;
    let mut count = 1 << fragment.saturating_sub(shift).min(DIRECTORY_BITS);
    let mut first = entry.wrapping_sub((index % count) << shift);
    let agrees =
        |nth| entry_at(index - index % count + nth) == Some(first.wrapping_add(nth << shift));
    if count > 1 && !(0..count).all(agrees) {
        (count, first) = (1, entry);
    }
    let len = count << shift;
    Ok(Translation {
        start: address & !(len - 1),
        len,
        place: place_of(first, PAGE_ADDRESS),
        flags: entry & !PAGE_ADDRESS,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: u64 = VALID | READABLE;
    const GIB: u64 = 1 << 30;
    const HUGE: u64 = 2 << 20;

    /// As amdgpu sets a process's up on gfx90a, with its tables at 0x1000, 0x2000 and so on.
    fn walk(entries: &[(u64, u64)], address: u64) -> Result<(Range<u64>, Place), Refusal> {
        let tables = Tables {
            root: 0x1000 | VALID,
            depth: 2,
            block_size: 9,
            addresses: 0..1 << 48,
        };
        let upper = [
            (0x1000, 0x2000 | VALID),
            (0x2000, 0x3000 | VALID | 9 << BLOCK_FRAGMENT_SHIFT),
            (0x3000, 0x4000 | VALID | TRANSLATE_FURTHER),
        ];
        let load = |place| {
            let found = upper
                .iter()
                .chain(entries)
                .find(|(at, _)| Place::Vram(*at) == place);
            matches!(place, Place::Vram(_)).then_some(found.map_or(0, |(_, entry)| *entry))
        };
        tables.walk(address, load).map(|it| (it.range(), it.place))
    }

    #[test]
    fn each_level_can_map_memory() {
        let entries = [
            (0x4008, 0x7000 | PAGE | SYSTEM),
            (0x3008, 0x60_0000 | PAGE),
            (0x2008, GIB | PAGE | PDE_IS_PTE),
        ];
        assert_eq!(
            walk(&entries, 0x1234),
            Ok((0x1000..0x2000, Place::System(0x7000)))
        );
        assert_eq!(
            walk(&entries, HUGE + 5),
            Ok((HUGE..2 * HUGE, Place::Vram(0x60_0000)))
        );
        assert_eq!(
            walk(&entries, GIB + HUGE),
            Ok((GIB..2 * GIB, Place::Vram(GIB)))
        );
        for hole in [0, 2 * HUGE, 2 * GIB, 512 * GIB] {
            assert_eq!(walk(&entries, hole), Err(Refusal::Invalid));
        }
    }

    #[test]
    fn a_fragment_counts_only_while_it_is_whole() {
        let two = PAGE | 1 << FRAGMENT_SHIFT;
        let entries = [(0x4010, 0x9000 | two), (0x4018, 0xa000 | two)];
        assert_eq!(
            walk(&entries, 0x3000),
            Ok((0x2000..0x4000, Place::Vram(0x9000)))
        );
        assert_eq!(
            walk(&entries[1..], 0x3000),
            Ok((0x3000..0x4000, Place::Vram(0xa000)))
        );
    }

    #[test]
    fn some_faults_are_not_for_retrying() {
        let entries = [
            (0x4000, VALID | SYSTEM | PRT),
            (0x1008, 0x5000 | VALID | SYSTEM),
        ];
        assert_eq!(walk(&entries, 0), Err(Refusal::Final));
        assert_eq!(walk(&entries, 1 << 48), Err(Refusal::Final));
        assert_eq!(
            walk(&entries, 512 * GIB),
            Err(Refusal::Wild(Place::System(0x5000)))
        );
    }
}
