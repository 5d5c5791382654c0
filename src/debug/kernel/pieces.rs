//! Small pieces of memory that the host and kernels share, cut from chunks so that each costs no
//! system call and a submission lists few buffer objects.

use std::mem;
use std::sync::{Arc, Weak};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::mm::{Allocation, DeviceIndex, DriverMemory, MemoryManager, Result};
use crate::os::sync::Mutex;

const CHUNK_BYTES: usize = 512 << 10;
const MOST_SPARES: usize = 64;
/// No line of a GPU's caches may hold bytes of two pieces.
const ALIGNMENT: usize = 128;

type Spares = Mutex<Vec<Arc<Allocation>>>;

/// A chunk is used again when all its pieces have gone, so those should live about equally long.
pub struct Pieces {
    device: DeviceIndex,
    role: DriverMemory,
    /// With the bytes that have been cut from it.
    current: Option<(Arc<Chunk>, usize)>,
    spares: Arc<Spares>,
}

struct Chunk {
    memory: Arc<Allocation>,
    spares: Weak<Spares>,
}

/// At first it may hold anything.
#[derive(Clone)]
pub struct Piece {
    chunk: Arc<Chunk>,
    offset: usize,
    size: usize,
}

impl Pieces {
    pub fn new(device: DeviceIndex) -> Self {
        Self {
            device,
            role: DriverMemory::Exchange,
            current: None,
            spares: Arc::default(),
        }
    }

    /// Its pieces serve a launch that has not listed them.
    pub fn unlisted(device: DeviceIndex) -> Self {
        Self {
            role: DriverMemory::Unlisted,
            ..Self::new(device)
        }
    }

    pub fn cut(&mut self, memory: &MemoryManager, size: usize) -> Result<Piece> {
        let allocate = |size| memory.allocate_for_driver(self.device, self.role, size);
        if size > CHUNK_BYTES / 4 {
            let chunk = Arc::new(Chunk {
                memory: allocate(size)?,
                spares: Weak::new(),
            });
            return Ok(Piece {
                chunk,
                offset: 0,
                size,
            });
        }
        let (chunk, used) = match &mut self.current {
            Some(current) if current.1 + size <= CHUNK_BYTES => current,
            current => {
                let spare = self.spares.lock().pop();
                let memory = spare.map_or_else(|| allocate(CHUNK_BYTES), Ok)?;
                current.insert((
                    Arc::new(Chunk {
                        memory,
                        spares: Arc::downgrade(&self.spares),
                    }),
                    0,
                ))
            }
        };
        let offset = mem::replace(used, (*used + size).next_multiple_of(ALIGNMENT));
        Ok(Piece {
            chunk: chunk.clone(),
            offset,
            size,
        })
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(spares) = self.spares.upgrade() {
            let mut spares = spares.lock();
            if spares.len() < MOST_SPARES {
                spares.push(self.memory.clone());
            }
        }
    }
}

/// A kernel may be at work on the same bytes, which can only make what the host reads stale.
impl Piece {
    pub fn memory(&self) -> &Arc<Allocation> {
        &self.chunk.memory
    }

    pub fn address(&self) -> u64 {
        self.memory().address().0 + self.offset as u64
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The offset of an address that is in it.
    pub fn offset_of(&self, address: u64) -> Option<usize> {
        Some(address.checked_sub(self.address())? as usize).filter(|&it| it < self.size)
    }

    fn pointer(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(offset + size <= self.size);
        self.memory().host_pointer(self.offset + offset, size)
    }

    pub fn write<T: IntoBytes + Immutable + ?Sized>(&self, offset: usize, value: &T) {
        let bytes = value.as_bytes();
        // SAFETY: within the piece, to which no reference is ever made.
        unsafe {
            (self.pointer(offset, bytes.len()))
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
    }

    pub fn clear(&self, offset: usize, size: usize) {
        // SAFETY: likewise.
        unsafe { self.pointer(offset, size).write_bytes(0, size) };
    }

    pub fn read<T: FromBytes>(&self, offset: usize) -> T {
        // SAFETY: likewise, and any bytes are a `T`.
        unsafe {
            self.pointer(offset, size_of::<T>())
                .cast::<T>()
                .read_unaligned()
        }
    }
}
