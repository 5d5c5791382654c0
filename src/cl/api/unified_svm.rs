//! `cl_khr_unified_svm`, which is provisional. It gives every type of SVM and USM an index.

use std::cmp::Reverse;

use super::buffer::check_size;
use super::prelude::*;
use super::usm::alignment_is_valid;
use crate::cl::ffi::args::Arg as _;
use crate::cl::svm_label::Label;
use crate::cl::svm_types::SvmType;
use crate::hw::GpuAddress;
use crate::mm::MemoryKind;
use crate::runtime::{BASE_ALIGNMENT, SvmRequest};

const CL_DEVICE_SVM_CONCURRENT_ACCESS_ATOM_SIZE_KHR: cl_device_info = 0x1078;
const ACCESS_FLAGS: cl_svm_alloc_access_flags_khr = CL_SVM_ALLOC_ACCESS_HOST_NOREAD_KHR
    | CL_SVM_ALLOC_ACCESS_HOST_NOWRITE_KHR
    | CL_SVM_ALLOC_ACCESS_DEVICE_NOREAD_KHR
    | CL_SVM_ALLOC_ACCESS_DEVICE_NOWRITE_KHR;
/// Of types that suit a request equally, kernels run fastest with the earlier.
const PREFERENCE: [SvmType; 7] = [
    SvmType::Device,
    SvmType::CoarseGrain,
    SvmType::Shared,
    SvmType::FineGrain,
    SvmType::Host,
    SvmType::FineGrainWithAtomics,
    SvmType::System,
];

pub fn capabilities(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    Some(match name {
        CL_DEVICE_SVM_TYPE_CAPABILITIES_KHR => {
            Info::list(SvmType::offered().map(|it| it.capabilities(device)))
        }
        CL_DEVICE_SVM_CONCURRENT_ACCESS_ATOM_SIZE_KHR => Info::of::<usize>(1),
        _ => return None,
    })
}

fn label_of(
    context: &Context,
    properties: &Properties<cl_svm_alloc_properties_khr>,
) -> Result<Label> {
    let invalid = |name: u64, value: u64| {
        error!(
            CL_INVALID_PROPERTY,
            "the property {name:#x} is unknown, or cannot be {value:#x}"
        )
    };
    if let Some(name) = properties.repeated_name() {
        return Err(error!(
            CL_INVALID_PROPERTY,
            "the property {name:#x} is given twice"
        ));
    }
    let mut label = Label::default();
    for (name, value) in properties.pairs() {
        match name {
            CL_SVM_ALLOC_ASSOCIATED_DEVICE_HANDLE_KHR => {
                // SAFETY: the value is NULL or a handle.
                let device = unsafe { Handle::from_raw(Address(value as usize).pointer()) };
                label.set_device(
                    (context.optional_index_of(&device)).map_err(|_| invalid(name, value))?,
                );
            }
            CL_SVM_ALLOC_ACCESS_FLAGS_KHR if value & !ACCESS_FLAGS == 0 => {
                label.access_flags = value as u16
            }
            CL_SVM_ALLOC_ALIGNMENT_KHR if alignment_is_valid(value) => {
                label.alignment = value as u8
            }
            _ => return Err(invalid(name, value)),
        }
    }
    if !properties.0.is_empty() {
        label.set_order(properties.pairs().map(|(name, _)| name));
    }
    Ok(label)
}

/// Those of the device that the label names, or else of all that have the type.
fn capabilities_for(context: &Context, svm_type: SvmType, label: Label) -> cl_svm_capabilities_khr {
    match label.device() {
        Some(device) => svm_type.capabilities(context.devices[device].runtime),
        None => svm_type.common_capabilities(&context.devices),
    }
}

pub fn clSVMAllocWithPropertiesKHR(
    context: Handle<Context>,
    properties: Properties<cl_svm_alloc_properties_khr>,
    index: cl_uint,
    size: usize,
) -> Result<Address> {
    let context = context.borrow()?;
    let (mut label, memory) = (
        label_of(&context, &properties)?,
        &context.runtime.group.memory,
    );
    let svm_type = SvmType::offered().nth(index as usize);
    let svm_type =
        svm_type.ok_or_else(|| error!(CL_INVALID_VALUE, "there is no SVM type {index}"))?;
    ensure!(
        capabilities_for(&context, svm_type, label) != 0
            && (svm_type != SvmType::System || memory.has_system_svm()),
        CL_INVALID_OPERATION,
        "SVM type {index} is not one of the device's, or of any in the context"
    );
    let kind = match svm_type {
        SvmType::CoarseGrain => MemoryKind::CoarseSvm,
        SvmType::FineGrain => MemoryKind::FineSvm,
        SvmType::FineGrainWithAtomics => MemoryKind::AtomicSvm,
        SvmType::Host => MemoryKind::HostUsm,
        SvmType::Shared | SvmType::System => MemoryKind::SharedUsm,
        SvmType::Device => MemoryKind::of_device(label.device().ok_or_else(|| {
            error!(
                CL_INVALID_PROPERTY,
                "SVM type {index} needs CL_SVM_ALLOC_ASSOCIATED_DEVICE_HANDLE_KHR"
            )
        })?),
    };
    match kind.owner() {
        _ if size == 0 => return Ok(Address(0)),
        Some(owner) => context.devices[owner].runtime.check_allocation_size(size)?,
        None => check_size(&context, size)?,
    }
    if svm_type == SvmType::System {
        label.set_system();
        memory.give_shared_usm_as_system_memory();
    }
    let request = SvmRequest {
        kind,
        size,
        alignment: BASE_ALIGNMENT,
        kernels_write: u64::from(label.access_flags) & CL_SVM_ALLOC_ACCESS_DEVICE_NOWRITE_KHR == 0,
        label: label.word(),
    };
    context.svm().allocate(request).map(Address)
}

pub fn clSVMFreeWithPropertiesKHR(
    context: Handle<Context>,
    properties: Properties<cl_svm_free_properties_khr>,
    flags: cl_svm_free_flags_khr,
    pointer: Address,
) -> Result<()> {
    let context = context.borrow()?;
    if let Some((name, _)) = properties.pairs().next() {
        return Err(error!(
            CL_INVALID_PROPERTY,
            "the property {name:#x} is unknown"
        ));
    }
    ensure!(
        flags == 0,
        CL_INVALID_VALUE,
        "the flags, {flags:#x}, are unknown"
    );
    ensure!(
        context
            .runtime
            .group
            .free_svm(GpuAddress(pointer.0 as u64), None),
        CL_INVALID_VALUE,
        "{:#x} is not the start of an SVM allocation of this context",
        pointer.0
    );
    Ok(())
}

pub fn clGetSVMPointerInfoKHR(
    context: Handle<Context>,
    device: Handle<Device>,
    pointer: Address,
    name: cl_svm_pointer_info_khr,
) -> Result<Info> {
    let context = context.borrow()?;
    let device = context.optional_index_of(&device)?;
    let found = context.svm().allocation_at(pointer.0);
    let mut label = found.as_deref().map(Label::of).unwrap_or_default();
    Ok(match name {
        CL_SVM_INFO_TYPE_INDEX_KHR => {
            Info::of(found.map_or(cl_uint::MAX, |it| Label::type_of(&it).index()))
        }
        CL_SVM_INFO_CAPABILITIES_KHR => {
            label.set_device(device.or(label.device()));
            let usable = found.filter(|it| device.is_none_or(|device| it.is_usable_on(device)));
            Info::of(usable.map_or(0, |it| {
                capabilities_for(&context, Label::type_of(&it), label)
            }))
        }
        CL_SVM_INFO_PROPERTIES_KHR => Info::list(label.properties(&context)),
        CL_SVM_INFO_ACCESS_FLAGS_KHR => {
            Info::of::<cl_svm_alloc_access_flags_khr>(label.access_flags.into())
        }
        CL_SVM_INFO_BASE_PTR_KHR => Info::of(found.map_or(0, |it| it.address().0)),
        CL_SVM_INFO_SIZE_KHR => Info::of(found.map_or(0, |it| it.size())),
        CL_SVM_INFO_ASSOCIATED_DEVICE_HANDLE_KHR => Info::of(label.device_handle(&context)),
        _ => return Err(unknown_query(name)),
    })
}

/// The size makes no difference.
pub fn clGetSVMSuggestedTypeIndexKHR(
    context: Handle<Context>,
    required: cl_svm_capabilities_khr,
    desired: cl_svm_capabilities_khr,
    properties: Properties<cl_svm_alloc_properties_khr>,
    _size: usize,
    suggested: Out<cl_uint>,
) -> Result<()> {
    let context = context.borrow()?;
    let label = label_of(&context, &properties)?;
    ensure!(
        !suggested.is_null(),
        CL_INVALID_VALUE,
        "suggested_svm_type_index is NULL"
    );
    let types = PREFERENCE.map(|it| (it, capabilities_for(&context, it, label)));
    let suitable = types
        .iter()
        .filter(|it| it.1 != 0 && it.1 & required == required);
    let best = suitable.min_by_key(|(svm_type, capabilities)| {
        let lacks_its_device = *svm_type == SvmType::Device && label.device().is_none();
        (
            Reverse((capabilities & desired).count_ones()),
            lacks_its_device,
        )
    });
    suggested.put(best.map_or(cl_uint::MAX, |it| it.0.index()));
    Ok(())
}
