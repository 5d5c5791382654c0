//! What goes on a user queue's ring around one submission. On the render node the kernel writes the
//! like of it (`emit_ib_compute` and `emit_fence` in `gfx_v*.c`).

use super::caches::{self, Written};
use super::packets::{Data, Packets};
use super::preamble;
use super::registers::{RELEASE_MEM_CACHE_ACTIONS, RELEASE_MEM_GCR};
use crate::cmdstream::Interrupt;
use crate::hw::{Backend, CacheControl, Family, GpuAddress, MOST_CALLS, Submission};

/// A submission this short goes on the ring itself, which saves the GPU a trip over the bus.
const MOST_INLINE_DWORDS: usize = 160;
pub const MOST_DWORDS: usize = MOST_INLINE_DWORDS + 128;
// The packet for an indirect buffer has four dwords.
const _: () = assert!(4 * (2 * MOST_CALLS + 1) <= MOST_INLINE_DWORDS);

pub struct Frame {
    /// The word for barriers, if another encoder may have left a value there.
    pub clears: Option<GpuAddress>,
    /// The last submission may still be running.
    pub follows_another: bool,
    /// The instruction cache may hold what was there before. Otherwise it is left alone, as by ROCr.
    pub has_new_code: bool,
    pub fence: GpuAddress,
    pub fence_value: u64,
    pub interrupt: Interrupt,
}

/// Builds the frames of one queue.
pub struct FrameEncoder {
    family: &'static Family,
    /// The queue is the process's own, and Linux saves its registers with it.
    has_preamble: bool,
    packets: Packets,
}

impl FrameEncoder {
    pub fn new(family: &'static Family) -> Self {
        Self {
            family,
            has_preamble: false,
            packets: Packets::default(),
        }
    }

    pub fn encode(&mut self, submission: &Submission<'_>, frame: &Frame) -> &[u32] {
        let write_back = match self.family.cache_control {
            CacheControl::CoherCntl => {
                let actions = RELEASE_MEM_CACHE_ACTIONS::default()
                    .tcl1_action_en(true)
                    .tc_action_en(true)
                    .tc_md_action_en(true)
                    .tc_wb_action_en(true);
                actions.0
            }
            CacheControl::GcrCntl => {
                let gcr = RELEASE_MEM_GCR::default().glm_wb(true).glm_inv(true);
                gcr.gl2_wb(true).seq(true).0
            }
        };
        let packets = &mut self.packets;
        packets.clear();
        if frame.follows_another {
            packets.wait_for_value(frame.fence, (frame.fence_value - 1) as u32);
        }
        if let Some(word) = frame.clears {
            packets.write_data(word, &[0; 4]);
        }
        if frame.has_new_code {
            if !std::mem::replace(&mut self.has_preamble, true) {
                preamble::emit(packets, self.family, Backend::Kfd.queue_caps());
            }
            caches::acquire(packets, self.family, Written::Code);
        }
        match (submission.packets.len(), submission.calls) {
            (..=MOST_INLINE_DWORDS, []) => packets.append(submission.packets),
            _ => (submission.buffers())
                .for_each(|(start, dwords)| packets.indirect_buffer(start, dwords as u32)),
        }
        packets.release_mem(write_back, frame.fence, Data::Qword(frame.fence_value));
        let event = frame.interrupt;
        packets.release_mem(0, event.event_slot, Data::Interrupt(event.event_id));
        assert!(packets.dwords().len() <= MOST_DWORDS);
        packets.dwords()
    }
}

/// An indirect buffer that invalidates every cache of a gfx9, for an AQL queue to call.
pub struct CodeInvalidation {
    pub buffer: [u32; 7],
    pub call: [u32; 4],
}

impl CodeInvalidation {
    pub fn at(address: GpuAddress, family: &Family) -> Self {
        let (mut buffer, mut call) = (Packets::default(), Packets::default());
        caches::acquire(&mut buffer, family, Written::Code);
        call.indirect_buffer(address, buffer.dwords().len() as u32);
        Self {
            buffer: buffer.dwords().try_into().expect("only a gfx9 has dies"),
            call: call.dwords().try_into().expect("the packet has that size"),
        }
    }
}
