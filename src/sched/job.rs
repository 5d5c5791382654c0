//! One run of an op on one queue.

use std::any::Any;
use std::sync::Arc;

use super::event::Event;
use super::resources::Resources;
use crate::command::{Blit, Dispatch, Op, PointerSets, SectionRun};
use crate::hw::Gpu;
use crate::mm::{Allocation, DeviceIndex, Reason, ResidencyList, UsmHold};

/// What an observer keeps with a job, until that has ended.
pub type Annotation = Box<dyn Any + Send + Sync>;

/// What brings a job's memory within its GPU's reach, and keeps it there until this is dropped.
pub trait Claim: Send + Sync {
    /// Called when the job is lowered.
    fn plan(&self, op: &Op) -> Preparation;

    /// Loses the context if it fails.
    fn make_moves(&self);

    /// Whether its moves are all that the job's transfer needs.
    fn does_the_transfer(&self) -> bool {
        false
    }
}

/// What must come before a job's own steps, in this order.
pub struct Preparation {
    pub waits: Vec<Arc<Event>>,
    pub has_moves: bool,
}

pub struct Job {
    pub op: Arc<Op>,
    /// Present if it may use the GPU.
    pub(super) resources: Option<Arc<Resources>>,
    /// Present if its op has indirect access.
    pub usm: Option<UsmHold>,
    /// Counts the process's jobs that may, from 1.
    pub number: u64,
    /// The application can ask for its times.
    pub is_profiled: bool,
    pub annotation: Option<Annotation>,
    /// Only in a context of several GPUs.
    pub claim: Option<Box<dyn Claim>>,
}

impl Job {
    /// One that needs nothing of its queue.
    pub fn bare(op: Arc<Op>) -> Self {
        Self {
            op,
            resources: None,
            usm: None,
            number: 0,
            is_profiled: false,
            annotation: None,
            claim: None,
        }
    }

    /// Its own dispatch, if it is one.
    pub fn launch(&self) -> Option<Launch<'_>> {
        Some(self.launch_of(self.op.as_dispatch()?))
    }

    /// All that its launches may need resident, but their sets and a transfer's operands.
    pub fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        let own = self.launch().into_iter().flat_map(Launch::allocations);
        let for_blits = (self.resources.as_deref()).filter(|_| self.op.as_dispatch().is_none());
        let for_blits = for_blits.into_iter().flat_map(|it| {
            let code = it.blit.as_ref().map(|blit| blit.code_memory());
            [
                code,
                Some(&it.commands.packets),
                Some(&it.commands.arguments),
                it.staging.as_ref().map(|ring| &ring.memory),
                it.scratch.as_ref(),
            ]
        });
        own.map(|(held, _)| held).chain(for_blits.flatten())
    }

    pub(super) fn launch_of<'a>(&'a self, dispatch: &'a Dispatch) -> Launch<'a> {
        let resources = self.resources.as_ref();
        Launch {
            job: self,
            dispatch,
            sets: &dispatch.sets,
            resources: resources.expect("a job that dispatches has them"),
        }
    }

    fn most_usm_added_to(&self, list: Option<&ResidencyList>) -> Option<(usize, u64)> {
        let hold = self.usm.as_ref()?;
        let is_covered = list.is_some_and(|list| list.covers_usm(hold));
        (!is_covered).then_some((hold.block_count, hold.system_bytes))
    }

    pub(super) fn section(&self) -> Option<SectionJob<'_>> {
        let (Op::Section(run), Some(resources)) = (&*self.op, &self.resources) else {
            return None;
        };
        Some(SectionJob {
            job: self,
            run,
            resources,
        })
    }
}

/// A dispatch of a job, with the queue's memory that it runs with.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub job: &'a Job,
    pub dispatch: &'a Dispatch,
    /// The dispatch's own, unless it is a member of a section.
    pub sets: &'a PointerSets,
    pub(super) resources: &'a Resources,
}

impl<'a> Launch<'a> {
    pub(super) fn scratch(self) -> Option<&'a Arc<Allocation>> {
        (self.resources.scratch.as_ref()).filter(|_| self.dispatch.scratch.is_some())
    }

    pub(super) fn printf(self) -> Option<&'a Arc<Allocation>> {
        (self.resources.printf.as_ref()).filter(|_| self.dispatch.code.prints)
    }

    /// All that must be resident for it but its sets.
    pub fn allocations(self) -> impl Iterator<Item = (&'a Arc<Allocation>, Reason)> {
        let commands = &self.resources.commands;
        (self.dispatch.allocations())
            .chain([&commands.packets, &commands.arguments].map(|it| (it, Reason::Commands)))
            .chain(self.scratch().zip(Some(Reason::Scratch)))
            .chain(self.printf().zip(Some(Reason::Printf)))
    }

    pub(super) fn list_in(self, list: &mut ResidencyList) {
        (self.allocations()).for_each(|(held, reason)| list.add(held.block(), reason));
        (self.sets.iter()).for_each(|(set, reason)| list.add_set(set, reason));
        self.job.usm.iter().for_each(|hold| list.add_usm(hold));
    }

    /// For a blit that the command processor does.
    pub(super) fn list_without_kernel_in(self, list: &mut ResidencyList) {
        let sides = self
            .dispatch
            .allocations()
            .filter(|(_, reason)| *reason != Reason::Code);
        (sides.chain([(&self.resources.commands.packets, Reason::Commands)]))
            .for_each(|(held, reason)| list.add(held.block(), reason));
    }

    /// Upper bounds on the blocks and the system memory that it would add to a list.
    pub(super) fn most_added_to(self, list: Option<&ResidencyList>) -> (usize, u64) {
        let single = (self.allocations()).map(|(held, _)| (1, held.block().system_bytes()));
        let usm = self.job.most_usm_added_to(list);
        total(single.chain(most_added_by(self.sets, list)).chain(usm))
    }
}

/// A job whose op is a section.
#[derive(Clone, Copy)]
pub(super) struct SectionJob<'a> {
    pub job: &'a Job,
    pub run: &'a SectionRun,
    pub resources: &'a Resources,
}

impl<'a> SectionJob<'a> {
    pub fn member(self, index: usize) -> (Launch<'a>, Option<&'a Blit>) {
        let member = &self.run.section.members[index];
        let mut launch = self.job.launch_of(member.prepared.dispatch());
        launch.sets = member.sets.map_or(launch.sets, |it| &self.run.sets[it]);
        (launch, member.prepared.blit())
    }

    pub fn scratch(self) -> Option<&'a Arc<Allocation>> {
        (self.resources.scratch.as_ref()).filter(|_| self.run.section.scratch.is_some())
    }

    fn of_the_queue(self) -> impl Iterator<Item = (&'a Arc<Allocation>, Reason)> {
        let packets = (&self.resources.commands.packets, Reason::Commands);
        [packets]
            .into_iter()
            .chain(self.scratch().zip(Some(Reason::Scratch)))
    }

    /// Lists what any of its members needs, but the memory of their kernel arguments.
    pub fn list_in(self, list: &mut ResidencyList) {
        (self.run.section.blocks.iter()).for_each(|(block, reason)| list.add(block, *reason));
        (self.of_the_queue()).for_each(|(held, reason)| list.add(held.block(), reason));
        let sets = self.run.sets.iter().flat_map(PointerSets::iter);
        sets.for_each(|(set, reason)| list.add_set(set, reason));
        self.job.usm.iter().for_each(|hold| list.add_usm(hold));
    }

    /// As for a launch, with `more` memory of the driver's.
    pub fn most_added_to(
        self,
        list: Option<&ResidencyList>,
        more: &'a [Arc<Allocation>],
    ) -> (usize, u64) {
        let section = &self.run.section;
        let single = self.of_the_queue().map(|(held, _)| held).chain(more);
        let single = single.map(|held| (1, held.block().system_bytes()));
        let sets = self.run.sets.iter().flat_map(|it| most_added_by(it, list));
        total(
            single
                .chain(sets)
                .chain(self.job.most_usm_added_to(list))
                .chain([(section.blocks.len(), section.system_bytes)]),
        )
    }

    /// Whether one submission can surely list all that.
    pub fn fits(self, gpu: &Gpu, more: &'a [Arc<Allocation>]) -> bool {
        let (blocks, bytes) = self.most_added_to(None, more);
        blocks <= gpu.max_resident_objects && bytes <= gpu.system_memory_bytes
    }
}

fn most_added_by(
    sets: &PointerSets,
    list: Option<&ResidencyList>,
) -> impl Iterator<Item = (usize, u64)> {
    let sets = sets.iter().map(|(set, _)| set);
    let sets = sets.filter(move |set| !list.is_some_and(|list| list.covers(set)));
    sets.map(|set| (set.block_count, set.system_bytes))
}

fn total(parts: impl Iterator<Item = (usize, u64)>) -> (usize, u64) {
    parts.fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1))
}

pub(super) fn residency_of<'a>(
    launches: impl IntoIterator<Item = Launch<'a>>,
    device: DeviceIndex,
) -> ResidencyList {
    let mut list = ResidencyList::new(device);
    launches.into_iter().for_each(|it| it.list_in(&mut list));
    list
}

/// The distinct kernels of some launches, for a message.
pub fn name_kernels<'a>(launches: impl IntoIterator<Item = Launch<'a>>) -> String {
    let name = |launch: Launch<'_>| format!("`{}`", launch.dispatch.name());
    let mut names = Vec::from_iter(launches.into_iter().map(name));
    let count = names.len();
    names.sort();
    names.dedup();
    match count {
        1 => names.concat(),
        _ => format!("{count} launches of {}", names.join(", ")),
    }
}
