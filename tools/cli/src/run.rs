//! `rescl run`: sets up the environment, then becomes the program, or with `--check` its parent.

mod check;
mod supervise;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::{devices, libraries};
use check::Check;

// The statuses that env(1) and the shell use.
const SETUP_FAILED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(after_help = "\
The exit status is the program's; or 125 if rescl fails, 126 if the program cannot be run,
127 if it is not found, and 66 if it succeeds but --check has findings.

RESCL_LOG=info prints each submission's residency list, and RESCL_LOG=debug the reason behind
every error code.")]
pub struct Run {
    /// Simulate these GPUs in place of the machine's: GPU[:OPTION...][,GPU...], as `rescl sim list` names them
    #[arg(long, value_name = "GPU", value_parser = checked_sim)]
    sim: Option<String>,

    /// For measuring the driver: do all the work of each submission, but run no kernel
    #[arg(long, requires = "sim", conflicts_with_all = ["check", "check_json"])]
    sim_no_exec: bool,

    /// Write the simulator's counts of ioctls, submissions and bytes, as JSON
    #[arg(long, value_name = "FILE", requires = "sim")]
    sim_stats: Option<PathBuf>,

    /// Find mistakes in the use of SVM: undeclared pointers, use after free, overruns and more
    #[arg(long)]
    check: bool,

    /// Check, and also write the findings as JSON
    #[arg(long, value_name = "FILE")]
    check_json: Option<PathBuf>,

    /// Record allocations, launches and submissions, for `rescl trace`
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Make this OpenCL driver visible in place of rescl's
    #[arg(long, value_name = "LIBRARY", conflicts_with_all = ["check", "check_json", "trace"])]
    icd: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn checked_sim(spec: &str) -> Result<String, String> {
    rescl_sim_config::parse(spec).map_err(|error| error.to_string())?;
    Ok(spec.to_owned())
}

impl Run {
    /// Unless it checks, returns only if the program could not be started.
    pub fn exec(self) -> ExitCode {
        self.run().unwrap_or_else(|message| {
            eprintln!("rescl: {message}");
            SETUP_FAILED.into()
        })
    }

    fn run(&self) -> Result<ExitCode, String> {
        let mut command = self.prepare()?;
        let check = (self.check || self.check_json.is_some())
            .then(|| Check::begin(&mut command, self.check_json.as_deref()))
            .transpose()?;
        if let Some(spec) = &self.sim {
            eprintln!("rescl: the GPU is simulated ({spec})");
        } else if self.icd.is_none() {
            devices::warn_if_none();
        }
        let Some(check) = check else {
            let error = command.exec();
            return Ok(cannot_run(&command, &error));
        };
        match supervise::run(&mut command) {
            Ok(status) => Ok(supervise::end_like(check.finish(status)?)),
            Err(error) => Ok(cannot_run(&command, &error)),
        }
    }

    fn prepare(&self) -> Result<Command, String> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let icd = match &self.icd {
            Some(library) => libraries::resolve(library)?,
            None => libraries::find(libraries::DRIVER)?,
        };
        libraries::show_only(&mut command, &icd)?;
        if let Some(spec) = &self.sim {
            libraries::preload_simulator(&mut command)?;
            command.env("RESCL_SIM", spec);
        }
        if self.sim_no_exec {
            command.env("RESCL_SIM_NO_EXEC", "1");
        }
        if let Some(file) = &self.sim_stats {
            command.env(
                "RESCL_SIM_STATS",
                start_output("--sim-stats", file, b"{", b"")?,
            );
        }
        if let Some(file) = &self.trace {
            let file = start_output("--trace", file, b"rescl-trace ", rescl_trace::HEADER)?;
            command.env("RESCL_TRACE", file);
        }
        Ok(command)
    }
}

fn cannot_run(command: &Command, error: &io::Error) -> ExitCode {
    let program = command.get_program().display();
    eprintln!("rescl: cannot run {program}: {error}");
    match error.kind() {
        ErrorKind::NotFound => NOT_FOUND.into(),
        _ => NOT_EXECUTABLE.into(),
    }
}

/// Replaces an earlier run's output, which starts with `signature`, and returns a path that holds
/// wherever the program goes. Any other file is kept: leave FILE out, and the program's name
/// takes its place. A pipe or a device is left for the writer to open.
fn start_output(
    option: &str,
    file: &Path,
    signature: &[u8],
    contents: &[u8],
) -> Result<PathBuf, String> {
    let start = || {
        let mut found = Vec::new();
        match fs::metadata(file) {
            Ok(status) if status.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(status) if !status.is_file() => return path::absolute(file),
            Ok(_) => (File::open(file)?.take(signature.len() as u64)).read_to_end(&mut found)?,
            Err(_) => 0,
        };
        if !signature.starts_with(&found) {
            return Err(io::Error::other(
                "it holds something else, so it is not replaced",
            ));
        }
        fs::write(file, contents)?;
        path::absolute(file)
    };
    start().map_err(|error| format!("{option} {}: {error}", file.display()))
}
