//! Spreads a grid's work-groups over threads, and gives resident waves turns.

use crate::code::{CheckedCode, SharedCode};
use crate::exception::Exceptions;
use crate::exec::Context;
use crate::host::{DefaultFloatEnvironment, Simd};
use crate::launch::{GroupShape, Launch};
use crate::wave::{POISON, Status, Wave};
use crate::{Dispatch, Exception, Shape, Stop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::thread::{self, Scope};

/// Instructions that a wave runs before the next one has a turn.
const TIME_SLICE: u32 = 4096;
/// Work-groups that one thread keeps going at once, if none of them ends.
const RESIDENT_GROUPS: usize = 96;
/// Instructions after which a grid is worth one more thread. Starting one costs about as much.
const WORTH_A_THREAD: u64 = 10_000;

/// Turns that the handler of a page fault has before KFD takes the queue off the GPU.
const TURNS_AFTER_FAULT: u32 = 16;

/// What the threads of one dispatch share.
pub struct Grid<'a> {
    dispatch: &'a Dispatch<'a>,
    launch: &'a Launch,
    code: &'a SharedCode,
    simd: Simd,
    exceptions: Exceptions<'a>,
    next_group: AtomicU64,
    seats: AtomicU32,
    stop: OnceLock<Stop>,
}

pub fn run(
    dispatch: &Dispatch,
    launch: &Launch,
    code: &SharedCode,
    simd: Simd,
) -> Result<(), Stop> {
    if let Some(observer) = dispatch.observer {
        observer.launched(Shape {
            groups: launch.groups,
            waves_per_group: launch.waves_per_group,
            wave64: launch.target.wave64,
            vgprs: launch.target.vgprs.into(),
            lds_bytes: launch.lds_bytes,
            scratch_groups: launch.scratch.map(|scratch| scratch.groups),
        });
    }
    let grid = Grid {
        dispatch,
        launch,
        code,
        simd,
        exceptions: Exceptions::new(dispatch.traps, launch),
        next_group: 0.into(),
        seats: 0.into(),
        stop: OnceLock::new(),
    };
    thread::scope(|scope| grid.thread(Some(scope)));
    grid.stop.into_inner().map_or(Ok(()), Err)
}

/// One thread's checked code.
struct Code<'a> {
    kernel: CheckedCode<'a>,
    handler: Option<Box<CheckedCode<'a>>>,
}

impl<'a> Code<'a> {
    fn of(&mut self, wave: &Wave) -> &mut CheckedCode<'a> {
        match wave.in_handler {
            true => (self.handler).get_or_insert_with(|| self.kernel.for_handler().into()),
            false => &mut self.kernel,
        }
    }
}

/// The registers, LDS and scratch slots of one work-group. Groups use it one after another.
struct Seat {
    shape: GroupShape,
    group: u64,
    watched: bool,
    waves: Vec<Wave>,
    lds: Vec<u64>,
}

impl Seat {
    fn is_vacant(&self) -> bool {
        self.waves.iter().all(|wave| wave.status == Status::Ended)
    }

    /// Wakes the waves whose barrier all have signalled, and says if there were any. A barrier
    /// does not wait for waves that have ended (ISA, S_BARRIER).
    fn release_barrier(&mut self) -> bool {
        let living = self
            .waves
            .iter()
            .filter(|wave| wave.status != Status::Ended);
        let complete = living.map(|wave| wave.signals).min().unwrap_or(0);
        let mut released = false;
        for wave in &mut self.waves {
            if wave.status == Status::AtBarrier && wave.waits <= complete {
                (wave.status, released) = (Status::Running, true);
            }
        }
        released
    }
}

impl<'a> Grid<'a> {
    /// Only the calling thread has the scope to start others in.
    fn thread<'scope>(&'scope self, scope: Option<&'scope Scope<'scope, '_>>) {
        let _environment = DefaultFloatEnvironment::enter();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.work(scope)))
            .unwrap_or_else(|_| Err(Stop::Violation("internal error in the shader core".into())));
        self.dispatch.memory.pause();
        if let Err(stop) = outcome {
            self.stop.get_or_init(|| stop);
        }
    }

    fn work<'scope>(&'scope self, scope: Option<&'scope Scope<'scope, '_>>) -> Result<(), Stop> {
        let mut context = Context::new(self.dispatch, self.launch);
        let mut code = Code {
            kernel: CheckedCode::new(self.code, self.launch, self.dispatch.replays),
            handler: None,
        };
        let mut seats: Vec<Seat> = Vec::new();
        let (mut instructions, mut helpers, mut stalled) = (0, 0, true);
        loop {
            // The resident groups may be waiting for one that has not started.
            if stalled && seats.len() < RESIDENT_GROUPS && self.waiting() > 0 {
                seats.extend(self.new_seat());
            }
            seats.retain_mut(|seat| !seat.is_vacant() || self.start_next_group(seat));
            if seats.is_empty() {
                return Ok(());
            }
            stalled = true;
            for seat in &mut seats {
                context.tlb.refresh();
                if self.stop.get().is_some() || self.dispatch.cancel.load(Relaxed) {
                    return Err(Stop::Cancelled);
                }
                let count = self.turn(seat, &mut context, &mut code)?;
                self.dispatch.memory.pause();
                context.watch.executed(count);
                instructions += count;
                stalled &= !seat.is_vacant();
            }
            if let Some(scope) = scope.filter(|_| instructions >= (helpers + 1) * WORTH_A_THREAD) {
                let worth = (instructions / WORTH_A_THREAD).min(spare_cpus());
                for _ in 0..self.waiting().min(worth - helpers) {
                    helpers += 1;
                    // If the system has no thread to give, those that run do all the work.
                    let _ = thread::Builder::new()
                        .name("sim-shader".into())
                        .spawn_scoped(scope, || self.thread(None));
                }
            }
        }
    }

    fn waiting(&self) -> u64 {
        self.launch
            .groups
            .saturating_sub(self.next_group.load(Relaxed))
    }

    /// `None` if the scratch ring is full.
    fn new_seat(&self) -> Option<Seat> {
        let Launch {
            target,
            lds_bytes,
            waves_per_group,
            scratch,
            ..
        } = *self.launch;
        let limit = scratch.map_or(u32::MAX, |scratch| scratch.groups);
        let seat = self
            .seats
            .try_update(Relaxed, Relaxed, |taken| (taken < limit).then(|| taken + 1))
            .ok()?;
        let slot = |wave| {
            scratch.map_or(0, |scratch| {
                scratch.slot_offset(seat * waves_per_group + wave)
            })
        };
        Some(Seat {
            shape: GroupShape::default(),
            group: 0,
            watched: false,
            waves: (0..waves_per_group)
                .map(|wave| Wave::new(target, slot(wave)))
                .collect(),
            lds: vec![0; lds_bytes as usize / 8],
        })
    }

    fn start_next_group(&self, seat: &mut Seat) -> bool {
        let index = self.next_group.fetch_add(1, Relaxed);
        if index >= self.launch.groups {
            return false;
        }
        seat.shape = self.launch.shape(index);
        seat.group = index;
        seat.watched = self
            .dispatch
            .observer
            .is_some_and(|observer| observer.watches(index, self.launch.groups));
        seat.lds.fill(u64::from(POISON) * 0x1_0000_0001);
        for (index, wave) in (0..).zip(&mut seat.waves) {
            self.launch.start(wave, &seat.shape, index);
        }
        true
    }

    /// Runs a group for about one time slice per wave. Returns the instructions that it ran.
    fn turn(&self, seat: &mut Seat, context: &mut Context, code: &mut Code) -> Result<u64, Stop> {
        (context.watch.group, context.watch.on) = (seat.group, seat.watched);
        let mut instructions = 0;
        while instructions < u64::from(TIME_SLICE) * seat.waves.len() as u64 {
            // Last wave first: code that lacks a barrier tends to expect the opposite.
            for (index, wave) in seat.waves.iter_mut().enumerate().rev() {
                if wave.status == Status::Running {
                    let (shape, first_item) = (&seat.shape, index * wave.lanes());
                    let mut slice = |wave: &mut Wave| {
                        let code = code.of(wave);
                        match context.run(self.simd, wave, &mut seat.lds, code, TIME_SLICE) {
                            Ok(count) => {
                                instructions += u64::from(count);
                                Ok(None)
                            }
                            Err(trap) => self.exceptions.raise(trap, wave, shape, first_item),
                        }
                    };
                    if slice(wave)? == Some(Exception::PageFault) {
                        return finish_handler(wave, slice);
                    }
                }
            }
            if seat.is_vacant() {
                break;
            }
            let running = seat.waves.iter().any(|wave| wave.status == Status::Running);
            let released = seat.release_barrier();
            if running {
                break;
            }
            if !released {
                let group = seat.shape.work_item(0).group;
                return Err(Stop::Violation(format!(
                    "s_barrier_wait in group {group:?} never ends: a wave waits without s_barrier_signal"
                )));
            }
        }
        Ok(instructions)
    }
}

/// After a page fault only the handler runs on: the process is about to be evicted.
#[cold]
fn finish_handler(
    wave: &mut Wave,
    mut slice: impl FnMut(&mut Wave) -> Result<Option<Exception>, Stop>,
) -> Result<u64, Stop> {
    for _ in 0..TURNS_AFTER_FAULT {
        if wave.status == Status::Running {
            slice(wave)?;
        }
    }
    let ended = wave.status == Status::Ended;
    Err(Stop::Handled { ended })
}

fn spare_cpus() -> u64 {
    static CPUS: OnceLock<u64> = OnceLock::new();
    *CPUS.get_or_init(|| thread::available_parallelism().map_or(1, usize::from) as u64) - 1
}
