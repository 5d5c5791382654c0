//! Decodes and checks PM4 packets as compute rings take them. Pure: it touches no memory.

use std::ops::Range;

use rescl_sim_shader::{GpuAddress, Isa};

use super::cache_control::CacheBits;
use super::fields::*;
use super::generation::Generation;
use super::{ADDRESS_MASK, sign_extend};

type Result<T> = std::result::Result<T, String>;

pub enum Packet<'a> {
    Nop,
    Event(&'static Event),
    /// Without a `range`, it is for all memory.
    Acquire {
        caches: CacheBits,
        range: Option<Range<u64>>,
    },
    /// At the end of the pipe: the cache operations, and then the store.
    Release {
        caches: CacheBits,
        store: Option<Store>,
        interrupt: Option<Interrupt>,
    },
    /// `first` is a dword offset in the register space.
    SetRegisters {
        first: u32,
        values: &'a [u32],
    },
    /// Each pair is an offset from `space`, and a value.
    SetPairs {
        space: u32,
        pairs: &'a [[u32; 2]],
    },
    LoadRegisters {
        first: u32,
        count: u32,
        from: Place,
    },
    Dispatch {
        grid: Grid,
        initiator: u32,
    },
    /// Without `stride`, every word goes to the same address.
    Write {
        to: Place,
        stride: bool,
        words: &'a [u32],
    },
    Copy(Store),
    Wait {
        at: Place,
        test: Test,
    },
    Dma(Dma),
    /// Skips `dwords` if the word in memory is 0.
    Skip {
        unless: Place,
        dwords: u32,
    },
    Chain {
        address: u64,
        bytes: u32,
    },
    /// An INDIRECT_BUFFER that comes back.
    Call {
        address: u64,
        bytes: u32,
    },
}

pub struct Interrupt {
    pub context: u32,
    /// Whether it is held back until the store has landed.
    pub after_store: bool,
}

/// An address, and the command processor's way to it.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: GpuAddress,
    pub through_l2: bool,
}

/// One store of 4 bytes, or of 8 if `wide`.
pub struct Store {
    pub to: Place,
    pub value: Value,
    pub wide: bool,
}

pub struct Dma {
    pub from: Source,
    /// `None` for a prefetch.
    pub to: Option<Place>,
    pub bytes: u32,
}

pub enum Grid {
    Direct([u32; 3]),
    Indirect(Place),
}

pub enum Value {
    Immediate(u64),
    Clock,
    Memory(Place),
}

pub enum Source {
    Fill(u32),
    Memory(Place),
}

pub struct Event {
    pub name: &'static str,
    pub kind: u32,
    index: u32,
}

/// RADV starts the pipeline statistics in every preamble. Nothing here can sample them.
pub static EVENTS: &[Event] = &[
    Event {
        name: "EVENT_WRITE.CS_PARTIAL_FLUSH",
        kind: CS_PARTIAL_FLUSH,
        index: 4,
    },
    Event {
        name: "EVENT_WRITE.PIPELINESTAT_START",
        kind: PIPELINESTAT_START,
        index: 0,
    },
    Event {
        name: "EVENT_WRITE.PIPELINESTAT_STOP",
        kind: PIPELINESTAT_STOP,
        index: 0,
    },
];

pub struct Test {
    compare: fn(&u32, &u32) -> bool,
    reference: u32,
    mask: u32,
}

impl Test {
    /// SDMA numbers the functions as WAIT_REG_MEM does.
    pub fn new(function: u32, reference: u32, mask: u32) -> Result<Self> {
        let compare = match function {
            0 => |_: &u32, _: &u32| true,
            1 => u32::lt,
            2 => u32::le,
            3 => u32::eq,
            4 => u32::ne,
            5 => u32::ge,
            6 => u32::gt,
            other => return unsupported("FUNCTION", other),
        };
        Ok(Self {
            compare,
            reference,
            mask,
        })
    }

    pub fn holds(&self, word: u32) -> bool {
        (self.compare)(&(word & self.mask), &self.reference)
    }
}

type Decoder = for<'a> fn(&'a [u32], &Generation) -> Result<Packet<'a>>;

pub const OPCODES: &[(u32, &str, Decoder)] = &[
    (0x10, "NOP", |_, _| Ok(Packet::Nop)),
    (0x15, "DISPATCH_DIRECT", dispatch_direct),
    (0x16, "DISPATCH_INDIRECT", dispatch_indirect),
    (0x22, "COND_EXEC", cond_exec),
    (0x37, "WRITE_DATA", write_data),
    (0x3c, "WAIT_REG_MEM", wait_reg_mem),
    (0x3f, "INDIRECT_BUFFER", indirect_buffer),
    (0x40, "COPY_DATA", copy_data),
    (0x46, "EVENT_WRITE", event_write),
    (0x49, "RELEASE_MEM", release_mem),
    (0x50, "DMA_DATA", dma_data),
    (0x58, "ACQUIRE_MEM", acquire_mem),
    (0x63, "LOAD_SH_REG_INDEX", load_sh_reg_index),
    (0x76, "SET_SH_REG", |body, _| set(body, SH_REGISTERS)),
    (0x79, "SET_UCONFIG_REG", |body, _| {
        set(body, UCONFIG_REGISTERS)
    }),
    // Linux's headers lack these. They are from Mesa's sid.h.
    (0xba, "SET_SH_REG_PAIRS", |body, chip| {
        set_pairs(body, chip, SH_REGISTERS)
    }),
    (0xbe, "SET_UCONFIG_REG_PAIRS", |body, chip| {
        set_pairs(body, chip, UCONFIG_REGISTERS)
    }),
];

/// Where each opcode is in [`OPCODES`]; past its end if it is not there.
static PLACES: [u8; 256] = {
    let (mut places, mut place) = ([u8::MAX; 256], 0);
    while place < OPCODES.len() {
        places[OPCODES[place].0 as usize] = place as u8;
        place += 1;
    }
    places
};

const SH_REGISTERS: Range<u32> = SET_SH_REG_START..SET_SH_REG_END;
const UCONFIG_REGISTERS: Range<u32> = SET_UCONFIG_REG_START..SET_UCONFIG_REG_END;

/// The cache policy that goes past L2 (nvd.h).
const BYPASS: u32 = 3;

/// Takes one packet from the front of `stream`, which is not empty. Gives its name too.
pub fn decode<'a>(stream: &mut &'a [u32], chip: &Generation) -> Result<(&'static str, Packet<'a>)> {
    let header = stream[0];
    if HEADER_TYPE.of(header) != 3 {
        return Err(format!("{header:#010x} is not a type-3 packet header"));
    }
    let opcode = HEADER_OPCODE.of(header);
    let Some((_, name, decoder)) = OPCODES.get(usize::from(PLACES[opcode as usize])) else {
        return Err(format!("unknown packet opcode {opcode:#04x}"));
    };
    let dwords = match HEADER_COUNT.of(header) {
        // PKT3_NOP_PAD.
        0x3fff if *name == "NOP" => 0,
        count => count as usize + 1,
    };
    let mut decode_body = || {
        // Predication is not modelled.
        let fields = [HEADER_TYPE, HEADER_COUNT, HEADER_OPCODE, HEADER_COMPUTE];
        // Only the graphics ring has this bit, but radeonsi sets it in the pairs of any ring.
        let ignored = if name.ends_with("_PAIRS") {
            HEADER_RESET_FILTER_CAM.mask()
        } else {
            0
        };
        only_fields("the header", header & !ignored, &fields)?;
        let split = stream[1..].split_at_checked(dwords);
        let (body, rest) = split.ok_or("the packet runs past the end of the IB")?;
        *stream = rest;
        decoder(body, chip)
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

/// Before gfx12 the command processor is a client of L2 whatever a packet selects: Mesa does
/// nothing to L2 between its writes and a shader's reads (RADV's can_skip_buffer_l2_flushes).
fn place(chip: &Generation, [low, high]: [u32; 2], alignment: u64, policy: u32) -> Result<Place> {
    Ok(Place {
        address: address(join(low, high), alignment)?,
        through_l2: chip.cp_uses_l2 && policy != BYPASS,
    })
}

pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub fn width(wide: bool) -> u64 {
    if wide { 8 } else { 4 }
}

fn exactly<const N: usize>(body: &[u32]) -> Result<[u32; N]> {
    let found = body.len();
    (body.try_into()).map_err(|_| format!("the body has {found} dwords and must have {N}"))
}

fn unsupported<T>(field: &str, value: u32) -> Result<T> {
    Err(format!("unsupported {field} {value:#x}"))
}

fn register(offset: u32, space: Range<u32>) -> Result<u32> {
    only("the register offset", offset, space.end - space.start - 1)?;
    Ok(space.start + offset)
}

fn set(body: &[u32], space: Range<u32>) -> Result<Packet<'_>> {
    let [offset, values @ ..] = body else {
        return Err("no register is named".into());
    };
    let first = register(*offset, space)?;
    if values.is_empty() {
        return Err("no value is given".into());
    }
    Ok(Packet::SetRegisters { first, values })
}

/// Only gfx12's compute rings have these (PAL's PM4_MEC_SET_SH_REG_PAIRS).
fn set_pairs<'a>(body: &'a [u32], chip: &Generation, space: Range<u32>) -> Result<Packet<'a>> {
    if chip.isa != Isa::Gfx1201 {
        return Err(format!("a compute ring of {} lacks it", chip.name));
    }
    let (pairs, []) = body.as_chunks() else {
        return Err("the last register has no value".into());
    };
    for [offset, _] in pairs {
        register(*offset, space.clone())?;
    }
    Ok(Packet::SetPairs {
        space: space.start,
        pairs,
    })
}

/// Only from an address, as RADV loads an indirect grid's size since gfx10.3.
fn load_sh_reg_index<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [low, high, offset, count] = exactly(body)?;
    if !chip.loads_registers {
        return Err(format!("not known to work on {}", chip.name));
    }
    only(
        "the count",
        count,
        SH_REGISTERS.end - SH_REGISTERS.start - 1,
    )?;
    Ok(Packet::LoadRegisters {
        first: register(offset, SH_REGISTERS)?,
        count,
        from: place(chip, [low, high], 4, 0)?,
    })
}

fn dispatch_direct<'a>(body: &'a [u32], _: &Generation) -> Result<Packet<'a>> {
    let [x, y, z, initiator] = exactly(body)?;
    let grid = Grid::Direct([x, y, z]);
    Ok(Packet::Dispatch { grid, initiator })
}

/// Compute rings take an address, where the graphics ring takes an offset from SET_BASE
/// (RADV's radv_emit_dispatch_packets).
fn dispatch_indirect<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [low, high, initiator] = exactly(body)?;
    let grid = Grid::Indirect(place(chip, [low, high], 4, 0)?);
    Ok(Packet::Dispatch { grid, initiator })
}

/// (gfx_v10_0_ring_emit_init_cond_exec)
fn cond_exec<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [low, high, control, dwords] = exactly(body)?;
    only("the control word", control, 0)?;
    let unless = place(chip, [low, high], 4, 0)?;
    Ok(Packet::Skip { unless, dwords })
}

/// Memory, by way of GRBM, through L2, or directly.
fn destination(chip: &Generation, control: u32, to: [u32; 2], alignment: u64) -> Result<Place> {
    match WRITE_DST_SEL.of(control) {
        1 | 2 | 5 => place(chip, to, alignment, CACHE_POLICY.of(control)),
        other => unsupported("DST_SEL", other),
    }
}

fn write_data<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [control, low, high, _, ..] = *body else {
        return Err("the body must have at least 4 dwords".into());
    };
    let fields = [
        WRITE_DST_SEL,
        WRITE_ONE_ADDR,
        WRITE_CONFIRM,
        CACHE_POLICY,
        WRITE_PFP,
    ];
    only_fields("the control word", control, &fields)?;
    Ok(Packet::Write {
        to: destination(chip, control, [low, high], 4)?,
        stride: !WRITE_ONE_ADDR.is_set(control),
        words: &body[3..],
    })
}

fn copy_data<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [control, from_low, from_high, to_low, to_high] = exactly(body)?;
    let fields = [
        COPY_SRC_SEL,
        COPY_SRC_POLICY,
        COPY_WIDE,
        WRITE_DST_SEL,
        WRITE_CONFIRM,
        CACHE_POLICY,
        WRITE_PFP,
    ];
    only_fields("the control word", control, &fields)?;
    let (wide, policy) = (COPY_WIDE.is_set(control), COPY_SRC_POLICY.of(control));
    let value = match COPY_SRC_SEL.of(control) {
        1 | 2 => Value::Memory(place(chip, [from_low, from_high], width(wide), policy)?),
        5 => Value::Immediate(join(from_low, from_high)),
        9 => Value::Clock,
        other => return unsupported("SRC_SEL", other),
    };
    let to = destination(chip, control, [to_low, to_high], width(wide))?;
    Ok(Packet::Copy(Store { to, value, wide }))
}

fn wait_reg_mem<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [control, low, high, reference, mask, interval] = exactly(body)?;
    let fields = [WAIT_FUNCTION, WAIT_MEM_SPACE, WAIT_PFP, CACHE_POLICY];
    only_fields("the control word", control, &fields)?;
    // OPTIMIZE_ACE_OFFLOAD_MODE frees the pipe meanwhile. kfdtest and PAL set it on compute queues.
    only_fields(
        "the poll interval",
        interval,
        &[POLL_INTERVAL, WAIT_ACE_OFFLOAD],
    )?;
    if !WAIT_MEM_SPACE.is_set(control) {
        return Err("waiting on a register is not modelled".into());
    }
    Ok(Packet::Wait {
        at: place(chip, [low, high], 4, CACHE_POLICY.of(control))?,
        test: Test::new(WAIT_FUNCTION.of(control), reference, mask)?,
    })
}

fn indirect_buffer<'a>(body: &'a [u32], _: &Generation) -> Result<Packet<'a>> {
    let [low, high, control] = exactly(body)?;
    let fields = [
        IB_DWORDS,
        IB_CHAIN,
        IB_PRE_ENABLE,
        IB_VALID,
        IB_CACHE_POLICY,
    ];
    only_fields("the control word", control, &fields)?;
    if !IB_VALID.is_set(control) {
        return Err("VALID is not set".into());
    }
    let (address, bytes) = (join(low, high), IB_DWORDS.of(control) * 4);
    Ok(match IB_CHAIN.is_set(control) {
        true => Packet::Chain { address, bytes },
        false => Packet::Call { address, bytes },
    })
}

fn event(word: u32) -> (u32, u32) {
    (EVENT_TYPE.of(word), EVENT_INDEX.of(word))
}

fn unsupported_event<T>((kind, index): (u32, u32)) -> Result<T> {
    Err(format!("unsupported event {kind:#x} with index {index}"))
}

fn event_write<'a>(body: &'a [u32], _: &Generation) -> Result<Packet<'a>> {
    let [word] = exactly(body)?;
    only_fields("the event word", word, &[EVENT_TYPE, EVENT_INDEX])?;
    match EVENTS.iter().find(|e| (e.kind, e.index) == event(word)) {
        Some(event) => Ok(Packet::Event(event)),
        None => unsupported_event(event(word)),
    }
}

fn release_mem<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [action, control, low, high, data_low, data_high, context] = exactly(body)?;
    let format = chip.cache_format;
    let others = EVENT_TYPE.mask() | EVENT_INDEX.mask() | CACHE_POLICY.mask();
    let caches = CacheBits::decode(&format.release, format.gcr, action, others)?;
    // (Mesa's si_cp_release_mem)
    match event(action) {
        (CACHE_FLUSH_TS | CACHE_FLUSH_AND_INV_TS_EVENT | BOTTOM_OF_PIPE_TS, 5) | (CS_DONE, 6) => {}
        other => return unsupported_event(other),
    }
    let fields = [RELEASE_TO_L2, RELEASE_INT_SEL, RELEASE_DATA_SEL];
    only_fields("the control word", control, &fields)?;
    // 3 only confirms the store (kfd_pm4_headers_ai.h).
    let select = RELEASE_INT_SEL.of(control);
    let interrupt = matches!(select, 1 | 2).then_some(Interrupt {
        context,
        after_store: select == 2,
    });
    let data = Value::Immediate(join(data_low, data_high));
    let (value, wide) = match RELEASE_DATA_SEL.of(control) {
        0 => {
            return Ok(Packet::Release {
                caches,
                store: None,
                interrupt,
            });
        }
        1 => (data, false),
        2 => (data, true),
        3 => (Value::Clock, true),
        other => return unsupported("DATA_SEL", other),
    };
    let to = place(chip, [low, high], width(wide), CACHE_POLICY.of(action))?;
    let store = Some(Store { to, value, wide });
    Ok(Packet::Release {
        caches,
        store,
        interrupt,
    })
}

fn acquire_mem<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let format = chip.cache_format;
    let (word, others, range) = if format.gcr {
        // The range counts only with fields of GCR_CNTL that are not modelled, and so refused.
        let [coher, .., gcr] = exactly::<7>(body)?;
        only_fields("CP_COHER_CNTL", coher, &[ACQUIRE_IN_ME])?;
        (gcr, 0, None)
    } else {
        let [coher, size, size_high, base, base_high, _] = exactly(body)?;
        // In units of 256 bytes. CP_COHER_SIZE_HI has 8 bits, and all memory takes every bit of
        // the size (PAL's BuildAcquireMemInternal).
        let [start, bytes] = [join(base, base_high), join(size, size_high & 0xff)].map(|n| n << 8);
        let all = start == 0 && bytes == ADDRESS_MASK & !0xff;
        let start = start & ADDRESS_MASK;
        (
            coher,
            ACQUIRE_IN_ME.mask(),
            (!all).then_some(start..start + bytes),
        )
    };
    only("CP_COHER_BASE_HI", body[4], 0xff_ffff)?;
    only_fields("the poll interval", body[5], &[POLL_INTERVAL])?;
    let caches = CacheBits::decode(&format.acquire, format.gcr, word, others)?;
    Ok(Packet::Acquire { caches, range })
}

/// A compute ring finishes each DMA before the next packet. It has no CP_SYNC (PAL's
/// PM4_MEC_DMA_DATA, Mesa's si_emit_cp_dma), though PAL and older Mesa set that bit there too.
fn dma_data<'a>(body: &'a [u32], chip: &Generation) -> Result<Packet<'a>> {
    let [control, from_low, from_high, to_low, to_high, command] = exactly(body)?;
    let Some(most) = chip.dma_max_bytes else {
        return Err(format!("{} has no usable CP DMA", chip.name));
    };
    let fields = [
        DMA_PFP,
        DMA_SRC_POLICY,
        DMA_DST_SEL,
        DMA_DST_POLICY,
        DMA_SRC_SEL,
        DMA_CP_SYNC,
    ];
    only_fields("the control word", control, &fields)?;
    let fields = [DMA_BYTES, DMA_RAW_WAIT, DMA_NO_CONFIRM];
    only_fields("the command word", command, &fields)?;
    let bytes = DMA_BYTES.of(command);
    if bytes > most {
        return Err(format!("{bytes} bytes are more than the limit of {most}"));
    }
    // Selection 0 is Mesa's L2_BYPASS.
    let policy = |select: Field, policy: Field| match select.of(control) {
        0 => BYPASS,
        _ => policy.of(control),
    };
    let (from, alignment) = match DMA_SRC_SEL.of(control) {
        0 | 3 => {
            let policy = policy(DMA_SRC_SEL, DMA_SRC_POLICY);
            (
                Source::Memory(place(chip, [from_low, from_high], 1, policy)?),
                1,
            )
        }
        // (Mesa's si_cp_dma_clear_buffer)
        2 if bytes.is_multiple_of(4) => (Source::Fill(from_low), 4),
        2 => return Err(format!("a fill of {bytes} bytes is not whole dwords")),
        other => return unsupported("SRC_SEL", other),
    };
    let policy = policy(DMA_DST_SEL, DMA_DST_POLICY);
    let to = match DMA_DST_SEL.of(control) {
        0 | 3 => Some(place(chip, [to_low, to_high], alignment, policy)?),
        2 => None,
        other => return unsupported("DST_SEL", other),
    };
    Ok(Packet::Dma(Dma { from, to, bytes }))
}
