//! Submission on the render node: a kernel context's compute ring.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::time::{ClockId, clock_getres};
use smallvec::SmallVec;

use super::node::{GemHandle, Node};
use super::uapi;
use crate::hw::amdgpu::ioctl::address_of;
use crate::hw::amdgpu::queue_pool::{Lease, Reusable};
use crate::hw::{
    Backend, BoHandle, DeviceLost, Fence, GPU_PAGE, HwQueue, QUEUE_DEPTH, QueueCaps, Submission,
    SubmitError,
};
use crate::os::{Error, HostPages, clock};

/// Any timeout with the sign bit set means none (amdgpu_gem_timeout).
const FOREVER: u64 = u64::MAX;
/// GCVM_L2_PROTECTION_FAULT_STATUS.RW
const FAULT_WAS_WRITE: u32 = 1 << 18;

/// Room for the chunks of a submission that has one indirect buffer.
type Few<T> = SmallVec<[T; 3]>;

pub struct DrmQueue {
    node: Arc<Node>,
    context_id: u32,
    has_fault_query: bool,
    /// The address space lost its video memory before this queue was made. The kernel refuses only
    /// the submissions of contexts that are older than a reset.
    is_born_lost: bool,
    /// The GPU writes the number of each submission that it ends here.
    fence_object: GemHandle,
    fence_view: HostPages,
    /// The last submission, and an object that it listed.
    latest: Option<(Fence, BoHandle)>,
    /// The last submission that has been seen to end well.
    ended: Option<Fence>,
    is_stopped: bool,
    /// For each submission in flight, whether its fence's error is all that there is to check.
    cannot_fault: [bool; QUEUE_DEPTH],
    /// Whether the last submission that ended may have a fault that is not on record yet.
    is_in_doubt: bool,
    /// Kept for its capacity.
    list: Vec<uapi::BoListEntry>,
}

impl DrmQueue {
    pub fn new(node: Arc<Node>, has_fault_query: bool, vram_losses: u32) -> Result<Self, Error> {
        let fence_object = GemHandle::create(&node, GPU_PAGE, uapi::GEM_DOMAIN_GTT, 0)?;
        let mut fence_view = HostPages::reserve(GPU_PAGE as usize, 1)?;
        fence_object.map_for_cpu(&mut fence_view)?;
        let context_id = node.create_context()?;
        let mut queue = Self {
            node,
            context_id,
            has_fault_query,
            is_born_lost: false,
            fence_object,
            fence_view,
            latest: None,
            ended: None,
            is_stopped: false,
            cannot_fault: Default::default(),
            is_in_doubt: false,
            list: Vec::new(),
        };
        // After the context is made, so that no reset falls between the two.
        queue.is_born_lost = queue.node.vram_losses()? != vram_losses;
        Ok(queue)
    }

    /// Unlike a syncobj wait, WAIT_CS reports the fence's error. True if the job has ended.
    fn wait_until(&self, fence: Fence, deadline: u64) -> Result<bool, Error> {
        let waited = self.node.call(uapi::WaitCs {
            handle: fence.0,
            timeout: deadline,
            ip_type: uapi::HW_IP_COMPUTE,
            ctx_id: self.context_id,
            ..Default::default()
        })?;
        Ok(uapi::reply::<u64, _>(&waited) == 0)
    }

    fn stop_when_idle(&mut self) {
        self.is_stopped = true;
        if let Some((fence, listed)) = self.latest
            && self.wait_until(fence, FOREVER).is_err()
        {
            // The error may be the call's own, with the job still running. If this fails too, the
            // kernel still holds each listed object until the job ends.
            let _ = self.node.call(uapi::GemWaitIdle {
                handle: listed.0,
                flags: 0,
                timeout: FOREVER,
            });
        }
    }

    /// Waits for all submissions, and finds the best account of what went wrong.
    fn drain(&mut self, loss: DeviceLost) -> DeviceLost {
        self.stop_when_idle();
        // A fault that hangs the GPU explains more than the time-out that follows it.
        match (loss, self.check_for_fault()) {
            (DeviceLost::Fault { .. }, _) => loss,
            (_, Err(fault @ DeviceLost::Fault { .. })) => fault,
            _ => loss,
        }
    }

    /// A page fault sets no fence error; the kernel only keeps the address space's last one, for
    /// good. Its interrupt precedes the fence's. But the interrupt of an earlier fence signals every
    /// one that it finds written (amdgpu_fence_process), so a brief job's fault can come on record
    /// after WAIT_CS has returned.
    fn check_for_fault(&self) -> Result<(), DeviceLost> {
        match self.has_fault_query {
            true => last_fault(&self.node).map_err(explain)?.map_or(Ok(()), Err),
            false => self.check_for_reset(),
        }
    }

    /// A kernel that old may also run a job again after a reset, on what its first run left, and
    /// set no fence error (drm_sched_resubmit_jobs).
    fn check_for_reset(&self) -> Result<(), DeviceLost> {
        match self.node.context_state(self.context_id)? & uapi::CTX_QUERY2_FLAGS_RESET {
            0 => Ok(()),
            _ => Err(DeviceLost::Reset),
        }
    }
}

impl Reusable for DrmQueue {
    fn is_reusable(&self) -> bool {
        let is_idle = self.ended == self.latest.map(|(fence, _)| fence);
        // Where a reset counts as a loss, one that came before the next owner must not.
        let is_untouched = || self.has_fault_query || self.check_for_reset().is_ok();
        is_idle && !self.is_stopped && !self.is_born_lost && is_untouched()
    }
}

impl HwQueue for Lease<DrmQueue> {
    fn caps(&self) -> QueueCaps {
        Backend::Drm.queue_caps()
    }

    unsafe fn submit(&mut self, submission: &Submission<'_>) -> Result<Fence, SubmitError> {
        if self.is_born_lost {
            return Err(SubmitError::Lost(DeviceLost::Reset));
        }
        self.list.clear();
        (self.list).extend(submission.resident.iter().map(|handle| uapi::BoListEntry {
            bo_handle: handle.0,
            bo_priority: 0,
        }));
        let list = uapi::BoList {
            bo_number: self.list.len() as u32,
            bo_info_size: size_of::<uapi::BoListEntry>() as u32,
            bo_info_ptr: address_of(self.list.as_slice()),
            ..Default::default()
        };
        // A compute ring takes 125 in one job (amdgpu_ring_max_ibs).
        let buffers = submission.buffers().map(|(start, dwords)| uapi::ChunkIb {
            va_start: start.0,
            ib_bytes: 4 * dwords as u32,
            ip_type: uapi::HW_IP_COMPUTE,
            ..Default::default()
        });
        let buffers = Few::from_iter(buffers);
        let user_fence = uapi::ChunkFence {
            handle: self.fence_object.number,
            offset: 0,
        };
        let mut chunks = Few::from_iter([
            chunk(uapi::CHUNK_ID_FENCE, &user_fence),
            chunk(uapi::CHUNK_ID_BO_HANDLES, &list),
        ]);
        chunks.extend(buffers.iter().map(|it| chunk(uapi::CHUNK_ID_IB, it)));
        let chunk_addresses = Few::from_iter(chunks.iter().map(address_of));
        let request = uapi::Cs {
            ctx_id: self.context_id,
            num_chunks: chunks.len() as u32,
            chunks: address_of(chunk_addresses.as_slice()),
            ..Default::default()
        };
        // SAFETY: the kernel only reads these locals, and only during the call.
        let submitted = unsafe { self.node.call_with_addresses(request) };
        let submitted = submitted.map_err(|error| match error.errno {
            // The list could not be allocated or placed, as when processes compete for memory.
            Errno::ENOMEM => SubmitError::OutOfMemory(error),
            _ => SubmitError::Lost(self.drain(explain(error))),
        })?;
        let fence = Fence(uapi::reply(&submitted));
        self.cannot_fault[fence.0 as usize % QUEUE_DEPTH] =
            !submission.may_fault && self.has_fault_query;
        self.latest = Some((fence, submission.resident[0]));
        Ok(fence)
    }

    fn has_passed(&self, fence: Fence) -> bool {
        let word = std::ptr::with_exposed_provenance_mut(self.fence_view.start());
        // SAFETY: the page is mapped while the ring lives, and only the GPU writes it.
        unsafe { AtomicU64::from_ptr(word) }.load(Ordering::Acquire) >= fence.0
    }

    fn wait(&mut self, fence: Fence, timeout: Option<Duration>) -> Result<bool, DeviceLost> {
        let deadline = timeout.map_or(FOREVER, |timeout| {
            // The kernel rounds down to its ticks (amdgpu_gem_timeout), so less than one is no wait.
            let tick =
                clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).map_or(timeout, Duration::from);
            (clock::now() + timeout + tick).as_nanos() as u64
        });
        // A job that Linux has ended may write its user fence too (amdgpu_job_timedout).
        let outcome = match self.wait_until(fence, deadline) {
            Ok(true) => {
                let may_fault = !self.cannot_fault[fence.0 as usize % QUEUE_DEPTH];
                match std::mem::replace(&mut self.is_in_doubt, may_fault) || may_fault {
                    true => self.check_for_fault().map(|()| true),
                    false => Ok(true),
                }
            }
            Ok(false) => Ok(false),
            Err(error) => Err(explain(error)),
        };
        if let Ok(true) = outcome {
            self.ended = Some(fence);
        }
        outcome.map_err(|loss| self.drain(loss))
    }

    /// Only the job time-out can end a job early.
    fn stop(&mut self) {
        self.stop_when_idle();
    }
}

impl Drop for DrmQueue {
    fn drop(&mut self) {
        self.node.free_context(self.context_id);
    }
}

pub(super) fn last_fault(node: &Node) -> Result<Option<DeviceLost>, Error> {
    let fault: uapi::GpuvmFault = node.info(uapi::INFO_GPUVM_FAULT)?;
    let was_write = fault.status & FAULT_WAS_WRITE != 0;
    // The address of a NULL access is zero, but no recorded status is.
    Ok((fault.status != 0).then(|| DeviceLost::fault(fault.addr, Some(was_write))))
}

fn chunk<T>(chunk_id: u32, data: &T) -> uapi::Chunk {
    uapi::Chunk {
        chunk_id,
        length_dw: (size_of::<T>() / 4) as u32,
        chunk_data: address_of(data),
    }
}

fn explain(error: Error) -> DeviceLost {
    match error.errno {
        // After a ring reset and after soft recovery (amdgpu_job_timedout).
        Errno::ETIME | Errno::ENODATA => DeviceLost::TimedOut,
        Errno::ECANCELED => DeviceLost::Reset,
        Errno::ENODEV => DeviceLost::Unplugged,
        // From the walk over each listed userptr's pages (amdgpu_cs_parser_bos).
        Errno::EFAULT | Errno::EPERM => DeviceLost::HostMemoryGone,
        _ => DeviceLost::Refused(error),
    }
}
