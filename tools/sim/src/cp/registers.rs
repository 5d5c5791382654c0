//! The registers that a compute ring may set, and those that a dispatch needs.
//!
//! Offsets and masks are those of gc_11_0_0_offset.h and gc_11_0_0_sh_mask.h.

use std::collections::BTreeMap;

use rescl_sim_config::Model;
use rescl_sim_shader::Registers;

use super::packet::only;

/// Registers at consecutive offsets, with the same fields.
struct Group {
    name: &'static str,
    /// Tells the registers of a group apart; one empty suffix for a single register.
    suffixes: &'static [&'static str],
    /// The first register's byte address, as Mesa writes it.
    address: u32,
    mask: u32,
}

impl Group {
    fn offset(&self, index: usize) -> u32 {
        self.address / 4 + index as u32
    }

    fn name(&self, index: usize) -> String {
        format!("{}{}", self.name, self.suffixes[index])
    }
}

const ONE: &[&str] = &[""];
const XYZ: &[&str] = &["_X", "_Y", "_Z"];
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15",
];

const fn numbers(first: usize, count: usize) -> &'static [&'static str] {
    NUMBERS.split_at(first).1.split_at(count).0
}

macro_rules! groups {
    ($($id:ident = $name:literal, $suffixes:expr, $address:literal, $mask:expr;)*) => {
        $(const $id: &Group =
            &Group { name: $name, suffixes: $suffixes, address: $address, mask: $mask };)*
        const GROUPS: &[&Group] = &[$($id),*];
    };
}

groups! {
    START = "COMPUTE_START", XYZ, 0xb810, !0;
    NUM_THREAD = "COMPUTE_NUM_THREAD", XYZ, 0xb81c, !0;
    PIPELINESTAT = "COMPUTE_PIPELINESTAT_ENABLE", ONE, 0xb828, 1;
    PGM_LO = "COMPUTE_PGM_LO", ONE, 0xb830, !0;
    PGM_HI = "COMPUTE_PGM_HI", ONE, 0xb834, 0xff;
    SCRATCH_LO = "COMPUTE_DISPATCH_SCRATCH_BASE_LO", ONE, 0xb840, !0;
    // Mesa leaves the sign extension in this one (si_switch_compute_shader).
    SCRATCH_HI = "COMPUTE_DISPATCH_SCRATCH_BASE_HI", ONE, 0xb844, 0xff_ffff;
    RSRC1 = "COMPUTE_PGM_RSRC1", ONE, 0xb848, 0xe5bf_ffff;
    RSRC2 = "COMPUTE_PGM_RSRC2", ONE, 0xb84c, 0x7fff_ffff;
    LIMITS = "COMPUTE_RESOURCE_LIMITS", ONE, 0xb854, 0x07ff_f3ff;
    CU_MASK_0 = "COMPUTE_STATIC_THREAD_MGMT_SE", numbers(0, 2), 0xb858, !0;
    TMPRING = "COMPUTE_TMPRING_SIZE", ONE, 0xb860, 0x07ff_ffff;
    CU_MASK_2 = "COMPUTE_STATIC_THREAD_MGMT_SE", numbers(2, 2), 0xb864, !0;
    USER_ACCUM = "COMPUTE_USER_ACCUM_", numbers(0, 4), 0xb890, 0x7f;
    RSRC3 = "COMPUTE_PGM_RSRC3", ONE, 0xb8a0, 0x8000_0fff;
    CHECKSUM = "COMPUTE_SHADER_CHKSUM", ONE, 0xb8a8, !0;
    CU_MASK_4 = "COMPUTE_STATIC_THREAD_MGMT_SE", numbers(4, 4), 0xb8ac, !0;
    INTERLEAVE = "COMPUTE_DISPATCH_INTERLEAVE", ONE, 0xb8bc, 0x3ff;
    USER_DATA = "COMPUTE_USER_DATA_", NUMBERS, 0xb900, !0;
    TUNNEL = "COMPUTE_DISPATCH_TUNNEL", ONE, 0xb9f4, 0x7ff;
    BORDER_COLOR_LO = "TA_CS_BC_BASE_ADDR", ONE, 0x30e00, !0;
    BORDER_COLOR_HI = "TA_CS_BC_BASE_ADDR_HI", ONE, 0x30e04, 0xff;
    // Profiling and the resumption of dispatches are not modelled, so these take only 0.
    PERFCOUNT = "COMPUTE_PERFCOUNT_ENABLE", ONE, 0xb82c, 0;
    RESTART = "COMPUTE_RESTART", XYZ, 0xb86c, 0;
    THREAD_TRACE = "COMPUTE_THREAD_TRACE_ENABLE", ONE, 0xb878, 0;
}

/// In COMPUTE_DISPATCH_INITIATOR.
const FORCE_START_AT_000: u32 = 1 << 2;
/// In COMPUTE_PGM_RSRC2.
const SCRATCH_EN: u32 = 1;

/// The registers written so far, by dword offset.
#[derive(Default)]
pub struct RegisterFile(BTreeMap<u32, u32>);

impl RegisterFile {
    pub fn write(&mut self, offset: u32, value: u32) -> Result<(), String> {
        let locate = |group: &&'static Group| {
            let index = offset.checked_sub(group.offset(0))? as usize;
            (index < group.suffixes.len()).then_some((*group, index))
        };
        let Some((group, index)) = GROUPS.iter().find_map(locate) else {
            return Err(format!("unknown register {:#x}", offset * 4));
        };
        only("", value, group.mask).map_err(|text| group.name(index) + &text)?;
        self.0.insert(offset, value);
        Ok(())
    }

    /// The state for a dispatch. What both of Mesa's drivers set before one must have been set
    /// (si_emit_initial_compute_regs, RADV's si_emit_compute).
    pub fn for_dispatch(
        &self,
        model: &Model,
        dim: [u32; 3],
        initiator: u32,
    ) -> Result<Registers, String> {
        let get = |group: &Group, index| self.0.get(&group.offset(index)).copied();
        let mut missing = Vec::new();
        let mut need = |group: &Group, index| {
            get(group, index).unwrap_or_else(|| {
                missing.push(group.name(index));
                0
            })
        };
        let mut registers = Registers {
            dispatch_initiator: initiator,
            dim,
            num_thread: std::array::from_fn(|axis| need(NUM_THREAD, axis)),
            pgm_lo: need(PGM_LO, 0),
            pgm_hi: need(PGM_HI, 0),
            pgm_rsrc1: need(RSRC1, 0),
            pgm_rsrc2: need(RSRC2, 0),
            pgm_rsrc3: need(RSRC3, 0),
            user_data: std::array::from_fn(|index| get(USER_DATA, index)),
            ..Registers::default()
        };
        if initiator & FORCE_START_AT_000 == 0 {
            registers.start = std::array::from_fn(|axis| need(START, axis));
        }
        if registers.pgm_rsrc2 & SCRATCH_EN != 0 {
            registers.tmpring_size = need(TMPRING, 0);
            registers.dispatch_scratch_base_lo = need(SCRATCH_LO, 0);
            registers.dispatch_scratch_base_hi = need(SCRATCH_HI, 0) & 0xff;
        }
        let members = |group: &'static Group| (0..group.suffixes.len()).map(move |i| (group, i));
        for (group, index) in [LIMITS, USER_ACCUM, INTERLEAVE]
            .into_iter()
            .flat_map(members)
        {
            need(group, index);
        }
        let enabled_cus = ([CU_MASK_0, CU_MASK_2, CU_MASK_4].into_iter())
            .flat_map(members)
            .take(model.shader_engines as usize)
            .fold(0, |all, (group, index)| all | need(group, index));
        if !missing.is_empty() {
            let names = missing.join(", ");
            return Err(format!("not set in this submission: {names}"));
        }
        // Each half of a mask is one shader array.
        if (enabled_cus | enabled_cus >> 16) & ((1 << model.cus_per_array) - 1) == 0 {
            return Err("COMPUTE_STATIC_THREAD_MGMT_SE* enable no compute unit".into());
        }
        Ok(registers)
    }
}
