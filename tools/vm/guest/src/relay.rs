//! The launcher's side of a run: carries the program's streams, signals and status.

use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use crate::channel::{self, Job, Sender, Stream, ToGuest, ToHost};
use crate::watch::{Helper, Stop, Watch};

/// The outer error is the launcher's own, and the inner one says why the program did not start.
type Ending = Result<io::Result<ExitStatus>, String>;

pub fn run(
    watch: &Watch,
    helpers: &mut [Helper],
    (to_guest, from_guest): (ChildStdin, ChildStdout),
    rescl: &Path,
    job: Job,
) -> Result<io::Result<ExitStatus>, Stop> {
    let guest = Sender::new(to_guest);
    let has_started = Arc::new(AtomicBool::new(false));
    let agent = [rescl.as_os_str().as_bytes(), b"\0"].concat();
    let work = {
        let (guest, has_started) = (guest.clone(), has_started.clone());
        move || {
            guest.send_raw(&agent)?;
            guest.send(ToGuest::Run(job.into()), &[])?;
            carry(&guest, from_guest, &has_started)
        }
    };
    let pass_on = |signal| {
        let guest = guest.clone();
        // The port of a stuck guest may be full.
        let send = move || guest.send(ToGuest::Signal(signal), &[]);
        (has_started
            .load(Ordering::Relaxed)
            .then(|| thread::spawn(send)))
        .is_some()
    };
    Ok(watch.wait(helpers, pass_on, work)??)
}

fn carry(guest: &Sender, port: ChildStdout, has_started: &AtomicBool) -> io::Result<Ending> {
    let (want_input, wishes) = mpsc::channel();
    let input = guest.clone();
    thread::spawn(move || {
        (wishes.iter())
            .try_for_each(|()| input.send(ToGuest::Input, &channel::read_chunk(&mut io::stdin())))
    });
    let mut port = BufReader::new(port);
    loop {
        let (message, bytes) = channel::receive(&mut port)?;
        match message {
            ToHost::Started => has_started.store(true, Ordering::Relaxed),
            ToHost::WantInput => _ = want_input.send(()),
            ToHost::Wrote(stream) => match write(stream, &bytes) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    guest.send(ToGuest::Close(stream), &[])?;
                }
                Err(error) => return Ok(Err(format!("cannot write the output: {error}"))),
            },
            ToHost::Ended(status) => return Ok(Ok(Ok(ExitStatus::from_raw(status)))),
            ToHost::CannotRun(errno) => return Ok(Ok(Err(io::Error::from_raw_os_error(errno)))),
            ToHost::Failed(message) => return Ok(Err(format!("in the guest: {message}"))),
        }
    }
}

fn write(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    let writer: &mut dyn Write = match stream {
        Stream::Output => &mut io::stdout(),
        Stream::Error => &mut io::stderr(),
    };
    writer.write_all(bytes)?;
    writer.flush()
}
