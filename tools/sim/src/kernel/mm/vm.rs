//! GPUVM: the GPU address space of one DRM file, as a set of mappings of BOs (amdgpu_vm.c). The
//! render node's GEM_VA and KFD's MAP_MEMORY_TO_GPU both change it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use rescl_sim_shader::{Access, GpuAddress, Window};

use super::bo::Bo;
use super::mtype;
use crate::kernel::device::Device;
use crate::kernel::drm::uapi::*;

use super::updates::Updates;
use super::userptrs::Userptrs;
use crate::engines::pm4::sign_extend;
use crate::journal::{self, Event, Journal};

/// How many removed mappings a VM remembers, to explain faults.
const REMEMBERED: usize = 256;

/// AMDGPU_GMC_HOLE_START and _END.
pub const HOLE: Range<u64> = 1 << 47..0xffff_8000_0000_0000;

#[derive(Clone)]
pub struct Mapping {
    /// 48 bits, as in the page tables.
    pub start: u64,
    pub size: u64,
    pub offset: u64,
    pub flags: u32,
    pub bo: Arc<Bo>,
}

impl Mapping {
    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn allows(&self, access: Access) -> bool {
        let needed = match access {
            Access::Read => VM_PAGE_READABLE,
            // (amdgpu_ttm_tt_pte_flags)
            Access::Write if self.bo.read_only() => return false,
            Access::Write => VM_PAGE_WRITEABLE,
            Access::Execute => VM_PAGE_READABLE | VM_PAGE_EXECUTABLE,
        };
        self.flags & needed == needed
    }

    /// Whether L2 keeps it, on `device`. The type in the page tables may not be the one in `flags`.
    pub fn is_cached(&self, device: &Device) -> bool {
        let mtype = match self.bo.kfd {
            true => self.flags & VM_MTYPE_MASK,
            false => mtype::effective(&device.config, self.flags, self.bo.flags, self.bo.in_vram()),
        };
        mtype != VM_MTYPE_UC
    }

    /// Whether it is in the VRAM of `device` itself.
    pub fn is_local(&self, device: &Device) -> bool {
        self.bo.in_vram() && self.bo.is_on(device)
    }

    /// Its addresses, and whether `device` reaches them over the bus.
    pub fn across_bus(&self, device: &Device) -> (Range<u64>, bool) {
        let owner = self.bo.exporter.as_ref().unwrap_or(&self.bo);
        let across = match owner.in_vram() {
            true => !owner.is_on(device),
            false => !device.config.model.apu,
        };
        (self.start..self.end(), across)
    }

    /// As `device` reaches it. `None` if the host has no memory for the BO.
    pub fn window(&self, device: &Device) -> Option<Window> {
        Some(Window {
            start: GpuAddress(self.start),
            len: self.size,
            host: NonNull::new((self.bo.host_address().ok()? + self.offset) as *mut u8)?,
            atomics: device.atomics(self.across_bus(device).1, self.is_cached(device)),
        })
    }

    pub fn describe(&self) -> journal::Mapping {
        journal::Mapping {
            va: sign_extend(self.start),
            size: self.size,
            flags: self.flags,
        }
    }

    pub fn part(&self, start: u64, end: u64) -> Self {
        Self {
            start,
            size: end - start,
            offset: self.offset + (start - self.start),
            ..self.clone()
        }
    }
}

/// Mappings that do not overlap, by their start.
#[derive(Default)]
pub struct Mappings(BTreeMap<u64, Mapping>);

impl Mappings {
    /// The highest mapping that has a byte in `start..end`.
    pub fn overlapping(&self, start: u64, end: u64) -> Option<&Mapping> {
        let (_, last) = self.0.range(..end).next_back()?;
        (last.end() > start).then_some(last)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The part of `range` around `address` in which nothing is mapped.
    pub fn gap_within(&self, range: Range<u64>, address: u64) -> Range<u64> {
        let below = self.overlapping(range.start, address).map(Mapping::end);
        let above = self.0.range(address + 1..).next().map(|(start, _)| *start);
        below.unwrap_or(range.start).clamp(range.start, address)
            ..above.unwrap_or(range.end).min(range.end)
    }

    /// Adds `mapping` unless it overlaps another.
    pub fn insert(&mut self, mapping: Mapping) -> bool {
        let free = self.overlapping(mapping.start, mapping.end()).is_none();
        if free {
            self.0.insert(mapping.start, mapping);
        }
        free
    }
}

#[derive(Default)]
pub struct Vm {
    pub mappings: Mappings,
    /// Each mapping's BO number and start.
    by_bo: BTreeSet<(u64, u64)>,
    /// The latest mappings to go, oldest first, each with its BO's handle.
    removed: VecDeque<(Range<u64>, u32)>,
    /// The last fault. Nothing clears it (amdgpu_vm_update_fault_cache).
    pub fault: InfoFault,
    /// One whose interrupt is still being handled, so that the next query misses it.
    pub late_fault: Option<InfoFault>,
    /// Those of GEM_USERPTR.
    pub userptrs: Userptrs,
    pub updates: Updates,
    /// Whether a KFD context has ever acquired it.
    pub is_compute: bool,
}

impl Vm {
    /// Why nothing is mapped at `address`.
    pub fn explain_hole(&self, address: u64) -> String {
        let mut newest_first = self.removed.iter().rev();
        match newest_first.find(|(range, _)| range.contains(&address)) {
            Some((_, handle)) => {
                format!("nothing is mapped there since BO {handle} was freed or unmapped")
            }
            None => "nothing is mapped there".into(),
        }
    }

    /// Whether nothing was ever mapped.
    pub fn is_unused(&self) -> bool {
        self.by_bo.is_empty() && self.removed.is_empty()
    }

    /// What a user queue may use.
    pub fn describe_kfd_bos(&self) -> Vec<journal::ListedBo> {
        let describe = |mapping: &Mapping| journal::ListedBo {
            bo: mapping.bo.describe(),
            mappings: vec![mapping.describe()],
        };
        self.mappings
            .0
            .values()
            .filter(|m| m.bo.kfd)
            .map(describe)
            .collect()
    }

    /// False if the mapping overlaps another. `file` has the BO's handle.
    pub fn map(&mut self, mapping: Mapping, file: u64, journal: &Journal) -> bool {
        let (id, handle) = (mapping.bo.id, mapping.bo.handle);
        let (start, size) = (mapping.start, mapping.size);
        let added = self.mappings.insert(mapping);
        if added {
            self.by_bo.insert((id, start));
            journal.record(|| Event::Map {
                file,
                handle,
                va: sign_extend(start),
                size,
            });
        }
        added
    }

    /// Removes the mapping at `start`. `is_busy` tells the journal whether work uses its BO.
    pub fn unmap(
        &mut self,
        start: u64,
        file: u64,
        journal: &Journal,
        is_busy: impl FnOnce(&Bo) -> bool,
    ) -> Option<Mapping> {
        let mapping = self.mappings.0.remove(&start)?;
        let bo = &mapping.bo;
        self.by_bo.remove(&(bo.id, start));
        if self.removed.len() == REMEMBERED {
            self.removed.pop_front();
        }
        self.removed.push_back((start..mapping.end(), bo.handle));
        journal.record(|| Event::Unmap {
            file,
            handle: bo.handle,
            va: sign_extend(start),
            size: mapping.size,
            busy: is_busy(bo),
        });
        Some(mapping)
    }

    pub fn has_mapping_of(&self, bo: &Bo, start: u64) -> bool {
        self.by_bo.contains(&(bo.id, start))
    }

    pub fn mappings_of(&self, bo: &Bo) -> impl Iterator<Item = &Mapping> {
        let starts = self.by_bo.range((bo.id, 0)..(bo.id + 1, 0));
        starts.map(|(_, start)| &self.mappings.0[start])
    }
}
