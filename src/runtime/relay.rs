//! Transfers of device USM on a queue of another GPU.
//!
//! Only its own GPU has such memory. So the transfer runs on a queue of the driver's there, while the
//! application's queue waits. Between two GPUs' memory it goes by way of system memory.

use std::mem;
use std::sync::Arc;

use crate::command::{MemoryAt, Op, Operand, Side, Transfer};
use crate::error::Result;
use crate::mm::{DeviceIndex, MemoryKind, MemoryManager, MemoryRef, Request};
use crate::os::sync::Mutex;
use crate::sched::{Claim, Command, Event, Job, Preparation, Worker};

/// The most that is in system memory at a time, on its way between two GPUs.
const LARGEST_LEG: usize = 32 << 20;

/// Jobs that run one after the other, each on its worker.
pub(super) struct Relay(pub Mutex<Vec<(Arc<Worker>, Job)>>);

impl Claim for Relay {
    fn plan(&self, _: &Op) -> Preparation {
        Preparation {
            waits: Vec::new(),
            has_moves: true,
        }
    }

    /// A leg can fail only by losing the context.
    fn make_moves(&self) {
        for (worker, job) in mem::take(&mut *self.0.lock()) {
            let event = Event::queued(0, false);
            worker.enqueue_and_flush([Command::new(job, Vec::new(), Some(event.clone()))]);
            event.wait();
        }
    }

    fn does_the_transfer(&self) -> bool {
        true
    }
}

/// The op's transfer, if the device cannot carry that out.
#[inline]
pub(super) fn beyond_reach(op: &Op, device: DeviceIndex) -> Option<&Transfer> {
    let Op::Transfer(transfer) = op else {
        return None;
    };
    let is_usable = |at: &MemoryAt| at.allocation().is_usable_on(device);
    (transfer.size() > 0 && !transfer.memory().all(is_usable)).then_some(transfer)
}

/// Transfers that together do the same, each with the GPU that can carry it out.
pub(super) fn legs_of(
    transfer: &Transfer,
    memory: &MemoryManager,
) -> Result<Vec<(DeviceIndex, Transfer)>> {
    let owner = |side: &Side| side.operand.memory()?.allocation().owner();
    let (from, to) = match (transfer.source().and_then(owner), owner(transfer.target())) {
        (Some(from), Some(to)) if from != to => (from, to),
        (from, to) => {
            let only = from.or(to).expect("a side is device USM");
            return Ok(vec![(only, transfer.clone())]);
        }
    };
    // Both sides are pointers, so it is one run of bytes.
    let size = transfer.size();
    let between = MemoryRef::Whole(memory.allocate(Request {
        kind: MemoryKind::HostBuffer,
        size: size.min(LARGEST_LEG),
        alignment: 1,
        kernels_write: true,
        can_blit: &|| false,
    })?);
    let between = Operand::Device(MemoryAt {
        memory: between,
        offset: 0,
    });
    let both_legs = |offset| {
        let size = LARGEST_LEG.min(size - offset);
        let part = transfer.part([offset, 0, 0], [size, 1, 1]);
        let source = part.source().expect("it is a copy").operand.clone();
        [
            (from, Transfer::linear(source, between.clone(), size)),
            (
                to,
                Transfer::linear(between.clone(), part.target().operand.clone(), size),
            ),
        ]
    };
    Ok((0..size).step_by(LARGEST_LEG).flat_map(both_legs).collect())
}
