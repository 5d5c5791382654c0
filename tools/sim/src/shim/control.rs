//! The control commands, with which a test injects faults, changes the clock or asks how things stand.
//! They come from `rescl_sim_control` and `RESCL_SIM_CONTROL`. See docs/simulator/control.md.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering;

use nix::errno::Errno;
use serde::Serialize;

use super::process::Process;
use super::time;
use crate::kernel::injection::{InjectedFault, ioctl_named};
use crate::kernel::{Invalidation, Kernel};
use crate::{clock, inside, lock};

const USAGE: &str = "the commands are `fail IOCTL ERRNO [COUNT]`, `at N [IOCTL] FAULT`, \
                     `random SEED ONE_IN FAULT...`, `invalidate SEED ONE_IN CAUSE...`, `calm`, \
                     `evict`, `timeout`, `hang`, `reset`, `unplug`, `replug`, `stats FILE`, \
                     `alive FILE`, `drop NAME [N]`, `drop none`, `hazards on|off|strict`, \
                     `waive NAME`, `journal scalar-loads`, `unmap-waits on|off`, \
                     `late-faults on|off`, `clock simulated`, `cost on` and `settle`";
const COST: &str = "RESCL_SIM_COST";
const WAIVERS: &str = "the waivers are ACCUM_OFFSET, COHER_SIZE_HI, TC_WB_ACTION, SW_MODE and none";
const CAUSES: &str = "the causes are numa, collapse and compaction";
const FAULTS: &str = "the injected faults are ENOMEM, EINTR, EAGAIN, ECANCELED, ENODEV, \
                      error1 to error5, transient, evict, timeout, hang, reset and unplug";

type Outcome = Result<(), String>;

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
    let done = inside::enter(|| run_or_report(Process::get(), "rescl_sim_control", &command));
    if done == Some(true) { 0 } else { -1 }
}

pub fn read_environment(process: &'static Process) {
    let kernel = &process.kernel;
    lock(&kernel.switches).no_exec = is_on(kernel, "RESCL_SIM_NO_EXEC");
    if is_on(kernel, COST) && run_or_report(process, COST, "cost on") {
        process.tells_cost.store(true, Ordering::Relaxed);
    }
    if process.stats_file.is_some() {
        kernel.stats.start_metering();
    }
    const NAME: &str = "RESCL_SIM_CONTROL";
    let commands = std::env::var_os(NAME).unwrap_or_default();
    for command in commands.to_string_lossy().split(';') {
        if !command.trim().is_empty() {
            run_or_report(process, NAME, command);
        }
    }
}

fn is_on(kernel: &Kernel, variable: &str) -> bool {
    let value = std::env::var_os(variable).unwrap_or_default();
    if !matches!(value.to_str(), Some("" | "0" | "1")) {
        (kernel.journal).violation(format_args!("{variable}: the values are 0 and 1"));
    }
    value == "1"
}

fn run_or_report(process: &'static Process, source: &str, command: &str) -> bool {
    let report = |problem: &_| {
        (process.kernel.journal).violation(format_args!("{source}({command:?}): {problem}"));
    };
    run(process, command.trim()).inspect_err(report).is_ok()
}

fn run(process: &'static Process, command: &str) -> Outcome {
    let kernel = &process.kernel;
    // A file's name may have spaces.
    let file = command
        .split_once(char::is_whitespace)
        .map_or("", |(_, rest)| rest.trim_start());
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["stats", _, ..] => {
            kernel.stats.start_metering();
            kernel.finish_counting();
            write_json(file, &kernel.stats.to_json())?;
        }
        ["alive", _, ..] => {
            let mut counts = kernel.resource_counts();
            counts.descriptors = process.device_descriptors();
            write_json(file, &counts)?;
        }
        ["at", nth, what] => kernel.injector.at(positive(nth)?, None, fault(what)?),
        ["at", nth, name, what] => {
            (kernel.injector).at(positive(nth)?, Some(ioctl(name)?), fault(what)?)
        }
        ["random", seed, one_in, ref what @ ..] if !what.is_empty() => {
            let seed = seed.parse().or(Err("the seed is not a number"))?;
            let faults: Result<_, _> = what.iter().copied().map(fault).collect();
            kernel.injector.at_random(seed, positive(one_in)?, faults?);
        }
        ["invalidate", seed, one_in, ref names @ ..] if !names.is_empty() => {
            let seed = seed.parse().or(Err("the seed is not a number"))?;
            let named = |name: &&str| {
                Invalidation::ALL
                    .into_iter()
                    .find(|cause| cause.name() == *name)
            };
            let causes: Vec<_> = names
                .iter()
                .map(named)
                .collect::<Option<_>>()
                .ok_or(CAUSES)?;
            time::HAS_TASK_WORK.fetch_or(causes.contains(&Invalidation::Numa), Ordering::Relaxed);
            kernel
                .injector
                .invalidate_at_random(seed, positive(one_in)?, causes);
        }
        ["unmap-waits", state @ ("on" | "off")] => {
            kernel.unmap_waits.store(state == "on", Ordering::Relaxed)
        }
        ["late-faults", state @ ("on" | "off")] => {
            kernel.late_faults.store(state == "on", Ordering::Relaxed)
        }
        ["clock", "simulated"] if kernel.stats.cost.model().is_some() => {
            return Err(crate::cost::NEEDS_REAL_TIME.into());
        }
        ["clock", "simulated"] => {
            clock::simulate().map_err(|error| format!("cannot simulate time: {error}"))?
        }
        ["cost", "on"] => kernel.start_cost_model()?,
        ["settle"] => kernel
            .settle()
            .map_err(|error| format!("cannot see the threads: {error}"))?,
        ["calm"] => kernel.injector.calm(),
        ["replug"] => kernel.replug(),
        [what] => kernel.inject_now(
            InjectedFault::parse(what)
                .filter(|it| it.is_event())
                .ok_or(USAGE)?,
        ),
        ["fail", ioctl, errno] => fail(kernel, ioctl, errno, "1")?,
        ["fail", ioctl, errno, count] => fail(kernel, ioctl, errno, count)?,
        ["hazards", state @ ("on" | "off" | "strict")] => {
            let switches = &mut lock(&kernel.switches);
            (switches.no_hazards, switches.is_strict) = (state == "off", state == "strict");
        }
        ["journal", "scalar-loads"] => lock(&kernel.switches).scalar_loads = true,
        ["waive", name] => (lock(&kernel.switches).waivers.grant(name)).ok_or(WAIVERS)?,
        ["drop", "none"] => lock(&kernel.switches).drop_nothing(),
        ["drop", name] => drop_named(kernel, name, None)?,
        ["drop", name, nth] => drop_named(kernel, name, Some(nth))?,
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

fn write_json(path: &str, value: &impl Serialize) -> Outcome {
    let text = serde_json::to_string_pretty(value).map_err(|error| error.to_string())?;
    std::fs::write(path, text + "\n").map_err(|error| format!("cannot write to it: {error}"))
}

fn positive(text: &str) -> Result<u64, String> {
    let number = text.parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| format!("{text:?} is not a number from 1"))
}

fn fault(text: &str) -> Result<InjectedFault, &'static str> {
    InjectedFault::parse(text).ok_or(FAULTS)
}

fn ioctl(name: &str) -> Result<&'static str, &'static str> {
    ioctl_named(name).ok_or("unknown ioctl")
}

fn fail(kernel: &Kernel, name: &str, errno: &str, count: &str) -> Outcome {
    let mut known = (1..=libc::EHWPOISON).map(Errno::from_raw);
    let errno = known.find(|known| format!("{known:?}") == errno);
    let errno = errno.ok_or("unknown errno")?;
    let count = count.parse().or(Err("the count is not a number"))?;
    kernel.injector.fail(ioctl(name)?, errno, count);
    Ok(())
}

fn drop_named(kernel: &Kernel, name: &str, nth: Option<&str>) -> Result<(), &'static str> {
    let nth = nth.map(str::parse).transpose();
    let nth = nth.or(Err("the occurrence is not a number from 1"))?;
    let known = lock(&kernel.switches).drop_named(name, nth);
    known.ok_or("no register, event or cache operation has that name")
}
