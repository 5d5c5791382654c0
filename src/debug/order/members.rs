//! The members of an exec-info set, kept so that no launch has to walk them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::debug::allocation_info::id_of;
use crate::mm::{Allocation, MemoryKind, MemoryRef};
use crate::os::sync::Mutex;

/// How many comparisons with other sets a set remembers.
const MOST_COMPARISONS: usize = 32;

/// How far commands may use an allocation at the same time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Never,
    /// Fine-grain SVM, whose accesses SVM atomics can order.
    GivenAtomics,
    Always,
}

impl Sharing {
    pub fn of(allocation: &Allocation) -> Self {
        match allocation.kind() {
            Some(MemoryKind::AtomicSvm) => Self::Always,
            Some(MemoryKind::FineSvm | MemoryKind::HostUsm | MemoryKind::SharedUsm) => {
                Self::GivenAtomics
            }
            _ => Self::Never,
        }
    }

    pub fn is_allowed(self, has_atomics: bool) -> bool {
        self == Self::Always || self == Self::GivenAtomics && has_atomics
    }
}

pub struct Member {
    id: u64,
    pub allocation: Weak<Allocation>,
    sharing: Sharing,
    pub is_writable: bool,
}

pub struct Members {
    set: u64,
    /// By id.
    members: Vec<Member>,
    compared: Mutex<VecDeque<Comparison>>,
}

/// The other set and whether there were atomics, with the index of a contested member.
type Comparison = ((u64, bool), Option<usize>);

impl Members {
    pub fn new(set: u64, memory: &[MemoryRef]) -> Arc<Self> {
        let member = |memory: &MemoryRef| Member {
            id: id_of(memory.allocation()),
            allocation: Arc::downgrade(memory.allocation()),
            sharing: Sharing::of(memory.allocation()),
            is_writable: match memory {
                MemoryRef::Whole(allocation) => allocation.kernels_write(),
                MemoryRef::Region(region) => region.kernels_write,
            },
        };
        let mut members = Vec::from_iter(memory.iter().map(member));
        members.sort_unstable_by_key(|it| it.id);
        Arc::new(Self {
            set,
            members,
            compared: Mutex::default(),
        })
    }

    pub(super) fn find(&self, id: u64) -> Option<&Member> {
        let index = self.members.binary_search_by_key(&id, |it| it.id).ok()?;
        Some(&self.members[index])
    }

    /// A member of both that kernels can write, and may not share.
    pub(super) fn contested(&self, other: &Self, has_atomics: bool) -> Option<&Member> {
        if other.members.len() < self.members.len() {
            return self.find(other.contested(self, has_atomics)?.id);
        }
        let (key, mut compared) = ((other.set, has_atomics), self.compared.lock());
        let known = compared.iter().find(|it| it.0 == key).map(|it| it.1);
        let index = known.unwrap_or_else(|| {
            let index = self.members.iter().position(|it| {
                it.is_writable
                    && !it.sharing.is_allowed(has_atomics)
                    && it.allocation.strong_count() > 0
                    && other.find(it.id).is_some()
            });
            compared.truncate(MOST_COMPARISONS - 1);
            compared.push_front((key, index));
            index
        });
        Some(&self.members[index?])
    }
}
