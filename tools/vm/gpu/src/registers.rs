//! The registers that have a model, as dword offsets in the BAR. Every other one keeps what was written.
//!
//! The numbers are those of the kernel's aldebaran_ip_offset.h and asic_reg/. A register whose name
//! ends in `_LO` has its upper half in the next one.

use std::sync::atomic::{AtomicU32, Ordering};

use rescl_sim_gpu::engines::pm4::join;

pub const BYTES: u64 = 512 << 10;

/// The bases of the blocks' segments, and of each SDMA engine.
pub const GC: [u32; 2] = [0x2000, 0xa000];
pub const NBIO: [u32; 3] = [0, 0x14, 0xd20];
pub const SDMA: [u32; 5] = [0x1260, 0x1860, 0x1e000, 0x1e400, 0x1e800];
const OSSSYS: u32 = 0x10a0;
const MMHUB: u32 = 0x1a000;
const MP0: u32 = 0x16000;

macro_rules! registers {
    ($($base:expr => $($name:ident = $offset:literal),*;)*) => {
        $($(pub const $name: u32 = $base + $offset;)*)*
    };
}

registers! {
    NBIO[0] => MM_INDEX = 0, MM_DATA = 1, MM_INDEX_HI = 6, PCIE_DATA2 = 0xf;
    NBIO[1] => BIOS_SCRATCH_0 = 0x38, BIOS_SCRATCH_7 = 0x3f;
    NBIO[2] => RCC_DEV0_EPF0_STRAP0 = 0x15, RCC_CONFIG_MEMSIZE = 0xc3;
    NBIO[2] => GPU_HDP_FLUSH_REQ = 0x106, GPU_HDP_FLUSH_DONE = 0x107;
    MP0 => MP0_SMN_C2PMSG_33 = 0x61;

    OSSSYS => IH_VMID_0_LUT = 0, IH_VMID_0_LUT_MM = 0x10;
    OSSSYS => IH_RB_CNTL = 0x80, IH_RB_BASE_LO = 0x81, IH_RB_RPTR = 0x83, IH_RB_WPTR = 0x84;
    OSSSYS => IH_RB_WPTR_ADDR_HI = 0x85, IH_RB_WPTR_ADDR_LOW = 0x86;
    OSSSYS => IH_DOORBELL_RPTR = 0x87, IH_DOORBELL_RETRY_CAM = 0x88;

    GC[0] => GRBM_GFX_CNTL = 0x22, CC_GC_SHADER_ARRAY_CONFIG = 0x26f, GB_ADDR_CONFIG = 0x63e;
    GC[0] => SH_MEM_BASES = 0x30a, SH_MEM_CONFIG = 0x30d;
    GC[0] => CP_MQD_BASE_ADDR_LO = 0x1245, CP_HQD_ACTIVE = 0x1247, CP_HQD_PQ_BASE_LO = 0x124d;
    GC[0] => CP_HQD_PQ_RPTR_REPORT_ADDR_LO = 0x1250, CP_HQD_PQ_WPTR_POLL_ADDR_LO = 0x1252;
    GC[0] => CP_HQD_PQ_DOORBELL_CONTROL = 0x1254, CP_HQD_PQ_CONTROL = 0x1256;
    GC[0] => CP_HQD_DEQUEUE_REQUEST = 0x125d, CP_HQD_EOP_BASE_ADDR_LO = 0x126a;
    GC[0] => CP_HQD_AQL_CONTROL = 0x127a;
    GC[1] => RLC_SAFE_MODE = 0x4c05, RLC_GPU_CLOCK_COUNT_LO = 0x4c24;
    GC[1] => RLC_CAPTURE_GPU_CLOCK_COUNT = 0x4c26;

    // These are from an SDMA engine's base.
    0 => SDMA_GFX_RB_CNTL = 0x80, SDMA_GFX_RB_BASE_LO = 0x81, SDMA_GFX_RB_RPTR_ADDR_HI = 0x88;
    0 => SDMA_GFX_DOORBELL_OFFSET = 0xab, SDMA_GFX_RB_WPTR_POLL_ADDR_HI = 0xb2;

    // The two hubs have the same registers. These are their bases, and what is from them.
    GC[0] => GFX_HUB = 0;
    MMHUB => MM_HUB = 0x340;
    0 => VM_L2_PROTECTION_FAULT_CNTL = 0x847, VM_L2_PROTECTION_FAULT_STATUS = 0x84b;
    0 => VM_CONTEXT0_CNTL = 0x880, VM_INVALIDATE_ENG0_REQ = 0x8a3, VM_INVALIDATE_ENG0_ACK = 0x8b5;
    0 => VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO = 0x8eb, VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO = 0x90b;
    0 => VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO = 0x92b;
    0 => MC_VM_FB_LOCATION_BASE = 0x980, MC_VM_FB_LOCATION_TOP = 0x981;
}

/// What was last written to each register. One outside the BAR reads as 0.
pub struct Registers(Box<[AtomicU32]>);

impl Default for Registers {
    fn default() -> Self {
        Self((0..BYTES / 4).map(|_| AtomicU32::new(0)).collect())
    }
}

impl Registers {
    pub fn get(&self, register: u32) -> u32 {
        (self.0.get(register as usize)).map_or(0, |it| it.load(Ordering::SeqCst))
    }

    pub fn set(&self, register: u32, value: u32) {
        self.update(register, |_| value);
    }

    /// Gives the old value.
    pub fn update(&self, register: u32, change: impl Fn(u32) -> u32) -> u32 {
        let update = |it: &AtomicU32| it.update(Ordering::SeqCst, Ordering::SeqCst, change);
        self.0.get(register as usize).map_or(0, update)
    }

    pub fn get_wide(&self, low: u32) -> u64 {
        join(self.get(low), self.get(low + 1))
    }

    pub fn set_wide(&self, low: u32, value: u64) {
        self.set(low, value as u32);
        self.set(low + 1, (value >> 32) as u32);
    }
}
