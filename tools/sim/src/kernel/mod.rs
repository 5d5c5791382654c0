//! The amdgpu kernel driver, as a process sees it through a render node (`drm`) and /dev/kfd (`kfd`).
//! Both interfaces use the same memory (`mm`) and the same GPUs. It follows Linux 6.12, and 6.1 or 7.2
//! where the machine asks for one of those.
//!
//! Names in parentheses in comments are the kernel functions that a rule comes from.

mod abi;
mod costs;
mod device;
mod drm;
mod fence;
mod ids;
pub mod injection;
pub mod kfd;
mod mm;
mod page_fault;
mod reset;
mod resources;
mod user;

pub use drm::file::File;
pub use drm::prime::DmaBuf;
pub use mm::host::MapRequest;
pub use mm::notifier::{Advice, Invalidation};

use std::collections::BTreeMap;
use std::fmt::Display;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use nix::errno::Errno;
use rescl_sim_config::GpuConfig;

use crate::journal::Journal;
use crate::lock;
use crate::stats::Stats;
use device::Device;
use drm::job::Job;
use fence::{Deadline, Events};

use mm::host;

pub type Result<T> = std::result::Result<T, Errno>;

pub const PAGE: u64 = 4096;

/// The process's table of descriptors, for the ioctls that take or make one.
pub trait Descriptors {
    fn render_file(&self, fd: c_int) -> Option<Arc<File>>;
    /// EBADF if `fd` is not open, and EINVAL if it is something else (dma_buf_get).
    fn dma_buf(&self, fd: c_int) -> Result<DmaBuf>;
    /// Of `flags`, only O_CLOEXEC counts.
    fn install(&self, buffer: DmaBuf, flags: c_int) -> Result<c_int>;
}

/// What all the GPUs and DRM files of one process share.
pub struct Kernel {
    pub journal: Journal,
    pub stats: Arc<Stats>,
    pub injector: injection::Injector,
    pub switches: Mutex<crate::engines::pm4::Switches>,
    /// Whether page-table updates queue behind unmaps: the control command `unmap-waits`.
    pub unmap_waits: AtomicBool,
    /// Whether a job's fault comes on record only after one query: the control command `late-faults`.
    pub late_faults: AtomicBool,
    devices: Vec<Device>,
    kfd: kfd::Contexts,
    host_memory: mm::notifier::HostMemory,
    events: Events,
    files: Counter,
    jobs: Counter,
    bos: Counter,
    /// Submitted jobs whose fences have not signalled, by number.
    unfinished: Mutex<BTreeMap<u64, Arc<Job>>>,
    cpu_mappings: host::CpuMappings,
    open_files: Mutex<BTreeMap<u64, Weak<File>>>,
}

impl Kernel {
    pub fn new(gpus: Vec<GpuConfig>, journal: Journal) -> Self {
        let stats = Arc::<Stats>::default();
        Self {
            journal,
            injector: injection::Injector::default(),
            switches: Mutex::default(),
            devices: gpus
                .into_iter()
                .map(|gpu| Device::new(gpu, stats.clone()))
                .collect(),
            stats,
            unmap_waits: false.into(),
            late_faults: false.into(),
            kfd: kfd::Contexts::default(),
            host_memory: Default::default(),
            events: Events::default(),
            files: Counter::default(),
            jobs: Counter::default(),
            bos: Counter::default(),
            unfinished: Mutex::default(),
            cpu_mappings: host::CpuMappings::default(),
            open_files: Mutex::default(),
        }
    }

    /// Opens the render node of GPU number `gpu`.
    pub fn open(&'static self, gpu: usize) -> Result<Arc<File>> {
        let file = Arc::new(File::new(self, &self.devices[gpu])?);
        lock(&self.open_files).insert(file.id, Arc::downgrade(&file));
        Ok(file)
    }

    fn unfinished_jobs(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Arc<Job>> {
        let jobs = lock(&self.unfinished);
        jobs.values().filter(|job| wanted(job)).cloned().collect()
    }

    /// Whether all of `jobs` finished in time.
    fn wait_for(&self, jobs: &[Arc<Job>], deadline: Deadline) -> bool {
        let finished = || jobs.iter().all(|job| job.finished.is_signalled());
        let in_time = jobs.is_empty() || self.events.wait_until(deadline, finished);
        self.waited_for(jobs.iter().map(|job| &job.finished).filter(|_| in_time));
        in_time
    }

    /// Fails a call that asks for something unknown or not modelled, and says what it was.
    fn refuse<T>(&self, what: impl Display) -> Result<T> {
        self.journal.violation(what);
        Err(Errno::EINVAL)
    }

    fn check_flags<T: Into<u64>>(&self, call: &str, flags: T, known: T) -> Result<()> {
        match flags.into() & !known.into() {
            0 => Ok(()),
            unknown => self.refuse(format_args!("{call}: unsupported flags {unknown:#x}")),
        }
    }
}

/// Numbers things from 1.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    fn next(&self) -> u64 {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

/// Fails with `errno` unless `condition` holds.
fn require(condition: bool, errno: Errno) -> Result<()> {
    if condition { Ok(()) } else { Err(errno) }
}
