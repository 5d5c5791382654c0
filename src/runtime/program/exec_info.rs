//! What `clSetKernelExecInfo` tells of the memory that a kernel reaches through pointers.

use std::sync::Arc;

use crate::command::{PointerSets, SystemSvm};
use crate::error::{Result, ensure};
use crate::hw::{GpuAddress, Prefetch};
use crate::mm::{DeviceIndex, PointerSet, UsmKinds};
use crate::os::{SETTINGS, page_size};
use crate::sched::{self, DeviceGroup};

/// The most pointers in one call.
pub const MAX_EXEC_INFO_POINTERS: usize = 1 << 24;
/// Entries of a submission's list that a set must leave for arguments and the driver.
const RESERVED_LIST_ENTRIES: usize = 72;
/// How many unresolved pointers one call names in the log.
const POINTERS_LOGGED: usize = 16;
/// Each costs a system call, and a range with its own MMU notifier in the kernel.
const MOST_PREFETCHED_RUNS: usize = 1024;

/// In each method, `kernel` is the name of the kernel that it belongs to.
#[derive(Clone, Default)]
pub struct ExecInfo {
    svm_pointers: Option<Arc<PointerSet>>,
    /// A bit for each device that has been told of the system pointers among those.
    prefetched: u64,
    usm_pointers: Option<Arc<PointerSet>>,
    device_pointers: Option<Arc<PointerSet>>,
    pub(super) indirect: UsmKinds,
    /// Unset, it follows the device.
    uses_system_svm: Option<bool>,
}

impl ExecInfo {
    pub fn set_svm_pointers(
        &mut self,
        group: &DeviceGroup,
        kernel: &str,
        pointers: Vec<GpuAddress>,
    ) -> Result<()> {
        let is_empty = pointers.is_empty();
        let set = resolve(group, kernel, pointers, "SVM allocation")?;
        (group.observer).exec_info_set(kernel, sched::ExecInfo::SvmPointers(&set));
        (self.svm_pointers, self.prefetched) = ((!is_empty).then_some(set), 0);
        Ok(())
    }

    pub fn set_usm_pointers(
        &mut self,
        group: &DeviceGroup,
        kernel: &str,
        pointers: Vec<GpuAddress>,
    ) -> Result<()> {
        let is_empty = pointers.is_empty();
        let set = resolve(group, kernel, pointers, "USM allocation")?;
        (group.observer).exec_info_set(kernel, sched::ExecInfo::UsmPointers(&set));
        self.usm_pointers = (!is_empty).then_some(set);
        Ok(())
    }

    /// SYCL says the same again before each launch.
    pub fn set_indirect_access(
        &mut self,
        group: &DeviceGroup,
        kernel: &str,
        kinds: UsmKinds,
        is_allowed: bool,
    ) {
        let before = self.indirect;
        self.indirect.set(kinds, is_allowed);
        if self.indirect != before {
            (group.observer).exec_info_set(kernel, sched::ExecInfo::IndirectAccess(self.indirect));
        }
    }

    pub fn set_device_pointers(
        &mut self,
        group: &DeviceGroup,
        kernel: &str,
        pointers: Vec<GpuAddress>,
    ) -> Result<()> {
        let is_empty = pointers.is_empty();
        let set = group.memory.addressed_buffers.resolve(pointers)?;
        check_list_room(group, &set)?;
        log_unresolved(kernel, &set, "buffer with a device address");
        (group.observer).exec_info_set(kernel, sched::ExecInfo::DevicePointers(&set));
        self.device_pointers = (!is_empty).then_some(set);
        Ok(())
    }

    pub fn set_uses_system_svm(
        &mut self,
        group: &DeviceGroup,
        kernel: &str,
        uses: bool,
    ) -> Result<()> {
        ensure!(
            !uses || group.memory.has_system_svm(),
            CL_INVALID_OPERATION,
            "no device in the context has fine-grain system SVM"
        );
        (group.observer).exec_info_set(kernel, sched::ExecInfo::UsesSystemSvm(uses));
        self.uses_system_svm = Some(uses);
        Ok(())
    }

    /// Before the arguments have been looked at.
    pub(super) fn system_svm(&self, group: &DeviceGroup) -> SystemSvm {
        let is_denied = self.uses_system_svm == Some(false);
        SystemSvm {
            is_denied,
            is_allowed: !is_denied && group.memory.has_system_svm(),
            is_needed: false,
        }
    }

    #[inline]
    pub(super) fn snapshot(&self, group: &DeviceGroup) -> Result<PointerSets> {
        let everything = SETTINGS.all_resident.then(|| group.memory.svm.everything());
        Ok(PointerSets {
            svm: self.svm_pointers.as_ref().map(PointerSet::snapshot),
            usm: self.usm_pointers.as_ref().map(PointerSet::snapshot),
            buffers: self.device_pointers.as_ref().map(PointerSet::snapshot),
            everything: everything.transpose()?,
        })
    }

    /// Stands for all that `snapshot` takes from it.
    pub(super) fn identity_of_sets(&self) -> impl Eq + std::hash::Hash + use<> {
        [
            &self.svm_pointers,
            &self.usm_pointers,
            &self.device_pointers,
        ]
        .map(|set| set.as_ref().map(Arc::as_ptr))
    }

    /// Has the pages of its system pointers mapped, once, to spare the kernel their faults.
    pub(super) fn prefetch(&mut self, group: &DeviceGroup, device: DeviceIndex) {
        let bit = 1 << (device.0 % 64);
        let Some(set) = self
            .svm_pointers
            .as_ref()
            .filter(|_| self.prefetched & bit == 0)
        else {
            return;
        };
        self.prefetched |= bit;
        let pointers = set.unresolved.strip_prefix(&[GpuAddress(0)]);
        let page_of = |pointer: &GpuAddress| pointer.0 / page_size() as u64;
        let runs =
            (pointers.unwrap_or(&set.unresolved)).chunk_by(|a, b| page_of(b) - page_of(a) <= 1);
        for run in runs.take(MOST_PREFETCHED_RUNS) {
            let bytes = run[0].0..run[run.len() - 1].0.saturating_add(1);
            group.memory.prefetch(device, bytes, Prefetch::InPlace);
        }
    }
}

fn resolve(
    group: &DeviceGroup,
    kernel: &str,
    pointers: Vec<GpuAddress>,
    wanted: &str,
) -> Result<Arc<PointerSet>> {
    let set = group.memory.svm.resolve(pointers)?;
    check_list_room(group, &set)?;
    if !group.memory.has_system_svm() {
        log_unresolved(kernel, &set, wanted);
    }
    Ok(set)
}

fn check_list_room(group: &DeviceGroup, set: &Arc<PointerSet>) -> Result<()> {
    let limits = group.members.iter().map(|it| it.gpu.max_resident_objects);
    let room = (limits.min().unwrap_or(0)).saturating_sub(RESERVED_LIST_ENTRIES);
    let objects = set.snapshot().block_count;
    ensure!(
        objects <= room,
        CL_OUT_OF_RESOURCES,
        "the set needs {objects} buffer objects, but a submission has room for {room}"
    );
    Ok(())
}

fn log_unresolved(kernel: &str, set: &PointerSet, expected: &str) {
    for pointer in set.unresolved.iter().take(POINTERS_LOGGED) {
        match pointer.0 {
            0 => log::info!("clSetKernelExecInfo: `{kernel}`: ignoring a NULL entry"),
            _ => log::info!(
                "clSetKernelExecInfo: `{kernel}`: ignoring {pointer:#}, which is in no {expected}"
            ),
        }
    }
    if let Some(more @ 1..) = set.unresolved.len().checked_sub(POINTERS_LOGGED) {
        log::info!("clSetKernelExecInfo: `{kernel}`: ignoring {more} more such entries");
    }
}
