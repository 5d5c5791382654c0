//! Works out the addresses of memory instructions.

use super::memory::{Piece, Space};
use super::{Context, Trap};
use crate::decode::{bit, bits};
use crate::inst::{Address, MemoryInst, ScalarLoad, sreg};
use crate::ops::lanes::{LANES, Row, mask_of};
use crate::ops::memory::{Action, MemoryOp};
use crate::tlb::sign_extend;
use crate::wave::Wave;
use crate::{Access, AccessKind};
use std::sync::LazyLock;

/// Four times each lane's index, for each half.
static LANE_OFFSETS: LazyLock<[Row; 2]> =
    LazyLock::new(|| [0, LANES].map(|first| Row::from_fn(|lane| 4 * (first + lane) as u32)));

/// A buffer descriptor, the V# (ISA, "Buffer Resource"; Mesa, gfx11-rsrc.json).
struct Buffer {
    base: u64,
    stride: u64,
    records: u64,
    /// The bytes of an element and the indices in a block, if records are interleaved.
    swizzle: Option<(u64, u64)>,
    add_lane: bool,
    range_check: u32,
    has_format: bool,
}

impl Buffer {
    fn read(wave: &Wave, register: u8) -> Result<Self, Box<Trap>> {
        let (low, high) = (wave.sgpr_pair(register), wave.sgpr_pair(register + 2));
        let (swizzle, kind) = (bits(low, 63, 62), bits(high, 63, 62));
        if swizzle == 2 || kind != 0 {
            return Err(Trap::violation(
                0,
                format!("{high:016x}_{low:016x} is no buffer descriptor"),
            ));
        }
        Ok(Self {
            base: sign_extend(low),
            stride: bits(low, 61, 48).into(),
            records: bits(high, 31, 0).into(),
            swizzle: (swizzle != 0).then(|| (2 << swizzle, 8 << bits(high, 54, 53))),
            add_lane: bit(high, 55),
            range_check: bits(high, 61, 60),
            has_format: bits(high, 49, 44) != 0,
        })
    }

    /// Where `bytes` bytes at `offset` in record `index` are, if they pass the range check.
    fn locate(&self, index: u64, offset: u64, bytes: u64) -> Option<u64> {
        let in_record = index < self.records && offset + bytes <= self.stride;
        let in_range = match self.range_check {
            0 => in_record,
            1 => index < self.records,
            2 => self.records != 0,
            _ if self.swizzle.is_some() && self.stride != 0 => in_record,
            _ => offset + bytes <= self.records,
        };
        let position = match self.swizzle {
            None => index * self.stride + offset,
            Some((element, block)) => {
                (index / block * self.stride + offset / element * element) * block
                    + index % block * element
                    + offset % element
            }
        };
        (in_range && (self.has_format || self.add_lane)).then(|| self.base.wrapping_add(position))
    }
}

/// The pieces of a value whose dwords need not be adjacent: bytes, unless all lanes are aligned.
#[inline(always)]
fn pieces(op: &MemoryOp, offsets: &Row, mask: u32) -> impl Iterator<Item = Piece> + use<> {
    let natural = u32::from(op.bytes.min(4));
    let bytes = match op.action {
        Action::Atomic(_) => op.bytes.into(),
        _ if mask_of(|lane| offsets.0[lane] & (natural - 1) != 0) & mask != 0 => 1,
        _ => natural as usize,
    };
    (0..op.bytes.into())
        .step_by(bytes)
        .map(move |at| Piece { at, bytes })
}

impl Context<'_> {
    #[inline(always)]
    fn set_addresses(&mut self, address: impl Fn(usize) -> u64) {
        for lane in 0..LANES {
            self.transfer.addresses[lane] = address(lane);
        }
    }

    #[inline(always)]
    pub(super) fn address_and_transfer(
        &mut self,
        wave: &Wave,
        half: usize,
        inst: &MemoryInst,
        offset: i32,
    ) -> Result<(), Box<Trap>> {
        let (op, exec) = (&inst.op, wave.exec(half));
        let whole = Piece {
            at: 0,
            bytes: op.bytes.into(),
        };

        let row = |vgpr: Option<u8>| match vgpr {
            Some(vgpr) => wave.vgpr(half, vgpr),
            None if op.by_lane => &LANE_OFFSETS[half],
            None => &Row::ZERO,
        };

        // Lanes of a flat access may go to all three memories. Only global addresses have 64 bits.
        let (mut lds, mut scratch, mut global) = (0, 0, 0);
        let (low, high, base) = match inst.address {
            Address::Lds { vgpr } => {
                lds = exec;
                (
                    row(vgpr),
                    &Row::ZERO,
                    if op.by_lane {
                        u64::from(wave.sgpr(sreg::M0) & 0xffff)
                    } else {
                        0
                    },
                )
            }
            Address::Scratch { vgpr, base } => {
                scratch = exec;
                (
                    row(vgpr),
                    &Row::ZERO,
                    base.map_or(0, |base| wave.sgpr(base).into()),
                )
            }
            Address::Global { vgpr, base } => {
                global = exec;
                let high = vgpr
                    .filter(|_| base.is_none())
                    .map_or(&Row::ZERO, |vgpr| wave.vgpr(half, vgpr + 1));
                (row(vgpr), high, base.map_or(0, |base| wave.sgpr_pair(base)))
            }
            // The aperture is picked before the offset is added (ISA, "Flat Addressing").
            Address::Flat { vgpr } => {
                let (high, apertures) = (wave.vgpr(half, vgpr + 1), self.dispatch.apertures);
                lds = exec & mask_of(|lane| high.0[lane] == (apertures.shared >> 32) as u32);
                scratch =
                    exec & !lds & mask_of(|lane| high.0[lane] == (apertures.private >> 32) as u32);
                global = exec & !lds & !scratch;
                (row(Some(vgpr)), high, 0)
            }
            Address::Buffer {
                descriptor,
                index,
                offset: vgpr,
                base,
            } => {
                let buffer = Buffer::read(wave, descriptor)?;
                let offsets = Row(row(vgpr).0.map(|own| own.wrapping_add_signed(offset)));
                return self.buffer(
                    op,
                    half,
                    exec,
                    &buffer,
                    [*row(index), offsets],
                    wave.sgprs.read(base) as u32,
                );
            }
        };
        let base = base.wrapping_add_signed(offset.into());
        if scratch != 0 {
            let offsets = Row::from_fn(|lane| low.0[lane].wrapping_add(base as u32));
            self.scratch(wave, half, op, scratch, &offsets)?;
        }
        if lds != 0 {
            self.set_addresses(|lane| low.0[lane].wrapping_add(base as u32).into());
            self.transfer(Space::Lds, op, half, lds, whole)?;
        }
        if global != 0 {
            self.set_addresses(|lane| {
                base.wrapping_add(u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]))
            });
            self.transfer(Space::Global, op, half, global, whole)?;
        }
        Ok(())
    }

    /// A wave's slot holds the first dword of every lane, then the second, and so on
    /// (AMDGPUUsage, "Address Spaces").
    #[inline(always)]
    fn scratch(
        &mut self,
        wave: &Wave,
        half: usize,
        op: &MemoryOp,
        mask: u32,
        offsets: &Row,
    ) -> Result<(), Box<Trap>> {
        let lanes = wave.lanes() as u32;
        let size = self
            .launch
            .scratch
            .map_or(0, |scratch| scratch.wave_bytes / lanes);
        let end = size.saturating_sub(u32::from(op.bytes) - 1);
        let beyond = mask & mask_of(|lane| offsets.0[lane] >= end);
        if beyond != 0 || matches!(op.action, Action::Atomic(_)) {
            let lane = if beyond != 0 { beyond } else { mask }.trailing_zeros() as usize;
            let reason = match self.launch.scratch {
                None => "scratch is used, but COMPUTE_PGM_RSRC2.SCRATCH_EN is clear".into(),
                Some(_) if beyond == 0 => "scratch takes no atomics".into(),
                Some(_) => format!(
                    "scratch offset {:#x} is beyond the {size} bytes per lane of COMPUTE_TMPRING_SIZE.WAVESIZE",
                    offsets.0[lane]
                ),
            };
            return Err(Trap::violation(half * LANES + lane, reason));
        }
        for piece in pieces(op, offsets, mask) {
            self.set_addresses(|lane| {
                let offset = offsets.0[lane].wrapping_add(piece.at as u32);
                let column = 4 * (half * LANES + lane) as u32 + offset % 4;
                wave.scratch.wrapping_add(
                    (offset & !3)
                        .wrapping_mul(lanes)
                        .wrapping_add(column)
                        .into(),
                )
            });
            self.transfer(Space::Scratch, op, half, mask, piece)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn buffer(
        &mut self,
        op: &MemoryOp,
        half: usize,
        exec: u32,
        buffer: &Buffer,
        [indices, offsets]: [Row; 2],
        base: u32,
    ) -> Result<(), Box<Trap>> {
        for piece in pieces(op, &offsets, exec) {
            let located: [_; LANES] = std::array::from_fn(|lane| {
                let own = if buffer.add_lane {
                    (half * LANES + lane) as u64
                } else {
                    0
                };
                let offset = u64::from(offsets.0[lane]) + piece.at as u64;
                buffer.locate(u64::from(indices.0[lane]) + own, offset, piece.bytes as u64)
            });
            let in_range = mask_of(|lane| located[lane].is_some());
            self.set_addresses(|lane| located[lane].unwrap_or(0).wrapping_add(base.into()));
            self.transfer(Space::Global, op, half, exec & in_range, piece)?;
            self.read_zero(op, !in_range);
        }
        Ok(())
    }

    /// The two low bits of the address are ignored (ISA, "Scalar Memory Addressing").
    #[inline(never)]
    pub(super) fn scalar_load(
        &mut self,
        wave: &mut Wave,
        load: &ScalarLoad,
    ) -> Result<(), Box<Trap>> {
        let offset = u64::from(wave.sgprs.read(load.register_offset) as u32)
            .wrapping_add_signed(load.offset.into());
        let (base, size) = if load.buffer {
            let buffer = Buffer::read(wave, load.base)?;
            (buffer.base, Some(buffer.records * buffer.stride.max(1)))
        } else {
            (wave.sgpr_pair(load.base), None)
        };
        let start = base.wrapping_add(offset) & !3;
        let dwords = &mut wave.sgprs.0[load.dst.into()..][..load.dwords.into()];
        let bytes = size_of_val(dwords) as u64;
        let in_range = size.map_or(bytes, |size| size.saturating_sub(offset).min(bytes));
        if in_range != 0 {
            self.watch
                .scalar(start, in_range, AccessKind::Read, load.scope);
        }
        if size.is_none()
            && let Some(host) = self.tlb.span(start, Access::Read, 0)?.locate(start, bytes)
        {
            for (index, pair) in dwords.chunks_mut(2).enumerate() {
                // SAFETY: all the dwords are inside a readable window.
                let value = unsafe {
                    use super::host_memory::load;
                    if pair.len() == 2 {
                        load::<8>(host.add(8 * index))
                    } else {
                        load::<4>(host)
                    }
                };
                pair.iter_mut()
                    .zip([value, value >> 32])
                    .for_each(|(dword, value)| *dword = value as u32);
            }
            return Ok(());
        }
        for (at, dword) in (0..).step_by(4).zip(dwords) {
            let in_range = size.is_none_or(|size| offset.saturating_add(at) < size);
            *dword = if in_range {
                self.tlb.read(start.wrapping_add(at), Access::Read)?
            } else {
                0
            };
        }
        Ok(())
    }
}
