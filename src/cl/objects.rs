//! What each kind of handle stands for: an object of the runtime, the objects that it keeps alive,
//! and what queries must give back as it was given.

use std::sync::{Arc, LazyLock, OnceLock};

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

use super::ffi::args::Properties;
use super::ffi::handle::{self, Handle, Ref, WeakRef, kinds};
use crate::cmdstream::image;
use crate::error::{Result, ensure, error};
use crate::hw::Textures;
use crate::mm::{DeviceIndex, PerDevice};
use crate::os::sync::Mutex;
use crate::os::{fork, logger};
use crate::runtime::{self, Feature};
use crate::{callback, debug, sched};

kinds! {
    Platform: b"rescl.pl", "platform", CL_INVALID_PLATFORM;
    Device: b"rescl.de", "device", CL_INVALID_DEVICE;
    Context: b"rescl.co", "context", CL_INVALID_CONTEXT;
    Queue: b"rescl.qu", "command queue", CL_INVALID_COMMAND_QUEUE;
    Memory: b"rescl.me", "memory object", CL_INVALID_MEM_OBJECT;
    Sampler: b"rescl.sa", "sampler", CL_INVALID_SAMPLER;
    Program: b"rescl.pr", "program", CL_INVALID_PROGRAM;
    Kernel: b"rescl.ke", "kernel", CL_INVALID_KERNEL;
    Event: b"rescl.ev", "event", CL_INVALID_EVENT;
    CommandBuffer: b"rescl.cb", "command buffer", CL_INVALID_COMMAND_BUFFER_KHR;
    MutableCommand: b"rescl.mc", "mutable command", CL_INVALID_MUTABLE_COMMAND_KHR;
}

static INSTALLED_FEATURES: OnceLock<&'static [Feature]> = OnceLock::new();

pub struct Platform {
    /// Found on first use: a loader opens every driver, also for programs that never use this one.
    devices: LazyLock<Vec<Ref<Device>>>,
}

impl Platform {
    /// The two tables name the entry points, which use the objects here. So the objects are handed
    /// the tables, before any entry point runs.
    pub fn install(dispatch: &'static cl_icd_dispatch, features: &'static [Feature]) {
        handle::install(dispatch);
        INSTALLED_FEATURES.get_or_init(|| features);
    }

    /// The only one there is.
    pub fn get() -> &'static Ref<Self> {
        static PLATFORM: LazyLock<Ref<Platform>> = LazyLock::new(|| {
            logger::start();
            fork::watch();
            debug::start();
            let devices = LazyLock::new(Device::discover as fn() -> _);
            Ref::new(Platform { devices })
        });
        &PLATFORM
    }

    pub fn features() -> &'static [Feature] {
        INSTALLED_FEATURES.get().copied().unwrap_or_default()
    }

    pub fn devices(&self) -> &[Ref<Device>] {
        &self.devices
    }
}

/// Devices last as long as the process.
pub struct Device {
    pub runtime: &'static runtime::Device,
}

impl Device {
    pub fn textures(&self) -> Result<Textures> {
        (self.runtime.gpu.chip.family.textures)
            .ok_or_else(|| error!(CL_INVALID_OPERATION, "the device does not support images"))
    }

    fn discover() -> Vec<Ref<Self>> {
        let found = runtime::Device::discover(Platform::features()).leak();
        (found.iter().map(|runtime| Ref::new(Self { runtime }))).collect()
    }
}

pub struct Context {
    pub runtime: runtime::Context,
    pub devices: PerDevice<Ref<Device>>,
    pub properties: Properties<cl_context_properties>,
}

impl Context {
    pub fn index_of(&self, device: &Ref<Device>) -> Result<DeviceIndex> {
        (self
            .devices
            .indices()
            .find(|&index| self.devices[index] == *device))
        .ok_or_else(|| error!(CL_INVALID_DEVICE, "the device is not in the context"))
    }

    /// `None` for NULL.
    pub fn optional_index_of(&self, device: &Handle<Device>) -> Result<Option<DeviceIndex>> {
        let index = (!device.is_null()).then(|| self.index_of(&*device.borrow()?));
        index.transpose()
    }

    /// Those of the first device that has images, for which new images are laid out.
    pub fn textures(&self) -> Result<Textures> {
        (self.devices.iter().find_map(|it| it.textures().ok())).ok_or_else(|| {
            error!(
                CL_INVALID_OPERATION,
                "no device of the context supports images"
            )
        })
    }

    /// Tells an observer that the host waits for the events in `call`, until the result is dropped.
    pub fn waiting<'a>(
        &self,
        call: &'static str,
        events: impl IntoIterator<Item = &'a sched::Event>,
    ) -> Option<sched::Annotation> {
        let events = &mut events.into_iter();
        Some(
            self.observer()?
                .waiting(call, sched::Awaited::Events(events)),
        )
    }

    pub fn observer(&self) -> Option<&dyn sched::CallObserver> {
        self.runtime.group.observer.calls()
    }

    pub fn svm(&self) -> runtime::Svm<'_> {
        runtime::Svm(&self.runtime.group)
    }
}

impl Ref<Context> {
    /// Checks that an object, which belongs to `owner`, may be used in this context.
    pub fn check_owns(&self, owner: &Self, what: &str) -> Result<()> {
        ensure!(
            self == owner,
            CL_INVALID_CONTEXT,
            "{what} belongs to another context"
        );
        Ok(())
    }

    /// The scheduler's side of events, which must all belong to this context.
    pub fn own_events(&self, events: &[Ref<Event>]) -> Result<Vec<Arc<sched::Event>>> {
        let checked = |event: &Ref<Event>| {
            self.check_owns(&event.context, "an event")?;
            Ok(event.runtime.clone())
        };
        events.iter().map(checked).collect()
    }
}

pub struct Queue {
    pub runtime: runtime::Queue,
    pub context: Ref<Context>,
    pub flags: cl_command_queue_properties,
    pub properties: Properties<cl_queue_properties>,
}

pub struct Memory {
    /// The buffer, or the storage of the image or the pipe.
    pub runtime: runtime::Buffer,
    pub image: Option<Box<runtime::Image>>,
    pub pipe: Option<runtime::Pipe>,
    /// With the sub-buffer's offset in it.
    pub parent: Option<(Ref<Memory>, usize)>,
    pub context: Ref<Context>,
    pub flags: cl_mem_flags,
    pub properties: Properties<cl_mem_properties>,
}

impl Memory {
    pub fn image(&self) -> Result<&runtime::Image> {
        (self.image.as_deref()).ok_or_else(|| {
            error!(
                CL_INVALID_MEM_OBJECT,
                "{} is given for an image",
                self.noun()
            )
        })
    }

    pub fn pipe(&self) -> Result<runtime::Pipe> {
        (self.pipe)
            .ok_or_else(|| error!(CL_INVALID_MEM_OBJECT, "{} is given for a pipe", self.noun()))
    }

    fn noun(&self) -> &'static str {
        match (&self.image, self.pipe) {
            (Some(_), _) => "an image",
            (_, Some(_)) => "a pipe",
            _ => "a buffer",
        }
    }

    pub fn check_is_buffer(&self) -> Result<()> {
        ensure!(
            self.image.is_none() && self.pipe.is_none(),
            CL_INVALID_MEM_OBJECT,
            "{} is given for a buffer",
            self.noun()
        );
        Ok(())
    }

    pub fn host_copy(&self) -> Option<&runtime::HostCopy> {
        self.image.as_ref()?.host_copy.as_ref()
    }

    pub fn check_range(&self, offset: usize, size: usize) -> Result<()> {
        let whole = self.runtime.size();
        ensure!(
            offset <= whole && size <= whole - offset,
            CL_INVALID_VALUE,
            "{size} bytes at offset {offset} are not within the buffer's {whole}"
        );
        Ok(())
    }

    pub fn check_host_reads(&self) -> Result<()> {
        ensure!(
            self.flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) == 0,
            CL_INVALID_OPERATION,
            "the memory object's flags bar the host from reading it"
        );
        Ok(())
    }

    /// The range is within the buffer.
    pub fn check_host_writes(&self, offset: usize, size: usize) -> Result<()> {
        ensure!(
            self.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) == 0,
            CL_INVALID_OPERATION,
            "the memory object's flags bar the host from writing it"
        );
        self.check_writable(offset, size)
    }

    /// The range is within the buffer.
    pub fn check_writable(&self, offset: usize, size: usize) -> Result<()> {
        ensure!(
            self.runtime.can_be_written(offset, size)
                && self.host_copy().is_none_or(|it| it.is_writable),
            CL_INVALID_OPERATION,
            "the memory object's host_ptr is read-only memory"
        );
        Ok(())
    }
}

pub struct Sampler {
    pub state: image::Sampler,
    pub addressing: cl_addressing_mode,
    pub context: Ref<Context>,
    pub properties: Properties<cl_sampler_properties>,
}

pub struct Program {
    pub runtime: runtime::Program,
    pub context: Ref<Context>,
}

impl Program {
    /// For one of the program's devices.
    pub fn index_of(&self, device: &Ref<Device>) -> Result<DeviceIndex> {
        let index = self.context.index_of(device)?;
        ensure!(
            self.runtime.devices().contains(&index),
            CL_INVALID_DEVICE,
            "the device is not one of the program's"
        );
        Ok(index)
    }
}

pub struct Kernel {
    pub runtime: Mutex<runtime::Kernel>,
    pub program: Ref<Program>,
}

pub struct Event {
    pub runtime: Arc<sched::Event>,
    pub command: cl_command_type,
    /// A user event has none.
    pub queue: Option<Ref<Queue>>,
    pub context: Ref<Context>,
}

impl Event {
    /// Passes on a status that the application is about to learn in `call`.
    pub fn tell(&self, call: &'static str, status: cl_int) -> cl_int {
        if status <= CL_COMPLETE {
            self.context.waiting(call, [&*self.runtime]);
        }
        status
    }

    /// Says that something cares when it ends, which will not block in its queue for that.
    pub fn hurry(&self) {
        if let Some(queue) = self.queue.as_ref().filter(|_| !self.runtime.has_ended()) {
            queue.runtime.hurry();
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.runtime.release();
    }
}

pub struct CommandBuffer {
    pub contents: Mutex<Contents>,
    pub queue: Ref<Queue>,
    pub is_mutable: bool,
    pub asserts: cl_mutable_dispatch_asserts_khr,
    pub properties: Properties<cl_command_buffer_properties_khr>,
}

pub struct Contents {
    pub recording: runtime::Recording,
    /// Those of its copies and fills. It does not retain a kernel's arguments.
    pub memory: Vec<Ref<Memory>>,
    pub launches: Vec<Ref<MutableCommand>>,
}

impl CommandBuffer {
    /// `work` may let go of buffers, whose destructor callbacks then run without the lock.
    pub fn with_contents<R>(&self, work: impl FnOnce(&mut Contents) -> Result<R>) -> Result<R> {
        let mut callbacks = Vec::new();
        let outcome = callback::collect(&mut callbacks, || work(&mut self.contents.lock()));
        callbacks.into_iter().for_each(callback::invoke);
        outcome
    }
}

/// A recorded launch. Its handle lasts as long as its command buffer.
pub struct MutableCommand {
    pub buffer: WeakRef<CommandBuffer>,
    /// Among the buffer's commands.
    pub index: usize,
    pub kernel: Ref<Kernel>,
    /// What an update may change.
    pub fields: cl_mutable_dispatch_fields_khr,
    pub properties: Properties<cl_command_properties_khr>,
}
