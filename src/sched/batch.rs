//! Encodes dispatches into one submission: kernel arguments, packets and a residency list.

use std::array;
use std::sync::atomic::{AtomicU64, Ordering};

use zerocopy::IntoBytes;

use super::command_memory::{MOST_SLICES_IN_A_BATCH, PACKET_BYTES, Slot, Timestamp};
use super::forecast::{Forecast, Past};
use super::hazards::HazardTracker;
use super::job::{Job, Launch};
use super::marks::Marks;
use super::step::Position;
use super::timeslice::{Gate, MOST_SLICES, Protection, SliceSizes, TimeSlicer};
use crate::cmdstream::aql::packets::{Packet, kernel_dispatch};
use crate::cmdstream::pm4::{self, Condition, DispatchState, SmallTransfer};
use crate::cmdstream::{Encoder, Slice};
use crate::command::{Blit, Dispatch, QueueAddresses, write_descriptors, write_kernarg};
use crate::compiler::PrintfFormats;
use crate::hw::{Gpu, GpuAddress, QueueCaps, Submission};
use crate::mm::{Block, DeviceIndex, Heap, ResidencyList};

/// What LLVM takes for granted.
const KERNARG_ALIGNMENT: usize = 16;
const CACHE_LINE: usize = 64;
/// The compiler widens loads of arguments, up to 16 dwords, past the last one.
pub const KERNARG_OVERREAD: usize = 64;
/// The packets that set a dispatch up or end a batch, and those that each slice adds.
const MOST_FIXED_BYTES: usize = 1024 + SmallTransfer::MOST_WRITTEN;
const MOST_SLICE_BYTES: usize = 128;

/// What is known of a batch's launches as a whole.
#[derive(Clone, Copy, Default)]
pub struct BatchTraits {
    pub prints: bool,
    pub may_trap: bool,
    pub may_await_host: bool,
    pub has_gates: bool,
    pub is_timed: bool,
    /// It is not worth spinning for.
    pub is_long: bool,
    /// It has more than the driver's own transfers, in memory that the application cannot unmap.
    may_fault: bool,
    newest_code: Option<u64>,
    /// A launch was taken to be short because it had been.
    pub trusts_history: bool,
}

impl BatchTraits {
    /// Adds those of a piece, which neither prints nor is timed.
    pub fn join(&mut self, piece: Self) {
        self.may_trap |= piece.may_trap;
        self.may_await_host |= piece.may_await_host;
        self.has_gates |= piece.has_gates;
        self.may_fault |= piece.may_fault;
        self.newest_code = self.newest_code.max(piece.newest_code);
        self.trusts_history |= piece.trusts_history;
    }
}

pub struct BatchBuilder {
    /// No other builder of the process has had it.
    pub serial: u64,
    pub gpu: &'static Gpu,
    device: DeviceIndex,
    queue: QueueCaps,
    /// Store the times of every dispatch, and not only of those that are profiled.
    times_all: bool,
    /// Let no dispatch overlap another.
    is_serial: bool,
    pub encoder: Encoder,
    pub hazards: HazardTracker,
    pub resident: ResidencyList,
    /// `None` before the first batch.
    pub slot: Option<Slot>,
    pub arguments: Vec<u8>,
    /// The last gate between dispatches, which covers all that has been added since.
    gate: Option<Condition>,
    pub marks: Marks,
    /// Present if it builds pieces, whose marks get their addresses in each batch that has them.
    pub mark_addresses: Option<Vec<usize>>,
    pub traits: BatchTraits,
}

impl BatchBuilder {
    pub fn new(gpu: &'static Gpu, device: DeviceIndex, queue: QueueCaps, times_all: bool) -> Self {
        static BUILDERS: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: BUILDERS.fetch_add(1, Ordering::Relaxed),
            gpu,
            device,
            queue,
            times_all,
            is_serial: queue.is_user_queue && gpu.chip.family.has_small_control_stack,
            encoder: Encoder::new(gpu.chip.family, gpu.topology, queue),
            hazards: HazardTracker::default(),
            resident: ResidencyList::new(device),
            slot: None,
            arguments: Vec::new(),
            gate: None,
            marks: Marks::default(),
            mark_addresses: None,
            traits: BatchTraits::default(),
        }
    }

    /// For the same queue.
    pub fn another(&self) -> Self {
        Self::new(self.gpu, self.device, self.queue, self.times_all)
    }

    /// # Safety
    /// The slot's last batch must have ended.
    pub unsafe fn begin(&mut self, slot: Slot) {
        self.encoder.begin();
        self.hazards.clear();
        self.resident.clear();
        self.arguments.clear();
        self.marks.clear();
        (self.slot, self.gate, self.traits) = (Some(slot), None, BatchTraits::default());
    }

    pub fn times(&self, job: &Job) -> bool {
        self.times_all || job.is_profiled
    }

    pub fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("a batch has begun")
    }

    /// Whether a batch that has this many slices can take the whole launch.
    pub fn has_room_for(
        &self,
        launch: Launch<'_>,
        protection: Protection<'_>,
        slices: usize,
    ) -> bool {
        let new_slices = self.most_slices(launch, protection);
        launch.resources.commands.is(&self.slot().memory)
            && self.can_list(launch.most_added_to(Some(&self.resident)))
            && slices + new_slices <= MOST_SLICES_IN_A_BATCH
            && self.has_bytes_for(launch, new_slices)
    }

    /// Whether the residency list has room for so many more blocks, with so much system memory.
    pub fn can_list(&self, (blocks, bytes): (usize, u64)) -> bool {
        self.resident.block_count() + blocks <= self.gpu.max_resident_objects
            && self.resident.system_bytes() + bytes <= self.gpu.system_memory_bytes
    }

    pub fn most_slices(&self, launch: Launch<'_>, protection: Protection<'_>) -> usize {
        let geometry = &launch.dispatch.geometry;
        match protection.slicer.is_none() && geometry.is_one_tile(self.gpu.chip.family) {
            true => 1,
            false => geometry.group_count().min(MOST_SLICES as u64) as usize,
        }
    }

    fn has_bytes_for(&self, launch: Launch<'_>, slices: usize) -> bool {
        let arguments = most_argument_bytes(launch.dispatch) + CACHE_LINE + KERNARG_OVERREAD;
        self.arguments.len() + arguments <= self.slot().argument_room
            && size_of_val(self.encoder.dwords()) + most_packet_bytes(slices) <= PACKET_BYTES
    }

    /// Adds the launch from `from` on, and gives the position that the batch then reaches.
    pub fn add(
        &mut self,
        launch: Launch<'_>,
        blit: Option<&Blit>,
        forecast: Forecast,
        from: Position,
        protection: Protection<'_>,
        slices: &mut Vec<Position>,
    ) -> Position {
        let (dispatch, first_slice) = (launch.dispatch, slices.len());
        // A piece is timed and listed as a whole, by each batch that has it.
        let is_in_piece = self.mark_addresses.is_some();
        let is_timed = !is_in_piece && self.times(launch.job);
        let is_serial = self.is_serial || is_timed && launch.job.is_profiled;
        self.traits.is_timed |= is_timed;
        self.traits.prints |= dispatch.code.prints;
        self.traits.may_trap |= dispatch.code.may_trap;
        self.traits.may_await_host |= dispatch.may_await_host;
        self.traits.may_fault |= may_fault(dispatch);
        self.traits.newest_code = (self.traits.newest_code).max(Some(dispatch.code.module.serial));
        self.traits.trusts_history |= matches!(forecast, Forecast::Measured(_));
        if let Some(buffer) = launch.printf().filter(|_| !from.is_within_a_dispatch()) {
            // SAFETY: a launch that prints has the queue to itself.
            unsafe { buffer.write(0, &PrintfFormats::buffer_header(buffer.size() as u64)) };
        }

        let waits = match blit {
            Some(blit) => self.hazards.add_transfer(&blit.transfer, is_serial),
            None => self.hazards.add(dispatch, launch.sets, is_serial),
        };
        let small = blit.filter(|_| self.gpu.chip.family.has_small_transfers);
        let small = small.and_then(Blit::as_small);
        match small {
            _ if is_in_piece => {}
            Some(_) => launch.list_without_kernel_in(&mut self.resident),
            None => launch.list_in(&mut self.resident),
        }
        // Registers are set while earlier waves run, but for those of the scratch that they use.
        if waits && dispatch.scratch.is_some() {
            self.encoder.wait_for_dispatches();
        }
        let bound = small.is_none().then(|| {
            let tile = (dispatch.geometry).tile_at(from.group, self.gpu.chip.family);
            (tile, self.bind(launch, &tile))
        });
        if waits {
            self.encoder.wait_for_dispatches();
        }
        // After the wait, so that the gate is looked at when the GPU is ready.
        let bytes = most_packet_bytes(self.most_slices(launch, protection));
        let is_gated = self.gate_if(protection.is_gated, bytes);
        match (waits, &bound) {
            (true, Some(_)) => self.encoder.acquire_dispatch_writes(),
            (true, None) => self.pm4().acquire_later(),
            (false, _) => {}
        }
        let is_marked = match &self.encoder {
            Encoder::Pm4(_) => is_gated || forecast.at_most().is_none() || is_timed,
            // A mark takes a packet there, and the end's timestamp brings the last tile's start.
            Encoder::Aql(_) => is_timed && self.most_slices(launch, protection) > 1,
        };
        if first_slice == 0 && !is_in_piece || is_marked {
            self.mark(first_slice, waits);
        }
        if let Some((transfer, target)) = small {
            self.pm4().transfer(transfer, target);
            slices.push(from);
        }
        let reached = bound.map_or(Position::before(from.step + 1), |bound| {
            let sizes =
                (protection.slicer).map(|it| self.slice_sizes(it, dispatch, forecast, from));
            self.add_slices(launch, bound, from, sizes, slices)
        });
        if is_timed {
            let end = self.slot().new_timestamp(slices.len() - 1, Timestamp::End);
            self.encoder.timestamp_after_work(end);
        }
        if let (Forecast::Unproven(key, _), false) = (forecast, is_in_piece) {
            let is_whole = !from.is_within_a_dispatch() && !reached.is_within_a_dispatch();
            (self.marks).add_trial(key, first_slice, is_whole.then_some(slices.len()));
        }
        reached
    }

    /// There is a new gate also where the last could not cover that many more bytes.
    pub fn gate_if(&mut self, is_wanted: bool, bytes: usize) -> bool {
        let is_full = |gate: &Condition| !self.can_cover(gate, bytes);
        if !is_wanted && !self.gate.as_ref().is_some_and(is_full) {
            return false;
        }
        self.end_gate();
        let word = self.slot().memory.gate_address(Gate::NextDispatch);
        (self.gate, self.traits.has_gates) = (Some(self.pm4().only_if(word)), true);
        true
    }

    fn can_cover(&self, gate: &Condition, bytes: usize) -> bool {
        (self.encoder.pm4()).is_some_and(|it| it.can_cover(gate, bytes))
    }

    pub fn pm4(&mut self) -> &mut pm4::Encoder {
        (self.encoder.pm4_mut()).expect("only PM4 has gates and small transfers")
    }

    pub fn end_gate(&mut self) {
        if let Some(gate) = self.gate.take() {
            self.pm4().end_if(gate);
        }
    }

    pub fn mark(&mut self, slice: usize, follows_barrier: bool) {
        self.marks.add(slice, follows_barrier);
        let Some(addresses) = &mut self.mark_addresses else {
            let started = self.slot().new_timestamp(slice, Timestamp::Start);
            return self.encoder.timestamp_now(started);
        };
        self.encoder.timestamp_now(GpuAddress::default());
        addresses.extend(self.encoder.pm4().map(pm4::Encoder::last_timestamp_address));
    }

    /// A launch that has been short starts with all the work-groups that run at once anyway.
    fn slice_sizes(
        &self,
        slicer: &TimeSlicer,
        dispatch: &Dispatch,
        forecast: Forecast,
        from: Position,
    ) -> SliceSizes {
        let units = self.gpu.topology.compute_units;
        let sizes = slicer.slice_sizes(dispatch.geometry.group_count(), units, from);
        match forecast {
            Forecast::Unproven(_, Past::Short) => {
                sizes.starting_with(units * dispatch.groups_surely_in_a_unit(self.gpu.chip.family))
            }
            _ => sizes,
        }
    }

    /// There is no barrier between the slices of a tile, so the GPU runs them as it would one grid.
    /// Nearly every range is one tile. The first has been bound.
    fn add_slices(
        &mut self,
        launch: Launch<'_>,
        (mut tile, mut state): (Slice, DispatchState),
        mut at: Position,
        sizes: Option<SliceSizes>,
        slices: &mut Vec<Position>,
    ) -> Position {
        let (geometry, gpu) = (&launch.dispatch.geometry, self.gpu);
        let (is_sliced, sizes) = (sizes.is_some(), sizes.unwrap_or(SliceSizes::WHOLE));
        let (gate, mut groups) = (self.slot().memory.gate_address(Gate::NextSlice), 0u64);
        for index in 0..sizes.most_slices {
            let is_in_next_tile = !tile.contains(at.group);
            if is_in_next_tile {
                let left = sizes.most_slices - index;
                let would_cover = |gate| self.can_cover(gate, most_packet_bytes(left));
                if !self.has_bytes_for(launch, left) || !self.gate.as_ref().is_none_or(would_cover)
                {
                    break;
                }
                // Tiles are separate grids, and may well write the same memory.
                self.encoder.wait_for_dispatches();
            }
            let condition = (index > 0 && is_sliced).then(|| self.pm4().only_if(gate));
            if condition.is_some() {
                self.traits.has_gates = true;
                self.mark(slices.len(), false);
            }
            if is_in_next_tile {
                self.encoder.acquire_dispatch_writes();
                tile = geometry.tile_at(at.group, gpu.chip.family);
                state = self.bind(launch, &tile);
            }
            let left = array::from_fn(|axis| tile.end()[axis] - at.group[axis]);
            let slice = Slice::bounded(geometry.groups, at.group, sizes.after(groups), left);
            let start = array::from_fn(|axis| at.group[axis] - tile.start[axis]);
            self.encoder.dispatch(&state, &Slice { start, ..slice });
            if let Some(condition) = condition {
                self.pm4().end_if(condition);
            }
            slices.push(at);
            match slice.next(geometry.groups) {
                Some(group) => at.group = group,
                None => return Position::before(at.step + 1),
            }
            groups = groups.saturating_add(slice.size.into_iter().fold(1, u64::saturating_mul));
        }
        at
    }

    /// Writes the kernel arguments for a tile, and sets the registers.
    fn bind(&mut self, launch: Launch<'_>, tile: &Slice) -> DispatchState {
        let dispatch = launch.dispatch;
        let (info, program) = (dispatch.code.info(), dispatch.code.program());
        let grid = dispatch.geometry.grid_of(tile);
        let queue = QueueAddresses {
            printf_buffer: launch.printf().map(|it| it.address()).unwrap_or_default(),
            trap_status: self.slot().memory.trap_address(),
        };
        let (arguments, segment) =
            self.take(info.kernarg_size as usize, info.kernarg_align as usize);
        write_kernarg(dispatch, tile, &grid, queue, segment);
        if let bytes @ 1.. = dispatch.descriptor_bytes() {
            let segment = self.arguments.len() - info.kernarg_size as usize;
            let (address, _) = self.take(bytes, CACHE_LINE);
            let table = self.arguments.len() - bytes;
            let (before, table) = self.arguments.split_at_mut(table);
            write_descriptors(dispatch, &mut before[segment..], table, address);
        }
        let mut state = DispatchState {
            entry: dispatch.code.entry(),
            descriptor: dispatch.code.descriptor(),
            program,
            dimensions: dispatch.geometry.dimensions,
            grid,
            lds_bytes: dispatch.lds_bytes,
            private_bytes: dispatch.code.private_bytes(),
            scratch: launch
                .scratch()
                .map(|it| it.address())
                .zip(dispatch.scratch),
            arguments,
            dispatch_packet: GpuAddress::default(),
        };
        if program.reads_dispatch_packet() && self.encoder.pm4().is_some() {
            let (address, packet) = self.take(size_of::<Packet>(), 1);
            packet.copy_from_slice(kernel_dispatch(&state).as_bytes());
            state.dispatch_packet = address;
        }
        self.encoder.bind(&state);
        state
    }

    /// The next bytes of the slot's arguments. Small segments share a line, which one fetch brings.
    fn take(&mut self, size: usize, alignment: usize) -> (GpuAddress, &mut [u8]) {
        let in_fewest_lines = size
            .next_power_of_two()
            .clamp(KERNARG_ALIGNMENT, CACHE_LINE);
        let (base, alignment) = (
            self.slot().arguments_address(),
            alignment.max(in_fewest_lines),
        );
        let start = base.0 as usize;
        let offset = (start + self.arguments.len()).next_multiple_of(alignment) - start;
        self.arguments.resize(offset + size, 0);
        (base + offset as u64, &mut self.arguments[offset..])
    }

    /// Ends the indirect buffer, and gives its address.
    pub fn finish(&mut self) -> GpuAddress {
        self.end_gate();
        self.encoder.finish();
        let indirect = self.encoder.pm4().map_or(&[][..], pm4::Encoder::dwords);
        // SAFETY: the caller of `begin` has promised that the slot is free.
        unsafe { (self.slot()).fill(&self.arguments, indirect.as_bytes()) }
    }

    /// `commands` is what `finish` gave.
    pub fn submission(&mut self, commands: GpuAddress) -> Submission<'_> {
        Submission {
            packets: self.encoder.dwords(),
            commands,
            calls: self.encoder.calls(),
            newest_code: self.traits.newest_code,
            scratch: self.slot.as_ref().and_then(|slot| slot.memory.scratch_ring),
            may_fault: self.traits.may_fault,
            resident: self.resident.handles(),
        }
    }

    pub fn packets(&self) -> &[u32] {
        self.encoder.dwords()
    }
}

fn may_fault(dispatch: &Dispatch) -> bool {
    let is_the_kernels = |block: &Block| block.is_in_vram() || block.heap == Heap::Gtt;
    !dispatch.is_blit
        || dispatch.may_await_host
        || !(dispatch.allocations()).all(|(it, _)| is_the_kernels(it.block()))
}

/// The most that `bind` takes for the dispatch, from the start of a cache line on.
pub fn most_argument_bytes(dispatch: &Dispatch) -> usize {
    let (size, alignment) = (
        dispatch.code.info().kernarg_size,
        dispatch.code.info().kernarg_align,
    );
    let gap = (alignment as usize).saturating_sub(CACHE_LINE);
    let packet = size_of::<Packet>() * usize::from(dispatch.code.program().reads_dispatch_packet());
    gap + (size.max(1) as usize).next_multiple_of(CACHE_LINE) + dispatch.descriptor_bytes() + packet
}

pub fn most_packet_bytes(slices: usize) -> usize {
    MOST_FIXED_BYTES + slices * MOST_SLICE_BYTES
}
