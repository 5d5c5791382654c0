//! Compiling the programs in `programs/`, and running them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{Outcome, built, patient};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sycl/programs");
const OUTPUTS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/sycl");

pub struct Program {
    pub file: PathBuf,
    pub source: String,
    executable: PathBuf,
}

impl Program {
    /// DPC++ takes ten seconds or more, so the result is kept until a source changes.
    pub fn of(name: &str, options: &[&str]) -> Self {
        let prefix = std::env::var("DPCPP").expect("`make test-sycl` installs DPC++, and names it");
        let file = Path::new(SOURCES).join(name).with_extension("cpp");
        let [source, header] =
            [&file, &file.with_file_name("cases.hpp")].map(|it| fs::read_to_string(it).unwrap());
        let mut hasher = DefaultHasher::new();
        (&prefix, &source, header, options).hash(&mut hasher);
        let executable = Path::new(OUTPUTS).join(format!("{name}-{:016x}", hasher.finish()));
        fs::create_dir_all(OUTPUTS).unwrap();
        let lock = File::create(executable.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        if !executable.exists() {
            let mut icpx = Command::new(format!("{prefix}/bin/icpx"));
            icpx.args(["-fsycl", &format!("-Wl,-rpath,{prefix}/lib")]);
            Outcome::of(icpx.args(options).arg(&file).arg("-o").arg(&executable)).succeeded();
        }
        Self { file, source, executable }
    }

    /// `options` are those of `rescl run`. The arguments that follow name cases.
    pub fn command(&self, gpu: &str, options: &[&str]) -> Command {
        let mut command = Command::new("timeout");
        command.arg("600").arg(built("rescl"));
        command.args(["run", "--sim", &patient(&format!("{gpu}:vram-mib=512:gtt-mib=512"))]);
        command.args(options).arg("--").arg(&self.executable);
        command
            .env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"))
            .env_remove("SYCL_DEVICE_ALLOWLIST");
        command
    }

    /// Runs all its cases, and gives what else they print.
    pub fn assert_passes(&self, gpu: &str, options: &[&str]) -> BTreeSet<String> {
        let outcome = Outcome::of(&mut self.command(gpu, options)).succeeded();
        assert!(!outcome.stderr.contains("rescl: warn"), "{}", outcome.stderr);
        let (passed, others): (Vec<_>, _) =
            outcome.stdout.lines().partition(|it| it.starts_with("passed "));
        let written = self.source.lines().filter(|it| it.starts_with("CASE("));
        assert!(passed.len() >= written.count(), "{}", outcome.stdout);
        println!(
            "{} on {gpu} {options:?}: {} cases passed",
            self.file.file_name().unwrap().display(),
            passed.len()
        );
        others.into_iter().map(String::from).collect()
    }

    /// The number of the line that ends with this comment.
    pub fn line_of(&self, comment: &str) -> usize {
        1 + self.source.lines().position(|it| it.ends_with(&format!("// {comment}"))).unwrap()
    }
}
