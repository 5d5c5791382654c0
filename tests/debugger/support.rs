//! Running the command, and building C programs for it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{Outcome, built};

/// A directory of one test's own, with a space in its name as users' have.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::with_prefix_in("a b", env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `rescl`, run in this directory.
    pub fn rescl(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(built("rescl"));
        command.args(arguments).current_dir(self.0.path()).env_remove("RESCL_LOG");
        command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        command
    }

    /// What `rescl trace` prints when it succeeds.
    #[track_caller]
    pub fn trace(&self, arguments: &[&str]) -> String {
        Outcome::of(self.rescl(&["trace"]).args(arguments)).succeeded().stdout
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(name)).unwrap()).unwrap()
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
