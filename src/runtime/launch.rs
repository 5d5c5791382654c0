//! A launch: the snapshot that an enqueue takes of a kernel, and all that must be resident for it.

use std::sync::{Arc, Weak};

use super::engine;
use super::kernarg::Kernarg;
use super::workspace::Workspace;
use super::{
    Argument, Buffer, Device, DeviceMemory, Kernel, KernelCode, NdRange, Result, ensure, error,
};
use crate::cmdstream::{Grid, ScratchLayout};
use crate::compiler::HiddenKind;
use crate::hw::{GPU_PAGE, Gpu, GpuAddress};
use crate::mm::{Allocation, Reason, ResidencySet};

pub struct Launch {
    pub(super) code: KernelCode,
    pub(super) grid: Grid,
    pub(super) arguments: Kernarg,
    pub(super) lds_bytes: u32,
    pub(super) commands: Arc<Allocation>,
    pub(super) scratch: Option<(GpuAddress, ScratchLayout)>,
    pub(super) printf: Option<Arc<Allocation>>,
    pub(super) resident: ResidencySet,
    /// After `resident`, so that their destructor callbacks find the memory unmapped.
    _buffers: Vec<Arc<Buffer>>,
}

/// The application's memory that a launch names.
#[derive(Default)]
struct Named {
    buffers: Vec<Arc<Buffer>>,
    allocations: Vec<(Arc<Allocation>, Reason)>,
}

impl Launch {
    /// `None` for a range with no work-items. Whatever can be foreseen fails here, not later.
    pub(super) fn new(
        kernel: &Kernel,
        device: usize,
        range: &NdRange,
        workspace: &mut Workspace,
    ) -> Result<Option<Self>> {
        let code = kernel.code_on(device)?;
        let (info, on) = (code.info(), (&*kernel.context, device));
        let target = kernel.context.devices()[device];
        let gpu = &target.gpu;

        if let Some(index) = kernel.arguments.iter().position(Option::is_none) {
            return Err(error!(
                CL_INVALID_KERNEL_ARGS,
                "argument {index} of `{}` is not set", info.name
            ));
        }
        ensure!(
            kernel.uses_system_svm != Some(true) || target.has_system_svm(),
            CL_INVALID_OPERATION,
            "CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM is set, but this device has no system SVM"
        );
        let mut named = Named::default();
        let pointers = named.add_arguments(kernel, target)?;
        let Some(grid) = range.grid(code, gpu.chip.family)? else {
            return Ok(None);
        };
        named.add_exec_info(kernel);

        let (lds_offsets, lds_bytes) = kernel.local_memory(code);
        ensure!(
            lds_bytes <= gpu.chip.family.lds_bytes.into(),
            CL_OUT_OF_RESOURCES,
            "a work-group needs {lds_bytes} bytes of local memory; the device has {}",
            gpu.chip.family.lds_bytes
        );
        let lds_bytes = lds_bytes as u32;

        let layout = scratch_layout(gpu, code, &grid)?;
        let scratch = layout
            .map(|layout| workspace.scratch(on, layout.bytes() as usize))
            .transpose()?;
        let prints = info
            .hidden_args
            .iter()
            .any(|hidden| hidden.kind == HiddenKind::PrintfBuffer);
        let printf = prints.then(|| workspace.printf(on)).transpose()?;
        let commands = workspace.commands(on, engine::command_bytes(info))?;

        let dynamic_lds_bytes = lds_bytes - info.descriptor.group_segment_size;
        let printf_address = printf.as_ref().map(|buffer| buffer.address());
        let mut arguments = Kernarg::new(info, &grid, dynamic_lds_bytes, printf_address);
        for (index, (declared, given)) in info
            .args
            .iter()
            .zip(kernel.arguments.iter().flatten())
            .enumerate()
        {
            match given {
                Argument::Bytes(bytes) => arguments.put(declared.offset, bytes),
                Argument::Local(_) => {
                    arguments.put_integer(declared.offset, declared.size, lds_offsets[index])
                }
                _ => arguments.put_integer(declared.offset, declared.size, pointers[index].0),
            }
        }

        let own = [
            Some((code.module.memory.clone(), Reason::Code)),
            Some((commands.clone(), Reason::Commands)),
            scratch.clone().zip(Some(Reason::Scratch)),
            printf.clone().zip(Some(Reason::Printf)),
        ];
        let mut resident = ResidencySet::default();
        resident.extend(
            named
                .allocations
                .into_iter()
                .chain(own.into_iter().flatten()),
        );
        check_fits(gpu, &resident)?;

        Ok(Some(Self {
            code: code.clone(),
            grid,
            arguments,
            lds_bytes,
            commands,
            scratch: scratch.map(|scratch| scratch.address()).zip(layout),
            printf,
            resident,
            _buffers: named.buffers,
        }))
    }
}

impl Named {
    /// Returns the address that each pointer argument passes, and zero for the others.
    fn add_arguments(&mut self, kernel: &Kernel, device: &Device) -> Result<Vec<GpuAddress>> {
        let resolve = |(index, argument): (usize, &Argument)| match argument {
            Argument::Bytes(_) | Argument::Local(_) | Argument::SvmPointer(GpuAddress(0)) => {
                Ok(GpuAddress(0))
            }
            Argument::SvmPointer(pointer) => {
                let found = kernel.context.svm.reaching(*pointer);
                ensure!(
                    found.is_some() || device.has_system_svm(),
                    CL_INVALID_OPERATION,
                    "argument {index}, {pointer:#}, is in no live SVM allocation of the context, \
                     and the device has no fine-grain system SVM"
                );
                self.allocations
                    .extend(found.map(|(allocation, _)| (allocation, Reason::Argument(index))));
                Ok(*pointer)
            }
            Argument::Buffer { buffer, offset } => {
                let buffer = buffer.upgrade().ok_or_else(|| {
                    error!(
                        CL_INVALID_KERNEL_ARGS,
                        "the buffer set as argument {index} has been released"
                    )
                })?;
                Ok(self.add(buffer.memory(*offset), Reason::Argument(index)))
            }
            Argument::Memory(memory) => Ok(self.add(memory.clone(), Reason::Argument(index))),
        };
        kernel
            .arguments
            .iter()
            .flatten()
            .enumerate()
            .map(resolve)
            .collect()
    }

    fn add_exec_info(&mut self, kernel: &Kernel) {
        let declared = kernel.svm_pointers.live();
        self.allocations
            .extend(declared.map(|allocation| (allocation, Reason::ExecInfo)));
        for buffer in kernel.device_pointers.iter().filter_map(Weak::upgrade) {
            self.add(buffer.memory(0), Reason::ExecInfo);
        }
    }

    fn add(&mut self, memory: DeviceMemory, reason: Reason) -> GpuAddress {
        let address = memory.allocation.address() + memory.offset as u64;
        self.allocations.push((memory.allocation, reason));
        self.buffers.extend(memory.buffer);
        address
    }
}

/// The kernel would refuse such a submission, and that would lose the context.
fn check_fits(gpu: &Gpu, resident: &ResidencySet) -> Result<()> {
    let entries = resident.entries();
    ensure!(
        entries.len() <= gpu.max_resident_objects,
        CL_OUT_OF_RESOURCES,
        "the launch needs {} allocations resident; a submission can list {}",
        entries.len(),
        gpu.max_resident_objects
    );
    let in_system_memory = entries
        .iter()
        .filter(|(_, reason)| !matches!(reason, Reason::Code | Reason::Scratch));
    let bytes: u64 = in_system_memory
        .map(|(allocation, _)| (allocation.size() as u64).next_multiple_of(GPU_PAGE))
        .sum();
    ensure!(
        bytes <= gpu.system_memory_bytes,
        CL_MEM_OBJECT_ALLOCATION_FAILURE,
        "the launch needs {bytes} bytes resident; the GPU can map {} at once (amdgpu.gttsize)",
        gpu.system_memory_bytes
    );
    Ok(())
}

fn scratch_layout(gpu: &Gpu, code: &KernelCode, grid: &Grid) -> Result<Option<ScratchLayout>> {
    let (private_bytes, wave_size) = (code.private_bytes(), code.wave_size());
    if private_bytes == 0 {
        return Ok(None);
    }
    // Lanes interleave dword by dword, so a lane's last bytes take a whole one.
    let bytes_per_wave = u64::from(private_bytes).next_multiple_of(4) * u64::from(wave_size);
    let waves_per_group = grid.waves_per_group(wave_size);
    ScratchLayout::new(gpu.chip.family.scratch, gpu.topology, bytes_per_wave, waves_per_group, grid)
        .map(Some)
        .ok_or_else(|| {
            error!(CL_OUT_OF_RESOURCES, "{private_bytes} bytes of private memory for each work-item are more than the GPU can address")
        })
}
