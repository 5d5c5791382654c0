//! Submission on the render node: a kernel context's compute ring.

use std::sync::Arc;

use nix::errno::Errno;

use super::node::Node;
use super::uapi::{self, address_of};
use crate::hw::{Error, Fence, GpuAddress, Loss, Ring, Submission};

/// Any timeout with the sign bit set means none (amdgpu_gem_timeout).
const FOREVER: u64 = u64::MAX;
/// GCVM_L2_PROTECTION_FAULT_STATUS.RW
const FAULT_WAS_WRITE: u32 = 1 << 18;

pub struct RenderRing {
    node: Arc<Node>,
    context_id: u32,
    reports_faults: bool,
}

impl RenderRing {
    pub fn new(node: Arc<Node>, reports_faults: bool) -> Result<Self, Error> {
        let created = node.call(uapi::Ctx {
            op: uapi::CTX_OP_ALLOC_CTX,
            ..Default::default()
        })?;
        let context_id = uapi::reply(&created);
        Ok(Self {
            node,
            context_id,
            reports_faults,
        })
    }

    /// A page fault sets no fence error; the kernel only keeps the address space's last one,
    /// for good. Its interrupt precedes the fence's, so it is on record once a wait returns.
    fn check_for_fault(&self) -> Result<(), Loss> {
        if !self.reports_faults {
            return self.check_for_reset();
        }
        let fault: uapi::GpuvmFault = self.node.info(uapi::INFO_GPUVM_FAULT)?;
        // The address of a NULL access is zero, but no recorded status is.
        if fault.status == 0 {
            return Ok(());
        }
        Err(Loss::Fault {
            page: GpuAddress(((fault.addr << 16) as i64 >> 16) as u64),
            write: fault.status & FAULT_WAS_WRITE != 0,
        })
    }

    /// A kernel that old may also run a job again after a reset, on what its first run left, and
    /// set no fence error (drm_sched_resubmit_jobs).
    fn check_for_reset(&self) -> Result<(), Loss> {
        let state = self.node.call(uapi::Ctx {
            op: uapi::CTX_OP_QUERY_STATE2,
            ctx_id: self.context_id,
            ..Default::default()
        })?;
        match uapi::reply::<u64, _>(&state) & uapi::CTX_QUERY2_FLAGS_RESET {
            0 => Ok(()),
            _ => Err(Loss::Reset),
        }
    }
}

impl Ring for RenderRing {
    fn submit(&mut self, submission: &Submission<'_>) -> Result<Fence, Loss> {
        let entries: Vec<_> = (submission.resident.iter())
            .map(|handle| uapi::BoListEntry {
                bo_handle: handle.0,
                bo_priority: 0,
            })
            .collect();
        let list = uapi::BoList {
            bo_number: entries.len() as u32,
            bo_info_size: size_of::<uapi::BoListEntry>() as u32,
            bo_info_ptr: address_of(entries.as_slice()),
            ..Default::default()
        };
        let commands = uapi::ChunkIb {
            va_start: submission.commands.0,
            ib_bytes: submission.command_bytes,
            ip_type: uapi::HW_IP_COMPUTE,
            ..Default::default()
        };
        let chunks = [
            chunk(uapi::CHUNK_ID_BO_HANDLES, &list),
            chunk(uapi::CHUNK_ID_IB, &commands),
        ];
        let chunk_addresses = chunks.each_ref().map(address_of);
        let request = uapi::Cs {
            ctx_id: self.context_id,
            num_chunks: chunks.len() as u32,
            chunks: address_of(&chunk_addresses),
            ..Default::default()
        };
        // SAFETY: the kernel only reads these locals, and only during the call.
        let submitted = unsafe { self.node.call_with_addresses(request) }.map_err(explain)?;
        Ok(Fence {
            sequence: uapi::reply(&submitted),
            listed: submission.resident[0],
        })
    }

    fn wait(&mut self, fence: Fence) -> Result<(), Loss> {
        // Unlike a syncobj wait, WAIT_CS reports the fence's error.
        let waited = self.node.call(uapi::WaitCs {
            handle: fence.sequence,
            timeout: FOREVER,
            ip_type: uapi::HW_IP_COMPUTE,
            ctx_id: self.context_id,
            ..Default::default()
        });
        let Err(error) = waited else {
            return self.check_for_fault();
        };
        // The error may be the call's own, with the job still running. If this fails too, the
        // kernel still holds each listed object until the job ends.
        let _ = self.node.call(uapi::GemWaitIdle {
            handle: fence.listed.0,
            flags: 0,
            timeout: FOREVER,
        });
        // A fault that hangs the GPU explains more than the time-out that follows it.
        match self.check_for_fault() {
            Err(fault @ Loss::Fault { .. }) => Err(fault),
            _ => Err(explain(error)),
        }
    }
}

impl Drop for RenderRing {
    fn drop(&mut self) {
        let freed = self.node.call(uapi::Ctx {
            op: uapi::CTX_OP_FREE_CTX,
            ctx_id: self.context_id,
            ..Default::default()
        });
        if let Err(error) = freed {
            tracing::debug!("freeing kernel context {}: {error}", self.context_id);
        }
    }
}

fn chunk<T>(chunk_id: u32, data: &T) -> uapi::Chunk {
    uapi::Chunk {
        chunk_id,
        length_dw: (size_of::<T>() / 4) as u32,
        chunk_data: address_of(data),
    }
}

fn explain(error: Error) -> Loss {
    match error.errno {
        // After a ring reset and after soft recovery (amdgpu_job_timedout).
        Errno::ETIME | Errno::ENODATA => Loss::TimedOut,
        Errno::ECANCELED => Loss::Reset,
        // From the walk over each listed userptr's pages (amdgpu_cs_parser_bos).
        Errno::EFAULT | Errno::EPERM => Loss::HostMemoryGone,
        _ => Loss::Refused(error),
    }
}
