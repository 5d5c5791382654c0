//! `rescl trace why`: all that a trace knows of one address. A program may have had many allocations
//! at that address, one after another, so their stories are gathered in one pass over the trace.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Write};

use rescl::trace::record::{Action, MemoryKind, Outcome, StackId};
use rescl::trace::stack;
use rescl::trace::text::{Count, Plain};

use super::model::{Allocation, Command, Launch, Process, Stacks, Trace, pointer_set};
use super::residency::Residency;
use super::{commands, words};

const PAGE: u64 = 4096;
/// How far off an allocation may be to count as a neighbour.
const NEAR: u64 = 64 << 10;

/// Returns false if no process knows the address.
pub fn write(trace: &Trace, address: u64, out: &mut dyn Write) -> io::Result<bool> {
    let mut found = false;
    for process in &trace.processes {
        let (subjects, others) = (subjects(process, address), mentions(process, address));
        if subjects.is_empty() && others.is_empty() {
            continue;
        }
        if std::mem::replace(&mut found, true) {
            writeln!(out)?;
        }
        writeln!(out, "{}", words::process(process))?;
        let indices: Vec<_> = subjects.iter().map(|(index, _)| *index).collect();
        let stories = Stories::of(process, &indices, address);
        for ((index, relation), events) in subjects.iter().zip(stories.events) {
            let allocation = words::allocation(&process.allocations[*index]);
            writeln!(
                out,
                "\n{address:#x} is {relation} the allocation {allocation}"
            )?;
            events.write(trace, out)?;
        }
        if subjects.is_empty() {
            writeln!(out, "\n{address:#x} is in no allocation")?;
        } else if !others.is_empty() {
            writeln!(out, "\nAlso about {address:#x}")?;
        }
        others.write(trace, out)?;
        for finding in process.findings.iter() {
            let report = &finding.report;
            let is_subject = |id| stories.places.contains_key(&id);
            if report.address == Some(address) || finding.allocations().any(is_subject) {
                writeln!(out, "\n{report}")?;
            }
        }
    }
    if !found {
        writeln!(
            out,
            "{address:#x} is in or near no allocation, and the trace never names it."
        )?;
    }
    Ok(found)
}

/// The allocations that ever held the address, or failing that the nearest on each side.
fn subjects(process: &Process, address: u64) -> Vec<(usize, String)> {
    let allocations = || process.allocations.iter().enumerate();
    let holding = allocations().filter_map(|(index, Allocation { record, .. })| {
        let starts = [Some(record.address), record.host_address]
            .into_iter()
            .flatten();
        let offset = starts
            .filter_map(|start| address.checked_sub(start))
            .find(|&o| o < record.size)?;
        Some(match offset {
            0 => (index, "the start of".into()),
            _ => (index, format!("at offset {offset} of")),
        })
    });
    let holding: Vec<_> = holding.collect();
    if !holding.is_empty() {
        return holding;
    }
    let nearest = |distance: &dyn Fn(&Allocation) -> Option<u64>| {
        let distances = allocations().filter_map(|(index, a)| Some((distance(a)?, index)));
        distances.min().filter(|&(distance, _)| distance <= NEAR)
    };
    let before = nearest(&|a| address.checked_sub(a.record.address.checked_add(a.record.size)?));
    let after = nearest(&|a| a.record.address.checked_sub(address));
    let before = before.map(|(distance, index)| match distance {
        0 => (index, "just past the end of".into()),
        _ => (
            index,
            format!("{} past the end of", Count(distance, "byte")),
        ),
    });
    let after =
        after.map(|(distance, index)| (index, format!("{} before", Count(distance, "byte"))));
    before.into_iter().chain(after).collect()
}

/// Uses of the address that belong to no allocation.
fn mentions(process: &Process, address: u64) -> Events {
    let mut events = Events::default();
    for call in &process.exec_infos {
        if pointer_set(&call.record).is_some_and(|set| set.strays.contains(&address)) {
            let kernel = Plain(&call.record.kernel);
            events.add(
                call.time,
                format!("an unresolved pointer in the exec info of `{kernel}`"),
                None,
            );
        }
    }
    for launch in process.launches.iter() {
        let arguments = launch.record.arguments.iter();
        for argument in arguments.filter(|a| a.pointer == address && a.allocation.is_none()) {
            let text = format!(
                "argument {} of `{}`",
                argument.index,
                Plain(&launch.record.kernel)
            );
            events.add(launch.time, text, Some(("launch", launch.record.number)));
        }
    }
    for submission in process.submissions.iter() {
        if let Some(end) = &submission.end
            && let Outcome::Fault { page, .. } = end.record.outcome
            && address.wrapping_sub(page) < PAGE
        {
            let text = format!(
                "{} ({})",
                end.record.outcome,
                words::kernels(process, submission)
            );
            events.add(end.time, text, Some(("submission", submission.record.id)));
        }
    }
    for finding in process
        .findings
        .iter()
        .filter(|f| f.report.address == Some(address))
    {
        events.add(
            finding.time,
            format!("finding: {}", finding.report.kind.name()),
            None,
        );
    }
    events
}

/// What happened to some of a process's allocations, the subjects.
struct Stories<'a> {
    process: &'a Process,
    stacks: Stacks,
    /// Each subject's index among the allocations.
    subjects: &'a [usize],
    /// Each subject's place in `subjects`, by the driver's number for it.
    places: HashMap<u64, usize>,
    events: Vec<Events>,
    /// How many times a subject was held against a submission.
    comparisons: usize,
}

impl<'a> Stories<'a> {
    fn of(process: &'a Process, subjects: &'a [usize], address: u64) -> Self {
        let id = |index: usize| process.allocations[index].record.id;
        let mut stories = Self {
            process,
            stacks: process.symbolise(),
            subjects,
            places: subjects.iter().map(|&index| id(index)).zip(0..).collect(),
            events: Vec::new(),
            comparisons: 0,
        };
        stories.events = subjects
            .iter()
            .map(|&index| stories.beginning(index))
            .collect();
        stories.add_sets();
        stories.add_arguments();
        stories.add_commands(address);
        stories.add_submissions();
        stories.add_endings();
        stories
    }

    fn subject(&self, place: usize) -> &'a Allocation {
        &self.process.allocations[self.subjects[place]]
    }

    fn beginning(&self, index: usize) -> Events {
        let process = self.process;
        let allocation = &process.allocations[index];
        let record = &allocation.record;
        let mut events = Events::default();

        let mut made = format!("allocated in context {}", record.context);
        if let Some(object) = allocation.object.map(|index| &process.objects[index]) {
            made += &format!(
                ", in BO {} ({}, {})",
                object.id,
                Count(object.size, "byte"),
                object.place
            );
        }
        if let Some(host) = record.host_address {
            made += &format!(", over the host's {host:#x}");
        }
        events.add(allocation.time, made + &self.stack(record.stack), None);
        events
    }

    fn add_sets(&mut self) {
        for call in &self.process.exec_infos {
            let Some(set) = pointer_set(&call.record) else {
                continue;
            };
            let members = set
                .members
                .iter()
                .filter_map(|id| self.places.get(id).copied());
            for place in members.collect::<BTreeSet<_>>() {
                let kernel = Plain(&call.record.kernel);
                let stack = self.stack(call.record.stack);
                let text = format!("put in the exec-info set of `{kernel}`{stack}");
                self.events[place].add(call.time, text, Some(("set", set.id)));
            }
        }
    }

    fn add_arguments(&mut self) {
        for Launch { time, record, .. } in self.process.launches.iter() {
            for argument in &record.arguments {
                if let Some(&place) = argument.allocation.and_then(|id| self.places.get(&id)) {
                    let text =
                        format!("argument {} of `{}`", argument.index, Plain(&record.kernel));
                    let command = self.process.command_of(record.number);
                    let text = text + &command.map_or(String::new(), |it| self.origin(it));
                    self.events[place].add(*time, text, Some(("launch", record.number)));
                }
            }
        }
    }

    /// The copies, fills and maps. Those that leave the address alone are told without their bytes.
    fn add_commands(&mut self, address: u64) {
        let mut mapped = HashSet::new();
        for command in self.process.commands.iter() {
            for effect in &command.record.effects {
                let Some(&place) = effect.allocation.and_then(|id| self.places.get(&id)) else {
                    continue;
                };
                let subject = &self.subject(place).record;
                let in_host_memory = subject.host_address.map(|it| address.wrapping_sub(it));
                let offset = in_host_memory.filter(|&it| it < subject.size);
                let asked = offset.map_or(address, |it| subject.address.wrapping_add(it));
                let what = match effect.action {
                    Action::Unmap => commands::verb(effect.action).into(),
                    _ if asked.wrapping_sub(effect.address) < effect.size => {
                        commands::effect(effect)
                    }
                    action => format!("{} other bytes of it", commands::verb(action)),
                };
                if !matches!(effect.action, Action::Read | Action::Write) {
                    mapped.insert(place);
                }
                let text = format!(
                    "{} {what}{}",
                    Plain(&command.record.function),
                    self.origin(command)
                );
                self.events[place].add(
                    command.time,
                    text,
                    Some(("command", command.record.number)),
                );
            }
        }
        // A trace before version 3 has no queues, and does not know.
        for place in (0..self.subjects.len()).filter(|_| !self.process.queues.is_empty()) {
            let subject = self.subject(place);
            if subject.record.kind == MemoryKind::CoarseSvm && !mapped.contains(&place) {
                let end = subject.freed_at().min(self.process.end);
                self.events[place].add(end, "never mapped".into(), None);
            }
        }
    }

    /// Its queue, its wait list and its stack, as further lines.
    fn origin(&self, command: &Command) -> String {
        let record = &command.record;
        let awaited = commands::list(self.process, &record.waits_for, commands::kind_and_queue);
        let order = match awaited.is_empty() {
            true => "with no wait list".into(),
            false => format!("waiting for {}", awaited.join(", ")),
        };
        let (queue, stack) = (record.queue.unwrap_or_default(), self.stack(record.stack));
        format!("\n{:18}on queue {queue}, {order}{stack}", "")
    }

    /// A submission concerns the subjects that it names, and those that were alive at some time
    /// between its first launch and itself.
    fn add_submissions(&mut self) {
        let (process, residency) = (self.process, Residency::new(self.process));
        let mut unborn: Vec<_> = (0..self.subjects.len()).collect();
        unborn.sort_by_key(|&place| Reverse(self.subject(place).time));
        // Those that have been allocated so far, by the time at which they are freed.
        let mut born = BTreeSet::new();
        for submission in process.submissions.iter() {
            while let Some(place) =
                unborn.pop_if(|place| self.subject(*place).time <= submission.time)
            {
                born.insert((self.subject(place).freed_at(), place));
            }
            let mut needs = residency.needs(submission);
            let ids = needs
                .direct
                .drain(..)
                .map(|(index, _)| process.allocations[index].record.id);
            let named: HashSet<_> = ids.filter_map(|id| self.places.get(&id).copied()).collect();
            let since = needs
                .uses
                .iter()
                .map(|used| used.since)
                .fold(submission.time, u64::min);
            let alive = born.range((since, 0)..).map(|&(_, place)| place);
            let kernels = LazyCell::new(|| words::kernels(process, submission));
            for place in alive
                .filter(|place| !named.contains(place))
                .chain(named.iter().copied())
            {
                self.comparisons += 1;
                let subject = self.subject(place);
                let in_a_group = || !residency.reasons(&needs, self.subjects[place]).is_empty();
                let text = if named.contains(&place) || in_a_group() {
                    format!("needed resident for {}", *kernels)
                } else if submission.time < subject.freed_at()
                    && submission.record.context == subject.record.context
                {
                    format!("not declared to {}", *kernels)
                } else {
                    continue;
                };
                let number = Some(("submission", submission.record.id));
                self.events[place].add(submission.time, text, number);
            }
        }
    }

    fn add_endings(&mut self) {
        for place in 0..self.subjects.len() {
            let (time, text) = match &self.subject(place).freed {
                Some(freed) => (freed.time, format!("freed{}", self.stack(freed.record))),
                None => (
                    self.process.end,
                    "still allocated when the trace ends".into(),
                ),
            };
            self.events[place].add(time, text, None);
        }
    }

    fn stack(&self, id: StackId) -> String {
        let frames = stack::abridge(self.stacks.frames(id)).into_iter();
        frames.map(|frame| format!("\n{:20}{frame}", "")).collect()
    }
}

/// Events in order of time. Those with the same text are told once.
#[derive(Default)]
struct Events {
    list: Vec<Event>,
    indices: HashMap<String, usize>,
}

struct Event {
    time: u64,
    text: String,
    count: u64,
    /// What is counted, and the first and last of its numbers.
    numbers: Option<(&'static str, u64, u64)>,
}

impl Events {
    fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    fn add(&mut self, time: u64, text: String, number: Option<(&'static str, u64)>) {
        if let Some(&index) = self.indices.get(&text) {
            let event = &mut self.list[index];
            event.count += 1;
            if let (Some((_, _, last)), Some((_, number))) = (&mut event.numbers, number) {
                *last = number;
            }
        } else {
            self.indices.insert(text.clone(), self.list.len());
            let numbers = number.map(|(noun, number)| (noun, number, number));
            self.list.push(Event {
                time,
                text,
                count: 1,
                numbers,
            });
        }
    }

    fn write(mut self, trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
        self.list.sort_by_key(|event| event.time);
        for Event {
            time,
            text,
            count,
            numbers,
        } in self.list
        {
            let when = match (numbers, count) {
                (None, 1) => String::new(),
                (None, _) => format!(": {count} times"),
                (Some((noun, first, _)), 1) => format!(": {noun} {first}"),
                (Some((noun, first, last)), _) => {
                    format!(": {}, from {first} to {last}", Count(count, noun))
                }
            };
            let (line, frames) = text.split_at(text.find('\n').unwrap_or(text.len()));
            let time = words::seconds(trace.since_start(time));
            writeln!(out, "{time:>14}  {line}{when}{frames}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rescl::trace::record::{self, MemoryKind, Need, Reason, Record};
    use rescl::trace::{Entry, HEADER};

    use super::*;

    const ADDRESS: u64 = 0x7f00_0000_0000;

    /// A program that allocates, submits and frees in a loop, and always gets the same address.
    fn reusing_one_address(rounds: u64) -> Trace {
        let round = |id| {
            [
                Record::Allocation(record::Allocation {
                    id,
                    context: 1,
                    kind: MemoryKind::FineSvm,
                    address: ADDRESS,
                    size: 64,
                    buffer_object: 1,
                    host_address: None,
                    stack: 0,
                    device: None,
                }),
                Record::Submission(record::Submission {
                    id,
                    context: 1,
                    device: 0,
                    queue: 1,
                    launches: Vec::new(),
                    commands: Vec::new(),
                    commands_address: 0,
                    is_aql: false,
                    needs: match id % 3 {
                        0 => vec![Need::Allocation(id, Reason::Argument(0))],
                        1 => vec![Need::AllSvm],
                        _ => Vec::new(),
                    },
                    listed: None,
                }),
                Record::Free {
                    allocation: id,
                    stack: 0,
                },
            ]
        };
        let mut bytes = HEADER.to_vec();
        for (record, time) in (0..rounds).flat_map(round).zip(0..) {
            Entry {
                writer: 1,
                time,
                record,
            }
            .encode(&mut bytes);
        }
        Trace::read(&bytes).unwrap()
    }

    #[test]
    fn an_address_that_is_reused_costs_one_comparison_for_each_use() {
        let trace = reusing_one_address(3000);
        let subjects = Vec::from_iter(0..3000);
        assert_eq!(
            Stories::of(&trace.processes[0], &subjects, ADDRESS).comparisons,
            3000
        );
        let mut bytes = Vec::new();
        write(&trace, ADDRESS, &mut bytes).unwrap();
        let text = String::from_utf8(bytes).unwrap();
        let counts =
            ["needed resident", "not declared", "freed"].map(|it| text.matches(it).count());
        assert_eq!(counts, [2000, 1000, 3000]);
    }
}
