//! The residency debugger: `rescl run --check`, `--trace`, and the `rescl trace` commands.

#[path = "../common/mod.rs"]
mod common;

mod browser;
mod files;
mod page;
mod run_options;
mod support;
mod synthetic;
