//! A trace in memory, by process. Records may be missing from a damaged file, so no number in
//! one is trusted to name another.

use std::collections::HashMap;
use std::ops::Deref;

use rescl::trace::finding::Report;
use rescl::trace::record::{self, ExecInfoValue, MemoryKind, Record, StackId};
use rescl::trace::stack::{self, Frame, Module, Site};
use rescl::trace::{ReadError, Reader};

pub struct Trace {
    pub processes: Vec<Process>,
    /// The time of the earliest record.
    pub start: u64,
    /// Bytes that were part of no whole record.
    pub skipped: usize,
}

#[derive(Default)]
pub struct Process {
    pub about: record::Process,
    pub contexts: Table<record::Context>,
    pub objects: Table<record::BufferObject>,
    pub allocations: Table<Allocation>,
    pub sets: Table<Set>,
    pub exec_infos: Vec<Timed<record::ExecInfo>>,
    pub launches: Table<Launch>,
    pub submissions: Table<Submission>,
    pub queues: Table<record::Queue>,
    pub commands: Table<Command>,
    pub waits: Table<Wait>,
    /// Notes too.
    pub findings: Table<Finding>,
    /// The time of its last record.
    pub end: u64,
    /// Indices of commands, by the numbers of their launches.
    launching: HashMap<u64, usize>,
    modules: HashMap<u32, Module>,
    stacks: Table<Vec<Site>>,
    /// The rest of each stack.
    scripts: Vec<Vec<Frame>>,
}

pub struct Timed<T> {
    pub time: u64,
    pub record: T,
}

pub struct Allocation {
    pub time: u64,
    pub record: record::Allocation,
    /// An index into the process's buffer objects.
    pub object: Option<usize>,
    pub freed: Option<Timed<StackId>>,
}

pub struct Set {
    pub id: u64,
    /// Indices of allocations, sorted.
    pub members: Vec<usize>,
}

pub struct Launch {
    pub time: u64,
    pub record: record::Launch,
    /// The index of the last submission that lists it.
    pub submission: Option<usize>,
}

pub struct Submission {
    pub time: u64,
    pub record: record::Submission,
    pub end: Option<Timed<record::Completion>>,
}

pub struct Command {
    pub time: u64,
    pub record: record::Command,
    /// For a user event: the status that it was given, and where.
    pub set: Option<Timed<(i32, StackId)>>,
}

pub struct Wait {
    pub time: u64,
    pub record: record::Wait,
    pub end: Option<u64>,
}

pub struct Finding {
    pub time: u64,
    pub report: Report,
    pub count: u64,
}

/// Rows in the trace's order, which can also be found by the driver's number.
pub struct Table<T> {
    rows: Vec<T>,
    indices: HashMap<u64, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            indices: HashMap::new(),
        }
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.rows
    }
}

impl<T> Table<T> {
    pub fn index_of(&self, id: u64) -> Option<usize> {
        self.indices.get(&id).copied()
    }

    pub fn by_id(&self, id: u64) -> Option<&T> {
        Some(&self.rows[self.index_of(id)?])
    }

    fn by_id_mut(&mut self, id: u64) -> Option<&mut T> {
        Some(&mut self.rows[*self.indices.get(&id)?])
    }

    fn push(&mut self, id: u64, row: T) {
        self.indices.insert(id, self.rows.len());
        self.rows.push(row);
    }
}

impl Trace {
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        let mut reader = Reader::new(bytes)?;
        let mut processes = Table::<Process>::default();
        let mut start = u64::MAX;
        for entry in &mut reader {
            let entry = entry?;
            start = start.min(entry.time);
            if processes.index_of(entry.writer).is_none() {
                processes.push(entry.writer, Process::default());
            }
            if let Some(process) = processes.by_id_mut(entry.writer) {
                process.add(entry.time, entry.record);
            }
        }
        Ok(Self {
            processes: processes.rows,
            start,
            skipped: reader.skipped(),
        })
    }

    /// Nanoseconds since the trace began.
    pub fn since_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.start)
    }
}

impl Process {
    fn add(&mut self, time: u64, record: Record) {
        // Threads may write a little out of order. The file's order is the one that holds.
        let time = time.max(self.end);
        self.end = time;
        match record {
            Record::Process(about) => self.about = about,
            Record::Context(context) => self.contexts.push(context.id, context),
            Record::BufferObject(object) => self.objects.push(object.id, object),
            Record::Allocation(record) => {
                let object = self.objects.index_of(record.buffer_object);
                self.allocations.push(
                    record.id,
                    Allocation {
                        time,
                        record,
                        object,
                        freed: None,
                    },
                );
            }
            Record::Free { allocation, stack } => {
                if let Some(allocation) = self.allocations.by_id_mut(allocation) {
                    allocation.freed.get_or_insert(Timed {
                        time,
                        record: stack,
                    });
                }
            }
            Record::ExecInfo(record) => {
                if let Some(set) = pointer_set(&record) {
                    let known = set
                        .members
                        .iter()
                        .filter_map(|&id| self.allocations.index_of(id));
                    let mut members: Vec<_> = known.collect();
                    members.sort_unstable();
                    members.dedup();
                    self.sets.push(
                        set.id,
                        Set {
                            id: set.id,
                            members,
                        },
                    );
                }
                self.exec_infos.push(Timed { time, record });
            }
            Record::Launch(record) => {
                self.launches.push(
                    record.number,
                    Launch {
                        time,
                        record,
                        submission: None,
                    },
                );
            }
            Record::Submission(record) => {
                for &number in &record.launches {
                    if let Some(launch) = self.launches.by_id_mut(number) {
                        launch.submission = Some(self.submissions.len());
                    }
                }
                self.submissions.push(
                    record.id,
                    Submission {
                        time,
                        record,
                        end: None,
                    },
                );
            }
            Record::Completion(record) => {
                if let Some(submission) = self.submissions.by_id_mut(record.submission) {
                    submission.end = Some(Timed { time, record });
                }
            }
            Record::Queue(queue) => self.queues.push(queue.id, queue),
            Record::Command(record) => {
                self.launching
                    .extend(record.launch.zip(Some(self.commands.len())));
                let set = None;
                self.commands
                    .push(record.number, Command { time, record, set });
            }
            Record::UserEventSet {
                command,
                status,
                stack,
            } => {
                if let Some(command) = self.commands.by_id_mut(command) {
                    let record = (status, stack);
                    command.set = Some(Timed { time, record });
                }
            }
            Record::Wait(record) => {
                let end = None;
                self.waits.push(record.id, Wait { time, record, end });
            }
            Record::WaitEnded { wait } => {
                if let Some(wait) = self.waits.by_id_mut(wait) {
                    wait.end = Some(time);
                }
            }
            Record::Module { id, module } => _ = self.modules.insert(id, module),
            Record::Stack { id, sites, script } => {
                self.scripts.push(script);
                let site = |(module, offset)| Site {
                    module: self.modules.get(&module).cloned().unwrap_or_default(),
                    offset,
                };
                self.stacks
                    .push(id.into(), sites.into_iter().map(site).collect());
            }
            Record::Finding { id, report } => {
                self.findings.push(
                    id.into(),
                    Finding {
                        time,
                        report: *report,
                        count: 1,
                    },
                );
            }
            Record::Repeat { finding } => {
                if let Some(finding) = self.findings.by_id_mut(finding.into()) {
                    finding.count += 1;
                }
            }
        }
    }

    pub fn launches_of<'a>(
        &'a self,
        submission: &'a Submission,
    ) -> impl Iterator<Item = &'a Launch> {
        let numbers = submission.record.launches.iter();
        numbers.filter_map(|&number| self.launches.by_id(number))
    }

    pub fn command_of(&self, launch: u64) -> Option<&Command> {
        Some(&self.commands[*self.launching.get(&launch)?])
    }

    pub fn device_of(&self, submission: &Submission) -> Option<&record::Device> {
        let context = self.contexts.by_id(submission.record.context)?;
        context.devices.get(submission.record.device as usize)
    }

    /// Reads the debug information of the program and its libraries, as they are on disk now.
    pub fn symbolise(&self) -> Stacks {
        let mut rows = stack::symbolise(&self.stacks);
        (rows.iter_mut().zip(&self.scripts))
            .for_each(|(frames, script)| frames.extend_from_slice(script));
        Stacks(Table {
            rows,
            indices: self.stacks.indices.clone(),
        })
    }
}

pub struct Stacks(pub Table<Vec<Frame>>);

impl Stacks {
    pub fn frames(&self, id: StackId) -> &[Frame] {
        self.0.by_id(id.into()).map_or(&[], Vec::as_slice)
    }

    /// The program's own call.
    pub fn caller(&self, id: StackId) -> Option<String> {
        let frames = self.frames(id);
        frames
            .get(stack::first_own(frames))
            .map(ToString::to_string)
    }
}

impl Finding {
    /// The ids of the allocations that it is about. A kernel's variables are none.
    pub fn allocations(&self) -> impl Iterator<Item = u64> {
        let subjects = self.report.allocations.iter();
        let is_variable =
            |kind: MemoryKind| !kind.has_addresses() || kind == MemoryKind::ProgramVariable;
        subjects
            .filter(move |it| !is_variable(it.kind))
            .map(|it| it.id)
    }
}

impl Allocation {
    pub fn is_the_drivers(&self) -> bool {
        self.record.kind == MemoryKind::Driver
    }

    /// `u64::MAX` if it never was.
    pub fn freed_at(&self) -> u64 {
        self.freed.as_ref().map_or(u64::MAX, |freed| freed.time)
    }
}

pub fn pointer_set(call: &record::ExecInfo) -> Option<&record::PointerSet> {
    match &call.value {
        ExecInfoValue::SvmPointers(set)
        | ExecInfoValue::UsmPointers(set)
        | ExecInfoValue::DevicePointers(set) => Some(set),
        ExecInfoValue::FineGrainSystem(_) | ExecInfoValue::IndirectAccess(_) => None,
    }
}
