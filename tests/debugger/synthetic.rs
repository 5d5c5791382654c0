//! Traces that would take a program too long to make, or that no compiler would let it make.

use std::path::Path;

use rescl::trace::finding::{Access, Culprit, Kind, Report, SourceLine, Subject};
use rescl::trace::pointers::{self, Region, Standing, Target};
use rescl::trace::record::*;
use rescl::trace::stack::Module;
use rescl::trace::{Entry, HEADER};

pub fn address(allocation: u64) -> u64 {
    0x7f00_0000_0000 + (allocation << 13)
}

/// A linked list of `nodes` allocations, numbered from 1, each a page. The first is the argument,
/// and all but the last are in the set. Each launch is a submission, and the last faults on the
/// last node. Node 2 is freed halfway. Every name that a program can choose is `name`.
pub fn write_list(file: &Path, nodes: u64, launches: u64, name: &str) {
    let mut bytes = HEADER.to_vec();
    let mut time = 0;
    let mut write = |record| {
        time += 1000;
        Entry { writer: 1, time, record }.encode(&mut bytes);
    };
    write(Record::Process(Process { pid: 7, command: vec![name.into()], ..Process::default() }));
    let devices = vec![Device { chip: name.into(), backend: Backend::Drm, node: name.into() }];
    write(Record::Context(Context { id: 1, devices }));
    write(Record::Module { id: 0, module: Module { path: name.into(), identity: name.into() } });
    write(Record::Stack { id: 1, sites: vec![(0, 0x1000)], script: vec![] });
    let (kind, size) = (MemoryKind::FineSvm, 8);
    for id in 1..=nodes {
        let (address, place) = (address(id), Place::Userptr);
        write(Record::BufferObject(BufferObject { id, address, size: 4096, place }));
        let (context, buffer_object, host_address, stack) = (1, id, None, 1);
        write(Record::Allocation(Allocation {
            id,
            context,
            kind,
            address,
            size,
            buffer_object,
            host_address,
            stack,
            device: None,
        }));
    }
    let set = PointerSet { id: 1, members: (1..nodes).collect(), strays: vec![] };
    let value = ExecInfoValue::SvmPointers(set);
    write(Record::ExecInfo(ExecInfo { kernel: name.into(), value, stack: 1 }));
    let (function, launch) = (name.into(), None);
    write(Record::Command(Command {
        function,
        launch,
        queue: Some(1),
        stack: 1,
        ..Command::default()
    }));
    for id in 1..=launches {
        write(Record::Launch(Launch {
            number: id,
            kernel: name.into(),
            queue: 1,
            global: vec![1],
            local: vec![1],
            arguments: vec![Argument { index: 0, pointer: address(1), allocation: Some(1) }],
            sets: vec![1],
            indirect: vec![],
        }));
        write(Record::Submission(Submission {
            id,
            context: 1,
            device: 0,
            queue: 1,
            launches: vec![id],
            commands: vec![0xffff_1000; 8],
            commands_address: 0,
            needs: vec![Need::Allocation(1, Reason::Argument(0)), Need::Set(1)],
            listed: None,
            is_aql: false,
        }));
        let outcome = if id < launches { Outcome::Completed } else { Outcome::Failed(name.into()) };
        write(Record::Completion(Completion { submission: id, outcome, timings: vec![] }));
        if id == launches / 2 {
            write(Record::Free { allocation: 2, stack: 1 });
        }
    }

    let standing = |id| if id < nodes { Standing::Declared } else { Standing::Undeclared };
    let regions =
        (1..=nodes).map(|id| Region { id, address: address(id), size, standing: standing(id) });
    let next = |region: &Region, _, buffer: &mut [u8]| {
        buffer.copy_from_slice(&address(region.id + 1).to_le_bytes());
        true
    };
    let chain =
        pointers::search(&[(0, address(1))], regions.collect(), Target::Allocation(nodes), next);
    let (id, address) = (nodes, address(nodes));
    let report = Report {
        launches: vec![Culprit { kernel: name.into(), launch: Some(launches) }],
        address: Some(address),
        page_only: true,
        access: Some(Access::Read),
        allocations: vec![Subject::new(id, kind, address, size)],
        pointers: Some(chain),
        notes: vec![name.into()],
        source: Some(SourceLine { text: Some(name.into()), ..SourceLine::default() }),
        ..Report::new(Kind::UndeclaredAccess)
    };
    write(Record::Finding { id: 1, report: report.into() });
    std::fs::write(file, bytes).unwrap();
}
