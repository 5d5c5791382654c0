//! Steps that make memory and give it back, with no regard for the commands that still use it.

use super::memory::{Access, Kind, Memory, Name, Place};
use super::order::{Failure, Step, command};
use super::sequence::Sequence;
use crate::support::*;

impl Sequence {
    pub fn create_memory(&mut self) -> Step {
        let kind = self.random.choice(self.kinds_on_offer()).unwrap();
        let size = match self.random.u8(..24) {
            0 => self.random.usize(MIB - 4096..3 * MIB),
            1 => self.random.choice([4096, 65536, MIB, 2 * MIB]).unwrap(),
            _ => self.any_size(256 << 10),
        };
        self.create(kind, size)
    }

    fn create(&mut self, kind: Kind, size: usize) -> Step {
        let mut memory = Memory::new(kind, self.any_bytes(size));
        let index = self.memories.len();
        eprintln!("  create {kind:?} {index} of {size} bytes");
        let is_filled = match kind {
            Kind::Buffer => self.create_buffer(&mut memory)?,
            Kind::CoarseSvm | Kind::FineSvm => self.allocate_svm(&mut memory).map(|()| false)?,
            Kind::Usm(kind) => self.allocate_usm(kind, &mut memory).map(|()| false)?,
            Kind::SystemSvm => {
                memory.pointer = Some(self.host_copy(&memory.bytes));
                true
            }
        };
        let place = memory.places(index).next().unwrap();
        self.memories.push(memory);
        if is_filled {
            return Ok(());
        }
        if kind.is_fine_grain() && self.random.bool() {
            let bytes = &self.memories[index].bytes;
            // SAFETY: the allocation is new, and has that size.
            unsafe { place.pointer_to(0).cast::<u8>().copy_from(bytes.as_ptr(), size) };
            return Ok(());
        }
        // New memory may hold anything, so the model cannot go on without this.
        self.write_part(&place, place.whole()).map_err(|_| Failure::Lost)
    }

    /// `CL_MEM_COPY_HOST_PTR` with an SVM pointer.
    pub fn create_buffer_from_svm(&mut self) -> Step {
        let (place, part) = self.any_operand(false)?;
        if place.is_buffer() || place.owner.is_some() {
            return Ok(());
        }
        let access = place.access(&part, false);
        self.define(&access)?;
        self.order.wait_for(&self.conflicts(&[access]))?;
        eprintln!("  create Buffer {} from {part:?} of {place}", self.memories.len());
        let (size, from) = (part.len(), place.pointer_to(part.start));
        let buffer = create!(clCreateBuffer(self.context.0, CL_MEM_COPY_HOST_PTR, size, from));
        let buffers = vec![(Buffer(self.order.accept(buffer)?), 0..size)];
        let memory = Memory::new(Kind::Buffer, self.model(&place, &part).to_vec());
        self.memories.push(Memory { buffers, ..memory });
        Ok(())
    }

    /// At any alignment, between neighbours on the heap.
    fn host_copy(&mut self, bytes: &[u8]) -> *mut u8 {
        let padding = self.random.usize(..64);
        self.host_memory.push([&vec![0; padding], bytes].concat());
        self.host_memory.last_mut().unwrap()[padding..].as_mut_ptr()
    }

    /// Gives whether it holds the model's bytes already.
    fn create_buffer(&mut self, memory: &mut Memory) -> Step<bool> {
        let (allocate, copy) = (CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR);
        let flags = self
            .random
            .choice([0, 0, copy, allocate, allocate | copy, CL_MEM_USE_HOST_PTR])
            .unwrap();
        let host = match flags {
            CL_MEM_USE_HOST_PTR => self.host_copy(&memory.bytes).cast(),
            _ if flags & copy != 0 => address_of(&memory.bytes[..]),
            _ => null_mut(),
        };
        eprintln!("    with flags {flags:#x}");
        let size = memory.bytes.len();
        let buffer =
            self.order.accept(create!(clCreateBuffer(self.context.0, flags, size, host)))?;
        memory.buffers.push((Buffer(buffer), 0..size));
        Ok(!host.is_null())
    }

    fn allocate_svm(&mut self, memory: &mut Memory) -> Step {
        let flags = if memory.kind == Kind::FineSvm { FINE_GRAIN } else { CL_MEM_READ_WRITE };
        let alignment = self.random.choice([0, 0, 4, 128]).unwrap();
        let pointer = cl!(clSVMAlloc(self.context.0, flags, memory.bytes.len(), alignment));
        self.order.accept(if pointer.is_null() { Err(CL_OUT_OF_RESOURCES) } else { Ok(()) })?;
        eprintln!("    at {pointer:?}");
        assert!(pointer.addr().is_multiple_of(if alignment == 0 {
            128
        } else {
            alignment as usize
        }));
        memory.pointer = Some(pointer.cast());
        Ok(())
    }

    /// Shared USM may have a device or none, and is for all devices either way.
    fn allocate_usm(&mut self, kind: UsmKind, memory: &mut Memory) -> Step {
        let index = self.random.usize(..self.devices.len());
        let has_device = kind == UsmKind::Device || self.random.bool();
        let device = if has_device { self.devices[index] } else { null_mut() };
        let usm = self.context.allocate_usm((kind, device), &[], memory.bytes.len(), 0);
        // Device USM never spills. Freed memory counts while commands hold it, and slabs have slack.
        let asked: usize = self.memories.iter().chain([&*memory]).map(|it| it.bytes.len()).sum();
        let vram_may_be_full = 2 * asked as u64 > device_info(CL_DEVICE_GLOBAL_MEM_SIZE).get();
        if kind == UsmKind::Device && vram_may_be_full && matches!(usm, Err(CL_OUT_OF_RESOURCES)) {
            return Err(Failure::Refused);
        }
        memory.pointer = Some(self.order.accept(usm)?.into_raw().cast());
        memory.owner = (kind == UsmKind::Device).then_some(index);
        eprintln!("    at {:?}, owned by {:?}", memory.pointer.unwrap(), memory.owner);
        Ok(())
    }

    /// A sub-buffer of a buffer, or a buffer over SVM.
    pub fn create_sub_buffer(&mut self) -> Step {
        let place =
            self.any_place(false, |place| place.kind != Kind::SystemSvm && !place.kind.is_usm())?;
        let memory = &self.memories[place.memory];
        let (buffer, part) = match place.name {
            Name::Pointer(pointer) if memory.buffers.is_empty() => {
                eprintln!("  buffer over {place}");
                let flags = CL_MEM_USE_HOST_PTR;
                (
                    create!(clCreateBuffer(self.context.0, flags, place.size, pointer.cast())),
                    place.whole(),
                )
            }
            Name::Buffer(parent) if !is_sub_buffer(parent) => {
                let bits =
                    |device| info!(clGetDeviceInfo(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN)).unwrap();
                let bits =
                    self.devices.iter().map(|&device| bits(device).get::<u32>()).max().unwrap();
                let part = self.any_part(place.size);
                let part = part.start - part.start % (bits as usize / 8)..part.end;
                eprintln!("  sub-buffer {part:?} of {place}");
                let region = cl_buffer_region { origin: part.start, size: part.len() };
                let kind = CL_BUFFER_CREATE_TYPE_REGION;
                (create!(clCreateSubBuffer(parent, 0, kind, address_of(&region))), part)
            }
            _ => return Ok(()),
        };
        let buffer = Buffer(self.order.accept(buffer)?);
        self.memories[place.memory].buffers.push((buffer, part));
        Ok(())
    }

    pub fn release_memory(&mut self) -> Step {
        let place = self.any_place(true, |place| place.kind != Kind::SystemSvm)?;
        self.release(&place)
    }

    /// The new memory is likely to get the old one's place, if the driver gives that up too soon.
    pub fn replace_memory_of_a_launch(&mut self) -> Step {
        let place = self.launch_indirectly()?;
        if place.kind == Kind::SystemSvm || self.is_mapped(&Access::to_all_of(place.memory, true)) {
            return Ok(());
        }
        self.release(&place)?;
        self.create(place.kind, place.size)
    }

    fn release(&mut self, place: &Place) -> Step {
        let memory = &mut self.memories[place.memory];
        match place.name {
            Name::Buffer(handle) => {
                eprintln!("  release {place}");
                memory.buffers.retain(|(buffer, _)| buffer.0 != handle);
                self.recordings.iter_mut().for_each(|it| it.note_release(handle));
            }
            Name::Pointer(pointer) if memory.buffers.is_empty() => {
                let free = if place.kind.is_usm() { Self::free_usm } else { Self::free_svm };
                free(self, place.memory, pointer.cast())?;
                self.memories[place.memory].pointer = None;
            }
            Name::Pointer(_) => {}
        }
        self.launchers.iter_mut().for_each(|launcher| launcher.forget(place.memory));
        Ok(())
    }

    fn free_svm(&mut self, memory: usize, mut pointer: *mut c_void) -> Step {
        let all = [Access::to_all_of(memory, true)];
        match self.random.u8(..3) {
            0 => {
                eprintln!("  enqueue the freeing of {memory}");
                let free = command!(clEnqueueSVMFree(1, &mut pointer, None, null_mut()));
                return self.enqueue(&all, false, free).map(drop);
            }
            1 => self.order.wait_for(&self.conflicts(&all))?,
            // The one step past the specification: docs/using/svm.md promises that this is safe.
            _ => {}
        }
        eprintln!("  free {memory}");
        cl!(clSVMFree(self.context.0, pointer));
        Ok(())
    }

    /// As for SVM, rescl promises that a free is safe while commands use the memory.
    fn free_usm(&mut self, memory: usize, pointer: *mut c_void) -> Step {
        let blocks = self.random.u8(..3) == 0;
        if blocks {
            // It may wait for any launch with an indirect-access flag.
            self.order.open_all_gates();
        }
        eprintln!("  free {memory}, blocking: {blocks}");
        self.context.free_usm(pointer, blocks).unwrap();
        Ok(())
    }

    pub fn free_remaining_svm(&mut self) {
        for memory in self.memories.iter_mut().filter(|memory| memory.kind != Kind::SystemSvm) {
            memory.buffers.clear();
            match memory.pointer.take().map(<*mut u8>::cast) {
                Some(usm) if memory.kind.is_usm() => self.context.free_usm(usm, false).unwrap(),
                Some(svm) => cl!(clSVMFree(self.context.0, svm)),
                None => {}
            }
        }
    }
}

fn is_sub_buffer(buffer: Handle) -> bool {
    !info!(clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT))
        .unwrap()
        .get::<Handle>()
        .is_null()
}
