//! Buffers and sub-buffers, for as long as the application has them. Commands hold only their
//! regions.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::svm::Svm;
use crate::cmdstream::image::SURFACE_ALIGNMENT;
use crate::command::{HostRange, MemoryAt, Operand, Transfer};
use crate::error::{Error, Result, ensure, error};
use crate::hw::GpuAddress;
use crate::mm::{self, DeviceIndex, MapCounts, MemoryKind, MemoryRef, Region, Request};
use crate::os::process_memory::Protection;
use crate::os::sync::Mutex;
use crate::runtime::context::Context;
use crate::sched::DeviceGroup;
use crate::trace::record;

/// Of every buffer and sub-buffer: the size of a `long16`.
pub const BASE_ALIGNMENT: usize = 128;

pub struct BufferSpec {
    pub size: usize,
    pub kernels_write: bool,
    /// Kernels may be given it by its address.
    pub has_device_address: bool,
    /// What findings and traces call it, if not a buffer.
    pub reported_as: Option<record::MemoryKind>,
    pub origin: Origin,
}

/// Where a new buffer's memory and bytes come from.
pub enum Origin {
    New {
        is_in_host_memory: bool,
        copy_of: Option<HostRange>,
    },
    /// The application's memory itself, which may be SVM.
    InPlace(HostRange),
}

pub struct Buffer {
    pub region: Arc<Region>,
    /// By offset in the buffer.
    pub maps: Mutex<MapCounts>,
    pub has_device_address: bool,
    is_sub_buffer: bool,
    group: Arc<DeviceGroup>,
}

impl Buffer {
    /// # Safety
    /// Memory that is used in place must stay valid until the buffer's destructors run.
    pub unsafe fn new(context: &Context, spec: BufferSpec) -> Result<Self> {
        let (group, size) = (&context.group, spec.size);
        let locate = |range| {
            let located = Svm(group).locate(range);
            located.map_err(|cause| error!(CL_INVALID_HOST_PTR, "{}", cause.reason))
        };
        let mut request = Request {
            kind: MemoryKind::Buffer,
            size,
            // An image may be made of any buffer that holds one row of it.
            alignment: match size {
                SURFACE_ALIGNMENT.. => SURFACE_ALIGNMENT,
                _ => BASE_ALIGNMENT,
            },
            kernels_write: true,
            can_blit: &|| group.members[DeviceIndex::FIRST].can_blit(),
        };
        let (allocation, offset, content) = match spec.origin {
            Origin::New {
                is_in_host_memory,
                copy_of,
            } => {
                let content = copy_of.map(locate).transpose()?;
                if is_in_host_memory {
                    request.kind = MemoryKind::HostBuffer;
                }
                (
                    group.memory.allocate(request).map_err(no_memory)?,
                    0,
                    content,
                )
            }
            Origin::InPlace(host) => {
                match group.memory.svm.containing(GpuAddress(host.start() as u64)) {
                    Some((allocation, _)) if allocation.owner().is_some() => {
                        let reason = "host_ptr is device USM, which the host cannot use";
                        return Err(error!(CL_INVALID_HOST_PTR, "{reason}"));
                    }
                    Some((allocation, offset)) => (allocation, offset, None),
                    None => {
                        locate(host)?;
                        request.kernels_write = spec.kernels_write;
                        // SAFETY: the caller's promise.
                        let imported = unsafe { group.memory.import(host.start(), request) };
                        let imported = imported.map_err(no_memory)?;
                        let memory = MemoryRef::Whole(imported.clone());
                        let view =
                            Some(MemoryAt { memory, offset: 0 }).filter(MemoryAt::has_two_copies);
                        (imported, 0, view.map(Operand::View))
                    }
                }
            }
        };
        let room = allocation.size() - offset;
        ensure!(
            size <= room,
            CL_INVALID_BUFFER_SIZE,
            "{size} bytes asked for, but the SVM allocation has {room} from host_ptr on"
        );
        let buffer = Self {
            region: Arc::new(Region::new(
                allocation,
                offset..offset + size,
                spec.kernels_write,
            )),
            maps: Mutex::default(),
            has_device_address: spec.has_device_address,
            is_sub_buffer: false,
            group: group.clone(),
        };
        if !buffer.is_svm() {
            group
                .observer
                .allocated(buffer.region.allocation(), spec.reported_as);
        }
        if spec.has_device_address {
            group.memory.addressed_buffers.insert(&buffer.region);
        }
        if let Some(content) = content {
            context.transfer_now(Transfer::linear(content, buffer.operand(0), size))?;
        }
        Ok(buffer)
    }

    /// The parent must outlive it, as its device address is the parent's to keep known.
    pub fn sub_buffer(&self, origin: usize, size: usize, kernels_write: bool) -> Self {
        Self {
            region: Arc::new(self.region.part(origin, size, kernels_write)),
            maps: Mutex::default(),
            has_device_address: self.has_device_address,
            is_sub_buffer: true,
            group: self.group.clone(),
        }
    }

    pub fn size(&self) -> usize {
        self.region.range.len()
    }

    pub fn is_svm(&self) -> bool {
        (self.region.allocation().kind()).is_some_and(MemoryKind::is_svm)
    }

    /// False where it is made of pages of the application's that are read-only.
    pub fn can_be_written(&self, offset: usize, size: usize) -> bool {
        let (allocation, start) = (self.region.allocation(), self.region.range.start + offset);
        self.region.kernels_write
            || allocation.view_allows(start..start + size, Protection::ReadWrite)
    }

    /// Where the host has the buffer when it is mapped, if it has been given a view by now.
    pub fn view_address(&self) -> Option<usize> {
        Some(self.region.allocation().view_address()? + self.region.range.start)
    }

    /// The same, making the view if need be.
    pub fn prepare_view(&self) -> Result<usize> {
        self.group.memory.prepare_view(self.region.allocation())?;
        Ok(self.view_address().expect("every buffer can have one"))
    }

    pub fn at(&self, offset: usize) -> MemoryAt {
        MemoryAt {
            memory: MemoryRef::Region(self.region.clone()),
            offset: self.region.range.start + offset,
        }
    }

    pub fn operand(&self, offset: usize) -> Operand {
        Operand::Device(self.at(offset))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.region.is_released.store(true, Ordering::Relaxed);
        if self.is_sub_buffer {
            return;
        }
        if self.has_device_address {
            self.group.memory.addressed_buffers.remove(&self.region);
        }
        if !self.is_svm() {
            self.group
                .observer
                .buffer_released(self.region.allocation());
        }
    }
}

fn no_memory(cause: mm::Error) -> Error {
    match cause {
        mm::Error::Unreadable => error!(CL_INVALID_HOST_PTR, "{cause}"),
        mm::Error::ReadOnly => error!(
            CL_INVALID_HOST_PTR,
            "host_ptr is read-only, but the buffer is not CL_MEM_READ_ONLY"
        ),
        _ => error!(CL_MEM_OBJECT_ALLOCATION_FAILURE, "{cause}"),
    }
}
