//! The programs in `gallery/`, on both back ends: each bug is named rightly, and each twin is clean.

use serde_json::{Value, json};

use crate::common::Outcome;
use crate::support::{
    DRM, KFD, Machine, Scratch, assert_holds, gallery_source, in_repository, kernel_line, shown,
    without_notes,
};
use crate::table::{check_for, facts_of, number};

/// What a program does not tell of its finding by itself.
#[derive(Clone, Copy, Default)]
struct Bug {
    kind: &'static str,
    kernel: Option<&'static str>,
    /// "read" or "write".
    access: Option<&'static str>,
    /// What only checked code tells, in the words of table.rs.
    facts: &'static str,
    /// The allocation's size, and the function that made it.
    memory: Option<(u64, &'static str)>,
    /// The argument that a chain of pointers starts from, and the offsets of those pointers.
    chain: Option<(u32, &'static [u64])>,
    argument: Option<u32>,
    /// How many bytes of a canary it changes, if its code is not checked.
    changed_bytes: Option<u64>,
    repeats: u64,
}

macro_rules! gallery {
    ($check:ident $($name:ident: $kind:literal { $($field:ident: $value:expr),* })*) => {$(
        #[test]
        fn $name() {
            $check(stringify!($name), Bug { kind: $kind, $($field: $value.into(),)* ..Bug::default() });
        }
    )*};
}

gallery! {
    from_source_and_binary
    missing_node: "undeclared-access" { kernel: "sum_list", access: "read", facts: "read 4 at 8, item 0", memory: (16, "append"), chain: (0, &[0, 0][..]) }
    undeclared_output: "undeclared-access" { kernel: "paint", access: "write", facts: "size 4, times 64", memory: (1 << 20, "main"), chain: (1, &[8][..]) }
    replaced_set: "undeclared-access" { kernel: "add", access: "read", facts: "read 1 at 0, item 0", memory: (1, "main"), chain: (0, &[0][..]) }
    pointers_in_a_buffer: "undeclared-access" { kernel: "clear_rows", access: "write", facts: "write 4 at 0, item 7", memory: (100, "main"), chain: (0, &[56][..]) }
    pointer_by_value: "undeclared-access" { kernel: "mark", access: "write", facts: "write 4 at 36, item 0", memory: (40, "main"), chain: (0, &[][..]) }
    dangling_pointer: "use-after-free" { kernel: "peek", access: "read", facts: "read 4 at 0, item 0", memory: (256, "main"), chain: (0, &[0][..]) }
    freed_argument: "use-after-free" { kernel: "accumulate", memory: (4, "main"), argument: 1 }
    free_while_queued: "free-in-use" { kernel: "copy", memory: (64, "main") }
    double_free: "double-free" { memory: (48, "main") }
    interior_free: "invalid-free" { memory: (32, "main") }
    rounded_up_grid: "overrun" { kernel: "number", access: "write", facts: "size 4, times 14", memory: (200, "main"), changed_bytes: 56 }
    read_past_the_end: "overrun" { kernel: "differences", access: "read", facts: "read 4 at 4096, item 1023", memory: (4096, "main") }
    write_before_the_start: "overrun" { kernel: "shift", access: "write", facts: "write 4 at -4, item 0", memory: (8192, "main") }
    stale_entry: "stale-entry" { kernel: "store", memory: (5000, "main"), repeats: 4u64 }
    unknown_entry: "unknown-entry" { kernel: "store" }
    malloc_argument: "system-pointer" { kernel: "store", argument: 0 }
    malloc_field: "system-pointer" { kernel: "follow", access: "read", facts: "size 4, item 0", chain: (0, &[0][..]) }
    still_mapped: "launch-while-mapped" { kernel: "copy", memory: (128, "main"), argument: 1 }
    read_only_output: "read-only-write" { kernel: "store", access: "write", facts: "write 4 at 0, item 0", memory: (4, "main") }
    null_field: "null-access" { kernel: "follow", access: "read", facts: "size 4, address 0x0, item 0" }
    truncated_pointer: "wild-access" { kernel: "follow", access: "read", facts: "size 4, item 0", chain: (0, &[0][..]) }
}

gallery! {
    from_source
    grown_pool: "undeclared-access" { kernel: "twice", access: "write", facts: "write 4 at 0, item 8", memory: (32, "take"), chain: (0, &[64][..]) }
    payload_overrun: "overrun" { kernel: "fill", access: "write", facts: "write 4 at 16, of pool-slot, among 16, item 0" }
    returned_slot: "use-after-free" { kernel: "look_up", access: "read", facts: "read 4 at 4, of pool-slot, among 16, item 0" }
    lost_hits: "data-race" { kernel: "count", access: "write", facts: "write 4 at 0", memory: (4, "main") }
    local_overrun: "overrun" { kernel: "previous", access: "write", facts: "write 4 at 64, of values, among 64, item 15" }
    missing_barrier: "data-race" { kernel: "reverse", access: "read", facts: "size 4, of tile" }
    never_written: "unwritten-read" { kernel: "twice", access: "read", facts: "read 4 at 796, item 199", memory: (800, "main") }
    buffer_race: "data-race" { kernel: "number", access: "write", facts: "write 4 at 0, of buffer, among 64" }
    small_local_argument: "overrun" { kernel: "first", access: "write", facts: "write 4 at 4, of scratch, among 4, item 1" }
    divergent_barrier: "divergent-barrier" { kernel: "mark", facts: "group 0, times 12" }
    read_past_a_buffer: "overrun" { kernel: "next", access: "read", facts: "read 4 at 64, among 64, item 15", argument: 1 }
    write_past_a_buffer: "overrun" { kernel: "mark_next", access: "write", facts: "write 4 at 64, among 64, item 15", argument: 0 }
}

fn build(name: &str, options: &[&str]) -> Scratch {
    let (scratch, source) = (Scratch::new(), format!("gallery/{name}"));
    scratch.compile(&source, "bug", options);
    scratch.compile(&source, "twin", &[options, &["-DFIXED=1"]].concat());
    scratch
}

/// A twin's status says whether its results are right.
fn from_source(name: &str, bug: Bug) {
    let (scratch, source, check) = (build(name, &[]), gallery_source(name), check_for(bug.kind));
    for machine in [DRM, KFD] {
        Outcome::of(&mut scratch.run(machine, &["./twin"])).succeeded();
        let (twin, findings) = scratch.check(machine, &[check, "./twin"]);
        assert_eq!((twin.code, findings), (Some(0), vec![]));
        let simulated = format!("rescl: the GPU is simulated ({})\n", machine.gpu);
        assert_eq!(without_notes(&twin.stderr), simulated);

        let (outcome, findings) = scratch.check(machine, &[check, "./bug"]);
        assert_eq!((outcome.code, findings.len()), (Some(66), 1));
        compare(&findings[0], Bug { changed_bytes: None, ..bug }, &outcome);
        compare_stacks(&findings[0], name, &source);
        compare_access(&findings[0], bug, &outcome, &source);
        if !bug.facts.is_empty() {
            let plain = Outcome::of(&mut scratch.run(machine, &["./bug"]));
            let is_right = |it: &Outcome| it.stdout.ends_with("right\n");
            assert!(is_right(&plain) || !is_right(&outcome) || findings[0]["skipped"] == true);
        }
    }
}

fn from_source_and_binary(name: &str, bug: Bug) {
    from_source(name, bug);
    let header = in_repository("tests/debugger/programs/binary_cache.h");
    let scratch = build(name, &["-include", header.to_str().unwrap()]);
    for machine in [DRM, KFD] {
        from_binary(&scratch, machine, name, bug);
        std::fs::remove_file(scratch.path("binary")).unwrap();
    }
}

/// The check then has only page faults and canaries.
fn from_binary(scratch: &Scratch, machine: Machine, name: &str, bug: Bug) {
    Outcome::of(&mut scratch.run(machine, &["./twin"])).succeeded();
    // The usual cache has the checked code of this very binary.
    let check = |program| {
        let mut command = scratch.run(machine, &["--check-json=out.json", program]);
        scratch.findings_of(command.env("XDG_CACHE_HOME", scratch.path("empty")))
    };
    let (twin, findings) = check("./twin");
    assert_eq!((twin.code, findings), (Some(0), vec![]));
    assert_holds(&twin.stderr, "it was made from a binary");

    let (outcome, findings) = check("./bug");
    assert_eq!((outcome.code, findings.len()), (Some(66), 1));
    // With XNACK the GPU follows a system pointer, and only a scan of the argument finds it.
    let is_unseen = bug.kind == "system-pointer" && bug.access.is_some() && machine == KFD;
    let (bug, finding) = (Bug { access: bug.access.filter(|_| !is_unseen), ..bug }, &findings[0]);
    // Nor does KFD's fault then tell a write from a read.
    let is_told = machine != KFD || bug.changed_bytes.is_some();
    compare(finding, Bug { access: bug.access.filter(|_| is_told), ..bug }, &outcome);
    compare_stacks(finding, name, &gallery_source(name));
    assert_eq!((&finding["certain"], &finding["source"]), (&json!(!is_unseen), &Value::Null));
    assert_eq!(finding["page_only"], bug.access.is_some() && bug.changed_bytes.is_none());
    let (address, memory) = (shown(&outcome, "address"), shown(&outcome, "memory"));
    if let Some(address) = address.first().or(bug.access.and(memory.first())) {
        let mask = if finding["page_only"] == true { !4095 } else { !0 };
        assert_eq!(number(&finding["address"]), number(&json!(address)).map(|it| it & mask));
    }
}

/// What checked code adds: the kernel's line, the work-item and the very bytes.
fn compare_access(finding: &Value, bug: Bug, outcome: &Outcome, source: &str) {
    assert_eq!((&finding["certain"], &finding["page_only"]), (&json!(true), &json!(false)));
    let line_of = |place: &Value| json!([place["line"], place["text"]]);
    match kernel_line(source, "/* accessed */") {
        Some(line) => assert_eq!(line_of(&finding["source"]), json!(line)),
        None => assert_eq!((&finding["source"], bug.access), (&Value::Null, None)),
    }
    if let Some(line) = kernel_line(source, "/* other access */") {
        assert_eq!(line_of(&finding["other"]["source"]), json!(line));
    }
    let facts = facts_of(finding);
    for fact in bug.facts.split_terminator(", ") {
        assert!(facts.iter().any(|it| it == fact), "no {fact:?} in {facts:?}");
    }
    if bug.facts.contains("times") && bug.access.is_some() {
        // Any of those work-items may be the first. Each writes the word of its own id.
        let item = finding["work_item"]["global"][0].as_u64().unwrap();
        assert!(facts.contains(&format!("offset {}", 4 * item)), "{facts:?}");
    } else if let Some(&address) = shown(outcome, "address").first() {
        assert_eq!(finding["address"], address);
    }
}

fn compare(finding: &Value, bug: Bug, outcome: &Outcome) {
    assert_holds(&outcome.stderr, finding["text"].as_str().unwrap());
    assert_eq!(finding["kind"], bug.kind);
    assert_eq!(finding["count"], bug.repeats + 1);
    assert_eq!(each(&finding["launches"], "/kernel"), json!(bug.kernel.as_slice()));
    assert_eq!(finding["access"], json!(bug.access));
    assert_eq!(finding["changed_bytes"], json!(bug.changed_bytes));
    if bug.argument.is_some() {
        assert_eq!(finding["argument"], json!(bug.argument));
    }

    let (allocations, memory) = (&finding["allocations"], shown(outcome, "memory"));
    // A program cannot show the address of a buffer or of a kernel's variable.
    if !["buffer", "local"].contains(&allocations[0]["kind"].as_str().unwrap_or_default()) {
        assert_eq!(each(allocations, "/address"), json!(memory));
    }
    if let Some((size, function)) = bug.memory {
        assert_eq!(allocations[0]["size"], size);
        assert_eq!(allocations[0]["allocated"][0]["function"], function);
    }

    if let Some((argument, offsets)) = bug.chain {
        let chain = &finding["pointers"]["chain"];
        assert_eq!(chain[0]["from"]["argument"], argument);
        assert_eq!(each(chain, "/from/memory/offset"), json!(offsets));
        // A program cannot show the address of a buffer, so its chain may start a link later.
        let expected = [shown(outcome, "via"), memory, shown(outcome, "address")].concat();
        let expected: Vec<Value> = expected.into_iter().map(Value::from).collect();
        let pointers = each(chain, "/pointer");
        assert!(pointers.as_array().unwrap().ends_with(&expected), "{pointers}");
    }
}

/// The stacks start at the lines that the program's comments mark, and end at `main`.
fn compare_stacks(finding: &Value, name: &str, source: &str) {
    let subject = &finding["allocations"][0];
    for (comment, stack) in [
        ("/* allocated */", &subject["allocated"]),
        ("/* freed */", &subject["freed"]),
        ("/* wrong call */", &finding["call"]),
    ] {
        if let Some(index) = source.lines().position(|line| line.ends_with(comment)) {
            let is_in_header = |it: &&Value| it["file"].as_str().unwrap().ends_with("/pool.h");
            let first = stack.as_array().unwrap().iter().find(|it| !is_in_header(it)).unwrap();
            assert_eq!(first["line"], index + 1, "{comment}");
            assert!(first["file"].as_str().unwrap().ends_with(&format!("/{name}.c")));
            assert_eq!(stack.as_array().unwrap().last().unwrap()["function"], "main");
        }
    }
}

/// The member at `path` of each item that has one.
fn each(items: &Value, path: &str) -> Value {
    items.as_array().unwrap().iter().filter_map(|item| item.pointer(path).cloned()).collect()
}
