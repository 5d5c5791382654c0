//! The guest's console, which QEMU appends to a file as the kernel prints.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::{about, qemu, tell};

/// How every log begins.
pub const HEADER: &str = "rescl-vm kernel log; amdgpu's parameters:";

/// What the kernel prints below the level of an error, though it matters as much.
const MARKS: [&str; 3] = ["WARNING:", "BUG:", "Oops"];
const LINES_TOLD: usize = 8;

/// Starts the file, and links it to where QEMU looks.
pub fn begin(log: &Path, directory: &Path, parameters: &[String]) -> Result<(), String> {
    fs::write(log, format!("{HEADER} {}\n", parameters.join(" "))).map_err(about(log))?;
    symlink(log, directory.join(qemu::LOG)).map_err(about(directory))
}

/// Tells the user of the first errors and warnings, and where the rest is.
pub fn report(log: &Path, has_failed: bool) {
    let text = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let mut troubles = text.lines().filter_map(trouble).peekable();
    if troubles.peek().is_none() && !has_failed {
        return;
    }
    for line in troubles.take(LINES_TOLD) {
        tell(&format!("the guest's kernel: {line}"));
    }
    tell(&format!("the kernel's log is {}", log.display()));
}

/// A line is `<PRIORITY>[TIME] TEXT`, and the priority's low three bits are the level.
fn trouble(line: &str) -> Option<&str> {
    const ERROR: u32 = 3;
    let (priority, rest) = line.strip_prefix('<')?.split_once('>')?;
    let (_, text) = rest.split_once("] ")?;
    let is_error = priority.parse::<u32>().ok()? & 7 <= ERROR;
    (is_error || MARKS.iter().any(|mark| text.contains(mark))).then_some(text)
}
