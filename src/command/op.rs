//! The kinds of command.

use std::ops::Range;

use super::{Dispatch, MemoryAt, MemoryUse, PointerSets, SectionRun, Transfer};
use crate::hw::{GpuAddress, Prefetch, Rows};
use crate::mm::{MemoryRef, UsmKinds};
use crate::trace::Stack;

// It is only ever in an `Arc`.
#[allow(clippy::large_enum_variant)]
pub enum Op {
    /// Only takes its place in the order, as a marker does.
    Nothing,
    Dispatch(Dispatch),
    Transfer(Transfer),
    Section(SectionRun),
    Map {
        start: MemoryAt,
        rows: Rows,
        access: MapAccess,
    },
    /// Ends one of the maps that start there and are open when it runs.
    Unmap(MemoryAt),
    Migrate(Migration),
    /// With the stack of the call that enqueued it.
    FreeSvm(Vec<GpuAddress>, Stack),
    /// A function of the application's. Later commands wait until it has returned.
    Callback(Box<dyn Fn() + Send + Sync>),
}

/// Memory that is wanted near the queue's GPU, or near the host.
pub struct Migration {
    pub to: Prefetch,
    /// What is movable, and the shared USM that `system` has ranges of.
    pub memory: Vec<MemoryRef>,
    /// Ranges of system SVM and shared USM, which Linux moves.
    pub system: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapAccess {
    Read,
    ReadWrite,
    /// The old content is of no interest.
    Overwrite,
}

impl Op {
    /// The buffers and SVM that it names, other than in pointer sets.
    pub fn memory(&self) -> impl Iterator<Item = &MemoryRef> {
        let (mut sides, mut whole) = ([None; 2], &[][..]);
        match self {
            Self::Dispatch(_) | Self::Section(_) => {}
            Self::Transfer(it) => sides = [it.memory().next(), it.memory().nth(1)],
            Self::Map { start, .. } | Self::Unmap(start) => sides[0] = Some(start),
            Self::Migrate(migration) => whole = &migration.memory,
            Self::Nothing | Self::FreeSvm(..) | Self::Callback(_) => {}
        }
        let sides = sides.into_iter().flatten().map(|at| &at.memory);
        (self.uses().iter().map(|it| &it.memory))
            .chain(sides)
            .chain(whole)
    }

    /// What the arguments of its dispatches name.
    pub fn uses(&self) -> &[MemoryUse] {
        match self {
            Self::Dispatch(dispatch) => &dispatch.arguments.uses,
            Self::Section(run) => &run.section.uses,
            _ => &[],
        }
    }

    /// Those of its launches.
    pub fn sets(&self) -> &[PointerSets] {
        match self {
            Self::Dispatch(dispatch) => std::slice::from_ref(&dispatch.sets),
            Self::Section(run) => &run.sets,
            _ => &[],
        }
    }

    pub fn may_await_host(&self) -> bool {
        match self {
            Self::Dispatch(dispatch) => dispatch.may_await_host,
            Self::Section(run) => run.section.may_await_host,
            _ => false,
        }
    }

    /// The kinds of USM of which it may reach any allocation.
    #[inline]
    pub fn indirect_access(&self) -> UsmKinds {
        match self {
            Self::Dispatch(dispatch) => dispatch.indirect,
            Self::Section(run) => run.section.indirect,
            _ => UsmKinds::empty(),
        }
    }

    /// Indirect access does not count, since the CPU never copies USM out of its turn.
    pub fn may_touch_any_host_memory(&self) -> bool {
        !self.sets().iter().all(PointerSets::is_empty)
            || match self {
                Self::Dispatch(dispatch) => dispatch.may_use_system_svm(),
                Self::Section(run) => run.section.may_use_system_svm,
                _ => false,
            }
            || self.may_await_host()
    }

    pub fn as_dispatch(&self) -> Option<&Dispatch> {
        match self {
            Self::Dispatch(dispatch) => Some(dispatch),
            _ => None,
        }
    }
}
