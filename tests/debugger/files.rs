//! The `rescl trace` commands on files that are cut short, foreign or not there.

use std::fs;

use crate::common::Outcome;
use crate::support::{Scratch, assert_holds, in_repository};

const COMMANDS: [&[&str]; 4] =
    [&["show", "t"], &["why", "t", "0x7f0000010000"], &["export", "t"], &["report", "t"]];

fn sample() -> Vec<u8> {
    fs::read(in_repository("tests/trace/v1.trace")).unwrap()
}

#[test]
fn what_is_no_trace_gets_its_reason_and_no_output() {
    let scratch = Scratch::new();
    for (contents, reason) in [
        (None, "No such file"),
        (Some(""), "the file is empty"),
        (Some("{\"traceEvents\": []}"), "not a rescl trace"),
        (Some("rescl-trace 99\n"), "format version 99"),
    ] {
        contents.inspect(|contents| fs::write(scratch.path("t"), contents).unwrap());
        for command in COMMANDS {
            let outcome = Outcome::of(scratch.rescl(&["trace"]).args(command));
            assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(2), ""));
            assert_holds(&outcome.stderr, reason);
            assert!(!scratch.path("t.json").exists() && !scratch.path("t.html").exists());
        }
    }
}

#[test]
fn a_cut_trace_gives_what_it_holds_and_says_so() {
    let (scratch, sample) = (Scratch::new(), sample());
    let first_end = sample.windows(10).position(|bytes| bytes == b"Completion").unwrap();
    fs::write(scratch.path("t"), &sample[..first_end]).unwrap();
    for command in COMMANDS {
        assert_holds(
            &Outcome::of(scratch.rescl(&["trace"]).args(command)).succeeded().stderr,
            "cut short",
        );
    }
    let shown = scratch.trace(COMMANDS[0]);
    assert_holds(&shown, "5 allocations, 1 launch, 1 submission, 0 findings");
    assert_holds(&shown, "gfx1100: no end is recorded");
}

#[test]
fn what_is_not_in_the_trace_is_status_1_and_the_trace_is_never_overwritten() {
    let scratch = Scratch::new();
    fs::write(scratch.path("t"), sample()).unwrap();
    let status = |arguments: &[&str]| Outcome::of(scratch.rescl(&["trace"]).args(arguments)).code;
    assert_eq!(status(&["why", "t", "0x9999"]), Some(1));
    assert_eq!(status(&["show", "t", "--submission", "4"]), Some(1));
    assert_eq!(status(&["report", "t", "-o", "./t"]), Some(2));
    assert_eq!(fs::read(scratch.path("t")).unwrap(), sample());
}

#[test]
fn an_export_or_a_page_replaces_only_an_earlier_one() {
    let scratch = Scratch::new();
    fs::write(scratch.path("t"), sample()).unwrap();
    for (command, output, other) in [
        ("export", "t.json", "{\"format\": \"rescl-check\"}"),
        ("report", "t.html", "<!doctype html><title>Mine</title>"),
    ] {
        scratch.trace(&[command, "t"]);
        scratch.trace(&[command, "t"]);
        fs::write(scratch.path(output), other).unwrap();
        let outcome = Outcome::of(&mut scratch.rescl(&["trace", command, "t"]));
        assert_eq!(outcome.code, Some(2));
        assert_eq!(fs::read_to_string(scratch.path(output)).unwrap(), other);
    }
}
