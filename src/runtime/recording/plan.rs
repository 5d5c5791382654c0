//! Groups a command buffer's commands into the parts of a replay.
//!
//! A section never changes, so an update cannot reach a replay that is pending. A command that has
//! been updated leaves its section, and runs alone for a while. The rest of that section is encoded
//! once more, and further updates of the same command then encode nothing else.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::command::{Form, Reach, Recorded};
use crate::command::{Member, Op, Prepared, Section, SectionRun};
use crate::error::Result;
use crate::hw::Gpu;
use crate::mm::{MemoryManager, MemoryRef};

/// No section goes past a multiple of this many commands, which bounds the cost of an update.
const MOST_COMMANDS: usize = 1024;

pub(super) enum Part {
    /// The command of this index.
    Alone(usize),
    Joined(Joined),
}

/// Commands that run as a section.
pub(super) struct Joined {
    pub commands: Range<usize>,
    section: Arc<Section>,
    /// For each of the section's sets, a launch that has them and the reach that it expects.
    set_owners: Vec<(usize, Reach)>,
    /// All that its commands need, each once.
    needs: Vec<MemoryRef>,
}

/// It takes over those sections of the `earlier` parts whose members are the same.
pub(super) fn plan(
    commands: &[Recorded],
    stays_alone: impl Fn(usize) -> bool,
    earlier: Vec<Part>,
    gpu: &Gpu,
) -> Vec<Part> {
    let mut earlier = HashMap::from_iter(earlier.into_iter().filter_map(|part| match part {
        Part::Joined(joined) => Some((joined.commands.clone(), joined)),
        Part::Alone(_) => None,
    }));
    let can_join =
        |index: usize| !matches!(commands[index].form, Form::Ordinary) && !stays_alone(index);
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < commands.len() {
        let limit = (start + 1)
            .next_multiple_of(MOST_COMMANDS)
            .min(commands.len());
        let end = (start..limit).find(|&it| !can_join(it)).unwrap_or(limit);
        let range = start..end.max(start + 1);
        start = range.end;
        let prepared = || members_of(commands, range.clone()).map(|(_, prepared, _)| prepared);
        if prepared().nth(1).is_none() {
            // A launch with no work may get some by an update.
            let has_work =
                |&it: &usize| stays_alone(it) || !matches!(commands[it].form, Form::Nothing);
            parts.extend(range.filter(has_work).map(Part::Alone));
            continue;
        }
        let is_same = |it: &Joined| {
            let members = it.section.members.iter();
            (members.map(|it| Arc::as_ptr(&it.prepared))).eq(prepared().map(Arc::as_ptr))
        };
        let kept = earlier.remove(&range).filter(is_same);
        parts.push(Part::Joined(
            kept.unwrap_or_else(|| Joined::new(commands, range, gpu)),
        ));
    }
    parts
}

/// Lets go of the section that has this command, and so of the memory that it had. The parts must be
/// planned anew.
pub(super) fn dissolve_around(command: usize, parts: &mut [Part]) {
    let start_of = |part: &Part| match part {
        Part::Alone(index) => *index,
        Part::Joined(joined) => joined.commands.start,
    };
    let earlier = parts.partition_point(|it| start_of(it) <= command);
    if let Some(part) = parts[..earlier].last_mut() {
        *part = Part::Alone(start_of(part));
    }
}

fn members_of(
    commands: &[Recorded],
    range: Range<usize>,
) -> impl Iterator<Item = (usize, &Arc<Prepared>, Reach)> {
    range.filter_map(|index| match &commands[index].form {
        Form::Member(prepared, reach) => Some((index, prepared, *reach)),
        _ => None,
    })
}

impl Joined {
    fn new(commands: &[Recorded], range: Range<usize>, gpu: &Gpu) -> Self {
        let (mut set_owners, mut indices) = (Vec::new(), HashMap::default());
        let members = members_of(commands, range.clone()).map(|(index, prepared, reach)| Member {
            prepared: prepared.clone(),
            sets: commands[index].launch().map(|launch| {
                *indices
                    .entry((launch.kernel.identity_of_sets(), reach))
                    .or_insert_with(|| {
                        set_owners.push((index, reach));
                        set_owners.len() - 1
                    })
            }),
        });
        let section = Arc::new(Section::new(members.collect(), gpu));
        let mut seen = HashSet::default();
        let needs = members_of(commands, range.clone()).flat_map(|(it, ..)| &commands[it].needs);
        let needs = needs.map(|(memory, _)| memory).filter(|memory| {
            seen.insert(match memory {
                MemoryRef::Whole(allocation) => Arc::as_ptr(allocation).addr(),
                MemoryRef::Region(region) => Arc::as_ptr(region).addr(),
            })
        });
        Self {
            needs: needs.cloned().collect(),
            commands: range,
            section,
            set_owners,
        }
    }

    pub fn needs_freed_memory(&self) -> bool {
        self.needs.iter().any(MemoryRef::is_freed)
    }

    /// `None` if their reach has changed, so that the launches must be prepared again.
    pub fn op(&self, commands: &[Recorded], memory: &MemoryManager) -> Result<Option<Arc<Op>>> {
        let mut run = SectionRun {
            section: self.section.clone(),
            sets: Default::default(),
        };
        for &(owner, reach) in &self.set_owners {
            let launch = commands[owner].launch().expect("only a launch has sets");
            let sets = launch.kernel.pointer_sets()?;
            if Reach::of(&sets, memory) != reach {
                return Ok(None);
            }
            run.sets.push(sets);
        }
        Ok(Some(Arc::new(Op::Section(run))))
    }
}
