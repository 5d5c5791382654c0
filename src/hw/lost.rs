//! The ways in which work on a GPU can be lost.

use super::GpuAddress;
use crate::os::Error;

/// Why work did not run to its end. The address space cannot be trusted afterwards.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum DeviceLost {
    /// `write` is `None` if the kernel does not tell.
    #[error("GPU page fault on {} in the page at {page:#}", match .write {
        Some(true) => "a write",
        Some(false) => "a read",
        None => "an access",
    })]
    Fault {
        page: GpuAddress,
        write: Option<bool>,
    },
    #[error(
        "an access outside the GPU's address space, as through a pointer that was never set, or an \
         illegal instruction"
    )]
    Violation,
    #[error("a work-item reached a trap instruction, such as __builtin_trap()")]
    Trap,
    #[error(
        "a work-group ran past the kernel's job time-out. Give each work-group less to do, or \
         set RESCL_BACKEND=kfd, which has no time-out, or raise amdgpu.lockup_timeout"
    )]
    TimedOut,
    #[error(
        "the GPU was reset. If a work-group of this program ran past the kernel's job time-out, \
         give it less to do, or set RESCL_BACKEND=kfd, or raise amdgpu.lockup_timeout"
    )]
    Reset,
    #[error("the GPU was unplugged, or its driver was unbound")]
    Unplugged,
    #[error("host memory that the GPU needs was unmapped or write-protected while still in use")]
    HostMemoryGone,
    #[error(
        "a kernel was given a system pointer, but the context has had no fine-grain system SVM \
         since a fault in another context"
    )]
    SystemSvmGone,
    #[error(transparent)]
    Refused(#[from] Error),
}

impl DeviceLost {
    /// From the 48 bits that the kernel reports.
    pub(super) fn fault(page: u64, write: Option<bool>) -> Self {
        let page = GpuAddress(((page << 16) as i64 >> 16) as u64);
        Self::Fault { page, write }
    }

    /// Whether a kernel did something wrong, as opposed to the GPU failing as a whole.
    pub fn is_a_kernels_mistake(self) -> bool {
        matches!(self, Self::Fault { .. } | Self::Violation | Self::Trap)
    }
}
