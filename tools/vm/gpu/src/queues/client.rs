//! A queue as the client of a hub: what the simulator's engines see of memory and of the kernel.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rescl_sim_gpu::engines::pm4::{
    ADDRESS_MASK, APERTURES, Fault, Submission, USER_QUEUE_APERTURES,
};
use rescl_sim_gpu::engines::sdma::CopyQueue;
use rescl_sim_gpu::hazards::{Mapping, Pages, Span};
use rescl_sim_gpu::journal::Journal;
use rescl_sim_gpu::stats::Stats;
use rescl_sim_gpu::{clock, cost};
use rescl_sim_shader::{Access, AddressSpace, Atomics, Exception, GpuAddress, TrapHandler, Window};

use super::layout::Kind;
use super::queue::Queue;
use crate::gpu::Gpu;
use crate::interrupts::{self, END_OF_PIPE, Interrupt, Source};
use crate::memory::{Hub, Refusal, Translation};

pub struct Client<'a> {
    pub gpu: &'static Gpu,
    pub queue: &'a Queue,
    /// That of an IB, which need not be the ring's.
    vmid: Option<usize>,
}

impl<'a> Client<'a> {
    pub fn of(queue: &'a Queue) -> Self {
        Self {
            gpu: queue.gpu,
            queue,
            vmid: None,
        }
    }

    pub fn in_vm(queue: &'a Queue, vmid: usize) -> Self {
        Self {
            vmid: Some(vmid),
            ..Self::of(queue)
        }
    }

    fn hub(&self) -> &'static Hub {
        &self.gpu.hubs[usize::from(matches!(self.queue.layout.kind, Kind::Sdma(_)))]
    }

    /// It enters the gate, since the VMID can change outside. `None` if the queue has ended.
    fn vmid(&self) -> Option<usize> {
        self.queue.enter()?;
        Some(self.vmid.unwrap_or_else(|| self.queue.vmid()))
    }

    fn look_up(&self, address: u64) -> Option<Translation> {
        (self
            .hub()
            .look_up(self.gpu, self.vmid()?, address & ADDRESS_MASK))
        .ok()
    }

    /// Reads 8 aligned bytes as the hardware's own business, with no fault.
    fn peek(&self, address: u64) -> Option<u64> {
        let found = self.look_up(address)?;
        let place = found.place.plus((address & ADDRESS_MASK) - found.start);
        Some(self.gpu.memory.qword(place)?.load(Ordering::SeqCst))
    }

    fn window(&self, found: Translation) -> Result<Window, Refusal> {
        let host = self.gpu.memory.locate(found.place, found.len);
        Ok(Window {
            start: GpuAddress(found.start),
            len: found.len,
            host: host.ok_or(Refusal::Wild(found.place))?,
            atomics: Atomics {
                cached: found.is_cached(),
                over_pcie: found.is_system(),
                pcie_atomics: self.gpu.config.pcie_atomics,
            },
        })
    }

    pub fn raise(&self, source: Source, context: u32) {
        if let Some(vmid) = self.vmid() {
            let (ring, hub) = (self.queue.layout.slot.ring, self.hub().index);
            (self.gpu).raise(&Interrupt {
                source,
                ring,
                hub,
                vmid,
                data: [context, 0, 0],
            });
        }
    }

    fn report(&self, fault: &Fault) {
        if let Some(vmid) = self.vmid() {
            self.hub().report(self.gpu, vmid, fault);
        }
    }
}

// SAFETY: a window lies in VRAM or in the guest's RAM, which are writable and never unmapped.
unsafe impl AddressSpace for Client<'_> {
    fn translate(&self, GpuAddress(address): GpuAddress, access: Access) -> Option<Window> {
        let (gpu, hub) = (self.gpu, self.hub());
        loop {
            let vmid = self.vmid()?;
            match (hub.translate(gpu, vmid, address, access)).and_then(|found| self.window(found)) {
                Ok(window) => return Some(window),
                Err(Refusal::Invalid | Refusal::Forbidden) if hub.retries(gpu, vmid) => {
                    hub.request(gpu, vmid, address, access);
                    gpu.gate.leave();
                    gpu.interrupts.retries.pause();
                }
                Err(Refusal::Wild(place)) => {
                    gpu.journal.violation(format_args!(
                        "VMID {vmid}'s page tables lead from {address:#x} to {place:x?}, which is no memory"
                    ));
                    return None;
                }
                Err(_) => return None,
            }
        }
    }

    fn epoch(&self) -> u64 {
        self.queue.enter().unwrap_or(u64::MAX)
    }

    fn pause(&self) {
        self.gpu.gate.leave();
    }
}

impl Pages for Client<'_> {
    fn mapping(&self, address: u64) -> Option<Mapping> {
        let found = self.look_up(address)?;
        Some(Mapping {
            range: found.range(),
            cached: found.is_cached(),
            system: found.is_system(),
            // The host may change a page of VRAM under a kernel by migrating it, and the GPU sees that.
            host_visible: found.is_system(),
        })
    }
}

impl Submission for Client<'_> {
    fn id(&self) -> u64 {
        self.queue.jobs.load(Ordering::Relaxed)
    }

    fn journal(&self) -> &Journal {
        &self.gpu.journal
    }

    fn stats(&self) -> &Stats {
        &self.gpu.stats
    }

    fn modelled(&self) -> cost::Queue<'_> {
        cost::Queue {
            timeline: &self.queue.timeline,
            gpu: &self.gpu.config,
        }
    }

    fn across_bus(&self, address: u64) -> Option<(Range<u64>, bool)> {
        self.mapping(address).map(|it| (it.range, it.system))
    }

    /// A user queue stops there. A job goes on with its next packet.
    fn fault(&self, fault: Fault) {
        self.report(&fault);
        if self.queue.layout.is_users {
            self.queue.end();
        }
    }

    /// Only a page fault raises an interrupt by itself.
    fn exception(&self, exception: Exception, fault: Fault) {
        if exception == Exception::PageFault {
            self.report(&fault);
        }
    }

    fn waves_killed(&self) -> &AtomicBool {
        &self.queue.waves_killed
    }

    fn halted(&self) -> bool {
        self.queue.yield_turn().is_none()
    }

    fn has_eop_buffer(&self) -> bool {
        self.queue.layout.has_eop_buffer
    }

    fn replays(&self) -> bool {
        self.vmid()
            .is_some_and(|vmid| self.hub().retries(self.gpu, vmid))
    }

    /// The command processor knows the apertures by heart.
    fn check_dispatch(&self) -> Result<(), String> {
        let known = if self.queue.layout.is_users {
            USER_QUEUE_APERTURES
        } else {
            APERTURES
        };
        let expected = (known.shared >> 32 | known.private >> 48) as u32;
        match self
            .vmid()
            .map(|vmid| self.gpu.apertures[vmid].load(Ordering::SeqCst))
        {
            Some(bases) if bases != expected => Err(format!(
                "SH_MEM_BASES is {bases:#x}, and only {expected:#x} is modelled"
            )),
            _ => Ok(()),
        }
    }

    fn updates(&self) -> u64 {
        self.queue.mappings.load(Ordering::SeqCst)
    }

    /// KFD's own handler finds it at the start of its memory (kfd_process_set_trap_handler).
    fn trap_handler(&self) -> Option<TrapHandler> {
        let first = self.gpu.queues.trap_memory[self.vmid()?].load(Ordering::SeqCst);
        let code = self.peek(first).filter(|code| *code != 0)?;
        Some(TrapHandler {
            code,
            memory: self.peek(first + 8)?,
        })
    }

    fn interrupt(&self, context: u32) {
        match self.queue.layout.kind {
            Kind::Sdma(engine) => self.raise(interrupts::sdma_trap(engine), context),
            _ => self.raise(END_OF_PIPE, context),
        }
    }

    fn poll<T>(&self, _: Span, mut check: impl FnMut() -> Option<T>) -> T {
        clock::poll(Duration::from_millis(1), || {
            let outcome = check();
            self.gpu.gate.leave();
            outcome
        })
    }
}

impl CopyQueue for Client<'_> {
    fn flush_hdp(&self) {}
}
