//! Tells a host thread that polls from one that sleeps, since only the second needs an interrupt.
//!
//! A driver polls for a limited time, and the simulator is too slow to end its work within that.
//! So a thread that spins on the monotonic clock has that clock stopped until there is news.

use std::cell::Cell;
use std::time::Duration;

/// A spin is this many readings into one variable, each this soon after the last.
const READINGS: u32 = 32;
const GAP: Duration = Duration::from_nanos(500);
/// A thread that has just been woken is slower.
const GAP_AFTER_SLEEP: Duration = Duration::from_micros(5);

#[derive(Clone, Copy, Default)]
struct Spin {
    variable: usize,
    last: Duration,
    readings: u32,
    stopped_at: Option<Duration>,
}

thread_local! {
    static SPIN: Cell<Option<Spin>> = const { Cell::new(None) };
}

/// The time to show a thread that reads `now` into `variable`. `listen` sleeps until there is news
/// and gives the time then, or `None` if none is coming.
pub fn reading(
    variable: usize,
    now: Duration,
    listen: impl FnOnce() -> Option<Duration>,
) -> Duration {
    let goes_on = |spin: &Spin| {
        let gap = spin.stopped_at.map_or(GAP, |_| GAP_AFTER_SLEEP);
        spin.variable == variable && now <= spin.last + gap
    };
    let mut spin = SPIN.take().filter(goes_on).unwrap_or_default();
    (spin.variable, spin.last, spin.readings) = (variable, now, spin.readings + 1);
    if spin.readings >= READINGS {
        let Some(woken) = listen() else { return now };
        (spin.last, spin.stopped_at) = (woken, spin.stopped_at.or(Some(now)));
    }
    SPIN.set(Some(spin));
    spin.stopped_at.unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_spin_has_its_clock_stopped() {
        let at = Duration::from_nanos;
        for index in 0..100 {
            let now = at(1000 * index);
            assert_eq!(reading(8, now, || panic!("readings 1 µs apart")), now);
        }
        let news = || Some(at(900_000));
        let shown: Vec<_> = (0..u64::from(READINGS))
            .map(|index| reading(8, at(200_000 + index), news))
            .collect();
        assert_eq!(shown.last(), Some(&at(200_031)));
        assert_eq!(reading(8, at(900_100), news), at(200_031));
        assert_eq!(reading(8, at(900_200), || None), at(900_200));
    }
}
