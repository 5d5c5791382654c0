//! Runs launches on a ring: encodes, submits, waits, and collects what the GPU left.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::clock::{Calibration, now};
use super::kernarg::dispatch_packet;
use super::launch::Launch;
use super::{Context, Result};
use crate::cmdstream::{Dispatch, Encoder};
use crate::compiler::{KernelInfo, PrintfFormats};
use crate::hw::{Gpu, Loss, Ring, Submission};
use crate::mm::Allocation;

// Offsets in a launch's command memory. The IB comes first.
const TIMESTAMPS: usize = 3968;
const DISPATCH_PACKET: usize = 4032;
const ARGUMENTS: usize = 4096;
/// The compiler widens loads of arguments, up to 16 dwords, past the last one.
const ARGUMENT_OVERREAD: usize = 64;

pub fn command_bytes(kernel: &KernelInfo) -> usize {
    ARGUMENTS + kernel.kernarg_size as usize + ARGUMENT_OVERREAD
}

pub struct Engine {
    ring: Mutex<Box<dyn Ring>>,
    pub context: Arc<Context>,
    pub device: usize,
    profiles: bool,
}

impl Engine {
    pub fn new(context: Arc<Context>, device: usize, profiles: bool) -> Result<Self> {
        let ring = Mutex::new(context.memory.vm(device).create_ring()?);
        Ok(Self {
            ring,
            context,
            device,
            profiles,
        })
    }

    fn gpu(&self) -> &'static Gpu {
        &self.context.devices()[self.device].gpu
    }

    /// Returns when the launch ran, if the engine profiles. Any failure loses the context,
    /// since commands behind this one were queued on the strength of its results.
    pub fn run(&self, launch: &Launch) -> Result<Option<Range<u64>>> {
        self.submit_and_wait(launch)
            .map_err(|loss| self.context.lose(self.describe(launch, loss)))
    }

    fn submit_and_wait(&self, launch: &Launch) -> std::result::Result<Option<Range<u64>>, Loss> {
        // Holding the ring is what gives this launch the queue's workspace.
        let mut ring = self.ring.lock();
        let Launch { commands, code, .. } = launch;
        let indirect_buffer = self.encode(launch);
        assert!(indirect_buffer.len() <= TIMESTAMPS);
        let arguments = commands.address() + ARGUMENTS as u64;
        let packet = dispatch_packet(
            &launch.grid,
            code.private_bytes(),
            launch.lds_bytes,
            arguments,
        );
        // SAFETY: the queue's previous submission has ended, and the next waits for the ring.
        unsafe {
            commands.write(0, &indirect_buffer);
            commands.write(DISPATCH_PACKET, &packet);
            commands.write(ARGUMENTS, launch.arguments.bytes());
            if let Some(buffer) = &launch.printf {
                buffer.write(0, &PrintfFormats::buffer_header(buffer.size() as u64));
            }
        }

        tracing::info!(
            "submitting `{}` to {} with a residency list of {}:\n{}",
            code.info().name,
            self.gpu().node.display(),
            launch.resident.entries().len(),
            launch.resident
        );
        let fence = ring.submit(&Submission {
            commands: commands.address(),
            command_bytes: indirect_buffer.len() as u32,
            resident: &launch.resident.handles(self.device),
        })?;
        let outcome = ring.wait(fence);

        // Also after a fault: that is when the output is needed most.
        if let Some(buffer) = &launch.printf {
            // SAFETY: the submission has ended.
            let records = unsafe { buffer.bytes() };
            print(&code.module.code.printf_formats().render(records));
        }
        outcome?;
        Ok(self
            .profiles
            .then(|| self.read_timestamps(commands))
            .transpose()?)
    }

    fn encode(&self, launch: &Launch) -> Vec<u8> {
        let at = |offset: usize| launch.commands.address() + offset as u64;
        let mut encoder = Encoder::new(self.gpu().chip.family, self.gpu().topology);
        encoder.acquire_host_writes();
        if self.profiles {
            encoder.timestamp(at(TIMESTAMPS));
        }
        encoder.dispatch(&Dispatch {
            entry: launch.code.entry(),
            program: &launch.code.program(),
            grid: &launch.grid,
            lds_bytes: launch.lds_bytes,
            private_bytes: launch.code.private_bytes(),
            scratch: launch.scratch,
            arguments: at(ARGUMENTS),
            dispatch_packet: at(DISPATCH_PACKET),
        });
        encoder.wait_for_dispatches();
        if self.profiles {
            encoder.timestamp(at(TIMESTAMPS + 8));
        }
        encoder.finish()
    }

    fn read_timestamps(&self, commands: &Allocation) -> crate::hw::Result<Range<u64>> {
        let ticks = self.context.memory.vm(self.device).clock()?;
        let clock = Calibration {
            ticks,
            time: now(),
            counter_khz: self.gpu().counter_khz,
        };
        // SAFETY: the submission has ended.
        let stamps = &unsafe { commands.bytes() }[TIMESTAMPS..];
        let time = |index: usize| clock.time_of(u64::from_le_bytes(stamps.as_chunks().0[index]));
        Ok(time(0)..time(1))
    }

    fn describe(&self, launch: &Launch, loss: Loss) -> String {
        let mut text = format!("kernel `{}`: {loss}", launch.code.info().name);
        if let Loss::Fault { page, .. } = loss
            && let Some((allocation, _)) = self.context.svm.containing(page)
            && !launch.resident.contains(&allocation)
        {
            text += &format!(
                "\nthat is in the SVM allocation of {} bytes at {:#}, which is neither an argument \
                 of the kernel nor in its CL_KERNEL_EXEC_INFO_SVM_PTRS",
                allocation.size(),
                allocation.address()
            );
        }
        text
    }
}

/// Writes through C's `stdout`, so that the text keeps its place among the application's own.
fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the slice is valid for its length, and stdio locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
