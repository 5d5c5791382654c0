//! The registers of one wave.

use crate::decode::Target;
use crate::float::Mode;
use crate::inst::{Scalar, flush, sreg};
use crate::ops::lanes::{LANES, Row};

/// What registers and LDS hold before they are written. As an address it is in the hole.
pub const POISON: u32 = 0xdead_beef;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Running,
    AtBarrier,
    Ended,
}

/// Indexed by [`sreg`]. A `u8` cannot be out of bounds, even as the start of a pair.
#[derive(Clone, Copy)]
pub struct Sgprs(pub [u32; 257]);

impl Sgprs {
    /// The high word means something only if the operand has 64 bits.
    #[inline(always)]
    pub fn read(&self, operand: Scalar) -> u64 {
        match operand {
            Scalar::Register(register) => {
                let register = usize::from(register);
                u64::from(self.0[register + 1]) << 32 | u64::from(self.0[register])
            }
            Scalar::Constant(value) => value,
        }
    }

    /// The same as `read`, for a pair that was just written in part. The host stalls on a load
    /// that spans two recent stores, so the optimiser is kept from joining the words.
    #[inline(always)]
    pub fn read_words(&self, operand: Scalar) -> u64 {
        match operand {
            Scalar::Register(register) => {
                let register = usize::from(register);
                // SAFETY: the pointer comes from a reference.
                let high = unsafe { std::ptr::read_volatile(&self.0[register + 1]) };
                u64::from(high) << 32 | u64::from(self.0[register])
            }
            Scalar::Constant(value) => value,
        }
    }

    /// The bits of a lane mask that belong to one half of a wave.
    #[inline(always)]
    pub fn read_half(&self, operand: Scalar, high: bool) -> u32 {
        match operand {
            Scalar::Register(register) => self.0[usize::from(register) + usize::from(high)],
            Scalar::Constant(value) => (value >> (32 * u8::from(high))) as u32,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, register: u8, value: u64, wide: bool) {
        self.0[usize::from(register)] = value as u32;
        if wide {
            self.0[usize::from(register) + 1] = (value >> 32) as u32;
        }
    }
}

pub struct Wave {
    pub pc: u64,
    pub status: Status,
    /// Whether it runs the trap handler, which it never leaves.
    pub in_handler: bool,
    pub sgprs: Sgprs,
    /// All registers of lanes 0 to 31, then in wave64 all those of lanes 32 to 63, then
    /// what the shared ones held when they were last mirrored.
    pub vgprs: Vec<Row>,
    pub vgpr_count: usize,
    pub wave64: bool,
    mode: Mode,
    /// The [`flush`] sets that the mode flushes in sources and in results.
    pub flush_sources: u8,
    pub flush_results: u8,
    /// Their union.
    pub flush_any: u8,
    /// Where this wave's slot is in the scratch ring.
    pub scratch_offset: u64,
    /// How often it has signalled the group's barrier, and begun to wait for it.
    pub signals: u64,
    pub waits: u64,
    /// Instructions run so far, which stand in for cycles.
    pub cycles: u64,
}

impl Wave {
    pub fn new(target: Target, scratch_offset: u64) -> Self {
        let (wave64, vgpr_count) = (target.wave64, usize::from(target.vgprs));
        Self {
            pc: 0,
            status: Status::Ended,
            in_handler: false,
            sgprs: Sgprs([0; 257]),
            vgprs: vec![
                Row::ZERO;
                (vgpr_count << u8::from(wave64)) + usize::from(target.shared_vgprs)
            ],
            vgpr_count,
            wave64,
            mode: Mode(0),
            flush_sources: 0,
            flush_results: 0,
            flush_any: 0,
            scratch_offset,
            signals: 0,
            waits: 0,
            cycles: 0,
        }
    }

    #[inline(always)]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// In each FP_DENORM field, bit 0 allows denormal sources and bit 1 denormal results.
    pub fn set_mode(&mut self, mode: Mode) {
        let flushed = |bit: u32| {
            let set = |field: u32, set: u8| if mode.has(1 << (field + bit)) { 0 } else { set };
            flush::ALWAYS | set(4, flush::F32) | set(6, flush::F16_F64)
        };
        (self.mode, self.flush_sources, self.flush_results) = (mode, flushed(0), flushed(1));
        self.flush_any = self.flush_sources | self.flush_results;
    }

    /// Each half has its own copy of a shared VGPR, so that other registers cost nothing extra.
    /// This gives both whichever copy has changed.
    pub fn mirror_shared_vgprs(&mut self) {
        let (registers, mirrored) = self.vgprs.split_at_mut(2 * self.vgpr_count);
        let (low, high) = registers.split_at_mut(self.vgpr_count);
        let copies = low.iter_mut().rev().zip(high.iter_mut().rev());
        for (old, (low, high)) in mirrored.iter_mut().zip(copies) {
            *old = Row::from_fn(|lane| {
                if high.0[lane] == old.0[lane] {
                    low.0[lane]
                } else {
                    high.0[lane]
                }
            });
            (*low, *high) = (*old, *old);
        }
    }

    #[inline(always)]
    pub fn halves(&self) -> usize {
        1 + usize::from(self.wave64)
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        LANES * self.halves()
    }

    #[inline(always)]
    pub fn vgpr(&self, half: usize, register: impl Into<usize>) -> &Row {
        &self.vgprs[half * self.vgpr_count + register.into()]
    }

    #[inline(always)]
    pub fn vgpr_mut(&mut self, half: usize, register: impl Into<usize>) -> &mut Row {
        &mut self.vgprs[half * self.vgpr_count + register.into()]
    }

    #[inline(always)]
    pub fn sgpr(&self, register: u8) -> u32 {
        self.sgprs.0[usize::from(register)]
    }

    #[inline(always)]
    pub fn sgpr_pair(&self, register: u8) -> u64 {
        self.sgprs.read_words(Scalar::Register(register))
    }

    /// EXEC or VCC, as wide as the wave.
    #[inline(always)]
    pub fn mask(&self, register: u8) -> u64 {
        if self.wave64 {
            self.sgpr_pair(register)
        } else {
            self.sgpr(register).into()
        }
    }

    #[inline(always)]
    pub fn exec(&self, half: usize) -> u32 {
        self.sgpr(sreg::EXEC + half as u8)
    }
}
