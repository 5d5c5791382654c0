//! Makes findings of what a launch's kernel has reported.

use std::collections::HashSet;

use super::pools::Pools;
use super::record::Record;
use crate::command::{Dispatch, Geometry};
use crate::compiler::ArgKind;
use crate::compiler::check_record::{
    Does, Entry, GROUPS_TOLD_APART, Mistake, Object, Party, Report, Tally, VariableKind,
};
use crate::debug::allocation_info::subject_of;
use crate::debug::notes::{culprit_of, is_within, pointers_of, reached_by, scope_of};
use crate::hw::GpuAddress;
use crate::mm::{MemoryManager, UNWRITTEN};
use crate::sched::Launch;
use crate::trace::finding::{
    Access, Kind, MemoryKind, Other, Pixel, SourceLine, Subject, Subscript, WorkItem,
};
use crate::trace::{Finding, Stack};

/// In larger memory, one word may well look unwritten by chance.
const LARGEST_WITHOUT_CHANCE: u64 = 1 << 20;

/// Says what is wrong with an access that is in no memory of the launch's. `None` if it is known.
pub type Explain<'a> = &'a dyn Fn(Finding) -> Option<Finding>;

/// For a launch that has ended, in the order in which its mistakes were made.
pub fn findings_of(
    memory: &MemoryManager,
    launch: Launch<'_>,
    record: &Record,
    call: &Stack,
    pools: &Pools,
    explain: Explain<'_>,
) -> Vec<Finding> {
    let (header, reports) = (record.launch(), record.take_reports());
    let reader = Reader {
        memory,
        launch,
        dispatch: launch.dispatch,
        record,
        pools,
        explain,
    };
    let blank = Finding {
        launches: vec![culprit_of(launch)],
        call: call.clone(),
        ..Finding::new(Kind::WildAccess)
    };
    let all = reports
        .iter()
        .filter_map(|(tally, report)| reader.finding(blank.clone(), *tally, report));
    let (barriers, mut findings): (Vec<_>, Vec<_>) =
        all.partition(|it| it.kind == Kind::DivergentBarrier);

    // `a[i] += 1` is one mistake, which its write stands for. So is a race, from whichever side.
    let likeness = |it: &Finding| {
        let lines = [
            &it.source,
            it.other.as_ref().map_or(&it.source, |other| &other.source),
        ];
        let mut lines = lines.map(|it| it.as_ref().map(|it| (it.file.clone(), it.line)));
        lines.sort();
        let memory = it
            .allocations
            .first()
            .map(|it| (it.id, it.address, it.declared_at.clone()));
        (
            it.kind,
            lines,
            memory,
            it.address.filter(|_| it.kind != Kind::DataRace),
            it.pixel.as_ref().map(|it| it.at.clone()),
        )
    };
    let writes = findings
        .iter()
        .filter(|it| it.access == Some(Access::Write));
    let (written, mut seen): (HashSet<_>, _) = (writes.map(likeness).collect(), HashSet::new());
    findings.retain(|it| {
        (it.access == Some(Access::Write) || !written.contains(&likeness(it)))
            && seen.insert(likeness(it))
    });

    // What is wrong there is the memory, on whichever line it is used.
    let mut missing = HashSet::new();
    findings.retain(|it| match (it.kind, it.allocations.first()) {
        (Kind::UndeclaredAccess | Kind::UseAfterFree, Some(memory)) => missing.insert(memory.id),
        _ => true,
    });

    // Once work-items are out of step, every later barrier looks wrong too.
    let mut barriers = barriers.into_iter().filter(|_| header.was_stopped == 0);
    if let Some(first) = barriers.next() {
        let other = barriers.next().map(|it| Other {
            source: it.source,
            work_item: it.work_item,
            ..Other::default()
        });
        findings.insert(0, Finding { other, ..first });
    }
    let notes = [
        (
            header.was_stopped,
            "work-items that kept making a skipped read were stopped",
        ),
        (
            header.reports_lost,
            "the launch made more mistakes than it had room to report",
        ),
    ];
    if let Some(last) = findings.last_mut() {
        last.notes
            .extend(notes.iter().filter(|it| it.0 != 0).map(|it| it.1.into()));
    }
    findings
}

struct Reader<'a> {
    memory: &'a MemoryManager,
    launch: Launch<'a>,
    dispatch: &'a Dispatch,
    record: &'a Record,
    pools: &'a Pools,
    explain: Explain<'a>,
}

impl Reader<'_> {
    fn finding(&self, mut finding: Finding, tally: Tally, report: &Report) -> Option<Finding> {
        let mistake = tally.mistake(report)?;
        finding.source = self.source(tally.place());
        finding.work_item = Some(work_item(
            &self.dispatch.geometry,
            report.group,
            report.item,
        ));
        finding.occurrences = Some(tally.count.into());
        if let Mistake::Barrier { arrivals, items } = mistake {
            finding.notes.push(match arrivals == items {
                true => "the group's work-items were at different barriers".into(),
                false => format!("{arrivals} of the group's {items} work-items reached a barrier"),
            });
            return Some(Finding {
                kind: Kind::DivergentBarrier,
                ..finding
            });
        }
        let writes =
            tally.does().contains(Does::WRITES) && !matches!(mistake, Mistake::Unwritten { .. });
        finding.access = Some(if writes { Access::Write } else { Access::Read });
        finding.skipped = matches!(
            mistake,
            Mistake::Outside | Mistake::ReadOnly | Mistake::Subscript { .. }
        );

        let object = Object::of(report.object);
        let (origin, address) = match object {
            Object::Variable { kind, size, number } => {
                (Some(self.variable(kind, size, number)), report.offset)
            }
            Object::Entry {
                address,
                is_looked_up,
            } => {
                let (entry, index) = self.record.entry_at(address)?;
                finding.argument = index
                    .filter(|_| !is_looked_up)
                    .and_then(|it| self.argument(it));
                (self.subject(entry), entry.start.wrapping_add(report.offset))
            }
            Object::None => (None, report.offset),
        };
        if let Mistake::Pixel { at, extent, axes } = mistake {
            let (at, extent) = (at[..axes].into(), extent[..axes].into());
            return Some(Finding {
                kind: Kind::Overrun,
                pixel: Some(Pixel { at, extent }),
                allocations: Vec::from_iter(origin.filter(|it| it.kind.has_addresses())),
                ..finding
            });
        }
        (finding.address, finding.size) = (Some(address), Some(report.size));
        let landing = || self.declared_at(address);
        let subject = match mistake {
            Mistake::Outside if origin.is_none() => {
                return (self.explain)(with_hint(finding, address));
            }
            Mistake::Outside => origin,
            Mistake::InNoSlot | Mistake::InOtherMemory => {
                return self.beside_object(finding, mistake, object, origin);
            }
            _ if matches!(object, Object::Variable { .. }) => origin,
            _ => origin
                .filter(|it| address.wrapping_sub(it.address) < it.size)
                .or_else(landing),
        };
        finding.kind = match mistake {
            Mistake::ReadOnly => Kind::ReadOnlyWrite,
            Mistake::Subscript { index, length } => {
                finding.subscript = Some(Subscript { index, length });
                Kind::Overrun
            }
            Mistake::Unwritten { is_run } => {
                let is_small = subject
                    .as_ref()
                    .is_some_and(|it| it.size <= LARGEST_WITHOUT_CHANCE);
                (is_run || is_small).then_some(Kind::UnwrittenRead)?
            }
            Mistake::Race(party) => {
                finding.other = Some(self.other(party, report, object));
                Kind::DataRace
            }
            _ => Kind::Overrun,
        };
        Some(Finding {
            allocations: Vec::from_iter(subject),
            ..finding
        })
    }

    /// For an access that left its object or its slot, and stayed in the launch's memory.
    fn beside_object(
        &self,
        mut finding: Finding,
        mistake: Mistake,
        object: Object,
        origin: Option<Subject>,
    ) -> Option<Finding> {
        let address = finding.address?;
        let (bytes, slot) = (
            address..address.saturating_add(finding.size?),
            self.pools.subject_before(address),
        );
        let is_from_slot = origin
            .as_ref()
            .is_some_and(|it| it.kind == MemoryKind::PoolSlot);
        let subject = match (mistake, slot) {
            (Mistake::InNoSlot, _)
                if !is_from_slot && self.pools.has_held_since(bytes, self.record.marks) =>
            {
                return None;
            }
            (Mistake::InNoSlot, Some(slot))
                if !is_from_slot && slot.freed.is_some() && address - slot.address < slot.size =>
            {
                return Some(Finding {
                    kind: Kind::UseAfterFree,
                    allocations: vec![slot.clone()],
                    ..finding
                });
            }
            (Mistake::InNoSlot, _) if !is_from_slot => {
                finding
                    .notes
                    .push("those bytes of the pool are in no slot".into());
                slot.cloned().or_else(|| self.declared_at(address))
            }
            // The argument may point to the end of the slot before its own.
            (Mistake::InOtherMemory, Some(slot))
                if pointers_of(self.dispatch).any(|it| {
                    (Some(it.0), it.1) == (finding.argument, slot.address + slot.size)
                }) =>
            {
                return None;
            }
            _ if is_from_slot => origin,
            _ => {
                let (origin, landing) = (origin?, self.declared_at(address)?);
                // In SVM any pointer reaches all that is declared of its allocation. And a pointer's
                // value does not tell two sub-buffers apart where they meet.
                let is_looked_up = matches!(
                    object,
                    Object::Entry {
                        is_looked_up: true,
                        ..
                    }
                );
                if landing.id == origin.id && (origin.kind.is_svm() || is_looked_up) {
                    return None;
                }
                finding.certain = !(origin.kind.is_svm() && landing.kind.is_svm());
                finding.notes.push(format!(
                    "it landed in other memory of the launch's, at {:#x}",
                    landing.address
                ));
                Some(origin)
            }
        };
        Some(Finding {
            kind: Kind::Overrun,
            allocations: Vec::from_iter(subject),
            ..finding
        })
    }

    fn other(&self, party: Party, report: &Report, object: Object) -> Other {
        let geometry = &self.dispatch.geometry;
        let group = match object {
            Object::Variable {
                kind: VariableKind::Local,
                ..
            } => Some(report.group),
            _ => (geometry.group_count() <= GROUPS_TOLD_APART).then_some(party.group),
        };
        // Of several readers a cell keeps one, which may be the very work-item that writes.
        let group = group.filter(|&it| (it, party.item) != (report.group, report.item));
        // An asynchronous copy has a number that is no work-item's.
        let group = group.filter(|_| party.item < geometry.local.iter().product());
        Other {
            access: Some(if party.writes {
                Access::Write
            } else {
                Access::Read
            }),
            is_atomic: party.is_atomic,
            source: self.source(party.place),
            work_item: group.map(|it| work_item(geometry, it, party.item)),
            ..Other::default()
        }
    }

    fn source(&self, place: u32) -> Option<SourceLine> {
        let (line, place) = self.dispatch.code.module.code.places().place(place)?;
        Some(SourceLine {
            file: line.file.clone(),
            line: line.number,
            column: Some(place.column).filter(|&it| it > 0),
            function: place.function.clone(),
            text: Some(line.text.clone()).filter(|it| !it.is_empty()),
        })
    }

    fn variable(&self, kind: VariableKind, size: u32, number: u32) -> Subject {
        let kind = match kind {
            VariableKind::Private => MemoryKind::Private,
            VariableKind::Local => MemoryKind::Local,
            VariableKind::Program => MemoryKind::ProgramVariable,
        };
        let variable = self.dispatch.code.module.code.places().variable(number);
        Subject {
            name: variable.and_then(|it| it.name.clone()),
            declared_at: variable.and_then(|it| self.source(it.place)),
            ..Subject::new(0, kind, 0, size.into())
        }
    }

    /// The index of the pointer argument that has that many before it.
    fn argument(&self, number: usize) -> Option<u32> {
        let mut pointers = (0..)
            .zip(&self.dispatch.code.info().args)
            .filter(|it| it.1.kind != ArgKind::Value);
        Some(pointers.nth(number)?.0)
    }

    /// The application's memory that an entry stands for, if it stands for any.
    fn subject(&self, entry: Entry) -> Option<Subject> {
        let is_it = |it: &Subject| (it.address, it.size) == (entry.start, entry.size);
        let slot = self
            .pools
            .subject_before(entry.start)
            .filter(|it| is_it(it))
            .cloned();
        let slot = slot.filter(|_| entry.flags & Entry::IS_POOL == 0);
        let pool = || {
            self.declared_at(entry.start)
                .filter(|_| entry.flags & Entry::IS_POOL != 0)
        };
        (slot.or_else(|| self.declared().find(is_it)))
            .or_else(|| self.usm_at(entry.start).filter(is_it))
            .or_else(pool)
    }

    fn declared_at(&self, address: u64) -> Option<Subject> {
        self.declared()
            .find(|it| address.wrapping_sub(it.address) < it.size)
            .or_else(|| self.usm_at(address))
    }

    /// What it reaches there by indirect access. A free may be waiting for the launch by now.
    fn usm_at(&self, address: u64) -> Option<Subject> {
        let live = self
            .memory
            .svm
            .containing(GpuAddress(address))
            .map(|it| it.0);
        let mut freed = self.launch.job.usm.as_ref()?.freed_since();
        let found = live.or_else(|| freed.find(|it| it.addresses().contains(&address)).cloned())?;
        is_within(scope_of(self.launch), &found).then(|| subject_of(&found))
    }

    /// A sub-buffer has its own address and size, and its parent's id.
    fn declared(&self) -> impl Iterator<Item = Subject> {
        reached_by(self.dispatch).map(|it| Subject {
            address: it.addresses().start,
            size: it.range().len() as u64,
            ..subject_of(it.allocation())
        })
    }
}

fn with_hint(mut finding: Finding, address: u64) -> Finding {
    let is_unwritten = address >> 32 == u64::from(UNWRITTEN);
    (finding.notes)
        .extend(is_unwritten.then(|| "the pointer came from memory that nothing wrote".into()));
    finding
}

fn work_item(geometry: &Geometry, mut group: u64, item: u32) -> WorkItem {
    let (mut ids, mut item) = (WorkItem::default(), u64::from(item));
    for axis in 0..geometry.dimensions as usize {
        let (groups, items) = (geometry.groups[axis], u64::from(geometry.local[axis]));
        ids.global
            .push(geometry.offset[axis] + group % groups * items + item % items);
        ids.local.push(item % items);
        ids.group.push(group % groups);
        (group, item) = (group / groups, item / items);
    }
    ids
}
