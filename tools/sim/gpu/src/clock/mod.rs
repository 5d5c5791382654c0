//! The time of the simulated machine: real at first, and simulated after `clock simulated`.
//!
//! Simulated time stands still while any thread of the process can run. When all are asleep, it jumps
//! to the earliest deadline. So a test advances it by sleeping, and gets the same course of events on
//! a slow or busy machine as on a fast one. The shim sends every reading of the monotonic clock and
//! every timed wait here, including those of the simulator's own threads.

mod threads;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{io, ptr};

use nix::time::{ClockId, clock_gettime};

use crate::{inside, lock};
use threads::Sleep;

pub use threads::check_support as can_see_threads;

/// A thread that reads the same time this often is waiting for it to pass, and sleeps for `SPIN`.
const READS_IN_A_SPIN: u32 = 64;
const SPIN: Duration = Duration::from_micros(20);

/// What a shader's access to memory or to its counter takes, and a link in a chain of IBs.
const GPU_STEP: Duration = Duration::from_micros(1);
/// How far a dispatch runs ahead of the clock before it sleeps.
const GPU_LEAD: Duration = Duration::from_millis(1);

const SETTLING: Duration = Duration::from_secs(1);

/// For how long [`poll`] tries again without sleeping.
const EAGER: Duration = Duration::from_micros(50);
/// The longest pause of a [`poll`] in simulated time. The clock moves only if no thread wakes while
/// it looks at them all, which can take many milliseconds.
const LONGEST_SIMULATED_PAUSE: Duration = Duration::from_millis(100);

/// Null while time is real. It is never freed.
static SIMULATED: AtomicPtr<Simulated> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// Set while this thread needs real time whatever the others have.
    static REAL: Cell<bool> = const { Cell::new(false) };
    /// The time that this thread last read, and how often.
    static READS: Cell<(Duration, u32)> = const { Cell::new((Duration::ZERO, 0)) };
}

/// What a sleeping thread waits on.
#[derive(Clone, Copy)]
pub struct Futex {
    pub word: usize,
    /// FUTEX_PRIVATE_FLAG, or 0.
    pub private: c_int,
}

#[derive(Default)]
pub struct Simulated {
    nanoseconds: AtomicU64,
    /// By deadline and a number of their own.
    timers: Mutex<BTreeMap<(Duration, u64), Futex>>,
    timer_added: Condvar,
    /// The threads in [`poll`], by a number of their own.
    pollers: Mutex<BTreeMap<u64, Thread>>,
    /// How many times a poll has ended.
    polls_ended: AtomicU64,
    numbers: AtomicU64,
}

/// The clock, if time is simulated for this thread.
pub fn simulated() -> Option<&'static Simulated> {
    // SAFETY: the pointer is null, or to a clock that is never freed.
    unsafe { SIMULATED.load(Ordering::Acquire).as_ref() }.filter(|_| !REAL.get())
}

/// CLOCK_MONOTONIC.
pub fn now() -> Duration {
    match simulated() {
        Some(clock) => clock.now(),
        None => clock_gettime(ClockId::CLOCK_MONOTONIC)
            .expect("Linux has a monotonic clock")
            .into(),
    }
}

/// Simulates time from now on.
pub fn simulate() -> io::Result<()> {
    extern "C" fn in_child() {
        // It has no thread that would move the clock.
        SIMULATED.store(ptr::null_mut(), Ordering::Release);
    }
    if simulated().is_some() {
        return Ok(());
    }
    threads::check_support()?;
    let clock: &'static Simulated = Box::leak(Box::default());
    clock.set(now());
    inside::spawn(|| clock.keep_time())?;
    // SAFETY: the handler is a plain function of this library.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    SIMULATED.store(ptr::from_ref(clock).cast_mut(), Ordering::Release);
    Ok(())
}

/// Waits for a change that nothing announces, such as a write to a doorbell, by calling `check`
/// until it gives a value. Unparking the thread makes it check at once. Simulated time does not move
/// before the thread has checked, so polling takes none.
pub fn poll<T>(longest_pause: Duration, mut check: impl FnMut() -> Option<T>) -> T {
    if let Some(value) = check() {
        return value;
    }
    let start = in_real_time(Instant::now);
    let mut entry = None;
    loop {
        entry = entry.or_else(|| simulated().map(|clock| (clock, clock.add_poller())));
        if let Some(value) = check() {
            entry.inspect(|(clock, number)| clock.remove_poller(*number));
            return value;
        }
        let longest = entry.map_or(longest_pause, |_| LONGEST_SIMULATED_PAUSE);
        in_real_time(|| match pause_after(start.elapsed(), longest) {
            Some(pause) => thread::park_timeout(pause),
            None => thread::yield_now(),
        });
    }
}

fn wait_for_sleep(sleep: Sleep, also: &dyn Fn() -> bool) {
    poll(Duration::from_millis(1), || {
        threads::others_are_asleep(sleep, also).then_some(())
    });
}

/// Whether there was a moment at which every other thread was blocked in a system call.
pub fn others_are_blocked() -> bool {
    threads::others_are_asleep(Sleep::Blocked, &|| true)
}

/// Waits until no other thread will do anything by itself. In simulated time a long sleep does that.
/// In real time, `nothing_to_poll` must tell that no sleeping [`poll`] is about to succeed.
pub fn settle(nothing_to_poll: &dyn Fn() -> bool) -> io::Result<()> {
    threads::check_support()?;
    match simulated() {
        Some(clock) => clock.sleep_until(clock.now() + SETTLING),
        None => wait_for_sleep(Sleep::Untimed, nothing_to_poll),
    }
    Ok(())
}

/// The longer a poll has lasted, the more rarely it checks.
fn pause_after(waited: Duration, longest: Duration) -> Option<Duration> {
    (waited >= EAGER).then(|| (waited / 16).min(longest))
}

fn in_real_time<T>(work: impl FnOnce() -> T) -> T {
    let before = REAL.replace(true);
    let result = work();
    REAL.set(before);
    result
}

impl Simulated {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Ordering::SeqCst))
    }

    fn set(&self, time: Duration) {
        self.nanoseconds
            .store(time.as_nanos() as u64, Ordering::SeqCst);
    }

    /// The time for an application's thread, which may be spinning until it changes.
    pub fn read(&self) -> Duration {
        let now = self.now();
        let (last, count) = READS.get();
        let count = if last == now { count + 1 } else { 1 };
        READS.set((now, count));
        if count == READS_IN_A_SPIN {
            self.sleep_until(now + SPIN);
        }
        self.now()
    }

    pub fn sleep_until(&self, deadline: Duration) {
        let word = AtomicU32::new(0);
        let futex = Futex {
            word: word.as_ptr() as usize,
            private: libc::FUTEX_PRIVATE_FLAG,
        };
        while self
            .wait_until(deadline, futex, || futex.call(libc::FUTEX_WAIT, 0))
            .is_some()
        {}
    }

    /// Runs `wait`, which sleeps on `futex`, and wakes it at the deadline. `None` if that has come.
    pub fn wait_until<T>(
        &self,
        deadline: Duration,
        futex: Futex,
        wait: impl FnOnce() -> T,
    ) -> Option<T> {
        if self.now() >= deadline {
            return None;
        }
        // A deadline beyond the clock's range never comes.
        if deadline.as_nanos() > i64::MAX as u128 {
            return Some(wait());
        }
        let key = (deadline, self.numbers.fetch_add(1, Ordering::Relaxed));
        inside::as_simulator(|| {
            lock(&self.timers).insert(key, futex);
            self.timer_added.notify_one();
            let result = wait();
            lock(&self.timers).remove(&key);
            (self.now() < deadline).then_some(result)
        })
    }

    fn add_poller(&self) -> u64 {
        let number = self.numbers.fetch_add(1, Ordering::Relaxed);
        lock(&self.pollers).insert(number, thread::current());
        number
    }

    fn remove_poller(&self, number: u64) {
        self.polls_ended.fetch_add(1, Ordering::SeqCst);
        lock(&self.pollers).remove(&number);
    }

    /// The thread that moves the clock.
    fn keep_time(&self) {
        REAL.set(true);
        threads::use_own_descriptors();
        loop {
            let timers =
                (self.timer_added).wait_while(lock(&self.timers), |timers| timers.is_empty());
            drop(timers.unwrap_or_else(PoisonError::into_inner));
            self.wait_until_nothing_can_happen();
            let timers = lock(&self.timers);
            if let Some(&(deadline, _)) = timers.keys().next() {
                self.set(deadline.max(self.now()));
                let due = timers.range(..=(deadline, u64::MAX));
                due.for_each(|(_, futex)| futex.call(libc::FUTEX_WAKE, c_int::MAX));
            }
        }
    }

    fn wait_until_nothing_can_happen(&self) {
        wait_for_sleep(Sleep::Any, &|| true);
        loop {
            let ended = self.polls_ended.load(Ordering::SeqCst);
            let pollers: Vec<_> = lock(&self.pollers).values().cloned().collect();

            pollers.iter().for_each(Thread::unpark);
            wait_for_sleep(Sleep::Any, &|| true);
            if ended == self.polls_ended.load(Ordering::SeqCst) {
                return;
            }
        }
    }
}

impl Futex {
    fn call(self, command: c_int, value: c_int) {
        let operation = (command | self.private) as usize;
        // SAFETY: waiting and waking write no memory.
        unsafe {
            syscalls::raw::syscall4(
                libc::SYS_futex as usize,
                self.word,
                operation,
                value as usize,
                0,
            )
        };
    }
}

/// The simulated time that a dispatch or a chain has taken. It does not depend on how many threads
/// run it.
pub struct GpuTime {
    clock: &'static Simulated,
    start: Duration,
    steps: AtomicU64,
}

impl GpuTime {
    /// `None` in real time, where a dispatch takes as long as it takes.
    pub fn start() -> Option<Self> {
        simulated().map(|clock| Self {
            clock,
            start: clock.now(),
            steps: AtomicU64::new(0),
        })
    }

    fn after(&self, steps: u64) -> Duration {
        self.start + Duration::from_nanos(steps * GPU_STEP.as_nanos() as u64)
    }

    /// Counts one access, and gives the time of it.
    pub fn step(&self) -> Duration {
        let time = self.after(self.steps.fetch_add(1, Ordering::Relaxed) + 1);
        if time >= self.clock.now() + GPU_LEAD {
            self.clock.sleep_until(time);
        }
        time
    }

    /// Waits for the clock to catch up with the dispatch.
    pub fn finish(&self) {
        self.clock
            .sleep_until(self.after(self.steps.load(Ordering::Relaxed)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_poll_checks_ever_more_rarely() {
        let longest = Duration::from_millis(50);
        assert_eq!(pause_after(EAGER / 2, longest), None);
        let (mut waited, mut checks) = (EAGER, 0);
        while waited < Duration::from_secs(10) {
            let pause = pause_after(waited, longest).unwrap();
            assert!(pause <= longest);
            (waited, checks) = (waited + pause, checks + 1);
        }
        assert!(checks < 400, "{checks}");
    }
}
