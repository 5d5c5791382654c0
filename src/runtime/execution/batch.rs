//! Encodes launches into one submission.
//!
//! The kernel ends a job that runs too long, and nothing tells beforehand how long a launch takes.
//! So each dispatch runs only if the host has not yet taken away its leave, and marks that it has;
//! what a batch skips goes into the next. A large grid is several dispatches, for the same reason.

use std::sync::Arc;

use super::command_memory::{CommandMemory, Leave, MOST_MARKS, Mark};
use super::conflicts::Conflicts;
use super::pace::Pace;
use crate::cmdstream::{Dispatch, Encoder, Part};
use crate::compiler::PrintfFormats;
use crate::hw::{Backend, Gpu, GpuAddress, Submission};
use crate::mm::{Members, ResidencyList};
use crate::runtime::kernarg::dispatch_packet;
use crate::runtime::launch::Launch;

const ARGUMENT_ALIGNMENT: usize = 64;
/// The compiler widens loads of arguments, up to 16 dwords, past the last one.
const ARGUMENT_OVERREAD: usize = 64;
/// The most dispatches of one launch in a batch, and the packets that they can need.
const MOST_PARTS: usize = 256;
const MOST_PACKET_BYTES: usize = 1024 + MOST_PARTS * 128;
/// A grid's parts double in size until there would be this many of them.
const EVEN_PARTS: u64 = 32;
/// But smaller parts than this many groups for each compute unit would only keep the GPU waiting.
const GROUPS_PER_UNIT: u64 = 16;

/// A place in a lane's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub step: u64,
    /// The first work-group that is still to run, if the step is a launch.
    pub group: [u64; 3],
}

impl Position {
    pub fn before(step: u64) -> Self {
        let group = [0; 3];
        Self { step, group }
    }
}

pub struct Batch {
    gpu: &'static Gpu,
    device: usize,
    cuts_grids: bool,
    /// Launches get end marks.
    is_timed: bool,
    /// No launch overlaps another, so that its times are its own.
    is_serial: bool,
    encoder: Encoder,
    conflicts: Conflicts,
    pub resident: ResidencyList,
    /// The addresses of the sets that were listed last.
    listed_sets: [usize; 2],
    /// Where each dispatch starts.
    pub dispatches: Vec<Position>,
    launches: usize,
    pub pace: Pace,
    area: usize,
    argument_bytes: usize,
    /// Another batch is in flight, and may yet be cut short.
    follows_another: bool,
}

impl Batch {
    pub fn new(
        (gpu, device): (&'static Gpu, usize),
        backend: Backend,
        profiles: bool,
        traces: bool,
    ) -> Self {
        Self {
            gpu,
            device,
            cuts_grids: backend.has_job_timeout(),
            is_timed: profiles || traces,
            is_serial: profiles,
            encoder: Encoder::new(gpu.chip.family, gpu.topology, backend),
            conflicts: Conflicts::default(),
            resident: ResidencyList::default(),
            listed_sets: [0; 2],
            dispatches: Vec::new(),
            launches: 0,
            pace: Pace::UNLIMITED,
            area: 0,
            argument_bytes: 0,
            follows_another: false,
        }
    }

    pub fn begin(&mut self, memory: &CommandMemory, area: usize, follows_another: bool) {
        self.encoder.begin(memory.barrier_address());
        self.conflicts.clear();
        self.resident.clear();
        self.dispatches.clear();
        (self.listed_sets, self.argument_bytes, self.launches) = ([0; 2], 0, 0);
        (self.area, self.follows_another) = (area, follows_another);
    }

    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    /// True for any launch if the batch is empty.
    pub fn has_room_for(&self, launch: &Launch, memory: &CommandMemory) -> bool {
        let (_, room) = memory.room(self.area);
        let used = self.argument_bytes + size_of_val(self.encoder.dwords());
        let (mut entries, mut bytes) = launch.most_resident();
        for (set, _) in launch.sets().filter(|(set, _)| self.lists(set)) {
            (entries, bytes) = (entries - set.blocks.len(), bytes - set.system_bytes);
        }
        let is_listable = self.resident.handles().len() + entries <= self.gpu.max_resident_objects
            && self.resident.system_bytes() + bytes <= self.gpu.system_memory_bytes;
        self.dispatches.is_empty()
            || is_listable
                && self.launches < self.pace.launches
                && used + launch.storage.arguments.bytes().len() + MOST_PACKET_BYTES <= room
                && self.dispatches.len() + MOST_PARTS <= MOST_MARKS
    }

    fn lists(&self, set: &Arc<Members>) -> bool {
        self.listed_sets.contains(&Arc::as_ptr(set).addr())
    }

    /// Adds the launch from `at` on, and gives the position that the batch then reaches.
    pub fn add(&mut self, launch: &Launch, memory: &CommandMemory, at: Position) -> Position {
        self.launches += 1;
        for (allocation, reason) in launch.allocations() {
            self.resident.add(allocation.block(), self.device, reason);
        }
        for (slot, (set, reason)) in launch.sets().enumerate() {
            if !self.lists(set) {
                self.listed_sets[slot] = Arc::as_ptr(set).addr();
                (set.blocks.iter()).for_each(|block| self.resident.add(block, self.device, reason));
            }
        }
        let program = launch.code.program();
        let arguments = self.write(memory, launch.storage.arguments.bytes());
        let (grid, private_bytes) = (&launch.grid, launch.code.private_bytes());
        let dispatch = Dispatch {
            entry: launch.code.entry(),
            program: &program,
            grid,
            lds_bytes: launch.lds_bytes,
            private_bytes,
            scratch: (launch.scratch.as_ref())
                .map(|(scratch, layout)| (scratch.address(), *layout)),
            arguments,
            dispatch_packet: match program.reads_dispatch_packet() {
                true => {
                    let packet = dispatch_packet(grid, private_bytes, launch.lds_bytes, arguments);
                    self.write(memory, &packet)
                }
                false => Default::default(),
            },
        };
        if let (Some(buffer), [0, 0, 0]) = (&launch.printf, at.group) {
            // SAFETY: a launch that prints has the queue to itself.
            unsafe { buffer.write(0, &PrintfFormats::buffer_header(buffer.size() as u64)) };
        }

        // The wait comes first, so that the leave is looked at when the GPU is ready.
        let waits = self.conflicts.admit(launch, self.is_serial);
        if waits {
            self.encoder.wait_for_dispatches();
        }
        let may_be_skipped = self.follows_another || !self.dispatches.is_empty();
        let leave = memory.leave_address(Leave::NextLaunch);
        let condition = may_be_skipped.then(|| self.encoder.only_if(leave));
        if waits {
            self.encoder.acquire_dispatch_writes();
        }
        self.encoder.bind(&dispatch);
        let reached = self.dispatch_parts(&dispatch, memory, at);
        if self.is_timed {
            let end = memory.new_mark(self.area, self.dispatches.len() - 1, Mark::End);
            self.encoder.timestamp(end);
        }
        if let Some(condition) = condition {
            self.encoder.end_if(condition);
        }
        reached
    }

    /// The first part has a group for each compute unit, since fewer would end no sooner. Each is
    /// at most as large as all before it together, so a job that is cut short has run for about
    /// twice as long as it took the host to do so. No barrier parts them: to the GPU they are one
    /// grid.
    fn dispatch_parts(
        &mut self,
        dispatch: &Dispatch<'_>,
        memory: &CommandMemory,
        mut at: Position,
    ) -> Position {
        let whole = dispatch.grid.groups().map(u64::from);
        let units = u64::from(self.gpu.topology.compute_units);
        let total = whole.into_iter().fold(1, u64::saturating_mul);
        let largest = (total / EVEN_PARTS).max(units * GROUPS_PER_UNIT);
        let mut so_far = 0;
        let most_parts = match at.group {
            [0, 0, 0] => MOST_PARTS,
            _ => MOST_PARTS.min(self.pace.parts),
        };
        for index in 0..most_parts {
            let part = match self.cuts_grids {
                true => Part::of(whole, at.group, so_far.clamp(units, largest)),
                false => Part {
                    start: [0; 3],
                    size: whole,
                },
            };
            let leave = memory.leave_address(Leave::NextPart);
            let condition = (index > 0).then(|| self.encoder.only_if(leave));
            (self.encoder).mark(memory.new_mark(self.area, self.dispatches.len(), Mark::Start));
            self.encoder.dispatch(dispatch, &part);
            if let Some(condition) = condition {
                self.encoder.end_if(condition);
            }
            self.dispatches.push(at);
            match part.next(whole) {
                Some(group) => at.group = group,
                None => return Position::before(at.step + 1),
            }
            so_far = so_far.saturating_add(part.size.iter().product());
        }
        at
    }

    fn write(&mut self, memory: &CommandMemory, bytes: &[u8]) -> GpuAddress {
        let offset = memory.room(self.area).0 + self.argument_bytes;
        // SAFETY: the area's last batch has ended.
        unsafe { memory.0.write(offset, bytes) };
        self.argument_bytes += bytes.len().next_multiple_of(ARGUMENT_ALIGNMENT);
        memory.0.address() + offset as u64
    }

    /// Gives the address of the indirect buffer.
    pub fn finish(&mut self, memory: &CommandMemory) -> GpuAddress {
        self.encoder.finish();
        let (start, room) = memory.room(self.area);
        let offset = self.argument_bytes + ARGUMENT_OVERREAD;
        let packets: &[u8] = object::bytes_of_slice(self.encoder.dwords());
        assert!(offset + packets.len() <= room);
        // SAFETY: the area's last batch has ended.
        unsafe { memory.0.write(start + offset, packets) };
        memory.0.address() + (start + offset) as u64
    }

    pub fn submission(&self, commands: GpuAddress) -> Submission<'_> {
        Submission {
            commands,
            command_bytes: size_of_val(self.packets()) as u32,
            resident: self.resident.handles(),
        }
    }

    pub fn packets(&self) -> &[u32] {
        self.encoder.dwords()
    }
}
