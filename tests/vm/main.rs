//! `rescl run --vm`. Run `make test-vm`.

#[path = "../common/mod.rs"]
mod common;

mod endings;
mod files;
mod gpu;
mod kernel;
mod linux;
mod program;
mod support;
