//! The command lines of clang and lld.

use std::ffi::OsString;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::ir::Module;
use super::options::CodeFlags;
use super::process;
use super::source::Source;
use super::target::Target;

/// The device libraries, each before those that it calls.
pub(super) const LIBRARY_FILES: [&str; 3] = ["opencl.bc", "ocml.bc", "ockl.bc"];

/// What clang prints, or the pass that it crashes in, when a kernel needs more than the GPU has.
const OVER_LIMIT: [&str; 2] = ["exceeds limit", "'AMDGPU Assembly Printer'"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Toolchain {
    pub clang: PathBuf,
    pub lld: PathBuf,
    pub libraries: PathBuf,
}

/// The form in which a step writes LLVM IR.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// For us to edit.
    Text,
    /// For users to keep: later versions of LLVM can read it.
    Bitcode,
}

/// Hashes the identity of every file, so an upgrade changes the hash.
impl Hash for Toolchain {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut files = vec![self.clang.clone(), self.lld.clone()];
        files.extend(LIBRARY_FILES.map(|name| self.libraries.join(name)));
        files.extend(self.shared_libraries());
        for file in files {
            let identity = file.metadata().ok().map(|m| {
                let times = [m.mtime(), m.mtime_nsec(), m.ctime(), m.ctime_nsec()];
                (m.ino(), m.size(), times)
            });
            (file, identity).hash(state);
        }
    }
}

impl Toolchain {
    /// Most of a packaged clang is in libraries beside it, which can be upgraded apart from it.
    fn shared_libraries(&self) -> Vec<PathBuf> {
        let clang = self.clang.canonicalize().unwrap_or_default();
        let prefix = clang.ancestors().nth(2).into_iter();
        let directories = prefix.flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
        let entries = directories.flat_map(std::fs::read_dir).flatten().flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| {
                let name = entry.file_name();
                let name = name.to_string_lossy();
                (name.starts_with("libLLVM") || name.starts_with("libclang-cpp"))
                    && name.contains(".so")
            })
            .map(|entry| entry.path())
            .collect();
        files.sort();
        files
    }
}

/// A toolchain at work for one target. Errors are as in [`process::filter`].
pub(super) struct Tools<'a> {
    pub toolchain: &'a Toolchain,
    pub target: &'a Target,
}

impl Tools<'_> {
    /// OpenCL C to IR that is not yet optimised.
    pub fn front_end(
        &self,
        source: &Source,
        sealed: bool,
        form: Form,
        log: &mut String,
    ) -> Result<Vec<u8>, String> {
        let mut arguments = ir_arguments(form, "cl");
        arguments.extend(words([
            source.options.flags.optimisation_flag(),
            "-fdiscard-value-names",
            "-fdebug-compilation-dir=.",
            "-nostdlibinc",
        ]));
        let language = self.target.language_arguments(source.options.language);
        arguments.extend(language.into_iter().map(OsString::from));
        let mut headers = None;
        if !source.headers.is_empty() {
            let overlay = (source.write_headers(headers.insert(scratch_directory()?)))
                .map_err(|error| format!("cannot pass on the embedded headers: {error}"))?;
            arguments.extend(["-ivfsoverlay".into(), overlay.into(), "-I.".into()]);
        }
        arguments.extend(source.options.front_end_arguments());
        let ir = self.clang(arguments, &source.unit(self.target, sealed), log)?;
        self.expect(form, ir)
    }

    /// Joins bitcode modules into one.
    pub fn join(&self, modules: &[&[u8]], form: Form, log: &mut String) -> Result<Vec<u8>, String> {
        let [first, others @ ..] = modules else {
            return Err("there is nothing to link".into());
        };
        let mut arguments = ir_arguments(form, "ir");
        let directory = scratch_directory()?;
        for (module, number) in others.iter().zip(2..) {
            let path = directory.path().join(format!("input {number}"));
            std::fs::write(&path, module)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            arguments.extend(bitcode_arguments("-mlink-bitcode-file", &path));
        }
        let mut messages = String::new();
        let ir = self.clang(arguments, first, &mut messages);
        *log += &messages.replace(&format!("{}/", directory.path().display()), "");
        self.expect(form, ir?)
    }

    /// Completed IR to a code object, with the device libraries linked in.
    pub fn back_end(
        &self,
        module: &Module,
        flags: CodeFlags,
        log: &mut String,
    ) -> Result<Vec<u8>, String> {
        let level = flags.optimisation_flag();
        let mut arguments = words(["-c", "-x", "ir", level, "-w"]);
        arguments.extend(words(["-mllvm", "-amdgpu-internalize-symbols"]));
        if flags.contains(CodeFlags::FLUSH_DENORMALS) {
            arguments.push("-cl-denorms-are-zero".into());
        }
        if module.crosses_lanes {
            // LLVM 19 sinks v_permlanex16 into the branch that uses its result, where the lanes
            // that it reads are switched off.
            arguments.extend(words(["-mllvm", "-disable-machine-sink"]));
        }
        for name in module.libraries {
            let path = self.toolchain.libraries.join(name);
            arguments.extend(bitcode_arguments("-mlink-builtin-bitcode", &path));
        }
        let (source, mut messages) = (module.text.as_bytes(), String::new());
        let object = self.clang(arguments.clone(), source, &mut messages);
        if object.is_err() && OVER_LIMIT.iter().any(|mark| messages.contains(mark)) {
            // Given IR, clang 19 garbles this error or crashes on it. lld words it properly.
            arguments.push("-emit-llvm".into());
            return self.lld(&self.clang(arguments, source, log)?, log);
        }
        *log += &messages;
        match object? {
            object if object.starts_with(b"\x7fELF") => self.lld(&object, log),
            _ => Err(self.garbage("an ELF object")),
        }
    }

    /// Links an object file, or compiles and links bitcode.
    fn lld(&self, object: &[u8], log: &mut String) -> Result<Vec<u8>, String> {
        let input = "/proc/self/fd/0";
        let processor = format!("--plugin-opt=mcpu={}", self.target.processor);
        let mut arguments = words(["-shared", "--no-undefined", "--threads=1", &processor]);
        arguments.extend(self.target.xnack.map(|on| match on {
            true => "--plugin-opt=-mattr=+xnack".into(),
            false => "--plugin-opt=-mattr=-xnack".into(),
        }));
        arguments.extend(words([input, "-o", "-"]));
        let mut messages = String::new();
        let linked = process::filter(&self.toolchain.lld, &arguments, object, &mut messages);
        *log += &messages.replace(input, "<program>");
        linked
    }

    fn clang(
        &self,
        step: Vec<OsString>,
        input: &[u8],
        log: &mut String,
    ) -> Result<Vec<u8>, String> {
        let mut arguments = words([
            "--no-default-config",
            "--target=amdgcn-amd-amdhsa",
            &format!("-mcpu={}", self.target.id()),
            match self.target.wave_size {
                64 => "-mwavefrontsize64",
                _ => "-mno-wavefrontsize64",
            },
            "-mcode-object-version=5",
            "-nogpulib",
            "-fintegrated-cc1",
            "-fno-crash-diagnostics",
            "-Qunused-arguments",
        ]);
        arguments.extend(step);
        arguments.extend(words(["-", "-o", "-"]));
        process::filter(&self.toolchain.clang, &arguments, input, log)
    }

    fn expect(&self, form: Form, ir: Vec<u8>) -> Result<Vec<u8>, String> {
        let start: &[u8] = match form {
            Form::Text => b"; ModuleID",
            Form::Bitcode => b"BC\xc0\xde",
        };
        match ir.starts_with(start) {
            true => Ok(ir),
            false => Err(self.garbage("LLVM IR")),
        }
    }

    fn garbage(&self, expected: &str) -> String {
        let clang = self.toolchain.clang.display();
        format!("{clang} wrote something that is not {expected}")
    }
}

fn words<const N: usize>(words: [&str; N]) -> Vec<OsString> {
    words.map(OsString::from).into()
}

fn ir_arguments(form: Form, language: &str) -> Vec<OsString> {
    let form = match form {
        Form::Text => "-S",
        Form::Bitcode => "-c",
    };
    let no_passes = "-disable-llvm-passes";
    words([form, "-emit-llvm", "-Xclang", no_passes, "-x", language])
}

fn bitcode_arguments(flag: &str, path: &Path) -> [OsString; 4] {
    ["-Xclang".into(), flag.into(), "-Xclang".into(), path.into()]
}

fn scratch_directory() -> Result<TempDir, String> {
    TempDir::with_prefix("rescl-")
        .map_err(|error| format!("cannot make a temporary directory: {error}"))
}
