//! Devices that share an address space, and whether it can still be trusted.

use std::sync::OnceLock;

use super::buffer::AddressedBuffers;
use super::destructors::Destructors;
use super::{Device, Error, Result, error};
use crate::mm::{AddressSpace, Registry};

pub type ErrorCallback = Box<dyn Fn(&str) + Send + Sync>;

pub struct Context {
    /// Throughout the runtime, a `device: usize` is a position in this list.
    devices: Vec<&'static Device>,
    pub(super) svm: Registry,
    pub(super) addressed_buffers: AddressedBuffers,
    pub(super) memory: AddressSpace,
    loss: OnceLock<String>,
    on_error: Option<ErrorCallback>,
    /// Last, so that they run when all else is gone.
    pub destructors: Destructors,
}

impl Context {
    pub fn new(devices: Vec<&'static Device>, on_error: Option<ErrorCallback>) -> Result<Self> {
        let vms = devices.iter().map(|device| device.gpu.create_vm());
        let memory = AddressSpace::new(vms.collect::<crate::hw::Result<_>>()?);
        for device in devices.iter().filter(|device| !device.gpu.reports_faults) {
            tracing::warn!(
                "{}: kernels before Linux 6.7 do not report GPU page faults, so a command that \
                 faults can end as CL_COMPLETE; look in dmesg",
                device.gpu.node.display()
            );
        }
        Ok(Self {
            devices,
            svm: Registry::default(),
            addressed_buffers: AddressedBuffers::default(),
            memory,
            loss: OnceLock::new(),
            on_error,
            destructors: Destructors::default(),
        })
    }

    pub fn devices(&self) -> &[&'static Device] {
        &self.devices
    }

    /// The largest allocation that every device takes.
    pub fn max_allocation(&self) -> u64 {
        let limits = self
            .devices
            .iter()
            .map(|device| device.gpu.max_allocation_bytes);
        limits.min().unwrap_or(0)
    }

    /// Records that work was lost. Memory may now hold anything, and the kernel cannot tell a
    /// second page fault from the first, so no later command of this context succeeds.
    pub(super) fn lose(&self, reason: String) -> Error {
        if self.loss.set(reason.clone()).is_ok() {
            tracing::error!("{reason}\nthe context is lost: its remaining commands will fail");
            if let Some(on_error) = &self.on_error {
                on_error(&reason);
            }
        }
        lost(&reason)
    }

    pub fn check_not_lost(&self) -> Result<()> {
        self.loss.get().map_or(Ok(()), |reason| Err(lost(reason)))
    }
}

fn lost(reason: &str) -> Error {
    error!(CL_OUT_OF_RESOURCES, "the context was lost: {reason}")
}
