//! A finding as text: what happened, the evidence, what the evidence cannot show, and the fix.

use std::fmt::{self, Display, Formatter};

use super::{Access, Kind, Other, Report, Residency, SourceLine, Subject};
use crate::trace::pointers::{Link, Pointers, Source, Standing};
use crate::trace::stack::{Frame, abridge};
use crate::trace::text::{Count, KernelName, Plain};

const PAGE: u64 = 4096;
const MOST_CANDIDATES: usize = 6;
/// Links shown at each end of a long chain.
const CHAIN_END: usize = 3;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let suspected = if self.certain { "" } else { "suspected: " };
        let (severity, name) = (self.kind.severity(), self.kind.name());
        write!(f, "{severity}[{name}]: {suspected}{}", self.headline())?;
        source(f, "at", self.source.as_ref())?;
        self.write_launches(f)?;
        self.write_actor(f)?;
        self.write_address(f)?;
        if let Some(residency) = &self.residency {
            write_residency(f, residency)?;
        }
        self.write_allocations(f)?;
        if let Some(pointers) = &self.pointers {
            chain(f, pointers)?;
        }
        stack(f, "recorded", self.recorded.as_deref().unwrap_or_default())?;
        stack(f, self.call_label(), &self.call)?;
        if let Some(other) = &self.other {
            self.write_other(f, other)?;
        }
        for note in self.caveats().iter().chain(&self.notes) {
            row(f, "note", Plain(note))?;
        }
        row(f, "fix", self.fix())
    }
}

impl Report {
    fn call_label(&self) -> &'static str {
        match self.kind {
            _ if self.by_host && self.changed_bytes.is_some() => "noticed in",
            _ if self.by_host => "accessed",
            Kind::DoubleFree => "and again",
            Kind::FreeInUse | Kind::InvalidFree => "free call",
            _ if self.launches.iter().any(|culprit| culprit.launch.is_some()) => "enqueued",
            _ if self.argument.is_some() || self.command.is_some() => "enqueued",
            Kind::IdleResidency => "enqueued",
            Kind::StaleEntry | Kind::UnknownEntry | Kind::SystemPointer => "set by",
            _ => "noticed in",
        }
    }

    /// A row for each kernel, as one batch may hold thousands of launches.
    fn write_launches(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut kernels: Vec<(&str, Vec<u64>)> = Vec::new();
        for culprit in &self.launches {
            let Some(launch) = culprit.launch else {
                continue;
            };
            match kernels.iter_mut().find(|(name, _)| *name == culprit.kernel) {
                Some((_, launches)) => launches.push(launch),
                None => kernels.push((&culprit.kernel, vec![launch])),
            }
        }
        for (index, (name, launches)) in kernels.iter().take(MOST_CANDIDATES).enumerate() {
            let which = match launches[..] {
                [first, .., last] => format!("one of {} from #{first} to #{last}", launches.len()),
                _ => format!("#{}", launches[0]),
            };
            let label = if index == 0 { "launch" } else { "or" };
            row(f, label, format_args!("{which}, of `{}`", KernelName(name)))?;
        }
        more(f, kernels.len(), MOST_CANDIDATES)
    }

    fn write_actor(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(command) = &self.command {
            row(f, "command", Plain(command))?;
        }
        if let Some(queue) = self.queue {
            row(f, "queue", queue)?;
        }
        match (&self.work_item, self.occurrences.filter(|&all| all > 1)) {
            (Some(item), Some(all)) => row(
                f,
                "work-item",
                format_args!("{item}; {all} times in this launch"),
            ),
            (Some(item), None) => row(f, "work-item", item),
            (None, Some(all)) => row(f, "count", format_args!("{all} times in this launch")),
            (None, None) => Ok(()),
        }
    }

    fn write_address(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(subscript) = &self.subscript {
            let (index, length) = (subscript.index, Count(subscript.length, "element"));
            row(f, "index", format_args!("{index}, in an array of {length}"))?;
        }
        if let Some(pixel) = &self.pixel {
            let at = Vec::from_iter(pixel.at.iter().map(i32::to_string)).join(", ");
            let extent = Vec::from_iter(pixel.extent.iter().map(u32::to_string)).join(" x ");
            row(f, "pixel", format_args!("({at}), in an image of {extent}"))?;
        }
        let Some(address) = self.address else {
            return Ok(());
        };
        let unknown = if self.page_only { "access" } else { "pointer" };
        let label = self.access.map_or(unknown, Access::noun);
        let only = self.only_subject();
        let size = self.size.map(|size| format!("{} at ", Count(size, "byte")));
        let mut text = size.unwrap_or_default();
        text += &match only {
            _ if self.page_only => format!("in the page at {address:#x}"),
            Some(subject) if !subject.kind.has_addresses() => format!("offset {}", address as i64),
            _ => format!("{address:#x}"),
        };
        if let Some(subject) = only {
            text += &self.position(address, subject);
        }
        if let Some(changed) = self.changed_bytes {
            let what = if self.by_host { "byte" } else { "canary byte" };
            text += &format!("; {} changed", Count(changed, what));
        }
        if self.page_only {
            text += " (a fault tells only the page)";
        }
        row(f, label, text)
    }

    /// Where the access lies, seen from the allocation.
    fn position(&self, address: u64, subject: &Subject<Vec<Frame>>) -> String {
        let (offset, size) = (subject.offset_of(address), i128::from(subject.size));
        let bytes = |count: i128| Count(count as u64, "byte");
        let end = offset + i128::from(self.size.unwrap_or(0));
        match offset {
            ..0 if self.page_only && offset + i128::from(PAGE) > 0 => String::new(),
            ..0 if self.page_only => ", before the start".into(),
            ..0 => format!(", {} before the start", bytes(-offset)),
            _ if offset == size => ", just past the end".into(),
            _ if offset > size => format!(", {} past the end", bytes(offset - size)),
            _ if end > size => format!(", of which {} past the end", bytes(end - size)),
            _ if offset > 0 && subject.kind.has_addresses() => format!(", at offset {offset}"),
            _ => String::new(),
        }
    }

    fn write_allocations(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, subject) in self.allocations.iter().take(MOST_CANDIDATES).enumerate() {
            match (self.kind, subject.leaked) {
                (_, Some(all)) if all.allocations > 1 => {
                    row(f, "leaked", format_args!("{all}, such as {subject}"))?;
                }
                (Kind::Leak, _) => row(f, "leaked", subject)?,
                (Kind::IdleResidency, _) => row(f, "idle", subject)?,
                _ => row(f, if index == 0 { "memory" } else { "or" }, subject)?,
            }
            source(f, "declared", subject.declared_at.as_ref())?;
            stack(f, "allocated", &subject.allocated)?;
            stack(f, "freed", subject.freed.as_deref().unwrap_or_default())?;
        }
        let Some(all) = self.leaked else {
            return more(f, self.allocations.len(), MOST_CANDIDATES);
        };
        let shown = self.allocations.iter().take(MOST_CANDIDATES);
        match shown
            .filter_map(|it| it.leaked)
            .fold(all, |left, it| left.less(it))
        {
            left if left.allocations == 0 => Ok(()),
            left => row(f, "leaked", format_args!("{left} from other places")),
        }
    }

    fn write_other(&self, f: &mut Formatter<'_>, other: &Other<Vec<Frame>>) -> fmt::Result {
        let label = match self.kind {
            Kind::DivergentBarrier => "not with",
            Kind::UnorderedCommands => "against",
            _ if self.by_host => "after",
            _ => "races with",
        };
        row(f, label, other)?;
        source(f, "at", other.source.as_ref())?;
        stack(f, "recorded", other.recorded.as_deref().unwrap_or_default())?;
        stack(f, "enqueued", &other.call)
    }
}

impl Subject<Vec<Frame>> {
    /// Negative before the start.
    pub(super) fn offset_of(&self, address: u64) -> i128 {
        match self.kind.has_addresses() {
            true => i128::from(address) - i128::from(self.address),
            false => (address as i64).into(),
        }
    }
}

impl Display for Subject<Vec<Frame>> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "`{}`, ", Plain(name))?;
        }
        if self.kind.has_addresses() {
            write!(f, "{:#x}, ", self.address)?;
        }
        let freed = if self.freed.is_some() { ", freed" } else { "" };
        write!(f, "{}, {}{freed}", Count(self.size, "byte"), self.kind)
    }
}

fn write_residency(f: &mut Formatter<'_>, residency: &Residency) -> fmt::Result {
    let launches = Count(residency.launches, "launch");
    row(f, "declared", residency.declared)?;
    row(
        f,
        "touched",
        format_args!("{}, in {launches}", residency.touched),
    )?;
    row(f, "cost", residency.cost())
}

/// The place, and under it the line with a caret, as a compiler shows them.
fn source(f: &mut Formatter<'_>, label: &str, line: Option<&SourceLine>) -> fmt::Result {
    let Some(line) = line else { return Ok(()) };
    row(f, label, line)?;
    let Some((text, caret)) = line.excerpt() else {
        return Ok(());
    };
    row(f, &line.line.to_string(), text)?;
    caret.map_or(Ok(()), |at| row(f, "", format_args!("{:at$}^", "")))
}

fn chain(f: &mut Formatter<'_>, pointers: &Pointers) -> fmt::Result {
    let hidden = CHAIN_END..pointers.chain.len().saturating_sub(CHAIN_END);
    for (index, link) in pointers.chain.iter().enumerate() {
        if hidden.len() < 2 || !hidden.contains(&index) {
            row(
                f,
                if index == 0 { "reached by" } else { "" },
                hop(pointers, link),
            )?;
        } else if index == hidden.start {
            row(
                f,
                "",
                format_args!("... {} more pointers ...", hidden.len()),
            )?;
        }
    }
    Ok(())
}

fn hop(pointers: &Pointers, link: &Link) -> String {
    let from = match link.from {
        Source::Argument(index) => format!("argument {index}"),
        Source::Memory { offset, .. } => format!("its pointer at offset {offset}"),
    };
    let Some(node) = link.to.and_then(|id| pointers.node(id)) else {
        return format!("{from} -> {:#x}", link.pointer);
    };
    let inside = match link.pointer.wrapping_sub(node.address) {
        0 => String::new(),
        offset => format!(" + {offset}"),
    };
    let standing = match node.standing {
        Standing::Declared => "",
        Standing::Undeclared => ", NOT DECLARED",
        Standing::Freed => ", FREED",
    };
    let size = Count(node.size, "byte");
    format!("{from} -> {:#x}{inside} ({size}{standing})", node.address)
}

fn stack(f: &mut Formatter<'_>, label: &str, frames: &[Frame]) -> fmt::Result {
    for (index, line) in abridge(frames).iter().enumerate() {
        row(f, if index == 0 { label } else { "" }, line)?;
    }
    Ok(())
}

fn more(f: &mut Formatter<'_>, count: usize, shown: usize) -> fmt::Result {
    match count.saturating_sub(shown) {
        0 => Ok(()),
        left => row(f, "", format_args!("... and {left} more")),
    }
}

fn row(f: &mut Formatter<'_>, label: &str, text: impl Display) -> fmt::Result {
    write!(f, "\n{label:>12} | {text}")
}
