//! The control commands `drop`, `hazards` and `waive`. With them a test takes one packet, register or
//! cache bit out of every stream, to see whether anything notices, or turns checks off.

use std::num::NonZeroU32;
use std::ops::Range;

use super::generation::GENERATIONS;
use super::packet::EVENTS;
use super::registers::REGISTERS;

pub const MEM_SYNC: &str = "IB_FLAG_EMIT_MEM_SYNC";
pub const WAIT: &str = "WAIT_REG_MEM";
pub const AQL_BARRIER: &str = "AQL.BARRIER";
pub const AQL_ACQUIRE: [&str; 2] = ["AQL.ACQUIRE_AGENT", "AQL.ACQUIRE_SYSTEM"];
pub const AQL_RELEASE: [&str; 2] = ["AQL.RELEASE_AGENT", "AQL.RELEASE_SYSTEM"];

/// A job has the switches as they were when it was submitted.
#[derive(Clone, Default)]
pub struct Switches {
    pub no_hazards: bool,
    /// An AQL queue gets no credit for what its runtime might do out of sight.
    pub is_strict: bool,
    /// `RESCL_SIM_NO_EXEC`: dispatches do nothing, and hazards are not checked.
    pub no_exec: bool,
    /// Whether the journal gets what each dispatch read with scalar loads.
    pub scalar_loads: bool,
    pub waivers: Waivers,
    rules: Vec<Rule>,
}

/// Each excuses one mistake that an outside driver makes in every stream, so that the other rules
/// can still judge that driver.
#[derive(Clone, Copy, Default)]
pub struct Waivers {
    /// radeonsi never sets ACCUM_OFFSET (si_switch_compute_shader).
    pub accum_offset: bool,
    /// kfdtest leaves it 0 where it means all memory (PM4AcquireMemoryPacket).
    coher_size_hi: bool,
    /// In the same packet, it asks gfx9 to invalidate L2 with TC_ACTION_ENA alone.
    pub tc_wb_action: bool,
    /// No mistake: ROCr tiles every image that has memory of its own (ImageRuntime::CreateImageHandle),
    /// and tiling is not modelled. It reaches such an image only through image instructions, so any
    /// order of the texels will do.
    pub sw_mode: bool,
}

impl Waivers {
    /// `None` if no waiver has that name.
    pub fn grant(&mut self, name: &str) -> Option<()> {
        match name {
            "ACCUM_OFFSET" => self.accum_offset = true,
            "COHER_SIZE_HI" => self.coher_size_hi = true,
            "TC_WB_ACTION" => self.tc_wb_action = true,
            "SW_MODE" => self.sw_mode = true,
            "none" => *self = Self::default(),
            _ => return None,
        }
        Some(())
    }

    /// Whether the range of an ACQUIRE_MEM is to be taken for all memory.
    pub fn means_all_memory(self, range: &Range<u64>) -> bool {
        self.coher_size_hi && *range == (0..u64::from(u32::MAX) << 8)
    }
}

#[derive(Clone)]
struct Rule {
    name: &'static str,
    /// Counted from 1 in each submission. `None` for all.
    occurrence: Option<NonZeroU32>,
    seen: u32,
}

fn droppable() -> impl Iterator<Item = &'static str> {
    let formats = GENERATIONS.iter().map(|generation| generation.cache_format);
    let bits = formats.flat_map(|format| format.acquire.bits.iter().chain(format.release.bits));
    (REGISTERS.iter().map(|register| register.name))
        .chain(EVENTS.iter().map(|event| event.name))
        .chain(bits.map(|bit| bit.name))
        .chain([MEM_SYNC, WAIT, AQL_BARRIER])
        .chain(AQL_ACQUIRE.into_iter().chain(AQL_RELEASE))
}

impl Switches {
    pub fn checks_hazards(&self) -> bool {
        !self.no_hazards && !self.no_exec
    }

    /// `None` if nothing has that name.
    pub fn drop_named(&mut self, name: &str, occurrence: Option<NonZeroU32>) -> Option<()> {
        self.rules.push(Rule {
            name: droppable().find(|known| *known == name)?,
            occurrence,
            seen: 0,
        });
        Some(())
    }

    pub fn drop_nothing(&mut self) {
        self.rules.clear();
    }
}

/// Sees each droppable thing of one submission.
#[derive(Default)]
pub struct Sieve {
    /// How many names to keep.
    room: usize,
    rules: Vec<Rule>,
    /// In order, whether dropped or not.
    pub names: Vec<&'static str>,
}

/// Keeps a chain that never ends from taking all memory.
const MOST_NAMES: usize = 1 << 20;

impl Sieve {
    pub fn new(switches: &Switches, keep_names: bool) -> Self {
        Self {
            room: if keep_names { MOST_NAMES } else { 0 },
            rules: switches.rules.clone(),
            names: Vec::new(),
        }
    }

    /// Whether it neither drops nor notes anything.
    pub fn is_idle(&self) -> bool {
        self.room == 0 && self.rules.is_empty()
    }

    pub fn keeps(&mut self, name: &'static str) -> bool {
        if self.names.len() < self.room {
            self.names.push(name);
        }
        let mut keep = true;
        for rule in self.rules.iter_mut().filter(|rule| rule.name == name) {
            rule.seen = rule.seen.saturating_add(1);
            keep &= rule.occurrence.is_some_and(|nth| nth.get() != rule.seen);
        }
        keep
    }
}
