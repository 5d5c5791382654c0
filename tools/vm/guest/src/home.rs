//! The directory that `make vm` fills, which also keeps the snapshots and the logs.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, process};

use crate::about;

const LOGS_KEPT: usize = 100;

pub struct Home {
    rescl: PathBuf,
    directory: PathBuf,
}

impl Home {
    /// It is target/vm for target/release/rescl.
    pub fn find() -> Result<Self, String> {
        let rescl = env::current_exe()
            .map_err(|error| format!("cannot find my own executable: {error}"))?;
        let directory = rescl
            .ancestors()
            .nth(2)
            .unwrap_or(Path::new("/"))
            .join("vm");
        if !directory.join("initramfs").is_file() {
            return Err(format!(
                "{} holds no virtual machine; `make vm` prepares one in rescl's source tree",
                directory.display()
            ));
        }
        Ok(Self { rescl, directory })
    }

    pub fn rescl(&self) -> &Path {
        &self.rescl
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Linux would take half a minute, and then ignore a parameter that amdgpu lacks.
    pub fn check_parameters(&self, parameters: &[String]) -> Result<(), String> {
        let list = self.directory.join("parameters");
        for (name, _) in parameters.iter().filter_map(|it| it.split_once('=')) {
            let known = fs::read_to_string(&list).map_err(about(&list))?;
            if !known.lines().any(|known| known == name) {
                let list = list.display();
                return Err(format!("amdgpu has no parameter {name}; {list} lists them"));
            }
        }
        Ok(())
    }

    pub fn folder(&self, name: &str) -> Result<PathBuf, String> {
        let folder = self.directory.join(name);
        fs::create_dir_all(&folder).map_err(about(&folder))?;
        Ok(folder)
    }

    pub fn new_log(&self) -> Result<PathBuf, String> {
        let logs = self.folder("logs")?;
        keep_newest(&logs, LOGS_KEPT - 1);
        let seconds = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        Ok(logs.join(format!("{seconds}-{}.log", process::id())))
    }
}

pub fn keep_newest(folder: &Path, count: usize) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    files.sort();
    for (_, file) in files.iter().rev().skip(count) {
        // Another run may have been quicker.
        let _ = fs::remove_file(file);
    }
}
