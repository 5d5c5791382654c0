//! Decides where memory lives. This is policy alone: it takes facts and gives heaps to try.

use super::{DeviceIndex, MemoryKind};
use crate::hw::Userptr;

/// From this size on, an allocation has a block to itself.
pub const LARGE: usize = 1 << 20;

/// A stay on a card costs two passes over the bus. Kernels may touch only a part of a block, so it
/// takes more than two launches to earn that back.
const PAYING_LAUNCHES: usize = 4;
/// The bytes that the bus could carry in the time that a move's system calls and waits take.
const MOVE_OVERHEAD: usize = 4 << 20;
const MOST_PATIENCE: usize = 4096;

/// What the driver's own memory is for. It may hold anything at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverMemory {
    /// Uncached, because the command processor fetches a command buffer before any packet in it
    /// can invalidate a cache. Writable, for timestamps. Its first page starts as zeros.
    Commands,
    /// Kernel arguments, which the CPU writes for each submission and never reads.
    Arguments,
    /// Code, program-scope variables and recorded kernel arguments, which the CPU writes once.
    Code { alignment: usize },
    /// What only the GPU touches.
    Scratch,
    /// Cached system memory, which the CPU and the GPU use in turn.
    Exchange,
    /// The same, but on the render node it is resident without being listed.
    Unlisted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heap {
    Vram,
    /// System memory of the kernel's.
    Gtt,
    /// The process's pages, each of which the kernel walks for a submission that lists them.
    Userptr,
    /// The process's pages, which the GPU reaches through Linux's SVM ranges, and which Linux may
    /// move to VRAM and back.
    SystemSvm,
    /// The VRAM of one of several GPUs, or system memory, as commands need it.
    Movable,
}

impl Heap {
    /// Whether the host sees it only through a shadow copy, which kernels fill and empty.
    pub fn has_shadow(self) -> bool {
        matches!(self, Self::Vram | Self::Movable)
    }
}

/// The facts that placement depends on.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub has_several_gpus: bool,
    /// One of several GPUs has VRAM of its own.
    pub has_card: bool,
    pub is_apu: bool,
    pub userptr: Userptr,
    /// All GPUs can have [`Heap::SystemSvm`].
    pub migrates_pages: bool,
    /// The user allows it, and no check needs to read all memory from the host.
    pub may_use_vram: bool,
    /// The GPU could not have this block mapped together with the system memory that there is.
    pub gtt_is_full: bool,
    /// On an APU, that means that the firmware has set most of the machine's RAM aside.
    pub has_more_vram_than_gtt: bool,
    /// Each GTT block takes two of the process's mappings, where anonymous pages take none.
    pub spares_mappings: bool,
}

/// The heaps for a block of `size` bytes, the best first.
pub fn for_application(
    kind: MemoryKind,
    size: usize,
    conditions: Conditions,
) -> impl Iterator<Item = Heap> {
    let suits_vram = !kind.is_fine_grain() && kind != MemoryKind::HostBuffer;
    // An APU's VRAM is the same RAM, so it is worth the copying only to spare the rest of it.
    let spares_ram = conditions.gtt_is_full || conditions.has_more_vram_than_gtt && size >= LARGE;
    let vram = match conditions.has_several_gpus {
        _ if !suits_vram || !conditions.may_use_vram => None,
        true => conditions.has_card.then_some(Heap::Movable),
        false => (!conditions.is_apu || spares_ram).then_some(Heap::Vram),
    };
    let system: &[Heap] = match conditions.userptr {
        // A program that asks for a card's memory must not be given slower.
        _ if kind.owner().is_some() && vram.is_some() && !conditions.is_apu => &[],
        _ if kind == MemoryKind::SharedUsm && conditions.migrates_pages => &[Heap::SystemSvm],
        // GTT can be shared as a dma-buf, but each GPU's jobs would then wait for the other's
        // (amdgpu_dma_buf_create_obj drops EXPLICIT_SYNC).
        _ if conditions.has_several_gpus => &[Heap::Userptr],
        Userptr::Required => &[Heap::Userptr],
        Userptr::Absent => &[Heap::Gtt],
        // Linux can move a userptr's pages at any time, and first waits for the kernels that use
        // them. A kernel that waits for the host through this memory must not be one of those.
        _ if kind == MemoryKind::AtomicSvm => &[Heap::Gtt],
        // USM in GTT is resident in every submission, so too much of it would make all fail.
        _ if kind.is_usm() && conditions.gtt_is_full => &[Heap::Userptr],
        _ if conditions.spares_mappings => &[Heap::Userptr],
        Userptr::Cheap if kind == MemoryKind::FineSvm && size < LARGE => &[Heap::Userptr],
        Userptr::Cheap | Userptr::Costly => &[Heap::Gtt, Heap::Userptr],
    };
    vram.into_iter().chain(system.iter().copied())
}

/// How a movable block has been used, from which follows when it is worth moving to a card.
///
/// A block moves at its first launch there. If it is then wanted elsewhere before the move has paid
/// off, it takes a longer run of launches to move it again. So memory that GPUs take short turns on
/// settles in system memory.
#[derive(Default)]
pub struct History {
    user: Option<DeviceIndex>,
    /// That GPU's launches since another GPU used the block, or since it moved.
    launches: usize,
    /// How many of those go by before the next move.
    patience: usize,
}

impl History {
    /// Notes a command. Gives whether the block is now worth having on that GPU.
    pub fn note_use(&mut self, device: DeviceIndex, is_launch: bool) -> bool {
        if self.user.replace(device) != Some(device) {
            self.launches = 0;
        }
        self.launches += usize::from(is_launch);
        is_launch && self.launches > self.patience
    }

    pub fn note_arrival(&mut self) {
        self.launches = self.launches.min(1);
    }

    /// Another GPU's command takes the block, of this size, off its card.
    pub fn note_eviction(&mut self, size: usize) {
        self.patience = match std::mem::take(&mut self.launches) {
            // It was only filled there.
            0 => self.patience,
            launches if launches >= PAYING_LAUNCHES * (1 + MOVE_OVERHEAD / size) => 0,
            _ => (self.patience * 4).clamp(4, MOST_PATIENCE),
        };
    }
}

/// The heap for the driver's own system memory.
pub fn for_driver(userptr: Userptr) -> Heap {
    match userptr {
        Userptr::Required => Heap::Userptr,
        _ => Heap::Gtt,
    }
}

#[cfg(test)]
mod tests {
    use super::Heap::{Gtt, Userptr as Own, Vram};
    use super::MemoryKind::*;
    use super::*;

    const CARD: Conditions = Conditions {
        has_several_gpus: false,
        has_card: false,
        is_apu: false,
        userptr: Userptr::Cheap,
        migrates_pages: false,
        may_use_vram: true,
        gtt_is_full: false,
        has_more_vram_than_gtt: false,
        spares_mappings: false,
    };

    fn heaps(kind: MemoryKind, size: usize, change: impl FnOnce(&mut Conditions)) -> Vec<Heap> {
        let mut conditions = CARD;
        change(&mut conditions);
        for_application(kind, size, conditions).collect()
    }

    #[test]
    fn on_a_card_only_small_fine_grain_svm_without_atomics_starts_as_userptr() {
        let on_card = |kind, size| heaps(kind, size, |_| ());
        assert_eq!(on_card(Buffer, 1), [Vram, Gtt, Own]);
        assert_eq!(on_card(CoarseSvm, LARGE), [Vram, Gtt, Own]);
        assert_eq!(on_card(HostBuffer, 1), [Gtt, Own]);
        assert_eq!(on_card(FineSvm, 1), [Own]);
        assert_eq!(on_card(FineSvm, LARGE), [Gtt, Own]);
        assert_eq!(on_card(AtomicSvm, 1), [Gtt]);
    }

    #[test]
    fn usm_stays_out_of_userptr_while_it_can_and_a_card_never_spills_its_own() {
        assert_eq!(heaps(DeviceUsm(0), 1, |_| ()), [Vram]);
        assert_eq!(heaps(DeviceUsm(0), 1, |it| it.is_apu = true), [Gtt, Own]);
        assert_eq!(
            heaps(DeviceUsm(0), 1, |it| it.may_use_vram = false),
            [Gtt, Own]
        );
        assert_eq!(
            heaps(SharedUsm, 1, |it| it.migrates_pages = true),
            [Heap::SystemSvm]
        );
        assert_eq!(heaps(HostUsm, 1, |it| it.migrates_pages = true), [Gtt, Own]);
        for kind in [HostUsm, SharedUsm] {
            assert_eq!(heaps(kind, 1, |_| ()), [Gtt, Own]);
            assert_eq!(heaps(kind, 1, |it| it.gtt_is_full = true), [Own]);
        }
    }

    #[test]
    fn an_apu_takes_its_vram_only_when_system_memory_is_full_or_the_smaller_part() {
        let carved = |it: &mut Conditions| (it.is_apu, it.has_more_vram_than_gtt) = (true, true);
        assert_eq!(heaps(Buffer, LARGE, carved), [Vram, Gtt, Own]);
        assert_eq!(heaps(Buffer, 1, carved), [Gtt, Own]);
        assert_eq!(heaps(Buffer, LARGE, |it| it.is_apu = true), [Gtt, Own]);
        let full = |it: &mut Conditions| (it.is_apu, it.gtt_is_full) = (true, true);
        assert_eq!(heaps(Buffer, LARGE, full), [Vram, Gtt, Own]);
    }

    #[test]
    fn no_kind_gets_memory_that_the_back_end_or_a_second_gpu_cannot_use() {
        for kind in [CoarseSvm, FineSvm, AtomicSvm, Buffer, HostBuffer] {
            assert_eq!(heaps(kind, 1, |it| it.has_several_gpus = true), [Own]);
            assert!(!heaps(kind, 1, |it| it.userptr = Userptr::Absent).contains(&Own));
            assert!(!heaps(kind, LARGE, |it| it.userptr = Userptr::Required).contains(&Gtt));
            assert!(!heaps(kind, 1, |it| it.may_use_vram = false).contains(&Vram));
        }
    }

    #[test]
    fn with_a_card_among_several_gpus_only_memory_with_two_copies_is_movable() {
        let desktop = |it: &mut Conditions| (it.has_several_gpus, it.has_card) = (true, true);
        assert_eq!(heaps(Buffer, 1, desktop), [Heap::Movable, Own]);
        assert_eq!(heaps(CoarseSvm, 1, desktop), [Heap::Movable, Own]);
        assert_eq!(heaps(FineSvm, 1, desktop), [Own]);
    }

    #[test]
    fn moves_stop_for_turns_that_are_too_short_to_pay_and_go_on_for_others() {
        let moves_in_20_turns = |size, launches| {
            let (mut history, mut moves) = (History::default(), 0);
            for device in (0..20).map(|turn| DeviceIndex(turn % 2)) {
                if let Some(waited) = (0..launches).position(|_| history.note_use(device, true)) {
                    history.note_arrival();
                    (waited + 1..launches).for_each(|_| _ = history.note_use(device, true));
                    history.note_eviction(size);
                    moves += 1;
                }
            }
            moves
        };
        assert_eq!(moves_in_20_turns(1 << 30, 1), 1);
        assert_eq!(moves_in_20_turns(1 << 30, 10), 20);
        assert_eq!(moves_in_20_turns(64 << 10, 10), 2);
    }

    #[test]
    fn scarce_mappings_never_put_atomics_in_a_userptr() {
        let scarce = |kind| heaps(kind, LARGE, |it| it.spares_mappings = true);
        assert_eq!([scarce(HostBuffer), scarce(AtomicSvm)], [[Own], [Gtt]]);
    }
}
