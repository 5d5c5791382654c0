//! Gathers the footprint of a dispatch while it runs. Watching every work-group would be slow, so only
//! a sample of them is watched.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rescl_sim_shader::{
    Access, AccessKind, Cache, CacheControl, GpuAddress, MemoryAccess, Observer, Recorder,
    Registers, Scope, Window,
};

use super::footprint::{Footprint, Route, Use};
use super::grid::Grid;
use super::host::Words;
use super::ranges::Ranges;
use super::{CACHES, Checker, Mapping, Pages, mapping_at};
use crate::lock;

/// A grid of up to this many work-groups is watched whole.
const FEW_GROUPS: u64 = 16;

/// Accesses that are alike.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    usage: Use,
    route: Route,
    /// Whether [`Words`] hears of them.
    shadowed: bool,
}

#[derive(Default)]
struct Classes(Vec<(Class, Ranges)>);

impl Classes {
    fn of(&mut self, class: Class) -> &mut Ranges {
        let index = self.0.iter().position(|(known, _)| *known == class);
        let index = index.unwrap_or_else(|| {
            self.0.push((class, Ranges::default()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }
}

pub struct Trace<'a> {
    pages: &'a dyn Pages,
    has_gl1: bool,
    pub(super) registers: &'a Registers,
    /// Those of the grid's earlier pieces.
    earlier_groups: u64,
    classes: Mutex<Classes>,
    words: Mutex<Words>,
    /// Set when a changed word proves nothing: some writes went unseen, or the shader keeps L2
    /// coherent by itself.
    inconclusive: AtomicBool,
}

impl<'a> Trace<'a> {
    pub fn new(
        pages: &'a dyn Pages,
        has_gl1: bool,
        registers: &'a Registers,
        checker: Option<&Checker<'_>>,
    ) -> Self {
        let earlier = checker.and_then(|checker| checker.earlier_pieces(&Grid::of(registers)));
        Self {
            pages,
            has_gl1,
            registers,
            earlier_groups: earlier.map_or(0, Grid::groups),
            classes: Mutex::default(),
            words: Mutex::default(),
            inconclusive: false.into(),
        }
    }

    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        for (class, ranges) in &lock(&self.classes).0 {
            footprint.add(self.pages, ranges.iter(), class.usage, class.route);
        }
        // A shader goes past L2 only at system scope, which keeps L2 right.
        footprint.bypassed = Ranges::default();
        footprint
    }

    /// A word that the dispatch used in L2 and that something else changed meanwhile.
    pub fn changed_from_outside(&self) -> Option<u64> {
        // Most often no word has changed at all.
        lock(&self.words).changed_by_host(&Ranges::default())?;
        let (mut written, classes) = (Ranges::default(), lock(&self.classes));
        let unseen = (classes.0.iter()).filter(|(c, _)| c.usage != Use::Read && !c.shadowed);
        let complete = written.extend(unseen.flat_map(|(_, ranges)| ranges.iter()));
        let conclusive = complete && !self.inconclusive.load(Ordering::Relaxed);
        lock(&self.words)
            .changed_by_host(&written)
            .filter(|_| conclusive)
    }

    fn give_up_on_host(&self) {
        self.inconclusive.store(true, Ordering::Relaxed);
    }
}

impl Observer for Trace<'_> {
    /// The ends of a large grid, where those of two dispatches most often meet, and a few between.
    /// The ends of a later piece lie between already.
    fn watches(&self, index: u64, count: u64) -> bool {
        if count.saturating_add(self.earlier_groups) <= FEW_GROUPS {
            return true;
        }
        if index == 0 {
            self.give_up_on_host();
        }
        let first_piece = self.earlier_groups == 0;
        count - index <= 2 || first_piece && (index < 2 || index.is_multiple_of(count / 4))
    }

    fn recorder(&self) -> Box<dyn Recorder + '_> {
        Box::new(Thread {
            trace: self,
            classes: Classes::default(),
            full: false,
            invalidated: Vec::new(),
            mapping: None,
            window: None,
            pending: Vec::new(),
        })
    }
}

struct Thread<'a> {
    trace: &'a Trace<'a>,
    classes: Classes,
    /// Whether a class ran out of room. Following such scattered accesses costs too much.
    full: bool,
    /// The caches that each work-group has invalidated for itself.
    invalidated: Vec<(u64, Cache)>,
    /// The last ones used.
    mapping: Option<Mapping>,
    window: Option<Window>,
    /// The words of the access in progress, and whether it is an atomic.
    pending: Vec<(u64, &'a AtomicU32, bool)>,
}

impl<'a> Thread<'a> {
    fn route(&self, access: &MemoryAccess) -> Route {
        let reads = matches!(access.kind, AccessKind::Read | AccessKind::Fetch);
        CACHES.map(|cache| {
            let on_the_way = match cache {
                Cache::L2 => access.scope <= Scope::Device,
                Cache::ShaderArray => {
                    reads && self.trace.has_gl1 && access.scope <= Scope::ShaderArray
                }
                first => reads && first == access.path && access.scope == Scope::ComputeUnit,
            };
            on_the_way && !(reads && self.invalidated.contains(&(access.group, cache)))
        })
    }

    /// The word at an aligned address, if both L2 and the host may have it.
    fn shared_word(&mut self, address: u64) -> Option<&'a AtomicU32> {
        let pages = self.trace.pages;
        mapping_at(pages, &mut self.mapping, address).filter(|m| m.cached && m.host_visible)?;
        let holds = |window: &Window| address.wrapping_sub(window.start.0) < window.len;
        let translate = || pages.translate(GpuAddress(address), Access::Read);
        self.window = self.window.filter(holds).or_else(translate);
        let window = self.window?;
        let host = (window.host.as_ptr()).wrapping_add((address - window.start.0) as usize);
        // SAFETY: the word is aligned and in a window, which outlives the dispatch's recorders.
        Some(unsafe { AtomicU32::from_ptr(host.cast()) })
    }

    fn shadow(&mut self, range: Range<u64>, update: bool) {
        for address in (range.start.next_multiple_of(4)..range.end & !3).step_by(4) {
            let Some(memory) = self.shared_word(address) else {
                continue;
            };
            if !lock(&self.trace.words).before(address, memory, update) {
                return self.trace.give_up_on_host();
            }
            self.pending.push((address, memory, update));
        }
    }
}

impl Recorder for Thread<'_> {
    fn access(&mut self, access: &MemoryAccess) {
        // Not every read is followed by `accessed`. An atomic is, after all of its ranges.
        if self.pending.first().is_some_and(|(_, _, update)| !update) {
            self.accessed();
        }
        // The hardware gives each wave a slot of scratch, and no one reads what it leaves there.
        if access.scratch || self.full && access.kind != AccessKind::Fetch {
            return;
        }
        let usage = match access.kind {
            AccessKind::Read | AccessKind::Fetch => Use::Read,
            AccessKind::Write => Use::Write,
            AccessKind::Atomic => Use::Atomic,
        };
        let shadowed = access.path == Cache::Vector
            && match usage {
                Use::Read => access.scope == Scope::Device,
                Use::Write => false,
                Use::Atomic => access.scope <= Scope::Device,
            };
        let class = Class {
            usage,
            route: self.route(access),
            shadowed,
        };
        let range = access.start.0..access.start.0.saturating_add(access.len);
        if !self.classes.of(class).insert(range.clone()) {
            self.full = true;
            self.trace.give_up_on_host();
        }
        if shadowed && !self.trace.inconclusive.load(Ordering::Relaxed) {
            self.shadow(range, usage == Use::Atomic);
        }
    }

    fn accessed(&mut self) {
        for (address, memory, update) in self.pending.drain(..) {
            lock(&self.trace.words).after(address, memory, update);
        }
    }

    fn cache_control(&mut self, group: u64, control: CacheControl) {
        let CacheControl::Invalidate(cache) = control else {
            return;
        };
        if cache == Cache::L2 {
            self.trace.give_up_on_host();
        }
        if !self.invalidated.contains(&(group, cache)) {
            self.invalidated.push((group, cache));
        }
    }
}

impl Drop for Thread<'_> {
    fn drop(&mut self) {
        let mut all = lock(&self.trace.classes);
        if all.0.is_empty() {
            return std::mem::swap(&mut *all, &mut self.classes);
        }
        for (class, ranges) in &self.classes.0 {
            if !all.of(*class).extend(ranges.iter()) && class.usage != Use::Read {
                self.trace.give_up_on_host();
            }
        }
    }
}
