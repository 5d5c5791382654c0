//! The memory through which a user queue takes packets, in either format.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::device::Device;
use super::memory::OwnMemory;
use crate::cmdstream::Interrupt;
use crate::cmdstream::aql::descriptor::QueueDescriptor;
use crate::hw::{Fence, GPU_PAGE, GpuAddress};
use crate::os::Result;

/// What a queue adds to a submission.
#[derive(Clone, Copy)]
pub struct Framing {
    pub fence: Fence,
    pub interrupt: Interrupt,
    /// It has code that is newer than the queue's last invalidation of the instruction cache.
    pub has_new_code: bool,
}

pub struct Ring {
    pub packets: OwnMemory,
    pub dwords: usize,
    /// It begins with the ring's pointers, in the places that an AQL queue needs them.
    pub control: OwnMemory,
    /// In dwords, since the queue was made.
    pub written: u64,
}

impl Ring {
    /// From here on, the control page is for the words that tell how far the queue has come.
    pub const STATUS: usize = 512;

    pub fn new(device: &Arc<Device>, dwords: usize) -> Result<Self> {
        Ok(Self {
            packets: OwnMemory::shared(device, dwords as u64 * 4)?,
            dwords,
            control: OwnMemory::shared(device, GPU_PAGE)?,
            written: 0,
        })
    }

    pub fn address(&self, offset: usize) -> GpuAddress {
        self.control.address() + offset as u64
    }

    /// A word of the control page.
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the page is mapped at its GPU address while the ring lives.
        unsafe { AtomicU64::from_ptr(host_pointer(self.address(offset))) }
    }

    /// # Safety
    /// The GPU must not be using that part of the control page.
    pub unsafe fn write_control<T>(&mut self, offset: usize, value: T) {
        assert!(offset + size_of::<T>() <= GPU_PAGE as usize);
        // SAFETY: the page is mapped at its GPU address while the ring lives.
        unsafe { host_pointer::<T>(self.address(offset)).write(value) };
    }

    /// The dword at a position, which wraps.
    pub fn dword(&self, position: u64) -> &AtomicU32 {
        let offset = (position & (self.dwords as u64 - 1)) * 4;
        // SAFETY: the ring is mapped at its GPU address while it lives.
        unsafe { AtomicU32::from_ptr(host_pointer(self.packets.address() + offset)) }
    }

    /// The first dword goes last, since it makes an AQL packet valid.
    #[inline]
    pub fn push(&mut self, packet: &[u32]) {
        let start = self.written as usize & (self.dwords - 1);
        if start + packet.len() <= self.dwords {
            let rest = host_pointer::<u32>(self.packets.address() + 4 * (start as u64 + 1));
            // SAFETY: the dwords are in the ring, and the GPU has no use for them yet.
            unsafe { rest.copy_from_nonoverlapping(packet[1..].as_ptr(), packet.len() - 1) };
        } else {
            for (position, &dword) in (self.written..).zip(packet).skip(1) {
                self.dword(position).store(dword, Ordering::Relaxed);
            }
        }
        self.dword(self.written).store(packet[0], Ordering::Release);
        self.written += packet.len() as u64;
    }

    pub fn set_write_pointer(&self, value: u64) {
        (self.word(QueueDescriptor::WRITE_POINTER)).store(value, Ordering::Release);
    }
}

pub fn host_pointer<T>(address: GpuAddress) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address.0 as usize)
}
