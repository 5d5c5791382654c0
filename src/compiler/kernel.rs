//! What a launch needs to know about a kernel.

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
    /// The code assumes that the local size divides the global size.
    pub uniform_work_groups: bool,
    /// The descriptor's private size is only a lower bound.
    pub uses_dynamic_stack: bool,
    /// Vector registers that did not fit and went to scratch memory.
    pub spilled_registers: u32,
    /// The answer to `CL_KERNEL_ATTRIBUTES`.
    pub attributes: String,
    pub args: Vec<Arg>,
    pub hidden_args: Vec<HiddenArg>,
}

/// The fields of the AMDHSA kernel descriptor that a dispatch uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelDescriptor {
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
}

/// An argument that the driver fills in. Unless it is unused, it has at most 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HiddenArg {
    pub offset: u32,
    pub size: u32,
    pub kind: HiddenKind,
}

/// A number in a variant is an axis, 0 to 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenKind {
    /// The number of whole work-groups: global size over local size, rounded down.
    BlockCount(usize),
    GroupSize(usize),
    /// The size of the partial work-group, or zero.
    Remainder(usize),
    GlobalOffset(usize),
    GridDims,
    PrintfBuffer,
    DynamicLdsSize,
    /// Zero is right.
    Unused,
}
