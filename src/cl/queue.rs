//! Command queues, and the commands that only order others.

use super::args::Properties;
use super::device_info::QUEUE_PROPERTIES;
use super::event::events_of;
use super::prelude::*;
use crate::runtime::{Order, Work};

pub(super) struct Queue {
    pub runtime: runtime::Queue,
    pub context: Ref<Context>,
    flags: cl_command_queue_properties,
    properties: Properties<cl_queue_properties>,
}

impl Queue {
    pub fn profiles(&self) -> bool {
        self.flags & CL_QUEUE_PROFILING_ENABLE != 0
    }
}

fn create(
    context: Ref<Context>,
    device: usize,
    flags: cl_command_queue_properties,
    properties: Properties<cl_queue_properties>,
) -> Result<Ref<Queue>> {
    ensure!(
        flags & !QUEUE_PROPERTIES == 0,
        CL_INVALID_VALUE,
        "{flags:#x} has an unknown queue property"
    );
    let out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
    let profiles = flags & CL_QUEUE_PROFILING_ENABLE != 0;
    let runtime = runtime::Queue::new(context.runtime.clone(), device, out_of_order, profiles)?;
    Ok(Ref::new(Queue {
        runtime,
        context,
        flags,
        properties,
    }))
}

pub(super) fn clCreateCommandQueue(
    context: Handle<Context>,
    device: Handle<Device>,
    flags: cl_command_queue_properties,
) -> Result<Ref<Queue>> {
    let context = context.get()?;
    let device = context.position(&device.get()?)?;
    create(context, device, flags, Properties::default())
}

pub(super) fn clCreateCommandQueueWithProperties(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: In<cl_queue_properties>,
) -> Result<Ref<Queue>> {
    let context = context.get()?;
    let device = context.position(&device.get()?)?;
    let properties = properties.properties();
    if let Some(name) = properties.repeated_name() {
        return Err(error!(
            CL_INVALID_VALUE,
            "property {name:#x} is given twice"
        ));
    }
    let (mut flags, mut has_size) = (0, false);
    for (name, value) in properties.pairs() {
        match cl_uint::try_from(name) {
            Ok(CL_QUEUE_PROPERTIES) => flags = value,
            Ok(CL_QUEUE_SIZE) => has_size = true,
            _ => {
                return Err(error!(
                    CL_INVALID_VALUE,
                    "{name:#x} is not a queue property"
                ));
            }
        }
    }
    let on_device = CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    ensure!(
        flags & on_device != on_device,
        CL_INVALID_QUEUE_PROPERTIES,
        "the device has no on-device queues"
    );
    ensure!(
        !has_size,
        CL_INVALID_VALUE,
        "CL_QUEUE_SIZE is only for on-device queues"
    );
    create(context, device, flags, properties)
}

pub(super) fn clRetainCommandQueue(queue: Handle<Queue>) -> Result<()> {
    queue.retain()
}

pub(super) fn clReleaseCommandQueue(queue: Handle<Queue>) -> Result<()> {
    queue.release()
}

pub(super) fn clGetCommandQueueInfo(
    queue: Handle<Queue>,
    name: cl_command_queue_info,
) -> Result<Info> {
    let queue = queue.get()?;
    Ok(match name {
        CL_QUEUE_CONTEXT => Info::of(queue.context.raw()),
        CL_QUEUE_DEVICE => Info::of(queue.context.devices[queue.runtime.device()].raw()),
        CL_QUEUE_REFERENCE_COUNT => Info::of(queue.reference_count()),
        CL_QUEUE_PROPERTIES => Info::of(queue.flags),
        CL_QUEUE_PROPERTIES_ARRAY => Info::list(queue.properties.0.iter().copied()),
        CL_QUEUE_DEVICE_DEFAULT => Info::of::<usize>(0),
        CL_QUEUE_SIZE => {
            return Err(error!(
                CL_INVALID_COMMAND_QUEUE,
                "only on-device queues have a size"
            ));
        }
        _ => return Err(unknown_query(name)),
    })
}

pub(super) fn clFlush(queue: Handle<Queue>) -> Result<()> {
    queue.borrow()?.runtime.flush();
    Ok(())
}

pub(super) fn clFinish(queue: Handle<Queue>) -> Result<()> {
    queue.get()?.runtime.finish()
}

pub(super) fn clEnqueueMarkerWithWaitList(
    queue: Handle<Queue>,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let order = Order {
        follows_all: wait_count == 0,
        precedes_all: false,
    };
    Enqueue::new(queue, wait_count, wait_list, event)?
        .ordered(order)
        .submit(CL_COMMAND_MARKER, Work::Nothing)
}

pub(super) fn clEnqueueBarrierWithWaitList(
    queue: Handle<Queue>,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let order = Order {
        follows_all: wait_count == 0,
        precedes_all: true,
    };
    Enqueue::new(queue, wait_count, wait_list, event)?
        .ordered(order)
        .submit(CL_COMMAND_BARRIER, Work::Nothing)
}

pub(super) fn clEnqueueMarker(queue: Handle<Queue>, event: Out<cl_event>) -> Result<()> {
    queue.get()?;
    ensure!(!event.is_null(), CL_INVALID_VALUE, "event is NULL");
    clEnqueueMarkerWithWaitList(queue, 0, Address(0).elements(), event)
}

pub(super) fn clEnqueueBarrier(queue: Handle<Queue>) -> Result<()> {
    let order = Order {
        follows_all: true,
        precedes_all: true,
    };
    queue
        .get()?
        .runtime
        .enqueue(Work::Nothing, Vec::new(), order, false);
    Ok(())
}

pub(super) fn clEnqueueWaitForEvents(
    queue: Handle<Queue>,
    count: cl_uint,
    events: In<cl_event>,
) -> Result<()> {
    let queue = queue.get()?;
    let events = super::handle::lookup_all(events.full_list(count as usize, "event_list")?)?;
    let order = Order {
        follows_all: false,
        precedes_all: true,
    };
    queue.runtime.enqueue(
        Work::Nothing,
        events_of(&queue.context, &events)?,
        order,
        false,
    );
    Ok(())
}
