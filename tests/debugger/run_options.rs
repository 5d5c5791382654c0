//! What `rescl run` does around a program: statuses, signals and output files.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::common::{Outcome, built};
use crate::support::{Scratch, assert_holds};

fn checked(scratch: &Scratch, script: &str) -> Command {
    scratch.rescl(&[
        "run",
        "--sim",
        "gfx1100",
        "--check-json",
        "out.json",
        "--",
        "sh",
        "-c",
        script,
    ])
}

/// Returns when the script has printed a line.
fn started(scratch: &Scratch, script: &str) -> Child {
    let mut command = checked(scratch, script);
    // A killed rescl leaves its temporary directory behind.
    command.env("TMPDIR", scratch.path("")).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn a_status_or_a_signal_passes_through_and_is_in_the_document() {
    let scratch = Scratch::new();
    for (script, code, signal) in
        [("exit 0", Some(0), None), ("exit 3", Some(3), None), ("kill -KILL $$", None, Some(9))]
    {
        let output = checked(&scratch, script).output().unwrap();
        assert_eq!((output.status.code(), output.status.signal()), (code, signal));
        assert_holds(&String::from_utf8_lossy(&output.stderr), "nothing was checked");
        let expected = json!({
            "format": "rescl-check", "version": 3, "command": ["sh", "-c", script],
            "finished": true, "exit_code": code, "signal": signal, "findings": [], "notes": [],
        });
        assert_eq!(scratch.json("out.json"), expected);
    }
    let missing = Outcome::of(&mut scratch.rescl(&["run", "--check", "--", "./missing"]));
    assert_eq!(missing.code, Some(127));
}

#[test]
fn a_signal_to_rescl_reaches_the_program() {
    let scratch = Scratch::new();
    let mut child = started(&scratch, "trap 'exit 42' TERM; echo; while :; do sleep 0.05; done");
    Outcome::of(Command::new("sh").args(["-c", &format!("kill {}", child.id())])).succeeded();
    assert_eq!(child.wait().unwrap().code(), Some(42));
}

#[test]
fn killing_rescl_ends_the_program_and_leaves_a_document_that_says_so() {
    let scratch = Scratch::new();
    let mut child = started(&scratch, "echo; read -r line; echo survived");
    child.kill().unwrap();
    // A program that was still there would go on once its input is closed.
    let input = child.stdin.take();
    let status = child.wait().unwrap();
    drop(input);
    let mut rest = String::new();
    child.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!((rest.as_str(), status.signal()), ("", Some(9)));
    assert_eq!(scratch.json("out.json")["finished"], false);
}

#[test]
fn an_output_replaces_only_an_earlier_output() {
    let scratch = Scratch::new();
    fs::write(scratch.path("program"), "#!/bin/sh\n").unwrap();
    fs::write(scratch.path("package.json"), "{}").unwrap();
    scratch.compile("gallery/double_free", "fixed", &["-DFIXED=1"]);
    for option in ["--trace", "--check-json", "--sim-stats"] {
        let run = |file| {
            Outcome::of(&mut scratch.rescl(&["run", "--sim=gfx1100", option, file, "./fixed"]))
        };
        for file in ["program", "package.json", ".", "missing/", "missing/out"] {
            let outcome = run(file);
            assert_eq!(outcome.code, Some(125));
            assert_holds(&outcome.stderr, &format!("{option} {file}: "));
        }
        run(&option[2..]).succeeded();
        run(&option[2..]).succeeded();
    }
    assert_eq!(fs::read(scratch.path("program")).unwrap(), b"#!/bin/sh\n");
    assert_eq!(fs::read(scratch.path("package.json")).unwrap(), b"{}");
    let trace = fs::read(scratch.path("trace")).unwrap();
    for (options, reason) in [
        (["--trace=trace", "--check-json=missing/out"], "No such file"),
        (["--trace=trace", "--sim-stats=/dev/stdout"], "cannot be a pipe"),
        (["--trace=/dev/stdout", "--check-json=new"], "cannot be a pipe"),
        (["--trace=new", "--check-json=./new"], "the same file"),
    ] {
        let outcome =
            Outcome::of(scratch.rescl(&["run", "--sim=gfx1100"]).args(options).arg("true"));
        assert_eq!(outcome.code, Some(125));
        assert_holds(&outcome.stderr, reason);
        assert!(fs::read(scratch.path("trace")).unwrap() == trace && !scratch.path("new").exists());
    }
    Outcome::of(&mut scratch.rescl(&["run", "--trace=trace", "true"])).succeeded();
    assert_eq!(scratch.trace(&["show", "trace"]), "The trace holds no records.\n");
    let piped = Outcome::of(&mut scratch.rescl(&["run", "--check-json=/dev/stdout", "true"]));
    let document: serde_json::Value = serde_json::from_str(&piped.stdout).unwrap();
    assert_eq!(document["finished"], true);
    assert_eq!(Outcome::of(&mut checked(&scratch, "echo mine >out.json")).code, Some(125));
    assert_eq!(fs::read(scratch.path("out.json")).unwrap(), b"mine\n");
}

#[test]
fn a_program_that_cannot_be_run_leaves_earlier_outputs_alone() {
    let scratch = Scratch::new();
    scratch.compile("gallery/double_free", "fixed", &["-DFIXED=1"]);
    let options = ["run", "--sim=gfx1100", "--trace=t", "--check-json=c", "--sim-stats=s"];
    let outputs = || ["t", "c", "s"].map(|name| fs::read(scratch.path(name)).unwrap());
    Outcome::of(scratch.rescl(&options).arg("./fixed")).succeeded();
    let earlier = outputs();
    for (program, status) in [("./fixd", 127), ("fixed", 127), ("", 127), ("./t", 126), ("./", 126)]
    {
        assert_eq!(Outcome::of(scratch.rescl(&options).arg(program)).code, Some(status));
        assert!(outputs() == earlier, "{program}");
    }
    // With no PATH the C library has its own.
    Outcome::of(scratch.rescl(&options).arg("true").env_remove("PATH")).succeeded();
}

#[test]
fn messages_that_nobody_reads_change_no_status() {
    let scratch = Scratch::new();
    for (arguments, status) in [
        (&["run", "--sim=gfx1100", "true"][..], 0),
        (&["run", "--check", "--trace=t", "true"], 0),
        (&["run", "./missing"], 127),
        (&["trace", "report", "t"], 0),
        (&["trace", "show", "missing"], 2),
        (&["selftest", "--report=."], 3),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = scratch.rescl(arguments).stderr(closed).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments:?}");
    }
}

#[test]
fn a_check_that_had_no_room_for_findings_does_not_pass() {
    let scratch = Scratch::new();
    // A limit on the size of files stands in for a disk that fills up.
    let script = r#"trap '' XFSZ; "$0" run --check-json=out sh -c 'prlimit --fsize=4096 -p $PPID'"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(built("rescl")).current_dir(scratch.path(""));
    let outcome = Outcome::of(&mut shell);
    assert_eq!(outcome.code, Some(125));
    assert_holds(&outcome.stderr, "cannot gather findings: cannot write in ");
    assert_eq!(scratch.json("out")["finished"], false);
}

#[test]
fn the_modelled_time_is_printed_at_exit() {
    let scratch = Scratch::new();
    scratch.compile("../../examples/svm_tree", "tree", &[]);
    let options = ["run", "--sim=gfx1100", "--sim-cost", "--sim-stats=s", "./tree"];
    let outcome = Outcome::of(&mut scratch.rescl(&options)).succeeded();
    assert_holds(&outcome.stderr, "modelled time, not a measurement: ");
    let modelled = &scratch.json("s")["modelled"];
    let [low, high] = ["low_ns", "high_ns"].map(|end| modelled[end]["shaders"].as_u64().unwrap());
    assert!(0 < low && low < high, "{modelled}");
}

#[test]
fn options_set_their_variables_and_need_what_they_act_on() {
    let scratch = Scratch::new();
    let options = ["run", "--sim=gfx1100", "--sim-no-exec", "--sim-stats=s", "--trace=t", "env"];
    let variables = Outcome::of(&mut scratch.rescl(&options)).succeeded().stdout;
    let real = |name| scratch.path(name).canonicalize().unwrap();
    assert_holds(&variables, "RESCL_SIM_NO_EXEC=1\n");
    assert_holds(&variables, &format!("RESCL_SIM_STATS={}\n", real("s").display()));
    assert_holds(&variables, &format!("RESCL_TRACE={}\n", real("t").display()));
    for wrong in [
        &["--sim-no-exec"][..],
        &["--sim-stats=s"],
        &["--sim-cost"],
        &["--sim=gfx1100", "--sim-cost", "--sim-no-exec"],
        &["--check", "--icd=libother.so"],
        &["--check", "--sim=gfx1100", "--sim-no-exec"],
    ] {
        assert_eq!(Outcome::of(scratch.rescl(&["run"]).args(wrong).arg("true")).code, Some(2));
    }
}

#[test]
fn dpcpp_may_use_every_device_unless_the_user_has_settings() {
    const LIST: &str = "SYCL_DEVICE_ALLOWLIST";
    const FILE: &str = "SYCL_CONFIG_FILE_NAME";
    let scratch = Scratch::new();
    for (own, expected) in [
        (None, "\n"),
        (Some((LIST, "DeviceType:cpu")), "DeviceType:cpu\n"),
        (Some((FILE, "a")), ""),
    ] {
        let mut command = scratch.rescl(&["run", "--sim", "gfx1100", "--", "printenv", LIST]);
        assert_eq!(
            Outcome::of(command.env_remove(LIST).env_remove(FILE).envs(own)).stdout,
            expected
        );
    }
}
