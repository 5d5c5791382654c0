//! The instructions inside functions. Each file has the methods of `Body` for one chapter of the
//! specification, and `dispatch` says which takes which opcode.
//!
//! A method checks its operands, and gives the value that they make. That is then compared with the
//! type that the instruction states.

mod arithmetic;
mod atomics;
mod bits;
mod calls;
mod composites;
mod control;
mod conversions;
mod dispatch;
mod groups;
mod images;
mod memory;
mod opencl_std;
mod pipes;
mod sub_groups;
mod work_items;

pub use control::write_function;
