//! The memory in which kernels note their accesses to find races, under `--check=all`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, Weak};

use super::pieces::{Piece, Pieces};
use crate::compiler::check_record::{CELL_BYTES, LAST_TAG};
use crate::hw::Gpu;
use crate::mm::{Allocation, DeviceIndex, MemoryKind, MemoryManager};

/// For the local memory of one launch's work-groups.
const MOST_LOCAL_BYTES: usize = 64 << 20;

/// For one device.
pub struct Cells {
    pieces: Pieces,
    /// A launch with indirect access cannot list the cells of all USM.
    pieces_for_usm: Pieces,
    /// By the address of the allocation's value, which the weak reference keeps from being reused.
    global: HashMap<usize, (Weak<Allocation>, Piece)>,
    /// What more the cells of global memory may take.
    room: usize,
    local: Option<Arc<LocalCells>>,
    tag: u32,
}

/// They serve one launch at a time.
pub struct LocalCells {
    pub piece: Piece,
    is_taken: AtomicBool,
    /// A launch with a tag of an earlier round has used them.
    is_stale: AtomicBool,
}

impl Cells {
    pub fn new(device: DeviceIndex, gpu: &Gpu) -> Self {
        Self {
            pieces: Pieces::new(device),
            pieces_for_usm: Pieces::unlisted(device),
            global: HashMap::new(),
            room: gpu.system_memory_bytes as usize / 2,
            local: None,
            tag: 0,
        }
    }

    /// With the value for `Entry::cells`.
    pub fn of(
        &mut self,
        memory: &MemoryManager,
        allocation: &Arc<Allocation>,
    ) -> Option<(u64, Piece)> {
        let (key, addresses) = (Arc::as_ptr(allocation).addr(), allocation.addresses());
        let first = addresses.start & !3;
        if !self.global.contains_key(&key) {
            let size = (addresses.end.next_multiple_of(4) - first) as usize * CELL_BYTES;
            let pieces = match allocation.kind().is_some_and(MemoryKind::is_usm) {
                true => &mut self.pieces_for_usm,
                false => &mut self.pieces,
            };
            let piece = Self::cut(pieces, memory, size, size <= self.room)?;
            self.room -= size;
            self.global.insert(key, (Arc::downgrade(allocation), piece));
        }
        let piece = self.global[&key].1.clone();
        Some((
            piece
                .address()
                .wrapping_sub(first.wrapping_mul(CELL_BYTES as u64)),
            piece,
        ))
    }

    pub fn for_local(
        &mut self,
        memory: &MemoryManager,
        bytes: u32,
        groups: u64,
    ) -> Option<Arc<LocalCells>> {
        let wanted = (groups as usize).saturating_mul(bytes as usize * CELL_BYTES);
        let wanted = wanted.min(MOST_LOCAL_BYTES);
        if wanted > self.local.as_ref().map_or(0, |it| it.piece.size()) {
            let piece = Self::cut(&mut self.pieces, memory, wanted.next_power_of_two(), true)?;
            self.local = Some(Arc::new(LocalCells {
                piece,
                is_taken: false.into(),
                is_stale: false.into(),
            }));
        }
        self.local.clone()
    }

    fn cut(
        pieces: &mut Pieces,
        memory: &MemoryManager,
        size: usize,
        has_room: bool,
    ) -> Option<Piece> {
        static TOLD: Once = Once::new();
        let Some(piece) = has_room.then(|| pieces.cut(memory, size).ok()).flatten() else {
            TOLD.call_once(|| {
                log::warn!(
                    "races in some memory go unseen: to find them takes {CELL_BYTES} times its size \
                     of system memory, and the GPU can map no more"
                );
            });
            return None;
        };
        piece.clear(0, size);
        Some(piece)
    }

    pub fn forget(&mut self, allocation: &Allocation) {
        let gone = self.global.remove(&std::ptr::from_ref(allocation).addr());
        self.room += gone.map_or(0, |it| it.1.size());
    }

    /// For a launch that is about to start. When the tags run out, all cells are cleared.
    pub fn next_tag(&mut self) -> u32 {
        self.tag = self.tag % LAST_TAG + 1;
        if self.tag == LAST_TAG {
            let gone = self.global.extract_if(|_, it| it.0.strong_count() == 0);
            self.room += gone.map(|(_, it)| it.1.size()).sum::<usize>();
            self.global
                .values()
                .for_each(|(_, piece)| piece.clear(0, piece.size()));
            self.local
                .iter()
                .for_each(|it| it.is_stale.store(true, Ordering::Relaxed));
        }
        self.tag
    }

    /// Gives false if another queue's launch has them.
    pub fn take(&self, local: &Arc<LocalCells>) -> bool {
        if local.is_taken.swap(true, Ordering::Acquire) {
            return false;
        }
        // Cells that larger ones have replaced miss the end of a round.
        let is_replaced = !self
            .local
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(own, local));
        if local.is_stale.swap(false, Ordering::Relaxed) || is_replaced {
            local.piece.clear(0, local.piece.size());
        }
        true
    }
}

impl LocalCells {
    pub fn give_back(&self) {
        self.is_taken.store(false, Ordering::Release);
    }
}
