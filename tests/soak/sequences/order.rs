//! Queues, commands and events: what the specification says must come before what.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use fastrand::Rng;

use crate::support::*;

/// The index of a command or a user event.
pub type Id = usize;

/// Why a step did not happen. Only injected faults may cause either.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// A call failed, and must have changed nothing.
    Refused,
    /// Work failed, so what memory holds is no longer known.
    Lost,
}

pub type Step<T = ()> = Result<T, Failure>;

/// The last three arguments of an enqueue.
pub struct Events {
    pub count: cl_uint,
    pub list: *const Handle,
    pub result: *mut Handle,
}

/// Calls an enqueue function with the [`Events`] that [`Order::enqueue`] hands out. An extension's
/// function is named by its type, and has its arguments in square brackets.
macro_rules! command {
    ($type:ident[$($argument:expr),* $(,)?]) => {
        |queue, events: $crate::sequences::order::Events| {
            extension!($type(queue, $($argument,)* events.count, events.list, events.result))
        }
    };
    ($name:ident($($argument:expr),* $(,)?)) => {
        |queue, events: $crate::sequences::order::Events| {
            cl!($name(queue, $($argument,)* events.count, events.list, events.result))
        }
    };
}
pub(super) use command;

struct Command {
    /// None for a user event.
    queue: Option<usize>,
    event: Option<Event>,
    /// All that must end before it does, itself included.
    past: BTreeSet<Id>,
}

struct QueueState {
    /// None once released.
    handle: Option<Queue>,
    device: usize,
    properties: cl_command_queue_properties,
    /// What every further command comes after: the last command, or out of order the last barrier.
    barrier: Option<Id>,
}

pub struct Order {
    random: Rng,
    faulty: bool,
    queues: Vec<QueueState>,
    commands: Vec<Command>,
    /// User events that have not been set.
    gates: BTreeSet<Id>,
    /// A user event that nothing more may wait for, since it is not to be set yet.
    held_gate: Option<Id>,
    /// What the host knows to have completed.
    done: BTreeSet<Id>,
    callbacks_due: Arc<AtomicI64>,
    context: Context,
    devices: Vec<Handle>,
}

impl Order {
    pub fn new(context: Context, random: Rng, faulty: bool) -> Self {
        let (queues, commands, gates, done, callbacks_due) = Default::default();
        Self {
            random,
            faulty,
            queues,
            commands,
            gates,
            held_gate: None,
            done,
            callbacks_due,
            context,
            devices: devices(),
        }
    }

    /// Passes a success on, and an error only if a fault can explain it.
    #[track_caller]
    pub fn accept<T>(&self, result: Result<T, cl_int>) -> Step<T> {
        let explained = [
            CL_OUT_OF_RESOURCES,
            CL_OUT_OF_HOST_MEMORY,
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
            CL_DEVICE_NOT_AVAILABLE,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
        ];
        let Err(status) = result else { return result.map_err(|_| Failure::Refused) };
        assert!(self.faulty && explained.contains(&status), "the call gave {status}");
        eprintln!("    gave {status}");
        Err(Failure::Refused)
    }

    pub fn is_done(&self, id: Id) -> bool {
        self.done.contains(&id)
    }

    /// Whether its event, if it still has one, says that it has completed.
    pub fn claims_completion(&self, id: Id) -> bool {
        self.commands[id].event.as_ref().is_some_and(|event| event.status() == CL_COMPLETE)
    }

    pub fn add_queue(&mut self) -> Step {
        let device = self.random.usize(..self.devices.len());
        self.add_queue_on(device)
    }

    fn add_queue_on(&mut self, device: usize) -> Step {
        let out_of_order = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let choices = [0, 0, 0, CL_QUEUE_PROFILING_ENABLE, out_of_order, out_of_order];
        let properties = self.random.choice(choices).unwrap();
        eprintln!("  queue {} on device {device} with properties {properties}", self.queues.len());
        let queue = self.accept(self.context.queue(self.devices[device], properties))?;
        self.queues.push(QueueState { handle: Some(queue), device, properties, barrier: None });
        Ok(())
    }

    fn live_queues(&self) -> Vec<usize> {
        (0..self.queues.len()).filter(|&queue| self.queues[queue].handle.is_some()).collect()
    }

    /// Favours the last command's queue, so that there are runs to batch.
    pub fn any_queue(&mut self) -> usize {
        let live = self.live_queues();
        let last = self.commands.last().and_then(|command| command.queue);
        let last = last.filter(|queue| live.contains(queue) && self.random.u8(..3) > 0);
        last.unwrap_or_else(|| self.random.choice(live).unwrap())
    }

    /// Makes one if that device has none.
    pub fn any_queue_on(&mut self, device: Option<usize>) -> Step<usize> {
        let favourite = self.any_queue();
        let Some(device) = device.filter(|&it| it != self.queues[favourite].device) else {
            return Ok(favourite);
        };
        let mut queues = self.live_queues();
        queues.retain(|&queue| self.queues[queue].device == device);
        match self.random.choice(queues) {
            Some(queue) => Ok(queue),
            None => self.add_queue_on(device).map(|()| self.queues.len() - 1),
        }
    }

    /// A live queue's handle, its device, and whether it is out of order.
    pub fn describe(&self, queue: usize) -> (&Queue, usize, bool) {
        let QueueState { handle, device, properties, .. } = &self.queues[queue];
        (
            handle.as_ref().unwrap(),
            *device,
            properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0,
        )
    }

    fn handle(&self, queue: usize) -> Handle {
        self.describe(queue).0.0
    }

    /// Releases a queue with its commands unfinished.
    pub fn release_queue(&mut self) -> Step {
        if self.live_queues().len() > 1 {
            let queue = self.any_queue();
            self.release(queue)?;
        }
        Ok(())
    }

    fn release(&mut self, queue: usize) -> Step {
        self.queues[queue].barrier = Some(self.enqueue_marker(queue, false)?);
        eprintln!("  release queue {queue}");
        self.queues[queue].handle = None;
        Ok(())
    }

    /// Enqueues a command on a queue of its own, behind a user event. No further command comes
    /// after it until [`Self::stop_holding`].
    pub fn enqueue_and_hold(
        &mut self,
        mut needs: Vec<Id>,
        call: impl FnOnce(Handle, Events) -> cl_int,
    ) -> Step<Id> {
        self.add_queue()?;
        let (queue, gate) = (self.queues.len() - 1, self.add_gate()?);
        needs.push(gate);
        self.held_gate = Some(gate);
        let id = self.enqueue(queue, needs, false, call)?;
        self.release(queue).map(|()| id)
    }

    pub fn stop_holding(&mut self) {
        self.held_gate = None;
    }

    /// Enqueues a command that must come after `needs`, with no event that other orders imply.
    pub fn enqueue(
        &mut self,
        queue: usize,
        mut needs: Vec<Id>,
        blocks: bool,
        call: impl FnOnce(Handle, Events) -> cl_int,
    ) -> Step<Id> {
        needs.retain(|id| !self.done.contains(id));
        match self.random.u8(..24) {
            0 | 1 => needs.push(self.add_gate()?),
            2 => needs.extend(self.any_event()),
            _ => {}
        }
        needs.sort_unstable();
        let (mut past, mut listed) = (self.implied_by(queue), Vec::new());
        while let Some(need) = needs.pop() {
            if !past.contains(&need) {
                let id = self.event_for(need)?;
                past.extend(&self.commands[id].past);
                listed.push(id);
            }
        }
        // The specification asks for a flush of each other queue that is waited for.
        for other in listed.iter().filter_map(|&id| self.commands[id].queue) {
            if let Some(handle) = self.queues[other].handle.as_ref().filter(|_| other != queue) {
                self.accept(api::check(cl!(clFlush(handle.0))))?;
            }
        }
        if blocks {
            self.open_gates(&past);
        }
        let wants_event = self.random.bool();
        match self.submit(queue, &listed, past, wants_event, call) {
            Ok(id) if blocks => Ok(self.completed(id)),
            Err(_) if blocks => Err(Failure::Lost),
            result => result,
        }
    }

    fn implied_by(&self, queue: usize) -> BTreeSet<Id> {
        self.queues[queue].barrier.map(|id| self.commands[id].past.clone()).unwrap_or_default()
    }

    fn submit(
        &mut self,
        queue: usize,
        listed: &[Id],
        mut past: BTreeSet<Id>,
        wants_event: bool,
        call: impl FnOnce(Handle, Events) -> cl_int,
    ) -> Step<Id> {
        let id = self.commands.len();
        eprintln!(
            "    is {id} on queue {queue}, after {listed:?}{}",
            if wants_event { ", with an event" } else { "" }
        );
        let list: Vec<_> =
            listed.iter().map(|&id| self.commands[id].event.as_ref().unwrap().0).collect();
        let mut event = null_mut();
        let result = if wants_event { &raw mut event } else { null_mut() };
        let events = Events { count: list.len() as cl_uint, list: array_or_null(&list), result };
        self.accept(api::check(call(self.handle(queue), events)))?;
        past.insert(id);
        self.commands.push(Command {
            queue: Some(queue),
            event: wants_event.then(|| Event(event)),
            past,
        });
        if !self.describe(queue).2 {
            self.queues[queue].barrier = Some(id);
        }
        Ok(id)
    }

    fn all_of(&self, queue: usize) -> BTreeSet<Id> {
        let commands = self.commands.iter().filter(|command| command.queue == Some(queue));
        commands.flat_map(|command| &command.past).copied().collect()
    }

    /// A marker or a barrier with no wait list, which comes after all of its queue's commands.
    pub fn enqueue_marker(&mut self, queue: usize, is_barrier: bool) -> Step<Id> {
        eprintln!("  {}", if is_barrier { "barrier" } else { "marker" });
        let past = self.all_of(queue);
        if !is_barrier {
            return self.submit(queue, &[], past, true, command!(clEnqueueMarkerWithWaitList()));
        }
        let id = self.submit(queue, &[], past, false, command!(clEnqueueBarrierWithWaitList()))?;
        self.queues[queue].barrier = Some(id);
        Ok(id)
    }

    /// The command itself if it has an event, or else a marker behind it.
    fn event_for(&mut self, id: Id) -> Step<Id> {
        match self.commands[id] {
            Command { queue: Some(queue), event: None, .. } => match self.queues[queue].handle {
                Some(_) => self.enqueue_marker(queue, false),
                None => Ok(self.queues[queue].barrier.unwrap()),
            },
            _ => Ok(id),
        }
    }

    fn any_event(&mut self) -> Option<Id> {
        let is_free = |command: &Command| {
            command.event.is_some() && self.held_gate.is_none_or(|id| !command.past.contains(&id))
        };
        let ids = (0..self.commands.len()).filter(|&id| is_free(&self.commands[id]));
        self.random.choice(ids.collect::<Vec<_>>())
    }

    fn add_gate(&mut self) -> Step<Id> {
        let event = Event(self.accept(create!(clCreateUserEvent(self.context.0)))?);
        let id = self.commands.len();
        eprintln!("    with user event {id}");
        self.commands.push(Command { queue: None, event: Some(event), past: [id].into() });
        self.gates.insert(id);
        Ok(id)
    }

    fn end_gate(&mut self, id: Id, status: cl_int) {
        eprintln!("    set user event {id} to {status}");
        self.gates.remove(&id);
        self.commands[id].event.as_ref().unwrap().end(status);
    }

    fn open_gates(&mut self, among: &BTreeSet<Id>) {
        let mut gates = Vec::from_iter(&self.gates & among);
        self.random.shuffle(&mut gates);
        gates.into_iter().for_each(|gate| self.end_gate(gate, CL_COMPLETE));
    }

    pub fn open_all_gates(&mut self) {
        self.open_gates(&self.gates.clone());
    }

    pub fn open_any_gate(&mut self) {
        if let Some(&gate) = self.random.choice(&self.gates) {
            self.end_gate(gate, CL_COMPLETE);
        }
    }

    /// Notes that the driver has called `id` complete, and so all that comes before it.
    fn completed(&mut self, id: Id) -> Id {
        for earlier in &self.commands[id].past - &self.done {
            self.note_done(earlier);
        }
        id
    }

    fn note_done(&mut self, id: Id) {
        assert!(!self.gates.contains(&id), "a command completed before user event {id} was set");
        self.done.insert(id);
        let Command { queue: Some(queue), event: Some(event), .. } = &self.commands[id] else {
            return;
        };
        assert_eq!(event.status(), CL_COMPLETE, "{id} comes before one that has completed");
        if self.queues[*queue].properties & CL_QUEUE_PROFILING_ENABLE != 0 {
            let time = |name| info!(clGetEventProfilingInfo(event.0, name)).unwrap().get::<u64>();
            let times: Vec<_> =
                (CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_END).map(time).collect();
            assert!(times.is_sorted(), "the times of {id} are {times:?}");
        }
    }

    pub fn wait_for(&mut self, needs: &[Id]) -> Step {
        for &need in needs.iter().rev() {
            if !self.done.contains(&need) {
                let id = self.event_for(need)?;
                self.open_gates(&self.commands[id].past.clone());
                eprintln!("  wait for {id}");
                let status = cl!(clWaitForEvents(1, &self.commands[id].event.as_ref().unwrap().0));
                self.accept(api::check(status)).map_err(|_| Failure::Lost)?;
                self.completed(id);
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, queue: usize) -> Step {
        let past = self.all_of(queue);
        self.open_gates(&past);
        eprintln!("  finish queue {queue}");
        self.accept(api::check(cl!(clFinish(self.handle(queue))))).map_err(|_| Failure::Lost)?;
        (&past - &self.done).into_iter().for_each(|id| self.note_done(id));
        Ok(())
    }

    /// Waits for an event, asks for its status, gives it a callback, or releases it.
    pub fn use_any_event(&mut self) -> Step {
        extern "C" fn count(_: Handle, _: cl_int, due: *mut c_void) {
            // SAFETY: this is the reference that was given up for this one call.
            unsafe { Arc::from_raw(due.cast::<AtomicI64>()) }.fetch_sub(1, Ordering::Relaxed);
        }
        let Some(id) = self.any_event() else { return Ok(()) };
        let Command { queue, event, .. } = &self.commands[id];
        let is_needed = queue.is_none_or(|queue| self.queues[queue].handle.is_none());
        match self.random.u8(..5) {
            0 => self.wait_for(&[id])?,
            1 => {
                eprintln!("  callback on {id}");
                let when = self.random.choice([CL_SUBMITTED, CL_RUNNING, CL_COMPLETE]).unwrap();
                let due = Arc::into_raw(self.callbacks_due.clone()).cast_mut().cast();
                let status =
                    cl!(clSetEventCallback(event.as_ref().unwrap().0, when, Some(count), due));
                self.accept(api::check(status))?;
                self.callbacks_due.fetch_add(1, Ordering::Relaxed);
            }
            2 if !is_needed => {
                eprintln!("  release event {id}");
                self.commands[id].event = None;
            }
            // What this finds is not kept in `done`, so that timing does not steer the sequence.
            _ if self.claims_completion(id) => {
                let known = self.done.clone();
                eprintln!("  {id} says that it is complete");
                self.completed(id);
                self.done = known;
            }
            _ => {}
        }
        Ok(())
    }

    /// Lets all work end, well or badly. With `cancel`, the user events that remain fail.
    pub fn wind_down(&mut self, cancel: bool) {
        let may_fail = self.faulty || (cancel && !self.gates.is_empty());
        for gate in self.gates.clone() {
            self.end_gate(gate, if cancel { -1 } else { CL_COMPLETE });
        }
        eprintln!("  wind down");
        for queue in self.queues.iter().filter_map(|queue| queue.handle.as_ref()) {
            assert!(cl!(clFinish(queue.0)) == CL_SUCCESS || may_fail);
        }
        for (id, command) in self.commands.iter().enumerate() {
            let Some(event) = &command.event else { continue };
            let waited = cl!(clWaitForEvents(1, &event.0));
            let status = event.status();
            let has_failed = may_fail && waited != CL_SUCCESS && status < 0;
            assert!(
                has_failed || (waited, status) == (CL_SUCCESS, CL_COMPLETE),
                "{id}: {waited}, {status}"
            );
        }
        eventually("each callback is called once", || {
            self.callbacks_due.load(Ordering::Relaxed) == 0
        });
    }
}
