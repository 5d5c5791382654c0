//! Long and hostile use of the driver. `make soak` runs it all, and `make test` a slice.

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
#[path = "../opencl/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "these tests use a part")]
mod support;

mod callbacks;
mod census;
mod endurance;
mod example_sweep;
mod fuzzing;
mod host_pointers;
mod losses;
mod processes;
mod sequences;
mod threads;
mod trial;

/// How much of something to do: `slice` in CI, and `all` under RESCL_TEST_ALL.
fn amount<T>(slice: T, all: T) -> T {
    if common::runs_all() { all } else { slice }
}
