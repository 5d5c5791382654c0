//! A context's SVM allocations, with those of USM, and the sets that name them.

use std::collections::{TryReserveError, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::indirect::IndirectAccess;
use super::membership::{Memberships, SetTable};
use super::registry::{Lent, Registry};
use super::slab::Class;
use super::{
    Allocation, DeviceIndex, MemoryKind, MemoryRef, PointerSet, SetSnapshot, UsmHold, UsmKinds,
    UsmScope,
};
use crate::hw::{GpuAddress, Vm};
use crate::os::sync::{Mutex, MutexGuard};

/// Freed slots of one class that are kept ready to be handed out again.
const SPARES: usize = 16;
/// How many frees a fault report can look back on.
const FREES_REMEMBERED: usize = 1024;

/// Its lock is never held over a system call.
pub struct SvmHeap(Mutex<State>);

struct State {
    registry: Registry,
    sets: SetTable,
    indirect: IndirectAccess,
    /// By class.
    spares: Vec<Vec<Lent>>,
    /// The set of all allocations, until the next one is made.
    everything: Option<Arc<PointerSet>>,
    recently_freed: VecDeque<(Range<u64>, MemoryKind)>,
}

/// What a free has left. It is the allocation, unless that is kept to be handed out again.
pub struct Freed(pub Option<Arc<Allocation>>);

impl SvmHeap {
    /// `vm` is any of the context's.
    pub(super) fn new(vm: Option<Arc<dyn Vm>>) -> Self {
        Self(Mutex::new(State {
            registry: Registry::default(),
            sets: SetTable::default(),
            indirect: IndirectAccess::new(vm),
            spares: Vec::new(),
            everything: None,
            recently_freed: VecDeque::new(),
        }))
    }

    /// The quick way to allocate: a slot of the right size that was freed lately, if there is one.
    #[inline]
    pub fn reuse(
        &self,
        kind: MemoryKind,
        size: usize,
        alignment: usize,
        label: u64,
    ) -> Option<GpuAddress> {
        let class = Class::of(kind, size, alignment)?;
        let state = &mut *self.0.lock();
        let spare = state.spares.get_mut(class.number)?.pop()?;
        let address = spare.allocation.address();
        spare.allocation.renew(size, label);
        state.registry.restore(spare);
        state.everything = None;
        Some(address)
    }

    pub(super) fn insert(&self, allocation: Arc<Allocation>) {
        let mut state = self.0.lock();
        state.indirect.add(&allocation);
        state.registry.insert(allocation);
        state.everything = None;
    }

    /// Takes the allocation that starts at `address` out of the heap and of every set. False if
    /// there is none. Its memory stays until the commands that hold it have ended.
    #[inline]
    pub fn free(&self, address: GpuAddress) -> bool {
        self.free_if(address, |_| true).is_some()
    }

    /// The same if it is of a kind that suits.
    #[inline]
    pub fn free_if(
        &self,
        address: GpuAddress,
        suits: impl Fn(MemoryKind) -> bool,
    ) -> Option<Freed> {
        let mut state = self.0.lock();
        let (lent, memberships) = state
            .registry
            .lend(address.0, |it| it.kind().is_some_and(&suits))?;
        let kind = lent.allocation.kind().expect("SVM has a kind");
        state.indirect.leave_to_launches(&lent.allocation, kind);
        if state.recently_freed.len() == FREES_REMEMBERED {
            state.recently_freed.pop_front();
        }
        (state.recently_freed).push_back((lent.allocation.addresses(), kind));
        let Some(spares) = state.spares_that_take(&lent.allocation) else {
            return Some(Freed(Some(retire(state, lent, memberships))));
        };
        spares.push(lent);
        Some(Freed(None))
    }

    /// For a command that may reach any USM of these kinds, until it has ended.
    #[inline]
    pub fn hold_usm(&self, kinds: UsmKinds, device: DeviceIndex) -> Option<UsmHold> {
        (!kinds.is_empty()).then(|| self.0.lock().indirect.hold(UsmScope { kinds, device }))
    }

    /// The allocation that holds the byte at `address`, and the byte's offset.
    pub fn containing(&self, address: GpuAddress) -> Option<(Arc<Allocation>, usize)> {
        let allocation = self.0.lock().registry.containing(address.0)?.clone();
        let offset = (address.0 - allocation.address().0) as usize;
        Some((allocation, offset))
    }

    /// Like `containing`, but a pointer just past the end counts too, as it does in C. Where one
    /// allocation starts at the end of another, it stands for both.
    pub fn reaching(&self, address: GpuAddress) -> [Option<Arc<Allocation>>; 2] {
        let registry = &self.0.lock().registry;
        let inside = registry.containing(address.0);
        let before = match inside {
            Some(inside) if inside.address() != address => None,
            _ => registry.containing(address.0.wrapping_sub(1)),
        };
        [inside.cloned(), before.cloned()]
    }

    pub fn resolve(
        &self,
        mut pointers: Vec<GpuAddress>,
    ) -> Result<Arc<PointerSet>, TryReserveError> {
        pointers.sort_unstable();
        self.0.lock().resolve(pointers)
    }

    /// All allocations, for a launch to hold.
    pub fn everything(&self) -> Result<SetSnapshot, TryReserveError> {
        let state = &mut *self.0.lock();
        let set = match &state.everything {
            Some(set) => set,
            None => {
                let mut starts = Vec::from_iter(state.registry.all().map(|it| it.address()));
                starts.sort_unstable();
                let set = state.resolve(starts)?;
                state.everything.insert(set)
            }
        };
        Ok(set.snapshot())
    }

    pub fn all(&self) -> Vec<Arc<Allocation>> {
        self.0.lock().registry.all().cloned().collect()
    }

    /// The newest first.
    pub fn recently_freed(&self) -> Vec<(Range<u64>, MemoryKind)> {
        self.0.lock().recently_freed.iter().rev().cloned().collect()
    }
}

#[inline(never)]
fn retire(
    mut state: MutexGuard<'_, State>,
    lent: Lent,
    memberships: Option<Memberships>,
) -> Arc<Allocation> {
    let allocation = state.registry.release(lent);
    allocation.is_freed.store(true, Ordering::Relaxed);
    state.indirect.remove(&allocation);
    let departure = memberships.map(|it| state.sets.departure(&it));
    drop(state);
    departure.unwrap_or_default().complete();
    allocation
}

impl State {
    fn resolve(&mut self, pointers: Vec<GpuAddress>) -> Result<Arc<PointerSet>, TryReserveError> {
        self.sets.resolve(pointers, |pointer, invitation| {
            let (allocation, memberships) = self.registry.entry(pointer)?;
            memberships.accept(invitation);
            Some(MemoryRef::Whole(allocation.clone()))
        })
    }

    #[inline]
    fn spares_that_take(&mut self, allocation: &Arc<Allocation>) -> Option<&mut Vec<Lent>> {
        // New references come only from the registry, and so from under the heap's lock.
        let is_unused = Arc::strong_count(allocation) == 1 && Arc::weak_count(allocation) == 0;
        fence(Ordering::Acquire);
        let slab = (allocation.slab.as_ref()).filter(|_| is_unused && allocation.is_blank())?;
        // A spare would keep an older slab from being freed.
        if !slab.is_current.load(Ordering::Relaxed) {
            return None;
        }
        if self.spares.len() <= slab.class.number {
            self.spares.resize_with(slab.class.number + 1, Vec::new);
        }
        Some(&mut self.spares[slab.class.number]).filter(|spares| spares.len() < SPARES)
    }
}
