//! The residency advisor: what each kernel declares, against what its launches touch.
//!
//! It speaks of the memory that the kernel's last launch declared. An argument is idle if no launch
//! followed it, and a member of a set if none did for as long as it has been a member. Indirect access
//! to USM counts only where it has a cost, and there a touch by any kernel counts for all.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use super::members::{Member, Members};
use super::record::Record;
use super::tables::SetTable;
use super::usm;
use crate::compiler::ArgKind;
use crate::debug::allocation_info::id_of;
use crate::hw::Backend;
use crate::mm::{DeviceIndex, LARGE, MemoryManager};
use crate::os::sync::Mutex;
use crate::os::{PerProcess, page_size};
use crate::sched::Launch;
use crate::trace::finding::{Amount, Culprit, Kind, Residency};
use crate::trace::{Finding, Stack};

const MOST_KERNELS: usize = 10;
const MOST_SHOWN: usize = 3;
/// What a submission on the render node pays for each entry of its list, and for each page of a
/// userptr, at the high end of the estimates in docs/simulator/cost.md.
const NANOSECONDS: [u64; 2] = [300, 100];
/// The size to which slabs grow, in which small allocations share a buffer object.
const SLAB_BYTES: u64 = 16 << 20;

/// By the kernels' names.
static KERNELS: PerProcess<Mutex<HashMap<String, Usage>>> = PerProcess::new();

#[derive(Default)]
struct Usage {
    launches: u64,
    call: Stack,
    /// Whether each submission lists its memory, as on the render node.
    is_listed: bool,
    /// For each pointer argument, whether a launch has followed it.
    followed: Vec<bool>,
    /// The id and the size of the memory of the last launch's arguments that one has.
    touched: Vec<(u64, u64)>,
    idle: Vec<Member>,
    /// The three that the application gave, and then the USM of indirect access.
    sets: [Option<(Weak<SetTable>, Arc<Members>)>; 4],
}

fn members_of((table, members): &(Weak<SetTable>, Arc<Members>)) -> Vec<Member> {
    table
        .upgrade()
        .inspect(|it| members.note_touches(&it.entries.piece));
    members.0.lock().clone()
}

/// For a launch that has ended.
pub fn note(launch: Launch<'_>, record: &Record, call: &Stack, memory: &MemoryManager) {
    let is_listed = memory.vms()[DeviceIndex::FIRST].caps().backend == Backend::Drm;
    let (dispatch, mut kernels) = (launch.dispatch, KERNELS.get().lock());
    if !kernels.contains_key(dispatch.name()) {
        kernels.insert(dispatch.name().into(), Usage::default());
    }
    let usage = kernels.get_mut(dispatch.name()).expect("it has been added");
    (usage.launches, usage.call, usage.is_listed) = (usage.launches + 1, call.clone(), is_listed);
    usage.touched.clear();
    usage.idle.clear();
    let pointers = dispatch
        .code
        .info()
        .args
        .iter()
        .enumerate()
        .filter(|it| it.1.kind != ArgKind::Value);
    let mut uses = dispatch.arguments.uses.iter().peekable();
    for (number, (index, declared)) in pointers.enumerate() {
        usage
            .followed
            .resize(usage.followed.len().max(number + 1), false);
        // The checks do not see what the texture units do, or the functions of pipes.
        let is_unseen = matches!(declared.kind, ArgKind::Image { .. } | ArgKind::Pipe { .. });
        usage.followed[number] |= is_unseen || record.argument(number).is_touched != 0;
        while let Some(used) = uses.next_if(|it| it.argument == index) {
            let allocation = used.memory.allocation();
            match usage.followed[number] {
                true => usage
                    .touched
                    .push((id_of(allocation), allocation.size() as u64)),
                false => usage.idle.push(Member::of(allocation)),
            }
        }
    }
    let indirect = record.usm.lock()[1]
        .clone()
        .filter(|_| usm::is_costly(memory));
    let tables = record.sets[..3].iter().chain([&indirect]);
    for (known, table) in usage.sets.iter_mut().zip(tables) {
        match (&*known, table) {
            (Some(known), Some(table)) if Arc::ptr_eq(&known.1, &table.members) => continue,
            (Some(known), Some(table)) => {
                let touched = members_of(known).into_iter().filter(|it| it.is_touched);
                let touched: HashSet<_> = touched.map(|it| it.subject.id).collect();
                for member in table.members.0.lock().iter_mut() {
                    member.is_touched |= touched.contains(&member.subject.id);
                }
            }
            _ => {}
        }
        *known = table
            .as_ref()
            .map(|it| (Arc::downgrade(it), it.members.clone()));
    }
}

/// Gives a note for each of the kernels with the most idle bytes.
pub fn idle_memory_notes() -> impl Iterator<Item = Finding> {
    let kernels = std::mem::take(&mut *KERNELS.get().lock());
    let mut notes = Vec::from_iter(
        kernels
            .into_iter()
            .filter_map(|(name, usage)| advice(name, usage)),
    );
    notes.sort_by_cached_key(|(bytes, note)| (Reverse(*bytes), note.launches[0].kernel.clone()));
    notes.into_iter().take(MOST_KERNELS).map(|(_, note)| note)
}

/// With the idle bytes. `None` if there are none.
fn advice(kernel: String, usage: Usage) -> Option<(u64, Finding)> {
    let [given @ .., indirect] = &usage.sets;
    let indirect = indirect
        .iter()
        .flat_map(members_of)
        .filter(|it| it.is_listed);
    let given = given.iter().flatten().flat_map(members_of);
    let members = Vec::from_iter(given.chain(indirect).chain(usage.idle));
    let in_sets = members
        .iter()
        .filter(|it| it.is_touched)
        .map(|it| (it.subject.id, it.subject.size));
    let touched: HashMap<_, _> = in_sets.chain(usage.touched).collect();
    let mut idle = Vec::from_iter(
        members
            .into_iter()
            .filter(|it| !touched.contains_key(&it.subject.id)),
    );
    idle.sort_by_key(|it| (Reverse(it.subject.size), it.subject.id));
    idle.dedup_by_key(|it| it.subject.id);
    let bytes_of = |is_counted: &dyn Fn(&Member) -> bool| -> u64 {
        idle.iter()
            .filter(|it| is_counted(it))
            .map(|it| it.subject.size)
            .sum()
    };
    let idle_bytes = Some(bytes_of(&|_| true)).filter(|&it| it > 0)?;
    let is_small = |it: &Member| it.subject.size < LARGE as u64;
    let large = idle
        .iter()
        .filter(|it| it.is_listed && !is_small(it))
        .count() as u64;
    let objects = large + bytes_of(&|it| it.is_listed && is_small(it)) / SLAB_BYTES;
    let pages = bytes_of(&|it| it.is_userptr) / page_size() as u64;
    let [objects, pages] = [objects, pages].map(|it| it * u64::from(usage.is_listed));
    let touched = Amount {
        allocations: touched.len() as u64,
        bytes: touched.values().sum(),
    };
    let residency = Residency {
        launches: usage.launches,
        declared: Amount {
            allocations: touched.allocations + idle.len() as u64,
            bytes: touched.bytes + idle_bytes,
        },
        touched,
        idle_buffer_objects: objects,
        idle_userptr_pages: pages,
        estimated_ns_per_launch: objects * NANOSECONDS[0] + pages * NANOSECONDS[1],
    };
    let note = Finding {
        launches: vec![Culprit {
            kernel,
            launch: None,
        }],
        allocations: idle
            .into_iter()
            .take(MOST_SHOWN)
            .map(|it| it.subject)
            .collect(),
        residency: Some(residency),
        call: usage.call,
        ..Finding::new(Kind::IdleResidency)
    };
    Some((idle_bytes, note))
}
