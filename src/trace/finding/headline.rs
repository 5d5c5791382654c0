//! What happened, in one line.

use super::{Access, Culprit, Kind, MemoryKind, Report, Subject};
use crate::trace::stack::Frame;
use crate::trace::text::{KernelName, Plain};

impl Report {
    /// A page fault is one, even where Linux does not tell a read from a write.
    pub(super) fn is_of_an_access(&self) -> bool {
        self.access.is_some() || self.page_only
    }

    pub fn headline(&self) -> String {
        let (who, memory) = (self.actor(), self.memory());
        let accessed = match self.access {
            Some(Access::Read) => "read",
            Some(Access::Write) => "wrote",
            None => "accessed",
        };
        let holder = match self.argument {
            Some(index) => format!("argument {index} of {who}"),
            None => format!("the exec-info set of {who}"),
        };
        match self.kind {
            Kind::UndeclaredAccess => format!(
                "{who} {accessed} {memory} that is neither an argument nor in its exec-info set"
            ),
            Kind::UseAfterFree if !self.is_of_an_access() && self.argument.is_some() => {
                format!("{holder} points into {memory} that was freed")
            }
            Kind::UseAfterFree if !self.is_of_an_access() && self.command.is_some() => {
                format!("{who} names {memory} that was freed")
            }
            Kind::UseAfterFree => format!("{who} {accessed} {memory} that was freed"),
            Kind::FreeInUse if self.launches.is_empty() => {
                format!("{memory} was freed while a queued command uses it")
            }
            Kind::FreeInUse => format!("{memory} was freed while a queued launch of {who} uses it"),
            Kind::InvalidFree if self.frees_slot() => {
                "a pointer that is not the start of a slot was returned to a pool".into()
            }
            Kind::InvalidFree if self.frees_usm() => {
                "a pointer that is not the start of a USM allocation was freed".into()
            }
            Kind::InvalidFree => {
                "a pointer that is not the start of an SVM allocation was freed".into()
            }
            Kind::DoubleFree => format!("{memory} was freed twice"),
            Kind::Overrun if self.pixel.is_some() => format!("{who} {accessed} outside an image"),
            Kind::Overrun if self.is_between_slots() => {
                format!("{who} {accessed} bytes of a pool that are in no slot")
            }
            Kind::Overrun => {
                let is_known = self.by_host || self.command.is_some() || !self.launches.is_empty();
                let who = if is_known { &who } else { "something" };
                let array = self.subscript.map_or("", |_| "an array in ");
                format!("{who} {accessed} {} of {array}{memory}", self.side())
            }
            Kind::StaleEntry => format!("{holder} names {memory} that was freed"),
            Kind::UnknownEntry => format!("{holder} holds a pointer into no allocation"),
            Kind::SystemPointer if self.is_of_an_access() => {
                format!("{who} {accessed} system memory while system SVM is off")
            }
            Kind::SystemPointer => format!("{holder} has a system pointer while system SVM is off"),
            Kind::LaunchWhileMapped => {
                format!("{who} was launched while {memory} that it uses is mapped for writing")
            }
            Kind::ReadOnlyWrite if self.by_host => {
                format!("the host wrote to {memory} that is mapped only for reading")
            }
            Kind::ReadOnlyWrite => format!("{who} wrote to read-only memory"),
            Kind::WildAccess if !self.allocations.is_empty() => {
                format!("{who} {accessed} {memory} whose host pages are gone or protected")
            }
            Kind::WildAccess => format!("{who} {accessed} an address that is in no allocation"),
            Kind::NullAccess => format!("{who} {accessed} through a NULL pointer"),
            Kind::UnmappedAccess if self.is_in(MemoryKind::DeviceUsm) => {
                format!("{who} {accessed} {memory}, which only its device can use")
            }
            Kind::UnmappedAccess => format!("{who} {accessed} {memory} that is not mapped"),
            Kind::DataRace => format!("work-items of {who} race on {memory}"),
            Kind::DivergentBarrier => {
                format!("only some work-items of a group reached a barrier in {who}")
            }
            Kind::UnwrittenRead => format!("{who} read bytes of {memory} that nothing has written"),
            Kind::UnorderedCommands => self.unordered(&who, &memory),
            Kind::Leak => match self.leaked {
                Some(all) => format!("the program never freed {all}"),
                None => format!("the program never freed {memory}"),
            },
            Kind::IdleResidency => match &self.residency {
                Some(it) => format!(
                    "{who} declared but never touched {}",
                    it.declared.less(it.touched)
                ),
                None => format!("{who} declared but never touched {memory}"),
            },
        }
    }

    pub(super) fn only_subject(&self) -> Option<&Subject<Vec<Frame>>> {
        self.allocations
            .first()
            .filter(|_| self.allocations.len() == 1)
    }

    pub(super) fn is_in(&self, kind: MemoryKind) -> bool {
        self.only_subject().is_some_and(|it| it.kind == kind)
    }

    /// Of the calls that free, only USM's and a pool's mark are named.
    pub(super) fn frees_slot(&self) -> bool {
        self.command.is_some() && !self.frees_usm()
    }

    pub(super) fn frees_usm(&self) -> bool {
        (self.command.as_ref()).is_some_and(|it| it.ends_with("FreeINTEL"))
    }

    /// Only a pool makes an overrun of bytes that are all within an SVM allocation.
    fn is_between_slots(&self) -> bool {
        let (Some(memory), Some(address), Some(size)) =
            (self.only_subject(), self.address, self.size)
        else {
            return false;
        };
        let end = address.wrapping_sub(memory.address).saturating_add(size);
        memory.kind.is_svm() && self.subscript.is_none() && end <= memory.size
    }

    fn unordered(&self, who: &str, memory: &str) -> String {
        let verb = |access| {
            if access == Some(Access::Write) {
                "writes"
            } else {
                "reads"
            }
        };
        let Some(other) = &self.other else {
            return format!("nothing orders {who} and another command that uses {memory}");
        };
        let earlier = actor(other.command.as_deref(), other.launch.as_slice());
        let (does, did) = (verb(self.access), verb(other.access));
        format!("{who} {does} {memory} that {earlier} {did}, and nothing orders the two")
    }

    fn side(&self) -> &'static str {
        let is_before = match (self.subscript, self.address, self.allocations.first()) {
            (Some(subscript), ..) => subscript.index < 0,
            (None, Some(address), Some(first)) => first.offset_of(address) < 0,
            _ => false,
        };
        if is_before {
            "before the start"
        } else {
            "past the end"
        }
    }

    fn actor(&self) -> String {
        match self.by_host {
            true => "the host".into(),
            false => actor(self.command.as_deref(), &self.launches),
        }
    }

    fn memory(&self) -> String {
        let Some(subject) = self.allocations.first() else {
            return "memory".into();
        };
        let (unnamed, variable) = match subject.kind {
            MemoryKind::CoarseSvm | MemoryKind::FineSvm => ("an SVM allocation", None),
            MemoryKind::HostUsm => ("a host USM allocation", None),
            MemoryKind::DeviceUsm => ("a device USM allocation", None),
            MemoryKind::SharedUsm => ("a shared USM allocation", None),
            MemoryKind::Buffer | MemoryKind::HostPointerBuffer => ("a buffer", None),
            MemoryKind::Image => ("an image", None),
            MemoryKind::Pipe => ("a pipe", None),
            MemoryKind::Driver => ("the driver's memory", None),
            MemoryKind::PoolSlot => ("a slot of a pool", None),
            MemoryKind::Local => ("local memory", Some("local")),
            MemoryKind::Private => ("private memory", Some("private")),
            MemoryKind::ProgramVariable => ("a program-scope variable", Some("program-scope")),
        };
        match variable.zip(subject.name.as_ref()) {
            Some((scope, name)) => format!("the {scope} variable `{}`", Plain(name)),
            None => unnamed.into(),
        }
    }
}

fn actor(command: Option<&str>, launches: &[Culprit]) -> String {
    let mut names = launches.iter().map(|culprit| &culprit.kernel);
    match (command, names.next()) {
        (Some(command), _) => Plain(command).to_string(),
        (_, Some(first)) if names.all(|name| name == first) => {
            format!("kernel `{}`", KernelName(first))
        }
        _ => "a kernel".into(),
    }
}
