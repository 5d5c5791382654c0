//! A context's shared virtual memory.

use super::{Context, DeviceMemory, Place, Result, ensure};
use crate::hw::GpuAddress;
use crate::mm::Coherence;

impl Context {
    /// Returns the address, which is the same for the host and every device.
    pub fn svm_allocate(&self, size: usize, alignment: usize, fine_grain: bool) -> Result<usize> {
        let coherence = if fine_grain {
            Coherence::Fine
        } else {
            Coherence::Coarse
        };
        let allocation = self.memory.allocate_shared(size, alignment, coherence)?;
        let address = allocation.host_address();
        self.svm.insert(allocation);
        Ok(address)
    }

    /// The memory stays mapped until the commands that use it have ended.
    pub fn svm_free(&self, address: usize) {
        if address != 0 && self.svm.retire(GpuAddress(address as u64)).is_none() {
            tracing::warn!("freeing {address:#x}, which is not an SVM allocation of this context");
        }
    }

    /// Finds what a range of the application's addresses is: SVM, or else plain host memory.
    pub fn locate(&self, address: usize, size: usize) -> Result<Place> {
        let wraps = address.checked_add(size).is_none();
        ensure!(
            !wraps,
            CL_INVALID_VALUE,
            "{size} bytes at {address:#x} wrap around"
        );
        let Some((allocation, offset)) = self.svm.containing(GpuAddress(address as u64)) else {
            return Ok(Place::Host(address));
        };
        let room = allocation.size() - offset;
        ensure!(
            size <= room,
            CL_INVALID_VALUE,
            "{size} bytes at {address:#x} overrun its SVM allocation, which has {room} from there"
        );
        Ok(Place::Device(DeviceMemory {
            allocation,
            offset,
            buffer: None,
        }))
    }

    /// Like `locate`, for calls that take plain host memory only on a device with system SVM.
    pub fn locate_svm(&self, device: usize, address: usize, size: usize) -> Result<Place> {
        let place = self.locate(address, size)?;
        ensure!(
            address != 0
                && (matches!(place, Place::Device(_)) || self.devices()[device].has_system_svm()),
            CL_INVALID_VALUE,
            "{address:#x} is in no SVM allocation of this context"
        );
        Ok(place)
    }
}
