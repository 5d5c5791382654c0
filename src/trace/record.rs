//! The records of a trace. They are stored by position: a new field goes last, with a default,
//! and any change raises `VERSION`.
//!
//! The driver chooses all numbers. Each kind of number is unique within a process, and never
//! reused. Times are nanoseconds of `CLOCK_MONOTONIC`.

use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::trace::finding::MemoryKind;
use crate::trace::finding::Report;
use crate::trace::stack::{Frame, Module};

/// A call stack, from `Recorder::stack`. 0 is none.
pub type StackId = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Context(Context),
    /// Comes before the first allocation that it holds.
    BufferObject(BufferObject),
    Allocation(Allocation),
    /// The program let go of the allocation. Queued commands may still hold the memory.
    Free {
        allocation: u64,
        stack: StackId,
    },
    ExecInfo(ExecInfo),
    /// Written at the enqueue.
    Launch(Launch),
    /// Written just before the GPU is given the work, so that a hang leaves it in the trace.
    Submission(Submission),
    Completion(Completion),
    Queue(Queue),
    /// Written at the enqueue, and for a launch just after its `Launch`.
    Command(Command),
    UserEventSet {
        command: u64,
        status: i32,
        stack: StackId,
    },
    /// Written when the wait begins, so that a hang leaves it in the trace.
    Wait(Wait),
    WaitEnded {
        wait: u64,
    },

    // This crate writes the rest by itself.
    Process(Process),
    Module {
        id: u32,
        module: Module,
    },
    /// Return addresses as a module's id and an address in its file, innermost first.
    Stack {
        id: StackId,
        sites: Vec<(u32, u64)>,
        /// The Python frames that come after them. Since version 3.
        #[serde(default)]
        script: Vec<Frame>,
    },
    Finding {
        id: u32,
        report: Box<Report>,
    },
    /// The finding happened once more.
    Repeat {
        finding: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub command: Vec<String>,
    /// The release of rescl that wrote the records.
    pub release: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub id: u64,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// LLVM's name, such as `gfx1100`.
    pub chip: String,
    pub backend: Backend,
    /// The render node's path.
    pub node: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    Drm,
    Kfd,
}

/// The unit of residency. It may hold many allocations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferObject {
    pub id: u64,
    /// As the GPU sees it.
    pub address: u64,
    pub size: u64,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    Vram,
    Gtt,
    /// The process's own pages.
    Userptr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: u64,
    pub context: u64,
    pub kind: MemoryKind,
    /// What the program was given for SVM, and otherwise what a kernel sees.
    pub address: u64,
    /// As asked for.
    pub size: u64,
    pub buffer_object: u64,
    /// The program's pointer, for a `CL_MEM_USE_HOST_PTR` buffer.
    pub host_address: Option<u64>,
    pub stack: StackId,
    /// For device USM, an index into the context's devices. Since version 4.
    #[serde(default)]
    pub device: Option<u32>,
}

/// One successful `clSetKernelExecInfo`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExecInfo {
    pub kernel: String,
    pub value: ExecInfoValue,
    pub stack: StackId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExecInfoValue {
    SvmPointers(PointerSet),
    DevicePointers(PointerSet),
    FineGrainSystem(bool),
    UsmPointers(PointerSet),
    /// All the kinds of USM that the kernel may reach from now on.
    IndirectAccess(Vec<MemoryKind>),
}

/// Written once, however many launches use it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PointerSet {
    pub id: u64,
    /// Allocations.
    pub members: Vec<u64>,
    /// Pointers into no allocation.
    pub strays: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub number: u64,
    pub kernel: String,
    pub queue: u64,
    /// One value for each dimension.
    pub global: Vec<u64>,
    pub local: Vec<u32>,
    pub arguments: Vec<Argument>,
    /// The exec-info sets in force.
    pub sets: Vec<u64>,
    /// The kinds of USM of which it may reach any allocation. Since version 4.
    #[serde(default)]
    pub indirect: Vec<MemoryKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub id: u64,
    pub context: u64,
    pub is_out_of_order: bool,
}

/// A command of the program's, or a user event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub number: u64,
    /// The API function that made it.
    pub function: String,
    /// A user event has none.
    pub queue: Option<u64>,
    /// The number of its `Launch` record. A transfer that runs as a kernel gets that later.
    pub launch: Option<u64>,
    /// Its wait list, as the numbers of commands.
    pub waits_for: Vec<u64>,
    /// Empty for a kernel, whose `Launch` tells.
    pub effects: Vec<Effect>,
    pub stack: StackId,
    /// The stack that recorded it, if `stack` replays a command buffer. Since version 4.
    #[serde(default)]
    pub recorded: StackId,
}

/// What a command does to a run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub action: Action,
    /// `None` for the host's own memory, and for a free.
    pub allocation: Option<u64>,
    /// In the terms of the allocation's address.
    pub address: u64,
    /// For a rectangle, from its first byte to its last. An unmap and a free have 0.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Read,
    Write,
    MapRead,
    MapWrite,
    MapOverwrite,
    Unmap,
    Free,
}

/// The host waits for commands, or learns that they have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub id: u64,
    /// The API function, or `a blocking call` or `a callback`.
    pub function: String,
    /// For all commands of this queue.
    pub queue: Option<u64>,
    pub commands: Vec<u64>,
    pub stack: StackId,
}

/// An argument that is a pointer or a buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub index: u32,
    pub pointer: u64,
    /// `None` for NULL and for system memory.
    pub allocation: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub id: u64,
    pub context: u64,
    /// An index into the context's devices.
    pub device: u32,
    pub queue: u64,
    pub launches: Vec<u64>,
    /// The packets, and where the GPU reads them if they are an indirect buffer.
    pub commands: Vec<u32>,
    pub commands_address: u64,
    /// What must be resident. Entries may overlap.
    pub needs: Vec<Need>,
    /// The length of the BO list that Linux was given. KFD has none.
    pub listed: Option<u32>,
    /// The packets are AQL, and not PM4. Since version 2.
    #[serde(default)]
    pub is_aql: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Need {
    Allocation(u64, Reason),
    /// The set's members, less those freed before the first of these launches to use it was
    /// enqueued.
    Set(u64),
    /// `RESCL_RESIDENCY=all`: the context's SVM allocations that were made before the submission,
    /// less those freed before its first launch was enqueued.
    AllSvm,
    /// Indirect access: the same for the USM of one kind that the submission's device can use.
    Usm(MemoryKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Argument(u32),
    Code,
    Scratch,
    Printf,
    Commands,
    /// Any other memory of the driver's, such as a ring or a fence.
    Driver,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub submission: u64,
    pub outcome: Outcome,
    /// For the launches whose start and end the GPU's clock took.
    pub timings: Vec<Timing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Completed,
    Fault {
        page: u64,
        /// `None` if Linux did not tell.
        write: Option<bool>,
    },
    /// A time-out, a reset or a refusal, in words.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub launch: u64,
    pub start: u64,
    pub end: u64,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Drm => "drm",
            Self::Kfd => "kfd",
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vram => "VRAM",
            Self::Gtt => "GTT",
            Self::Userptr => "userptr",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(index) => write!(f, "argument {index}"),
            Self::Code => f.write_str("code"),
            Self::Scratch => f.write_str("scratch"),
            Self::Printf => f.write_str("printf buffer"),
            Self::Commands => f.write_str("IB and kernel arguments"),
            Self::Driver => f.write_str("the driver's own"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Completed => f.write_str("completed"),
            Self::Fault { page, write } => {
                let access = write.map_or("an access", |it| if it { "a write" } else { "a read" });
                write!(f, "page fault on {access} in the page at {page:#x}")
            }
            Self::Failed(reason) => write!(f, "failed: {}", crate::trace::text::Plain(reason)),
        }
    }
}
