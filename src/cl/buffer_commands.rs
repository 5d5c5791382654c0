//! Commands on a run of a buffer's bytes.

use super::handle::lookup_all;
use super::prelude::*;
use crate::runtime::{MapAccess, Place, Transfer, Work};

pub(super) fn clEnqueueReadBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: Address,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?.blocking(blocking);
    let buffer = enqueue.memory(buffer)?;
    buffer.check_range(offset, size)?;
    let host = enqueue.context().locate(host.require("ptr")?, size)?;
    buffer.check_host_reads()?;
    let transfer = Transfer::linear(buffer.runtime.place(offset), host, size);
    enqueue.transfer(CL_COMMAND_READ_BUFFER, transfer)
}

pub(super) fn clEnqueueWriteBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: In<c_void>,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?.blocking(blocking);
    let buffer = enqueue.memory(buffer)?;
    buffer.check_range(offset, size)?;
    let host = enqueue
        .context()
        .locate(host.address().require("ptr")?, size)?;
    buffer.check_host_writes()?;
    let transfer = Transfer::linear(host, buffer.runtime.place(offset), size);
    enqueue.transfer(CL_COMMAND_WRITE_BUFFER, transfer)
}

pub(super) fn clEnqueueCopyBuffer(
    queue: Handle<Queue>,
    source: Handle<Memory>,
    target: Handle<Memory>,
    source_offset: usize,
    target_offset: usize,
    size: usize,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let (source, target) = (enqueue.memory(source)?, enqueue.memory(target)?);
    source.check_range(source_offset, size)?;
    target.check_range(target_offset, size)?;
    target.check_writable()?;
    let (from, to) = (
        source.runtime.place(source_offset),
        target.runtime.place(target_offset),
    );
    enqueue.transfer(
        CL_COMMAND_COPY_BUFFER,
        disjoint_copy(Transfer::linear(from, to, size))?,
    )
}

pub(super) fn disjoint_copy(copy: Transfer) -> Result<Transfer> {
    ensure!(
        !copy.overlaps_itself(),
        CL_MEM_COPY_OVERLAP,
        "source and destination overlap"
    );
    Ok(copy)
}

pub(super) fn clEnqueueFillBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    pattern: In<c_void>,
    pattern_size: usize,
    offset: usize,
    size: usize,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let buffer = enqueue.memory(buffer)?;
    buffer.check_range(offset, size)?;
    buffer.check_writable()?;
    let transfer = fill(
        buffer.runtime.place(offset),
        offset,
        size,
        pattern,
        pattern_size,
    )?;
    enqueue.transfer(CL_COMMAND_FILL_BUFFER, transfer)
}

/// `start` is the offset or address that must be aligned to the pattern.
pub(super) fn fill(
    to: Place,
    start: usize,
    size: usize,
    pattern: In<c_void>,
    pattern_size: usize,
) -> Result<Transfer> {
    ensure!(
        pattern_size.is_power_of_two() && pattern_size <= 128,
        CL_INVALID_VALUE,
        "pattern_size is {pattern_size}; it must be a power of two up to 128"
    );
    ensure!(
        (start | size).is_multiple_of(pattern_size),
        CL_INVALID_VALUE,
        "the start, {start:#x}, and the size, {size}, must be multiples of pattern_size, {pattern_size}"
    );
    let pattern = pattern.bytes(pattern_size, "pattern")?.to_vec();
    Ok(Transfer::Fill { to, size, pattern })
}

pub(super) fn check_map(flags: cl_map_flags, size: usize) -> Result<MapAccess> {
    ensure!(size > 0, CL_INVALID_VALUE, "the size is 0");
    ensure!(
        flags == CL_MAP_WRITE_INVALIDATE_REGION || flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0,
        CL_INVALID_VALUE,
        "{flags:#x} is not a valid set of map flags"
    );
    Ok(match flags {
        CL_MAP_READ => MapAccess::Read,
        CL_MAP_WRITE_INVALIDATE_REGION => MapAccess::Overwrite,
        // No flag at all, too: programs pass that, and then write.
        _ => MapAccess::ReadWrite,
    })
}

pub(super) fn clEnqueueMapBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: cl_bool,
    flags: cl_map_flags,
    offset: usize,
    size: usize,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<Address> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?.blocking(blocking);
    let buffer = enqueue.memory(buffer)?;
    buffer.check_range(offset, size)?;
    let access = check_map(flags, size)?;
    if flags & CL_MAP_READ != 0 {
        buffer.check_host_reads()?;
    }
    if flags & !CL_MAP_READ != 0 {
        buffer.check_host_writes()?;
    }
    let memory = buffer.runtime.memory(offset);
    let work = enqueue.queue.runtime.prepare_map(memory, size, access)?;
    enqueue.submit(CL_COMMAND_MAP_BUFFER, work)?;
    let address = buffer.runtime.host_address() + offset;
    buffer.maps.lock().push(address);
    Ok(Address(address))
}

pub(super) fn clEnqueueUnmapMemObject(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    mapped: Address,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let buffer = enqueue.memory(buffer)?;
    let mut maps = buffer.maps.lock();
    let index = maps.iter().position(|&address| address == mapped.0);
    let index = index.ok_or_else(|| {
        error!(
            CL_INVALID_VALUE,
            "{:#x} is not a mapping of this buffer", mapped.0
        )
    })?;
    let memory = (buffer.runtime).memory(mapped.0 - buffer.runtime.host_address());
    let work = enqueue.queue.runtime.prepare_unmap(memory)?;
    maps.swap_remove(index);
    drop(maps);
    enqueue.submit(CL_COMMAND_UNMAP_MEM_OBJECT, work)
}

pub(super) fn check_migration_flags(flags: cl_mem_migration_flags) -> Result<()> {
    let known = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    ensure!(
        flags & !known == 0,
        CL_INVALID_VALUE,
        "{flags:#x} is not a valid set of migration flags"
    );
    Ok(())
}

/// A buffer stays where it was placed, and every device of its context reaches it there.
pub(super) fn clEnqueueMigrateMemObjects(
    queue: Handle<Queue>,
    count: cl_uint,
    buffers: In<cl_mem>,
    flags: cl_mem_migration_flags,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    for buffer in lookup_all::<Memory>(buffers.full_list(count as usize, "mem_objects")?)? {
        enqueue
            .queue
            .context
            .check_owns(&buffer.context, "a buffer")?;
    }
    check_migration_flags(flags)?;
    enqueue.submit(CL_COMMAND_MIGRATE_MEM_OBJECTS, Work::Nothing)
}
