//! Commands of a command buffer that follow each other, and need nothing but the GPU.
//!
//! A section is one op, however many commands it has. All that does not depend on the queue is
//! worked out here, once, and `sched` keeps the packets that it has made of it.

use std::any::Any;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Blit, Dispatch, MemoryUse, Operand, PointerSets, Transfer};
use crate::cmdstream::pm4::ScratchLayout;
use crate::hw::Gpu;
use crate::mm::{Block, Reason, UsmKinds};
use crate::os::sync::Mutex;

/// A recorded command, as the GPU would run it.
// It is only ever in an `Arc`.
#[allow(clippy::large_enum_variant)]
pub enum Prepared {
    /// The dispatch has no pointer sets, since a snapshot of one would keep freed memory.
    Launch(Dispatch),
    /// The blit does what was `given`, unless a part of that is mapped SVM by then.
    Transfer { blit: Blit, given: Transfer },
}

pub struct Member {
    pub prepared: Arc<Prepared>,
    /// A launch's index in [`SectionRun::sets`].
    pub sets: Option<usize>,
}

pub struct Section {
    pub members: Vec<Member>,
    /// All that the members name, each once.
    pub uses: Vec<MemoryUse>,
    /// The same and their code, as blocks.
    pub blocks: Vec<(Arc<Block>, Reason)>,
    pub system_bytes: u64,
    pub may_await_host: bool,
    pub may_use_system_svm: bool,
    /// Each replay holds what USM of these kinds there is by then.
    pub indirect: UsmKinds,
    pub has_blits: bool,
    /// The members that name SVM of which the host may have the valid copy.
    pub mappable: Vec<usize>,
    /// The member whose arguments take the most room.
    pub widest: usize,
    /// The most that a member needs, and a layout that serves all.
    pub scratch_bytes: u64,
    pub scratch: Option<ScratchLayout>,
    /// What each of the last few queues has made of it.
    pub encodings: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// One replay of a section.
pub struct SectionRun {
    pub section: Arc<Section>,
    /// As they were at its enqueue.
    pub sets: SmallVec<[PointerSets; 1]>,
}

impl Prepared {
    pub fn dispatch(&self) -> &Dispatch {
        match self {
            Self::Launch(dispatch) => dispatch,
            Self::Transfer { blit, .. } => &blit.dispatch,
        }
    }

    pub fn blit(&self) -> Option<&Blit> {
        match self {
            Self::Launch(_) => None,
            Self::Transfer { blit, .. } => Some(blit),
        }
    }

    fn is_mappable(&self) -> bool {
        let is_it = |it: &Operand| matches!(it, Operand::Svm(at) if at.has_two_copies());
        matches!(self, Self::Transfer { given, .. } if given.sides().any(|it| is_it(&it.operand)))
    }
}

impl Section {
    /// There is at least one member.
    pub fn new(members: Vec<Member>, gpu: &Gpu) -> Self {
        let dispatches = || members.iter().map(|it| it.prepared.dispatch());
        let mut seen = HashSet::default();
        let blocks = (dispatches().flat_map(Dispatch::allocations))
            .filter(|(it, _)| seen.insert(Arc::as_ptr(it.block()).addr()))
            .map(|(it, reason)| (it.block().clone(), reason));
        let blocks = Vec::from_iter(blocks);
        let (indices, layouts) = (0..members.len(), || dispatches().flat_map(|it| it.scratch));
        let width = |&index: &usize| members[index].prepared.dispatch().argument_bytes();
        Self {
            uses: distinct(dispatches().flat_map(|it| &it.arguments.uses)),
            system_bytes: blocks.iter().map(|(it, _)| it.system_bytes()).sum(),
            blocks,
            may_await_host: dispatches().any(|it| it.may_await_host),
            may_use_system_svm: dispatches().any(Dispatch::may_use_system_svm),
            indirect: dispatches().fold(UsmKinds::empty(), |all, it| all | it.indirect),
            has_blits: dispatches().any(|it| it.is_blit),
            widest: indices.clone().max_by_key(width).unwrap_or(0),
            mappable: (indices.filter(|&it| members[it].prepared.is_mappable())).collect(),
            scratch_bytes: layouts().map(|it| it.bytes()).max().unwrap_or(0),
            scratch: layouts().reduce(|a, b| a.union(b, gpu.chip.family.scratch, gpu.topology)),
            encodings: Mutex::default(),
            members,
        }
    }
}

fn distinct<'a>(uses: impl Iterator<Item = &'a MemoryUse>) -> Vec<MemoryUse> {
    let (mut found, mut indices) = (Vec::<MemoryUse>::new(), HashMap::default());
    for used in uses {
        let allocation = Arc::as_ptr(used.memory.allocation()).addr();
        let index = *(indices.entry((allocation, used.memory.range()))).or_insert(found.len());
        match found.get_mut(index) {
            Some(earlier) => earlier.may_write |= used.may_write,
            None => found.push(used.clone()),
        }
    }
    found
}
