//! Counts what a process holds, to find leaks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use crate::trial::journal_path;

/// What is counted, and the journal's events that make one and end one.
const PAIRS: [(&str, &str, &str); 3] = [
    ("device files", "open", "release"),
    ("BOs", "create", "close"),
    ("GPU mappings", "map", "unmap"),
];
const PATIENCE: Duration = Duration::from_secs(15);

pub type Holdings = BTreeMap<&'static str, i64>;

/// Follows this process's journal.
pub struct Census {
    journal: BufReader<File>,
    /// The simulator may be half-way through it.
    line: String,
    events: BTreeMap<String, i64>,
}

impl Census {
    pub fn new() -> Self {
        let journal = File::options().read(true).append(true).create(true).open(journal_path());
        Self {
            journal: BufReader::new(journal.unwrap()),
            line: String::new(),
            events: BTreeMap::new(),
        }
    }

    pub fn events(&mut self, kind: &str) -> i64 {
        while self.journal.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let kind = self.line.split('"').nth(3).expect("a line begins with its event");
            *self.events.entry(kind.to_owned()).or_default() += 1;
            self.line.clear();
        }
        self.events.get(kind).copied().unwrap_or(0)
    }

    pub fn take(&mut self) -> Holdings {
        let mut holdings = of_the_host();
        for (name, made, ended) in PAIRS {
            holdings.insert(name, self.events(made) - self.events(ended));
        }
        holdings
    }

    /// What is held once the driver's threads have had time to let go.
    pub fn at_rest(&mut self) -> Holdings {
        let mut before = self.take();
        loop {
            std::thread::sleep(Duration::from_millis(200));
            match self.take() {
                now if now == before => return now,
                now => before = now,
            }
        }
    }

    #[track_caller]
    pub fn await_return_to(&mut self, baseline: &Holdings) {
        let start = Instant::now();
        loop {
            let now = self.take();
            if now.iter().all(|(name, count)| *count <= baseline[name]) {
                return;
            }
            assert!(start.elapsed() < PATIENCE, "a leak:\nbefore {baseline:?}\n   now {now:?}");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// What needs no journal.
pub fn of_the_host() -> Holdings {
    let entries = |directory| fs::read_dir(directory).unwrap().count() as i64;
    let threads = entries("/proc/self/task");
    // glibc unmaps the stacks of detached threads that have ended only when another is given back.
    std::thread::spawn(|| ()).join().unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let ranges =
        maps.lines().filter(|line| !line.ends_with("[heap]") && !line.ends_with("[stack]"));
    let size = |line: &str| {
        let mut ends = line.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap());
        let start = ends.next().unwrap();
        (ends.next().unwrap() - start) as i64
    };
    Holdings::from([
        ("descriptors", entries("/proc/self/fd")),
        ("threads", threads),
        ("bytes of address space", ranges.map(size).sum()),
    ])
}
