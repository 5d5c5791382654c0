//! Where accesses go. Cached memory is charged once for each line between two invalidations, and
//! uncached memory every time.

use std::collections::HashMap;
use std::ops::Range;

use super::time::Ends;
use super::usage::{BLOCK, Class, LINE, PATH_NAMES, Path, Touches, Usage, blocks};
use super::weights::{BUS_ROUND_TRIP, L2_LATENCY, VRAM_LATENCY};
use crate::hazards::{CacheActions, Span};
use rescl_sim_shader::Cache;

/// Addresses that are alike. An APU's memory is all like VRAM.
#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    pub across_bus: bool,
    pub cached: bool,
}

/// Tells the region of an address, if it is mapped.
pub type Regions<'a> = &'a dyn Fn(u64) -> Option<Region>;

/// What serves an access.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    L2,
    Vram,
    VramUncached,
    Bus,
    BusUncached,
}

pub const SOURCES: [Source; 5] = [
    Source::L2,
    Source::Vram,
    Source::VramUncached,
    Source::Bus,
    Source::BusUncached,
];

impl Source {
    /// For an access that L2 does not answer.
    pub fn behind(region: &Region, past_l2: bool) -> Self {
        match (region.across_bus, region.cached && !past_l2) {
            (false, true) => Self::Vram,
            (false, false) => Self::VramUncached,
            (true, true) => Self::Bus,
            (true, false) => Self::BusUncached,
        }
    }

    pub fn name(self) -> &'static str {
        ["l2", "vram", "vram_uncached", "bus", "bus_uncached"][self as usize]
    }

    pub fn is_across_bus(self) -> bool {
        matches!(self, Self::Bus | Self::BusUncached)
    }

    pub fn latency(self) -> Ends {
        match self {
            Self::L2 => L2_LATENCY,
            Self::Vram | Self::VramUncached => VRAM_LATENCY,
            Self::Bus | Self::BusUncached => L2_LATENCY + BUS_ROUND_TRIP,
        }
    }
}

/// Lines that are moved, by source.
pub type Lines = [u64; SOURCES.len()];

/// What one dispatch moves, by path.
#[derive(Default)]
pub struct Traffic {
    pub read: [Lines; PATH_NAMES.len()],
    pub written: [Lines; PATH_NAMES.len()],
}

#[derive(Default)]
struct LineSet {
    blocks: HashMap<u64, u64>,
    count: u64,
}

impl LineSet {
    /// Gives those of `lines` that are new.
    fn insert(&mut self, block: u64, lines: u64) -> u64 {
        let held = self.blocks.entry(block).or_default();
        let new = lines & !*held;
        *held |= lines;
        self.count += u64::from(new.count_ones());
        new
    }
}

/// What the caches hold of one queue's work. The vector caches count as a part of L2.
#[derive(Default)]
pub struct Caches {
    /// The instruction cache and the scalar cache, which keep uncached memory too.
    near: [LineSet; 2],
    valid: LineSet,
    dirty: LineSet,
}

impl Caches {
    pub fn apply(&mut self, actions: CacheActions) {
        let [instruction, scalar] = &mut self.near;
        let invalidates = |cache: Cache| actions.invalidate[cache as usize];
        for (set, emptied) in [
            (instruction, invalidates(Cache::Instruction)),
            (scalar, invalidates(Cache::Scalar)),
            (&mut self.valid, invalidates(Cache::L2)),
            (&mut self.dirty, actions.write_back),
        ] {
            if emptied {
                *set = LineSet::default();
            }
        }
    }

    /// For an access of the command processor. Its first line decides.
    pub fn source_of(&mut self, span: &Span, regions: Regions<'_>) -> Source {
        let Some(region) = regions(span.range.start) else {
            return Source::L2;
        };
        let mut first = blocks(span.range.start, 1);
        let hit = region.cached
            && span.through_l2
            && first.all(|(block, line)| self.valid.insert(block, line) == 0);
        match hit {
            true => Source::L2,
            false => Source::behind(&region, !span.through_l2),
        }
    }

    /// `near_caches` is how many instruction caches, and scalar caches, the dispatch spreads over.
    pub fn run(&mut self, usage: &Usage, near_caches: u64, regions: Regions<'_>) -> Traffic {
        let mut all: Vec<_> = usage.touches.iter().collect();
        all.sort_unstable_by_key(|(class, _)| **class);
        let (mut traffic, mut last) = (Traffic::default(), None::<Region>);
        for (class, touches) in all {
            let address = class.block * BLOCK;
            last = (last.filter(|it| it.range.contains(&address))).or_else(|| regions(address));
            let Some(region) = &last else { continue };
            let touches = self.past_near_caches(class, *touches, near_caches);
            let misses = match region.cached && !class.past_l2 {
                true => self.misses(class, touches.lines),
                false => touches.count,
            };
            let lines = match class.write {
                true => &mut traffic.written[class.path as usize],
                false => &mut traffic.read[class.path as usize],
            };
            lines[Source::behind(region, class.past_l2) as usize] += misses;
            lines[Source::L2 as usize] += touches.count - misses;
        }
        traffic
    }

    /// Work that overflows L2 leaves nothing there for the next.
    pub fn limit_to(&mut self, bytes: u64) {
        if self.valid.count * LINE > bytes {
            *self = Self::default();
        }
    }

    fn past_near_caches(&mut self, class: &Class, touches: Touches, caches: u64) -> Touches {
        let Some(near) = self.near.get_mut(class.path as usize) else {
            return touches;
        };
        let lines = near.insert(class.block, touches.lines);
        let once_each = u64::from(lines.count_ones()) * caches;
        let count = match class.path {
            // The shader core does not report every fetch.
            Path::Instruction => once_each,
            _ => once_each.min(touches.count),
        };
        Touches { lines, count }
    }

    fn misses(&mut self, class: &Class, lines: u64) -> u64 {
        // Which slots of scratch are used depends on the simulator's threads.
        if class.path == Path::Scratch {
            return 0;
        }
        let absent = self.valid.insert(class.block, lines);
        let missed = match class.write {
            true => self.dirty.insert(class.block, lines),
            false => absent,
        };
        missed.count_ones().into()
    }
}
