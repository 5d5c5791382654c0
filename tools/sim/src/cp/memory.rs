//! The command processor's own accesses, through GPUVM. `None` is a fault, already reported.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rescl_sim_shader::{Access, GpuAddress};

use super::{Client, Fault, Submission};

pub struct Memory<'a, S> {
    job: &'a S,
    origin: &'static str,
}

impl<'a, S: Submission> Memory<'a, S> {
    pub fn new(job: &'a S, origin: &'static str) -> Self {
        Self { job, origin }
    }

    /// The host address of `address`, and how many bytes follow it in the same mapping.
    fn locate(&self, address: GpuAddress, access: Access) -> Option<(*mut u8, usize)> {
        let Some(window) = self.job.translate(address, access) else {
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
        Some((host, (window.len - offset) as usize))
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
            let (host, room) = self.locate(GpuAddress(start.0 + done as u64), access)?;
            let piece = room.min(len - done);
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
        Some(words(&self.read(start, 4 * count, access)?))
    }

    /// One access of 4 bytes, or of 8 if `wide`. The decoder has checked the alignment.
    pub fn load(&self, address: GpuAddress, wide: bool) -> Option<u64> {
        let (host, _) = self.locate(address, Access::Read)?;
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

    pub fn store(&self, address: GpuAddress, value: u64, wide: bool) -> Option<()> {
        let (host, _) = self.locate(address, Access::Write)?;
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

fn words(bytes: &[u8]) -> Vec<u32> {
    let (whole, _) = bytes.as_chunks();
    whole.iter().copied().map(u32::from_le_bytes).collect()
}
