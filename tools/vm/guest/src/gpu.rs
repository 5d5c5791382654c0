//! `rescl-vm-gpu`, the program that plays the GPU as a PCI device.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{slice, thread};

use crate::home::Home;
use crate::watch::{Helper, Stop, Watch};
use crate::{about, checked_parameter, qemu};

const PROGRAM: &str = "rescl-vm-gpu";

pub struct Gpu {
    program: PathBuf,
    spec: String,
}

impl Gpu {
    pub fn find(home: &Home, spec: &str) -> Result<Option<Self>, String> {
        if spec == "none" {
            return Ok(None);
        }
        let program = home.rescl().with_file_name(PROGRAM);
        if !program.is_file() {
            let program = program.display();
            return Err(format!("found no {program}; `make vm` builds it"));
        }
        let spec = spec.to_owned();
        Ok(Some(Self { program, spec }))
    }

    /// The parameters that amdgpu needs for this device.
    pub fn parameters(&self) -> Result<Vec<String>, String> {
        let line = self.output(Command::new(&self.program).args(["parameters", &self.spec]))?;
        let checked = |word| {
            checked_parameter(word).map_err(|error| format!("{PROGRAM} gave {word}: {error}"))
        };
        line.split_whitespace().map(checked).collect()
    }

    pub fn write_firmware(&self, directory: &Path) -> Result<(), String> {
        std::fs::create_dir(directory).map_err(about(directory))?;
        self.output(Command::new(&self.program).arg("firmware").arg(directory))
            .map(drop)
    }

    /// Returns when the device listens in `directory`.
    pub fn serve(&self, watch: &Watch, directory: &Path) -> Result<Helper, Stop> {
        let mut command = Command::new(&self.program);
        // A socket's whole path could be too long.
        command.current_dir(directory);
        command.args(["serve", qemu::GPU_SOCKET, &self.spec]);
        let mut server = Helper::start("the model of the GPU", &mut command, None)?;
        let mut output = BufReader::new(server.take_pipes().1);
        let listen = move || {
            if output.skip_until(b'\n')? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            thread::spawn(move || io::copy(&mut output, &mut io::sink()));
            Ok(())
        };
        watch.wait(slice::from_mut(&mut server), |_| false, listen)?;
        Ok(server)
    }

    fn output(&self, command: &mut Command) -> Result<String, String> {
        let output = (command.stderr(Stdio::inherit()).output()).map_err(about(&self.program))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(format!("{PROGRAM} failed ({})", output.status)),
        }
    }
}
