//! What every test needs: the API, owned handles, a simulated process and its journal.

#[macro_use]
pub mod api;
#[macro_use]
pub mod command_buffer;
mod gpu;
pub mod journal;
#[macro_use]
mod machines;
mod objects;
mod process;
mod statistics;
pub mod usm;

pub use std::ffi::{CStr, c_char, c_void};
pub use std::ptr::{null, null_mut};

pub use opencl_sys::*;

pub use crate::common::{Outcome, built, patient, simulated_gpus, tested_gpu};
pub use api::{Answer, Handle, address_of, dispatch_table};
pub use gpu::*;
pub use objects::*;
pub use process::*;
#[allow(unused_imports, reason = "the soak tests share this module")]
pub use statistics::*;
#[allow(unused_imports, reason = "likewise")]
pub use usm::{INDIRECT_FLAGS, Usm, UsmKind, UsmPointer};

pub const MIB: usize = 1 << 20;

/// Bytes with no short period, so that a copy from the wrong offset shows.
pub fn noise(length: usize) -> Vec<u8> {
    (0..length as u32).map(|i| (i.wrapping_mul(0x9e37_79b1) >> 23) as u8).collect()
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// Waits for something that another thread does in its own time.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    for _ in 0..2000 {
        if condition() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("gave up waiting until {what}");
}

/// For a test in simulated time: lets the driver's threads do all that they can, in less time than
/// anything is kept for.
pub fn let_the_driver_work() {
    std::thread::sleep(std::time::Duration::from_millis(1));
}

/// For a test in simulated time: waits until the driver has given back what it keeps for reuse.
pub fn outlast_caches() {
    std::thread::sleep(std::time::Duration::from_secs(3));
}

pub fn tested_model() -> &'static rescl_sim_config::Model {
    rescl_sim_config::parse(&tested_gpu()).unwrap()[0].model
}
