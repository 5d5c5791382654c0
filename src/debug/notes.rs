//! What the debugger keeps of a pointer set and of a job, and what it reads from a launch.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::host_access::Ticket;
use super::in_use::InUseGuard;
use super::order::Members;
use crate::command::Dispatch;
use crate::compiler::ArgKind;
use crate::mm::{Allocation, MemoryRef, PointerSet, SetSnapshot, UsmScope};
use crate::sched::{Job, Launch};
use crate::trace::Stack;
use crate::trace::finding::Culprit;

pub struct SetNotes {
    pub id: u64,
    pub call: Stack,
    /// The allocations that it named, by id.
    pub members: Vec<u64>,
    pub by_id: Arc<Members>,
    /// Its entries in no allocation have been found harmless, with system SVM allowed and denied.
    pub are_strays_harmless: [AtomicBool; 2],
}

impl SetNotes {
    pub fn of(set: &PointerSet) -> Option<&Self> {
        set.annotation.get()?.downcast_ref()
    }
}

pub struct JobNotes {
    /// The enqueue's, for a launch under RESCL_CHECK and for a command that is replayed.
    pub call: Stack,
    /// Whether the trace has a record of its launch.
    pub is_traced: AtomicBool,
    pub _in_use: Option<InUseGuard>,
    pub host_ticket: Option<Ticket>,
}

impl JobNotes {
    pub fn of(job: &Job) -> Option<&Self> {
        job.annotation.as_ref()?.downcast_ref()
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

pub fn culprit_of(launch: Launch<'_>) -> Culprit {
    Culprit {
        kernel: launch.dispatch.name().into(),
        launch: Some(launch.job.number),
    }
}

/// The values of the pointer arguments and the addresses of the images and pipes, each with its index.
pub fn pointers_of(dispatch: &Dispatch) -> impl Iterator<Item = (u32, u64)> {
    let declared = (0..).zip(&dispatch.code.info().args);
    let pointers = declared.filter(|(_, it)| {
        matches!(
            it.kind,
            ArgKind::Global | ArgKind::Constant | ArgKind::Image { .. } | ArgKind::Pipe { .. }
        )
    });
    pointers.map(|(index, it)| (index, dispatch.arguments.word_at(it.offset)))
}

/// The memory that a dispatch has declared, each with its argument if it has one.
pub fn declared_by(dispatch: &Dispatch) -> impl Iterator<Item = (MemoryRef, Option<u32>)> {
    let uses = dispatch.arguments.uses.iter();
    let named = uses.map(|used| (used.memory.clone(), Some(used.argument as u32)));
    let in_sets = dispatch.sets.declared().flat_map(SetSnapshot::members);
    named.chain(in_sets.map(|member| (member, None)))
}

/// Likewise, with all that RESCL_RESIDENCY=all adds.
pub fn reached_by(dispatch: &Dispatch) -> impl Iterator<Item = MemoryRef> {
    let rest = dispatch
        .sets
        .everything
        .iter()
        .flat_map(SetSnapshot::members);
    declared_by(dispatch).map(|(memory, _)| memory).chain(rest)
}

/// The USM that it may reach without naming it.
pub fn scope_of(launch: Launch<'_>) -> Option<UsmScope> {
    let device = launch.job.usm.as_ref()?.scope.device;
    let kinds = launch.dispatch.indirect;
    (!kinds.is_empty()).then_some(UsmScope { kinds, device })
}

pub fn is_within(scope: Option<UsmScope>, allocation: &Allocation) -> bool {
    (scope.zip(allocation.kind())).is_some_and(|(scope, kind)| scope.covers(kind))
}

pub fn prune_when_full<K: Eq + Hash, V>(map: &mut HashMap<K, V>, is_live: impl Fn(&V) -> bool) {
    if map.len() == map.capacity() {
        map.retain(|_, value| is_live(value));
        map.reserve(map.len());
    }
}
