//! What the guest may write, and what comes back from it.

use std::fs;
use std::process::Command;

use crate::common::{Outcome, built};
use crate::support::Host;

#[test]
fn only_the_work_directory_changes() {
    let host = Host::new();
    fs::write(host.path("home/kept"), "old").unwrap();
    let script = r#"set -e
        echo new >../home/kept || echo refused
        echo made >made
        echo lost >"$TMPDIR/lost"
        cat "$TMPDIR/lost" ../home/kept"#;
    assert_eq!(Outcome::of(&mut host.shell(script)).succeeded().stdout, "refused\nlost\nold");
    assert_eq!(fs::read(host.path("work/made")).unwrap(), b"made\n");
    host.assert_nothing_is_left();
}

#[test]
fn another_work_directory_can_be_chosen() {
    let host = Host::new();
    let script = "echo >../home/made && ! echo >refused";
    Outcome::of(host.run("none").args(["--vm-work", "../home", "sh", "-c", script])).succeeded();
    assert!(host.path("home/made").exists());

    for directory in ["/", "missing", "../home/made"] {
        let outcome = Outcome::of(host.run("none").args(["--vm-work", directory, "true"]));
        assert_eq!(outcome.code, Some(125));
        assert!(outcome.stderr.contains("the work directory"), "{outcome:?}");
    }
}

#[test]
fn the_build_cache_lasts_and_is_not_the_hosts() {
    let host = Host::new();
    let name = format!("test-{}", std::process::id());
    Outcome::of(&mut host.shell(&format!("echo kept >~/.cache/rescl/{name}"))).succeeded();
    assert!(!host.path("home/.cache/rescl").join(&name).exists());
    let script = format!("cd ~/.cache/rescl && cat {name} && rm {name}");
    assert_eq!(Outcome::of(&mut host.shell(&script)).succeeded().stdout, "kept\n");
}

#[test]
fn findings_and_traces_come_back_from_outside_the_work_directory() {
    let host = Host::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/debugger/gallery/double_free.c");
    let program = host.path("double_free");
    Outcome::of(Command::new("cc").arg(source).arg("-o").arg(&program).arg("-lOpenCL")).succeeded();
    let mut command = host.run("none");
    command.args(["--check-json", "../findings", "--trace", "../trace", "--"]);
    // The simulator runs in the guest too, so this needs no GPU there.
    command.arg(built("rescl")).args(["run", "--sim", "gfx900", "--"]).arg(&program);
    let outcome = Outcome::of(&mut command);
    assert_eq!(outcome.code, Some(66), "{outcome:?}");
    let findings: serde_json::Value =
        serde_json::from_slice(&fs::read(host.path("findings")).unwrap()).unwrap();
    assert_eq!(findings["findings"].as_array().unwrap().len(), 1);
    let trace = fs::read(host.path("trace")).unwrap();
    let records = trace.strip_prefix(rescl::trace::HEADER).unwrap();
    assert!(String::from_utf8_lossy(records).contains("double_free"));
    host.assert_nothing_is_left();
}
