//! Modelled time. Every quantity has a low and a high end, and the two never mix.

use std::iter::Sum;
use std::ops::{Add, Div, Mul, Sub};

/// A value at the end that gives the lowest times, and at the end that gives the highest.
/// Times are in nanoseconds, and rates in bytes a nanosecond.
#[derive(Clone, Copy, Default)]
pub struct Ends(pub [f64; 2]);

impl Ends {
    fn with(self, other: impl Into<Self>, combine: fn(f64, f64) -> f64) -> Self {
        let other = other.into();
        Self([0, 1].map(|end| combine(self.0[end], other.0[end])))
    }

    pub fn max(self, other: Self) -> Self {
        self.with(other, f64::max)
    }
}

impl From<f64> for Ends {
    fn from(value: f64) -> Self {
        Self([value; 2])
    }
}

impl From<u64> for Ends {
    fn from(count: u64) -> Self {
        Self([count as f64; 2])
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Ends>> $name<T> for Ends {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(other, f64::$method)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Sum for Ends {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// What time on the critical path is spent on.
#[derive(Clone, Copy)]
pub enum Part {
    /// Linux's work for the driver's calls, and the CPU's writes to VRAM.
    Kernel,
    /// Doorbells, interrupts and wake-ups.
    RoundTrips,
    /// Packets, and the accesses that they wait for.
    Packets,
    /// Drains and cache operations.
    Barriers,
    /// Copies, and what memory adds to the time of shaders.
    Memory,
    /// What the shaders' instructions would take with a memory that costs nothing.
    Shaders,
}

pub const PART_NAMES: [&str; 6] = [
    "kernel",
    "round_trips",
    "packets",
    "barriers",
    "memory",
    "shaders",
];

/// A moment, kept as the parts of the longest path that leads to it.
#[derive(Clone, Copy, Default)]
pub struct Time(pub [[f64; PART_NAMES.len()]; 2]);

impl Time {
    pub fn total(&self) -> Ends {
        Ends(self.0.map(|parts| parts.iter().sum()))
    }

    #[must_use]
    pub fn plus(mut self, part: Part, length: Ends) -> Self {
        self.spend(part, length);
        self
    }

    pub fn spend(&mut self, part: Part, length: Ends) {
        for (parts, length) in self.0.iter_mut().zip(length.0) {
            parts[part as usize] += length;
        }
    }

    /// Moves on to `other` at each end where that is later.
    pub fn wait_for(&mut self, other: Self) {
        let (own, theirs) = (self.total().0, other.total().0);
        for end in (0..2).filter(|&end| theirs[end] > own[end]) {
            self.0[end] = other.0[end];
        }
    }
}
