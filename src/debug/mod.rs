//! The residency debugger. It sees a context only through [`crate::sched::Observer`].
//!
//! Every context explains a fault, which `diagnosis` does. Under RESCL_CHECK a `checker` also looks
//! for mistakes that need not fault, and under RESCL_TRACE a `tracer` records what happens.
//! docs/using/debugging.md is the manual.

mod allocation_info;
mod allocation_log;
mod calls;
mod canary;
mod checker;
mod debugger;
mod diagnosis;
mod ending;
mod functions;
mod host_access;
mod in_use;
mod kernel;
mod launch_checks;
mod leaks;
mod notes;
mod order;
mod output;
mod tracer;
mod visibility;

pub use debugger::observer_for;
pub use ending::start;
