//! What the check and a trace say of command buffers.

use serde_json::Value;

use crate::common::Outcome;
use crate::support::{DRM, KFD, Scratch, assert_holds, marked_lines, shown};

fn line(mark: &str) -> usize {
    marked_lines("programs/replays.c", &format!("/* {mark} */"))[0]
}

#[track_caller]
fn assert_recorded_and_enqueued(party: &Value, recorded: &str) {
    let lines = [&party["recorded"][0]["line"], &party["call"][0]["line"]];
    assert_eq!(lines, [line(recorded), line("enqueued")], "{party}");
}

#[test]
fn a_finding_in_a_replay_tells_where_its_command_was_recorded_and_enqueued() {
    let scratch = Scratch::new();
    scratch.compile("programs/replays", "bug", &[]);
    scratch.compile("programs/replays", "twin", &["-DFIXED=1"]);
    for machine in [DRM, KFD] {
        scratch.check(machine, &["./twin"]).0.succeeded();
        let only_finding = |mistake, kind, recorded, words| {
            let (outcome, findings) = scratch.check(machine, &["./bug", mistake]);
            let [finding] = &findings[..] else { panic!("{outcome:?}") };
            assert_eq!(
                (finding["kind"].as_str(), finding["count"].as_u64()),
                (Some(kind), Some(2))
            );
            assert_recorded_and_enqueued(finding, recorded);
            assert_holds(finding["message"].as_str().unwrap(), words);
            assert_holds(&outcome.stderr, "    recorded | main");
            let status = if kind == "use-after-free" { "-59" } else { "0" };
            assert_eq!(shown(&outcome, "status"), [status; 2]);
            finding.clone()
        };
        only_finding("overrun", "overrun", "launched", "`add_one`");
        let unordered =
            only_finding("unordered", "unordered-commands", "launched", "clCommandSVMMemFillKHR");
        assert_recorded_and_enqueued(&unordered["other"], "filled");
        let freed = only_finding(
            "freed-argument",
            "use-after-free",
            "other",
            "argument 0 of kernel `add_one`",
        );
        assert_eq!(freed["allocations"][0]["freed"][0]["line"], line("freed"));
        only_finding("freed-target", "use-after-free", "spare", "clCommandSVMMemFillKHR");
    }
}

#[test]
fn a_trace_has_each_replayed_launch_and_where_it_was_recorded() {
    let scratch = Scratch::new();
    scratch.compile("programs/replays", "twin", &["-DFIXED=1"]);
    Outcome::of(&mut scratch.run(DRM, &["--trace", "t", "./twin"])).succeeded();
    // Each replay has a fill, two launches and a fill.
    let story = scratch.trace(&["why", "t", "--launch", "6"]);
    let (enqueued, recorded) = story.split_once("recorded in a command buffer\n").expect(&story);
    assert_holds(enqueued, "`add_one`");
    assert_holds(enqueued, "in its wait list: command 9, clCommandSVMMemFillKHR");
    assert_holds(enqueued, &format!("replays.c:{}", line("enqueued")));
    assert_holds(recorded, &format!("replays.c:{}", line("launched")));
}
