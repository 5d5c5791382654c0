//! What each operation means, written once for all generations.
//!
//! Operations go by their RDNA3 mnemonics. A generation's opcode table refers to them by name.

mod float;
mod integer;
pub mod kernel;
pub mod lanes;
pub mod memory;
pub mod scalar;

use lanes::VectorOp;
use scalar::ScalarOp;
use std::collections::HashMap;
use std::sync::LazyLock;

/// How an operand's bits are taken: its size, and what constants and modifiers do to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    B16,
    B32,
    B64,
    /// Unlike `B64`, it sign-extends a literal.
    I64,
    F16,
    F32,
    F64,
    /// Two f16 values that one operation takes together.
    PairF16,
    PairBf16,
}

impl Type {
    #[inline(always)]
    pub const fn is_wide(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }

    #[inline(always)]
    pub fn is_half(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }

    #[inline(always)]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn registers(self) -> u32 {
        1 + u32::from(self.is_wide())
    }
}

type Set<Op> = HashMap<String, Op>;

pub fn vector(name: &str) -> Option<&'static VectorOp> {
    static OPS: LazyLock<Set<VectorOp>> = LazyLock::new(|| {
        let mut set = Set::new();
        integer::define(&mut set);
        float::define(&mut set);
        set
    });
    OPS.get(name)
}

pub fn scalar(name: &str) -> Option<&'static ScalarOp> {
    static OPS: LazyLock<Set<ScalarOp>> = LazyLock::new(scalar::define);
    OPS.get(name)
}
