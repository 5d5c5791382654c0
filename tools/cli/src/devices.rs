//! Which GPUs the driver can use, and why not the others.

use std::io::{self, Write};
use std::process::ExitCode;

use rescl::hw::{self, Survey};

use crate::output::{self, tell};

pub fn list() -> ExitCode {
    let survey = hw::survey();
    explain_rejections(&survey);
    let listed = survey
        .gpus
        .iter()
        .try_for_each(|gpu| writeln!(io::stdout(), "{gpu}"));
    match output::delivered("list", listed) {
        Err(message) => {
            tell!("rescl: {message}");
            ExitCode::FAILURE
        }
        _ if survey.gpus.is_empty() => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    }
}

pub fn warn_if_none() {
    let survey = hw::survey();
    if survey.gpus.is_empty() {
        explain_rejections(&survey);
    }
}

fn explain_rejections(survey: &Survey) {
    let verdict = if survey.gpus.is_empty() {
        "no usable GPU"
    } else {
        "left out"
    };
    for rejection in &survey.rejections {
        tell!(
            "rescl: {verdict}: {rejection}\n       {}",
            rejection.remedy()
        );
    }
    if survey.gpus.is_empty() {
        tell!("rescl: to use a simulated GPU: rescl run --sim gfx1100 -- COMMAND");
    }
}
