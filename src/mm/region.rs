//! The memory of a buffer, and references that keep memory alive.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Allocation;
use crate::callback::Destructors;
use crate::hw::GpuAddress;

/// The part of an allocation that a buffer or a sub-buffer names.
pub struct Region {
    /// `None` only while it is dropped.
    allocation: Option<Arc<Allocation>>,
    /// Offsets in the allocation.
    pub range: Range<usize>,
    pub kernels_write: bool,
    pub destructors: Destructors,
    /// The application has let go of its buffer.
    pub is_released: AtomicBool,
    _parent: Option<Arc<Region>>,
}

impl Region {
    pub fn new(allocation: Arc<Allocation>, range: Range<usize>, kernels_write: bool) -> Self {
        assert!(range.start < range.end && range.end <= allocation.size());
        Self {
            allocation: Some(allocation),
            range,
            kernels_write,
            destructors: Destructors::default(),
            is_released: false.into(),
            _parent: None,
        }
    }

    /// Its parent's destructors wait for it.
    pub fn part(self: &Arc<Self>, origin: usize, size: usize, kernels_write: bool) -> Self {
        assert!(origin + size <= self.range.len());
        let range = self.range.start + origin..self.range.start + origin + size;
        let kernels_write = kernels_write && self.kernels_write;
        let mut part = Self::new(self.allocation().clone(), range, kernels_write);
        part._parent = Some(self.clone());
        part
    }

    pub fn allocation(&self) -> &Arc<Allocation> {
        self.allocation.as_ref().expect("it is not being dropped")
    }

    /// The same on every device, for its whole life.
    pub fn address(&self) -> GpuAddress {
        self.allocation().address() + self.range.start as u64
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address().0..self.address().0 + self.range.len() as u64
    }
}

impl Drop for Region {
    /// A destructor may free memory that the GPU had mapped, so that is unmapped first.
    fn drop(&mut self) {
        self.allocation = None;
        self.destructors.run();
    }
}

/// Keeps memory mapped, and holds back the destructor callbacks of the buffer that it belongs to.
#[derive(Clone)]
pub enum MemoryRef {
    Whole(Arc<Allocation>),
    Region(Arc<Region>),
}

impl MemoryRef {
    pub fn allocation(&self) -> &Arc<Allocation> {
        match self {
            Self::Whole(allocation) => allocation,
            Self::Region(region) => region.allocation(),
        }
    }

    /// Whether the application has given the memory back.
    pub fn is_freed(&self) -> bool {
        self.allocation().is_freed.load(Relaxed)
            || matches!(self, Self::Region(region) if region.is_released.load(Relaxed))
    }

    /// Offsets in the allocation.
    pub fn range(&self) -> Range<usize> {
        match self {
            Self::Whole(allocation) => 0..allocation.size(),
            Self::Region(region) => region.range.clone(),
        }
    }

    pub fn addresses(&self) -> Range<u64> {
        match self {
            Self::Whole(allocation) => allocation.addresses(),
            Self::Region(region) => region.addresses(),
        }
    }
}
