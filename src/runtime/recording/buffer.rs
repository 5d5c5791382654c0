//! The commands of a command buffer, their updates, and what a replay makes of them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use opencl_sys::{CL_COMMAND_BARRIER, CL_COMMAND_COMMAND_BUFFER_KHR, cl_command_type};

use super::command::{Content, Form, Needs, Recorded, RecordedLaunch};
use super::plan::{Part, dissolve_around, plan};
use crate::command::{Op, OpPool};
use crate::error::{Result, ensure};
use crate::mm::DeviceIndex;
use crate::runtime::queue::ReplayPart;
use crate::sched::DeviceGroup;

/// A command that has been updated stays out of sections for so many replays.
const REPLAYS_ALONE: u64 = 64;

pub struct Recording {
    commands: Vec<Recorded>,
    /// Present if an observer follows the context: for each command, the earlier ones that it
    /// waits for. A replay runs them in order whatever this says.
    order: Option<Vec<Vec<usize>>>,
    is_out_of_order: bool,
    last_barrier: Option<usize>,
    lacking_arguments: usize,
    is_finalised: bool,
    parts: Vec<Part>,
    are_parts_stale: bool,
    replays: u64,
    /// The commands that have been updated lately, each with the number of replays before that.
    updated: BTreeMap<usize, u64>,
    device: DeviceIndex,
    group: Arc<DeviceGroup>,
}

/// The next state of a recorded launch.
pub struct Update {
    pub launch: RecordedLaunch,
    /// Those that have been given anew.
    pub arguments: Vec<usize>,
}

impl Recording {
    pub fn new(group: Arc<DeviceGroup>, device: DeviceIndex, is_out_of_order: bool) -> Self {
        Self {
            commands: Vec::new(),
            order: group.observer.calls().map(|_| Vec::new()),
            is_out_of_order,
            last_barrier: None,
            lacking_arguments: 0,
            is_finalised: false,
            parts: Vec::new(),
            are_parts_stale: true,
            replays: 0,
            updated: BTreeMap::new(),
            device,
            group,
        }
    }

    pub fn command_count(&self) -> usize {
        self.commands.len()
    }

    pub fn is_finalised(&self) -> bool {
        self.is_finalised
    }

    pub fn is_executable(&self) -> bool {
        self.is_finalised && self.lacking_arguments == 0
    }

    pub fn check_is_recording(&self) -> Result<()> {
        ensure!(
            !self.is_finalised,
            CL_INVALID_OPERATION,
            "the command buffer has been finalised"
        );
        Ok(())
    }

    /// # Panics
    /// Unless that command is a launch.
    pub fn launch(&self, index: usize) -> &RecordedLaunch {
        self.commands[index].launch().expect("it is a launch")
    }

    /// `waits` are the indices of earlier commands. Gives that of the new one.
    pub fn add(
        &mut self,
        content: Content,
        kind: cl_command_type,
        waits: &[usize],
    ) -> Result<usize> {
        self.check_is_recording()?;
        self.commands.try_reserve(1)?;
        let (index, command) = (
            self.commands.len(),
            Recorded::new(content, kind, &self.group, self.device)?,
        );
        let is_barrier = kind == CL_COMMAND_BARRIER || !self.is_out_of_order;
        if let Some(order) = &mut self.order {
            let since_barrier = self.last_barrier.unwrap_or(0)..index;
            order.push(match is_barrier && waits.is_empty() {
                true => since_barrier.collect(),
                false => waits.iter().copied().chain(self.last_barrier).collect(),
            });
        }
        if is_barrier {
            self.last_barrier = Some(index);
        }
        self.lacking_arguments += usize::from(command.lacks_arguments());
        self.commands.push(command);
        Ok(index)
    }

    pub fn finalise(&mut self) -> Result<()> {
        self.check_is_recording()?;
        self.is_finalised = true;
        self.plan();
        Ok(())
    }

    /// Makes all of the updates, which are by the indices of their commands, or none.
    pub fn update(&mut self, updates: BTreeMap<usize, Update>) -> Result<()> {
        let mut changed = Vec::new();
        for (index, update) in updates {
            changed.push((index, self.updated_command(&self.commands[index], update)?));
        }
        for (index, command) in changed {
            self.lacking_arguments += usize::from(command.lacks_arguments());
            let old = mem::replace(&mut self.commands[index], command);
            self.lacking_arguments -= usize::from(old.lacks_arguments());
            // Until the first replay there is nothing encoded to keep.
            if self.replays == 0 || self.updated.insert(index, self.replays).is_none() {
                self.are_parts_stale = true;
                dissolve_around(index, &mut self.parts);
            }
        }
        Ok(())
    }

    fn updated_command(
        &self,
        old: &Recorded,
        Update { launch, arguments }: Update,
    ) -> Result<Recorded> {
        let uniformity = [old.launch(), Some(&launch)].map(|it| it?.range.is_uniform());
        ensure!(
            !matches!(uniformity, [Some(was), Some(is)] if was != is),
            CL_INVALID_OPERATION,
            "the update would change whether the work-groups are uniform"
        );
        let is_kept = |(_, argument): &&(_, Option<usize>)| {
            argument.is_none_or(|it| !arguments.contains(&it))
        };
        let kept = || old.needs.iter().filter(is_kept);
        if !kept().any(|(memory, _)| memory.is_freed()) {
            return Recorded::new(Content::Launch(launch), old.kind, &self.group, self.device);
        }
        // It cannot be replayed until another update has replaced that argument too.
        launch.check_range(&self.group, self.device)?;
        Ok(Recorded {
            content: Content::Launch(launch),
            kind: old.kind,
            call: old.call.clone(),
            needs: Needs::from_iter(kept().cloned()),
            form: Form::Ordinary,
        })
    }

    fn plan(&mut self) {
        if mem::take(&mut self.are_parts_stale) && self.order.is_none() {
            let stays_alone = |index| self.updated.contains_key(&index);
            let gpu = self.group.members[self.device].gpu;
            self.parts = plan(&self.commands, stays_alone, mem::take(&mut self.parts), gpu);
        }
    }

    /// The commands for a queue to run, of which there is at least one.
    pub fn replay(&mut self, pool: &OpPool) -> Result<Vec<ReplayPart>> {
        ensure!(
            self.is_finalised,
            CL_INVALID_OPERATION,
            "the command buffer has not been finalised"
        );
        ensure!(
            self.lacking_arguments == 0,
            CL_INVALID_OPERATION,
            "{} of the command buffer's launches have an argument that is not set",
            self.lacking_arguments
        );
        if self.order.is_some() {
            return self.observed_replay(pool);
        }
        let (replays, count) = (self.replays, self.updated.len());
        self.updated
            .retain(|_, since| replays - *since < REPLAYS_ALONE);
        self.are_parts_stale |= self.updated.len() < count;
        let ops = loop {
            self.plan();
            if let Some(ops) = self.ops(pool)? {
                break ops;
            }
        };
        self.replays += 1;
        let nothing = ops.is_empty().then(|| Arc::new(Op::Nothing));
        Ok(ops.into_iter().chain(nothing).map(ReplayPart::of).collect())
    }

    /// `None` if it has made the parts stale.
    fn ops(&mut self, pool: &OpPool) -> Result<Option<Vec<Arc<Op>>>> {
        let (commands, group, device) = (&mut self.commands, &*self.group, self.device);
        let mut ops = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            match part {
                &Part::Alone(index) => {
                    commands[index].check_not_freed(index, group)?;
                    ops.push(commands[index].op(device, pool)?);
                }
                Part::Joined(joined) => {
                    if joined.needs_freed_memory() {
                        (joined.commands.clone())
                            .try_for_each(|it| commands[it].check_not_freed(it, group))?;
                    }
                    let Some(op) = joined.op(commands, &group.memory)? else {
                        self.are_parts_stale = true;
                        for command in &mut commands[joined.commands.clone()] {
                            (_, command.form) = command.content.prepare(group, device)?;
                        }
                        return Ok(None);
                    };
                    ops.push(op);
                }
            }
        }
        Ok(Some(ops))
    }

    /// An observer sees each command on its own, between two that stand for the replay's ends.
    fn observed_replay(&mut self, pool: &OpPool) -> Result<Vec<ReplayPart>> {
        let end = || ReplayPart::of(Arc::new(Op::Nothing));
        let (mut parts, order) = (vec![end()], self.order.iter().flatten());
        for (index, (command, waits)) in self.commands.iter_mut().zip(order).enumerate() {
            command.check_not_freed(index, &self.group)?;
            parts.push(ReplayPart {
                op: command.op(self.device, pool)?,
                kind: command.kind,
                recorded: Some(command.call.clone()),
                follows: match &waits[..] {
                    [] => vec![0],
                    _ => waits.iter().map(|earlier| earlier + 1).collect(),
                },
            });
        }
        let mut is_last = vec![true; parts.len()];
        (parts.iter().flat_map(|it| &it.follows)).for_each(|&earlier| is_last[earlier] = false);
        let follows = (0..parts.len()).filter(|&it| is_last[it]).collect();
        parts.push(ReplayPart { follows, ..end() });
        Ok(parts)
    }
}

impl ReplayPart {
    fn of(op: Arc<Op>) -> Self {
        Self {
            op,
            kind: CL_COMMAND_COMMAND_BUFFER_KHR,
            recorded: None,
            follows: Vec::new(),
        }
    }
}
