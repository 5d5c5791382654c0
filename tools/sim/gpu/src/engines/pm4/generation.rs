//! What differs between the command processors and caches of the simulated GPUs.

use rescl_sim_config::Model;
use rescl_sim_shader::{Apertures, Isa};

use super::cache_control::{CacheFormat, GFX9, GFX10};

pub struct Generation {
    /// The model's name.
    pub name: &'static str,
    pub isa: Isa,
    pub cache_format: &'static CacheFormat,
    /// The most that one DMA_DATA moves (Mesa's cp_dma_max_byte_count), or `None` if it must not
    /// be used (its has_cp_dma).
    pub dma_max_bytes: Option<u32>,
    /// gfx9 has none, and gfx12's is only a buffer (AMDGPUUsage, "Memory Model").
    pub has_gl1: bool,
    /// Whether the command processor is a client of L2 (Mesa's cp_sdma_ge_use_system_memory_scope).
    pub cp_uses_l2: bool,
    /// Whether LOAD_SH_REG_INDEX works on a compute ring (RADV's load_grid_size_from_user_sgpr).
    pub loads_registers: bool,
}

/// Those of the kernel's own VMIDs (gmc_v9_0_early_init, and the same in later ones).
pub const APERTURES: Apertures = Apertures {
    shared: 0x2000 << 48,
    private: 0x1000 << 48,
};

/// Those of KFD's VMIDs (kfd_init_apertures_v9).
pub const USER_QUEUE_APERTURES: Apertures = Apertures {
    shared: 1 << 48,
    private: 2 << 48,
};

const WIDE_DMA: Option<u32> = Some((1 << 26) - 1);
const SHORT_DMA: Option<u32> = Some(32_767);

macro_rules! generations {
    ($($name:literal: $isa:ident, $format:ident, $dma:expr, $gl1:tt, $l2:tt, $load:tt;)*) => {
        pub static GENERATIONS: &[Generation] = &[$(Generation {
            name: $name,
            isa: Isa::$isa,
            cache_format: &$format,
            dma_max_bytes: $dma,
            has_gl1: $gl1,
            cp_uses_l2: $l2,
            loads_registers: $load,
        }),*];
    };
}

generations! {
    // Model   ISA      Caches CP DMA     GL1    In L2  Loads
    "gfx900":  Gfx900,  GFX9,  WIDE_DMA,  false, true,  false;
    "gfx90a":  Gfx90a,  GFX9,  WIDE_DMA,  false, true,  false;
    "gfx942":  Gfx942,  GFX9,  None,      false, true,  false;
    "gfx950":  Gfx950,  GFX9,  None,      false, true,  false;
    "gfx1010": Gfx1010, GFX10, WIDE_DMA,  true,  true,  false;
    "gfx1030": Gfx1030, GFX10, WIDE_DMA,  true,  true,  true;
    "gfx1100": Gfx1100, GFX10, SHORT_DMA, true,  true,  true;
    "gfx1151": Gfx1151, GFX10, SHORT_DMA, true,  true,  true;
    "gfx1153": Gfx1151, GFX10, SHORT_DMA, true,  true,  true;
    "gfx1201": Gfx1201, GFX10, SHORT_DMA, false, false, true;
}

impl Generation {
    pub fn of(model: &Model) -> &'static Self {
        let found = GENERATIONS.iter().find(|known| known.name == model.name);
        found.expect("every model has a generation")
    }
}
