//! /dev/kfd. The cases are in the C files here.

use rescl_sim_config::MODELS;
use serde_json::json;

use super::streams::{choose, choose_with};
use super::{Program, events};

pub fn build(name: &str) -> Program {
    Program::build(&format!(
        "../streams/stream.c ../kfd/client.c ../kfd/{name}"
    ))
}

fn run_on(program: &mut Program, gpus: impl IntoIterator<Item = &'static str>) {
    for gpu in gpus {
        println!("on {gpu}");
        choose(program, gpu);
        program.run_all();
    }
}

#[test]
fn ioctls() {
    build("ioctls.c").run_all();
}

#[test]
fn sharing_guests_and_secondary_contexts() {
    build("sharing.c").run_all();
}

#[test]
fn queues() {
    run_on(
        &mut build("queues.c"),
        MODELS.iter().map(|model| model.name),
    );
}

#[test]
fn aql_queues() {
    let mut program = build("aql.c");
    for model in MODELS {
        println!("on {}", model.name);
        choose_with(&mut program, model.name, "../kfd/kernels.s");
        program.run_all();
    }
}

#[test]
fn sdma_queues() {
    run_on(&mut build("sdma.c"), MODELS.iter().map(|model| model.name));
}

#[test]
fn traps() {
    let mut program = build("traps.c");
    run_on(&mut program, MODELS.iter().map(|model| model.name));

    choose(&mut program, "gfx90a");
    let journal = program.journal_of("the_hole_starts_at_bit_47");
    let faults = events(&journal, "fault");
    assert_eq!(faults.len(), 1);
    for (key, value) in [
        ("cause", json!("hole")),
        ("address", json!(1u64 << 47)),
        ("write", json!(false)),
        ("global_id", json!([0, 0, 0])),
    ] {
        assert_eq!(faults[0][key], value);
    }
    assert_eq!(events(&journal, "done")[0]["error"], 0);

    let journal = program.journal_of("s_trap_enters_the_handler");
    assert_eq!(events(&journal, "fault")[0]["cause"], "trap");

    let journal = program.journal_of("a_page_fault_enters_the_handler_and_the_fence_still_comes");
    assert_eq!(events(&journal, "fault")[0]["cause"], "unmapped");
    assert_eq!(events(&journal, "done")[0]["error"], libc::EFAULT);
}

/// It is older than the other GPUs.
#[test]
fn libhsakmt() {
    let gpus = ["gfx900", "gfx90a", "gfx1010", "gfx1030"];
    run_on(&mut build("hsakmt.c -lhsakmt"), gpus);
}

#[test]
fn retry_faults() {
    let mut program = build("retries.c");
    run_on(&mut program, ["gfx90a", "gfx950", "gfx942"]);

    let journal = program.journal_of("only_anonymous_pages_beyond_heap_and_stack_migrate");
    let retries = events(&journal, "retry");
    assert_eq!(retries.len(), 5);
    let va = &retries[4]["va"];
    let moves = [
        json!({"event": "migrate", "va": va, "size": 2 << 20, "to": "vram"}),
        json!({"event": "migrate", "va": va, "size": 4096, "to": "system"}),
    ];
    assert_eq!(events(&journal, "migrate"), moves.each_ref());

    let journal = program.journal_of("a_read_only_page_is_not_written");
    let kinds = journal.iter().map(|event| event["event"].as_str().unwrap());
    let work =
        |kind: &&str| !["create", "map", "create_event", "migrate", "packets"].contains(kind);
    assert_eq!(
        kinds.filter(work).collect::<Vec<_>>().join(" "),
        "open acquire xnack create_queue submit dispatch done submit dispatch retry done \
         submit dispatch retry done submit dispatch fault done"
    );
    assert_eq!(events(&journal, "fault")[0]["cause"], "permission");
    assert_eq!(events(&journal, "done")[3]["error"], libc::EFAULT);
    assert_eq!(events(&journal, "submit")[0]["queue"], 0);
}
