//! What every `clEnqueue…` call has in common: the queue, the wait list and the event. A call
//! that records a copy or a fill has the same, and its op goes to the command buffer instead.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use opencl_sys::{
    CL_COMMAND_COMMAND_BUFFER_KHR, CL_COMPLETE, CL_FALSE, cl_bool, cl_command_queue,
    cl_command_type, cl_event, cl_uint,
};

use super::ffi::args::{Address, Arg, In, Out};
use super::ffi::boundary::{QueueCall, RawRecordCall, RecordCall};
use super::ffi::handle::{Handle, Ref};
use super::objects::{Event, Memory, Queue};
use super::record::Record;
use crate::command::{HostRange, Op, Operand, Transfer};
use crate::error::{Result, ensure, error};
use crate::os::SETTINGS;
use crate::runtime::{Content, EventUse, ReplayPart};
use crate::sched::{self, Order};

static HAS_ENQUEUED: AtomicBool = AtomicBool::new(false);

pub struct Enqueue {
    pub queue: Ref<Queue>,
    wait_list: Vec<Arc<sched::Event>>,
    event: Out<cl_event>,
    order: Order,
    blocks: bool,
    record: Option<Box<Record>>,
}

impl QueueCall for Enqueue {
    #[inline]
    unsafe fn from_raw(
        queue: cl_command_queue,
        wait_count: cl_uint,
        wait_list: *const cl_event,
        event: *mut cl_event,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (queue, wait_list, event) = unsafe {
            (
                Handle::<Queue>::from_raw(queue),
                In::from_raw(wait_list),
                Out::from_raw(event),
            )
        };
        // SAFETY: the list has `wait_count` entries.
        unsafe { Self::new(queue.get()?, event).with_wait_list(wait_count, wait_list) }
    }
}

impl RecordCall for Enqueue {
    unsafe fn from_raw(raw: RawRecordCall) -> Result<Self> {
        // SAFETY: the caller's promise.
        let record = unsafe { Record::from_raw(raw) }?;
        ensure!(
            record.properties.pairs().next().is_none() && record.handle.is_null(),
            CL_INVALID_VALUE,
            "only a launch has properties and a mutable_handle"
        );
        let enqueue = Self::new(record.buffer.queue.clone(), Out::NULL);
        Ok(Self {
            record: Some(Box::new(record)),
            ..enqueue
        })
    }
}

impl Enqueue {
    /// With no wait list.
    pub fn new(queue: Ref<Queue>, event: Out<cl_event>) -> Self {
        Self {
            queue,
            wait_list: Vec::new(),
            event,
            order: Order::default(),
            blocks: false,
            record: None,
        }
    }

    /// # Safety
    /// Unless it is NULL, the list must have `count` entries.
    #[inline]
    pub unsafe fn with_wait_list(self, count: cl_uint, list: In<cl_event>) -> Result<Self> {
        if count == 0 && list.is_null() {
            return Ok(self);
        }
        // SAFETY: the caller's promise.
        let events = unsafe { list.handles(count, "event_wait_list") };
        self.waiting_for(
            &events.map_err(|cause| error!(CL_INVALID_EVENT_WAIT_LIST, "{}", cause.reason))?,
        )
    }

    pub fn waiting_for(self, events: &[Ref<Event>]) -> Result<Self> {
        let wait_list = self.queue.context.own_events(events)?;
        let of_others = events
            .iter()
            .filter(|it| it.queue.as_ref() != Some(&self.queue));
        of_others.for_each(|event| event.hurry());
        Ok(Self { wait_list, ..self })
    }

    /// As a marker does: it follows all earlier commands, unless it has a wait list.
    pub fn ordered(mut self, precedes_all: bool) -> Self {
        (self.order.follows_all, self.order.precedes_all) =
            (self.wait_list.is_empty(), precedes_all);
        self
    }

    pub fn blocking(mut self, blocking: cl_bool) -> Self {
        self.blocks = blocking != CL_FALSE;
        self
    }

    /// Looks up a buffer or an image that the command uses.
    pub fn memory(&self, memory: Handle<Memory>) -> Result<Ref<Memory>> {
        let memory = memory.get()?;
        self.queue
            .context
            .check_owns(&memory.context, "the memory object")?;
        if let Some(record) = &self.record {
            record.retained.borrow_mut().push(memory.clone());
        }
        Ok(memory)
    }

    pub fn buffer(&self, buffer: Handle<Memory>) -> Result<Ref<Memory>> {
        let buffer = self.memory(buffer)?;
        buffer.check_is_buffer()?;
        Ok(buffer)
    }

    /// What a pointer stands for that may be SVM or any other memory of the host's.
    ///
    /// # Safety
    /// The command may access that many bytes there until it has ended.
    pub unsafe fn pointer(&self, pointer: Address, size: usize, name: &str) -> Result<Operand> {
        // SAFETY: the caller's promise.
        let range = unsafe { HostRange::new(pointer.require(name)?, size) };
        self.queue.context.svm().locate(range)
    }

    /// Like `pointer`, for a call that takes other memory only with system SVM.
    ///
    /// # Safety
    /// As for `pointer`.
    pub unsafe fn svm_pointer(&self, pointer: Address, size: usize) -> Result<Operand> {
        // SAFETY: the caller's promise.
        let range = unsafe { HostRange::new(pointer.0, size) };
        self.queue.context.svm().locate_shared(range)
    }

    pub fn transfer(self, command: cl_command_type, transfer: Transfer) -> Result<()> {
        self.submit(command, Op::Transfer(transfer.with_rows_joined()))
    }

    pub fn submit(self, command: cl_command_type, op: impl Into<Arc<Op>>) -> Result<()> {
        let Self {
            queue,
            wait_list,
            event,
            order,
            blocks,
            record,
        } = self;
        if let Some(record) = record {
            return record.add(command, Content::Op(op.into())).map(drop);
        }
        if !HAS_ENQUEUED.load(Relaxed) {
            mark_first_command();
        }
        let waited_for = if blocks {
            wait_list.clone()
        } else {
            Vec::new()
        };
        let event_use = match (event.is_null(), blocks) {
            (false, _) => EventUse::Returned,
            (true, true) => EventUse::Blocking,
            (true, false) => EventUse::None,
        };
        let Some(runtime) =
            queue
                .runtime
                .enqueue(command, op.into(), wait_list, order, event_use)?
        else {
            return Ok(());
        };
        let _wait = blocks.then(|| queue.context.waiting("a blocking call", [&*runtime]));
        if blocks && queue.runtime.wait_for(&runtime) != CL_COMPLETE {
            let worst = waited_for.iter().map(|event| event.status()).min();
            if let Some(status @ ..CL_COMPLETE) = worst {
                return Err(error!(
                    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                    "an event in the wait list ended with status {status}"
                ));
            }
            // The only other way for a command that can block to fail.
            queue.context.runtime.group.check_not_lost()?;
        }
        hand_out(event, runtime, command, queue);
        Ok(())
    }

    pub fn replay(self, parts: Vec<ReplayPart>) -> Result<()> {
        if !HAS_ENQUEUED.load(Relaxed) {
            mark_first_command();
        }
        let event_use = if self.event.is_null() {
            EventUse::None
        } else {
            EventUse::Returned
        };
        if let Some(made) = self
            .queue
            .runtime
            .replay(parts, self.wait_list, event_use)?
        {
            hand_out(self.event, made, CL_COMMAND_COMMAND_BUFFER_KHR, self.queue);
        }
        Ok(())
    }
}

#[inline]
fn hand_out(
    to: Out<cl_event>,
    runtime: Arc<sched::Event>,
    command: cl_command_type,
    queue: Ref<Queue>,
) {
    if !to.is_null() {
        let (context, queue) = (queue.context.clone(), Some(queue));
        let made = Event {
            runtime,
            command,
            queue,
            context,
        };
        to.put(Ref::new(made).hand_out());
    }
}

/// Lets a test runner tell a test that did something from one that returned early.
#[cold]
fn mark_first_command() {
    HAS_ENQUEUED.store(true, Relaxed);
    if let Some(path) = &SETTINGS.enqueue_mark
        && let Err(error) = File::options().append(true).create(true).open(path)
    {
        log::warn!("RESCL_ENQUEUE_MARK: {}: {error}", path.display());
    }
}
