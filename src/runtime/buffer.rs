//! Buffers and sub-buffers: named parts of allocations.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use nix::errno::Errno;
use parking_lot::Mutex;

use super::destructors::Destructors;
use super::{Context, DeviceMemory, Error, Place, Result, ensure, error};
use crate::hw::GpuAddress;
use crate::mm::{self, Allocation};

/// Where a new buffer's bytes come from.
pub enum Contents<'a> {
    Undefined,
    CopyOf(&'a [u8]),
    /// The application's memory itself, which may be SVM.
    InPlace {
        address: usize,
        kernels_write: bool,
    },
}

pub struct Buffer {
    allocation: Arc<Allocation>,
    offset: usize,
    size: usize,
    is_svm: bool,
    /// After `allocation`: a callback may free memory that the GPU had mapped.
    pub destructors: Destructors,
    _parent: Option<Arc<Buffer>>,
}

impl Buffer {
    /// # Safety
    /// Memory used in place must stay valid until the buffer's destructors run.
    pub unsafe fn new(context: &Context, size: usize, contents: Contents<'_>) -> Result<Arc<Self>> {
        let fresh = || context.memory.allocate_buffer(size).map_err(no_memory);
        let (allocation, svm_offset) = match contents {
            Contents::Undefined => (fresh()?, None),
            Contents::CopyOf(bytes) => {
                let allocation = fresh()?;
                // SAFETY: nothing else knows the allocation yet.
                unsafe { allocation.write(0, bytes) };
                (allocation, None)
            }
            Contents::InPlace {
                address,
                kernels_write,
            } => {
                match context.svm.containing(GpuAddress(address as u64)) {
                    Some((allocation, offset)) => (allocation, Some(offset)),
                    None => {
                        // SAFETY: the caller's promise.
                        let imported =
                            unsafe { context.memory.import(address, size, kernels_write) };
                        (imported.map_err(bad_host_memory)?, None)
                    }
                }
            }
        };
        let offset = svm_offset.unwrap_or(0);
        let room = allocation.size() - offset;
        ensure!(
            size <= room,
            CL_INVALID_BUFFER_SIZE,
            "{size} bytes asked for, but the SVM allocation has {room} from host_ptr on"
        );
        Ok(Arc::new(Self {
            allocation,
            offset,
            size,
            is_svm: svm_offset.is_some(),
            destructors: Destructors::default(),
            _parent: None,
        }))
    }

    pub fn sub_buffer(self: &Arc<Self>, origin: usize, size: usize) -> Arc<Self> {
        assert!(origin + size <= self.size);
        Arc::new(Self {
            allocation: self.allocation.clone(),
            offset: self.offset + origin,
            size,
            is_svm: self.is_svm,
            destructors: Destructors::default(),
            _parent: Some(self.clone()),
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_svm(&self) -> bool {
        self.is_svm
    }

    /// False over an application's read-only pages.
    pub fn is_writable(&self) -> bool {
        self.allocation.is_writable()
    }

    /// The same on every device, for the buffer's whole life.
    pub fn address(&self) -> GpuAddress {
        self.allocation.address() + self.offset as u64
    }

    pub fn host_address(&self) -> usize {
        self.allocation.host_address() + self.offset
    }

    pub fn place(self: &Arc<Self>, offset: usize) -> Place {
        Place::Device(self.memory(offset))
    }

    pub(super) fn memory(self: &Arc<Self>, offset: usize) -> DeviceMemory {
        DeviceMemory {
            allocation: self.allocation.clone(),
            offset: self.offset + offset,
            buffer: Some(self.clone()),
        }
    }
}

fn no_memory(cause: mm::Error) -> Error {
    error!(CL_MEM_OBJECT_ALLOCATION_FAILURE, "{cause}")
}

fn bad_host_memory(cause: mm::Error) -> Error {
    match &cause {
        mm::Error::Kernel(refusal) if refusal.errno == Errno::EFAULT => {
            error!(
                CL_INVALID_HOST_PTR,
                "part of host_ptr is unmapped, or is device memory"
            )
        }
        mm::Error::Kernel(refusal) if refusal.errno == Errno::EPERM => {
            error!(
                CL_INVALID_HOST_PTR,
                "host_ptr is read-only, but the buffer is not CL_MEM_READ_ONLY"
            )
        }
        _ => no_memory(cause),
    }
}

type StartAndEnd = (GpuAddress, GpuAddress);

/// The buffers whose device address the application may use.
#[derive(Default)]
pub(super) struct AddressedBuffers(Mutex<BTreeMap<StartAndEnd, Vec<Weak<Buffer>>>>);

impl Context {
    /// Lets kernels be given the buffer by its address, until it is released.
    pub fn publish_address(self: &Arc<Self>, buffer: &Arc<Buffer>) {
        let range = (buffer.address(), buffer.address() + buffer.size as u64);
        let mut buffers = self.addressed_buffers.0.lock();
        // Buffers over SVM can cover the same range.
        buffers
            .entry(range)
            .or_default()
            .push(Arc::downgrade(buffer));
        let context = self.clone();
        buffer.destructors.push(move || {
            let mut buffers = context.addressed_buffers.0.lock();
            let twins = buffers.entry(range).or_default();
            twins.retain(|twin| twin.strong_count() > 0);
            if twins.is_empty() {
                buffers.remove(&range);
            }
        });
    }

    /// The published buffer that `address` is in, and the offset in it.
    pub fn buffer_at(&self, address: GpuAddress) -> Option<(Arc<Buffer>, usize)> {
        let buffers = self.addressed_buffers.0.lock();
        let before = buffers.range(..=(address, GpuAddress(u64::MAX))).rev();
        let mut around = before
            .filter(|((_, end), _)| address < *end)
            .flat_map(|(_, twins)| twins);
        let buffer = around.find_map(Weak::upgrade)?;
        let offset = (address.0 - buffer.address().0) as usize;
        Some((buffer, offset))
    }
}
