//! Finds out from /proc whether all the other threads of this process are asleep.
//!
//! Only a wait on a futex counts as sleep. A thread in any other system call waits for the world
//! outside the process, such as a compiler that it has started, and that takes no simulated time.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::inside::THREAD_NAME;

pub fn check_support() -> io::Result<()> {
    fs::read("/proc/thread-self/syscall").map(drop)
}

/// Gives the calling thread its own table of descriptors, so that the files which it opens take no
/// numbers from the application.
pub fn use_own_descriptors() {
    let [first, last, flags] = [3, u32::MAX, libc::CLOSE_RANGE_UNSHARE].map(libc::c_ulong::from);
    // SAFETY: it closes only the thread's own copies.
    unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) };
}

/// Which waits count as sleep.
#[derive(Clone, Copy, PartialEq)]
pub enum Sleep {
    /// Every system call that blocks, on a futex or not.
    Blocked,
    Any,
    /// Only those with no time-out. The simulator's own threads and the main one, where a test
    /// harness keeps its timers, may have one all the same.
    Untimed,
}

/// Whether there was a moment at which every thread but the caller was asleep, and `also` held.
///
/// The threads can only be looked at one by one. One that wakes another and then falls asleep in
/// the meantime is given away by its count of context switches.
pub fn others_are_asleep(sleep: Sleep, also: &dyn Fn() -> bool) -> bool {
    let Ok(before) = switch_counts() else {
        return false;
    };
    also()
        && before.iter().all(|(thread, _)| is_asleep(thread, sleep))
        && switch_counts().is_ok_and(|after| after == before)
}

/// It fails if a thread ends meanwhile.
fn switch_counts() -> io::Result<Vec<(PathBuf, String)>> {
    // SAFETY: it has no preconditions.
    let own = unsafe { libc::gettid() }.to_string();
    let mut counts = Vec::new();
    for entry in fs::read_dir("/proc/self/task")? {
        let thread = entry?.path();
        if !thread.ends_with(&own) {
            let status = read(&thread.join("status"))?;
            let line = status
                .lines()
                .rfind(|line| line.starts_with("voluntary_ctxt_switches"));
            counts.push((thread, line.unwrap_or_default().to_owned()));
        }
    }
    Ok(counts)
}

/// A thread that has been woken on an idle CPU is in the state TASK_WAKING until that CPU answers
/// (ttwu_queue_wakelist). Only `stat` shows it as running; `syscall` shows the wait that it has
/// left (task_current_syscall).
fn awaits_a_wake_up(thread: &Path) -> bool {
    let stat = read(&thread.join("stat")).unwrap_or_default();
    // The state follows the thread's name, which may hold anything.
    (stat.rsplit_once(") ")).is_some_and(|(_, fields)| fields.starts_with('S'))
}

fn is_asleep(thread: &Path, sleep: Sleep) -> bool {
    // This comes first, because a thread sets that state just before it leaves its CPU.
    if !awaits_a_wake_up(thread) {
        return false;
    }
    // It has "running", or the number and the arguments of the system call that the thread is in.
    let call = read(&thread.join("syscall")).unwrap_or_default();
    let [number, _, _, _, timeout, ..] = call.split(' ').collect::<Vec<_>>()[..] else {
        return false;
    };
    let is_own = || read(&thread.join("comm")).is_ok_and(|name| name.trim_end() == THREAD_NAME);
    let is_main = || thread.ends_with(std::process::id().to_string());
    let in_futex = number.parse() == Ok(libc::SYS_futex);
    match sleep {
        Sleep::Blocked => true,
        Sleep::Any => in_futex,
        Sleep::Untimed => in_futex && (timeout == "0x0" || is_main() || is_own()),
    }
}

/// With one system call, since this is done for every thread at every step of the clock.
fn read(path: &Path) -> io::Result<String> {
    let mut bytes = [0; 8192];
    let len = File::open(path)?.read(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes[..len]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_woken_thread_that_has_no_cpu_yet_is_not_asleep() {
        let thread = tempfile::tempdir().unwrap();
        let wait = format!("{} 0x7000 0x80 0x0 0x0 0x0 0x0", libc::SYS_futex);
        fs::write(thread.path().join("syscall"), wait).unwrap();
        for (state, expected) in [('S', true), ('R', false), ('D', false)] {
            fs::write(thread.path().join("stat"), format!("7 (a) S b) {state} 1")).unwrap();
            assert_eq!(is_asleep(thread.path(), Sleep::Any), expected, "{state}");
        }
    }
}
