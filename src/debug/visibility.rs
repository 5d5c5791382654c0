//! Keeps in a GPU's page tables only what its running launches have declared, while one of them has
//! no checks of its own. A mapping that is merely left out of a submission's list goes on working
//! until the kernel moves the memory.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use super::allocation_info::id_of;
use super::notes::{is_within, prune_when_full, reached_by, scope_of};
use crate::command::Op;
use crate::mm::{Allocation, DeviceIndex, Heap, MemoryManager, UsmScope};
use crate::os;
use crate::sched::Launch;

/// For one device. Allocations are keyed by id.
#[derive(Default)]
pub struct Visibility {
    mapped: HashMap<u64, Weak<Allocation>>,
    hidden: HashMap<u64, Weak<Allocation>>,
    /// By the numbers of their jobs, each with its dispatches that have been submitted.
    running: foldhash::HashMap<u64, (Arc<Op>, u32, Option<UsmScope>)>,
}

impl Visibility {
    pub fn add(&mut self, allocation: &Arc<Allocation>) {
        prune_when_full(&mut self.mapped, |held| held.strong_count() > 0);
        prune_when_full(&mut self.hidden, |held| held.strong_count() > 0);
        (self.mapped).insert(id_of(allocation), Arc::downgrade(allocation));
    }

    pub fn enter(
        &mut self,
        memory: &MemoryManager,
        device: DeviceIndex,
        launch: Launch<'_>,
    ) -> os::Result<()> {
        let (Launch { job, dispatch, .. }, scope) = (launch, scope_of(launch));
        if !self.hidden.is_empty() {
            let hidden =
                (self.hidden.values().take_while(|_| scope.is_some())).filter_map(Weak::upgrade);
            let indirect = Vec::from_iter(hidden.filter(|it| is_within(scope, it)));
            for reached in (reached_by(dispatch).map(|it| it.allocation().clone())).chain(indirect)
            {
                let id = id_of(&reached);
                if let Some(held) = self.hidden.remove(&id) {
                    reached.block().set_mapped(device, true)?;
                    self.mapped.insert(id, held);
                }
            }
        }
        self.running
            .entry(job.number)
            .or_insert_with(|| (job.op.clone(), 0, scope))
            .1 += 1;
        match dispatch.is_unchecked() {
            true => self.hide_the_rest(memory, device),
            false => Ok(()),
        }
    }

    fn hide_the_rest(&mut self, memory: &MemoryManager, device: DeviceIndex) -> os::Result<()> {
        let needed = self.running.values().flat_map(|(op, ..)| {
            op.memory()
                .cloned()
                .chain(op.as_dispatch().into_iter().flat_map(reached_by))
        });
        let needed: HashSet<_> = needed.map(|it| id_of(it.allocation())).collect();
        let mut scopes = Vec::from_iter(self.running.values().map(|it| it.2));
        scopes.dedup();
        let is_idle = |id: &u64, held: &mut Weak<Allocation>| {
            let is_reached =
                |it: Arc<Allocation>| scopes.iter().any(|&scope| is_within(scope, &it));
            !needed.contains(id) && !held.upgrade().is_some_and(is_reached)
        };
        for (id, held) in self.mapped.extract_if(is_idle) {
            // A GPU that resolves faults would take the process's own pages back by itself.
            let can_hide = |allocation: &Arc<Allocation>| match allocation.block().heap {
                Heap::SystemSvm => false,
                Heap::Userptr => !memory.resolves_faults() || allocation.shared_address().is_none(),
                Heap::Vram | Heap::Gtt | Heap::Movable => true,
            };
            if let Some(allocation) = held.upgrade().filter(can_hide) {
                allocation.block().set_mapped(device, false)?;
                self.hidden.insert(id, held);
            }
        }
        Ok(())
    }

    pub fn leave(&mut self, launch: Launch<'_>) {
        if let Some((_, dispatches, _)) = self.running.get_mut(&launch.job.number) {
            *dispatches -= 1;
            if *dispatches == 0 {
                self.running.remove(&launch.job.number);
            }
        }
    }
}
