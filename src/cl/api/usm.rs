//! `cl_intel_unified_shared_memory`. Its memory is SVM of three more kinds.

use super::buffer::check_size;
use super::buffer_commands::migration;
use super::prelude::*;
use super::svm;
use crate::cl::ffi::args::Arg as _;
use crate::cl::svm_label::Label;
use crate::cl::svm_types::SvmType;
use crate::command::Op;
use crate::hw::{GpuAddress, Prefetch};
use crate::mm::{DeviceIndex, LARGE, MemoryKind};
use crate::runtime::{BASE_ALIGNMENT, SvmRequest};

const PLACEMENTS: cl_mem_alloc_flags_intel =
    CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL | CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL;
/// The specification keeps these values for advice, and defines none.
const RESERVED_ADVICE: std::ops::RangeInclusive<cl_mem_advice_intel> = 0x4208..=0x420f;

pub fn capabilities(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    let of = match name {
        CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL => SvmType::Host,
        CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL => SvmType::Device,
        CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL
        | CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL => SvmType::Shared,
        CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL => SvmType::System,
        _ => return None,
    };
    Some(Info::of(of.intel_capabilities(device)))
}

pub fn clHostMemAllocINTEL(
    context: Handle<Context>,
    properties: Properties<cl_mem_properties_intel>,
    size: usize,
    alignment: cl_uint,
) -> Result<Address> {
    allocate(
        &*context.borrow()?,
        (MemoryKind::HostUsm, None),
        properties,
        size,
        alignment,
    )
}

pub fn clDeviceMemAllocINTEL(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: Properties<cl_mem_properties_intel>,
    size: usize,
    alignment: cl_uint,
) -> Result<Address> {
    let context = context.borrow()?;
    let device = context.index_of(&*device.borrow()?)?;
    allocate(
        &context,
        (MemoryKind::of_device(device), Some(device)),
        properties,
        size,
        alignment,
    )
}

pub fn clSharedMemAllocINTEL(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: Properties<cl_mem_properties_intel>,
    size: usize,
    alignment: cl_uint,
) -> Result<Address> {
    let context = context.borrow()?;
    let device = context.optional_index_of(&device)?;
    allocate(
        &context,
        (MemoryKind::SharedUsm, device),
        properties,
        size,
        alignment,
    )
}

#[inline]
fn allocate(
    context: &Context,
    (kind, device): (MemoryKind, Option<DeviceIndex>),
    properties: Properties<cl_mem_properties_intel>,
    size: usize,
    alignment: cl_uint,
) -> Result<Address> {
    ensure!(
        alignment_is_valid(alignment.into()),
        CL_INVALID_VALUE,
        "the alignment is {alignment}; it must be 0 or a power of two up to {BASE_ALIGNMENT}"
    );
    let flags = flags_of(&properties, kind)?;
    match device {
        Some(device) => context.devices[device]
            .runtime
            .check_allocation_size(size)?,
        None => check_size(context, size)?,
    }
    let mut label = Label::default();
    label.intel_flags = flags as u8;
    label.set_device(device);
    let address = context.svm().allocate(SvmRequest {
        kind,
        size,
        alignment: BASE_ALIGNMENT,
        kernels_write: true,
        label: label.word(),
    })?;
    // A smaller one shares its pages with others.
    if flags & CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL != 0 && size >= LARGE {
        let (memory, bytes) = (
            &context.runtime.group.memory,
            address as u64..(address + size) as u64,
        );
        memory.prefetch(
            device.unwrap_or(DeviceIndex::FIRST),
            bytes,
            Prefetch::ToDevice,
        );
    }
    Ok(Address(address))
}

/// No more is allowed than the size of the largest type, which is what all memory has anyway.
pub fn alignment_is_valid(alignment: u64) -> bool {
    alignment == 0 || alignment.is_power_of_two() && alignment <= BASE_ALIGNMENT as u64
}

#[inline]
fn flags_of(
    properties: &Properties<cl_mem_properties_intel>,
    kind: MemoryKind,
) -> Result<cl_mem_alloc_flags_intel> {
    let mut given = None;
    for (name, value) in properties.pairs() {
        ensure!(
            name == CL_MEM_ALLOC_FLAGS_INTEL && given.replace(value).is_none(),
            CL_INVALID_PROPERTY,
            "the property {name:#x} is unknown, or is given twice"
        );
    }
    let flags = given.unwrap_or(0);
    let placements = if kind == MemoryKind::SharedUsm {
        PLACEMENTS
    } else {
        0
    };
    ensure!(
        flags & !(CL_MEM_ALLOC_WRITE_COMBINED_INTEL | placements) == 0
            && flags & PLACEMENTS != PLACEMENTS,
        CL_INVALID_PROPERTY,
        "{flags:#x} is not a valid CL_MEM_ALLOC_FLAGS_INTEL for this kind of memory"
    );
    Ok(flags)
}

pub fn clMemFreeINTEL(context: Handle<Context>, pointer: Address) -> Result<()> {
    free(context, pointer, false)
}

pub fn clMemBlockingFreeINTEL(context: Handle<Context>, pointer: Address) -> Result<()> {
    free(context, pointer, true)
}

#[inline]
fn free(context: Handle<Context>, pointer: Address, waits: bool) -> Result<()> {
    let context = context.borrow()?;
    match pointer.is_null() {
        true => Ok(()),
        false => context
            .runtime
            .free_usm(GpuAddress(pointer.0 as u64), waits),
    }
}

pub fn clGetMemAllocInfoINTEL(
    context: Handle<Context>,
    pointer: Address,
    name: cl_mem_info_intel,
) -> Result<Info> {
    let context = context.borrow()?;
    let found = context.svm().allocation_at(pointer.0);
    let found = found.filter(|it| it.kind().is_some_and(MemoryKind::is_usm));
    let label = found.as_deref().map(Label::of).unwrap_or_default();
    Ok(match name {
        CL_MEM_ALLOC_TYPE_INTEL => Info::of(match found.and_then(|it| it.kind()) {
            Some(MemoryKind::HostUsm) => CL_MEM_TYPE_HOST_INTEL,
            Some(MemoryKind::DeviceUsm(_)) => CL_MEM_TYPE_DEVICE_INTEL,
            Some(MemoryKind::SharedUsm) => CL_MEM_TYPE_SHARED_INTEL,
            _ => CL_MEM_TYPE_UNKNOWN_INTEL,
        }),
        CL_MEM_ALLOC_BASE_PTR_INTEL => Info::of(found.map_or(0, |it| it.address().0)),
        CL_MEM_ALLOC_SIZE_INTEL => Info::of(found.map_or(0, |it| it.size())),
        CL_MEM_ALLOC_DEVICE_INTEL => Info::of(label.device_handle(&context)),
        _ if u64::from(name) == CL_MEM_ALLOC_FLAGS_INTEL => {
            Info::of::<cl_mem_alloc_flags_intel>(label.intel_flags.into())
        }
        _ => return Err(unknown_query(name)),
    })
}

pub fn clEnqueueMemFillINTEL(
    enqueue: Enqueue,
    pointer: Address,
    pattern: In<c_void>,
    pattern_size: usize,
    size: usize,
) -> Result<()> {
    pointer.require("dst_ptr")?;
    svm::enqueue_fill(
        enqueue,
        CL_COMMAND_MEMFILL_INTEL,
        pointer,
        (pattern, pattern_size),
        size,
    )
}

/// The specification has dropped it, but the headers have it and programs still call it.
pub fn clEnqueueMemsetINTEL(
    enqueue: Enqueue,
    pointer: Address,
    value: cl_int,
    size: usize,
) -> Result<()> {
    let byte = value as u8;
    // SAFETY: the pattern is this byte, which the fill copies before it returns.
    let pattern = unsafe { In::from_raw((&raw const byte).cast()) };
    clEnqueueMemFillINTEL(enqueue, pointer, pattern, 1, size)
}

pub fn clEnqueueMemcpyINTEL(
    enqueue: Enqueue,
    blocking: cl_bool,
    target: Address,
    source: In<c_void>,
    size: usize,
) -> Result<()> {
    target.require("dst_ptr")?;
    source.address().require("src_ptr")?;
    svm::enqueue_copy(
        enqueue.blocking(blocking),
        CL_COMMAND_MEMCPY_INTEL,
        target,
        source,
        size,
    )
}

/// A hint, which does nothing for memory that cannot move.
pub fn clEnqueueMigrateMemINTEL(
    enqueue: Enqueue,
    pointer: Address,
    size: usize,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    let (mut memory, mut ranges) = (Vec::new(), Vec::new());
    if size > 0 {
        // SAFETY: nothing is accessed through an operand that is plain host memory.
        let operand = unsafe { enqueue.pointer(pointer, size, "ptr") }?;
        if operand.memory().is_some() || enqueue.queue.context.runtime.group.memory.has_system_svm()
        {
            svm::add_to_migration(&operand, size, &mut memory, &mut ranges);
        }
    }
    enqueue.submit(
        CL_COMMAND_MIGRATEMEM_INTEL,
        migration(flags, memory, ranges)?,
    )
}

pub fn clEnqueueMemAdviseINTEL(
    enqueue: Enqueue,
    pointer: Address,
    size: usize,
    advice: cl_mem_advice_intel,
) -> Result<()> {
    if size > 0 {
        // SAFETY: nothing is accessed through it.
        unsafe { enqueue.pointer(pointer, size, "ptr") }?;
    }
    ensure!(
        advice == 0 || RESERVED_ADVICE.contains(&advice),
        CL_INVALID_VALUE,
        "{advice:#x} is no advice"
    );
    enqueue.submit(CL_COMMAND_MEMADVISE_INTEL, Op::Nothing)
}
