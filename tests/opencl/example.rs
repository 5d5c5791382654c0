//! examples/svm_tree.c, as `make demo` runs it and with its bug switched on.

use std::process::Command;

use crate::support::*;

fn run_example(arguments: &[&str]) -> Outcome {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/svm_tree.c");
    let mut cc = Command::new("cc");
    Outcome::of(cc.args([source, "-lOpenCL", "-o"]).arg(scratch("svm_tree"))).succeeded();
    let mut command = rescl(&["run", "--sim", "gfx1100", "--"]);
    Outcome::of(command.arg(scratch("svm_tree")).args(arguments).env("RESCL_LOG", "info"))
}

/// The address that the example printed for an allocation.
fn allocation<'a>(outcome: &'a Outcome, name: &str) -> &'a str {
    let line = outcome.stdout.lines().find_map(|line| line.strip_prefix(name));
    line.and_then(|rest| rest.split_whitespace().next()).expect(name)
}

#[test]
fn gives_the_hosts_result_and_shows_the_residency_list() {
    let outcome = run_example(&[]).succeeded();
    assert_holds(&outcome.stdout, "OK: 1024 of 1024 sums match");
    for name in ["index", "nodes", "samples", "sums"] {
        assert_holds(&outcome.stderr, allocation(&outcome, name).trim_start_matches("0x"));
    }
    audit(&outcome.stderr, false);
}

#[test]
fn fails_with_an_event_error_when_the_large_allocation_is_left_out() {
    let outcome = run_example(&["--omit-samples"]);
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    assert_holds(&outcome.stderr, &format!("event ended with error status {CL_OUT_OF_RESOURCES}"));
    audit(&outcome.stderr, true);

    let samples = u64::from_str_radix(&allocation(&outcome, "samples")[2..], 16).unwrap();
    let fault = &journal::events("fault")[0];
    assert_eq!(fault["cause"], "unlisted");
    assert!((samples..samples + 2 * MIB as u64).contains(&journal::number(&fault["address"])));
}
