//! Runs the programs of other tests in the guest: the experiments, and the soak's sequences.

use std::process::Command;

use serde_json::Value;

use crate::common::Outcome;
use crate::gpu::{build_kernels, in_guest};
use crate::support::Host;

/// Linux 7.2's own time-out, and little enough VRAM to run out of.
const GPU: &str = "gfx90a:job-timeout-ms=2000:vram-mib=256";

/// Builds the test of this name, which is `./program` in the guest.
fn host_with_test(name: &str) -> Host {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--release", "--no-run", "--message-format=json", "--test", name]);
    let messages = Outcome::of(cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")));
    let messages = messages.succeeded().stdout;
    let mut messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (built, host) = (messages.find(|it| it["target"]["name"] == name).unwrap(), Host::new());
    std::os::unix::fs::symlink(built["executable"].as_str().unwrap(), host.path("program"))
        .unwrap();
    host
}

/// A script that has `work` for each back end.
fn on_each_backend(work: &str) -> String {
    format!("for backend in drm kfd; do export RESCL_BACKEND=$backend; {work}; done")
}

/// EXPERIMENTS is a regular expression that chooses among the `BACKEND:NAME`.
#[test]
fn the_experiments_end_as_the_documents_say() {
    let host = host_with_test("experiments");
    build_kernels(&host, &on_each_backend("../program lab::"));
    // A gfx9 GPU records only the faults that it logs.
    let each = r#"echo 0 >/proc/sys/kernel/printk_ratelimit
        for name in $(../program --list | sed -n 's/: test$//p'); do
            case $backend:$name in kfd:*_in_time_on_the_render_node) continue ;; esac
            echo $backend:$name | grep -qE "$EXPERIMENTS" || continue
            echo "experiment $backend $name" >/dev/kmsg
            timeout 120 ../program --exact $name --nocapture >output 2>&1 && end=passed || end=FAILED
            echo "$end: $backend $name" | tee /dev/kmsg
            [ $end = passed ] && sed -n '/ faults came /p' output || cat output
        done"#;
    let run = in_guest(&host, GPU, &on_each_backend(each));
    let output = run.outcome.succeeded().stdout;
    println!("{output}");
    assert!(output.contains("passed: ") && !output.contains("FAILED: "));
    let is_bug = |line: &&String| line.contains("WARNING") || line.contains("BUG");
    assert_eq!(run.troubles.iter().find(is_bug), None);
}

/// RESCL_TEST_SEEDS=FIRST..END chooses others.
#[test]
fn random_sequences_of_calls_agree_with_their_model() {
    let host = host_with_test("soak");
    let run = "../program --ignored --nocapture sequences::on_this_machine || exit";
    let script =
        format!("export RESCL_GUEST_SEEDS=${{RESCL_TEST_SEEDS-0..12}}; {}", on_each_backend(run));
    build_kernels(&host, &script);
    let output = in_guest(&host, "gfx90a:job-timeout-ms=2000", &script).quiet().stdout;
    assert_eq!(output.matches("1 passed").count(), 2, "{output}");
}
