//! OpenCL C to code objects, by way of clang and lld as child processes.
//!
//! A build has three steps: clang's front end writes LLVM IR as text, [`ir`] completes that text,
//! and clang's back end and lld turn it into a code object. docs/compiler.md has the whole picture.

mod binary;
mod cache;
mod code_object;
mod discovery;
mod ir;
mod kernel;
mod metadata;
mod options;
mod pipeline;
mod printf;
mod process;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod toolchain;

use std::path::PathBuf;
use std::sync::LazyLock;

pub use binary::{Binary, BinaryError, BinaryKind};
pub use code_object::{CodeObject, CodeObjectError};
pub use discovery::INSTALL_ADVICE;
pub use kernel::{Arg, ArgKind, HiddenArg, HiddenKind, KernelDescriptor, KernelInfo};
pub use options::{OptionError, Options, Stage};
pub use printf::PrintfFormats;
pub use source::{Header, MAX_SOURCE_BYTES};
pub use target::Target;

use pipeline::Compiler;

/// What came of a build, a compilation or a link. The log may hold warnings after a success.
#[derive(Debug)]
pub struct Outcome {
    pub log: String,
    pub result: Result<Binary, Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// This machine has no working toolchain.
    NoCompiler,
    Failed,
}

static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
    let environment = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    Compiler::new(
        discovery::Search::from_environment(environment),
        cache::Cache::from_environment(environment),
    )
});

/// The clang, the lld and the device libraries that builds use, or why none work.
pub fn toolchain_for(target: &Target) -> Result<[PathBuf; 3], String> {
    let chosen = COMPILER.toolchain(target)?;
    Ok([&chosen.clang, &chosen.lld, &chosen.libraries].map(PathBuf::clone))
}

/// Compiles and links one source into an executable.
pub fn build(source: &[u8], options: &Options, target: &Target) -> Outcome {
    COMPILER.build(source, options, target)
}

/// Compiles one source into an object.
pub fn compile(source: &[u8], headers: &[Header], options: &Options, target: &Target) -> Outcome {
    COMPILER.compile(source, headers, options, target)
}

/// Links objects and libraries into an executable, or into a library if the options ask for one.
pub fn link(inputs: &[&Binary], options: &Options, target: &Target) -> Outcome {
    COMPILER.link(inputs, options, target)
}
