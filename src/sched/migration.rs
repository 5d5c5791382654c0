//! Brings the movable blocks of a context with several GPUs to where its commands need them.
//!
//! A command can use a block that is in its own card's VRAM, or that is at home in system memory,
//! where any number of GPUs can use it at once. Each command has a claim, which works in three stages:
//!
//! 1. At the enqueue it gets all memory that the command could need, so errors come there. A
//!    block's first command decides where it starts out.
//! 2. When the command is lowered, it plans moves and takes a hold on each block until the command
//!    has ended. A move waits for all earlier holds, and later commands wait for the move. All plans
//!    are made under one lock, and each waits only for earlier ones, so none waits for itself.
//! 3. The moves run as a step for the host, ahead of the command's own steps.
//!
//! A move must never wait for a kernel that may be waiting for the host, and on the render node
//! unmapping waits for all of a GPU's kernels (amdgpu_vm_clear_freed). So before such a kernel starts,
//! all blocks go home, and none moves until it has ended.

use std::mem;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use opencl_sys::CL_COMPLETE;
use smallvec::SmallVec;

use super::event::Event;
use super::group::DeviceGroup;
use super::job::{Claim, Preparation};
use super::mover::{Move, Mover};
use super::timeline::TimelineId;
use crate::command::Op;
use crate::error::{Error, Result, error};
use crate::hw::Prefetch;
use crate::mm::{Block, DeviceIndex, Heap, History, PointerSet, SetSnapshot};
use crate::os::sync::Mutex;

/// How many sets a queue remembers having gone through.
const SETS_REMEMBERED: usize = 8;
/// How many launches share the holds on a set's blocks. Only the first counts in their histories.
const LAUNCHES_PER_WALK: usize = 256;

/// For one context.
pub struct Migrator {
    mover: Mover,
    /// Taken for the system calls of an enqueue, so that no scheduler waits behind those.
    admission: Mutex<()>,
    plans: Mutex<Plans>,
    /// Each command that may wait for the host has a clone, from its enqueue to its end.
    grounding: Arc<()>,
}

#[derive(Default)]
struct Plans {
    /// By the address of the `Block` value.
    by_block: HashMap<usize, Plan>,
    /// False if all blocks are known to be at home.
    is_any_away: bool,
    commands: u64,
    moves: u64,
}

/// Where a block will be when the commands that have been lowered have run.
struct Plan {
    block: Weak<Block>,
    card: Option<DeviceIndex>,
    /// Ends when it is there.
    arrival: Option<Arc<Event>>,
    /// The GPUs that have something at its address.
    admitted: SmallVec<[DeviceIndex; 2]>,
    /// One for each queue. The commands that use the block have clones.
    holds: SmallVec<[(TimelineId, Arc<Signal>); 1]>,
    history: History,
    last_command: u64,
}

/// An event that completes when this is dropped.
struct Signal(Arc<Event>);

type Holds = SmallVec<[Arc<Signal>; 4]>;

/// For one queue.
pub struct Claimant {
    migrator: Arc<Migrator>,
    device: DeviceIndex,
    timeline: TimelineId,
    admitted_sets: Mutex<Walks<()>>,
    held_sets: Mutex<Walks<SetHolds>>,
}

/// What came of going through some sets, each in some version. The newest is last.
struct Walks<T>(Vec<(Weak<PointerSet>, u64, T)>);

struct SetHolds {
    holds: Weak<Holds>,
    /// They are good until the next move.
    moves: u64,
    launches_left: usize,
}

struct CommandClaim {
    claimant: Arc<Claimant>,
    grounding: Option<Arc<()>>,
    stake: Mutex<Stake>,
}

/// What a command has once it is lowered.
#[derive(Default)]
struct Stake {
    holds: Holds,
    set_holds: SmallVec<[Arc<Holds>; 1]>,
    waits: Vec<Arc<Event>>,
    moves: Vec<Move>,
    /// Present until the moves have been made.
    arrival: Option<Signal>,
}

/// What a command wants of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Transfer,
    Launch,
    /// As near to the command's GPU as it can be.
    Here,
    Home,
}

impl Want {
    fn of(op: &Op) -> Self {
        match op {
            _ if op.may_await_host() => Self::Home,
            Op::Dispatch(_) | Op::Section(_) => Self::Launch,
            Op::Migrate(it) if it.to == Prefetch::ToHost => Self::Home,
            Op::Migrate(_) => Self::Here,
            _ => Self::Transfer,
        }
    }
}

impl Migrator {
    /// `None` if the context has no movable blocks.
    pub fn new(group: &Arc<DeviceGroup>) -> Option<Arc<Self>> {
        group.memory.first_card()?;
        Some(Arc::new(Self {
            mover: Mover::new(group.clone()),
            admission: Mutex::default(),
            plans: Mutex::default(),
            grounding: Arc::default(),
        }))
    }

    pub fn claimant(self: &Arc<Self>, device: DeviceIndex, timeline: TimelineId) -> Arc<Claimant> {
        Arc::new(Claimant {
            migrator: self.clone(),
            device,
            timeline,
            admitted_sets: Mutex::new(Walks(Vec::new())),
            held_sets: Mutex::new(Walks(Vec::new())),
        })
    }

    /// The GPU on which a command is the least likely to make the block move, now or later.
    pub fn nearest_gpu(&self, block: &Arc<Block>) -> Option<DeviceIndex> {
        match self.plans.lock().by_block.get(&key_of(block)) {
            Some(plan) => plan.card.or(plan.admitted.first().copied()),
            None => self.mover.group.memory.first_card(),
        }
    }

    fn is_grounded(&self) -> bool {
        Arc::strong_count(&self.grounding) > 1
    }

    fn may_move_to(&self, device: DeviceIndex, block: &Block) -> bool {
        !self.is_grounded() && self.mover.group.memory.vram_has_room(device, block.size)
    }

    fn admit(&self, block: &Arc<Block>, device: DeviceIndex, want: Want) -> Result<()> {
        let look = || {
            let plans = self.plans.lock();
            let plan = plans.by_block.get(&key_of(block));
            plan.map(|it| it.admitted.contains(&device) && (want != Want::Home || it.is_at_home()))
        };
        if look() == Some(true) {
            return Ok(());
        }
        let _admission = self.admission.lock();
        let (memory, is_new) = (&self.mover.group.memory, look().is_none());
        let is_on_card = is_new
            && want != Want::Home
            && !self.is_grounded()
            && memory.relocate(block).start_in_vram(device);
        if !is_on_card {
            memory.relocate(block).admit(device)?;
            self.mover.prepare_departure(block)?;
        }
        (self.plans.lock()).note_admission(block, device, is_on_card);
        Ok(())
    }

    /// Keeps blocks from moving to cards while the result lives, and lets all go home.
    fn ground(&self) -> Result<Arc<()>> {
        let _admission = self.admission.lock();
        let grounding = self.grounding.clone();
        let away = self.plans.lock().away();
        (away.iter()).try_for_each(|block| self.mover.prepare_departure(block))?;
        Ok(grounding)
    }
}

impl Plans {
    fn note_admission(&mut self, block: &Arc<Block>, device: DeviceIndex, is_on_card: bool) {
        if self.by_block.len() == self.by_block.capacity() {
            (self.by_block).retain(|_, plan| plan.block.strong_count() > 0);
            self.by_block.reserve(self.by_block.len());
        }
        let plan = self.by_block.entry(key_of(block)).or_insert_with(|| Plan {
            block: Arc::downgrade(block),
            card: is_on_card.then_some(device),
            arrival: None,
            admitted: SmallVec::new(),
            holds: SmallVec::new(),
            history: History::default(),
            last_command: 0,
        });
        if !plan.admitted.contains(&device) {
            plan.admitted.push(device);
        }
        self.is_any_away |= is_on_card;
    }

    /// The blocks that are on a card, or on their way to or from one.
    fn away(&mut self) -> Vec<Arc<Block>> {
        if !self.is_any_away {
            return Vec::new();
        }
        let away = self.by_block.values().filter(|it| !it.is_at_home());
        let away = Vec::from_iter(away.filter_map(|plan| plan.block.upgrade()));
        self.is_any_away = !away.is_empty();
        away
    }
}

impl Plan {
    fn is_at_home(&self) -> bool {
        self.card.is_none() && self.arrival.as_ref().is_none_or(|it| it.has_ended())
    }

    fn is_held_by_others(&self, own: TimelineId) -> bool {
        (self.holds.iter()).any(|(queue, hold)| *queue != own && Arc::strong_count(hold) > 1)
    }

    fn hold(&mut self, own: TimelineId) -> Arc<Signal> {
        (self.holds).retain(|(queue, hold)| *queue == own || Arc::strong_count(hold) > 1);
        if let Some((_, hold)) = self.holds.iter().find(|(queue, _)| *queue == own) {
            return hold.clone();
        }
        let hold = Arc::new(Signal::new());
        self.holds.push((own, hold.clone()));
        hold
    }
}

impl Claimant {
    /// `None` if the op has nothing to do with movable blocks.
    pub fn claim(self: &Arc<Self>, op: &Op) -> Result<Option<Box<dyn Claim>>> {
        let (migrator, want) = (&self.migrator, Want::of(op));
        let awaits_host = op.may_await_host();
        if !awaits_host && named_blocks(op).next().is_none() && sets_of(op).next().is_none() {
            return Ok(None);
        }
        let admit_all = || {
            let grounding = awaits_host.then(|| migrator.ground()).transpose()?;
            named_blocks(op).try_for_each(|block| migrator.admit(block, self.device, want))?;
            for set in sets_of(op) {
                // A later version has no block that an earlier one lacks.
                let is_covered = |version| version <= set.version();
                if self.admitted_sets.lock().find(set, is_covered).is_none() {
                    (blocks_of(set).iter())
                        .try_for_each(|block| migrator.admit(block, self.device, want))?;
                    self.admitted_sets.lock().insert(set, ());
                }
            }
            Ok(grounding)
        };
        let no_memory = |cause: Error| error!(CL_MEM_OBJECT_ALLOCATION_FAILURE, "{}", cause.reason);
        let grounding = admit_all().map_err(no_memory)?;
        Ok(Some(Box::new(CommandClaim {
            claimant: self.clone(),
            grounding,
            stake: Mutex::default(),
        })))
    }

    /// Plans what the block must do for the command, and gives a hold on it.
    fn visit(
        &self,
        plans: &mut Plans,
        block: &Arc<Block>,
        want: Want,
        stake: &mut Stake,
    ) -> Arc<Signal> {
        let plan = plans.by_block.get_mut(&key_of(block));
        let plan = plan.expect("an enqueue has admitted it");
        if mem::replace(&mut plan.last_command, plans.commands) == plans.commands {
            return plan.hold(self.timeline);
        }
        let to = self.destination(plan, block, want);
        if to != mem::replace(&mut plan.card, to) {
            // The command that makes the last move is among the holders.
            (stake.waits).extend(plan.holds.drain(..).map(|(_, hold)| hold.0.clone()));
            let block = block.clone();
            stake.moves.push(Move { block, to });
            plan.arrival = Some(stake.arrival.get_or_insert_with(Signal::new).0.clone());
            plan.history.note_arrival();
            plans.moves += 1;
            plans.is_any_away = true;
        } else {
            plan.arrival.take_if(|arrival| arrival.has_ended());
            stake.waits.extend(plan.arrival.clone());
        }
        plan.hold(self.timeline)
    }

    fn destination(&self, plan: &mut Plan, block: &Block, want: Want) -> Option<DeviceIndex> {
        let is_here = plan.card == Some(self.device) && want != Want::Home;
        if plan.card.is_some() && !is_here {
            plan.history.note_eviction(block.size);
        }
        let has_earned_it = plan.history.note_use(self.device, want == Want::Launch);
        // No command waits for another queue only to run faster.
        let is_wanted =
            || want == Want::Here || has_earned_it && !plan.is_held_by_others(self.timeline);
        (is_here || is_wanted() && self.migrator.may_move_to(self.device, block))
            .then_some(self.device)
    }

    /// A set can have many blocks, so launches that follow each other share their holds.
    fn visit_set(
        &self,
        plans: &mut Plans,
        set: &SetSnapshot,
        want: Want,
        stake: &mut Stake,
    ) -> Arc<Holds> {
        let mut held_sets = self.held_sets.lock();
        if let Some(last) = held_sets.find(set, |version| version == set.version())
            && last.moves == plans.moves
            && last.launches_left > 0
            && let Some(holds) = last.holds.upgrade()
        {
            last.launches_left -= 1;
            return holds;
        }
        let visit = |block| self.visit(plans, block, want, stake);
        let holds = Arc::new(blocks_of(set).iter().map(visit).collect());
        let walk = SetHolds {
            holds: Arc::downgrade(&holds),
            moves: plans.moves,
            launches_left: LAUNCHES_PER_WALK,
        };
        held_sets.insert(set, walk);
        holds
    }
}

impl Claim for CommandClaim {
    fn plan(&self, op: &Op) -> Preparation {
        let (claimant, want, stake) = (&*self.claimant, Want::of(op), &mut *self.stake.lock());
        let plans = &mut *claimant.migrator.plans.lock();
        plans.commands += 1;
        if self.grounding.is_some() {
            for block in plans.away() {
                let hold = claimant.visit(plans, &block, Want::Home, stake);
                stake.holds.push(hold);
            }
        }
        for block in named_blocks(op) {
            let hold = claimant.visit(plans, block, want, stake);
            stake.holds.push(hold);
        }
        for set in sets_of(op) {
            let holds = claimant.visit_set(plans, set, want, stake);
            stake.set_holds.push(holds);
        }
        stake.waits.retain(|event| !event.has_ended());
        Preparation {
            waits: mem::take(&mut stake.waits),
            has_moves: stake.arrival.is_some(),
        }
    }

    fn make_moves(&self) {
        let (mover, stake) = (&self.claimant.migrator.mover, &mut *self.stake.lock());
        if let Err(error) = mover.carry_out(&mem::take(&mut stake.moves)) {
            (mover.group).lose(|| {
                let reason = format!("memory could not move between GPUs: {}", error.reason);
                log::error!("{reason}");
                reason
            });
        }
        stake.arrival = None;
    }
}

impl Signal {
    fn new() -> Self {
        Self(Event::queued(0, false))
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.0.advance(CL_COMPLETE, 0);
    }
}

impl<T> Walks<T> {
    fn find(&mut self, of: &SetSnapshot, suits: impl Fn(u64) -> bool) -> Option<&mut T> {
        let is_it = |set: &Weak<_>| set.as_ptr() == Arc::as_ptr(&of.set);
        let (_, version, outcome) = self.0.iter_mut().rfind(|(set, ..)| is_it(set))?;
        suits(*version).then_some(outcome)
    }

    fn insert(&mut self, of: &SetSnapshot, outcome: T) {
        (self.0).retain(|(set, ..)| set.as_ptr() != Arc::as_ptr(&of.set));
        if self.0.len() == SETS_REMEMBERED {
            self.0.remove(0);
        }
        (self.0).push((Arc::downgrade(&of.set), of.version(), outcome));
    }
}

fn key_of(block: &Arc<Block>) -> usize {
    Arc::as_ptr(block).addr()
}

/// The movable ones, other than those in sets.
fn named_blocks(op: &Op) -> impl Iterator<Item = &Arc<Block>> {
    let blocks = op.memory().map(|it| it.allocation().block());
    blocks.filter(|block| block.heap == Heap::Movable)
}

fn sets_of(op: &Op) -> impl Iterator<Item = &SetSnapshot> {
    let sets = op.sets().iter().flat_map(|it| it.iter());
    sets.map(|(set, _)| set)
}

/// The movable ones.
fn blocks_of(set: &SetSnapshot) -> Vec<Arc<Block>> {
    let mut blocks = Vec::new();
    set.for_each_block(|it| blocks.extend((it.heap == Heap::Movable).then(|| it.clone())));
    blocks
}
