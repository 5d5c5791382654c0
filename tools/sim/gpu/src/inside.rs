//! Tells the simulator's own calls to libc from the application's. Both reach the shim, since it
//! replaces libc's functions for the whole process, but only the application's are simulated.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, ptr, thread};

use nix::errno::Errno;

pub const THREAD_NAME: &str = "sim-ring";

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` as the simulator, leaving errno as it was. `None` if it panicked, or if the caller
/// is the simulator itself or a signal handler that interrupted it.
pub fn enter<T>(work: impl FnOnce() -> T) -> Option<T> {
    if INSIDE.replace(true) {
        return None;
    }
    let errno = Errno::last_raw();
    let result = catch_unwind(AssertUnwindSafe(work)).ok();
    Errno::set_raw(errno);
    INSIDE.set(false);
    result
}

#[inline]
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Runs `work` as the simulator, on a thread that may not be marked as one of its own.
pub fn as_simulator<T>(work: impl FnOnce() -> T) -> T {
    let before = INSIDE.replace(true);
    let result = work();
    INSIDE.set(before);
    result
}

/// Starts a thread that stands for hardware, and so takes none of the application's signals.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: sigfillset initialises `blocked`, and pthread_sigmask `before`.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        libc::sigdelset(blocked.as_mut_ptr(), libc::SIGSEGV);
        libc::sigdelset(blocked.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let builder = thread::Builder::new().name(THREAD_NAME.into());
    let started = builder.stack_size(8 << 20).spawn(|| _ = enter(work));
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    started
}

/// Whether this thread runs a queue or its shaders.
pub fn is_engine_thread() -> bool {
    matches!(thread::current().name(), Some(THREAD_NAME | "sim-shader"))
}

/// Whether this thread stands for hardware. Call it in a handler of SIGSEGV or SIGBUS.
///
/// The mark is the signal mask, which the shader core's threads inherit: an application's thread
/// that takes those two signals does not block SIGILL.
pub fn is_gpu_thread() -> bool {
    let mut blocked = MaybeUninit::uninit();
    // SAFETY: pthread_sigmask initialises `blocked`.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), blocked.as_mut_ptr());
        libc::sigismember(blocked.as_ptr(), libc::SIGILL) == 1
    }
}
