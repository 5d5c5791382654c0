//! The results of one run or of several shards, compared with the expectations.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::expectations::Expectations;
use super::journal::{Plan, State};
use super::outcome::{History, Outcome};
use super::selection::{self, Shard};
use super::{UNEXPECTED, UNFINISHED};

pub struct Report {
    /// What was tested, under the headings that every form of the report uses.
    pub facts: Vec<(&'static str, String)>,
    /// Sorted by suite and name.
    pub rows: Vec<Row>,
    pub lacks_shards: bool,
    shards: Vec<Shard>,
}

pub struct Row {
    pub test: String,
    pub history: History,
    /// What the paths in the history are relative to.
    pub directory: PathBuf,
    /// What was expected, if it did not happen.
    pub missed: Option<String>,
}

impl Report {
    pub fn of(directories: &[PathBuf], expectations: &Expectations) -> Result<Self, String> {
        let states = directories.iter().map(|directory| State::read(directory));
        let states = states.collect::<Result<Vec<_>, _>>()?;
        let mut rows = Vec::new();
        for (state, directory) in states.iter().zip(directories) {
            if let Some(conflict) = state.plan.conflict_with(&states[0].plan) {
                return Err(format!(
                    "{} holds a run with {conflict}",
                    directory.display()
                ));
            }
            rows.extend(state.histories.iter().map(|(test, history)| Row {
                test: test.clone(),
                history: history.clone(),
                directory: directory.clone(),
                missed: expectations.missed(test, history.outcome()),
            }));
        }
        rows.sort_by(|a, b| selection::split(&a.test).cmp(&selection::split(&b.test)));
        if let Some([a, b]) = rows.array_windows().find(|[a, b]| a.test == b.test) {
            let (first, second) = (a.directory.display(), b.directory.display());
            return Err(format!("{} is in both {first} and {second}", a.test));
        }
        let kernels: BTreeSet<_> = states
            .iter()
            .flat_map(|state| state.kernels.clone())
            .collect();
        let shards: Vec<_> = states.iter().filter_map(|state| state.plan.shard).collect();
        Ok(Self {
            facts: facts(
                &states[0].plan,
                Vec::from_iter(kernels).join(", then "),
                &shards,
            ),
            lacks_shards: false,
            shards,
            rows,
        })
    }

    /// A merge must not pass for lack of the jobs that went wrong. It may hold several selections,
    /// each with shards of its own.
    pub fn needing_every_shard(mut self) -> Self {
        self.lacks_shards = self.shards.iter().any(|shard| {
            let copies = self.shards.iter().filter(|&other| other == shard).count();
            let siblings = self
                .shards
                .iter()
                .filter(|other| other.count == shard.count);
            siblings.count() != copies.saturating_mul(shard.count)
        });
        self
    }

    pub fn suites(&self) -> impl Iterator<Item = (&str, &[Row])> {
        let suites = self.rows.chunk_by(|a, b| a.suite() == b.suite());
        suites.map(|rows| (rows[0].suite(), rows))
    }

    pub fn is_unfinished(&self) -> bool {
        self.lacks_shards || count(&self.rows, Outcome::NotRun) > 0
    }

    pub fn status(&self) -> u8 {
        if self.is_unfinished() {
            UNFINISHED
        } else if self.rows.iter().any(|row| row.missed.is_some()) {
            UNEXPECTED
        } else {
            0
        }
    }
}

impl Row {
    fn suite(&self) -> &str {
        selection::split(&self.test).0
    }

    /// The log and the trace of each attempt.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let attempts = self.history.attempts.iter();
        let files = attempts.flat_map(|attempt| [Some(&attempt.log), attempt.trace.as_ref()]);
        files.flatten().map(|file| self.directory.join(file))
    }
}

pub fn count(rows: &[Row], outcome: Outcome) -> usize {
    rows.iter()
        .filter(|row| row.history.outcome() == outcome)
        .count()
}

fn facts(plan: &Plan, kernel: String, shards: &[Shard]) -> Vec<(&'static str, String)> {
    let (simulated, kernel) = match &plan.machine.simulated {
        Some(spec) if spec.ends_with(crate::machine::IN_GUEST) => (format!("yes ({spec})"), kernel),
        Some(spec) => (
            format!("yes ({spec})"),
            format!("{kernel}, with a simulated amdgpu"),
        ),
        None => ("no".into(), kernel),
    };
    let shards: Vec<_> = shards.iter().map(Shard::to_string).collect();
    let list = plan.list.as_ref().map(|list| list.name.clone());
    let facts = [
        ("GPU", plan.machine.gpu.clone()),
        ("Simulated", simulated),
        ("Kernel", kernel),
        ("Driver", format!("rescl {}", plan.machine.driver)),
        ("List", list.unwrap_or_default()),
        ("Arguments", plan.arguments.join(" ")),
        ("Environment", plan.environment.join(" ")),
        ("Shards", shards.join(" ")),
    ];
    facts
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .collect()
}
