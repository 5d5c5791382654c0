//! Sets aside, at the enqueue, all that an op may need of its queue. So whatever can be foreseen
//! fails there, with an error code, and does not lose the context later.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::command_memory::CommandMemory;
use super::group::DeviceGroup;
use super::job::{Job, Launch, residency_of};
use super::resources::Resources;
use super::staging::{LARGEST_IN_BATCH, StagingRing};
use crate::cmdstream::pm4::ScratchLayout;
use crate::command::{MemoryAt, Op, Operand, SectionRun, Transfer};
use crate::error::{Result, ensure, error};
use crate::hw::Gpu;
use crate::mm::{Allocation, DeviceIndex, DriverMemory, MemoryManager, Validity};
use crate::os::SETTINGS;
use crate::os::sync::Mutex;

static JOBS_ON_GPUS: AtomicU64 = AtomicU64::new(1);

/// For one queue.
pub struct Reservations {
    device: DeviceIndex,
    latest: Mutex<Option<Arc<Resources>>>,
}

/// Sizes in bytes, of which zero needs nothing.
#[derive(Default)]
struct Needs {
    arguments: usize,
    scratch: usize,
    scratch_layout: Option<ScratchLayout>,
    printf: usize,
    staging: usize,
    blits: bool,
}

impl Needs {
    /// On an AQL queue, makes its layout of scratch one that serves `held` too, and gives true.
    fn share_scratch(
        &mut self,
        held: Option<ScratchLayout>,
        gpu: &Gpu,
        dies: impl FnOnce() -> u32,
    ) -> bool {
        let Some(own) = self.scratch_layout else {
            return false;
        };
        let dies @ 2.. = dies() else { return false };
        let shared = own.union(held.unwrap_or(own), gpu.chip.family.scratch, gpu.topology);
        // It must still do if the context moves to the render node.
        self.scratch = self.scratch.max(shared.bytes() as usize * dies as usize);
        self.scratch_layout = Some(shared);
        true
    }
}

impl Reservations {
    pub fn new(device: DeviceIndex) -> Self {
        let latest = Mutex::default();
        Self { device, latest }
    }

    pub fn reserve(&self, group: &DeviceGroup, op: Arc<Op>) -> Result<Job> {
        let mut job = Job {
            resources: self.resources_for(group, &op)?,
            usm: group.memory.svm.hold_usm(op.indirect_access(), self.device),
            ..Job::bare(op)
        };
        let gpu = group.members[self.device].gpu;
        if let Some(launch) = job.launch() {
            check_fits(launch, &group.memory, gpu, self.device)?;
        } else if let Some(whole) = job.section()
            && !whole.fits(
                gpu,
                std::slice::from_ref(&whole.resources.commands.arguments),
            )
        {
            (0..whole.run.section.members.len()).try_for_each(|member| {
                check_fits(whole.member(member).0, &group.memory, gpu, self.device)
            })?;
        }
        if job.resources.is_some() {
            job.number = JOBS_ON_GPUS.fetch_add(1, Ordering::Relaxed);
        }
        Ok(job)
    }

    /// `None` if it will not use the GPU.
    fn resources_for(&self, group: &DeviceGroup, op: &Op) -> Result<Option<Arc<Resources>>> {
        let blits = |staged_bytes: Option<usize>| Needs {
            arguments: CommandMemory::arguments_size(None),
            staging: staged_bytes.map_or(0, StagingRing::size_for),
            blits: true,
            ..Needs::default()
        };
        let needs = match op {
            Op::Dispatch(dispatch) => Needs {
                arguments: CommandMemory::arguments_size(Some(dispatch)),
                scratch: dispatch.scratch.map_or(0, |layout| layout.bytes() as usize),
                scratch_layout: dispatch.scratch,
                printf: SETTINGS.printf_buffer_bytes * usize::from(dispatch.code.prints),
                ..Needs::default()
            },
            Op::Section(SectionRun { section, .. }) => {
                let widest = section.members[section.widest].prepared.dispatch();
                Needs {
                    arguments: CommandMemory::arguments_size(Some(widest)),
                    scratch: section.scratch_bytes as usize,
                    scratch_layout: section.scratch,
                    blits: section.has_blits,
                    ..blits(section.mappable.first().map(|_| 0))
                }
            }
            Op::Transfer(transfer) if transfer.size() == 0 => return Ok(None),
            Op::Transfer(it)
                if !it
                    .memory()
                    .all(|at| at.allocation().is_usable_on(self.device)) =>
            {
                return Err(error!(
                    CL_INVALID_OPERATION,
                    "the device USM is another device's"
                ));
            }
            Op::Transfer(it) if it.memory().any(MemoryAt::has_two_copies) => {
                blits(staged_bytes(it))
            }
            // The CPU can do these, but the GPU need not wait for the others to end first.
            Op::Transfer(it) if it.sides().all(|side| side.operand.memory().is_some()) => {
                return self.provide(group, blits(None));
            }
            Op::Transfer(it) if it.memory().next().is_some() && it.size() <= LARGEST_IN_BATCH => {
                let has_used_gpu = self.latest.lock().is_some();
                let provided = has_used_gpu.then(|| self.provide(group, blits(Some(it.size()))));
                return Ok(provided.and_then(Result::ok).flatten());
            }
            Op::Map { start, rows, .. } if start.has_two_copies() => blits(Some(rows.span())),
            // Its map has usually reserved more.
            Op::Unmap(start) if start.has_two_copies() => blits(Some(0)),
            _ => return Ok(None),
        };
        let provided = self.provide(group, needs)?;
        ensure!(
            provided.is_some(),
            CL_OUT_OF_RESOURCES,
            "only a kernel can reach this memory, and there is no compiler to build one"
        );
        Ok(provided)
    }

    /// `None` if it needs the driver's kernels, and those cannot be built.
    fn provide(&self, group: &DeviceGroup, mut needs: Needs) -> Result<Option<Arc<Resources>>> {
        let mut latest = self.latest.lock();
        let gpu = group.members[self.device].gpu;
        let dies = || gpu.dies_under(group.memory.vms()[self.device].caps().backend);
        let held_layout = latest.as_ref().and_then(|held| held.scratch_layout);
        let shares_layout = needs.share_scratch(held_layout, gpu, dies);
        let size = |held: Option<&Arc<Allocation>>| held.map_or(0, |held| held.size());
        if let Some(held) = &*latest
            && held.commands.arguments.size() >= needs.arguments
            && size(held.scratch.as_ref()) >= needs.scratch
            && (!shares_layout || held_layout == needs.scratch_layout)
            && size(held.printf.as_ref()) >= needs.printf
            && size(held.staging.as_ref().map(|ring| &ring.memory)) >= needs.staging
            && (held.blit.is_some() || !needs.blits)
        {
            return Ok(Some(held.clone()));
        }
        let mut blit = latest.as_ref().and_then(|it| it.blit.clone());
        if needs.blits && blit.is_none() {
            blit = group.blit_kernels(self.device)?;
            if blit.is_none() {
                return Ok(None);
            }
        }
        let held = latest.as_deref();
        let at_least = |needed, role, part: fn(&Resources) -> Option<&Arc<Allocation>>| {
            let held = held.and_then(part).cloned();
            match size(held.as_ref()) >= needed {
                true => Ok(held),
                false => (group.memory.allocate_for_driver(self.device, role, needed)).map(Some),
            }
        };
        let packets = at_least(CommandMemory::PACKETS_SIZE, DriverMemory::Commands, |it| {
            Some(&it.commands.packets)
        })?;
        let arguments = at_least(needs.arguments, DriverMemory::Arguments, |it| {
            Some(&it.commands.arguments)
        })?;
        let (packets, arguments) = packets.zip(arguments).expect("every job needs some");
        let scratch = at_least(needs.scratch, DriverMemory::Scratch, |it| {
            it.scratch.as_ref()
        })?;
        let scratch_layout = if shares_layout {
            needs.scratch_layout
        } else {
            held_layout
        };
        let scratch_ring = (scratch_layout.zip(scratch.as_ref()))
            .map(|(layout, it)| layout.ring_at(it.address(), gpu.chip.family.scratch));
        let grown = Resources {
            commands: CommandMemory {
                packets,
                arguments,
                scratch_ring,
            },
            scratch,
            scratch_layout,
            // Cached, so that the atomics that take space in it stay on the GPU.
            printf: at_least(needs.printf, DriverMemory::Exchange, |it| {
                it.printf.as_ref()
            })?,
            staging: match held.and_then(|it| it.staging.clone()) {
                Some(ring) if ring.memory.size() >= needs.staging => Some(ring),
                _ => at_least(needs.staging, DriverMemory::Exchange, |_| None)?
                    .map(|memory| Arc::new(StagingRing::new(memory))),
            },
            blit,
        };
        Ok(Some(latest.insert(Arc::new(grown)).clone()))
    }
}

/// For a transfer of memory that has two copies. `None` if none of it can need staging.
fn staged_bytes(transfer: &Transfer) -> Option<usize> {
    let from = &transfer.source()?.operand;
    let target_needs_cpu = |at: &MemoryAt| {
        let block = at.allocation().block();
        !block.gpu_writes || block.validity() == Some(Validity::Always)
    };
    match (from, &transfer.target().operand) {
        (Operand::Host(_) | Operand::View(_), _) | (_, Operand::Host(_) | Operand::View(_)) => {
            Some(transfer.size())
        }
        (_, to) if to.memory().is_some_and(target_needs_cpu) => Some(transfer.size()),
        // Only what is mapped by then, and a map has usually reserved more.
        (Operand::Svm(_), _) | (_, Operand::Svm(_)) => Some(0),
        _ => None,
    }
}

/// The kernel would refuse such a submission.
fn check_fits(
    launch: Launch<'_>,
    memory: &MemoryManager,
    gpu: &Gpu,
    device: DeviceIndex,
) -> Result<()> {
    let (blocks, bytes) = launch.most_added_to(None);
    let bytes = bytes + memory.unlisted_system_bytes();
    if blocks <= gpu.max_resident_objects && bytes <= gpu.system_memory_bytes {
        return Ok(());
    }
    // Spare blocks of USM are resident too.
    if memory.unlisted_system_bytes() > 0 {
        memory.empty_caches();
    }
    let mut list = residency_of([launch], device);
    let (entries, bytes) = (
        list.handles().len(),
        list.system_bytes() + memory.unlisted_system_bytes(),
    );
    ensure!(
        entries <= gpu.max_resident_objects,
        CL_OUT_OF_RESOURCES,
        "the launch needs {entries} buffer objects resident; a submission can list {}",
        gpu.max_resident_objects
    );
    ensure!(
        bytes <= gpu.system_memory_bytes,
        CL_MEM_OBJECT_ALLOCATION_FAILURE,
        "the launch needs {bytes} bytes of system memory resident; the GPU can map {} at once \
         (amdgpu.gttsize)",
        gpu.system_memory_bytes
    );
    Ok(())
}
