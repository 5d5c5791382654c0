//! The packets of a submission: state, barriers and dispatches.

use super::pm4::Packets;
use super::registers::*;
use super::{Grid, ScratchLayout};
use crate::hw::{Chip, GpuAddress};

/// One launch, with all its memory in place.
pub struct Dispatch<'a> {
    pub entry: GpuAddress,
    pub program: &'a Program,
    pub grid: &'a Grid,
    /// Static and dynamic together.
    pub lds_bytes: u32,
    pub private_bytes: u32,
    pub scratch: Option<(GpuAddress, ScratchLayout)>,
    pub arguments: GpuAddress,
    pub dispatch_packet: GpuAddress,
}

/// What a kernel's descriptor asks of the dispatch (AMDGPUUsage, "Kernel Descriptor").
#[derive(Clone, Copy)]
pub struct Program {
    pub rsrc: [u32; 3],
    pub properties: u16,
}

bitflags::bitflags! {
    struct Properties: u16 {
        const DISPATCH_PTR = 1 << 1;
        const QUEUE_PTR = 1 << 2;
        const KERNARG_SEGMENT_PTR = 1 << 3;
        const DISPATCH_ID = 1 << 4;
        const PRIVATE_SEGMENT_SIZE = 1 << 6;
        const WAVEFRONT_SIZE32 = 1 << 10;
    }
}

impl Program {
    fn wants(&self, property: Properties) -> bool {
        Properties::from_bits_retain(self.properties).contains(property)
    }

    pub fn wave_size(&self) -> u32 {
        if self.wants(Properties::WAVEFRONT_SIZE32) {
            32
        } else {
            64
        }
    }
}

/// Builds one indirect buffer, of any number of dispatches.
pub struct Encoder {
    chip: &'static Chip,
    packets: Packets,
}

impl Encoder {
    /// Other processes use the same hardware queue between submissions, so each sets all the
    /// state it depends on. The values are Mesa's.
    pub fn new(chip: &'static Chip) -> Self {
        let every_unit = u32::MAX;
        let mut packets = Packets::default();
        packets.set_from::<COMPUTE_STATIC_THREAD_MGMT_SE0>(&[every_unit; 2]);
        packets.set_from::<COMPUTE_STATIC_THREAD_MGMT_SE2>(&[every_unit; 2]);
        packets.set_from::<COMPUTE_STATIC_THREAD_MGMT_SE4>(&[every_unit; 4]);
        packets.set(COMPUTE_PERFCOUNT_ENABLE(0));
        packets.set(COMPUTE_THREAD_TRACE_ENABLE(0));
        packets.set_from::<COMPUTE_USER_ACCUM_0>(&[0; 4]);
        packets.set(COMPUTE_DISPATCH_TUNNEL(0));
        packets.set(COMPUTE_DISPATCH_INTERLEAVE::default().interleave(256u32));
        packets.set_from::<COMPUTE_START_X>(&[0; 3]);
        packets.set_from::<COMPUTE_RESTART_X>(&[0; 3]);
        Self { chip, packets }
    }

    /// Makes later dispatches see what the host has written: data, arguments and code. The
    /// kernel leaves every cache valid between submissions.
    pub fn acquire_host_writes(&mut self) {
        let caches = GCR_CNTL::default()
            .gli_inv(true)
            .glk_inv(true)
            .glv_inv(true)
            .gl1_inv(true)
            .glm_inv(true)
            .glm_wb(true)
            .gl2_inv(true)
            .gl2_wb(true);
        self.packets.acquire_mem(caches);
    }

    pub fn dispatch(&mut self, dispatch: &Dispatch<'_>) {
        let Dispatch { program, grid, .. } = dispatch;
        let packets = &mut self.packets;

        let rsrc2 = COMPUTE_PGM_RSRC2(program.rsrc[1])
            .scratch_en(dispatch.scratch.is_some())
            .lds_size(dispatch.lds_bytes.div_ceil(self.chip.lds_granule));
        packets.set_address::<COMPUTE_PGM_LO>(dispatch.entry);
        packets.set(COMPUTE_PGM_RSRC1(program.rsrc[0]));
        packets.set(rsrc2);
        packets.set(COMPUTE_PGM_RSRC3(program.rsrc[2]));
        packets.set_from::<COMPUTE_USER_DATA_0>(&user_data(dispatch, rsrc2.user_sgprs()));

        let (base, layout) = dispatch.scratch.unzip();
        packets.set_address::<COMPUTE_DISPATCH_SCRATCH_BASE_LO>(base.unwrap_or_default());
        packets.set(layout.map(|layout| layout.register()).unwrap_or_default());

        // Groups of four waves spread evenly over the SIMDs.
        let waves = grid.waves_per_group(program.wave_size());
        packets.set(COMPUTE_RESOURCE_LIMITS::default().simd_dest_cntl(waves.is_multiple_of(4)));

        let remainder = grid.remainder();
        let is_partial = remainder != [0; 3];
        let threads: [u32; 3] = std::array::from_fn(|axis| {
            let last_group = match remainder[axis] {
                0 if is_partial => grid.local[axis],
                size => size,
            };
            let threads = COMPUTE_NUM_THREAD_X::default().num_thread_full(grid.local[axis]);
            threads.num_thread_partial(last_group).0
        });
        packets.set_from::<COMPUTE_NUM_THREAD_X>(&threads);

        let initiator = COMPUTE_DISPATCH_INITIATOR::default()
            .compute_shader_en(true)
            .force_start_at_000(true)
            .partial_tg_en(is_partial)
            .cs_w32_en(program.wave_size() == 32);
        packets.dispatch_direct(grid.groups(), initiator);
    }

    /// Holds later packets back until earlier dispatches have ended.
    pub fn wait_for_dispatches(&mut self) {
        self.packets.cs_partial_flush();
    }

    /// Stores the time at which all earlier work has ended.
    pub fn timestamp(&mut self, target: GpuAddress) {
        self.packets.release_clock(target);
    }

    pub fn finish(self) -> Vec<u8> {
        self.packets.into_indirect_buffer()
    }
}

/// The user SGPRs, in the ABI's order.
fn user_data(dispatch: &Dispatch<'_>, count: usize) -> Vec<u32> {
    let offered: [(Properties, &[u32]); 5] = [
        (Properties::DISPATCH_PTR, &dispatch.dispatch_packet.halves()),
        // There is no HSA queue. Code object v5 asks for it out of caution, and never reads it.
        (Properties::QUEUE_PTR, &[0, 0]),
        (
            Properties::KERNARG_SEGMENT_PTR,
            &dispatch.arguments.halves(),
        ),
        (Properties::DISPATCH_ID, &[0, 0]),
        (Properties::PRIVATE_SEGMENT_SIZE, &[dispatch.private_bytes]),
    ];
    let mut sgprs = Vec::with_capacity(count);
    for (property, values) in offered {
        if dispatch.program.wants(property) {
            sgprs.extend_from_slice(values);
        }
    }
    // The compiler pads the count on gfx1100, to work around a hardware fault.
    sgprs.resize(count, 0);
    sgprs
}
