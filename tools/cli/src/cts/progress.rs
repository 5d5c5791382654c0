//! How far a run has come, and how long the rest may take.

use std::collections::BTreeMap;

use super::outcome::History;
use super::selection;

#[derive(Clone, Copy, Default)]
struct Tally {
    done: u32,
    left: u32,
    seconds: f64,
}

impl Tally {
    fn mean(self) -> Option<f64> {
        (self.done > 0).then(|| self.seconds / f64::from(self.done))
    }
}

/// Such as `[12/340, about 25 min left]`. Suites differ a thousandfold in the length of their tests,
/// so each is reckoned by its own mean once it has one.
pub fn describe(histories: &BTreeMap<String, History>) -> String {
    let (mut all, mut suites) = (Tally::default(), BTreeMap::new());
    for (test, history) in histories {
        for tally in [
            &mut all,
            suites.entry(selection::split(test).0).or_default(),
        ] {
            tally.done += u32::from(!history.attempts.is_empty());
            tally.left += u32::from(history.attempts.is_empty());
            tally.seconds += history.seconds();
        }
    }
    let estimate = all.mean().map_or(String::new(), |mean| {
        let left = |suite: &Tally| f64::from(suite.left) * suite.mean().unwrap_or(mean);
        format!(", about {} left", duration(suites.values().map(left).sum()))
    });
    format!("[{}/{}{estimate}]", all.done, histories.len())
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::super::outcome::{Attempt, Outcome};
    use super::*;

    #[test]
    fn a_suite_is_reckoned_by_its_own_mean_or_else_by_that_of_all() {
        let attempt = |seconds| Attempt {
            outcome: Outcome::Passed,
            reason: String::new(),
            seconds,
            log: String::new(),
            trace: None,
            dangerous: false,
        };
        let tests = [
            ("a/1", Some(20.0)),
            ("b/1", Some(580.0)),
            ("b/2", None),
            ("c/1", None),
        ];
        let histories = tests.map(|(test, seconds)| {
            let attempts = seconds.map(attempt).into_iter().collect();
            (
                test.to_owned(),
                History {
                    attempts,
                    ..History::default()
                },
            )
        });
        assert_eq!(describe(&histories.into()), "[2/4, about 15 min left]");
    }
}
