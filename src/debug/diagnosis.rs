//! Explains an access to memory that a launch does not have. Checked code tells its bytes. Otherwise
//! the submission is lost, and all that Linux tells of the fault is its page and direction.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::allocation_info::{id_of, recorded_kind, subject_of};
use super::checker::Checker;
use super::notes::{JobNotes, culprit_of, is_within, pointers_of, reached_by, scope_of};
use super::output::SINK;
use crate::command::Dispatch;
use crate::compiler::ArgKind;
use crate::hw::{DeviceLost, GPU_PAGE};
use crate::mm::{Allocation, DeviceIndex, MemoryManager, UsmKinds};
use crate::os::process_memory::{NULL_RANGE, Protection, protection_of};
use crate::sched::{Launch, LossReport, name_kernels};
use crate::trace::finding::{Access, Kind, Subject};
use crate::trace::pointers::{self, Region, Standing, Target};
use crate::trace::text::KernelName;
use crate::trace::{Finding, Stack};

/// How far from an allocation an access still suggests an overrun.
const NEAR: u64 = 64 << 10;

/// Logs the cause, and returns it.
pub fn explain_loss(
    memory: &MemoryManager,
    checker: Option<&Checker>,
    report: &LossReport<'_>,
) -> String {
    let &LossReport {
        loss,
        launches,
        others_ran,
    } = report;
    let (scene, mut finding) = match (loss, launches) {
        (DeviceLost::Fault { page, write }, [_, ..]) => {
            // Where reading is allowed, only a write can have faulted.
            let may_write = write != Some(false);
            let scene = Scene::new(memory, checker, launches, (page.0, GPU_PAGE), may_write);
            let finding = Finding {
                address: Some(page.0),
                page_only: true,
                access: write.map(|write| if write { Access::Write } else { Access::Read }),
                ..scene.explain()
            };
            (Some(scene), finding)
        }
        (DeviceLost::Violation, [_, ..]) => {
            let note = "the GPU tells no address that is outside its address space; an illegal \
                        instruction looks the same";
            let mut finding = blame(launches, Kind::WildAccess);
            finding.notes.push(note.into());
            (None, finding)
        }
        _ => return report_plainly(launches, loss),
    };
    if others_ran {
        finding.certain = false;
        (finding.notes).push("another queue had work on a GPU, and may be the one at fault".into());
    }
    if memory.vms()[DeviceIndex::FIRST].caps().shares_faults {
        let note = "KFD has stopped all queues that share this address space; other contexts that \
                    were in it go on with the render node, without system SVM";
        finding.notes.push(note.into());
    }
    match (checker, launches) {
        (Some(_), [launch]) if was_told_at_enqueue(&finding, launch.dispatch) => {
            let text = format!("{}: {loss}", finding.symbolise().headline());
            log::error!("{text}");
            return text;
        }
        (Some(_), [launch]) => {
            if let Some(notes) = JobNotes::of(launch.job) {
                finding.call = notes.call.clone();
                scene.inspect(|scene| scene.add_pointers(launch.dispatch, &mut finding));
            }
        }
        (Some(_), _) => {}
        (None, _) => (finding.notes)
            .push("`rescl run --check` tells more: the launch, call stacks and pointers".into()),
    }
    (SINK.report(finding.clone())).unwrap_or_else(|| finding.symbolise().to_string())
}

/// Adds the kind and the memory to the finding of an access that checked code has skipped. `None` if
/// the enqueue has reported it.
pub fn explain_access(
    memory: &MemoryManager,
    checker: &Checker,
    launch: Launch<'_>,
    found: Finding,
) -> Option<Finding> {
    let (launches, write) = ([launch], found.access == Some(Access::Write));
    let scene = Scene::new(
        memory,
        Some(checker),
        &launches,
        (found.address?, found.size?),
        write,
    );
    let Finding {
        kind,
        certain,
        allocations,
        ..
    } = scene.explain();
    let kind = match kind {
        // Only some of its bytes are in the allocation.
        Kind::WildAccess | Kind::ReadOnlyWrite if !allocations.is_empty() => Kind::Overrun,
        _ => kind,
    };
    let mut finding = Finding {
        kind,
        certain,
        allocations,
        argument: None,
        ..found
    };
    if SINK.is_new(&finding) {
        scene.add_pointers(launch.dispatch, &mut finding);
    }
    (!was_told_at_enqueue(&finding, launch.dispatch)).then_some(finding)
}

fn report_plainly(launches: &[Launch<'_>], loss: DeviceLost) -> String {
    let text = match (launches, loss) {
        ([], DeviceLost::Fault { .. } | DeviceLost::Violation | DeviceLost::Trap) => {
            format!("in other work of this process: {loss}")
        }
        ([], _) => loss.to_string(),
        ([one], _) => format!("kernel `{}`: {loss}", KernelName(one.dispatch.name())),
        _ => format!(
            "in one of {}: {loss}",
            name_kernels(launches.iter().copied())
        ),
    };
    log::error!("{text}");
    text
}

fn blame(launches: &[Launch<'_>], kind: Kind) -> Finding {
    Finding {
        launches: launches.iter().copied().map(culprit_of).collect(),
        ..Finding::new(kind)
    }
}

/// With system SVM, a launch goes ahead though an argument has been freed.
fn was_told_at_enqueue(finding: &Finding, dispatch: &Dispatch) -> bool {
    let (Kind::UseAfterFree, [freed]) = (finding.kind, &finding.allocations[..]) else {
        return false;
    };
    let is_in_it = |(_, pointer): (u32, u64)| pointer.wrapping_sub(freed.address) <= freed.size;
    !dispatch.arguments.has_stray_pointer && pointers_of(dispatch).any(is_in_it)
}

/// The pointer arguments, and then the words of the others, as a struct may hold pointers.
fn roots_of(dispatch: &Dispatch) -> Vec<(u32, u64)> {
    let by_value = (0..)
        .zip(&dispatch.code.info().args)
        .filter(|(_, it)| it.kind == ArgKind::Value);
    let words = by_value.flat_map(|(index, argument)| {
        let offsets = (0..argument.size / 8).map(|word| argument.offset + word * 8);
        offsets.map(move |offset| (index, dispatch.arguments.word_at(offset)))
    });
    pointers_of(dispatch).chain(words).collect()
}

struct Scene<'a> {
    memory: &'a MemoryManager,
    is_checked: bool,
    launches: &'a [Launch<'a>],
    /// Those that were accessed, or their page.
    bytes: Range<u64>,
    write: bool,
    /// The application's memory, as far as it is known, by id.
    live: HashMap<u64, Arc<Allocation>>,
    /// Of those that had one address, the newest is first.
    freed: Vec<Subject>,
}

impl<'a> Scene<'a> {
    fn new(
        memory: &'a MemoryManager,
        checker: Option<&Checker>,
        launches: &'a [Launch<'a>],
        (start, size): (u64, u64),
        write: bool,
    ) -> Self {
        let mut known = memory.svm.all();
        let named = launches.iter().flat_map(|it| &it.dispatch.arguments.uses);
        known.extend(named.map(|used| used.memory.allocation().clone()));
        known.extend((memory.addressed_buffers.all().iter()).map(|it| it.allocation().clone()));
        let freed = match checker {
            Some(checker) => {
                let log = checker.allocations.lock();
                known.extend(log.live());
                log.freed().cloned().collect()
            }
            None => (memory.svm.recently_freed().into_iter())
                .map(|(addresses, kind)| Subject {
                    freed: Some(Stack::default()),
                    ..Subject::new(
                        addresses.start,
                        recorded_kind(kind),
                        addresses.start,
                        addresses.end - addresses.start,
                    )
                })
                .collect(),
        };
        Self {
            memory,
            is_checked: checker.is_some(),
            launches,
            bytes: start..start.saturating_add(size),
            write,
            live: known.into_iter().map(|it| (id_of(&it), it)).collect(),
            freed,
        }
    }

    /// The bytes between those and a range; `None` if they overlap.
    fn gap_to(&self, range: Range<u64>) -> Option<u64> {
        (range.start.checked_sub(self.bytes.end)).or(self.bytes.start.checked_sub(range.end))
    }

    fn finding(&self, kind: Kind, allocations: Vec<Subject>) -> Finding {
        Finding {
            allocations,
            ..blame(self.launches, kind)
        }
    }

    fn explain(&self) -> Finding {
        if self.bytes.start < NULL_RANGE {
            return self.finding(Kind::NullAccess, Vec::new());
        }
        let declared = self.declared();
        let mut inside: Vec<_> = (self.live.values())
            .filter(|it| self.gap_to(it.addresses()).is_none())
            .collect();
        inside.sort_by_key(|it| it.address());
        if let Some(first) = inside.first() {
            let subjects = inside.iter().map(|it| subject_of(it)).collect();
            if !declared.contains(&id_of(first)) {
                let mut finding = self.finding(Kind::UndeclaredAccess, subjects);
                let has_flag = |it: &Launch<'_>| it.dispatch.indirect.contains(UsmKinds::DEVICE);
                if first.owner().is_some() && self.launches.iter().all(has_flag) {
                    finding
                        .notes
                        .push("it is the memory of another device, which no flag helps".into());
                }
                return finding;
            } else if self.write && !first.block().gpu_writes {
                return self.finding(Kind::ReadOnlyWrite, subjects);
            }
            return self.finding(Kind::WildAccess, subjects);
        }

        let was_here = |it: &&Subject| self.gap_to(it.address..it.address + it.size).is_none();
        let mut addresses = HashSet::new();
        let freed = self.freed.iter().filter(was_here);
        let freed: Vec<_> = freed
            .filter(|it| addresses.insert(it.address))
            .cloned()
            .collect();
        if !freed.is_empty() {
            return Finding {
                // Only a check keeps anything else from having had the address since.
                certain: self.is_checked,
                ..self.finding(Kind::UseAfterFree, freed)
            };
        }
        self.explain_outside(&declared)
    }

    /// For a page that has held no allocation.
    fn explain_outside(&self, declared: &HashSet<u64>) -> Finding {
        let is_ours = |it: &Arc<Allocation>| self.gap_to(it.block().surroundings()).is_none();
        let host = match self.live.values().any(is_ours) {
            true => Protection::None,
            false => protection_of(self.bytes.start as usize..self.bytes.end as usize),
        };
        let is_denied = self
            .launches
            .iter()
            .all(|it| it.dispatch.system_svm.is_denied && !it.dispatch.is_unchecked());
        match (host, self.memory.has_system_svm() && !is_denied) {
            (Protection::Read, true) if self.write => {
                return self.finding(Kind::ReadOnlyWrite, Vec::new());
            }
            (Protection::Read | Protection::ReadWrite, false) => {
                return self.finding(Kind::SystemPointer, Vec::new());
            }
            _ => {}
        }
        // A kernel runs off what it was given sooner than off anything else.
        let near = self.live.values().filter_map(|it| {
            let gap = self.gap_to(it.addresses()).filter(|&gap| gap < NEAR)?;
            Some((!declared.contains(&id_of(it)), gap, it))
        });
        match near.min_by_key(|&(is_undeclared, gap, it)| (is_undeclared, gap, it.address())) {
            Some((is_undeclared, gap, allocation)) => Finding {
                certain: !is_undeclared && gap < GPU_PAGE,
                ..self.finding(Kind::Overrun, vec![subject_of(allocation)])
            },
            None => self.finding(Kind::WildAccess, Vec::new()),
        }
    }

    /// What any of the launches has declared, by id.
    fn declared(&self) -> HashSet<u64> {
        // Launches in a row share their sets, which may be large.
        let mut ids = HashSet::new();
        let mut sets = HashSet::new();
        for Launch {
            dispatch,
            sets: own,
            ..
        } in self.launches
        {
            ids.extend((dispatch.arguments.uses.iter()).map(|it| id_of(it.memory.allocation())));
            for (snapshot, _) in own.iter() {
                // An earlier launch's snapshot has all that a later one's has.
                if sets.insert(Arc::as_ptr(&snapshot.set)) {
                    ids.extend(snapshot.members().iter().map(|it| id_of(it.allocation())));
                }
            }
        }
        ids.extend(self.within_scopes());
        ids
    }

    /// The USM that any of the launches may reach without naming it, by id.
    fn within_scopes(&self) -> impl Iterator<Item = u64> {
        let mut scopes = Vec::from_iter(self.launches.iter().map(|&it| scope_of(it)));
        scopes.dedup();
        let is_reached = move |it: &Allocation| scopes.iter().any(|&scope| is_within(scope, it));
        (self.live.iter()).filter_map(move |(&id, it)| is_reached(it).then_some(id))
    }

    /// Adds the pointers that lead to the fault.
    fn add_pointers(&self, dispatch: &Dispatch, finding: &mut Finding) {
        let target = match (finding.kind, finding.allocations.first()) {
            (Kind::UndeclaredAccess | Kind::UseAfterFree, Some(it)) => Target::Allocation(it.id),
            (Kind::SystemPointer | Kind::WildAccess | Kind::ReadOnlyWrite, None) => {
                Target::Page(self.bytes.start / GPU_PAGE * GPU_PAGE)
            }
            _ => return,
        };
        let declared: HashSet<_> = reached_by(dispatch)
            .map(|it| id_of(it.allocation()))
            .chain(self.within_scopes())
            .collect();
        let region = |subject: &Subject, standing| Region {
            id: subject.id,
            address: subject.address,
            size: subject.size,
            standing,
        };
        let live = self
            .live
            .iter()
            .map(|(id, it)| match declared.contains(id) {
                true => region(&subject_of(it), Standing::Declared),
                false => region(&subject_of(it), Standing::Undeclared),
            });
        let freed = self
            .freed
            .iter()
            .filter(|it| !self.live.contains_key(&it.id));
        let regions = live.chain(freed.map(|it| region(it, Standing::Freed)));
        let read = |region: &Region, offset: u64, bytes: &mut [u8]| {
            (self.live.get(&region.id)).is_some_and(|it| it.read_gpu_copy(offset as usize, bytes))
        };
        finding.pointers = Some(pointers::search(
            &roots_of(dispatch),
            regions.collect(),
            target,
            read,
        ));
    }
}
