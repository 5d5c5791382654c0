//! Keeps the process alive when a userptr's pages vanish under a running job.
//!
//! The real notifier holds back every such change. The shim sees only those made through libc's
//! exported functions, so a raw system call or malloc trimming its heap gets past it. The job's
//! next access then raises a signal. The handler puts a page there and halts the job.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use nix::errno::Errno;

use super::job::Job;
use super::{Kernel, PAGE};
use crate::cp::Hang;
use crate::{inside, lock};

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

/// The handlers that were there before, in the order of `SIGNALS`.
static PREVIOUS: OnceLock<[libc::sigaction; 2]> = OnceLock::new();
static KERNEL: AtomicPtr<Kernel> = AtomicPtr::new(ptr::null_mut());

pub struct StandIn {
    page: u64,
    /// Whether the page fills a hole, which is to be made again.
    temporary: bool,
}

/// Runs a job. If its host memory vanished meanwhile, that is its outcome.
pub fn protect(job: &Job, run: impl FnOnce() -> Result<(), Hang>) -> Result<(), Hang> {
    if job.uses_host_memory(&(0..u64::MAX)) {
        KERNEL.store(ptr::from_ref(job.kernel).cast_mut(), Ordering::SeqCst);
        PREVIOUS.get_or_init(|| SIGNALS.map(install));
    }
    let outcome = run();
    let stand_ins = mem::take(&mut *lock(&job.stand_ins));
    for stand_in in stand_ins.iter().filter(|stand_in| stand_in.temporary) {
        // SAFETY: the handler mapped this page where there was none.
        unsafe { libc::munmap(stand_in.page as _, PAGE as usize) };
    }
    match stand_ins.first() {
        None => outcome,
        Some(first) => Err(Hang::Violation(format!(
            "the host unmapped or protected userptr memory at {:#x} while the job was using it",
            first.page
        ))),
    }
}

fn install(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid sigaction, and the handler has SA_SIGINFO's signature.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let mut previous = action;
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, &mut previous);
        previous
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let errno = Errno::last_raw();
    // SAFETY: the kernel passes a valid siginfo, and these two signals carry an address.
    let address = unsafe { (*info).si_addr() } as u64;
    if !(inside::is_gpu_thread() && replace_page(signal, address & !(PAGE - 1))) {
        pass_on(signal, info, context);
    }
    Errno::set_raw(errno);
}

/// Locks and allocation are safe here: the thread was interrupted in an access to a window.
fn replace_page(signal: c_int, page: u64) -> bool {
    // SAFETY: kernels are never freed.
    let Some(kernel) = (unsafe { KERNEL.load(Ordering::SeqCst).as_ref() }) else {
        return false;
    };
    let users = kernel.unfinished_jobs(|job| {
        job.scheduled.is_signalled() && job.uses_host_memory(&(page..page.saturating_add(PAGE)))
    });
    let Some(job) = users.first() else {
        return false;
    };
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // Raw system calls: the shim's would wait for this very job.
    let map = |placing: c_int| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | placing;
        // SAFETY: either nothing is replaced, or a page that no one can access.
        unsafe { libc::syscall(libc::SYS_mmap, page, PAGE, protection, flags, -1, 0_u64) != -1 }
    };
    let temporary = map(libc::MAP_FIXED_NOREPLACE);
    let usable = temporary
        || match signal {
            libc::SIGBUS => map(libc::MAP_FIXED),
            // SAFETY: the page only gains permissions.
            _ => unsafe { libc::syscall(libc::SYS_mprotect, page, PAGE, protection) == 0 },
        };
    job.halt();
    lock(&job.stand_ins).push(StandIn { page, temporary });
    usable
}

fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let previous = &PREVIOUS.wait()[usize::from(signal == SIGNALS[1])];
    // SAFETY: a handler has the signature that its flags declare.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
