//! Gives a block's resources back, in the order and at the time that is safe.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, OnceLock};

use super::PerDevice;
use super::budget::{Charge, Residence};
use super::va::Reservation;
use crate::hw::BufferObject;
use crate::os::HostPages;
use crate::os::arena::Grant;
use crate::os::sync::Mutex;

const QUARANTINED_BLOCKS: usize = 8192;

/// What a block owns.
#[derive(Default)]
pub(super) struct Holdings {
    /// One for each GPU that has the block mapped.
    pub objects: PerDevice<Option<Box<dyn BufferObject>>>,
    pub pages: Option<HostPages>,
    /// The GPUs' copy, if that is in system memory and `pages` are a shadow copy.
    pub backing: Option<HostPages>,
    /// The CPU's mapping of its VRAM, once that has been asked for.
    pub aperture: OnceLock<Option<HostPages>>,
    /// Present if its GPU addresses are not those of its pages.
    pub addresses: Option<Reservation>,
    /// Keeps imported pages accessible, if they are the view of another block.
    pub _grant: Option<Grant>,
    pub _charge: Option<Charge>,
    pub _residence: Option<Residence>,
}

impl Holdings {
    fn unmap(&mut self) {
        self.aperture.take();
        self.objects = PerDevice::default();
        self.backing = None;
    }
}

impl Drop for Holdings {
    /// No address may be handed out again while a GPU still has it mapped.
    fn drop(&mut self) {
        self.unmap();
    }
}

pub(super) struct Reclaimer {
    /// The addresses of freed blocks, if they are held back so that a stale pointer faults.
    quarantine: Option<Mutex<VecDeque<Holdings>>>,
    deferred: Mutex<Deferred>,
}

#[derive(Default)]
struct Deferred {
    /// How many [`FreesDeferred`] there are.
    guards: usize,
    blocks: Vec<Holdings>,
}

impl Reclaimer {
    pub fn new(quarantines: bool) -> Arc<Self> {
        Arc::new(Self {
            quarantine: quarantines.then(Mutex::default),
            deferred: Mutex::default(),
        })
    }

    pub fn reclaim(&self, mut holdings: Holdings) {
        let mut deferred = self.deferred.lock();
        if deferred.guards > 0 {
            return deferred.blocks.push(holdings);
        }
        // Under the lock, so that no guard is given out until the kernel has the request.
        holdings.unmap();
        drop(deferred);
        self.quarantine(holdings);
    }

    fn quarantine(&self, mut holdings: Holdings) {
        let Some(quarantine) = &self.quarantine else {
            return;
        };
        (holdings._charge, holdings._residence) = (None, None);
        if (holdings.pages.as_mut()).is_none_or(|pages| pages.vacate().is_ok()) {
            let mut held = quarantine.lock();
            if held.len() == QUARANTINED_BLOCKS {
                held.pop_front();
            }
            held.push_back(holdings);
        }
    }

    /// Makes a change to the page tables, if one may be made now. False if not, or if it fails.
    pub fn unless_deferring(&self, change: impl FnOnce() -> bool) -> bool {
        let deferred = self.deferred.lock();
        deferred.guards == 0 && change()
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.lock().blocks.is_empty()
    }

    pub fn defer(self: &Arc<Self>) -> FreesDeferred {
        self.deferred.lock().guards += 1;
        FreesDeferred(self.clone())
    }
}

/// While one of these lives, freed blocks stay mapped.
///
/// On the render node, unmapping waits for all running jobs, and every later mapping waits behind
/// it. If a kernel is waiting for the host meanwhile, and the host for work on new memory, neither
/// goes on. A batch that may wait for the host holds one of these for that reason.
pub struct FreesDeferred(Arc<Reclaimer>);

impl Drop for FreesDeferred {
    fn drop(&mut self) {
        let mut deferred = self.0.deferred.lock();
        deferred.guards -= 1;
        if deferred.guards == 0 {
            let blocks = mem::take(&mut deferred.blocks);
            drop(deferred);
            blocks.into_iter().for_each(|it| self.0.reclaim(it));
        }
    }
}
