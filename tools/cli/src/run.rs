//! `rescl run`: sets up the environment, then becomes the program.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::{devices, libraries};

// The statuses that env(1) and the shell use.
const SETUP_FAILED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(after_help = "\
The exit status is the program's; or 125 if rescl fails, 126 if the program cannot be run,
127 if it is not found.

RESCL_LOG=info prints each submission's residency list, and RESCL_LOG=debug the reason behind
every error code.")]
pub struct Run {
    /// Simulate these GPUs in place of the machine's: GPU[:OPTION...][,GPU...], as `rescl sim list` names them
    #[arg(long, value_name = "GPU", value_parser = checked_sim)]
    sim: Option<String>,

    /// Make this OpenCL driver visible in place of rescl's
    #[arg(long, value_name = "LIBRARY")]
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
    /// Returns only if the program could not be started.
    pub fn exec(self) -> ExitCode {
        let mut command = match self.prepare() {
            Ok(command) => command,
            Err(message) => {
                eprintln!("rescl: {message}");
                return SETUP_FAILED.into();
            }
        };
        if let Some(spec) = &self.sim {
            eprintln!("rescl: the GPU is simulated ({spec})");
        } else if self.icd.is_none() {
            devices::warn_if_none();
        }
        let error = command.exec();
        eprintln!(
            "rescl: cannot run {}: {error}",
            command.get_program().display()
        );
        match error.kind() {
            ErrorKind::NotFound => NOT_FOUND.into(),
            _ => NOT_EXECUTABLE.into(),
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
        Ok(command)
    }
}
