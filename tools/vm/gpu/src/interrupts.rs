//! The interrupt handler block: its ring in the guest's memory, the MSI, and the filter of retry faults.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use rescl_sim_gpu::engines::pm4::join;
use rescl_sim_gpu::lock;

use crate::gpu::Gpu;
use crate::memory::Place;
use crate::registers::*;

/// A client and one of its sources (soc15_ih_clientid.h, ivsrcid/).
pub type Source = (u8, u8);

pub const END_OF_PIPE: Source = (0x14, 181);
pub const BAD_OPCODE: Source = (0x14, 183);
pub const GFX_HUB_FAULT: Source = (0x1b, 0);
pub const MM_HUB_FAULT: Source = (0x12, 0);

pub fn sdma_trap(engine: usize) -> Source {
    ([0x08, 0x09, 0x01, 0x04, 0x05][engine], 224)
}

const ENTRY_BYTES: u32 = 32;
/// In IH_RB_CNTL.
const RB_ENABLE: u32 = 1;
const ENABLE_INTR: u32 = 1 << 17;

/// An entry of the ring (amdgpu_ih_decode_iv_helper).
pub struct Interrupt {
    pub source: Source,
    pub ring: u8,
    /// The hub's place in [`Gpu::hubs`], and a VMID of it.
    pub hub: usize,
    pub vmid: usize,
    pub data: [u32; 3],
}

#[derive(Default)]
pub struct Interrupts {
    /// The eventfd that QEMU turns into the MSI. Its lock guards the ring too.
    pub signal: Mutex<Option<File>>,
    pub retries: RetryFilter,
}

impl Gpu {
    /// It is dropped while the ring is off.
    pub fn raise(&self, interrupt: &Interrupt) {
        let (signal, registers) = (lock(&self.interrupts.signal), &self.registers);
        let control = registers.get(IH_RB_CNTL);
        if control & RB_ENABLE == 0 {
            return;
        }
        let at = registers.get(IH_RB_WPTR);
        let next = ((u64::from(at) + u64::from(ENTRY_BYTES)) % (4 << (control >> 1 & 0x1f))) as u32;
        if next == registers.get(IH_RB_RPTR) {
            return (self.journal).violation("the interrupt ring is full, which is not modelled");
        }
        let &Interrupt {
            source: (client, source),
            ring,
            hub,
            vmid,
            data,
        } = interrupt;
        let (time, pasid) = (self.engine.clock(), self.hubs[hub].pasid(self, vmid));
        let first = u32::from_le_bytes([client, source, ring, (hub << 7 | vmid) as u8]);
        let head = [first, time as u32, (time >> 32) as u32 & 0xffff, pasid];
        let entry = (registers.get_wide(IH_RB_BASE_LO) << 8) + u64::from(at);
        let [low, high] = [IH_RB_WPTR_ADDR_LOW, IH_RB_WPTR_ADDR_HI].map(|it| registers.get(it));

        let words = (entry..)
            .step_by(4)
            .zip(head.into_iter().chain(data).chain([0]));
        for (address, word) in words.chain([(join(low, high), next)]) {
            let Some(place) = self.memory.dword(Place::System(address)) else {
                return (self.journal).violation("the interrupt ring is outside the guest's RAM");
            };
            place.store(word, Ordering::SeqCst);
        }
        registers.set(IH_RB_WPTR, next);
        if let Some(mut signal) = signal.as_ref().filter(|_| control & ENABLE_INTR != 0) {
            // It fails only when QEMU has gone, which ends this program too.
            _ = signal.write_all(&1_u64.to_ne_bytes());
        }
    }
}

/// The "retry CAM". A page that has faulted raises no further interrupt until the kernel has dealt
/// with the first, and has rung a doorbell with its index (amdgpu_gmc_handle_retry_fault).
#[derive(Default)]
pub struct RetryFilter {
    /// A PASID and a page.
    entries: Mutex<Vec<Option<(u32, u64)>>>,
    released: Condvar,
}

impl RetryFilter {
    const ENTRIES: usize = 1024;
    /// After this an access is tried again, whether or not the kernel has answered.
    const PAUSE: Duration = Duration::from_millis(2);

    /// The index, if the fault is to raise an interrupt.
    pub fn admit(&self, pasid: u32, page: u64) -> Option<usize> {
        let (mut entries, key) = (lock(&self.entries), Some((pasid, page)));
        if entries.contains(&key) {
            return None;
        }
        let free = entries.iter().position(Option::is_none);
        let index = free.or(Some(entries.len()).filter(|len| *len < Self::ENTRIES))?;
        let len = entries.len().max(index + 1);
        entries.resize(len, None);
        entries[index] = key;
        Some(index)
    }

    pub fn release(&self, index: usize) {
        lock(&self.entries).get_mut(index).map(Option::take);
        self.released.notify_all();
    }

    pub fn pause(&self) {
        _ = self.released.wait_timeout(lock(&self.entries), Self::PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::RetryFilter;

    #[test]
    fn a_page_faults_once_until_the_kernel_answers() {
        let filter = RetryFilter::default();
        assert_eq!(filter.admit(1, 7), Some(0));
        assert_eq!(filter.admit(1, 7), None);
        assert_eq!(filter.admit(2, 7), Some(1));
        filter.release(0);
        assert_eq!(filter.admit(1, 7), Some(0));
    }
}
