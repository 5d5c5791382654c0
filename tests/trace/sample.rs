//! What `v1.trace` and `v3.trace` hold: every record, and every variant that a record stores.

use rescl::trace::Entry;
use rescl::trace::finding::*;
use rescl::trace::pointers::{Link, Pointers, Region, Source, Standing};
use rescl::trace::record::*;
use rescl::trace::stack::{Frame, Module};

pub const BYTES: &[u8] = include_bytes!("v1.trace");

pub const KINDS: [Kind; 13] = [
    Kind::UndeclaredAccess,
    Kind::UseAfterFree,
    Kind::FreeInUse,
    Kind::InvalidFree,
    Kind::DoubleFree,
    Kind::Overrun,
    Kind::StaleEntry,
    Kind::UnknownEntry,
    Kind::SystemPointer,
    Kind::LaunchWhileMapped,
    Kind::ReadOnlyWrite,
    Kind::WildAccess,
    Kind::NullAccess,
];

/// Since version 3.
pub const LATER_KINDS: [Kind; 7] = [
    Kind::UnmappedAccess,
    Kind::DataRace,
    Kind::DivergentBarrier,
    Kind::UnwrittenRead,
    Kind::UnorderedCommands,
    Kind::Leak,
    Kind::IdleResidency,
];

fn address(id: u64) -> u64 {
    0x7f00_0000_0000 + (id << 16)
}

pub fn report() -> Report {
    let frame = |function: &str, line| Frame {
        function: Some(function.into()),
        file: Some("list.c".into()),
        line: Some(line),
        module: "/example/list".into(),
        offset: 0x1200,
    };
    let link = |from, to| Link { from, pointer: address(to), to: Some(to) };
    let stored = |allocation, offset| Source::Memory { allocation, offset };
    let region = |id, standing| Region { id, address: address(id), size: 24, standing };
    Report {
        launches: vec![Culprit { kernel: "walk".into(), launch: Some(2) }],
        address: Some(address(3)),
        page_only: true,
        access: Some(Access::Read),
        allocations: vec![Subject {
            allocated: vec![frame("append", 12), frame("main", 40)],
            ..Subject::new(3, MemoryKind::FineSvm, address(3), 24)
        }],
        pointers: Some(Pointers {
            chain: vec![link(Source::Argument(0), 1), link(stored(1, 8), 3)],
            nearby: vec![link(stored(1, 16), 2)],
            regions: vec![
                region(1, Standing::Declared),
                region(2, Standing::Freed),
                region(3, Standing::Undeclared),
            ],
            complete: true,
        }),
        call: vec![frame("main", 44)],
        ..Report::new(Kind::UndeclaredAccess)
    }
}

pub fn race() -> Report {
    let line = |line, text: Option<&str>| SourceLine {
        file: "<source>".into(),
        line,
        text: text.map(Into::into),
        ..SourceLine::default()
    };
    let item = |x: u64| WorkItem { global: vec![64 + x, 1], local: vec![x, 1], group: vec![1, 0] };
    Report {
        launches: vec![Culprit { kernel: "sum".into(), launch: Some(4) }],
        address: Some(8),
        access: Some(Access::Write),
        size: Some(4),
        source: Some(SourceLine {
            column: Some(10),
            function: Some("sum".into()),
            ..line(7, Some("\ttile[i] += 1;"))
        }),
        work_item: Some(item(1)),
        occurrences: Some(63),
        allocations: vec![Subject {
            name: Some("tile".into()),
            declared_at: Some(line(3, Some("local int tile[64];"))),
            ..Subject::new(0, MemoryKind::Local, 0, 256)
        }],
        other: Some(Other {
            access: Some(Access::Read),
            is_atomic: true,
            source: Some(line(6, None)),
            work_item: Some(item(0)),
            ..Other::default()
        }),
        ..Report::new(Kind::DataRace)
    }
}

pub fn entries() -> Vec<Entry> {
    let device = |chip: &str, backend| Device {
        chip: chip.into(),
        backend,
        node: "/dev/dri/renderD128".into(),
    };
    let mut records = vec![
        Record::Process(Process {
            pid: 100,
            parent: 99,
            command: vec!["./list".into(), "3".into()],
            release: "0.1.0".into(),
        }),
        Record::Context(Context {
            id: 1,
            devices: vec![device("gfx1100", Backend::Drm), device("gfx90a", Backend::Kfd)],
        }),
        Record::Module {
            id: 0,
            module: Module { path: "/example/list".into(), identity: "ab".into() },
        },
        Record::Stack { id: 1, sites: vec![(0, 0x1200), (0, 0x1340)], script: vec![] },
    ];
    let memory = [
        (MemoryKind::CoarseSvm, Place::Userptr),
        (MemoryKind::FineSvm, Place::Userptr),
        (MemoryKind::FineSvm, Place::Userptr),
        (MemoryKind::Buffer, Place::Vram),
        (MemoryKind::HostPointerBuffer, Place::Userptr),
        (MemoryKind::Driver, Place::Gtt),
    ];
    for (id, (kind, place)) in (1..).zip(memory) {
        let address = address(id);
        records.push(Record::BufferObject(BufferObject { id, address, size: 4096, place }));
        records.push(Record::Allocation(Allocation {
            id,
            context: 1,
            kind,
            address,
            size: 24,
            buffer_object: id,
            host_address: (kind == MemoryKind::HostPointerBuffer).then_some(0x5500_0000_0010),
            stack: 1,
            device: None,
        }));
    }
    let values = [
        ExecInfoValue::SvmPointers(PointerSet { id: 1, members: vec![2], strays: vec![0x1234] }),
        ExecInfoValue::DevicePointers(PointerSet { id: 2, members: vec![4], strays: vec![] }),
        ExecInfoValue::FineGrainSystem(false),
    ];
    records.extend(
        values.map(|value| Record::ExecInfo(ExecInfo { kernel: "walk".into(), value, stack: 1 })),
    );
    let fault = Outcome::Fault { page: address(3), write: Some(false) };
    for (id, outcome) in (1..).zip([Outcome::Completed, fault, Outcome::Failed("reset".into())]) {
        records.push(Record::Launch(Launch {
            number: id,
            kernel: "walk".into(),
            queue: 1,
            global: vec![64, 2],
            local: vec![32, 1],
            arguments: vec![Argument { index: 0, pointer: address(1), allocation: Some(1) }],
            sets: vec![1, 2],
            indirect: vec![],
        }));
        let own = [Reason::Code, Reason::Scratch, Reason::Printf, Reason::Commands, Reason::Driver];
        let mut needs = vec![Need::Allocation(1, Reason::Argument(0)), Need::Set(1), Need::Set(2)];
        needs.extend(own.map(|reason| Need::Allocation(6, reason)));
        needs.extend((id == 3).then_some(Need::AllSvm));
        records.push(Record::Submission(Submission {
            id,
            context: 1,
            device: u32::from(id == 3),
            queue: 1,
            launches: vec![id],
            commands: vec![0xc001_7600, 0x212, 0x41, 0xc003_1502, 2, 2, 1, 0x8005],
            commands_address: address(6),
            needs,
            listed: [Some(4), Some(3), None][id as usize - 1],
            is_aql: false,
        }));
        let timings =
            vec![Timing { launch: id, start: 20_100 + id * 3000, end: 20_200 + id * 3000 }];
        records.push(Record::Completion(Completion { submission: id, outcome, timings }));
        records.extend((id == 1).then_some(Record::Free { allocation: 2, stack: 1 }));
    }
    records.push(Record::Finding { id: 1, report: report().into() });
    records.push(Record::Repeat { finding: 1 });
    for (id, kind) in (2..).zip(&KINDS[1..]) {
        let report = Report { access: Some(Access::Write), ..Report::new(*kind) }.into();
        records.push(Record::Finding { id, report });
    }
    (1..).zip(records).map(entry).collect()
}

fn entry((step, record): (u64, Record)) -> Entry {
    Entry { writer: 100 << 32, time: step * 1000, record }
}

/// Those of version 1, and then all that version 3 has added.
pub fn later_entries() -> Vec<Entry> {
    let in_script = Frame {
        function: Some("<module>".into()),
        file: Some("list.py".into()),
        line: Some(9),
        module: "python".into(),
        offset: 0,
    };
    let command = |number, function: &str, queue| Command {
        number,
        function: function.into(),
        queue,
        stack: 2,
        ..Command::default()
    };
    let effect = |action| Effect { action, allocation: Some(1), address: address(1), size: 24 };
    let wait = |id, function: &str, queue, commands| {
        Record::Wait(Wait { id, function: function.into(), queue, commands, stack: 2 })
    };
    let mut records = vec![
        Record::Stack { id: 2, sites: vec![], script: vec![in_script.clone()] },
        Record::Queue(Queue { id: 1, context: 1, is_out_of_order: true }),
        Record::Command(command(1, "clCreateUserEvent", None)),
        Record::Command(Command {
            launch: Some(3),
            waits_for: vec![1],
            ..command(2, "clEnqueueNDRangeKernel", Some(1))
        }),
        Record::UserEventSet { command: 1, status: -5, stack: 2 },
        wait(1, "clWaitForEvents", None, vec![2]),
        Record::WaitEnded { wait: 1 },
    ];
    let actions = [
        ("clEnqueueSVMMemcpy", Action::Read),
        ("clEnqueueSVMMemFill", Action::Write),
        ("clEnqueueSVMMap", Action::MapRead),
        ("clEnqueueSVMMap", Action::MapWrite),
        ("clEnqueueSVMMap", Action::MapOverwrite),
        ("clEnqueueSVMUnmap", Action::Unmap),
        ("clEnqueueSVMFree", Action::Free),
    ];
    records.extend((3..).zip(actions).map(|(number, (function, action))| {
        Record::Command(Command {
            effects: vec![effect(action)],
            ..command(number, function, Some(1))
        })
    }));
    records.push(wait(2, "clFinish", Some(1), vec![]));

    let amount = |allocations| Amount { allocations, bytes: allocations * 24 };
    let subject = |kind| Subject::new(1, kind, address(1), 24);
    let on = |memory, kind| Report {
        allocations: vec![subject(memory)],
        address: Some(address(1)),
        access: Some(Access::Read),
        ..Report::new(kind)
    };
    let in_kernel = |memory, kind| Report {
        launches: race().launches,
        source: race().source,
        ..on(memory, kind)
    };
    let residency = Residency {
        launches: 3,
        declared: amount(5),
        touched: amount(1),
        idle_buffer_objects: 4,
        idle_userptr_pages: 3,
        estimated_ns_per_launch: 2500,
    };
    let reports = [
        Report {
            by_host: true,
            call: vec![in_script],
            ..on(MemoryKind::CoarseSvm, Kind::UnmappedAccess)
        },
        race(),
        Report { kind: Kind::DivergentBarrier, address: None, allocations: vec![], ..race() },
        in_kernel(MemoryKind::PoolSlot, Kind::UnwrittenRead),
        Report {
            skipped: true,
            address: Some(24),
            ..in_kernel(MemoryKind::Private, Kind::Overrun)
        },
        Report {
            subscript: Some(Subscript { index: -1, length: 4 }),
            ..in_kernel(MemoryKind::ProgramVariable, Kind::Overrun)
        },
        Report {
            command: Some("clEnqueueSVMMemcpy".into()),
            queue: Some(1),
            other: Some(Other {
                access: Some(Access::Write),
                command: Some("clEnqueueSVMMemFill".into()),
                queue: Some(1),
                ..Other::default()
            }),
            ..on(MemoryKind::CoarseSvm, Kind::UnorderedCommands)
        },
        Report {
            leaked: Some(amount(3)),
            allocations: vec![Subject { leaked: Some(amount(2)), ..subject(MemoryKind::FineSvm) }],
            ..Report::new(Kind::Leak)
        },
        Report {
            launches: vec![Culprit { kernel: "walk".into(), launch: None }],
            residency: Some(residency),
            allocations: vec![subject(MemoryKind::FineSvm)],
            ..Report::new(Kind::IdleResidency)
        },
        Report {
            address: None,
            pixel: Some(Pixel { at: vec![-1, 2], extent: vec![2, 3] }),
            ..in_kernel(MemoryKind::Image, Kind::Overrun)
        },
        on(MemoryKind::Pipe, Kind::FreeInUse),
    ];
    records.extend((14..).zip(reports).map(|(id, it)| Record::Finding { id, report: it.into() }));
    entries().into_iter().chain((100..).zip(records).map(entry)).collect()
}

/// Those, and then all that version 4 has added.
pub fn latest_entries() -> Vec<Entry> {
    let kinds = [MemoryKind::HostUsm, MemoryKind::DeviceUsm, MemoryKind::SharedUsm];
    let mut records = Vec::from_iter((7..).zip(kinds).map(|(id, kind)| {
        Record::Allocation(Allocation {
            id,
            context: 1,
            kind,
            address: address(id),
            size: 24,
            buffer_object: 1,
            host_address: None,
            stack: 1,
            device: (kind == MemoryKind::DeviceUsm).then_some(1),
        })
    }));
    let values = [
        ExecInfoValue::UsmPointers(PointerSet { id: 3, members: vec![7], strays: vec![] }),
        ExecInfoValue::IndirectAccess(kinds.into()),
    ];
    records.extend(
        values.map(|value| Record::ExecInfo(ExecInfo { kernel: "walk".into(), value, stack: 1 })),
    );
    for entry in entries() {
        match entry.record {
            Record::Launch(it) if it.number == 1 => {
                records.push(Record::Launch(Launch { number: 4, indirect: kinds.into(), ..it }));
            }
            Record::Submission(it) if it.id == 1 => {
                let (launches, needs) = (vec![4], kinds.map(Need::Usm).into());
                records.push(Record::Submission(Submission { id: 4, launches, needs, ..it }));
            }
            _ => {}
        }
    }
    let function = "clEnqueueMemcpyINTEL".into();
    records.push(Record::Command(Command {
        number: 10,
        function,
        recorded: 1,
        ..Command::default()
    }));
    let replayed = Report {
        allocations: vec![Subject::new(8, MemoryKind::DeviceUsm, address(8), 24)],
        recorded: Some(report().call),
        other: Some(Other { recorded: Some(report().call), ..Other::default() }),
        ..Report::new(Kind::UnorderedCommands)
    };
    records.push(Record::Finding { id: 25, report: replayed.into() });
    later_entries().into_iter().chain((200..).zip(records).map(entry)).collect()
}
