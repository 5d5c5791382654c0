//! Writes what a context does to the trace.

use std::collections::HashSet;

use super::allocation_info::{AllocationInfo, id_of, recorded_kinds};
use super::notes::{SetNotes, pointers_of};
use super::output::Counter;
use crate::command::{Dispatch, MapAccess, MemoryAt, Op, Side};
use crate::hw::{Backend, DeviceLost, Gpu, PacketFormat};
use crate::mm::{Allocation, Heap, Reason};
use crate::sched::{BatchOutcome, Job, Launch, SubmittedBatch, TimelineId};
use crate::trace::record::{
    self, Action, Effect, ExecInfoValue, MemoryKind, Need, Outcome, Timing,
};
use crate::trace::{Record, Recorder, Stack};

static CONTEXTS: Counter = Counter::new();
static OBJECTS: Counter = Counter::new();
static SUBMISSIONS: Counter = Counter::new();
static WAITS: Counter = Counter::new();

#[derive(Clone, Copy)]
pub struct Tracer {
    recorder: &'static Recorder,
    context: u64,
}

impl Tracer {
    pub fn new(recorder: &'static Recorder, gpus: &[&Gpu], backend: Backend) -> Self {
        let device = |gpu: &&Gpu| record::Device {
            chip: gpu.chip.processor.into(),
            backend: match backend {
                Backend::Drm => record::Backend::Drm,
                Backend::Kfd => record::Backend::Kfd,
            },
            node: gpu.node.display().to_string(),
        };
        let (id, devices) = (CONTEXTS.next(), gpus.iter().map(device).collect());
        recorder.write(&Record::Context(record::Context { id, devices }));
        Self {
            recorder,
            context: id,
        }
    }

    pub fn allocated(&self, allocation: &Allocation, info: &AllocationInfo) {
        let block = allocation.block();
        let buffer_object = *block.trace_id.get_or_init(|| {
            let id = OBJECTS.next();
            (self.recorder).write(&Record::BufferObject(record::BufferObject {
                id,
                address: block.address.0,
                size: block.size as u64,
                place: match block.heap {
                    Heap::Vram | Heap::Movable => record::Place::Vram,
                    Heap::Gtt => record::Place::Gtt,
                    Heap::Userptr | Heap::SystemSvm => record::Place::Userptr,
                },
            }));
            id
        });
        let is_imported = info.kind == MemoryKind::HostPointerBuffer;
        self.recorder.write(&Record::Allocation(record::Allocation {
            id: info.id,
            context: self.context,
            kind: info.kind,
            address: allocation.address().0,
            size: allocation.size() as u64,
            buffer_object,
            host_address: allocation
                .view_address()
                .filter(|_| is_imported)
                .map(|it| it as u64),
            stack: self.recorder.stack(&info.allocated),
            device: allocation.owner().map(|it| it.0 as u32),
        }));
    }

    pub fn exec_info(&self, kernel: &str, value: ExecInfoValue, call: &Stack) {
        self.recorder.write(&Record::ExecInfo(record::ExecInfo {
            kernel: kernel.into(),
            value,
            stack: self.recorder.stack(call),
        }));
    }

    pub fn queue(&self, id: u64, is_out_of_order: bool) {
        let context = self.context;
        self.recorder.write(&Record::Queue(record::Queue {
            id,
            context,
            is_out_of_order,
        }));
    }

    /// A user event has no queue and no job.
    pub fn command(
        &self,
        number: u64,
        function: &str,
        queued: Option<(TimelineId, &Job)>,
        waits_for: Vec<u64>,
        call: &Stack,
    ) {
        let job = queued.map(|(_, job)| job);
        let launch = queued.and_then(|(queue, job)| Some(launch_record(job.launch()?, queue)));
        let command = Record::Command(record::Command {
            number,
            function: function.into(),
            queue: queued.map(|(queue, _)| queue.0),
            launch: job.map(|it| it.number).filter(|&it| it > 0),
            waits_for,
            effects: job.map(|it| effects_of(&it.op)).unwrap_or_default(),
            stack: self.recorder.stack(&call.clone().replaying(None)),
            recorded: call.recorded().map_or(0, |it| self.recorder.stack(it)),
        });
        self.recorder.write_all(launch.iter().chain([&command]));
    }

    /// For a transfer that runs as a kernel.
    pub fn launch(&self, launch: Launch<'_>, queue: TimelineId) {
        self.recorder.write(&launch_record(launch, queue));
    }

    pub fn user_event_set(&self, command: u64, status: i32) {
        let stack = self.recorder.stack(&Stack::capture());
        self.recorder.write(&Record::UserEventSet {
            command,
            status,
            stack,
        });
    }

    /// Gives the wait's id.
    pub fn wait(&self, function: &str, queue: Option<u64>, commands: Vec<u64>) -> u64 {
        let (id, function) = (WAITS.next(), function.into());
        let stack = self.recorder.stack(&Stack::capture());
        self.recorder.write(&Record::Wait(record::Wait {
            id,
            function,
            queue,
            commands,
            stack,
        }));
        id
    }

    pub fn wait_ended(&self, wait: u64) {
        self.recorder.write(&Record::WaitEnded { wait });
    }

    /// Gives the submission's id.
    pub fn submitting(&self, batch: &SubmittedBatch<'_>, launches: &[Launch<'_>]) -> u64 {
        let mut numbers = Vec::from_iter(launches.iter().map(|it| it.job.number));
        numbers.dedup();
        let (needs, mut seen) = (launches.iter().flat_map(|&it| needs_of(it)), HashSet::new());
        let id = SUBMISSIONS.next();
        self.recorder.write(&Record::Submission(record::Submission {
            id,
            context: self.context,
            device: batch.device.0 as u32,
            queue: batch.queue.0,
            launches: numbers,
            commands: batch.packets.to_vec(),
            commands_address: batch.address.0,
            needs: needs.filter(|&need| seen.insert(need)).collect(),
            listed: batch.listed.map(|count| count as u32),
            is_aql: batch.format == PacketFormat::Aql,
        }));
        id
    }

    pub fn completed(&self, submission: u64, result: BatchOutcome<'_>) {
        let outcome = match result {
            Ok(_) => Outcome::Completed,
            Err(DeviceLost::Fault { page, write }) => Outcome::Fault {
                page: page.0,
                write,
            },
            Err(loss) => Outcome::Failed(loss.to_string()),
        };
        let timings = result.into_iter().flatten().map(|it| Timing {
            launch: it.launch,
            start: it.span.start,
            end: it.span.end,
        });
        self.recorder.write(&Record::Completion(record::Completion {
            submission,
            outcome,
            timings: timings.collect(),
        }));
    }
}

fn launch_record(launch: Launch<'_>, queue: TimelineId) -> Record {
    let dispatch = launch.dispatch;
    let argument = |(index, pointer): (u32, u64)| {
        let used = (dispatch.arguments.uses.iter()).find(|it| it.argument == index as usize);
        record::Argument {
            index,
            pointer,
            allocation: used.map(|used| id_of(used.memory.allocation())),
        }
    };
    let (geometry, dimensions) = (&dispatch.geometry, dispatch.geometry.dimensions as usize);
    Record::Launch(record::Launch {
        number: launch.job.number,
        kernel: dispatch.name().into(),
        queue: queue.0,
        global: geometry.global[..dimensions].to_vec(),
        local: geometry.local[..dimensions].to_vec(),
        arguments: pointers_of(dispatch).map(argument).collect(),
        sets: set_ids(dispatch).collect(),
        indirect: recorded_kinds(dispatch.indirect),
    })
}

fn effects_of(op: &Op) -> Vec<Effect> {
    let elsewhere = |action, address, size: usize| Effect {
        action,
        allocation: None,
        address,
        size: size as u64,
    };
    let effect = |action, at: &MemoryAt, size| Effect {
        allocation: Some(id_of(at.allocation())),
        ..elsewhere(action, at.address().0, size)
    };
    match op {
        Op::Transfer(transfer) => {
            let on = |action, side: &Side| {
                let size = side.span(transfer.extent());
                match side.operand.memory() {
                    Some(at) => effect(action, at, size),
                    None => elsewhere(action, side.operand.canonical_address() as u64, size),
                }
            };
            let read = transfer.source().map(|side| on(Action::Read, side));
            read.into_iter()
                .chain([on(Action::Write, transfer.target())])
                .collect()
        }
        Op::Map {
            start,
            rows,
            access,
        } => {
            let action = match access {
                MapAccess::Read => Action::MapRead,
                MapAccess::ReadWrite => Action::MapWrite,
                MapAccess::Overwrite => Action::MapOverwrite,
            };
            vec![effect(action, start, rows.span())]
        }
        Op::Unmap(start) => vec![effect(Action::Unmap, start, 0)],
        Op::FreeSvm(addresses, _) => (addresses.iter())
            .map(|it| elsewhere(Action::Free, it.0, 0))
            .collect(),
        _ => Vec::new(),
    }
}

fn set_ids(dispatch: &Dispatch) -> impl Iterator<Item = u64> {
    (dispatch.sets.declared()).filter_map(|it| Some(SetNotes::of(&it.set)?.id))
}

fn needs_of(launch: Launch<'_>) -> impl Iterator<Item = Need> {
    let single = launch.allocations().filter_map(|(allocation, reason)| {
        let reason = match reason {
            Reason::Argument(index) => record::Reason::Argument(index as u32),
            Reason::Code => record::Reason::Code,
            Reason::Scratch => record::Reason::Scratch,
            Reason::Printf => record::Reason::Printf,
            Reason::Commands => record::Reason::Commands,
            Reason::Checks => record::Reason::Driver,
            Reason::ExecInfo | Reason::Indirect | Reason::Everything => return None,
        };
        Some(Need::Allocation(id_of(allocation), reason))
    });
    let everything = launch
        .dispatch
        .sets
        .everything
        .as_ref()
        .map(|_| Need::AllSvm);
    single
        .chain(set_ids(launch.dispatch).map(Need::Set))
        .chain(everything)
        .chain(
            recorded_kinds(launch.dispatch.indirect)
                .into_iter()
                .map(Need::Usm),
        )
}
