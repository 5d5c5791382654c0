//! The packets of a submission: state, barriers and dispatches.

use super::pm4::Packets;
use super::registers::*;
use super::{Grid, ScratchLayout, preamble, scratch};
use crate::hw::{CacheControl, Family, GpuAddress, RegisterSet, ScratchAddressing, Topology};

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
        const PRIVATE_SEGMENT_BUFFER = 1 << 0;
        const DISPATCH_PTR = 1 << 1;
        const QUEUE_PTR = 1 << 2;
        const KERNARG_SEGMENT_PTR = 1 << 3;
        const DISPATCH_ID = 1 << 4;
        const FLAT_SCRATCH_INIT = 1 << 5;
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
    family: &'static Family,
    topology: Topology,
    packets: Packets,
}

impl Encoder {
    pub fn new(family: &'static Family, topology: Topology) -> Self {
        let mut packets = Packets::default();
        preamble::emit(&mut packets, family);
        Self {
            family,
            topology,
            packets,
        }
    }

    /// Makes later dispatches see what the host has written: data, arguments and code. The
    /// kernel may leave any cache valid between submissions. The bits are those of its own
    /// `emit_mem_sync`.
    pub fn acquire_host_writes(&mut self) {
        let (coher, gcr) = (CP_COHER_CNTL::default(), GCR_CNTL::default());
        match self.family.cache_control {
            CacheControl::CoherCntl => {
                let caches = coher
                    .sh_icache_action_ena(true)
                    .sh_kcache_action_ena(true)
                    .tcl1_action_ena(true)
                    .tc_action_ena(true)
                    .tc_wb_action_ena(true);
                self.packets.acquire_mem(caches, None);
            }
            CacheControl::GcrCntl => {
                let caches = gcr
                    .gli_inv(true)
                    .glk_inv(true)
                    .glv_inv(true)
                    .gl1_inv(true)
                    .glm_inv(true)
                    .glm_wb(true)
                    .gl2_inv(true)
                    .gl2_wb(true);
                self.packets.acquire_mem(coher, Some(caches));
            }
        }
    }

    pub fn dispatch(&mut self, dispatch: &Dispatch<'_>) {
        let Dispatch { program, grid, .. } = dispatch;
        let limits = self.resource_limits(grid.waves_per_group(program.wave_size()));
        let (family, packets) = (self.family, &mut self.packets);
        let has = |registers| family.registers.contains(registers);

        let mut rsrc1 = COMPUTE_PGM_RSRC1(program.rsrc[0]);
        if !has(RegisterSet::SGPR_COUNT) {
            // The field is reserved there, but LLVM 19 fills it in.
            rsrc1 = rsrc1.sgprs(0u32);
        }
        let rsrc2 = COMPUTE_PGM_RSRC2(program.rsrc[1])
            .scratch_en(dispatch.scratch.is_some())
            .lds_size(dispatch.lds_bytes.div_ceil(family.lds_granule));
        packets.set_address::<COMPUTE_PGM_LO>(dispatch.entry);
        packets.set(rsrc1);
        packets.set(rsrc2);
        if has(RegisterSet::RSRC3) {
            packets.set(COMPUTE_PGM_RSRC3(program.rsrc[2]));
        }
        if has(RegisterSet::RSRC3_CDNA) {
            packets.set(COMPUTE_PGM_RSRC3_CDNA(program.rsrc[2]));
        }
        let addressing = family.scratch.addressing;
        let sgprs = user_data(dispatch, addressing, rsrc2.user_sgprs());
        packets.set_from::<COMPUTE_USER_DATA_0>(&sgprs);

        let (base, layout) = dispatch.scratch.unzip();
        if addressing == ScratchAddressing::Register {
            packets.set_address::<COMPUTE_DISPATCH_SCRATCH_BASE_LO>(base.unwrap_or_default());
        }
        packets.set(layout.map(|layout| layout.register()).unwrap_or_default());
        packets.set(limits);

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

    /// No limit, and an even spread over the SIMDs (Mesa's ac_get_compute_resource_limits).
    fn resource_limits(&self, waves_per_group: u32) -> COMPUTE_RESOURCE_LIMITS {
        let Topology {
            shader_engines,
            arrays_per_engine,
            compute_units,
        } = self.topology;
        let units_per_array = compute_units.div_ceil(shader_engines * arrays_per_engine);
        let is_uneven = !(compute_units / shader_engines).is_multiple_of(4);
        COMPUTE_RESOURCE_LIMITS::default()
            .waves_per_sh(self.family.explicit_waves_per_cu.unwrap_or(0) * units_per_array)
            .simd_dest_cntl(waves_per_group.is_multiple_of(4))
            .force_simd_dist(is_uneven && waves_per_group == 1)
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
fn user_data(dispatch: &Dispatch<'_>, addressing: ScratchAddressing, count: usize) -> Vec<u32> {
    let scratch_base = dispatch.scratch.map(|(base, _)| base).unwrap_or_default();
    let descriptor = scratch::descriptor(scratch_base, addressing, dispatch.program.wave_size());
    let offered: [(Properties, &[u32]); 7] = [
        (Properties::PRIVATE_SEGMENT_BUFFER, &descriptor),
        (Properties::DISPATCH_PTR, &dispatch.dispatch_packet.halves()),
        // There is no HSA queue. Code object v5 asks for it out of caution, and never reads it.
        (Properties::QUEUE_PTR, &[0, 0]),
        (
            Properties::KERNARG_SEGMENT_PTR,
            &dispatch.arguments.halves(),
        ),
        (Properties::DISPATCH_ID, &[0, 0]),
        (Properties::FLAT_SCRATCH_INIT, &scratch_base.halves()),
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
