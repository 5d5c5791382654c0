//! RESCL_CHECK's state for a context, and its checks of frees.

use std::sync::{Arc, Once};

use super::allocation_info::subject_of;
use super::allocation_log::AllocationLog;
use super::canary;
use super::host_access::HostWatch;
use super::in_use::InUse;
use super::kernel::KernelChecks;
use super::output::SINK;
use super::visibility::Visibility;
use crate::hw::{Gpu, GpuAddress};
use crate::mm::{Allocation, MemoryKind, PerDevice};
use crate::os::sync::Mutex;
use crate::trace::finding::{Access, Culprit, Kind, Subject};
use crate::trace::{Finding, Stack};

/// Enough to come near Linux's default of 65,530 mappings.
const MANY_ALLOCATIONS: usize = 10_000;

/// A call that frees memory by its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Free {
    Svm,
    Usm,
    BlockingUsm,
}

impl Free {
    pub fn takes(self, allocation: &Allocation) -> bool {
        self == Self::Svm || allocation.kind().is_some_and(MemoryKind::is_usm)
    }

    fn usm_function(self) -> Option<&'static str> {
        match self {
            Self::Svm => None,
            Self::Usm => Some("clMemFreeINTEL"),
            Self::BlockingUsm => Some("clMemBlockingFreeINTEL"),
        }
    }
}

pub struct Checker {
    pub allocations: Mutex<AllocationLog>,
    pub visibility: PerDevice<Mutex<Visibility>>,
    pub in_use: InUse,
    pub host: HostWatch,
    pub kernels: KernelChecks,
}

impl Checker {
    pub fn new(gpus: &PerDevice<&'static Gpu>) -> Self {
        Self {
            allocations: Mutex::default(),
            visibility: gpus.map(|_| Mutex::default()),
            in_use: InUse::default(),
            host: HostWatch::default(),
            kernels: KernelChecks::new(gpus),
        }
    }

    pub fn allocated(&self, allocation: &Arc<Allocation>) {
        allocation.fill_as_unwritten();
        canary::paint(allocation);
        self.host.allocated(allocation);
        self.allocations.lock().add(allocation);
        self.kernels.allocated(allocation);
        (self.visibility.iter()).for_each(|device| device.lock().add(allocation));
    }

    /// Says so if the check itself may be the cause.
    pub fn allocation_failed(&self) {
        static TOLD: Once = Once::new();
        if self.allocations.lock().live_count() >= MANY_ALLOCATIONS {
            TOLD.call_once(|| {
                log::warn!(
                    "an allocation failed; under RESCL_CHECK each can take several of the process's \
                     mappings, so raise the sysctl vm.max_map_count"
                );
            });
        }
    }

    pub fn freed(&self, allocation: &Allocation, call: Stack) {
        // A buffer may be released under a running launch, whose own check will then tell more.
        if self.in_use.users_of(allocation).is_none() {
            check_canary(allocation, Vec::new(), &call);
        }
        self.host.freed(allocation, &call);
        self.kernels.forget(allocation);
        self.allocations.lock().remove(allocation);
    }

    pub fn freed_at(&self, address: u64) -> Option<Subject> {
        self.allocations.lock().freed_at(address).cloned()
    }

    /// `found` is the SVM allocation that the address is in, and the offset there.
    pub fn check_free(
        &self,
        address: GpuAddress,
        found: Option<&(Arc<Allocation>, usize)>,
        free: Free,
        call: &Stack,
    ) {
        let (kind, subject, launches) = match found {
            Some((allocation, 0)) if free.takes(allocation) => match self
                .in_use
                .users_of(allocation)
                .filter(|_| free != Free::BlockingUsm)
            {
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
            command: (free.usm_function().filter(|_| kind == Kind::InvalidFree)).map(Into::into),
            allocations: Vec::from_iter(subject),
            call: call.clone(),
            ..Finding::new(kind)
        });
    }
}

pub fn check_canary(allocation: &Allocation, launches: Vec<Culprit>, call: &Stack) {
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
