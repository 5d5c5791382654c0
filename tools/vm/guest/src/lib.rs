//! Runs a program in a virtual machine, on Linux's own amdgpu driver and a model of the GPU.
//!
//! The launcher restores a snapshot of a guest that has loaded amdgpu, with the GPU plugged in.
//! There `init` mounts the host's files and starts the [`agent`], which runs the program.

pub mod agent;
mod channel;
mod gpu;
mod home;
mod kernel_log;
mod qemu;
mod relay;
mod shares;
mod snapshot;
mod watch;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use gpu::Gpu;
use home::Home;
pub use kernel_log::HEADER as LOG_HEADER;
use shares::Shares;
pub use shares::modelled_gpu;
use watch::{Stop, Watch};

/// What the user chooses of a run.
pub struct Options {
    /// What `rescl-vm-gpu` is to play, or `none`.
    pub gpu: String,
    /// amdgpu's parameters, as [`checked_parameter`] gives them. They override the GPU's own.
    pub parameters: Vec<String>,
    /// The directory that the guest may write, in place of the current one.
    pub work: Option<PathBuf>,
    /// Where the kernel's log goes, in place of a file beside the snapshots.
    pub log: Option<PathBuf>,
}

pub struct Launcher {
    home: Home,
    gpu: Option<Gpu>,
    options: Options,
}

impl Launcher {
    /// Finds the machine's parts, and changes nothing.
    pub fn new(mut options: Options) -> Result<Self, String> {
        options.work = shares::work_directory(options.work.as_deref())?;
        let home = Home::find()?;
        home.check_parameters(&options.parameters)?;
        let gpu = Gpu::find(&home, &options.gpu)?;
        Ok(Self { home, gpu, options })
    }

    /// Runs `command` in the guest. The inner error says why the program did not start there.
    ///
    /// Each of `outputs` is a variable that `command` may set to a file, which the guest may then
    /// write. Signals stay blocked afterwards.
    pub fn run(
        &self,
        command: &Command,
        outputs: &[&str],
    ) -> Result<io::Result<ExitStatus>, String> {
        match self.run_watched(&Watch::begin(), command, outputs) {
            Ok(ending) => Ok(ending),
            Err(Stop::Signal(signal)) => Ok(Ok(ExitStatus::from_raw(signal))),
            Err(Stop::Failed(message)) => Err(message),
        }
    }

    fn run_watched(
        &self,
        watch: &Watch,
        command: &Command,
        outputs: &[&str],
    ) -> Result<io::Result<ExitStatus>, Stop> {
        let shares = Shares::new(&self.home, self.options.work.as_deref(), command, outputs)?;
        let directory = shares.directory();
        shares.name_gpu(&self.options.gpu)?;
        let mut parameters = Vec::new();
        let mut helpers = Vec::new();
        if let Some(gpu) = &self.gpu {
            parameters = gpu.parameters()?;
            gpu.write_firmware(&shares.firmware())?;
            helpers.push(gpu.serve(watch, directory)?);
        }
        parameters.extend_from_slice(&self.options.parameters);
        snapshot::provide(watch, &self.home, directory, &parameters)?;

        let log = match &self.options.log {
            Some(file) => file.clone(),
            None => self.home.new_log()?,
        };
        kernel_log::begin(&log, directory, &parameters)?;
        let mut qemu = qemu::restore(directory, self.gpu.is_some())?;
        let port = qemu.take_pipes();
        // It comes first, so that it is ended before its GPU, and blamed before it.
        helpers.insert(0, qemu);
        let ending = relay::run(watch, &mut helpers, port, self.home.rescl(), shares.job());
        drop(helpers);
        kernel_log::report(&log, ending.is_err());
        shares.bring_outputs_back()?;
        ending
    }
}

/// Checks a parameter of the module. It goes on the kernel's command line, which has no escapes.
pub fn checked_parameter(parameter: &str) -> Result<String, String> {
    let is_made_of = |text: &str, marks: &str| {
        !text.is_empty()
            && (text.chars()).all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
    };
    match parameter.split_once('=') {
        Some((name, value)) if is_made_of(name, "_") && is_made_of(value, "_-+.,:;/") => {
            Ok(parameter.to_owned())
        }
        _ => Err("it must be NAME=VALUE, without spaces or quotes, as in noretry=0".into()),
    }
}

/// For `map_err`: names the file that an error is about.
fn about(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// Unlike `eprintln!`, it does not panic when the reader has gone.
fn tell(message: &str) {
    use io::Write;
    let _ = writeln!(io::stderr(), "rescl: {message}");
}
