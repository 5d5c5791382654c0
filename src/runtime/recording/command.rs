//! One command of a command buffer.

use std::sync::Arc;

use opencl_sys::cl_command_type;
use smallvec::SmallVec;

use crate::command::{
    Arguments, Blit, Dispatch, MemoryUse, Op, OpPool, Operand, PointerSets, Prepared, Side,
    Transfer, TransferKind,
};
use crate::error::{Result, error};
use crate::mm::{DeviceIndex, MemoryManager, MemoryRef, Validity};
use crate::runtime::program::{Kernel, NdRange, snapshot};
use crate::sched::{DeviceGroup, FreedOperand};
use crate::trace::Stack;

// Nearly all are launches.
#[allow(clippy::large_enum_variant)]
pub enum Content {
    Launch(RecordedLaunch),
    /// A transfer, or nothing for a barrier.
    Op(Arc<Op>),
}

#[derive(Clone)]
pub struct RecordedLaunch {
    /// A copy, with the arguments and the sets that the application's kernel had.
    pub kernel: Kernel,
    pub range: NdRange,
}

pub(super) struct Recorded {
    pub content: Content,
    pub kind: cl_command_type,
    /// The call that recorded it, or that last updated it.
    pub call: Stack,
    pub needs: Needs,
    pub form: Form,
}

/// Memory that must not have been freed, each with its argument if a launch needs it. Holding it
/// keeps anything else from getting its address.
pub(super) type Needs = SmallVec<[(MemoryRef, Option<usize>); 2]>;

/// How a replay runs a command.
pub(super) enum Form {
    /// It has no work, or is a launch that lacks an argument.
    Nothing,
    /// As an enqueue would.
    Ordinary,
    /// It may be a member of a section, while its sets have this reach.
    Member(Arc<Prepared>, Reach),
}

/// All that a launch's packets and arguments take from what can change between replays.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Reach {
    has_sets: bool,
    has_atomics: bool,
    has_coherent_memory: bool,
    has_shared_usm_as_system_memory: bool,
}

impl Reach {
    pub fn of(sets: &PointerSets, memory: &MemoryManager) -> Self {
        Self {
            has_shared_usm_as_system_memory: memory.has_shared_usm_as_system_memory(),
            has_sets: !sets.is_empty(),
            has_atomics: sets.iter().any(|(set, _)| set.has_atomics),
            has_coherent_memory: sets.iter().any(|(set, _)| set.has_coherent_memory),
        }
    }
}

impl Recorded {
    /// Fails as an enqueue would, but that a launch may lack arguments.
    pub fn new(
        mut content: Content,
        kind: cl_command_type,
        group: &DeviceGroup,
        device: DeviceIndex,
    ) -> Result<Self> {
        let (needs, form) = content.prepare(group, device)?;
        Ok(Self {
            content,
            kind,
            call: group.observer.call_stack(),
            needs,
            form,
        })
    }

    pub fn launch(&self) -> Option<&RecordedLaunch> {
        match &self.content {
            Content::Launch(launch) => Some(launch),
            Content::Op(_) => None,
        }
    }

    pub fn lacks_arguments(&self) -> bool {
        self.launch()
            .is_some_and(|it| !it.kernel.has_all_arguments())
    }

    /// `index` is its place in the command buffer.
    pub fn check_not_freed(&self, index: usize, group: &DeviceGroup) -> Result<()> {
        let Some((memory, argument)) = self.needs.iter().find(|(it, _)| it.is_freed()) else {
            return Ok(());
        };
        let kernel = self.launch().map(|it| &it.kernel.info().name[..]);
        let argument = kernel.zip(*argument);
        group.observer.replay_refused(FreedOperand {
            memory,
            kind: self.kind,
            argument,
            recorded: &self.call,
        });
        let user = argument.map_or("a copy or a fill".into(), |(kernel, argument)| {
            format!("argument {argument} of `{kernel}`")
        });
        Err(error!(
            CL_INVALID_OPERATION,
            "the memory at {:#x} has been freed, and command {index} has it in {user}",
            memory.addresses().start
        ))
    }

    /// What an enqueue would make of it now.
    pub fn op(&mut self, device: DeviceIndex, pool: &OpPool) -> Result<Arc<Op>> {
        match &mut self.content {
            Content::Launch(RecordedLaunch { kernel, range }) => {
                pool.make(|arguments| snapshot(kernel, device, range, arguments))
            }
            Content::Op(op) => Ok(op.clone()),
        }
    }
}

impl Content {
    pub(super) fn prepare(
        &mut self,
        group: &DeviceGroup,
        device: DeviceIndex,
    ) -> Result<(Needs, Form)> {
        match self {
            Self::Launch(launch) if !launch.kernel.has_all_arguments() => {
                launch.check_range(group, device)?;
                Ok((Needs::new(), Form::Nothing))
            }
            Self::Launch(RecordedLaunch { kernel, range }) => Ok(
                match snapshot(kernel, device, range, Arguments::default())? {
                    Op::Dispatch(dispatch) => {
                        (needs_of(&dispatch), form_of(dispatch, &group.memory))
                    }
                    _ => (Needs::new(), Form::Nothing),
                },
            ),
            Self::Op(op) => {
                let form = match &**op {
                    Op::Transfer(it) if it.size() > 0 => form_of_transfer(it, group, device)?,
                    _ => Form::Nothing,
                };
                Ok((op.memory().map(|it| (it.clone(), None)).collect(), form))
            }
        }
    }
}

impl RecordedLaunch {
    pub(super) fn check_range(&self, group: &DeviceGroup, device: DeviceIndex) -> Result<()> {
        let family = group.members[device].gpu.chip.family;
        (self.range.geometry(self.kernel.code_on(device)?, family)).map(drop)
    }
}

/// A pointer to the start of one allocation may also be to the end of another, and the dispatch then
/// has both. It is taken for an end only if the kernel does not follow it.
fn needs_of(dispatch: &Dispatch) -> Needs {
    let needed = |uses: &[MemoryUse]| {
        let declared = &dispatch.code.info().args[uses[0].argument];
        let used = match declared.is_read || declared.is_written {
            true => &uses[0],
            false => &uses[uses.len() - 1],
        };
        (used.memory.clone(), Some(used.argument))
    };
    let by_argument = (dispatch.arguments.uses).chunk_by(|one, next| one.argument == next.argument);
    by_argument.map(needed).collect()
}

fn form_of(mut dispatch: Dispatch, memory: &MemoryManager) -> Form {
    // Such a launch has its queue's buffer, or a record, to itself.
    if dispatch.code.prints || dispatch.checks.is_some() {
        return Form::Ordinary;
    }
    let reach = Reach::of(&std::mem::take(&mut dispatch.sets), memory);
    Form::Member(Arc::new(Prepared::Launch(dispatch)), reach)
}

fn form_of_transfer(given: &Transfer, group: &DeviceGroup, device: DeviceIndex) -> Result<Form> {
    let is_within_reach = given
        .memory()
        .all(|at| at.allocation().is_usable_on(device));
    let Some(transfer) = on_the_device(given).filter(|_| is_within_reach) else {
        return Ok(Form::Ordinary);
    };
    let kernels = group.blit_kernels(device)?;
    let Some(dispatch) = kernels.and_then(|it| it.dispatch(&transfer)) else {
        return Ok(Form::Ordinary);
    };
    let blit = Blit {
        transfer,
        dispatch,
        is_staged_upload: false,
        ends_batch: false,
    };
    let given = given.clone();
    Ok(Form::Member(
        Arc::new(Prepared::Transfer { blit, given }),
        Reach::default(),
    ))
}

/// The same transfer between the GPU's copies, if that is all of it while nothing is mapped.
fn on_the_device(transfer: &Transfer) -> Option<Transfer> {
    let resolve = |side: &Side| match &side.operand {
        Operand::Device(at) | Operand::Svm(at) => Some(side.with(Operand::Device(at.clone()))),
        Operand::Host(_) | Operand::View(_) => None,
    };
    let kind = match transfer.kind() {
        TransferKind::CopyFrom(from) => TransferKind::CopyFrom(resolve(from)?),
        fill => fill.clone(),
    };
    let to = resolve(transfer.target())?;
    let validity = to.operand.memory()?.allocation().block().validity();
    (validity != Some(Validity::Always)).then(|| Transfer::new(kind, to, transfer.extent()))
}
