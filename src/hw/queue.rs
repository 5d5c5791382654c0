//! Hardware queues, which run command buffers in order.

use std::time::Duration;

use super::{DeviceLost, GpuAddress, QueueCaps};
use crate::os::Error;

/// The most submissions that a [`HwQueue`] takes before the oldest has been waited for.
pub const QUEUE_DEPTH: usize = 2;
/// The most bytes of packets in one submission.
pub const MOST_COMMAND_BYTES: usize = 128 << 10;

/// The most other indirect buffers that one submission runs among its own packets.
pub const MOST_CALLS: usize = 16;

/// Names a buffer object in a submission's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BoHandle(pub(super) u32);

/// An indirect buffer that runs after this many dwords of a submission's own packets.
#[derive(Clone, Copy)]
pub struct Call {
    pub after: usize,
    pub address: GpuAddress,
    pub dwords: usize,
}

/// A command buffer, and all the memory that it may touch.
pub struct Submission<'a> {
    pub packets: &'a [u32],
    /// Where the GPU finds a copy of them, if they are PM4.
    pub commands: GpuAddress,
    /// In order. Only PM4 has any.
    pub calls: &'a [Call],
    /// Free of duplicates. A back end that keeps all memory resident has no handles.
    pub resident: &'a [BoHandle],
    /// The highest serial number of the code that it runs. Code gets one when it is in place.
    pub newest_code: Option<u64>,
    /// For an AQL queue. It may differ from the last only while nothing is in flight.
    pub scratch: Option<ScratchRing>,
    /// If not, no page fault can be its own, so nobody needs to ask for one.
    pub may_fault: bool,
}

impl Submission<'_> {
    /// The indirect buffers to run one after the other, each with its size in dwords.
    pub fn buffers(&self) -> impl Iterator<Item = (GpuAddress, usize)> {
        let own = |start: usize, end: usize| (self.commands + 4 * start as u64, end - start);
        let starts = [0].into_iter().chain(self.calls.iter().map(|it| it.after));
        let calls = (self.calls.iter().zip(starts))
            .flat_map(move |(call, start)| [own(start, call.after), (call.address, call.dwords)]);
        let rest = own(
            self.calls.last().map_or(0, |it| it.after),
            self.packets.len(),
        );
        calls.chain([rest]).filter(|&(_, dwords)| dwords > 0)
    }
}

/// The scratch buffer that all dispatches of an AQL queue share. Each die has a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchRing {
    pub base: GpuAddress,
    /// COMPUTE_TMPRING_SIZE
    pub tmpring_size: u32,
    pub bytes_per_wave: u32,
    pub bytes_per_die: u32,
}

/// A submission's number on its queue. It signals when the GPU has come to the end of the command
/// buffer, whether the packets in it ran or were skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence(pub(super) u64);

#[derive(Clone, Copy, Debug)]
pub enum SubmitError {
    /// Nothing has changed, and a later try may succeed.
    OutOfMemory(Error),
    Lost(DeviceLost),
}

/// When a call gives [`DeviceLost`], none of the queue's submissions can touch memory any more.
pub trait HwQueue: Send {
    fn caps(&self) -> QueueCaps;

    /// # Safety
    /// The GPU does what the packets say, to the process's memory too. All that they and their
    /// kernels touch must be theirs to touch, and must stay mapped until the fence has signalled
    /// or the queue has been lost or stopped.
    unsafe fn submit(&mut self, submission: &Submission<'_>) -> Result<Fence, SubmitError>;

    /// Whether the GPU has come to the submission's end, by a read of memory. Only `wait` tells
    /// how it ended.
    fn has_passed(&self, fence: Fence) -> bool;

    /// Sleeps until the submission has ended, or gives false when `timeout` has gone by. After
    /// true, the host sees all that it wrote.
    fn wait(&mut self, fence: Fence, timeout: Option<Duration>) -> Result<bool, DeviceLost>;

    /// Returns when no submission can touch memory any more. The queue is of no use afterwards.
    fn stop(&mut self);
}
