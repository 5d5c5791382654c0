//! The SVM heap, the slabs and pointer sets together, in a context that has no GPU.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;

use super::{Allocation, Error, MemoryKind, MemoryManager, Request, SetSnapshot};
use crate::hw::GpuAddress;

fn allocate(memory: &MemoryManager, size: usize, alignment: usize) -> Result<GpuAddress, Error> {
    let request = Request {
        kind: MemoryKind::FineSvm,
        size,
        alignment,
        kernels_write: true,
        can_blit: &|| false,
    };
    match memory.svm.reuse(request.kind, size, alignment, 0) {
        Some(address) => Ok(address),
        None => Ok(memory.allocate_svm(request, 0)?.address()),
    }
}

fn starts(snapshot: &SetSnapshot) -> BTreeSet<u64> {
    let members = snapshot.members();
    members.iter().map(|it| it.addresses().start).collect()
}

fn size() -> impl Strategy<Value = usize> {
    // Whole slots make neighbours that touch.
    prop_oneof![
        1..700usize,
        1..9000usize,
        Just(256),
        Just(4096),
        1..1_200_000usize
    ]
}

#[derive(Clone, Debug)]
enum Step {
    Allocate(usize, u32),
    Free(Index),
    /// As a queued command does.
    Hold(Index),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (size(), 0..14u32).prop_map(|(size, log)| Step::Allocate(size, log)),
        2 => any::<Index>().prop_map(Step::Free),
        1 => any::<Index>().prop_map(Step::Hold),
    ]
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn allocations_are_aligned_and_overlap_nothing_that_is_live_or_held(
        steps in prop::collection::vec(step(), 1..80), isolates: bool,
    ) {
        let memory = MemoryManager::without_gpus(isolates);
        let heap = &memory.svm;
        let (mut live, mut held) = (Vec::<Range<u64>>::new(), Vec::<Arc<Allocation>>::new());
        for step in steps {
            match step {
                Step::Allocate(size, log) => {
                    let start = allocate(&memory, size, 1 << log).unwrap().0;
                    prop_assert_eq!(start % (1 << log), 0);
                    let mut taken = live.iter().cloned().chain(held.iter().map(|a| a.addresses()));
                    let end = start + size as u64;
                    prop_assert!(taken.all(|other| other.end <= start || end <= other.start));
                    live.push(start..end);
                }
                _ if live.is_empty() => {}
                Step::Free(which) => {
                    let start = GpuAddress(live.swap_remove(which.index(live.len())).start);
                    prop_assert!(!heap.free(start + 1) || live.iter().any(|r| r.start == start.0 + 1));
                    prop_assert!(heap.free(start) && !heap.free(start));
                    prop_assert!(heap.containing(start).is_none());
                }
                Step::Hold(which) => {
                    let range = which.get(&live);
                    let (allocation, _) = heap.containing(GpuAddress(range.end - 1)).unwrap();
                    prop_assert_eq!(&allocation.addresses(), range);
                    // SAFETY: only this test has the memory.
                    unsafe { allocation.write(allocation.size() - 1, &[1]) };
                    held.push(allocation);
                }
            }
        }
        prop_assert_eq!(starts(&heap.everything().unwrap()).len(), live.len());
    }

    #[test]
    fn a_set_holds_exactly_the_live_allocations_pointed_into(
        sizes in prop::collection::vec(size(), 1..20),
        picks in prop::collection::vec(any::<(Index, Index, u8)>(), 0..60),
        freed in prop::collection::vec(any::<Index>(), 0..6),
    ) {
        let memory = MemoryManager::without_gpus(false);
        let heap = &memory.svm;
        let allocate = |&size: &usize| allocate(&memory, size, 1).unwrap().0;
        let all: Vec<_> = sizes.iter().map(|size| (allocate(size), *size as u64)).collect();
        let pointers: Vec<_> = picks.iter().map(|(which, inside, kind)| {
            let (start, size) = *which.get(&all);
            let inside = start + inside.index(size as usize) as u64;
            let choices = [0, start - 1, start, inside, start + size - 1, start + size, u64::MAX];
            GpuAddress(choices[usize::from(*kind) % choices.len()])
        }).collect();
        let owner = |pointer: &GpuAddress| {
            all.iter().copied().find(|&(start, size)| (start..start + size).contains(&pointer.0))
        };

        let set = heap.resolve(pointers.clone()).unwrap();
        let outside: BTreeSet<_> = pointers.iter().copied().filter(|p| owner(p).is_none()).collect();
        prop_assert_eq!(&set.unresolved, &Vec::from_iter(outside));

        let mut expected: BTreeSet<_> = pointers.iter().filter_map(owner).map(|it| it.0).collect();
        let mut snapshots = vec![(set.snapshot(), expected.clone())];
        for which in freed {
            let (start, size) = *which.get(&all);
            expected.remove(&start);
            heap.free(GpuAddress(start));
            allocate(&(size as usize));
            snapshots.push((set.snapshot(), expected.clone()));
        }
        for (snapshot, expected) in snapshots {
            prop_assert_eq!(starts(&snapshot), expected);
            let members = snapshot.members();
            let needed = BTreeSet::from_iter(members.iter().map(|it| it.allocation().block().address));
            let mut listed = BTreeSet::new();
            snapshot.for_each_block(|block| { listed.insert(block.address); });
            prop_assert_eq!((snapshot.block_count, &listed), (needed.len(), &needed));
        }
    }
}

#[test]
fn freed_memory_goes_with_the_last_launch_that_was_enqueued_before() {
    let memory = MemoryManager::without_gpus(false);
    let [first, second] = [(); 2].map(|()| allocate(&memory, 2 << 20, 1).unwrap());
    let set = memory.svm.resolve(vec![first, second]).unwrap();
    let watch = |address| Arc::downgrade(memory.svm.containing(address).unwrap().0.block());
    let blocks = [first, second].map(watch);
    let alive = || blocks.each_ref().map(|block| block.strong_count() > 0);
    let early = set.snapshot();
    memory.svm.free(first);
    let late = set.snapshot();
    memory.svm.free(second);
    let _latest = set.snapshot();
    assert_eq!(alive(), [true, true]);
    drop(early);
    assert_eq!(alive(), [false, true]);
    drop(late);
    assert_eq!(alive(), [false, false]);
}

#[test]
fn a_launch_may_outlive_any_number_of_its_members() {
    let memory = MemoryManager::without_gpus(false);
    let all = Vec::from_iter((0..200_000).map(|_| allocate(&memory, 1, 1).unwrap()));
    let set = memory.svm.resolve(all.clone()).unwrap();
    let launch = set.snapshot();
    all.iter().for_each(|&it| assert!(memory.svm.free(it)));
    assert_eq!(
        (launch.members().len(), set.snapshot().block_count),
        (all.len(), 0)
    );
}

#[test]
fn a_free_reaches_each_live_set_that_has_the_memory_and_no_set_that_took_a_dead_ones_place() {
    let memory = MemoryManager::without_gpus(false);
    let [first, second] = [(); 2].map(|()| allocate(&memory, 1, 1).unwrap());
    let set_of = |member| memory.svm.resolve(vec![member]).unwrap();
    let with_first = Vec::from_iter((0..5).map(|_| set_of(first)));
    drop(set_of(first));
    let with_second = Vec::from_iter((0..20).map(|_| set_of(second)));
    memory.svm.free(first);
    for (sets, members) in [(with_first, 0), (with_second, 1)] {
        assert!(
            sets.iter()
                .all(|set| set.snapshot().members().len() == members)
        );
    }
}

#[test]
fn freeing_everything_leaves_one_slab() {
    let memory = MemoryManager::without_gpus(false);
    let addresses = Vec::from_iter((0..256).map(|_| allocate(&memory, 512 << 10, 1).unwrap()));
    let mut blocks = Vec::new();
    let everything = memory.svm.everything().unwrap();
    everything.for_each_block(|block| blocks.push(Arc::downgrade(block)));
    drop(everything);
    // 33 shares no factor with the count, and takes the slabs in turn.
    (0..256).for_each(|turn| assert!(memory.svm.free(addresses[turn * 33 % 256])));
    blocks.retain(|block| block.strong_count() > 0);
    assert_eq!(blocks.len(), 1);
}

#[test]
fn a_slot_that_is_freed_in_a_full_slab_is_used_before_the_pool_grows() {
    let memory = MemoryManager::without_gpus(false);
    // These fill slabs of 1, 1, 2 and 4 slots.
    let addresses = Vec::from_iter((0..8).map(|_| allocate(&memory, 512 << 10, 1).unwrap()));
    memory.svm.free(addresses[2]);
    assert_eq!(allocate(&memory, 512 << 10, 1).unwrap(), addresses[2]);
}

#[test]
fn impossible_sizes_are_errors() {
    let memory = MemoryManager::without_gpus(false);
    for (size, alignment) in [(usize::MAX, 1), (usize::MAX - 8191, 1 << 20), (1 << 60, 1)] {
        let outcome = allocate(&memory, size, alignment);
        assert!(matches!(outcome, Err(Error::HostMemory(_))), "{size}");
    }
}
