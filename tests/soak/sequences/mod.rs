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
mod sequence;
mod transfers;

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;

use crate::amount;
use crate::census;
use crate::trial::{self, Backend, Trial};
pub use sequence::Sequence;

/// Sequences in one process, and so on one machine.
const BATCH: u64 = 50;
/// The same under injection. Only the last meets a reset or the like, which ends a process's use of KFD.
const ROUND: u64 = 5;
const CUT_SHORT: &str = "  cut short";
const MACHINES: [&str; 10] = [
    "gfx1100",
    "gfx90a",
    "gfx1030:small-bar,gfx1100",
    "gfx1201",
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

/// Each test has 2,500 seeds of its own. The slice takes a few for each machine.
fn seeds_of(test: u64) -> Vec<u64> {
    if let Ok(seeds) = env::var("RESCL_TEST_SEEDS") {
        return parse(&seeds).collect();
    }
    let starts = (test * 2500..).step_by(BATCH as usize).take(amount(MACHINES.len(), 50));
    starts.flat_map(|start| start..start + amount(ROUND, BATCH)).collect()
}

/// The troubles for a seed, and whether the application may notice them.
fn troubles(seed: u64) -> (&'static str, bool) {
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

fn run_seeds(seeds: Range<u64>, injects: bool) {
    // KFD and the simulator keep some things from their first use until the process ends.
    Sequence::warm_up();
    let baseline = census::at_rest();
    for seed in seeds {
        trial::reset_watchdog();
        eprintln!("seed {seed}");
        let (troubles, are_noticed) = troubles(seed);
        if injects {
            let one_in = if are_noticed { [10, 40, 120] } else { [3, 5, 10] }[seed as usize % 3];
            eprintln!("  {troubles} at one ioctl in {one_in}");
            trial::order(&format!("random {seed} {one_in} {troubles}"));
        }
        if !Sequence::run(seed, injects && are_noticed) {
            eprintln!("{CUT_SHORT}");
        }
        census::await_return_to(&baseline);
        if injects {
            trial::order("calm");
            trial::order("replug");
            eprintln!("  a new context");
            Sequence::warm_up();
            census::await_return_to(&baseline);
        }
    }
}

fn check(test: u64, backend: Backend, injects: bool) {
    trial::as_child(|seeds| run_seeds(parse(seeds), injects));
    let (all, per_process) = (seeds_of(test), if injects { ROUND } else { BATCH });
    let (mut failures, mut injected, mut cut_short) = (Vec::new(), BTreeMap::new(), 0);
    for seeds in all.chunk_by(|a, b| a / per_process == b / per_process) {
        let machine = MACHINES[(seeds[0] / BATCH) as usize % MACHINES.len()];
        let case = format!("{}..{}", seeds[0], seeds[0] + seeds.len() as u64);
        let trial = Trial::of_this_test(machine, backend, &case);
        let record = if injects { trial.with_journal() } else { trial }.run();
        for trouble in record.injections().into_iter().filter_map(|(trouble, _)| trouble) {
            *injected.entry(trouble).or_insert(0) += 1;
        }
        cut_short += record.output.matches(CUT_SHORT).count();
        if !record.passed() {
            let end = record.complaint().unwrap_or(record.output.len());
            let start = record.output[..end].rfind("\nseed ").map_or(0, |start| start + 1);
            let log = record.output[start..].split("\nseed ").next().unwrap();
            println!("{machine}, seeds {case}: {}\n{log}\n", record.status);
            failures.push(log.lines().next().unwrap_or_default().to_owned());
        }
        if failures.len() == 3 {
            break;
        }
    }
    assert!(failures.is_empty(), "{failures:?}: repeat one with RESCL_TEST_SEEDS=SEED..SEED+1");
    println!("{} sequences, {cut_short} cut short by these troubles: {injected:?}", all.len());
    assert!(all.len() < 50 || (cut_short > 0) == injects);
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
fn with_trouble_on_the_render_node() {
    check(2, Backend::Drm, true);
}

#[test]
fn with_trouble_on_kfd() {
    check(3, Backend::Kfd, true);
}
