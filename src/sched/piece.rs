//! Packets that are encoded once, and are part of many batches.
//!
//! A batch builder makes a piece as it would a batch, so barriers, gates and slices are the same.
//! A long piece runs where `placing` has put it, as an indirect buffer of its own. A compute queue
//! cannot call one buffer from another, so no gate of the batch could skip it. A piece that needs
//! such a gate is therefore copied into the batch, as a short one is.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::batch::{BatchBuilder, BatchTraits, most_packet_bytes};
use super::command_memory::{CommandMemory, MOST_SLICES_IN_A_BATCH, PACKET_BYTES, Timestamp};
use super::forecast::Forecast;
use super::job::SectionJob;
use super::marks::{Mark, Marks};
use super::step::Position;
use super::timeslice::{Protection, TimeSlicer};
use crate::cmdstream;
use crate::hw::{GpuAddress, MOST_CALLS, QUEUE_DEPTH};
use crate::mm::{Allocation, Reason};

/// One gate can skip this much, and the packets around it.
const MOST_BYTES: usize = 60 << 10;
/// So many dispatches take the GPU longer than the host would spin for them.
const MANY_DISPATCHES: usize = 64;

pub struct Piece {
    pub members: Range<usize>,
    /// `None` if it has gates of its own.
    pub forecast: Option<Duration>,
    /// How many dispatches a time slicer counts in it.
    pub dispatches: usize,
    pub packets: cmdstream::Piece,
    pub placement: Option<Placement>,
    /// Without gates it runs whole or not at all, so only its first and last are here.
    slices: Vec<Position>,
    marks: Marks,
    /// Where the packets have the address of each mark.
    mark_addresses: Vec<usize>,
    traits: BatchTraits,
    /// No member has more slices than a batch takes of one dispatch.
    is_whole: bool,
}

/// Where the GPU can run a piece.
pub struct Placement {
    /// For the batches of each slot.
    pub addresses: [GpuAddress; QUEUE_DEPTH],
    /// If the piece has marks, the slice of the batch at which it must start.
    pub first_slice: Option<usize>,
}

/// A piece for one batch, with the memory that it was encoded in.
#[derive(Clone, Copy)]
pub struct Inclusion<'a> {
    pub job: SectionJob<'a>,
    pub piece: &'a Piece,
    pub memory: &'a [Arc<Allocation>],
    /// There is a gate before it.
    pub is_gated: bool,
}

impl Piece {
    pub fn is_of_use(&self) -> bool {
        self.is_whole && self.members.len() > 1
    }

    pub fn has_gates(&self) -> bool {
        self.forecast.is_none()
    }

    pub fn slice_count(&self) -> usize {
        self.slices.len()
    }

    /// Each with the dword of the body at which its address starts.
    pub fn marks_in_packets(&self) -> impl Iterator<Item = (&Mark, usize)> {
        self.marks.iter().zip(self.mark_addresses.iter().copied())
    }
}

impl BatchBuilder {
    /// Makes it a builder of pieces for a queue, whose kernel arguments are to be at `arguments`.
    pub fn for_pieces(mut self, queue: &CommandMemory, arguments: Arc<Allocation>) -> Self {
        let memory = CommandMemory {
            arguments,
            ..queue.clone()
        };
        (self.slot, self.mark_addresses) = (Some(memory.slot(0)), Some(Vec::new()));
        self
    }

    /// Encodes as many members from `first` on as make one piece, which is at least one. `forecasts`
    /// has one for each that it may take. The piece has gates unless all are known to be short.
    pub fn encode_piece(
        &mut self,
        job: SectionJob<'_>,
        first: usize,
        forecasts: &[Forecast],
        slicer: Option<&TimeSlicer>,
    ) -> Piece {
        self.encoder.begin_piece();
        self.hazards.clear();
        self.traits = BatchTraits::default();
        let has_gates = forecasts.iter().any(|it| it.at_most().is_none());
        let mut unwatched = if has_gates {
            Duration::MAX
        } else {
            Duration::ZERO
        };
        let (mut slices, mut end, mut is_whole) = (Vec::new(), first, true);
        for &forecast in forecasts {
            let ((launch, blit), before) = (job.member(end), unwatched);
            let protection = Protection::of(slicer, forecast.at_most(), &mut unwatched);
            let new_slices = self.most_slices(launch, protection);
            if protection.is_gated && !has_gates
                || size_of_val(self.encoder.dwords()) + most_packet_bytes(new_slices) > MOST_BYTES
                || slices.len() + new_slices > MOST_SLICES_IN_A_BATCH
            {
                unwatched = before;
                break;
            }
            let from = Position::before(0).at_member(end - first);
            is_whole &= self
                .add(launch, blit, forecast, from, protection, &mut slices)
                .step
                > 0;
            end += 1;
        }
        self.end_gate();
        if !has_gates && slices.len() > 2 {
            slices.drain(1..slices.len() - 1);
        }
        Piece {
            members: first..end,
            forecast: (!has_gates).then_some(unwatched),
            dispatches: if has_gates { end - first } else { slices.len() },
            packets: self.encoder.end_piece(),
            placement: None,
            slices,
            marks: std::mem::take(&mut self.marks),
            mark_addresses: self.mark_addresses.replace(Vec::new()).unwrap_or_default(),
            traits: self.traits,
            is_whole,
        }
    }

    /// Where a batch of so many slices would have the GPU run the piece, if not in a copy.
    fn address_to_call(&self, it: Inclusion<'_>, slices: usize) -> Option<GpuAddress> {
        let placement = it.piece.placement.as_ref()?;
        let can_call = match placement.first_slice {
            Some(first) => first == slices,
            None => !it.is_gated && !self.traits.has_gates,
        };
        can_call.then_some(placement.addresses[self.slot().index])
    }

    /// Whether a batch that has this many slices can take it.
    pub fn has_room_for_piece(&self, it: Inclusion<'_>, slices: usize) -> bool {
        let next_batch_can_call = |placement: &Placement| match placement.first_slice {
            Some(first) => first == 0,
            None => !self.traits.has_gates,
        };
        let copied = match self.address_to_call(it, slices) {
            Some(_) if self.encoder.calls().len() == MOST_CALLS => return false,
            Some(_) => 0,
            None if it.piece.placement.as_ref().is_some_and(next_batch_can_call) => return false,
            None => it.piece.packets.copied_bytes(),
        };
        self.can_list(it.job.most_added_to(Some(&self.resident), it.memory))
            && it.job.resources.commands.is(&self.slot().memory)
            && slices + it.piece.slices.len() <= MOST_SLICES_IN_A_BATCH
            && size_of_val(self.encoder.dwords()) + copied + most_packet_bytes(0) <= PACKET_BYTES
    }

    /// Adds a piece whose first member is at `from`.
    pub fn include(&mut self, it: Inclusion<'_>, from: Position, slices: &mut Vec<Position>) {
        let (piece, first_slice, is_timed) = (it.piece, slices.len(), self.times(it.job.job));
        let (address, has_own_gates) = (self.address_to_call(it, first_slice), piece.has_gates());
        it.job.list_in(&mut self.resident);
        (it.memory.iter()).for_each(|held| self.resident.add(held.block(), Reason::Commands));

        // The buffer starts with a barrier of its own.
        let waits = self.hazards.add_unknown() && (address.is_none() || is_timed);
        if waits {
            self.encoder.wait_for_dispatches();
        }
        let is_gated = match has_own_gates {
            true => {
                self.end_gate();
                false
            }
            false => self.gate_if(
                it.is_gated,
                piece.packets.copied_bytes() + most_packet_bytes(0),
            ),
        };
        if waits {
            self.encoder.acquire_dispatch_writes();
        }
        if !has_own_gates && (first_slice == 0 || is_gated || is_timed) {
            self.mark(first_slice, waits);
        }
        let copy = self.encoder.include(&piece.packets, address);
        self.add_marks(piece, first_slice, copy);
        slices.extend(piece.slices.iter().map(|own| Position {
            step: from.step,
            member: from.member + own.member,
            group: own.group,
        }));
        if is_timed {
            let end = self.slot().new_timestamp(slices.len() - 1, Timestamp::End);
            self.encoder.timestamp_after_all_work(end);
        }
        self.traits.join(piece.traits);
        self.traits.is_timed |= is_timed;
        self.traits.is_long |= piece.members.len() >= MANY_DISPATCHES;
    }

    /// The piece starts with this slice, and its copy, if there is one, at this dword.
    fn add_marks(&mut self, piece: &Piece, first_slice: usize, copy: Option<usize>) {
        for (mark, dword) in piece.marks_in_packets() {
            let slice = first_slice + mark.slice;
            self.marks.add(slice, mark.follows_barrier);
            let started = self.slot().new_timestamp(slice, Timestamp::Start);
            if let Some(start) = copy {
                self.pm4().place_address(start + dword, started);
            }
        }
    }
}
