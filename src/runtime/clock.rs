//! The one time base of profiling and of the host and device timers.

use nix::time::{ClockId, clock_gettime};

/// Nanoseconds on the host's monotonic clock.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    std::time::Duration::from(time).as_nanos() as u64
}

/// The GPU's counter and the host's clock, read at the same moment.
pub struct Calibration {
    pub ticks: u64,
    pub time: u64,
    pub counter_khz: u32,
}

impl Calibration {
    /// When the counter showed an earlier value.
    pub fn time_of(&self, ticks: u64) -> u64 {
        let elapsed = u128::from(self.ticks.saturating_sub(ticks)) * 1_000_000;
        self.time
            .saturating_sub((elapsed / u128::from(self.counter_khz.max(1))) as u64)
    }
}
