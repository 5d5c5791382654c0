//! All that queues need of one GPU in one KFD context, and how they learn that something went wrong.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

use super::device::Device;
use super::trap::TrapHandler;
use super::uapi;
use crate::hw::{DeviceLost, Family, GpuAddress, Topology};

/// The most that a page fault's event is expected to lag behind the fault.
const FAULT_EVENT_DELAY: Duration = Duration::from_secs(1);

pub struct Attachment {
    pub device: Arc<Device>,
    pub family: &'static Family,
    pub die: Topology,
    pub trap_handler: TrapHandler,
    pub event_page: GpuAddress,
    pub memory_event: u32,
    pub reset_event: u32,
    /// Whether a wait for several events tells which of them are set.
    pub reports_events_in_full: bool,
    /// Why the KFD context's queues have stopped. All of its GPUs share this.
    pub stopped: Arc<OnceLock<DeviceLost>>,
}

impl Attachment {
    /// A fault takes the KFD context's queues off the GPU, and nothing puts them back, not even for
    /// new ones (kfd_dqm_evict_pasid). One GPU's fault can overwrite another's before anyone has
    /// read it, so it counts for all. Gives the first loss.
    fn stop(&self, loss: DeviceLost) -> DeviceLost {
        *self.stopped.get_or_init(|| loss)
    }

    pub fn check_not_stopped(&self) -> Result<(), DeviceLost> {
        self.stopped.get().map_or(Ok(()), |loss| Err(*loss))
    }

    /// Gives the events' data if any of them is set within the timeout.
    pub fn wait_for_any<const N: usize>(
        &self,
        mut events: [uapi::EventData; N],
        timeout: Duration,
    ) -> Result<Option<[uapi::EventData; N]>, DeviceLost> {
        let request = uapi::WaitEvents {
            events_ptr: events.as_mut_ptr().expose_provenance() as u64,
            num_events: N as u32,
            timeout: timeout.as_micros().div_ceil(1000) as u32,
            ..Default::default()
        };
        // SAFETY: the kernel writes only within the array.
        match unsafe { self.device.kfd.call_with_addresses(request) } {
            Ok(waited) => {
                Ok((waited.wait_result == uapi::IOC_WAIT_RESULT_COMPLETE).then_some(events))
            }
            Err(error) if error.errno == Errno::ENODEV => Err(DeviceLost::Unplugged),
            Err(error) => Err(error.into()),
        }
    }

    pub fn check_for_exception(&self) -> Result<(), DeviceLost> {
        let exceptions = [self.memory_event, self.reset_event].map(uapi::EventData::of);
        let Some([memory, _]) = self.wait_for_any(exceptions, Duration::ZERO)? else {
            return Ok(());
        };
        // Older kernels give no data for a reset, so that is whatever is not a page fault.
        let fault = memory.memory_exception_data;
        Err(self.stop(match (fault.gpu_id, fault.ErrorType) {
            // ReadOnly is set for any write (event_interrupt_wq_v9). The interrupt of a retry fault
            // sets no flag at all.
            (1.., 0) => {
                let (absent, write) = (fault.failure.NotPresent != 0, fault.failure.ReadOnly != 0);
                DeviceLost::fault(fault.va, (absent || write).then_some(write))
            }
            _ => DeviceLost::Reset,
        }))
    }

    /// Nothing tells whose wave the trap handler has ended, so that counts for every queue.
    pub fn check_for_trap(&self) -> Result<(), DeviceLost> {
        let Some(loss) = self.trap_handler.cause() else {
            return Ok(());
        };
        // A page fault leads to the handler too, and its event has the address.
        if matches!(loss, DeviceLost::Violation) && self.check_not_stopped().is_ok() {
            self.wait_for_any([uapi::EventData::of(self.memory_event)], FAULT_EVENT_DELAY)?;
            self.check_for_exception()?;
        }
        Err(self.stop(loss))
    }

    /// No event tells of an unplug, so this asks the render node.
    pub fn check_plugged_in(&self) -> Result<(), DeviceLost> {
        match self.device.node.is_unplugged() {
            true => Err(self.stop(DeviceLost::Unplugged)),
            false => Ok(()),
        }
    }
}
