//! Takes a lane's steps in order: submits launches in batches, does the host's work between them,
//! and finds out how each ended. One thread at a time runs it.

mod retire;
mod submit;

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use opencl_sys::{
    CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_RUNNING, CL_SUBMITTED, cl_int,
};

use super::batch::{Batch, Position};
use super::command_memory::CommandMemory;
use super::flight::Flight;
use super::step::{Ended, Step};
use crate::hw::{Loss, RING_DEPTH, Ring};
use crate::runtime::{Context, Event, Result, Work};

pub struct Engine {
    lane: u64,
    device: usize,
    profiles: bool,
    /// Those that have not ended. The first has the number `first`.
    pub steps: VecDeque<Step>,
    first: u64,
    /// Where the work that has not been submitted starts.
    next: Position,
    pub ended: Vec<Ended>,
    /// Threads wait for the steps before each of these, so no later ones are batched with those.
    pub goals: Vec<u64>,
    /// The status of a command whose remaining steps are not to run.
    failure: Option<cl_int>,
    batch: Batch,
    flights: VecDeque<Flight>,
    /// That of the flights.
    memory: Option<CommandMemory>,
    /// A leave has been taken away, so nothing is submitted until all flights have ended.
    is_draining: bool,
    /// A flight has skipped work, and so have those behind it.
    was_cut: bool,
    /// The GPU's clock when the first step started, if that was in an earlier batch.
    started_at: Option<u64>,
    last_end: u64,
    spare_lists: Vec<Vec<Position>>,
    ring: Box<dyn Ring>,
    context: Arc<Context>,
}

pub enum Progress {
    Made,
    /// Nothing is in flight, and the next step waits for this.
    Blocked(Arc<Event>),
}

/// Whether a step can run.
enum Readiness {
    Ready,
    Blocked(Arc<Event>),
    Failed(cl_int),
}

impl Engine {
    pub fn new(context: Arc<Context>, device: usize, profiles: bool, lane: u64) -> Result<Self> {
        let (vm, gpu) = (context.memory.vm(device), &context.devices()[device].gpu);
        let (backend, traces) = (vm.abilities().backend, context.tracer().is_some());
        Ok(Self {
            lane,
            device,
            profiles,
            steps: VecDeque::new(),
            first: 0,
            next: Position::before(0),
            ended: Vec::new(),
            goals: Vec::new(),
            failure: None,
            batch: Batch::new((gpu, device), backend, profiles, traces),
            flights: VecDeque::new(),
            memory: None,
            is_draining: false,
            was_cut: false,
            started_at: None,
            last_end: 0,
            spare_lists: Vec::new(),
            ring: vm.create_ring()?,
            context,
        })
    }

    /// How many steps have ended.
    pub fn count_ended(&self) -> u64 {
        self.first
    }

    /// Does one thing, given at least one step. `is_waiting` if the caller has one of the goals.
    pub fn advance(&mut self, is_waiting: bool) -> Progress {
        let is_open = self.flights.len() < RING_DEPTH
            && !self.is_draining
            && !self.flights.iter().any(|flight| flight.is_alone);
        if is_open && let Some(step) = self.step(self.next.step) {
            match (self.readiness(step), self.flights.is_empty()) {
                (Readiness::Ready, _) if step.launch().is_some_and(|it| self.can_follow(it)) => {
                    self.submit();
                    return Progress::Made;
                }
                (_, false) => {}
                (Readiness::Blocked(event), true) => return Progress::Blocked(event),
                (Readiness::Failed(status), true) => self.end_first(status, None),
                (Readiness::Ready, true) => self.run_on_host(),
            }
        }
        if !self.flights.is_empty() {
            // New work could be submitted only if none is waiting already.
            let is_starving = is_open && self.step(self.next.step).is_none();
            self.wait_for_oldest(is_waiting || !is_starving);
        }
        Progress::Made
    }

    fn step(&self, number: u64) -> Option<&Step> {
        self.steps.get((number - self.first) as usize)
    }

    fn readiness(&self, step: &Step) -> Readiness {
        let mut failure = self.failure;
        for event in &step.wait_list {
            match event.status() {
                CL_COMPLETE => {}
                ..CL_COMPLETE => failure = Some(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
                // An earlier step, which could fail now only by losing the context.
                _ if event.position_in(self.lane).is_some() => {}
                _ => return Readiness::Blocked(event.clone()),
            }
        }
        match self.context.check_not_lost() {
            Ok(()) => failure.map_or(Readiness::Ready, Readiness::Failed),
            Err(error) => Readiness::Failed(error.code),
        }
    }

    fn run_on_host(&mut self) {
        let step = &mut self.steps[0];
        if let Some(event) = step.event.as_ref().filter(|_| step.opens) {
            event.advance(CL_SUBMITTED);
            event.advance(CL_RUNNING);
        }
        let mut is_met = true;
        match mem::replace(&mut step.work, Work::Nothing) {
            Work::HostTransfer(transfer) if transfer.has_lost_host_memory() => {
                return self.lose(Loss::HostMemoryGone);
            }
            Work::HostTransfer(transfer) => {
                transfer.run_on_host();
                if transfer.reads_kernel_memory()
                    && self.context.memory.vm(self.device).is_unplugged()
                {
                    return self.lose(Loss::Unplugged);
                }
            }
            Work::Call(call) => call(),
            Work::Condition(holds) => is_met = holds(),
            _ => {}
        }
        match is_met {
            true => self.end_first(CL_COMPLETE, None),
            false => self.end_first(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, None),
        }
    }

    fn end_first(&mut self, status: cl_int, on_device: Option<Range<u64>>) {
        let step = self.steps.pop_front().expect("a step is to end");
        self.first += 1;
        if self.next.step < self.first {
            self.next = Position::before(self.first);
        }
        self.failure = Some(status).filter(|&status| status != CL_COMPLETE && !step.closes);
        self.ended.push(Ended {
            step,
            status,
            on_device,
        });
    }
}
