//! Mistakes with unified shared memory, and what a trace shows of it.

use serde_json::{Value, json};

use crate::common::Outcome;
use crate::support::{DRM, KFD, Machine, Scratch, assert_holds, marked_lines, shown};

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("programs/usm", "usm", &[]);
    scratch
}

/// Each kind on one back end, and device USM on both.
const SETTINGS: [(Machine, &str); 4] =
    [(DRM, "host"), (DRM, "device"), (KFD, "device"), (KFD, "shared")];

fn notes_of(scratch: &Scratch) -> Vec<Value> {
    scratch.json("out.json")["notes"].as_array().unwrap().clone()
}

fn line_of(comment: &str) -> usize {
    marked_lines("programs/usm.c", comment)[0]
}

#[test]
fn a_right_program_has_no_finding_and_no_note_on_what_its_flags_let_it_reach() {
    let scratch = built();
    for (machine, kind) in SETTINGS {
        let (outcome, findings) = scratch.check(machine, &["--check=all", "./usm", "none", kind]);
        assert_eq!((outcome.code, findings, notes_of(&scratch)), (Some(0), vec![], vec![]));
    }
}

#[test]
fn each_mistake_is_named_with_its_memory_and_the_calls_of_usm() {
    let scratch = built();
    for (machine, kind) in SETTINGS {
        let flag = format!("set CL_KERNEL_EXEC_INFO_INDIRECT_{}_ACCESS_INTEL", kind.to_uppercase());
        let allocator = format!("{}MemAllocINTEL returned", &kind[1..]);
        let mistakes = [
            ("undeclared", "undeclared-access", &*flag),
            ("overrun", "overrun", "just past the end"),
            ("dangling", "use-after-free", "its pointer at offset 0"),
            ("freed-argument", "use-after-free", "argument 1"),
            ("double-free", "double-free", "USM allocation was freed twice"),
            ("interior-free", "invalid-free", &*allocator),
            ("free-in-use", "free-in-use", "free with clMemBlockingFreeINTEL"),
            ("host-access", "unmapped-access", "copy it with clEnqueueMemcpyINTEL"),
        ];
        for (mistake, name, words) in mistakes {
            let (outcome, findings) = scratch.check(machine, &["./usm", mistake, kind]);
            if mistake == "host-access" && kind != "device" {
                assert_eq!((outcome.code, findings), (Some(0), vec![]));
                continue;
            }
            let [finding] = &findings[..] else { panic!("{mistake}: {findings:?}") };
            assert_eq!((outcome.code, &finding["kind"]), (Some(66), &json!(name)));
            assert_holds(finding["text"].as_str().unwrap(), words);
            let memory = &finding["allocations"][0];
            assert_eq!(memory["kind"], format!("{kind}-usm"));
            assert_eq!(memory["address"], shown(&outcome, "memory")[0]);
            assert_eq!(memory["allocated"][1]["line"], line_of("/* allocated */"));
            let is_in_kernel = matches!(name, "undeclared-access" | "overrun" | "use-after-free");
            assert_eq!(finding["source"]["line"], json!(is_in_kernel.then_some(3)));
        }
    }
}

#[test]
fn a_leak_and_an_idle_member_of_the_list_are_notes() {
    let scratch = built();
    for (case, name, size) in [("leak", "leak", 40), ("listed", "idle-residency", 8 << 20)] {
        let (outcome, findings) = scratch.check(DRM, &["./usm", case, "device"]);
        assert_eq!((outcome.code, findings), (Some(0), vec![]));
        let [note] = &notes_of(&scratch)[..] else { panic!("{outcome:?}") };
        assert_eq!((&note["kind"], &note["allocations"][0]["size"]), (&json!(name), &json!(size)));
    }
}

#[test]
fn a_trace_shows_the_kinds_the_flags_and_why_memory_is_resident() {
    let scratch = built();
    let arguments = ["--trace=out.trace", "./usm", "none", "device"];
    let outcome = Outcome::of(&mut scratch.run(DRM, &arguments)).succeeded();
    let memory = shown(&outcome, "memory")[0];
    let all = scratch.trace(&["show", "out.trace"]);
    assert_holds(&all, "indirect access to host USM, device USM, shared USM");
    assert_holds(&all, &format!("indirect access to device USM: {memory}, 40 bytes"));
    assert_holds(&scratch.trace(&["why", "out.trace", memory]), "needed resident for store");
}
