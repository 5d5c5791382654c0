//! Snapshots of a guest that has loaded amdgpu, one for each set of the module's parameters.
//!
//! Loading takes half a minute under emulation, because ftrace searches all the module's symbols
//! for each of its functions.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{ChildStdin, ChildStdout};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::home::{self, Home};
use crate::watch::{Stop, Watch};
use crate::{about, kernel_log, qemu, tell};

const KEPT: usize = 8;
/// The link through which QEMU writes a snapshot.
const PART: &str = "part";

/// Links the snapshot into the run's directory, after making it if there is none.
pub fn provide(
    watch: &Watch,
    home: &Home,
    directory: &Path,
    parameters: &[String],
) -> Result<(), Stop> {
    let folder = home.folder("snapshots")?;
    let key = BuildHasherDefault::<DefaultHasher>::new()
        .hash_one((qemu::RAM, qemu::arguments(parameters)));
    let snapshot = folder.join(format!("{key:016x}"));
    if !snapshot.exists() {
        let lock = File::open(&folder).map_err(about(&folder))?;
        let _lock = watch.wait(&mut [], |_| false, move || lock.lock().map(|()| lock))?;
        if !snapshot.exists() {
            tell("booting Linux, which takes about a minute once for each set of parameters");
            let part = tempfile::NamedTempFile::new_in(&folder).map_err(about(&folder))?;
            symlink(part.path(), directory.join(PART)).map_err(about(directory))?;
            make(watch, home, directory, parameters)?;
            (part.persist(&snapshot).map_err(io::Error::from)).map_err(about(&snapshot))?;
            home::keep_newest(&folder, KEPT);
        }
    }
    // Those that are in use are kept.
    let _ = File::open(&snapshot).and_then(|file| file.set_modified(SystemTime::now()));
    Ok(symlink(&snapshot, directory.join(qemu::SNAPSHOT)).map_err(about(directory))?)
}

fn make(watch: &Watch, home: &Home, directory: &Path, parameters: &[String]) -> Result<(), Stop> {
    let log = home.new_log()?;
    kernel_log::begin(&log, directory, parameters)?;
    let mut qemu = qemu::boot(directory, parameters)?;
    let (commands, replies) = qemu.take_pipes();
    let saved = watch.wait(&mut [qemu], |_| false, || save(commands, replies));
    kernel_log::report(&log, saved.is_err());
    saved?;
    Ok(fs::remove_file(directory.join(qemu::LOG)).map_err(about(directory))?)
}

fn save(mut commands: ChildStdin, replies: ChildStdout) -> io::Result<ChildStdin> {
    writeln!(commands, "{}", json!({ "execute": "qmp_capabilities" }))?;
    for line in BufReader::new(replies).lines() {
        let reply: Value = serde_json::from_str(&line?)?;
        let (event, data) = (&reply["event"], &reply["data"]);
        if event == "VSERPORT_CHANGE" && data["open"] == true {
            // The default limit on the bandwidth is meant for a network.
            for (command, arguments) in [
                (
                    "migrate-set-parameters",
                    json!({ "max-bandwidth": 1u64 << 40 }),
                ),
                ("migrate", json!({ "uri": format!("file:{PART}") })),
            ] {
                writeln!(
                    commands,
                    "{}",
                    json!({ "execute": command, "arguments": arguments })
                )?;
            }
        } else if event == "MIGRATION" && data["status"] == "completed" {
            return Ok(commands);
        } else if data["status"] == "failed" || reply.get("error").is_some() {
            return Err(io::Error::other(format!("cannot save a snapshot: {reply}")));
        }
    }
    Err(ErrorKind::UnexpectedEof.into())
}
