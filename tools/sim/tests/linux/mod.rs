//! Runs the cases both on the simulator and on Linux's own amdgpu. Each must pass on both.
//!
//! It needs `make vm`. CASES chooses those whose `FILE::NAME` holds one of its words.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::streams::{self, choose_with};
use super::{Program, built, kfd, output_of};

const GPU: &str = "gfx90a";
/// Linux 7.2's own time-out, and the guest's sizes of the heaps.
const GUEST: &str = "gfx90a:job-timeout-ms=2000";
const SIMULATOR: &str = "gfx90a:linux=7.2:vram-mib=2048:gtt-mib=1952";
/// Those of the GPU alone. Any other would need a snapshot of its own, or has no model in the guest.
const OPTIONS: [&str; 3] = ["vram-mib", "small-bar", "no-pcie-atomics"];

const FILES: &str = "c/files.c c/ioctls.c c/chips.c c/lifetimes.c c/submit.c c/host.c c/memory.c \
    c/invalidations.c c/sharing.c c/syncobj.c c/packets.c c/libdrm.c streams/host.c \
    kfd/ioctls.c kfd/sharing.c kfd/queues.c kfd/traps.c kfd/retries.c kfd/sdma.c kfd/aql.c kfd/hsakmt.c";
const FILES_LEFT_OUT: [(&str, &str); 3] = [
    (
        "c/injection.c c/clock.c streams/control.c streams/costs.c streams/counts.c",
        "they test the simulator's control interface",
    ),
    (
        "streams/forms.c streams/order.c streams/caches.c",
        "they test only the command processor, which is the same code on both sides",
    ),
    ("c/dispatch.c", "its shaders are gfx1100's"),
];

/// The status of a case that prints why it cannot be compared.
const NOT_COMPARED: i32 = 77;

/// Takes pairs of a program's directory and a case, and writes each one's status and output. A gfx9
/// GPU records only the faults that it logs, so the log gets no limit.
const RUN_EACH: &str = r#"
    echo 0 >/proc/sys/kernel/printk_ratelimit
    index=0
    while [ $# != 0 ]; do
        echo "case $2" >/dev/kmsg
        (cd "$1" && SHADERS="$1/shaders" exec ./cases "$2") >$index.output
        echo $? >$index.status
        index=$((index + 1))
        shift 2
    done"#;

struct Case<'a> {
    label: String,
    name: String,
    program: &'a Program,
    simulated: Ending,
}

#[derive(Debug)]
struct Ending {
    status: Option<i32>,
    /// The checks that failed, and the parts that were left out.
    output: String,
}

fn build(file: &str) -> Program {
    let mut program = match file.split_once('/').unwrap() {
        ("c", name) => return Program::build(name),
        ("streams", name) => streams::build(name),
        (_, "hsakmt.c") => kfd::build("hsakmt.c -lhsakmt"),
        (_, name) => kfd::build(name),
    };
    let shaders = match file {
        "kfd/aql.c" => "../kfd/kernels.s",
        _ => "../streams/shaders.s",
    };
    choose_with(&mut program, GPU, shaders);
    program
}

/// The options that the guest needs for a case's machine, if it can be that. A case on gfx1100 with
/// the default kernel is seldom about the chip or the kernel, and one about a time-out takes any.
fn options_for(machine: &str) -> Option<String> {
    let mut words = machine.split(':');
    if machine.contains(',') || !["gfx1100", GPU].contains(&words.next()?) {
        return None;
    }
    let is_needed = |word: &&str| *word != "linux=7.2" && !word.starts_with("job-timeout-ms=");
    let is_possible = |word: &&str| OPTIONS.iter().any(|option| word.starts_with(option));
    let option = |word| Some(word).filter(is_possible).map(|it| format!(":{it}"));
    words.filter(is_needed).map(option).collect()
}

fn on_the_simulator(program: &Program, name: &str, options: &str) -> Ending {
    let mut case = program.case(name);
    case.env("COMPARED_ON", format!("{SIMULATOR}{options}"));
    let run = case.output().unwrap();
    Ending {
        status: run.status.code().or(run.status.signal().map(|it| 128 + it)),
        output: String::from_utf8_lossy(&run.stdout).into_owned(),
    }
}

fn on_linux(cases: &[Case<'_>], options: &str) -> Vec<Ending> {
    let (results, machine) = (TempDir::new().unwrap(), format!("{GUEST}{options}"));
    let mut guest = Command::new(built("rescl"));
    guest.args(["run", "--vm", &machine, "--", "sh", "-c", RUN_EACH, "sh"]);
    guest.current_dir(&results);
    guest.env("COMPARED_ON", &machine).env("GPU", GPU);
    for case in cases {
        guest.arg(case.program.0.path()).arg(&case.name);
    }
    println!("{machine}: {}", guest.status().unwrap());
    let ending = |index| {
        let read = |kind| fs::read_to_string(results.path().join(format!("{index}.{kind}")));
        Ending {
            status: read("status").ok().and_then(|it| it.trim().parse().ok()),
            output: read("output").unwrap_or_default(),
        }
    };
    (0..cases.len()).map(ending).collect()
}

#[test]
#[ignore = "it needs `make vm`"]
fn the_simulator_answers_as_linux_does() {
    let chosen = env::var("CASES").unwrap_or_default();
    let chosen = Vec::from_iter(chosen.split(' '));
    let may_have_some = |file: &&str| {
        let file_of = |word| str::split_once(word, "::").map_or("", |(file, _)| file);
        chosen.iter().any(|word| file.ends_with(file_of(word)))
    };
    let files = FILES.split(' ').filter(may_have_some);
    let programs = Vec::from_iter(files.map(|file| (file, build(file))));
    for (files, reason) in FILES_LEFT_OUT {
        println!("{files}: left out: {reason}");
    }

    let (mut guests, mut left_out) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for (file, program) in &programs {
        let mut list = Command::new(program.path("cases"));
        let list = output_of(list.env("COMPARED_ON", "").env("GPU", GPU), "listing");
        for (name, machine) in list.lines().filter_map(|line| line.split_once(' ')) {
            let (label, name) = (format!("{file}::{name}"), name.to_owned());
            if !chosen.iter().any(|word| label.contains(word)) {
                continue;
            }
            let Some(options) = options_for(machine) else {
                println!("{label}: left out: it needs the machine {machine}");
                left_out += 1;
                continue;
            };
            let simulated = on_the_simulator(program, &name, &options);
            if simulated.status == Some(NOT_COMPARED) {
                print!("{label}: {}", simulated.output);
                left_out += 1;
                continue;
            }
            guests.entry(options).or_default().push(Case {
                label,
                name,
                program,
                simulated,
            });
        }
    }

    let (mut passed, mut failed) = (0, 0);
    for (options, cases) in &guests {
        for (case, real) in cases.iter().zip(on_linux(cases, options)) {
            let (label, simulated) = (&case.label, &case.simulated);
            if [simulated.status, real.status] == [Some(0); 2] {
                print!("{label}: passes on both\n{}", real.output);
                passed += 1;
                continue;
            }
            println!("{label}: FAILS");
            for (side, ending) in [("simulator", simulated), ("Linux", &real)] {
                print!("  {side}: status {:?}\n{}", ending.status, ending.output);
            }
            failed += 1;
        }
    }
    println!("{passed} cases pass on both, {failed} fail, and {left_out} are left out");
    assert!(passed > 0 && failed == 0);
}
