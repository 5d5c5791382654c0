//! The `rescl` command.

mod devices;
mod libraries;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// An OpenCL driver for AMD GPUs on the amdgpu kernel interface.
#[derive(Parser)]
#[command(name = "rescl", version)]
enum Cli {
    /// Run a program with only this OpenCL driver visible.
    Run(run::Run),
    /// List the GPUs that the driver can use, or say why there is none (exit status 1).
    Devices,
}

fn main() -> ExitCode {
    match Cli::parse() {
        Cli::Run(run) => run.exec(),
        Cli::Devices => devices::list(),
    }
}
