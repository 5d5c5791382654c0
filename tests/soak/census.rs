//! Counts what a process holds, to find leaks.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use crate::trial::order;

const PATIENCE: Duration = Duration::from_secs(15);

pub type Holdings = BTreeMap<String, i64>;

/// The simulated kernel's BOs, mappings, contexts and so on, and what the real one knows.
pub fn take() -> Holdings {
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    order(&format!("alive {}", file.path().display()));
    let mut holdings: Holdings = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    drop(file);
    holdings.extend(of_the_host().map(|(name, count)| (name.to_owned(), count)));
    holdings
}

/// What is held once the driver's threads have had time to let go.
pub fn at_rest() -> Holdings {
    let mut before = take();
    loop {
        std::thread::sleep(Duration::from_millis(100));
        match take() {
            now if now == before => return now,
            now => before = now,
        }
    }
}

#[track_caller]
pub fn await_return_to(baseline: &Holdings) {
    let start = Instant::now();
    loop {
        let mut excess = take();
        excess.retain(|name, count| *count > baseline[name]);
        if excess.is_empty() {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "a leak: {excess:?}, where there were {baseline:?}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn of_the_host() -> [(&'static str, i64); 3] {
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
    [
        ("open files", entries("/proc/self/fd")),
        ("threads", threads),
        ("bytes of address space", ranges.map(size).sum()),
    ]
}
