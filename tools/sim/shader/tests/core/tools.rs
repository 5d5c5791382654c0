//! The LLVM tools that the tests need.

use std::path::Path;
use std::process::{Command, Output};

/// Runs a command line, split at spaces, in `directory`.
pub fn attempt(directory: &Path, line: &str) -> Output {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap();
    Command::new(program)
        .args(words)
        .current_dir(directory)
        .output()
        .unwrap_or_else(|error| {
            panic!("{program}: {error}; install clang-19, lld-19, llvm-19 and rocm-device-libs")
        })
}

/// Returns the output of a command that must succeed.
pub fn run(directory: &Path, line: &str) -> String {
    let output = attempt(directory, line);
    assert!(
        output.status.success(),
        "{line}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn wave_feature(lanes: usize) -> String {
    format!("+wavefrontsize{lanes}")
}

/// Assembles `source` for gfx1100 into `code.o` in a new directory.
pub fn assemble(source: &str, lanes: usize) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("code.s"), source).unwrap();
    let target = format!(
        "-triple=amdgcn-amd-amdhsa -mcpu=gfx1100 -mattr={}",
        wave_feature(lanes)
    );
    run(
        directory.path(),
        &format!("llvm-mc-19 {target} -filetype=obj code.s -o code.o"),
    );
    directory
}
