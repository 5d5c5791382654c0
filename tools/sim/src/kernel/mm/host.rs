//! The application's address space: its CPU mappings of BOs and of KFD's pages, and the walk over
//! the pages behind a userptr.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use nix::errno::Errno;

use super::bo::Bo;
use super::pagemap;
use super::spans::{Spans, intersection};
use super::vma::Vmas;
use crate::cost::Work;
use crate::kernel::drm::uapi::*;
use crate::kernel::kfd::KfdFile;
use crate::kernel::{Kernel, PAGE, Result, require, user};
use crate::lock;

/// The arguments of an mmap of a device.
#[derive(Clone, Copy)]
pub struct MapRequest {
    pub address: *mut c_void,
    pub len: usize,
    pub protection: c_int,
    pub flags: c_int,
    pub offset: u64,
}

impl MapRequest {
    pub fn size(&self) -> Result<u64> {
        require(self.len != 0, Errno::EINVAL)?;
        ((self.len as u64).checked_next_multiple_of(PAGE)).ok_or(Errno::ENOMEM)
    }
}

/// What a CPU mapping keeps alive.
#[derive(Clone)]
pub enum Mapped {
    /// (ttm_bo_mmap_obj)
    Bo(Arc<Bo>),
    /// A VMA holds the open file that it was made from.
    Kfd { _file: Arc<KfdFile> },
}

#[derive(Default)]
pub struct CpuMappings(Mutex<Spans<Mapped>>);

impl CpuMappings {
    pub fn insert(&self, range: Range<u64>, mapped: Mapped) {
        self.remove(range.clone());
        lock(&self.0).fill(range, &mapped);
    }

    pub fn remove(&self, range: Range<u64>) {
        let removed = lock(&self.0).remove(range);
        // Not under the lock: the end of a KFD context waits for its queues, which may need it.
        drop(removed);
    }

    pub fn count(&self) -> usize {
        lock(&self.0).count()
    }

    /// The parts of `range` that the CPU reaches over the bus.
    fn across_bus(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let is_remote = |mapped: &Mapped| matches!(mapped, Mapped::Bo(bo) if bo.in_vram() && !bo.device().config.model.apu);
        let mappings = lock(&self.0);
        let remote = mappings
            .overlapping(range.clone())
            .filter(|(_, mapped)| is_remote(mapped));
        remote.map(|(span, _)| intersection(&span, range)).collect()
    }

    pub fn overlap(&self, range: &Range<u64>) -> bool {
        lock(&self.0).overlapping(range.clone()).next().is_some()
    }
}

/// Sorts ranges and joins those that touch.
pub fn coalesce(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

impl Kernel {
    /// Maps a BO from its start, and only shared (ttm_bo_mmap_obj).
    ///
    /// # Safety
    ///
    /// As for mmap: with MAP_FIXED, whatever was at the address is replaced.
    pub unsafe fn map_bo(&self, bo: Arc<Bo>, request: MapRequest) -> Result<*mut c_void> {
        let (size, accessible) = (request.size()?, request.protection != libc::PROT_NONE);
        // libhsakmt maps VRAM that the CPU is not to use so (amdgpu_gem_object_mmap).
        let shared = request.flags & libc::MAP_SHARED != 0 || !accessible;
        require(shared && size <= bo.size, Errno::EINVAL)?;
        // In both cases the kernel lets the mapping be made, and answers its first use with SIGBUS
        // (ttm_bo_vm_reserve, amdgpu_bo_fault_reserve_notify).
        let refuse = |why| self.refuse(format_args!("mmap: BO {} {why}", bo.handle));
        let owner = bo.exporter.as_ref().unwrap_or(&bo);
        if accessible && !owner.is_on(bo.device()) {
            return refuse("was imported from another GPU, so only its exporter can map it");
        }
        if accessible && !owner.bring_into_view() {
            return refuse("fits neither the VRAM that the CPU can see nor GTT");
        }
        owner.used_by_cpu.fetch_or(accessible, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        let place = unsafe { bo.pages()?.map_again(&request) }?;
        (self.cpu_mappings).insert(place as u64..place as u64 + size, Mapped::Bo(bo));
        Ok(place)
    }

    /// Counts the pages of VRAM in `range` that the CPU has touched since they were last counted.
    pub fn count_cpu_accesses(&self, range: Range<u64>) {
        if !self.stats.is_metering() {
            return;
        }
        for part in self.cpu_mappings.across_bus(&range) {
            match pagemap::take_touched(part) {
                Ok(bytes) => {
                    self.stats.cpu.add(bytes);
                    self.stats.cost.charge(Work::CpuBytesToVram, bytes);
                }
                Err(error) => {
                    return (self.journal).violation(format_args!(
                        "cannot count the CPU's accesses to VRAM: /proc/self/pagemap: {error}"
                    ));
                }
            }
        }
    }

    /// Walks every page of the given userptrs (amdgpu_ttm_tt_get_user_pages).
    pub fn get_user_pages(&self, userptrs: &[(Range<u64>, u32)]) -> Result<()> {
        let bytes: u64 = userptrs
            .iter()
            .map(|(range, _)| range.end - range.start)
            .sum();
        self.stats.userptr_pages.add(bytes / PAGE);
        let with = |flag: u32, set: bool| {
            let chosen = userptrs.iter().filter(move |(_, f)| (f & flag != 0) == set);
            chosen.map(|(range, _)| range.clone())
        };
        let mut anonymous = with(GEM_USERPTR_ANONONLY, true).peekable();
        if anonymous.peek().is_some() {
            let vmas = Vmas::open().or(Err(Errno::ENOMEM))?;
            for range in anonymous {
                let vma = vmas.at(range.start).ok_or(Errno::EFAULT)?;
                // Linux 7.2 looks only at the first VMA.
                let is_whole = range.end <= vma.end || self.devices[0].is_linux_7_2();
                require(!vma.has_file && is_whole, Errno::EPERM)?;
            }
        }
        for write in [true, false] {
            for range in coalesce(with(GEM_USERPTR_READONLY, !write)) {
                self.walk_pages(&range, write)?;
            }
        }
        Ok(())
    }

    /// (hmm_range_fault)
    pub fn walk_pages(&self, range: &Range<u64>, write: bool) -> Result<()> {
        (self.stats.cost).charge(Work::PagesWalked, (range.end - range.start) / PAGE);
        // HMM cannot walk VM_PFNMAP vmas (hmm_vma_walk_test).
        require(!self.cpu_mappings.overlap(range), Errno::EFAULT)?;
        user::populate(range, write).map_err(|errno| match errno {
            // Readable but not writable (hmm_vma_fault).
            Errno::EINVAL if user::populate(range, false).is_ok() => Errno::EPERM,
            _ => Errno::EFAULT,
        })
    }
}
