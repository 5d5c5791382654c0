//! What the launcher and the agent say to each other over the guest's serial port.

use std::ffi::OsString;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The most that a message carries of a stream.
const CHUNK_BYTES: usize = 32 << 10;

/// Paths are `OsString`s, because serde refuses a `PathBuf` that is not UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub directory: OsString,
    /// Where to mount the two shares.
    pub work: Option<OsString>,
    pub cache: Option<OsString>,
    pub umask: libc::mode_t,
    pub time: SystemTime,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Serialize, Deserialize)]
pub enum ToGuest {
    Run(Box<Job>),
    /// It answers [`ToHost::WantInput`], and has no bytes at the end of the input.
    Input,
    Signal(i32),
    /// The stream's reader has gone.
    Close(Stream),
}

#[derive(Serialize, Deserialize)]
pub enum ToHost {
    Started,
    /// Input that nobody had asked for could fill the port, and hold signals up.
    WantInput,
    Wrote(Stream),
    /// With the status that `wait` gives.
    Ended(i32),
    /// With `errno`.
    CannotRun(i32),
    Failed(String),
}

/// The writing end, which threads share.
#[derive(Clone)]
pub struct Sender(Arc<Mutex<dyn Write + Send>>);

impl Sender {
    pub fn new(port: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(port)))
    }

    /// A message is a line of JSON, which counts the raw bytes that follow it.
    pub fn send(&self, message: impl Serialize, bytes: &[u8]) -> io::Result<()> {
        let mut frame = serde_json::to_vec(&(message, bytes.len()))?;
        frame.push(b'\n');
        frame.extend_from_slice(bytes);
        self.send_raw(&frame)
    }

    pub fn send_raw(&self, bytes: &[u8]) -> io::Result<()> {
        let mut port = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        port.write_all(bytes)
    }
}

pub fn receive<T: for<'a> Deserialize<'a>>(port: &mut impl BufRead) -> io::Result<(T, Vec<u8>)> {
    let mut line = Vec::new();
    port.read_until(b'\n', &mut line)?;
    let (message, length): (T, usize) = serde_json::from_slice(&line)?;
    if length > CHUNK_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length];
    port.read_exact(&mut bytes)?;
    Ok((message, bytes))
}

/// The next part of a stream. It is empty at the end, and after an error.
pub fn read_chunk(stream: &mut impl Read) -> Vec<u8> {
    let mut bytes = vec![0; CHUNK_BYTES];
    let length = stream.read(&mut bytes).unwrap_or(0);
    bytes.truncate(length);
    bytes
}
