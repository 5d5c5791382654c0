//! Unified shared memory, through Intel's extension and through Khronos's.

mod calls;
mod frees;
mod indirect;
mod khronos;
mod placement;
mod several_gpus;

use crate::support::UsmKind::{Device, Host, Shared};
use crate::support::*;

/// Adds one to the word that each entry of the table points to.
const BUMP: &str = "kernel void k(global uint *global *table) { *table[get_global_id(0)] += 1; }";

/// Runs the body on the render node, under KFD without XNACK, and under KFD with it.
macro_rules! on_each_back_end {
    ($body:ident) => {
        on_machines!($body {
            render_node: Machine::plain().on_render_node(),
            kfd: Machine::new("gfx1100").on_kfd(),
            xnack: Machine::with_defaults("gfx90a"),
        });
    };
}
use on_each_back_end;

/// Small allocations of each kind that hold 41, and device USM with a pointer to each.
fn targets_and_table(gpu: &Gpu) -> ([Usm; 3], Usm) {
    let targets = UsmKind::ALL.map(|kind| gpu.usm_of(kind, &[41_u32]));
    let table = gpu.usm_of(Device, &targets.each_ref().map(Usm::ptr));
    (targets, table)
}

fn first_words(queue: &Queue, targets: &[Usm]) -> Vec<u32> {
    targets.iter().map(|it| queue.read_usm(it)[0]).collect()
}
