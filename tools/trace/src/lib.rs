//! What the driver and the `rescl` command share of the residency debugger: the trace format,
//! host call stacks, findings, and the search for the pointers that lead to an allocation.
//!
//! The driver runs this inside other people's processes, also after `fork` and in exit handlers,
//! so nothing here keeps thread-local state or a buffer that would need flushing.

pub mod finding;
mod format;
mod per_process;
pub mod pointers;
pub mod record;
mod recorder;
pub mod stack;
pub mod text;

pub use finding::{Finding, Sink};
pub use format::{Entry, HEADER, ReadError, Reader, VERSION};
pub use per_process::PerProcess;
pub use record::Record;
pub use recorder::Recorder;
pub use stack::Stack;

/// The exit status of a checked program that succeeded, but had findings.
pub const FINDINGS_STATUS: u8 = 66;
