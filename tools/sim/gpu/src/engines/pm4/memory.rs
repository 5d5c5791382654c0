//! The command processor's own reads and writes, which go through GPUVM like a shader's. An access
//! that gives `None` has faulted, and the fault has already been reported.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rescl_sim_shader::{Access, AddressSpace, GpuAddress, Window};

use super::packet::width;
use super::{Client, Fault, Submission};

/// For each kind of access, the window that it last used.
#[derive(Default)]
pub struct Tlb([Cell<Option<Window>>; 3]);

/// A job's memory for the simulator's own searches, which must not raise retry faults that map more.
pub struct AlreadyMapped<'a, S>(pub &'a S);

// SAFETY: its windows are the job's.
unsafe impl<S: Submission> AddressSpace for AlreadyMapped<'_, S> {
    fn translate(&self, address: GpuAddress, access: Access) -> Option<Window> {
        self.0.mapping(address.0)?;
        self.0.translate(address, access)
    }
}

pub struct Memory<'a, S> {
    job: &'a S,
    tlb: Option<&'a Tlb>,
    origin: &'static str,
}

impl<'a, S: Submission> Memory<'a, S> {
    pub fn new(job: &'a S, origin: &'static str) -> Self {
        Self {
            job,
            tlb: None,
            origin,
        }
    }

    /// Only for a job whose mappings cannot change under it.
    pub(super) fn with_tlb(self, tlb: Option<&'a Tlb>) -> Self {
        Self { tlb, ..self }
    }

    fn translate(&self, address: GpuAddress, access: Access) -> Option<Window> {
        let Some(entry) = self.tlb.map(|tlb| &tlb.0[access as usize]) else {
            return self.job.translate(address, access);
        };
        let hit = entry
            .get()
            .filter(|it| address.0.wrapping_sub(it.start.0) < it.len);
        entry.set(hit.or_else(|| self.job.translate(address, access)));
        entry.get()
    }

    /// The host address of `address`, and how many of `len` bytes are in the same mapping.
    fn locate(&self, address: GpuAddress, len: usize, access: Access) -> Option<(*mut u8, usize)> {
        let Some(window) = self.translate(address, access) else {
            self.job.fault(Fault {
                address,
                access,
                client: Client::CommandProcessor,
                origin: self.origin.into(),
                culprit: None,
            });
            return None;
        };
        let offset = address.0 - window.start.0;
        let host = window.host.as_ptr().wrapping_add(offset as usize);
        let len = len.min((window.len - offset) as usize);
        let stats = self.job.stats();
        if stats.is_metering()
            && self
                .job
                .across_bus(address.0)
                .is_some_and(|(_, across)| across)
        {
            stats.command_processor.add(len as u64);
        }
        Some((host, len))
    }

    /// Calls `copy` with each piece of a range: its host address, its offset and its length.
    fn pieces(
        &self,
        start: GpuAddress,
        len: usize,
        access: Access,
        mut copy: impl FnMut(*mut u8, usize, usize),
    ) -> Option<()> {
        let mut done = 0;
        while done < len {
            let (host, piece) =
                self.locate(GpuAddress(start.0 + done as u64), len - done, access)?;
            copy(host, done, piece);
            done += piece;
        }
        Some(())
    }

    pub fn read(&self, start: GpuAddress, len: u32, access: Access) -> Option<Vec<u8>> {
        let mut data = vec![0; len as usize];
        self.pieces(start, data.len(), access, |host, offset, len| {
            // SAFETY: the piece lies in a window, and `data` holds the whole range.
            unsafe { host.copy_to(data[offset..].as_mut_ptr(), len) }
        })?;
        Some(data)
    }

    pub fn write(&self, start: GpuAddress, data: &[u8]) -> Option<()> {
        self.pieces(start, data.len(), Access::Write, |host, offset, len| {
            // SAFETY: the piece lies in a writable window, and `data` holds the whole range.
            unsafe { host.copy_from(data[offset..].as_ptr(), len) }
        })
    }

    pub fn words(&self, start: GpuAddress, count: u32, access: Access) -> Option<Vec<u32>> {
        let mut words = vec![0_u32; count as usize];
        let bytes = words.as_mut_ptr().cast::<u8>();
        self.pieces(start, 4 * words.len(), access, |host, offset, len| {
            // SAFETY: the piece lies in a window, and `words` holds the whole range.
            unsafe { host.copy_to(bytes.add(offset), len) }
        })?;
        Some(words)
    }

    /// One access of 4 bytes, or of 8 if `wide`. The decoder has checked the alignment.
    pub fn load(&self, address: GpuAddress, wide: bool) -> Option<u64> {
        let (host, _) = self.locate(address, width(wide) as usize, Access::Read)?;
        // SAFETY: the address is aligned, so the value lies within one page of a window.
        Some(unsafe {
            match wide {
                true => AtomicU64::from_ptr(host.cast()).load(Ordering::SeqCst),
                false => AtomicU32::from_ptr(host.cast())
                    .load(Ordering::SeqCst)
                    .into(),
            }
        })
    }

    /// An atomic addition to 8 aligned bytes.
    pub fn add(&self, address: GpuAddress, amount: u64) -> Option<()> {
        let (host, _) = self.locate(address, 8, Access::Write)?;
        // SAFETY: as for `load`, and the window is writable.
        unsafe { AtomicU64::from_ptr(host.cast()) }.fetch_add(amount, Ordering::SeqCst);
        Some(())
    }

    pub fn store(&self, address: GpuAddress, value: u64, wide: bool) -> Option<()> {
        let (host, _) = self.locate(address, width(wide) as usize, Access::Write)?;
        // SAFETY: as for `load`, and the window is writable.
        unsafe {
            match wide {
                true => AtomicU64::from_ptr(host.cast()).store(value, Ordering::SeqCst),
                false => AtomicU32::from_ptr(host.cast()).store(value as u32, Ordering::SeqCst),
            }
        }
        Some(())
    }
}
