//! Runs a program that may hang or crash, and that must not outlive this one.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::output;

const INTERRUPTS: [i32; 2] = [libc::SIGINT, libc::SIGTERM];
/// A process that SIGKILL has not ended by then is stuck in the kernel.
const TIME_TO_DIE: Duration = Duration::from_secs(30);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    /// It timed out, and SIGKILL did not end it.
    Stuck,
    /// The user interrupted this process, which then killed the child.
    Interrupted,
}

/// From here on SIGINT and SIGTERM end the running child, and not this process.
pub fn catch_interrupts() {
    for signal in INTERRUPTS {
        signal_hook::flag::register(signal, INTERRUPTED.clone()).expect("these can be caught");
    }
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Runs `command` for at most `limit`, and leaves none of its descendants running.
pub fn run(command: &mut Command, limit: Duration) -> io::Result<Ending> {
    let die_with_parent = || {
        // SAFETY: this request takes a signal number and no pointer.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(die_with_parent) };
    let mut child = command.stdin(Stdio::null()).process_group(0).spawn()?;
    let status = wait(&mut child, limit, interrupted)?;
    // SAFETY: no pointer is passed. The group is the child's own.
    unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
    let signal = status.and_then(|status| status.signal());
    if signal.is_some_and(|signal| INTERRUPTS.contains(&signal)) {
        // A service manager or a CI system signals every process, and may have begun with the child.
        sleep(Duration::from_millis(500));
    }
    Ok(match status {
        _ if interrupted() => Ending::Interrupted,
        Some(status) => Ending::Exited(status),
        None if wait(&mut child, TIME_TO_DIE, || false)?.is_some() => Ending::TimedOut,
        None => Ending::Stuck,
    })
}

/// As [`run`], and gives the standard output and the standard error.
pub fn capture(command: &mut Command, limit: Duration) -> io::Result<(Ending, String, String)> {
    output::check_room(&std::env::temp_dir())?;
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdout(stdout.try_clone()?);
    let ending = run(command.stderr(stderr.try_clone()?), limit)?;
    Ok((ending, text_of(stdout)?, text_of(stderr)?))
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn wait(
    child: &mut Child,
    limit: Duration,
    give_up: fn() -> bool,
) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || give_up() || start.elapsed() >= limit {
            return Ok(status);
        }
        sleep((start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}
