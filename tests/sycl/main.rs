//! SYCL programs that DPC++ has compiled. Each checks its own results against the host.

#[path = "../common/mod.rs"]
mod common;
mod dpcpp;

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use common::{Outcome, built};
use dpcpp::Program;

const GPUS: [&str; 3] = ["gfx90a", "gfx1100", "gfx1201"];
const OPTIMISED: &[&str] = &["-O2"];
const WITH_RUNTIME: &[&str] = &["-O2", "-lur_loader"];
const FOR_DEBUGGING: &[&str] = &["-O0", "-g"];

/// On each GPU, and once more under the check, which must find nothing.
fn assert_right(name: &str, options: &[&str], printed: &[&str]) {
    let (program, printed) =
        (Program::of(name, options), BTreeSet::from_iter(printed.iter().map(|it| it.to_string())));
    for gpu in GPUS {
        assert_eq!(program.assert_passes(gpu, &[]), printed);
    }
    assert_eq!(program.assert_passes("gfx1100", &["--check"]), printed);
}

#[test]
fn memory() {
    assert_right("memory", OPTIMISED, &[]);
}

#[test]
fn groups() {
    assert_right("groups", OPTIMISED, &[]);
}

#[test]
fn queues() {
    assert_right("queues", WITH_RUNTIME, &[]);
}

const PRINTED: &[&str] = &[
    "stream 0 1.5 0, -7",
    "stream 1 2.5 1, -7",
    "printf 0 1.50 text 10000000000",
    "printf 1 2.50 text 10000000001",
];

#[test]
fn language() {
    assert_right("language", OPTIMISED, PRINTED);
}

#[test]
fn language_built_for_debugging() {
    assert_right("language", FOR_DEBUGGING, PRINTED);
}

#[test]
fn a_false_assertion_is_told_and_aborts() {
    for options in [OPTIMISED, FOR_DEBUGGING] {
        let program = Program::of("language", options);
        let mut command = program.command("gfx1100", &[]);
        let Outcome { code, stdout, stderr } =
            Outcome::of(command.arg("a_false_assertion_aborts").env("WRONG_ITEM", "3"));
        let place = format!("language.cpp:{}: ", program.line_of("asserted"));
        let told = "global id: [3,0,0], local id: [3,0,0] Assertion `i != wrong` failed.";
        assert!(stderr.contains(&place) && stderr.contains(told), "{stderr}");
        assert_eq!((code, &*stdout), (None, ""));
    }
}

/// DPC++ would run a graph's nodes one by one if the device had no command buffers.
#[test]
fn graphs_run_as_command_buffers() {
    let (program, directory) = (Program::of("queues", WITH_RUNTIME), tempfile::tempdir().unwrap());
    let trace = directory.path().join("graphs.trace").display().to_string();
    let cases = program.source.lines().filter_map(|it| it.strip_prefix("CASE(")?.split(')').next());
    let graphs = cases.filter(|it| it.starts_with("graph_"));
    Outcome::of(program.command("gfx1100", &["--trace", &trace]).args(graphs)).succeeded();
    let mut show = std::process::Command::new(built("rescl"));
    let calls = Outcome::of(show.args(["trace", "show", &trace])).succeeded().stdout;
    // A trace has a command for each end of a replay.
    let commands =
        String::from_iter(calls.split_inclusive('\n').filter(|it| it.starts_with("command ")));
    let parts = Vec::from_iter(commands.split("clEnqueueCommandBufferKHR"));
    let launches =
        |first| parts[first..].iter().step_by(2).map(|it| it.matches(", launch #").count()).sum();
    // One launch comes before the graph that is profiled.
    assert_eq!((parts.len() / 2, launches(1), launches(0)), (13, 22, 1), "{commands}");
}

#[test]
fn mistakes_are_found_with_their_lines() {
    for options in [&["-O2", "-g"], FOR_DEBUGGING] {
        let (program, directory) = (Program::of("mistakes", options), tempfile::tempdir().unwrap());
        let json = directory.path().join("findings.json").display().to_string();
        let outcome = Outcome::of(&mut program.command("gfx1100", &["--check-json", &json]));
        assert_eq!(outcome.code, Some(66), "{}{}", outcome.stdout, outcome.stderr);
        let document: Value = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
        let findings = document["findings"].as_array().unwrap();
        let places = findings.iter().map(|it| {
            assert_eq!(it["source"]["file"].as_str(), program.file.to_str());
            (it["kind"].as_str().unwrap(), it["source"]["line"].as_u64().unwrap() as usize)
        });
        let expected = [
            ("use-after-free", "second read"),
            ("use-after-free", "counter updated"),
            ("overrun", "buffer written"),
            ("overrun", "tile read"),
        ];
        assert_eq!(
            Vec::from_iter(places),
            expected.map(|it| (it.0, program.line_of(it.1))),
            "{}",
            outcome.stderr
        );
        for (label, comment) in [
            ("allocated", "second allocated"),
            ("freed", "second freed"),
            ("freed", "counter freed"),
            ("enqueued", "sum enqueued"),
        ] {
            // The row, or the next after one that stands for SYCL's headers.
            let place = format!("mistakes.cpp:{}", program.line_of(comment));
            let label = format!(" {label} | ");
            let rows = outcome.stderr.split(&label).skip(1);
            assert!(
                rows.flat_map(|it| it.lines().take(2)).any(|it| it.ends_with(&place)),
                "{comment}: {}",
                outcome.stderr
            );
        }
        assert!(
            outcome.stderr.contains("kernel `use_after_free(sycl::queue&)::{lambda()#1}`"),
            "{}",
            outcome.stderr
        );
    }
}
