//! The registers that a compute ring may set, and those that a dispatch needs.
//!
//! Offsets and masks are those of the kernel's gc_*_offset.h and gc_*_sh_mask.h.

use std::collections::BTreeMap;

use rescl_sim_config::Model;
use rescl_sim_shader::Isa::{self, *};
use rescl_sim_shader::Registers;

use super::fields::{SET_UCONFIG_REG_END, only};

/// When a dispatch needs a register: when every Mesa driver of the chip has set it
/// (si_emit_initial_compute_regs, RADV's si_emit_compute, ac_init_compute_preamble_state). The
/// kernel sets the CU masks once, in the MQD, but any process on the ring may change them.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Always,
    /// Always, unless the queue has an MQD of its own.
    Preamble,
    Never,
    /// Never, and it takes only 0: profiling and the resumption of dispatches are not modelled.
    Off,
    Scratch,
    Offset,
    Tunnel,
    /// If the chip has this shader engine.
    Engine(u32),
    UserSgpr(usize),
}

pub struct Register {
    pub name: &'static str,
    /// In bytes, as Mesa writes it.
    pub address: u32,
    pub mask: u32,
    pub need: Need,
    pub chips: &'static [Isa],
}

const GFX9: &[Isa] = &[Gfx900, Gfx90a, Gfx942, Gfx950];
const CDNA: &[Isa] = &[Gfx90a, Gfx942, Gfx950];
const GFX10: &[Isa] = &[Gfx1010, Gfx1030];
const GFX11: &[Isa] = &[Gfx1100, Gfx1151];
const GFX12: &[Isa] = &[Gfx1201];
const UNTIL_GFX10: &[Isa] = &[Gfx900, Gfx90a, Gfx942, Gfx950, Gfx1010, Gfx1030];
const SINCE_GFX10: &[Isa] = &[Gfx1010, Gfx1030, Gfx1100, Gfx1151, Gfx1201];
const SINCE_GFX11: &[Isa] = &[Gfx1100, Gfx1151, Gfx1201];
const GRAPHICS: &[Isa] = &[Gfx900, Gfx1010, Gfx1030, Gfx1100, Gfx1151, Gfx1201];
const FLAT_SCRATCH: &[Isa] = &[Gfx942, Gfx950, Gfx1100, Gfx1151, Gfx1201];
const BUFFER_SCRATCH: &[Isa] = &[Gfx900, Gfx90a, Gfx1010, Gfx1030];
const UNTIL_GFX11: &[Isa] = &[
    Gfx900, Gfx90a, Gfx942, Gfx950, Gfx1010, Gfx1030, Gfx1100, Gfx1151,
];
const ALL: &[Isa] = &[
    Gfx900, Gfx90a, Gfx942, Gfx950, Gfx1010, Gfx1030, Gfx1100, Gfx1151, Gfx1201,
];

macro_rules! registers {
    ($($name:ident = $address:literal, $mask:expr, $need:expr, $chips:expr;)*) => {
        pub static REGISTERS: &[Register] = {
            use Need::*;
            &[$(Register {
                name: stringify!($name),
                address: $address,
                mask: $mask,
                need: $need,
                chips: $chips,
            }),*]
        };
    };
}

registers! {
    COMPUTE_START_X = 0xb810, !0, Offset, ALL;
    COMPUTE_START_Y = 0xb814, !0, Offset, ALL;
    COMPUTE_START_Z = 0xb818, !0, Offset, ALL;
    COMPUTE_NUM_THREAD_X = 0xb81c, !0, Always, ALL;
    COMPUTE_NUM_THREAD_Y = 0xb820, !0, Always, ALL;
    COMPUTE_NUM_THREAD_Z = 0xb824, !0, Always, ALL;
    COMPUTE_PIPELINESTAT_ENABLE = 0xb828, 1, Never, ALL;
    COMPUTE_PERFCOUNT_ENABLE = 0xb82c, 1, Off, ALL;
    COMPUTE_PGM_LO = 0xb830, !0, Always, ALL;
    COMPUTE_PGM_HI = 0xb834, 0xff, Always, ALL;
    COMPUTE_DISPATCH_PKT_ADDR_LO = 0xb838, !0, Never, UNTIL_GFX11;
    COMPUTE_DISPATCH_PKT_ADDR_LO = 0xb838, !0, Preamble, GFX12;
    COMPUTE_DISPATCH_PKT_ADDR_HI = 0xb83c, 0xff, Never, UNTIL_GFX11;
    COMPUTE_DISPATCH_PKT_ADDR_HI = 0xb83c, 0xff, Preamble, GFX12;
    COMPUTE_DISPATCH_SCRATCH_BASE_LO = 0xb840, !0, Never, BUFFER_SCRATCH;
    COMPUTE_DISPATCH_SCRATCH_BASE_LO = 0xb840, !0, Scratch, FLAT_SCRATCH;
    COMPUTE_DISPATCH_SCRATCH_BASE_HI = 0xb844, 0xff, Never, BUFFER_SCRATCH;
    COMPUTE_DISPATCH_SCRATCH_BASE_HI = 0xb844, 0xff, Scratch, FLAT_SCRATCH;
    COMPUTE_PGM_RSRC1 = 0xb848, 0x07ff_ffff, Always, &[Gfx900, Gfx942, Gfx950];
    COMPUTE_PGM_RSRC1 = 0xb848, 0x05bf_ffff, Always, &[Gfx90a];
    COMPUTE_PGM_RSRC1 = 0xb848, 0xe5bf_ffff, Always, &[Gfx1010, Gfx1030, Gfx1100, Gfx1151];
    COMPUTE_PGM_RSRC1 = 0xb848, 0xe7ff_ffff, Always, GFX12;
    COMPUTE_PGM_RSRC2 = 0xb84c, !0, Always, &[Gfx900, Gfx90a, Gfx942, Gfx950, Gfx1201];
    COMPUTE_PGM_RSRC2 = 0xb84c, 0x7fff_ffff, Always, &[Gfx1010, Gfx1030, Gfx1100, Gfx1151];
    COMPUTE_PGM_RSRC3 = 0xb8b4, 0x0001_003f, Always, &[Gfx90a];
    COMPUTE_PGM_RSRC3 = 0xb8b4, 0x0001_0c3f, Always, &[Gfx942, Gfx950];
    COMPUTE_PGM_RSRC3 = 0xb8a0, 0x0000_000f, Preamble, GFX10;
    COMPUTE_PGM_RSRC3 = 0xb8a0, 0x8000_0fff, Preamble, GFX11;
    COMPUTE_PGM_RSRC3 = 0xb8a0, 0x8000_2fff, Preamble, GFX12;
    COMPUTE_RESOURCE_LIMITS = 0xb854, 0x7fff_f3ff, Always, GFX9;
    COMPUTE_RESOURCE_LIMITS = 0xb854, 0x07ff_f3ff, Always, SINCE_GFX10;
    COMPUTE_TMPRING_SIZE = 0xb860, 0x01ff_ffff, Scratch, UNTIL_GFX10;
    COMPUTE_TMPRING_SIZE = 0xb860, 0x07ff_ffff, Scratch, GFX11;
    COMPUTE_TMPRING_SIZE = 0xb860, 0x3fff_ffff, Scratch, GFX12;
    COMPUTE_STATIC_THREAD_MGMT_SE0 = 0xb858, !0, Engine(0), ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE1 = 0xb85c, !0, Engine(1), ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE2 = 0xb864, !0, Engine(2), ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE3 = 0xb868, !0, Engine(3), ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE4 = 0xb894, !0, Engine(4), &[Gfx90a];
    COMPUTE_STATIC_THREAD_MGMT_SE5 = 0xb898, !0, Engine(5), &[Gfx90a];
    COMPUTE_STATIC_THREAD_MGMT_SE6 = 0xb89c, !0, Engine(6), &[Gfx90a];
    COMPUTE_STATIC_THREAD_MGMT_SE7 = 0xb8a0, !0, Engine(7), &[Gfx90a];
    COMPUTE_STATIC_THREAD_MGMT_SE4 = 0xb8ac, !0, Engine(4), SINCE_GFX11;
    COMPUTE_STATIC_THREAD_MGMT_SE5 = 0xb8b0, !0, Engine(5), SINCE_GFX11;
    COMPUTE_STATIC_THREAD_MGMT_SE6 = 0xb8b4, !0, Engine(6), SINCE_GFX11;
    COMPUTE_STATIC_THREAD_MGMT_SE7 = 0xb8b8, !0, Engine(7), SINCE_GFX11;
    COMPUTE_STATIC_THREAD_MGMT_SE8 = 0xb88c, !0, Engine(8), GFX12;
    COMPUTE_RESTART_X = 0xb86c, !0, Off, ALL;
    COMPUTE_RESTART_Y = 0xb870, !0, Off, ALL;
    COMPUTE_RESTART_Z = 0xb874, !0, Off, ALL;
    COMPUTE_THREAD_TRACE_ENABLE = 0xb878, 1, Off, ALL;
    COMPUTE_USER_ACCUM_0 = 0xb890, 0x7f, Preamble, SINCE_GFX10;
    COMPUTE_USER_ACCUM_1 = 0xb894, 0x7f, Preamble, SINCE_GFX10;
    COMPUTE_USER_ACCUM_2 = 0xb898, 0x7f, Preamble, SINCE_GFX10;
    COMPUTE_USER_ACCUM_3 = 0xb89c, 0x7f, Preamble, SINCE_GFX10;
    COMPUTE_TG_CHUNK_SIZE = 0xb89c, 0xffff, Preamble, &[Gfx942, Gfx950];
    COMPUTE_SHADER_CHKSUM = 0xb8b0, !0, Never, CDNA;
    COMPUTE_SHADER_CHKSUM = 0xb8a8, !0, Never, SINCE_GFX10;
    COMPUTE_DISPATCH_INTERLEAVE = 0xb8bc, 0x3ff, Preamble, GFX11;
    COMPUTE_DISPATCH_INTERLEAVE = 0xb8bc, 0x0f0f_03ff, Preamble, GFX12;
    COMPUTE_USER_DATA_0 = 0xb900, !0, UserSgpr(0), ALL;
    COMPUTE_USER_DATA_1 = 0xb904, !0, UserSgpr(1), ALL;
    COMPUTE_USER_DATA_2 = 0xb908, !0, UserSgpr(2), ALL;
    COMPUTE_USER_DATA_3 = 0xb90c, !0, UserSgpr(3), ALL;
    COMPUTE_USER_DATA_4 = 0xb910, !0, UserSgpr(4), ALL;
    COMPUTE_USER_DATA_5 = 0xb914, !0, UserSgpr(5), ALL;
    COMPUTE_USER_DATA_6 = 0xb918, !0, UserSgpr(6), ALL;
    COMPUTE_USER_DATA_7 = 0xb91c, !0, UserSgpr(7), ALL;
    COMPUTE_USER_DATA_8 = 0xb920, !0, UserSgpr(8), ALL;
    COMPUTE_USER_DATA_9 = 0xb924, !0, UserSgpr(9), ALL;
    COMPUTE_USER_DATA_10 = 0xb928, !0, UserSgpr(10), ALL;
    COMPUTE_USER_DATA_11 = 0xb92c, !0, UserSgpr(11), ALL;
    COMPUTE_USER_DATA_12 = 0xb930, !0, UserSgpr(12), ALL;
    COMPUTE_USER_DATA_13 = 0xb934, !0, UserSgpr(13), ALL;
    COMPUTE_USER_DATA_14 = 0xb938, !0, UserSgpr(14), ALL;
    COMPUTE_USER_DATA_15 = 0xb93c, !0, UserSgpr(15), ALL;
    // RADV 22.3 leaves this unset on the chips that it knows.
    COMPUTE_DISPATCH_TUNNEL = 0xb9f4, 0x7ff, Tunnel, &[Gfx1010, Gfx1030, Gfx1100];
    COMPUTE_DISPATCH_TUNNEL = 0xb9f4, 0x7ff, Preamble, &[Gfx1151];
    COMPUTE_DISPATCH_TUNNEL = 0xb9f4, 0x1fff, Preamble, GFX12;
    // radeonsi 22.3 leaves this unset on the compute ring of a chip with graphics.
    CP_COHER_START_DELAY = 0x301ec, 0x3f, Never, &[Gfx900, Gfx1010, Gfx1030];
    CP_COHER_START_DELAY = 0x301ec, 0x3f, Preamble, CDNA;
    TA_CS_BC_BASE_ADDR = 0x30e00, !0, Never, GRAPHICS;
    TA_CS_BC_BASE_ADDR_HI = 0x30e04, 0xff, Never, GRAPHICS;
}

/// In COMPUTE_DISPATCH_INITIATOR.
pub const FORCE_START_AT_000: u32 = 1 << 2;
pub const TUNNEL_ENABLE: u32 = 1 << 13;
/// In COMPUTE_PGM_RSRC1.
pub const VGPRS: u32 = 0x3f;
/// In COMPUTE_PGM_RSRC2.
pub const SCRATCH_EN: u32 = 1;
pub const USER_SGPR: u32 = 0x1f << 1;

/// Where a chip's [`RegisterFile`] has each register.
pub struct Layout {
    registers: Vec<&'static Register>,
    /// By dword offset.
    places: Vec<Option<u8>>,
}

impl Layout {
    pub fn of(isa: Isa) -> Self {
        let registers: Vec<_> = REGISTERS
            .iter()
            .filter(|r| r.chips.contains(&isa))
            .collect();
        let mut places = vec![None; SET_UCONFIG_REG_END as usize];
        for (place, register) in (0..).zip(&registers) {
            places[register.address as usize / 4] = Some(place);
        }
        Self { registers, places }
    }
}

/// A chip's registers, and what a submission has written to them.
#[derive(Clone)]
pub struct RegisterFile<'a> {
    layout: &'a Layout,
    model: &'static Model,
    values: Vec<(&'static Register, Option<u32>)>,
    /// A user queue starts from an MQD of its own, which enables every CU and leaves the rest 0
    /// (KFD's init_mqd). Its clients set only the registers of the dispatch itself.
    own_mqd: bool,
}

impl<'a> RegisterFile<'a> {
    pub fn new(model: &'static Model, layout: &'a Layout, own_mqd: bool) -> Self {
        let values = layout
            .registers
            .iter()
            .map(|register| (*register, None))
            .collect();
        Self {
            layout,
            model,
            values,
            own_mqd,
        }
    }

    /// `offset` is in dwords. The value is checked, and kept if `keep` says so of the name.
    pub fn write(
        &mut self,
        offset: u32,
        value: u32,
        keep: impl FnOnce(&'static str) -> bool,
    ) -> Result<(), String> {
        let place = self.layout.places.get(offset as usize).copied().flatten();
        let Some((register, slot)) = place.map(|place| &mut self.values[usize::from(place)]) else {
            let model = self.model.name;
            return Err(format!("unknown register {:#x} on {model}", offset * 4));
        };
        let allowed = match register.name {
            _ if register.need == Need::Off => 0,
            // Mesa leaves the sign extension in this one (si_switch_compute_shader).
            "COMPUTE_DISPATCH_SCRATCH_BASE_HI" => 0xff_ffff,
            _ => register.mask,
        };
        only(register.name, value, allowed)?;
        if keep(register.name) {
            *slot = Some(value & register.mask);
        }
        Ok(())
    }

    pub fn write_named(&mut self, name: &str, value: u32) -> Result<(), String> {
        match self.layout.registers.iter().find(|r| r.name == name) {
            Some(register) => self.write(register.address / 4, value, |_| true),
            None => Err(format!("{} has no {name}", self.model.name)),
        }
    }

    /// Those that were written.
    pub fn by_name(&self) -> BTreeMap<&'static str, u32> {
        let named = |(register, value): &(&Register, Option<u32>)| Some((register.name, (*value)?));
        self.values.iter().filter_map(named).collect()
    }

    /// 0 for a register that the chip lacks or that was not written.
    fn get(&self, name: &str) -> u32 {
        let found = self.values.iter().find(|(r, _)| r.name == name);
        found.and_then(|(_, value)| *value).unwrap_or(0)
    }

    fn unset(&self, wanted: impl Fn(Need) -> bool) -> Option<String> {
        let unset = (self.values.iter()).filter(|(r, value)| value.is_none() && wanted(r.need));
        let names: Vec<_> = unset.map(|(register, _)| register.name).collect();
        (!names.is_empty()).then(|| format!("not set in this submission: {}", names.join(", ")))
    }

    /// Names the user SGPRs that a wave gets but that were not written. That is no error yet:
    /// Clover skips those that a kernel does not read, and gfx11 pads their count.
    pub fn unset_user_data(&self) -> Option<String> {
        let count = (self.get("COMPUTE_PGM_RSRC2") & USER_SGPR) as usize >> 1;
        self.unset(|need| matches!(need, Need::UserSgpr(index) if index < count))
    }

    /// As if a chip with AGPRs had the ACCUM_OFFSET of a shader that uses none, unless it has another
    /// than 0. The field counts in fours, and these chips' VGPRS in eights, both from 1.
    pub fn without_agprs(&self) -> Self {
        let offset = (2 * (self.get("COMPUTE_PGM_RSRC1") & VGPRS) + 1).min(63);
        let mut file = self.clone();
        for (register, value) in &mut file.values {
            let has_agprs = CDNA.contains(&register.chips[0]);
            if register.name == "COMPUTE_PGM_RSRC3" && has_agprs && value.unwrap_or(0) == 0 {
                *value = Some(offset);
            }
        }
        file
    }

    pub fn for_dispatch(&self, dim: [u32; 3], initiator: u32) -> Result<Registers, String> {
        let pgm_rsrc2 = self.get("COMPUTE_PGM_RSRC2");
        let from_zero = initiator & FORCE_START_AT_000 != 0;
        let missing = self.unset(|need| match need {
            Need::Always => true,
            Need::Preamble => !self.own_mqd,
            Need::Never | Need::Off | Need::UserSgpr(_) => false,
            Need::Scratch => pgm_rsrc2 & SCRATCH_EN != 0,
            Need::Offset => !from_zero,
            Need::Tunnel => initiator & TUNNEL_ENABLE != 0,
            Need::Engine(engine) => !self.own_mqd && engine < self.model.shader_engines,
        });
        if let Some(text) = missing {
            return Err(text);
        }
        let (mut user_data, mut any_cu) = ([None; 16], false);
        for (register, value) in &self.values {
            match (register.need, *value) {
                (Need::UserSgpr(index), value) => user_data[index] = value,
                (Need::Engine(engine), Some(mask)) => any_cu |= self.enables_a_cu(engine, mask),
                (Need::Engine(engine), None) => {
                    any_cu |= self.own_mqd && self.enables_a_cu(engine, !0)
                }
                _ => {}
            }
        }
        if !any_cu {
            return Err("COMPUTE_STATIC_THREAD_MGMT_SE* enable no compute unit".into());
        }
        let start = ["COMPUTE_START_X", "COMPUTE_START_Y", "COMPUTE_START_Z"];
        let threads = [
            "COMPUTE_NUM_THREAD_X",
            "COMPUTE_NUM_THREAD_Y",
            "COMPUTE_NUM_THREAD_Z",
        ];
        Ok(Registers {
            dispatch_initiator: initiator,
            dim,
            start: start.map(|name| if from_zero { 0 } else { self.get(name) }),
            num_thread: threads.map(|name| self.get(name)),
            pgm_lo: self.get("COMPUTE_PGM_LO"),
            pgm_hi: self.get("COMPUTE_PGM_HI"),
            pgm_rsrc1: self.get("COMPUTE_PGM_RSRC1"),
            pgm_rsrc2,
            pgm_rsrc3: self.get("COMPUTE_PGM_RSRC3"),
            user_data,
            tmpring_size: self.get("COMPUTE_TMPRING_SIZE"),
            dispatch_scratch_base_lo: self.get("COMPUTE_DISPATCH_SCRATCH_BASE_LO"),
            dispatch_scratch_base_hi: self.get("COMPUTE_DISPATCH_SCRATCH_BASE_HI"),
        })
    }

    /// Each half of a mask is one shader array.
    fn enables_a_cu(&self, engine: u32, mask: u32) -> bool {
        let in_array = |array| mask >> (16 * array) & self.model.cu_mask(engine, array) != 0;
        engine < self.model.shader_engines && (0..self.model.arrays_per_engine).any(in_array)
    }
}
