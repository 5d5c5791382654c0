//! piglit's OpenCL profile, against the list of results that are not passes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{Outcome, has_complaint, run_cleanly, runs_all, simulated, work_directory};

const EXPECTED: &str = include_str!("piglit-expected.txt");
/// Of the generated tests, which differ mostly in their types, a sample takes one in this many.
const SAMPLE_STEP: usize = 4;

/// A result and the name of a test, with that of the subtest after " / " if it has any.
type Finding = (String, String);

fn expected() -> BTreeSet<Finding> {
    let lines = EXPECTED.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let pairs = lines.map(|line| line.split_once(' ').expect("a result and a name"));
    pairs.map(|(result, name)| (result.into(), name.into())).collect()
}

fn chosen_tests() -> Vec<String> {
    let listing = Outcome::of(Command::new("piglit").args(["print-cmd", "cl"])).succeeded().stdout;
    let tests: BTreeMap<_, _> =
        listing.lines().filter_map(|line| line.split_once(" ::: ")).collect();
    let mut generated = 0..;
    let is_chosen = |(_, command): &(&str, &str)| {
        runs_all()
            || !command.contains("generated_tests/")
            || generated.next().unwrap() % SAMPLE_STEP == 0
    };
    tests.into_iter().filter(is_chosen).map(|(name, _)| name.into()).collect()
}

fn findings_of(name: &str, test: &Value) -> Vec<Finding> {
    let subtests = test["subtests"].as_object().unwrap().iter();
    let subtests = subtests.filter(|(subtest, _)| *subtest != "__type__");
    let mut results: Vec<_> =
        subtests.map(|(subtest, result)| (result, format!("{name} / {subtest}"))).collect();
    // A crash after the last subtest shows only in the test's own result.
    if !results.iter().any(|(result, _)| **result == test["result"]) {
        results.push((&test["result"], name.into()));
    }
    let others = results.into_iter().filter(|(result, _)| **result != "pass");
    others.map(|(result, name)| (result.as_str().unwrap().into(), name)).collect()
}

#[test]
fn every_test_passes_or_has_its_listed_result() {
    let (list, results) =
        (work_directory().join("piglit-tests.txt"), work_directory().join("piglit"));
    let chosen = chosen_tests();
    assert!(chosen.len() > 300, "piglit lists only {chosen:?}");
    fs::write(&list, chosen.join("\n")).unwrap();
    run_cleanly(
        simulated("piglit")
            .args(["run", "--all-concurrent", "--overwrite", "--timeout=600", "--log-level=dummy"])
            .arg("--test-list")
            .args([list.as_path(), "cl".as_ref(), results.as_path()])
            .env("PIGLIT_COMPRESSION", "none")
            .env_remove("DISPLAY")
            .env_remove("WAYLAND_DISPLAY"),
    );

    let report: Value =
        serde_json::from_slice(&fs::read(results.join("results.json")).unwrap()).unwrap();
    let tests = report["tests"].as_object().unwrap();
    assert_eq!(tests.len(), chosen.len());
    let (mut found, mut totals) = (BTreeSet::new(), BTreeMap::<_, usize>::new());
    for (name, test) in tests {
        let stderr = test["err"].as_str().unwrap_or_default();
        assert!(!has_complaint(stderr), "{name}:\n{stderr}");
        found.extend(findings_of(name, test));
        *totals.entry(test["result"].as_str().unwrap()).or_default() += 1;
    }
    println!("piglit, on a simulated gfx1100: {totals:?}");

    let expected = expected();
    let surprises: Vec<_> = found.difference(&expected).collect();
    let outdated: Vec<_> = expected.difference(&found).collect();
    assert!(
        surprises.is_empty() && outdated.is_empty(),
        "not listed: {surprises:#?}\nlisted, but not seen: {outdated:#?}\nlogs: {}",
        results.display()
    );
}
