//! Runs one wave for a time slice.

mod address;
mod atomics;
mod buffer;
pub mod host_memory;
mod memory;
mod moves;
mod scratch;
mod texels;
mod vector;
pub mod watch;

use crate::code::{Block, CheckedCode};
use crate::float::Mode;
use crate::host::Simd;
use crate::inst::{Condition, Flow, HardwareRegister, Inst, Kind, ScalarInst, State, sreg};
use crate::launch::Launch;
use crate::ops::Type;
use crate::ops::lanes::Row;
use crate::ops::scalar::ScalarForm;
use crate::tlb::{Span, Tlb};
use crate::wave::{Status, Wave};
use crate::{Access, Cache, CacheControl, Dispatch, GpuAddress};
use std::sync::atomic::{Ordering, fence};

/// Why a wave cannot go on. Boxed wherever it is returned, to keep the good path small.
pub enum Trap {
    Fault {
        address: GpuAddress,
        access: Access,
        lane: usize,
        in_hole: bool,
    },
    /// S_TRAP, with its id.
    Software(u16),
    Violation {
        reason: String,
        lane: usize,
    },
}

impl Trap {
    #[cold]
    pub fn violation(lane: usize, reason: impl Into<String>) -> Box<Self> {
        Box::new(Self::Violation {
            reason: reason.into(),
            lane,
        })
    }
}

pub struct Located {
    pub trap: Box<Trap>,
    pub pc: u64,
    pub name: &'static str,
    /// Where the next instruction that does anything is.
    pub next: u64,
    /// Whether it is a vector memory instruction.
    pub vector: bool,
}

impl Located {
    #[cold]
    #[inline(never)]
    fn new(trap: Box<Trap>, block: &Block, (inst, offset): &(Inst, u16)) -> Self {
        let later = block.insts.iter().find(|(_, other)| other > offset);
        Self {
            trap,
            pc: block.address((*offset).into()),
            name: inst.name,
            next: later.map_or(block.end(), |(_, next)| block.address((*next).into())),
            vector: matches!(inst.kind, Kind::Memory(_) | Kind::Texel(_)),
        }
    }

    #[cold]
    fn in_fetch(trap: Box<Trap>, pc: u64) -> Self {
        Self {
            trap,
            pc,
            name: "",
            next: pc,
            vector: false,
        }
    }
}

/// What one thread needs to run the waves of one dispatch.
pub struct Context<'a> {
    dispatch: &'a Dispatch<'a>,
    launch: &'a Launch,
    pub tlb: Tlb<'a>,
    /// The LDS of the wave that is running.
    lds: Span,
    stages: [vector::Stage; 2],
    transfer: memory::Transfer,
    descriptors: texels::Descriptors,
    pub watch: watch::Watch<'a>,
}

impl<'a> Context<'a> {
    pub fn new(dispatch: &'a Dispatch<'a>, launch: &'a Launch) -> Self {
        Self {
            dispatch,
            launch,
            tlb: Tlb::new(dispatch.memory),
            lds: Span::EMPTY,
            stages: [[Row::ZERO; 8]; 2],
            transfer: memory::Transfer::new(),
            descriptors: texels::Descriptors::new(),
            watch: watch::Watch::new(dispatch.observer),
        }
    }

    /// Runs until the wave waits, ends or has run `slice` instructions. Returns how many it ran.
    pub fn run(
        &mut self,
        simd: Simd,
        wave: &mut Wave,
        lds: &mut [u64],
        code: &mut CheckedCode,
        slice: u32,
    ) -> Result<u32, Located> {
        self.lds = Span::of(lds);
        let mut count = 0;
        while count < slice {
            let pc = wave.pc;
            let block = code
                .block(pc, &mut self.tlb, &mut self.watch)
                .map_err(|trap| Located::in_fetch(trap, pc))?;
            wave.pc = block.end();
            let length = block.insts.len() as u32 + 1;
            count += length;
            wave.cycles = wave.cycles.wrapping_add(length.into());

            let mut code_changed = false;
            for entry in &block.insts {
                let outcome = match &entry.0.kind {
                    Kind::Vector(inst) => {
                        vector::run(simd, wave, inst, &mut self.stages);
                        continue;
                    }
                    Kind::Pair(pair) => {
                        vector::run_pair(simd, wave, pair, &mut self.stages);
                        continue;
                    }
                    Kind::Scalar(inst) => {
                        scalar(wave, inst);
                        continue;
                    }
                    Kind::Memory(inst) => memory::run(simd, self, wave, inst),
                    Kind::Texel(inst) => self.texels(simd, wave, inst),
                    Kind::ScalarLoad(load) => self.scalar_load(wave, load),
                    Kind::Move(inst) => {
                        moves::run(wave, inst);
                        continue;
                    }
                    Kind::WholeWave(inst) => {
                        vector::run_whole_wave(simd, wave, inst, &mut self.stages);
                        continue;
                    }
                    Kind::Uniform(inst) => {
                        vector::run_uniform(simd, wave, inst, &mut self.stages[0]);
                        continue;
                    }
                    Kind::State(state) => self.state(wave, state),
                    Kind::Nop => continue,
                    Kind::Flow(Flow::Branch { condition, target }) => {
                        if holds(wave, *condition) {
                            wave.pc = *target;
                        }
                        break;
                    }
                    Kind::Flow(Flow::Call { target, link }) => {
                        wave.pc = wave.sgprs.read(*target);
                        wave.sgprs.write(*link, block.end(), true);
                        break;
                    }
                    Kind::Flow(Flow::InvalidateCode) => {
                        self.watch
                            .cache_control(&[CacheControl::Invalidate(Cache::Instruction)]);
                        code_changed = true;
                        break;
                    }
                    Kind::Flow(Flow::Refuse(reason)) => Err(Trap::violation(0, reason)),
                    Kind::Flow(Flow::Trap(id)) => Err(Box::new(Trap::Software(*id))),
                    Kind::Flow(Flow::Sleep) => return Ok(count),
                    Kind::Flow(Flow::Barrier { signals }) => {
                        wave.signals += u64::from(*signals);
                        wave.waits += 1;
                        wave.status = Status::AtBarrier;
                        return Ok(count);
                    }
                    Kind::Flow(Flow::End) => {
                        wave.status = Status::Ended;
                        return Ok(count);
                    }
                };
                outcome.map_err(|trap| Located::new(trap, block, entry))?;
            }
            if code_changed {
                code.forget();
            }
        }
        Ok(count)
    }

    #[inline(never)]
    fn state(&mut self, wave: &mut Wave, state: &State) -> Result<(), Box<Trap>> {
        match *state {
            State::Fence => fence(Ordering::SeqCst),
            State::Caches(ref controls) => self.watch.cache_control(controls),
            State::SignalBarrier => wave.signals += 1,
            State::MirrorSharedVgprs => wave.mirror_shared_vgprs(),
            State::SetIndexing { index, operands } => {
                let m0 = u64::from(wave.sgpr(sreg::M0));
                let index = index.map_or(m0, |index| wave.sgprs.read(index)) & 0xff;
                let operands = operands.map_or(m0, |mask| u64::from(mask) << 12) & 0xf000;
                wave.sgprs
                    .write(sreg::M0, m0 & !0xf0ff | operands | index, false);
            }
            State::RealTime { dst, wide } => wave.sgprs.write(dst, (self.dispatch.clock)(), wide),
            State::SetMode { value, shift, mask } => {
                let (old, new) = (wave.mode(), (wave.sgprs.read(value) as u32) << shift & mask);
                let older_bits = if old.has(Mode::GFX12) {
                    0
                } else {
                    Mode::DX10_CLAMP | Mode::IEEE
                };
                let unmodelled = new & !(Mode::UNUSUAL | Mode::DENORM | older_bits);
                if unmodelled != 0 {
                    return Err(Trap::violation(
                        0,
                        format!("MODE bits {unmodelled:#x} are not modelled"),
                    ));
                }
                wave.set_mode(Mode(old.0 & (!mask | Mode::GFX12) | new));
            }
            State::Get {
                dst,
                register,
                shift,
                mask,
            } => {
                let apertures = self.dispatch.apertures;
                let value = match register {
                    HardwareRegister::Mode => wave.mode().0 & !Mode::GFX12,
                    HardwareRegister::MemoryBases => {
                        (apertures.shared >> 48 << 16 | apertures.private >> 48) as u32
                    }
                    HardwareRegister::ScratchLow => wave.sgpr(sreg::FLAT_SCRATCH),
                    HardwareRegister::ScratchHigh => wave.sgpr(sreg::FLAT_SCRATCH + 1),
                    HardwareRegister::Cycles { high, bits } => {
                        (wave.cycles >> (32 * u8::from(high))) as u32 & u32::MAX >> (32 - bits)
                    }
                };
                wave.sgprs
                    .write(dst, ((value & mask) >> shift).into(), false);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn holds(wave: &Wave, condition: Condition) -> bool {
    match condition {
        Condition::Always => true,
        Condition::Scc(wanted) => (wave.sgpr(sreg::SCC) != 0) == wanted,
        Condition::AnyVcc(wanted) => (wave.mask(sreg::VCC) != 0) == wanted,
        Condition::AnyExec(wanted) => (wave.mask(sreg::EXEC) != 0) == wanted,
    }
}

#[inline(always)]
fn scalar(wave: &mut Wave, inst: &ScalarInst) {
    let wide = inst.op.result.is_some_and(Type::is_wide);
    let (a, b) = (
        wave.sgprs.read_words(inst.sources[0]),
        wave.sgprs.read_words(inst.sources[1]),
    );
    let mut scc = wave.sgpr(sreg::SCC) != 0;
    let result = (inst.op.run)(a, b, &mut scc);
    wave.sgprs.write(sreg::SCC, scc.into(), false);
    let form = inst.op.form;
    wave.sgprs.write(
        inst.dst,
        if form == ScalarForm::SaveExec {
            b
        } else {
            result
        },
        wide,
    );
    if matches!(form, ScalarForm::SaveExec | ScalarForm::WriteExec) {
        wave.sgprs.write(sreg::EXEC, result, wide);
    }
}
