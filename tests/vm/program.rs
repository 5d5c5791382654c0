//! What goes into the program and comes out of it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use crate::common::Outcome;
use crate::support::{Host, started};

#[test]
fn streams_arrive_whole_and_apart() {
    let host = Host::new();
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<u8> = (0..1 << 20).map(|_| random.u8(..)).collect();
    fs::write(host.path("input"), &input).unwrap();
    let mut command = host.shell(r"cat; printf '\0\377\r\n' >/dev/stderr; exit 3");
    let output = command.stdin(File::open(host.path("input")).unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(output.stdout == input, "{} bytes", output.stdout.len());
    assert!(output.stderr.ends_with(b"\n\0\xff\r\n"), "{:?}", output.stderr);
    host.assert_nothing_is_left();
}

#[test]
fn arguments_environment_and_directory_keep_every_byte() {
    let host = Host::new();
    let odd = OsStr::from_bytes(b"a b,c:'d\"$e\\\n\xff*");
    let directory = host.path(odd);
    fs::create_dir(&directory).unwrap();
    let mut command = host.shell(r#"printf '%s|' "$@" "$ODD" "$(pwd -P)"; echo >made"#);
    command.args([odd, odd, "".as_ref()]).env("ODD", odd).current_dir(&directory);
    let expected = [odd, "".as_ref(), odd, directory.as_ref(), "".as_ref()].join(OsStr::new("|"));
    assert_eq!(OsStr::from_bytes(&command.output().unwrap().stdout), expected);
    assert!(directory.join("made").exists());
}

#[test]
fn a_signal_that_ends_the_program_ends_rescl() {
    // What the program leaves running does not hold the run up.
    let output = Host::new().shell("sleep 1000 & kill -SEGV $$").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
}

#[test]
fn a_program_that_cannot_start_gives_the_status_of_a_shell() {
    for (program, code) in [("no-such-program", 127), ("/etc/passwd", 126)] {
        let outcome = Outcome::of(Host::new().run("none").arg(program));
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
        assert!(outcome.stderr.contains(&format!("cannot run {program}")), "{outcome:?}");
    }
}

#[test]
fn a_reader_that_leaves_breaks_the_pipe() {
    let host = Host::new();
    let mut child = started(&mut host.shell("exec yes"));
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGPIPE));
}

#[test]
fn each_run_has_the_hosts_date_and_its_own_random_numbers() {
    let host = Host::new();
    let run = || {
        fs::write(host.path("work/before"), "").unwrap();
        let script = "test $(date +%s) -ge $(stat -c %Y before) && od -N16 -x /dev/urandom";
        Outcome::of(&mut host.shell(script)).succeeded().stdout
    };
    assert_ne!(run(), run());
}
