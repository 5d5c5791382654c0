//! Code that is loaded on a device.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::cmdstream::pm4;
use crate::compiler::{CodeObject, KernelInfo};
use crate::error::Result;
use crate::hw::{Family, GpuAddress};
use crate::mm::{Allocation, DeviceIndex, DriverMemory, MemoryManager};

/// Stack for calls whose depth the compiler could not bound. ROCm's limit is the same.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;

/// The commands of cl_intel_global_variable_access, which no header has.
pub const CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL: u32 = 0x418e;
pub const CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL: u32 = 0x418f;

/// A code object in GPU memory, program-scope variables included.
pub struct Module {
    pub code: Arc<CodeObject>,
    pub memory: Arc<Allocation>,
    /// No other module of the process has had it, though one may have had the address.
    pub serial: u64,
    index_by_name: HashMap<Vec<u8>, usize>,
}

impl Module {
    pub fn load(
        code: Arc<CodeObject>,
        memory: &MemoryManager,
        device: DeviceIndex,
        family: &Family,
    ) -> Result<Arc<Self>> {
        let size = (code.image_size() + family.prefetch_bytes) as usize;
        let alignment = code.alignment() as usize;
        let memory = memory.allocate_for_driver(device, DriverMemory::Code { alignment }, size)?;
        // SAFETY: nothing else knows the allocation yet.
        unsafe { memory.write(0, &code.image(memory.address().0)) };
        let names = code.kernels().iter().map(|it| it.name.as_bytes().to_vec());
        static LOADED: AtomicU64 = AtomicU64::new(0);
        Ok(Arc::new(Self {
            serial: LOADED.fetch_add(1, Ordering::Relaxed),
            index_by_name: names.zip(0..).collect(),
            code,
            memory,
        }))
    }

    pub fn kernel(self: &Arc<Self>, name: &[u8]) -> Option<KernelCode> {
        let index = *self.index_by_name.get(name)?;
        let info = &self.code.kernels()[index];
        Some(KernelCode {
            module: self.clone(),
            index,
            prints: info.prints,
            may_trap: info.may_trap,
            checked: None,
        })
    }
}

/// One kernel of a module.
#[derive(Clone)]
pub struct KernelCode {
    pub module: Arc<Module>,
    index: usize,
    pub prints: bool,
    pub may_trap: bool,
    /// The same with the debugger's checks, which runs in its place.
    pub checked: Option<Box<KernelCode>>,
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
        let stack = DYNAMIC_STACK_BYTES * u32::from(info.uses_dynamic_stack);
        info.descriptor.private_segment_size.saturating_add(stack)
    }

    pub fn entry(&self) -> GpuAddress {
        self.module.memory.address() + self.info().entry_offset
    }

    pub fn descriptor(&self) -> GpuAddress {
        self.module.memory.address() + self.info().descriptor.offset
    }

    pub fn program(&self) -> pm4::Program {
        let descriptor = &self.info().descriptor;
        pm4::Program {
            rsrc: [descriptor.rsrc1, descriptor.rsrc2, descriptor.rsrc3],
            properties: descriptor.properties,
        }
    }
}
