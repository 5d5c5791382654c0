//! SMEM, DS, FLAT (with GLOBAL and SCRATCH) and MUBUF.

use super::{LITERAL, NULL, opcodes, scalar_register, scalar_source};
use crate::decode::{
    Reader, Result, ZERO, bit, bits, not_modelled, refuse, require_zero, signed_bits,
};
use crate::inst::State;
use crate::inst::{Address, Kind, Location, MemoryInst, Move, MoveOp, ScalarLoad};
use crate::ops::Type;
use crate::ops::memory::{Action, MemoryOp};
use crate::{Cache, CacheControl, Scope};

/// Registers that hold an address or a descriptor.
fn base_register(code: u32, count: u32) -> Result<u8> {
    if code == NULL {
        return refuse("NULL cannot hold an address");
    }
    scalar_register(code, count)
}

fn invalidate(cache: Cache) -> Result<Kind> {
    Ok(Kind::State(State::Caches(vec![CacheControl::Invalidate(
        cache,
    )])))
}

fn scope(device: bool) -> Scope {
    if device {
        Scope::Device
    } else {
        Scope::ComputeUnit
    }
}

pub fn smem(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let name = r.opcode(&opcodes::SMEM, bits(word, 25, 18))?;
    match name {
        "s_dcache_inv" => return invalidate(Cache::Scalar),
        "s_gl1_inv" => return invalidate(Cache::ShaderArray),
        _ => {}
    }
    let Some(Ok(width)) = name
        .split_once("load_b")
        .map(|(_, width)| width.parse::<u32>())
    else {
        return Ok(Kind::Nop);
    };
    let buffer = name.starts_with("s_buffer");
    Ok(Kind::ScalarLoad(ScalarLoad {
        dst: scalar_register(bits(word, 12, 6), width / 32)?,
        dwords: (width / 32) as u8,
        base: base_register(2 * bits(word, 5, 0), if buffer { 4 } else { 2 })?,
        buffer,
        register_offset: scalar_source(r, bits(word, 63, 57), Type::B32)?,
        offset: signed_bits(word, 52, 32),
        scope: scope(bit(word, 14)),
    }))
}

fn operation(name: &str) -> Result<MemoryOp> {
    name.split_once('_')
        .and_then(|(_, rest)| MemoryOp::named(rest))
        .map_or_else(not_modelled, Ok)
}

fn optional_vgpr(r: &mut Reader, present: bool, first: u32, count: u32) -> Result<Option<u8>> {
    present.then(|| r.vgpr(first, count)).transpose()
}

pub fn ds(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let name = r.opcode(&opcodes::DS, bits(word, 25, 18))?;
    let [address, data0, data1, dst] = [32, 40, 48, 56].map(|low| bits(word, low + 7, low));
    let offset = word as u16;
    let mut exchange = |op, registers: &[u32]| {
        require_zero(bits(word, 17, 17), "GDS")?;
        let mut sources = [ZERO; 3];
        for (source, &register) in sources.iter_mut().zip(registers) {
            *source = Location::Vgpr(r.vgpr(register, 1)?);
        }
        Ok(Kind::Move(Move {
            op,
            dst: r.vgpr(dst, 1)?,
            sources,
        }))
    };
    let op = match name {
        "ds_nop" => return Ok(Kind::Nop),
        "ds_swizzle_b32" => return exchange(MoveOp::Swizzle { pattern: offset }, &[address]),
        "ds_permute_b32" => return exchange(MoveOp::Push { offset }, &[address, data0]),
        "ds_bpermute_b32" => return exchange(MoveOp::Pull { offset }, &[address, data0]),
        _ => operation(name)?,
    };
    require_zero(bits(word, 17, 17), "GDS")?;
    let accesses = if op.pair_unit.is_some() { 2 } else { 1 };
    let mut data = [0; 2];
    for (slot, register) in data
        .iter_mut()
        .zip([data0, data1])
        .take((op.operands() * accesses) as usize)
    {
        *slot = r.vgpr(register, op.registers())?;
    }
    Ok(Kind::Memory(MemoryInst {
        op,
        address: Address::Lds {
            vgpr: optional_vgpr(r, !op.by_lane, address, 1)?,
        },
        offsets: match op.pair_unit {
            Some(unit) => offset
                .to_le_bytes()
                .map(|part| i32::from(part) * i32::from(unit)),
            None => [offset.into(), 0],
        },
        data,
        scope: Scope::ComputeUnit,
        dst: optional_vgpr(
            r,
            op.action == Action::Load || op.returns,
            dst,
            op.registers() * accesses,
        )?,
    }))
}

/// Outside DS, an atomic's two operands are adjacent and GLC asks for the old value.
fn access(
    r: &mut Reader,
    op: MemoryOp,
    word: u64,
    address: Address,
    offset: i32,
    dst: u32,
) -> Result<Kind> {
    let data = r.vgpr(bits(word, 47, 40), op.operands() * op.registers())?;
    let returns = op.action == Action::Load || op.action != Action::Store && bit(word, 14);
    Ok(Kind::Memory(MemoryInst {
        op,
        address,
        offsets: [offset, 0],
        scope: scope(op.action != Action::Load || bit(word, 14)),
        data: [data, data.wrapping_add(op.registers() as u8)],
        dst: optional_vgpr(r, returns, dst, op.registers())?,
    }))
}

pub fn flat(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let segment = bits(word, 17, 16);
    let tables = [&opcodes::FLAT, &opcodes::SCRATCH, &opcodes::GLOBAL];
    let Some(table) = tables.get(segment as usize) else {
        return refuse("FLAT segment 3 is reserved");
    };
    let op = operation(r.opcode(table, bits(word, 24, 18))?)?;
    let (vaddr, saddr, offset) = (
        bits(word, 39, 32),
        bits(word, 54, 48),
        signed_bits(word, 12, 0),
    );
    let base = |count| {
        (saddr != NULL)
            .then(|| scalar_register(saddr, count))
            .transpose()
    };
    let address = match segment {
        0 if offset < 0 => return refuse("a flat offset cannot be negative"),
        0 => Address::Flat {
            vgpr: r.vgpr(vaddr, 2)?,
        },
        1 => Address::Scratch {
            vgpr: optional_vgpr(r, bit(word, 55), vaddr, 1)?,
            base: base(1)?,
        },
        _ => Address::Global {
            vgpr: optional_vgpr(r, !op.by_lane, vaddr, if saddr == NULL { 2 } else { 1 })?,
            base: base(2)?,
        },
    };
    access(r, op, word, address, offset, bits(word, 63, 56))
}

pub fn mubuf(r: &mut Reader, first: u32) -> Result<Kind> {
    let word = r.long(first)?;
    let name = r.opcode(&opcodes::MUBUF, bits(word, 25, 18))?;
    if name.ends_with("_inv") {
        return invalidate(if name.contains("gl0") {
            Cache::Vector
        } else {
            Cache::ShaderArray
        });
    }
    let op = operation(name)?;
    require_zero(bits(word, 53, 53), "TFE")?;
    let (vaddr, indexed, soffset) = (bits(word, 39, 32), bit(word, 55), bits(word, 63, 56));
    if soffset == LITERAL {
        return refuse("SOFFSET cannot be a literal");
    }
    let address = Address::Buffer {
        descriptor: base_register(4 * bits(word, 52, 48), 4)?,
        index: optional_vgpr(r, indexed, vaddr, 1)?,
        offset: optional_vgpr(r, bit(word, 54), vaddr + u32::from(indexed), 1)?,
        base: scalar_source(r, soffset, Type::B32)?,
    };
    access(
        r,
        op,
        word,
        address,
        bits(word, 11, 0) as i32,
        bits(word, 47, 40),
    )
}
