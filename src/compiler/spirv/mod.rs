//! SPIR-V to the same LLVM IR that the front end makes of OpenCL C.
//!
//! The reader checks all that LLVM would take on trust, so that a damaged module ends here, with the
//! name of its instruction. docs/developing/spirv.md has the design.

mod annotations;
mod body;
mod constants;
mod debug_entries;
mod flow;
mod folding;
mod function_pointers;
mod functions;
mod globals;
mod instructions;
mod kernels;
mod lines;
mod mangling;
mod module;
mod output;
mod pointers;
mod support;
mod template;
mod translation;
mod types;
mod variables;
mod words;

pub use module::{SpecialisationError, Spirv};
pub use support::{SpirvSupport, VERSIONS as SPIRV_VERSIONS};
pub(super) use template::{TEMPLATE_SOURCE, Template};
pub(super) use translation::translate;
