//! The way from a GPU address to a byte: the hubs with their TLBs, the page tables, and the memory itself.

mod gate;
mod hub;
mod page_tables;
mod physical;

pub use gate::Gate;
pub use hub::{Hub, VMIDS};
pub use page_tables::{Refusal, Translation};
pub use physical::{Physical, Place};

pub const PAGE_SHIFT: u32 = 12;
