//! What is known of a GPU before it is used.

use std::fmt;
use std::path::PathBuf;

use super::{Access, Backend, Chip};

/// A usable GPU, with the limits that its kernel driver reported.
#[derive(Debug)]
pub struct Gpu {
    /// Its number in `RESCL_DEVICES`, which no setting changes. Cards come before APUs.
    pub index: usize,
    pub node: PathBuf,
    pub chip: &'static Chip,
    pub pci_id: PciId,
    /// Absent where sysfs is not mounted.
    pub pci_address: Option<PciAddress>,
    pub integrated: bool,
    pub topology: Topology,
    /// The XCCs that KFD knows of. `topology` describes one.
    pub dies: u32,
    /// The hardware queues that the render node's submissions share.
    pub compute_rings: u32,
    /// Those that KFD's user queues share.
    pub user_queue_slots: u32,
    pub max_clock_mhz: u32,
    /// The rate of [`super::Vm::clock`].
    pub counter_khz: u32,
    pub l2_cache_bytes: u64,
    pub memory_bus_bits: u32,
    /// System memory that the GPU can have mapped at once.
    pub system_memory_bytes: u64,
    /// On an APU, this is the part of the machine's RAM that the firmware has set aside.
    pub vram_bytes: u64,
    /// Whether the CPU can map all of that, and use it like any other memory.
    pub has_large_bar: bool,
    pub max_allocation_bytes: u64,
    /// The most buffer objects that one submission can list.
    pub max_resident_objects: usize,
    /// Whether there is evidence that the GPU's atomics reach system memory atomically.
    pub host_atomics: bool,
    /// The minor version of amdgpu's interface.
    pub interface: i32,
    pub missed_faults: Option<MissedFaults>,
    pub no_compute_ring: Option<NoComputeRing>,
}

/// Why the render node cannot run kernels at all, which leaves only KFD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoComputeRing {
    #[error("the render node's compute rings hang on this chip")]
    Hangs,
    #[error("the render node has no compute ring, as with amdgpu.num_kcq=0 or amdgpu.user_queue=2")]
    Missing,
}

/// Why the render node can miss a page fault, and so let a command that faulted complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissedFaults {
    #[error("kernels before Linux 6.7 do not report GPU page faults on the render node")]
    OldKernel,
    #[error("the render node of an SR-IOV guest does not report GPU page faults")]
    Guest,
    /// gmc_v9_0_process_interrupt returns early at printk_ratelimit.
    #[error(
        "on gfx9 the render node reports a page fault only if the kernel's log has room for it"
    )]
    RateLimited,
}

/// The compute units of one die.
#[derive(Clone, Copy, Debug)]
pub struct Topology {
    /// Counts engines that are fused off, as the scratch layout does.
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub compute_units: u32,
}

impl Gpu {
    /// Without a PCI address, it is made of the model and the GPU's number. No PCI address has its
    /// first word.
    pub fn uuid(&self) -> [u8; 16] {
        let PciId { device, revision } = self.pci_id;
        let by_number = zerocopy::transmute!([u32::MAX, device, revision, self.index as u32]);
        self.pci_address.map_or(by_number, PciAddress::uuid)
    }

    /// The dies that one dispatch spreads over. It takes an AQL queue to use more than one.
    pub fn dies_under(&self, backend: Backend) -> u32 {
        match backend {
            Backend::Drm => 1,
            Backend::Kfd => self.dies,
        }
    }

    /// How many queues can run at once.
    pub fn queues_under(&self, backend: Backend) -> u32 {
        match backend {
            Backend::Drm => self.compute_rings,
            Backend::Kfd => self.user_queue_slots,
        }
    }

    /// For a context that gets the render node.
    pub(super) fn warn_if_faults_are_missed(&self) {
        if let Some(cause) = self.missed_faults {
            let node = self.node.display();
            log::warn!(
                "{node}: {cause}, so a command that faults can end as CL_COMPLETE; look in dmesg"
            );
        }
    }

    /// The kinds of access that must bypass the GPU's L2 cache.
    pub(super) fn uncached_accesses(&self) -> Access {
        // An atomic on uncached memory needs the link to carry it. Without SVM atomics, host and
        // GPU meet only between submissions, and then the cache does no harm.
        match self.host_atomics && !self.chip.family.uncached_reorders {
            true => Access::UNCACHED | Access::COHERENT,
            false => Access::UNCACHED,
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (node, processor) = (self.node.display(), self.chip.processor);
        let units = self.topology.compute_units * self.dies;
        write!(f, "{node}: {processor}, {units} compute units")
    }
}

/// The bytes that all processes have in a GPU's memory.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    pub vram_bytes: u64,
    pub system_bytes: u64,
}

/// Together these tell the product.
#[derive(Clone, Copy, Debug)]
pub struct PciId {
    pub device: u32,
    pub revision: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
    pub function: u32,
}

impl PciAddress {
    /// Reads the form `0000:03:00.0`.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits| u32::from_str_radix(digits, 16).ok();
        let (slot, function) = text.split_once('.')?;
        let (bus, device) = slot.rsplit_once(':')?;
        let (domain, bus) = bus.split_once(':')?;
        Some(Self {
            domain: number(domain)?,
            bus: number(bus)?,
            device: number(device)?,
            function: number(function)?,
        })
    }

    pub fn words(self) -> [u32; 4] {
        [self.domain, self.bus, self.device, self.function]
    }

    /// Mesa's form, so that the UUID finds the same GPU in Vulkan and OpenGL.
    pub fn uuid(self) -> [u8; 16] {
        zerocopy::transmute!(self.words())
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [domain, bus, device, function] = self.words();
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}
