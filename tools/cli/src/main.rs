//! The `rescl` command.

// It panics when the reader has gone; `output::tell` does not.
#![warn(clippy::print_stderr)]

mod child;
mod cts;
mod devices;
mod doctor;
mod libraries;
mod machine;
mod manual;
mod opencl;
mod output;
mod run;
mod selftest;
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
    /// Show what this machine has and lacks, with a remedy for each lack.
    Doctor(doctor::Doctor),
    /// Try each GPU from the least risky step to the most, and write a report.
    Selftest(selftest::Selftest),
    /// Ask about the simulator.
    #[command(subcommand)]
    Sim(sim::Sim),
    /// Run the Khronos conformance tests, and report on them.
    #[command(subcommand)]
    Cts(cts::Cts),
    #[command(hide = true, name = machine::COMMAND)]
    DescribeMachine,
    #[command(hide = true, name = selftest::STEP_COMMAND)]
    SelftestStep(selftest::RunStep),
    #[command(hide = true, name = rescl_vm::agent::COMMAND)]
    VmAgent,
    #[command(hide = true)]
    WriteManual(manual::WriteManual),
}

fn main() -> ExitCode {
    match Cli::parse() {
        Cli::Run(run) => run.exec(),
        Cli::Devices => devices::list(),
        Cli::Trace(trace) => trace.run(),
        Cli::Sim(sim::Sim::List) => sim::list(),
        Cli::Doctor(doctor) => doctor.execute(),
        Cli::Selftest(selftest) => selftest.execute(),
        Cli::SelftestStep(step) => step.execute(),
        Cli::Cts(cts) => cts.execute(),
        Cli::DescribeMachine => machine::print(),
        Cli::VmAgent => rescl_vm::agent::main(),
        Cli::WriteManual(manual) => manual.execute(Cli::command()),
    }
}
