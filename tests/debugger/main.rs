//! The residency debugger: `rescl run --check`, `--trace`, and the `rescl trace` commands.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/spirv.rs"]
mod khronos;

mod browser;
mod checking;
mod classics;
mod files;
mod gallery;
mod host_accesses;
mod images;
mod kernels;
mod leaks;
mod oclgrind;
mod order;
mod page;
mod pools;
mod python;
mod recorded;
mod replays;
mod run_options;
mod sources;
mod support;
mod synthetic;
mod table;
mod usm;
