//! A queue's unfinished commands, and the steps that they have been lowered to.

use std::collections::VecDeque;
use std::sync::Arc;

use opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;

use super::executor::{Executor, InBatch};
use crate::sched::command::{Command, Readiness};
use crate::sched::event::Event;
use crate::sched::step::{Frontier, Position, Step, Work};
use crate::sched::timeline::TimelineId;

/// Why there is no next step.
pub enum Stall {
    Empty,
    Blocked(Arc<Event>),
    /// Steps that are under way must end first.
    Paused,
}

/// The last command that has been lowered, if that was only in part.
struct Unfinished<R> {
    rest: R,
    until: u64,
    has_steps: bool,
}

/// The commands that have not finished, and the steps of those that have been lowered.
pub struct Backlog<E: Executor> {
    pub commands: VecDeque<Command<E::Job>>,
    pub steps: VecDeque<Step<E::Dispatch, E::HostWork>>,
    /// The numbers of the first of each.
    pub first_command: u64,
    pub first_step: u64,
    /// The number of the first command that lacks some of its steps.
    pub unlowered: u64,
    unfinished: Option<Unfinished<E::Rest>>,
}

type StepOf<E> = Step<<E as Executor>::Dispatch, <E as Executor>::HostWork>;

impl<E: Executor> Backlog<E> {
    pub fn new() -> Self {
        Self {
            commands: VecDeque::new(),
            steps: VecDeque::new(),
            first_command: 0,
            first_step: 0,
            unlowered: 0,
            unfinished: None,
        }
    }

    /// The command that has been lowered in part gets no more steps.
    pub fn drop_rest(&mut self) {
        self.unfinished = None;
        self.unlowered += 1;
    }

    pub fn step(&self, number: u64) -> (&StepOf<E>, &Command<E::Job>) {
        let step = &self.steps[(number - self.first_step) as usize];
        (
            step,
            &self.commands[(step.command - self.first_command) as usize],
        )
    }

    /// `lowered` is empty, and only lends its room.
    pub fn lower_more(
        &mut self,
        executor: &mut E,
        timeline: TimelineId,
        lowered: &mut Vec<Work<E::Dispatch, E::HostWork>>,
    ) -> Result<(), Stall> {
        let (command, ended) = (self.unlowered, self.first_step);
        let index = (command - self.first_command) as usize;
        let frontier = Frontier {
            ended,
            next: ended + self.steps.len() as u64,
            is_last_command: index + 1 == self.commands.len(),
        };
        let next = self.commands.get_mut(index).ok_or(Stall::Empty)?;
        if (self.unfinished.as_ref()).is_some_and(|it| it.until > ended) {
            return Err(Stall::Paused);
        }
        let had_steps = self.unfinished.as_ref().is_some_and(|it| it.has_steps);
        let rest = self.unfinished.take().map(|it| it.rest);
        let rest = match (executor.failure(), next.readiness(timeline)) {
            (_, Readiness::Blocked(event)) => return Err(Stall::Blocked(event)),
            (_, Readiness::WaitListFailed) => {
                executor.skip(&next.job);
                lowered.push(Work::Fail(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
                None
            }
            (Some(_), Readiness::Ready) => None,
            (None, Readiness::Ready) => executor.lower(&next.job, rest, frontier, lowered),
        };
        if rest.is_none() {
            self.unlowered += 1;
            if lowered.is_empty() {
                lowered.push(Work::Marker);
            }
        }
        let count = lowered.len();
        for (index, work) in lowered.drain(..).enumerate() {
            self.steps.push_back(Step {
                work,
                command,
                is_first: index == 0 && !had_steps,
                is_last: index + 1 == count && rest.is_none(),
            });
        }
        self.unfinished = rest.map(|(rest, until)| Unfinished {
            rest,
            until,
            has_steps: had_steps || count > 0,
        });
        Ok(())
    }

    pub fn trailing_before(&self, end: u64) -> impl Iterator<Item = (&E::Job, &E::HostWork)> {
        (self.first_step..end).filter_map(|number| match self.step(number) {
            (
                Step {
                    work: Work::Trailing(work),
                    ..
                },
                command,
            ) => Some((&command.job, work)),
            _ => None,
        })
    }

    pub fn dispatch(&self, step: u64) -> (&E::Job, &E::Dispatch) {
        match self.step(step) {
            (
                Step {
                    work: Work::Dispatch(dispatch),
                    ..
                },
                command,
            ) => (&command.job, dispatch),
            _ => unreachable!("only a dispatch has slices"),
        }
    }

    /// The dispatches of a batch that has these slices, and ends at `end`.
    pub fn dispatches_of<'a, 's>(
        &'a self,
        slices: &'s [Position],
        end: Position,
    ) -> impl Iterator<Item = InBatch<'a, E>> + Clone + use<'a, 's, E> {
        let of_each_step = slices.chunk_by(|one, next| one.step == next.step);
        of_each_step.scan(0, move |first, own| {
            let ((step, command), (_, dispatch)) =
                (self.step(own[0].step), self.dispatch(own[0].step));
            *first += own.len();
            Some(InBatch {
                command,
                step,
                dispatch,
                slices: *first - own.len()..*first,
                members: own[0].member..own[own.len() - 1].member + 1,
                is_finished_here: own[0].step < end.step,
            })
        })
    }
}
