//! Encodes work for the GPU's command processor. Pure: nothing here does I/O.

mod dispatch;
mod grid;
#[cfg(test)]
mod header_tests;
mod part;
mod pm4;
mod preamble;
mod registers;
mod scratch;

pub use dispatch::{Dispatch, Encoder, Program};
pub use grid::Grid;
pub use part::Part;
pub use scratch::ScratchLayout;
