//! The state of one queue: whether it is on the GPU, and how far its doorbell has rung.
//!
//! A preempted queue's threads just wait where they are, which stands for the saving of its waves.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use rescl_sim_gpu::cost::Timeline;
use rescl_sim_gpu::engines::pm4::Hang;
use rescl_sim_gpu::lock;

use super::client::Client;
use super::layout::{Kind, Layout};
use crate::gpu::Gpu;
use crate::interrupts::BAD_OPCODE;

pub struct Queue {
    pub gpu: &'static Gpu,
    pub layout: Layout,
    /// It changes only while the queue is off the GPU.
    vmid: AtomicUsize,
    /// Once set, the queue never runs again.
    ended: AtomicBool,
    pub waves_killed: AtomicBool,
    /// How often it has been put on the GPU.
    pub mappings: AtomicU64,
    pub jobs: AtomicU64,
    pub timeline: Timeline,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_mapped: bool,
    doorbell: Option<u64>,
    /// Whether doorbells may have been missed, so that the write pointer must be read from memory.
    must_reload: bool,
}

impl Queue {
    pub fn new(gpu: &'static Gpu, layout: Layout) -> Self {
        Self {
            gpu,
            layout,
            vmid: 0.into(),
            ended: false.into(),
            waves_killed: false.into(),
            mappings: 0.into(),
            jobs: 0.into(),
            timeline: Timeline::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    pub fn map(&self, vmid: usize) {
        self.vmid.store(vmid, Ordering::SeqCst);
        self.mappings.fetch_add(1, Ordering::SeqCst);
        self.change(|state| (state.is_mapped, state.must_reload) = (true, self.layout.is_users));
    }

    /// It takes effect when the gate has next been closed.
    pub fn unmap(&self) {
        self.change(|state| state.is_mapped = false);
    }

    pub fn end(&self) {
        self.ended.store(true, Ordering::SeqCst);
        self.waves_killed.store(true, Ordering::SeqCst);
        self.change(|_| ());
    }

    pub fn ring(&self, value: u64) {
        self.change(|state| {
            if state.is_mapped {
                state.doorbell = state.doorbell.max(Some(value));
            }
        });
    }

    pub fn vmid(&self) -> usize {
        self.vmid.load(Ordering::SeqCst)
    }

    pub fn is_mapped(&self) -> bool {
        lock(&self.state).is_mapped
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::SeqCst)
    }

    /// Waits outside the gate until the queue is on the GPU and `is_ready`. `None` if it has ended.
    fn wait(&self, is_ready: impl Fn(&State) -> bool) -> Option<MutexGuard<'_, State>> {
        self.gpu.gate.leave();
        let must_wait =
            |state: &mut State| !(self.has_ended() || state.is_mapped && is_ready(state));
        let state = self.changed.wait_while(lock(&self.state), must_wait);
        Some(state.unwrap_or_else(PoisonError::into_inner)).filter(|_| !self.has_ended())
    }

    /// Leaves the gate, and waits while the queue is off the GPU. `None` if it has ended.
    pub fn yield_turn(&self) -> Option<()> {
        self.wait(|_| true).map(drop)
    }

    /// Enters the gate, once the queue is on the GPU, and gives the epoch. `None` if it has ended.
    pub fn enter(&self) -> Option<u64> {
        let gate = &self.gpu.gate;
        while gate.epoch().is_none() {
            self.yield_turn()?;
            gate.enter();
            if !self.is_mapped() || self.has_ended() {
                gate.leave();
            }
        }
        gate.epoch()
    }

    /// The next write pointer beyond `read`. `None` if the queue has ended.
    fn wait_for_work(&self, read: u64) -> Option<u64> {
        loop {
            let mut state = self.wait(|state| state.doorbell.is_some() || state.must_reload)?;
            // An AQL queue's doorbell has the index of the last packet.
            let step = u64::from(self.layout.kind == Kind::Aql);
            let mut written = state
                .doorbell
                .take()
                .map(|value| value.saturating_add(step));
            let must_reload = std::mem::take(&mut state.must_reload);
            drop(state);
            if must_reload {
                written = written.max(self.layout.ring.written(&Client::of(self)));
            }
            if let Some(written) = written.filter(|written| *written > read) {
                return Some(written);
            }
        }
    }

    /// The queue's thread. `run` gets the read and write pointers, and gives the new read pointer.
    pub fn serve(&self, mut run: impl FnMut(u64, u64) -> Result<u64, Hang>) {
        let mut read = 0;
        while let Some(written) = self.wait_for_work(read) {
            self.jobs.fetch_add(1, Ordering::Relaxed);
            match run(read, written) {
                Ok(next) => read = next,
                Err(hang) => self.hang(hang),
            }
        }
    }

    /// It stays in its slot. The kernel takes the interrupt for a time-out, and resets the ring.
    fn hang(&self, hang: Hang) {
        if let Hang::Violation(text) = hang
            && !self.has_ended()
        {
            self.gpu
                .journal
                .violation(format_args!("{}: {text}", self.layout));
            if self.layout.kind == Kind::Pm4 && !self.layout.is_users {
                Client::of(self).raise(BAD_OPCODE, 0);
            }
        }
        self.end();
    }
}
