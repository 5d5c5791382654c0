//! Commands on a run of a buffer's bytes.

use std::ops::Range;

use super::prelude::*;
use crate::command::{MapAccess, Migration, Op, Operand, Transfer};
use crate::hw::{Prefetch, Rows};
use crate::mm::{Heap, MemoryRef};

pub fn clEnqueueReadBuffer(
    enqueue: Enqueue,
    buffer: Handle<Memory>,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: Address,
) -> Result<()> {
    let enqueue = enqueue.blocking(blocking);
    let buffer = enqueue.buffer(buffer)?;
    buffer.check_range(offset, size)?;
    // SAFETY: ptr has `size` bytes until the command has ended.
    let host = unsafe { enqueue.pointer(host, size, "ptr") }?;
    buffer.check_host_reads()?;
    let transfer = Transfer::linear(buffer.runtime.operand(offset), host, size);
    enqueue.transfer(CL_COMMAND_READ_BUFFER, transfer)
}

pub fn clEnqueueWriteBuffer(
    enqueue: Enqueue,
    buffer: Handle<Memory>,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: In<c_void>,
) -> Result<()> {
    let enqueue = enqueue.blocking(blocking);
    let buffer = enqueue.buffer(buffer)?;
    buffer.check_range(offset, size)?;
    // SAFETY: ptr has `size` bytes until the command has ended.
    let host = unsafe { enqueue.pointer(host.address(), size, "ptr") }?;
    buffer.check_host_writes(offset, size)?;
    let transfer = Transfer::linear(host, buffer.runtime.operand(offset), size);
    enqueue.transfer(CL_COMMAND_WRITE_BUFFER, transfer)
}

pub fn clEnqueueCopyBuffer(
    enqueue: Enqueue,
    source: Handle<Memory>,
    target: Handle<Memory>,
    source_offset: usize,
    target_offset: usize,
    size: usize,
) -> Result<()> {
    let (source, target) = (enqueue.buffer(source)?, enqueue.buffer(target)?);
    source.check_range(source_offset, size)?;
    target.check_range(target_offset, size)?;
    target.check_writable(target_offset, size)?;
    let (from, to) = (
        source.runtime.operand(source_offset),
        target.runtime.operand(target_offset),
    );
    enqueue.transfer(
        CL_COMMAND_COPY_BUFFER,
        disjoint_copy(Transfer::linear(from, to, size))?,
    )
}

pub fn disjoint_copy(copy: Transfer) -> Result<Transfer> {
    ensure!(
        !copy.overlaps_itself(),
        CL_MEM_COPY_OVERLAP,
        "source and destination overlap"
    );
    Ok(copy)
}

pub fn clEnqueueFillBuffer(
    enqueue: Enqueue,
    buffer: Handle<Memory>,
    pattern: In<c_void>,
    pattern_size: usize,
    offset: usize,
    size: usize,
) -> Result<()> {
    let buffer = enqueue.buffer(buffer)?;
    buffer.check_range(offset, size)?;
    buffer.check_writable(offset, size)?;
    // SAFETY: pattern has pattern_size bytes.
    let pattern = unsafe { pattern.bytes(pattern_size, "pattern") }?;
    let transfer = fill(buffer.runtime.operand(offset), offset, size, pattern)?;
    enqueue.transfer(CL_COMMAND_FILL_BUFFER, transfer)
}

/// `start` is the offset or address that must be aligned to the pattern.
pub fn fill(to: Operand, start: usize, size: usize, pattern: &[u8]) -> Result<Transfer> {
    let pattern_size = pattern.len();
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
    Ok(Transfer::fill(pattern.to_vec(), to, size))
}

pub fn check_map(flags: cl_map_flags, size: usize) -> Result<MapAccess> {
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

pub fn clEnqueueMapBuffer(
    enqueue: Enqueue,
    buffer: Handle<Memory>,
    blocking: cl_bool,
    flags: cl_map_flags,
    offset: usize,
    size: usize,
) -> Result<Address> {
    let enqueue = enqueue.blocking(blocking);
    let buffer = enqueue.buffer(buffer)?;
    buffer.check_range(offset, size)?;
    let access = check_map(flags, size)?;
    if flags & CL_MAP_READ != 0 {
        buffer.check_host_reads()?;
    }
    if flags & !CL_MAP_READ != 0 {
        buffer.check_host_writes(offset, size)?;
    }
    let (view, start) = (buffer.runtime.prepare_view()?, buffer.runtime.at(offset));
    enqueue.submit(
        CL_COMMAND_MAP_BUFFER,
        Op::Map {
            start,
            rows: Rows::one(size),
            access,
        },
    )?;
    buffer.runtime.maps.lock().add(offset);
    Ok(Address(view + offset))
}

pub fn clEnqueueUnmapMemObject(
    enqueue: Enqueue,
    memory: Handle<Memory>,
    mapped: Address,
) -> Result<()> {
    let memory = enqueue.memory(memory)?;
    ensure!(
        memory.pipe.is_none(),
        CL_INVALID_MEM_OBJECT,
        "a pipe is never mapped"
    );
    let (buffer, host_copy) = (&memory.runtime, memory.host_copy());
    let view = host_copy.map(|it| it.address).or(buffer.view_address());
    let offset = mapped.0.wrapping_sub(view.unwrap_or(0));
    ensure!(
        buffer.maps.lock().remove(offset),
        CL_INVALID_VALUE,
        "{:#x} is not a mapping of this memory object",
        mapped.0
    );
    let submit = |op| enqueue.submit(CL_COMMAND_UNMAP_MEM_OBJECT, op);
    let submitted = match host_copy {
        Some(copy) => copy.unmap(offset, submit),
        None => submit(Op::Unmap(buffer.at(offset))),
    };
    submitted.inspect_err(|_| buffer.maps.lock().add(offset))
}

/// Only movable memory, system SVM and shared USM move. Every device reaches the rest where it is.
pub fn migration(
    flags: cl_mem_migration_flags,
    mut memory: Vec<MemoryRef>,
    system: Vec<Range<u64>>,
) -> Result<Op> {
    let known = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    ensure!(
        flags & !known == 0,
        CL_INVALID_VALUE,
        "{flags:#x} is not a valid set of migration flags"
    );
    memory.retain(|it| {
        matches!(
            it.allocation().block().heap,
            Heap::Movable | Heap::SystemSvm
        )
    });
    let to = match flags & CL_MIGRATE_MEM_OBJECT_HOST {
        0 => Prefetch::ToDevice,
        _ => Prefetch::ToHost,
    };
    Ok(Op::Migrate(Migration { to, memory, system }))
}

pub fn clEnqueueMigrateMemObjects(
    enqueue: Enqueue,
    count: cl_uint,
    buffers: In<cl_mem>,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    let mut memory = Vec::new();
    // SAFETY: it has num_mem_objects entries.
    for buffer in unsafe { buffers.some_handles::<Memory>(count, "mem_objects") }? {
        enqueue
            .queue
            .context
            .check_owns(&buffer.context, "a buffer")?;
        memory.push(MemoryRef::Region(buffer.runtime.region.clone()));
    }
    let op = migration(flags, memory, Vec::new())?;
    enqueue.submit(CL_COMMAND_MIGRATE_MEM_OBJECTS, op)
}
