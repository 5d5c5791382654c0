//! Command queues, which make a job of an op and give it to a worker.

use std::sync::Arc;

use opencl_sys::{cl_command_type, cl_int};

use super::lane::Lane;
use super::out_of_order::{Commands, OutOfOrder};
use crate::command::{Op, OpPool};
use crate::error::Result;
use crate::mm::DeviceIndex;
use crate::os::clock;
use crate::sched::{Annotation, Awaited, CallObserver, Command, Event, Job, Order, is_brief};
use crate::trace::Stack;

pub struct Queue {
    pub device: DeviceIndex,
    pub profiles: bool,
    /// `None` if the queue is in order.
    out_of_order: Option<OutOfOrder>,
    lane: Arc<Lane>,
    /// Present if an observer follows its calls.
    annotation: Option<Annotation>,
}

/// Why a command needs an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventUse {
    None,
    /// Only for the call itself to wait for.
    Blocking,
    /// The application gets its handle.
    Returned,
}

/// One of the commands that a replay of a command buffer comes to.
pub struct ReplayPart {
    pub(super) op: Arc<Op>,
    // The rest is for an observer.
    pub(super) kind: cl_command_type,
    pub(super) recorded: Option<Stack>,
    /// The earlier parts that the application has put it after.
    pub(super) follows: Vec<usize>,
}

impl Queue {
    pub(super) fn new(lane: Arc<Lane>, is_out_of_order: bool, profiles: bool) -> Self {
        Self {
            device: lane.device,
            profiles,
            out_of_order: is_out_of_order.then(OutOfOrder::default),
            lane,
            annotation: None,
        }
    }

    /// Makes it one of the application's, whose calls an observer may follow.
    pub(super) fn observed(mut self) -> Self {
        let (id, is_out_of_order) = (self.lane.worker.timeline(), self.out_of_order.is_some());
        let calls = self.lane.siblings.group.observer.calls();
        self.annotation = calls.map(|it| it.queue_made(id, is_out_of_order));
        self
    }

    fn observer(&self) -> Option<&dyn CallObserver> {
        self.annotation.as_ref()?;
        self.lane.siblings.group.observer.calls()
    }

    pub fn pool(&self) -> &OpPool {
        self.lane.worker.pool()
    }

    pub fn enqueue(
        &self,
        kind: cl_command_type,
        op: Arc<Op>,
        wait_list: Vec<Arc<Event>>,
        order: Order,
        event_use: EventUse,
    ) -> Result<Option<Arc<Event>>> {
        let is_profiled = self.profiles && event_use == EventUse::Returned;
        let other = self.lane_to_borrow(&op, &wait_list);
        let job = other
            .as_ref()
            .unwrap_or(&self.lane)
            .job_for(op, is_profiled, None)?;
        let event = (event_use != EventUse::None).then(|| new_event(event_use, is_profiled));
        let mut command = Command::new(job, wait_list, event.clone());
        if let Some(observer) = self.observer() {
            observer.enqueued(self.lane.worker.timeline(), kind, &command, order);
        }
        if let Some(other) = other {
            match self.lane.worker.lend(&other.worker, command) {
                Ok(()) => return Ok(event),
                Err(refused) => command = refused,
            }
            command.job = self
                .lane
                .job_for(command.job.op.clone(), is_profiled, None)?;
        }
        self.append([command], order);
        Ok(event)
    }

    #[inline]
    fn append(&self, commands: impl Commands, order: Order) {
        match &self.out_of_order {
            Some(out_of_order) => out_of_order.enqueue(&self.lane, commands, order),
            None => self.lane.worker.enqueue(commands),
        }
    }

    /// Enqueues all of the parts or none. They run in order, and the event stands for them all.
    pub fn replay(
        &self,
        parts: Vec<ReplayPart>,
        mut wait_list: Vec<Arc<Event>>,
        event_use: EventUse,
    ) -> Result<Option<Arc<Event>>> {
        let is_profiled = self.profiles && event_use == EventUse::Returned;
        let (last, observer, may_fail) = (parts.len() - 1, self.observer(), !wait_list.is_empty());
        let (mut commands, mut kinds) =
            (Vec::<Command<Job>>::with_capacity(parts.len()), Vec::new());
        for (index, part) in parts.into_iter().enumerate() {
            let is_timed = is_profiled && (index == 0 || index == last);
            let job = (self.lane).job_for(part.op, is_timed, part.recorded.as_ref())?;
            let event = if index == last && event_use != EventUse::None {
                Some(new_event(event_use, is_timed))
            } else {
                let is_awaited = observer.is_some() || index == 0 && index < last && may_fail;
                (is_timed || is_awaited).then(|| new_event(EventUse::None, is_timed))
            };
            // If the wait list fails, so does the first part, and with it the others.
            let first = (index > 0 && may_fail && part.follows.is_empty()).then_some(0);
            let earlier = part.follows.into_iter().chain(first);
            wait_list.extend(earlier.filter_map(|it| commands[it].event.clone()));
            commands.push(Command::new(job, std::mem::take(&mut wait_list), event));
            kinds.extend(observer.map(|_| part.kind));
        }
        let event = commands[last].event.clone();
        if let (Some(whole), Some(first)) = (&event, &commands[0].event)
            && is_profiled
            && last > 0
        {
            whole.start_with(first.clone());
        }
        if let Some(observer) = observer {
            for (command, kind) in commands.iter().zip(kinds) {
                observer.enqueued(self.lane.worker.timeline(), kind, command, Order::default());
            }
        }
        self.append(commands, Order::default());
        Ok(event)
    }

    /// The lane of the queue that the command waits for, if it may go there.
    #[inline]
    fn lane_to_borrow(&self, op: &Op, wait_list: &[Arc<Event>]) -> Option<Arc<Lane>> {
        let timeline = self.lane.worker.awaited_timeline(wait_list)?;
        let (lanes, group) = (&self.lane.siblings, &self.lane.siblings.group);
        // A trace and a finding name the queue that the application used.
        let is_watched = group.observer.interests() != Default::default();
        if self.out_of_order.is_some()
            || is_watched
            || !is_brief(op, group.members[self.device].gpu)
        {
            return None;
        }
        (lanes.find(timeline)).filter(|it| it.device == self.device)
    }

    pub fn flush(&self) {
        self.lane.worker.flush();
    }

    /// Has the ends of its commands so far reported without delay.
    pub fn hurry(&self) {
        self.lane.worker.hurry();
    }

    /// Waits for one of its own commands, and gives its status.
    pub fn wait_for(&self, event: &Event) -> cl_int {
        if !self.lane.worker.wait_for(event) {
            self.flush();
            event.wait();
            self.lane.worker.wait_for(event);
        }
        event.wait()
    }

    /// Waits for every command enqueued so far.
    pub fn finish(&self) -> Result<()> {
        let all = Awaited::Queue(self.lane.worker.timeline());
        let _wait = self.observer().map(|it| it.waiting("clFinish", all));
        let held_back = self.out_of_order.as_ref().map(OutOfOrder::frontier);
        self.lane.worker.finish();
        for event in held_back.into_iter().flatten() {
            self.wait_for(&event);
        }
        self.lane.siblings.group.check_not_lost()
    }
}

fn new_event(event_use: EventUse, is_profiled: bool) -> Arc<Event> {
    let now = if is_profiled { clock::nanoseconds() } else { 0 };
    Event::queued(now, event_use == EventUse::Returned)
}
