//! Functions that take a descriptor: ioctl, duplicating and closing.

use std::ffi::{c_int, c_ulong};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::paths::{KFD_NAME, RENDER_NAME};
use super::process::{self, Object, Process};
use super::to_c;
use crate::inside;
use crate::kernel::{File, kfd};

/// Call it before the real close, after which another thread may be given the number.
fn forget(fd: impl FnOnce() -> c_int) {
    process::with_existing(|process| {
        process.assign(fd(), None);
        Some(())
    });
}

/// Notes that `new`, the result of a call, is a duplicate of `old`.
fn duplicated(old: c_int, new: c_int) -> c_int {
    if new >= 0 && new != old {
        process::with_existing(|process| {
            process.assign(new, process.description(old));
            Some(())
        });
    }
    new
}

fn device_ioctl(fd: c_int, request: u32, argument: u64) -> Option<Result<c_int, Errno>> {
    let answer = process::with_existing(|process| {
        let render = |fd| match &process.description(fd)?.object {
            Object::Render { file, .. } => Some(file.clone()),
            _ => None,
        };
        let result = match &process.description(fd)?.object {
            Object::Render { file, .. } if File::is_drm_request(request) => {
                file.ioctl(request, argument)
            }
            Object::Kfd(kfd) if kfd::is_kfd_request(request) => {
                kfd.ioctl(request, argument, &render)
            }
            _ => Err(Errno::ENOTTY),
        };
        Some(result.map(|()| 0))
    });
    answer.or_else(|| inside::enter(|| refuse_foreign(fd))?)
}

/// A real child would share its parent's DRM file. Here that file's state is out of reach.
fn refuse_foreign(fd: c_int) -> Option<Result<c_int, Errno>> {
    let target = std::fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    let name = target.as_os_str().as_bytes().strip_prefix(b"/memfd:")?;
    // KFD serves only the process that opened it (kfd_ioctl).
    if name.starts_with(KFD_NAME.to_bytes()) {
        return Some(Err(Errno::EBADF));
    }
    name.starts_with(RENDER_NAME.to_bytes()).then(|| {
        Process::get().kernel.journal.violation(format_args!(
            "descriptor {fd} is a render node that this process did not open: not modelled"
        ));
        Err(Errno::EPERM)
    })
}

interpose! {
    fn [ioctl](fd: c_int, request: c_ulong, argument: u64) -> c_int = |real| {
        // The kernel, too, reads only the low half of the request.
        let ours = File::is_drm_request(request as u32) || kfd::is_kfd_request(request as u32);
        let answer = ours.then(|| device_ioctl(fd, request as u32, argument)).flatten();
        answer.map_or_else(|| real(fd, request, argument), to_c)
    };

    fn [dup](fd: c_int) -> c_int = |real| duplicated(fd, real(fd));
    fn [dup2](fd: c_int, new: c_int) -> c_int = |real| duplicated(fd, real(fd, new));
    fn [dup3](fd: c_int, new: c_int, flags: c_int) -> c_int = |real| {
        duplicated(fd, real(fd, new, flags))
    };
    fn [fcntl, fcntl64](fd: c_int, command: c_int, argument: usize) -> c_int = |real| {
        match (command, real(fd, command, argument)) {
            (libc::F_DUPFD | libc::F_DUPFD_CLOEXEC, new) => duplicated(fd, new),
            (_, result) => result,
        }
    };

    fn [close](fd: c_int) -> c_int = |real| {
        forget(|| fd);
        real(fd)
    };
    fn [fclose](stream: *mut libc::FILE) -> c_int = |real| {
        forget(|| libc::fileno(stream));
        real(stream)
    };
    fn [closedir](stream: *mut libc::DIR) -> c_int = |real| {
        // glibc's closedir takes a null stream.
        forget(|| if stream.is_null() { -1 } else { libc::dirfd(stream) });
        real(stream)
    };
}
