//! One sequence: a context, and random steps in it.

use std::ops::Range;

use fastrand::Rng;

use super::launches::Launcher;
use super::mappings::Mapping;
use super::memory::{Access, Kind, Memory, Place};
use super::order::{Events, Failure, Id, Order, Step};
use super::other_context::OtherContext;
use super::replays::Recording;
use super::transfers::Staged;
use crate::support::*;

pub struct Sequence {
    pub random: Rng,
    pub order: Order,
    pub memories: Vec<Memory>,
    pub mappings: Vec<Mapping>,
    pub staged: Vec<Staged>,
    pub launchers: Vec<Launcher>,
    pub recordings: Vec<Recording>,
    /// While it is there, work is recorded in it and not enqueued.
    pub open_recording: Option<Recording>,
    /// Whether it has USM and command buffers. Half do not, and so make more of the other steps.
    pub is_extended: bool,
    pub devices: Vec<Handle>,
    pub context: Context,
    /// Made when a step first needs it.
    pub other_context: Option<OtherContext>,
    /// The application's own memory under buffers and system SVM, which outlives the rest.
    pub host_memory: Vec<Vec<u8>>,
}

type Action = fn(&mut Sequence) -> Step;

/// Each kind of step, with its weight.
const STEPS: [(usize, Action); 23] = [
    (5, Sequence::create_memory),
    (3, Sequence::create_sub_buffer),
    (3, Sequence::release_memory),
    (14, Sequence::launch),
    (2, Sequence::replace_memory_of_a_launch),
    (1, Sequence::replace_kernel),
    (5, Sequence::write),
    (6, Sequence::read),
    (6, Sequence::copy),
    (4, Sequence::fill),
    (2, Sequence::migrate),
    (1, Sequence::create_buffer_from_svm),
    (7, Sequence::map),
    (6, Sequence::unmap),
    (2, Sequence::use_any_mapping),
    (1, Sequence::map_again_behind_a_gate),
    (2, Sequence::use_mapping_in_other_context),
    (3, Sequence::touch_fine_grain),
    (6, |sequence| sequence.order.use_any_event()),
    (2, |sequence| {
        sequence.order.open_any_gate();
        Ok(())
    }),
    (1, |sequence| {
        let queue = sequence.order.any_queue();
        sequence.order.finish(queue)
    }),
    (1, |sequence| {
        let queue = sequence.order.any_queue();
        sequence.order.enqueue_marker(queue, true).map(drop)
    }),
    (1, |sequence| match sequence.random.bool() {
        true => sequence.order.add_queue(),
        false => sequence.order.release_queue(),
    }),
];

const COMMAND_BUFFER_STEPS: [(usize, Action); 4] = [
    (5, Sequence::record_command_buffer),
    (14, Sequence::replay),
    (7, Sequence::update_a_launch),
    (1, Sequence::release_command_buffer),
];

impl Sequence {
    /// Gives whether it ran to its end, which only a `faulty` machine may prevent.
    pub fn run(seed: u64, faulty: bool) -> bool {
        let context = match Context::new(&[], &devices()) {
            Ok(context) => context,
            Err(CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY | CL_DEVICE_NOT_AVAILABLE)
                if faulty =>
            {
                return false;
            }
            Err(status) => panic!("clCreateContext gave {status}"),
        };
        Self::run_in(context, seed, faulty)
    }

    pub fn run_in(context: Context, seed: u64, faulty: bool) -> bool {
        let (mut random, devices) = (Rng::with_seed(seed), devices());
        let order = Order::new(context.clone(), random.fork(), faulty);
        let (memories, mappings, staged, launchers, host_memory) = Default::default();
        let mut sequence = Self {
            random,
            order,
            memories,
            mappings,
            staged,
            launchers,
            recordings: Vec::new(),
            open_recording: None,
            is_extended: seed % 2 == 1,
            devices,
            context,
            other_context: None,
            host_memory,
        };
        let cancels = sequence.random.u8(..10) == 0;
        let outcome = sequence
            .take_steps()
            .and_then(|()| if cancels { Ok(()) } else { sequence.read_everything() });
        sequence.order.wind_down(cancels);
        sequence.check_reads(!cancels);
        sequence.free_remaining_svm();
        outcome.is_ok()
    }

    /// Has each device run a kernel, in a context that is then released.
    pub fn warm_up() {
        let gpu = Gpu::open();
        let (kernel, data) = (gpu.kernel(INCREMENT), gpu.buffer(&[0_u32; 1 << 16]));
        for device in devices() {
            gpu.context.queue(device, 0).unwrap().run(kernel.set(&[&data]), 1 << 16);
        }
        assert_eq!(gpu.queue.read::<u32>(&data)[9] as usize, devices().len());
    }

    fn take_steps(&mut self) -> Step {
        for _ in 0..self.random.usize(1..=3) {
            self.order.add_queue()?;
        }
        self.build_kernels()?;
        let steps = STEPS.iter().chain(COMMAND_BUFFER_STEPS.iter().filter(|_| self.is_extended));
        let deck: Vec<_> = steps.flat_map(|&(weight, step)| vec![step; weight]).collect();
        for turn in 0..self.random.usize(10..120) {
            let step =
                if turn < 3 { Self::create_memory } else { deck[self.random.usize(..deck.len())] };
            if step(self) == Err(Failure::Lost) {
                return Err(Failure::Lost);
            }
            self.check_reads(false);
        }
        Ok(())
    }

    fn read_everything(&mut self) -> Step {
        while !self.mappings.is_empty() {
            self.unmap()?;
        }
        let mut reads = Vec::new();
        for place in self.places() {
            reads.push(self.read_part(&place, place.whole())?);
        }
        self.order.wait_for(&reads)
    }

    pub fn places(&self) -> Vec<Place> {
        self.memories.iter().enumerate().flat_map(|(index, memory)| memory.places(index)).collect()
    }

    /// A place that suits, and that no mapping keeps from being read or, if `writes`, written.
    pub fn any_place(&mut self, writes: bool, suits: impl Fn(&Place) -> bool) -> Step<Place> {
        let (mut places, device) =
            (self.places(), self.open_recording.as_ref().map(|it| it.device));
        places.retain(|place| place.suits_device(device));
        places
            .retain(|place| suits(place) && !self.is_mapped(&place.access(&place.whole(), writes)));
        self.random.choice(places).ok_or(Failure::Refused)
    }

    pub fn is_mapped(&self, access: &Access) -> bool {
        self.mappings.iter().any(|mapping| mapping.access.conflicts_with(access))
    }

    /// From 1 to `most`, with each order of magnitude as likely as the next.
    pub fn any_size(&mut self, most: usize) -> usize {
        let bits = self.random.u32(..=most.ilog2());
        self.random.usize(1 << bits..2 << bits).min(most)
    }

    pub fn any_part(&mut self, size: usize) -> Range<usize> {
        let length = if self.random.u8(..6) == 0 { size } else { self.any_size(size) };
        let start = self.any_start(size, length);
        start..start + length
    }

    /// Favours the ends, and the round offsets that fast paths look for.
    pub fn any_start(&mut self, size: usize, length: usize) -> usize {
        let anywhere = self.random.usize(..=size - length);
        self.random
            .choice([0, size - length, anywhere & !15, anywhere & !4095, anywhere, anywhere])
            .unwrap()
    }

    pub fn any_bytes(&mut self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.random.fill(&mut bytes);
        bytes
    }

    /// The commands that `accesses` must come after.
    pub fn conflicts(&self, accesses: &[Access]) -> Vec<Id> {
        let conflicts = accesses.iter().flat_map(|access| {
            let uses = self.memories[access.memory].uses.iter();
            uses.filter(|(_, other)| other.conflicts_with(access)).map(|&(id, _)| id)
        });
        conflicts.collect()
    }

    pub fn enqueue(
        &mut self,
        accesses: &[Access],
        blocks: bool,
        call: impl FnOnce(Handle, Events) -> cl_int,
    ) -> Step<Id> {
        let queue = self.order.any_queue();
        self.enqueue_on(queue, accesses, blocks, call)
    }

    pub fn enqueue_on(
        &mut self,
        queue: usize,
        accesses: &[Access],
        blocks: bool,
        call: impl FnOnce(Handle, Events) -> cl_int,
    ) -> Step<Id> {
        let id = self.order.enqueue(queue, self.conflicts(accesses), blocks, call)?;
        self.note_uses(id, accesses);
        Ok(id)
    }

    pub fn note_uses(&mut self, id: Id, accesses: &[Access]) {
        for access in accesses {
            self.memories[access.memory].uses.push((id, access.clone()));
        }
    }

    pub fn model(&mut self, place: &Place, part: &Range<usize>) -> &mut [u8] {
        &mut self.memories[place.memory].bytes[place.in_memory(part)]
    }

    pub fn kinds_on_offer(&self) -> Vec<Kind> {
        let system = has_system_svm().then_some(Kind::SystemSvm);
        let usm = UsmKind::ALL.map(Kind::Usm).into_iter().filter(|_| self.is_extended);
        [Kind::Buffer, Kind::Buffer, Kind::CoarseSvm, Kind::FineSvm]
            .into_iter()
            .chain(system)
            .chain(usm)
            .collect()
    }
}
