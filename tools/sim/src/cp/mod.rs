//! The command processor of a compute ring. It knows nothing of the kernel but [`Submission`].
//!
//! Each packet is finished before the next begins, and there are no caches.

mod memory;
mod packet;
mod registers;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use rescl_sim_config::Model;
use rescl_sim_shader::{
    Access, AddressSpace, Apertures, Chip, Dispatch, GpuAddress, Isa, ShaderCore, Stop,
};

use memory::Memory;
use packet::{Grid, Packet, Source, Value};
use registers::RegisterFile;

/// The bits of an address that page tables hold (AMDGPU_GMC_HOLE_MASK).
pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Of an IB's start and of its size, in bytes (amdgpu_hw_ip_info).
pub const IB_ALIGNMENT: u32 = 32;

/// Those of the kernel's own VMIDs (gmc_v11_0_early_init).
const APERTURES: Apertures = Apertures {
    shared: 0x2000 << 48,
    private: 0x1000 << 48,
};

/// An address as userspace writes it (amdgpu_gmc_sign_extend).
pub fn sign_extend(address: u64) -> u64 {
    ((address << 16).cast_signed() >> 16).cast_unsigned()
}

pub fn monotonic_time() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC)
        .expect("Linux has a monotonic clock")
        .into()
}

/// The hardware that all of a GPU's rings share.
pub struct Engine {
    model: &'static Model,
    core: ShaderCore,
}

impl Engine {
    pub fn new(model: &'static Model) -> Self {
        let chip = Chip {
            isa: Isa::Gfx1100,
            shader_engines: model.shader_engines,
        };
        Self {
            model,
            core: ShaderCore::new(chip),
        }
    }

    /// The GPU's real-time counter.
    pub fn clock(&self) -> u64 {
        (monotonic_time().as_nanos() * u128::from(self.model.counter_khz) / 1_000_000) as u64
    }
}

/// What a job's packets run against. Its windows stay valid for as long as it is borrowed.
pub trait Submission: AddressSpace {
    /// Hears of each access that `translate` refused.
    fn fault(&self, fault: Fault);
    /// Once set, no wave runs, and a packet that would wait is stuck.
    fn waves_killed(&self) -> &AtomicBool;
    /// Whether no further packet may run.
    fn halted(&self) -> bool;
}

#[derive(Clone, Copy)]
pub enum Client {
    CommandProcessor,
    Shader,
}

pub struct Fault {
    pub address: GpuAddress,
    pub access: Access,
    pub client: Client,
    /// Who made the access, in words.
    pub origin: String,
}

/// Why a job will never reach its fence.
pub enum Hang {
    /// Something that hardware leaves undefined, or that is not modelled. The text names it.
    Violation(String),
    /// The named packet was still waiting when the job's time was up.
    Stuck(&'static str),
}

/// The state of a ring during one job. Nothing carries over from the job before: another process
/// may have run in between.
pub struct Processor<'a, S> {
    engine: &'a Engine,
    job: &'a S,
    registers: RegisterFile,
}

impl<'a, S: Submission> Processor<'a, S> {
    pub fn new(engine: &'a Engine, job: &'a S) -> Self {
        Self {
            engine,
            job,
            registers: RegisterFile::default(),
        }
    }

    /// Runs an IB and those that it chains to.
    pub fn run(&mut self, address: u64, bytes: u32) -> Result<(), Hang> {
        let mut next = self.run_one(address, bytes)?;
        while let Some((address, bytes)) = next {
            self.check_time("INDIRECT_BUFFER")?;
            next = self.run_one(address, bytes)?;
        }
        Ok(())
    }

    fn check_time(&self, packet: &'static str) -> Result<(), Hang> {
        match self.job.waves_killed().load(Ordering::SeqCst) {
            true => Err(Hang::Stuck(packet)),
            false => Ok(()),
        }
    }

    /// Gives the IB that this one chains to.
    fn run_one(&mut self, address: u64, bytes: u32) -> Result<Option<(u64, u32)>, Hang> {
        let name = format_args!("the IB at {address:#x}");
        let violation = |text| Hang::Violation(format!("{name}: {text}"));
        let start = packet::address(address, IB_ALIGNMENT.into()).map_err(violation)?;
        if bytes == 0 || !bytes.is_multiple_of(IB_ALIGNMENT) {
            return Err(violation(format!(
                "its size, {bytes} bytes, is not a positive multiple of {IB_ALIGNMENT}"
            )));
        }
        let Some(words) = Memory::new(self.job, "the fetch of an IB").fetch(start, bytes) else {
            return Ok(None);
        };
        let mut rest = &words[..];
        while !rest.is_empty() {
            let offset = words.len() - rest.len();
            let place = |text| Hang::Violation(format!("{name}, dword {offset}: {text}"));
            let (opcode, packet) = packet::decode(&mut rest, self.engine.model).map_err(place)?;
            if self.job.halted() {
                return Err(Hang::Stuck(opcode));
            }
            match packet {
                Packet::Chain { address, bytes } if rest.is_empty() => {
                    return Ok(Some((address, bytes)));
                }
                packet => self.execute(opcode, packet).map_err(|hang| match hang {
                    Hang::Violation(text) => place(format!("{opcode}: {text}")),
                    stuck => stuck,
                })?,
            }
        }
        Ok(None)
    }

    /// An access that faults is dropped, and the stream goes on.
    fn execute(&mut self, opcode: &'static str, packet: Packet<'_>) -> Result<(), Hang> {
        let memory = Memory::new(self.job, opcode);
        match packet {
            Packet::Nop | Packet::WaitForWaves | Packet::CacheControl => {}
            Packet::Chain { .. } => {
                return Err(Hang::Violation("a chain must end its IB".into()));
            }
            Packet::SetRegisters { first, values } => {
                let mut pairs = (first..).zip(values);
                let written = pairs.try_for_each(|(at, value)| self.registers.write(at, *value));
                written.map_err(Hang::Violation)?;
            }
            Packet::Dispatch { grid, initiator } => {
                let dim = match grid {
                    Grid::Direct(dim) => Some(dim),
                    Grid::Indirect(address) => memory.load_array(address),
                };
                dim.map_or(Ok(()), |dim| self.dispatch(dim, initiator))?;
            }
            Packet::Write { to, stride, words } => {
                let mut pairs = (to.0..).step_by(4).zip(words);
                pairs.try_for_each(|(at, word)| {
                    let at = if stride { GpuAddress(at) } else { to };
                    memory.store(at, (*word).into(), false)
                });
            }
            Packet::Store { to, value, wide } => {
                let value = match value {
                    Value::Immediate(value) => Some(value),
                    Value::Clock => Some(self.engine.clock()),
                    Value::Memory(from) => memory.load(from, wide),
                };
                value.and_then(|value| memory.store(to, value, wide));
            }
            Packet::Wait { address, test } => {
                let mut pause = Duration::from_micros(10);
                while (memory.load(address, false)).is_some_and(|word| !test.holds(word as u32)) {
                    self.check_time(opcode)?;
                    thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(1));
                }
            }
            Packet::Dma { from, to, bytes } => {
                let data = match from {
                    Source::Fill(word) => Some(word.to_le_bytes().repeat(bytes as usize / 4)),
                    Source::Memory(from) => memory.read(from, bytes, Access::Read),
                };
                data.zip(to).and_then(|(data, to)| memory.write(to, &data));
            }
        }
        Ok(())
    }

    fn dispatch(&self, dim: [u32; 3], initiator: u32) -> Result<(), Hang> {
        let registers = self
            .registers
            .for_dispatch(self.engine.model, dim, initiator);
        let registers = registers.map_err(Hang::Violation)?;
        let result = self.engine.core.run(&Dispatch {
            observer: None,
            registers: &registers,
            apertures: APERTURES,
            memory: self.job,
            clock: &|| self.engine.clock(),
            cancel: self.job.waves_killed(),
        });
        match result {
            Ok(()) | Err(Stop::Cancelled) => {}
            Err(Stop::Violation(text)) => return Err(Hang::Violation(text)),
            Err(Stop::Fault(fault)) => self.job.fault(Fault {
                address: fault.address,
                access: fault.access,
                client: Client::Shader,
                origin: format!("{} (pc {:#x})", fault.work_item, sign_extend(fault.pc.0)),
            }),
        }
        Ok(())
    }
}
