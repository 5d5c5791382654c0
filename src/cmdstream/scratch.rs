//! Sizes the buffer that holds waves' private memory.

use super::Grid;
use super::registers::COMPUTE_TMPRING_SIZE;
use crate::hw::Chip;

/// Past this size, fewer waves run at once instead.
const BUDGET_BYTES: u64 = 512 << 20;

/// A slot for each wave that may run at once. The hardware holds waves back while none is free.
#[derive(Clone, Copy, Debug)]
pub struct ScratchLayout {
    granules_per_wave: u32,
    waves_per_engine: u32,
    bytes: u64,
}

impl ScratchLayout {
    /// `None` if the hardware cannot address that much for one wave.
    pub fn new(
        chip: &Chip,
        shader_engines: u32,
        compute_units: u32,
        bytes_per_wave: u64,
        waves_per_group: u32,
        grid: &Grid,
    ) -> Option<Self> {
        let granules = bytes_per_wave.div_ceil(chip.scratch_granule.into()).max(1);
        let granules_per_wave = u32::try_from(granules).ok()?;
        if granules_per_wave > COMPUTE_TMPRING_SIZE::MAX_WAVESIZE {
            return None;
        }
        let row_bytes = granules * u64::from(chip.scratch_granule) * u64::from(shader_engines);
        let launched = (grid.groups().into_iter()).fold(waves_per_group, u32::saturating_mul);
        let waves_per_engine = (chip.scratch_waves_per_cu * compute_units / shader_engines)
            .min(launched)
            .min((BUDGET_BYTES / row_bytes) as u32)
            .min(COMPUTE_TMPRING_SIZE::MAX_WAVES)
            // A work-group starts whole, on one engine: with fewer slots it would wait for ever.
            .max(waves_per_group);
        Some(Self {
            granules_per_wave,
            waves_per_engine,
            bytes: row_bytes * u64::from(waves_per_engine),
        })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn register(&self) -> COMPUTE_TMPRING_SIZE {
        COMPUTE_TMPRING_SIZE::default()
            .waves(self.waves_per_engine)
            .wavesize(self.granules_per_wave)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::hw::IpVersion;

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn the_buffer_covers_every_slot_and_a_whole_group_fits(
            engines in 1..=8u32,
            units_per_engine in 2..=20u32,
            bytes_per_wave in prop_oneof![0..4096u64, 0..10_000_000u64],
            local in 1..=1024u32,
            global in any::<[std::num::NonZeroU32; 3]>(),
        ) {
            let chip = Chip::find(IpVersion(11, 0, 0)).unwrap();
            let global = global.map(u32::from);
            let grid = Grid { dimensions: 3, offset: [0; 3], global, local: [local, 1, 1] };
            let (units, group) = (engines * units_per_engine, grid.waves_per_group(32));
            let layout = ScratchLayout::new(chip, engines, units, bytes_per_wave, group, &grid);
            prop_assert_eq!(layout.is_some(), bytes_per_wave <= 0x7fff * 256);
            if let Some(layout) = layout {
                let register = u64::from(layout.register().0);
                let (waves, stride) = (register & 0xfff, (register >> 12) * 256);
                prop_assert!(stride >= bytes_per_wave && waves >= group.into());
                prop_assert_eq!(layout.bytes(), waves * stride * u64::from(engines));
                prop_assert!(layout.bytes() <= BUDGET_BYTES || waves == group.into());
            }
        }
    }
}
