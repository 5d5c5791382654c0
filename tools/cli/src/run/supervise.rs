//! Runs a program as a child, so that from outside it seems to have taken rescl's place.

use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};

const AWAITED: [c_int; 8] = [
    SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
];

/// Passes signals on until the program ends. They stay blocked afterwards.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let awaited = set_of(&AWAITED);
    let mut mask = set_of(&[]);
    // SAFETY: the sets are valid, and the closure makes only async-signal-safe calls.
    unsafe {
        // If SIGCHLD were ignored, Linux would throw the status away.
        let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut mask);
        command.pre_exec(move || {
            // SIGKILL cannot be passed on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: zeroes are a valid siginfo_t, and the pid is the child's until it is reaped.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            match libc::sigwaitinfo(&awaited, &mut info) {
                -1 | SIGCHLD => {}
                // The terminal has sent these to the child too.
                SIGINT | SIGQUIT if info.si_code == libc::SI_KERNEL => {}
                signal => _ = libc::kill(child.id() as libc::pid_t, signal),
            }
        }
    }
}

/// Dies of the program's signal, which a shell tells from any exit status, or returns its status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return (status.code().unwrap_or(1) as u8).into();
    };
    // SAFETY: these calls take only values and a valid set.
    unsafe {
        // Our core dump would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(&[signal]), null_mut());
        libc::raise(signal);
    }
    // A container's first process cannot signal itself.
    (128 + signal as u8).into()
}

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: sigemptyset makes the zeroed set valid.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}
