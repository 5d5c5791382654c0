//! What a report is about: the GPU, the kernel and the driver, as a program under test finds them.

use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use opencl_sys::{CL_DEVICE_BOARD_NAME_AMD, CL_DEVICE_NAME, CL_DRIVER_VERSION};
use serde::{Deserialize, Serialize};

use crate::child::{self, Ending};
use crate::output::tell;
use crate::{libraries, opencl};

/// The hidden subcommand that runs [`print`].
pub const COMMAND: &str = "describe-machine";
/// Ends [`Machine::simulated`] where only the GPU is simulated, and amdgpu is Linux's own.
pub const IN_GUEST: &str = ", in a virtual machine";
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Part of the journal of a CTS run, and so of its format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub gpu: String,
    /// The simulated GPUs and their options, or nothing on hardware.
    pub simulated: Option<String>,
    pub kernel: String,
    /// `CL_DRIVER_VERSION`: the release and the commit.
    pub driver: String,
}

/// Asks the driver itself, in a process of its own, and checks that it can make a context.
pub fn describe(sim: Option<&str>) -> Result<Machine, String> {
    let mut command = libraries::own_command(sim)?;
    let (ending, stdout, stderr) = child::capture(command.arg(COMMAND), TIME_LIMIT)
        .map_err(|error| format!("cannot query the GPU: {error}"))?;
    match ending {
        Ending::Exited(status) if status.success() => {
            serde_json::from_str(&stdout).map_err(|error| format!("cannot query the GPU: {error}"))
        }
        Ending::Exited(status) if status.code() == Some(1) => Err(stderr.trim().to_owned()),
        Ending::Exited(status) => Err(format!(
            "the query of the GPU ended with {status}\n{stderr}"
        )),
        Ending::TimedOut | Ending::Stuck => Err("the GPU does not answer".into()),
        Ending::Interrupted => Err("interrupted".into()),
    }
}

pub fn print() -> ExitCode {
    match of_this_process() {
        Ok(machine) => {
            println!("{}", serde_json::json!(machine));
            ExitCode::SUCCESS
        }
        Err(reason) => {
            tell!("{reason}");
            ExitCode::FAILURE
        }
    }
}

/// The GPU that a test of the CTS takes.
pub fn tested_device() -> Result<opencl::Device, String> {
    // The variable with which the CTS chooses among GPUs.
    let index = env::var("CL_DEVICE_INDEX").unwrap_or("0".into());
    let devices = opencl::devices()?;
    if devices.is_empty() {
        return Err(
            "no usable GPU: `rescl doctor` says why, and --sim gfx1100 simulates one".into(),
        );
    }
    let device = index
        .parse()
        .ok()
        .and_then(|index: usize| devices.get(index));
    (device.copied()).ok_or(format!("CL_DEVICE_INDEX={index} names no GPU"))
}

fn of_this_process() -> Result<Machine, String> {
    let device = tested_device()?;
    device.create_context()?;
    let product = device.text(CL_DEVICE_BOARD_NAME_AMD)?;
    let processor = format!(" ({})", device.text(CL_DEVICE_NAME)?);
    Ok(Machine {
        gpu: product.trim_end_matches(&processor).to_owned() + &processor,
        simulated: simulated_gpus().or_else(|| Some(rescl_vm::modelled_gpu()? + IN_GUEST)),
        kernel: format!("Linux {}", kernel_fact("osrelease")),
        driver: device.text(CL_DRIVER_VERSION)?,
    })
}

/// What this process's simulator plays, however it came to be loaded.
pub fn simulated_gpus() -> Option<String> {
    // SAFETY: the name is a C string.
    let control = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"rescl_sim_control".as_ptr()) };
    (!control.is_null()).then(|| env::var("RESCL_SIM").unwrap_or_default())
}

/// One of the values in /proc/sys/kernel.
pub fn kernel_fact(name: &str) -> String {
    let value = fs::read_to_string(format!("/proc/sys/kernel/{name}"));
    value.map_or("unknown".into(), |value| value.trim().to_owned())
}
