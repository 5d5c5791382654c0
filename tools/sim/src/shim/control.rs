//! `rescl_sim_control` and `RESCL_SIM_CONTROL`, with which a test makes things go wrong.

use std::ffi::{CStr, c_char, c_int};

use nix::errno::Errno;

use super::process::Process;
use crate::kernel::Kernel;
use crate::{inside, lock};

const USAGE: &str = "the commands are `fail IOCTL ERRNO [COUNT]`, `reset`, `drop NAME [N]`, \
                     `drop none` and `hazards on|off`";

/// Runs one command. Gives 0, or -1 after saying what is wrong.
///
/// # Safety
///
/// `command` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rescl_sim_control(command: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let command = (!command.is_null()).then(|| unsafe { CStr::from_ptr(command) });
    let command = command.unwrap_or_default().to_string_lossy();
    let done =
        inside::enter(|| run_or_report(&Process::get().kernel, "rescl_sim_control", &command));
    if done == Some(true) { 0 } else { -1 }
}

pub fn run_from_environment(kernel: &Kernel) {
    const NAME: &str = "RESCL_SIM_CONTROL";
    let commands = std::env::var_os(NAME).unwrap_or_default();
    for command in commands.to_string_lossy().split(';') {
        if !command.trim().is_empty() {
            run_or_report(kernel, NAME, command);
        }
    }
}

fn run_or_report(kernel: &Kernel, source: &str, command: &str) -> bool {
    let report = |problem: &_| {
        (kernel.journal).violation(format_args!("{source}({command:?}): {problem}"));
    };
    run(kernel, command).inspect_err(report).is_ok()
}

fn run(kernel: &Kernel, command: &str) -> Result<(), &'static str> {
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["reset"] => kernel.reset(),
        ["fail", ioctl, errno] => fail(kernel, ioctl, errno, "1")?,
        ["fail", ioctl, errno, count] => fail(kernel, ioctl, errno, count)?,
        ["hazards", state @ ("on" | "off")] => lock(&kernel.switches).no_hazards = state == "off",
        ["drop", "none"] => lock(&kernel.switches).drop_nothing(),
        ["drop", name] => drop_named(kernel, name, None)?,
        ["drop", name, nth] => drop_named(kernel, name, Some(nth))?,
        _ => return Err(USAGE),
    }
    Ok(())
}

fn fail(kernel: &Kernel, ioctl: &str, errno: &str, count: &str) -> Result<(), &'static str> {
    let mut known = (1..=libc::EHWPOISON).map(Errno::from_raw);
    let errno = known.find(|known| format!("{known:?}") == errno);
    let errno = errno.ok_or("unknown errno")?;
    let count = count.parse().or(Err("the count is not a number"))?;
    kernel.inject(ioctl, errno, count).ok_or("unknown ioctl")
}

fn drop_named(kernel: &Kernel, name: &str, nth: Option<&str>) -> Result<(), &'static str> {
    let nth = nth.map(str::parse).transpose();
    let nth = nth.or(Err("the occurrence is not a number from 1"))?;
    let known = lock(&kernel.switches).drop_named(name, nth);
    known.ok_or("no register, event or cache operation has that name")
}
