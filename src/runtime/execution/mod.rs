//! How a queue's commands get done. A [`Lane`] holds them in order, and finds a thread to run its
//! engine; the engine packs launches into batches, and keeps two of those on the GPU.

mod batch;
mod command_memory;
mod conflicts;
mod engine;
mod flight;
mod lane;
mod pace;
mod step;

pub use command_memory::CommandMemory;
pub use lane::Lane;
pub use step::Command;
