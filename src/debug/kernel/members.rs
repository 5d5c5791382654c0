//! The memory that a kernel has declared, and whether it has touched it.

use std::sync::Arc;

use super::pieces::Piece;
use crate::compiler::check_record::Entry;
use crate::debug::allocation_info::subject_of;
use crate::mm::{Allocation, Heap, LARGE, MemoryKind, MemoryRef};
use crate::os::sync::Mutex;
use crate::trace::finding::Subject;

#[derive(Clone)]
pub struct Member {
    pub subject: Subject,
    /// Without the check, Linux would walk its pages for each submission.
    pub is_userptr: bool,
    /// Without the check, it would be in a submission's list on the render node.
    pub is_listed: bool,
    pub is_touched: bool,
}

/// In the order of a table's entries. They outlast it.
pub struct Members(pub Mutex<Vec<Member>>);

impl Member {
    pub fn of(allocation: &Allocation) -> Self {
        let is_small_and_fine = |it| it == MemoryKind::FineSvm && allocation.size() < LARGE;
        let is_usm = allocation.kind().is_some_and(MemoryKind::is_usm);
        let is_userptr = match is_usm {
            true => allocation.owner().is_none() && allocation.block().heap == Heap::Userptr,
            false => allocation.kind().is_none_or(is_small_and_fine),
        };
        Self {
            subject: subject_of(allocation),
            is_userptr,
            is_listed: is_userptr || !is_usm,
            is_touched: false,
        }
    }
}

impl Members {
    pub fn of(members: &[MemoryRef]) -> Arc<Self> {
        Arc::new(Self(Mutex::new(
            members
                .iter()
                .map(|it| Member::of(it.allocation()))
                .collect(),
        )))
    }

    pub fn note_touches(&self, table: &Piece) {
        for (index, member) in self.0.lock().iter_mut().enumerate() {
            member.is_touched |= table.read::<Entry>(index * size_of::<Entry>()).is_touched != 0;
        }
    }
}
