//! Host call stacks. Capturing one only collects return addresses; finding their modules and
//! names waits until someone will read them.

mod modules;
mod symbols;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::Plain;
pub use symbols::symbolise;

/// Room for the driver's own frames, which are dropped later, and some forty of the program's.
const DEPTH: usize = 56;
const MOST_SHOWN: usize = 8;

/// Return addresses in this process, innermost first. The default is empty and costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack(Option<Arc<[usize]>>);

impl Stack {
    pub fn capture() -> Self {
        let mut addresses = [std::ptr::null_mut(); DEPTH];
        // SAFETY: the array has room for DEPTH addresses.
        let depth = unsafe { libc::backtrace(addresses.as_mut_ptr(), DEPTH as i32) };
        let captured = addresses.iter().take(depth as usize);
        Self(Some(captured.map(|address| address.addr()).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn sites(&self) -> Vec<Site> {
        of_the_program(modules::locate(self.0.as_deref().unwrap_or_default()))
    }
}

/// Leaves out the driver, the ICD loader, and a sanitizer's wrapper of `backtrace`.
fn of_the_program(mut sites: Vec<Site>) -> Vec<Site> {
    let is_in = |site: &Site, library| file_name(&site.module.path).starts_with(library);
    let wrappers = sites.iter().position(|site| is_in(site, "librescl"));
    sites.drain(..wrappers.unwrap_or(0));
    sites.retain(|site| !is_in(site, "librescl") && !is_in(site, "libOpenCL"));
    sites
}

/// A program or a shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    /// Empty for code that is in no file. A byte that is not UTF-8 is written as `\xe9`.
    pub path: String,
    /// Tells whether the file at that path is still the same build.
    pub identity: String,
}

/// A return address, in the terms of its module's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub module: Module,
    pub offset: u64,
}

/// One call. An inlined call is a frame of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: String,
    #[serde(with = "crate::finding::hex")]
    pub offset: u64,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(function) = &self.function {
            write!(f, "{} ", Plain(function))?;
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "at {}:{line}", Plain(file)),
            _ if self.module.is_empty() => write!(f, "at {:#x}", self.offset),
            _ => write!(
                f,
                "in {}+{:#x}",
                Plain(file_name(&self.module)),
                self.offset
            ),
        }
    }
}

/// The index of the first frame that is not in a system header, or else 0.
pub fn first_own(frames: &[Frame]) -> usize {
    let is_system = |file: &String| file.starts_with("/usr/") && file.contains("/include/");
    let own = frames
        .iter()
        .position(|frame| !frame.file.as_ref().is_some_and(is_system));
    own.unwrap_or(0)
}

/// The lines that tell a stack in short. C++'s containers must not crowd out the program's own call.
pub fn abridge(frames: &[Frame]) -> Vec<String> {
    let hidden = match frames.len() > MOST_SHOWN {
        true => first_own(frames).saturating_sub(1),
        false => 0,
    };
    let mut lines = Vec::new();
    if hidden > 0 {
        lines.push(format!("... {hidden} in system headers"));
    }
    lines.extend(
        frames[hidden..]
            .iter()
            .take(MOST_SHOWN)
            .map(Frame::to_string),
    );
    if let left @ 1.. = frames.len().saturating_sub(hidden + MOST_SHOWN) {
        lines.push(format!("... and {left} more"));
    }
    lines
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_begins_at_the_programs_call() {
        let site = |path: &str| Site {
            module: Module {
                path: path.into(),
                identity: String::new(),
            },
            offset: 0,
        };
        let stack = [
            "/l/libasan.so.8",
            "/l/librescl.so",
            "/l/libOpenCL.so.1",
            "/a",
            "/l/libc.so.6",
        ];
        assert_eq!(
            of_the_program(stack.map(site).into()),
            ["/a", "/l/libc.so.6"].map(site)
        );
    }
}
