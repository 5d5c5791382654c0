//! Hands the address space of a context that has gone to the next context of the same GPU, with its
//! spare blocks and its idle hardware queues. No two live contexts ever share one.

use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::address_space::AddressSpace;
use super::cache::{Cache, Limits};
use super::{Budget, DeviceIndex, shadow};
use crate::os::PerProcess;

static VACANCY: PerProcess<Vacancy> = PerProcess::new();

struct Vacancy {
    space: Arc<Cache<AddressSpace>>,
    /// Most programs have one context, and its release should free everything at once.
    has_seen_a_release: AtomicBool,
}

impl Default for Vacancy {
    fn default() -> Self {
        Self {
            space: Cache::new(Limits {
                items: 1,
                bytes: 0,
                lifetime: Duration::from_millis(100),
            }),
            has_seen_a_release: AtomicBool::new(false),
        }
    }
}

/// One context's hold on an address space.
pub(super) struct Tenancy(Option<AddressSpace>);

impl Tenancy {
    pub fn new(space: AddressSpace) -> Self {
        Self(Some(space))
    }

    /// For a context of the GPUs that have these budgets. A vacant space that does not suit is
    /// closed, since it may hold KFD's primary context.
    pub fn of_vacant(budgets: &[&Budget]) -> Option<Self> {
        let space = VACANCY.get().space.take(|_| true)?;
        let is_same_gpu = matches!(budgets, [only] if ptr::eq(*only, space.budget));
        (is_same_gpu && space.vms[DeviceIndex::FIRST].is_reusable()).then(|| Self::new(space))
    }
}

impl Deref for Tenancy {
    type Target = AddressSpace;

    fn deref(&self) -> &AddressSpace {
        self.0.as_ref().expect("only a drop takes it")
    }
}

impl DerefMut for Tenancy {
    fn deref_mut(&mut self) -> &mut AddressSpace {
        self.0.as_mut().expect("only a drop takes it")
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        shadow::forget_freed();
        for fault in self.vms.iter().filter_map(|vm| vm.unreported_fault()) {
            log::error!("a command of this context ended as CL_COMPLETE, but had a {fault}");
        }
        let vacancy = VACANCY.get();
        if let Some(space) = self.0.take().filter(|it| it.vms.len() == 1 && !it.isolates)
            && vacancy.has_seen_a_release.swap(true, Ordering::Relaxed)
        {
            vacancy.space.put(space, 0);
        }
    }
}
