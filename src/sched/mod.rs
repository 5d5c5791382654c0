//! Runs a queue's commands. Nothing here knows of contexts, kernels or buffers, only of ops.
//!
//! A [`Worker`] takes commands and finds a thread to run them. That thread calls `runner`, which
//! asks the `scheduler` what to do next and does it. The scheduler is a state machine that makes no
//! system call and reads no clock. All that touches memory or the GPU is in its `executor`, which
//! uses `lowering` to turn an op into steps, and `batch` to turn steps into packets.
//! docs/developing/scheduling.md has the states and the order of locks.

mod batch;
mod call_observer;
mod callback_thread;
mod command;
mod command_memory;
mod encoding;
mod event;
mod executor;
mod forecast;
mod group;
mod hazards;
mod host_writes;
mod job;
mod lowering;
mod marks;
mod migration;
mod mover;
mod observer;
mod piece;
mod placing;
mod printf;
mod profiler;
mod reservation;
mod resources;
mod routing;
mod runner;
mod scheduler;
mod staging;
mod step;
mod timeline;
mod timeslice;
mod worker;

pub use call_observer::{Awaited, CallObserver, Order};
pub use command::Command;
pub use event::Event;
pub use forecast::is_brief;
pub use group::{DeviceGroup, ErrorCallback, GroupMember};
pub use job::{Annotation, Claim, Job, Launch, Preparation, name_kernels};
pub use migration::{Claimant, Migrator};
pub use observer::{
    BatchOutcome, ExecInfo, FreedOperand, Interests, Launches, LossReport, Observer, PoolMark,
    SubmittedBatch,
};
pub use reservation::Reservations;
pub use routing::LARGEST_UNPINNED;
pub use timeline::TimelineId;
pub use worker::Worker;
pub use worker::weak::WeakWorker;
