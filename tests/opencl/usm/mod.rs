//! Unified shared memory, through Intel's extension and through Khronos's.

mod indirect;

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
