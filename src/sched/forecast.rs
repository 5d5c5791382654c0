//! Tells which launches are short, so that they need none of the gates of `timeslice`.
//!
//! A forecast is the longest that a launch could take, not its likely time. For a kernel with no
//! loop it follows from the code. If the loops depend only on the range and on some arguments, it
//! follows from the time of an earlier launch that had the same. A kernel whose loops depend on
//! memory can turn slow at any launch, so it gets no forecast where a time-out is at stake.

use std::hash::{BuildHasher, Hash, Hasher};
use std::time::Duration;

use foldhash::HashMap;

use super::staging::LARGEST_IN_BATCH;
use super::timeslice::{LONGEST_UNWATCHED, WATCH_PERIOD};
use crate::command::{Blit, Dispatch, Op};
use crate::compiler::{ArgKind, Runtime};
use crate::hw::Gpu;

// Worst cases, in nanoseconds. An instruction is a wave's, of double precision, at a low clock. An
// access misses every cache. An atomic meets all the others on one word.
const LAUNCH: u64 = 10_000;
const INSTRUCTION: u64 = 64;
const IN_VRAM: [u64; 2] = [4, 200];
const OVER_THE_BUS: [u64; 2] = [25, 20_000];
/// The bytes that such an access moves.
const LINE: usize = 64;

/// The same launch may be this much slower another time, as caches and clocks change.
const MARGIN: u32 = LONGEST_UNWATCHED.div_duration_f32(WATCH_PERIOD) as u32;
/// Work with no more than this as its worst case usually takes less than a round trip to the host.
const BRIEF: Duration = Duration::from_millis(10);
const MOST_RECORDS: usize = 4096;

/// Stands for all that the time of a launch depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaunchKey(u64);

#[derive(Clone, Copy)]
pub enum Forecast {
    /// It takes at most this long, by its code.
    Bounded(Duration),
    /// The same, by its past.
    Measured(Duration),
    Unproven(LaunchKey, Past),
}

/// What is known of a launch that has no forecast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Past {
    /// It has never run, or was slow.
    Nothing,
    /// Its first run is under way.
    OnTrial,
    /// It was short the last time, but its loops depend on memory.
    Short,
}

impl Forecast {
    pub fn at_most(self) -> Option<Duration> {
        match self {
            Self::Bounded(time) | Self::Measured(time) => Some(time),
            Self::Unproven(..) => None,
        }
    }
}

/// For one queue.
pub struct Forecaster {
    gpu: &'static Gpu,
    /// Otherwise a wrong forecast only delays an event.
    has_job_timeout: bool,
    /// The last time that each was seen to take. `None` while it is on trial.
    records: HashMap<LaunchKey, Option<Duration>>,
    /// Changes whenever a launch that had been short is no longer known to be.
    pub revision: u64,
}

impl Forecaster {
    pub fn new(gpu: &'static Gpu, has_job_timeout: bool) -> Self {
        Self {
            gpu,
            has_job_timeout,
            records: HashMap::default(),
            revision: 0,
        }
    }

    /// `blit` is what the dispatch carries out, if it is the driver's own.
    #[inline]
    pub fn of(&self, dispatch: &Dispatch, blit: Option<&Blit>) -> Forecast {
        match blit {
            Some(blit) => self.of_blit(dispatch, blit.transfer.extent()),
            None => self.of_kernel(dispatch),
        }
    }

    #[inline]
    fn of_kernel(&self, dispatch: &Dispatch) -> Forecast {
        if let Some(time) = bound(dispatch, self.gpu).filter(|&it| it <= LONGEST_UNWATCHED) {
            return Forecast::Bounded(time);
        }
        let key = self.key_of(dispatch);
        let is_trusted = !self.has_job_timeout || dispatch.code.info().runtime != Runtime::Unknown;
        match self.records.get(&key) {
            Some(&Some(time)) if time <= WATCH_PERIOD && is_trusted => {
                Forecast::Measured(time * MARGIN)
            }
            Some(&Some(time)) if time <= WATCH_PERIOD => Forecast::Unproven(key, Past::Short),
            Some(None) => Forecast::Unproven(key, Past::OnTrial),
            _ => Forecast::Unproven(key, Past::Nothing),
        }
    }

    /// For one of the driver's own kernels, which copies or fills a box of this size.
    fn of_blit(&self, dispatch: &Dispatch, [width, height, depth]: [usize; 3]) -> Forecast {
        let lines = (width.div_ceil(LINE) * height * depth) as u64;
        let time =
            Duration::from_nanos(LAUNCH.saturating_add(lines.saturating_mul(OVER_THE_BUS[0])));
        match time <= LONGEST_UNWATCHED {
            true => Forecast::Bounded(time),
            false => self.of_kernel(dispatch),
        }
    }

    fn key_of(&self, dispatch: &Dispatch) -> LaunchKey {
        let (info, range) = (dispatch.code.info(), &dispatch.geometry);
        let (mut hasher, segment) = (
            self.records.hasher().build_hasher(),
            dispatch.arguments.segment(),
        );
        let mut add = |start: u32, end: u32| hasher.write(&segment[start as usize..end as usize]);
        match &info.runtime {
            Runtime::Bounded { .. } => {}
            Runtime::Repeatable { arguments } => {
                arguments.iter().for_each(|it| add(it.start, it.end))
            }
            Runtime::Unknown => (info.args.iter().filter(|it| it.kind == ArgKind::Value))
                .for_each(|it| add(it.offset, it.offset + it.size)),
        }
        (dispatch.code.module.serial, info.entry_offset).hash(&mut hasher);
        (range.dimensions, range.offset, range.global, range.local).hash(&mut hasher);
        // The same work takes far longer over the bus.
        for used in &dispatch.arguments.uses {
            used.memory
                .allocation()
                .block()
                .is_in_vram()
                .hash(&mut hasher);
        }
        LaunchKey(hasher.finish())
    }

    pub fn begin_trial(&mut self, key: LaunchKey) {
        if self.records.len() == MOST_RECORDS {
            self.forget_all();
        }
        self.records.entry(key).or_default();
    }

    /// The launch has taken at most this long.
    pub fn record(&mut self, key: LaunchKey, time: Duration) {
        if let Some(record) = self.records.get_mut(&key) {
            let was_short = record.replace(time).is_some_and(|it| it <= WATCH_PERIOD);
            self.revision += u64::from(was_short && time > WATCH_PERIOD);
        }
    }

    pub fn forget_all(&mut self) {
        self.records.clear();
        self.revision += 1;
    }
}

/// Whether other work loses next to nothing by waiting for it.
pub fn is_brief(op: &Op, gpu: &Gpu) -> bool {
    match op {
        Op::Nothing => true,
        Op::Dispatch(dispatch) => bound(dispatch, gpu).is_some_and(|time| time <= BRIEF),
        Op::Transfer(transfer) => transfer.size() <= LARGEST_IN_BATCH,
        _ => false,
    }
}

fn bound(dispatch: &Dispatch, gpu: &Gpu) -> Option<Duration> {
    let Runtime::Bounded {
        instructions,
        accesses,
        atomics,
    } = dispatch.code.info().runtime
    else {
        return None;
    };
    let mut uses = dispatch.arguments.uses.iter();
    let stays_in_vram = !dispatch.code.info().reaches_beyond_arguments
        && uses.all(|it| it.memory.allocation().block().is_in_vram());
    let [access, atomic] = if stays_in_vram { IN_VRAM } else { OVER_THE_BUS };
    let items = dispatch.geometry.local.iter().product::<u32>();
    let waves = u64::from(items.div_ceil(dispatch.code.wave_size()));
    let groups = dispatch.geometry.group_count();
    let memory = u64::from(items) * (u64::from(accesses) * access + u64::from(atomics) * atomic);
    let computing = (waves * u64::from(instructions) * INSTRUCTION)
        .checked_mul(groups.div_ceil(gpu.topology.compute_units.into()))?;
    let total = memory.checked_mul(groups)?.checked_add(computing)?;
    Some(Duration::from_nanos(total.checked_add(LAUNCH)?))
}
