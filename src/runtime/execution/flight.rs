//! A batch that has been submitted: waiting for it, and cutting it short when it runs long.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::batch::Position;
use super::command_memory::{CommandMemory, Leave, Mark};
use crate::hw::{Fence, Loss, Ring};

/// A short job ends sooner than a sleeping thread wakes.
const SPIN: Duration = Duration::from_micros(40);
/// How often a batch with work ahead of it is looked at. The first look that finds it running
/// stops further launches, and the second further parts of the running one.
const WATCH_PERIOD: Duration = Duration::from_millis(25);
const SHORTEST_SLEEP: Duration = Duration::from_micros(200);

/// The batches that the process has on its GPUs.
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

pub struct Flight {
    pub fence: Fence,
    pub area: usize,
    /// Where each dispatch starts, and where the batch ends.
    pub dispatches: Vec<Position>,
    pub end: Position,
    /// Nothing may be submitted behind it.
    pub is_alone: bool,
    pub trace_id: u64,
    /// When it came to be the oldest.
    waited_since: Option<Instant>,
    looks: u32,
    /// The last leave that this batch has had taken away.
    pub withdrawn: Option<Leave>,
}

impl Flight {
    pub fn new(fence: Fence, area: usize, dispatches: Vec<Position>, end: Position) -> Self {
        IN_FLIGHT.fetch_add(1, Ordering::Relaxed);
        Self {
            fence,
            area,
            dispatches,
            end,
            is_alone: false,
            trace_id: 0,
            waited_since: None,
            looks: 0,
            withdrawn: None,
        }
    }

    pub fn count_in_process() -> usize {
        IN_FLIGHT.load(Ordering::Relaxed)
    }

    /// The dispatches that the GPU has come to. It skips all from some point on.
    pub fn started(&self, memory: &CommandMemory) -> usize {
        let has_started =
            |index: &usize| memory.read_mark(self.area, *index, Mark::Start).is_some();
        (0..self.dispatches.len()).take_while(has_started).count()
    }

    /// True if the batch has ended. Unless `is_patient`, it returns soon enough for new work to be
    /// submitted before the GPU runs dry, at intervals that grow with the wait.
    pub fn wait(
        &mut self,
        ring: &mut dyn Ring,
        memory: &CommandMemory,
        is_patient: bool,
    ) -> Result<bool, Loss> {
        let since = *self.waited_since.get_or_insert_with(|| {
            let since = Instant::now();
            while !ring.has_passed(self.fence) && since.elapsed() < SPIN {
                std::hint::spin_loop();
            }
            since
        });
        if ring.has_passed(self.fence) {
            return ring.wait(self.fence, None);
        }
        let waited = since.elapsed();
        let until_look = self.watch(memory, waited);
        let until_return = (!is_patient).then(|| (waited / 2).clamp(SHORTEST_SLEEP, WATCH_PERIOD));
        ring.wait(self.fence, until_look.into_iter().chain(until_return).min())
    }

    /// Gives the time until the next look, if one is needed.
    fn watch(&mut self, memory: &CommandMemory, waited: Duration) -> Option<Duration> {
        let last = self.dispatches.len() - 1;
        let has_reached = |index| memory.read_mark(self.area, index, Mark::Start).is_some();
        if last == 0 || has_reached(last) || matches!(self.withdrawn, Some(Leave::NextPart)) {
            return None;
        }
        if let Some(left) = (WATCH_PERIOD * (self.looks + 1)).checked_sub(waited) {
            return Some(left);
        }
        self.looks = waited.div_duration_f64(WATCH_PERIOD) as u32;
        if has_reached(0) {
            let leave = self
                .withdrawn
                .map_or(Leave::NextLaunch, |_| Leave::NextPart);
            memory.set_leave(leave, false);
            self.withdrawn = Some(leave);
        }
        Some(WATCH_PERIOD)
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        IN_FLIGHT.fetch_sub(1, Ordering::Relaxed);
    }
}
