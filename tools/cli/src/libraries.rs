//! Finding the project's libraries, and naming them to the dynamic linker and the ICD loader.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

pub const DRIVER: &str = "librescl.so";
const SIMULATOR: &str = "librescl_sim.so";

/// Looks beside the executable, as in a build tree, then in `../lib/rescl`, as when installed.
pub fn find(name: &str) -> Result<PathBuf, String> {
    let executable = own_executable()?;
    let beside = executable.with_file_name(name);
    let installed = executable.with_file_name("../lib/rescl").join(name);
    beside
        .canonicalize()
        .or_else(|_| installed.canonicalize())
        .map_err(|_| {
            format!(
                "found neither {} nor {}; `make build` builds it",
                beside.display(),
                installed.display()
            )
        })
}

/// A bare name is left to the dynamic linker's search. A path is made absolute, because the
/// program may change directory before it loads OpenCL.
pub fn resolve(library: &Path) -> Result<PathBuf, String> {
    if !holds_any(library, b"/") {
        return Ok(library.to_owned());
    }
    match path::absolute(library) {
        Ok(path) if path.is_file() => Ok(path),
        _ => Err(format!("--icd {}: no such file", library.display())),
    }
}

/// Makes `icd` the only driver that either of the two common loaders sees.
pub fn show_only(command: &mut Command, icd: &Path) -> Result<(), String> {
    if holds_any(icd, b":") {
        return Err(format!(
            "{}: ICD loaders split paths at ':'; move it",
            icd.display()
        ));
    }
    // ocl-icd loads OCL_ICD_VENDORS itself when that is no directory. The Khronos loader finds no
    // vendor files under it, and loads OCL_ICD_FILENAMES.
    command
        .env("OCL_ICD_VENDORS", icd)
        .env("OCL_ICD_FILENAMES", icd);
    // An index into the list of platforms that the program no longer sees.
    command.env_remove("OCL_ICD_DEFAULT_PLATFORM");
    Ok(())
}

/// Adds the simulator after the user's own preloads: sanitizer runtimes must come first.
pub fn preload_simulator(command: &mut Command) -> Result<(), String> {
    let path = find(SIMULATOR)?;
    let mut entry = path.as_os_str();
    // LD_PRELOAD is split at spaces and has no quoting; LD_LIBRARY_PATH is not.
    if holds_any(&path, b" :") {
        let directory = path
            .parent()
            .filter(|directory| !holds_any(directory, b":;"));
        let directory = directory.ok_or_else(|| {
            format!(
                "{}: the dynamic linker splits paths at ':' and ';'; move it",
                path.display()
            )
        })?;
        let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        command.env("LD_LIBRARY_PATH", join(directory.as_os_str(), &inherited));
        entry = OsStr::new(SIMULATOR);
    }
    command.env(
        "LD_PRELOAD",
        join(&env::var_os("LD_PRELOAD").unwrap_or_default(), entry),
    );
    Ok(())
}

/// Prepares `program` to see only rescl, on the simulated GPUs in `sim` or else on the machine's.
pub fn command_on(sim: Option<&str>, program: &Path) -> Result<Command, String> {
    let mut command = Command::new(program);
    show_only(&mut command, &find(DRIVER)?)?;
    if let Some(spec) = sim {
        preload_simulator(&mut command)?;
        command.env("RESCL_SIM", spec);
    }
    Ok(command)
}

/// This program again, prepared in the same way.
pub fn own_command(sim: Option<&str>) -> Result<Command, String> {
    command_on(sim, &own_executable()?)
}

fn own_executable() -> Result<PathBuf, String> {
    env::current_exe().map_err(|error| format!("cannot find my own executable: {error}"))
}

/// Leaves out empty entries, which in a search path would mean the current directory.
fn join(first: &OsStr, second: &OsStr) -> OsString {
    let entries: Vec<_> = [first, second]
        .into_iter()
        .filter(|entry| !entry.is_empty())
        .collect();
    entries.join(OsStr::new(":"))
}

fn holds_any(path: &Path, bytes: &[u8]) -> bool {
    path.as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| bytes.contains(byte))
}
