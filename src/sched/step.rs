//! The pieces into which a command is taken apart when it is ready to run.

use std::sync::Arc;

use opencl_sys::cl_int;

use super::event::Event;

/// `D` and `H` are the executor's descriptions of work for the GPU and for the host.
pub enum Work<D, H> {
    /// Nothing, once all earlier steps have ended.
    Marker,
    /// The same, and not before the event has.
    Await(Arc<Event>),
    /// Ends the command with this status.
    Fail(cl_int),
    /// It runs when all earlier steps have ended, and no later one starts before it has.
    Host(H),
    /// The same, but later steps may go to the GPU meanwhile.
    Trailing(H),
    Dispatch(D),
}

pub struct Step<D, H> {
    pub work: Work<D, H>,
    /// How many commands the queue had before this step's.
    pub command: u64,
    pub is_first: bool,
    pub is_last: bool,
}

/// How far a queue has come when a command is lowered.
#[derive(Clone, Copy)]
pub struct Frontier {
    /// How many of its steps have ended, and how many there have been.
    pub ended: u64,
    pub next: u64,
    /// The scheduler has no later command.
    pub is_last_command: bool,
}

/// A place in a queue's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// How many steps the queue had before.
    pub step: u64,
    /// How many of the step's dispatches come before. Only that of a section has several.
    pub member: usize,
    /// The first work-group that is still to run, if the step is a dispatch.
    pub group: [u64; 3],
}

impl Position {
    pub fn before(step: u64) -> Self {
        let (member, group) = (0, [0; 3]);
        Self {
            step,
            member,
            group,
        }
    }

    /// The start of a dispatch of the same step.
    pub fn at_member(self, member: usize) -> Self {
        Self {
            member,
            ..Self::before(self.step)
        }
    }

    pub fn is_within_a_step(self) -> bool {
        self.member > 0 || self.is_within_a_dispatch()
    }

    pub fn is_within_a_dispatch(self) -> bool {
        self.group != [0; 3]
    }
}
