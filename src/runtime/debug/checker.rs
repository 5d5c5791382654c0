//! RESCL_CHECK's record of a context's memory, and its checks of frees.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Weak};

use rescl_trace::finding::{Access, Culprit, Kind, Subject};
use rescl_trace::{Finding, Stack};

use super::visibility::Visibility;
use super::{SINK, canary, culprit_of, declared_by, id_of, new_id, subject_of};
use crate::hw::GpuAddress;
use crate::mm::Allocation;
use crate::runtime::Work;
use crate::sync::Mutex;

/// As many as have their addresses held back.
const FREES_REMEMBERED: usize = 8192;

pub struct Checker {
    pub(super) ledger: Mutex<Ledger>,
    /// By device.
    pub(super) visibility: Vec<Mutex<Visibility>>,
    claims: Arc<Mutex<BTreeMap<u64, Claimed>>>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By id.
    pub live: BTreeMap<u64, Weak<Allocation>>,
    /// The oldest first.
    pub freed: VecDeque<Subject>,
}

/// The allocations that a queued command uses, by id.
#[derive(Default)]
struct Claimed {
    launches: Vec<Culprit>,
    allocations: Vec<u64>,
}

/// Marks memory as in use until it is dropped.
pub struct Claim {
    id: u64,
    claims: Arc<Mutex<BTreeMap<u64, Claimed>>>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims.lock().remove(&self.id);
    }
}

impl Checker {
    pub(super) fn new(devices: usize) -> Self {
        Self {
            ledger: Mutex::default(),
            visibility: (0..devices).map(|_| Mutex::default()).collect(),
            claims: Arc::default(),
        }
    }

    pub(super) fn allocated(&self, allocation: &Arc<Allocation>) {
        canary::paint(allocation);
        (self.ledger.lock().live).insert(id_of(allocation), Arc::downgrade(allocation));
        (self.visibility.iter()).for_each(|device| device.lock().add(allocation));
    }

    pub(super) fn freed(&self, allocation: &Allocation, call: Stack) {
        // A buffer may be released under a running launch, whose own check will then tell more.
        if self.users_of(allocation).is_none() {
            check_canary(allocation, Vec::new(), &call);
        }
        let mut ledger = self.ledger.lock();
        ledger.live.remove(&id_of(allocation));
        if ledger.freed.len() == FREES_REMEMBERED {
            ledger.freed.pop_front();
        }
        ledger.freed.push_back(subject_of(allocation));
    }

    /// The newest freed allocation that held the address, or ended at it.
    pub(super) fn freed_at(&self, address: u64) -> Option<Subject> {
        let held_it = |it: &&Subject| (it.address..=it.address + it.size).contains(&address);
        self.ledger.lock().freed.iter().rfind(held_it).cloned()
    }

    /// `found` is the SVM allocation that the address is in, and the offset there.
    pub(super) fn check_free(
        &self,
        address: GpuAddress,
        found: Option<&(Arc<Allocation>, usize)>,
        call: &Stack,
    ) {
        let (kind, subject, launches) = match found {
            Some((allocation, 0)) => match self.users_of(allocation) {
                Some(launches) => (Kind::FreeInUse, Some(subject_of(allocation)), launches),
                None => return,
            },
            Some((allocation, _)) => (Kind::InvalidFree, Some(subject_of(allocation)), Vec::new()),
            None => match self.freed_at(address.0).filter(|it| it.kind.is_svm()) {
                Some(it) if it.address == address.0 => (Kind::DoubleFree, Some(it), Vec::new()),
                _ => (Kind::InvalidFree, None, Vec::new()),
            },
        };
        SINK.report(Finding {
            launches,
            address: Some(address.0),
            allocations: Vec::from_iter(subject),
            call: call.clone(),
            ..Finding::new(kind)
        });
    }

    /// The launches of the first queued command that uses it, if any does.
    fn users_of(&self, allocation: &Allocation) -> Option<Vec<Culprit>> {
        let (id, claims) = (id_of(allocation), self.claims.lock());
        let claimed = claims.values().find(|it| it.allocations.contains(&id))?;
        Some(claimed.launches.clone())
    }

    pub fn claim(&self, work: &Work) -> Claim {
        let (id, mut claimed) = (new_id(), Claimed::default());
        claimed.add(work);
        self.claims.lock().insert(id, claimed);
        let claims = self.claims.clone();
        Claim { id, claims }
    }

    /// Work that notes a map when it takes effect, which an enqueue's order does not tell.
    pub fn on_map(&self, allocation: &Arc<Allocation>, range: Range<usize>, writes: bool) -> Work {
        on_maps(allocation, move |it| it.host_maps().add(range, writes))
    }

    pub fn on_unmap(&self, allocation: &Arc<Allocation>, offset: usize) -> Work {
        on_maps(allocation, move |it| it.host_maps().remove(offset))
    }
}

fn on_maps(
    allocation: &Arc<Allocation>,
    change: impl FnOnce(&Allocation) + Send + 'static,
) -> Work {
    let allocation = allocation.clone();
    // A mirror's maps are already noted, at the enqueue.
    match allocation.is_mirrored() {
        true => Work::Nothing,
        false => Work::Call(Box::new(move || change(&allocation))),
    }
}

impl Claimed {
    fn add(&mut self, work: &Work) {
        match work {
            Work::Launch(launch) => {
                let is_the_programs = launch.notes.as_ref().is_some_and(|it| !it.is_the_drivers);
                (self.launches).extend(is_the_programs.then(|| culprit_of(launch)));
                (self.allocations).extend(declared_by(launch).map(|(held, _)| id_of(held)));
            }
            Work::HostTransfer(transfer) => {
                let memory = transfer.places().filter_map(|place| place.memory());
                (self.allocations).extend(memory.map(|memory| id_of(&memory.allocation)));
            }
            Work::Steps(steps) => steps.iter().for_each(|step| self.add(step)),
            Work::Nothing | Work::Call(_) => {}
        }
    }
}

pub(super) fn check_canary(allocation: &Allocation, launches: Vec<Culprit>, call: &Stack) {
    if let Some(damage) = canary::inspect(allocation) {
        SINK.report(Finding {
            launches,
            address: Some(damage.first_address),
            access: Some(Access::Write),
            changed_bytes: Some(damage.changed_bytes),
            allocations: vec![subject_of(allocation)],
            call: call.clone(),
            ..Finding::new(Kind::Overrun)
        });
    }
}
