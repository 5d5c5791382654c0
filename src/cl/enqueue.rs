//! What every `clEnqueue…` call has in common: the queue, the wait list and the event.

use super::event::events_of;
use super::handle::lookup_all;
use super::prelude::*;
use crate::runtime::{Order, Transfer, Work};

pub(super) struct Enqueue {
    pub queue: Ref<Queue>,
    wait_list: Vec<Arc<runtime::Event>>,
    event: Out<cl_event>,
    order: Order,
    blocks: bool,
}

impl Enqueue {
    pub fn new(
        queue: Handle<Queue>,
        wait_count: cl_uint,
        wait_list: In<cl_event>,
        event: Out<cl_event>,
    ) -> Result<Self> {
        let queue = queue.get()?;
        let events = (wait_list
            .list(wait_count as usize, "event_wait_list")
            .and_then(lookup_all))
        .map_err(|cause| error!(CL_INVALID_EVENT_WAIT_LIST, "{}", cause.reason))?;
        let wait_list = events_of(&queue.context, &events)?;
        Ok(Self {
            queue,
            wait_list,
            event,
            order: Order::default(),
            blocks: false,
        })
    }

    pub fn ordered(self, order: Order) -> Self {
        Self { order, ..self }
    }

    pub fn blocking(self, blocking: cl_bool) -> Self {
        Self {
            blocks: blocking != CL_FALSE,
            ..self
        }
    }

    pub fn context(&self) -> &runtime::Context {
        &self.queue.context.runtime
    }

    /// Looks up a buffer that the command uses.
    pub fn memory(&self, memory: Handle<Memory>) -> Result<Ref<Memory>> {
        let memory = memory.get()?;
        self.queue
            .context
            .check_owns(&memory.context, "the buffer")?;
        Ok(memory)
    }

    pub fn transfer(self, command: cl_command_type, transfer: Transfer) -> Result<()> {
        let work = self.queue.runtime.prepare_transfer(transfer)?;
        self.submit(command, work)
    }

    pub fn submit(self, command: cl_command_type, work: Work) -> Result<()> {
        let Self {
            queue,
            wait_list,
            event,
            order,
            blocks,
        } = self;
        let waited_for = if blocks {
            wait_list.clone()
        } else {
            Vec::new()
        };
        let is_observed = blocks || !event.is_null();
        let Some(runtime) = queue.runtime.enqueue(work, wait_list, order, is_observed) else {
            return Ok(());
        };
        if blocks && queue.runtime.wait_for(&runtime) != CL_COMPLETE {
            let worst = waited_for.iter().map(|event| event.status()).min();
            if let Some(status @ ..CL_COMPLETE) = worst {
                return Err(error!(
                    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                    "an event in the wait list ended with status {status}"
                ));
            }
            // The only other way for a command to fail.
            queue.context.runtime.check_not_lost()?;
        }
        if !event.is_null() {
            let context = queue.context.clone();
            event.put(
                Ref::new(Event {
                    runtime,
                    command,
                    queue: Some(queue),
                    context,
                })
                .hand_out(),
            );
        }
        Ok(())
    }
}
