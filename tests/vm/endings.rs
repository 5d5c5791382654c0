//! Runs that end early say why, and leave nothing behind.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::common::Outcome;
use crate::support::{Host, signal, started};

#[test]
fn an_interrupt_reaches_the_program() {
    let host = Host::new();
    // Input that the program does not read must not hold the signal up.
    let mut command = host.shell("trap 'exit 7' INT; echo; while :; do sleep 1; done");
    let mut child = started(command.stdin(fs::File::open("/dev/zero").unwrap()));
    signal(child.id().cast_signed(), libc::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(7));
    host.assert_nothing_is_left();
}

#[test]
fn a_second_signal_ends_a_program_that_ignores_them() {
    let host = Host::new();
    let mut child = started(host.shell("trap '' INT TERM; echo; cat").stdin(Stdio::piped()));
    let _input = child.stdin.take();
    signal(child.id().cast_signed(), libc::SIGINT);
    signal(child.id().cast_signed(), libc::SIGTERM);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    host.assert_nothing_is_left();
}

#[test]
fn the_death_of_qemu_is_told() {
    let host = Host::new();
    let child = started(&mut host.shell("echo; sleep 1000"));
    let [qemu] = host.helpers()[..] else { panic!("{:?}", host.helpers()) };
    signal(qemu, libc::SIGKILL);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the virtual machine ended early"));
    host.assert_nothing_is_left();
}

#[test]
fn a_panic_of_the_guests_kernel_is_told() {
    let host = Host::new();
    let outcome = Outcome::of(&mut host.shell("echo c >/proc/sysrq-trigger"));
    assert_eq!(outcome.code, Some(125));
    assert!(outcome.stderr.contains("the guest's kernel: Kernel panic"), "{outcome:?}");
    host.assert_nothing_is_left();
}

#[test]
fn the_death_of_the_gpu_is_told() {
    let host = Host::new();
    let rescl = host.copy_of_rescl(true);
    let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/vm/dying-gpu.sh");
    std::os::unix::fs::symlink(stand_in, rescl.with_file_name("rescl-vm-gpu")).unwrap();
    let outcome = Outcome::of(host.run_with(&rescl, "gfx90a").arg("true"));
    assert_eq!(outcome.code, Some(125));
    assert!(outcome.stderr.contains("the GPU ended early (exit status: 9)"), "{outcome:?}");
    host.assert_nothing_is_left();
}

#[test]
fn a_missing_part_names_its_remedy() {
    for has_machine in [false, true] {
        let host = Host::new();
        let outcome =
            Outcome::of(host.run_with(&host.copy_of_rescl(has_machine), "gfx90a").arg("true"));
        assert_eq!(outcome.code, Some(125));
        assert!(outcome.stderr.contains("`make vm`"), "{outcome:?}");
    }
}
