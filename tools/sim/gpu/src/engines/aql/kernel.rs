//! Turns a dispatch packet and its kernel descriptor into the registers of a dispatch, as the
//! firmware does (AMDGPUUsage, "Kernel Descriptor" and "Initial Kernel Execution State").

use std::ops::Range;

use rescl_sim_shader::GpuAddress;

use super::descriptor::{QueueDescriptor, Scratch};
use super::packet::Launch;
use super::{Slot, split};
use crate::engines::pm4::{ADDRESS_MASK, Engine, join, only, sign_extend};

type Result<T> = std::result::Result<T, String>;

const MOST_USER_SGPRS: usize = 16;

/// In COMPUTE_PGM_RSRC1. The others that are the firmware's are PRIORITY, DEBUG_MODE, BULKY and CDBG_USER.
const PRIV: u32 = 1 << 20;
const FIRMWARES_RSRC1: u32 = PRIV | 3 << 10 | 1 << 22 | 3 << 24;
/// In COMPUTE_PGM_RSRC2.
const TRAP_PRESENT: u32 = 1 << 6;
const LDS_SIZE_SHIFT: u32 = 15;
const LDS_SIZE: u32 = 0x1ff << LDS_SIZE_SHIFT;
/// In COMPUTE_DISPATCH_INITIATOR: COMPUTE_SHADER_EN, FORCE_START_AT_000 and USE_THREAD_DIMENSIONS.
const INITIATOR: u32 = 1 | 1 << 2 | 1 << 5;
const CS_W32_EN: u32 = 1 << 15;

/// In the descriptor's properties.
const PRIVATE_SEGMENT_BUFFER: u32 = 1;
const FLAT_SCRATCH_INIT: u32 = 1 << 5;
const WAVE32: u32 = 1 << 10;

/// What a kernel that wants arguments in SGPRs starts with, for firmware that cannot load them.
const PRELOAD_PROLOGUE: u64 = 256;

const USER_DATA: [&str; MOST_USER_SGPRS] = [
    "COMPUTE_USER_DATA_0",
    "COMPUTE_USER_DATA_1",
    "COMPUTE_USER_DATA_2",
    "COMPUTE_USER_DATA_3",
    "COMPUTE_USER_DATA_4",
    "COMPUTE_USER_DATA_5",
    "COMPUTE_USER_DATA_6",
    "COMPUTE_USER_DATA_7",
    "COMPUTE_USER_DATA_8",
    "COMPUTE_USER_DATA_9",
    "COMPUTE_USER_DATA_10",
    "COMPUTE_USER_DATA_11",
    "COMPUTE_USER_DATA_12",
    "COMPUTE_USER_DATA_13",
    "COMPUTE_USER_DATA_14",
    "COMPUTE_USER_DATA_15",
];

pub struct Kernel {
    entry: u64,
    rsrc: [u32; 3],
    properties: u32,
    /// The dwords of the arguments that go into user SGPRs.
    pub preload: Range<u32>,
}

impl Kernel {
    /// `words` are the 16 of the descriptor at `address`. Reserved fields are not checked, because
    /// ROCr's own kernels have the older amd_kernel_code_t, which uses them.
    pub fn decode(engine: &Engine, address: GpuAddress, words: &[u32]) -> Result<Self> {
        let traits = engine.isa().traits();
        let [rsrc3, rsrc1, rsrc2, properties] = [11, 12, 13, 14].map(|index| words[index]);
        only("COMPUTE_PGM_RSRC1", rsrc1, !FIRMWARES_RSRC1)?;
        only("COMPUTE_PGM_RSRC2", rsrc2, !(TRAP_PRESENT | LDS_SIZE))?;
        if traits.architected_scratch {
            let unsupported = PRIVATE_SEGMENT_BUFFER | FLAT_SCRATCH_INIT;
            only("the set of user SGPRs", properties, !unsupported)?;
        }
        let (first, count) = (properties >> 23, properties >> 16 & 0x7f);
        let mut entry = address.0.wrapping_add(join(words[4], words[5])) & ADDRESS_MASK;
        if count != 0 && !traits.cdna {
            return Err(format!("{} cannot preload arguments", engine.isa()));
        } else if count != 0 {
            entry += PRELOAD_PROLOGUE;
        }
        if !entry.is_multiple_of(256) {
            return Err(format!("the entry {entry:#x} is not aligned to 256 bytes"));
        }
        Ok(Self {
            entry,
            rsrc: [rsrc1, rsrc2, rsrc3],
            properties,
            preload: first..first + count,
        })
    }

    pub fn is_wave32(&self) -> bool {
        self.properties & WAVE32 != 0
    }

    pub fn initiator(&self) -> u32 {
        INITIATOR | if self.is_wave32() { CS_W32_EN } else { 0 }
    }

    pub fn scratch_wave_bytes(&self, launch: &Launch) -> u64 {
        u64::from(launch.private_bytes).next_multiple_of(4) * if self.is_wave32() { 32 } else { 64 }
    }

    /// The values of the user SGPRs that the descriptor enables, less the preloaded arguments.
    pub fn user_sgprs(
        &self,
        engine: &Engine,
        slot: &Slot,
        launch: &Launch,
        queue: &QueueDescriptor,
    ) -> Vec<u32> {
        let mut resource = queue.scratch.resource;
        // INDEX_STRIDE is the wave size, which ROCr cannot know (FillBufRsrcWord3_Gfx10).
        if engine.model().gc.major >= 10 {
            resource[3] = resource[3] & !(3 << 21) | (3 - u32::from(self.is_wave32())) << 21;
        }
        let in_order: [&[u32]; 7] = [
            &resource,
            &split(sign_extend(slot.address.0)),
            &split(sign_extend(queue.address.0)),
            &split(launch.arguments),
            &split(slot.index),
            &split(queue.scratch.base),
            &[launch.private_bytes.wrapping_add(3) & !3],
        ];
        let enabled = (0..).zip(in_order);
        let enabled = enabled.filter(|(bit, _)| self.properties >> bit & 1 != 0);
        enabled.flat_map(|(_, values)| values).copied().collect()
    }

    pub fn registers(
        &self,
        engine: &Engine,
        launch: &Launch,
        scratch: &Scratch,
        user_sgprs: &[u32],
    ) -> Result<Vec<(&'static str, u32)>> {
        let (traits, [mut rsrc1, mut rsrc2, rsrc3]) = (engine.isa().traits(), self.rsrc);
        let (enabled, count) = (user_sgprs.len(), (rsrc2 >> 1 & 0x1f) as usize);
        if enabled > count.min(MOST_USER_SGPRS) {
            return Err(format!(
                "the kernel enables {enabled} user SGPRs, and COMPUTE_PGM_RSRC2.USER_SGPR is {count}"
            ));
        }
        let lds = launch.lds_bytes.div_ceil(traits.lds_granule);
        if lds > LDS_SIZE >> LDS_SIZE_SHIFT {
            return Err(format!("no GPU has {} bytes of LDS", launch.lds_bytes));
        }
        rsrc2 |= lds << LDS_SIZE_SHIFT;
        if engine.model().gc.major < 12 {
            rsrc2 |= TRAP_PRESENT;
        }
        if traits.cwsr_workaround {
            rsrc1 |= PRIV;
        }
        let [entry_low, entry_high] = split(self.entry >> 8);
        let mut registers = vec![
            ("COMPUTE_PGM_LO", entry_low),
            ("COMPUTE_PGM_HI", entry_high),
            ("COMPUTE_PGM_RSRC1", rsrc1),
            ("COMPUTE_PGM_RSRC2", rsrc2),
            ("COMPUTE_RESOURCE_LIMITS", 0),
            ("COMPUTE_NUM_THREAD_X", launch.group[0]),
            ("COMPUTE_NUM_THREAD_Y", launch.group[1]),
            ("COMPUTE_NUM_THREAD_Z", launch.group[2]),
            ("COMPUTE_TMPRING_SIZE", scratch.tmpring_size),
        ];
        // gfx900 lacks the register.
        if traits.accepted.rsrc3 != 0 || rsrc3 != 0 {
            registers.push(("COMPUTE_PGM_RSRC3", rsrc3));
        }
        if traits.architected_scratch {
            let [low, high] = split((last_dies_ring(engine, scratch) & ADDRESS_MASK) >> 8);
            registers.push(("COMPUTE_DISPATCH_SCRATCH_BASE_LO", low));
            registers.push(("COMPUTE_DISPATCH_SCRATCH_BASE_HI", high));
        }
        registers.extend(USER_DATA.into_iter().zip(user_sgprs.iter().copied()));
        Ok(registers)
    }
}

/// COMPUTE_TMPRING_SIZE describes one die's part of the scratch ring (ROCr's FillComputeTmpRingSize).
/// All waves use the last part here, so that a ring with room for fewer dies faults at once.
fn last_dies_ring(engine: &Engine, scratch: &Scratch) -> u64 {
    let (waves, units) = (scratch.tmpring_size & 0xfff, scratch.tmpring_size >> 12);
    let granule = engine.isa().traits().scratch_granule;
    let factors = [engine.model().xccs - 1, waves, units, granule].map(u64::from);
    scratch.base.wrapping_add(factors.iter().product())
}
