//! The memory that a kernel's exec-info pointers stand for.
//!
//! A set names allocations, not addresses. One that is freed drops out, and a later one at the
//! same address does not take its place. Launches that were enqueued before the free must keep it.
//!
//! A set can have millions of members, so neither a launch nor a free may copy it. Each launch
//! holds the set's current [`Version`] instead.

use std::any::Any;
use std::collections::{BTreeMap, TryReserveError};
use std::mem;
use std::sync::{Arc, OnceLock};

use super::version::Version;
use super::{Allocation, Block, MemoryRef};
use crate::hw::GpuAddress;
use crate::os::sync::Mutex;

pub struct PointerSet {
    table: Mutex<Table>,
    /// The distinct pointers that were in no allocation, in order.
    pub unresolved: Vec<GpuAddress>,
    /// What an observer of the context keeps about it.
    pub annotation: OnceLock<Box<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct Table {
    /// In the order of their addresses.
    members: Vec<Member>,
    /// Each with its number of live members. They are shared with whoever is listing them, so that
    /// an enqueue need not wait for that.
    blocks: Arc<BTreeMap<BlockKey, (Arc<Block>, usize)>>,
    system_bytes: u64,
    members_with_atomics: usize,
    coherent_members: usize,
    version: Arc<Version>,
}

/// Blocks of the application's own pages can share an address.
type BlockKey = (GpuAddress, usize);

fn key_of(block: &Arc<Block>) -> BlockKey {
    (block.address, Arc::as_ptr(block).addr())
}

enum Member {
    Live(MemoryRef),
    /// Its address keeps the order.
    Gone(u64),
}

impl PointerSet {
    /// `pointers` are in order. `join` finds the memory that one is in, which becomes the member of
    /// the index that it is given.
    pub(super) fn resolve(
        mut pointers: Vec<GpuAddress>,
        mut join: impl FnMut(u64, usize) -> Option<MemoryRef>,
    ) -> Result<Self, TryReserveError> {
        let (mut table, mut covered_until) = (Table::default(), 0);
        table.members.try_reserve_exact(pointers.len())?;
        pointers.retain(|&GpuAddress(pointer)| {
            if pointer < covered_until {
                return false;
            }
            let Some(member) = join(pointer, table.members.len()) else {
                covered_until = pointer.saturating_add(1);
                return true;
            };
            covered_until = member.addresses().end;
            table.members.push(Member::Live(member));
            false
        });
        table.count_blocks();
        pointers.dedup();
        pointers.shrink_to_fit();
        Ok(Self {
            table: Mutex::new(table),
            unresolved: pointers,
            annotation: OnceLock::new(),
        })
    }

    /// The member of this index has been freed.
    pub(super) fn remove(&self, index: usize) {
        let _dropped_after_the_lock = self.table.lock().remove(index);
    }

    /// The members that it has now, for as long as the result lives.
    pub fn snapshot(self: &Arc<Self>) -> SetSnapshot {
        let table = self.table.lock();
        SetSnapshot {
            set: self.clone(),
            version: table.version.clone(),
            block_count: table.blocks.len(),
            system_bytes: table.system_bytes,
            has_atomics: table.members_with_atomics > 0,
            has_coherent_memory: table.coherent_members > 0,
        }
    }

    /// Whether an SVM allocation that has not been freed is a member.
    pub fn contains(&self, allocation: &Allocation) -> bool {
        let address_of = |member: &Member| match member {
            Member::Live(memory) => memory.allocation().address().0,
            Member::Gone(address) => *address,
        };
        let members = &self.table.lock().members;
        let found = members.binary_search_by_key(&allocation.address().0, address_of);
        found.is_ok_and(|index| matches!(members[index], Member::Live(_)))
    }
}

impl Table {
    /// Counts the members, which are all live, by block.
    fn count_blocks(&mut self) {
        fn allocation_of(member: &Member) -> &Allocation {
            match member {
                Member::Live(memory) => memory.allocation(),
                Member::Gone(_) => unreachable!("the set is new"),
            }
        }
        let in_one_block = |one: &Member, next: &Member| {
            Arc::ptr_eq(allocation_of(one).block(), allocation_of(next).block())
        };
        for run in self.members.chunk_by(in_one_block) {
            // A block holds one kind of memory.
            let (first, block) = (allocation_of(&run[0]), allocation_of(&run[0]).block());
            self.members_with_atomics += run.len() * usize::from(first.has_atomics());
            self.coherent_members += run.len() * usize::from(block.is_coherent);
            let (_, count) = Arc::make_mut(&mut self.blocks)
                .entry(key_of(block))
                .or_insert_with(|| {
                    self.system_bytes += block.system_bytes();
                    (block.clone(), 0)
                });
            *count += run.len();
        }
    }

    /// Gives the version that has ended, which now holds the member.
    fn remove(&mut self, index: usize) -> Arc<Version> {
        let Member::Live(member) = mem::replace(&mut self.members[index], Member::Gone(0)) else {
            unreachable!("memory is freed once");
        };
        let (allocation, block) = (member.allocation(), member.allocation().block());
        self.members[index] = Member::Gone(allocation.address().0);
        self.members_with_atomics -= usize::from(allocation.has_atomics());
        self.coherent_members -= usize::from(block.is_coherent);
        let blocks = Arc::make_mut(&mut self.blocks);
        let (_, count) = blocks.get_mut(&key_of(block)).expect("it was counted");
        *count -= 1;
        if *count == 0 {
            blocks.remove(&key_of(block));
            self.system_bytes -= block.system_bytes();
        }
        Version::end(&mut self.version, member)
    }
}

/// The members that a set had when a launch was enqueued.
pub struct SetSnapshot {
    pub set: Arc<PointerSet>,
    version: Arc<Version>,
    pub block_count: usize,
    pub system_bytes: u64,
    /// Whether a member has SVM atomics.
    pub has_atomics: bool,
    /// Whether a member's block [`Block::is_coherent`].
    pub has_coherent_memory: bool,
}

impl SetSnapshot {
    /// Of two snapshots of one set, the one with the lower number has all that the other has.
    pub fn version(&self) -> u64 {
        self.version.number
    }

    /// A block may come more than once.
    pub fn for_each_block(&self, mut visit: impl FnMut(&Arc<Block>)) {
        let blocks = self.set.table.lock().blocks.clone();
        blocks.values().for_each(|(block, _)| visit(block));
        (self.version.freed_since()).for_each(|member| visit(member.allocation().block()));
    }

    /// This takes time for each member, so it is for the debugger.
    pub fn members(&self) -> Vec<MemoryRef> {
        let table = self.set.table.lock();
        let live = table.members.iter().filter_map(|member| match member {
            Member::Live(memory) => Some(memory),
            Member::Gone(_) => None,
        });
        live.chain(self.version.freed_since()).cloned().collect()
    }
}
