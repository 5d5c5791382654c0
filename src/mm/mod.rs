//! Memory management: one address space across a context's GPUs, and what must be resident.
//!
//! A [`Block`] is what the kernel knows and a submission lists. An [`Allocation`] is what the
//! application knows: a block, or a slot in one.

mod address_space;
mod allocation;
mod block;
mod dossier;
mod host_maps;
mod import;
mod pointer_set;
mod process_memory;
mod ranges;
mod registry;
mod residency;
mod slab;
mod svm_heap;

pub use address_space::{AddressSpace, Purpose, Request, VideoBudget};
pub use allocation::Allocation;
pub use block::{Backing, Block};
pub use dossier::Dossier;
pub use host_maps::MapId;
pub use pointer_set::{Members, PointerSet};
pub use process_memory::{Protection, is_mapped, protection_of};
pub use residency::{Reason, ResidencyList};
pub use slab::BufferHeap;
pub use svm_heap::SvmHeap;

/// Why memory could not be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the process has no room for {0} more bytes")]
    HostMemory(usize),
    #[error("the GPU address space has no free range of {0} bytes")]
    AddressSpace(u64),
    #[error("part of the host memory is unmapped or inaccessible")]
    Unreadable,
    #[error("the host memory is read-only")]
    ReadOnly,
    #[error(transparent)]
    Kernel(#[from] crate::hw::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Settings for property tests: the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Default::default()
    }
}
