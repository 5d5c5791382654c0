//! LLVM IR as text, and the edits that the driver makes to it.
//!
//! [`module`] parses a text once. [`analysis`] reads the result, and each of the other modules is
//! one kind of edit to it.

pub mod analysis;
pub mod atomics;
pub mod blocks;
pub mod checks;
pub mod controls;
mod fences;
pub mod functions;
pub mod images;
pub mod indirect_calls;
pub mod instruction;
pub mod lanes;
pub mod linked_calls;
pub mod merges;
pub mod module;
pub mod patterns;
pub mod printf;
pub mod sub_groups;
pub mod tuning;
pub mod unsupported;
pub mod wave_sizes;
