//! Running other projects' programs on the simulator.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{Outcome, built};

pub fn work_directory() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).into()
}

/// `program` on a simulated `gpu`, with an hour to live. `icd` names a driver other than rescl.
pub fn simulated(gpu: &str, icd: Option<&str>, program: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--verbose", "1h"]).arg(built("rescl"));
    command.args(["run", "--sim", gpu]).args(icd.map(|icd| format!("--icd={icd}")));
    command.args(["--", program]);
    command.env("XDG_CACHE_HOME", work_directory().join("cache")).env_remove("RESCL_LOG");
    command
}

/// The outcome of a run that succeeded with no complaint from driver or simulator.
#[track_caller]
pub fn run_cleanly(command: &mut Command) -> Outcome {
    let outcome = Outcome::of(command).succeeded();
    assert!(!has_complaint(&outcome.stderr), "{}", outcome.stderr);
    outcome
}

pub fn has_complaint(stderr: &str) -> bool {
    ["rescl-sim:", "rescl: error", "panicked"].iter().any(|mark| stderr.contains(mark))
}
