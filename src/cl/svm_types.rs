//! The types of SVM and USM, and what each device can do with each.
//!
//! `cl_khr_unified_svm` has the finer capabilities, so those of `cl_intel_unified_shared_memory` are
//! derived from its.

use opencl_sys::*;

use super::ffi::handle::Ref;
use super::objects::{Device, Platform};
use crate::mm::MemoryKind;
use crate::runtime;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SvmType {
    CoarseGrain,
    FineGrain,
    FineGrainWithAtomics,
    Device,
    Host,
    Shared,
    System,
}

impl SvmType {
    /// System SVM can be lost while the process runs. It is last, so that no other's index changes.
    const ALL: [Self; 7] = [
        Self::CoarseGrain,
        Self::FineGrain,
        Self::FineGrainWithAtomics,
        Self::Device,
        Self::Host,
        Self::Shared,
        Self::System,
    ];

    /// Those that a device of the platform has, in the order of their indices.
    pub fn offered() -> impl Iterator<Item = Self> {
        (Self::ALL.into_iter()).filter(|it| it.common_capabilities(Platform::get().devices()) != 0)
    }

    /// What it has in the list of those that are offered, or would have.
    pub fn index(self) -> cl_uint {
        Self::offered().take_while(|&it| it != self).count() as cl_uint
    }

    /// For any memory but that which stands in for system memory.
    pub fn of(kind: MemoryKind) -> Self {
        match kind {
            MemoryKind::FineSvm => Self::FineGrain,
            MemoryKind::AtomicSvm => Self::FineGrainWithAtomics,
            MemoryKind::DeviceUsm(_) => Self::Device,
            MemoryKind::HostUsm => Self::Host,
            MemoryKind::SharedUsm => Self::Shared,
            MemoryKind::CoarseSvm | MemoryKind::Buffer | MemoryKind::HostBuffer => {
                Self::CoarseGrain
            }
        }
    }

    /// Zero if the device does not have the type.
    pub fn capabilities(self, device: &runtime::Device) -> cl_svm_capabilities_khr {
        let has = |level| device.svm_capabilities() & level != 0;
        let only_if = |holds, capabilities| if holds { capabilities } else { 0 };
        let (atomics, system) = (
            has(CL_DEVICE_SVM_ATOMICS),
            has(CL_DEVICE_SVM_FINE_GRAIN_SYSTEM),
        );
        let (fine_grain, concurrent_atomics) = (
            CL_SVM_TYPE_MACRO_FINE_GRAIN_BUFFER_KHR,
            CL_SVM_CAPABILITY_CONCURRENT_ATOMIC_ACCESS_KHR,
        );
        match self {
            Self::CoarseGrain => CL_SVM_TYPE_MACRO_COARSE_GRAIN_BUFFER_KHR,
            Self::FineGrain => fine_grain,
            Self::FineGrainWithAtomics => only_if(atomics, fine_grain | concurrent_atomics),
            Self::Device => CL_SVM_TYPE_MACRO_DEVICE_KHR,
            Self::Host => {
                CL_SVM_TYPE_MACRO_HOST_KHR | fine_grain | only_if(atomics, concurrent_atomics)
            }
            // Without system SVM, a context may get memory that the GPU caches.
            Self::Shared => {
                CL_SVM_TYPE_MACRO_SINGLE_DEVICE_SHARED_KHR
                    | fine_grain
                    | only_if(system, concurrent_atomics)
            }
            Self::System => only_if(system, CL_SVM_TYPE_MACRO_SYSTEM_KHR),
        }
    }

    /// What all of those devices can do that have the type.
    pub fn common_capabilities(self, devices: &[Ref<Device>]) -> cl_svm_capabilities_khr {
        let each = devices.iter().map(|it| self.capabilities(it.runtime));
        (each.filter(|&it| it != 0).reduce(|all, it| all & it)).unwrap_or(0)
    }

    pub fn intel_capabilities(
        self,
        device: &runtime::Device,
    ) -> cl_device_unified_shared_memory_capabilities_intel {
        let counterparts = [
            (
                CL_SVM_CAPABILITY_DEVICE_WRITE_KHR,
                CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL,
            ),
            (
                CL_SVM_CAPABILITY_DEVICE_ATOMIC_ACCESS_KHR,
                CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL,
            ),
            (
                CL_SVM_CAPABILITY_CONCURRENT_ACCESS_KHR,
                CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ACCESS_INTEL,
            ),
            (
                CL_SVM_CAPABILITY_CONCURRENT_ATOMIC_ACCESS_KHR,
                CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL,
            ),
        ];
        let capabilities = self.capabilities(device);
        let held = counterparts.iter().filter(|it| capabilities & it.0 != 0);
        held.fold(0, |all, it| all | it.1)
    }
}
