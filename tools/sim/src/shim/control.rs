//! `rescl_sim_control`, with which a test makes things go wrong.

use std::ffi::{CStr, c_char, c_int};

use nix::errno::Errno;

use super::process::Process;
use crate::inside;
use crate::kernel::Kernel;

/// Runs `fail IOCTL ERRNO [COUNT]` or `reset`. Gives 0, or -1 after saying what is wrong.
///
/// # Safety
///
/// `command` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rescl_sim_control(command: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let command = (!command.is_null()).then(|| unsafe { CStr::from_ptr(command) });
    let command = command.unwrap_or_default().to_string_lossy();
    let done = inside::enter(|| {
        let kernel = &Process::get().kernel;
        run(kernel, &command).inspect_err(|problem| {
            (kernel.journal).violation(format_args!("rescl_sim_control({command:?}): {problem}"));
        })
    });
    if done == Some(Ok(())) { 0 } else { -1 }
}

fn run(kernel: &Kernel, command: &str) -> Result<(), &'static str> {
    let (ioctl, errno, count) = match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["reset"] => {
            kernel.reset();
            return Ok(());
        }
        ["fail", ioctl, errno] => (ioctl, errno, "1"),
        ["fail", ioctl, errno, count] => (ioctl, errno, count),
        _ => return Err("the commands are `fail IOCTL ERRNO [COUNT]` and `reset`"),
    };
    let mut known = (1..=libc::EHWPOISON).map(Errno::from_raw);
    let errno = known.find(|known| format!("{known:?}") == errno);
    let errno = errno.ok_or("unknown errno")?;
    let count = count.parse().or(Err("the count is not a number"))?;
    kernel.inject(ioctl, errno, count).ok_or("unknown ioctl")
}
