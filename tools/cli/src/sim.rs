//! `rescl sim`: what the simulator can play.

use std::io::{self, Write};
use std::process::ExitCode;

use rescl_sim_config::{MODELS, OPTIONS};

use crate::output::{self, tell};

#[derive(clap::Subcommand)]
pub enum Sim {
    /// List the GPUs and options that `rescl run --sim` takes.
    List,
}

/// Checks the value of a `--sim` option.
pub fn checked(spec: &str) -> Result<String, String> {
    rescl_sim_config::parse(spec).map_err(|error| error.to_string())?;
    Ok(spec.to_owned())
}

pub fn list() -> ExitCode {
    match output::delivered("list", write_list(&mut io::stdout().lock())) {
        Err(message) => {
            tell!("rescl: {message}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn write_list(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "GPU      Product             GC       CUs  VRAM (MiB)")?;
    for model in MODELS {
        let (name, product, gc) = (model.name, model.product, model.gc.to_string());
        let (units, vram) = (model.compute_units(), model.vram_mib);
        let kind = if model.apu { "  APU" } else { "" };
        writeln!(
            out,
            "{name:8} {product:19} {gc:8} {units:3}  {vram:10}{kind}"
        )?;
    }
    writeln!(out, "\nOptions, as in --sim GPU[:OPTION...][,GPU...]")?;
    for (option, effect) in OPTIONS {
        writeln!(out, "{option:17} {effect}")?;
    }
    Ok(())
}
