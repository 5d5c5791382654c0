//! A decoded instruction, the same for every generation.

use crate::ops::Type;
use crate::ops::lanes::VectorOp;
use crate::ops::memory::MemoryOp;
use crate::ops::scalar::ScalarOp;
use crate::{CacheControl, Scope};

/// Indices into a wave's scalar file. Past the SGPRs, each decoder maps its own numbers to these.
pub mod sreg {
    pub const GENERAL: u8 = 106;
    pub const VCC: u8 = 106;
    pub const M0: u8 = 108;
    pub const EXEC: u8 = 110;
    /// This and the apertures read as 64 bits.
    pub const SCC: u8 = 112;
    pub const SHARED_BASE: u8 = 114;
    pub const SHARED_LIMIT: u8 = 116;
    pub const PRIVATE_BASE: u8 = 118;
    pub const PRIVATE_LIMIT: u8 = 120;
    /// Takes what is written to NULL, and is never read.
    pub const DISCARD: u8 = 128;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Register(u8),
    Constant(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Vgpr(u8),
    Scalar(Scalar),
}

pub struct Inst {
    pub kind: Kind,
    pub name: &'static str,
    /// One more than the highest VGPR named.
    pub vgprs: u16,
}

#[repr(u8)]
pub enum Kind {
    /// A hint or a wait. Instructions finish in order here, so there is nothing to wait for.
    Nop,
    Scalar(ScalarInst),
    Vector(VectorInst),
    /// Both read their sources before either writes.
    Pair(Box<[VectorInst; 2]>),
    Move(Move),
    ScalarLoad(ScalarLoad),
    Memory(MemoryInst),
    State(State),
    /// Ends a block.
    Flow(Flow),
}

pub struct ScalarInst {
    pub op: &'static ScalarOp,
    pub dst: u8,
    pub sources: [Scalar; 2],
}

/// The sets of operands whose denormals are flushed together.
pub mod flush {
    pub const F32: u8 = 1;
    pub const F16_F64: u8 = 2;
    pub const ALWAYS: u8 = 4;
}

#[derive(Clone, Copy)]
pub struct Source {
    pub location: Location,
    pub ty: Type,
    pub flush: u8,
    /// Bits 15:0 come from the register's high half.
    pub high: bool,
    /// Bits 31:16 of a pair come from the register's low half.
    pub low_on_top: bool,
    /// ABS and NEG, as bits to clear and then to flip in the operand's top word.
    pub clear: u32,
    pub flip: u32,
    /// An f16 operand of an f32 operation.
    pub widen: bool,
}

#[derive(Clone)]
pub struct VectorInst {
    pub op: &'static VectorOp,
    pub sources: [Source; 3],
    pub dst: u8,
    /// A 16-bit result goes to bits 31:16. The other half is kept either way.
    pub dst_high: bool,
    pub dst_flush: u8,
    pub flags_from: Scalar,
    pub flags_to: u8,
    pub clamp: bool,
    pub omod: u8,
    pub signed: [bool; 2],
    pub dpp: Option<Box<Gather>>,
    /// If the mode flushes any of these sets, the operation's own loop cannot do all the work.
    pub staged_if: u8,
}

impl VectorInst {
    /// Works out `staged_if`, once all the other fields are set.
    fn prepare(mut self) -> Self {
        let unusual = |source: &Source| {
            let modified = source.clear | source.flip != 0 && !source.ty.is_float();
            modified || source.widen || source.low_on_top || source.high && !source.ty.is_half()
        };
        let float_result = self.op.result.is_some_and(Type::is_float);
        let always = self.dpp.is_some()
            || self.sources.iter().any(unusual)
            || float_result && (self.clamp || self.omod != 0);
        let sets = self
            .sources
            .iter()
            .fold(self.dst_flush, |sets, source| sets | source.flush);
        self.staged_if = if always { flush::ALWAYS } else { sets };
        self
    }

    fn reads(&self, vgpr: u8) -> bool {
        self.sources
            .iter()
            .any(|source| source.location == Location::Vgpr(vgpr))
    }
}

impl Inst {
    /// What it takes to run the instruction: nothing, itself, or a pair's halves in turn.
    pub fn into_steps(self) -> Vec<Self> {
        let Self { kind, name, vgprs } = self;
        let vector = |inst: VectorInst| Kind::Vector(inst.prepare());
        let kinds = match kind {
            Kind::Nop => vec![],
            Kind::Vector(inst) => vec![vector(inst)],
            Kind::Pair(pair) => match *pair {
                [first, second] | [second, first] if !second.reads(first.dst) => {
                    vec![vector(first), vector(second)]
                }
                pair => vec![Kind::Pair(pair.into())],
            },
            other => vec![other],
        };
        kinds
            .into_iter()
            .map(|kind| Self { kind, name, vgprs })
            .collect()
    }
}

/// A fixed exchange among lanes, for DPP and V_PERMLANE16.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gather {
    /// For each lane of a row of 32, the lane that it reads.
    pub from: [Option<u8>; 32],
    /// The lanes of the wave that may be written.
    pub enabled: u64,
    pub fetch_inactive: bool,
    /// A lane without a source reads 0. Otherwise it is not written.
    pub bound_control: bool,
}

/// An instruction that moves data between lanes or registers and computes nothing.
pub struct Move {
    pub op: MoveOp,
    pub dst: u8,
    pub sources: [Location; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveOp {
    ReadFirstLane,
    ReadLane,
    WriteLane,
    Permute16 {
        across: bool,
        fetch_inactive: bool,
        bound_control: bool,
    },
    Permute64,
    Swizzle {
        pattern: u16,
    },
    Push {
        offset: u16,
    },
    Pull {
        offset: u16,
    },
    Vector {
        relative: Relative,
        swap: bool,
    },
    Scalar {
        relative: Relative,
        wide: bool,
    },
}

/// Which register numbers M0 is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relative {
    Neither,
    Source,
    Destination,
    Both,
    /// M0[9:0] goes to the source and M0[25:16] to the destination.
    Split,
}

pub struct ScalarLoad {
    pub dst: u8,
    pub dwords: u8,
    /// An address, or a buffer descriptor.
    pub base: u8,
    pub buffer: bool,
    pub register_offset: Scalar,
    pub offset: i32,
    pub scope: Scope,
}

pub struct MemoryInst {
    pub op: MemoryOp,
    pub address: Address,
    /// The second is for an instruction with two accesses.
    pub offsets: [i32; 2],
    pub data: [u8; 2],
    pub dst: Option<u8>,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug)]
pub enum Address {
    Lds {
        vgpr: Option<u8>,
    },
    Flat {
        vgpr: u8,
    },
    /// Without a base, the VGPRs hold all 64 bits.
    Global {
        vgpr: Option<u8>,
        base: Option<u8>,
    },
    Scratch {
        vgpr: Option<u8>,
        base: Option<u8>,
    },
    Buffer {
        descriptor: u8,
        index: Option<u8>,
        offset: Option<u8>,
        base: Scalar,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HardwareRegister {
    Mode,
    MemoryBases,
    ScratchLow,
    ScratchHigh,
    Cycles,
}

pub enum State {
    /// Orders earlier stores before later loads, as the host sees them.
    Fence,
    Caches(Vec<CacheControl>),
    SetMode {
        value: Scalar,
        shift: u32,
        mask: u32,
    },
    Get {
        dst: u8,
        register: HardwareRegister,
        shift: u32,
        mask: u32,
    },
    RealTime {
        dst: u8,
        wide: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    Scc(bool),
    AnyVcc(bool),
    AnyExec(bool),
}

pub enum Flow {
    Branch {
        condition: Condition,
        target: u64,
    },
    Call {
        target: Scalar,
        link: u8,
    },
    Barrier,
    Sleep,
    InvalidateCode,
    End,
    /// A violation if it is reached.
    Refuse(String),
}
