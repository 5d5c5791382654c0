//! What the debugger knows of an allocation. Only a checked or traced process keeps any.

use std::sync::OnceLock;

use super::output::{Counter, RECORDER};
use crate::mm::{Allocation, MemoryKind, UsmKinds};
use crate::trace::finding::Subject;
use crate::trace::{Record, Stack, record};

static ALLOCATIONS: Counter = Counter::new();

pub struct AllocationInfo {
    pub id: u64,
    pub kind: record::MemoryKind,
    pub allocated: Stack,
    freed: OnceLock<Stack>,
}

impl AllocationInfo {
    pub fn new(kind: record::MemoryKind, allocated: Stack) -> Self {
        Self {
            id: ALLOCATIONS.next(),
            kind,
            allocated,
            freed: OnceLock::new(),
        }
    }

    pub fn of(allocation: &Allocation) -> Option<&Self> {
        allocation.annotation.get()?.downcast_ref()
    }

    /// Only the first call counts.
    pub fn note_free(&self, stack: Stack) {
        if self.freed.set(stack.clone()).is_ok()
            && let Some(recorder) = &*RECORDER
        {
            let (allocation, stack) = (self.id, recorder.stack(&stack));
            recorder.write(&Record::Free { allocation, stack });
        }
    }
}

impl Drop for AllocationInfo {
    fn drop(&mut self) {
        self.note_free(Stack::default());
    }
}

/// For memory that is no allocation of the driver's.
pub fn new_id() -> u64 {
    ALLOCATIONS.next()
}

pub fn recorded_kind(kind: MemoryKind) -> record::MemoryKind {
    match kind {
        MemoryKind::CoarseSvm => record::MemoryKind::CoarseSvm,
        MemoryKind::FineSvm | MemoryKind::AtomicSvm => record::MemoryKind::FineSvm,
        MemoryKind::Buffer | MemoryKind::HostBuffer => record::MemoryKind::Buffer,
        MemoryKind::HostUsm => record::MemoryKind::HostUsm,
        MemoryKind::DeviceUsm(_) => record::MemoryKind::DeviceUsm,
        MemoryKind::SharedUsm => record::MemoryKind::SharedUsm,
    }
}

pub fn recorded_kinds(kinds: UsmKinds) -> Vec<record::MemoryKind> {
    let all = [
        MemoryKind::HostUsm,
        MemoryKind::DeviceUsm(0),
        MemoryKind::SharedUsm,
    ];
    let among = all.into_iter().filter(|it| kinds.contains(it.usm_kind()));
    among.map(recorded_kind).collect()
}

/// If the debugger keeps nothing about it, its address serves.
pub fn id_of(allocation: &Allocation) -> u64 {
    AllocationInfo::of(allocation).map_or(allocation.address().0, |info| info.id)
}

/// For the application's memory.
pub fn subject_of(allocation: &Allocation) -> Subject {
    let info = AllocationInfo::of(allocation);
    let kind = (allocation.kind()).map_or(record::MemoryKind::HostPointerBuffer, recorded_kind);
    let kind = info.map_or(kind, |it| it.kind);
    let (address, size) = (allocation.address().0, allocation.size() as u64);
    Subject {
        allocated: info.map(|it| it.allocated.clone()).unwrap_or_default(),
        freed: info.and_then(|it| it.freed.get().cloned()),
        ..Subject::new(id_of(allocation), kind, address, size)
    }
}
