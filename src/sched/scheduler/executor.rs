//! What the scheduler needs done. The driver has one executor, and the tests have another.

use std::ops::Range;
use std::time::Duration;

use opencl_sys::cl_int;

use crate::hw::{DeviceLost, SubmitError};
use crate::sched::command::Command;
use crate::sched::step::{Frontier, Position, Step, Work};
use crate::sched::timeslice::{Gate, Protection};

/// No method waits for the GPU or for another thread.
pub trait Executor: Sized + 'static {
    type Job;
    type Dispatch;
    type HostWork;
    /// What is left of a command that has been lowered only in part.
    type Rest;
    /// A batch that has been submitted.
    type Batch;

    /// The status with which every command ends, once the context has been lost.
    fn failure(&self) -> Option<cl_int>;

    /// Appends steps of a command that is ready. Commands are lowered in order. If it gives a
    /// `Rest`, it is called again with that, once as many of the queue's steps have ended as it says.
    fn lower(
        &mut self,
        job: &Self::Job,
        rest: Option<Self::Rest>,
        frontier: Frontier,
        steps: &mut Vec<Work<Self::Dispatch, Self::HostWork>>,
    ) -> Option<(Self::Rest, u64)>;

    /// Does the trailing steps of a batch that has ended. If one fails, so does the context.
    fn run_trailing<'a>(
        &mut self,
        steps: impl Iterator<Item = (&'a Self::Job, &'a Self::HostWork)>,
    );

    /// Called in place of `lower` for a command whose wait list has failed.
    fn skip(&mut self, _job: &Self::Job) {}

    /// For what `encode` would add from `from` on, to a batch that has `room` for so many more
    /// dispatches.
    fn constraints(
        &self,
        job: &Self::Job,
        dispatch: &Self::Dispatch,
        from: Position,
        room: usize,
    ) -> Constraints;

    /// Starts a batch for this job's dispatch. False if it cannot go behind `ahead`, which is in
    /// flight. With nothing ahead, it opens the gates.
    fn begin_batch(&mut self, job: &Self::Job, ahead: Option<&Self::Batch>) -> bool;

    /// Adds a dispatch from `from` on, or several of one step, and the start of each slice to
    /// `slices`. Gives the position that the batch then reaches, or `None` if it is not empty and
    /// is too full.
    fn encode(
        &mut self,
        job: &Self::Job,
        dispatch: &Self::Dispatch,
        from: Position,
        room: usize,
        protection: Protection<'_>,
        slices: &mut Vec<Position>,
    ) -> Option<Position>;

    fn submit<'a>(
        &mut self,
        dispatches: impl Iterator<Item = InBatch<'a, Self>> + Clone,
    ) -> Result<Self::Batch, SubmitError>;

    /// Whether the GPU has come to this slice. It skips all from some slice on.
    fn has_started(&self, batch: &Self::Batch, slice: usize) -> bool;

    fn has_gates(&self, batch: &Self::Batch) -> bool;

    /// The gates are the same for all batches in flight.
    fn close_gate(&self, batch: &Self::Batch, gate: Gate);

    /// The GPU has left the batch.
    fn retire<'a>(
        &mut self,
        batch: Self::Batch,
        dispatches: impl Iterator<Item = InBatch<'a, Self>> + Clone,
        progress: Progress,
    );
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Constraints {
    /// Nothing else may be in flight with it.
    pub runs_alone: bool,
    pub ends_batch: bool,
    pub may_await_host: bool,
    /// The longest that it can take, if that is known to be short.
    pub forecast: Option<Duration>,
    /// It may get a forecast, if the work before it ends first.
    pub awaits_forecast: bool,
    /// How many more dispatches than one it counts as.
    pub further_dispatches: usize,
}

/// A step for the GPU, or as much of one as a batch has.
pub struct InBatch<'a, E: Executor> {
    pub command: &'a Command<E::Job>,
    pub step: &'a Step<E::Dispatch, E::HostWork>,
    pub dispatch: &'a E::Dispatch,
    /// Indices among the batch's slices.
    pub slices: Range<usize>,
    /// The dispatches of the step that those belong to.
    pub members: Range<usize>,
    /// The last of the slices is the step's last.
    pub is_finished_here: bool,
}

/// How a batch has ended.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// This many of its slices ran, and the rest were skipped.
    Ran(usize),
    Lost(DeviceLost),
}
