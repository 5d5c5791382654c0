//! All of a context's USM, for launches that may reach any of it.
//!
//! Such a launch must cost the same however many allocations there are, and they come and go between
//! launches. So it holds only a [`Version`], which keeps what is freed from then on. Most blocks of
//! USM are resident without being listed. The others are looked up when a batch is built, so a launch
//! also has what was allocated after its enqueue.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::block::Listing;
use super::version::Version;
use super::{Allocation, Block, MemoryKind, MemoryRef, UsmScope};
use crate::hw::{Backend, GpuAddress, Vm};
use crate::os::sync::Mutex;

/// The SVM heap's lock guards it.
pub(super) struct IndirectAccess {
    /// One for each scope that a launch has had. Most programs have one.
    versions: Vec<(UsmScope, Arc<Version>)>,
    /// For each kind, how many of its blocks are always listed, and their bytes of system memory.
    listed: Vec<(MemoryKind, usize, u64)>,
    blocks: Arc<UsmBlocks>,
}

/// The blocks that have USM in them, and that a submission may have to list.
struct UsmBlocks {
    /// Any of the context's, to tell whether it has left KFD.
    vm: Option<Arc<dyn Vm>>,
    tables: Mutex<Tables>,
}

/// Each is shared with whoever is listing it, so that an allocation need not wait for that. It is
/// `None` if there has never been such a block.
#[derive(Default)]
struct Tables {
    always: Option<Arc<Table>>,
    after_kfd: Option<Arc<Table>>,
}

/// Each with its number of allocations.
type Table = BTreeMap<GpuAddress, (Arc<Block>, MemoryKind, usize)>;

/// Keeps all USM of its scope that is freed while this lives.
pub struct UsmHold {
    pub scope: UsmScope,
    version: Arc<Version>,
    blocks: Arc<UsmBlocks>,
    /// What it would have added to a submission's list when it was taken.
    pub block_count: usize,
    pub system_bytes: u64,
}

impl IndirectAccess {
    pub fn new(vm: Option<Arc<dyn Vm>>) -> Self {
        let tables = Mutex::default();
        Self {
            versions: Vec::new(),
            listed: Vec::new(),
            blocks: Arc::new(UsmBlocks { vm, tables }),
        }
    }

    pub fn hold(&mut self, scope: UsmScope) -> UsmHold {
        let known = self.versions.iter().position(|it| it.0 == scope);
        let index = known.unwrap_or_else(|| {
            self.versions.push((scope, Arc::default()));
            self.versions.len() - 1
        });
        let listed = self.listed.iter().filter(|it| scope.covers(it.0));
        UsmHold {
            scope,
            version: self.versions[index].1.clone(),
            blocks: self.blocks.clone(),
            block_count: listed.clone().map(|it| it.1).sum(),
            system_bytes: listed.map(|it| it.2).sum(),
        }
    }

    /// Leaves an allocation that is being freed to the launches that may reach it. It must have
    /// another holder, so that it does not go under the lock.
    #[inline]
    pub fn leave_to_launches(&mut self, allocation: &Arc<Allocation>, kind: MemoryKind) {
        for (scope, version) in &mut self.versions {
            if scope.covers(kind) && Arc::strong_count(version) > 1 {
                Version::end(version, MemoryRef::Whole(allocation.clone()));
            }
        }
    }

    pub fn add(&mut self, allocation: &Allocation) {
        self.count(allocation, 1);
    }

    /// After `leave_to_launches`, so that whoever is listing finds it in one place or the other.
    pub fn remove(&mut self, allocation: &Allocation) {
        self.count(allocation, -1);
    }

    fn count(&mut self, allocation: &Allocation, change: isize) {
        let block = allocation.block();
        let Some(kind) = allocation.kind().filter(|it| it.is_usm()) else {
            return;
        };
        let tables = &mut *self.blocks.tables.lock();
        let table = Arc::make_mut(match block.listing {
            Listing::Never => return,
            Listing::Always => tables.always.get_or_insert_default(),
            Listing::AfterKfd => tables.after_kfd.get_or_insert_default(),
        });
        let entry = table.entry(block.address);
        let (.., count) = entry.or_insert_with(|| (block.clone(), kind, 0));
        let before = *count;
        *count = before.strict_add_signed(change);
        if *count == 0 {
            table.remove(&block.address);
        } else if before > 0 {
            return;
        }
        if block.listing == Listing::Always {
            if self.listed.iter().all(|it| it.0 != kind) {
                self.listed.push((kind, 0, 0));
            }
            for (_, blocks, bytes) in self.listed.iter_mut().filter(|it| it.0 == kind) {
                *blocks = blocks.strict_add_signed(change);
                *bytes = bytes.strict_add_signed(change as i64 * block.system_bytes() as i64);
            }
        }
    }
}

impl UsmHold {
    /// Of two holds of one scope, the one with the lower number has all that the other has.
    pub fn version(&self) -> u64 {
        self.version.number
    }

    pub fn freed_since(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.version.freed_since().map(MemoryRef::allocation)
    }

    /// Visits the blocks that a submission must list now. One may come more than once.
    pub(super) fn for_each_listed(&self, mut visit: impl FnMut(&Arc<Block>)) {
        let UsmBlocks { vm, tables } = &*self.blocks;
        let lists = (vm.as_ref()).is_none_or(|it| it.caps().backend == Backend::Drm);
        if !lists {
            return;
        }
        let tables = tables.lock();
        let both = [tables.always.clone(), tables.after_kfd.clone()];
        drop(tables);
        if both.iter().all(Option::is_none) {
            return;
        }
        let live = both.iter().flatten().flat_map(|table| table.values());
        let live = live.filter(|it| self.scope.covers(it.1)).map(|it| &it.0);
        let freed = self.freed_since().map(|it| it.block());
        (live.chain(freed.filter(|it| it.listing != Listing::Never))).for_each(&mut visit);
    }
}
