//! The one table of simulated GPUs.

use std::fmt;

/// The version of an IP block, as the kernel's IP discovery names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IpVersion {
    pub major: u8,
    pub minor: u8,
    pub revision: u8,
}

impl IpVersion {
    pub const fn new(major: u8, minor: u8, revision: u8) -> Self {
        Self {
            major,
            minor,
            revision,
        }
    }
}

impl fmt::Display for IpVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.revision)
    }
}

/// All that differs between simulated GPUs.
#[derive(Debug, PartialEq, Eq)]
pub struct Model {
    /// The name in `RESCL_SIM`, which is also LLVM's name for the target.
    pub name: &'static str,
    pub product: &'static str,
    pub pci_device: u16,
    pub pci_revision: u8,
    /// `AMDGPU_FAMILY_*`.
    pub family: u32,
    pub external_revision: u32,
    pub gc: IpVersion,
    pub sdma: IpVersion,
    pub sdma_engines: u32,
    /// KFD's decimal form of the LLVM target.
    pub gfx_target_version: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub cus_per_array: u32,
    pub simds_per_cu: u32,
    pub waves_per_simd: u32,
    pub vgprs_per_simd: u32,
    pub wave_size: u32,
    pub render_backends: u32,
    pub l2_blocks: u32,
    /// Sizes in KiB: vector L0, instruction, scalar, L1, L2 and MALL caches.
    pub cache_kib: CacheSizes,
    pub engine_mhz: u32,
    pub memory_mhz: u32,
    /// The rate of the clock that timestamps count.
    pub counter_khz: u32,
    /// `AMDGPU_VRAM_TYPE_*`.
    pub vram_type: u32,
    pub vram_bit_width: u32,
    pub vram_mib: u64,
    pub gb_addr_config: u32,
    /// Version and feature level of the command processor's firmware.
    pub cp_firmware: (u32, u32),
    /// The most that one DMA_DATA packet moves (Mesa's cp_dma_max_byte_count).
    pub cp_dma_max_bytes: u32,
}

impl Model {
    pub fn compute_units(&self) -> u32 {
        self.shader_engines * self.arrays_per_engine * self.cus_per_array
    }
}

/// Cache sizes in KiB.
#[derive(Debug, PartialEq, Eq)]
pub struct CacheSizes {
    pub vector: u32,
    pub instruction: u32,
    pub scalar: u32,
    pub l1: u32,
    pub l2: u32,
    pub mall: u32,
}

pub static MODELS: &[Model] = &[Model {
    name: "gfx1100",
    product: "Radeon RX 7900 XTX",
    pci_device: 0x744c,
    pci_revision: 0xc8,
    family: 145,
    external_revision: 1,
    gc: IpVersion::new(11, 0, 0),
    sdma: IpVersion::new(6, 0, 0),
    sdma_engines: 2,
    gfx_target_version: 110_000,
    shader_engines: 6,
    arrays_per_engine: 2,
    cus_per_array: 8,
    simds_per_cu: 2,
    waves_per_simd: 16,
    vgprs_per_simd: 1536,
    wave_size: 32,
    render_backends: 24,
    l2_blocks: 24,
    cache_kib: CacheSizes {
        vector: 32,
        instruction: 32,
        scalar: 16,
        l1: 256,
        l2: 6144,
        mall: 98_304,
    },
    engine_mhz: 2304,
    memory_mhz: 1249,
    counter_khz: 100_000,
    vram_type: 9,
    vram_bit_width: 384,
    vram_mib: 24_560,
    gb_addr_config: 0x545,
    cp_firmware: (2150, 29),
    cp_dma_max_bytes: 32_767,
}];
