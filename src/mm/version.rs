//! Keeps freed memory for the launches that were enqueued before the free, at no cost to a launch.
//!
//! Each launch holds the current version of a collection of memory. A free puts the member in that
//! version, and links the version to a new one. So a launch holds, along the chain, exactly the
//! members that have left since its enqueue, and the memory goes with the last launch that had it.

use std::sync::{Arc, OnceLock};
use std::{iter, mem};

use super::MemoryRef;

#[derive(Default)]
pub(super) struct Version {
    pub number: u64,
    /// The member that ended this version, and the next one.
    next: OnceLock<(MemoryRef, Arc<Version>)>,
}

impl Version {
    /// Gives the version that has ended, which now holds the member.
    pub fn end(current: &mut Arc<Self>, member: MemoryRef) -> Arc<Self> {
        let next = Arc::new(Self {
            number: current.number + 1,
            next: OnceLock::new(),
        });
        current.next.get_or_init(|| (member, next.clone()));
        mem::replace(current, next)
    }

    pub fn freed_since(&self) -> impl Iterator<Item = &MemoryRef> {
        let links = iter::successors(self.next.get(), |(_, next)| next.next.get());
        links.map(|(member, _)| member)
    }
}

impl Drop for Version {
    /// A long chain must not be dropped by recursion.
    fn drop(&mut self) {
        let mut link = self.next.take();
        while let Some((_, next)) = link {
            link = Arc::into_inner(next).and_then(|mut version| version.next.take());
        }
    }
}
