//! What a function does, in terms of its parameters.
//!
//! A pointer's *origins* are the pointers that it may have been derived from. A value's *inputs* are
//! all that can change it, also by way of a branch.

use super::sources::Sources;
use super::work::Work;

#[derive(Clone, Copy)]
pub struct Summary {
    /// All that it has.
    pub parameters: Sources,
    /// The origins of the pointers through which it may use global memory.
    pub reads: Sources,
    pub writes: Sources,
    /// It has a read that is meant to see what the host writes meanwhile.
    pub listens: bool,
    pub time: Time,
    pub result_origins: Sources,
    pub result_inputs: Sources,
}

#[derive(Clone, Copy)]
pub enum Time {
    /// A wave may take both sides of every branch, so this is the sum over all blocks.
    Bounded(Work),
    /// The inputs of whether each loop is entered, and of how often it turns.
    Follows(Sources),
}
