//! The queues, each with a thread: the kernel's rings, and the user queues that KFD has it run.

mod client;
mod copy;
mod kernel_ring;
mod layout;
mod queue;
mod scheduler;
mod user;

use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use rescl_sim_gpu::lock;

use crate::gpu::Gpu;
use crate::memory::VMIDS;
use crate::registers::SDMA;
use layout::{Kind, Layout};
use queue::Queue;

pub use layout::Slot;

#[derive(Default)]
pub struct Queues {
    /// With the user queues that are off the GPU. The kernel does not say which it has destroyed.
    all: Mutex<Vec<Arc<Queue>>>,
    /// The mask of the VMIDs that the scheduler may give to processes.
    vmids: AtomicU32,
    /// For each of those, the address of the memory of KFD's trap handler.
    trap_memory: [AtomicU64; VMIDS],
}

impl Queues {
    pub fn has_one_in(&self, slot: Slot) -> bool {
        lock(&self.all)
            .iter()
            .any(|queue| queue.layout.slot == slot && !queue.layout.is_users)
    }

    pub fn ring(&self, doorbell: u32, value: u64) {
        let all = lock(&self.all);
        let own = all.iter().filter(|queue| queue.layout.doorbell == doorbell);
        own.for_each(|queue| queue.ring(value));
    }

    fn select(&self, is_chosen: impl Fn(&Queue) -> bool) -> Vec<Arc<Queue>> {
        lock(&self.all)
            .iter()
            .filter(|queue| is_chosen(queue))
            .cloned()
            .collect()
    }
}

impl Gpu {
    /// The kernel starts its first ring, the KIQ, by hand. That one starts the others.
    pub fn start_from_registers(&'static self, slot: Slot) {
        self.start(
            Layout::of_compute(slot, None, |register| self.registers.get(register)),
            0,
        );
    }

    pub fn start_copy_ring(&'static self, engine: usize) {
        let read = |register| self.registers.get(SDMA[engine] + register);
        self.start(Layout::of_copy_ring(engine, read), 0);
    }

    pub fn empty_slot(&self, slot: Slot) {
        self.remove(|queue| queue.layout.slot == slot && !queue.layout.is_users);
    }

    /// A queue that had the same doorbell or descriptor must have been destroyed.
    fn start(&'static self, layout: Layout, vmid: usize) {
        let is_replaced = |old: &Layout| {
            old.doorbell == layout.doorbell
                || old.descriptor.is_some() && old.descriptor == layout.descriptor
        };
        self.remove(|old| is_replaced(&old.layout));
        let queue = Arc::new(Queue::new(self, layout));
        lock(&self.queues.all).push(queue.clone());
        queue.map(vmid);
        let serve = move || match (layout.kind, layout.is_users) {
            (Kind::Pm4, false) => kernel_ring::serve(&queue),
            (Kind::Pm4, true) => user::serve_pm4(&queue),
            (Kind::Aql, _) => user::serve_aql(&queue),
            (Kind::Sdma(_), _) => copy::serve(&queue),
        };
        // The shader core needs the stack.
        let builder = std::thread::Builder::new().stack_size(8 << 20);
        if let Err(error) = builder.spawn(serve) {
            (self.journal).violation(format_args!("no thread for {layout}: {error}"));
        }
    }

    /// Ends queues wherever they are, and returns when they can reach memory no more.
    fn remove(&self, is_chosen: impl Fn(&Queue) -> bool) {
        let removed: Vec<_> = lock(&self.queues.all)
            .extract_if(.., |queue| is_chosen(queue))
            .collect();
        if !removed.is_empty() {
            removed.iter().for_each(|queue| queue.end());
            self.gate.close_for(|| ());
        }
    }
}
