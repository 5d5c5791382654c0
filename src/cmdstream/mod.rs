//! Encodes work for the GPU's command processor. Pure: nothing here does I/O.

mod dispatch;
mod grid;
mod pm4;
mod registers;
mod scratch;

pub use dispatch::{Dispatch, Encoder, Program};
pub use grid::Grid;
pub use scratch::ScratchLayout;
