//! A GPU as the driver offers it.

use opencl_sys::{
    CL_DEVICE_SVM_ATOMICS, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_BUFFER,
    CL_DEVICE_SVM_FINE_GRAIN_SYSTEM, cl_device_svm_capabilities,
};

use super::caps::{DeviceCaps, Feature};
use crate::error::{Result, ensure};
use crate::hw::Backend;
use crate::hw::amdgpu::{self, Adapter};
use crate::mm::Budget;
use crate::os::SETTINGS;

/// What applications can count on. Larger argument lists work too.
pub const MAX_ARGUMENT_BYTES: usize = 4096;
pub const MAX_GLOBAL_VARIABLE_BYTES: usize = 64 << 20;

pub struct Device {
    pub gpu: Adapter,
    pub caps: DeviceCaps,
    /// Shared by all of the process's contexts.
    pub(super) budget: Budget,
}

impl Device {
    /// The machine's usable GPUs. The log tells why any other was left out.
    pub fn discover(features: &'static [Feature]) -> Vec<Self> {
        let found = amdgpu::enumerate();
        for rejection in &found.rejections {
            let level = match rejection.is_bad_setting() {
                true => log::Level::Warn,
                false => log::Level::Info,
            };
            log::log!(level, "{rejection}; {}", rejection.remedy());
        }
        (found.gpus.into_iter().map(|gpu| Self::new(gpu, features))).collect()
    }

    fn new(gpu: Adapter, features: &'static [Feature]) -> Self {
        log::debug!("found {}", *gpu);
        let node = gpu.node.display();
        if !gpu.host_atomics {
            log::info!("{node}: no SVM atomics: KFD's topology shows no PCIe atomics for it");
        }
        if let Err(reason) = gpu.system_svm() {
            log::info!("{node}: no fine-grain system SVM: {reason}");
        }
        Self {
            caps: DeviceCaps::of(Some(&gpu), features),
            budget: Budget::of(&gpu),
            gpu,
        }
    }

    /// What an application can have at the GPU's full speed.
    pub fn global_memory_bytes(&self) -> u64 {
        self.global_share(self.budget.vram_bytes(), self.gpu.system_memory_bytes)
    }

    /// The part of that which no process has taken. A GPU that is gone has none.
    pub fn free_memory_bytes(&self) -> u64 {
        let used = self.gpu.memory_use();
        let used = used.inspect_err(|error| log::warn!("{}: {error}", self.gpu.node.display()));
        used.map_or(0, |used| {
            let vram = self.budget.vram_bytes().saturating_sub(used.vram_bytes);
            let system = (self.gpu.system_memory_bytes).saturating_sub(used.system_bytes);
            self.global_share(vram, system)
        })
    }

    fn global_share(&self, vram: u64, system: u64) -> u64 {
        match self.gpu.backend() {
            _ if !SETTINGS.use_vram => system,
            _ if !self.gpu.integrated => vram,
            Backend::Drm => vram + system,
            // It may give GTT in place of an APU's VRAM (amdgpu_amdkfd_gpuvm_alloc_memory_of_gpu).
            Backend::Kfd => vram.max(system),
        }
    }

    pub fn max_allocation_bytes(&self) -> u64 {
        (self.gpu.max_allocation_bytes).min(self.global_memory_bytes())
    }

    #[inline]
    pub fn check_allocation_size(&self, size: usize) -> Result<()> {
        check_size(size, self.max_allocation_bytes())
    }

    pub fn svm_capabilities(&self) -> cl_device_svm_capabilities {
        let mut capabilities = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER;
        if self.gpu.host_atomics {
            capabilities |= CL_DEVICE_SVM_ATOMICS;
        }
        if self.gpu.system_svm().is_ok() {
            capabilities |= CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
        }
        capabilities
    }
}

#[inline]
pub fn check_size(size: usize, limit: u64) -> Result<()> {
    ensure!(
        (1..=limit).contains(&(size as u64)),
        CL_INVALID_BUFFER_SIZE,
        "the size is {size}; it must be 1 to {limit}"
    );
    Ok(())
}
