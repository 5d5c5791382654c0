//! Steps that launch the kernels of kernels.cl, setting only what has changed since the last time.

use std::ops::Range;

use super::memory::{Access, Kind, Memory, Name, Place};
use super::order::Step;
use super::sequence::Sequence;
use super::settings::{Settings, set_salt};
use super::work::Work;
use crate::support::*;

const KERNELS: [&CStr; 3] = [c"direct", c"indirect", c"with_scratch"];
pub const MOST_ITEMS: usize = 700;
const PAST_THE_END: Range<usize> = usize::MAX - 1..usize::MAX;

/// A kernel object, and what it has been told.
pub struct Launcher {
    kernel: Kernel,
    name: &'static CStr,
    shape: Option<Shape>,
    /// The allocations in its exec-info set, unless one of them has been freed.
    declared: Option<Vec<usize>>,
}

/// All arguments but the salt.
#[derive(Clone)]
pub struct Shape {
    /// The target and the source, each with its offset.
    pub sides: [(Place, usize); 2],
    pub items: usize,
    stride: usize,
}

#[derive(Clone)]
pub struct Launch {
    /// It is good only until the step ends.
    pub kernel: Handle,
    name: &'static CStr,
    pub shape: Shape,
    /// What it uses by having it in its exec-info set.
    pub declared: Vec<Access>,
    pub salt: u8,
}

impl Launcher {
    pub fn forget(&mut self, memory: usize) {
        self.shape.take_if(|shape| shape.sides.iter().any(|(place, _)| place.memory == memory));
        self.declared.take_if(|declared| declared.contains(&memory));
    }
}

fn is_indirect(name: &CStr) -> bool {
    name == c"indirect"
}

impl Launch {
    pub fn is_indirect(&self) -> bool {
        is_indirect(self.name)
    }

    pub fn apply(&self, memories: &mut [Memory]) {
        let Shape { sides: [(to, to_offset), (from, from_offset)], items, stride } = &self.shape;
        for i in (0..*items).map(|item| item * stride) {
            let addend = memories[from.memory].bytes[from.start + from_offset + i];
            let byte = &mut memories[to.memory].bytes[to.start + to_offset + i];
            *byte = stir(*byte, addend, self.salt);
        }
    }
}

impl std::fmt::Display for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Shape { sides: [(to, to_offset), (from, from_offset)], items, stride } = &self.shape;
        write!(f, "{:?} on {items} bytes, {stride} apart, ", self.name)?;
        write!(f, "at {to_offset} of {to} from {from_offset} of {from}")
    }
}

impl Shape {
    pub fn accesses(&self) -> Vec<Access> {
        let span = (self.items - 1) * self.stride + 1;
        let sides = self.sides.iter().zip([true, false]);
        sides
            .map(|((place, offset), writes)| place.access(&(*offset..offset + span), writes))
            .collect()
    }
}

pub fn build_program(context: &Context) -> Result<Program, cl_int> {
    let source = include_str!("kernels.cl");
    let (mut text, length) = (source.as_ptr().cast(), source.len());
    let program = Program(create!(clCreateProgramWithSource(context.0, 1, &mut text, &length))?);
    api::check(program.build("-cl-std=CL3.0")).map(|()| program)
}

/// What each kernel makes of a byte.
pub fn stir(to: u8, from: u8, salt: u8) -> u8 {
    to.wrapping_mul(3).wrapping_add(from).wrapping_add(salt)
}

impl Sequence {
    pub fn build_kernels(&mut self) -> Step {
        let program = self.order.accept(build_program(&self.context))?;
        for name in KERNELS {
            let kernel = self.order.accept(program.kernel(name))?;
            self.launchers.push(Launcher { kernel, name, shape: None, declared: Some(Vec::new()) });
        }
        Ok(())
    }

    /// Puts a clone in a kernel's place, and releases the original under its launches.
    pub fn replace_kernel(&mut self) -> Step {
        let launcher = &mut self.launchers[self.random.usize(..KERNELS.len())];
        eprintln!("  clone and release {:?}", launcher.name);
        launcher.kernel = Kernel(self.order.accept(create!(clCloneKernel(launcher.kernel.0)))?);
        Ok(())
    }

    pub fn launch(&mut self) -> Step {
        let index = self.random.choice([0, 0, 0, 1, 1, 2]).unwrap();
        self.launch_kernel(index).map(drop)
    }

    /// Gives the memory that it writes.
    pub fn launch_indirectly(&mut self) -> Step<Place> {
        let [(to, _), _] = self.launch_kernel(1)?.sides;
        Ok(to)
    }

    fn launch_kernel(&mut self, index: usize) -> Step<Shape> {
        let (name, device) = (KERNELS[index], self.open_recording.as_ref().map(|it| it.device));
        let kept = self.launchers[index].shape.clone().filter(|shape| {
            shape.sides.iter().all(|(place, _)| place.suits_device(device))
                && !shape.accesses().iter().any(|access| self.is_mapped(access))
        });
        let (shape, mut settings) = match kept {
            Some(shape) if self.random.u8(..3) == 0 => (shape, Settings::default()),
            _ => self.any_shape(name, device)?,
        };
        let mut declared = Vec::new();
        if is_indirect(name) {
            let kept = self.launchers[index].declared.take();
            let set = self.declare(kept, &shape, &mut settings);
            declared = self.uses_of_set(&set);
            self.launchers[index].declared = Some(set);
        }
        settings.give_to(&self.launchers[index].kernel);
        self.launchers[index].shape = Some(shape.clone());
        let kernel = self.launchers[index].kernel.0;
        let mut launch = Launch { kernel, name, shape, declared, salt: 0 };
        for _ in 0..self.random.choice([1, 1, 1, 1, 2, 3, 12]).unwrap() {
            eprintln!("  {launch}");
            launch.salt = self.random.u8(..);
            set_salt(&self.launchers[index].kernel, launch.salt);
            self.submit(Work::Launch(launch.clone()))?;
        }
        Ok(launch.shape)
    }

    /// Gives a recorded launch other memory, and returns what its update must say.
    pub fn reshape(&mut self, launch: &mut Launch, device: usize) -> Step<Settings> {
        let (shape, mut settings) = self.any_shape(launch.name, Some(device))?;
        if launch.is_indirect() {
            let set = self.declare(None, &shape, &mut settings);
            launch.declared = self.uses_of_set(&set);
        }
        launch.shape = shape;
        Ok(settings)
    }

    fn any_shape(&mut self, name: &CStr, device: Option<usize>) -> Step<(Shape, Settings)> {
        let is_indirect = is_indirect(name);
        let suits =
            |place: &Place| place.suits_device(device) && !(is_indirect && place.is_buffer());
        let to = self.any_place(true, suits)?;
        let from = self.any_place(false, |place| suits(place) && place.suits_device(to.owner))?;
        // Work-items would race if the two sides overlapped in any other way than exactly.
        let is_in_place = to.memory == from.memory;
        let from = if is_in_place { to.clone() } else { from };
        let room = to.size.min(from.size);
        let items = self.any_size(room.min(MOST_ITEMS));
        let stride = self.random.choice([1, room / items]).unwrap();
        let span = (items - 1) * stride + 1;
        let to_offset = self.any_start(to.size, span);
        let from_offset = if is_in_place { to_offset } else { self.any_start(from.size, span) };
        let shape = Shape { sides: [(to, to_offset), (from, from_offset)], items, stride };

        let mut settings = Settings::default();
        for ((place, offset), position) in shape.sides.iter().zip([0, 2]) {
            // An SVM argument may point anywhere into its allocation.
            let inside = if place.is_buffer() { 0 } else { self.random.usize(..=*offset) };
            match place.name {
                Name::Buffer(buffer) => settings.add_value(position, buffer),
                _ if is_indirect => settings.add_value(position, place.pointer_to(inside)),
                _ => settings.pointers.push((
                    position,
                    place.pointer_to(inside),
                    place.kind.is_usm(),
                )),
            }
            settings.add_value(position + 1, (offset - inside) as u64);
        }
        settings.add_value(4, stride as u32);
        if is_indirect {
            self.declare_usm(&shape, &mut settings);
        }
        Ok((shape, settings))
    }

    /// Each side that is USM is reached through its kind's flag, or else through the set of USM.
    fn declare_usm(&mut self, shape: &Shape, settings: &mut Settings) {
        let mut listed = Vec::new();
        for (kind, name) in UsmKind::ALL.into_iter().zip(INDIRECT_FLAGS) {
            let is_set = self.is_extended && self.random.bool();
            settings.add_exec_info(name, &cl_bool::from(is_set));
            let sides = shape.sides.iter().filter(|(it, _)| it.kind == Kind::Usm(kind) && !is_set);
            listed.extend(sides.map(|(place, offset)| place.pointer_to(*offset)));
        }
        settings.add_exec_info(CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, &listed[..]);
    }

    /// Keeps the set of SVM if it will do, and otherwise makes one with entries to spare.
    fn declare(
        &mut self,
        kept: Option<Vec<usize>>,
        shape: &Shape,
        settings: &mut Settings,
    ) -> Vec<usize> {
        let sides = shape.sides.iter().map(|(place, _)| place);
        let needed = sides.filter(|place| place.kind != Kind::SystemSvm && !place.kind.is_usm());
        let needed: Vec<_> = needed.map(|place| place.memory).collect();
        let is_free = |sequence: &Self, memory| {
            needed.contains(&memory) || !sequence.is_mapped(&Access::to_all_of(memory, false))
        };
        let kept = kept.filter(|declared| {
            needed.iter().all(|memory| declared.contains(memory))
                && declared.iter().all(|&memory| is_free(self, memory))
        });
        kept.unwrap_or_else(|| {
            let mut declared: Vec<_> = (0..self.memories.len()).collect();
            declared.retain(|&memory| {
                let Memory { pointer, kind, .. } = self.memories[memory];
                pointer.is_some() && !kind.is_usm() && is_free(self, memory) && self.random.bool()
            });
            declared.extend(&needed);
            self.random.shuffle(&mut declared);
            eprintln!("  declare {declared:?}");
            let anywhere_in = |&memory: &usize| {
                let memory = &self.memories[memory];
                memory.pointer.unwrap().wrapping_add(self.random.usize(..memory.bytes.len()))
            };
            let pointers: Vec<_> = declared.iter().map(anywhere_in).collect();
            settings.add_exec_info(CL_KERNEL_EXEC_INFO_SVM_PTRS, &pointers[..]);
            declared
        })
    }

    /// A range past the end orders a launch before the allocation's freeing, and with nothing else.
    fn uses_of_set(&self, set: &[usize]) -> Vec<Access> {
        let reading = |memory| Access::to_all_of(memory, false);
        let uses = set.iter().map(|&memory| match self.memories[memory].kind {
            Kind::CoarseSvm => reading(memory),
            _ => Access { range: PAST_THE_END, bytes: PAST_THE_END, ..reading(memory) },
        });
        uses.collect()
    }
}
