//! Command buffers: commands that are recorded once, and replayed as often as the application likes.
//!
//! `command` has one recorded command. `plan` groups those into the parts of a replay, each of which
//! is one command for the queue. docs/developing/command-buffers.md has the design.

mod buffer;
mod command;
mod plan;

pub use buffer::{Recording, Update};
pub use command::{Content, RecordedLaunch};
