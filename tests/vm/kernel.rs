//! The guest's kernel: what it is, its parameters and its log.

use std::fs;

use crate::common::{Outcome, built};
use crate::support::Host;

#[test]
fn amdgpu_is_as_debian_signed_it_and_there_is_no_network() {
    let script = "cat /sys/module/amdgpu/initstate /proc/sys/kernel/tainted; ls /sys/class/net";
    assert_eq!(Outcome::of(&mut Host::new().shell(script)).succeeded().stdout, "live\n0\nlo\n");
}

#[test]
fn parameters_reach_the_module() {
    let host = Host::new();
    let mut command = host.run("none");
    command.args(["--vm-parameter", "noretry=0", "--vm-parameter", "lockup_timeout=1,-1", "cat"]);
    command.args(
        ["noretry", "lockup_timeout"].map(|it| format!("/sys/module/amdgpu/parameters/{it}")),
    );
    assert_eq!(Outcome::of(&mut command).succeeded().stdout, "0\n1,-1\n");
}

#[test]
fn bad_parameters_are_refused_before_a_boot() {
    for (parameter, code, reason) in [
        ("no_retry=0", 125, "amdgpu has no parameter no_retry"),
        ("noretry", 2, "NAME=VALUE"),
        ("noretry=0 debug_mask=1", 2, "NAME=VALUE"),
    ] {
        let outcome =
            Outcome::of(Host::new().run("none").args(["--vm-parameter", parameter, "true"]));
        assert_eq!(outcome.code, Some(code));
        assert!(outcome.stderr.contains(reason), "{outcome:?}");
    }
}

#[test]
fn the_log_is_kept_and_its_errors_and_warnings_are_told() {
    let host = Host::new();
    let script =
        "for line in '<6>calm' '<3>wrong' '<4>WARNING: odd'; do echo $line >/dev/kmsg; done";
    let mut command = host.run("none");
    let told =
        Outcome::of(command.args(["--vm-log", "../log", "sh", "-c", script])).succeeded().stderr;
    assert!(told.contains("kernel: wrong\n") && told.contains("kernel: WARNING: odd\n"), "{told}");
    assert!(!told.contains("calm"), "{told}");
    assert!(fs::read_to_string(host.path("log")).unwrap().contains("calm"));
}

#[test]
fn reports_do_not_take_the_guest_for_hardware() {
    let host = Host::new();
    let mut command = host.run("none");
    // Trying the compiler would take a minute under emulation.
    command.env("RESCL_CLANG", "/no/clang").arg(built("rescl")).arg("doctor");
    let outcome = Outcome::of(&mut command);
    assert!(outcome.stdout.contains("in a virtual machine with a SIMULATED GPU"), "{outcome:?}");
}
