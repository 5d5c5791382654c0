//! Code that is loaded on a device.

use std::sync::Arc;

use super::{Context, Result};
use crate::cmdstream;
use crate::compiler::{CodeObject, KernelInfo};
use crate::hw::{Access, GpuAddress, Placement};
use crate::mm::Allocation;

/// Stack for calls whose depth the compiler could not bound. ROCm's limit is the same.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;

/// A code object in GPU memory, program-scope variables included.
pub struct Module {
    pub code: Arc<CodeObject>,
    pub memory: Arc<Allocation>,
}

impl Module {
    pub fn load(context: &Context, device: usize, code: Arc<CodeObject>) -> Result<Arc<Self>> {
        let size = code.image_size() + context.devices()[device].gpu.chip.family.prefetch_bytes;
        let access = Access::WRITE | Access::EXECUTE;
        let memory = context.memory.allocate_private(
            device,
            size as usize,
            Placement::VisibleVideo,
            access,
        )?;
        // SAFETY: nothing else knows the allocation yet.
        unsafe { memory.write(0, &code.image(memory.address().0)) };
        Ok(Arc::new(Self { code, memory }))
    }

    pub fn kernel(self: &Arc<Self>, name: &[u8]) -> Option<KernelCode> {
        let index = self
            .code
            .kernels()
            .iter()
            .position(|kernel| kernel.name.as_bytes() == name)?;
        Some(KernelCode {
            module: self.clone(),
            index,
        })
    }
}

/// One kernel of a module.
#[derive(Clone)]
pub struct KernelCode {
    pub(super) module: Arc<Module>,
    index: usize,
}

impl KernelCode {
    pub fn info(&self) -> &KernelInfo {
        &self.module.code.kernels()[self.index]
    }

    pub fn wave_size(&self) -> u32 {
        self.program().wave_size()
    }

    /// Private memory for each work-item.
    pub fn private_bytes(&self) -> u32 {
        let info = self.info();
        let stack = if info.uses_dynamic_stack {
            DYNAMIC_STACK_BYTES
        } else {
            0
        };
        info.descriptor.private_segment_size.saturating_add(stack)
    }

    pub(super) fn entry(&self) -> GpuAddress {
        self.module.memory.address() + self.info().entry_offset
    }

    pub(super) fn program(&self) -> cmdstream::Program {
        let descriptor = &self.info().descriptor;
        cmdstream::Program {
            rsrc: [descriptor.rsrc1, descriptor.rsrc2, descriptor.rsrc3],
            properties: descriptor.properties,
        }
    }
}
