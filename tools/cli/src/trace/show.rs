//! `rescl trace show`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rescl::trace::text::{Count, Plain};

use super::model::{Launch, Process, Submission, Trace};
use super::residency::{Needs, Residency, Why};
use super::{aql, commands, pm4, words};

const MOST_MEMBERS: usize = 16;

#[derive(clap::Args, Default)]
pub struct Options {
    /// Print only this submission
    #[arg(short, long, value_name = "NUMBER")]
    pub submission: Option<u64>,

    /// Print one line for each submission
    #[arg(short, long, conflicts_with = "full")]
    pub brief: bool,

    /// List all members of a set, and not just the first 16
    #[arg(short, long)]
    pub full: bool,
}

/// Returns false if the submission that was asked for is not there.
pub fn write(trace: &Trace, options: &Options, out: &mut dyn Write) -> io::Result<bool> {
    let is_wanted = |s: &&Submission| options.submission.is_none_or(|id| id == s.record.id);
    let mut found = false;
    if trace.processes.is_empty() {
        writeln!(out, "The trace holds no records.")?;
    }
    for (index, process) in trace.processes.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        let mut printer = Printer {
            trace,
            process,
            options,
            residency: Residency::new(process),
            out,
        };
        printer.summary()?;
        let in_full = options.submission.is_none() && !options.brief;
        let calls = if in_full { printer.calls() } else { Vec::new() };
        let mut calls = calls.into_iter().peekable();
        let submissions = process.submissions.iter().filter(is_wanted).map(Some);
        for submission in submissions.chain([None]) {
            let time = submission.map_or(u64::MAX, |submission| submission.time);
            let mut gap = "\n";
            while let Some((_, text)) = calls.next_if(|call| call.0 <= time) {
                writeln!(printer.out, "{}{text}", std::mem::take(&mut gap))?;
            }
            if let Some(submission) = submission {
                found = true;
                printer.submission(submission)?;
            }
        }
        if options.submission.is_none() {
            printer.loose_ends()?;
        }
    }
    match options.submission {
        Some(id) if !found => writeln!(out, "The trace has no submission {id}.").map(|()| false),
        _ => Ok(true),
    }
}

struct Printer<'a> {
    trace: &'a Trace,
    process: &'a Process,
    options: &'a Options,
    residency: Residency<'a>,
    out: &'a mut dyn Write,
}

impl Printer<'_> {
    fn at(&self, time: u64) -> String {
        words::seconds(self.trace.since_start(time))
    }

    /// The program's calls that are not told elsewhere, in order of time.
    fn calls(&self) -> Vec<(u64, String)> {
        let (process, mut calls) = (self.process, Vec::new());
        let mut add = |time, what: String, how: String| {
            calls.push((time, format!("{what} at {}{how}", self.at(time))));
        };
        for call in &process.exec_infos {
            let what = format!("exec info of `{}`", Plain(&call.record.kernel));
            add(
                call.time,
                what,
                format!(": {}", words::exec_info(&call.record)),
            );
        }
        for command in process.commands.iter() {
            let lines = commands::particulars(process, command);
            let how = lines.iter().flat_map(|line| ["\n  ", line]).collect();
            add(command.time, commands::name(process, command) + ",", how);
            if let Some(set) = &command.set {
                let what = format!("user event {} set", command.record.number);
                add(
                    set.time,
                    what,
                    format!(": {}", commands::status(set.record.0)),
                );
            }
        }
        for wait in process.waits.iter() {
            add(
                wait.time,
                "wait".into(),
                format!(": {}", commands::wait(process, wait)),
            );
        }
        calls.sort_by_key(|call| call.0);
        calls
    }

    fn summary(&mut self) -> io::Result<()> {
        let process = self.process;
        writeln!(self.out, "{}", words::process(process))?;
        for context in process.contexts.iter() {
            for device in &context.devices {
                let (id, chip, node) = (context.id, Plain(&device.chip), Plain(&device.node));
                writeln!(
                    self.out,
                    "  context {id}: {chip} on {node}, back end {}",
                    device.backend
                )?;
            }
        }
        for queue in process.queues.iter().filter(|it| it.is_out_of_order) {
            writeln!(self.out, "  queue {} is out of order", queue.id)?;
        }
        let own = process.allocations.iter().filter(|a| !a.is_the_drivers());
        writeln!(
            self.out,
            "  {}, {}, {}, {}",
            words::count(own.count(), "allocation"),
            words::count(process.launches.len(), "launch"),
            words::count(process.submissions.len(), "submission"),
            words::findings(process),
        )
    }

    fn submission(&mut self, submission: &Submission) -> io::Result<()> {
        let (process, record) = (self.process, &submission.record);
        let needs = self.residency.needs(submission);
        let footprint = self.residency.footprint(&needs);
        let (objects, bytes) = (
            words::count(footprint.objects, "BO"),
            Count(footprint.bytes, "byte"),
        );
        let head = format!("submission {} at {}", record.id, self.at(submission.time));
        let outcome = words::outcome(submission);
        if self.options.brief {
            let launches = words::count(record.launches.len(), "launch");
            let kernels = words::kernels(process, submission);
            return writeln!(
                self.out,
                "{head}: {launches} ({kernels}), {objects}, {bytes}; {outcome}"
            );
        }
        let chip = process
            .device_of(submission)
            .map_or("an unknown GPU", |device| &device.chip);
        writeln!(
            self.out,
            "\n{head}, queue {}, {}: {outcome}",
            record.queue,
            Plain(chip)
        )?;
        let timings = submission.end.iter().flat_map(|end| &end.record.timings);
        let ran: BTreeMap<_, _> = timings
            .map(|t| (t.launch, t.end.saturating_sub(t.start)))
            .collect();
        for launch in process.launches_of(submission) {
            // The driver cuts a long batch short, and submits what is left of it again.
            let last = launch
                .submission
                .map(|index| process.submissions[index].record.id);
            let fate = match (last, ran.get(&launch.record.number)) {
                (Some(last), _) if last != record.id => {
                    format!(", put off until submission {last}")
                }
                (_, Some(&time)) => format!(", ran {}", words::duration(time)),
                _ => String::new(),
            };
            self.launch(launch, &fate)?;
        }
        match record.listed {
            Some(listed) => writeln!(self.out, "  BO list of {listed}; needs {objects}, {bytes}")?,
            None => writeln!(self.out, "  no BO list; needs {objects}, {bytes}")?,
        }
        self.resident(&needs)?;
        if record.is_aql {
            return aql::write(&record.commands, self.out);
        }
        let (dwords, address) = (
            words::count(record.commands.len(), "dword"),
            record.commands_address,
        );
        writeln!(self.out, "  IB of {dwords} at {address:#x}")?;
        pm4::write(chip, &record.commands, self.out)
    }

    fn launch(&mut self, launch: &Launch, fate: &str) -> io::Result<()> {
        let record = &launch.record;
        let (number, kernel, grid) = (record.number, Plain(&record.kernel), words::grid(record));
        writeln!(self.out, "  launch #{number} of `{kernel}`, {grid}{fate}")?;
        for argument in &record.arguments {
            let (index, pointer) = (argument.index, argument.pointer);
            let place = match argument
                .allocation
                .and_then(|id| self.process.allocations.by_id(id))
            {
                Some(allocation) if allocation.record.address == pointer => {
                    words::allocation(allocation)
                }
                Some(allocation) => format!("{pointer:#x} in {}", words::allocation(allocation)),
                None if pointer == 0 => "NULL".into(),
                None => format!("{pointer:#x}, in no allocation"),
            };
            writeln!(self.out, "    argument {index}: {place}")?;
        }
        for set in &record.sets {
            writeln!(self.out, "    {}", Why::Set(*set))?;
        }
        if !record.indirect.is_empty() {
            writeln!(self.out, "    {}", words::indirect_access(&record.indirect))?;
        }
        let command = self.process.command_of(number);
        for line in command
            .iter()
            .flat_map(|it| commands::particulars(self.process, it))
        {
            writeln!(self.out, "    {line}")?;
        }
        Ok(())
    }

    /// Each buffer object, and under it the allocations that it is there for.
    fn resident(&mut self, needs: &Needs) -> io::Result<()> {
        let (process, residency) = (self.process, &self.residency);
        let most = if self.options.full {
            usize::MAX
        } else {
            MOST_MEMBERS
        };
        let direct = needs
            .direct
            .iter()
            .map(|&(index, reason)| (index, Why::Direct(reason)));
        let members = needs.uses.iter().flat_map(|&used| {
            let why = residency.groups[used.group].why;
            residency
                .members(used)
                .take(most)
                .map(move |index| (index, why))
        });
        let mut objects: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
        for (index, why) in direct.chain(members) {
            let allocations = objects
                .entry(process.allocations[index].object)
                .or_default();
            allocations.entry(index).or_default().push(why.to_string());
        }
        for (object, allocations) in objects {
            match object.map(|index| &process.objects[index]) {
                Some(object) => {
                    let (id, address, size) =
                        (object.id, object.address, Count(object.size, "byte"));
                    writeln!(
                        self.out,
                        "    BO {id} at {address:#x}, {size}, {}",
                        object.place
                    )?;
                }
                None => writeln!(self.out, "    BOs that the trace lacks")?,
            }
            for (index, reasons) in allocations {
                let allocation = words::allocation(&process.allocations[index]);
                writeln!(self.out, "      {}: {allocation}", reasons.join(", "))?;
            }
        }
        for &used in &needs.uses {
            if let left @ 1.. = residency.member_count(used).saturating_sub(most) {
                let why = residency.groups[used.group].why;
                writeln!(
                    self.out,
                    "    ... and {left} more for {why}, which --full lists"
                )?;
            }
        }
        Ok(())
    }

    fn loose_ends(&mut self) -> io::Result<()> {
        let process = self.process;
        let waiting: Vec<_> = process
            .launches
            .iter()
            .filter(|l| l.submission.is_none())
            .collect();
        if !waiting.is_empty() {
            writeln!(
                self.out,
                "\n{} never submitted",
                words::count(waiting.len(), "launch")
            )?;
        }
        for launch in waiting.into_iter().filter(|_| !self.options.brief) {
            self.launch(launch, "")?;
        }
        for finding in process.findings.iter() {
            let (at, times) = (self.at(finding.time), Count(finding.count, "time"));
            let what = if finding.report.kind.is_note() {
                "note"
            } else {
                "finding"
            };
            writeln!(
                self.out,
                "\n{what} at {at}, seen {times}\n{}",
                finding.report
            )?;
        }
        Ok(())
    }
}
