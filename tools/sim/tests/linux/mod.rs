//! Runs the cases both on the simulator and on Linux's own amdgpu, and compares how they end.
//!
//! It needs `make vm`. CASES chooses those whose `FILE::NAME` holds it, and GUEST_GPU replaces gfx90a,
//! as in `gfx90a:noretry=0`. A case that fails in the same way on both is written for another machine.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::streams::choose_with;
use super::{Program, built, kfd, output_of};

const GPU: &str = "gfx90a";
/// Left out are the files that are all about the control interface, or have gfx1100's shaders.
const RENDER_NODE: &str = "files.c ioctls.c chips.c lifetimes.c submit.c host.c memory.c sharing.c \
    syncobj.c packets.c libdrm.c";
const KFD: &str = "ioctls.c sharing.c queues.c traps.c retries.c sdma.c aql.c";

/// Takes pairs of a program's directory and a case, and writes each one's status and output.
const RUN_EACH: &str = r#"
    for index in $(seq 0 $(($# / 2 - 1))); do
        echo "case $2" >/dev/kmsg
        (cd "$1" && SHADERS="$1/shaders" exec ./cases "$2") >$index.output
        echo $? >$index.status
        shift 2
    done"#;

/// The exit status as a shell gives it, and the check that failed, with `errno` if it is about that.
fn ending(status: i32, output: &[u8]) -> String {
    let output = String::from_utf8_lossy(output);
    match (status, output.lines().next().unwrap_or_default()) {
        (0, _) => "passes".into(),
        (77, _) => "needs the control interface".into(),
        (78, _) => "needs another machine".into(),
        (1, check) if check.contains("errno ==") || check.contains("== 0") => check.into(),
        (1, check) => check.split(" (errno").next().unwrap().into(),
        (status, _) => format!("status {status}"),
    }
}

fn programs(chosen: &str) -> Vec<(String, Program)> {
    let render_node = RENDER_NODE.split(' ').map(|file| ("c", file));
    let files = render_node.chain(KFD.split(' ').map(|file| ("kfd", file)));
    let chosen_file = chosen.split_once("::").map_or("", |(file, _)| file);
    let build = |(folder, file)| {
        let mut program = match folder {
            "c" => Program::build(file),
            _ => kfd::build(file),
        };
        let shaders = match file {
            "aql.c" => "../kfd/kernels.s",
            _ => "../streams/shaders.s",
        };
        choose_with(&mut program, GPU, shaders);
        (format!("{folder}/{file}"), program)
    };
    files
        .filter(|(folder, file)| format!("{folder}/{file}").ends_with(chosen_file))
        .map(build)
        .collect()
}

#[test]
#[ignore = "it needs `make vm`"]
fn the_simulator_answers_as_linux_does() {
    let chosen = env::var("CASES").unwrap_or_default();
    let guest_gpu = env::var("GUEST_GPU").unwrap_or(GPU.into());
    let machine = format!("{guest_gpu}:linux=7.2");
    let results = TempDir::new().unwrap();
    let mut guest = Command::new(built("rescl"));
    guest.args(["run", "--vm", &guest_gpu, "--", "sh", "-c", RUN_EACH, "sh"]);
    guest
        .current_dir(&results)
        .env("COMPARED_ON", &machine)
        .env("GPU", GPU);

    let programs = programs(&chosen);
    let mut compared = Vec::new();
    for (file, program) in &programs {
        let names = output_of(
            &mut Command::new(program.path("cases")),
            "listing the cases",
        );
        for name in names.lines() {
            let label = format!("{file}::{name}");
            if !label.contains(&chosen) {
                continue;
            }
            let run = program
                .case(name)
                .env("COMPARED_ON", &machine)
                .output()
                .unwrap();
            let status = run.status.code().or(run.status.signal().map(|it| 128 + it));
            let simulated = ending(status.unwrap(), &run.stdout);
            if simulated.starts_with("needs ") {
                println!("{label}: {simulated}");
            } else {
                guest.arg(program.0.path()).arg(name);
                compared.push((label, simulated));
            }
        }
    }
    assert!(!compared.is_empty(), "no chosen case can be compared");

    let guest = guest.status().unwrap();
    let mut differences = 0;
    for (index, (label, simulated)) in compared.iter().enumerate() {
        let read = |kind| fs::read(results.path().join(format!("{index}.{kind}")));
        let status = read("status")
            .ok()
            .and_then(|text| String::from_utf8(text).ok());
        let real = match status.and_then(|text| text.trim().parse().ok()) {
            Some(status) => ending(status, &read("output").unwrap()),
            None => "did not finish".into(),
        };
        if real == *simulated {
            println!("{label}: on both: {real}");
        } else {
            println!("{label}: DIFFERS\n    simulator: {simulated}\n    Linux:     {real}");
            differences += 1;
        }
    }
    assert!(guest.success(), "the guest ended with {guest}");
    let any_passes = compared.iter().any(|(_, simulated)| simulated == "passes");
    assert!(any_passes, "no case ran to its end");
    assert_eq!(differences, 0, "of {} cases", compared.len());
}
