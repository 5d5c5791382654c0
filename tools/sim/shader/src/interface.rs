//! What the command processor hands to the core, and what it gets back.

use crate::{Descriptor, Observer};
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;

/// A GPU virtual address. Those that the core passes on hold 48 bits: the sign extension of the
/// upper half of the address space is removed, as in GPUVM's page tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuAddress(pub u64);

impl fmt::Display for GpuAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The permission that an access needs. An atomic asks for `Write`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Execute,
}

/// GPU addresses `start..start + len`, found at `host..host + len` in this process.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: GpuAddress,
    pub len: u64,
    pub host: NonNull<u8>,
    pub atomics: Atomics,
}

/// What decides whether a read-modify-write atomic works in a window. One that hardware would not
/// perform as asked is a [`Stop::Violation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomics {
    /// Whether L2 keeps the memory, and so can perform them itself.
    pub cached: bool,
    /// Whether the memory is the host's, and the GPU a discrete one.
    pub over_pcie: bool,
    /// Whether the machine's PCIe carries atomic operations at all.
    pub pcie_atomics: bool,
}

impl Atomics {
    /// As in LDS and cached VRAM.
    pub const ALL: Self = Self {
        cached: true,
        over_pcie: false,
        pcie_atomics: false,
    };
}

/// The address space of one dispatch.
///
/// # Safety
///
/// A window must be readable host memory, and writable too if it was given for
/// [`Access::Write`], until [`ShaderCore::run`](crate::ShaderCore::run) returns, even if it has been
/// withdrawn. Other threads may use that memory meanwhile.
pub unsafe trait AddressSpace: Sync {
    /// A window that holds `address` and allows `access` throughout, or `None` for a VM fault.
    ///
    /// The core keeps windows until they are withdrawn, so large ones are fastest. `host` and
    /// `start` must agree modulo 8, or the window is refused as a violation.
    fn translate(&self, address: GpuAddress, access: Access) -> Option<Window>;

    /// Each thread calls it before a work-group's turn and after `translate`, and it may block. An
    /// answer that differs from the last withdraws all the windows that the thread had before.
    fn epoch(&self) -> u64 {
        0
    }

    /// The calling thread uses no window until it has asked for the epoch again.
    fn pause(&self) {}
}

/// The instruction set and register layout of a chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    Gfx900,
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1010,
    Gfx1030,
    Gfx1100,
    /// Also gfx1153's, which differs only in registers to spare and in sampling images.
    Gfx1151,
    Gfx1201,
}

/// The constants of a chip that its shaders can tell.
#[derive(Clone, Copy, Debug)]
pub struct Chip {
    pub isa: Isa,
    /// `COMPUTE_TMPRING_SIZE.WAVES` counts scratch slots per shader engine since gfx11.
    pub shader_engines: u32,
}

/// Register values, unmodified, when DISPATCH_DIRECT or DISPATCH_INDIRECT executes.
///
/// Each field is the `COMPUTE_*` register of that name. The core interprets and checks them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub dispatch_initiator: u32,
    /// The packet's three dimensions.
    pub dim: [u32; 3],
    pub start: [u32; 3],
    /// The full size in bits 15:0 and the partial size in bits 31:16. In X and Y, gfx12 has
    /// INTERLEAVE_BITS in bits 15:13.
    pub num_thread: [u32; 3],
    pub pgm_lo: u32,
    pub pgm_hi: u32,
    pub pgm_rsrc1: u32,
    pub pgm_rsrc2: u32,
    pub pgm_rsrc3: u32,
    /// `None` for a register that was never written: its SGPR holds poison.
    pub user_data: [Option<u32>; 16],
    pub tmpring_size: u32,
    pub dispatch_scratch_base_lo: u32,
    pub dispatch_scratch_base_hi: u32,
}

impl Registers {
    /// The size of a full work-group, if the dispatch is valid.
    pub fn group_size(&self) -> [u32; 3] {
        self.num_thread.map(|threads| threads & 0x1fff)
    }
}

/// The 64-bit bases of the two 4 GiB ranges of flat addresses that are not global memory.
#[derive(Clone, Copy, Debug)]
pub struct Apertures {
    /// `SH_MEM_BASES.SHARED_BASE << 48`.
    pub shared: u64,
    /// `SH_MEM_BASES.PRIVATE_BASE << 48`.
    pub private: u64,
}

/// One grid to run.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub registers: &'a Registers,
    pub apertures: Apertures,
    pub memory: &'a dyn AddressSpace,
    /// The GPU's real-time counter, the one that RELEASE_MEM writes.
    pub clock: &'a (dyn Fn() -> u64 + Sync),
    /// Set it from any thread to end the dispatch, even inside an endless loop.
    pub cancel: &'a AtomicBool,
    pub observer: Option<&'a dyn Observer>,
    /// Whether XNACK is on. gfx9 code that a retry fault would break is then a violation.
    pub replays: bool,
    /// `None` where the VMID has no trap handler at all.
    pub traps: Option<Traps<'a>>,
    pub textures: Textures<'a>,
}

#[derive(Clone, Copy)]
pub struct Textures<'a> {
    /// Whether a tiled image is kept in plain rows. Otherwise it is a violation.
    pub untiles: bool,
    /// Hears of each descriptor of an image, a sampler or a formatted buffer, at least once and on
    /// any thread.
    pub report: &'a (dyn Fn(&Descriptor) + Sync),
}

impl Default for Textures<'_> {
    fn default() -> Self {
        Self {
            untiles: false,
            report: &|_| {},
        }
    }
}

/// A VMID that has KFD's first-level trap handler.
#[derive(Clone, Copy)]
pub struct Traps<'a> {
    /// The one that it passes traps on to.
    pub handler: Option<TrapHandler>,
    /// Hears of a dispatch's first exception of each kind before any handler runs for it, on any
    /// thread. A page fault that enters no handler is a [`Stop::Fault`] instead.
    pub report: &'a (dyn Fn(Exception, &Fault) + Sync),
}

/// A second-level trap handler.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    /// TBA, where it starts.
    pub code: u64,
    /// TMA, which it gets in ttmp14 and ttmp15.
    pub memory: u64,
}

/// Why a wave traps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    PageFault,
    /// A vector access in the hole.
    MemoryViolation,
    /// S_TRAP, with its id. Its [`Fault`] is a fetch of that instruction.
    Trap(u16),
}

/// A work-item, or the first of its wave where a whole wave is at fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorkItem {
    pub group: [u32; 3],
    pub local: [u32; 3],
}

impl fmt::Display for WorkItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "work-item {:?} of group {:?}", self.local, self.group)
    }
}

/// An access that the address space refused, or whose address no page table can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The first byte refused. It has more than 48 bits if it lies in the address space's hole.
    pub address: GpuAddress,
    pub access: Access,
    pub pc: GpuAddress,
    pub work_item: WorkItem,
}

/// Why a grid did not run to its end. The first cause ends all of its waves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Fault(Fault),
    /// A page fault that [`Traps::report`] has heard of, and whether the handler ended its wave.
    Handled {
        ended: bool,
    },
    Cancelled,
    /// Something that hardware leaves undefined, or that the core does not model. The text names it.
    Violation(String),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => write!(
                f,
                "VM fault: {:?} at {} by {}, pc {}",
                fault.access, fault.address, fault.work_item, fault.pc
            ),
            Self::Handled { .. } => f.write_str("a VM fault entered the trap handler"),
            Self::Cancelled => f.write_str("the dispatch was cancelled"),
            Self::Violation(text) => f.write_str(text),
        }
    }
}

impl std::error::Error for Stop {}
