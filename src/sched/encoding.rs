//! What a queue has made of a section of a command buffer, and for how long that holds.
//!
//! Packets name the queue's memory, and rest on its forecasts. So a queue encodes a section when it
//! first runs it. A member that is in no piece is encoded at each replay, as any launch is.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::batch::{BatchBuilder, KERNARG_OVERREAD, most_argument_bytes};
use super::forecast::{Forecast, Forecaster, Past};
use super::job::SectionJob;
use super::piece::Piece;
use super::placing::place;
use super::timeslice::TimeSlicer;
use crate::hw::GpuAddress;
use crate::mm::{self, Allocation, DeviceIndex, DriverMemory, Heap, MemoryManager};

/// A section keeps the encodings of so many queues.
const MOST_QUEUES: usize = 8;
/// The CPU writes these arguments once, as it does code, so they share its slabs.
const ARGUMENT_MEMORY: DriverMemory = DriverMemory::Code { alignment: 256 };

/// Some members of the job's section, which the scheduler takes as one step.
pub struct SectionStep {
    pub members: Range<usize>,
    pub encoding: Option<Arc<Encoding>>,
}

pub struct Encoding {
    /// In order.
    pieces: Vec<Piece>,
    /// Their kernel arguments, and the packets of those that are called.
    memory: Vec<Arc<Allocation>>,
    builder: u64,
    scratch: Option<GpuAddress>,
    /// The forecaster's, if a piece rests on past times.
    revision: Option<u64>,
    /// The blocks that can move, by their index in the section, with whether each was in VRAM.
    places: Vec<(usize, bool)>,
    /// The members that were left out because nothing was known of their time.
    unproven: Vec<usize>,
}

/// The parts of a queue that an encoding depends on.
#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub builder: &'a BatchBuilder,
    pub forecaster: &'a Forecaster,
    pub memory: &'a MemoryManager,
    pub device: DeviceIndex,
    pub has_job_timeout: bool,
}

impl SectionStep {
    /// The piece that starts with this one of its members, and counts as at most `room` dispatches.
    /// The memory that it was encoded in comes with it.
    pub fn piece_at(
        &self,
        member: usize,
        room: usize,
        queue: Encoder<'_>,
    ) -> Option<(&Piece, &[Arc<Allocation>])> {
        let encoding = self.encoding.as_ref().filter(|it| queue.still_trusts(it))?;
        let first = self.members.start + member;
        let found = (encoding.pieces).binary_search_by_key(&first, |it| it.members.start);
        let piece = &encoding.pieces[found.ok()?];
        (piece.members.end <= self.members.end && piece.dispatches <= room)
            .then_some((piece, &encoding.memory))
    }
}

impl Encoder<'_> {
    /// `None` if memory is short, or if one submission could not list all that the section needs.
    pub fn encoding_of(self, job: SectionJob<'_>) -> Option<Arc<Encoding>> {
        let held = &job.run.section.encodings;
        let is_own = |it: &Arc<dyn Any + Send + Sync>| {
            (it.downcast_ref::<Encoding>()).is_some_and(|it| it.builder == self.builder.serial)
        };
        let earlier = held.lock().iter().find(|it| is_own(it)).cloned();
        let earlier = earlier.and_then(|it| it.downcast::<Encoding>().ok());
        let encoding = match earlier.filter(|it| self.is_current(it, job)) {
            Some(earlier) => earlier,
            None => {
                let tell = |error: &_| log::debug!("a command buffer stays unencoded: {error}");
                let made = Arc::new(self.encode(job).inspect_err(tell).ok()?);
                let mut held = held.lock();
                let oldest = (held.len() == MOST_QUEUES).then_some(0);
                let displaced = held.iter().position(is_own).or(oldest);
                let displaced = displaced.map(|index| held.remove(index));
                held.push(made.clone());
                drop(held);
                drop(displaced);
                made
            }
        };
        (job.fits(self.builder.gpu, &encoding.memory)).then_some(encoding)
    }

    fn still_trusts(self, encoding: &Encoding) -> bool {
        encoding.builder == self.builder.serial
            && (encoding.revision).is_none_or(|it| it == self.forecaster.revision)
    }

    fn is_current(self, encoding: &Encoding, job: SectionJob<'_>) -> bool {
        let blocks = &job.run.section.blocks;
        self.still_trusts(encoding)
            && encoding.scratch == job.scratch().map(|it| it.address())
            && (encoding.places.iter()).all(|&(index, was)| blocks[index].0.is_in_vram() == was)
            && (encoding.unproven.iter()).all(|&member| is_unproven(self.forecast(job, member)))
    }

    fn forecast(self, job: SectionJob<'_>, member: usize) -> Forecast {
        let (launch, blit) = job.member(member);
        self.forecaster.of(launch.dispatch, blit)
    }

    fn encode(self, job: SectionJob<'_>) -> mm::Result<Encoding> {
        let (section, family) = (&job.run.section, self.builder.gpu.chip.family);
        let members = 0..section.members.len();
        let forecasts = Vec::from_iter(members.clone().map(|it| self.forecast(job, it)));
        let dispatch_of = |member: usize| section.members[member].prepared.dispatch();
        let is_encodable = |&member: &usize| {
            !is_unproven(forecasts[member]) && dispatch_of(member).geometry.is_one_tile(family)
        };
        let encodable = Vec::from_iter(members.clone().filter(is_encodable));
        let stretches = encodable.chunk_by(|one, next| one + 1 == *next);
        let stretches = stretches.filter(|it| it.len() > 1);
        let (mut pieces, mut memory) = (Vec::new(), Vec::new());
        let bytes = stretches.clone().flatten();
        if let bytes @ 1.. = bytes.map(|&it| most_argument_bytes(dispatch_of(it))).sum() {
            let arguments = self.allocate(ARGUMENT_MEMORY, bytes + KERNARG_OVERREAD)?;
            let queue = &job.resources.commands;
            let mut builder = (self.builder.another()).for_pieces(queue, arguments.clone());
            let slicer = self.has_job_timeout.then(TimeSlicer::new);
            for stretch in stretches {
                let (mut next, end) = (stretch[0], stretch[0] + stretch.len());
                while next < end {
                    let piece =
                        builder.encode_piece(job, next, &forecasts[next..end], slicer.as_ref());
                    next = piece.members.end;
                    pieces.extend(Some(piece).filter(Piece::is_of_use));
                }
            }
            // SAFETY: nothing else knows the allocation yet.
            unsafe { arguments.write(0, &builder.arguments) };
            memory.push(arguments);
            let allocate = |size| self.allocate(DriverMemory::Commands, size);
            memory.extend(place(&mut pieces, queue, allocate)?);
        }
        let encoded = pieces.iter().map(|it| it.members.len()).sum::<usize>();
        log::debug!("encoded {encoded} of {} recorded commands", members.len());
        let rests_on_past =
            (encodable.iter()).any(|&it| !matches!(forecasts[it], Forecast::Bounded(_)));
        let blocks = section.blocks.iter().enumerate();
        Ok(Encoding {
            pieces,
            memory,
            builder: self.builder.serial,
            scratch: job.scratch().map(|it| it.address()),
            revision: rests_on_past.then_some(self.forecaster.revision),
            places: (blocks.filter(|(_, (block, _))| block.heap == Heap::Movable))
                .map(|(index, (block, _))| (index, block.is_in_vram()))
                .collect(),
            unproven: members.filter(|&it| is_unproven(forecasts[it])).collect(),
        })
    }

    fn allocate(self, role: DriverMemory, size: usize) -> mm::Result<Arc<Allocation>> {
        self.memory.allocate_for_driver(self.device, role, size)
    }
}

/// Such a launch is timed each time that it runs, until it has been short.
fn is_unproven(forecast: Forecast) -> bool {
    matches!(
        forecast,
        Forecast::Unproven(_, Past::Nothing | Past::OnTrial)
    )
}
