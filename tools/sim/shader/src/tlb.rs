//! One thread's recent translations, and the checked host pointers that they give.

use crate::Atomics;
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
    pub atomics: Atomics,
}

impl Span {
    pub const EMPTY: Self = Self {
        start: 0,
        len: 0,
        host: std::ptr::null_mut(),
        atomics: Atomics::ALL,
    };

    /// A work-group's LDS, at address 0.
    pub fn of(memory: &mut [u64]) -> Self {
        Self {
            start: 0,
            len: size_of_val(memory) as u64,
            host: memory.as_mut_ptr().cast(),
            atomics: Atomics::ALL,
        }
    }

    /// Where the bytes are, if all of them are in the span. Alignment up to 8 carries over.
    #[inline(always)]
    pub fn locate(&self, address: u64, bytes: u64) -> Option<*mut u8> {
        self.holds(address, bytes).then(|| self.host_of(address))
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address.wrapping_sub(self.start) < self.len.saturating_sub(bytes - 1)
    }

    /// It means something only for an address that the span holds.
    #[inline(always)]
    pub fn host_of(&self, address: u64) -> *mut u8 {
        self.host
            .wrapping_add(address.wrapping_sub(self.start) as usize)
    }
}

const ENTRIES: usize = 64;
const GUESSES: usize = 256;

pub struct Tlb<'a> {
    memory: &'a dyn AddressSpace,
    /// By access. Once `ENTRIES` are known, each new one replaces the oldest.
    entries: [Vec<Span>; 3],
    oldest: [usize; 3],
    /// By access, then by a hash of the page: the entry that may hold it.
    guesses: [[u8; GUESSES]; 3],
    epoch: u64,
}

impl<'a> Tlb<'a> {
    pub fn new(memory: &'a dyn AddressSpace) -> Self {
        Self {
            memory,
            entries: Default::default(),
            oldest: [0; 3],
            guesses: [[0; GUESSES]; 3],
            epoch: 0,
        }
    }

    /// When it changes, earlier spans must not be used.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Forgets what the address space has withdrawn.
    pub fn refresh(&mut self) {
        let epoch = self.memory.epoch();
        if epoch != self.epoch {
            self.entries.iter_mut().for_each(Vec::clear);
            (self.oldest, self.epoch) = ([0; 3], epoch);
        }
    }

    /// A span that holds the byte at `address`. A fault is blamed on `lane`.
    #[inline]
    pub fn span(&mut self, address: u64, access: Access, lane: usize) -> Result<Span, Box<Trap>> {
        let hash = ((address >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % GUESSES;
        let guess = self.guesses[access as usize][hash];
        match self.entries[access as usize].get(usize::from(guess)) {
            Some(span) if span.locate(address, 1).is_some() => Ok(*span),
            _ => self.miss(address, access, lane, hash),
        }
    }

    #[inline(never)]
    fn miss(
        &mut self,
        address: u64,
        access: Access,
        lane: usize,
        hash: usize,
    ) -> Result<Span, Box<Trap>> {
        let kind = access as usize;
        let holds = |span: &Span| span.locate(address, 1).is_some();
        let index = match self.entries[kind].iter().position(holds) {
            Some(index) => index,
            None => {
                let span = self.translate(address, access, lane);
                self.refresh();
                let (span, index) = (span?, self.oldest[kind]);
                self.oldest[kind] = (index + 1) % ENTRIES;
                match self.entries[kind].get_mut(index) {
                    Some(entry) => *entry = span,
                    None => self.entries[kind].push(span),
                }
                index
            }
        };
        self.guesses[kind][hash] = index as u8;
        Ok(self.entries[kind][index])
    }

    fn translate(&self, address: u64, access: Access, lane: usize) -> Result<Span, Box<Trap>> {
        let fault = |address, in_hole| {
            Box::new(Trap::Fault {
                address: GpuAddress(address),
                access,
                lane,
                in_hole,
            })
        };
        if sign_extend(address) != address {
            return Err(fault(address, true));
        }
        let short = truncate(address);
        let window = self
            .memory
            .translate(GpuAddress(short), access)
            .ok_or_else(|| fault(short, false))?;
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
