//! PM4 command buffers for compute queues.
//!
//! [`Encoder`] turns dispatches and barriers into packets. Below it, `packets` has the layout of
//! each packet and `registers` that of each register. Tests compare both with the kernel's headers.

mod caches;
mod encoder;
#[cfg(test)]
mod header_tests;
mod packets;
mod piece;
mod preamble;
mod registers;
pub mod ring_frame;
mod scratch;

pub use encoder::{DispatchState, Encoder, Program, SmallTransfer};
pub use packets::Condition;
pub use piece::Piece;
pub use scratch::{ScratchLayout, descriptor_for_firmware};
