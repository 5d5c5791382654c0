//! What the experiments share: their kernels, and the guest's levers.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, thread};

use crate::support::*;

pub const PAGE: usize = 4096;
const NODE: &str = "/dev/dri/renderD128";
/// That of the guest's GPU.
pub const VRAM: usize = 256 * MIB;
/// The guest's, which is Linux 7.2's default.
pub const TIME_OUT: Duration = Duration::from_secs(2);

/// A context with the kernels of kernels.cl.
pub struct Lab(Program, Gpu);

impl Deref for Lab {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.1
    }
}

impl Lab {
    pub fn open() -> Self {
        let gpu = Gpu::open();
        Self(gpu.program(include_str!("kernels.cl")).built("-cl-std=CL3.0"), gpu)
    }

    pub fn kernel(&self, name: &CStr) -> Kernel {
        self.0.kernel(name).unwrap()
    }

    /// Returns when `wait_and_count` is running on `pages` pages of `data`.
    pub fn start_waiting(&self, data: &dyn Argument, pages: usize) -> Waiting {
        let (kernel, signals) = (self.kernel(c"wait_and_count"), self.atomics(2));
        kernel.set(&[&signals, data, &Value(pages as u32)]);
        let event = self.queue.launch(&kernel, 1, &[]).unwrap();
        self.queue.flush();
        eventually("the kernel runs", || signals[0].load(Ordering::Acquire) == 1);
        Waiting { event, signals }
    }
}

pub struct Waiting {
    pub event: Event,
    signals: Svm<AtomicU32>,
}

impl Waiting {
    pub fn finish(self) {
        self.signals[1].store(1, Ordering::Release);
        self.event.wait();
    }

    /// Whether `call` returned only once another thread had let the kernel end. The kernel must
    /// succeed either way.
    pub fn holds_up(self, call: impl FnOnce()) -> bool {
        let release = &self.signals[1];
        let was_held = thread::scope(|scope| {
            // A thread that started later would need the locks that the call may hold.
            let (sender, started) = std::sync::mpsc::sync_channel(0);
            let other = scope.spawn(move || {
                sender.send(()).unwrap();
                thread::park_timeout(TIME_OUT / 3);
                release.store(1, Ordering::Release);
            });
            started.recv().unwrap();
            call();
            let was_held = release.load(Ordering::Acquire) == 1;
            other.thread().unpark();
            was_held
        });
        self.event.wait();
        was_held
    }
}

pub fn is_kfd() -> bool {
    env::var("RESCL_BACKEND").unwrap() == "kfd"
}

/// A file that acts on the whole machine, which must therefore be the guest.
fn lever(path: String) -> String {
    assert!(Path::new("/dev/exchange").is_dir(), "this is not the guest of `rescl run --vm`");
    path
}

pub fn sysctl(name: &str, value: u32) {
    fs::write(lever(format!("/proc/sys/{name}")), value.to_string()).unwrap();
}

/// Moves every BO that can be moved out of "vram" or "gtt". Under KFD that would hardly ever end, since
/// Linux restores the process every 100 ms, so there another process takes all of VRAM for a moment.
pub fn evict(heap: &str) {
    const DRM_IOCTL_AMDGPU_GEM_CREATE: libc::Ioctl = 0xc020_6440;
    const IN_VRAM: usize = 4;
    let file = lever(format!("/sys/kernel/debug/dri/0/amdgpu_evict_{heap}"));
    if !is_kfd() {
        assert_eq!(fs::read_to_string(file).unwrap(), "0\n");
    } else if heap == "vram" {
        let node = File::open(NODE).unwrap();
        let take_a_third = |_| {
            let mut request = [VRAM / 3, PAGE, IN_VRAM, 0];
            // SAFETY: the request is a drm_amdgpu_gem_create.
            unsafe { libc::ioctl(node.as_raw_fd(), DRM_IOCTL_AMDGPU_GEM_CREATE, &mut request) == 0 }
        };
        in_a_child(|| (0..3).all(take_a_third));
    }
}

/// `work` may make only system calls, and must give true.
pub fn in_a_child(work: impl FnOnce() -> bool) {
    let mut status = 0;
    // SAFETY: the child takes no lock, and the status is written to a local.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(i32::from(!work())),
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0);
}

/// How many BOs Linux has evicted so far.
pub fn evictions() -> u64 {
    const DRM_IOCTL_AMDGPU_INFO: libc::Ioctl = 0x4020_6445;
    const NUM_EVICTIONS: u64 = 0x18;
    let (node, mut count) = (File::open(NODE).unwrap(), 0_u64);
    let request = [(&raw mut count).expose_provenance() as u64, NUM_EVICTIONS << 32 | 8, 0, 0];
    // SAFETY: the request is a drm_amdgpu_info that points at eight bytes.
    assert_eq!(unsafe { libc::ioctl(node.as_raw_fd(), DRM_IOCTL_AMDGPU_INFO, &request) }, 0);
    count
}

/// It runs on the simulator too, to fill the guest's build cache. Under KFD the second context is
/// a secondary one, whose code differs.
#[test]
fn a_context_works_after_another_has_faulted() {
    let lab = Lab::open();
    let launch =
        lab.queue.launch(lab.kernel(c"count_in_pages").set(&[&null_mut::<c_void>()]), 1, &[]);
    crate::faults::is_reported_late(&lab, &launch.unwrap());
    let lab = Lab::open();
    let data = lab.buffer(&[0_u32; MIB]);
    lab.queue.run(lab.kernel(c"count_in_pages").set(&[&data]), 1);
    assert_eq!(lab.queue.read::<u32>(&data)[0], 1);
}
