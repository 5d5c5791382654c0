//! Shared virtual memory: allocation and commands.

use std::ops::Range;

use super::buffer::{KERNEL_ACCESS, check_flags, check_size};
use super::buffer_commands::{check_map, disjoint_copy, fill, migration};
use super::prelude::*;
use crate::cl::ffi::args::require_some;
use crate::command::{HostRange, MemoryAt, Op, Operand, Transfer};
use crate::hw::{GpuAddress, Rows};
use crate::mm::{Heap, MemoryKind, MemoryRef};
use crate::runtime::{BASE_ALIGNMENT, SvmRequest};
use crate::sched::PoolMark;

pub fn clSVMAlloc(
    context: Handle<Context>,
    flags: cl_svm_mem_flags,
    size: usize,
    alignment: cl_uint,
) -> Result<Address> {
    let context = context.borrow()?;
    check_flags(
        flags,
        KERNEL_ACCESS | CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS,
    )?;
    let fine_grain = flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0;
    if flags & CL_MEM_SVM_ATOMICS != 0 {
        ensure!(
            fine_grain,
            CL_INVALID_VALUE,
            "CL_MEM_SVM_ATOMICS needs CL_MEM_SVM_FINE_GRAIN_BUFFER"
        );
        let has_atomics = |device: &Ref<Device>| device.runtime.gpu.host_atomics;
        ensure!(
            context.devices.iter().all(has_atomics),
            CL_INVALID_VALUE,
            "a device in the context has no SVM atomics"
        );
    }
    check_size(&context, size)?;
    let alignment = if alignment == 0 {
        BASE_ALIGNMENT
    } else {
        alignment as usize
    };
    ensure!(
        alignment.is_power_of_two(),
        CL_INVALID_VALUE,
        "the alignment, {alignment}, is not a power of two"
    );
    let kind = match (fine_grain, flags & CL_MEM_SVM_ATOMICS) {
        (false, _) => MemoryKind::CoarseSvm,
        (true, 0) => MemoryKind::FineSvm,
        (true, _) => MemoryKind::AtomicSvm,
    };
    let request = SvmRequest {
        kind,
        size,
        alignment,
        kernels_write: flags & CL_MEM_READ_ONLY == 0,
        label: 0,
    };
    context.svm().allocate(request).map(Address)
}

pub fn clSVMFree(context: Handle<Context>, pointer: Address) -> Result<()> {
    let context = context.borrow()?;
    let group = &context.runtime.group;
    group.free_svm(GpuAddress(pointer.0 as u64), None);
    Ok(())
}

/// include/rescl/pool.h has the numbers.
pub fn clMarkPoolRESCL(
    context: Handle<Context>,
    mark: cl_uint,
    start: Address,
    size: usize,
) -> Result<()> {
    let context = context.borrow()?;
    let mark = match mark {
        1 => PoolMark::Created,
        2 => PoolMark::Destroyed,
        3 => PoolMark::SlotAllocated,
        4 => PoolMark::SlotFreed,
        _ => return Err(error!(CL_INVALID_VALUE, "{mark} is no mark")),
    };
    let group = &context.runtime.group;
    (group.observer).pool_marked(&group.memory, mark, start.0 as u64, size as u64)
}

pub fn clEnqueueSVMFree(
    enqueue: Enqueue,
    count: cl_uint,
    pointers: Array<*mut c_void>,
    callback: Option<
        unsafe extern "C" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void),
    >,
    user_data: Address,
) -> Result<()> {
    let pointers = pointers.as_input().cast::<GpuAddress>();
    // SAFETY: it has num_svm_pointers entries.
    let pointers = unsafe { pointers.list(count as usize, "svm_pointers") }?;
    let queue = enqueue.queue.clone();
    let op = match callback {
        None => Op::FreeSvm(pointers, queue.context.runtime.group.observer.call_stack()),
        Some(callback) => Op::Callback(Box::new(move || {
            let mut copy = pointers.clone();
            // SAFETY: the application's own function, with a live queue and a copy of its array.
            unsafe {
                callback(
                    queue.raw(),
                    count,
                    copy.as_mut_ptr().cast(),
                    user_data.pointer(),
                )
            }
        })),
    };
    enqueue.submit(CL_COMMAND_SVM_FREE, op)
}

pub fn clEnqueueSVMMemcpy(
    enqueue: Enqueue,
    blocking: cl_bool,
    target: Address,
    source: In<c_void>,
    size: usize,
) -> Result<()> {
    enqueue_copy(
        enqueue.blocking(blocking),
        CL_COMMAND_SVM_MEMCPY,
        target,
        source,
        size,
    )
}

/// With a size of 0, the pointers may be anything.
pub fn enqueue_copy(
    enqueue: Enqueue,
    command: cl_command_type,
    target: Address,
    source: In<c_void>,
    size: usize,
) -> Result<()> {
    if size == 0 {
        return enqueue.submit(command, Op::Nothing);
    }
    // SAFETY: src_ptr has `size` bytes until the command has ended.
    let from = unsafe { enqueue.pointer(source.address(), size, "src_ptr") }?;
    // SAFETY: and so has dst_ptr.
    let to = unsafe { enqueue.pointer(target, size, "dst_ptr") }?;
    enqueue.transfer(command, disjoint_copy(Transfer::linear(from, to, size))?)
}

pub fn clEnqueueSVMMemFill(
    enqueue: Enqueue,
    pointer: Address,
    pattern: In<c_void>,
    pattern_size: usize,
    size: usize,
) -> Result<()> {
    enqueue_fill(
        enqueue,
        CL_COMMAND_SVM_MEMFILL,
        pointer,
        (pattern, pattern_size),
        size,
    )
}

/// With a size of 0, the pointer need only be aligned.
pub fn enqueue_fill(
    enqueue: Enqueue,
    command: cl_command_type,
    pointer: Address,
    (pattern, pattern_size): (In<c_void>, usize),
    size: usize,
) -> Result<()> {
    // SAFETY: the pointer has `size` bytes until the command has ended.
    let to = unsafe {
        match size {
            0 => Operand::Host(HostRange::new(pointer.0, 0)),
            _ => enqueue.svm_pointer(pointer, size)?,
        }
    };
    // SAFETY: pattern has pattern_size bytes.
    let pattern = unsafe { pattern.bytes(pattern_size, "pattern") }?;
    enqueue.transfer(command, fill(to, pointer.0, size, pattern)?)
}

/// For a map or an unmap. Plain host memory needs neither, and gives `None`.
fn svm_at(enqueue: &Enqueue, pointer: Address, size: usize) -> Result<Option<MemoryAt>> {
    // SAFETY: nothing is accessed through an operand that is plain host memory.
    let operand = unsafe { enqueue.svm_pointer(pointer, size) }?;
    let found = operand.memory().cloned();
    ensure!(
        found
            .as_ref()
            .is_none_or(|it| it.allocation().owner().is_none()),
        CL_INVALID_VALUE,
        "{:#x} is device USM, which cannot be mapped",
        pointer.0
    );
    Ok(found)
}

pub fn clEnqueueSVMMap(
    enqueue: Enqueue,
    blocking: cl_bool,
    flags: cl_map_flags,
    pointer: Address,
    size: usize,
) -> Result<()> {
    let enqueue = enqueue.blocking(blocking);
    let start = svm_at(&enqueue, pointer, size)?;
    let access = check_map(flags, size)?;
    let Some(start) = start else {
        return enqueue.submit(CL_COMMAND_SVM_MAP, Op::Nothing);
    };
    let (allocation, offset) = (start.allocation().clone(), start.offset);
    enqueue.submit(
        CL_COMMAND_SVM_MAP,
        Op::Map {
            start,
            rows: Rows::one(size),
            access,
        },
    )?;
    allocation.maps().enqueued.add(offset);
    Ok(())
}

pub fn clEnqueueSVMUnmap(enqueue: Enqueue, pointer: Address) -> Result<()> {
    let Some(start) = svm_at(&enqueue, pointer, 0)? else {
        return enqueue.submit(CL_COMMAND_SVM_UNMAP, Op::Nothing);
    };
    let (allocation, offset) = (start.allocation().clone(), start.offset);
    ensure!(
        allocation.maps().enqueued.remove(offset),
        CL_INVALID_VALUE,
        "no map of clEnqueueSVMMap starts at {:#x}",
        pointer.0
    );
    (enqueue.submit(CL_COMMAND_SVM_UNMAP, Op::Unmap(start)))
        .inspect_err(|_| allocation.maps().enqueued.add(offset))
}

/// A hint, which does nothing for memory that cannot move.
pub fn clEnqueueSVMMigrateMem(
    enqueue: Enqueue,
    count: cl_uint,
    pointers: Array<*const c_void>,
    sizes: In<usize>,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    let (pointers, count) = (
        pointers.as_input().cast::<u64>(),
        require_some(count, "svm_pointers")?,
    );
    // SAFETY: it has num_svm_pointers entries.
    let pointers = unsafe { pointers.list(count as usize, "svm_pointers") }?;
    let (mut memory, mut in_system_memory) = (Vec::new(), Vec::new());
    for (index, start) in pointers.into_iter().enumerate() {
        // SAFETY: and so has this, unless it is NULL.
        let size = unsafe { sizes.at(index) }.unwrap_or(0);
        if (start, size) != (0, 0) {
            // SAFETY: nothing is accessed through an operand that is plain host memory.
            let operand = unsafe { enqueue.svm_pointer(Address(start as usize), size) }?;
            add_to_migration(&operand, size, &mut memory, &mut in_system_memory);
        }
    }
    let op = migration(flags, memory, in_system_memory)?;
    enqueue.submit(CL_COMMAND_SVM_MIGRATE_MEM, op)
}

/// A size of 0 stands for the whole allocation. Only malloc knows the size of one of its own.
pub fn add_to_migration(
    operand: &Operand,
    size: usize,
    memory: &mut Vec<MemoryRef>,
    pages: &mut Vec<Range<u64>>,
) {
    let start = operand.canonical_address() as u64;
    let given = start..start.saturating_add(size.max(1) as u64);
    let Some(at) = operand.memory() else {
        return pages.push(given);
    };
    if at.allocation().block().heap == Heap::SystemSvm {
        pages.push(if size == 0 {
            at.allocation().addresses()
        } else {
            given
        });
    }
    memory.push(at.memory.clone());
}
