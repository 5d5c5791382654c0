//! `rescl selftest`: tries each GPU from the least risky step to the most, and writes a report.
//!
//! Each step is a process of its own, and its name is on disk before it starts.

mod kernels;
mod report;
mod steps;
mod verdict;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use crate::child::{self, Ending};
use crate::output::tell;
use crate::{devices, libraries, sim};
use report::Report;
pub use steps::{COMMAND as STEP_COMMAND, RunStep};
use steps::{Candidate, STEPS};
use verdict::Failure;

const FAILED: u8 = 1;
const NO_REPORT: u8 = 3;
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 if no step failed, 1 if one did, 3 if the report cannot be written, and 130
after an interrupt. Save your work first: a step that goes wrong may reset the GPU.")]
pub struct Selftest {
    /// Test these simulated GPUs in place of the machine's, as for `rescl run`
    #[arg(long, value_name = "GPU", value_parser = sim::checked)]
    sim: Option<String>,

    #[command(flatten)]
    devices: devices::Choice,

    /// Write the report here [default: the first of rescl-selftest-N.txt that is free]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// The time that one step may take
    #[arg(long, value_name = "SECONDS", default_value_t = 90)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

/// Why the climb ended early.
enum Stop {
    Failed(Failure),
    Interrupted,
    Unwritable(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Unwritable(error)
    }
}

impl Selftest {
    pub fn execute(self) -> ExitCode {
        // SAFETY: the command has only just begun.
        unsafe { self.devices.apply() };
        child::catch_interrupts();
        ExitCode::from(self.test_and_report().unwrap_or_else(|error| {
            tell!("rescl: cannot write the report: {error}");
            NO_REPORT
        }))
    }

    fn test_and_report(&self) -> io::Result<u8> {
        let report = Report::create(self.report.as_deref())?;
        let path = report.path.display();
        say(&format!(
            "Writing {path}. If the machine stops, its end names the step.\n"
        ));
        let request = format!(
            "\n\nA report from a real GPU is wanted, whether it passed or not. Attach {path} to an \
             issue\nin the tracker of the repository that you got rescl from."
        );
        let (status, verdict) = match self.climb(&report) {
            Ok(()) => (0, format!("No step failed.{request}")),
            Err(Stop::Failed(failure)) => {
                if self.sim.is_none() {
                    report.add_kernel_log()?;
                }
                (FAILED, format!("{failure}{request}"))
            }
            Err(Stop::Interrupted) => (INTERRUPTED, "Interrupted by the user.".to_owned()),
            Err(Stop::Unwritable(error)) => return Err(error),
        };
        let verdict = format!("\n{verdict}\n");
        report.add(&verdict)?;
        say(&verdict);
        Ok(status)
    }

    fn climb(&self, report: &Report) -> Result<(), Stop> {
        // Its problems are for the steps to run into, each in its turn.
        self.step(report, "the machine", &[1], |command| command.arg("doctor"))?;
        let listing = self.step(report, "queries", &[], |command| {
            command.arg(steps::COMMAND)
        })?;
        let candidates = Vec::from_iter(listing.lines().filter_map(Candidate::parse));
        for (position, candidate) in candidates.iter().enumerate() {
            let heading = format!("\nGPU {}, back end {}\n", candidate.name, candidate.backend);
            report.add(&heading)?;
            say(&heading);
            for (number, step) in STEPS.iter().enumerate() {
                let mut outcome = self.step(report, step.name, &[], |command| {
                    command.args([steps::COMMAND, &number.to_string()]);
                    command
                        .env("RESCL_DEVICES", &candidate.index)
                        .env("RESCL_BACKEND", &candidate.backend)
                        .env("RESCL_LOG", "debug")
                });
                if let Err(Stop::Failed(failure)) = &mut outcome {
                    failure.advise(step, &candidates, position);
                }
                outcome?;
            }
        }
        Ok(())
    }

    /// Runs this program as one step, and gives what it printed.
    fn step(
        &self,
        report: &Report,
        name: &str,
        bearable_statuses: &[i32],
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<String, Stop> {
        let failed = |how, output: &str| Stop::Failed(Failure::new(name, how, output));
        let unstarted = |error: String| failed(format!("could not start: {error}"), "");
        let mut command = libraries::own_command(self.sim.as_deref()).map_err(unstarted)?;
        say(&format!("  {name:24} "));
        let start = report.begin_step(name)?;
        prepare(&mut command)
            .stdout(report.stream()?)
            .stderr(report.stream()?);
        let ending = child::run(&mut command, Duration::from_secs(self.timeout));
        let ending = ending.map_err(|error| unstarted(error.to_string()))?;
        let output = report.since(start)?;
        let outcome = match ending {
            Ending::Exited(status) => match status.code() {
                _ if output.contains("rescl-sim: error:") => {
                    Err("broke a rule of the simulator".into())
                }
                // The driver goes on with the render node, so the step itself notices nothing.
                Some(0) if output.contains("a fault has stopped KFD") => {
                    Err("had a page fault outside its kernels".into())
                }
                Some(0) => Ok("ok"),
                Some(code) if bearable_statuses.contains(&code) => Ok("has problems"),
                Some(code) if code == i32::from(steps::NOT_OFFERED) => Ok("not offered"),
                Some(_) => Err("ended with an error".into()),
                None => Err(format!("crashed ({status})")),
            },
            Ending::TimedOut => Err(format!("hung for {} s", self.timeout)),
            Ending::Stuck => Err("hung, and cannot be killed".into()),
            Ending::Interrupted => return Err(Stop::Interrupted),
        };
        let word = outcome.as_deref().unwrap_or("FAILED");
        report.end_step(name, word)?;
        say(&format!("{word}\n"));
        outcome.map_err(|how| failed(how, &output))?;
        Ok(output)
    }
}

fn say(text: &str) {
    let mut out = io::stdout();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}
