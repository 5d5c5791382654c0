//! The steps of `rescl selftest` that lie below OpenCL, each a little riskier than the last.

use std::error::Error;
use std::sync::Arc;

use zerocopy::IntoBytes;

use crate::cl::FEATURES;
use crate::cmdstream::aql::signal::Signal;
use crate::cmdstream::{Encoder, pm4};
use crate::compiler::Target;
use crate::hw::amdgpu::{Adapter, create_vms};
use crate::hw::{self, Chip, Family, Submission, SubmitError, Topology, Vm};
use crate::mm::{
    Allocation, Budget, DeviceIndex, DriverMemory, Heap, MemoryManager, Reason, ResidencyList,
};
use crate::runtime::DeviceCaps;

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const PAGE: usize = hw::GPU_PAGE as usize;
/// The shortest indirect buffer: eight NOPs of one dword.
const NOTHING: [u32; 8] = [0xffff_1000; 8];

/// What `rescl doctor` tries the toolchain with, even where there is no such GPU.
pub fn target_of(chip: &Chip) -> Target {
    DeviceCaps::of(None, FEATURES).target(chip, None)
}

/// An address space on one GPU, with a page for packets and a page for results.
pub struct Rig {
    commands: Arc<Allocation>,
    results: Arc<Allocation>,
    family: &'static Family,
    topology: Topology,
    memory: MemoryManager,
}

impl Rig {
    /// Allocates and maps memory, and submits nothing.
    pub fn new(gpu: &Adapter) -> Outcome<Self> {
        crate::os::logger::start();
        let vms = create_vms(&[gpu])?;
        let budget = Box::leak(Box::new(Budget::of(gpu)));
        let memory = MemoryManager::new(vms.into_iter().collect(), gpu.integrated, budget, false);
        let page = || memory.allocate_for_driver(DeviceIndex::FIRST, DriverMemory::Commands, PAGE);
        Ok(Self {
            commands: page()?,
            results: page()?,
            family: gpu.chip.family,
            topology: gpu.topology,
            memory,
        })
    }

    fn vm(&self) -> &dyn Vm {
        &*self.memory.vms()[DeviceIndex::FIRST]
    }

    pub fn map_vram(self) -> Outcome {
        let page =
            (self.memory).allocate_for_driver(DeviceIndex::FIRST, DriverMemory::Scratch, PAGE)?;
        if page.block().heap != Heap::Vram {
            return Err("the kernel refused a page of VRAM".into());
        }
        Ok(())
    }

    pub fn submit_nothing(self) -> Outcome {
        self.run(false, Encoder::pad)
    }

    /// Has the command processor store its clock, which the kernel can vouch for.
    pub fn write_memory(self) -> Outcome {
        let signal = self.results.host_pointer(0, size_of::<Signal>());
        let result = signal.wrapping_add(Signal::START_TIME).cast::<u64>();
        // SAFETY: the page is this rig's, and no work is running.
        unsafe {
            signal
                .cast::<Signal>()
                .write_volatile(Signal::pending(None))
        };
        let before = self.vm().clock()?;
        self.run(false, |encoder| {
            encoder.timestamp_now(self.results.address() + Signal::START_TIME as u64);
            encoder.pad();
        })?;
        // SAFETY: as above.
        let (stored, after) = (unsafe { result.read_volatile() }, self.vm().clock()?);
        if stored == 0 || !(before..=after).contains(&stored) {
            return Err(
                format!("the GPU stored {stored}, not a time from {before} to {after}").into(),
            );
        }
        Ok(())
    }

    /// Sends the registers and cache operations with which each submission begins, and a barrier.
    pub fn set_registers(self) -> Outcome {
        self.run(true, |encoder| {
            encoder.begin();
            encoder.pm4_mut().map(pm4::Encoder::barrier);
            encoder.pad();
        })
    }

    /// With `as_for_code`, the queue adds what it would for a kernel.
    fn run(&self, as_for_code: bool, encode: impl FnOnce(&mut Encoder)) -> Outcome {
        let mut queue = self.vm().create_queue()?;
        let mut encoder = Encoder::new(self.family, self.topology, queue.caps());
        encode(&mut encoder);
        let packets = Some(encoder.dwords()).filter(|it| !it.is_empty());
        let packets = packets.unwrap_or(&NOTHING);
        // SAFETY: the page is this rig's, and no work is running.
        unsafe { self.commands.write(0, packets.as_bytes()) };
        let mut resident = ResidencyList::new(DeviceIndex::FIRST);
        for page in [&self.commands, &self.results] {
            resident.add(page.block(), Reason::Commands);
        }
        let submission = Submission {
            commands: self.commands.address(),
            packets,
            calls: &[],
            resident: resident.handles(),
            newest_code: as_for_code.then_some(0),
            scratch: None,
            may_fault: true,
        };
        // SAFETY: the packets touch only the two pages, which outlive the wait.
        match unsafe { queue.submit(&submission) } {
            Ok(fence) => Ok(queue.wait(fence, None).map(drop)?),
            Err(SubmitError::OutOfMemory(refusal)) => Err(refusal.into()),
            Err(SubmitError::Lost(loss)) => Err(loss.into()),
        }
    }
}
