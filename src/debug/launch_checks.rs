//! RESCL_CHECK's checks of a launch: when it is enqueued, before it runs, and after.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::allocation_info::{id_of, subject_of};
use super::canary;
use super::checker::{Checker, check_canary};
use super::diagnosis::explain_access;
use super::functions::function_of;
use super::notes::{JobNotes, SetNotes, culprit_of, declared_by, pointers_of};
use super::output::SINK;
use crate::hw::GpuAddress;
use crate::mm::{Allocation, DeviceIndex, MemoryKind, MemoryManager};
use crate::os::process_memory::{Protection, is_mapped, protection_of};
use crate::os::{self, page_size};
use crate::sched::{FreedOperand, Launch};
use crate::trace::finding::{Culprit, Kind};
use crate::trace::pointers::{Link, Pointers, Region, Source, Standing};
use crate::trace::{Finding, Stack};

/// The most findings of one kind that one launch's set gives.
const MOST_ENTRIES_REPORTED: usize = 16;
/// How much of an argument's memory is searched for system pointers, and how many values that
/// look like one are followed up.
const SCANNED_BYTES: usize = 1 << 20;
const MOST_PROBES: usize = 1024;
/// Smaller values are more likely numbers.
const LIKELY_POINTERS: Range<u64> = 1 << 32..1 << 47;

fn finding(kind: Kind, launch: Launch<'_>, call: &Stack) -> Finding {
    Finding {
        launches: vec![culprit_of(launch)],
        call: call.clone(),
        ..Finding::new(kind)
    }
}

/// For an argument that is in no live SVM allocation.
pub fn unresolved_argument(
    checker: &Checker,
    kernel: &str,
    index: usize,
    GpuAddress(pointer): GpuAddress,
    is_allowed: bool,
) {
    let freed = checker.freed_at(pointer).filter(|it| it.kind.is_svm());
    let kind = match freed {
        Some(_) => Kind::UseAfterFree,
        None if is_allowed => return,
        None => Kind::SystemPointer,
    };
    SINK.report(Finding {
        launches: vec![Culprit {
            kernel: kernel.into(),
            launch: None,
        }],
        address: Some(pointer),
        argument: Some(index as u32),
        allocations: Vec::from_iter(freed),
        call: Stack::capture(),
        ..Finding::new(kind)
    });
}

pub fn freed_before_replay(operand: FreedOperand<'_>) {
    let call = Stack::capture().replaying(Some(operand.recorded));
    let culprit = |(kernel, _): (&str, _)| Culprit {
        kernel: kernel.into(),
        launch: None,
    };
    SINK.report(Finding {
        launches: Vec::from_iter(operand.argument.map(culprit)),
        argument: operand.argument.map(|(_, index)| index as u32),
        command: (operand.argument.is_none()).then(|| function_of(operand.kind, &call).into()),
        address: Some(operand.memory.addresses().start),
        allocations: vec![subject_of(operand.memory.allocation())],
        call,
        ..Finding::new(Kind::UseAfterFree)
    });
}

/// Looks for entries of its sets that have been freed, or that were in no allocation.
pub fn at_enqueue(checker: &Checker, launch: Launch<'_>, call: &Stack) {
    let (sets, is_denied) = (&launch.dispatch.sets, launch.dispatch.system_svm.is_denied);
    let declared = LazyCell::new(|| Vec::from_iter(declared_by(launch.dispatch).map(|it| it.0)));
    for (snapshot, is_svm) in [(&sets.svm, true), (&sets.usm, true), (&sets.buffers, false)] {
        let Some((snapshot, notes)) = snapshot
            .as_ref()
            .and_then(|it| Some((it, SetNotes::of(&it.set)?)))
        else {
            continue;
        };
        if snapshot.version() > 0 {
            let held: HashSet<_> = declared.iter().map(|it| id_of(it.allocation())).collect();
            let gone = notes.members.iter().filter(|id| !held.contains(id));
            for &id in gone.take(MOST_ENTRIES_REPORTED) {
                let freed = (checker.allocations.lock().freed())
                    .find(|it| it.id == id)
                    .cloned();
                SINK.report(Finding {
                    address: freed.as_ref().map(|it| it.address),
                    allocations: Vec::from_iter(freed),
                    ..finding(Kind::StaleEntry, launch, call)
                });
            }
        }
        let are_harmless = &notes.are_strays_harmless[usize::from(is_denied)];
        if snapshot.set.unresolved.is_empty() || are_harmless.load(Ordering::Relaxed) {
            continue;
        }
        // A pointer just past the end of declared memory is as harmless as it is in C.
        let ends = declared.iter().map(|it| it.addresses().end);
        let harmless: HashSet<_> = ends.chain([0]).collect();
        let unresolved = snapshot.set.unresolved.iter().map(|it| it.0);
        let reported = (unresolved.filter(|pointer| !harmless.contains(pointer)))
            .filter_map(entry_judge(checker, launch, notes, is_svm))
            .take(MOST_ENTRIES_REPORTED)
            .map(|found| SINK.report(found));
        are_harmless.store(reported.count() == 0, Ordering::Relaxed);
    }
}

/// The enqueue's stack, unless the kernel is the driver's.
fn call_of(launch: Launch<'_>) -> Option<&Stack> {
    let notes = JobNotes::of(launch.job).filter(|_| !launch.dispatch.is_blit)?;
    Some(&notes.call)
}

/// Just before the submission of these launches. A kernel with no checks in its code is alone there.
pub fn before(
    checker: &Checker,
    memory: &MemoryManager,
    device: DeviceIndex,
    launches: &[Launch<'_>],
) -> os::Result<()> {
    checker.kernels.submitting(memory, device, launches)?;
    for &launch in launches {
        (checker.visibility[device].lock()).enter(memory, device, launch)?;
        let Some(call) = call_of(launch).filter(|_| launch.dispatch.is_unchecked()) else {
            continue;
        };
        // Damage that is there already is not this launch's doing.
        declared_by(launch.dispatch)
            .for_each(|(it, _)| check_canary(it.allocation(), Vec::new(), call));
        // Without system SVM, following such a pointer faults, which is better evidence.
        if launch.dispatch.system_svm.is_denied && memory.has_system_svm() {
            search_for_system_pointers(memory, checker, launch, call);
        }
    }
    Ok(())
}

/// When that submission has ended.
pub fn after(
    checker: &Checker,
    memory: &MemoryManager,
    device: DeviceIndex,
    launch: Launch<'_>,
    has_succeeded: bool,
) {
    checker.visibility[device].lock().leave(launch);
    let Some(call) = call_of(launch) else {
        return;
    };
    if !launch.dispatch.is_unchecked() {
        let explain = |found| explain_access(memory, checker, launch, found);
        return checker.kernels.ended(memory, launch, call, &explain);
    }
    for (memory, _) in declared_by(launch.dispatch) {
        match has_succeeded {
            true => check_canary(memory.allocation(), vec![culprit_of(launch)], call),
            // An overrun that went on to fault has had its report.
            false => canary::paint(memory.allocation()),
        }
    }
}

/// Tells what is wrong with an entry that was in no allocation. It takes them in order.
fn entry_judge(
    checker: &Checker,
    launch: Launch<'_>,
    set: &SetNotes,
    is_svm_set: bool,
) -> impl FnMut(u64) -> Option<Finding> {
    let (system_svm, mut accepted_page) = (launch.dispatch.system_svm, None);
    move |pointer| {
        let page = Some(pointer / page_size() as u64);
        if page == accepted_page {
            return None;
        }
        let freed = checker.freed_at(pointer);
        let is_system = is_svm_set && is_mapped(pointer as usize);
        let kind = match freed {
            Some(_) => Kind::StaleEntry,
            None if is_system && system_svm.is_denied => Kind::SystemPointer,
            None if is_system && system_svm.is_allowed => {
                accepted_page = page;
                return None;
            }
            None => Kind::UnknownEntry,
        };
        Some(Finding {
            address: Some(pointer),
            allocations: Vec::from_iter(freed),
            // The entry was wrong from the start.
            launches: vec![Culprit {
                launch: None,
                ..culprit_of(launch)
            }],
            call: set.call.clone(),
            ..Finding::new(kind)
        })
    }
}

pub fn check_maps(memory: &MemoryManager, launch: Launch<'_>) {
    if let Some(call) = call_of(launch) {
        (memory.mapped_allocations().iter()).for_each(|it| check_map(launch, it, call));
    }
}

fn check_map(launch: Launch<'_>, allocation: &Allocation, call: &Stack) {
    if allocation.kind().map_or(
        allocation.shared_address().is_none(),
        MemoryKind::is_fine_grain,
    ) {
        return;
    }
    let (uses, mut sets) = (
        launch.dispatch.arguments.uses.iter(),
        launch.dispatch.sets.declared(),
    );
    let named = uses.filter(|it| std::ptr::eq(&**it.memory.allocation(), allocation));
    let in_set = sets
        .any(|it| it.set.contains(allocation))
        .then(|| (0..allocation.size(), None));
    let mut parts = (named.map(|it| (it.memory.range(), Some(it.argument as u32)))).chain(in_set);
    let written = |used: Range<usize>| allocation.maps_if_any()?.surely_written(used);
    let Some((map, (used, argument))) =
        parts.find_map(|part| Some((written(part.0.clone())?, part)))
    else {
        return;
    };
    let certain = map.start <= used.start && used.end <= map.end;
    let doubt = "only part of it is mapped, and the kernel may keep to the rest";
    SINK.report(Finding {
        certain,
        notes: Vec::from_iter((!certain).then(|| doubt.into())),
        address: Some(allocation.address().0 + map.start as u64),
        argument,
        allocations: vec![subject_of(allocation)],
        ..finding(Kind::LaunchWhileMapped, launch, call)
    });
}

/// With the flag false, the specification lets a driver assume that no SVM argument holds a system
/// pointer. A GPU with XNACK follows one all the same, and shows nothing of it.
fn search_for_system_pointers(
    memory: &MemoryManager,
    checker: &Checker,
    launch: Launch<'_>,
    call: &Stack,
) {
    let is_system = |&(_, value): &(usize, u64)| {
        let (address, at) = (GpuAddress(value), value as usize);
        is_mapped(at)
            && checker.freed_at(value).is_none()
            && memory.addressed_buffers.containing(address).is_none()
            && protection_of(at..at + 1) > Protection::None
    };
    for (declared, argument) in declared_by(launch.dispatch) {
        let allocation = declared.allocation();
        let is_svm = allocation.kind().is_some_and(MemoryKind::is_svm);
        let Some(index) = argument.filter(|_| is_svm) else {
            continue;
        };
        let mut bytes = vec![0; allocation.size().min(SCANNED_BYTES)];
        allocation.read_gpu_copy(0, &mut bytes);
        let words = bytes.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it));
        let outside_svm = (0..).step_by(8).zip(words).filter(|&(_, value)| {
            LIKELY_POINTERS.contains(&value)
                && (memory.svm.reaching(GpuAddress(value)).iter()).all(Option::is_none)
        });
        if let Some((offset, value)) = outside_svm.take(MOST_PROBES).find(is_system) {
            let (id, address) = (id_of(allocation), allocation.address().0);
            let given = pointers_of(launch.dispatch).find(|(at, _)| *at == index);
            let first = Link {
                from: Source::Argument(index),
                pointer: given.map_or(address, |it| it.1),
                to: Some(id),
            };
            let from = Source::Memory {
                allocation: id,
                offset: offset as u64,
            };
            let (size, standing) = (allocation.size() as u64, Standing::Declared);
            SINK.report(Finding {
                certain: false,
                address: Some(value),
                argument,
                pointers: Some(Pointers {
                    chain: vec![first, Link { from, pointer: value, to: None }],
                    regions: vec![Region { id, address, size, standing }],
                    ..Pointers::default()
                }),
                notes: vec!["this GPU follows such a pointer without a fault, so whether the kernel does cannot be seen".into()],
                ..finding(Kind::SystemPointer, launch, call)
            });
        }
    }
}
