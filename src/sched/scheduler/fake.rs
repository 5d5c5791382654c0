//! An executor with a GPU that moves only when a test says so, and that records what it has run.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use opencl_sys::{CL_OUT_OF_RESOURCES, cl_int};

use super::{Action, Constraints, Executor, InBatch, Progress, Scheduler};
use crate::hw::{DeviceLost, QUEUE_DEPTH, SubmitError};
use crate::os;
use crate::sched::command::Command;
use crate::sched::event::Event;
use crate::sched::step::{Frontier, Position, Work};
use crate::sched::timeline::{SyncPoint, TimelineId};
use crate::sched::timeslice::{Gate, Protection, TimeSlicer};

/// Each slice of a fake dispatch is one work-group.
const MOST_SLICES_IN_A_BATCH: usize = 6;

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Host,
    Trailing,
    /// The parts after it are lowered when all but this many steps have ended.
    Pause(u64),
    Dispatch {
        groups: u64,
        constraints: Constraints,
    },
}

pub fn dispatch(groups: u64) -> Part {
    let constraints = Constraints::default();
    Part::Dispatch {
        groups,
        constraints,
    }
}

/// A command's number on its queue, the index of one of its parts, and a work-group of that.
pub type Piece = (u64, usize, u64);

pub struct FakeJob {
    pub number: u64,
    pub parts: Vec<Part>,
}

pub struct FakeBatch {
    /// Each with the gate in front of it.
    slices: Vec<(Piece, Option<Gate>)>,
    started: usize,
}

impl FakeBatch {
    pub fn gates(&self) -> usize {
        self.slices.iter().filter_map(|(_, gate)| *gate).count()
    }
}

#[derive(Default)]
pub struct FakeGpu {
    building: Vec<(Piece, Option<Gate>)>,
    /// All that have been submitted, and the number of the first that has not ended.
    pub batches: Vec<FakeBatch>,
    running: usize,
    unretired: usize,
    closed: [Cell<bool>; 2],
    paused_until: u64,
    pub done: Vec<Piece>,
    /// Each trailing step that has run, with how many pieces had been done by then.
    pub trailed: Vec<(Piece, usize)>,
    /// How many submissions are still to be refused for lack of memory.
    pub refusals: usize,
    pub is_lost: bool,
}

impl FakeGpu {
    /// Runs one slice, or ends a batch.
    pub fn tick(&mut self) {
        let Some(batch) = self.batches.get_mut(self.running) else {
            return;
        };
        match batch.slices.get(batch.started) {
            Some(&(piece, gate)) if gate.is_none_or(|gate| !self.closed[gate as usize].get()) => {
                self.done.push(piece);
                batch.started += 1;
            }
            _ => self.running += 1,
        }
    }

    fn run_on_host(&mut self, job: &FakeJob, part: usize) {
        match job.parts[part] {
            Part::Trailing => self.trailed.push(((job.number, part, 0), self.done.len())),
            _ => self.done.push((job.number, part, 0)),
        }
    }

    pub fn has_ended(&self, batch: usize) -> bool {
        batch < self.running
    }

    /// The commands that each batch had slices of.
    pub fn commands_by_batch(&self) -> Vec<Vec<u64>> {
        let commands = |batch: &FakeBatch| {
            let mut all = Vec::from_iter(batch.slices.iter().map(|((command, ..), _)| *command));
            all.dedup();
            all
        };
        self.batches.iter().map(commands).collect()
    }
}

impl Executor for FakeGpu {
    type Job = FakeJob;
    type Dispatch = usize;
    type HostWork = usize;
    /// The index of the next part.
    type Rest = usize;
    type Batch = usize;

    fn failure(&self) -> Option<cl_int> {
        self.is_lost.then_some(CL_OUT_OF_RESOURCES)
    }

    fn lower(
        &mut self,
        job: &FakeJob,
        rest: Option<usize>,
        frontier: Frontier,
        steps: &mut Vec<Work<usize, usize>>,
    ) -> Option<(usize, u64)> {
        assert!(frontier.ended >= std::mem::take(&mut self.paused_until) || self.is_lost);
        for (index, part) in job.parts.iter().enumerate().skip(rest.unwrap_or(0)) {
            steps.push(match *part {
                Part::Host => Work::Host(index),
                Part::Trailing => Work::Trailing(index),
                Part::Dispatch { .. } => Work::Dispatch(index),
                Part::Pause(left) => {
                    self.paused_until = (frontier.next + steps.len() as u64).saturating_sub(left);
                    return Some((index + 1, self.paused_until));
                }
            });
        }
        None
    }

    fn run_trailing<'a>(&mut self, steps: impl Iterator<Item = (&'a FakeJob, &'a usize)>) {
        if !self.is_lost {
            steps.for_each(|(job, &part)| self.run_on_host(job, part));
        }
    }

    fn constraints(&self, job: &FakeJob, &part: &usize, _: Position, _: usize) -> Constraints {
        match job.parts[part] {
            Part::Dispatch { constraints, .. } => constraints,
            _ => unreachable!("it is a dispatch"),
        }
    }

    fn begin_batch(&mut self, _: &FakeJob, ahead: Option<&usize>) -> bool {
        assert_eq!(ahead.is_some(), self.unretired > 0);
        assert!(self.unretired < QUEUE_DEPTH, "its slot is in use");
        if ahead.is_none() {
            self.closed.iter().for_each(|gate| gate.set(false));
        }
        self.building.clear();
        true
    }

    fn encode(
        &mut self,
        job: &FakeJob,
        &part: &usize,
        mut at: Position,
        _: usize,
        Protection { is_gated, slicer }: Protection<'_>,
        slices: &mut Vec<Position>,
    ) -> Option<Position> {
        let Part::Dispatch { groups, .. } = job.parts[part] else {
            unreachable!("it is a dispatch");
        };
        let sizes = slicer.map(|it| it.slice_sizes(groups, 1, at));
        let room = MOST_SLICES_IN_A_BATCH
            .checked_sub(slices.len())
            .filter(|&it| it > 0)?;
        for index in 0..sizes.map_or(room, |it| it.most_slices.min(room)) {
            let gate = match index {
                0 => is_gated.then_some(Gate::NextDispatch),
                _ => slicer.map(|_| Gate::NextSlice),
            };
            (self.building).push(((job.number, part, at.group[0]), gate));
            slices.push(at);
            at.group[0] += 1;
            if at.group[0] == groups {
                return Some(Position::before(at.step + 1));
            }
        }
        Some(at)
    }

    fn submit<'a>(
        &mut self,
        dispatches: impl Iterator<Item = InBatch<'a, Self>> + Clone,
    ) -> Result<usize, SubmitError> {
        if self.refusals > 0 {
            self.refusals -= 1;
            let (request, errno) = ("CS", Errno::ENOMEM);
            return Err(SubmitError::OutOfMemory(os::Error { request, errno }));
        }
        let is_alone = |it: InBatch<'_, Self>| {
            self.constraints(&it.command.job, it.dispatch, Position::before(0), 1)
                .runs_alone
        };
        if dispatches.clone().any(is_alone) {
            assert_eq!((dispatches.count(), self.unretired), (1, 0));
        }
        let (number, slices) = (self.batches.len(), std::mem::take(&mut self.building));
        self.batches.push(FakeBatch { slices, started: 0 });
        self.unretired += 1;
        Ok(number)
    }

    fn has_started(&self, &batch: &usize, slice: usize) -> bool {
        slice < self.batches[batch].started
    }

    fn has_gates(&self, &batch: &usize) -> bool {
        self.batches[batch].gates() > 0
    }

    fn close_gate(&self, _: &usize, gate: Gate) {
        self.closed[gate as usize].set(true);
    }

    fn retire<'a>(
        &mut self,
        batch: usize,
        _: impl Iterator<Item = InBatch<'a, Self>> + Clone,
        progress: Progress,
    ) {
        self.unretired -= 1;
        if let Progress::Ran(started) = progress {
            assert_eq!(started, self.batches[batch].started, "of batch {batch}");
        }
    }
}

/// A scheduler on a fake GPU, with the part that a worker and a runner play.
pub struct FakeQueue {
    pub scheduler: Scheduler<FakeGpu>,
    pub gpu: FakeGpu,
    pub now: Duration,
    timeline: TimelineId,
    enqueued: u64,
}

impl FakeQueue {
    pub fn new(slicer: Option<TimeSlicer>) -> Self {
        let timeline = TimelineId::unique();
        Self {
            scheduler: Scheduler::new(timeline, slicer),
            gpu: FakeGpu::default(),
            now: Duration::ZERO,
            timeline,
            enqueued: 0,
        }
    }

    /// The application does not have the event, so it is unobserved unless a test says otherwise.
    pub fn enqueue(&mut self, parts: &[Part], wait_list: Vec<Arc<Event>>) -> Arc<Event> {
        let (number, event, timeline) = (self.enqueued, Event::queued(0, false), self.timeline);
        self.enqueued += 1;
        event.set_sync_point(SyncPoint {
            timeline,
            value: self.enqueued,
        });
        let job = FakeJob {
            number,
            parts: parts.to_vec(),
        };
        let command = Command::new(job, wait_list, Some(event.clone()));
        self.scheduler.append(&mut VecDeque::from([command]));
        event
    }

    /// Polls once and does what it is told, except to wait.
    pub fn poll(&mut self) -> Action {
        let (scheduler, gpu) = (&mut self.scheduler, &mut self.gpu);
        let action = scheduler.poll(gpu, self.now, false);
        match action {
            Action::RunOnHost => {
                assert_eq!(gpu.unretired, 0, "the host overtakes the GPU");
                let (job, &part) = scheduler.host_step();
                gpu.run_on_host(job, part);
                scheduler.end_step(gpu);
            }
            Action::WaitForGpu(_) if gpu.has_ended(*scheduler.oldest_batch().unwrap()) => {
                scheduler.retire_oldest(gpu, self.now);
            }
            Action::Lost(loss) => self.stop(loss, true),
            _ => {}
        }
        for (command, status) in self.scheduler.finished.drain(..) {
            command.event.unwrap().advance(status, 0);
        }
        action
    }

    /// The hardware queue stops. Unless `is_lost`, another takes its place.
    pub fn stop(&mut self, loss: DeviceLost, is_lost: bool) {
        (self.gpu.running, self.gpu.is_lost) = (self.gpu.batches.len(), is_lost);
        self.scheduler.rewind(&mut self.gpu, loss);
    }

    /// Polls until it would have to wait.
    pub fn settle(&mut self) -> Action {
        loop {
            let oldest = self.scheduler.oldest_batch().copied();
            match self.poll() {
                Action::Continue | Action::RunOnHost | Action::Lost(_) => {}
                Action::WaitForGpu(_) if self.scheduler.oldest_batch().copied() != oldest => {}
                action => return action,
            }
        }
    }

    /// Lets the GPU run, and time pass only in sleeps, until nothing more can be done.
    pub fn drain(&mut self) -> Action {
        loop {
            match self.settle() {
                Action::WaitForGpu(_) => self.gpu.tick(),
                Action::Sleep(time) => self.now += time,
                action => return action,
            }
        }
    }
}
