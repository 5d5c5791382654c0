//! Carries out the moves that `migration` has planned.
//!
//! Only a card reaches its own VRAM, and the application's queues there may be blocked or gone. So
//! each card copies to and from a block's home on a queue of the driver's.

use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

use super::command::Command;
use super::event::Event;
use super::group::DeviceGroup;
use super::job::Job;
use super::reservation::Reservations;
use super::worker::Worker;
use crate::command::{MemoryAt, Op, Operand, Transfer};
use crate::error::Result;
use crate::mm::{self, Block, Copies, DeviceIndex, MemoryRef, PerDevice};
use crate::os::sync::Mutex;

/// A card that has given up a block must get its home, so a shortage of memory is waited out.
const RETRY_PERIOD: Duration = Duration::from_millis(1);
const RETRIES: usize = 10_000;

pub struct Move {
    pub block: Arc<Block>,
    /// A card, or else the block's home.
    pub to: Option<DeviceIndex>,
}

pub struct Mover {
    pub group: Arc<DeviceGroup>,
    /// Each is made when it is first needed.
    queues: PerDevice<Mutex<Option<Arc<CopyQueue>>>>,
}

struct CopyQueue {
    reservations: Reservations,
    worker: Worker,
}

#[derive(Clone, Copy)]
enum Direction {
    ToVram,
    ToHome,
}

impl Mover {
    pub fn new(group: Arc<DeviceGroup>) -> Self {
        let queues = group.members.map(|_| Mutex::default());
        Self { group, queues }
    }

    /// Gets all that the block needs to leave its card, so that a shortage shows at the enqueue.
    pub fn prepare_departure(&self, block: &Arc<Block>) -> Result<()> {
        self.job(block, Direction::ToHome).map(drop)
    }

    /// No command may be using the blocks. One that VRAM has no room for stays at home. After an
    /// error the context cannot go on.
    pub fn carry_out(&self, moves: &[Move]) -> Result<()> {
        let relocate = |block| self.group.memory.relocate(block);
        let departures = moves
            .iter()
            .map(|it| self.job(&it.block, Direction::ToHome));
        self.run(departures.collect::<Result<_>>()?)?;
        let mut arrivals = Vec::new();
        for Move { block, to } in moves {
            self.send_home(block)?;
            let Some(card) = *to else {
                log::debug!("{:#} moves to system memory", block.address);
                continue;
            };
            let entered = relocate(block).enter_vram(card);
            let job = entered.map_err(Into::into);
            match job.and_then(|()| self.job(block, Direction::ToVram)) {
                Ok(job) => {
                    log::debug!("{:#} moves to the VRAM of GPU {}", block.address, card.0);
                    arrivals.push(job);
                }
                Err(error) => {
                    log::debug!(
                        "{:#} stays in system memory: {}",
                        block.address,
                        error.reason
                    );
                    relocate(block).leave_vram();
                    self.map_home(block, card)?;
                }
            }
        }
        self.run(arrivals)
    }

    /// The home must be up to date.
    fn send_home(&self, block: &Arc<Block>) -> Result<()> {
        let card = self.group.memory.relocate(block).leave_vram();
        card.map_or(Ok(()), |card| self.map_home(block, card))
    }

    fn map_home(&self, block: &Arc<Block>, device: DeviceIndex) -> Result<()> {
        let attempt = || self.group.memory.relocate(block).admit(device);
        for _ in 0..RETRIES {
            match attempt() {
                Err(mm::Error::Kernel(refusal)) if refusal.errno == Errno::ENOMEM => {
                    std::thread::sleep(RETRY_PERIOD);
                }
                outcome => return Ok(outcome?),
            }
        }
        Ok(attempt()?)
    }

    /// `None` unless the block is on a card.
    fn job(&self, block: &Arc<Block>, way: Direction) -> Result<Option<(Arc<CopyQueue>, Job)>> {
        let Some(Copies { card, vram, home }) = self.group.memory.relocate(block).copies()? else {
            return Ok(None);
        };
        let [from, to] = match way {
            Direction::ToVram => [home, vram],
            Direction::ToHome => [vram, home],
        }
        .map(|whole| {
            let memory = MemoryRef::Whole(whole);
            Operand::Device(MemoryAt { memory, offset: 0 })
        });
        let op = Arc::new(Op::Transfer(Transfer::linear(from, to, block.size)));
        let queue = self.queue_on(card)?;
        let job = queue.reservations.reserve(&self.group, op)?;
        Ok(Some((queue, job)))
    }

    fn queue_on(&self, card: DeviceIndex) -> Result<Arc<CopyQueue>> {
        let mut slot = self.queues[card].lock();
        if let Some(queue) = &*slot {
            return Ok(queue.clone());
        }
        let queue = CopyQueue {
            reservations: Reservations::new(card),
            worker: Worker::new(self.group.clone(), card)?,
        };
        Ok(slot.insert(queue.into()).clone())
    }

    /// Returns when all have ended.
    fn run(&self, jobs: Vec<Option<(Arc<CopyQueue>, Job)>>) -> Result<()> {
        let start = |(queue, mut job): (Arc<CopyQueue>, Job)| {
            job.annotation = self.group.observer.enqueued(&job, None);
            let event = Event::queued(0, false);
            (queue.worker).enqueue_and_flush([Command::new(job, Vec::new(), Some(event.clone()))]);
            event
        };
        let started = Vec::from_iter(jobs.into_iter().flatten().map(start));
        // Not `Worker::finish`, which would wait for the context's error callback too. That may in
        // turn be waiting for the queue whose thread this is.
        for event in started {
            event.wait();
        }
        self.group.check_not_lost()
    }
}
