//! Memory as a user queue sees it: KFD's BOs, and beyond them the process's own addresses. This module
//! also turns an access that fails into a page fault, an event and the eviction of the queues.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use nix::errno::Errno;
use rescl_sim_shader::{Access, AddressSpace, Atomics, Exception, GpuAddress, TrapHandler, Window};

use super::queue::{Kind, Queue};
use super::uapi::MemoryException;
use super::{Kfd, chip};
use crate::engines::pm4::{self, ADDRESS_MASK, Client};
use crate::engines::sdma;
use crate::journal::{Cause, Journal};
use crate::kernel::PAGE;
use crate::kernel::mm::bo::{Bo, Placement};
use crate::kernel::mm::rescue::{self, StandIn};
use crate::kernel::mm::vm::Mapping;
use crate::kernel::page_fault;
use crate::stats::Stats;
use crate::{clock, cost, hazards, inside, lock};

/// How long after its job's fence the process hears of a page fault that entered the trap handler.
const INTERRUPT_DELAY: Duration = Duration::from_millis(2);

/// The job that a queue is at.
#[derive(Default)]
pub struct Progress {
    job: AtomicU64,
    /// Whether hazards are errors.
    pub checks: AtomicBool,
    /// A hazard that a translation came upon.
    pub condemned: OnceLock<String>,
    /// What the windows given out lie in: BOs by number, and ranges of the process's own memory.
    bos: Mutex<BTreeMap<u64, Arc<Bo>>>,
    host: Mutex<BTreeSet<(u64, u64)>>,
    stand_ins: Mutex<Vec<StandIn>>,
    /// Why each address was refused, by kind of access.
    refusals: [Mutex<BTreeMap<u64, (Cause, String)>>; 3],
    /// A fault that the process has not heard of yet.
    exception: Mutex<Option<MemoryException>>,
    /// Whether a page fault has entered the trap handler.
    handled: AtomicBool,
}

impl Queue {
    pub fn begin_job(&self) {
        (self.progress.job).store(self.kfd.kernel.jobs.next(), Ordering::Relaxed);
    }

    pub fn has_touched(&self, bo: &Bo) -> bool {
        lock(&self.progress.bos).contains_key(&bo.id)
    }

    pub fn touched_handles(&self) -> Vec<u32> {
        lock(&self.progress.bos)
            .values()
            .map(|bo| bo.handle)
            .collect()
    }

    /// Call it when no window is in use.
    pub fn let_go(&self) {
        self.report_lost_pages();
        lock(&self.progress.bos).clear();
        lock(&self.progress.host).clear();
    }

    /// Turns an access to a page that vanished under a window into the fault that it is.
    pub fn report_lost_pages(&self) {
        let stand_ins = std::mem::take(&mut *lock(&self.progress.stand_ins));
        let Some(first) = stand_ins.first() else {
            return;
        };
        let (access, cause) = match first.was_readable() {
            true => (Access::Write, Cause::Permission),
            false => (Access::Read, Cause::Unmapped),
        };
        let fault = pm4::Fault {
            address: GpuAddress(first.page),
            access,
            client: Client::Shader,
            origin: "work that had begun".into(),
            culprit: None,
        };
        rescue::remove(stand_ins);
        self.stop(Errno::EFAULT);
        self.report(
            &fault,
            cause,
            "the process unmapped or protected that page meanwhile",
        );
    }

    pub fn has_handled_fault(&self) -> bool {
        self.progress.handled.load(Ordering::SeqCst)
    }

    fn tell(&self, fault: &pm4::Fault, cause: Cause, why: &str) {
        let job = self.progress.job.load(Ordering::Relaxed);
        page_fault::report(&self.kfd.kernel.journal, job, fault, cause, Some(why));
    }

    fn report_refusal(&self, fault: &pm4::Fault) {
        let refusal = lock(&self.progress.refusals[fault.access as usize]).remove(&fault.address.0);
        let (cause, why) = refusal.unwrap_or((
            Cause::Unmapped,
            "no page table can hold that address".into(),
        ));
        self.report(fault, cause, &why);
    }

    fn report(&self, fault: &pm4::Fault, cause: Cause, why: &str) {
        self.tell(fault, cause, why);
        if self.node.device.records_faults() {
            lock(&self.vm.render.vm).fault = page_fault::info(fault, cause);
        }
        // The interrupt has no bit for a fetch (event_interrupt_wq_v9).
        let (absent, write) = (cause != Cause::Permission, fault.access == Access::Write);
        // KFD also gets the interrupt of a retry fault that stays unresolved, and that has no bits.
        let tells = !pm4::Submission::replays(self);
        lock(&self.progress.exception).get_or_insert(MemoryException {
            failure: [(tells && absent).into(), (tells && write).into(), 0, 0],
            va: fault.address.0 & ADDRESS_MASK & !(PAGE - 1),
            gpu_id: self.node.id,
            _error_type: 0,
        });
    }

    /// Does what the kernel does after a fault, if there was one (kfd_set_dbg_ev_from_interrupt).
    pub fn raise_exception(&self) {
        let exception = lock(&self.progress.exception).take();
        if let Some(exception) = exception {
            if self.has_handled_fault() {
                std::thread::sleep(INTERRUPT_DELAY);
            }
            self.kfd.evict(&self.node);
            self.kfd.events.signal_fault(exception);
        }
    }

    fn bo_mapping(&self, address: u64) -> Option<Mapping> {
        let vm = lock(&self.vm.render.vm);
        vm.mappings
            .overlapping(address, address.checked_add(1)?)
            .cloned()
    }

    fn lend_host_memory(&self, start: u64, end: u64) {
        rescue::watch(self.kfd.kernel);
        lock(&self.progress.host).insert((start, end));
    }

    fn bo_window(
        &self,
        mapping: &Mapping,
        address: u64,
        access: Access,
    ) -> Result<Window, (Cause, String)> {
        let bo = &mapping.bo;
        let refuse =
            |cause, why| Err((cause, format!("BO {} ({} bytes) {why}", bo.handle, bo.size)));
        // (amdgpu_amdkfd_gpuvm_restore_process_bos)
        if !bo.kfd {
            return refuse(
                Cause::Unlisted,
                "is mapped there, but by GEM_VA, so nothing keeps it resident for a user queue",
            );
        }
        if bo.pages_lost.load(Ordering::SeqCst) {
            return refuse(
                Cause::Unmapped,
                "is a userptr whose pages the process has unmapped",
            );
        }
        if !mapping.allows(access) {
            return refuse(Cause::Permission, "is mapped there without that permission");
        }
        let Some(window) = mapping.window(self.node.device) else {
            return refuse(
                Cause::Unmapped,
                "is mapped there, but the host has no memory for it",
            );
        };
        lock(&self.progress.bos)
            .entry(bo.id)
            .or_insert_with(|| bo.clone());
        match bo.placement {
            Placement::Userptr { address, .. } => self.lend_host_memory(address, address + bo.size),
            Placement::Vram if access == Access::Write => self.node.hdp.forget(bo),
            Placement::Vram => self.check_hdp(bo, address, address - mapping.start),
            Placement::Gtt => {}
        }
        Ok(window)
    }

    /// Reading the last byte back empties the HDP too, but cannot be seen here. ROCm does that, for code
    /// and for arguments (ROCr's PcieWcFlush, CLR's DeviceKernelArgsReadback). So its kinds of queue
    /// are checked only in a process that is known to rely on the register.
    fn check_hdp(&self, bo: &Bo, address: u64, offset: u64) {
        let hdp = &self.node.hdp;
        if self.progress.checks.load(Ordering::Relaxed)
            && hdp.holds_write(bo, offset)
            && (self.kind == Kind::Pm4 || hdp.is_register_used())
        {
            self.progress.condemned.get_or_init(|| {
                format!(
                    "it reads {address:#x} in VRAM, where the CPU's write may still be in the HDP: \
                 a write to HDP_MEM_FLUSH_CNTL in the MMIO_REMAP page is missing"
                )
            });
            self.stop(Errno::ETIME);
        }
    }

    fn svm_atomics(&self, address: u64) -> Atomics {
        let (node, memory) = (&self.node, lock(&self.kfd.memory));
        let range = memory.ranges.at(address).map(|(_, range)| range);
        let across_bus = range.is_some_and(|range| range.is_across_bus(node));
        node.device
            .atomics(across_bus, range.is_some_and(|range| range.is_cached(node)))
    }

    fn window(&self, address: u64, access: Access) -> Result<Window, (Cause, String)> {
        if let Some(mapping) = self.bo_mapping(address) {
            return self.bo_window(&mapping, address, access);
        }
        let job = self.progress.job.load(Ordering::Relaxed);
        let range =
            (self.kfd.reach(&self.node, job, address, access)).map_err(|(cause, why)| {
                let hole = lock(&self.vm.render.vm).explain_hole(address);
                match cause {
                    Cause::Permission => (cause, why.into()),
                    _ => (cause, format!("{hole}, and {why}")),
                }
            })?;
        // GEM_VA may have mapped a BO over a part of the range since.
        let range = lock(&self.vm.render.vm).mappings.gap_within(range, address);
        self.lend_host_memory(range.start, range.end);
        Ok(Window {
            start: GpuAddress(range.start),
            len: range.end - range.start,
            host: NonNull::new(range.start as *mut u8)
                .ok_or((Cause::Unmapped, "it is null".into()))?,
            atomics: self.svm_atomics(address),
        })
    }
}

// SAFETY: a window lies in a BO that `progress` holds until `let_go`, or in the process's own
// memory. That was checked just now, and `rescue` replaces pages that vanish afterwards.
unsafe impl AddressSpace for Queue {
    fn translate(&self, address: GpuAddress, access: Access) -> Option<Window> {
        let refusals = &self.progress.refusals[access as usize];
        let remember = |refusal| _ = lock(refusals).insert(address.0, refusal);
        // The shader core's threads call this too.
        inside::as_simulator(|| self.window(address.0, access))
            .map_err(remember)
            .ok()
    }
}

impl hazards::Pages for Queue {
    fn mapping(&self, address: u64) -> Option<hazards::Mapping> {
        if let Some(mapping) = self.bo_mapping(address) {
            return Some(hazards::Mapping {
                range: mapping.start..mapping.start + mapping.size,
                cached: mapping.is_cached(self.node.device),
                system: !mapping.is_local(self.node.device),
                host_visible: true,
            });
        }
        let memory = lock(&self.kfd.memory);
        let (range, attributes) = memory.ranges.at(address)?;
        Some(hazards::Mapping {
            range,
            cached: attributes.is_cached(&self.node),
            system: true,
            host_visible: true,
        })
    }
}

impl pm4::Submission for Queue {
    fn id(&self) -> u64 {
        self.progress.job.load(Ordering::Relaxed)
    }

    fn updates(&self) -> u64 {
        self.updates.load(Ordering::SeqCst)
    }

    fn journal(&self) -> &Journal {
        &self.kfd.kernel.journal
    }

    fn stats(&self) -> &Stats {
        &self.kfd.kernel.stats
    }

    fn modelled(&self) -> cost::Queue<'_> {
        cost::Queue {
            timeline: &self.timeline,
            gpu: &self.node.device.config,
        }
    }

    fn across_bus(&self, address: u64) -> Option<(Range<u64>, bool)> {
        if let Some(mapping) = self.bo_mapping(address) {
            return Some(mapping.across_bus(self.node.device));
        }
        let memory = lock(&self.kfd.memory);
        let (range, attributes) = memory.ranges.at(address)?;
        Some((range, attributes.is_across_bus(&self.node)))
    }

    fn fault(&self, fault: pm4::Fault) {
        self.stop(Errno::EFAULT);
        self.report_refusal(&fault);
    }

    fn check_dispatch(&self) -> Result<(), String> {
        let needed =
            chip::needs_memory_policy(self.node.device.config.model, self.kfd.is_linux_6_1());
        match needed && !self.node.policy_loaded.load(Ordering::SeqCst) {
            true => Err("SH_MEM_CONFIG and SH_MEM_BASES are 0: SET_MEMORY_POLICY must come before CREATE_QUEUE".into()),
            false => Ok(()),
        }
    }

    fn trap_handler(&self) -> Option<TrapHandler> {
        *lock(&self.node.trap_handler)
    }

    /// Only a page fault sets an event or evicts the process (event_interrupt_wq_v9).
    fn exception(&self, exception: Exception, fault: pm4::Fault) {
        inside::as_simulator(|| match exception {
            Exception::PageFault => {
                self.progress.handled.store(true, Ordering::SeqCst);
                self.report_refusal(&fault);
            }
            Exception::MemoryViolation => {
                let why = "no page table can hold that address, so it is a memory violation";
                self.tell(&fault, Cause::Hole, why);
            }
            Exception::Trap(id) => self.tell(&fault, Cause::Trap, &format!("s_trap {id}")),
        });
    }

    fn waves_killed(&self) -> &AtomicBool {
        &self.waves_killed
    }

    /// It waits while the queue is off the GPU but may yet come back.
    fn halted(&self) -> bool {
        if let Some(left) = self.kfd.suspension_left() {
            std::thread::sleep(left);
        }
        clock::poll(Duration::from_millis(5), || {
            (self.end.get().is_some() || !self.is_off()).then_some(())
        });
        self.end.get().is_some()
    }

    fn replays(&self) -> bool {
        self.kfd.has_svm && self.kfd.xnack()
    }

    fn has_eop_buffer(&self) -> bool {
        self.request.eop_buffer_address != 0
    }

    /// The command processor's context 0 is dropped, except with gfx900's older firmware (event_interrupt_isr_v9).
    fn interrupt(&self, context: u32) {
        let gc = self.node.device.config.model.gc;
        if context != 0 || matches!(self.kind, Kind::Sdma(_)) || (gc.major, gc.minor) == (9, 0) {
            self.kfd.events.interrupt(context);
        }
    }
}

impl sdma::CopyQueue for Queue {
    fn flush_hdp(&self) {
        self.node.hdp.flush();
    }
}

impl Kfd {
    /// Stops the queues that have a window on `page`, if any, and gives one of them what
    /// `replace` puts there. Call it in the handler of a signal that such a window raised.
    pub fn rescue(&self, page: u64, replace: impl FnOnce() -> Option<StandIn>) -> bool {
        let has_page = |queue: &&Arc<Queue>| {
            (lock(&queue.progress.host).iter()).any(|(start, end)| (*start..*end).contains(&page))
        };
        let users: Vec<_> = lock(&self.queues)
            .values()
            .filter(has_page)
            .cloned()
            .collect();
        let Some((queue, stand_in)) = users.first().and_then(|queue| Some((queue, replace()?)))
        else {
            return false;
        };
        lock(&queue.progress.stand_ins).push(stand_in);
        for queue in users {
            queue.stop(Errno::EFAULT);
        }
        true
    }
}
