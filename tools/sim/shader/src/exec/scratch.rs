//! Accesses to a wave's private memory, through FLAT_SCRATCH or through a descriptor.

use super::address::pieces;
use super::buffer::Buffer;
use super::memory::Space;
use super::{Context, Trap};
use crate::inst::sreg;
use crate::isa::Generation;
use crate::ops::lanes::{LANES, Row, lanes_of, mask_of};
use crate::ops::memory::{Action, MemoryOp};
use crate::wave::{POISON, Wave};

impl Context<'_> {
    #[inline(always)]
    pub(super) fn flat_scratch(
        &mut self,
        wave: &Wave,
        half: usize,
        op: &MemoryOp,
        mask: u32,
        offsets: &Row,
    ) -> Result<(), Box<Trap>> {
        let slot = wave.sgpr_pair(sreg::FLAT_SCRATCH);
        if (slot >> 32) as u32 == POISON && self.launch.scratch.is_some() {
            let lane = half * LANES + mask.trailing_zeros() as usize;
            return Err(Trap::violation(lane, "FLAT_SCRATCH was never initialised"));
        }
        self.scratch(wave, half, op, mask, slot, offsets)
    }

    /// Where hardware does not set FLAT_SCRATCH, compute shaders interleave no other buffer, and
    /// LLVM and ACO both have the ring's address in the first user SGPRs.
    pub(super) fn is_scratch(&self, wave: &Wave, buffer: &Buffer) -> bool {
        let at_slot = self
            .launch
            .scratch
            .is_some_and(|ring| buffer.base == ring.base.wrapping_add(wave.scratch_offset));
        !self.launch.target.isa.traits().architected_scratch
            && (buffer.swizzle.is_some() || buffer.add_lane || at_slot)
    }

    /// The descriptor must give the layout that flat accesses have (ACO, get_scratch_resource).
    pub(super) fn buffer_scratch(
        &mut self,
        wave: &Wave,
        half: usize,
        op: &MemoryOp,
        buffer: &Buffer,
        offsets: &Row,
        soffset: u32,
    ) -> Result<(), Box<Trap>> {
        let (exec, lanes) = (wave.exec(half), wave.lanes() as u32);
        let gfx10 = self.launch.target.isa.generation() == Generation::Gfx10;
        let in_range = |lane: usize| {
            buffer.holds(
                (half * LANES + lane) as u64,
                u64::from(offsets.0[lane]) + u64::from(op.bytes),
                soffset,
            )
        };
        let flaws = [
            (buffer.swizzle.is_none(), "SWIZZLE_ENABLE is clear"),
            (!buffer.add_lane, "ADD_TID_ENABLE is clear"),
            (
                buffer.index_stride != u64::from(lanes),
                "INDEX_STRIDE is not the wave size",
            ),
            (buffer.stride != 0, "STRIDE is not 0"),
            (gfx10 && !buffer.resource_level, "RESOURCE_LEVEL is clear"),
            (
                !soffset.is_multiple_of(4 * lanes),
                "SOFFSET is not a whole number of dwords for each lane",
            ),
            (
                !lanes_of(exec).all(in_range),
                "NUM_RECORDS or OOB_SELECT puts the access out of range",
            ),
        ];
        if let Some((_, flaw)) = flaws.into_iter().find(|&(found, _)| found) {
            return Err(Trap::violation(
                half * LANES,
                format!("in the scratch descriptor, {flaw}"),
            ));
        }
        // The wave's offset in the ring was added either to the base or to SOFFSET.
        let at_ring = self
            .launch
            .scratch
            .is_some_and(|ring| buffer.base == ring.base);
        let pending = if at_ring { wave.scratch_offset } else { 0 };
        let frame = soffset.wrapping_sub(pending as u32) / lanes;
        let offsets = Row::from_fn(|lane| offsets.0[lane].wrapping_add(frame));
        self.scratch(
            wave,
            half,
            op,
            exec,
            buffer.base.wrapping_add(pending),
            &offsets,
        )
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
        slot: u64,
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
                slot.wrapping_add(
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
}
