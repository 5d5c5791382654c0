//! The amdgpu kernel driver of Linux 6.12, as a render node and /dev/kfd show it.
//!
//! Names in parentheses in comments are the kernel functions that a rule comes from.

mod areas;
mod bo;
mod bo_list;
mod cs;
mod ctx;
mod device;
mod fault;
mod fence;
mod file;
mod gem;
mod host;
mod ids;
mod info;
mod ioctl;
mod job;
pub mod kfd;
mod mtype;
mod rescue;
mod scheduler;
mod syncobj;
mod uapi;
mod user;
mod vm;

pub use file::File;
pub use host::MapRequest;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use nix::errno::Errno;
use rescl_sim_config::GpuConfig;

use crate::journal::Journal;
use crate::lock;
use device::Device;
use fence::{Deadline, Events};
use job::Job;
use kfd::Kfd;

pub type Result<T> = std::result::Result<T, Errno>;

pub const PAGE: u64 = 4096;

/// What all the GPUs and DRM files of one process share.
pub struct Kernel {
    pub journal: Journal,
    pub switches: Mutex<crate::cp::Switches>,
    devices: Vec<Device>,
    /// Made when /dev/kfd is first opened.
    kfd: OnceLock<Kfd>,
    events: Events,
    files: Counter,
    jobs: Counter,
    bos: Counter,
    /// Submitted jobs whose fences have not signalled, by number.
    unfinished: Mutex<BTreeMap<u64, Arc<Job>>>,
    cpu_mappings: host::CpuMappings,
    /// Errors to inject: for an ioctl's name, which and how many more times.
    failures: Mutex<HashMap<&'static str, (Errno, u64)>>,
}

impl Kernel {
    pub fn new(gpus: Vec<GpuConfig>, journal: Journal) -> Self {
        Self {
            journal,
            switches: Mutex::default(),
            devices: gpus.into_iter().map(Device::new).collect(),
            kfd: OnceLock::new(),
            events: Events::default(),
            files: Counter::default(),
            jobs: Counter::default(),
            bos: Counter::default(),
            unfinished: Mutex::default(),
            cpu_mappings: host::CpuMappings::default(),
            failures: Mutex::default(),
        }
    }

    /// Opens the render node of GPU number `gpu`.
    pub fn open(&'static self, gpu: usize) -> File {
        File::new(self, &self.devices[gpu])
    }

    pub fn open_kfd(&'static self) -> &'static Kfd {
        self.kfd.get_or_init(|| Kfd::new(self))
    }

    /// Makes the next `count` calls of an ioctl fail. `None` if there is no such ioctl.
    pub fn inject(&self, name: &str, errno: Errno, count: u64) -> Option<()> {
        let of_kfd = kfd::IOCTLS.iter().map(|ioctl| ioctl.name);
        let mut all = ioctl::IOCTLS.iter().map(|ioctl| ioctl.name).chain(of_kfd);
        lock(&self.failures).insert(all.find(|known| *known == name)?, (errno, count));
        Some(())
    }

    fn injected_failure(&self, name: &str) -> Result<()> {
        match lock(&self.failures).get_mut(name) {
            Some((errno, left)) if *left > 0 => {
                *left -= 1;
                Err(*errno)
            }
            _ => Ok(()),
        }
    }

    /// Resets every GPU and loses its VRAM (amdgpu_device_gpu_recover).
    pub fn reset(&self) {
        self.devices.iter().for_each(Device::count_vram_loss);
        let victims = self.unfinished_jobs(Job::is_stale);
        victims.iter().for_each(|job| job.halt());
        self.wait_for(&victims, Deadline::NEVER);
        for device in &self.devices {
            self.kfd.get().inspect(|kfd| kfd.reset(device));
            device.wipe_vram();
        }
    }

    /// The MMU notifier: waits for the jobs that list a userptr in `range`
    /// (amdgpu_hmm_invalidate_gfx).
    pub fn invalidate(&self, range: Range<u64>) {
        let users = self.unfinished_jobs(|job| job.uses_host_memory(&range));
        self.wait_for(&users, Deadline::NEVER);
    }

    /// Notes that `range` no longer maps what it did.
    pub fn unmapped(&self, range: Range<u64>) {
        self.cpu_mappings.remove(range);
    }

    /// Tells KFD's notifiers of a change that has been made. `unmapped` is false if only the pages
    /// or the permissions are new.
    pub fn changed(&self, range: Range<u64>, unmapped: bool) {
        self.kfd
            .get()
            .inspect(|kfd| kfd.host_changed(range, unmapped));
    }

    /// For a block that malloc has taken back, and may have unmapped.
    pub fn freed(&self, range: Range<u64>) {
        if self.kfd.get().is_some() && !range.is_empty() && !user::is_mapped(&range) {
            self.changed(range, true);
        }
    }

    /// Notes a new mapping where there was none.
    pub fn mapped(&self, range: Range<u64>) {
        self.kfd.get().inspect(|kfd| kfd.host_mapped(range));
    }

    fn unfinished_jobs(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Arc<Job>> {
        let jobs = lock(&self.unfinished);
        jobs.values().filter(|job| wanted(job)).cloned().collect()
    }

    /// Whether all of `jobs` finished in time.
    fn wait_for(&self, jobs: &[Arc<Job>], deadline: Deadline) -> bool {
        let finished = || jobs.iter().all(|job| job.finished.is_signalled());
        jobs.is_empty() || self.events.wait_until(deadline, finished)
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
struct Counter(AtomicU64);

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
