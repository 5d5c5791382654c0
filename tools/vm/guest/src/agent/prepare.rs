//! Makes the restored guest look like the host at the time of the run.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::channel::Job;
use crate::{about, qemu};

/// Holds what is written to the temporary directories. /dev is in memory.
const LAYERS: &str = "/dev/layers";
/// From linux/random.h.
const RNDRESEEDCRNG: libc::Ioctl = 0x5207;

pub fn machine(job: &Job) -> Result<(), String> {
    set_clock(job.time).map_err(|error| format!("cannot set the clock: {error}"))?;
    reseed().map_err(|error| format!("cannot reseed the random numbers: {error}"))?;
    for (index, directory) in temporary_directories(job).iter().enumerate() {
        cover(directory, &Path::new(LAYERS).join(index.to_string())).map_err(about(directory))?;
    }
    for (tag, place) in [(qemu::WORK, &job.work), (qemu::CACHE, &job.cache)] {
        let Some(place) = place.as_deref().map(Path::new) else {
            continue;
        };
        // The place is missing if it is under the guest's own /dev/shm.
        fs::create_dir_all(place)
            .and_then(|()| mount("9p", tag, place, "trans=virtio,msize=512000,cache=mmap"))
            .map_err(about(place))?;
    }
    // SAFETY: it takes only a value.
    unsafe { libc::umask(job.umask) };
    std::env::set_current_dir(&job.directory).map_err(about(job.directory.as_ref()))
}

fn temporary_directories(job: &Job) -> Vec<PathBuf> {
    let chosen = job.environment.iter().find(|(name, _)| name == "TMPDIR");
    let chosen = chosen.and_then(|(_, path)| Path::new(path).canonicalize().ok());
    let is_apart = |path: &PathBuf| {
        path.parent().is_some() && !path.starts_with("/tmp") && !path.starts_with("/dev")
    };
    (chosen.filter(is_apart).into_iter().chain(["/tmp".into()])).collect()
}

/// Makes `directory` writable in memory. The host's files in it stay visible.
fn cover(directory: &Path, layers: &Path) -> io::Result<()> {
    fs::create_dir_all(layers)?;
    mount("tmpfs", "layers", layers, "")?;
    fs::create_dir(layers.join("upper"))?;
    fs::set_permissions(layers.join("upper"), directory.metadata()?.permissions())?;
    fs::create_dir(layers.join("work"))?;
    // The link's name needs no quoting.
    symlink(directory, layers.join("lower"))?;
    let layers = layers.display();
    let options =
        format!("lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work,xino=off");
    mount("overlay", "overlay", directory, &options)
}

fn mount(kind: &str, source: &str, place: &Path, options: &str) -> io::Result<()> {
    let text = |text: &OsStr| CString::new(text.as_bytes());
    let (kind, source) = (text(kind.as_ref())?, text(source.as_ref())?);
    let (place, options) = (text(place.as_ref())?, text(options.as_ref())?);
    let options = options.as_ptr().cast();
    // SAFETY: all four are C strings.
    checked(unsafe { libc::mount(source.as_ptr(), place.as_ptr(), kind.as_ptr(), 0, options) })
}

fn set_clock(time: SystemTime) -> io::Result<()> {
    let since = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    let time = libc::timespec {
        tv_sec: since.as_secs().cast_signed(),
        tv_nsec: since.subsec_nanos().into(),
    };
    // SAFETY: the pointer is valid.
    checked(unsafe { libc::clock_settime(libc::CLOCK_REALTIME, &time) })
}

/// Otherwise all runs from one snapshot would draw the same numbers.
fn reseed() -> io::Result<()> {
    let random = File::open("/dev/urandom")?;
    // SAFETY: the request takes no argument.
    checked(unsafe { libc::ioctl(random.as_raw_fd(), RNDRESEEDCRNG) })
}

fn checked(result: libc::c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
