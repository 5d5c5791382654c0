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

use std::env;
use std::ops::Range;

use crate::amount;
use crate::census::Census;
use crate::trial::{self, Backend, Trial};
pub use sequence::Sequence;

/// Sequences in one process, and so on one machine.
const BATCH: u64 = 50;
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
fn batches(test: u64) -> Vec<Range<u64>> {
    if let Ok(seeds) = env::var("RESCL_TEST_SEEDS") {
        let seeds: Vec<_> = parse(&seeds).collect();
        let batches = seeds.chunk_by(|a, b| a / BATCH == b / BATCH);
        return batches.map(|batch| batch[0]..batch[0] + batch.len() as u64).collect();
    }
    let starts = (test * 2500..).step_by(BATCH as usize).take(amount(MACHINES.len(), 50));
    starts.map(|start| start..start + amount(6, BATCH)).collect()
}

fn run_seeds(seeds: Range<u64>) {
    // KFD and the simulator keep some things from their first use until the process ends.
    Sequence::warm_up();
    let mut census = Census::new();
    let baseline = census.at_rest();
    for seed in seeds {
        trial::reset_watchdog();
        eprintln!("seed {seed}");
        Sequence::run(seed, false);
        census.await_return_to(&baseline);
    }
}

fn check(test: u64, backend: Backend) {
    trial::as_child(|seeds| run_seeds(parse(seeds)));
    let mut failures = Vec::new();
    for seeds in batches(test) {
        let machine = MACHINES[(seeds.start / BATCH) as usize % MACHINES.len()];
        let record = Trial::of_this_test(machine, backend, &format!("{seeds:?}")).run();
        if !record.passed() {
            let end = record.complaint().unwrap_or(record.output.len());
            let start = record.output[..end].rfind("\nseed ").map_or(0, |start| start + 1);
            let log = record.output[start..].split("\nseed ").next().unwrap();
            println!("{machine}, seeds {seeds:?}: {}\n{log}\n", record.status);
            failures.push(log.lines().next().unwrap_or_default().to_owned());
        }
        if failures.len() == 3 {
            break;
        }
    }
    assert!(failures.is_empty(), "{failures:?}: repeat one with RESCL_TEST_SEEDS=SEED..SEED+1");
}

#[test]
fn on_the_render_node() {
    check(0, Backend::Drm);
}

#[test]
fn on_kfd() {
    check(1, Backend::Kfd);
}
