//! Takes the snapshot of a kernel that an enqueue makes: its arguments, the memory that they name,
//! and its pointer sets.

use std::sync::Weak;

use super::kernel::{Argument, Kernel};
use super::ndrange::NdRange;
use crate::cmdstream::image::{ImageWords, Surface};
use crate::command::{Arguments, Dispatch, KernelCode, MemoryUse, Op, SystemSvm};
use crate::compiler::{Arg, KernelInfo};
use crate::error::{Result, ensure, error};
use crate::hw::{Gpu, GpuAddress};
use crate::mm::{DeviceIndex, MemoryKind, MemoryManager, MemoryRef, Request, UsmKinds};

/// Gives a dispatch, or nothing for a range with no work-items. `arguments` is only reused for its
/// room.
#[inline]
pub fn snapshot(
    kernel: &mut Kernel,
    device: DeviceIndex,
    range: &NdRange,
    mut arguments: Arguments,
) -> Result<Op> {
    let (plain, gpu) = (kernel.code_on(device)?, kernel.group.members[device].gpu);
    let checked = (plain.checked.as_deref()).filter(|it| has_room(kernel, it, gpu));
    let (code, is_checked) = (checked.unwrap_or(plain), checked.is_some());
    let mut system_svm = kernel.exec_info.system_svm(&kernel.group);
    gather(kernel, code.info(), device, &mut arguments, &mut system_svm)?;
    let Some(geometry) = range.geometry(plain, gpu.chip.family)? else {
        return Ok(Op::Nothing);
    };
    let mut dispatch = Dispatch::new(code, geometry, arguments, gpu)?;
    let (memory, mut indirect) = (&kernel.group.memory, kernel.exec_info.indirect);
    if system_svm.is_allowed && memory.has_shared_usm_as_system_memory() {
        indirect |= UsmKinds::SHARED;
    }
    dispatch.set_reach(
        kernel.exec_info.snapshot(&kernel.group)?,
        indirect,
        system_svm,
        gpu,
    );
    dispatch.choose_atomics(gpu);
    if dispatch.may_await_host {
        memory.expect_waiting_kernels();
    }
    if is_checked {
        (kernel.group.observer).prepare_checks(&kernel.group.memory, device, &mut dispatch)?;
    }
    if system_svm.is_allowed {
        kernel.exec_info.prefetch(&kernel.group, device);
    }
    Ok(Op::Dispatch(dispatch))
}

/// The work-group size that `snapshot` would choose for a range that has work-items.
pub fn suggest_group(kernel: &Kernel, device: DeviceIndex, range: &NdRange) -> Result<[u32; 3]> {
    let (code, gpu) = (kernel.code_on(device)?, kernel.group.members[device].gpu);
    let mut system_svm = kernel.exec_info.system_svm(&kernel.group);
    let mut arguments = Arguments::default();
    gather(kernel, code.info(), device, &mut arguments, &mut system_svm)?;
    range.check_offset()?;
    Ok(range.default_group(code, gpu.chip.family))
}

/// Checked code may keep a `local` variable that the optimiser has taken out of the plain code.
fn has_room(kernel: &Kernel, checked: &KernelCode, gpu: &Gpu) -> bool {
    let has_room = kernel.local_memory(checked) <= gpu.chip.family.lds_bytes.into();
    if !has_room {
        log::warn!(
            "kernel `{}` runs without the checks in its code, which need more local memory",
            checked.info().name
        );
    }
    has_room
}

fn gather(
    kernel: &Kernel,
    info: &KernelInfo,
    device: DeviceIndex,
    arguments: &mut Arguments,
    system_svm: &mut SystemSvm,
) -> Result<()> {
    kernel.check_arguments_are_set()?;
    arguments.reset(info);
    let gpu = kernel.group.members[device].gpu;
    let (memory, given) = (&kernel.group.memory, kernel.arguments.iter().flatten());
    for (index, (declared, given)) in info.args.iter().zip(given).enumerate() {
        let uses_before = arguments.uses.len();
        let use_of = |memory, kernels_write: bool| MemoryUse {
            memory,
            argument: index,
            may_write: kernels_write && declared.may_write,
        };
        match given {
            Argument::Bytes(bytes) => arguments.put_bytes(declared, bytes),
            Argument::Local(size) => arguments.put_local(declared, *size),
            Argument::SvmPointer(GpuAddress(0)) | Argument::UsmPointer(GpuAddress(0)) => {}
            &(Argument::SvmPointer(mut pointer) | Argument::UsmPointer(mut pointer)) => {
                let found = memory.svm.reaching(pointer).into_iter().flatten();
                let found = found.filter(|it| it.is_usable_on(device));
                (arguments.uses).extend(found.map(|it| use_of(MemoryRef::Whole(it), true)));
                if arguments.uses.len() == uses_before {
                    let is_followed =
                        declared.is_read || declared.is_written || info.reaches_beyond_arguments;
                    if matches!(given, Argument::UsmPointer(_)) || !is_followed {
                        arguments.has_stray_pointer = true;
                    } else {
                        check_system_pointer(kernel, index, pointer, *system_svm)?;
                    }
                    if memory.has_system_svm() {
                        system_svm.is_needed = true;
                        let imported = import_foreign_shadow(memory, &mut pointer)?;
                        arguments.uses.extend(imported.map(|it| use_of(it, true)));
                    }
                }
                arguments.put_pointer(declared, pointer.0);
            }
            Argument::DevicePointer(pointer, buffers) => {
                for region in buffers.iter().filter_map(Weak::upgrade) {
                    // Programs do write `CL_MEM_READ_ONLY` buffers, the CTS among them.
                    let kernels_write = region.kernels_write
                        || declared.is_written && region.allocation().kernels_write();
                    (arguments.uses).push(use_of(MemoryRef::Region(region), kernels_write));
                }
                ensure!(
                    buffers.is_empty() || arguments.uses.len() > uses_before,
                    CL_INVALID_KERNEL_ARGS,
                    "the buffer set as argument {index} has been released"
                );
                arguments.put_pointer(declared, pointer.0);
            }
            Argument::Image(storage, surface) => {
                let region = storage.upgrade().ok_or_else(|| {
                    error!(
                        CL_INVALID_KERNEL_ARGS,
                        "the image set as argument {index} has been released"
                    )
                })?;
                (arguments.uses).push(use_of(MemoryRef::Region(region), true));
                // Until it is encoded, which is for the debugger to see.
                arguments.put_pointer(declared, surface.address.0);
                arguments.put_descriptor(declared, &descriptor(surface, declared, index, gpu)?);
            }
            Argument::Sampler(sampler) => arguments.put_descriptor(declared, &sampler.words()),
        }
    }
    Ok(())
}

/// For an SVM argument that the kernel may follow, and that is in no allocation.
fn check_system_pointer(
    kernel: &Kernel,
    index: usize,
    pointer: GpuAddress,
    system_svm: SystemSvm,
) -> Result<()> {
    let (group, name) = (&kernel.group, &kernel.info().name);
    (group.observer).unresolved_argument(name, index, pointer, system_svm.is_allowed);
    ensure!(
        group.memory.has_system_svm(),
        CL_INVALID_OPERATION,
        "argument {index}, {pointer:#}, is in no live SVM allocation that the device can use, and \
         the device has no fine-grain system SVM"
    );
    Ok(())
}

fn descriptor(surface: &Surface, declared: &Arg, index: usize, gpu: &Gpu) -> Result<ImageWords> {
    let textures = gpu.chip.family.textures.ok_or_else(|| {
        error!(
            CL_INVALID_OPERATION,
            "argument {index} is an image, which the queue's device does not support"
        )
    })?;
    ensure!(
        surface.format.can_be_written() || !declared.kind.allows_writes(),
        CL_IMAGE_FORMAT_NOT_SUPPORTED,
        "argument {index} is an sRGB image, which kernels can only read"
    );
    surface.descriptor(textures).map_err(|misfit| {
        error!(
            CL_INVALID_IMAGE_SIZE,
            "the image set as argument {index} was laid out for another device: {misfit}"
        )
    })
}

/// A system pointer into another context's mapped SVM would lead the GPU to that context's VRAM.
/// This maps the host's pages at another address, and moves the pointer there.
fn import_foreign_shadow(
    memory: &MemoryManager,
    pointer: &mut GpuAddress,
) -> Result<Option<MemoryRef>> {
    let Some(shadow) = memory.foreign_shadow_at(pointer.0 as usize) else {
        return Ok(None);
    };
    let request = Request {
        kind: MemoryKind::HostBuffer,
        size: shadow.len(),
        alignment: 1,
        kernels_write: true,
        can_blit: &|| false,
    };
    // SAFETY: the application keeps the memory that it gives a kernel until that has ended.
    let imported = unsafe { memory.import(shadow.start, request) }?;
    ensure!(
        imported.shared_address().is_some(),
        CL_OUT_OF_RESOURCES,
        "{pointer:#} is in another context's SVM, whose pages the GPU cannot be given"
    );
    *pointer = imported.address() + (pointer.0 - shadow.start as u64);
    Ok(Some(MemoryRef::Whole(imported)))
}
