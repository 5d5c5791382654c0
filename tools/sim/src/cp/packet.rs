//! Decodes and checks PM4 packets as gfx11's compute rings take them. Pure: it touches no memory.
//!
//! Opcodes and fields are those of the kernel's nvd.h and of Mesa's sid.h and pkt3.json.

use rescl_sim_config::Model;
use rescl_sim_shader::GpuAddress;

use super::{ADDRESS_MASK, sign_extend};

type Result<T> = std::result::Result<T, String>;

pub enum Packet<'a> {
    Nop,
    /// CS_PARTIAL_FLUSH.
    WaitForWaves,
    /// An ACQUIRE_MEM, or a RELEASE_MEM that writes nothing.
    CacheControl,
    /// `first` is a dword offset in the register space.
    SetRegisters {
        first: u32,
        values: &'a [u32],
    },
    Dispatch {
        grid: Grid,
        initiator: u32,
    },
    /// Without `stride`, every word goes to the same address.
    Write {
        to: GpuAddress,
        stride: bool,
        words: &'a [u32],
    },
    /// One store of 4 bytes, or of 8 if `wide`.
    Store {
        to: GpuAddress,
        value: Value,
        wide: bool,
    },
    Wait {
        address: GpuAddress,
        test: Test,
    },
    /// With no destination, a prefetch.
    Dma {
        from: Source,
        to: Option<GpuAddress>,
        bytes: u32,
    },
    Chain {
        address: u64,
        bytes: u32,
    },
}

pub enum Grid {
    Direct([u32; 3]),
    Indirect(GpuAddress),
}

pub enum Value {
    Immediate(u64),
    Clock,
    Memory(GpuAddress),
}

pub enum Source {
    Fill(u32),
    Memory(GpuAddress),
}

pub struct Test {
    compare: fn(&u32, &u32) -> bool,
    reference: u32,
    mask: u32,
}

impl Test {
    pub fn holds(&self, word: u32) -> bool {
        (self.compare)(&(word & self.mask), &self.reference)
    }
}

type Decoder = for<'a> fn(&'a [u32], &Model) -> Result<Packet<'a>>;

const OPCODES: &[(u32, &str, Decoder)] = &[
    (0x10, "NOP", |_, _| Ok(Packet::Nop)),
    (0x15, "DISPATCH_DIRECT", dispatch_direct),
    (0x16, "DISPATCH_INDIRECT", dispatch_indirect),
    (0x37, "WRITE_DATA", write_data),
    (0x3c, "WAIT_REG_MEM", wait_reg_mem),
    (0x3f, "INDIRECT_BUFFER", indirect_buffer),
    (0x40, "COPY_DATA", copy_data),
    (0x46, "EVENT_WRITE", event_write),
    (0x49, "RELEASE_MEM", release_mem),
    (0x50, "DMA_DATA", dma_data),
    (0x58, "ACQUIRE_MEM", acquire_mem),
    (0x76, "SET_SH_REG", |body, _| set(body, 0x2c00, 0x400)),
    (0x79, "SET_UCONFIG_REG", |body, _| set(body, 0xc000, 0x4000)),
];

/// Takes one packet from the front of `stream`, which is not empty. Gives its name too.
pub fn decode<'a>(stream: &mut &'a [u32], model: &Model) -> Result<(&'static str, Packet<'a>)> {
    let header = stream[0];
    if field(header, 30, 2) != 3 {
        return Err(format!("{header:#010x} is not a type-3 packet header"));
    }
    let opcode = field(header, 8, 8);
    let Some((_, name, decoder)) = OPCODES.iter().find(|known| known.0 == opcode) else {
        return Err(format!("unknown packet opcode {opcode:#04x}"));
    };
    let dwords = match field(header, 16, 14) {
        // PKT3_NOP_PAD.
        0x3fff if *name == "NOP" => 0,
        count => count as usize + 1,
    };
    let mut decode_body = || {
        // Of the low bits only the shader type is taken; predication is not modelled.
        only("the header", header, 0xffff_ff02)?;
        let split = stream[1..].split_at_checked(dwords);
        let (body, rest) = split.ok_or("the packet runs past the end of the IB")?;
        *stream = rest;
        decoder(body, model)
    };
    match decode_body() {
        Ok(packet) => Ok((name, packet)),
        Err(text) => Err(format!("{name}: {text}")),
    }
}

/// Checks an address, which may be sign-extended or not, and gives its 48 bits.
pub fn address(address: u64, alignment: u64) -> Result<GpuAddress> {
    if address > ADDRESS_MASK && address != sign_extend(address) {
        Err(format!("address {address:#x} has more than 48 bits"))
    } else if !address.is_multiple_of(alignment) {
        Err(format!(
            "address {address:#x} is not aligned to {alignment} bytes"
        ))
    } else {
        Ok(GpuAddress(address & ADDRESS_MASK))
    }
}

/// Refuses the bits of `word` that are outside `mask`.
pub fn only(what: &str, word: u32, mask: u32) -> Result<()> {
    match word & !mask {
        0 => Ok(()),
        bits => Err(format!(
            "{what} has reserved or unsupported bits {bits:#010x} set"
        )),
    }
}

fn field(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn width(wide: bool) -> u64 {
    if wide { 8 } else { 4 }
}

fn exactly<const N: usize>(body: &[u32]) -> Result<[u32; N]> {
    let found = body.len();
    (body.try_into()).map_err(|_| format!("the body has {found} dwords and must have {N}"))
}

fn unsupported<T>(field: &str, value: u32) -> Result<T> {
    Err(format!("unsupported {field} {value:#x}"))
}

fn set(body: &[u32], base: u32, registers: u32) -> Result<Packet<'_>> {
    let [offset, values @ ..] = body else {
        return Err("no register is named".into());
    };
    only("the register offset", *offset, registers - 1)?;
    if values.is_empty() {
        return Err("no value is given".into());
    }
    Ok(Packet::SetRegisters {
        first: base + offset,
        values,
    })
}

fn dispatch_direct<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [x, y, z, initiator] = exactly(body)?;
    let grid = Grid::Direct([x, y, z]);
    Ok(Packet::Dispatch { grid, initiator })
}

/// Compute rings take an address, where the graphics ring takes an offset from SET_BASE
/// (RADV's radv_emit_dispatch_packets).
fn dispatch_indirect<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [low, high, initiator] = exactly(body)?;
    let grid = Grid::Indirect(address(join(low, high), 4)?);
    Ok(Packet::Dispatch { grid, initiator })
}

/// Memory, by way of GRBM, through L2, or directly.
fn memory_destination(control: u32) -> Result<()> {
    match field(control, 8, 4) {
        1 | 2 | 5 => Ok(()),
        other => unsupported("DST_SEL", other),
    }
}

fn write_data<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [control, low, high, _, ..] = *body else {
        return Err("the body must have at least 4 dwords".into());
    };
    // DST_SEL, WR_ONE_ADDR, WR_CONFIRM, CACHE_POLICY, and ENGINE_SEL as ME or PFP.
    only("the control word", control, 0x4611_0f00)?;
    memory_destination(control)?;
    Ok(Packet::Write {
        to: address(join(low, high), 4)?,
        stride: field(control, 16, 1) == 0,
        words: &body[3..],
    })
}

fn copy_data<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [control, from_low, from_high, to_low, to_high] = exactly(body)?;
    // SRC_SEL, DST_SEL, both cache policies, COUNT_SEL, WR_CONFIRM, and the engine.
    only("the control word", control, 0x4611_6f0f)?;
    memory_destination(control)?;
    let wide = field(control, 16, 1) == 1;
    let from = join(from_low, from_high);
    let value = match field(control, 0, 4) {
        1 | 2 => Value::Memory(address(from, width(wide))?),
        5 => Value::Immediate(from),
        9 => Value::Clock,
        other => return unsupported("SRC_SEL", other),
    };
    let to = address(join(to_low, to_high), width(wide))?;
    Ok(Packet::Store { to, value, wide })
}

fn wait_reg_mem<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [control, low, high, reference, mask, interval] = exactly(body)?;
    // FUNCTION, MEM_SPACE, ENGINE and the cache policy.
    only("the control word", control, 0x0600_0117)?;
    only("the poll interval", interval, 0xffff)?;
    if field(control, 4, 1) == 0 {
        return Err("waiting on a register is not modelled".into());
    }
    let compare = match field(control, 0, 3) {
        0 => |_: &u32, _: &u32| true,
        1 => u32::lt,
        2 => u32::le,
        3 => u32::eq,
        4 => u32::ne,
        5 => u32::ge,
        6 => u32::gt,
        other => return unsupported("FUNCTION", other),
    };
    Ok(Packet::Wait {
        address: address(join(low, high), 4)?,
        test: Test {
            compare,
            reference,
            mask,
        },
    })
}

fn indirect_buffer<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [low, high, control] = exactly(body)?;
    // IB_SIZE, CHAIN, PRE_ENA, VALID and the cache policy.
    only("the control word", control, 0x30bf_ffff)?;
    if field(control, 20, 1) == 0 {
        // (RADV's radv_CmdExecuteCommands)
        return Err("a compute ring cannot call a second-level IB; only CHAIN works".into());
    }
    if field(control, 23, 1) == 0 {
        return Err("VALID is not set".into());
    }
    Ok(Packet::Chain {
        address: join(low, high),
        bytes: field(control, 0, 20) * 4,
    })
}

/// EVENT_TYPE and EVENT_INDEX.
fn event(word: u32) -> (u32, u32) {
    (field(word, 0, 6), field(word, 8, 4))
}

fn unsupported_event<T>((kind, index): (u32, u32)) -> Result<T> {
    Err(format!("unsupported event {kind:#x} with index {index}"))
}

fn event_write<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [word] = exactly(body)?;
    only("the event word", word, 0x0f3f)?;
    match event(word) {
        (0x07, 4) => Ok(Packet::WaitForWaves),
        other => unsupported_event(other),
    }
}

/// GLM cannot write back without invalidating (gfx_v11_0_ring_emit_fence).
fn check_glm(write_back: u32, invalidate: u32) -> Result<()> {
    match write_back > invalidate {
        true => Err("GLM_WB is set without GLM_INV".into()),
        false => Ok(()),
    }
}

fn release_mem<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [action, control, low, high, data_low, data_high, _context] = exactly(body)?;
    // The event, the cache operations but GL2_DISCARD, and the cache policy.
    only("the event word", action, 0x47f7_ff3f)?;
    check_glm(field(action, 12, 1), field(action, 13, 1))?;
    // CACHE_FLUSH_TS, CACHE_FLUSH_AND_INV_TS_EVENT, BOTTOM_OF_PIPE_TS; CS_DONE
    // (Mesa's si_cp_release_mem).
    if !matches!(event(action), (0x04 | 0x14 | 0x28, 5) | (0x2f, 6)) {
        return unsupported_event(event(action));
    }
    // DST_SEL as memory or L2, INT_SEL up to 3, and DATA_SEL.
    only("the control word", control, 0xe301_0000)?;
    let data = Value::Immediate(join(data_low, data_high));
    let (value, wide) = match field(control, 29, 3) {
        0 => return Ok(Packet::CacheControl),
        1 => (data, false),
        2 => (data, true),
        3 => (Value::Clock, true),
        other => return unsupported("DATA_SEL", other),
    };
    let to = address(join(low, high), width(wide))?;
    Ok(Packet::Store { to, value, wide })
}

fn acquire_mem<'a>(body: &'a [u32], _: &Model) -> Result<Packet<'a>> {
    let [coher, _size, _size_high, _base, base_high, interval, gcr] = exactly(body)?;
    // Since gfx10 GCR_CNTL names the caches, and only the engine bit is left here.
    only("CP_COHER_CNTL", coher, 1 << 31)?;
    only("CP_COHER_BASE_HI", base_high, 0xff_ffff)?;
    only("the poll interval", interval, 0xffff)?;
    // All but GL2_DISCARD and RANGE_IS_PA.
    only("GCR_CNTL", gcr, 0x3_dfff)?;
    check_glm(field(gcr, 4, 1), field(gcr, 5, 1))?;
    Ok(Packet::CacheControl)
}

fn dma_data<'a>(body: &'a [u32], model: &Model) -> Result<Packet<'a>> {
    let [control, from_low, from_high, to_low, to_high, command] = exactly(body)?;
    // ENGINE, both selects, both cache policies, and CP_SYNC.
    only("the control word", control, 0xe630_6001)?;
    // BYTE_COUNT, RAW_WAIT and DISABLE_WR_CONFIRM.
    only("the command word", command, 0xc3ff_ffff)?;
    let (bytes, most) = (field(command, 0, 26), model.cp_dma_max_bytes);
    if bytes > most {
        return Err(format!("{bytes} bytes are more than the limit of {most}"));
    }
    let (from, alignment) = match field(control, 29, 2) {
        0 | 3 => (Source::Memory(address(join(from_low, from_high), 1)?), 1),
        // (Mesa's si_cp_dma_clear_buffer)
        2 if bytes.is_multiple_of(4) => (Source::Fill(from_low), 4),
        2 => return Err(format!("a fill of {bytes} bytes is not whole dwords")),
        other => return unsupported("SRC_SEL", other),
    };
    let to = match field(control, 20, 2) {
        0 | 3 => Some(address(join(to_low, to_high), alignment)?),
        2 => None,
        other => return unsupported("DST_SEL", other),
    };
    Ok(Packet::Dma { from, to, bytes })
}
