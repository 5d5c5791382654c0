//! The whole GPU, and what its registers and doorbells do.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use rescl_sim_config::GpuConfig;
use rescl_sim_gpu::engines::pm4::Engine;
use rescl_sim_gpu::journal::Journal;
use rescl_sim_gpu::stats::Stats;

use crate::control::Control;
use crate::interrupts::Interrupts;
use crate::memory::{Gate, Hub, Physical, Place, VMIDS};
use crate::queues::{Queues, Slot};
use crate::registers::*;

/// Where VRAM is in the kernel's own GPU address space. A video BIOS chooses it.
const VRAM_START: u64 = 0x80 << 32;

const ASIC_INIT_COMPLETE: u32 = 0x200;
const PSP_HAS_BOOTED: u32 = 1 << 31;

pub struct Gpu {
    pub config: GpuConfig,
    pub control: Control,
    pub registers: Registers,
    pub memory: Physical,
    pub gate: Gate,
    /// The command processor and the shaders use the first, and SDMA the second.
    pub hubs: [Hub; 2],
    pub interrupts: Interrupts,
    pub queues: Queues,
    pub engine: Engine,
    pub journal: Journal,
    pub stats: Stats,
    /// SH_MEM_BASES and SH_MEM_CONFIG, of which each VMID has its own.
    pub apertures: [AtomicU32; VMIDS],
    pub shader_configs: [AtomicU32; VMIDS],
}

impl Gpu {
    /// It lives as long as the process, since the queues' threads do.
    pub fn new(config: GpuConfig, control: Control) -> io::Result<&'static Self> {
        let (model, registers) = (config.model, Registers::default());
        for (register, value) in [
            (BIOS_SCRATCH_7, ASIC_INIT_COMPLETE),
            (MP0_SMN_C2PMSG_33, PSP_HAS_BOOTED),
            (RCC_DEV0_EPF0_STRAP0, model.chip_revision << 24),
            (RCC_CONFIG_MEMSIZE, config.vram_mib as u32),
            (GB_ADDR_CONFIG, model.gb_addr_config),
            // All of this model's arrays have the same CUs.
            (CC_GC_SHADER_ARRAY_CONFIG, !model.cu_mask(0, 0) << 16),
        ] {
            registers.set(register, value);
        }
        let vram_bytes = config.vram_mib << 20;
        for hub in [GFX_HUB, MM_HUB] {
            registers.set(hub + MC_VM_FB_LOCATION_BASE, (VRAM_START >> 24) as u32);
            let last = VRAM_START + vram_bytes - 1;
            registers.set(hub + MC_VM_FB_LOCATION_TOP, (last >> 24) as u32);
        }
        Ok(Box::leak(Box::new(Self {
            config,
            control,
            registers,
            memory: Physical::new(vram_bytes)?,
            gate: Gate::default(),
            hubs: [Hub::graphics(), Hub::multimedia()],
            interrupts: Interrupts::default(),
            queues: Queues::default(),
            engine: Engine::new(model),
            journal: Journal::from_environment(),
            stats: Stats::default(),
            apertures: Default::default(),
            shader_configs: Default::default(),
        })))
    }

    /// The VMID and the queue that GRBM_GFX_CNTL selects.
    fn selected(&self) -> (usize, Slot) {
        let word = self.registers.get(GRBM_GFX_CNTL);
        let slot = Slot::compute(word >> 2 & 3, word & 3, word >> 8 & 7);
        (word as usize >> 4 & 0xf, slot)
    }

    /// The word of VRAM that MM_DATA stands for. The kernel reaches past a small BAR that way.
    fn indexed_vram(&self) -> Option<&AtomicU32> {
        let [low, high] = [MM_INDEX, MM_INDEX_HI].map(|it| u64::from(self.registers.get(it)));
        self.memory
            .dword(Place::Vram(high << 31 | low & 0x7fff_fffc))
    }

    pub fn read(&self, register: u32) -> u32 {
        match register {
            MM_DATA => self
                .indexed_vram()
                .map_or(0, |it| it.load(Ordering::SeqCst)),
            // No block behind this window is modelled, and the RLC takes each command at once.
            PCIE_DATA2 | RLC_SAFE_MODE => 0,
            CP_HQD_ACTIVE => self.queues.has_one_in(self.selected().1).into(),
            SH_MEM_BASES => self.apertures[self.selected().0].load(Ordering::SeqCst),
            SH_MEM_CONFIG => self.shader_configs[self.selected().0].load(Ordering::SeqCst),
            _ => self.registers.get(register),
        }
    }

    /// For the CPU, and for the packets of the kernel's rings.
    pub fn write(&'static self, register: u32, value: u32) {
        let old = self.registers.update(register, |_| value);
        match register {
            MM_DATA => {
                _ = self
                    .indexed_vram()
                    .inspect(|it| it.store(value, Ordering::SeqCst))
            }
            // The CPU's writes never linger, so a flush is over at once.
            GPU_HDP_FLUSH_REQ => _ = self.registers.update(GPU_HDP_FLUSH_DONE, |it| it | value),
            RLC_CAPTURE_GPU_CLOCK_COUNT => {
                (self.registers).set_wide(RLC_GPU_CLOCK_COUNT_LO, self.engine.clock());
            }
            SH_MEM_BASES => self.apertures[self.selected().0].store(value, Ordering::SeqCst),
            SH_MEM_CONFIG => self.shader_configs[self.selected().0].store(value, Ordering::SeqCst),
            CP_HQD_ACTIVE if value & 1 != 0 => self.start_from_registers(self.selected().1),
            CP_HQD_DEQUEUE_REQUEST if value != 0 => self.empty_slot(self.selected().1),
            _ => self
                .hubs
                .iter()
                .for_each(|hub| hub.written(self, register, value)),
        }
        let is_ring_control = |base: &u32| register == base + SDMA_GFX_RB_CNTL;
        if let Some(engine) = SDMA.iter().position(is_ring_control) {
            match (old & 1, value & 1) {
                (0, 1) => self.start_copy_ring(engine),
                (1, 0) => self.empty_slot(Slot::copy(engine, Slot::KERNELS_COPY_RING)),
                _ => {}
            }
        }
    }

    /// `index` counts dwords.
    pub fn ring_doorbell(&self, index: u32, value: u64) {
        const ENABLE: u32 = 1 << 28;
        let is_for = |register| self.registers.get(register) == index | ENABLE;
        if is_for(IH_DOORBELL_RPTR) {
            self.registers.set(IH_RB_RPTR, value as u32);
        } else if is_for(IH_DOORBELL_RETRY_CAM) {
            self.interrupts.retries.release(value as usize);
        } else {
            self.queues.ring(index, value);
        }
    }
}
