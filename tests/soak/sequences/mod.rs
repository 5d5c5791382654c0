//! Seeded random sequences of API calls, checked against a model of the OpenCL specification.
//!
//! The model applies each command to a byte array as it is enqueued. A sequence gives the driver
//! just enough events to make that the only right result, and leaves all other orders open.
//!
//! RESCL_TEST_SEEDS=FIRST..END runs those seeds alone.

mod launches;
mod lifetimes;
mod mappings;
mod memory;
mod order;
mod other_context;
mod replays;
mod sequence;
mod settings;
mod transfers;
mod work;

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;

use crate::amount;
use crate::child::{self, Backend, Child};
use crate::resource_counts;
pub use sequence::Sequence;

/// Sequences in one process, and so on one machine.
const BATCH: u64 = 50;
/// The same under injection. Only the last meets a reset or the like, which ends a process's use of KFD.
const ROUND: u64 = 5;
const ENDED_EARLY: &str = "  ended early";
const MACHINES: [&str; 10] = [
    "gfx1100",
    "gfx90a",
    "gfx1030:small-bar,gfx1100",
    "gfx1201:linux=7.2:job-timeout-ms=60000",
    "gfx1151",
    "gfx900:vram-mib=16",
    "gfx942",
    "gfx1010:small-bar:no-pcie-atomics",
    "gfx90a,gfx90a",
    "gfx1030:linux=6.1",
];

fn parse(seeds: &str) -> Range<u64> {
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Each test has 2,500 seeds of its own. The quick run takes a few for each machine.
fn seeds_of(test: u64) -> Vec<u64> {
    if let Ok(seeds) = env::var("RESCL_TEST_SEEDS") {
        return parse(&seeds).collect();
    }
    let starts = (test * 2500..).step_by(BATCH as usize).take(amount(MACHINES.len(), 50));
    starts.flat_map(|start| start..start + amount(ROUND, BATCH)).collect()
}

/// The faults to inject for a seed, and whether the application may notice them.
fn faults_for(seed: u64) -> (&'static str, bool) {
    match (seed % ROUND, seed / ROUND % 7) {
        (0, _) => ("EINTR EAGAIN evict", false),
        (1..4, _) => ("transient evict", true),
        (_, 0) => ("timeout hang", true),
        (_, 1) => ("hang", true),
        (_, 2) => ("reset", true),
        (_, 3) => ("unplug", true),
        (_, 4) => ("ECANCELED ENODEV", true),
        (_, 5) => ("reset evict transient", true),
        _ => ("timeout hang reset unplug transient", true),
    }
}

/// Linux 7.2 tells KFD's users of an unplug with SIGBUS, which a program must catch to go on. One
/// that comes from an access still ends the process.
fn survive_unplugs() {
    extern "C" fn handle(signal: i32, info: &libc::siginfo_t, _: usize) {
        if info.si_code > 0 {
            // SAFETY: the default action needs nothing.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
    // SAFETY: zeros make a valid action, and the handler has the signature that its flag declares.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

fn run_seeds(seeds: Range<u64>, injects: bool) {
    survive_unplugs();
    // KFD and the simulator keep some things from their first use until the process ends.
    Sequence::warm_up();
    let baseline = resource_counts::at_rest();
    for seed in seeds {
        child::reset_watchdog();
        eprintln!("seed {seed}");
        let (faults, are_noticed) = faults_for(seed);
        if injects {
            let one_in = if are_noticed { [10, 40, 120] } else { [3, 5, 10] }[seed as usize % 3];
            eprintln!("  {faults} at one ioctl in {one_in}");
            child::tell_simulator(&format!("random {seed} {one_in} {faults}"));
        }
        if !Sequence::run(seed, injects && are_noticed) {
            eprintln!("{ENDED_EARLY}");
        }
        resource_counts::assert_back_at(&baseline);
        if injects {
            child::tell_simulator("calm");
            child::tell_simulator("replug");
            eprintln!("  a new context");
            Sequence::warm_up();
            resource_counts::assert_back_at(&baseline);
        }
    }
}

fn check(test: u64, backend: Backend, injects: bool) {
    child::as_child(|seeds| run_seeds(parse(seeds), injects));
    let (all, per_process) = (seeds_of(test), if injects { ROUND } else { BATCH });
    let tally = std::sync::Mutex::new((Vec::new(), BTreeMap::new(), 0));
    child::side_by_side(all.chunk_by(|a, b| a / per_process == b / per_process), |seeds| {
        let machine = MACHINES[(seeds[0] / BATCH) as usize % MACHINES.len()];
        let case = format!("{}..{}", seeds[0], seeds[0] + seeds.len() as u64);
        let child = Child::of_this_test(machine, backend, &case);
        let report = if injects { child.with_journal() } else { child }.run();
        let (failures, injected, ended_early) = &mut *tally.lock().unwrap();
        for fault in report.injections().into_iter().filter_map(|(fault, _)| fault) {
            *injected.entry(fault).or_insert(0) += 1;
        }
        *ended_early += report.output.matches(ENDED_EARLY).count();
        if !report.passed() {
            let end = report.first_error().unwrap_or(report.output.len());
            let start = report.output[..end].rfind("\nseed ").map_or(0, |start| start + 1);
            let log = report.output[start..].split("\nseed ").next().unwrap();
            println!("{machine}, seeds {case}: {}\n{log}\n", report.status);
            failures.push(log.lines().next().unwrap_or_default().to_owned());
        }
        failures.len() < 3
    });
    let (failures, injected, ended_early) = tally.into_inner().unwrap();
    assert!(failures.is_empty(), "{failures:?}: repeat one with RESCL_TEST_SEEDS=SEED..SEED+1");
    println!(
        "{} sequences, {ended_early} ended early by these injected faults: {injected:?}",
        all.len()
    );
    assert!(all.len() < 50 || (ended_early > 0) == injects);
}

#[test]
fn on_the_render_node() {
    check(0, Backend::Drm, false);
}

#[test]
fn on_kfd() {
    check(1, Backend::Kfd, false);
}

#[test]
fn with_injected_faults_on_the_render_node() {
    check(2, Backend::Drm, true);
}

#[test]
fn with_injected_faults_on_kfd() {
    check(3, Backend::Kfd, true);
}

/// With no simulator to inject faults or to count leaks. `make test-vm` runs it in the guest.
#[test]
#[ignore = "it needs RESCL_GUEST_SEEDS, and `rescl run`"]
fn on_this_machine() {
    let seeds = env::var("RESCL_GUEST_SEEDS").expect("RESCL_GUEST_SEEDS names the seeds");
    for seed in parse(&seeds) {
        eprintln!("seed {seed}");
        assert!(Sequence::run(seed, false));
    }
}
