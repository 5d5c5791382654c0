//! Encodes work for the GPU's command processor.
//!
//! Everything here is a pure function from a description of work to words of a command buffer.
//! Nothing makes a system call or touches the GPU's memory. Every supported GPU's compute queues
//! take PM4. Under KFD, a GPU with several dies gets AQL instead.

pub mod aql;
mod encoder;
mod grid;
pub mod image;
mod interrupt;
pub mod pm4;
mod slice;

pub use encoder::{Encoder, Piece};
pub use grid::Grid;
pub use interrupt::Interrupt;
pub use slice::Slice;
