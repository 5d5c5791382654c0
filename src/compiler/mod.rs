//! OpenCL C and SPIR-V to code objects, by way of clang and lld in other processes.
//!
//! Clang's front end writes LLVM IR as text. The driver edits it, has it linked with the built-in
//! functions and optimised, edits it again, and has code generated and linked.
//! docs/developing/compiler.md has the whole picture.

mod binary;
mod builtins;
mod cache;
pub mod check_record;
mod checked;
mod code_error;
mod code_object;
mod dialect;
mod discovery;
mod facts;
mod hidden;
mod ir;
mod kernel;
mod library;
mod metadata;
mod options;
mod outcome;
mod per_process;
mod pipeline;
mod places;
mod printf;
mod process;
mod remedy;
mod selection;
mod source;
mod spirv;
mod steps;
mod symbols;
mod target;
#[cfg(test)]
mod tests;
mod toolchain;
mod tools;
mod variables;
mod workarounds;

use std::sync::{Arc, LazyLock};

pub use binary::{Binary, BinaryError, BinaryKind};
pub use checked::{Checked, Origin};
pub use code_error::CodeObjectError;
pub use code_object::CodeObject;
pub use hidden::{AtomicsMemory, HiddenArgs};
pub use kernel::{Arg, ArgKind, ImageAccess, KernelDescriptor, KernelInfo, Runtime};
pub use options::{OptionError, Options, Stage};
pub use outcome::{Failure, Outcome};
pub use places::Places;
pub use printf::{Dropped, Printed, PrintfFormats};
pub use source::{Header, MAX_SOURCE_BYTES};
pub use spirv::{SPIRV_VERSIONS, SpecialisationError, Spirv, SpirvSupport};
pub use target::Target;
pub use toolchain::{Clang, Toolchain, Version};
pub use variables::{HostAccess, HostVariable, HostVariables};
pub use workarounds::{Needed, WORKAROUNDS, Workaround};

use pipeline::Compiler;

static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
    let environment = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let skipped = environment("RESCL_SKIP_WORKAROUNDS").unwrap_or_default();
    Compiler::new(
        discovery::Search::from_environment(environment),
        cache::Cache::from_environment(environment),
        (skipped.to_string_lossy().split(',').map(String::from)).collect(),
    )
});

/// The toolchain that builds use, or why none works.
pub fn toolchain(target: &Target) -> Result<Arc<Toolchain>, String> {
    COMPILER.toolchain(target)
}

/// What to do when none works.
pub fn remedy(target: &Target) -> String {
    remedy::remedy(&COMPILER.search, target)
}

/// Compiles and links one source into an executable.
pub fn build(source: &[u8], options: &Options, target: &Target) -> Outcome {
    COMPILER.build(source, options, target)
}

/// Compiles one source into an object.
pub fn compile(source: &[u8], headers: &[Header], options: &Options, target: &Target) -> Outcome {
    COMPILER.compile(source, headers, options, target)
}

/// Makes an executable of a SPIR-V module.
pub fn build_spirv(module: &Spirv, options: &Options, target: &Target) -> Outcome {
    COMPILER.build_spirv(module, options, target)
}

/// Makes an object of a SPIR-V module.
pub fn compile_spirv(module: &Spirv, options: &Options, target: &Target) -> Outcome {
    COMPILER.compile_spirv(module, options, target)
}

/// Links objects and libraries into an executable, or into a library if the options ask for one.
pub fn link(inputs: &[&Binary], options: &Options, target: &Target) -> Outcome {
    COMPILER.link(inputs, options, target)
}

/// Makes the same binary with the debugger's checks, or says why there is none.
pub fn add_checks(
    plain: &Binary,
    origin: Origin<'_>,
    finds_races: bool,
    target: &Target,
) -> Result<Checked, String> {
    COMPILER.add_checks(plain, origin, finds_races, target)
}
