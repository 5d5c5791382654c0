//! Other projects' programs and test suites, unmodified, from Debian's packages.
//!
//! `make conformance` sets RESCL_TEST_ALL, which turns each sample into the whole.

#[path = "../common/mod.rs"]
mod common;

mod applications;
mod piglit;

use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Outcome, built};

fn runs_all() -> bool {
    std::env::var_os("RESCL_TEST_ALL").is_some()
}

fn work_directory() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).into()
}

/// `program` on the simulator, with an hour to live.
fn simulated(program: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--verbose", "1h"]).arg(built("rescl"));
    command.args(["run", "--sim", "gfx1100", "--", program]);
    command.env("XDG_CACHE_HOME", work_directory().join("cache")).env_remove("RESCL_LOG");
    command
}

/// The outcome of a run that succeeded with no complaint from driver or simulator.
#[track_caller]
fn run_cleanly(command: &mut Command) -> Outcome {
    let outcome = Outcome::of(command).succeeded();
    assert!(!has_complaint(&outcome.stderr), "{}", outcome.stderr);
    outcome
}

fn has_complaint(stderr: &str) -> bool {
    ["rescl-sim:", "rescl: error", "panicked"].iter().any(|mark| stderr.contains(mark))
}
