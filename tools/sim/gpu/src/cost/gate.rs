//! Finds out what the host waits for, which no driver announces: it may only be reading a word.
//!
//! The GPU keeps each completion to itself until the host can do nothing more without it. Then the
//! earliest is let through. Whatever the host does next must have depended on it, and whatever the
//! host did before did not. So the result does not depend on how fast the simulator runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, Thread, ThreadId};
use std::time::Duration;

use nix::time::ClockId;

use super::time::Time;
use crate::{clock, lock};

/// A process that uses this much CPU time and submits nothing is taken to spin.
const PATIENCE: Duration = Duration::from_millis(50);
/// The same when it has done so once, and has submitted nothing since.
const PATIENCE_AGAIN: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_micros(500);

/// In the order in which they are let through.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Waiter {
    /// A thread of the host that has not yet seen the last completion.
    Informed,
    /// At this sum of its two times.
    Completion(u64),
    /// A thread of the host that waits for the next one.
    Listener,
}

#[derive(Default)]
struct Line {
    /// By ticket.
    waiters: BTreeMap<u64, Waiter>,
    tickets: u64,
    completions: u64,
    /// The engines' threads that are in a wait for a word.
    pollers: HashMap<ThreadId, Thread>,
}

#[derive(Default)]
pub struct Gate {
    line: Mutex<Line>,
    changed: Condvar,
    submissions: AtomicU64,
    /// How many completions were let through while something still ran.
    pub guesses: AtomicU64,
}

impl Gate {
    pub fn note_submission(&self) {
        self.submissions.fetch_add(1, Ordering::Relaxed);
    }

    pub fn completions(&self) -> u64 {
        lock(&self.line).completions
    }

    pub fn set_polling(&self, polling: bool) {
        let (pollers, own) = (&mut lock(&self.line).pollers, thread::current());
        match polling {
            true => pollers.insert(own.id(), own),
            false => pollers.remove(&own.id()),
        };
    }

    /// Returns when a completion at `time` may be made.
    pub fn pass(&self, time: Time) {
        let [low, high] = time.total().0;
        self.wait_as(Waiter::Completion((low + high) as u64));
    }

    /// Sleeps until a completion has been made. False if none is coming.
    pub fn listen(&self) -> bool {
        self.wait_as(Waiter::Listener)
    }

    /// Whether any completion passed meanwhile.
    fn wait_as(&self, waiter: Waiter) -> bool {
        let mut line = lock(&self.line);
        let (ticket, before) = (line.tickets, line.completions);
        line.tickets += 1;
        line.waiters.insert(ticket, waiter);
        self.changed.notify_all();
        let waits = |line: &mut Line| line.waiters.contains_key(&ticket);
        let line = self.changed.wait_while(line, waits);
        line.unwrap_or_else(PoisonError::into_inner).completions != before
    }

    /// The thread that lets waiters through. `look` takes note of what the host has done without
    /// calling the kernel, and tells whether that has given a queue new work.
    pub fn keep(&self, look: &dyn Fn() -> bool) {
        let mut guessed_at = None;
        loop {
            drop((self.changed).wait_while(lock(&self.line), |line| line.waiters.is_empty()));
            let mut at_rest = self.wait_for_rest(guessed_at);
            // A poller may be asleep on a word that has changed.
            let pollers: Vec<_> = lock(&self.line).pollers.values().cloned().collect();
            if at_rest && !pollers.is_empty() {
                pollers.iter().for_each(Thread::unpark);
                at_rest = self.wait_for_rest(guessed_at);
            }
            if !look() && self.let_one_through() && !at_rest {
                self.guesses.fetch_add(1, Ordering::Relaxed);
                guessed_at = Some(self.submissions.load(Ordering::Relaxed));
            }
        }
    }

    /// False if patience ran out first.
    fn wait_for_rest(&self, guessed_at: Option<u64>) -> bool {
        let others = || {
            let own = cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID);
            cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(own)
        };
        let (mut submissions, mut start) = (self.submissions.load(Ordering::Relaxed), others());
        clock::poll(LONGEST_PAUSE, || {
            let now = self.submissions.load(Ordering::Relaxed);
            if now != submissions {
                (submissions, start) = (now, others());
            }
            let patience = match guessed_at == Some(submissions) {
                true => PATIENCE_AGAIN,
                false => PATIENCE,
            };
            let at_rest = clock::others_are_blocked();
            (at_rest || others() > start + patience).then_some(at_rest)
        })
    }

    /// Whether it was a completion.
    fn let_one_through(&self) -> bool {
        let mut line = lock(&self.line);
        let first = line.waiters.iter().min_by_key(|(_, waiter)| **waiter);
        let ticket = first.map(|(ticket, _)| *ticket);
        let passed = ticket.and_then(|ticket| line.waiters.remove(&ticket));
        let is_completion = matches!(passed, Some(Waiter::Completion(_)));
        if is_completion {
            line.completions += 1;
            let listeners = line.waiters.values_mut();
            (listeners.filter(|it| **it == Waiter::Listener)).for_each(|it| *it = Waiter::Informed);
        }
        drop(line);
        self.changed.notify_all();
        is_completion
    }
}

fn cpu_time(clock: ClockId) -> Duration {
    clock.now().expect("Linux has CPU clocks").into()
}
