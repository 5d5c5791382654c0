//! Steps that record command buffers, replay them, update them and release them.
//!
//! The model keeps each buffer's work, and applies it again at each replay.

use super::memory::{Access, Kind, Name, Place};
use super::order::{Failure, Step};
use super::sequence::Sequence;
use super::work::Work;
use crate::support::command_buffer::{CommandBuffer, MUTABLE, MutableCommand};
use crate::support::*;

pub struct Recording {
    buffer: CommandBuffer,
    pub device: usize,
    /// Its commands are ordered only by their sync points.
    is_out_of_order: bool,
    is_mutable: bool,
    commands: Vec<Recorded>,
}

struct Recorded {
    work: Work,
    handle: Option<MutableCommand>,
    point: cl_sync_point_khr,
    /// A command buffer retains the buffers of its copies and fills, but not those of its launches.
    lacks_a_buffer: bool,
}

impl Recording {
    pub fn note_release(&mut self, buffer: Handle) {
        let is_it = |place: &&Place| matches!(place.name, Name::Buffer(it) if it == buffer);
        for command in self.commands.iter_mut().filter(|it| it.handle.is_some()) {
            command.lacks_a_buffer |= command.work.places().iter().any(is_it);
        }
    }

    fn work(&self) -> impl Iterator<Item = &Work> {
        self.commands.iter().map(|command| &command.work)
    }
}

impl Sequence {
    pub fn record_command_buffer(&mut self) -> Step {
        let (index, is_mutable) = (self.order.any_queue(), self.random.u8(..4) > 0);
        let (queue, device, is_out_of_order) = self.order.describe(index);
        let flags = if is_mutable { MUTABLE } else { CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR };
        eprintln!("  record {} on queue {index}, with flags {flags}", self.recordings.len());
        let buffer =
            CommandBuffer::with_properties(queue, &[CL_COMMAND_BUFFER_FLAGS_KHR, flags, 0]);
        let (buffer, commands) = (self.order.accept(buffer)?, Vec::new());
        self.open_recording =
            Some(Recording { buffer, device, is_out_of_order, is_mutable, commands });
        for _ in 0..self.any_size(8) {
            let steps = [Self::launch, Self::launch, Self::launch, Self::copy, Self::fill];
            if self.random.choice(steps).unwrap()(self) == Err(Failure::Lost) {
                return Err(Failure::Lost);
            }
        }
        eprintln!("  finalise");
        let recording = self.open_recording.take().unwrap();
        self.order
            .accept(api::check(extension!(clFinalizeCommandBufferKHR_t(recording.buffer.0))))?;
        self.recordings.push(recording);
        Ok(())
    }

    /// Out of order, it waits for the commands that it conflicts with, and for no others.
    pub fn record(&mut self, work: Work) -> Step {
        if !work.can_be_recorded() {
            return Ok(());
        }
        let (recording, ours) = (self.open_recording.as_mut().unwrap(), work.accesses());
        let conflicts = |theirs: &Access| ours.iter().any(|it| it.conflicts_with(theirs));
        let earlier = recording.commands.iter().filter(|command| {
            recording.is_out_of_order && command.work.accesses().iter().any(conflicts)
        });
        let after: Vec<_> = earlier.map(|command| command.point).collect();
        eprintln!("    is command {}, after {after:?}", recording.commands.len());
        let (handle, point) = self.order.accept(work.record(&recording.buffer, &after))?;
        recording.commands.push(Recorded { work, handle, point, lacks_a_buffer: false });
        Ok(())
    }

    /// Replays on any queue of the buffer's device, while earlier replays may still be pending.
    pub fn replay(&mut self) -> Step {
        let Some(index) = self.random.choice(0..self.recordings.len()) else { return Ok(()) };
        let all: Vec<_> = self.recordings[index].work().cloned().collect();
        if all.iter().flat_map(Work::places).any(|place| self.is_freed(place)) {
            return self.replay_on_freed_memory(index, &all);
        }
        if self.recordings[index].commands.iter().any(|it| it.lacks_a_buffer)
            || all.iter().any(|work| self.is_kept_out_by_a_map(work))
        {
            return Ok(());
        }
        let accesses: Vec<_> = all.iter().flat_map(Work::accesses).collect();
        for access in accesses.iter().filter(|access| !access.writes) {
            self.define(access)?;
        }
        for _ in 0..self.random.choice([1, 1, 2, 5]).unwrap() {
            eprintln!("  replay {index}");
            let Recording { buffer: CommandBuffer(buffer), device, .. } = self.recordings[index];
            let queue = self.order.any_queue_on(Some(device))?;
            self.enqueue_on(queue, &accesses, false, |mut queue, it| {
                extension!(clEnqueueCommandBufferKHR_t(
                    1, &mut queue, buffer, it.count, it.list, it.result
                ))
            })?;
            all.iter().for_each(|work| work.apply(&mut self.memories));
        }
        Ok(())
    }

    fn is_freed(&self, place: &Place) -> bool {
        place.kind != Kind::Buffer && self.memories[place.memory].pointer.is_none()
    }

    /// By the same rules as when the work was chosen.
    fn is_kept_out_by_a_map(&self, work: &Work) -> bool {
        let has_buffer = work.places().iter().any(|place| place.is_buffer());
        work.accesses().iter().any(|access| match work {
            Work::Copy(_) | Work::Fill(..) if !has_buffer => self.breaks_a_map_for_reading(access),
            _ => self.is_mapped(access),
        })
    }

    /// The driver must refuse it, if it can know that the pointer is one.
    fn replay_on_freed_memory(&mut self, index: usize, all: &[Work]) -> Step {
        let known = all.iter().filter(|work| !matches!(work, Work::Launch(it) if it.is_indirect()));
        let mut places = known.flat_map(Work::places);
        let Some(freed) = places.find(|place| !place.is_buffer() && self.is_freed(place)) else {
            return Ok(());
        };
        self.order.wait_for(&self.conflicts(&[Access::to_all_of(freed.memory, true)]))?;
        eprintln!("  replay {index}, though {freed} has been freed");
        let queue = self.order.any_queue_on(Some(self.recordings[index].device))?;
        let refusal = self.recordings[index].buffer.enqueue(self.order.describe(queue).0, &[]);
        match refusal.map(drop) {
            Err(CL_INVALID_OPERATION) => Ok(()),
            Ok(()) => panic!("the replay was accepted"),
            other => self.order.accept(other),
        }
    }

    /// Replays that are pending must not see it.
    pub fn update_a_launch(&mut self) -> Step {
        let Some(index) = self.random.choice(0..self.recordings.len()) else { return Ok(()) };
        let Recording { device, is_out_of_order, is_mutable, ref commands, .. } =
            self.recordings[index];
        let launches = commands.iter().enumerate().filter_map(|(at, it)| match &it.work {
            Work::Launch(launch) if is_mutable => Some((at, it.handle.unwrap(), launch.clone())),
            _ => None,
        });
        let Some((at, handle, mut launch)) = self.random.choice(Vec::from_iter(launches)) else {
            return Ok(());
        };
        // Other memory would need other sync points.
        let keeps_its_shape = is_out_of_order || self.random.bool();
        let mut settings = Default::default();
        if !keeps_its_shape {
            settings = self.reshape(&mut launch, device)?;
        }
        launch.salt = self.random.u8(..);
        eprintln!("  update command {at} of {index} to {launch}");
        let global = if keeps_its_shape { &[][..] } else { &[launch.shape.items] };
        let updated = settings.update(&self.recordings[index].buffer, handle, launch.salt, global);
        self.order.accept(updated)?;
        let command = &mut self.recordings[index].commands[at];
        command.work = Work::Launch(launch);
        command.lacks_a_buffer &= keeps_its_shape;
        Ok(())
    }

    /// Its replays may still be pending.
    pub fn release_command_buffer(&mut self) -> Step {
        if let Some(index) = self.random.choice(0..self.recordings.len()) {
            eprintln!("  release command buffer {index}; the last takes its number");
            self.recordings.swap_remove(index);
        }
        Ok(())
    }
}
