//! The process's own pages change while the GPU uses them, as a userptr or through HMM.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::lab::*;
use crate::support::*;

const HUGE_PAGE: usize = 2 * MIB;
const PAGES: usize = HUGE_PAGE / PAGE;

/// Zeroed small pages that fill the place of a huge one. The process keeps them to its end.
#[derive(Clone, Copy)]
struct Pages(usize);

impl Pages {
    fn new() -> Self {
        let room = Vec::leak(vec![0_u8; 2 * HUGE_PAGE]);
        Self(room.as_mut_ptr().expose_provenance().next_multiple_of(HUGE_PAGE)).replaced()
    }

    fn start(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    fn words(self) -> &'static mut [u32] {
        // SAFETY: the pages are mapped, and the tests use them in turn with the GPU.
        unsafe { std::slice::from_raw_parts_mut(self.start().cast(), HUGE_PAGE / 4) }
    }

    fn counts(self) -> Vec<u32> {
        self.words().iter().step_by(PAGE / 4).copied().collect()
    }

    fn unmap(self) {
        // SAFETY: nothing else is in these pages.
        assert_eq!(unsafe { libc::munmap(self.start(), HUGE_PAGE) }, 0);
    }

    fn replaced(self) -> Self {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE);
        let flags = kind | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: likewise.
        let place = unsafe { libc::mmap(self.start(), HUGE_PAGE, access, flags, -1, 0) };
        assert_eq!(place, self.start());
        assert!(self.advise(libc::MADV_NOHUGEPAGE));
        self.words().fill(0);
        self
    }

    fn advise(self, advice: i32) -> bool {
        // SAFETY: none of the advice that is given changes the content.
        unsafe { libc::madvise(self.start(), HUGE_PAGE, advice) == 0 }
    }

    /// Where they are in physical memory.
    fn frames(self) -> Vec<u8> {
        let (map, mut entries) = (File::open("/proc/self/pagemap").unwrap(), vec![0; 8 * PAGES]);
        map.read_exact_at(&mut entries, (self.0 / PAGE * 8) as u64).unwrap();
        // The last two bytes of an entry hold flags.
        entries.chunks(8).flat_map(|entry| entry[..6].to_vec()).collect()
    }

    fn as_buffer(self, lab: &Lab) -> Buffer {
        lab.new_buffer(CL_MEM_USE_HOST_PTR, HUGE_PAGE, self.start()).unwrap()
    }
}

/// Small fine-grain SVM is a userptr on the render node.
#[test]
fn fork_does_not_wait_for_the_drivers_own_memory() {
    let lab = Lab::open();
    let data = lab.svm(&[0_u32; 4 * PAGE / 4]);
    let waiting = lab.start_waiting(&data, 4);
    in_a_child(|| true);
    waiting.finish();
    assert!(data.iter().step_by(PAGE / 4).all(|&count| count == 1));
}

/// The thread that would end the kernel is the one that forks.
#[test]
fn fork_waits_for_a_job_on_the_applications_pages_but_not_for_a_user_queue() {
    let (lab, pages) = (Lab::open(), Pages::new());
    let waiting = lab.start_waiting(&pages.as_buffer(&lab), PAGES);
    in_a_child(|| true);
    if is_kfd() {
        waiting.finish();
        assert_eq!(pages.counts(), [1; PAGES]);
    } else {
        assert_eq!(waiting.event.failure(), CL_OUT_OF_RESOURCES);
        assert_holds(&CONTEXT_ERRORS.wait_for(1)[0], "time-out");
    }
}

#[test]
fn a_change_to_a_userptr_waits_even_for_a_job_that_does_not_list_it() {
    let (lab, pages) = (Lab::open(), Pages::new());
    let buffer = pages.as_buffer(&lab);
    lab.queue.run(lab.kernel(c"count_in_pages").set(&[&buffer]), PAGES);
    let waiting = lab.start_waiting(&lab.atomics(1), 1);
    assert_eq!(waiting.holds_up(|| pages.unmap()), !is_kfd());
}

/// From the second time on the pin is kept, while other pages come to its address.
#[test]
fn a_pin_follows_the_pages_at_its_address() {
    let (lab, pages) = (Lab::open(), Pages::new());
    let buffer = lab.new_buffer(CL_MEM_READ_WRITE, HUGE_PAGE, null_mut()).unwrap();
    let (kernel, start) = (lab.kernel(c"count_in_pages"), pages.start());
    for round in 0..4 {
        pages.replaced().words().fill(10 * round);
        enqueue!(lab.queue, clEnqueueWriteBuffer(buffer.0, CL_TRUE, 0, HUGE_PAGE, start)).unwrap();
        lab.queue.run(kernel.set(&[&buffer]), PAGES);
        pages.replaced();
        enqueue!(lab.queue, clEnqueueReadBuffer(buffer.0, CL_TRUE, 0, HUGE_PAGE, start)).unwrap();
        assert_eq!(pages.counts(), [10 * round + 1; PAGES]);
    }
}

/// Launches count in every page until `change` has returned, and once more. True if a page has moved.
fn count_while(change: impl FnOnce(Pages) + Send) -> bool {
    let (lab, pages, is_done) = (Lab::open(), Pages::new(), AtomicBool::new(false));
    let (kernel, buffer) = (lab.kernel(c"count_in_pages"), pages.as_buffer(&lab));
    // With system SVM this keeps the pages out of VRAM.
    kernel
        .declare(&Vec::from_iter((0..PAGES).map(|at| pages.start().wrapping_byte_add(at * PAGE))));
    lab.queue.run(kernel.set(&[&buffer]), PAGES);
    let (frames, mut launches) = (pages.frames(), 2);
    thread::scope(|scope| {
        scope.spawn(|| {
            change(pages);
            is_done.store(true, Ordering::Release);
        });
        while !is_done.load(Ordering::Acquire) {
            (0..8).for_each(|_| drop(lab.queue.launch(&kernel, PAGES, &[]).unwrap()));
            lab.queue.finish();
            launches += 8;
        }
    });
    lab.queue.run(&kernel, PAGES);
    let has_moved = pages.frames() != frames;
    assert_eq!(pages.counts(), [launches; PAGES]);
    has_moved
}

/// Compaction moves only pages that lie below free ones, so each try has others.
#[test]
fn no_write_is_lost_to_compaction() {
    let moves = |_| {
        let ballast = vec![1_u8; 32 * MIB];
        count_while(|_| {
            drop(std::hint::black_box(ballast));
            sysctl("vm/compact_memory", 1);
        })
    };
    assert!((0..6).any(moves));
}

#[test]
fn no_write_is_lost_to_the_collapse_of_a_huge_page() {
    assert!(count_while(|pages| {
        assert!(pages.advise(libc::MADV_HUGEPAGE));
        // It fails while a submission holds one of the pages.
        assert!((0..20).any(|_| pages.advise(libc::MADV_COLLAPSE)));
    }));
}

/// A fork write-protects the pages, and the next write copies those that the child still has.
#[test]
fn no_write_is_lost_to_copy_on_write() {
    assert!(count_while(|_| {
        // SAFETY: the child makes only system calls.
        unsafe {
            if libc::fork() == 0 {
                libc::sleep(3);
                libc::_exit(0);
            }
        }
    }));
}
