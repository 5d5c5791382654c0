//! The run's temporary directory, and the host's directories that the guest may write.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use tempfile::TempDir;

use crate::channel::Job;
use crate::home::Home;
use crate::{about, qemu};

/// Where `init` mounts the share [`qemu::EXCHANGE`].
pub const EXCHANGE_IN_GUEST: &str = "/dev/exchange";
/// The file there that names the GPU.
const GPU: &str = "gpu";

pub struct Shares {
    directory: TempDir,
    job: Job,
    /// Each file that the guest writes, and the user's file that it stands for.
    outputs: Vec<(PathBuf, PathBuf)>,
}

/// In a guest, what its GPU is a model of. A report must not take that for hardware.
pub fn modelled_gpu() -> Option<String> {
    fs::read_to_string(Path::new(EXCHANGE_IN_GUEST).join(GPU)).ok()
}

/// The one that was asked for, or else the current one unless that is the root.
pub fn work_directory(asked: Option<&Path>) -> Result<Option<PathBuf>, String> {
    let named = asked.unwrap_or(Path::new("."));
    let refused = |reason: &str| format!("the work directory {}: {reason}", named.display());
    let work = (named.canonicalize()).map_err(|error| refused(&error.to_string()))?;
    match work.parent() {
        _ if !work.is_dir() => Err(refused("it is not a directory")),
        Some(_) => Ok(Some(work)),
        None if asked.is_none() => Ok(None),
        None => Err(refused("the guest may not write all of the host's files")),
    }
}

impl Shares {
    pub fn new(
        home: &Home,
        work: Option<&Path>,
        command: &Command,
        outputs: &[&str],
    ) -> Result<Self, String> {
        let directory = path::absolute(env::temp_dir())
            .and_then(|parent| TempDir::with_prefix_in("rescl-vm-", parent))
            .map_err(|error| format!("cannot make a temporary directory: {error}"))?;
        let exchange = directory.path().join(qemu::EXCHANGE);
        fs::create_dir(&exchange).map_err(about(&exchange))?;

        let cache = home.folder("cache")?;
        for (name, target) in [
            (qemu::HOME, home.directory()),
            (qemu::CACHE, &cache),
            // The snapshot has the share even if this run does not mount it.
            (qemu::WORK, work.unwrap_or(&exchange)),
        ] {
            symlink(target, directory.path().join(name)).map_err(about(directory.path()))?;
        }

        let mut environment: BTreeMap<_, _> = env::vars_os().collect();
        let mut copies = Vec::new();
        for (name, value) in command.get_envs() {
            let Some(mut value) = value.map(OsStr::to_owned) else {
                environment.remove(name);
                continue;
            };
            if outputs.iter().any(|output| name == *output) {
                let (stand_in, file) = (exchange.join(name), PathBuf::from(value));
                copy_if_present(&file, &stand_in)?;
                copies.push((stand_in, file));
                value = Path::new(EXCHANGE_IN_GUEST).join(name).into();
            }
            environment.insert(name.to_owned(), value);
        }

        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let job = Job {
            command: words.map(OsStr::to_owned).collect(),
            directory: env::current_dir().map_err(about(Path::new(".")))?.into(),
            work: work.map(OsString::from),
            cache: place_of_cache(&environment).map(OsString::from),
            environment: environment.into_iter().collect(),
            umask: umask(),
            time: SystemTime::now(),
        };
        Ok(Self {
            directory,
            job,
            outputs: copies,
        })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Where `init` looks for the GPU's firmware.
    pub fn firmware(&self) -> PathBuf {
        self.directory().join(qemu::EXCHANGE).join("firmware")
    }

    pub fn name_gpu(&self, spec: &str) -> Result<(), String> {
        let file = self.directory().join(qemu::EXCHANGE).join(GPU);
        fs::write(&file, spec).map_err(about(&file))
    }

    pub fn job(&self) -> Job {
        Job {
            time: SystemTime::now(),
            ..self.job.clone()
        }
    }

    pub fn bring_outputs_back(&self) -> Result<(), String> {
        (self.outputs.iter()).try_for_each(|(stand_in, file)| copy_if_present(stand_in, file))
    }
}

/// Where the driver will look for its cache. The guest can mount only on a directory that exists.
fn place_of_cache(environment: &BTreeMap<OsString, OsString>) -> Option<PathBuf> {
    let absolute = |name: &str| {
        let value = environment.get(OsStr::new(name));
        value.map(PathBuf::from).filter(|path| path.is_absolute())
    };
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    let place = base.join("rescl");
    let made = (fs::DirBuilder::new().recursive(true).mode(0o700)).create(&place);
    made.is_ok().then_some(place)
}

/// Unlike `fs::copy`, it leaves the permissions of `to` alone.
fn copy_if_present(from: &Path, to: &Path) -> Result<(), String> {
    match fs::File::open(from) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(about(from)(error)),
        Ok(mut source) => fs::File::create(to)
            .and_then(|mut target| io::copy(&mut source, &mut target).map(drop))
            .map_err(about(to)),
    }
}

fn umask() -> libc::mode_t {
    // SAFETY: it takes and gives only values. No other thread makes files meanwhile.
    unsafe {
        let mask = libc::umask(0o077);
        libc::umask(mask);
        mask
    }
}
