//! What the simulator says. Errors and faults are lines on standard error, and `RESCL_SIM_JOURNAL`
//! names a file that gets every event as JSON. docs/formats/journals.md describes that format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

/// It changes when an event or a key goes, or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Each process's first.
    Start {
        version: u32,
        pid: u32,
    },
    Open {
        file: u64,
    },
    /// With what the file still had.
    Release {
        file: u64,
        bos: usize,
        mappings: usize,
        contexts: usize,
    },
    Create {
        file: u64,
        #[serde(flatten)]
        bo: Bo,
    },
    Close {
        file: u64,
        #[serde(flatten)]
        bo: Bo,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        busy: bool,
    },
    Map {
        file: u64,
        handle: u32,
        va: u64,
        size: u64,
    },
    Unmap {
        file: u64,
        handle: u32,
        va: u64,
        size: u64,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        busy: bool,
    },
    Submit {
        job: u64,
        file: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        queue: Option<u32>,
        bos: Vec<ListedBo>,
        ibs: Vec<Ib>,
    },
    Dispatch {
        job: u64,
        initiator: u32,
        dim: [u32; 3],
        registers: BTreeMap<&'static str, u32>,
    },
    ScalarLoads {
        job: u64,
        ranges: Vec<Loaded>,
    },
    Descriptors {
        job: u64,
        descriptors: BTreeSet<rescl_sim_shader::Descriptor>,
    },
    Packets {
        job: u64,
        names: Vec<&'static str>,
    },
    Done {
        job: u64,
        error: i32,
        touched: Vec<u32>,
    },
    Fault {
        job: u64,
        address: u64,
        write: bool,
        cause: Cause,
        #[serde(flatten)]
        culprit: Option<rescl_sim_shader::Culprit>,
    },
    Acquire {
        file: u64,
        render: u64,
        gpu_id: u32,
    },
    /// A secondary KFD context, numbered from 1.
    CreateProcess {
        context: u64,
    },
    ReleaseProcess {
        context: u64,
    },
    /// `handle` is new in `file`, and stands for the memory of a dma-buf.
    Import {
        file: u64,
        #[serde(flatten)]
        bo: Bo,
    },
    /// Linux itself has called the notifier of a userptr at `address`, which waits for `job`.
    Invalidate {
        job: u64,
        cause: &'static str,
        address: u64,
    },
    Xnack {
        enabled: bool,
    },
    CreateQueue {
        file: u64,
        queue: u32,
        ring: u64,
        size: u32,
        xcc: u32,
        packets: &'static str,
    },
    DestroyQueue {
        file: u64,
        queue: u32,
    },
    #[serde(rename = "create_event")]
    KfdEventMade {
        id: u32,
        kind: u32,
    },
    #[serde(rename = "destroy_event")]
    KfdEventGone {
        id: u32,
    },
    Inject {
        /// `None` if the ioctl cannot have the error that was asked for.
        what: Option<String>,
        ioctl: Option<&'static str>,
        number: Option<u64>,
    },
    Retry {
        job: u64,
        address: u64,
        write: bool,
        va: u64,
        size: u64,
    },
    Migrate {
        va: u64,
        size: u64,
        to: &'static str,
    },
    Violation {
        message: String,
    },
}

#[derive(Serialize)]
pub struct Bo {
    pub handle: u32,
    pub size: u64,
    pub userptr: Option<u64>,
    pub domain: &'static str,
}

#[derive(Serialize)]
pub struct ListedBo {
    #[serde(flatten)]
    pub bo: Bo,
    pub mappings: Vec<Mapping>,
}

#[derive(Serialize)]
pub struct Mapping {
    pub va: u64,
    pub size: u64,
    pub flags: u32,
}

#[derive(Serialize)]
pub struct Loaded {
    pub address: u64,
    pub words: Vec<u32>,
}

#[derive(Serialize)]
pub struct Ib {
    pub va: u64,
    pub bytes: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Unmapped,
    Unlisted,
    Permission,
    /// A memory violation, on a user queue.
    Hole,
    /// S_TRAP, on a user queue.
    Trap,
}

pub struct Journal {
    path: Option<PathBuf>,
    started: Once,
    failed: AtomicBool,
}

impl Journal {
    pub fn from_environment() -> Self {
        let path = std::env::var_os("RESCL_SIM_JOURNAL");
        Self {
            path: path.and_then(|path| path::absolute(path).ok()),
            started: Once::new(),
            failed: AtomicBool::new(false),
        }
    }

    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    /// Appends an event, which is only built if there is a journal.
    pub fn record(&self, event: impl FnOnce() -> Event) {
        let Some(path) = &self.path else { return };
        self.started.call_once(|| {
            let pid = std::process::id();
            self.append(
                path,
                &Event::Start {
                    version: VERSION,
                    pid,
                },
            );
        });
        self.append(path, &event());
    }

    fn append(&self, path: &Path, event: &Event) {
        // Opened each time, so that the application never meets a descriptor that is not its own.
        let append = || -> io::Result<()> {
            let mut line = serde_json::to_vec(event)?;
            line.push(b'\n');
            let mut file = OpenOptions::new().create(true).append(true).open(path)?;
            file.write_all(&line)
        };
        if let Err(error) = append()
            && !self.failed.swap(true, Ordering::Relaxed)
        {
            let path = path.display();
            say(format_args!("error: cannot write to {path}: {error}"));
        }
    }

    /// Reports something that is wrong, undefined on hardware, or not modelled.
    pub fn violation(&self, message: impl Display) {
        say(format_args!("error: {message}"));
        self.record(|| Event::Violation {
            message: message.to_string(),
        });
    }
}

/// Prints one line with one write, and takes no lock that a fork could leave held.
pub fn say(message: impl Display) {
    let line = format!("rescl-sim: {message}\n");
    // SAFETY: the buffer is `line`, whole.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
