//! Starts guests, each with directories of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::common::built;

/// Holds the current directory `work`, the temporary directory `tmp` and the home directory.
pub struct Host(TempDir);

impl Host {
    pub fn new() -> Self {
        // Not in /tmp, which the guest covers with memory. A comma is special to QEMU.
        let host = Self(TempDir::with_prefix_in("vm, ", env!("CARGO_TARGET_TMPDIR")).unwrap());
        for name in ["work", "tmp", "home"] {
            fs::create_dir(host.path(name)).unwrap();
        }
        host
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// `rescl run --vm GPU`, to which the caller adds the rest.
    pub fn run(&self, gpu: &str) -> Command {
        self.run_with(&built("rescl"), gpu)
    }

    pub fn run_with(&self, rescl: &Path, gpu: &str) -> Command {
        let mut command = Command::new(rescl);
        command.args(["run", "--vm", gpu]).current_dir(self.path("work")).stdin(Stdio::null());
        command.env("TMPDIR", self.path("tmp")).env("HOME", self.path("home"));
        command.env_remove("XDG_CACHE_HOME");
        command
    }

    /// A shell script in a guest that has no GPU.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.run("none");
        command.args(["--", "sh", "-c", script]);
        command
    }

    /// A copy of the command in another build directory, which has a machine only if it is asked for.
    pub fn copy_of_rescl(&self, has_machine: bool) -> PathBuf {
        fs::create_dir(self.path("release")).unwrap();
        for name in ["rescl", "librescl.so"] {
            fs::hard_link(built(name), self.path("release").join(name)).unwrap();
        }
        if has_machine {
            std::os::unix::fs::symlink(built("../vm"), self.path("vm")).unwrap();
        }
        self.path("release/rescl")
    }

    /// The processes that run in the temporary directory: QEMU and the GPU.
    pub fn helpers(&self) -> Vec<i32> {
        let helper = |entry: fs::DirEntry| {
            let directory = fs::read_link(entry.path().join("cwd")).ok()?;
            entry
                .file_name()
                .to_str()?
                .parse()
                .ok()
                .filter(|_| directory.starts_with(self.path("tmp")))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(helper).collect()
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.helpers(), [0; 0]);
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0);
    }
}

/// Starts the command, and returns when the program has printed a line.
pub fn started(command: &mut Command) -> Child {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let length = BufReader::new(child.stdout.as_mut().unwrap()).skip_until(b'\n').unwrap();
    assert_ne!(length, 0, "{:?}", child.wait_with_output());
    child
}

pub fn signal(process: i32, signal: i32) {
    // SAFETY: it takes only values.
    assert_eq!(unsafe { libc::kill(process, signal) }, 0);
}
