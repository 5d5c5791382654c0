//! Follows the application's commands, events and waits, for the trace and the check of their order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use opencl_sys::{CL_COMPLETE, cl_command_type, cl_int};

use super::functions::function_of;
use super::leaks;
use super::notes::{JobNotes, OnDrop, SetNotes, culprit_of};
use super::order::{Identity, Node, OrderCheck};
use super::output::Counter;
use super::tracer::Tracer;
use crate::command::Op;
use crate::mm::Allocation;
use crate::sched::{Annotation, Awaited, CallObserver, Command, Event, Job, Order, TimelineId};
use crate::trace::Stack;

static COMMANDS: Counter = Counter::new();

pub struct Calls {
    tracer: Option<Tracer>,
    order: Option<Arc<OrderCheck>>,
}

struct EventNotes {
    number: u64,
    node: Option<Arc<Node>>,
    /// A program may ask for an event's status over and over.
    is_seen: AtomicBool,
}

impl EventNotes {
    fn give(event: &Event, number: u64, node: Option<Arc<Node>>) {
        let is_seen = false.into();
        (event.annotation).get_or_init(|| {
            Box::new(Self {
                number,
                node,
                is_seen,
            })
        });
    }

    fn of(event: &Event) -> Option<&Self> {
        event.annotation.get()?.downcast_ref()
    }
}

impl Calls {
    pub fn new(tracer: Option<Tracer>, is_checked: bool) -> Self {
        Self {
            tracer,
            order: is_checked.then(Arc::default),
        }
    }

    pub fn allocated(&self, allocation: &Allocation) {
        if self.order.is_some() {
            leaks::add(allocation);
        }
    }

    pub fn freed(&self, allocation: &Allocation) {
        if let Some(order) = &self.order {
            leaks::remove(allocation);
            order.forget(allocation);
        }
    }
}

impl CallObserver for Calls {
    fn queue_made(&self, TimelineId(queue): TimelineId, is_out_of_order: bool) -> Annotation {
        self.tracer.inspect(|it| it.queue(queue, is_out_of_order));
        let order = self.order.clone();
        order
            .iter()
            .for_each(|it| it.add_queue(queue, is_out_of_order));
        Box::new(OnDrop(move || {
            order.iter().for_each(|it| it.release_queue(queue))
        }))
    }

    fn enqueued(
        &self,
        queue: TimelineId,
        kind: cl_command_type,
        command: &Command<Job>,
        order: Order,
    ) {
        let (job, number) = (&command.job, COMMANDS.next());
        let known = JobNotes::of(job).map(|it| it.call.clone());
        let call = known
            .filter(|it| !it.is_empty())
            .unwrap_or_else(Stack::capture);
        let function = function_of(kind, &call);
        let wait_list = || {
            command
                .wait_list()
                .iter()
                .filter_map(|it| EventNotes::of(it))
        };
        if let Some(tracer) = &self.tracer {
            let waits_for = wait_list().map(|it| it.number).collect();
            tracer.command(number, function, Some((queue, job)), waits_for, &call);
        }
        let node = self.order.as_ref().and_then(|check| {
            if let Op::FreeSvm(addresses, _) = &*job.op {
                addresses.iter().copied().for_each(leaks::remove_svm_at);
            }
            let launch = job.launch().map(culprit_of);
            let identity = Identity {
                number,
                queue: queue.0,
                function,
                launch,
                call,
            };
            let sets = job
                .op
                .as_dispatch()
                .into_iter()
                .flat_map(|it| it.sets.declared());
            let sets = sets.filter_map(|it| Some(SetNotes::of(&it.set)?.by_id.clone()));
            check.enqueue(
                identity,
                &job.op,
                sets,
                wait_list().filter_map(|it| it.node.clone()),
                order,
            )
        });
        if let Some(event) = &command.event {
            EventNotes::give(event, number, node);
        }
    }

    fn user_event_made(&self, event: &Event) {
        let number = COMMANDS.next();
        if let Some(tracer) = &self.tracer {
            tracer.command(
                number,
                "clCreateUserEvent",
                None,
                Vec::new(),
                &Stack::capture(),
            );
        }
        EventNotes::give(
            event,
            number,
            self.order.as_ref().map(|_| Node::user_event(number)),
        );
    }

    fn user_event_set(&self, event: &Event, status: cl_int) {
        let Some(notes) = EventNotes::of(event).filter(|_| !event.has_ended()) else {
            return;
        };
        self.tracer
            .inspect(|it| it.user_event_set(notes.number, status));
        if let Some((order, node)) = self.order.as_ref().zip(notes.node.as_ref()) {
            order.set_user_event(node, status != CL_COMPLETE);
        }
    }

    fn waiting(&self, call: &'static str, awaited: Awaited<'_, '_>) -> Annotation {
        let (mut queue, mut numbers, mut nodes) = (None, Vec::new(), Vec::new());
        let mut is_news = true;
        match awaited {
            Awaited::Queue(id) => queue = Some(id.0),
            Awaited::Events(events) => {
                is_news = false;
                for (event, notes) in events.filter_map(|it| Some((it, EventNotes::of(it)?))) {
                    is_news |= !notes.is_seen.swap(true, Ordering::Relaxed) || !event.has_ended();
                    numbers.push(notes.number);
                    nodes.extend(notes.node.clone());
                }
            }
        }
        let tracer = self.tracer.filter(|_| is_news);
        let traced = tracer.map(|it| (it, it.wait(call, queue, numbers)));
        let whole_queue = self.order.clone().zip(queue);
        Box::new(OnDrop(move || {
            nodes.iter().for_each(|it| it.see());
            whole_queue
                .iter()
                .for_each(|(order, queue)| order.see_queue(*queue));
            traced.inspect(|(tracer, wait)| tracer.wait_ended(*wait));
        }))
    }
}
