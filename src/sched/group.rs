//! What all queues of a context share: GPUs with one address space, and whether that can still be
//! trusted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::observer::Observer;
use crate::callback::{self, Destructors};
use crate::command::{BlitKernels, Blitter};
use crate::compiler::Target;
use crate::error::{Result, error};
use crate::hw::{Gpu, GpuAddress};
use crate::mm::{DeviceIndex, MemoryManager, PerDevice};
use crate::trace::Stack;

pub type ErrorCallback = Arc<dyn Fn(&str) + Send + Sync>;

pub struct GroupMember {
    pub gpu: &'static Gpu,
    /// What code is built for. That includes the XNACK mode, which only a context settles.
    pub target: Target,
    blitter: Blitter,
}

impl GroupMember {
    pub fn new(gpu: &'static Gpu, target: Target) -> Self {
        let blitter = Blitter::default();
        Self {
            gpu,
            target,
            blitter,
        }
    }

    /// Whether there are kernels to copy and fill with. Finding out may take a build.
    pub fn can_blit(&self) -> bool {
        self.blitter.code(&self.target).is_some()
    }
}

pub struct DeviceGroup {
    pub members: PerDevice<GroupMember>,
    pub observer: Box<dyn Observer>,
    pub memory: MemoryManager,
    /// How many queues are between letting go of commands' memory and ending their events.
    publishing: AtomicUsize,
    loss: OnceLock<String>,
    on_error: Option<ErrorCallback>,
    /// The last field, so that they run when all else is gone.
    destructors: RunOnDrop,
}

struct RunOnDrop(Destructors);

impl Drop for RunOnDrop {
    fn drop(&mut self) {
        self.0.run();
    }
}

impl DeviceGroup {
    pub fn new(
        members: PerDevice<GroupMember>,
        memory: MemoryManager,
        observer: Box<dyn Observer>,
        on_error: Option<ErrorCallback>,
    ) -> Arc<Self> {
        Arc::new(Self {
            members,
            observer,
            memory,
            publishing: 0.into(),
            loss: OnceLock::new(),
            on_error,
            destructors: RunOnDrop(Destructors::default()),
        })
    }

    pub fn destructors(&self) -> &Destructors {
        &self.destructors.0
    }

    pub fn blit_kernels(&self, device: DeviceIndex) -> Result<Option<Arc<BlitKernels>>> {
        let member = &self.members[device];
        (member.blitter).load(&member.target, &self.memory, device, member.gpu)
    }

    /// The memory stays mapped until the commands that use it have ended. `call` is the enqueue's
    /// stack, if the free was enqueued. False if the address is neither NULL nor an allocation's.
    #[inline]
    pub fn free_svm(&self, address: GpuAddress, call: Option<&Stack>) -> bool {
        if address == GpuAddress(0) {
            return true;
        }
        self.observer.freeing_svm(&self.memory, address, call);
        let is_freed = self.memory.svm.free(address);
        if !is_freed {
            log::warn!("freeing {address:#}, which is not an SVM allocation of this context");
        }
        is_freed
    }

    /// `work` lets go of commands' memory and then ends their events. It must not block for long.
    pub(super) fn publish(&self, work: impl FnOnce()) {
        self.publishing.fetch_add(1, Ordering::SeqCst);
        work();
        self.publishing.fetch_sub(1, Ordering::SeqCst);
    }

    /// Returns when each command that has let go of its memory shows as ended.
    #[inline]
    pub fn wait_for_publishing(&self) {
        while self.publishing.load(Ordering::SeqCst) > 0 {
            std::thread::sleep(std::time::Duration::from_micros(10));
        }
    }

    /// Records that work was lost. Memory may now hold anything, and the kernel cannot tell a
    /// second page fault from the first, so no later command of this context succeeds. For the
    /// first loss only, `explain` logs the cause and returns it.
    pub(super) fn lose(&self, explain: impl FnOnce() -> String) {
        let mut is_first = false;
        let reason = self.loss.get_or_init(|| {
            is_first = true;
            self.memory.vms().iter().for_each(|vm| vm.abandon());
            explain()
        });
        if is_first {
            log::error!("the context is lost: its remaining commands will fail");
            if let Some(on_error) = self.on_error.clone() {
                let reason = reason.clone();
                callback::invoke(Box::new(move || on_error(&reason)));
            }
        }
    }

    pub fn is_lost(&self) -> bool {
        self.loss.get().is_some()
    }

    pub fn check_not_lost(&self) -> Result<()> {
        match self.loss.get() {
            Some(reason) => Err(error!(
                CL_OUT_OF_RESOURCES,
                "the context was lost: {reason}"
            )),
            None => Ok(()),
        }
    }
}
