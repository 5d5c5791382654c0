//! Keeps each submission on the render node short, where Linux ends a job that runs for too long.
//!
//! A batch has gates: words in memory that the command processor tests before it goes on. If a
//! batch runs long, the host closes them, the GPU skips the rest of it, and the scheduler submits
//! that rest again. A large grid is dispatched in slices, so that there are gates within it too.
//! Launches that `forecast` knows to be short run whole, and many share one gate.
//!
//! A process can be stopped at any time, by Ctrl-Z or at a breakpoint, and then nobody closes a
//! gate. So once work has proved slow, a batch holds no more of it than the GPU can finish
//! unwatched. These limits count dispatches, because a clock would not tell slow work from a GPU
//! that other programs keep busy.

use std::time::Duration;

use super::step::Position;

/// How often a batch that has work ahead of it is looked at.
pub const WATCH_PERIOD: Duration = Duration::from_millis(25);
/// The longest that the launches between two gates may take, by their forecasts. It is an eighth of
/// Linux's shortest time-out.
pub const LONGEST_UNWATCHED: Duration = Duration::from_millis(250);
/// The most slices of one dispatch in a batch.
pub const MOST_SLICES: usize = 256;
/// A grid's slices double in size until there would be this many of them.
const EVEN_SLICES: u64 = 32;
/// But slices of fewer work-groups than this for each compute unit would keep the GPU waiting.
const GROUPS_PER_UNIT: u64 = 16;

/// The host closes them in this order, so that a dispatch that has begun gets time to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    NextDispatch,
    NextSlice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct BatchLimits {
    dispatches: usize,
    /// Of a dispatch that an earlier batch began.
    slices: usize,
}

/// A queue that has none of these has no gates, and each of its batches runs whole.
#[derive(Debug)]
pub struct TimeSlicer {
    limits: BatchLimits,
    /// How often the oldest batch in flight has been looked at, and the last gate closed for it.
    looks: u32,
    closed: Option<Gate>,
}

/// How one dispatch is kept from running into the time-out.
#[derive(Clone, Copy)]
pub struct Protection<'a> {
    /// There is a gate before it, which holds for all that follows up to the next.
    pub is_gated: bool,
    /// Present if its grid is to be sliced.
    pub slicer: Option<&'a TimeSlicer>,
}

impl<'a> Protection<'a> {
    /// For a dispatch with this forecast. `unwatched` is how long the work since the last gate may
    /// take, and then counts this dispatch too.
    pub fn of(
        slicer: Option<&'a TimeSlicer>,
        forecast: Option<Duration>,
        unwatched: &mut Duration,
    ) -> Self {
        let is_gated = slicer.is_some()
            && unwatched.saturating_add(forecast.unwrap_or_default()) > LONGEST_UNWATCHED;
        if is_gated {
            *unwatched = Duration::ZERO;
        }
        *unwatched = unwatched.saturating_add(forecast.unwrap_or(Duration::MAX));
        let slicer = slicer.filter(|_| forecast.is_none());
        Self { is_gated, slicer }
    }
}

/// What to do about the oldest batch.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub close: Option<Gate>,
    /// `None` if it need not be looked at again.
    pub look_again_in: Option<Duration>,
}

impl TimeSlicer {
    pub fn new() -> Self {
        let (dispatches, slices) = (usize::MAX, usize::MAX);
        Self {
            limits: BatchLimits { dispatches, slices },
            looks: 0,
            closed: None,
        }
    }

    pub fn most_dispatches(&self) -> usize {
        self.limits.dispatches
    }

    /// The most work-groups in each slice that one batch may have of a grid.
    ///
    /// The first slice has a group for each compute unit, since fewer would end no sooner. Each is
    /// at most as large as all before it together, so a job that is preempted has run for about
    /// twice as long as it took the host to do so.
    pub fn slice_sizes(&self, groups: u64, compute_units: u32, from: Position) -> SliceSizes {
        let smallest = u64::from(compute_units);
        SliceSizes {
            smallest,
            largest: (groups / EVEN_SLICES).max(smallest * GROUPS_PER_UNIT),
            most_slices: match from.is_within_a_dispatch() {
                true => MOST_SLICES.min(self.limits.slices),
                false => MOST_SLICES,
            },
        }
    }

    /// The oldest batch has this many slices, and has been waited for this long.
    pub fn watch(
        &mut self,
        waited: Duration,
        slices: usize,
        has_started: impl Fn(usize) -> bool,
    ) -> Verdict {
        if slices == 1 || self.closed == Some(Gate::NextSlice) || has_started(slices - 1) {
            return Verdict::default();
        }
        let mut verdict = Verdict {
            close: None,
            look_again_in: Some((WATCH_PERIOD * (self.looks + 1)).saturating_sub(waited)),
        };
        if verdict.look_again_in == Some(Duration::ZERO) {
            self.looks = waited.div_duration_f64(WATCH_PERIOD) as u32;
            verdict.look_again_in = Some(WATCH_PERIOD);
            // A batch that is still waiting for the GPU has used none of its time.
            if has_started(0) {
                self.closed = Some(self.closed.map_or(Gate::NextDispatch, |_| Gate::NextSlice));
                verdict.close = self.closed;
            }
        }
        verdict
    }

    /// The oldest batch has ended. It had these slices, and the GPU came to so many of them.
    pub fn learn(&mut self, slices: &[Position], started: usize) {
        (self.looks, self.closed) = (0, None);
        let mut dispatches = slices[..started]
            .chunk_by(|one, next| (one.step, one.member) == (next.step, next.member));
        let Some(last) = dispatches.next_back() else {
            return;
        };
        let ran = BatchLimits {
            slices: last.len(),
            dispatches: dispatches.count() + 1,
        };
        self.limits = match started < slices.len() {
            true => ran,
            // A batch's slices double in size, so one more is about twice the work.
            false => BatchLimits {
                dispatches: self.limits.dispatches.max(2 * ran.dispatches),
                slices: self.limits.slices.max(ran.slices + 1),
            },
        };
    }
}

#[derive(Clone, Copy)]
pub struct SliceSizes {
    smallest: u64,
    largest: u64,
    pub most_slices: usize,
}

impl SliceSizes {
    /// For a grid that needs no slices. There can still be several tiles.
    pub const WHOLE: Self = Self {
        smallest: u64::MAX,
        largest: u64::MAX,
        most_slices: MOST_SLICES,
    };

    pub fn starting_with(self, groups: u32) -> Self {
        let smallest = self.largest.min(groups.into());
        Self { smallest, ..self }
    }

    /// The size of the next slice, after this many groups of the grid in the same batch.
    pub fn after(self, groups: u64) -> u64 {
        groups.clamp(self.smallest, self.largest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: [usize; 2] = [usize::MAX; 2];

    fn limits_after([dispatches, slices]: [usize; 2], steps: &[u64], started: usize) -> [usize; 2] {
        let mut slicer = TimeSlicer::new();
        slicer.limits = BatchLimits { dispatches, slices };
        let positions = Vec::from_iter(steps.iter().copied().map(Position::before));
        slicer.learn(&positions, started);
        [slicer.limits.dispatches, slicer.limits.slices]
    }

    #[test]
    fn a_preemption_sets_the_limits_to_what_had_started() {
        assert_eq!(limits_after(UNLIMITED, &[4, 5, 5, 5, 5, 6], 4), [2, 3]);
        assert_eq!(limits_after([8, 8], &[4, 5], 1), [1, 1]);
    }

    #[test]
    fn a_whole_batch_raises_the_limits_only_as_far_as_it_vouches_for() {
        assert_eq!(limits_after([2, 2], &[4, 5, 5], 3), [4, 3]);
        assert_eq!(limits_after([8, 8], &[4], 1), [8, 8]);
        assert_eq!(limits_after(UNLIMITED, &[4, 5], 2), UNLIMITED);
    }

    #[test]
    fn a_batch_that_was_skipped_whole_tells_nothing() {
        assert_eq!(limits_after([2, 3], &[4, 5], 0), [2, 3]);
    }

    #[test]
    fn the_gates_close_one_period_apart_once_the_batch_has_started() {
        let mut slicer = TimeSlicer::new();
        let mut look = |milliseconds, started: usize| {
            let waited = Duration::from_millis(milliseconds);
            let verdict = slicer.watch(waited, 3, |slice| slice < started);
            (
                verdict.close,
                verdict.look_again_in.map(|it| it.as_millis()),
            )
        };
        assert_eq!(look(10, 1), (None, Some(15)));
        assert_eq!(look(25, 0), (None, Some(25)));
        assert_eq!(look(50, 1), (Some(Gate::NextDispatch), Some(25)));
        assert_eq!(look(60, 2), (None, Some(15)));
        assert_eq!(look(75, 2), (Some(Gate::NextSlice), Some(25)));
        assert_eq!(look(100, 2), (None, None));
    }

    #[test]
    fn a_batch_in_its_last_slice_is_left_alone() {
        let verdict = TimeSlicer::new().watch(Duration::from_secs(9), 3, |_| true);
        assert_eq!(verdict, Verdict::default());
    }
}
