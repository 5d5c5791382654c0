//! The C interface: handles, validation and queries.
//!
//! An entry point is a plain function in `api`, under its name in the specification. It takes the
//! pointer types of `ffi`, returns a `Result`, and makes all its checks before it changes anything.
//! `ffi::boundary` turns it into a C function. `table` lists those for the ICD loader, `features`
//! lists the extensions with their calls, and `icd` has the symbols by which the loader finds both.

#![allow(non_snake_case)]
// The specification sets the parameter lists.
#![allow(clippy::too_many_arguments)]

mod api;
mod enqueue;
mod features;
mod ffi;
mod icd;
mod objects;
mod record;
mod svm_label;
mod svm_types;
mod table;

pub use features::FEATURES;
