//! The GPUs that the driver supports: all that differs between them is in this table.

use std::fmt;

/// The version of a GPU's graphics and compute block, as the kernel reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpVersion(pub u8, pub u8, pub u8);

impl fmt::Display for IpVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[derive(Debug)]
pub struct Chip {
    pub ip_version: IpVersion,
    /// LLVM's name for the instruction set.
    pub processor: &'static str,
    /// The wave size that code is compiled for.
    pub wave_size: u32,
    pub max_work_group_size: u32,
    /// LDS that one work-group can have.
    pub lds_bytes: u32,
    /// The unit of COMPUTE_PGM_RSRC2.LDS_SIZE.
    pub lds_granule: u32,
    /// The unit of COMPUTE_TMPRING_SIZE.WAVESIZE.
    pub scratch_granule: u32,
    pub scratch_waves_per_cu: u32,
    /// How far instruction prefetch reads past the last instruction.
    pub prefetch_bytes: u64,
    pub cache_line_bytes: u32,
}

const CHIPS: &[Chip] = &[Chip {
    ip_version: IpVersion(11, 0, 0),
    processor: "gfx1100",
    wave_size: 32,
    max_work_group_size: 1024,
    lds_bytes: 64 << 10,
    lds_granule: 512,
    scratch_granule: 256,
    scratch_waves_per_cu: 32,
    // Three cache lines.
    prefetch_bytes: 384,
    cache_line_bytes: 128,
}];

impl Chip {
    pub fn find(ip_version: IpVersion) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.ip_version == ip_version)
    }

    pub fn supported_names() -> String {
        let names: Vec<_> = CHIPS.iter().map(|chip| chip.processor).collect();
        names.join(", ")
    }
}
