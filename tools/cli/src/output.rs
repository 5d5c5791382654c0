//! Writing messages and files without losing the exit status, or a file of the user's.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{self, Path, PathBuf};

/// How much of a file's start tells its kind.
const HEAD_BYTES: u64 = 1024;
/// A disk with less room than this counts as full.
const LEAST_ROOM: usize = 64 << 10;

/// As `eprintln!`, which panics when the reader has gone, as in `2>&1 | head`.
macro_rules! tell {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}
pub(crate) use tell;

/// A kind of file that the command writes.
pub struct Kind {
    /// Every such file begins with `start`, and has `mark` soon after.
    pub start: &'static str,
    pub mark: &'static str,
    /// It is written in one go, so a pipe or a device will do.
    pub may_stream: bool,
}

impl Kind {
    /// Changes nothing, and gives a path that holds in any directory. Only an empty file or an
    /// earlier output of this kind may be replaced: leave an option's FILE out, and the next
    /// word takes its place.
    pub fn check_place(&self, file: &Path) -> io::Result<PathBuf> {
        let file = path::absolute(file)?;
        match fs::metadata(&file) {
            Ok(status) if status.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(status) if status.is_file() => {
                let mut head = Vec::new();
                let earlier = File::options().read(true).write(true).open(&file)?;
                earlier.take(HEAD_BYTES).read_to_end(&mut head)?;
                let head = String::from_utf8_lossy(&head);
                if head.is_empty() || head.starts_with(self.start) && head.contains(self.mark) {
                    return file.canonicalize().or(Ok(file));
                }
                Err(io::Error::other(
                    "it holds something else, so it is not replaced",
                ))
            }
            Ok(_) if self.may_stream => Ok(file),
            Ok(_) => Err(io::Error::other("it cannot be a pipe or a device")),
            Err(error) if file.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(error),
            Err(error) => {
                let (directory, name) = file.parent().zip(file.file_name()).ok_or(error)?;
                tempfile::tempfile_in(directory)?;
                Ok(directory.canonicalize()?.join(name))
            }
        }
    }
}

/// On a full disk a child's writes vanish, which looks as if it had nothing to say.
pub fn check_room(directory: &Path) -> io::Result<()> {
    tempfile::tempfile_in(directory)
        .and_then(|mut probe| probe.write_all(&[1; LEAST_ROOM]))
        .map_err(|error| {
            io::Error::other(format!("cannot write in {}: {error}", directory.display()))
        })
}

/// Prints a command's result.
pub fn print(text: &str) -> Result<(), String> {
    let mut out = io::stdout();
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    delivered("output", written).map(drop)
}

/// A reader that has seen enough, such as `head`, is no error, and gives `None`.
pub fn delivered<T>(what: &str, written: io::Result<T>) -> Result<Option<T>, String> {
    match written {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(None),
        Err(error) => Err(format!("cannot write the {what}: {error}")),
    }
}
