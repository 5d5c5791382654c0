//! Decodes and checks the 64-byte packets of an AQL queue (hsa.h, hsa_ext_amd.h). It touches no memory.

use rescl_sim_shader::GpuAddress;

use super::signal::Signal;
use crate::engines::pm4::{address, join, only};

type Result<T> = std::result::Result<T, String>;

pub const PACKET_BYTES: u64 = 64;
pub type Words = [u32; 16];

/// The type of a slot that holds no packet.
pub const INVALID: u32 = 1;
const TYPE: u32 = 0xff;
const BARRIER: u32 = 1 << 8;
/// The type, the barrier bit and the two scopes.
const HEADER: u32 = 0x1fff;

/// Who is to see the effect of a fence.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Scope {
    None,
    Agent,
    System,
}

pub struct Packet {
    /// Whether it waits for all earlier packets of the queue.
    pub barrier: bool,
    pub acquire: Scope,
    pub release: Scope,
    pub completion: Option<Signal>,
    pub body: Body,
}

pub enum Body {
    Dispatch(Launch),
    /// Waits until all of the conditions hold or, with `any`, one of them.
    Barrier {
        conditions: Vec<Condition>,
        any: bool,
    },
    /// An INDIRECT_BUFFER packet.
    Pm4([u32; 4]),
}

pub struct Launch {
    pub group: [u32; 3],
    /// In work-items.
    pub grid: [u32; 3],
    /// For each work-item.
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: GpuAddress,
    pub arguments: u64,
}

pub struct Condition {
    pub signal: Signal,
    compare: fn(&i64, &i64) -> bool,
    reference: i64,
    mask: i64,
}

impl Condition {
    pub fn holds(&self, value: i64) -> bool {
        (self.compare)(&(value & self.mask), &self.reference)
    }
}

pub fn is_valid(header: u32) -> bool {
    header & TYPE != INVALID
}

type Decoder = fn(&Words) -> Result<Body>;

/// Gives the packet's name too.
pub fn decode(words: &Words) -> Result<(&'static str, Packet)> {
    let (name, decoder): (_, Decoder) = match (words[0] & TYPE, words[0] >> 16) {
        (0, 1) => ("PM4_IB", pm4_ib),
        (0, 2) => ("BARRIER_VALUE", barrier_value),
        (0, format) => return Err(format!("unknown format {format} of a vendor packet")),
        (2, _) => ("KERNEL_DISPATCH", dispatch),
        (3, _) => ("BARRIER_AND", |words| barrier(words, false)),
        (5, _) => ("BARRIER_OR", |words| barrier(words, true)),
        (other, _) => return Err(format!("unknown packet type {other}")),
    };
    let decode_all = || {
        only("the header", words[0] & 0xffff, HEADER)?;
        Ok(Packet {
            barrier: words[0] & BARRIER != 0,
            acquire: scope(words[0] >> 9)?,
            release: scope(words[0] >> 11)?,
            completion: Signal::at(wide(words, 14))?,
            body: decoder(words)?,
        })
    };
    let packet = decode_all().map_err(|text: String| format!("{name}: {text}"))?;
    Ok((name, packet))
}

fn wide(words: &Words, index: usize) -> u64 {
    join(words[index], words[index + 1])
}

fn scope(bits: u32) -> Result<Scope> {
    let known = [Scope::None, Scope::Agent, Scope::System].get(bits as usize & 3);
    known.copied().ok_or("unknown fence scope 3".into())
}

fn reserved(words: &Words, indices: impl IntoIterator<Item = usize>) -> Result<()> {
    match indices.into_iter().find(|index| words[*index] != 0) {
        Some(index) => Err(format!("dword {index} is reserved, and must be 0")),
        None => Ok(()),
    }
}

/// Dwords 12 and 13 are reserved too, but CLR keeps a number for profilers there.
fn dispatch(words: &Words) -> Result<Body> {
    let dimensions = words[0] >> 16;
    if !(1..=3).contains(&dimensions) {
        return Err(format!("it has {dimensions} dimensions"));
    }
    only("dword 2", words[2], 0xffff)?;
    let group = [words[1] & 0xffff, words[1] >> 16, words[2]];
    let grid = [words[3], words[4], words[5]];
    for (axis, name) in (0..).zip(["X", "Y", "Z"]) {
        let sizes = [group[axis], grid[axis]];
        if sizes.contains(&0) {
            return Err(format!("the grid or the work-group is empty in {name}"));
        }
        if axis >= dimensions as usize && sizes != [1, 1] {
            return Err(format!("{name} is not used, so its sizes must be 1"));
        }
    }
    let named = |what, index, alignment| {
        address(wide(words, index), alignment).map_err(|text| format!("{what}: {text}"))
    };
    // (HSA's system architecture, "Kernel dispatch packet")
    named("the arguments", 10, 16)?;
    Ok(Body::Dispatch(Launch {
        group,
        grid,
        private_bytes: words[6],
        lds_bytes: words[7],
        descriptor: named("the kernel descriptor", 8, 64)?,
        arguments: wide(words, 10),
    }))
}

fn barrier(words: &Words, any: bool) -> Result<Body> {
    only("dword 0", words[0], 0xffff)?;
    reserved(words, [1, 12, 13])?;
    let mut conditions = Vec::new();
    for index in (2..12).step_by(2) {
        conditions.extend(Signal::at(wide(words, index))?.map(|signal| Condition {
            signal,
            compare: i64::eq,
            reference: 0,
            mask: !0,
        }));
    }
    // To a barrier-OR, a null handle is a dependency that is not met.
    if any && conditions.is_empty() {
        return Err("it names no signal, so it never ends".into());
    }
    Ok(Body::Barrier { conditions, any })
}

fn barrier_value(words: &Words) -> Result<Body> {
    reserved(words, [1, 9, 10, 11, 12, 13])?;
    let compare = match words[8] {
        0 => i64::eq,
        1 => i64::ne,
        2 => i64::lt,
        3 => i64::ge,
        other => return Err(format!("unknown condition {other}")),
    };
    let condition = Signal::at(wide(words, 2))?.map(|signal| Condition {
        signal,
        compare,
        reference: wide(words, 4).cast_signed(),
        mask: wide(words, 6).cast_signed(),
    });
    Ok(Body::Barrier {
        conditions: condition.into_iter().collect(),
        any: false,
    })
}

/// (ROCr's AqlQueue::ExecutePM4)
fn pm4_ib(words: &Words) -> Result<Body> {
    if words[5] != 10 {
        return Err(format!("it says that {} dwords remain, not 10", words[5]));
    }
    reserved(words, 6..14)?;
    Ok(Body::Pm4([words[1], words[2], words[3], words[4]]))
}
