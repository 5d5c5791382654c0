//! `cl_khr_command_buffer`: the object and its replay. A recorded copy or fill has the entry point
//! of its `clEnqueue…` twin.

use super::launch::read_range;
use super::mutable_dispatch::{ASSERTS, read_launch_properties};
use super::prelude::*;
use super::svm;
use crate::cl::objects::{CommandBuffer, Contents, MutableCommand};
use crate::cl::record::Record;
use crate::command::Op;
use crate::os::sync::Mutex;
use crate::runtime::{Content, RecordedLaunch, Recording};

pub const CAPABILITIES: cl_device_command_buffer_capabilities_khr =
    CL_COMMAND_BUFFER_CAPABILITY_KERNEL_PRINTF_KHR
        | CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR;

const FLAGS: cl_command_buffer_flags_khr =
    CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR | CL_COMMAND_BUFFER_MUTABLE_KHR;
/// `opencl-sys` has 0x1287 for it.
const CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR: cl_command_buffer_properties_khr = 0x12B7;

pub fn clCreateCommandBufferKHR(
    count: cl_uint,
    queues: In<cl_command_queue>,
    properties: Properties<cl_command_buffer_properties_khr>,
) -> Result<Ref<CommandBuffer>> {
    let queue = only_queue(count, queues)?;
    if let Some(name) = properties.repeated_name() {
        return Err(error!(
            CL_INVALID_VALUE,
            "property {name:#x} is given twice"
        ));
    }
    let (mut flags, mut asserts) = (0, 0);
    for (name, value) in properties.pairs() {
        match name {
            CL_COMMAND_BUFFER_FLAGS_KHR if value & !FLAGS == 0 => flags = value,
            CL_COMMAND_BUFFER_FLAGS_KHR
                if value & !FLAGS == CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR =>
            {
                return Err(error!(
                    CL_INVALID_PROPERTY,
                    "CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR needs cl_khr_command_buffer_multi_device"
                ));
            }
            CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR if value & !ASSERTS == 0 => {
                asserts = value
            }
            _ => {
                return Err(error!(
                    CL_INVALID_VALUE,
                    "{name:#x} with the value {value:#x} is no property of a command buffer"
                ));
            }
        }
    }
    let group = queue.context.runtime.group.clone();
    let is_out_of_order = queue.flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
    let contents = Contents {
        recording: Recording::new(group, queue.runtime.device, is_out_of_order),
        memory: Vec::new(),
        launches: Vec::new(),
    };
    Ok(Ref::new(CommandBuffer {
        contents: Mutex::new(contents),
        queue,
        is_mutable: flags & CL_COMMAND_BUFFER_MUTABLE_KHR != 0,
        asserts,
        properties,
    }))
}

fn only_queue(count: cl_uint, queues: In<cl_command_queue>) -> Result<Ref<Queue>> {
    ensure!(
        count == 1,
        CL_INVALID_VALUE,
        "num_queues is {count}; a command buffer has one queue"
    );
    // SAFETY: it has num_queues entries.
    Ok(unsafe { queues.handles(count, "queues") }?.remove(0))
}

pub fn clRetainCommandBufferKHR(buffer: Handle<CommandBuffer>) -> Result<()> {
    buffer.retain()
}

pub fn clReleaseCommandBufferKHR(buffer: Handle<CommandBuffer>) -> Result<()> {
    buffer.release()
}

pub fn clFinalizeCommandBufferKHR(buffer: Handle<CommandBuffer>) -> Result<()> {
    buffer.get()?.with_contents(|it| it.recording.finalise())
}

pub fn clEnqueueCommandBufferKHR(
    count: cl_uint,
    queues: In<cl_command_queue>,
    buffer: Handle<CommandBuffer>,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let buffer = buffer.get()?;
    let queue = match (count, queues.is_null()) {
        (0, true) => buffer.queue.clone(),
        _ => only_queue(count, queues)?,
    };
    (buffer.queue.context).check_owns(&queue.context, "the queue")?;
    ensure!(
        queue.runtime.device == buffer.queue.runtime.device,
        CL_INVALID_DEVICE,
        "the queue is of another device than the command buffer's"
    );
    // SAFETY: the list has num_events_in_wait_list entries.
    let enqueue = unsafe { Enqueue::new(queue, event).with_wait_list(wait_count, wait_list) }?;
    let parts = buffer.with_contents(|it| it.recording.replay(enqueue.queue.runtime.pool()))?;
    enqueue.replay(parts)
}

pub fn clCommandBarrierWithWaitListKHR(enqueue: Enqueue) -> Result<()> {
    enqueue.submit(CL_COMMAND_BARRIER, Op::Nothing)
}

pub fn clCommandSVMMemcpyKHR(
    enqueue: Enqueue,
    target: Address,
    source: In<c_void>,
    size: usize,
) -> Result<()> {
    svm::clEnqueueSVMMemcpy(enqueue, CL_FALSE, target, source, size)
}

pub fn clCommandNDRangeKernelKHR(
    mut record: Record,
    kernel: Handle<Kernel>,
    dimensions: cl_uint,
    offset: In<usize>,
    global: In<usize>,
    local: In<usize>,
) -> Result<()> {
    let (fields, asserts) = read_launch_properties(&record.properties)?;
    let (buffer, kernel) = (record.buffer.clone(), kernel.get()?);
    (buffer.queue.context).check_owns(&kernel.program.context, "the kernel")?;
    ensure!(
        buffer.asserts | asserts == 0 || !local.is_null(),
        CL_INVALID_VALUE,
        "local_work_size is NULL, but the launch asserts that it gets no more work-groups"
    );
    let launch = RecordedLaunch {
        range: read_range(dimensions, offset, global, Some(local))?,
        kernel: kernel.runtime.lock().clone(),
    };
    if !buffer.is_mutable || fields & CL_MUTABLE_DISPATCH_ARGUMENTS_KHR == 0 {
        launch.kernel.check_arguments_are_set()?;
    }
    let command = Ref::new(MutableCommand {
        index: record.add(CL_COMMAND_NDRANGE_KERNEL, Content::Launch(launch))?,
        buffer: buffer.downgrade(),
        kernel,
        fields,
        properties: std::mem::take(&mut record.properties),
    });
    record.handle.put(command.raw());
    buffer.contents.lock().launches.push(command);
    Ok(())
}

pub fn clGetCommandBufferInfoKHR(
    buffer: Handle<CommandBuffer>,
    name: cl_command_buffer_info_khr,
) -> Result<Info> {
    let buffer = buffer.borrow()?;
    Ok(match name {
        CL_COMMAND_BUFFER_NUM_QUEUES_KHR => Info::of::<cl_uint>(1),
        CL_COMMAND_BUFFER_QUEUES_KHR => Info::of(buffer.queue.raw()),
        CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => Info::of(buffer.reference_count()),
        CL_COMMAND_BUFFER_STATE_KHR => Info::of(match &buffer.contents.lock().recording {
            it if it.is_executable() => CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR,
            it if it.is_finalised() => CL_COMMAND_BUFFER_STATE_FINALIZED_KHR,
            _ => CL_COMMAND_BUFFER_STATE_RECORDING_KHR,
        }),
        CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => Info::list(buffer.properties.0.iter().copied()),
        CL_COMMAND_BUFFER_CONTEXT_KHR => Info::of(buffer.queue.context.raw()),
        _ => return Err(unknown_query(name)),
    })
}
