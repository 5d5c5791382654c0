//! Decodes and checks SDMA packets (the kernel's *_sdma_pkt_open.h, ROCr's sdma_registers.h). It
//! touches no memory. Swaps, cache policies and encryption are not modelled, so their bits are refused.

use rescl_sim_config::IpVersion;
use rescl_sim_shader::GpuAddress;

use crate::engines::pm4::{Test, address, join, only};

type Result<T> = std::result::Result<T, String>;

pub enum Packet<'a> {
    Nop,
    /// A box of `size` bytes, rows and slices.
    Copy {
        from: Surface,
        to: Surface,
        size: [u64; 3],
    },
    Write {
        to: GpuAddress,
        words: &'a [u32],
    },
    Fill {
        to: GpuAddress,
        word: u32,
        bytes: u64,
    },
    Fence {
        to: GpuAddress,
        value: u32,
    },
    Add {
        to: GpuAddress,
        amount: u64,
    },
    Timestamp(GpuAddress),
    /// An interrupt, with its context.
    Trap(u32),
    Poll {
        at: GpuAddress,
        test: Test,
    },
    FlushHdp,
    /// An operation on the shaders' caches.
    Caches,
}

#[derive(Clone, Copy)]
pub struct Surface {
    start: GpuAddress,
    /// In bytes, from row to row and from slice to slice.
    pitches: [u64; 2],
}

impl Surface {
    fn linear(start: GpuAddress) -> Self {
        let pitches = [0; 2];
        Self { start, pitches }
    }

    pub fn row(self, y: u64, z: u64) -> GpuAddress {
        GpuAddress(self.start.0 + y * self.pitches[0] + z * self.pitches[1])
    }
}

/// It gets the packet's dwords, and the version of the engine.
type Decoder = for<'a> fn(&'a [u32], IpVersion) -> Result<Packet<'a>>;

struct Opcode {
    name: &'static str,
    /// The operation, and above it the sub-operation.
    code: u32,
    /// The bits of the header that may be set besides.
    options: u32,
    /// Not counting the payload of a NOP or a WRITE.
    dwords: usize,
    decoder: Decoder,
}

macro_rules! opcodes {
    ($($name:ident = $op:literal, $sub:literal, $options:expr, $dwords:literal, $decoder:expr;)*) => {
        static OPCODES: &[Opcode] = &[$(Opcode {
            name: stringify!($name),
            code: $op | $sub << 8,
            options: $options,
            dwords: $dwords,
            decoder: $decoder,
        }),*];
    };
}

opcodes! {
    NOP = 0, 0, 0x3fff << 16, 1, |_, _| Ok(Packet::Nop);
    COPY_LINEAR = 1, 0, 0, 7, copy_linear;
    COPY_LINEAR_SUB_WIND = 1, 4, 7 << 29, 13, copy_box;
    WRITE_LINEAR = 2, 0, 0, 4, write;
    FENCE = 5, 0, FENCE_MTYPE, 4, fence;
    TRAP = 6, 0, 0, 2, trap;
    POLL_REGMEM = 8, 0, 0xf << 28, 6, poll;
    ATOMIC = 10, 0, 0x7f << 25, 8, atomic;
    CONST_FILL = 11, 0, 3 << 30, 5, fill;
    TIMESTAMP_GET_GLOBAL = 13, 2, 0, 3, |words, _| place(words, 1, 8).map(Packet::Timestamp);
    GCR_USER = 17, 1, 0, 5, caches;
}

const FENCE_MTYPE: u32 = 7 << 16;
const MEM_POLL: u32 = 1 << 31;
const RETRY_FOR_EVER: u32 = 0xfff;
const ADD_64: u32 = 47;
/// What the firmware takes for a flush of the HDP (ROCr's hdp_flush_cmd).
const HDP_FLUSH: [u32; 6] = [8, 0, 0x8000_0000, 0, 0, 0];
/// In a GCR: GLI_INV, GLM_WB, GLM_INV, GLK_WB, GLK_INV, GLV_INV, GL1_INV, GL2_INV and GL2_WB.
const WHOLE_CACHES: u32 = 0xc3f1 << 16;

/// Takes one packet from the front of `stream`, which is not empty. Gives its name too.
pub fn decode<'a>(stream: &mut &'a [u32], sdma: IpVersion) -> Result<(&'static str, Packet<'a>)> {
    let header = stream[0];
    let Some(opcode) = OPCODES.iter().find(|known| known.code == header & 0xffff) else {
        let (op, sub) = (header & 0xff, header >> 8 & 0xff);
        return Err(format!("unknown operation {op}, sub-operation {sub}"));
    };
    let payload = match opcode.name {
        "NOP" => header >> 16 & 0x3fff,
        "WRITE_LINEAR" => stream.get(3).map_or(0, |count| (count & 0xf_ffff) + 1),
        _ => 0,
    };
    let mut decode_body = || {
        only("the header", header, opcode.options | 0xffff)?;
        let split = stream.split_at_checked(opcode.dwords + payload as usize);
        let (words, rest) = split.ok_or("the packet runs past the write pointer")?;
        *stream = rest;
        (opcode.decoder)(words, sdma)
    };
    let packet = decode_body().map_err(|text| format!("{}: {text}", opcode.name))?;
    Ok((opcode.name, packet))
}

fn place(words: &[u32], index: usize, alignment: u64) -> Result<GpuAddress> {
    address(join(words[index], words[index + 1]), alignment)
}

/// A count of bytes less one, which has 22 bits on the older engines (ROCr's CreateBlitSdma).
fn byte_count(word: u32, sdma: IpVersion) -> Result<u64> {
    let is_wide = matches!((sdma.major, sdma.minor), (4, 4..) | (5, 2..) | (6.., _));
    only("the count", word, (1 << if is_wide { 30 } else { 22 }) - 1)?;
    Ok(u64::from(word) + 1)
}

fn copy_linear(words: &[u32], sdma: IpVersion) -> Result<Packet<'_>> {
    only("the parameter word", words[2], 0)?;
    Ok(Packet::Copy {
        from: Surface::linear(place(words, 3, 1)?),
        to: Surface::linear(place(words, 5, 1)?),
        size: [byte_count(words[1], sdma)?, 1, 1],
    })
}

/// Pitches and X count elements. SDMA 7 has wider coordinates, and a narrower pitch.
fn copy_box(words: &[u32], sdma: IpVersion) -> Result<Packet<'_>> {
    let element = match words[0] >> 29 {
        log @ 0..=4 => 1 << log,
        other => return Err(format!("unsupported ELEMENTSIZE {other}")),
    };
    let (xy, z, pitch_shift, slice) = match sdma.major {
        ..7 => (0x3fff, 0x7ff, 13, 0xfff_ffff),
        _ => (0xffff, 0x3fff, 16, !0),
    };
    let point = |first: u32, second: u32| {
        only("a pair of coordinates", first, xy | xy << 16)?;
        Ok::<_, String>([first & xy, first >> 16, second & z].map(u64::from))
    };
    let surface = |at: usize| {
        only("a pitch", words[at + 3], z | !0 << pitch_shift)?;
        only("a slice pitch", words[at + 4], slice)?;
        let pitches = [words[at + 3] >> pitch_shift, words[at + 4]];
        let pitches = pitches.map(|pitch| (u64::from(pitch) + 1) * element);
        let [x, y, z] = point(words[at + 2], words[at + 3])?;
        let start = GpuAddress(place(words, at, 4)?.0 + x * element);
        let start = Surface { start, pitches }.row(y, z);
        Ok::<_, String>(Surface { start, pitches })
    };
    only("the depth", words[12], z)?;
    let [width, height, depth] = point(words[11], words[12])?.map(|size| size + 1);
    Ok(Packet::Copy {
        from: surface(1)?,
        to: surface(6)?,
        size: [width * element, height, depth],
    })
}

fn write(words: &[u32], _: IpVersion) -> Result<Packet<'_>> {
    only("the count", words[3], 0xf_ffff)?;
    let (to, words) = (place(words, 1, 4)?, &words[4..]);
    Ok(Packet::Write { to, words })
}

/// Since SDMA 5 the store has a memory type of its own, which the kernel and ROCr both set to UC
/// (sdma_v5_0_ring_emit_fence).
fn fence(words: &[u32], sdma: IpVersion) -> Result<Packet<'_>> {
    let (mtype, expected) = (words[0] >> 16, if sdma.major >= 5 { 3 } else { 0 });
    if mtype != expected {
        return Err(format!("MTYPE is {mtype}, and must be {expected}"));
    }
    let (to, value) = (place(words, 1, 4)?, words[3]);
    Ok(Packet::Fence { to, value })
}

fn trap(words: &[u32], _: IpVersion) -> Result<Packet<'_>> {
    only("the context", words[1], 0xfff_ffff).map(|()| Packet::Trap(words[1]))
}

fn poll(words: &[u32], _: IpVersion) -> Result<Packet<'_>> {
    if words == HDP_FLUSH {
        return Ok(Packet::FlushHdp);
    } else if words[0] & MEM_POLL == 0 {
        return Err("polling a register is not modelled".into());
    } else if words[5] >> 16 != RETRY_FOR_EVER {
        return Err("a poll that gives up is not modelled".into());
    }
    Ok(Packet::Poll {
        at: place(words, 1, 4)?,
        test: Test::new(words[0] >> 28 & 7, words[3], words[4])?,
    })
}

fn atomic(words: &[u32], _: IpVersion) -> Result<Packet<'_>> {
    if words[0] >> 25 != ADD_64 {
        return Err(format!("operation {} is not modelled", words[0] >> 25));
    }
    let (to, amount) = (place(words, 1, 8)?, join(words[3], words[4]));
    Ok(Packet::Add { to, amount })
}

/// A fill of dwords ignores the count's two low bits: ROCr leaves them clear, and Mesa sets them.
fn fill(words: &[u32], sdma: IpVersion) -> Result<Packet<'_>> {
    let (word, unit) = match words[0] >> 30 {
        0 => ((words[3] & 0xff) * 0x0101_0101, 1),
        2 => (words[3], 4),
        other => return Err(format!("unsupported FILLSIZE {other}")),
    };
    Ok(Packet::Fill {
        to: place(words, 1, unit)?,
        word,
        bytes: byte_count(words[4], sdma)?.next_multiple_of(unit),
    })
}

/// (ROCr's BuildGCRCommand)
fn caches(words: &[u32], sdma: IpVersion) -> Result<Packet<'_>> {
    if sdma.major < 5 {
        return Err(format!("SDMA {sdma} lacks it"));
    }
    only("GCR_CONTROL", words[2], WHOLE_CACHES)?;
    only("the range", words[1] | words[3] | words[4], 0)?;
    Ok(Packet::Caches)
}

#[cfg(test)]
mod tests {
    use super::OPCODES;
    use crate::engines::pm4::header_tests::{compare, header};

    #[test]
    fn opcodes_are_the_kernels() {
        let in_c = |name: &str| match name.split_once('_') {
            // Only ROCr has the sub-operation.
            Some(("GCR", _)) => "SDMA_OP_GCR_REQ | 1 << 8".into(),
            Some((op @ ("COPY" | "WRITE" | "TIMESTAMP"), _)) => {
                format!("SDMA_OP_{op} | SDMA_SUBOP_{name} << 8")
            }
            _ => format!("SDMA_OP_{name}"),
        };
        let claims: Vec<_> = OPCODES.iter().map(|it| (in_c(it.name), it.code)).collect();
        compare(&header("amdgpu/navi10_sdma_pkt_open.h"), &claims).unwrap();
    }
}
