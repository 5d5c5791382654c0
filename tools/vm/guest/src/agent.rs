//! The guest's side of a run. It is `rescl` itself, with the port as its standard input.

mod prepare;

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use crate::channel::{self, Job, Sender, Stream, ToGuest, ToHost};
use crate::shares::EXCHANGE_IN_GUEST;

/// The hidden subcommand that `init` runs.
pub const COMMAND: &str = "vm-agent";

/// For each [`Stream`], whether its reader on the host has gone.
static IS_CLOSED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// Returns only on an error, since the launcher ends the machine.
pub fn main() -> ExitCode {
    if let Err(error) = serve() {
        crate::tell(&format!("{COMMAND}: {error}"));
    }
    ExitCode::FAILURE
}

fn serve() -> io::Result<()> {
    let port = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Anywhere else it would set the clock and kill every process.
    if !Path::new(EXCHANGE_IN_GUEST).is_dir() || !port.metadata()?.file_type().is_char_device() {
        return Err(io::Error::other(
            "this is not the guest of `rescl run --vm`",
        ));
    }
    let host = Sender::new(port.try_clone()?);
    let mut port = BufReader::new(port);
    let (ToGuest::Run(job), _) = channel::receive(&mut port)? else {
        return Err(ErrorKind::InvalidData.into());
    };
    let ending = match prepare::machine(&job).map(|()| start(&job)) {
        Ok(Ok(program)) => ToHost::Ended(attend(program, &host, port)?),
        Ok(Err(error)) => ToHost::CannotRun(error.raw_os_error().unwrap_or(libc::EINVAL)),
        Err(message) => ToHost::Failed(message),
    };
    host.send(ending, &[])?;
    loop {
        thread::park();
    }
}

fn start(job: &Job) -> io::Result<Child> {
    let mut command = Command::new(&job.command[0]);
    command.args(&job.command[1..]).process_group(0);
    command.env_clear().envs(job.environment.iter().cloned());
    command.stdin(Stdio::piped());
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// Gives the program's status, once all its output has been sent and its files are written.
fn attend(mut program: Child, host: &Sender, mut port: BufReader<File>) -> io::Result<i32> {
    host.send(ToHost::Started, &[])?;
    let piped = "it is a pipe";
    let senders = [
        send_stream(program.stdout.take().expect(piped), Stream::Output, host),
        send_stream(program.stderr.take().expect(piped), Stream::Error, host),
    ];

    let (chunks, input) = mpsc::channel::<Vec<u8>>();
    let (mut stdin, asker) = (program.stdin.take().expect(piped), host.clone());
    thread::spawn(move || -> io::Result<()> {
        loop {
            asker.send(ToHost::WantInput, &[])?;
            match input.recv() {
                Ok(bytes) if !bytes.is_empty() => stdin.write_all(&bytes)?,
                _ => return Ok(()),
            }
        }
    });

    let group = program.id().cast_signed();
    thread::spawn(move || {
        while let Ok((message, bytes)) = channel::receive(&mut port) {
            match message {
                ToGuest::Input => _ = chunks.send(bytes),
                ToGuest::Close(stream) => IS_CLOSED[stream as usize].store(true, Ordering::Relaxed),
                ToGuest::Signal(signal) => {
                    // A terminal sends its two signals to the whole group.
                    let is_for_all = matches!(signal, libc::SIGINT | libc::SIGQUIT);
                    // SAFETY: it takes only values.
                    unsafe { libc::kill(if is_for_all { -group } else { group }, signal) };
                }
                ToGuest::Run(_) => {}
            }
        }
    });

    let status = program.wait()?;
    // SAFETY: it takes only values. It spares `init` and us, and ends whoever holds the pipes.
    unsafe { libc::kill(-1, libc::SIGKILL) };
    for sender in senders {
        sender.join().expect("it does not panic")?;
    }
    // SAFETY: it takes nothing.
    unsafe { libc::sync() };
    Ok(status.into_raw())
}

fn send_stream(
    mut pipe: impl Read + Send + 'static,
    stream: Stream,
    host: &Sender,
) -> thread::JoinHandle<io::Result<()>> {
    let host = host.clone();
    thread::spawn(move || {
        loop {
            let bytes = channel::read_chunk(&mut pipe);
            if bytes.is_empty() || IS_CLOSED[stream as usize].load(Ordering::Relaxed) {
                return Ok(());
            }
            host.send(ToHost::Wrote(stream), &bytes)?;
        }
    })
}
