//! Checks a dispatch's registers, and sets up waves as the SPI does.
//!
//! Fields are as in gc_11_0_0_sh_mask.h. The initial state is AMDGPUUsage's "Initial Kernel
//! Execution State".

use crate::decode::{Target, bit, bits};
use crate::float::Mode;
use crate::inst::sreg;
use crate::ops::lanes::{LANES, Row};
use crate::tlb::sign_extend;
use crate::wave::{POISON, Sgprs, Status, Wave};
use crate::{Apertures, Chip, Isa, Registers, WorkItem};

/// How a generation reads the registers.
struct Traits {
    /// VGPRs in a unit of RSRC1.VGPRS, in wave32 and wave64.
    vgpr_granule: [u32; 2],
    lds_granule: u32,
    lds_limit: u32,
    scratch_granule: u32,
    /// The bits of RSRC1, RSRC2 and RSRC3 that are modelled, or that affect only timing.
    /// Among the others are PRIV, TRAP_PRESENT, the exception enables and SHARED_VGPR_CNT.
    accepted_rsrc: [u32; 3],
    /// Likewise for DISPATCH_INITIATOR. Ordered append and RESTORE are not.
    accepted_initiator: u32,
}

impl Isa {
    fn traits(self) -> Traits {
        match self {
            _ => Traits {
                vgpr_granule: [8, 4],
                lds_granule: 512,
                lds_limit: 64 << 10,
                scratch_granule: 256,
                accepted_rsrc: [0xe5af_ffff, 0x00ff_9fbf, 0x8000_03f0],
                accepted_initiator: 0x0002_ac67,
            },
        }
    }
}

const MAX_GROUP_SIZE: u64 = 1024;

#[derive(Clone, Copy)]
struct Axis {
    first: u32,
    groups: u32,
    size: u32,
    last_size: u32,
}

impl Axis {
    fn new(registers: &Registers, index: usize) -> Result<Self, String> {
        let [partial, from_zero, in_threads] =
            [1, 2, 5].map(|at| bit(registers.dispatch_initiator, at));
        let (threads, name) = (registers.num_thread[index], ["X", "Y", "Z"][index]);
        let size = bits(threads, 15, 0);
        if size == 0 {
            return Err(format!("COMPUTE_NUM_THREAD_{name}.NUM_THREAD_FULL is 0"));
        }
        // The packet holds end values, not counts (radv_cmd_buffer.c, radv_emit_dispatch_packets).
        let (end, last_size) = match registers.dim[index] {
            dim if in_threads => (dim.div_ceil(size), dim.wrapping_sub(1) % size + 1),
            dim => (dim, if partial { bits(threads, 31, 16) } else { size }),
        };
        // An exact axis repeats the full size (si_compute.c, si_emit_dispatch_packets).
        if !(1..=size).contains(&last_size) {
            return Err(format!(
                "COMPUTE_NUM_THREAD_{name}.NUM_THREAD_PARTIAL is {last_size}, outside 1 to {size}"
            ));
        }
        let first = if from_zero { 0 } else { registers.start[index] };
        let groups = end.checked_sub(first).ok_or(format!(
            "COMPUTE_START_{name} is {first}, past the end {end}"
        ))?;
        Ok(Self {
            first,
            groups,
            size,
            last_size,
        })
    }
}

/// The scratch ring: one slot for each wave that may be resident.
#[derive(Clone, Copy)]
pub struct Scratch {
    base: u64,
    slots: u32,
    pub wave_bytes: u32,
    /// How many work-groups the slots hold.
    pub groups: u32,
}

/// A work-group's place in the grid.
#[derive(Clone, Copy, Default)]
pub struct GroupShape {
    id: [u32; 3],
    size: [u32; 3],
}

impl GroupShape {
    pub fn work_item(&self, index: u32) -> WorkItem {
        let [x, y, _] = self.size;
        WorkItem {
            group: self.id,
            local: [index % x, index / x % y, index / x / y],
        }
    }
}

pub struct Launch {
    pub target: Target,
    pub vgprs: usize,
    pub lds_bytes: u32,
    pub waves_per_group: u32,
    pub groups: u64,
    pub scratch: Option<Scratch>,
    entry: u64,
    mode: Mode,
    axes: [Axis; 3],
    rsrc2: u32,
    /// A wave's scalar file before its ids go in.
    sgprs: Sgprs,
}

impl Launch {
    pub fn new(chip: Chip, registers: &Registers, apertures: Apertures) -> Result<Self, String> {
        if chip.isa != Isa::Gfx1100 {
            return Err(format!("{:?} is not modelled", chip.isa));
        }
        let traits = chip.isa.traits();
        let Registers {
            dispatch_initiator: initiator,
            pgm_rsrc1: rsrc1,
            pgm_rsrc2: rsrc2,
            ..
        } = *registers;
        for (name, value, accepted) in [
            ("DISPATCH_INITIATOR", initiator, traits.accepted_initiator),
            ("PGM_RSRC1", rsrc1, traits.accepted_rsrc[0]),
            ("PGM_RSRC2", rsrc2, traits.accepted_rsrc[1]),
            ("PGM_RSRC3", registers.pgm_rsrc3, traits.accepted_rsrc[2]),
            ("TMPRING_SIZE", registers.tmpring_size, 0x07ff_ffff),
        ] {
            if value & !accepted != 0 {
                return Err(format!(
                    "COMPUTE_{name} has reserved or unmodelled bits {:#x}",
                    value & !accepted
                ));
            }
        }
        if !bit(initiator, 0) {
            return Err("COMPUTE_DISPATCH_INITIATOR.COMPUTE_SHADER_EN is clear".into());
        }
        let within = |what: &str, value: u64, limit: u64| match value <= limit {
            true => Ok(value as u32),
            false => Err(format!("{what} is {value}, over the limit of {limit}")),
        };

        let wave64 = !bit(initiator, 15);
        let axes = [
            Axis::new(registers, 0)?,
            Axis::new(registers, 1)?,
            Axis::new(registers, 2)?,
        ];
        let group_size = axes.iter().map(|axis| u64::from(axis.size)).product();
        let group_size = within(
            "the work-group size in COMPUTE_NUM_THREAD",
            group_size,
            MAX_GROUP_SIZE,
        )?;
        let waves_per_group = group_size.div_ceil(if wave64 { 64 } else { 32 });
        let vgprs = (bits(rsrc1, 5, 0) + 1) * traits.vgpr_granule[usize::from(wave64)];
        let lds_bytes = bits(rsrc2, 23, 15) * traits.lds_granule;
        let user_sgprs = within("COMPUTE_PGM_RSRC2.USER_SGPR", bits(rsrc2, 5, 1).into(), 16)?;
        within(
            "COMPUTE_PGM_RSRC2.TIDIG_COMP_CNT",
            bits(rsrc2, 12, 11).into(),
            2,
        )?;

        let mut sgprs = Sgprs([POISON; 257]);
        for (sgpr, data) in sgprs
            .0
            .iter_mut()
            .zip(registers.user_data)
            .take(user_sgprs as usize)
        {
            *sgpr = data.unwrap_or(POISON);
        }
        for (register, value) in [
            (sreg::SCC, 1),
            (sreg::SHARED_BASE, apertures.shared),
            (sreg::SHARED_LIMIT, apertures.shared | 0xffff_ffff),
            (sreg::PRIVATE_BASE, apertures.private),
            (sreg::PRIVATE_LIMIT, apertures.private | 0xffff_ffff),
        ] {
            sgprs.write(register, value, true);
        }

        let flag = |at, mode_bit| if bit(rsrc1, at) { mode_bit } else { 0 };
        Ok(Self {
            target: Target {
                isa: chip.isa,
                wave64,
            },
            vgprs: within("the VGPR count in COMPUTE_PGM_RSRC1", vgprs.into(), 256)? as usize,
            lds_bytes: within(
                "the LDS size in COMPUTE_PGM_RSRC2",
                lds_bytes.into(),
                traits.lds_limit.into(),
            )?,
            waves_per_group,
            groups: axes
                .iter()
                .fold(1u64, |count, axis| count.saturating_mul(axis.groups.into())),
            scratch: bit(rsrc2, 0)
                .then(|| Scratch::new(chip, registers, waves_per_group))
                .transpose()?,
            entry: shifted_address(registers.pgm_hi, registers.pgm_lo),
            mode: Mode(
                bits(rsrc1, 19, 12)
                    | flag(21, Mode::DX10_CLAMP)
                    | flag(23, Mode::IEEE)
                    | flag(26, Mode::FP16_OVFL),
            ),
            axes,
            rsrc2,
            sgprs,
        })
    }

    /// Groups start in the order X, Y, Z.
    pub fn shape(&self, mut index: u64) -> GroupShape {
        let mut shape = GroupShape::default();
        for (at, axis) in self.axes.iter().enumerate() {
            let step = (index % u64::from(axis.groups)) as u32;
            index /= u64::from(axis.groups);
            shape.id[at] = axis.first + step;
            shape.size[at] = if step + 1 == axis.groups {
                axis.last_size
            } else {
                axis.size
            };
        }
        shape
    }

    /// Starts wave `index` of a group. A partial group may have no work for it.
    pub fn start(&self, wave: &mut Wave, shape: &GroupShape, index: u32) {
        let (items, lanes) = (shape.size.iter().product::<u32>(), wave.lanes() as u32);
        let active = items.saturating_sub(index * lanes).min(lanes);
        if active == 0 {
            wave.status = Status::Ended;
            return;
        }
        (wave.status, wave.pc, wave.sgprs) = (Status::Running, self.entry, self.sgprs);
        wave.set_mode(self.mode);
        wave.sgprs
            .write(sreg::EXEC, u64::MAX >> (64 - active), true);

        // The wave's index is at bit 20 since gfx10.3 (Mesa, load_subgroup_id), and was at bit 6.
        let info = u32::from(index == 0) << 31 | index << 20 | index << 6 | items.div_ceil(lanes);
        let [x, y, z] = shape.id;
        let enabled = (7..)
            .zip([x, y, z, info])
            .filter(|&(at, _)| bit(self.rsrc2, at));
        for (sgpr, (_, value)) in wave.sgprs.0[bits(self.rsrc2, 5, 1) as usize..]
            .iter_mut()
            .zip(enabled)
        {
            *sgpr = value;
        }

        // The ids share v0, ten bits each. Those that are not asked for are zero.
        let wanted = (1 << (10 * (bits(self.rsrc2, 12, 11) + 1))) - 1;
        let [mut x, mut y, mut z] = shape.work_item(index * lanes).local;
        wave.vgprs.fill(Row([POISON; LANES]));
        let mut lane = 0;
        while lane < active as usize {
            // A run of lanes that differ only in X.
            let run = ((shape.size[0] - x) as usize).min(LANES - lane % LANES);
            let ids = &mut wave.vgpr_mut(lane / LANES, 0u8).0[lane % LANES..][..run];
            (x..)
                .zip(ids)
                .for_each(|(x, id)| *id = (x | y << 10 | z << 20) & wanted);
            (lane, x) = (lane + run, x + run as u32);
            if x == shape.size[0] {
                (x, y) = (0, y + 1);
                if y == shape.size[1] {
                    (y, z) = (0, z + 1);
                }
            }
        }
    }
}

/// An address that two registers hold in units of 256 bytes. Bits past the 48th are ignored:
/// Mesa leaves them set (si_compute.c, si_switch_compute_shader).
fn shifted_address(high: u32, low: u32) -> u64 {
    sign_extend(u64::from(high) << 40 | u64::from(low) << 8)
}

impl Scratch {
    /// WAVES is per shader engine (ac_shader_util.c, ac_get_scratch_tmpring_size).
    fn new(chip: Chip, registers: &Registers, waves_per_group: u32) -> Result<Self, String> {
        let waves = bits(registers.tmpring_size, 11, 0);
        let wave_bytes = bits(registers.tmpring_size, 26, 12) * chip.isa.traits().scratch_granule;
        // Without a size, waves take no slot; an access is then beyond it.
        let groups = match wave_bytes {
            0 => u32::MAX,
            _ => (waves / waves_per_group).saturating_mul(chip.shader_engines),
        };
        if groups == 0 {
            return Err(format!(
                "COMPUTE_TMPRING_SIZE.WAVES is {waves}: a work-group of {waves_per_group} waves can never start"
            ));
        }

        let base = shifted_address(
            registers.dispatch_scratch_base_hi,
            registers.dispatch_scratch_base_lo,
        );
        Ok(Self {
            base,
            slots: waves.saturating_mul(chip.shader_engines),
            wave_bytes,
            groups,
        })
    }

    /// Slots are handed out from the last, so that a ring that is too small faults at once.
    pub fn slot_address(&self, slot: u32) -> u64 {
        let from_start = self.slots.saturating_sub(slot + 1);
        self.base
            .wrapping_add(u64::from(from_start) * u64::from(self.wave_bytes))
    }
}
