//! Turns an op into steps, at the moment when its command is ready to run.
//!
//! Only then is it known which parts of an allocation are mapped, and so which of its two copies is
//! valid. So a plan of transfers is made first, and `routing` then gives each its steps. That can
//! pause until earlier steps have ended, as when the staging ring is full.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;

use super::encoding::SectionStep;
use super::event::Event;
use super::host_writes::HostWrites;
use super::job::{Job, Launch, Preparation};
use super::step::{Frontier, Position, Work};
use crate::command::{
    Blit, MapAccess, MemoryAt, Op, Operand, Prepared, Side, Transfer, TransferKind,
};
use crate::hw::Rows;
use crate::mm::{Allocation, ClosedMap, MemoryManager, Validity, unwritten_bytes_at};

pub enum DispatchStep {
    /// The op itself.
    Own,
    Blit(Box<Blit>),
    Section(Box<SectionStep>),
}

impl DispatchStep {
    /// One of its dispatches, and the transfer that this carries out if it is the driver's own.
    #[inline]
    pub fn member<'a>(&'a self, job: &'a Job, index: usize) -> (Launch<'a>, Option<&'a Blit>) {
        match self {
            Self::Own => (job.launch().expect("the op is a dispatch"), None),
            Self::Blit(blit) => (job.launch_of(&blit.dispatch), Some(blit)),
            Self::Section(step) => {
                let job = job.section().expect("the op is a section");
                job.member(step.members.start + index)
            }
        }
    }

    /// The position after so many of its dispatches, from the one at `from` on.
    #[inline]
    pub fn after(&self, from: Position, dispatches: usize) -> Position {
        match (self, from.member + dispatches) {
            (Self::Section(step), next) if next < step.members.len() => from.at_member(next),
            _ => Position::before(from.step + 1),
        }
    }
}

pub enum HostStep {
    /// The op itself.
    Own,
    Transfer(Transfer),
    ThroughAperture {
        transfer: Transfer,
        writes_vram: bool,
    },
    ReleaseView(Arc<Allocation>, ClosedMap),
    /// Makes the moves of the job's claim.
    Move,
    /// Has the op's callback called, and then completes the event.
    StartCallback(Arc<Event>),
}

pub type LoweredWork = Work<DispatchStep, Box<HostStep>>;

/// What a command has yet to be given steps for.
pub enum Planned {
    /// All of the op.
    Op,
    /// The op's own dispatch.
    Launch,
    /// The members of the op's section from this one on.
    Members(usize),
    /// Each side says which copy it is.
    Transfer(Transfer),
    Parts(Parts),
    AfterGpu(HostStep),
}

/// A transfer between the GPU and memory that only the CPU reaches, and how far it has come.
pub struct Parts {
    pub transfer: Transfer,
    pub next: [u64; 3],
    /// The size of the next pin. `None` if the bytes are staged.
    pub pin: Option<usize>,
}

/// The last pin of the application's memory. While an unfinished step holds it, the application
/// cannot have changed those pages, so the next transfer need not look at them again.
#[derive(Default)]
pub struct LastPin(Range<usize>, bool, Weak<Allocation>);

impl LastPin {
    /// The range is that of a transfer, whose step is to hold the result.
    pub(super) fn get_or_pin(
        &mut self,
        host: Range<usize>,
        gpu_writes: bool,
        memory: &MemoryManager,
    ) -> Option<Arc<Allocation>> {
        let held = self
            .2
            .upgrade()
            .filter(|_| (&self.0, self.1) == (&host, gpu_writes));
        // SAFETY: the command may access these bytes until it has ended, and its step ends first.
        let pinned = held.or_else(|| unsafe { memory.pin(host.clone(), gpu_writes) })?;
        *self = Self(host, gpu_writes, Arc::downgrade(&pinned));
        Some(pinned)
    }
}

pub type Plan = VecDeque<Planned>;

/// The rest of the plan must wait until this many of the queue's steps have ended.
pub type Pause = Option<u64>;

pub struct Lowering<'a> {
    pub job: &'a Job,
    pub memory: &'a MemoryManager,
    /// Keep track of maps also where they move no bytes.
    pub follows_all_maps: bool,
    /// Let no work of the host's overlap the GPU's.
    pub is_serial: bool,
    pub frontier: Frontier,
    pub host_writes: &'a mut HostWrites,
    pub last_pin: &'a mut LastPin,
    pub plan: &'a mut Plan,
    pub steps: &'a mut Vec<LoweredWork>,
}

impl Lowering<'_> {
    /// The plan must be empty.
    #[inline]
    pub fn begin(&mut self) -> Pause {
        if let Some(claim) = &self.job.claim {
            let Preparation { waits, has_moves } = claim.plan(&self.job.op);
            self.steps.extend(waits.into_iter().map(Work::Await));
            self.steps
                .extend(has_moves.then(|| Work::Host(HostStep::Move.into())));
            // A transfer's route depends on where its memory has gone.
            if !self.steps.is_empty() {
                return self.put_off(Planned::Op, self.next_step());
            }
        }
        self.op()
    }

    #[inline]
    fn op(&mut self) -> Pause {
        match &*self.job.op {
            Op::Nothing => {}
            Op::Dispatch(dispatch) => {
                (self.memory).before_kernel(|memory, range| {
                    dispatch.may_write(&dispatch.sets, memory, range)
                });
                return self.launch();
            }
            Op::Transfer(_) if self.job.claim.iter().any(|it| it.does_the_transfer()) => {}
            Op::Transfer(transfer) => self.transfer(transfer),
            Op::Section(_) => self.plan.push_back(Planned::Members(0)),
            Op::Map {
                start,
                rows,
                access,
            } => self.map(start, *rows, *access),
            Op::Unmap(start) => self.unmap(start),
            Op::Migrate(migration) if migration.system.is_empty() => {}
            Op::Migrate(_) | Op::FreeSvm(..) => self.steps.push(Work::Host(HostStep::Own.into())),
            Op::Callback(_) => {
                let returned = Event::user();
                (self.steps).push(Work::Host(HostStep::StartCallback(returned.clone()).into()));
                self.steps.push(Work::Await(returned));
            }
        }
        self.resume()
    }

    /// `None` when the plan is done.
    pub fn resume(&mut self) -> Pause {
        while let Some(next) = self.plan.pop_front() {
            let pause = match next {
                Planned::Op => self.op(),
                Planned::Launch => self.launch(),
                Planned::Members(first) => self.members(first),
                Planned::Transfer(transfer) => self.route(transfer),
                Planned::Parts(parts) => self.next_part(parts),
                Planned::AfterGpu(step) => self.after_gpu(step),
            };
            if pause.is_some() && !self.plan.is_empty() {
                return pause;
            }
        }
        None
    }

    pub(super) fn next_step(&self) -> u64 {
        self.frontier.next + self.steps.len() as u64
    }

    pub(super) fn put_off(&mut self, planned: Planned, until: u64) -> Pause {
        self.plan.push_front(planned);
        Some(until)
    }

    /// What follows may read what this writes.
    pub(super) fn on_host(&mut self, step: HostStep) -> Pause {
        self.steps.push(Work::Host(step.into()));
        Some(self.next_step())
    }

    pub(super) fn after_gpu(&mut self, step: HostStep) -> Pause {
        self.steps.push(match self.is_serial {
            true => Work::Host(step.into()),
            false => Work::Trailing(step.into()),
        });
        None
    }

    #[inline]
    fn launch(&mut self) -> Pause {
        let (op, ended) = (&*self.job.op, self.frontier.ended);
        let until = self.host_writes.before_launch(op, ended);
        if until > ended {
            return self.put_off(Planned::Launch, until);
        }
        self.steps.push(Work::Dispatch(DispatchStep::Own));
        (self.host_writes).add_launch(op, ended, self.next_step());
        None
    }

    /// They are one step, up to a transfer of SVM that is mapped. That goes the way of any other.
    fn members(&mut self, first: usize) -> Pause {
        let job = self.job.section().expect("the op is a section");
        let (op, section, ended) = (&*self.job.op, &*job.run.section, self.frontier.ended);
        let mapped_transfer = |&member: &usize| {
            let Prepared::Transfer { given, .. } = &*section.members[member].prepared else {
                return None;
            };
            let is_mapped = |side| !Self::mapped_parts(side, given.extent()).is_empty();
            given.sides().any(is_mapped).then_some((member, given))
        };
        let later = &section.mappable[section.mappable.partition_point(|&it| it < first)..];
        let (end, next) = match later.iter().find_map(mapped_transfer) {
            Some((member, transfer)) if member == first => {
                self.transfer(transfer);
                (first, first + 1)
            }
            Some((member, _)) => (member, member),
            None => (section.members.len(), section.members.len()),
        };
        if first < end {
            let until = self.host_writes.before_launch(op, ended);
            if until > ended {
                return self.put_off(Planned::Members(first), until);
            }
            self.memory.before_kernel(|memory, range| {
                let launches = (first..end).map(|member| job.member(member).0);
                (launches.filter(|it| !it.dispatch.is_blit))
                    .any(|it| it.dispatch.may_write(it.sets, memory, range.clone()))
            });
            let (members, encoding) = (first..end, None);
            let step = DispatchStep::Section(Box::new(SectionStep { members, encoding }));
            self.steps.push(Work::Dispatch(step));
            (self.host_writes).add_launch(op, ended, self.next_step());
        }
        (self.plan).extend((next < section.members.len()).then_some(Planned::Members(next)));
        None
    }

    fn map(&mut self, start: &MemoryAt, rows: Rows, access: MapAccess) {
        if !start.has_two_copies() && !self.follows_all_maps {
            return;
        }
        let (allocation, range) = (start.allocation(), start.offset..start.offset + rows.span());
        let is_its_own = allocation.kind().is_some() && start.has_two_copies();
        if access == MapAccess::Overwrite && self.follows_all_maps && is_its_own {
            // A check must not let a program count on what the view happens to hold.
            let unused = allocation.maps().unpinned_parts(range);
            for part in unused {
                let pattern = unwritten_bytes_at(allocation.offset() + part.start).to_vec();
                let to = Operand::View(start.at(part.start));
                self.carry_out(Transfer::fill(pattern, to, part.len()));
            }
        }
        let stale =
            (self.memory).open_map(allocation, start.offset, rows, access != MapAccess::Read);
        if allocation.block().validity() == Some(Validity::WhileMapped)
            && access != MapAccess::Overwrite
        {
            for (offset, part) in stale {
                let (from, to) = (start.at(offset), start.at(offset));
                self.carry_out(Transfer::of_rows(
                    Operand::Device(from),
                    Operand::View(to),
                    part,
                ));
            }
        }
        if self.follows_all_maps && is_its_own {
            self.plan.push_back(Planned::AfterGpu(HostStep::Own));
        }
    }

    fn unmap(&mut self, start: &MemoryAt) {
        if !start.has_two_copies() && !self.follows_all_maps {
            return;
        }
        let allocation = start.allocation();
        let Some(closed) = self.memory.close_map(allocation, start.offset) else {
            if start.has_two_copies() {
                log::warn!("an unmap fails, because its map has failed or has not run yet");
                (self.steps).push(Work::Fail(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
            }
            return;
        };
        if start.has_two_copies() && !closed.written.is_empty() {
            let (from, to) = (Operand::View(start.clone()), Operand::Device(start.clone()));
            let rows = closed.rows.unwrap_or(Rows::one(closed.written.len()));
            self.carry_out(Transfer::of_rows(from, to, rows));
        }
        let release = HostStep::ReleaseView(allocation.clone(), closed);
        self.plan.push_back(Planned::AfterGpu(release));
    }

    /// Splits the transfer into parts, in each of which one copy of either side is the valid one.
    fn transfer(&mut self, transfer: &Transfer) {
        if transfer.size() == 0 {
            return;
        } else if (transfer.sides()).any(|side| matches!(side.operand, Operand::View(_))) {
            return self.carry_out(transfer.clone());
        }
        let extent @ [width, height, depth] = transfer.extent();
        let read = transfer
            .source()
            .map(|side| (side, Self::mapped_parts(side, extent)));
        let written = (
            transfer.target(),
            Self::mapped_parts(transfer.target(), extent),
        );
        // How many bytes from a corner on are like the first, and whether those are mapped.
        let run_at = |(side, parts): &(&Side, Vec<Range<usize>>), corner| {
            let offset = side.offset_of(corner);
            match parts.get(parts.partition_point(|part| part.end <= offset)) {
                Some(part) if part.start <= offset => (part.end - offset, true),
                Some(part) => (part.start - offset, false),
                None => (usize::MAX, false),
            }
        };
        let runs_at = |corner| {
            let source = read
                .as_ref()
                .map_or((usize::MAX, false), |it| run_at(it, corner));
            (source, run_at(&written, corner))
        };
        let (source, target) = runs_at([0; 3]);
        let is_uniform = read
            .as_ref()
            .is_none_or(|(side, _)| source.0 >= side.span(extent))
            && target.0 >= written.0.span(extent);
        if is_uniform {
            return self.uniform_transfer(transfer, source.1, target.1);
        }
        for (y, z) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))) {
            let mut x = 0;
            while x < width {
                let (source, target) = runs_at([x, y, z]);
                let size = source.0.min(target.0).min(width - x);
                let part = transfer.part([x, y, z], [size, 1, 1]);
                self.uniform_transfer(&part, source.1, target.1);
                x += size;
            }
        }
    }

    /// Where an SVM pointer stands for the host's view, as offsets from the side's start.
    fn mapped_parts(side: &Side, extent: [usize; 3]) -> Vec<Range<usize>> {
        let Operand::Svm(at) = &side.operand else {
            return Vec::new();
        };
        let whole = at.offset..at.offset + side.span(extent);
        let maps = at
            .allocation()
            .maps_if_any()
            .filter(|_| at.has_two_copies());
        let parts = maps.map(|maps| maps.host_valid_parts(whole));
        let from_start = |part: Range<usize>| part.start - at.offset..part.end - at.offset;
        parts.into_iter().flatten().map(from_start).collect()
    }

    /// A mapped target is written in both copies, since it cannot be told that an unmap will come.
    fn uniform_transfer(
        &mut self,
        transfer: &Transfer,
        source_is_mapped: bool,
        target_is_mapped: bool,
    ) {
        let resolve = |side: &Side, is_view| match side.operand.memory().cloned() {
            Some(at) if is_view => side.with(Operand::View(at)),
            Some(at) => side.with(Operand::Device(at)),
            None => side.clone(),
        };
        let kind = || match transfer.kind() {
            TransferKind::CopyFrom(from) => TransferKind::CopyFrom(resolve(from, source_is_mapped)),
            fill => fill.clone(),
        };
        let (to, extent) = (transfer.target(), transfer.extent());
        let validity = to
            .operand
            .memory()
            .and_then(|at| at.allocation().block().validity());
        if target_is_mapped || validity == Some(Validity::Always) {
            self.carry_out(Transfer::new(kind(), resolve(to, true), extent));
        }
        self.carry_out(Transfer::new(kind(), resolve(to, false), extent));
    }

    fn carry_out(&mut self, transfer: Transfer) {
        (self.plan).push_back(Planned::Transfer(transfer.around_read_only_mapping()));
    }
}
