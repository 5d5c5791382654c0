//! The report file. It is synced at each step, since the next may take the machine down.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, path};

use crate::child;
use crate::output::Kind;

const KERNEL_LOG_LINES: usize = 100;
const REPORT: Kind = Kind {
    start: "rescl selftest.",
    mark: "\n",
    may_stream: false,
};

pub struct Report {
    file: File,
    pub path: PathBuf,
}

impl Report {
    /// Unless told where, it never replaces a report: that may be the only trace of a crash.
    pub fn create(chosen: Option<&Path>) -> io::Result<Self> {
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(chosen.is_none());
        let mut number = 0;
        let report = loop {
            number += 1;
            let path = chosen.map_or(
                format!("rescl-selftest-{number}.txt").into(),
                Path::to_owned,
            );
            let checked = chosen.map_or(Ok(()), |file| REPORT.check_place(file).map(drop));
            match checked.and_then(|()| options.open(&path)) {
                Ok(file) => break Self { file, path },
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(io::Error::other(format!("{}: {error}", path.display()))),
            }
        };
        report.add(
            "rescl selftest. A step that begins and does not end hung, or took the machine down.\n",
        )?;
        for (name, value) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RESCL_"))
        {
            report.add(&format!("{}={}\n", name.display(), value.display()))?;
        }
        File::open(path::absolute(&report.path)?.with_file_name(""))?.sync_all()?;
        Ok(report)
    }

    pub fn add(&self, text: &str) -> io::Result<()> {
        (&self.file).write_all(text.as_bytes())?;
        self.file.sync_data()
    }

    /// Gives the offset at which the step's own output will start.
    pub fn begin_step(&self, name: &str) -> io::Result<u64> {
        self.add(&format!("\n== begin: {name}\n"))?;
        Ok(self.file.metadata()?.len())
    }

    pub fn end_step(&self, name: &str, outcome: &str) -> io::Result<()> {
        self.add(&format!("== {outcome}: {name}\n"))
    }

    /// For a child to write to.
    pub fn stream(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn since(&self, start: u64) -> io::Result<String> {
        let mut bytes = vec![0; self.file.metadata()?.len().saturating_sub(start) as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Only the GPU driver's lines: the rest is not for a public bug report.
    pub fn add_kernel_log(&self) -> io::Result<()> {
        let dmesg = child::capture(&mut Command::new("dmesg"), Duration::from_secs(10));
        let log = dmesg.map(|(_, log, _)| log).unwrap_or_default();
        let lines: Vec<_> = log
            .lines()
            .filter(|line| line.contains("amdgpu") || line.contains("kfd"))
            .collect();
        let text = match log.is_empty() {
            true => {
                "It cannot be read. Please add the output of: sudo dmesg | grep amdgpu".to_owned()
            }
            false => lines[lines.len().saturating_sub(KERNEL_LOG_LINES)..].join("\n"),
        };
        self.add(&format!("\n== the kernel's log\n{text}\n"))
    }
}
