//! Feeds every GPU faulty streams and their mended twins. The cases are in the C files here.

use std::fs;
use std::process::Command;

use rescl_sim_config::MODELS;
use serde_json::{Value, json};

use super::{Program, events, output_of, sources};

/// Makes the file that the cases find under `SHADERS`.
pub fn assemble(program: &Program, source: &str, target: &[&str]) {
    let mut assemble = Command::new("llvm-mc-22");
    assemble.args(target).current_dir(sources());
    assemble.args(["-triple=amdgcn-amd-amdhsa", "-filetype=obj", "-o"]);
    assemble.args([program.path("shaders"), sources().join(source)]);
    output_of(&mut assemble, "assembling needs llvm-22");
    let mut extract = Command::new("llvm-objcopy-19");
    extract.args(["-O", "binary", "--only-section=.text"]);
    extract.arg(program.path("shaders"));
    output_of(&mut extract, "extracting needs llvm-19");
}

pub fn build(name: &str) -> Program {
    Program::build(&format!("../streams/stream.c ../streams/{name}"))
}

pub fn choose(program: &mut Program, gpu: &'static str) {
    choose_with(program, gpu, "../streams/shaders.s");
}

pub fn choose_with(program: &mut Program, gpu: &'static str, shaders: &str) {
    let cpu = format!("-mcpu={gpu}");
    let target = [&cpu, "-mattr=+wavefrontsize64"];
    assemble(program, shaders, &target);
    program.1 = gpu;
}

fn on_every_gpu(name: &str) {
    let mut program = build(name);
    for model in MODELS {
        println!("on {}", model.name);
        choose(&mut program, model.name);
        program.run_all();
    }
}

#[test]
fn registers_and_packet_forms() {
    on_every_gpu("forms.c");
}

#[test]
fn waits() {
    on_every_gpu("order.c");
}

#[test]
fn caches() {
    on_every_gpu("caches.c");
}

#[test]
fn sharing_with_the_host() {
    on_every_gpu("host.c");
}

#[test]
fn control_commands() {
    on_every_gpu("control.c");
}

#[test]
fn the_cost_model() {
    let mut program = build("costs.c");
    for gpu in ["gfx900", "gfx942", "gfx1100", "gfx1151"] {
        println!("on {gpu}");
        choose(&mut program, gpu);
        program.run_all();
    }
}

#[test]
fn counts() {
    let mut program = build("counts.c");
    for gpu in ["gfx1151", "gfx900"] {
        choose(&mut program, gpu);
        program.run_all();
    }

    // The processes of a run add to one file.
    let path = program.path("stats.json");
    let run_on = |content: &str| {
        fs::write(&path, content).unwrap();
        let mut case = program.case("the_kernels_work_is_counted");
        output_of(case.env("RESCL_SIM_STATS", &path), "counting");
        fs::read_to_string(&path).unwrap()
    };
    let sample = include_str!("stats-version-1.json");
    let [old, alone, sum] = [sample, &run_on(""), &run_on(sample)]
        .map(|text| serde_json::from_str::<Value>(text).unwrap());
    assert_eq!(sum["version"], 1);
    for key in [
        "/ioctls",
        "/ioctls_by_name/CS",
        "/userptr_pages_walked",
        "/bus/cpu",
        "/bus_bytes",
    ] {
        let [old, alone, sum] =
            [&old, &alone, &sum].map(|all| all.pointer(key).unwrap().as_u64().unwrap());
        assert!(alone > 0 && sum == old + alone, "{key}");
    }
    for foreign in [&sample.replace("\"version\": 1", "\"version\": 2"), "notes"] {
        assert_eq!(run_on(foreign), foreign);
    }
}

#[test]
fn the_journal_has_scalar_loads_on_request() {
    let mut program = build("control.c");
    choose(&mut program, "gfx1100");
    let journal = program.journal_of("scalar_loads_with_and_without_the_journal");
    let source = &events(&journal, "dispatch")[0]["registers"];
    let [low, high] = ["COMPUTE_USER_DATA_0", "COMPUTE_USER_DATA_1"].map(|name| &source[name]);
    let address = high.as_u64().unwrap() << 32 | low.as_u64().unwrap();
    let event = |ranges| json!({"event": "scalar_loads", "job": 2, "ranges": ranges});
    let scalar = event(json!([{"address": address, "words": [77]}]));
    assert_eq!(
        events(&journal, "scalar_loads"),
        [&scalar, &event(json!([]))]
    );
}

#[test]
fn the_journal_has_dispatches_and_droppable_names() {
    let mut program = build("control.c");
    choose(&mut program, "gfx1100");
    let journal = program.journal_of("a_sound_job");
    let dispatches = events(&journal, "dispatch");
    assert_eq!(dispatches.len(), 3);
    let [first, second] = [dispatches[0], dispatches[1]];
    assert_eq!(
        [&first["job"], &first["initiator"], &first["dim"]],
        [&json!(1), &json!(5), &json!([1, 1, 1])]
    );
    let registers = first["registers"].as_object().unwrap();
    assert_eq!(registers["COMPUTE_DISPATCH_INTERLEAVE"], 256);
    assert!(!registers.contains_key("COMPUTE_TMPRING_SIZE"));
    assert_eq!(
        second["registers"]["COMPUTE_USER_DATA_0"],
        registers["COMPUTE_USER_DATA_2"]
    );

    let last = journal.iter().rev().map(|event| &event["event"]);
    assert!(last.skip_while(|kind| *kind != "done").nth(1).unwrap() == "packets");
    let names = events(&journal, "packets")[0]["names"].as_array().unwrap();
    assert_eq!(names[0], "ACQUIRE_MEM.GLI_INV");
    let each_dispatch = [
        "COMPUTE_PGM_LO",
        "COMPUTE_USER_DATA_0",
        "COMPUTE_USER_DATA_1",
        "COMPUTE_USER_DATA_2",
        "COMPUTE_USER_DATA_3",
        "EVENT_WRITE.CS_PARTIAL_FLUSH",
        "ACQUIRE_MEM.GLV_INV",
        "ACQUIRE_MEM.GL1_INV",
    ];
    assert_eq!(names[names.len() - 24..], each_dispatch.repeat(3));
}
