//! Debian's unmodified Mesa, which works on real GPUs, as a witness for the simulator.
//!
//! RESCL_TEST_ALL turns the sample of piglit into the whole.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/outside.rs"]
mod outside;
#[path = "../common/piglit.rs"]
mod piglit;

mod clover;
mod mix;
mod radv;
mod registers;
