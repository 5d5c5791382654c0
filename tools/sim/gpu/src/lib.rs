//! The simulated GPU without a kernel driver. The preloaded simulator puts its model of amdgpu over
//! it, and the virtual machine's PCI device puts the real one.
//!
//! `engines` run packets against a [`engines::pm4::Submission`], which is all that they know of memory
//! and of the world outside, and start shaders on the shader core, a crate of its own. `hazards` judges
//! whether real hardware would have given the same results, and `clock` supplies real or simulated time.
//! On request, `cost` models how long the work would take on hardware.

pub mod clock;
pub mod cost;
pub mod engines;
pub mod hazards;
pub mod inside;
pub mod journal;
pub mod stats;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has already been reported and has failed its own call; it need not fail all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
