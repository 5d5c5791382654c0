//! A job: one submission, from CS until its fence signals. It is also the view of GPUVM that its
//! packets and shaders get, in which only the BOs that the kernel keeps resident for it can be reached.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rescl_sim_shader::{Access, AddressSpace, GpuAddress, Window};

use super::ctx::Context;
use super::scheduler::Entity;
use super::uapi::*;
use crate::cost::{self, Step, Time, Timeline};
use crate::engines::pm4::{self, Client, Hang, Submission, sign_extend};
use crate::hazards::{self, CacheActions, Leftovers};
use crate::journal::{Cause, Journal};
use crate::kernel::device::{Device, Recovery};
use crate::kernel::fence::Fence;
use crate::kernel::injection::InjectedFault;
use crate::kernel::mm::bo::Bo;
use crate::kernel::mm::host;
use crate::kernel::mm::spans::intersection;
use crate::kernel::mm::vm::{Mapping, Mappings, Vm};
use crate::kernel::page_fault;
use crate::kernel::{File, Kernel, Result};
use crate::lock;
use crate::stats::Stats;

/// Where a job's sequence number is written when it ends.
#[derive(Clone)]
pub struct UserFence {
    _bo: Arc<Bo>,
    address: u64,
}

impl UserFence {
    /// `offset` is aligned to 8 bytes and inside the BO, which is no userptr.
    pub fn new(bo: Arc<Bo>, offset: u64) -> Result<Self> {
        let address = bo.host_address()? + offset;
        Ok(Self { _bo: bo, address })
    }

    pub fn write(&self, sequence: u64) {
        // SAFETY: the address is aligned, and in the pages of a BO that `self` holds.
        unsafe { AtomicU64::from_ptr(self.address as _) }.store(sequence, Ordering::SeqCst);
    }
}

pub struct Job {
    pub kernel: &'static Kernel,
    pub device: &'static Device,
    pub id: u64,
    pub file: u64,
    pub ibs: Vec<ChunkIb>,
    pub user_fence: Option<UserFence>,
    pub scheduled: Arc<Fence>,
    pub finished: Arc<Fence>,
    /// The context's flag.
    pub guilty: Arc<AtomicBool>,
    /// Pages that stand in for host memory which vanished under the job.
    pub stand_ins: Mutex<Vec<crate::kernel::mm::rescue::StandIn>>,
    /// What the application did that makes the rest of the job unsafe.
    pub condemned: std::sync::OnceLock<String>,
    /// Held from the last check for a reset until no packet or wave of the job runs.
    pub on_gpu: Mutex<()>,
    switches: pm4::Switches,
    timeline: Arc<Timeline>,
    vram_losses: u64,
    vm: Arc<Mutex<Vm>>,
    /// Mappings that were removed after the submission. Lock it after `vm`.
    kept: Mutex<Mappings>,
    /// Sorted by number, without duplicates; and whether the job has touched each.
    listed: Vec<(Arc<Bo>, AtomicBool)>,
    /// The numbers of the exporters' BOs behind the listed imports.
    imports: BTreeSet<u64>,
    /// The listed userptrs' memory, sorted and disjoint.
    host_ranges: Vec<Range<u64>>,
    waves_killed: AtomicBool,
    halted: AtomicBool,
    faulted: AtomicBool,
}

impl Job {
    /// `listed` is sorted by number and has no duplicates.
    pub fn new(
        file: &File,
        context: &Context,
        entity: &Entity,
        listed: Vec<Arc<Bo>>,
        ibs: Vec<ChunkIb>,
        user_fence: Option<UserFence>,
    ) -> Arc<Self> {
        let userptrs = listed.iter().filter_map(|bo| Some(bo.userptr()?.0));
        let fault = file.kernel.injector.take_for_job(true);
        let recovers = file.device.recovery() == Recovery::KillWaves;
        let hangs = fault.is_some_and(|it| it == InjectedFault::Hang || !recovers);
        let imports = listed
            .iter()
            .filter_map(|bo| Some(bo.exporter.as_ref()?.id));
        Arc::new(Self {
            kernel: file.kernel,
            device: file.device,
            id: file.kernel.jobs.next(),
            file: file.id,
            ibs,
            user_fence,
            scheduled: Arc::default(),
            finished: Arc::default(),
            guilty: context.guilty.clone(),
            stand_ins: Mutex::default(),
            condemned: Default::default(),
            on_gpu: Mutex::default(),
            switches: lock(&file.kernel.switches).clone(),
            timeline: entity.timeline.clone(),
            vram_losses: context.vram_losses,
            vm: file.vm.clone(),
            kept: Mutex::default(),
            imports: imports.collect(),
            host_ranges: host::coalesce(userptrs),
            listed: listed.into_iter().map(|bo| (bo, false.into())).collect(),
            waves_killed: fault.is_some().into(),
            halted: hangs.into(),
            faulted: false.into(),
        })
    }

    /// Runs the IBs, with what the kernel puts around them (amdgpu_ib_schedule). `before` is what
    /// the ring still runs of earlier jobs.
    pub fn run(&self, before: Leftovers) -> std::result::Result<Leftovers, Hang> {
        // The others concern the graphics ring, or what is left in the caches for the next job.
        let known = IB_FLAG_EMIT_MEM_SYNC
            | IB_FLAG_PREAMBLE
            | IB_FLAG_PREEMPT
            | IB_FLAG_TC_WB_NOT_INVALIDATE
            | IB_FLAG_RESET_GDS_MAX_WAVE_ID;
        let before = before.for_job(self.id);
        let mut processor = pm4::Processor::new(&self.device.engine, self, &self.switches, before);
        // Only the first IB's flag counts.
        if self.ibs[0].flags & IB_FLAG_EMIT_MEM_SYNC != 0 {
            processor.sync_memory();
        }
        self.ibs.iter().try_for_each(|ib| match ib.flags & !known {
            0 => processor.run(ib.va_start, ib.ib_bytes),
            flags => Err(Hang::Violation(format!("unsupported IB flags {flags:#x}"))),
        })?;
        Ok(processor.finish(self.kernel.jobs.get()))
    }

    /// Tells the cost model that the job starts.
    pub fn charge_start(&self, submitted: Time, dependencies: &[Arc<Fence>]) {
        let ends: Vec<_> = dependencies
            .iter()
            .filter_map(|it| it.completion())
            .collect();
        self.charge(Step::Job(submitted, &ends));
    }

    /// The same for its fence, which writes L2 back (gfx_v*_ring_emit_fence).
    pub fn charge_end(&self) {
        self.charge(Step::Release(CacheActions {
            invalidate: [false; 5],
            write_back: true,
        }));
        self.charge(Step::Signal {
            at: None,
            released: true,
        });
        self.charge(Step::Interrupt { polled: false });
        (self.finished.modelled).get_or_init(|| self.timeline.completion().into());
    }

    fn touched_flag(&self, bo: &Bo) -> Option<&AtomicBool> {
        let index = self.listed.binary_search_by_key(&bo.id, |(bo, _)| bo.id);
        Some(&self.listed[index.ok()?].1)
    }

    pub fn lists(&self, bo: &Bo) -> bool {
        self.touched_flag(bo).is_some()
    }

    /// For a BO of any file: whether the job lists one with the same memory.
    pub fn lists_memory_of(&self, bo: &Bo) -> bool {
        self.lists(bo.exporter.as_deref().unwrap_or(bo)) || self.imports.contains(&bo.memory_id())
    }

    /// For a BO of the job's own file: whether the kernel keeps it resident for the job.
    pub fn may_use(&self, bo: &Bo) -> bool {
        bo.always_valid() || self.lists(bo)
    }

    pub fn touched_handles(&self) -> Vec<u32> {
        let touched = self.listed.iter().filter(|e| e.1.load(Ordering::Relaxed));
        touched.map(|(bo, _)| bo.handle).collect()
    }

    pub fn uses_host_memory(&self, range: &Range<u64>) -> bool {
        let index = self.host_ranges.partition_point(|r| r.end <= range.start);
        let next = self.host_ranges.get(index);
        !range.is_empty() && next.is_some_and(|next| next.start < range.end)
    }

    /// The parts of `range` whose MMU notifiers wait for the job: those of the userptrs that it
    /// lists, and in Linux 7.2 of all that its file has (amdgpu_hmm_invalidate_gfx).
    pub fn notified_ranges(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let clip = |other: Range<u64>| intersection(&other, range);
        if self.device.is_linux_7_2() {
            let userptrs = &lock(&self.vm).userptrs;
            let near = userptrs.overlapping(range.clone());
            return near.filter_map(|bo| Some(clip(bo.userptr()?.0))).collect();
        }
        let first = self.host_ranges.partition_point(|r| r.end <= range.start);
        let parts = self.host_ranges[first..].iter().cloned().map(clip);
        parts.take_while(|part| !part.is_empty()).collect()
    }

    /// Keeps a mapping that has left the VM, and with it the BO, until the job ends.
    pub fn keep(&self, mapping: Mapping) {
        lock(&self.kept).insert(mapping);
    }

    /// Whether VRAM was lost since the job's context was made (amdgpu_vm_generation).
    pub fn is_stale(&self) -> bool {
        self.vram_losses != self.device.vram_losses.get()
    }

    /// Ends the job's shaders, now and from now on. The command processor carries on.
    pub fn kill_waves(&self) {
        self.waves_killed.store(true, Ordering::SeqCst);
    }

    /// Stops the command processor too.
    pub fn halt(&self) {
        self.halted.store(true, Ordering::SeqCst);
        self.kill_waves();
    }

    fn mapping_at(&self, address: u64) -> Option<Mapping> {
        let vm = lock(&self.vm);
        let kept = lock(&self.kept);
        let end = address.checked_add(1)?;
        let found = kept.overlapping(address, end);
        let found = found.or_else(|| vm.mappings.overlapping(address, end));
        found.cloned()
    }

    /// Why an access was refused, for the journal and in words.
    fn diagnose(&self, fault: &pm4::Fault) -> (Cause, String) {
        let (address, access) = (fault.address.0, fault.access);
        let Some(mapping) = self.mapping_at(address) else {
            return (Cause::Unmapped, lock(&self.vm).explain_hole(address));
        };
        let bo = &mapping.bo;
        let name = format!("BO {} ({} bytes)", bo.handle, bo.size);
        if !self.may_use(bo) {
            let why = format!("{name} is mapped there but is not in the submission's list");
            (Cause::Unlisted, why)
        } else if !mapping.allows(access) {
            let why = format!("{name} is mapped there without that permission");
            (Cause::Permission, why)
        } else if matches!(fault.client, Client::Shader)
            && sign_extend(address) != address
            && bo.host_address().is_ok()
        {
            // The page tables would have let it through, so the shader core refused it.
            let why =
                format!("{name} is mapped there, but the shader's address was not sign-extended");
            (Cause::Unmapped, why)
        } else {
            let why = format!("{name} was mapped too late, or the host has no memory for it");
            (Cause::Unmapped, why)
        }
    }
}

// SAFETY: a window lies in a BO that the job holds, through its list or through `vm` and `kept`.
// A BO's own pages are readable and writable. A userptr's were checked at submission, the
// notifier holds back changes to them, and `rescue` replaces those that vanish all the same.
unsafe impl AddressSpace for Job {
    fn translate(&self, address: GpuAddress, access: Access) -> Option<Window> {
        let mapping = self.mapping_at(address.0)?;
        let bo = &mapping.bo;
        let touched = self.touched_flag(bo);
        // The PTEs of an unlisted BO stay, but no fence holds its memory (amdgpu_vm_handle_moved).
        if !(touched.is_some() || bo.always_valid()) || !mapping.allows(access) {
            return None;
        }
        if let Some(touched) = touched {
            touched.store(true, Ordering::Relaxed);
        }
        mapping.window(self.device)
    }
}

impl hazards::Pages for Job {
    fn mapping(&self, address: u64) -> Option<hazards::Mapping> {
        let mapping = self.mapping_at(address).filter(|m| self.may_use(&m.bo))?;
        Some(hazards::Mapping {
            range: mapping.start..mapping.start + mapping.size,
            cached: mapping.is_cached(self.device),
            system: !mapping.bo.in_vram(),
            host_visible: mapping.bo.flags & GEM_CREATE_NO_CPU_ACCESS == 0,
        })
    }
}

impl Submission for Job {
    fn id(&self) -> u64 {
        self.id
    }

    fn journal(&self) -> &Journal {
        &self.kernel.journal
    }

    fn stats(&self) -> &Stats {
        &self.kernel.stats
    }

    fn modelled(&self) -> cost::Queue<'_> {
        cost::Queue {
            timeline: &self.timeline,
            gpu: &self.device.config,
        }
    }

    fn across_bus(&self, address: u64) -> Option<(Range<u64>, bool)> {
        Some(self.mapping_at(address)?.across_bus(self.device))
    }

    /// Records the fault; no fence hears of it (gmc_v11_0_process_interrupt).
    fn fault(&self, fault: pm4::Fault) {
        let (cause, why) = self.diagnose(&fault);
        if self.device.records_faults() {
            let (mut vm, info) = (lock(&self.vm), page_fault::info(&fault, cause));
            // An earlier interrupt signals every fence that it finds written (amdgpu_fence_process).
            match self.kernel.late_faults.load(Ordering::Relaxed) {
                true => vm.late_fault = Some(info),
                false => vm.fault = info,
            }
        }
        let first = !self.faulted.swap(true, Ordering::Relaxed);
        page_fault::report(
            &self.kernel.journal,
            self.id,
            &fault,
            cause,
            first.then_some(&why),
        );
    }

    fn waves_killed(&self) -> &AtomicBool {
        &self.waves_killed
    }

    fn halted(&self) -> bool {
        self.halted.load(Ordering::SeqCst)
    }
}
