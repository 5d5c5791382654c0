//! A mistake that the driver saw a program make. Findings are stored in traces by position and
//! in JSON by name, so a change to these types is a change to both formats. A new field goes last,
//! with a default.

mod advice;
mod details;
mod headline;
mod render;
mod source;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::trace::hex;
use crate::trace::pointers::Pointers;
use crate::trace::stack::{Frame, Stack};
pub use details::{Access, Amount, Culprit, Other, Pixel, Residency, Subscript, WorkItem};
pub use source::SourceLine;

/// A finding whose stacks have their names. `Display` gives the text that users read.
pub type Report = Finding<Vec<Frame>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding<S = Stack> {
    pub kind: Kind,
    /// False for a suspicion.
    pub certain: bool,
    /// The launch at fault, or all that it could be.
    pub launches: Vec<Culprit>,
    /// The address accessed, the first changed canary byte, or the pointer that was passed. In
    /// a kernel's variable it is the offset there, and wraps if that is negative.
    #[serde(with = "hex::optional")]
    pub address: Option<u64>,
    /// Whether `address` is only the start of the page, as it is for a fault.
    pub page_only: bool,
    pub access: Option<Access>,
    /// For an overrun that no fault showed: how many canary bytes have changed.
    pub changed_bytes: Option<u64>,
    /// The argument that holds the pointer or the allocation. `None` means the exec-info set
    /// for a system pointer or mapped memory.
    pub argument: Option<u32>,
    /// The allocation concerned, or all that it could be.
    pub allocations: Vec<Subject<S>>,
    pub pointers: Option<Pointers>,
    /// The host call that is wrong, or that enqueued the launch.
    pub call: S,
    pub notes: Vec<String>,
    /// How many bytes were accessed.
    #[serde(default)]
    pub size: Option<u64>,
    /// The host made the access, and `call` is its stack.
    #[serde(default)]
    pub by_host: bool,
    /// The kernel's line.
    #[serde(default)]
    pub source: Option<SourceLine>,
    #[serde(default)]
    pub work_item: Option<WorkItem>,
    /// How many accesses of that launch's work-items did the same.
    #[serde(default)]
    pub occurrences: Option<u64>,
    /// The check kept the access from being made.
    #[serde(default)]
    pub skipped: bool,
    /// For an overrun of an array that stays inside the enclosing object.
    #[serde(default)]
    pub subscript: Option<Subscript>,
    /// The second party of a data race, a divergent barrier or unordered commands.
    #[serde(default)]
    pub other: Option<Other<S>>,
    /// The advisor's measurements. `allocations` are then the largest idle ones.
    #[serde(default)]
    pub residency: Option<Residency>,
    /// The API function that enqueued the command at fault, if that is no launch.
    #[serde(default)]
    pub command: Option<String>,
    /// The queue of the later one of two unordered commands.
    #[serde(default)]
    pub queue: Option<u64>,
    /// All that was never freed. `allocations` has one from each call stack, the most bytes first.
    #[serde(default)]
    pub leaked: Option<Amount>,
    /// For coordinates outside an image.
    #[serde(default)]
    pub pixel: Option<Pixel>,
    /// Where the command was recorded, if `call` replays a command buffer. `symbolise` takes it from
    /// there.
    #[serde(default)]
    pub recorded: Option<S>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// To an allocation that is neither an argument nor in the exec-info set.
    UndeclaredAccess,
    /// By a kernel, or by passing the pointer as an argument.
    UseAfterFree,
    /// While a queued command uses the memory.
    FreeInUse,
    InvalidFree,
    DoubleFree,
    /// Before or after the allocation, as `address` tells.
    Overrun,
    /// The set names an allocation that has been freed.
    StaleEntry,
    UnknownEntry,
    /// While `CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM` is false.
    SystemPointer,
    /// Coarse-grain memory that the launch uses is mapped for writing.
    LaunchWhileMapped,
    ReadOnlyWrite,
    WildAccess,
    NullAccess,
    /// By the host, to coarse-grain memory outside a map, or to device USM.
    UnmappedAccess,
    DataRace,
    DivergentBarrier,
    UnwrittenRead,
    UnorderedCommands,
    /// A note.
    Leak,
    /// A note: memory was declared, and so resident, but never touched.
    IdleResidency,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject<S = Stack> {
    pub id: u64,
    pub kind: MemoryKind,
    #[serde(with = "hex")]
    pub address: u64,
    pub size: u64,
    pub allocated: S,
    /// `Some` once it is freed, even if the stack is empty.
    pub freed: Option<S>,
    /// Of a kernel's variable.
    #[serde(default)]
    pub name: Option<String>,
    #[serde(default)]
    pub declared_at: Option<SourceLine>,
    /// For a leak: all that the same call stack allocated and left.
    #[serde(default)]
    pub leaked: Option<Amount>,
}

impl<S: Default> Subject<S> {
    /// Live memory of which nothing more is known.
    pub fn new(id: u64, kind: MemoryKind, address: u64, size: u64) -> Self {
        Self {
            id,
            kind,
            address,
            size,
            allocated: S::default(),
            freed: None,
            name: None,
            declared_at: None,
            leaked: None,
        }
    }
}

impl<S: Default> Finding<S> {
    /// A certain finding with no details yet.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            certain: true,
            launches: Vec::new(),
            address: None,
            page_only: false,
            access: None,
            changed_bytes: None,
            argument: None,
            allocations: Vec::new(),
            pointers: None,
            call: S::default(),
            notes: Vec::new(),
            size: None,
            by_host: false,
            source: None,
            work_item: None,
            occurrences: None,
            skipped: false,
            subscript: None,
            pixel: None,
            other: None,
            residency: None,
            command: None,
            queue: None,
            leaked: None,
            recorded: None,
        }
    }
}

impl Finding {
    /// Reads the program's debug information, so it is slow unless all stacks are empty.
    pub fn symbolise(self) -> Report {
        let calls = [&self.call]
            .into_iter()
            .chain(self.other.as_ref().map(|other| &other.call));
        let mut stacks = Vec::from_iter(calls.flat_map(|it| [it].into_iter().chain(it.recorded())));
        for subject in &self.allocations {
            stacks.push(&subject.allocated);
            stacks.extend(&subject.freed);
        }
        let mut named = Stack::frames_of(&stacks).into_iter();
        let mut next = || named.next().unwrap_or_default();
        let (call, recorded) = (next(), self.call.recorded().map(|_| next()));
        let other = self.other.map(|other| {
            let (call, recorded) = (next(), other.call.recorded().map(|_| next()));
            other.with_stacks(call, recorded)
        });
        let allocations = self.allocations.into_iter().map(|subject| Subject {
            id: subject.id,
            kind: subject.kind,
            address: subject.address,
            size: subject.size,
            allocated: next(),
            freed: subject.freed.map(|_| next()),
            name: subject.name,
            declared_at: subject.declared_at,
            leaked: subject.leaked,
        });
        Finding {
            kind: self.kind,
            certain: self.certain,
            launches: self.launches,
            address: self.address,
            page_only: self.page_only,
            access: self.access,
            changed_bytes: self.changed_bytes,
            argument: self.argument,
            allocations: allocations.collect(),
            pointers: self.pointers,
            call,
            notes: self.notes,
            size: self.size,
            by_host: self.by_host,
            source: self.source,
            work_item: self.work_item,
            occurrences: self.occurrences,
            skipped: self.skipped,
            subscript: self.subscript,
            pixel: self.pixel.clone(),
            other,
            residency: self.residency,
            command: self.command,
            queue: self.queue,
            leaked: self.leaked,
            recorded,
        }
    }
}

impl Kind {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::UndeclaredAccess => "undeclared-access",
            Self::UseAfterFree => "use-after-free",
            Self::FreeInUse => "free-in-use",
            Self::InvalidFree => "invalid-free",
            Self::DoubleFree => "double-free",
            Self::Overrun => "overrun",
            Self::StaleEntry => "stale-entry",
            Self::UnknownEntry => "unknown-entry",
            Self::SystemPointer => "system-pointer",
            Self::LaunchWhileMapped => "launch-while-mapped",
            Self::ReadOnlyWrite => "read-only-write",
            Self::WildAccess => "wild-access",
            Self::NullAccess => "null-access",
            Self::UnmappedAccess => "unmapped-access",
            Self::DataRace => "data-race",
            Self::DivergentBarrier => "divergent-barrier",
            Self::UnwrittenRead => "unwritten-read",
            Self::UnorderedCommands => "unordered-commands",
            Self::Leak => "leak",
            Self::IdleResidency => "idle-residency",
        }
    }

    /// A note is no mistake, and leaves the exit status alone.
    pub fn is_note(self) -> bool {
        matches!(self, Self::Leak | Self::IdleResidency)
    }

    /// The word with which a compiler would begin.
    pub fn severity(self) -> &'static str {
        if self.is_note() { "note" } else { "error" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryKind {
    CoarseSvm,
    FineSvm,
    Buffer,
    HostPointerBuffer,
    /// One that has memory of its own, and not a buffer's.
    Image,
    Pipe,
    Driver,
    Local,
    Private,
    /// A program-scope variable, in global or constant memory.
    ProgramVariable,
    /// A part of an allocation that the program's own allocator has marked.
    PoolSlot,
    HostUsm,
    DeviceUsm,
    SharedUsm,
}

impl MemoryKind {
    /// USM is SVM too.
    pub fn is_svm(self) -> bool {
        matches!(self, Self::CoarseSvm | Self::FineSvm) || self.is_usm()
    }

    pub fn is_usm(self) -> bool {
        self.usm_word().is_some()
    }

    /// As in the names of USM's calls.
    pub fn usm_word(self) -> Option<&'static str> {
        match self {
            Self::HostUsm => Some("Host"),
            Self::DeviceUsm => Some("Device"),
            Self::SharedUsm => Some("Shared"),
            _ => None,
        }
    }

    /// A kernel's variables are told by offsets alone.
    pub fn has_addresses(self) -> bool {
        !matches!(self, Self::Local | Self::Private | Self::ProgramVariable)
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CoarseSvm => "coarse-grain SVM",
            Self::FineSvm => "fine-grain SVM",
            Self::Buffer => "buffer",
            Self::HostPointerBuffer => "host-pointer buffer",
            Self::Image => "image",
            Self::Pipe => "pipe",
            Self::Driver => "driver memory",
            Self::Local => "local memory",
            Self::Private => "private memory",
            Self::ProgramVariable => "program-scope variable",
            Self::PoolSlot => "slot of a pool",
            Self::HostUsm => "host USM",
            Self::DeviceUsm => "device USM",
            Self::SharedUsm => "shared USM",
        })
    }
}
