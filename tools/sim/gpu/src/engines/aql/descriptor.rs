//! What the packet processor reads of a queue's descriptor (amd_queue_t in amd_hsa_queue.h). The
//! runtime keeps it around the queue's read pointer, and describes the queue's scratch ring in it.

use rescl_sim_shader::{Access, GpuAddress};

use crate::engines::pm4::{ADDRESS_MASK, Memory, Submission, join};

/// Where `read_dispatch_id_field_base_byte_offset` is, from the read pointer.
const OWN_OFFSET: u64 = 8;
/// Up to the end of `queue_inactive_signal`.
const DWORDS: u32 = 50;

/// In `caps`.
const SW_ASYNC_RECLAIM: u32 = 1 << 1;
/// In `queue_properties`.
const ENABLE_PROFILING: u32 = 1 << 3;
const USE_SCRATCH_ONCE: u32 = 1 << 4;

pub struct QueueDescriptor {
    pub address: GpuAddress,
    /// Whether the runtime expects to take scratch back while the queue runs.
    pub reclaims_asynchronously: bool,
    pub profiles: bool,
    pub scratch: Scratch,
    /// Whether that goes back to the runtime after one dispatch.
    pub uses_scratch_once: bool,
    /// The handle of the signal through which the packet processor asks the runtime for scratch.
    pub inactive_signal: u64,
}

#[derive(Clone, Copy)]
pub struct Scratch {
    pub tmpring_size: u32,
    /// A buffer descriptor.
    pub resource: [u32; 4],
    pub base: u64,
    pub wave_bytes: u64,
}

impl QueueDescriptor {
    /// `None` after a fault.
    pub fn read(queue: &impl Submission, read_pointer: GpuAddress) -> Option<Self> {
        let memory = Memory::new(queue, "the fetch of the queue's descriptor");
        let offset = memory.load(GpuAddress(read_pointer.0 + OWN_OFFSET), false)?;
        let address = GpuAddress(read_pointer.0.wrapping_sub(offset) & ADDRESS_MASK);
        let words = memory.words(address, DWORDS, Access::Read)?;
        let at = |byte: usize| words[byte / 4];
        Some(Self {
            address,
            reclaims_asynchronously: at(40) & SW_ASYNC_RECLAIM != 0,
            profiles: at(180) & ENABLE_PROFILING != 0,
            scratch: Scratch {
                tmpring_size: at(140),
                resource: [144, 148, 152, 156].map(at),
                base: join(at(160), at(164)),
                // It is given for a lane of a wave64, whatever the wave size (InitScratchSRD).
                wave_bytes: u64::from(at(176)) * 64,
            },
            uses_scratch_once: at(180) & USE_SCRATCH_ONCE != 0,
            inactive_signal: join(at(192), at(196)),
        })
    }
}
