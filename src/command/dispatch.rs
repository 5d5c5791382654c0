//! A kernel with its arguments and its range, and all the memory that it may touch.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Geometry, KernelCode};
use crate::cmdstream::image::ImageWords;
use crate::cmdstream::pm4::ScratchLayout;
use crate::compiler::{Arg, ArgKind, AtomicsMemory, KernelInfo};
use crate::error::{Result, ensure, error};
use crate::hw::{Family, Gpu, GpuAddress};
use crate::mm::{Allocation, MemoryRef, Reason, SetSnapshot, UsmKinds};

pub struct Dispatch {
    pub code: KernelCode,
    pub geometry: Geometry,
    /// Static and dynamic together.
    pub lds_bytes: u32,
    pub scratch: Option<ScratchLayout>,
    pub sets: PointerSets,
    /// The kinds of USM of which it may reach any allocation. Its job holds them.
    pub indirect: UsmKinds,
    pub system_svm: SystemSvm,
    /// It may have memory that the host can use at the same time, with atomics.
    pub shares_with_host: bool,
    /// It could also wait for the host through that memory.
    pub may_await_host: bool,
    pub atomics_memory: AtomicsMemory,
    /// It is a copy or a fill of the driver's, not a kernel of the application's.
    pub is_blit: bool,
    pub arguments: Arguments,
    pub checks: Option<Box<Checks>>,
}

/// What the debugger gives a launch of code that has its checks.
pub struct Checks {
    pub record: GpuAddress,
    pub resident: SmallVec<[Arc<Allocation>; 4]>,
    /// No other launch of its queue may be under way meanwhile.
    pub runs_alone: bool,
    pub notes: Box<dyn Any + Send + Sync>,
}

/// The memory that a kernel may reach through pointers that it finds in memory.
#[derive(Default)]
pub struct PointerSets {
    /// CL_KERNEL_EXEC_INFO_SVM_PTRS
    pub svm: Option<SetSnapshot>,
    /// CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL
    pub usm: Option<SetSnapshot>,
    /// CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT
    pub buffers: Option<SetSnapshot>,
    /// All of the context's SVM, under RESCL_RESIDENCY=all.
    pub everything: Option<SetSnapshot>,
}

/// Whether a kernel may follow pointers to memory that nothing declares.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemSvm {
    /// The application has said that it does not.
    pub is_denied: bool,
    /// The context has system SVM, and the application has not denied it.
    pub is_allowed: bool,
    /// An argument is such a pointer.
    pub is_needed: bool,
}

/// The parts of a dispatch whose size varies.
#[derive(Default)]
pub struct Arguments {
    /// The kernel argument segment, up to the hidden arguments.
    pub(super) kernarg: Vec<u8>,
    pub uses: Vec<MemoryUse>,
    /// A pointer that was set as USM is in no allocation, which is no mistake until it is followed.
    pub has_stray_pointer: bool,
    /// Of the `local` arguments, in order.
    pub local_sizes: Vec<u32>,
    lds_end: u64,
    /// Of images and samplers, each with the offset of the argument that is to point to it.
    pub(super) descriptors: Vec<(u32, ImageWords)>,
}

/// Memory that an argument names.
#[derive(Clone)]
pub struct MemoryUse {
    pub memory: MemoryRef,
    pub argument: usize,
    pub may_write: bool,
}

/// The bytes of LDS for a `local` argument, if those before `end` are taken.
pub fn place_local(declared: &Arg, size: usize, end: u64) -> Range<u64> {
    let ArgKind::Local { align } = declared.kind else {
        return end..end;
    };
    // A `local void *` or `local char *` is often cast to something wider.
    let start = (end.checked_next_multiple_of(align.max(16).into())).unwrap_or(u64::MAX);
    start..start.saturating_add(size as u64)
}

impl Arguments {
    /// Makes them this kernel's, with all values zero.
    pub fn reset(&mut self, info: &KernelInfo) {
        self.uses.clear();
        self.has_stray_pointer = false;
        self.local_sizes.clear();
        self.descriptors.clear();
        self.kernarg.clear();
        let size = info.hidden_offset.unwrap_or(info.kernarg_size);
        self.kernarg.resize(size as usize, 0);
        self.lds_end = info.descriptor.group_segment_size.into();
    }

    pub fn put_bytes(&mut self, declared: &Arg, bytes: &[u8]) {
        self.kernarg[declared.offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn put_pointer(&mut self, declared: &Arg, pointer: u64) {
        self.put_bytes(declared, &pointer.to_le_bytes()[..declared.size as usize]);
    }

    /// The argument is made to point to the words when the dispatch is encoded.
    pub fn put_descriptor(&mut self, declared: &Arg, words: &[u32]) {
        let mut padded = ImageWords::default();
        padded[..words.len()].copy_from_slice(words);
        self.descriptors.push((declared.offset, padded));
    }

    /// Gives a `local` argument the next room in LDS.
    pub fn put_local(&mut self, declared: &Arg, size: usize) {
        let Range { start, end } = place_local(declared, size, self.lds_end);
        self.lds_end = end;
        self.local_sizes.push(size as u32);
        self.put_pointer(declared, start);
    }

    /// What a work-group needs with the arguments so far.
    fn lds_bytes(&self) -> u64 {
        self.lds_end
    }

    pub fn segment(&self) -> &[u8] {
        &self.kernarg
    }

    /// The eight bytes at this offset of the segment.
    pub fn word_at(&self, offset: u32) -> u64 {
        let bytes = self.kernarg[offset as usize..].first_chunk();
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

impl Dispatch {
    /// Fails if the GPU cannot run it. An application's kernel needs `set_reach` too.
    #[inline]
    pub fn new(
        code: &KernelCode,
        geometry: Geometry,
        arguments: Arguments,
        gpu: &Gpu,
    ) -> Result<Self> {
        let (lds_bytes, family) = (arguments.lds_bytes(), gpu.chip.family);
        ensure!(
            lds_bytes <= family.lds_bytes.into(),
            CL_OUT_OF_RESOURCES,
            "a work-group needs {lds_bytes} bytes of local memory; the device has {}",
            family.lds_bytes
        );
        Ok(Self {
            scratch: scratch_layout(code, &geometry, gpu)?,
            code: code.clone(),
            geometry,
            lds_bytes: lds_bytes as u32,
            sets: PointerSets::default(),
            indirect: UsmKinds::empty(),
            system_svm: SystemSvm::default(),
            shares_with_host: false,
            may_await_host: false,
            atomics_memory: AtomicsMemory::default(),
            is_blit: false,
            arguments,
            checks: None,
        })
    }

    pub fn name(&self) -> &str {
        &self.code.info().name
    }

    /// Whether it is a kernel of the application's whose code has none of the debugger's checks.
    pub fn is_unchecked(&self) -> bool {
        !self.is_blit && self.checks.is_none()
    }

    /// How many of its work-groups a compute unit can run at once, at the least.
    pub fn groups_surely_in_a_unit(&self, family: &Family) -> u32 {
        // Half of the barriers that a unit has.
        const MOST: u32 = 8;
        let items = self.geometry.local.iter().product::<u32>();
        // Its registers were chosen so that the largest group fits a pair of units.
        let by_registers = self.code.info().max_work_group_size
            / 2
            / items.next_multiple_of(self.code.wave_size());
        let by_lds = family.lds_bytes / self.lds_bytes.max(1).next_multiple_of(family.lds_granule);
        match self.scratch {
            Some(_) => 1,
            None => by_registers.min(by_lds).clamp(1, MOST),
        }
    }

    /// What its arguments name, its code, and the memory of its checks.
    pub fn allocations(&self) -> impl Iterator<Item = (&Arc<Allocation>, Reason)> {
        let uses = self.arguments.uses.iter();
        let named = uses.map(|it| (it.memory.allocation(), Reason::Argument(it.argument)));
        let checks = self.checks.iter().flat_map(|it| &it.resident);
        (named.chain([(&self.code.module.memory, Reason::Code)]))
            .chain(checks.map(|it| (it, Reason::Checks)))
    }

    /// Whether it has declared these offsets of the allocation, other than as read-only, when it
    /// runs with these sets.
    pub fn may_write(
        &self,
        sets: &PointerSets,
        allocation: &Allocation,
        offsets: Range<usize>,
    ) -> bool {
        let names = |used: &MemoryUse| {
            let range = used.memory.range();
            std::ptr::eq(&**used.memory.allocation(), allocation)
                && (used.may_write && range.start < offsets.end && offsets.start < range.end)
        };
        self.arguments.uses.iter().any(names)
            || sets.iter().any(|(it, _)| it.set.contains(allocation))
    }

    /// Says what it may touch beyond its arguments.
    #[inline]
    pub fn set_reach(
        &mut self,
        sets: PointerSets,
        indirect: UsmKinds,
        system_svm: SystemSvm,
        gpu: &Gpu,
    ) {
        self.system_svm = system_svm;
        let info = self.code.info();
        let named = || self.arguments.uses.iter().map(|it| it.memory.allocation());
        // SYCL asks for indirect access for every kernel, and most follow only their arguments.
        let follows_pointers = info.reaches_beyond_arguments || self.arguments.has_stray_pointer;
        self.indirect = if follows_pointers {
            indirect
        } else {
            UsmKinds::empty()
        };
        let may_use_system = self.may_use_system_svm();
        let is_asked_for = system_svm.is_needed
            || may_use_system && indirect.is_empty()
            || sets.iter().any(|(set, _)| set.has_atomics)
            || named().any(|it| it.has_atomics());
        // USM is coherent without being asked to be, so there the kernel's code decides.
        let has_coherent_usm = || {
            self.indirect.intersects(UsmKinds::HOST | UsmKinds::SHARED)
                || sets.iter().any(|(set, _)| set.has_coherent_memory)
                || named().any(|it| it.block().is_coherent)
        };
        self.shares_with_host =
            is_asked_for || may_use_system || gpu.host_atomics && has_coherent_usm();
        self.may_await_host = is_asked_for || self.shares_with_host && info.may_poll;
        self.sets = sets;
    }

    /// Whether it may touch memory that neither its arguments nor its sets name.
    #[inline]
    pub fn reach_is_unknown(&self) -> bool {
        !self.indirect.is_empty() || self.may_await_host || self.may_use_system_svm()
    }

    #[inline]
    pub fn may_use_system_svm(&self) -> bool {
        self.system_svm.is_allowed && self.code.info().reaches_beyond_arguments
    }
}

impl PointerSets {
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Those that the application gave.
    pub fn declared(&self) -> impl Iterator<Item = &SetSnapshot> {
        self.svm.iter().chain(&self.usm).chain(&self.buffers)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SetSnapshot, Reason)> {
        let (declared, all) = (Reason::ExecInfo, Reason::Everything);
        let sets = [
            (&self.svm, declared),
            (&self.usm, declared),
            (&self.buffers, declared),
            (&self.everything, all),
        ];
        (sets.into_iter()).filter_map(|(set, reason)| Some((set.as_ref()?, reason)))
    }
}

fn scratch_layout(
    code: &KernelCode,
    geometry: &Geometry,
    gpu: &Gpu,
) -> Result<Option<ScratchLayout>> {
    let (private_bytes, wave_size) = (code.private_bytes(), code.wave_size());
    if private_bytes == 0 {
        return Ok(None);
    }
    // Lanes interleave dword by dword, so a lane's last bytes take a whole one.
    let bytes_per_wave = u64::from(private_bytes).next_multiple_of(4) * u64::from(wave_size);
    let waves_per_group = geometry.local.iter().product::<u32>().div_ceil(wave_size);
    let (rules, groups) = (gpu.chip.family.scratch, geometry.group_count());
    let layout = ScratchLayout::new(rules, gpu.topology, bytes_per_wave, waves_per_group, groups);
    layout.map(Some).ok_or_else(|| {
        error!(
            CL_OUT_OF_RESOURCES,
            "{private_bytes} bytes of private memory for each work-item are more than the GPU can \
             address"
        )
    })
}
