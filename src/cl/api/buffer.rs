//! Creating and describing buffers.

use super::context::{ObjectCallback, destructor};
use super::image_info::as_memory_object;
use super::prelude::*;
use crate::command::HostRange;
use crate::runtime::{BASE_ALIGNMENT, Buffer, BufferSpec, Origin};

pub const KERNEL_ACCESS: cl_mem_flags = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: cl_mem_flags =
    CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
pub const HOST_POINTER: cl_mem_flags =
    CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;
/// All that a new buffer or image may have.
pub const CREATION: cl_mem_flags = KERNEL_ACCESS | HOST_ACCESS | HOST_POINTER;

/// Checks that only `known` flags are set, and no two that exclude each other.
pub fn check_flags(flags: cl_mem_flags, known: cl_mem_flags) -> Result<()> {
    ensure!(
        flags & !known == 0,
        CL_INVALID_VALUE,
        "flags {:#x} are not for this call",
        flags & !known
    );
    let exclusive = [
        KERNEL_ACCESS,
        HOST_ACCESS,
        CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR,
        CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR,
    ];
    for set in exclusive.map(|group| flags & group) {
        ensure!(
            set.count_ones() <= 1,
            CL_INVALID_VALUE,
            "flags {set:#x} exclude each other"
        );
    }
    Ok(())
}

pub fn check_size(context: &Context, size: usize) -> Result<()> {
    runtime::check_size(size, context.runtime.max_allocation)
}

pub fn check_host_pointer(flags: cl_mem_flags, host: Address) -> Result<()> {
    ensure!(
        host.is_null() == (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) == 0),
        CL_INVALID_HOST_PTR,
        "host_ptr must be given with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and only then"
    );
    Ok(())
}

pub fn clCreateBuffer(
    context: Handle<Context>,
    flags: cl_mem_flags,
    size: usize,
    host: Address,
) -> Result<Ref<Memory>> {
    clCreateBufferWithProperties(context, Properties::default(), flags, size, host)
}

pub fn clCreateBufferWithProperties(
    context: Handle<Context>,
    properties: Properties<cl_mem_properties>,
    flags: cl_mem_flags,
    size: usize,
    host: Address,
) -> Result<Ref<Memory>> {
    let context = context.get()?;
    ensure!(
        properties.repeated_name().is_none(),
        CL_INVALID_PROPERTY,
        "a property is given twice"
    );
    let mut has_device_address = false;
    for (name, value) in properties.pairs() {
        ensure!(
            name == CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT,
            CL_INVALID_PROPERTY,
            "{name:#x} is not a buffer property"
        );
        has_device_address = value != 0;
    }
    check_flags(flags, CREATION)?;
    check_size(&context, size)?;
    check_host_pointer(flags, host)?;

    // SAFETY: host_ptr has `size` bytes, and with CL_MEM_USE_HOST_PTR the application keeps them.
    let range = unsafe { HostRange::new(host.0, size) };
    let spec = BufferSpec {
        size,
        kernels_write: flags & CL_MEM_READ_ONLY == 0,
        has_device_address,
        reported_as: None,
        origin: match flags & CL_MEM_USE_HOST_PTR {
            0 => Origin::New {
                is_in_host_memory: flags & CL_MEM_ALLOC_HOST_PTR != 0,
                copy_of: Some(range).filter(|_| !host.is_null()),
            },
            _ => Origin::InPlace(range),
        },
    };
    // SAFETY: likewise.
    let runtime = unsafe { Buffer::new(&context.runtime, spec) }?;
    Ok(Ref::new(Memory {
        runtime,
        image: None,
        pipe: None,
        parent: None,
        context,
        flags,
        properties,
    }))
}

pub fn clCreateSubBuffer(
    buffer: Handle<Memory>,
    flags: cl_mem_flags,
    kind: cl_buffer_create_type,
    region: In<c_void>,
) -> Result<Ref<Memory>> {
    let parent = buffer.get()?;
    parent.check_is_buffer()?;
    ensure!(
        parent.parent.is_none(),
        CL_INVALID_MEM_OBJECT,
        "the buffer is itself a sub-buffer"
    );
    check_flags(flags, KERNEL_ACCESS | HOST_ACCESS)?;
    let flags = inherit(flags, parent.flags)?;
    ensure!(
        kind == CL_BUFFER_CREATE_TYPE_REGION,
        CL_INVALID_VALUE,
        "{kind:#x} is not a buffer_create_type"
    );
    // SAFETY: for this type it is a cl_buffer_region.
    let region = unsafe { region.cast::<[usize; 2]>().at(0) };
    let [origin, size] =
        region.ok_or_else(|| error!(CL_INVALID_VALUE, "buffer_create_info is NULL"))?;
    parent.check_range(origin, size)?;
    ensure!(size > 0, CL_INVALID_BUFFER_SIZE, "the size is 0");
    ensure!(
        origin.is_multiple_of(BASE_ALIGNMENT),
        CL_MISALIGNED_SUB_BUFFER_OFFSET,
        "the origin, {origin}, is not a multiple of {BASE_ALIGNMENT}"
    );
    Ok(Ref::new(Memory {
        runtime: parent
            .runtime
            .sub_buffer(origin, size, flags & CL_MEM_READ_ONLY == 0),
        image: None,
        pipe: None,
        context: parent.context.clone(),
        flags,
        properties: Properties::default(),
        parent: Some((parent, origin)),
    }))
}

/// A sub-buffer or an image takes its parent's access where it names none, and may only narrow it.
pub fn inherit(mut flags: cl_mem_flags, parent: cl_mem_flags) -> Result<cl_mem_flags> {
    for (group, unrestricted) in [(KERNEL_ACCESS, CL_MEM_READ_WRITE), (HOST_ACCESS, 0)] {
        let (own, limit) = (flags & group, parent & group);
        ensure!(
            [0, limit, CL_MEM_HOST_NO_ACCESS].contains(&own) || [0, unrestricted].contains(&limit),
            CL_INVALID_VALUE,
            "flag {own:#x} allows more than the parent's {limit:#x}"
        );
        if own == 0 {
            flags |= limit;
        }
    }
    Ok(flags | parent & HOST_POINTER)
}

pub fn clRetainMemObject(memory: Handle<Memory>) -> Result<()> {
    memory.retain()
}

pub fn clReleaseMemObject(memory: Handle<Memory>) -> Result<()> {
    memory.release()
}

pub fn clSetMemObjectDestructorCallback(
    memory: Handle<Memory>,
    callback: ObjectCallback,
    user_data: Address,
) -> Result<()> {
    let memory = memory.get()?;
    memory
        .runtime
        .region
        .destructors
        .push(destructor(callback, memory.raw(), user_data)?);
    Ok(())
}

pub fn clGetMemObjectInfo(memory: Handle<Memory>, name: cl_mem_info) -> Result<Info> {
    let memory = memory.borrow()?;
    if let Some(answer) = (memory.image.as_ref()).and_then(|it| as_memory_object(it, name)) {
        return Ok(answer);
    }
    let (buffer, parent) = (&memory.runtime, memory.parent.as_ref());
    Ok(match name {
        CL_MEM_TYPE if memory.pipe.is_some() => Info::of(CL_MEM_OBJECT_PIPE),
        CL_MEM_TYPE => Info::of(CL_MEM_OBJECT_BUFFER),
        CL_MEM_FLAGS => Info::of(memory.flags),
        CL_MEM_SIZE => Info::of(buffer.size()),
        CL_MEM_HOST_PTR if memory.flags & CL_MEM_USE_HOST_PTR != 0 => {
            Info::of(buffer.view_address().unwrap_or(0))
        }
        CL_MEM_HOST_PTR => Info::of::<usize>(0),
        CL_MEM_MAP_COUNT => Info::of(buffer.maps.lock().total() as cl_uint),
        CL_MEM_REFERENCE_COUNT => Info::of(memory.reference_count()),
        CL_MEM_CONTEXT => Info::of(memory.context.raw()),
        CL_MEM_ASSOCIATED_MEMOBJECT => {
            Info::of(parent.map(|(parent, _)| parent.raw()).unwrap_or_default())
        }
        CL_MEM_OFFSET => Info::of(parent.map_or(0, |(_, origin)| *origin)),
        CL_MEM_USES_SVM_POINTER => Info::of(buffer.is_svm()),
        CL_MEM_PROPERTIES => Info::list(memory.properties.0.iter().copied()),
        CL_MEM_DEVICE_ADDRESS_EXT => {
            ensure!(
                buffer.has_device_address && memory.image.is_none(),
                CL_INVALID_OPERATION,
                "the buffer was made without CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT"
            );
            Info::list(
                memory
                    .context
                    .devices
                    .iter()
                    .map(|_| buffer.region.address().0),
            )
        }
        _ => return Err(unknown_query(name)),
    })
}
