//! What a launch needs to know about a kernel.

use std::ops::Range;

use crate::cmdstream::image::ImageType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    pub name: String,
    /// Where the first instruction is in the image.
    pub entry_offset: u64,
    pub descriptor: KernelDescriptor,
    /// Every argument, hidden or not, lies within this many bytes.
    pub kernarg_size: u32,
    pub kernarg_align: u32,
    pub max_work_group_size: u32,
    pub required_work_group_size: Option<[u32; 3]>,
    pub required_sub_group_size: Option<u32>,
    pub required_sub_group_count: Option<u32>,
    /// Its largest sub-group counts as a whole wave, even in a smaller work-group.
    pub has_whole_sub_groups: bool,
    /// The code assumes that the local size divides the global size.
    pub uniform_work_groups: bool,
    /// A range may be run as several hardware grids: see [`super::HiddenArgs`].
    pub can_be_split: bool,
    /// The descriptor's private size is only a lower bound.
    pub uses_dynamic_stack: bool,
    /// Vector registers that did not fit and went to scratch memory.
    pub spilled_registers: u32,
    /// The answer to `CL_KERNEL_ATTRIBUTES`.
    pub attributes: String,
    pub args: Vec<Arg>,
    /// Where its [`super::HiddenArgs`] start, if it has them. Its own arguments end before that.
    pub hidden_offset: Option<u32>,
    pub prints: bool,
    /// It may store to the status word of traps.
    pub may_trap: bool,
    pub runtime: Runtime,
    /// It may access global memory through a pointer that does not come from a pointer argument or
    /// from the program's own variables.
    pub reaches_beyond_arguments: bool,
    /// It may write through such a pointer.
    pub writes_beyond_arguments: bool,
    /// It may loop until it sees a write that the host makes while it runs.
    pub may_poll: bool,
}

/// How long a kernel can run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// It has no loop, so these are the most that one work-item can do.
    Bounded {
        /// Machine instructions, by a generous estimate.
        instructions: u32,
        /// Loads and stores of global or private memory, each of at most 16 bytes.
        accesses: u32,
        /// Atomic operations on global memory. Each may be a compare-and-swap loop.
        atomics: u32,
    },
    /// Whether each loop is entered, and how often it turns, depends only on the range and on these
    /// bytes of the argument segment. They are in order, and none is a hidden argument's.
    Repeatable {
        arguments: Vec<Range<u32>>,
    },
    Unknown,
}

/// The fields of the AMDHSA kernel descriptor that a dispatch uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelDescriptor {
    /// Where it is in the image.
    pub offset: u64,
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    pub kernarg_size: u32,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub rsrc3: u32,
    pub properties: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arg {
    pub offset: u32,
    /// 8 for a global or constant pointer, 4 for a local one, `sizeof` for a value.
    pub size: u32,
    pub kind: ArgKind,
    /// Present only under `-cl-kernel-arg-info`.
    pub name: Option<String>,
    pub type_name: String,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
    /// False if the kernel surely never writes the global memory that this argument points to.
    pub may_write: bool,
    /// Whether the kernel seems to read, and to write, through pointers that it makes from this
    /// argument. Unlike `may_write`, these promise nothing.
    pub is_read: bool,
    pub is_written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgKind {
    Value,
    Global,
    Constant,
    /// The alignment is a power of two.
    Local {
        align: u32,
    },
    /// It points to a descriptor, as a sampler does.
    Image {
        /// `None` if a `typedef` hides it.
        kind: Option<ImageType>,
        has_depths: bool,
        access: ImageAccess,
    },
    Sampler,
    /// A kernel has one end of it, and writes its counts at either.
    Pipe {
        is_for_writing: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAccess {
    Read,
    Write,
    ReadWrite,
}

impl ArgKind {
    /// Whether its type lets the kernel write global memory.
    pub fn allows_writes(self) -> bool {
        match self {
            Self::Image { access, .. } => access != ImageAccess::Read,
            Self::Global | Self::Pipe { .. } => true,
            _ => false,
        }
    }
}

/// What an executable and the driver expect of each other, beyond LLVM's own conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Abi {
    V1,
    /// Adds the hidden arguments for tiles and traps, and the count of dropped printf calls.
    V2 {
        can_be_split: bool,
    },
}
