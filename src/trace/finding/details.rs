//! The parts of a finding.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::SourceLine;
use crate::trace::Stack;
use crate::trace::text::{Count, KernelName, Plain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub kernel: String,
    /// `None` before there is a launch, as in `clSetKernelExecInfo`.
    pub launch: Option<u64>,
}

/// Each id has one value for each dimension.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkItem {
    pub global: Vec<u64>,
    pub local: Vec<u64>,
    pub group: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscript {
    pub index: i64,
    /// In elements.
    pub length: u64,
}

/// Both have a value for each axis of the image. An array's layers are its last axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pixel {
    pub at: Vec<i32>,
    pub extent: Vec<u32>,
}

/// The second party to a mistake.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Other<S = Stack> {
    pub access: Option<Access>,
    pub is_atomic: bool,
    pub source: Option<SourceLine>,
    pub work_item: Option<WorkItem>,
    pub launch: Option<Culprit>,
    /// The API function that enqueued it, if it is no launch.
    pub command: Option<String>,
    pub queue: Option<u64>,
    pub call: S,
    /// As for a finding. Since version 4 of traces.
    #[serde(default)]
    pub recorded: Option<S>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub allocations: u64,
    pub bytes: u64,
}

/// What the launches of one kernel declared, against what they touched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Residency {
    pub launches: u64,
    pub declared: Amount,
    pub touched: Amount,
    pub idle_buffer_objects: u64,
    pub idle_userptr_pages: u64,
    pub estimated_ns_per_launch: u64,
}

impl<S> Other<S> {
    pub(super) fn with_stacks<T>(self, call: T, recorded: Option<T>) -> Other<T> {
        Other {
            access: self.access,
            is_atomic: self.is_atomic,
            source: self.source,
            work_item: self.work_item,
            launch: self.launch,
            command: self.command,
            queue: self.queue,
            call,
            recorded,
        }
    }
}

impl Amount {
    pub fn less(self, part: Self) -> Self {
        Self {
            allocations: self.allocations.saturating_sub(part.allocations),
            bytes: self.bytes.saturating_sub(part.bytes),
        }
    }
}

impl Residency {
    /// What the idle memory costs, in words.
    pub fn cost(&self) -> String {
        if self.estimated_ns_per_launch == 0 {
            return "room, but no time to speak of".into();
        }
        let objects = Count(self.idle_buffer_objects, "BO");
        let pages = Count(self.idle_userptr_pages, "userptr page");
        let micros = self.estimated_ns_per_launch as f64 / 1000.0;
        format!("{objects} and {pages} for nothing, an estimated {micros:.1} µs for each launch")
    }
}

impl Display for Amount {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bytes = Count(self.bytes, "byte");
        write!(f, "{bytes} in {}", Count(self.allocations, "allocation"))
    }
}

impl Display for WorkItem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let id = |values: &[u64]| match values {
            [value] => value.to_string(),
            _ => format!(
                "({})",
                Vec::from_iter(values.iter().map(u64::to_string)).join(", ")
            ),
        };
        let (global, local, group) = (id(&self.global), id(&self.local), id(&self.group));
        write!(f, "{global}, which is {local} in group {group}")
    }
}

impl<S> Display for Other<S> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let launch = self.launch.as_ref().map(|culprit| match culprit.launch {
            Some(number) => format!("launch #{number} of `{}`", KernelName(&culprit.kernel)),
            None => format!("kernel `{}`", KernelName(&culprit.kernel)),
        });
        let work_item = self.work_item.as_ref().map(|it| format!("work-item {it}"));
        let command = self.command.as_deref().map(|it| Plain(it).to_string());
        let queue = self.queue.map(|queue| format!("on queue {queue}"));
        let who = Vec::from_iter([work_item, launch, command, queue].into_iter().flatten());
        if let Some(access) = self.access {
            let article = if self.is_atomic { "an atomic" } else { "a" };
            write!(f, "{article} {} by ", access.noun())?;
        }
        match who.is_empty() {
            true => f.write_str("another work-item"),
            false => f.write_str(&who.join(", ")),
        }
    }
}

impl Access {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}
