//! `rescl run`: sets up the environment, then becomes the program, or with `--check` or `--vm` its parent.

mod check;
mod supervise;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::output::{Kind, tell};
use crate::{devices, libraries, machine, sim};
use check::Check;
use rescl_vm::Launcher;

// The statuses that env(1) and the shell use.
const SETUP_FAILED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

const STATS: Kind = Kind {
    start: "{",
    mark: "\"bo_list_entries\"",
    may_stream: false,
};
const TRACE: Kind = Kind {
    start: "rescl-trace ",
    mark: "\n",
    may_stream: false,
};
const KERNEL_LOG: Kind = Kind {
    start: rescl_vm::LOG_HEADER,
    mark: "\n",
    may_stream: false,
};

#[derive(clap::Args)]
#[command(after_help = "\
The exit status is the program's; or 125 if rescl fails, 126 if the program cannot be run,
127 if it is not found, and 66 if it succeeds but --check has findings.

RESCL_LOG=info prints each submission's residency list, and RESCL_LOG=debug the reason behind
every error code.")]
pub struct Run {
    /// Simulate these GPUs in place of the machine's: GPU[:OPTION...][,GPU...], as `rescl sim list` names them
    #[arg(long, value_name = "GPU", value_parser = sim::checked)]
    sim: Option<String>,

    /// For measuring the driver: do all the work of each submission, but run no kernel
    #[arg(long, requires = "sim", conflicts_with_all = ["check", "check_json"])]
    sim_no_exec: bool,

    /// Model how long the work would take on hardware, and print that at exit
    #[arg(long, requires = "sim", conflicts_with = "sim_no_exec")]
    sim_cost: bool,

    /// Write the simulator's counts of ioctls, submissions and bytes, as JSON
    #[arg(long, value_name = "FILE", requires = "sim")]
    sim_stats: Option<PathBuf>,

    /// Run in a virtual machine, on Linux's own driver and a model of this GPU (gfx90a, or none).
    /// It needs `make vm`
    #[arg(long, value_name = "GPU", value_parser = sim::checked, conflicts_with = "sim")]
    vm: Option<String>,

    /// Give this parameter to the guest's amdgpu module; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "vm", value_parser = rescl_vm::checked_parameter)]
    vm_parameter: Vec<String>,

    /// Let the guest write this directory, in place of the current one
    #[arg(long, value_name = "DIRECTORY", requires = "vm")]
    vm_work: Option<PathBuf>,

    /// Write the guest kernel's log there
    #[arg(long, value_name = "FILE", requires = "vm")]
    vm_log: Option<PathBuf>,

    /// Find mistakes in the use of SVM: undeclared pointers, use after free, overruns and more.
    /// With =all, also run the costly checks
    #[arg(long, value_name = "LEVEL", value_parser = ["1", "all"])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    check: Option<String>,

    /// Check, and also write the findings as JSON
    #[arg(long, value_name = "FILE")]
    check_json: Option<PathBuf>,

    /// Record allocations, launches and submissions, for `rescl trace`
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Make this OpenCL driver visible in place of rescl's
    #[arg(long, value_name = "LIBRARY", conflicts_with_all = ["check", "check_json", "trace"])]
    icd: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    /// Unless it checks or uses a virtual machine, returns only if the program could not be started.
    pub fn exec(self) -> ExitCode {
        self.run().unwrap_or_else(|message| {
            tell!("rescl: {message}");
            SETUP_FAILED.into()
        })
    }

    fn run(&self) -> Result<ExitCode, String> {
        let mut command = self.prepare()?;
        let places = self.places()?;
        // A mistyped name must not cost the outputs of an earlier run.
        if places.iter().flatten().any(|place| place.exists())
            && let Some(error) = obstacle(command.get_program())
        {
            return Ok(cannot_run(&command, &error));
        }
        let [stats, trace, findings, kernel_log] = places;
        let launcher = self.launcher(kernel_log)?;
        let check = (self.check.as_deref().or(findings.as_ref().map(|_| "1")))
            .map(|level| Check::begin(&mut command, level, findings))
            .transpose()?;
        for (variable, file, contents) in [
            ("RESCL_SIM_STATS", stats, &[][..]),
            ("RESCL_TRACE", trace, rescl::trace::HEADER),
        ] {
            if let Some(file) = file {
                fs::write(&file, contents)
                    .map_err(|error| format!("{}: {error}", file.display()))?;
                command.env(variable, file);
            }
        }
        if let Some(spec) = &self.sim {
            tell!("rescl: the GPU is simulated ({spec})");
        } else if let Some(spec) = &self.vm {
            tell!("rescl: the GPU is simulated ({spec}){}", machine::IN_GUEST);
        } else if self.icd.is_none() {
            devices::warn_if_none();
        }
        let ending = match launcher {
            Some(launcher) => launcher.run(&command, &["RESCL_TRACE", "RESCL_CHECK_JSON"])?,
            None if check.is_some() => supervise::run(&mut command),
            None => {
                let error = command.exec();
                // SAFETY: it takes only values. Preparing the exec has undone Rust's own setting.
                unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
                Err(error)
            }
        };
        Ok(match (ending, check) {
            (Ok(status), Some(check)) => supervise::end_like(check.finish(status)?),
            (Ok(status), None) => supervise::end_like(status),
            (Err(error), _) => cannot_run(&command, &error),
        })
    }

    fn launcher(&self, log: Option<PathBuf>) -> Result<Option<Launcher>, String> {
        let options = self.vm.clone().map(|gpu| rescl_vm::Options {
            gpu,
            parameters: self.vm_parameter.clone(),
            work: self.vm_work.clone(),
            log,
        });
        options.map(Launcher::new).transpose()
    }

    fn prepare(&self) -> Result<Command, String> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let icd = match &self.icd {
            Some(library) => libraries::resolve(library)?,
            None => libraries::find(libraries::DRIVER)?,
        };
        libraries::show_only(&mut command, &icd)?;
        show_to_dpcpp(&mut command);
        if let Some(spec) = &self.sim {
            libraries::preload_simulator(&mut command)?;
            command.env("RESCL_SIM", spec);
        }
        if self.sim_no_exec {
            command.env("RESCL_SIM_NO_EXEC", "1");
        }
        if self.sim_cost {
            command.env("RESCL_SIM_COST", "1");
        }
        Ok(command)
    }

    /// Where the counts, the trace, the findings and the log go. All are judged before any is replaced.
    fn places(&self) -> Result<[Option<PathBuf>; 4], String> {
        let mut places = [None, None, None, None];
        let outputs = [
            ("--sim-stats", &self.sim_stats, STATS),
            ("--trace", &self.trace, TRACE),
            ("--check-json", &self.check_json, check::DOCUMENT),
            ("--vm-log", &self.vm_log, KERNEL_LOG),
        ];
        for (index, (option, file, kind)) in outputs.into_iter().enumerate() {
            let Some(file) = file else { continue };
            let refused = |reason: String| format!("{option} {}: {reason}", file.display());
            let place = kind
                .check_place(file)
                .map_err(|error| refused(error.to_string()))?;
            if places.iter().flatten().any(|other| *other == place) {
                return Err(refused("another option writes the same file".into()));
            }
            places[index] = Some(place);
        }
        Ok(places)
    }
}

/// DPC++ comes with a list of allowed devices, in which the only OpenCL GPUs are Intel's. An empty list
/// allows all. Users may have a list, or a file of settings, of their own.
fn show_to_dpcpp(command: &mut Command) {
    const LIST: &str = "SYCL_DEVICE_ALLOWLIST";
    if [LIST, "SYCL_CONFIG_FILE_NAME"]
        .iter()
        .all(|it| std::env::var_os(it).is_none())
    {
        command.env(LIST, "");
    }
}

/// Why the program will not start, where that shows without trying.
fn obstacle(program: &OsStr) -> Option<io::Error> {
    let is_path = program.as_encoded_bytes().contains(&b'/');
    let is_missing = matches!(
        which::which(program),
        Err(which::Error::CannotFindBinaryPath)
    );
    is_missing.then(|| match is_path {
        true => (fs::metadata(program).err()).unwrap_or(io::Error::from_raw_os_error(libc::EACCES)),
        false => io::Error::from_raw_os_error(libc::ENOENT),
    })
}

fn cannot_run(command: &Command, error: &io::Error) -> ExitCode {
    let program = command.get_program().display();
    tell!("rescl: cannot run {program}: {error}");
    match error.kind() {
        ErrorKind::NotFound => NOT_FOUND.into(),
        _ => NOT_EXECUTABLE.into(),
    }
}
