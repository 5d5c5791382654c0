//! When the host rang a user queue's doorbell, in modelled time. The queue's thread may come to the
//! work much later, so the doorbell is looked at whenever the host's time is about to move.

use std::collections::VecDeque;

use super::{Model, Time};

/// The values that the doorbell has had, which only grow, each with its time.
#[derive(Default)]
pub struct Doorbells(VecDeque<(u64, Time)>);

impl Doorbells {
    /// Tells whether `value` is news.
    pub fn note(&mut self, model: &Model, value: u64) -> bool {
        let is_new = self.0.back().is_none_or(|(last, _)| *last < value);
        if is_new {
            self.0.push_back((value, model.submit()));
        }
        is_new
    }

    /// When the doorbell reached `value`. If it has not, it is about to.
    pub fn reached(&mut self, model: &Model, value: u64) -> Time {
        self.note(model, value);
        while self.0[0].0 < value {
            self.0.pop_front();
        }
        self.0[0].1
    }
}
