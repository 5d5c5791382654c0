//! Where findings go: standard error, the file that `RESCL_CHECK_JSON` names, and the trace.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::finding::{Access, Finding, Kind, Report, SourceLine};
use crate::os::PerProcess;
use crate::trace::text::{self, Count, warn};
use crate::trace::{Record, Recorder, Stack};

pub const JSON_VERSION: u32 = 3;

/// One line of the `RESCL_CHECK_JSON` file. A line without a finding counts one more occurrence
/// of the latest with the same `pid` and `id`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub version: u32,
    pub pid: u32,
    pub id: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Report>,
}

/// The child of a `fork` starts with no findings.
pub struct Sink {
    json: Option<PathBuf>,
    recorder: Option<&'static Recorder>,
    process: PerProcess<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    ids: HashMap<Likeness, u32>,
    /// Notes count as neither.
    mistakes: u64,
    repeats: u64,
}

/// What makes two findings the same mistake: the same code, and memory from the same place.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    kind: Kind,
    access: Option<Access>,
    argument: Option<u32>,
    kernels: BTreeSet<String>,
    call: Stack,
    origins: Vec<Origin>,
    source: Option<SourceLine>,
    other: Option<(Option<SourceLine>, Stack)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Stack(Stack),
    Allocation(u64),
    Address(Option<u64>),
}

impl Likeness {
    fn of(finding: &Finding) -> Self {
        let origins =
            finding
                .allocations
                .iter()
                .map(|subject| match subject.allocated.is_empty() {
                    true => Origin::Allocation(subject.id),
                    false => Origin::Stack(subject.allocated.clone()),
                });
        let mut origins: Vec<_> = origins.collect();
        if origins.is_empty() && finding.call.is_empty() && finding.source.is_none() {
            origins.push(Origin::Address(finding.address));
        }
        Self {
            kind: finding.kind,
            access: finding.access,
            argument: finding.argument,
            kernels: finding.launches.iter().map(|l| l.kernel.clone()).collect(),
            call: finding.call.clone(),
            origins,
            source: finding.source.clone(),
            other: (finding.other.as_ref()).map(|it| (it.source.clone(), it.call.clone())),
        }
    }
}

impl Sink {
    /// Creates the file at once, which tells `rescl run` that there was something to check.
    pub fn new(json: Option<PathBuf>, recorder: Option<&'static Recorder>) -> Self {
        // The program may change directory.
        let json = json.map(|file| path::absolute(&file).unwrap_or(file));
        if let Some(path) = &json
            && let Err(error) = open(path)
        {
            warn(format_args!("cannot write {}: {error}", path.display()));
        }
        Self {
            json,
            recorder,
            process: PerProcess::new(),
        }
    }

    /// Whether `report` would print it. If not, a pointer search would be wasted.
    pub fn is_new(&self, finding: &Finding) -> bool {
        !self.seen().ids.contains_key(&Likeness::of(finding))
    }

    /// Returns the text that it printed, or `None` for a repeat, which is only counted.
    pub fn report(&self, finding: Finding) -> Option<String> {
        // The lock is held throughout, so that a repeat is never written before its finding.
        let mut seen = self.seen();
        let next = seen.ids.len() as u32 + 1;
        let id = *seen.ids.entry(Likeness::of(&finding)).or_insert(next);
        match id == next {
            _ if finding.kind.is_note() => {}
            true => seen.mistakes += 1,
            false => seen.repeats += 1,
        }
        let report = (id == next).then(|| finding.symbolise());
        let text = report.as_ref().map(Report::to_string);
        if let Some(text) = &text {
            text::print(&format!("rescl: {text}\n"));
        }
        if let Some(recorder) = self.recorder {
            recorder.write(&match report.clone().map(Box::new) {
                Some(report) => Record::Finding { id, report },
                None => Record::Repeat { finding: id },
            });
        }
        if let Some(path) = &self.json
            && let Err(error) = append_json(path, id, report)
            && text.is_some()
        {
            warn(format_args!("cannot write {}: {error}", path.display()));
        }
        text
    }

    /// Whether this process has had a finding that is no note.
    pub fn has_findings(&self) -> bool {
        self.seen().mistakes > 0
    }

    /// Prints the totals of this process, if it has had a finding.
    pub fn print_summary(&self) {
        let seen = self.seen();
        let findings = Count(seen.mistakes, "finding");
        match (findings.0, seen.repeats) {
            (0, _) => {}
            (_, 0) => text::print(&format!("rescl: {findings}\n")),
            (_, repeats) => {
                let repeats = Count(repeats, "repeat");
                text::print(&format!("rescl: {findings}, and {repeats} not shown\n"));
            }
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        let seen = self.process.get().lock();
        seen.unwrap_or_else(PoisonError::into_inner)
    }
}

fn append_json(path: &Path, id: u32, finding: Option<Report>) -> io::Result<()> {
    let mut line = serde_json::to_vec(&Line {
        version: JSON_VERSION,
        pid: std::process::id(),
        id,
        finding,
    })?;
    line.push(b'\n');
    open(path)?.write_all(&line)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}
