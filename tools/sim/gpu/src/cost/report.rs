//! The model's counts, and what it tells: an object in the file of counts, and a line for people.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use smallvec::SmallVec;

use super::Model;
use super::time::PART_NAMES;

/// By their keys in the report, from the outermost in.
#[derive(Default)]
pub struct Counts(BTreeMap<SmallVec<[&'static str; 3]>, u64>);

impl Counts {
    pub fn add(&mut self, name: &[&'static str], amount: u64) {
        if amount != 0 {
            *self.0.entry(name.into()).or_default() += amount;
        }
    }
}

impl Model {
    pub fn to_json(&self) -> Value {
        let mut report = json!({"guesses": self.gate.guesses.load(Ordering::Relaxed)});
        for (end, parts) in ["low_ns", "high_ns"].into_iter().zip(self.now().0) {
            let parts = parts.map(|part| part.round() as u64);
            report[end]["total"] = parts.iter().sum::<u64>().into();
            for (name, part) in PART_NAMES.into_iter().zip(parts) {
                report[end][name] = part.into();
            }
        }
        for (name, count) in &crate::lock(&self.counts).0 {
            *name.iter().fold(&mut report, |at, key| &mut at[key]) = (*count).into();
        }
        report
    }

    pub fn summary(&self) -> String {
        let now = self.now();
        let range = |[low, high]: [f64; 2]| format!("{:.1} to {:.1} µs", low / 1e3, high / 1e3);
        let parts = PART_NAMES.iter().enumerate().map(|(index, name)| {
            let length = range(now.0.map(|parts| parts[index]));
            format!("\n  {:<12} {length}", name.replace('_', " "))
        });
        let total = range(now.total().0);
        format!("modelled time, not a measurement: {total}") + &parts.collect::<String>()
    }
}
