//! Checking beyond one program and one bug: other processes, crashes, and what is always on.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use rescl::trace::Line;
use rescl::trace::finding::Kind;
use serde_json::json;

use crate::common::{Outcome, runs_all};
use crate::support::{DRM, KFD, Scratch, assert_holds, in_repository, shown, without_notes};

#[test]
fn findings_in_children_fail_a_script_that_succeeds_and_outlast_one_that_does_not() {
    let scratch = Scratch::new();
    scratch.compile("gallery/double_free", "first", &[]);
    scratch.compile("gallery/stale_entry", "second", &[]);
    for (ending, code, signal) in
        [("exit 0", Some(66), None), ("exit 3", Some(3), None), ("kill -KILL $$", None, Some(9))]
    {
        let script = format!("./first & ./second; wait; {ending}");
        let mut command = scratch.run(DRM, &["--check-json=out.json", "sh", "-c", &script]);
        let status = command.output().unwrap().status;
        assert_eq!((status.code(), status.signal()), (code, signal));
        let document = scratch.json("out.json");
        let mut findings = document["findings"].as_array().unwrap().clone();
        findings.sort_by_key(|finding| finding["count"].as_u64());
        assert_eq!(
            Vec::from_iter(findings.iter().map(|f| &f["kind"])),
            ["double-free", "stale-entry"]
        );
        assert_ne!(findings[0]["pid"], findings[1]["pid"]);
    }
}

#[test]
fn the_variables_alone_check_as_with_an_installed_driver() {
    let scratch = Scratch::new();
    scratch.compile("gallery/stale_entry", "bug", &[]);
    let mut command = scratch.run(DRM, &["./bug"]);
    let outcome = Outcome::of(command.env("RESCL_CHECK", "1").env("RESCL_CHECK_JSON", "lines"));
    assert_eq!(outcome.code, Some(66));
    assert!(outcome.stdout.ends_with("right\n"), "{}", outcome.stdout);
    assert!(
        outcome.stderr.ends_with("rescl: 1 finding, and 4 repeats not shown\n"),
        "{}",
        outcome.stderr
    );
    let text = fs::read_to_string(scratch.path("lines")).unwrap();
    let kind =
        |line| serde_json::from_str::<Line>(line).unwrap().finding.map(|finding| finding.kind);
    assert_eq!(
        Vec::from_iter(text.lines().map(kind)),
        [Some(Kind::StaleEntry), None, None, None, None, Some(Kind::Leak)]
    );
}

#[test]
fn an_optimised_program_without_debug_information_still_gets_its_callers() {
    let scratch = Scratch::new();
    for (options, function) in [(["-O2", "-g0"], json!("main")), (["-O2", "-s"], json!(null))] {
        scratch.compile("gallery/double_free", "bug", &options);
        Outcome::of(&mut scratch.run(DRM, &["--check-json=out.json", "./bug"]));
        let caller = &scratch.json("out.json")["findings"][0]["call"][0];
        assert_eq!((&caller["function"], &caller["line"]), (&function, &json!(null)));
        assert!(caller["module"].as_str().unwrap().ends_with("/bug"), "{caller}");
    }
}

#[test]
fn a_program_whose_path_is_not_utf_8_gets_its_names_now_and_from_the_trace() {
    let scratch = Scratch::new();
    scratch.compile("gallery/missing_node", "bug", &[]);
    let program = scratch.path("").join(OsStr::from_bytes(b"caf\xe9 \\x41"));
    fs::rename(scratch.path("bug"), &program).unwrap();
    let outcome = Outcome::of(scratch.run(DRM, &["--check", "--trace=t"]).arg(program));
    assert_holds(&outcome.stderr, "allocated | append at ");
    let story = scratch.trace(&["why", "t", shown(&outcome, "memory")[0]]);
    assert_holds(&story, "    append at ");
}

#[test]
fn a_timeline_names_the_programs_call_and_not_a_system_headers() {
    let scratch = Scratch::new();
    let header = in_repository("tests/debugger/gallery/gallery.h");
    let moved = format!("-fdebug-prefix-map={}=/usr/include/gallery.h", header.display());
    scratch.compile("gallery/missing_node", "fixed", &["-DFIXED=1", &moved]);
    Outcome::of(&mut scratch.run(DRM, &["--trace=t", "./fixed"])).succeeded();
    scratch.trace(&["export", "t"]);
    let timeline = scratch.json("t.json");
    let mut events = timeline["traceEvents"].as_array().unwrap().iter();
    let call = events.find(|event| event["args"]["value"].is_string()).unwrap();
    assert_holds(call["args"]["caller"].as_str().unwrap(), "main at ");
}

#[test]
fn a_fault_is_explained_without_check_to_the_user_and_to_the_callback() {
    let scratch = Scratch::new();
    scratch.compile("programs/fault", "fault", &[]);
    for (machine, place, headline) in [
        (DRM, "in", "error[undeclared-access]: a kernel wrote an SVM allocation that is neither"),
        (DRM, "after", "error[overrun]: a kernel wrote past the end of an SVM allocation"),
        (KFD, "after", "error[overrun]: a kernel accessed past the end of an SVM allocation"),
        (DRM, "freed", "error[use-after-free]: suspected: a kernel wrote an SVM allocation"),
        (KFD, "freed", "error[use-after-free]: suspected: a kernel accessed an SVM allocation"),
    ] {
        // The program's own status stands.
        let outcome = Outcome::of(&mut scratch.run(machine, &["./fault", place])).succeeded();
        let (_, heard) = outcome.stdout.split_once("callback ").expect(&outcome.stderr);
        assert_holds(&outcome.stderr, heard);
        let (memory, address) = (shown(&outcome, "memory")[0], shown(&outcome, "address")[0]);
        // With XNACK on, KFD does not tell a write from a read.
        let access = if headline.contains("wrote") { "write" } else { "access" };
        for part in [
            headline,
            "launch | #1, of `innocent`\n          or | #2, of `poke`\n",
            &format!("{access} | in the page at {address}"),
            &format!("memory | {memory}, 2097152 bytes, fine-grain SVM"),
        ] {
            assert_holds(heard, part);
        }
    }
}

#[test]
fn correct_programs_that_come_close_to_mistakes_raise_no_finding() {
    let scratch = Scratch::new();
    scratch.compile("programs/near_misses", "near_misses", &[]);
    for machine in [DRM, KFD] {
        let outcome =
            Outcome::of(&mut scratch.run(machine, &["--check", "./near_misses"])).succeeded();
        assert_eq!(without_notes(&outcome.stderr).lines().count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn mistakes_that_do_not_fault_are_all_found_in_one_run() {
    let scratch = Scratch::new();
    scratch.compile("programs/several_mistakes", "bugs", &[]);
    let source =
        fs::read_to_string(in_repository("tests/debugger/programs/several_mistakes.c")).unwrap();
    let marked = (1..).zip(source.lines()).filter_map(|(line, text)| {
        let words = text.split_once("/* finds ")?.1.trim_end_matches(" */");
        Some(json!([words.trim_start_matches("suspected "), !words.starts_with("suspected"), line]))
    });
    let marked: Vec<_> = marked.collect();
    assert_eq!(marked.len(), 8);
    for machine in [DRM, KFD] {
        let outcome = Outcome::of(&mut scratch.run(machine, &["--check-json=out.json", "./bugs"]));
        let document = scratch.json("out.json");
        let found = document["findings"].as_array().unwrap().iter().map(|finding| {
            let in_main = finding["call"].as_array().unwrap().last().unwrap();
            json!([finding["kind"], finding["certain"], in_main["line"]])
        });
        assert_eq!(Vec::from_iter(found), marked, "{}", outcome.stderr);
    }
}

#[test]
fn ten_thousand_allocations_can_be_checked() {
    let scratch = Scratch::new();
    scratch.compile("programs/busy", "busy", &[]);
    for machine in [DRM, KFD] {
        Outcome::of(&mut scratch.run(machine, &["--check", "./busy", "10000", "2"])).succeeded();
    }
}

#[test]
fn listing_every_allocation_rescues_a_program_that_declares_none() {
    let scratch = Scratch::new();
    scratch.compile("gallery/undeclared_output", "bug", &[]);
    for machine in [DRM, KFD] {
        let mut command = scratch.run(machine, &["--trace=t", "./bug"]);
        let outcome = Outcome::of(command.env("RESCL_RESIDENCY", "all")).succeeded();
        assert!(outcome.stdout.ends_with("right\n"), "{outcome:?}");
        let entry = format!("RESCL_RESIDENCY=all: {}, 1048576 bytes", shown(&outcome, "memory")[0]);
        assert_holds(&scratch.trace(&["show", "t"]), &entry);
    }
}

#[test]
fn pyopencl_raises_no_finding() {
    let scratch = Scratch::new();
    for machine in [DRM, KFD].into_iter().take(if runs_all() { 2 } else { 1 }) {
        // Debian's packages are for Debian's Python, which need not be the first on PATH.
        let mut command = scratch.run(machine, &["--check-json=out.json", "/usr/bin/python3"]);
        let outcome = Outcome::of(command.arg(in_repository("tests/outside/pyopencl_checks.py")));
        assert!(without_notes(&outcome.stderr).ends_with("\nOK\n"), "{}", outcome.stderr);
        assert_eq!((outcome.code, &scratch.json("out.json")["findings"]), (Some(0), &json!([])));
    }
}
