//! Finds what a stream gets away with only because the simulator has no caches and runs one
//! packet at a time. See docs/simulator/checks.md.
//!
//! Each piece of work runs first and is judged afterwards, by its footprint. An error's text
//! names what the stream lacks.

mod caches;
mod footprint;
mod grid;
mod host;
mod ranges;
mod recent;
mod trace;

use std::ops::Range;

use rescl_sim_shader::{AddressSpace, Cache};

use caches::{Caches, StaleRead};
use footprint::{Footprint, Use};
use grid::Grid;
use recent::{Entry, Recent};

pub use footprint::Origin;
pub use trace::Trace;

use crate::engines::pm4::sign_extend;

type Verdict = Result<(), String>;

/// In the order of their numbers, which index the arrays here.
const CACHES: [Cache; 5] = [
    Cache::Instruction,
    Cache::Scalar,
    Cache::Vector,
    Cache::ShaderArray,
    Cache::L2,
];

const CACHE_WORDS: [&str; CACHES.len()] = [
    "the instruction cache",
    "the scalar cache",
    "the vector cache",
    "GL1",
    "L2",
];

/// What a packet does to the caches.
#[derive(Clone, Copy)]
pub struct CacheActions {
    pub invalidate: [bool; CACHES.len()],
    pub write_back: bool,
}

/// A generation's names for the bits that do those things, or AQL's for its fences.
pub struct CacheNames {
    /// What comes before a name in `invalidate`.
    pub acquire: &'static str,
    /// What to say if nothing waits for a dispatch.
    pub wait: &'static str,
    pub invalidate: [&'static str; CACHES.len()],
    pub acquire_write_back: &'static str,
    pub release_write_back: &'static str,
}

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    /// Whether L2 keeps it. The caches before L2 keep every MTYPE.
    pub cached: bool,
    pub system: bool,
    pub host_visible: bool,
}

pub trait Pages: AddressSpace {
    fn mapping(&self, address: u64) -> Option<Mapping>;
}

/// Looks in `last` first, and leaves the answer there.
fn mapping_at<'a>(
    pages: &dyn Pages,
    last: &'a mut Option<Mapping>,
    address: u64,
) -> Option<&'a Mapping> {
    if !last.as_ref().is_some_and(|m| m.range.contains(&address)) {
        *last = pages.mapping(address);
    }
    last.as_ref()
}

/// One range that the command processor reads or writes.
#[derive(Clone)]
pub struct Span {
    pub range: Range<u64>,
    pub through_l2: bool,
}

impl Span {
    pub fn word(address: u64, through_l2: bool) -> Self {
        let range = address..address + 4;
        Self { range, through_l2 }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Shaders,
    /// The command processor itself, which finishes a packet before the next.
    Processor,
}

struct Work {
    /// Counts up through a submission. Work of earlier submissions has 0.
    serial: u64,
    origin: Origin,
    unit: Unit,
    footprint: Footprint,
    /// Of a dispatch that a later one may still continue.
    grid: Option<Grid>,
    /// Once its job has ended: the newest job that had been submitted by then.
    newest_job: Option<u64>,
}

impl Entry for Work {
    fn ranges(&self) -> usize {
        self.footprint.ranges()
    }
}

impl Work {
    fn is_dispatch(&self) -> bool {
        self.unit == Unit::Shaders
    }
}

/// A RELEASE_MEM that the command processor has passed. It does not wait for one.
struct Release {
    /// It comes after the work up to this number.
    serial: u64,
    address: Option<u64>,
    actions: CacheActions,
}

impl Entry for Release {
    fn ranges(&self) -> usize {
        0
    }
}

/// The dispatches that a job leaves running. The next job on its ring does not wait for them
/// (amdgpu_ib_schedule).
#[derive(Default)]
pub struct Leftovers(Recent<Work>);

impl Leftovers {
    /// Those that had not ended when the job with this number was submitted.
    pub fn for_job(mut self, job: u64) -> Self {
        self.0.retain(|work| work.newest_job >= Some(job));
        self
    }
}

/// Follows one submission.
pub struct Checker<'a> {
    pages: &'a dyn Pages,
    names: &'static CacheNames,
    /// How many XCCs, each with its own L2, share a dispatch.
    dies: u32,
    serial: u64,
    /// The dispatches that may be unfinished.
    running: Recent<Work>,
    releases: Recent<Release>,
    caches: Caches,
}

impl<'a> Checker<'a> {
    pub fn new(
        pages: &'a dyn Pages,
        names: &'static CacheNames,
        dies: u32,
        before: Leftovers,
    ) -> Self {
        Self {
            pages,
            names,
            dies,
            serial: 0,
            running: before.0,
            releases: Recent::default(),
            caches: Caches::new(),
        }
    }

    /// `alone` tells that no other job has run on the GPU meanwhile.
    pub fn dispatch(&mut self, origin: Origin, trace: &Trace<'_>, alone: bool) -> Verdict {
        let mut footprint = trace.footprint();
        let mut grid = Grid::of(trace.registers);
        let earlier = (self.earlier_pieces(&grid).is_some()).then(|| self.running.pop_newest());
        let earlier = earlier.flatten().inspect(|work| self.caches.retract(work));
        self.check_order(&footprint)?;
        self.check_caches(&footprint)?;
        self.check_other_dies(&footprint)?;
        if let Some(address) = trace.changed_from_outside().filter(|_| alone) {
            return Err(shared_with_host(address));
        }
        let origin = earlier.as_ref().map_or(origin, |work| work.origin);
        if let Some(Work {
            footprint: mut all,
            grid: Some(pieces),
            ..
        }) = earlier
        {
            all.join(&footprint);
            grid.join(&pieces);
            footprint = all;
        }
        self.record(origin, Unit::Shaders, footprint, Some(grid));
        Ok(())
    }

    /// The grid that `piece` continues: the last work to start, if no RELEASE_MEM has come since.
    fn earlier_pieces(&self, piece: &Grid) -> Option<&Grid> {
        let last = self.running.back()?;
        let released = (self.releases.back()).is_some_and(|it| it.serial >= last.serial);
        (last.grid.as_ref()).filter(|grid| !released && piece.continues(grid))
    }

    /// An access by the command processor itself.
    pub fn packet(&mut self, origin: Origin, read: Option<Span>, write: Option<Span>) -> Verdict {
        let footprint = self.footprint(read, write);
        self.check_order(&footprint)?;
        self.check_caches(&footprint)?;
        self.record(origin, Unit::Processor, footprint, None);
        Ok(())
    }

    pub fn wait_for_waves(&mut self) {
        self.running.retain(|_| false);
    }

    /// Waits for the waves, and for what the end of the pipe does after them.
    pub fn drain(&mut self) {
        if let Some(last) = self.releases.len().checked_sub(1) {
            self.complete_releases(last);
        }
        self.wait_for_waves();
    }

    pub fn acquire(&mut self, actions: CacheActions) {
        self.apply(actions, self.serial);
    }

    /// An ACQUIRE_MEM for a part of memory.
    pub fn acquire_range(&mut self, actions: CacheActions, range: &Range<u64>) {
        if actions.write_back {
            self.caches.write_back(self.serial, range, &self.running);
        }
        for cache in CACHES {
            if actions.invalidate[cache as usize] {
                self.caches.invalidate_range(cache, range, &self.running);
            }
        }
    }

    /// `store` is where the RELEASE_MEM writes.
    pub fn release(&mut self, origin: Origin, actions: CacheActions, store: Option<Span>) {
        let release = Release {
            serial: self.serial,
            address: store.as_ref().map(|span| span.range.start),
            actions,
        };
        self.releases.push(release);
        // The store itself reaches both L2's clients and memory, as the kernel's fences show.
        let footprint = self.footprint(None, store);
        let footprint = Footprint {
            changed: footprint.changed,
            ..Footprint::default()
        };
        self.record(origin, Unit::Processor, footprint, None);
    }

    /// A WAIT_REG_MEM has passed. `changed_by_host` tells that the word changed during it with no
    /// other job on the GPU.
    pub fn waited(&mut self, word: Span, changed_by_host: bool) -> Verdict {
        let address = word.range.start;
        let awaited = |release: &Release| release.address == Some(address);
        if let Some(last) = self.releases.iter().rposition(awaited) {
            self.complete_releases(last);
            return Ok(());
        }
        let footprint = self.footprint(Some(word), None);
        if changed_by_host && !footprint.hits[Cache::L2 as usize].is_empty() {
            return Err(shared_with_host(address));
        }
        self.check_caches(&footprint)
    }

    /// A user queue's doorbell has rung. The host may have seen any RELEASE_MEM's store before, and
    /// may have written anything. New code is found by its value instead, since ROCr invalidates the
    /// instruction cache only when it loads some (InvalidateCodeCaches).
    pub fn doorbell(&mut self) {
        if let Some(last) = self.releases.iter().rposition(|r| r.address.is_some()) {
            self.complete_releases(last);
        }
        self.caches.outdate_data();
    }

    fn complete_releases(&mut self, last: usize) {
        let passed: Vec<_> = (0..=last)
            .filter_map(|_| self.releases.pop_oldest())
            .collect();
        for release in passed {
            (self.running).retain(|work| work.serial > release.serial);
            self.apply(release.actions, release.serial);
        }
    }

    /// Call it before a WRITE_DATA of one value that the stream itself does not wait for. If the
    /// host can see that store at once, it is taken for a flag that says the results are there.
    pub fn flag_now(&self, flag: &Span) -> Verdict {
        let mapping = self.pages.mapping(flag.range.start);
        if !mapping.is_some_and(|m| m.system && !(m.cached && flag.through_l2)) {
            return Ok(());
        }
        for work in self.running.iter() {
            if let Some(address) = work.footprint.results.first().map(sign_extend) {
                let (origin, wait) = (work.origin, self.names.wait);
                return Err(format!(
                    "it signals the host while {origin} may still be writing {address:#x}: {wait}"
                ));
            }
        }
        let cure = format!("ACQUIRE_MEM with {}", self.names.acquire_write_back);
        self.check_written_back(0, &cure)
    }

    /// The same, after a RELEASE_MEM.
    pub fn flag_at_end_of_pipe(&self, flag: &Span) -> Verdict {
        if !(self.pages.mapping(flag.range.start)).is_some_and(|m| m.system) {
            return Ok(());
        }
        let write_back = self.releases.iter().rfind(|r| r.actions.write_back);
        let clean = write_back.map_or(0, |release| release.serial);
        let cure = format!("RELEASE_MEM with {}", self.names.release_write_back);
        self.check_written_back(clean, &cure)
    }

    /// The kernel's fence follows. It waits for waves and writes L2 back (gfx_v*_ring_emit_fence).
    pub fn finish(mut self, newest_job: u64) -> Leftovers {
        // The host may have seen a RELEASE_MEM's store before it submitted the next job.
        if let Some(release) = self.releases.iter().rfind(|r| r.address.is_some()) {
            self.running.retain(|work| work.serial > release.serial);
        }
        self.running.retain(|work| {
            (work.serial, work.grid) = (0, None);
            work.newest_job.get_or_insert(newest_job);
            true
        });
        Leftovers(self.running)
    }

    fn footprint(&self, read: Option<Span>, write: Option<Span>) -> Footprint {
        let mut footprint = Footprint::default();
        for (span, usage) in [(read, Use::Read), (write, Use::Write)] {
            if let Some(Span { range, through_l2 }) = span {
                let route = CACHES.map(|cache| cache == Cache::L2 && through_l2);
                footprint.add(self.pages, [range].into_iter(), usage, route);
            }
        }
        footprint
    }

    fn record(&mut self, origin: Origin, unit: Unit, footprint: Footprint, grid: Option<Grid>) {
        self.serial += 1;
        let work = Work {
            serial: self.serial,
            origin,
            unit,
            footprint,
            grid,
            newest_job: None,
        };
        self.caches.record(&work);
        if work.is_dispatch() {
            self.running.push(work);
        }
    }

    fn apply(&mut self, actions: CacheActions, serial: u64) {
        if actions.write_back {
            self.caches
                .write_back(serial, &(0..u64::MAX), &self.running);
        }
        for cache in CACHES {
            if actions.invalidate[cache as usize] {
                self.caches.invalidate(cache, &self.running);
            }
        }
    }

    fn check_order(&self, footprint: &Footprint) -> Verdict {
        for earlier in self.running.iter().rev() {
            if let Some((address, [now, then])) = footprint.depends_on(&earlier.footprint) {
                let (address, origin) = (sign_extend(address), earlier.origin);
                let wait = self.names.wait;
                return Err(format!(
                    "it {now} {address:#x}, which {origin} may still be {then}: {wait}"
                ));
            }
        }
        Ok(())
    }

    fn check_caches(&self, footprint: &Footprint) -> Verdict {
        if let Some(StaleRead {
            cache,
            address,
            writer,
        }) = self.caches.stale_read(footprint)
        {
            let (name, bits) = (
                CACHE_WORDS[cache as usize],
                self.names.invalidate[cache as usize],
            );
            let when = match writer {
                Some(writer) => format!("since {writer} finished writing there"),
                None => "in this submission".into(),
            };
            return Err(format!(
                "it reads {:#x} through {name}, which was not invalidated {when}: \
                 {} {bits} is missing",
                sign_extend(address),
                self.names.acquire
            ));
        }
        if footprint.bypassed.is_empty() {
            return Ok(());
        }
        for dirty in self.caches.dirty.iter() {
            if let Some(address) = footprint.bypassed.first_shared(&dirty.ranges) {
                return Err(format!(
                    "it goes past L2 to {:#x}, where what {} wrote may still be in L2: \
                     ACQUIRE_MEM with {} is missing",
                    sign_extend(address),
                    dirty.origin,
                    self.names.acquire_write_back
                ));
            }
        }
        Ok(())
    }

    /// A die does not see what another's L2 has not written back (AMDGPUUsage, "Memory Model GFX942").
    fn check_other_dies(&self, footprint: &Footprint) -> Verdict {
        for dirty in self.caches.dirty.iter().filter(|_| self.dies > 1) {
            let used = [&footprint.reads, &footprint.writes];
            if let Some(address) = used.iter().find_map(|it| it.first_shared(&dirty.ranges)) {
                return Err(format!(
                    "it uses {:#x}, where what {} wrote may still be in another XCC's L2: \
                     a release fence of agent scope is missing",
                    sign_extend(address),
                    dirty.origin
                ));
            }
        }
        Ok(())
    }

    /// Work up to the number `clean` is written back by the time of the flag.
    fn check_written_back(&self, clean: u64, cure: &str) -> Verdict {
        for dirty in self.caches.dirty.iter().filter(|d| d.serial > clean) {
            if let Some(address) = dirty.results.first().map(sign_extend) {
                return Err(format!(
                    "it signals the host while what {} wrote to {address:#x} may still be in L2: \
                     {cure} is missing",
                    dirty.origin
                ));
            }
        }
        Ok(())
    }
}

fn shared_with_host(address: u64) -> String {
    format!(
        "the host changed {:#x} while the GPU was using it in L2, where the change is not seen: \
         the mapping is cached, and must be MTYPE_UC",
        sign_extend(address)
    )
}
