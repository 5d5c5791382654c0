//! The parts of a call stack, and how they are shown.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::trace::text::Plain;

const MOST_SHOWN: usize = 8;
const SYCL_HEADERS: &str = "/include/sycl/";
/// The `module` of a script's frames.
pub(super) const PYTHON: &str = "python";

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
    #[serde(with = "crate::trace::hex")]
    pub offset: u64,
}

impl Frame {
    pub fn is_in_c_library(&self) -> bool {
        file_name(&self.module).starts_with("libc.so")
    }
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

/// The index of the first frame that is not in a system header or a library of Python's, or else 0.
pub fn first_own(frames: &[Frame]) -> usize {
    let has_script = has_script(frames);
    let is_installed = |frame: &Frame| frame.file.as_deref().is_some_and(is_pythons);
    let is_own = |(index, frame): (usize, &Frame)| match frame.file.as_deref() {
        // It is a script given with `-c`, or else code that a package has generated.
        Some("<string>") => !frames[index..].iter().any(is_installed),
        // Other generated code has a name like `<frozen os>`, and the user's one like `<stdin>`.
        Some(file) if frame.module == PYTHON => {
            !(is_pythons(file) || file.starts_with('<') && file.contains(' '))
        }
        Some(file) => !is_system_header(file),
        None => !has_script,
    };
    frames.iter().enumerate().position(is_own).unwrap_or(0)
}

/// Whether a source file is the system's, or belongs to a compiler's C++ or SYCL library anywhere.
pub fn is_system_header(path: &str) -> bool {
    let libraries = ["/include/c++/", "/include/oneapi/", SYCL_HEADERS];
    (path.starts_with("/usr/") && path.contains("/include/"))
        || libraries.iter().any(|it| path.contains(it))
}

fn has_script(frames: &[Frame]) -> bool {
    frames.last().is_some_and(|frame| frame.module == PYTHON)
}

/// Whether the file is part of Python, or of an installed package.
pub(super) fn is_pythons(path: &str) -> bool {
    [
        "/site-packages/",
        "/dist-packages/",
        "/lib/python3",
        "/lib64/python3",
    ]
    .iter()
    .any(|it| path.contains(it))
}

/// The lines that tell a stack in short. C++'s containers and Python's packages must not crowd out
/// the program's own call.
pub fn abridge(frames: &[Frame]) -> Vec<String> {
    let is_sycls = |frame: &Frame| {
        frame
            .file
            .as_ref()
            .is_some_and(|it| it.contains(SYCL_HEADERS))
    };
    let (hidden, place) = match first_own(frames) {
        own if has_script(frames) => (own, "libraries"),
        // Their names fill a screen.
        own if frames[..own].iter().any(is_sycls) => (own, "SYCL's headers"),
        own if frames.len() > MOST_SHOWN => (own.saturating_sub(1), "system headers"),
        _ => (0, ""),
    };
    let mut lines = Vec::from_iter((hidden > 0).then(|| format!("... {hidden} in {place}")));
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

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
