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

    /// Leaves out the driver and the ICD loader.
    pub(crate) fn sites(&self) -> Vec<Site> {
        let mut sites = modules::locate(self.0.as_deref().unwrap_or_default());
        sites.retain(|site| {
            let name = file_name(&site.module.path);
            !name.starts_with("librescl") && !name.starts_with("libOpenCL")
        });
        sites
    }
}

/// A program or a shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    /// Empty for code that is in no file.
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

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
