//! Waits that end when a signal comes or a helper process dies, and helpers that never outlive us.

use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{fs::File, mem, thread};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};

const ENDING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHERS: [c_int; 4] = [SIGCHLD, SIGUSR1, SIGUSR2, SIGALRM];
/// How long a program has to end after one of `ENDING`. Its kernel may be stuck.
const GRACE: Duration = Duration::from_secs(10);
/// How long a helper that has closed its pipes may take to exit.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

/// Why a run ended without a status from the program.
pub enum Stop {
    Signal(c_int),
    Failed(String),
}

impl From<String> for Stop {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

enum Event {
    Signal(c_int),
    Done,
}

pub struct Watch {
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl Watch {
    /// Call it before any thread starts, since threads inherit the mask.
    pub fn begin() -> Self {
        // SAFETY: sigemptyset makes the zeroed set valid, and the rest take it or plain values.
        let awaited = unsafe {
            // If SIGCHLD were ignored, Linux would throw the helpers' statuses away.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            // In the background, reading the terminal then fails and does not stop us.
            libc::signal(libc::SIGTTIN, libc::SIG_IGN);
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in ENDING.into_iter().chain(OTHERS) {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, null_mut(), &mut action);
                // As under nohup.
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&mut set, signal);
                }
            }
            libc::sigprocmask(libc::SIG_BLOCK, &set, null_mut());
            set
        };
        let (sender, events) = mpsc::channel();
        let signals = sender.clone();
        thread::spawn(move || {
            let mut signal = 0;
            // SAFETY: both pointers are valid.
            while unsafe { libc::sigwait(&awaited, &mut signal) } == 0 {
                let _ = signals.send(Event::Signal(signal));
            }
        });
        Self { sender, events }
    }

    /// Does `work`, which talks to the helpers. `pass_on` says whether the program took a signal.
    pub fn wait<T: Send + 'static>(
        &self,
        helpers: &mut [Helper],
        pass_on: impl Fn(c_int) -> bool,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, Stop> {
        let done = self.sender.clone();
        let worker = thread::spawn(move || {
            let result = work();
            let _ = done.send(Event::Done);
            result
        });
        let mut ending: Option<(c_int, Instant)> = None;
        loop {
            check(helpers)?;
            let event = match ending {
                None => self.events.recv().expect("we hold a sender"),
                Some((signal, since)) => (self.events)
                    .recv_timeout(GRACE.saturating_sub(since.elapsed()))
                    .map_err(|_| Stop::Signal(signal))?,
            };
            match event {
                Event::Done => break,
                Event::Signal(SIGCHLD) => {}
                Event::Signal(signal) => {
                    let ends = ENDING.contains(&signal);
                    if ends && ending.is_some() || !pass_on(signal) {
                        return Err(Stop::Signal(signal));
                    }
                    ending = ending.or(ends.then(|| (signal, Instant::now())));
                }
            }
        }
        let result = worker.join().expect("the work does not panic");
        result.or_else(|error| {
            // A broken pipe says less than the death that broke it.
            while self.events.recv_timeout(TIME_TO_DIE).is_ok() {
                check(helpers)?;
            }
            check(helpers)?;
            Err(format!("lost touch with the virtual machine: {error}").into())
        })
    }
}

fn check(helpers: &mut [Helper]) -> Result<(), String> {
    let deaths: Vec<_> = helpers.iter_mut().filter_map(Helper::death).collect();
    match deaths.is_empty() {
        true => Ok(()),
        false => Err(deaths.join("\nrescl: ")),
    }
}

/// A process that is killed when this is dropped, or when we die.
pub struct Helper {
    name: &'static str,
    child: Child,
    /// What it wrote to its standard error, if that is held back until it dies.
    complaints: Option<File>,
}

impl Helper {
    pub fn start(
        name: &'static str,
        command: &mut Command,
        complaints: Option<File>,
    ) -> Result<Self, String> {
        let failed = |error| format!("cannot start {name}: {error}");
        if let Some(file) = &complaints {
            command.stderr(file.try_clone().map_err(failed)?);
        }
        // SAFETY: the closure makes only async-signal-safe calls, and a zeroed set is empty.
        unsafe {
            command.pre_exec(|| {
                // The terminal's Ctrl-C is for the program.
                libc::setsid();
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), null_mut());
                Ok(())
            });
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self {
            name,
            child: command.spawn().map_err(failed)?,
            complaints,
        })
    }

    pub fn take_pipes(&mut self) -> (ChildStdin, ChildStdout) {
        let pipes = self.child.stdin.take().zip(self.child.stdout.take());
        pipes.expect("they are taken once")
    }

    fn death(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        let mut message = format!("{} ended early ({status})\n", self.name);
        if let Some(file) = &mut self.complaints {
            let _ = file
                .rewind()
                .and_then(|()| file.read_to_string(&mut message));
        }
        Some(message.trim_end().to_owned())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
