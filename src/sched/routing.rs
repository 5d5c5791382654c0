//! Chooses how a transfer is carried out, once it is known which copy each of its sides is.
//!
//! If the GPU reaches both sides, it does the work. Otherwise the CPU does, if it reaches both and
//! that holds up no other work. What is left has one side that only the CPU reaches. The GPU is
//! given those pages if they are many, and otherwise the bytes go through the staging ring.

use super::lowering::{DispatchStep, HostStep, Lowering, Parts, Pause, Planned};
use super::staging::LARGEST_IN_BATCH;
use super::step::Work;
use crate::cmdstream::Slice;
use crate::command::{Blit, MemoryAt, Operand, Side, Transfer};
use crate::hw::Pitches;
use crate::mm::MemoryRef;

/// Up to this size, a copy by the CPU costs less than a new pin. ROCm draws the line here too.
pub const LARGEST_UNPINNED: usize = 1 << 20;
/// The same for the memory of a map, which keeps its pin.
const LARGEST_STAGED_MAP: usize = 32 << 10;
const LARGEST_PIN: usize = 32 << 20;
/// Linux walks all pages of a pin before the GPU can start. An idle GPU gets this much first, and
/// then twice as much each time.
const FIRST_PIN: usize = 2 << 20;
/// Each line that the CPU reads from VRAM takes a round trip over the bus.
const LARGEST_DIRECT_READ: usize = 256;

impl Lowering<'_> {
    pub(super) fn route(&mut self, transfer: Transfer) -> Pause {
        let (with, size) = (self.job.resources.as_deref(), transfer.size());
        let cpu_can = transfer.cpu_reaches_all();
        // Only the CPU's copy keeps an order.
        let with = with.filter(|it| it.blit.is_some() && !(cpu_can && transfer.overlaps_itself()));
        let Some(with) = with else {
            return self.on_host(HostStep::Transfer(transfer));
        };
        let (gpu_reads, gpu_writes) = transfer.gpu_reaches();
        if gpu_reads && gpu_writes {
            let each = transfer
                .sides()
                .map(|side| self.before_gpu(side, &transfer));
            return match each.max().filter(|&until| until > self.frontier.ended) {
                Some(until) => self.put_off(Planned::Transfer(transfer), until),
                None => {
                    self.blit(transfer, false, false);
                    None
                }
            };
        }
        let is_idle = self.next_step() == self.frontier.ended;
        let is_alone = is_idle && self.frontier.is_last_command;
        if cpu_can {
            let can_be_staged = gpu_reads != gpu_writes && transfer.source().is_some();
            let is_worth_it = !is_idle && !self.is_serial && size <= LARGEST_IN_BATCH;
            if !can_be_staged || !is_worth_it || with.staging.is_none() {
                return self.on_host(HostStep::Transfer(transfer));
            }
        }
        let is_direct = match gpu_writes {
            true => is_idle && size <= LARGEST_UNPINNED,
            false => is_alone && size <= LARGEST_DIRECT_READ,
        };
        if is_direct && let Some(direct) = transfer.through_aperture() {
            return self.on_host(HostStep::ThroughAperture {
                transfer: direct,
                writes_vram: gpu_writes,
            });
        }
        let pin =
            (size > LARGEST_STAGED_MAP).then_some(if is_alone { FIRST_PIN } else { LARGEST_PIN });
        self.next_part(Parts {
            transfer,
            next: [0; 3],
            pin,
        })
    }

    pub(super) fn next_part(&mut self, mut parts: Parts) -> Pause {
        let with = self.job.resources.as_deref();
        let ring = with.and_then(|it| it.staging.as_ref());
        let ring = ring.expect("the enqueue has reserved it");
        let (whole, room) = (
            parts.transfer.extent(),
            parts.pin.unwrap_or(ring.largest_part()),
        );
        let whole = whole.map(|size| size as u64);
        let slice = Slice::of(whole, parts.next, room as u64);
        let [corner, extent] = [slice.start, slice.size].map(|at| at.map(|value| value as usize));
        let (part, next) = (parts.transfer.part(corner, extent), slice.next(whole));
        let is_upload = part.gpu_reaches().1;
        let (source, target) = (part.source().expect("it is a copy"), part.target());
        let (on_host, on_gpu) = if is_upload {
            (source, target)
        } else {
            (target, source)
        };
        let host = on_host.cpu_range(extent).expect("the CPU reaches it");
        // `near` is the side that is nearer to the host.
        let between = |near: &Side, far: &Side| match is_upload {
            true => Transfer::copy(near.clone(), far.clone(), extent),
            false => Transfer::copy(far.clone(), near.clone(), extent),
        };

        let ended = self.frontier.ended;
        let until = self.before_gpu(on_gpu, &part).max(match parts.pin {
            Some(_) => self.host_writes.before_gpu(&host),
            None if is_upload => self.host_writes.before_cpu(&host),
            None => 0,
        });
        if until > ended {
            return self.put_off(Planned::Parts(parts), until);
        }
        // The GPU gets on with each part while the next is made ready.
        let ends_batch = next.is_some();
        if let Some(size) = parts.pin {
            let Some(pinned) = self.pin(on_host, &part, !is_upload, parts.transfer.size()) else {
                parts.pin = None;
                return self.next_part(parts);
            };
            parts.pin = Some((size * 2).min(LARGEST_PIN));
            self.blit(between(&pinned, on_gpu), false, ends_batch);
        } else {
            // A download is a dispatch and then the CPU's copy.
            let end = self.next_step() + if is_upload { 1 } else { 2 };
            let staged = match ring.take(part.size(), ended, end) {
                Ok(at) => packed(at, extent),
                Err(until) => return self.put_off(Planned::Parts(parts), until),
            };
            let by_cpu = between(on_host, &staged);
            if is_upload && !by_cpu.run_on_cpu() {
                // It fails again in its turn, and that loses the context.
                return self.on_host(HostStep::Transfer(by_cpu));
            }
            self.blit(between(&staged, on_gpu), is_upload, ends_batch);
            if !is_upload {
                self.host_writes.add(host, true, ended, end);
                self.after_gpu(HostStep::Transfer(by_cpu));
            }
        }
        self.put_off(
            Planned::Parts(Parts {
                next: next?,
                ..parts
            }),
            0,
        )
    }

    fn before_gpu(&self, side: &Side, of: &Transfer) -> u64 {
        (side.cpu_range(of.extent())).map_or(0, |range| self.host_writes.before_gpu(&range))
    }

    /// The same side of a part, as memory that the GPU reaches.
    fn pin(&mut self, side: &Side, of: &Transfer, gpu_writes: bool, whole: usize) -> Option<Side> {
        let host = side.cpu_range(of.extent())?;
        // Linux walks the pages between a box's rows too.
        if host.len() / 4 > of.size() {
            return None;
        }
        let pinned = match &side.operand {
            Operand::View(at) if !at.allocation().block().is_imported() => {
                (self.memory).pin_view(at.allocation(), at.offset..at.offset + host.len())
            }
            _ if whole <= LARGEST_UNPINNED => self.memory.mapped_memory_at(&host),
            _ => self.last_pin.get_or_pin(host, gpu_writes, self.memory),
        };
        let memory = MemoryRef::Whole(pinned?);
        Some(side.with(Operand::Device(MemoryAt { memory, offset: 0 })))
    }

    fn blit(&mut self, transfer: Transfer, is_staged_upload: bool, ends_batch: bool) {
        let kernels = self.job.resources.as_ref().and_then(|it| it.blit.as_ref());
        let dispatch = kernels.and_then(|it| it.dispatch(&transfer));
        let (with, target) = (self.job.resources.as_deref(), transfer.target());
        let ring = with.and_then(|it| it.staging.as_ref());
        // Nothing of the application's is in the ring.
        if !ring.is_some_and(|it| it.holds(&target.operand))
            && let Some(written) = target.cpu_range(transfer.extent())
        {
            let (ended, until) = (self.frontier.ended, self.next_step() + 1);
            self.host_writes.add(written, false, ended, until);
        }
        let blit = Blit {
            dispatch: dispatch.expect("the GPU reaches both sides"),
            transfer,
            is_staged_upload,
            ends_batch,
        };
        self.steps
            .push(Work::Dispatch(DispatchStep::Blit(blit.into())));
    }
}

/// A box with no room between its rows.
fn packed(at: MemoryAt, [width, height, _]: [usize; 3]) -> Side {
    let (row, slice) = (width, width * height);
    Side {
        operand: Operand::Device(at),
        pitches: Pitches { row, slice },
    }
}
