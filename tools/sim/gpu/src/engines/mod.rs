//! The GPU's engines, which run what the kernel or a user queue hands them: the command processor
//! with its two kinds of packets, PM4 and AQL, and the copy engine.

pub mod aql;
pub mod pm4;
pub mod ring;
pub mod sdma;
