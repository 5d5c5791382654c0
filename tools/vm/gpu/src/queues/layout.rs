//! What the device takes from a queue's registers, or from its descriptor, the MQD (v9_structs.h).

use std::fmt;

use rescl_sim_gpu::engines::pm4::{ADDRESS_MASK, join};
use rescl_sim_gpu::engines::ring::Ring;
use rescl_sim_shader::GpuAddress;

use crate::registers::*;

/// Where a queue is in the hardware.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot {
    /// `None` for the command processor.
    copy_engine: Option<usize>,
    /// As an interrupt names it.
    pub ring: u8,
}

impl Slot {
    pub const KERNELS_COPY_RING: u8 = 0;
    /// All user queues run at once, and claim the first slot that the kernel's rings leave free.
    pub const USERS_COPY_RING: u8 = 4;
    pub const USERS: Self = Self::compute(1, 0, 2);

    /// (gfx_v9_0_eop_irq)
    pub const fn compute(engine: u32, pipe: u32, queue: u32) -> Self {
        Self {
            copy_engine: None,
            ring: (queue << 4 | engine << 2 | pipe) as u8,
        }
    }

    pub fn copy(engine: usize, ring: u8) -> Self {
        Self {
            copy_engine: Some(engine),
            ring,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Pm4,
    Aql,
    /// With its engine.
    Sdma(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    pub kind: Kind,
    pub is_users: bool,
    pub slot: Slot,
    pub ring: Ring,
    /// In dwords.
    pub doorbell: u32,
    pub has_eop_buffer: bool,
    /// The MQD's address, if the queue was started from one.
    pub descriptor: Option<u64>,
}

/// The dwords of an MQD that are read.
pub const COMPUTE_MQD_DWORDS: u32 = compute_mqd_index(CP_HQD_AQL_CONTROL) + 1;
pub const COPY_MQD_DWORDS: u32 = 23;
/// That of sdmax_rlcx_doorbell, which the kernel leaves 0.
pub const COPY_MQD_DOORBELL: u32 = 18;

/// From `cp_mqd_base_addr_lo` on, a compute MQD has the registers in their order.
pub const fn compute_mqd_index(register: u32) -> u32 {
    register - CP_MQD_BASE_ADDR_LO + 128
}

fn pointer(low: u32, high: u32) -> GpuAddress {
    GpuAddress(join(low, high) & ADDRESS_MASK)
}

fn doorbell_in(word: u32) -> u32 {
    word >> 2 & 0x3ff_ffff
}

impl Layout {
    /// `read` gives the value of a register.
    pub fn of_compute(slot: Slot, descriptor: Option<u64>, read: impl Fn(u32) -> u32) -> Self {
        const KMD_QUEUE: u32 = 1 << 31;
        let wide = |low| pointer(read(low), read(low + 1));
        let control = read(CP_HQD_PQ_CONTROL);
        Self {
            kind: if read(CP_HQD_AQL_CONTROL) & 1 == 0 {
                Kind::Pm4
            } else {
                Kind::Aql
            },
            is_users: control & KMD_QUEUE == 0,
            slot,
            ring: Ring {
                base: wide(CP_HQD_PQ_BASE_LO).0 << 8 & ADDRESS_MASK,
                bytes: 8 << (control & 0x1f),
                read_pointer: wide(CP_HQD_PQ_RPTR_REPORT_ADDR_LO),
                write_pointer: wide(CP_HQD_PQ_WPTR_POLL_ADDR_LO),
            },
            doorbell: doorbell_in(read(CP_HQD_PQ_DOORBELL_CONTROL)),
            has_eop_buffer: wide(CP_HQD_EOP_BASE_ADDR_LO).0 != 0,
            descriptor,
        }
    }

    /// `read` gives the value of one of the engine's registers.
    pub fn of_copy_ring(engine: usize, read: impl Fn(u32) -> u32) -> Self {
        let high_first = |high| pointer(read(high + 1), read(high));
        Self {
            kind: Kind::Sdma(engine),
            is_users: false,
            slot: Slot::copy(engine, Slot::KERNELS_COPY_RING),
            ring: Ring {
                base: join(read(SDMA_GFX_RB_BASE_LO), read(SDMA_GFX_RB_BASE_LO + 1)) << 8
                    & ADDRESS_MASK,
                bytes: 4 << (read(SDMA_GFX_RB_CNTL) >> 1 & 0x1f),
                read_pointer: high_first(SDMA_GFX_RB_RPTR_ADDR_HI),
                write_pointer: high_first(SDMA_GFX_RB_WPTR_POLL_ADDR_HI),
            },
            doorbell: doorbell_in(read(SDMA_GFX_DOORBELL_OFFSET)),
            has_eop_buffer: false,
            descriptor: None,
        }
    }

    /// A v9_sdma_mqd starts with the ring's registers, and lacks the write pointer's address.
    pub fn of_copy_queue(engine: usize, descriptor: u64, mqd: &[u32], write_pointer: u64) -> Self {
        let mut layout = Self::of_copy_ring(engine, |register| match register {
            SDMA_GFX_DOORBELL_OFFSET => mqd[22],
            _ => mqd
                .get((register - SDMA_GFX_RB_CNTL) as usize)
                .copied()
                .unwrap_or(0),
        });
        layout.ring.write_pointer = GpuAddress(write_pointer & ADDRESS_MASK);
        Self {
            is_users: true,
            slot: Slot::copy(engine, Slot::USERS_COPY_RING),
            descriptor: Some(descriptor),
            ..layout
        }
    }
}

/// The kernel's rings have the names that its log uses.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ring = self.slot.ring;
        match self.slot.copy_engine {
            _ if self.is_users => write!(f, "the queue with doorbell {:#x}", self.doorbell),
            Some(engine) => write!(f, "ring sdma{engine}"),
            None => write!(f, "ring comp_{}.{}.{}", ring >> 2 & 3, ring & 3, ring >> 4),
        }
    }
}
