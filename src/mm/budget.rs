//! How much of a GPU's memory the process has taken, over all of its contexts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;

use super::cache;
use crate::hw::Gpu;
use crate::os;

pub struct Budget {
    /// The render node would grant more, and then move memory in and out for every submission.
    pub(super) vram: Account,
    pub(super) system: Account,
}

impl Budget {
    pub fn of(gpu: &Gpu) -> Self {
        Self::new(
            gpu.vram_bytes - drivers_share(gpu.vram_bytes),
            gpu.system_memory_bytes,
        )
    }

    /// What the application's memory may take of VRAM.
    pub fn vram_bytes(&self) -> u64 {
        self.vram.limit
    }

    pub(super) const fn new(vram_bytes: u64, system_bytes: u64) -> Self {
        Self {
            vram: Account::new(vram_bytes),
            system: Account::new(system_bytes),
        }
    }
}

/// What a heap of this size keeps for scratch, code and the driver's other memory.
pub(super) fn drivers_share(heap_bytes: u64) -> u64 {
    (heap_bytes / 8).min(512 << 20)
}

pub(super) struct Account {
    pub limit: u64,
    taken: AtomicU64,
}

impl Account {
    const fn new(limit: u64) -> Self {
        let taken = AtomicU64::new(0);
        Self { limit, taken }
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.taken.load(Ordering::Relaxed).saturating_add(bytes) <= self.limit
    }

    /// The same, once all that is only kept for reuse has made way.
    pub fn make_room_for(&self, bytes: u64) -> bool {
        self.has_room_for(bytes) || cache::empty_all() && self.has_room_for(bytes)
    }

    /// Takes the bytes even past the limit.
    pub fn charge(&'static self, bytes: u64) -> Charge {
        self.taken.fetch_add(bytes, Ordering::Relaxed);
        Charge(self, bytes)
    }

    /// Fails as the kernel does when it has no memory.
    pub fn share(&'static self, bytes: usize) -> os::Result<Charge> {
        let (bytes, request, errno) = (bytes as u64, "taking a share of VRAM", Errno::ENOMEM);
        let add = |taken: u64| taken.checked_add(bytes).filter(|&sum| sum <= self.limit);
        let updated = (self.taken).fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        updated
            .map(|_| Charge(self, bytes))
            .map_err(|_| os::Error { request, errno })
    }
}

/// Bytes that count as taken until this is dropped.
pub(super) struct Charge(&'static Account, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// The system memory of one address space that is resident in every submission.
#[derive(Default)]
pub(super) struct AlwaysResident(Arc<AtomicU64>);

/// Bytes that count as such until this is dropped.
pub(super) struct Residence(Arc<AtomicU64>, u64);

impl AlwaysResident {
    pub fn add(&self, bytes: u64) -> Residence {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Residence(self.0.clone(), bytes)
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Residence {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
