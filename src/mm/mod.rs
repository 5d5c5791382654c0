//! Memory management: one address space across a context's GPUs, and what must be resident.

mod address_space;
mod allocation;
mod host_pages;
mod pointer_set;
mod ranges;
mod registry;
mod residency;

pub use address_space::{AddressSpace, Coherence};
pub use allocation::Allocation;
pub use pointer_set::PointerSet;
pub use registry::Registry;
pub use residency::{Reason, ResidencySet};

/// Why memory could not be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the process has no room for {0} more bytes")]
    HostMemory(usize),
    #[error("the GPU address space has no free range of {0} bytes")]
    AddressSpace(u64),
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
