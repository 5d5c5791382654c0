//! How much work a batch may hold, by how the last ones fared.
//!
//! Only a thread of the host cuts a batch short, and a process can be stopped at any time: by
//! Ctrl-Z, or at a breakpoint. So once work has proved slow, a batch holds no more of it than the
//! GPU can finish unwatched. A clock would not tell slow work from a GPU that others keep busy.

use super::batch::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    pub launches: usize,
    /// Of a launch that an earlier batch began.
    pub parts: usize,
}

impl Pace {
    pub const UNLIMITED: Self = Self {
        launches: usize::MAX,
        parts: usize::MAX,
    };

    /// A batch of these dispatches has ended, and the GPU came to so many of them.
    pub fn learn(&mut self, dispatches: &[Position], started: usize) {
        let mut launches = dispatches[..started].chunk_by(|one, next| one.step == next.step);
        let Some(parts) = launches.next_back().map(<[_]>::len) else {
            return;
        };
        let launches = launches.count() + 1;
        *self = match started < dispatches.len() {
            true => Self { launches, parts },
            // A batch's parts double in size, so one more is about twice the work.
            false => Self {
                launches: self.launches.max(2 * launches),
                parts: self.parts.max(parts + 1),
            },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(mut pace: Pace, steps: &[u64], started: usize) -> Pace {
        pace.learn(
            &Vec::from_iter(steps.iter().map(|&step| Position::before(step))),
            started,
        );
        pace
    }

    fn pace(launches: usize, parts: usize) -> Pace {
        Pace { launches, parts }
    }

    #[test]
    fn a_cut_sets_the_limits_to_what_had_started() {
        assert_eq!(after(Pace::UNLIMITED, &[4, 5, 5, 5, 5, 6], 4), pace(2, 3));
        assert_eq!(after(pace(8, 8), &[4, 5], 1), pace(1, 1));
    }

    #[test]
    fn a_whole_batch_raises_the_limits_only_as_far_as_it_vouches_for() {
        assert_eq!(after(pace(2, 2), &[4, 5, 5], 3), pace(4, 3));
        assert_eq!(after(pace(8, 8), &[4], 1), pace(8, 8));
        assert_eq!(after(Pace::UNLIMITED, &[4, 5], 2), Pace::UNLIMITED);
    }

    #[test]
    fn a_batch_that_was_skipped_whole_tells_nothing() {
        assert_eq!(after(pace(2, 3), &[4, 5], 0), pace(2, 3));
    }
}
