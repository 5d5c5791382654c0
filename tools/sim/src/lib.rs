//! A simulated amdgpu kernel driver and GPU, preloaded into a process. See docs/simulator/usage.md.
//!
//! Calls travel one way. `shim` takes over libc's functions and hands those that concern a GPU to
//! `kernel`, which is Linux's amdgpu driver. That gives work to the GPU's `engines`, which are in the
//! crate `rescl-sim-gpu`.

mod kernel;
mod shim;

use rescl_sim_gpu::{clock, cost, engines, hazards, inside, journal, lock, stats};
