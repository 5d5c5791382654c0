//! A command, taken apart into pieces of work of one kind each.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use opencl_sys::cl_int;

use crate::runtime::debug::Claim;
use crate::runtime::launch::Launch;
use crate::runtime::{Event, Work};

pub struct Command {
    pub work: Work,
    pub wait_list: Vec<Arc<Event>>,
    pub event: Option<Arc<Event>>,
    pub claim: Option<Claim>,
}

pub(super) struct Step {
    /// Never `Steps`.
    pub work: Work,
    /// Only a command's first step has one.
    pub wait_list: Vec<Arc<Event>>,
    pub event: Option<Arc<Event>>,
    pub opens: bool,
    pub closes: bool,
    /// Only the last step has it.
    pub claim: Option<Claim>,
}

/// A step that is over.
pub(super) struct Ended {
    pub step: Step,
    pub status: cl_int,
    /// When it ran, if the GPU timed it.
    pub on_device: Option<Range<u64>>,
}

impl Step {
    pub fn launch(&self) -> Option<&Launch> {
        match &self.work {
            Work::Launch(launch) => Some(launch),
            _ => None,
        }
    }
}

impl Command {
    /// Appends at least one step.
    pub(super) fn append_to(self, steps: &mut VecDeque<Step>) {
        let first = steps.len();
        append(self.work, &self.event, steps);
        if steps.len() == first {
            append(Work::Nothing, &self.event, steps);
        }
        (steps[first].opens, steps[first].wait_list) = (true, self.wait_list);
        let last = steps.back_mut().expect("one was appended");
        (last.closes, last.claim) = (true, self.claim);
    }
}

fn append(work: Work, event: &Option<Arc<Event>>, steps: &mut VecDeque<Step>) {
    match work {
        Work::Steps(parts) => parts
            .into_iter()
            .for_each(|part| append(part, event, steps)),
        work => steps.push_back(Step {
            work,
            wait_list: Vec::new(),
            event: event.clone(),
            opens: false,
            closes: false,
            claim: None,
        }),
    }
}
