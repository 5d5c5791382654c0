//! Blocks that are cut into equal slots, so that a small allocation costs no system call and many
//! of them take one entry in a submission's list.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use super::placement::LARGE;
use super::{Block, MemoryKind};
use crate::hw::GPU_PAGE;
use crate::os::sync::Mutex;

/// Every slot's size and alignment is a multiple of this.
const GRANULE: usize = 128;
/// Eight multiples of the granule, then four sizes in each doubling up to 1 MiB.
const SIZES: usize = 48;

/// A slot size for one kind of memory.
#[derive(Clone, Copy)]
pub(super) struct Class {
    /// Counts the classes, from 0.
    pub number: usize,
    pub slot_size: usize,
}

impl Class {
    /// `None` for what is too large, or too strictly aligned, for a slab.
    #[inline]
    pub fn of(kind: MemoryKind, size: usize, alignment: usize) -> Option<Self> {
        if size >= LARGE || alignment > GPU_PAGE as usize {
            return None;
        }
        let mask = alignment.max(GRANULE) - 1;
        let size = (size + mask) & !mask;
        let shift = ((size - 1).ilog2() - 2).max(GRANULE.ilog2());
        let steps = ((size - 1) >> shift) + 1;
        let rank = (shift - GRANULE.ilog2()) as usize * 4 + steps - 1;
        Some(Self {
            number: kind.number() * SIZES + rank,
            slot_size: steps << shift,
        })
    }
}

/// What the slabs of one class tell their pool.
#[derive(Default)]
pub(super) struct Stock {
    pub bytes: AtomicUsize,
    /// Slabs that have had a slot given back since they were found full.
    pub reopened: Mutex<Vec<Weak<Slab>>>,
}

/// It goes with the last allocation in it, unless it is the one that its pool allocates from.
pub(super) struct Slab {
    pub block: Arc<Block>,
    pub class: Class,
    pub is_current: AtomicBool,
    vacancies: Mutex<Vacancies>,
    stock: Arc<Stock>,
}

/// Offsets.
#[derive(Default)]
struct Vacancies {
    returned: Vec<u32>,
    never_used_from: usize,
    was_found_full: bool,
}

impl Slab {
    pub fn new(block: Block, class: Class, stock: Arc<Stock>) -> Self {
        stock.bytes.fetch_add(block.size, Ordering::Relaxed);
        Self {
            block: Arc::new(block),
            class,
            is_current: AtomicBool::new(false),
            vacancies: Mutex::default(),
            stock,
        }
    }

    pub fn take(&self) -> Option<usize> {
        let mut vacancies = self.vacancies.lock();
        if let Some(offset) = vacancies.returned.pop() {
            return Some(offset as usize);
        }
        let offset = vacancies.never_used_from;
        vacancies.was_found_full = offset + self.class.slot_size > self.block.size;
        (!vacancies.was_found_full).then(|| {
            vacancies.never_used_from += self.class.slot_size;
            offset
        })
    }

    pub fn give_back(self: &Arc<Self>, offset: usize) {
        let mut vacancies = self.vacancies.lock();
        vacancies.returned.push(offset as u32);
        if std::mem::take(&mut vacancies.was_found_full) {
            self.stock.reopened.lock().push(Arc::downgrade(self));
        }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        (self.stock.bytes).fetch_sub(self.block.size, Ordering::Relaxed);
    }
}
