//! Linux moves BOs out of VRAM and GTT, between jobs and under them.

use std::env;
use std::process::Command;

use crate::faults::is_reported_late;
use crate::lab::*;
use crate::support::command_buffer::CommandBuffer;
use crate::support::*;

/// Two of these do not fit at once.
const LARGE: usize = VRAM / 2 + 8 * MIB;

/// A launch that reaches one word in each of some allocations, only through a table.
struct Follower {
    kernel: Kernel,
    counts: Svm<u32>,
    _table: Svm<usize>,
    launches: u32,
}

impl Follower {
    /// The words must be zero.
    fn new(lab: &Lab, words: &[*mut c_void]) -> Self {
        let table = lab.svm(&Vec::from_iter(words.iter().map(|it| it.addr())));
        let (kernel, counts) = (lab.kernel(c"follow"), lab.svm(&vec![0; words.len()]));
        kernel.set(&[&table, &counts]);
        Self { kernel, counts, _table: table, launches: 0 }
    }

    #[track_caller]
    fn check_count(&mut self) {
        self.launches += 1;
        assert_eq!(*self.counts, vec![self.launches; self.counts.len()]);
    }

    #[track_caller]
    fn run(&mut self, lab: &Lab) {
        lab.queue.run(&self.kernel, self.counts.len());
        self.check_count();
    }
}

fn zeroed_svm(lab: &Lab, flags: cl_svm_mem_flags, size: usize) -> Svm<u8> {
    let svm = lab.allocate(flags, size);
    enqueue!(lab.queue, clEnqueueSVMMemFill(svm.ptr(), address_of(&0), 4, 4)).unwrap().wait();
    svm
}

fn zeroed_usm(lab: &Lab, kind: UsmKind, size: usize) -> Usm {
    let usm = lab.usm(kind, size);
    lab.queue.fill_usm(usm.ptr(), &[0], 4, &[]).unwrap().wait();
    usm
}

/// Runs `work` at first, out of VRAM, and out of GTT too.
fn through_evictions(mut work: impl FnMut()) {
    work();
    for heaps in [&["vram"][..], &["vram", "gtt"]] {
        let before = evictions();
        heaps.iter().for_each(|heap| evict(heap));
        assert!(evictions() > before);
        work();
    }
}

#[test]
fn declared_svm_outlasts_eviction() {
    let lab = Lab::open();
    let kinds = [CL_MEM_READ_WRITE, FINE_GRAIN, FINE_GRAIN | CL_MEM_SVM_ATOMICS];
    let all = kinds.map(|flags| [64, 2 * MIB].map(|size| zeroed_svm(&lab, flags, size)));
    let words = Vec::from_iter(all.as_flattened().iter().map(Svm::ptr));
    let mut follower = Follower::new(&lab, &words);
    follower.kernel.declare(&words);
    through_evictions(|| follower.run(&lab));
}

#[test]
fn usm_outlasts_eviction_with_indirect_access_and_in_a_replay() {
    let lab = Lab::open();
    let all = UsmKind::ALL.map(|kind| [64, 2 * MIB].map(|size| zeroed_usm(&lab, kind, size)));
    let words = Vec::from_iter(all.as_flattened().iter().map(Usm::ptr));
    let mut follower = Follower::new(&lab, &words);
    follower.kernel.reach(&UsmKind::ALL);
    let recording = CommandBuffer::new(&lab.queue, 0);
    for _ in 0..40 {
        recording.launch(&follower.kernel, words.len());
    }
    recording.finalise();
    through_evictions(|| {
        recording.run();
        follower.launches += 39;
        follower.check_count();
        follower.run(&lab);
    });
}

/// Linux keeps the page tables of an unlisted BO right while it is in VRAM or GTT
/// (amdgpu_vm_handle_moved), but does not bring it back from further away. KFD restores it.
#[test]
fn an_undeclared_pointer_works_until_its_memory_leaves_gtt() {
    let lab = Lab::open();
    let undeclared = zeroed_svm(&lab, CL_MEM_READ_WRITE, 2 * MIB);
    let mut follower = Follower::new(&lab, &[undeclared.ptr()]);
    follower.run(&lab);
    evict("vram");
    follower.run(&lab);
    evict("vram");
    evict("gtt");
    if is_kfd() {
        return follower.run(&lab);
    }
    is_reported_late(&lab, &lab.queue.launch(&follower.kernel, 1, &[]).unwrap());
    let report = &CONTEXT_ERRORS.wait_for(1)[0];
    assert_holds(report, &format!("{:x}", undeclared.ptr().addr()));
}

#[test]
fn a_running_kernel_outlasts_eviction() {
    let lab = Lab::open();
    let data = lab.usm_of(UsmKind::Device, &[0_u32; 16 * PAGE / 4]);
    let (waiting, before) = (lab.start_waiting(&data, 16), evictions());
    // The moves follow a job, and preempt a user queue. The call need not wait for either.
    waiting.holds_up(|| evict("vram"));
    assert!(evictions() > before);
    assert!(lab.queue.read_usm::<u32>(&data).iter().step_by(PAGE / 4).all(|&count| count == 1));
}

const RIVAL: &str = "RESCL_TEST_IS_RIVAL";

/// Each of two processes holds more than half of VRAM, as declared SVM and as USM.
#[test]
fn two_processes_evict_each_other() {
    let lab = Lab::open();
    let svm = zeroed_svm(&lab, CL_MEM_READ_WRITE, LARGE / 2);
    let usm = zeroed_usm(&lab, UsmKind::Device, LARGE / 2);
    let mut follower = Follower::new(&lab, &[svm.ptr(), usm.ptr()]);
    follower.kernel.reach(&[UsmKind::Device]).declare(&[svm.ptr()]);
    follower.run(&lab);
    if env::var_os(RIVAL).is_some() {
        return (0..3).for_each(|_| follower.run(&lab));
    }
    // KFD would refuse the rival's allocations, since it never overcommits.
    let (mut rival, before) = (Command::new(env::current_exe().unwrap()), evictions());
    rival.args(env::args().skip(1)).env(RIVAL, "").env("RESCL_BACKEND", "drm");
    let mut rival = rival.spawn().unwrap();
    while rival.try_wait().unwrap().is_none() {
        follower.run(&lab);
        std::thread::sleep(TIME_OUT / 4);
    }
    follower.run(&lab);
    assert!(rival.wait().unwrap().success() && evictions() > before);
}
