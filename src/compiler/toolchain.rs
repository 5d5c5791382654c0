//! The programs and libraries that build a kernel.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The device libraries, each before those that it calls.
pub(super) const LIBRARY_FILES: [&str; 3] = ["opencl.bc", "ocml.bc", "ockl.bc"];

/// A release of LLVM: major, minor and patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Finds the number after `clang version`, which clang prints and also writes into bitcode.
    pub(super) fn in_text(text: &[u8]) -> Option<Self> {
        const MARK: &[u8] = b"clang version ";
        let rest = &text[memchr::memmem::find(text, MARK)? + MARK.len()..];
        let mut numbers = rest.split(|byte| !byte.is_ascii_digit());
        let mut next = || str::from_utf8(numbers.next()?).ok()?.parse().ok();
        Some(Self(next()?, next()?, next()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clang {
    pub path: PathBuf,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolchain {
    /// Turns OpenCL C into IR. It must name built-in functions as the libraries do.
    pub front_end: Clang,
    /// Optimises the IR and generates code. It may be newer than the front end.
    pub back_end: Clang,
    pub lld: PathBuf,
    /// The directory of the device libraries.
    pub libraries: PathBuf,
    /// How the back end's IR names the target and its data layout, if it is not the front end.
    pub(super) target_lines: Option<Vec<String>>,
    /// Those that the three programs are made of. They are listed once, and looked at for each build.
    pub(super) program_files: Vec<PathBuf>,
}

impl Hash for Toolchain {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Identity::of_files(self.program_files.iter().cloned()).hash(state);
        Identity::of_libraries(&self.libraries).hash(state);
    }
}

/// The paths, inodes, sizes and times of some files, so that an upgrade changes it.
#[derive(PartialEq)]
pub(super) struct Identity(Vec<(PathBuf, Option<[i64; 6]>)>);

/// Without the inodes, so that a guest which sees the same files under other numbers shares the cache.
impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for (path, numbers) in &self.0 {
            (path, numbers.map(|[_inode, rest @ ..]| rest)).hash(state);
        }
    }
}

/// Most of a packaged clang is in libraries beside it, which can be upgraded apart from it.
pub(super) fn files_of(program: &Path) -> Vec<PathBuf> {
    let real = program.canonicalize().unwrap_or_default();
    let prefix = real.ancestors().nth(2).into_iter();
    let directories = prefix.flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
    let entries = directories.flat_map(std::fs::read_dir).flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            (name.starts_with("libLLVM") || name.starts_with("libclang-cpp"))
                && name.contains(".so")
        })
        .map(|entry| entry.path())
        .collect();
    files.sort();
    files.push(program.into());
    files
}

impl Identity {
    pub fn of_program(program: &Path) -> Self {
        Self::of_files(files_of(program))
    }

    pub fn of_libraries(directory: &Path) -> Self {
        Self::of_files(LIBRARY_FILES.map(|name| directory.join(name)))
    }

    pub fn has_changed(&self) -> bool {
        *self != Self::of_files(self.0.iter().map(|(file, _)| file.clone()))
    }

    fn of_files(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let describe = |file: PathBuf| {
            let numbers = file.metadata().ok().map(|m| {
                let (inode, size) = (m.ino() as i64, m.size() as i64);
                [
                    inode,
                    size,
                    m.mtime(),
                    m.mtime_nsec(),
                    m.ctime(),
                    m.ctime_nsec(),
                ]
            });
            (file, numbers)
        };
        Self(files.into_iter().map(describe).collect())
    }
}
