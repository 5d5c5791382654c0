//! What each submission needed resident. A trace names a set once and refers to it, and so does
//! this: nothing here costs a set's size for each submission that uses it.

use std::collections::{HashMap, HashSet};
use std::fmt;

use rescl::trace::record::{MemoryKind, Need, Reason};

use super::model::{Process, Submission};
use super::words;

/// Enough for the sets that a program alternates between.
const MOST_REMEMBERED: usize = 256;

pub struct Residency<'a> {
    process: &'a Process,
    /// The process's sets in order, then the SVM of each context and its USM of each kind.
    pub groups: Vec<Group>,
    /// Indices of the latter, by context, need, and for device USM the device.
    wholes: HashMap<(u64, Need, Option<u32>), usize>,
    footprints: HashMap<Vec<Version>, (Vec<usize>, u64)>,
}

/// Allocations that submissions need together.
pub struct Group {
    pub why: Why,
    /// Indices of allocations, sorted, and so in order of time too.
    pub members: Vec<usize>,
    /// When members were freed, sorted.
    frees: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Why {
    Direct(Reason),
    Set(u64),
    AllSvm,
    Indirect(MemoryKind),
}

pub struct Needs {
    /// Indices of allocations.
    pub direct: Vec<(usize, Reason)>,
    pub uses: Vec<Use>,
}

/// The members of a group that were made by `until`, and not freed before `since`.
#[derive(Clone, Copy)]
pub struct Use {
    pub group: usize,
    pub since: u64,
    pub until: u64,
}

/// A group, and how many of its members had been made and freed.
type Version = (usize, usize, usize);

/// The distinct buffer objects of a submission.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub objects: usize,
    pub bytes: u64,
}

impl<'a> Residency<'a> {
    pub fn new(process: &'a Process) -> Self {
        let group = |why, members| Group {
            why,
            members,
            frees: Vec::new(),
        };
        let sets = process.sets.iter();
        let mut groups: Vec<_> = sets
            .map(|set| group(Why::Set(set.id), set.members.clone()))
            .collect();
        let mut wholes = HashMap::new();
        for (index, allocation) in process.allocations.iter().enumerate() {
            let (record, kind) = (&allocation.record, allocation.record.kind);
            let both = [
                kind.is_svm().then_some((Need::AllSvm, None, Why::AllSvm)),
                kind.is_usm()
                    .then_some((Need::Usm(kind), record.device, Why::Indirect(kind))),
            ];
            for (need, device, why) in both.into_iter().flatten() {
                let at = *wholes
                    .entry((record.context, need, device))
                    .or_insert(groups.len());
                if at == groups.len() {
                    groups.push(group(why, Vec::new()));
                }
                groups[at].members.push(index);
            }
        }
        for Group { members, frees, .. } in &mut groups {
            frees.extend(
                members
                    .iter()
                    .map(|&index| process.allocations[index].freed_at()),
            );
            frees.sort_unstable();
        }
        Self {
            process,
            groups,
            wholes,
            footprints: HashMap::new(),
        }
    }

    pub fn needs(&self, submission: &Submission) -> Needs {
        let process = self.process;
        let until = submission.time;
        let mut first_uses: HashMap<Need, u64> = HashMap::new();
        for launch in process.launches_of(submission) {
            let sets = launch.record.sets.iter().map(|&id| Need::Set(id));
            let usm = launch.record.indirect.iter().map(|&kind| Need::Usm(kind));
            for need in sets.chain(usm).chain([Need::AllSvm]) {
                let first = first_uses.entry(need).or_insert(until);
                *first = launch.time.min(*first);
            }
        }
        let (mut direct, mut uses) = (Vec::new(), Vec::new());
        for need in &submission.record.needs {
            let group = match *need {
                Need::Allocation(id, reason) => {
                    direct.extend(
                        process
                            .allocations
                            .index_of(id)
                            .map(|index| (index, reason)),
                    );
                    continue;
                }
                Need::Set(id) => process.sets.index_of(id),
                Need::AllSvm | Need::Usm(_) => {
                    let record = &submission.record;
                    let device =
                        (*need == Need::Usm(MemoryKind::DeviceUsm)).then_some(record.device);
                    self.wholes.get(&(record.context, *need, device)).copied()
                }
            };
            let since = first_uses.get(need).copied().unwrap_or(until);
            uses.extend(group.map(|group| Use {
                group,
                since,
                until,
            }));
        }
        let mut seen = HashSet::new();
        direct.retain(|entry| seen.insert(*entry));
        uses.sort_unstable_by_key(|used| used.group);
        uses.dedup_by_key(|used| used.group);
        Needs { direct, uses }
    }

    pub fn members(&self, used: Use) -> impl Iterator<Item = usize> {
        let made = self.version(used).1;
        let members = self.groups[used.group].members[..made].iter().copied();
        members.filter(move |&index| self.process.allocations[index].freed_at() >= used.since)
    }

    pub fn member_count(&self, used: Use) -> usize {
        let (_, made, freed) = self.version(used);
        made.saturating_sub(freed)
    }

    /// Every reason that the submission had for the allocation.
    pub fn reasons(&self, needs: &Needs, index: usize) -> Vec<Why> {
        let allocation = &self.process.allocations[index];
        let direct = needs.direct.iter().filter(|(listed, _)| *listed == index);
        let groups = needs.uses.iter().filter(|used| {
            allocation.time <= used.until
                && allocation.freed_at() >= used.since
                && self.groups[used.group]
                    .members
                    .binary_search(&index)
                    .is_ok()
        });
        (direct.map(|&(_, reason)| Why::Direct(reason)))
            .chain(groups.map(|used| self.groups[used.group].why))
            .collect()
    }

    pub fn footprint(&mut self, needs: &Needs) -> Footprint {
        let process = self.process;
        let bytes = |objects: &[usize]| {
            let sizes = objects.iter().map(|&index| process.objects[index].size);
            sizes.fold(0, u64::saturating_add)
        };
        let key: Vec<_> = needs.uses.iter().map(|&used| self.version(used)).collect();
        if !self.footprints.contains_key(&key) {
            let objects = self.objects(needs.uses.iter().flat_map(|&used| self.members(used)));
            if self.footprints.len() == MOST_REMEMBERED {
                self.footprints.clear();
            }
            let total = bytes(&objects);
            self.footprints.insert(key.clone(), (objects, total));
        }
        let (shared, shared_bytes) = &self.footprints[&key];
        let mut own = self.objects(needs.direct.iter().map(|&(index, _)| index));
        own.retain(|object| shared.binary_search(object).is_err());
        Footprint {
            objects: shared.len() + own.len(),
            bytes: shared_bytes.saturating_add(bytes(&own)),
        }
    }

    fn objects(&self, allocations: impl Iterator<Item = usize>) -> Vec<usize> {
        let objects = allocations.filter_map(|index| self.process.allocations[index].object);
        let mut objects: Vec<_> = objects.collect();
        objects.sort_unstable();
        objects.dedup();
        objects
    }

    fn version(&self, used: Use) -> Version {
        let Group { members, frees, .. } = &self.groups[used.group];
        let made =
            members.partition_point(|&index| self.process.allocations[index].time <= used.until);
        (
            used.group,
            made,
            frees.partition_point(|&time| time < used.since),
        )
    }
}

/// The bytes of the program's live allocations, after each time that they changed.
pub fn allocated_bytes(process: &Process) -> Vec<(u64, u64)> {
    let mut changes = Vec::new();
    for allocation in process.allocations.iter().filter(|a| !a.is_the_drivers()) {
        let size = i128::from(allocation.record.size);
        changes.push((allocation.time, size));
        changes.extend(allocation.freed.as_ref().map(|freed| (freed.time, -size)));
    }
    changes.sort_by_key(|&(time, _)| time);
    let mut total = 0;
    let running = changes.into_iter().map(|(time, change)| {
        total += change;
        (time, u64::try_from(total).unwrap_or(u64::MAX))
    });
    running.collect()
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct(reason) => reason.fmt(f),
            Self::Set(id) => write!(f, "exec-info set {id}"),
            Self::Indirect(kind) => f.write_str(&words::indirect_access(&[*kind])),
            Self::AllSvm => f.write_str("RESCL_RESIDENCY=all"),
        }
    }
}
