//! What only a real kernel does, tried through the driver. `tests/vm/linux.rs` runs each of these in a
//! process of its own in the guest, once for each back end.

#[path = "../../common/mod.rs"]
mod common;
#[macro_use]
#[path = "../../opencl/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "these tests use a part")]
mod support;

mod eviction;
mod faults;
mod host_pages;
mod lab;
mod time_outs;
