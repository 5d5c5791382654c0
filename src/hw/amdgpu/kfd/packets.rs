//! What goes on a user queue's ring for a submission. On the render node the kernel writes the
//! like of it (`emit_ib_compute` and `emit_fence` in `gfx_v*.c`).

use crate::hw::{CacheControl, Family, GpuAddress, Submission};

pub const INDIRECT_BUFFER: u32 = 0xc002_3f00;
pub const INDIRECT_BUFFER_VALID: u32 = 1 << 23;
pub const RELEASE_MEM: u32 = 0xc006_4900;
pub const PADDING: u32 = 0xffff_1000;
/// CACHE_FLUSH_AND_INV_TS_EVENT.
pub const END_OF_PIPE: u32 = 0x14 | 5 << 8;
pub const GFX9_WRITE_BACK: u32 = 1 << 15 | 1 << 16 | 1 << 17 | 1 << 21;
pub const GCR_WRITE_BACK: u32 = 1 << 12 | 1 << 13 | 1 << 21 | 1 << 22;
pub const WRITE_64_BITS: u32 = 2 << 29;
pub const INTERRUPT_AFTER_WRITE: u32 = 2 << 24;

/// A divisor of the ring's size, so that no packet wraps.
pub const FRAME_DWORDS: usize = 32;

/// Where the GPU tells of a submission's end.
pub struct Signals {
    pub fence: GpuAddress,
    /// The kernel wakes an event only if its slot has been written.
    pub event_slot: GpuAddress,
    pub event_id: u32,
}

pub fn frame(
    family: &Family,
    submission: &Submission<'_>,
    number: u64,
    signals: &Signals,
) -> [u32; FRAME_DWORDS] {
    let write_back = match family.cache_control {
        CacheControl::CoherCntl => GFX9_WRITE_BACK,
        CacheControl::GcrCntl => GCR_WRITE_BACK,
    };
    let (dwords, id) = (submission.command_bytes / 4, signals.event_id);
    let parts: [&[u32]; 10] = [
        &[INDIRECT_BUFFER],
        &submission.commands.halves(),
        &[dwords | INDIRECT_BUFFER_VALID],
        &[RELEASE_MEM, END_OF_PIPE | write_back, WRITE_64_BITS],
        &signals.fence.halves(),
        &[number as u32, (number >> 32) as u32, 0],
        &[RELEASE_MEM, END_OF_PIPE],
        &[WRITE_64_BITS | INTERRUPT_AFTER_WRITE],
        &signals.event_slot.halves(),
        // The interrupt carries the data on gfx9, and the last dword since.
        &[id, 0, id],
    ];
    let mut frame = [PADDING; FRAME_DWORDS];
    for (slot, &dword) in frame.iter_mut().zip(parts.into_iter().flatten()) {
        *slot = dword;
    }
    frame
}
