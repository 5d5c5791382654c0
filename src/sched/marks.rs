//! What a batch's marks tell. A mark is a timestamp that the command processor stores when it comes
//! to a slice. The first slice of a batch has one, and so has each that follows a gate.

use std::time::Duration;

use super::command_memory::{Slot, Timestamp};
use super::forecast::LaunchKey;

#[derive(Default)]
pub struct Marks {
    /// In order.
    marks: Vec<Mark>,
    trials: Vec<Trial>,
}

pub struct Mark {
    pub slice: usize,
    /// All earlier work has ended by then.
    pub follows_barrier: bool,
}

/// A launch whose time is to be learnt.
struct Trial {
    key: LaunchKey,
    first_slice: usize,
    /// `None` if the batch has only a part of the launch.
    end_slice: Option<usize>,
}

impl Marks {
    pub fn clear(&mut self) {
        self.marks.clear();
        self.trials.clear();
    }

    pub fn add(&mut self, slice: usize, follows_barrier: bool) {
        self.marks.push(Mark {
            slice,
            follows_barrier,
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mark> {
        self.marks.iter()
    }

    /// Its first slice has a mark.
    pub fn add_trial(&mut self, key: LaunchKey, first_slice: usize, end_slice: Option<usize>) {
        self.trials.push(Trial {
            key,
            first_slice,
            end_slice,
        });
    }

    /// A slice with no mark shares the fate of the one before.
    pub fn has_started(&self, slot: &Slot, slice: usize) -> bool {
        let last = &self.marks[self.marks.partition_point(|it| it.slice <= slice) - 1];
        slot.timestamp(last.slice, Timestamp::Start).is_some()
    }

    /// The longest that each trial can have taken, in a batch that ran `started` of its slices and
    /// took at most `whole`.
    pub fn trial_times<'a>(
        &'a self,
        slot: &'a Slot,
        counter_khz: u32,
        started: usize,
        whole: Duration,
    ) -> impl Iterator<Item = (LaunchKey, Duration)> + 'a {
        let mut barriers = self.marks.iter().filter(|it| it.follows_barrier).peekable();
        self.trials.iter().map(move |trial| {
            let Some(end) = trial.end_slice.filter(|&end| end <= started) else {
                return (trial.key, Duration::MAX);
            };
            while barriers.next_if(|it| it.slice < end).is_some() {}
            let ticks_at = |slice| slot.timestamp(slice, Timestamp::Start);
            let after = barriers.peek().and_then(|it| ticks_at(it.slice));
            let ticks = after.and_then(|it| it.checked_sub(ticks_at(trial.first_slice)?));
            let micros = ticks.and_then(|it| (it * 1000).checked_div(counter_khz.into()));
            (
                trial.key,
                micros.map_or(whole, |it| Duration::from_micros(it + 1)),
            )
        })
    }
}
