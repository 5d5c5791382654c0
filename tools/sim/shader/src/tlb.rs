//! One thread's recent translations, and the checked host pointers that they give.

use crate::exec::Trap;
use crate::{Access, AddressSpace, GpuAddress};

const ADDRESS_BITS: u32 = 48;

/// Shaders use 64-bit addresses whose top 17 bits agree (amdgpu_gmc.h, amdgpu_gmc_sign_extend).
pub fn sign_extend(address: u64) -> u64 {
    ((address << (64 - ADDRESS_BITS)) as i64 >> (64 - ADDRESS_BITS)) as u64
}

pub fn truncate(address: u64) -> u64 {
    address & ((1 << ADDRESS_BITS) - 1)
}

/// Addresses `start..start + len`, in host memory that lasts for the dispatch.
#[derive(Clone, Copy)]
pub struct Span {
    start: u64,
    len: u64,
    host: *mut u8,
    pub atomics: bool,
}

impl Span {
    pub const EMPTY: Self = Self {
        start: 0,
        len: 0,
        host: std::ptr::null_mut(),
        atomics: false,
    };

    /// A work-group's LDS, at address 0.
    pub fn of(memory: &mut [u64]) -> Self {
        Self {
            start: 0,
            len: size_of_val(memory) as u64,
            host: memory.as_mut_ptr().cast(),
            atomics: true,
        }
    }

    /// Where the bytes are, if all of them are in the span. Alignment up to 8 carries over.
    #[inline(always)]
    pub fn locate(&self, address: u64, bytes: u64) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.len.saturating_sub(bytes - 1))
            .then(|| self.host.wrapping_add(offset as usize))
    }
}

const ENTRIES: usize = 64;

pub struct Tlb<'a> {
    memory: &'a dyn AddressSpace,
    /// By access, then by a hash of the page.
    entries: [[Span; ENTRIES]; 3],
}

impl<'a> Tlb<'a> {
    pub fn new(memory: &'a dyn AddressSpace) -> Self {
        Self {
            memory,
            entries: [[Span::EMPTY; ENTRIES]; 3],
        }
    }

    /// A span that holds the byte at `address`. A fault is blamed on `lane`.
    #[inline]
    pub fn span(&mut self, address: u64, access: Access, lane: usize) -> Result<Span, Box<Trap>> {
        let index = ((address >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize % ENTRIES;
        if self.entries[access as usize][index]
            .locate(address, 1)
            .is_none()
        {
            self.entries[access as usize][index] = self.miss(address, access, lane)?;
        }
        Ok(self.entries[access as usize][index])
    }

    #[inline(never)]
    fn miss(&self, address: u64, access: Access, lane: usize) -> Result<Span, Box<Trap>> {
        if let Some(span) = self.entries[access as usize]
            .iter()
            .find(|span| span.locate(address, 1).is_some())
        {
            return Ok(*span);
        }
        let fault = |address| {
            Box::new(Trap::Fault {
                address: GpuAddress(address),
                access,
                lane,
            })
        };
        if sign_extend(address) != address {
            return Err(fault(address));
        }
        let short = truncate(address);
        let window = self
            .memory
            .translate(GpuAddress(short), access)
            .ok_or_else(|| fault(short))?;
        let span = Span {
            start: address.wrapping_sub(short.wrapping_sub(window.start.0)),
            len: window.len,
            host: window.host.as_ptr(),
            atomics: window.atomics,
        };
        if span.locate(address, 1).is_none() || span.host.addr() as u64 % 8 != span.start % 8 {
            return Err(Trap::violation(
                lane,
                format!("the address space gave {window:x?} for {short:#x}"),
            ));
        }
        Ok(span)
    }

    /// Reads an aligned dword.
    pub fn read(&mut self, address: u64, access: Access) -> Result<u32, Box<Trap>> {
        let span = self.span(address, access, 0)?;
        let Some(host) = span.locate(address, 4) else {
            return Err(Trap::violation(
                0,
                format!("the dword at {address:#x} is split between windows"),
            ));
        };
        // SAFETY: the four bytes are inside a window.
        Ok(unsafe { crate::exec::host_memory::load::<4>(host) } as u32)
    }
}
