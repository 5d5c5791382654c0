//! A launch: the snapshot that an enqueue takes of a kernel, and all that must be resident for it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::debug::LaunchNotes;
use super::execution::CommandMemory;
use super::kernarg::Kernarg;
use super::settings::SETTINGS;
use super::workspace::Workspace;
use super::{Argument, Buffer, DeviceMemory, Kernel, KernelCode, NdRange, Result, ensure, error};
use crate::cmdstream::{Grid, ScratchLayout};
use crate::compiler::{ArgKind, HiddenKind};
use crate::hw::{Gpu, GpuAddress};
use crate::mm::{Allocation, Block, Members, Reason, ResidencyList};

static LAUNCHES: AtomicU64 = AtomicU64::new(1);

pub struct Launch {
    /// Counts the process's launches, the driver's own among them.
    pub(super) number: u64,
    pub(super) code: KernelCode,
    pub(super) grid: Grid,
    pub(super) lds_bytes: u32,
    pub(super) commands: Arc<Allocation>,
    pub(super) scratch: Option<(Arc<Allocation>, ScratchLayout)>,
    pub(super) printf: Option<Arc<Allocation>>,
    /// The live members of CL_KERNEL_EXEC_INFO_SVM_PTRS.
    pub(super) declared: Option<Arc<Members>>,
    /// Under RESCL_RESIDENCY=all.
    pub(super) everything: Option<Arc<Members>>,
    /// It may follow pointers that nothing declares.
    pub(super) uses_system_svm: bool,
    /// It may have memory through which it could wait for the host.
    pub(super) may_await_host: bool,
    pub(super) notes: Option<Box<LaunchNotes>>,
    pub(super) storage: Storage,
}

/// The parts of a launch whose size varies. The next launch reuses their room.
#[derive(Default)]
pub struct Storage {
    pub(super) arguments: Kernarg,
    pub(super) uses: Vec<Use>,
}

/// Memory that an argument names, or a buffer of CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT.
pub(super) struct Use {
    pub allocation: Arc<Allocation>,
    pub reason: Reason,
    pub may_write: bool,
    /// After `allocation`, so that its destructor callbacks find the memory unmapped.
    pub buffer: Option<Arc<Buffer>>,
}

impl Use {
    /// Offsets in the allocation.
    pub fn range(&self) -> Range<usize> {
        (self.buffer.as_ref()).map_or(0..self.allocation.size(), |buffer| buffer.range())
    }
}

impl Launch {
    /// `None` for a range with no work-items. Whatever can be foreseen fails here, not later.
    pub(super) fn new(
        kernel: &Kernel,
        device: usize,
        range: &NdRange,
        workspace: &mut Workspace,
        mut storage: Storage,
    ) -> Result<Option<Self>> {
        let (context, code) = (&*kernel.context, kernel.code_on(device)?);
        let (info, on) = (code.info(), (context, device));
        let gpu = &context.devices()[device].gpu;

        if let Some(index) = kernel.arguments.iter().position(Option::is_none) {
            return Err(error!(
                CL_INVALID_KERNEL_ARGS,
                "argument {index} of `{}` is not set", info.name
            ));
        }
        let (lds_bytes, has_system_argument) = storage.take_arguments(kernel, code)?;
        let Some(grid) = range.grid(code, gpu.chip.family)? else {
            return Ok(None);
        };
        ensure!(
            lds_bytes <= gpu.chip.family.lds_bytes.into(),
            CL_OUT_OF_RESOURCES,
            "a work-group needs {lds_bytes} bytes of local memory; the device has {}",
            gpu.chip.family.lds_bytes
        );
        let lds_bytes = lds_bytes as u32;

        let scratch = match scratch_layout(gpu, code, &grid)? {
            Some(layout) => Some((workspace.scratch(on, layout.bytes() as usize)?, layout)),
            None => None,
        };
        let mut hidden = info.hidden_args.iter();
        let prints = hidden.any(|hidden| hidden.kind == HiddenKind::PrintfBuffer);
        let printf = prints.then(|| workspace.printf(on)).transpose()?;
        let commands = workspace.commands(on, CommandMemory::size_for(info))?;
        let dynamic_lds_bytes = lds_bytes - info.descriptor.group_segment_size;
        let printf_address = printf.as_ref().map(|buffer| buffer.address());
        (storage.arguments).put_hidden(info, &grid, dynamic_lds_bytes, printf_address);

        let addressed = kernel.device_pointers.iter().flat_map(|set| &set.buffers);
        for buffer in addressed.filter_map(Weak::upgrade) {
            storage.add(buffer.memory(0), Reason::ExecInfo, true);
        }
        let set = kernel.svm_pointers.as_ref();
        let declared = set.map(|set| context.svm.members(&set.allocations));
        let uses_system_svm = context.has_system_svm() && kernel.uses_system_svm != Some(false);
        if let Some(set) = set.filter(|_| uses_system_svm) {
            set.prefetch(on);
        }
        let uses_system_svm = uses_system_svm || has_system_argument;
        let lists_all = SETTINGS.all_resident && !kernel.is_the_drivers;
        let everything = lists_all.then(|| context.svm.everything());
        let launch = Self {
            number: LAUNCHES.fetch_add(1, Ordering::Relaxed),
            code: code.clone(),
            grid,
            lds_bytes,
            commands,
            scratch,
            printf,
            uses_system_svm,
            may_await_host: uses_system_svm
                || (declared.iter().chain(&everything)).any(|set| set.share_atomics)
                || (storage.uses.iter()).any(|used| used.allocation.shares_atomics()),
            declared,
            everything,
            notes: None,
            storage,
        };
        launch.check_fits(gpu, device)?;
        Ok(Some(launch))
    }

    /// All that it holds but its sets.
    pub(super) fn allocations(&self) -> impl Iterator<Item = (&Arc<Allocation>, Reason)> {
        let own = [
            Some((&self.code.module.memory, Reason::Code)),
            Some((&self.commands, Reason::Commands)),
            (self.scratch.as_ref()).map(|(scratch, _)| (scratch, Reason::Scratch)),
            self.printf.as_ref().zip(Some(Reason::Printf)),
        ];
        let named = (self.storage.uses.iter()).map(|used| (&used.allocation, used.reason));
        named.chain(own.into_iter().flatten())
    }

    pub(super) fn sets(&self) -> impl Iterator<Item = (&Arc<Members>, Reason)> {
        let declared = self.declared.as_ref().zip(Some(Reason::ExecInfo));
        let everything = self.everything.as_ref().zip(Some(Reason::Everything));
        declared.into_iter().chain(everything)
    }

    /// With repeats.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (&Arc<Block>, Reason)> {
        let in_sets = (self.sets())
            .flat_map(|(set, reason)| set.blocks.iter().map(move |block| (block, reason)));
        (self.allocations().map(|(held, why)| (held.block(), why))).chain(in_sets)
    }

    /// Bounds on the entries and the system memory of its list, which count repeats.
    pub(super) fn most_resident(&self) -> (usize, u64) {
        let single = self.allocations();
        let single = single.map(|(held, _)| (1, held.block().system_bytes()));
        let sets = (self.sets()).map(|(set, _)| (set.blocks.len(), set.system_bytes));
        (single.chain(sets)).fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1))
    }

    /// The kernel would refuse such a submission, and that would lose the context.
    fn check_fits(&self, gpu: &Gpu, device: usize) -> Result<()> {
        let (entries, bytes) = self.most_resident();
        if entries <= gpu.max_resident_objects && bytes <= gpu.system_memory_bytes {
            return Ok(());
        }
        let mut list = ResidencyList::default();
        (self.blocks()).for_each(|(block, reason)| list.add(block, device, reason));
        let (entries, bytes) = (list.handles().len(), list.system_bytes());
        ensure!(
            entries <= gpu.max_resident_objects,
            CL_OUT_OF_RESOURCES,
            "the launch needs {entries} buffer objects resident; a submission can list {}",
            gpu.max_resident_objects
        );
        ensure!(
            bytes <= gpu.system_memory_bytes,
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
            "the launch needs {bytes} bytes of system memory resident; the GPU can map {} at \
             once (amdgpu.gttsize)",
            gpu.system_memory_bytes
        );
        Ok(())
    }
}

impl Storage {
    /// Gives the LDS that a work-group needs, and whether an argument is a system pointer.
    fn take_arguments(&mut self, kernel: &Kernel, code: &KernelCode) -> Result<(u64, bool)> {
        let (context, info) = (&kernel.context, code.info());
        let mut lds_end = u64::from(info.descriptor.group_segment_size);
        let mut has_system_argument = false;
        self.arguments.clear(info);
        let given = kernel.arguments.iter().flatten();
        for (index, (declared, given)) in info.args.iter().zip(given).enumerate() {
            let (reason, may_write) = (Reason::Argument(index), declared.kind != ArgKind::Constant);
            let value = match given {
                Argument::Bytes(bytes) => {
                    self.arguments.put(declared.offset, bytes);
                    continue;
                }
                Argument::Local(size) => place_local(&mut lds_end, declared.kind, *size),
                Argument::SvmPointer(GpuAddress(0)) => 0,
                Argument::SvmPointer(pointer) => {
                    let before = self.uses.len();
                    let found = context.svm.reaching(*pointer).into_iter().flatten();
                    self.uses.extend(found.map(|allocation| Use {
                        allocation,
                        reason,
                        may_write,
                        buffer: None,
                    }));
                    if self.uses.len() == before {
                        kernel.admit_system_pointer(index, *pointer)?;
                        has_system_argument = true;
                    }
                    pointer.0
                }
                Argument::Buffer { buffer, offset } => {
                    let buffer = buffer.upgrade().ok_or_else(|| {
                        error!(
                            CL_INVALID_KERNEL_ARGS,
                            "the buffer set as argument {index} has been released"
                        )
                    })?;
                    let may_write = may_write && buffer.kernels_write();
                    self.add(buffer.memory(*offset), reason, may_write)
                }
                Argument::Memory { memory, is_written } => {
                    self.add(memory.clone(), reason, *is_written)
                }
            };
            (self.arguments).put_integer(declared.offset, declared.size, value);
        }
        Ok((lds_end, has_system_argument))
    }

    /// Gives the memory's address.
    fn add(&mut self, memory: DeviceMemory, reason: Reason, may_write: bool) -> u64 {
        let address = memory.allocation.address() + memory.offset as u64;
        self.uses.push(Use {
            allocation: memory.allocation,
            reason,
            may_write,
            buffer: memory.buffer,
        });
        address.0
    }
}

/// Gives a `local` argument its offset in LDS, from `end` on.
pub(super) fn place_local(end: &mut u64, kind: ArgKind, size: usize) -> u64 {
    let ArgKind::Local { align } = kind else {
        return 0;
    };
    // A `local void *` or `local char *` is often cast to something wider.
    let start = (end.checked_next_multiple_of(align.max(16).into())).unwrap_or(u64::MAX);
    *end = start.saturating_add(size as u64);
    start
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
