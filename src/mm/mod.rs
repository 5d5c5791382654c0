//! Memory management: one address space across a context's GPUs, and what must be resident in it.
//!
//! There are three sizes of things. A [`Block`] is what the kernel knows and a submission lists,
//! with a buffer object on each GPU and the host's view of it. An [`Allocation`] is a block, or a
//! slot in one, and stands for an SVM allocation or for a buffer's storage. A [`Region`] is the
//! part of an allocation that a buffer or a sub-buffer names. Whoever holds any of them keeps the
//! memory mapped and its address taken, which is all that makes freeing memory in use safe.
//!
//! [`MemoryManager`] is the way in. `placement` decides where memory lives and does nothing else,
//! and `coherence` knows which copy is valid where there are two. docs/developing/memory.md has
//! the whole picture.

mod address_space;
mod addressed;
mod allocation;
mod block;
mod budget;
mod cache;
mod coherence;
mod device;
mod error;
mod foreign;
mod import;
mod indirect;
mod isolation;
mod kind;
mod manager;
mod membership;
mod movable;
mod pin;
mod placement;
mod pointer_set;
mod pool;
mod reclaim;
mod region;
mod registry;
mod relocation;
mod residency;
mod shadow;
mod slab;
mod spare;
mod svm_heap;
mod tenancy;
#[cfg(test)]
mod tests;
mod va;
mod version;

pub use address_space::Request;
pub use allocation::Allocation;
pub use block::{Block, Validity};
pub use budget::Budget;
pub use coherence::{ClosedMap, MapCounts};
pub use device::{DeviceIndex, PerDevice};
pub use error::{Error, Result};
pub use indirect::UsmHold;
#[allow(unused_imports)]
pub use isolation::{UNWRITTEN, unwritten_bytes_at};
pub use kind::{MemoryKind, UsmKinds, UsmScope};
pub use manager::MemoryManager;
pub use placement::{DriverMemory, Heap, History, LARGE};
pub use pointer_set::{PointerSet, SetSnapshot};
pub use reclaim::FreesDeferred;
pub use region::{MemoryRef, Region};
pub use relocation::{Copies, Relocation};
pub use residency::{Reason, ResidencyList};
