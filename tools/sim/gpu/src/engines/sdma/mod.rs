//! The copy engine, SDMA. It moves memory beside the shaders, and finishes each packet before the
//! next. See docs/simulator/queues.md.

mod packet;

use rescl_sim_shader::{Access, GpuAddress};
use zerocopy::IntoBytes;

use super::pm4::{Engine, Hang, Memory, Submission, Switches, Test};
use crate::cost;
use crate::hazards::Span;
use packet::{Packet, Surface};

/// The most bytes that are held at once, and moved without asking whether the queue still runs.
const PIECE: u64 = 256 << 10;

/// What an SDMA queue's packets run against.
pub trait CopyQueue: Submission {
    fn flush_hdp(&self);
}

/// A queue has no jobs. For the journal, its ring is cut into pieces that look like them.
pub struct Job<'a> {
    pub work: &'a [u32],
    /// The fences, atomics and traps that follow the work, and tell others of its end.
    pub signals: &'a [u32],
}

/// Takes a job from the front of `ring`, which is not empty.
pub fn take_job<'a>(ring: &mut &'a [u32], engine: &Engine) -> Job<'a> {
    let (all, mut work) = (*ring, None);
    while !ring.is_empty() {
        let mut after = *ring;
        match packet::decode(&mut after, engine.model().sdma) {
            Ok((_, Packet::Nop)) => {}
            Ok((_, Packet::Fence { .. } | Packet::Add { .. } | Packet::Trap(_))) => {
                work.get_or_insert(all.len() - ring.len());
            }
            _ if work.is_some() => break,
            Ok(_) => {}
            // The error comes again when the packet runs.
            Err(_) => after = &[],
        }
        *ring = after;
    }
    let job = &all[..all.len() - ring.len()];
    let (work, signals) = job.split_at(work.unwrap_or(job.len()));
    Job { work, signals }
}

pub fn run(
    engine: &Engine,
    queue: &impl CopyQueue,
    mut words: &[u32],
    switches: &Switches,
) -> Result<(), Hang> {
    while !words.is_empty() {
        run_packet(engine, queue, &mut words, switches)?;
    }
    Ok(())
}

/// Takes one packet from the front of `words`, which is not empty, and runs it.
pub fn run_packet(
    engine: &Engine,
    queue: &impl CopyQueue,
    words: &mut &[u32],
    switches: &Switches,
) -> Result<(), Hang> {
    let place = |text| Hang::Violation(format!("SDMA: {text}"));
    let before = words.len();
    let (name, packet) = packet::decode(words, engine.model().sdma).map_err(place)?;
    queue.charge(cost::Step::Packet(name, (before - words.len()) as u64));
    let step = Step {
        engine,
        queue,
        memory: Memory::new(queue, name),
        switches,
    };
    step.check(&packet)
        .map_err(|text| place(format!("{name}: {text}")))?;
    step.charge(&packet);
    (engine.as_job(|| step.execute(packet))).ok_or(Hang::Stuck(name))
}

/// One packet's run. A function that gives `None` has faulted, or its queue was stopped.
struct Step<'a, Q> {
    engine: &'a Engine,
    queue: &'a Q,
    memory: Memory<'a, Q>,
    switches: &'a Switches,
}

impl<Q: CopyQueue> Step<'_, Q> {
    fn check(&self, packet: &Packet<'_>) -> Result<(), String> {
        match *packet {
            // ROCr uses a FENCE in its place (BlitSdma::SubmitCommand).
            Packet::Add { to, .. } => match self.queue.translate(to, Access::Write) {
                Some(window) if window.atomics.over_pcie && !window.atomics.pcie_atomics => {
                    Err(format!("{to} is across a bus that carries no atomics"))
                }
                _ => Ok(()),
            },
            // The engine reads ahead of its writes by an amount that no source gives.
            Packet::Copy {
                from,
                to,
                size: [bytes, 1, 1],
            } if (1..bytes).contains(&from.row(0, 0).0.abs_diff(to.row(0, 0).0)) => {
                Err("the source and the target overlap".into())
            }
            _ => Ok(()),
        }
    }

    fn charge(&self, packet: &Packet<'_>) {
        let copy = |from, to: GpuAddress, bytes| {
            self.queue.charge(cost::Step::StartSdma);
            let to = to.0;
            cost::Step::Copy { from, to, bytes }
        };
        self.queue.charge(match *packet {
            Packet::Copy { from, to, size } => {
                copy(Some(from.row(0, 0).0), to.row(0, 0), size.iter().product())
            }
            Packet::Fill { to, bytes, .. } => copy(None, to, bytes),
            Packet::Fence { to, .. } | Packet::Add { to, .. } => cost::Step::Signal {
                at: Some(to.0),
                released: false,
            },
            Packet::Trap(_) => cost::Step::Interrupt { polled: true },
            _ => return,
        });
    }

    fn goes_on(&self) -> Option<()> {
        (!self.queue.halted()).then_some(())
    }

    fn execute(&self, packet: Packet<'_>) -> Option<()> {
        self.goes_on()?;
        match packet {
            Packet::Nop | Packet::Caches => {}
            Packet::Copy { .. } | Packet::Fill { .. } if self.switches.no_exec => {}
            Packet::Copy { from, to, size } => self.copy(from, to, size)?,
            Packet::Fill { to, word, bytes } => self.fill(to, word, bytes)?,
            Packet::Write { to, words } => self.memory.write(to, words.as_bytes())?,
            Packet::Fence { to, value } => self.memory.store(to, value.into(), false)?,
            Packet::Add { to, amount } => self.memory.add(to, amount)?,
            Packet::Timestamp(to) => self.memory.store(to, self.engine.clock(), true)?,
            Packet::Trap(context) => self.queue.interrupt(context),
            Packet::Poll { at, test } => self.wait(at, &test)?,
            Packet::FlushHdp => self.queue.flush_hdp(),
        }
        Some(())
    }

    /// Calls `each` with the offset and the length of each piece of `bytes`.
    fn in_pieces(&self, bytes: u64, each: impl Fn(u64, u64) -> Option<()>) -> Option<()> {
        (0..bytes).step_by(PIECE as usize).try_for_each(|offset| {
            self.goes_on()?;
            each(offset, PIECE.min(bytes - offset))
        })
    }

    fn copy(&self, from: Surface, to: Surface, [bytes, rows, slices]: [u64; 3]) -> Option<()> {
        let mut all_rows = (0..slices).flat_map(|z| (0..rows).map(move |y| (y, z)));
        all_rows.try_for_each(|(y, z)| {
            self.in_pieces(bytes, |offset, len| {
                let [from, to] = [from, to].map(|it| GpuAddress(it.row(y, z).0 + offset));
                let data = self.memory.read(from, len as u32, Access::Read)?;
                self.memory.write(to, &data)
            })
        })
    }

    fn fill(&self, to: GpuAddress, word: u32, bytes: u64) -> Option<()> {
        let words = vec![word; PIECE.min(bytes).div_ceil(4) as usize];
        self.in_pieces(bytes, |offset, len| {
            (self.memory).write(GpuAddress(to.0 + offset), &words.as_bytes()[..len as usize])
        })
    }

    fn wait(&self, at: GpuAddress, test: &Test) -> Option<()> {
        self.queue.poll(Span::word(at.0, false), || {
            match self.goes_on().and_then(|()| self.memory.load(at, false)) {
                Some(word) => test.holds(word as u32).then_some(Some(())),
                None => Some(None),
            }
        })
    }
}
