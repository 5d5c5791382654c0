//! Command queues. Each has a thread that runs its commands one at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use opencl_sys::{CL_COMPLETE, CL_RUNNING, CL_SUBMITTED};
use parking_lot::Mutex;

use super::engine::Engine;
use super::launch::Launch;
use super::transfer_kernels::TransferKernels;
use super::workspace::Workspace;
use super::{Context, Event, Kernel, NdRange, Result, Transfer, ensure, error};

pub enum Work {
    /// Only takes its place in the order. Maps are this: the host sees all memory.
    Nothing,
    Launch(Box<Launch>),
    HostTransfer(Transfer),
    Call(Box<dyn FnOnce() + Send>),
}

/// What a command waits for besides its wait list, where the queue is out of order.
#[derive(Clone, Copy, Default)]
pub struct Order {
    pub follows_all: bool,
    pub precedes_all: bool,
}

pub struct Queue {
    engine: Arc<Engine>,
    workspace: Mutex<Workspace>,
    transfer_kernels: TransferKernels,
    out_of_order: bool,
    /// The thread ends when the last sender has gone, so a released queue still drains.
    worker: Sender<Command>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// When these have ended, so has every command enqueued so far.
    frontier: VecDeque<Arc<Event>>,
    barrier: Option<Arc<Event>>,
}

struct Command {
    event: Arc<Event>,
    wait_list: Vec<Arc<Event>>,
    work: Work,
    /// Held here and not by the thread, so that releasing an idle queue frees all at once.
    engine: Arc<Engine>,
}

impl Queue {
    pub fn new(
        context: Arc<Context>,
        device: usize,
        out_of_order: bool,
        profiles: bool,
    ) -> Result<Self> {
        let engine = Arc::new(Engine::new(context, device, profiles)?);
        let (worker, commands) = channel();
        std::thread::Builder::new()
            .name("rescl-queue".into())
            .spawn(move || commands.into_iter().for_each(Command::run))
            .map_err(|cause| error!(CL_OUT_OF_HOST_MEMORY, "no thread for the queue: {cause}"))?;
        Ok(Self {
            engine,
            workspace: Mutex::default(),
            transfer_kernels: TransferKernels::default(),
            out_of_order,
            worker,
            history: Mutex::default(),
        })
    }

    /// The position of its device in the context.
    pub fn device(&self) -> usize {
        self.engine.device
    }

    /// Snapshots a kernel and gathers all that it needs to run here.
    pub fn prepare(&self, kernel: &Kernel, range: &NdRange) -> Result<Work> {
        let launch = Launch::new(kernel, self.device(), range, &mut self.workspace.lock())?;
        Ok(launch.map_or(Work::Nothing, |launch| Work::Launch(Box::new(launch))))
    }

    /// A transfer within device memory becomes a launch; the CPU does the others.
    pub fn prepare_transfer(&self, transfer: Transfer) -> Result<Work> {
        match self
            .transfer_kernels
            .plan(&self.engine.context, self.device(), &transfer)?
        {
            Some((kernel, range)) => self.prepare(&kernel, &range),
            None => Ok(Work::HostTransfer(transfer)),
        }
    }

    pub fn enqueue(&self, work: Work, wait_list: Vec<Arc<Event>>, order: Order) -> Arc<Event> {
        let event = Arc::new(Event::queued());
        let engine = self.engine.clone();
        let command = Command {
            event: event.clone(),
            wait_list,
            work,
            engine,
        };

        let mut history = self.history.lock();
        if !self.out_of_order {
            history.frontier.clear();
            history.frontier.push_back(event.clone());
            send(&self.worker, command);
            return event;
        }
        let mut blockers = command.wait_list.clone();
        blockers.extend(history.barrier.clone());
        if order.follows_all {
            blockers.extend(history.frontier.drain(..));
        }
        if order.precedes_all {
            history.barrier = Some(event.clone());
        }
        while history
            .frontier
            .pop_front_if(|oldest| oldest.is_settled())
            .is_some()
        {}
        history.frontier.push_back(event.clone());
        drop(history);

        // The thread gets the command only when it can run, so that it holds up no other.
        let held = Arc::new(Held {
            command: Mutex::new(Some(command)),
            worker: self.worker.clone(),
        });
        for blocker in blockers {
            let held = held.clone();
            blocker.on_status(CL_COMPLETE, move |_| drop(held));
        }
        event
    }

    /// Waits for every command enqueued so far.
    pub fn finish(&self) -> Result<()> {
        let frontier = self.history.lock().frontier.clone();
        for event in frontier {
            event.wait();
        }
        self.engine.context.check_not_lost()
    }
}

/// A command that goes to the thread when the last event it waits for lets go of it.
struct Held {
    command: Mutex<Option<Command>>,
    worker: Sender<Command>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(command) = self.command.get_mut().take() {
            send(&self.worker, command);
        }
    }
}

fn send(worker: &Sender<Command>, command: Command) {
    assert!(
        worker.send(command).is_ok(),
        "the queue's thread outlives its senders"
    );
}

impl Command {
    fn run(self) {
        let Self {
            event,
            wait_list,
            work,
            engine,
        } = self;
        let attempt = AssertUnwindSafe(|| execute(&event, wait_list, work, &engine));
        let outcome = catch_unwind(attempt)
            .unwrap_or_else(|_| Err(engine.context.lose("the driver panicked".into())));
        // Everything is let go first: once the event ends, the application may expect that
        // releasing an object frees it.
        drop(engine);
        match outcome {
            Ok(on_device) => event.advance_timed(CL_COMPLETE, on_device),
            Err(error) => {
                tracing::debug!("a command ended with {error}");
                event.advance(error.code)
            }
        };
    }
}

/// Returns when the work ran, if the GPU timed it.
fn execute(
    event: &Event,
    wait_list: Vec<Arc<Event>>,
    work: Work,
    engine: &Engine,
) -> Result<Option<Range<u64>>> {
    let worst = wait_list
        .iter()
        .map(|event| event.wait())
        .min()
        .unwrap_or(CL_COMPLETE);
    engine.context.check_not_lost()?;
    ensure!(
        worst == CL_COMPLETE,
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
        "an event in its wait list ended with status {worst}"
    );
    event.advance(CL_SUBMITTED);
    event.advance(CL_RUNNING);
    match work {
        Work::Nothing => {}
        Work::Launch(launch) => return engine.run(&launch),
        Work::HostTransfer(transfer) => transfer.run_on_host(),
        Work::Call(call) => call(),
    }
    Ok(None)
}
