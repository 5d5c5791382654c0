//! The packets of a submission: state, barriers and dispatches.

use super::caches::{self, Written};
use super::packets::{Condition, Data, Packets};
use super::registers::*;
use super::{ScratchLayout, preamble, scratch};
use crate::cmdstream::{Grid, Slice};
use crate::hw::{
    Call, Family, GpuAddress, PrivilegedWaves, QueueCaps, RegisterSet, ScratchAddressing, Topology,
};

/// A grid and a kernel, with all their memory in place.
pub struct DispatchState {
    pub entry: GpuAddress,
    pub descriptor: GpuAddress,
    pub program: Program,
    pub dimensions: u32,
    pub grid: Grid,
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

    pub fn reads_dispatch_packet(&self) -> bool {
        self.wants(Properties::DISPATCH_PTR)
    }

    pub fn wave_size(&self) -> u32 {
        if self.wants(Properties::WAVEFRONT_SIZE32) {
            32
        } else {
            64
        }
    }
}

/// What the command processor moves sooner than a kernel could start. Only a copy may be other
/// than whole, aligned dwords.
pub enum SmallTransfer<'a> {
    Write(&'a [u8]),
    Copy(GpuAddress, u32),
    Fill(u32, u32),
}

impl SmallTransfer<'_> {
    /// RADV uses a kernel from this size on.
    pub const MOST_BYTES: usize = 4096;
    /// The command processor reads packets more slowly than it copies.
    pub const MOST_WRITTEN: usize = 512;
}

/// The registers that stay the same while one kernel is launched again and again.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ProgramState {
    entry: GpuAddress,
    rsrc: [u32; 3],
    scratch_base: GpuAddress,
    scratch_ring: u32,
    limits: u32,
}

/// Builds indirect buffers, of any number of dispatches.
pub struct Encoder {
    family: &'static Family,
    topology: Topology,
    pub(super) queue: QueueCaps,
    /// The last value of the queue's word for barriers.
    pub(super) barrier: u32,
    pub(super) packets: Packets,
    pub(super) calls: Vec<Call>,
    pub(super) bound: Option<ProgramState>,
    /// COMPUTE_NUM_THREAD_X to Z, of which none is zero once they have been set.
    pub(super) threads: [u32; 3],
    /// A dispatch may have come since the last wait.
    pub(super) has_waves: bool,
    /// The next dispatch must acquire first.
    pub(super) owes_acquire: bool,
}

impl Encoder {
    pub fn new(family: &'static Family, topology: Topology, queue: QueueCaps) -> Self {
        Self {
            family,
            topology,
            queue,
            barrier: 0,
            packets: Packets::default(),
            calls: Vec::new(),
            bound: None,
            threads: [0; 3],
            has_waves: false,
            owes_acquire: false,
        }
    }

    /// Starts a buffer. Its dispatches see what the host has written: data, arguments and code.
    /// The kernel may leave any cache valid between submissions.
    pub fn begin(&mut self) {
        self.clear();
        if self.queue.is_user_queue {
            // Its frame has the preamble, and sees to new code.
            caches::acquire(&mut self.packets, self.family, Written::HostData);
        } else {
            preamble::emit(&mut self.packets, self.family, self.queue);
            caches::acquire(&mut self.packets, self.family, Written::Code);
        }
    }

    pub(super) fn clear(&mut self) {
        self.packets.clear();
        self.calls.clear();
        (self.bound, self.threads) = (None, [0; 3]);
        (self.has_waves, self.owes_acquire) = (false, false);
    }

    /// Makes later dispatches see what earlier ones wrote, once those have been waited for.
    pub fn acquire_dispatch_writes(&mut self) {
        self.owes_acquire = false;
        caches::acquire(&mut self.packets, self.family, Written::Results);
    }

    /// The same, but not before there is a dispatch. The command processor needs none of it.
    pub fn acquire_later(&mut self) {
        self.owes_acquire = true;
    }

    /// Sets all that the launch's dispatches share.
    pub fn bind(&mut self, dispatch: &DispatchState) {
        let DispatchState { program, grid, .. } = dispatch;
        let limits = self.resource_limits(grid.waves_per_group(program.wave_size()));
        let (family, packets) = (self.family, &mut self.packets);
        let has = |registers| family.registers.contains(registers);

        let has_trap_handler = self.queue.is_user_queue;
        let mut rsrc1 = COMPUTE_PGM_RSRC1(program.rsrc[0]).r#priv(match family.privileged_waves {
            PrivilegedWaves::Never => false,
            PrivilegedWaves::OnKernelRings => !self.queue.is_user_queue,
            PrivilegedWaves::Always => true,
        });
        if !has(RegisterSet::SGPR_COUNT) {
            // The field is reserved there, but LLVM 19 fills it in.
            rsrc1 = rsrc1.sgprs(0u32);
        }
        let rsrc2 = COMPUTE_PGM_RSRC2(program.rsrc[1])
            .scratch_en(dispatch.scratch.is_some())
            .trap_present(has_trap_handler && has(RegisterSet::TRAP_PRESENT))
            .lds_size(dispatch.lds_bytes.div_ceil(family.lds_granule));
        // Earlier waves may still be using the scratch buffer, so a launch with none leaves it be.
        let (scratch_base, scratch_ring) = match (dispatch.scratch, self.bound) {
            (Some((base, layout)), _) => (base, layout.register()),
            (None, Some(bound)) => (bound.scratch_base, COMPUTE_TMPRING_SIZE(bound.scratch_ring)),
            (None, None) => Default::default(),
        };
        let state = ProgramState {
            entry: dispatch.entry,
            rsrc: [rsrc1.0, rsrc2.0, program.rsrc[2]],
            scratch_base,
            scratch_ring: scratch_ring.0,
            limits: limits.0,
        };
        let addressing = family.scratch.addressing;
        if self.bound.replace(state) != Some(state) {
            packets.set_address::<COMPUTE_PGM_LO>(dispatch.entry);
            packets.set(rsrc1);
            packets.set(rsrc2);
            if has(RegisterSet::RSRC3) {
                packets.set(COMPUTE_PGM_RSRC3(program.rsrc[2]));
            }
            if has(RegisterSet::RSRC3_CDNA) {
                packets.set(COMPUTE_PGM_RSRC3_CDNA(program.rsrc[2]));
            }
            if addressing == ScratchAddressing::Register {
                packets.set_address::<COMPUTE_DISPATCH_SCRATCH_BASE_LO>(state.scratch_base);
            }
            packets.set(scratch_ring);
            packets.set(limits);
        }
        // The compiler pads the count on gfx1100, to work around a hardware fault.
        let sgprs = user_data(dispatch, addressing);
        packets.set_from::<COMPUTE_USER_DATA_0>(&sgprs[..rsrc2.user_sgprs()]);
    }

    /// Runs a box of the bound launch's work-groups, under the ids that they have in its grid.
    pub fn dispatch(&mut self, dispatch: &DispatchState, groups: &Slice) {
        let DispatchState { program, grid, .. } = dispatch;
        if self.owes_acquire {
            self.acquire_dispatch_writes();
        }
        self.has_waves = true;
        let (start, end) = (groups.start, groups.end());
        let (start, end) = (start.map(|id| id as u32), end.map(|id| id as u32));
        let (counts, remainders) = (grid.groups(), grid.remainder());
        let remainder: [u32; 3] =
            std::array::from_fn(|axis| remainders[axis] * u32::from(end[axis] == counts[axis]));
        let is_partial = remainder != [0; 3];
        let threads: [u32; 3] = std::array::from_fn(|axis| {
            let last_group = match remainder[axis] {
                0 if is_partial => grid.local[axis],
                size => size,
            };
            let threads = COMPUTE_NUM_THREAD_X::default().num_thread_full(grid.local[axis]);
            threads.num_thread_partial(last_group).0
        });
        if start != [0; 3] {
            self.packets.set_from::<COMPUTE_START_X>(&start);
        }
        if std::mem::replace(&mut self.threads, threads) != threads {
            self.packets.set_from::<COMPUTE_NUM_THREAD_X>(&threads);
        }

        let initiator = COMPUTE_DISPATCH_INITIATOR::default()
            .compute_shader_en(true)
            .force_start_at_000(start == [0; 3])
            .partial_tg_en(is_partial)
            // As radeonsi does. No driver that is known to work sets it on a user queue.
            .order_mode(self.family.launches_out_of_order && !self.queue.is_user_queue)
            .cs_w32_en(program.wave_size() == 32);
        // The packet takes ends, not counts (RADV's radv_emit_dispatch_packets).
        self.packets.dispatch_direct(end, initiator);
    }

    /// It goes through L2, and has ended when the next packet is read. The family must have it.
    pub fn transfer(&mut self, transfer: SmallTransfer<'_>, target: GpuAddress) {
        match transfer {
            SmallTransfer::Write(bytes) => self.packets.write_data(target, bytes),
            SmallTransfer::Copy(source, bytes) => self.packets.dma_copy(source, target, bytes),
            SmallTransfer::Fill(value, bytes) => self.packets.dma_fill(value, target, bytes),
        }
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
            .cu_group_count(self.family.pairs_small_groups && waves_per_group == 1)
    }

    /// Holds later packets back until earlier dispatches have ended.
    pub fn wait_for_dispatches(&mut self) {
        if std::mem::take(&mut self.has_waves) {
            self.barrier();
        }
    }

    /// The packets for that, whether there has been a dispatch or not.
    pub fn barrier(&mut self) {
        let Some(word) = self.queue.barrier_word else {
            return self.packets.cs_partial_flush();
        };
        // This is kfdtest's barrier (Dispatch::BuildIb), which it prefers because a partial flush
        // can keep a queue from being preempted.
        self.barrier = self.barrier.wrapping_add(1).max(1);
        self.packets.release_mem(0, word, Data::Dword(self.barrier));
        self.packets.wait_for_value(word, self.barrier);
    }

    /// Stores the time at which all earlier work has ended.
    pub fn timestamp_after_work(&mut self, target: GpuAddress) {
        self.packets.release_mem(0, target, Data::Clock);
    }

    /// Stores the time at which the command processor comes this far.
    pub fn timestamp_now(&mut self, target: GpuAddress) {
        self.packets.copy_clock(target);
    }

    /// What follows, up to `end_if`, runs only while the host leaves `word` other than zero.
    /// Registers that it sets are taken as set, so once the host has cleared a word, all later
    /// launches in the buffer must be skipped too.
    pub fn only_if(&mut self, word: GpuAddress) -> Condition {
        self.packets.begin_condition(word)
    }

    /// Whether the condition could skip this many more bytes of packets.
    pub fn can_cover(&self, condition: &Condition, bytes: usize) -> bool {
        bytes / 4 <= self.packets.room_in(condition)
    }

    pub fn end_if(&mut self, condition: Condition) {
        // A wait within it may be skipped.
        self.has_waves = true;
        self.packets.end_condition(condition);
    }

    pub fn dwords(&self) -> &[u32] {
        self.packets.dwords()
    }

    /// Ends the buffer, with a wait that lets the next one assume an idle GPU. On a user queue the
    /// next one's frame has that wait, where it does not delay the fence.
    pub fn finish(&mut self) {
        if !self.queue.is_user_queue {
            self.wait_for_dispatches();
            self.pad();
        }
    }

    /// Ends a buffer that has no dispatch.
    pub fn pad(&mut self) {
        self.packets.pad();
    }
}

/// The user SGPRs, in the ABI's order.
fn user_data(dispatch: &DispatchState, addressing: ScratchAddressing) -> [u32; 32] {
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
    let (mut sgprs, mut count) = ([0; 32], 0);
    for (property, values) in offered {
        if dispatch.program.wants(property) {
            sgprs[count..][..values.len()].copy_from_slice(values);
            count += values.len();
        }
    }
    sgprs
}
