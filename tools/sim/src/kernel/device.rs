//! One GPU: its memory, and its history of resets.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use rescl_sim_config::GpuConfig;

use super::Counter;
use super::bo::Pages;
use crate::{cp, lock};

pub struct Device {
    pub config: GpuConfig,
    pub engine: cp::Engine,
    pub vram: Heap,
    pub gtt: Heap,
    /// The pages of the VRAM BOs that have any, by BO number.
    pub vram_pages: Mutex<BTreeMap<u64, Weak<Pages>>>,
    pub resets: Counter,
    pub vram_losses: Counter,
    /// The next fake offset for mmap.
    pub mmap_offsets: AtomicU64,
}

impl Device {
    pub fn new(config: GpuConfig) -> Self {
        Self {
            engine: cp::Engine::new(config.model),
            vram: Heap::new(config.vram_mib),
            gtt: Heap::new(config.gtt_mib),
            vram_pages: Mutex::default(),
            resets: Counter::default(),
            vram_losses: Counter::default(),
            // DRM_FILE_PAGE_OFFSET_START.
            mmap_offsets: AtomicU64::new(1 << 32),
            config,
        }
    }

    /// Whether the simulated kernel has what came with this minor version (amdgpu_drv.c).
    pub fn since(&self, drm_minor: u32) -> bool {
        self.config.drm_minor >= drm_minor
    }

    pub fn count_vram_loss(&self) {
        self.resets.next();
        self.vram_losses.next();
    }

    pub fn wipe_vram(&self) {
        let all: Vec<Arc<Pages>> = (lock(&self.vram_pages).values())
            .filter_map(Weak::upgrade)
            .collect();
        all.iter().for_each(|pages| pages.discard());
    }
}

pub struct Heap {
    pub size: u64,
    /// The sum of the BOs that prefer this heap. What exceeds its size counts as evicted.
    pub demand: AtomicU64,
}

impl Heap {
    fn new(mib: u64) -> Self {
        Self {
            size: mib << 20,
            demand: AtomicU64::new(0),
        }
    }

    pub fn usage(&self) -> u64 {
        self.demand.load(Ordering::Relaxed).min(self.size)
    }
}
