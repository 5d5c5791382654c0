//! `rescl trace export`: the JSON trace-event format, which Perfetto opens.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use rescl::trace::record::Action;
use serde_json::{Value, json};

use super::model::{Process, Stacks, Trace};
use super::residency::{Residency, allocated_bytes};
use super::{commands, words};

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut timeline = Timeline {
        trace,
        out,
        is_first: true,
        pid: 0,
        rows: HashMap::new(),
        tracks: 0,
        pids: (trace.processes.iter())
            .map(|process| process.about.pid.into())
            .collect(),
    };
    let mut taken = HashSet::new();
    for process in &trace.processes {
        // A process keeps its pid across exec, and the viewer would merge the two.
        timeline.pid = u64::from(process.about.pid);
        while !taken.insert(timeline.pid) {
            timeline.pid += 1 << 22;
        }
        timeline.rows.clear();
        let stacks = process.symbolise();
        timeline.host(process, &stacks)?;
        timeline.commands(process, &stacks)?;
        timeline.maps(process)?;
        timeline.queues(process)?;
    }
    out.write_all(b"\n]}\n")
}

struct Timeline<'a> {
    trace: &'a Trace,
    out: &'a mut dyn Write,
    is_first: bool,
    pid: u64,
    /// For each name, its tracks and when their last slices end.
    rows: HashMap<String, Vec<(u64, u64)>>,
    tracks: u64,
    pids: HashSet<u64>,
}

impl Timeline<'_> {
    fn host(&mut self, process: &Process, stacks: &Stacks) -> io::Result<()> {
        let name = process.about.command.join(" ");
        self.emit(json!({"ph": "M", "name": "process_name", "args": {"name": name}}))?;
        let caller = |stack| stacks.caller(stack);
        for allocation in process.allocations.iter().filter(|a| !a.is_the_drivers()) {
            let (record, memory) = (&allocation.record, words::allocation(allocation));
            let details = json!({"memory": memory, "caller": caller(record.stack)});
            self.instant("memory", allocation.time, "allocate", details)?;
            if let Some(freed) = &allocation.freed {
                let details = json!({"memory": memory, "caller": caller(freed.record)});
                self.instant("memory", freed.time, "free", details)?;
            }
        }
        for (time, bytes) in allocated_bytes(process) {
            self.counter("allocated", time, bytes)?;
        }
        for call in &process.exec_infos {
            let (value, caller) = (words::exec_info(&call.record), caller(call.record.stack));
            let details = json!({"value": value, "caller": caller});
            self.instant("exec info", call.time, &call.record.kernel, details)?;
        }
        for finding in process.findings.iter() {
            let details = json!({"text": finding.report.to_string(), "count": finding.count});
            self.instant(
                "findings",
                finding.time,
                finding.report.kind.name(),
                details,
            )?;
        }
        Ok(())
    }

    fn commands(&mut self, process: &Process, stacks: &Stacks) -> io::Result<()> {
        for command in process.commands.iter() {
            let record = &command.record;
            let mut details = json!({
                "command": record.number,
                "effects": Vec::from_iter(record.effects.iter().map(commands::effect)),
                "waits for": commands::list(process, &record.waits_for, commands::name),
                "caller": stacks.caller(record.stack),
            });
            if record.recorded != 0 {
                details["recorded by"] = json!(stacks.caller(record.recorded));
            }
            let Some(queue) = record.queue else {
                let end = command.set.as_ref().map_or(process.end, |set| set.time);
                self.slice("user events", (command.time, end), "not yet set", details)?;
                continue;
            };
            let mut name = &record.function;
            if let Some(launch) = commands::own_launch(process, command) {
                (details["launch"], details["grid"]) =
                    (launch.number.into(), words::grid(launch).into());
                name = &launch.kernel;
            }
            self.instant(
                &format!("queue {queue} enqueues"),
                command.time,
                name,
                details,
            )?;
        }
        for wait in process.waits.iter() {
            let caller = stacks.caller(wait.record.stack);
            let details = json!({"wait": commands::wait(process, wait), "caller": caller});
            let span = (wait.time, wait.end.unwrap_or(process.end));
            self.slice("host waits", span, &wait.record.function, details)?;
        }
        Ok(())
    }

    /// Each from its enqueue to that of its unmap.
    fn maps(&mut self, process: &Process) -> io::Result<()> {
        let (mut maps, mut open) = (Vec::new(), HashMap::<_, Vec<usize>>::new());
        for command in process.commands.iter() {
            for effect in &command.record.effects {
                let place = (effect.allocation, effect.address);
                match effect.action {
                    Action::MapRead | Action::MapWrite | Action::MapOverwrite => {
                        open.entry(place).or_default().push(maps.len());
                        maps.push((command, effect, process.end));
                    }
                    Action::Unmap if let Some(index) = open.get_mut(&place).and_then(Vec::pop) => {
                        maps[index].2 = command.time;
                    }
                    _ => {}
                }
            }
        }
        maps.into_iter().try_for_each(|(command, effect, end)| {
            let details = json!({"command": command.record.number});
            self.slice(
                "maps",
                (command.time, end),
                &commands::effect(effect),
                details,
            )
        })
    }

    fn queues(&mut self, process: &Process) -> io::Result<()> {
        // A trace before version 3 has no commands.
        let launches = process.launches.iter();
        for launch in launches.filter(|it| process.command_of(it.record.number).is_none()) {
            let record = &launch.record;
            let details = json!({"launch": record.number, "grid": words::grid(record)});
            let track = format!("queue {} enqueues", record.queue);
            self.instant(&track, launch.time, &record.kernel, details)?;
        }
        let mut residency = Residency::new(process);
        for submission in process.submissions.iter() {
            let record = &submission.record;
            let footprint = residency.footprint(&residency.needs(submission));
            self.counter("resident", submission.time, footprint.bytes)?;
            let details = json!({
                "submission": record.id,
                "launches": record.launches.len(),
                "buffer objects": footprint.objects,
                "resident bytes": footprint.bytes,
                "outcome": words::outcome(submission),
            });
            let end = submission.end.as_ref().map_or(process.end, |end| end.time);
            let track = format!("queue {} submissions", record.queue);
            self.slice(
                &track,
                (submission.time, end),
                &words::kernels(process, submission),
                details,
            )?;
            for timing in submission.end.iter().flat_map(|end| &end.record.timings) {
                let launch = process.launches.by_id(timing.launch);
                let kernel = launch.map_or("", |launch| &launch.record.kernel);
                let track = format!("queue {} on the GPU", record.queue);
                self.slice(
                    &track,
                    (timing.start, timing.end),
                    kernel,
                    json!({"launch": timing.launch}),
                )?;
            }
        }
        Ok(())
    }

    fn instant(&mut self, track: &str, time: u64, name: &str, details: Value) -> io::Result<()> {
        let (tid, ts) = (self.row(track, (0, 0))?, self.microseconds(time));
        self.emit(json!({"ph": "i", "s": "t", "tid": tid, "ts": ts, "name": name, "args": details}))
    }

    fn slice(
        &mut self,
        track: &str,
        span: (u64, u64),
        name: &str,
        details: Value,
    ) -> io::Result<()> {
        let (tid, ts) = (self.row(track, span)?, self.microseconds(span.0));
        let dur = span.1.saturating_sub(span.0) as f64 / 1e3;
        self.emit(
            json!({"ph": "X", "tid": tid, "ts": ts, "dur": dur, "name": name, "args": details}),
        )
    }

    fn counter(&mut self, name: &str, time: u64, bytes: u64) -> io::Result<()> {
        let ts = self.microseconds(time);
        self.emit(json!({"ph": "C", "ts": ts, "name": name, "args": {"bytes": bytes}}))
    }

    /// A track of this name that is free for the span. Perfetto drops slices that overlap.
    fn row(&mut self, name: &str, (start, end): (u64, u64)) -> io::Result<u64> {
        let rows = self.rows.entry(name.into()).or_default();
        if let Some((tid, busy_until)) = rows.iter_mut().find(|row| row.1 <= start) {
            *busy_until = end;
            return Ok(*tid);
        }
        // A thread whose number is a pid stands for that process.
        let is_pid = |tid: &u64| self.pids.contains(tid);
        let tid = (self.tracks + 1..).find(|tid| !is_pid(tid)).unwrap_or(0);
        self.tracks = tid;
        rows.push((tid, end));
        self.emit(json!({"ph": "M", "tid": tid, "name": "thread_name", "args": {"name": name}}))?;
        Ok(tid)
    }

    fn microseconds(&self, time: u64) -> f64 {
        self.trace.since_start(time) as f64 / 1e3
    }

    fn emit(&mut self, mut event: Value) -> io::Result<()> {
        event["pid"] = self.pid.into();
        let separator = if std::mem::take(&mut self.is_first) {
            ""
        } else {
            ","
        };
        write!(self.out, "{separator}\n{event}")
    }
}
