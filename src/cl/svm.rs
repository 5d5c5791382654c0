//! Shared virtual memory: allocation and commands.

use super::buffer::{KERNEL_ACCESS, check_flags, check_size};
use super::buffer_commands::{check_map, check_migration_flags, disjoint_copy, fill};
use super::prelude::*;
use crate::hw::Prefetch;
use crate::runtime::{BASE_ALIGNMENT, Grain, Place, Transfer, Work};

pub(super) fn clSVMAlloc(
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
    check_size(context, size)?;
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
    let grain = match (fine_grain, flags & CL_MEM_SVM_ATOMICS) {
        (false, _) => Grain::Coarse,
        (true, 0) => Grain::Fine,
        (true, _) => Grain::FineWithAtomics,
    };
    let kernels_write = flags & CL_MEM_READ_ONLY == 0;
    (context
        .runtime
        .svm_allocate(size, alignment, grain, kernels_write))
    .map(Address)
}

pub(super) fn clSVMFree(context: Handle<Context>, pointer: Address) -> Result<()> {
    let context = &context.borrow()?.runtime;
    context.svm_free(pointer.0, &context.call_stack());
    Ok(())
}

pub(super) fn clEnqueueSVMFree(
    queue: Handle<Queue>,
    count: cl_uint,
    pointers: Out<*mut c_void>,
    callback: Option<
        unsafe extern "C" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void),
    >,
    user_data: Address,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let mut pointers = pointers
        .as_input()
        .cast::<usize>()
        .list(count as usize, "svm_pointers")?;
    let queue = enqueue.queue.clone();
    let call = queue.context.runtime.call_stack();
    let free = move || match callback {
        // SAFETY: the application's own function, with a live queue and a copy of its array.
        Some(callback) => unsafe {
            callback(
                queue.raw(),
                count,
                pointers.as_mut_ptr().cast(),
                user_data.pointer(),
            )
        },
        None => pointers
            .into_iter()
            .for_each(|pointer| queue.context.runtime.svm_free(pointer, &call)),
    };
    enqueue.submit(CL_COMMAND_SVM_FREE, Work::Call(Box::new(free)))
}

pub(super) fn clEnqueueSVMMemcpy(
    queue: Handle<Queue>,
    blocking: cl_bool,
    target: Address,
    source: In<c_void>,
    size: usize,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?.blocking(blocking);
    let from = enqueue
        .context()
        .locate(source.address().require("src_ptr")?, size)?;
    let to = enqueue.context().locate(target.require("dst_ptr")?, size)?;
    enqueue.transfer(
        CL_COMMAND_SVM_MEMCPY,
        disjoint_copy(Transfer::linear(from, to, size))?,
    )
}

impl Enqueue {
    fn svm(&self, pointer: Address, size: usize) -> Result<Place> {
        self.context().locate_svm(pointer.0, size)
    }
}

pub(super) fn clEnqueueSVMMemFill(
    queue: Handle<Queue>,
    pointer: Address,
    pattern: In<c_void>,
    pattern_size: usize,
    size: usize,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let transfer = fill(
        enqueue.svm(pointer, size)?,
        pointer.0,
        size,
        pattern,
        pattern_size,
    )?;
    enqueue.transfer(CL_COMMAND_SVM_MEMFILL, transfer)
}

pub(super) fn clEnqueueSVMMap(
    queue: Handle<Queue>,
    blocking: cl_bool,
    flags: cl_map_flags,
    pointer: Address,
    size: usize,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?.blocking(blocking);
    let place = enqueue.svm(pointer, size)?;
    let access = check_map(flags, size)?;
    let Some(memory) = place.memory().cloned() else {
        return enqueue.submit(CL_COMMAND_SVM_MAP, Work::Nothing);
    };
    let work = enqueue.queue.runtime.prepare_map(memory, size, access)?;
    enqueue.submit(CL_COMMAND_SVM_MAP, work)
}

pub(super) fn clEnqueueSVMUnmap(
    queue: Handle<Queue>,
    pointer: Address,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let Some(memory) = enqueue.svm(pointer, 0)?.memory().cloned() else {
        return enqueue.submit(CL_COMMAND_SVM_UNMAP, Work::Nothing);
    };
    let work = enqueue.queue.runtime.prepare_unmap(memory)?;
    enqueue.submit(CL_COMMAND_SVM_UNMAP, work)
}

/// An SVM allocation stays where it was placed. For system memory this is a hint.
pub(super) fn clEnqueueSVMMigrateMem(
    queue: Handle<Queue>,
    count: cl_uint,
    pointers: Out<*const c_void>,
    sizes: In<usize>,
    flags: cl_mem_migration_flags,
    wait_count: cl_uint,
    wait_list: In<cl_event>,
    event: Out<cl_event>,
) -> Result<()> {
    let enqueue = Enqueue::new(queue, wait_count, wait_list, event)?;
    let pointers = pointers
        .as_input()
        .pointers(count as usize, "svm_pointers")?;
    let mut in_system_memory = Vec::new();
    for (index, pointer) in pointers.iter().enumerate() {
        let size = sizes.at(index).unwrap_or(0);
        if let Place::Host(start) = enqueue.svm(pointer.address(), size)? {
            // Size 0 stands for a whole allocation, whose size only malloc knows.
            in_system_memory.push(start as u64..(start as u64).saturating_add(size.max(1) as u64));
        }
    }
    check_migration_flags(flags)?;
    if in_system_memory.is_empty() {
        return enqueue.submit(CL_COMMAND_SVM_MIGRATE_MEM, Work::Nothing);
    }
    let destination = match flags & CL_MIGRATE_MEM_OBJECT_HOST {
        0 => Prefetch::ToDevice,
        _ => Prefetch::ToHost,
    };
    let (context, device) = (
        enqueue.queue.context.runtime.clone(),
        enqueue.queue.runtime.device(),
    );
    let migrate = move || {
        (in_system_memory.into_iter())
            .for_each(|bytes| context.prefetch(device, bytes, destination));
    };
    enqueue.submit(CL_COMMAND_SVM_MIGRATE_MEM, Work::Call(Box::new(migrate)))
}
