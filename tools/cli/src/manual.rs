//! Writes the man pages and shell completions, from the definitions that also parse the command line.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;

const CLOSING: &str = "\
The guides are in share/doc/rescl/docs under the prefix of the installation. Begin with
first-run.md; settings.md lists the environment variables.";

#[derive(clap::Args)]
pub struct WriteManual {
    directory: PathBuf,
}

impl WriteManual {
    pub fn execute(self, definition: Command) -> ExitCode {
        match self.write(definition) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("rescl: {}: {error}", self.directory.display());
                ExitCode::FAILURE
            }
        }
    }

    fn write(&self, definition: Command) -> io::Result<()> {
        // clap_complete offers hidden subcommands too.
        let public = definition
            .get_subcommands()
            .filter(|command| !command.is_hide_set());
        let mut public = Command::new("rescl")
            .version(rescl::VERSION)
            .about(definition.get_about().cloned().unwrap_or_default())
            .after_help(CLOSING)
            .subcommand_required(true)
            .subcommands(public.cloned());
        fs::create_dir_all(&self.directory)?;
        clap_mangen::generate_to(public.clone(), &self.directory)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut public, "rescl", &self.directory)?;
        }
        Ok(())
    }
}
