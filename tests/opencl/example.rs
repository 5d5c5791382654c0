//! The programs in examples/: svm_tree as `make demo` runs it and with its bug, and system_svm.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

fn compile_example(name: &str) -> PathBuf {
    let source = format!("{}/../examples/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let program = scratch("examples").join(name);
    fs::create_dir(scratch("examples")).unwrap();
    Outcome::of(Command::new("cc").args([&source, "-lOpenCL", "-o"]).arg(&program)).succeeded();
    program
}

/// Runs the last step of `make demo` on a machine that has the given GPUs.
fn demo_on(spec: &str) -> Outcome {
    compile_example("svm_tree");
    symlink(built("rescl"), scratch("rescl")).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/demo");
    Outcome::of(rescl(&["run", "--sim", spec, "--", script]).arg(scratch(""))).succeeded()
}

/// The address that the example printed for an allocation.
fn allocation<'a>(outcome: &'a Outcome, name: &str) -> &'a str {
    let line = outcome.stdout.lines().find_map(|line| line.strip_prefix(name));
    line.and_then(|rest| rest.split_whitespace().next()).expect(name)
}

#[test]
fn the_demo_uses_the_machines_gpu() {
    let outcome = demo_on(&tested_gpu());
    assert_holds(&outcome.stdout, "OK: ");
    assert_eq!(outcome.stderr.matches("simulated").count(), 1, "only the outer command simulates");
}

#[test]
fn the_demo_simulates_a_missing_gpu_and_shows_result_and_residency_list() {
    let outcome = demo_on("none");
    assert_holds(&outcome.stderr, "the GPU is simulated (gfx1100)");
    assert_holds(&outcome.stdout, "OK: 1024 of 1024 sums match");
    for name in ["index", "nodes", "samples", "sums"] {
        assert_holds(&outcome.stderr, allocation(&outcome, name).trim_start_matches("0x"));
    }
    audit(&outcome.stderr, false);
}

#[test]
fn fails_with_an_event_error_when_the_large_allocation_is_left_out() {
    let mut command = rescl(&["run", "--sim", &tested_gpu(), "--"]);
    command.env("RESCL_BACKEND", "drm");
    let outcome = Outcome::of(command.arg(compile_example("svm_tree")).arg("--omit-samples"));
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    assert_holds(&outcome.stderr, &format!("event ended with error status {CL_OUT_OF_RESOURCES}"));
    audit(&outcome.stderr, true);

    let samples = u64::from_str_radix(&allocation(&outcome, "samples")[2..], 16).unwrap();
    let fault = &journal::events("fault")[0];
    assert_eq!(fault["cause"], "unlisted");
    assert!((samples..samples + 2 * MIB as u64).contains(&journal::number(&fault["address"])));
}

#[test]
fn a_kernel_walks_heap_stack_static_and_file_memory_where_there_is_system_svm() {
    let program = compile_example("system_svm");
    let run = |gpu| {
        let mut command = rescl(&["run", "--sim", gpu, "--"]);
        Outcome::of(command.arg(&program).env_remove("RESCL_BACKEND"))
    };
    for gpu in ["gfx90a", "gfx942"] {
        let outcome = run(gpu).succeeded();
        for part in ["sum is 1111", "sum is 5111", "OK: "] {
            assert_holds(&outcome.stdout, part);
        }
        audit(&outcome.stderr, false);
    }
    assert_eq!(["gfx1100", "gfx90a:no-hmm"].map(|gpu| run(gpu).code), [Some(77); 2]);
}
