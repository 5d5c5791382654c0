//! How the `rescl trace` commands name things.

use rescl::trace::record::{ExecInfo, ExecInfoValue, Launch, MemoryKind};
use rescl::trace::text::{Count, Plain};

use super::model::{Allocation, Process, Submission};

pub fn count(count: usize, noun: &'static str) -> Count {
    Count(count as u64, noun)
}

pub fn seconds(nanoseconds: u64) -> String {
    format!("{:.6} s", nanoseconds as f64 / 1e9)
}

pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1_000_000 => format!("{:.1} us", nanoseconds as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", nanoseconds as f64 / 1e6),
        _ => format!("{:.2} s", nanoseconds as f64 / 1e9),
    }
}

pub fn process(process: &Process) -> String {
    let command = process.about.command.join(" ");
    format!("process {}: {}", process.about.pid, Plain(&command))
}

pub fn allocation(allocation: &Allocation) -> String {
    let record = &allocation.record;
    format!(
        "{:#x}, {}, {}",
        record.address,
        Count(record.size, "byte"),
        record.kind
    )
}

pub fn grid(launch: &Launch) -> String {
    fn sizes<T: ToString>(sizes: &[T]) -> String {
        sizes.iter().map(T::to_string).collect::<Vec<_>>().join("x")
    }
    format!(
        "global {}, local {}",
        sizes(&launch.global),
        sizes(&launch.local)
    )
}

pub fn outcome(submission: &Submission) -> String {
    match &submission.end {
        Some(end) => format!(
            "{} after {}",
            end.record.outcome,
            duration(end.time - submission.time)
        ),
        None => "no end is recorded".into(),
    }
}

/// The kernels of a submission, each once.
pub fn kernels(process: &Process, submission: &Submission) -> String {
    const MOST: usize = 3;
    let mut names = Vec::new();
    for launch in process.launches_of(submission) {
        let name = Plain(&launch.record.kernel).to_string();
        if !names.contains(&name) {
            if names.len() == MOST {
                names.push("...".into());
                break;
            }
            names.push(name);
        }
    }
    names.join(", ")
}

pub fn indirect_access(kinds: &[MemoryKind]) -> String {
    let names = Vec::from_iter(kinds.iter().map(ToString::to_string));
    match kinds {
        [] => "no indirect access".into(),
        _ => format!("indirect access to {}", names.join(", ")),
    }
}

pub fn exec_info(call: &ExecInfo) -> String {
    let (name, set) = match &call.value {
        ExecInfoValue::SvmPointers(set) => ("SVM_PTRS", set),
        ExecInfoValue::DevicePointers(set) => ("DEVICE_PTRS_EXT", set),
        ExecInfoValue::UsmPointers(set) => ("USM_PTRS_INTEL", set),
        ExecInfoValue::IndirectAccess(kinds) => return indirect_access(kinds),
        ExecInfoValue::FineGrainSystem(true) => return "SVM_FINE_GRAIN_SYSTEM = CL_TRUE".into(),
        ExecInfoValue::FineGrainSystem(false) => return "SVM_FINE_GRAIN_SYSTEM = CL_FALSE".into(),
    };
    let text = format!(
        "{name} = set {} of {}",
        set.id,
        count(set.members.len(), "allocation")
    );
    match set.strays.len() {
        0 => text,
        others => format!("{text} and {}", count(others, "unresolved pointer")),
    }
}

/// How many findings it has, and how many notes if it has any.
pub fn findings(process: &Process) -> String {
    let notes = process
        .findings
        .iter()
        .filter(|it| it.report.kind.is_note())
        .count();
    let findings = count(process.findings.len() - notes, "finding");
    match notes {
        0 => findings.to_string(),
        _ => format!("{findings}, {}", count(notes, "note")),
    }
}
