//! VRAM and the guest's RAM, which are files that QEMU maps too.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rescl_sim_gpu::lock;

/// A physical address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Vram(u64),
    System(u64),
}

impl Place {
    pub fn plus(self, bytes: u64) -> Self {
        match self {
            Self::Vram(address) => Self::Vram(address + bytes),
            Self::System(address) => Self::System(address + bytes),
        }
    }
}

/// It is never unmapped, so no mistake of the guest's can leave an engine with a dangling pointer.
#[derive(Clone, Copy)]
struct Mapped {
    host: usize,
    len: u64,
}

impl Mapped {
    fn new(file: &File, offset: u64, len: u64) -> io::Result<Self> {
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        let (anywhere, offset) = (std::ptr::null_mut(), offset.cast_signed());
        // SAFETY: a new mapping replaces nothing.
        match unsafe { libc::mmap(anywhere, len as usize, access, libc::MAP_SHARED, fd, offset) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            host => Ok(Self {
                host: host.expose_provenance(),
                len,
            }),
        }
    }

    fn locate(self, offset: u64, len: u64) -> Option<NonNull<u8>> {
        offset.checked_add(len).filter(|end| *end <= self.len)?;
        NonNull::new(std::ptr::with_exposed_provenance_mut(
            self.host + offset as usize,
        ))
    }
}

pub struct Physical {
    pub vram_file: File,
    vram: Mapped,
    /// By bus address.
    ram: Mutex<BTreeMap<u64, Mapped>>,
}

impl Physical {
    /// VRAM takes host memory only as its pages are touched.
    pub fn new(vram_bytes: u64) -> io::Result<Self> {
        // SAFETY: the name is a C string, and nothing else owns a new descriptor.
        let vram_file = unsafe {
            match libc::memfd_create(c"vram".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                fd => File::from_raw_fd(fd),
            }
        };
        vram_file.set_len(vram_bytes)?;
        Ok(Self {
            vram: Mapped::new(&vram_file, 0, vram_bytes)?,
            vram_file,
            ram: Mutex::default(),
        })
    }

    pub fn add_ram(&self, address: u64, file: &File, offset: u64, len: u64) -> io::Result<()> {
        lock(&self.ram).insert(address, Mapped::new(file, offset, len)?);
        Ok(())
    }

    pub fn remove_ram(&self, range: Range<u64>) {
        lock(&self.ram).retain(|start, _| !range.contains(start));
    }

    /// Where `len` bytes are in this process, if they all exist.
    pub fn locate(&self, place: Place, len: u64) -> Option<NonNull<u8>> {
        match place {
            Place::Vram(offset) => self.vram.locate(offset, len),
            Place::System(address) => {
                let ram = lock(&self.ram);
                let (start, part) = ram.range(..=address).next_back()?;
                part.locate(address - start, len)
            }
        }
    }

    pub fn dword(&self, place: Place) -> Option<&AtomicU32> {
        let host = Some(self.locate(place, 4)?.cast()).filter(|it| it.is_aligned())?;
        // SAFETY: it is aligned, and stays mapped for ever.
        Some(unsafe { host.as_ref() })
    }

    pub fn qword(&self, place: Place) -> Option<&AtomicU64> {
        let host = Some(self.locate(place, 8)?.cast()).filter(|it| it.is_aligned())?;
        // SAFETY: as above.
        Some(unsafe { host.as_ref() })
    }
}
