//! What is known of the machine's GPUs before any is used.

use std::fmt;
use std::path::PathBuf;

use super::{Access, Chip, IpVersion, NoSystemSvm, amdgpu};

/// The usable GPUs, and the reason for each one left out. The two are never both empty.
pub struct Survey {
    pub gpus: Vec<Gpu>,
    pub rejections: Vec<Rejection>,
}

/// A usable GPU, with the limits that its kernel driver reported.
#[derive(Debug)]
pub struct Gpu {
    pub node: PathBuf,
    pub chip: &'static Chip,
    /// Absent where sysfs is not mounted.
    pub pci_address: Option<PciAddress>,
    pub integrated: bool,
    pub topology: Topology,
    pub max_clock_mhz: u32,
    /// The rate of [`super::Vm::clock`].
    pub counter_khz: u32,
    pub l2_cache_bytes: u64,
    /// System memory that the GPU can have mapped at once.
    pub system_memory_bytes: u64,
    /// Video memory for the application's data. An APU's does not count: it is the same RAM.
    pub video_memory_bytes: u64,
    pub max_allocation_bytes: u64,
    /// The most buffer objects that one submission can list.
    pub max_resident_objects: usize,
    /// Whether there is evidence that the GPU's atomics reach system memory atomically.
    pub host_atomics: bool,
    /// Whether the render node tells of page faults.
    pub reports_faults: bool,
    pub(super) route: amdgpu::Route,
}

/// The kernel interface through which a GPU is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The render node: the kernel schedules each submission, and holds what it lists.
    Drm,
    /// `/dev/kfd`: the process has hardware queues, and all its memory is resident.
    Kfd,
}

impl Backend {
    /// Whether the kernel ends a submission that runs for too long.
    pub fn has_job_timeout(self) -> bool {
        self == Self::Drm
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Drm => "drm",
            Self::Kfd => "kfd",
        })
    }
}

/// The compute units that one dispatch spreads over.
#[derive(Clone, Copy, Debug)]
pub struct Topology {
    /// Counts engines that are fused off, as the scratch layout does.
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub compute_units: u32,
}

impl Gpu {
    /// What the next context would get. That changes if the process loses the use of KFD.
    pub fn backend(&self) -> Backend {
        self.route.backend()
    }

    /// Whether the next context would have fine-grain system SVM.
    pub fn system_svm(&self) -> Result<(), NoSystemSvm> {
        self.route.system_svm()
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
        write!(
            f,
            "{node}: {processor}, {} compute units",
            self.topology.compute_units
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
    pub function: u32,
}

/// Why a GPU, or the whole machine, is of no use to the driver.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("there is no render node in /dev/dri")]
    NoNode,
    #[error("{}: no permission to open it", .0.display())]
    NoPermission(PathBuf),
    #[error("{}: not an amdgpu device", .0.display())]
    NotAmdgpu(PathBuf),
    #[error(
        "{}: unsupported chip (PCI id 1002:{device_id:04x}, GC {ip_version}): {reason}",
        node.display()
    )]
    UnsupportedChip {
        node: PathBuf,
        device_id: u32,
        ip_version: IpVersion,
        reason: &'static str,
    },
    #[error("{}: the kernel cannot map a process's memory for the GPU", .0.display())]
    NoUserptr(PathBuf),
    #[error("{}: {problem}", node.display())]
    Unusable { node: PathBuf, problem: String },
    #[error("RESCL_BACKEND is {0:?}")]
    UnknownBackend(String),
    #[error("RESCL_BACKEND is kfd, but {0}")]
    NoKfd(NoSystemSvm),
}

impl Rejection {
    /// What the user can do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoNode => {
                "check that the machine has an AMD GPU and that the amdgpu module is loaded; \
                 in a container, pass /dev/dri in"
            }
            Self::NoPermission(_) => {
                "join the node's group (usually: sudo usermod -aG render $USER) and log in again"
            }
            Self::NotAmdgpu(_) => "use an AMD GPU that is bound to the amdgpu kernel driver",
            Self::UnsupportedChip { .. } => {
                "use a GPU from Vega to RDNA4 (docs/hardware.md), or Mesa's Rusticl or ROCm for this one"
            }
            Self::NoUserptr(_) => "use a kernel built with CONFIG_DRM_AMDGPU_USERPTR",
            Self::Unusable { .. } => {
                "use Linux 6.1 or later, and look for amdgpu errors in the kernel log (dmesg)"
            }
            Self::UnknownBackend(_) => "set it to drm or kfd, or unset it",
            Self::NoKfd(reason) => reason.remedy(),
        }
    }
}
