//! The `rescl` command.

mod child;
mod cts;
mod devices;
mod libraries;
mod machine;
mod manual;
mod opencl;
mod run;
mod sim;
mod trace;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// An OpenCL driver for AMD GPUs on the amdgpu kernel interface.
#[derive(Parser)]
#[command(name = "rescl", version = rescl::VERSION)]
enum Cli {
    /// Run a program with only this OpenCL driver visible.
    Run(run::Run),
    /// List the GPUs that the driver can use, or say why there is none (exit status 1).
    Devices,
    /// Read what `rescl run --trace` recorded.
    #[command(subcommand)]
    Trace(trace::Command),
    /// Ask about the simulator.
    #[command(subcommand)]
    Sim(sim::Sim),
    /// Run the Khronos conformance tests, and report on them.
    #[command(subcommand)]
    Cts(cts::Cts),
    #[command(hide = true, name = machine::COMMAND)]
    DescribeMachine,
    #[command(hide = true)]
    WriteManual(manual::WriteManual),
}

fn main() -> ExitCode {
    match Cli::parse() {
        Cli::Run(run) => run.exec(),
        Cli::Devices => devices::list(),
        Cli::Trace(trace) => trace.run(),
        Cli::Sim(sim::Sim::List) => sim::list(),
        Cli::Cts(cts) => cts.execute(),
        Cli::DescribeMachine => machine::print(),
        Cli::WriteManual(manual) => manual.execute(Cli::command()),
    }
}
