//! `rescl doctor`: what this machine has and lacks, with the remedy for each lack. It runs no GPU work.

mod gpus;
mod job_timeout;
mod software;

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use crate::output::tell;
use crate::{libraries, sim};

#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if something is marked PROBLEM, and otherwise 0.")]
pub struct Doctor {
    /// Examine these simulated GPUs in place of the machine's, as for `rescl run`
    #[arg(long, value_name = "GPU", value_parser = sim::checked)]
    sim: Option<String>,
}

impl Doctor {
    pub fn execute(self) -> ExitCode {
        if let Some(spec) = &self.sim {
            let command = libraries::own_command(Some(spec));
            let error = command.map(|mut command| command.arg("doctor").exec().to_string());
            tell!("rescl: {}", error.unwrap_or_else(|error| error));
            return ExitCode::FAILURE;
        }
        let mut sheet = Sheet::default();
        sheet.heading(format_args!("rescl {}", rescl::VERSION));
        software::examine(&mut sheet);
        gpus::examine(&mut sheet);
        say(match sheet.problems {
            0 => "\nNothing stands in the way. `rescl selftest` tries the GPU step by step.".into(),
            count => format!("\nProblems: {count}."),
        });
        ExitCode::from(u8::from(sheet.problems > 0))
    }
}

/// Prints findings as they come, so that a query that hangs leaves those before it.
#[derive(Default)]
struct Sheet {
    problems: usize,
}

impl Sheet {
    fn heading(&self, text: impl Display) {
        say(text);
    }

    fn fine(&self, topic: &str, fact: impl Display) {
        self.row("ok", topic, fact);
    }

    /// Programs run, but not with everything.
    fn limit(&self, topic: &str, reason: impl Display, remedy: impl Display) {
        self.row("limited", topic, format_args!("{reason}\nremedy: {remedy}"));
    }

    fn problem(&mut self, topic: &str, reason: impl Display, remedy: impl Display) {
        self.problems += 1;
        self.row("PROBLEM", topic, format_args!("{reason}\nremedy: {remedy}"));
    }

    fn row(&self, verdict: &str, topic: &str, text: impl Display) {
        let text = text.to_string().replace('\n', &format!("\n{:25}", ""));
        say(format_args!("  {verdict:8} {topic:13} {text}"));
    }
}

/// A reader that has seen enough, such as `head`, is no error.
fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}
