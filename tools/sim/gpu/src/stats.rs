//! Counts of what a driver asks of the kernel and of the bus. They let a benchmark compare drivers
//! without timing them. `RESCL_SIM_STATS` and the control command `stats FILE` write them out.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::cost::{Cost, Work};
use crate::lock;

const VERSION: u64 = 1;

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Stats {
    ioctls: Mutex<BTreeMap<&'static str, u64>>,
    pub submissions: Count,
    pub dispatches: Count,
    pub bo_list_entries: Count,
    pub userptr_pages: Count,
    pub retry_faults: Count,
    /// Bytes over the bus, by what moved them.
    pub shader: Count,
    pub command_processor: Count,
    pub cpu: Count,
    moves: Count,
    /// Whether the first three of those are counted, which takes time.
    metering: AtomicBool,
    pub cost: Cost,
}

impl Stats {
    pub fn count_ioctl(&self, name: &'static str) {
        *lock(&self.ioctls).entry(name).or_default() += 1;
    }

    /// Bytes that the kernel copies between VRAM and system memory.
    pub fn count_move(&self, bytes: u64) {
        self.moves.add(bytes);
        self.cost.charge(Work::BytesMigrated, bytes);
    }

    pub fn start_metering(&self) {
        self.metering.store(true, Ordering::Relaxed);
    }

    pub fn is_metering(&self) -> bool {
        self.metering.load(Ordering::Relaxed)
    }

    pub fn to_json(&self) -> Value {
        let ioctls = lock(&self.ioctls).clone();
        let bus = [
            &self.shader,
            &self.command_processor,
            &self.cpu,
            &self.moves,
        ]
        .map(Count::get);
        let mut counts = json!({
            "version": VERSION,
            "ioctls": ioctls.values().sum::<u64>(),
            "ioctls_by_name": ioctls,
            "submissions": self.submissions.get(),
            "dispatches": self.dispatches.get(),
            "bo_list_entries": self.bo_list_entries.get(),
            "userptr_pages_walked": self.userptr_pages.get(),
            "retry_faults": self.retry_faults.get(),
            "bus_bytes": bus.iter().sum::<u64>(),
            "bus": {"shader": bus[0], "command_processor": bus[1], "cpu": bus[2], "moves": bus[3]},
        });
        if let Some(model) = self.cost.model() {
            counts["modelled"] = model.to_json();
        }
        counts
    }

    /// Adds the counts to those in the file, which the processes of one run share.
    pub fn add_to_file(&self, path: &Path) -> io::Result<()> {
        let mut options = OpenOptions::new();
        let mut file = options
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        file.lock()?;
        let mut earlier = Vec::new();
        // Counts take far less, so what is cut off here fails to parse.
        (&mut file).take(1 << 20).read_to_end(&mut earlier)?;
        let mut total = self.to_json();
        if !earlier.is_empty() {
            let earlier: Value = serde_json::from_slice(&earlier).unwrap_or_default();
            match earlier["version"]
                .as_u64()
                .filter(|_| earlier["ioctls"].is_u64())
            {
                Some(VERSION) => add(&mut total, &earlier),
                Some(other) => {
                    return Err(io::Error::other(format!(
                        "it has counts of version {other}, and this simulator writes version {VERSION}"
                    )));
                }
                None => return Err(io::Error::other("it holds something other than counts")),
            }
            total["version"] = VERSION.into();
        }
        let text = format!("{total:#}\n");
        file.write_all_at(text.as_bytes(), 0)?;
        file.set_len(text.len() as u64)
    }
}

fn add(total: &mut Value, more: &Value) {
    match (total, more) {
        (Value::Object(total), Value::Object(more)) => {
            for (key, more) in more {
                add(total.entry(key).or_insert(Value::Null), more);
            }
        }
        (total @ Value::Null, more) => *total = more.clone(),
        (total, more) => {
            let [a, b] = [&*total, more].map(|count| count.as_u64().unwrap_or(0));
            *total = a.saturating_add(b).into();
        }
    }
}
