//! `rescl trace why --launch`: what the program made one launch wait for.

use std::io::{self, Write};

use rescl::trace::record::StackId;
use rescl::trace::stack;

use super::model::{Command, Process, Stacks, Trace};
use super::{commands, words};

/// Returns false if no process has that launch.
pub fn write(trace: &Trace, number: u64, out: &mut dyn Write) -> io::Result<bool> {
    let mut found = false;
    for process in &trace.processes {
        let Some(launch) = process.launches.by_id(number) else {
            continue;
        };
        let gap = if std::mem::replace(&mut found, true) {
            "\n"
        } else {
            ""
        };
        writeln!(out, "{gap}{}\n", words::process(process))?;
        let mut story = Story {
            trace,
            process,
            stacks: process.symbolise(),
            out,
        };
        match process.command_of(number) {
            Some(command) => story.command(command)?,
            None => writeln!(
                story.out,
                "The trace does not say what launch #{number} waited for."
            )?,
        }
        if let Some(submission) = launch.submission.map(|index| &process.submissions[index]) {
            let (id, outcome) = (submission.record.id, words::outcome(submission));
            story.line(
                submission.time,
                &format!("in submission {id}: {outcome}"),
                0,
            )?;
        }
    }
    if !found {
        writeln!(out, "The trace has no launch #{number}.")?;
    }
    Ok(found)
}

struct Story<'a> {
    trace: &'a Trace,
    process: &'a Process,
    stacks: Stacks,
    out: &'a mut dyn Write,
}

impl Story<'_> {
    fn command(&mut self, command: &Command) -> io::Result<()> {
        let (process, record) = (self.process, &command.record);
        let queue = record.queue.and_then(|id| process.queues.by_id(id));
        let is_in_order = queue.is_none_or(|it| !it.is_out_of_order);
        let order = if is_in_order {
            "in order"
        } else {
            "out of order"
        };
        let list = match record.waits_for.len() {
            0 => "no wait list".into(),
            count => format!("a wait list of {}", words::count(count, "event")),
        };
        writeln!(
            self.out,
            "{}, which is {order}, with {list}",
            commands::name(process, command)
        )?;

        let earlier = process
            .commands
            .iter()
            .take_while(|it| !std::ptr::eq(*it, command));
        let holds_up = |it: &&Command| {
            it.record.queue == record.queue
                && (is_in_order || it.record.function.contains("EnqueueBarrier"))
        };
        let tell = |why: &str, it: &Command| {
            (
                it.time,
                format!("{why}: {}", commands::name(process, it)),
                it.record.stack,
            )
        };
        let mut lines = Vec::from_iter(
            earlier
                .filter(holds_up)
                .last()
                .map(|it| tell("before it in its queue", it)),
        );
        for awaited in record
            .waits_for
            .iter()
            .filter_map(|&it| process.commands.by_id(it))
        {
            lines.push(tell("in its wait list", awaited));
            if let Some(set) = &awaited.set {
                let (number, status) = (awaited.record.number, commands::status(set.record.0));
                lines.push((
                    set.time,
                    format!("user event {number} set to {status}"),
                    set.record.1,
                ));
            }
        }
        let ended = process
            .waits
            .iter()
            .filter(|it| it.end.is_some_and(|end| end <= command.time));
        if let Some(wait) = ended.max_by_key(|it| it.end) {
            let text = format!(
                "the host's last wait before it: {}",
                commands::wait(process, wait)
            );
            lines.push((wait.time, text, wait.record.stack));
        }
        lines.push((command.time, "enqueued".into(), record.stack));
        if record.recorded != 0 {
            lines.push((
                command.time,
                "which replays what was recorded in a command buffer".into(),
                record.recorded,
            ));
        }
        lines.sort_by_key(|line| line.0);
        (lines.iter()).try_for_each(|(time, text, stack)| self.line(*time, text, *stack))
    }

    fn line(&mut self, time: u64, text: &str, stack: StackId) -> io::Result<()> {
        let time = words::seconds(self.trace.since_start(time));
        writeln!(self.out, "{time:>14}  {text}")?;
        let frames = stack::abridge(self.stacks.frames(stack));
        frames
            .iter()
            .try_for_each(|frame| writeln!(self.out, "{:20}{frame}", ""))
    }
}
