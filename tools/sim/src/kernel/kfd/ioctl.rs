//! The table of KFD's ioctls, and the copying of their arguments (kfd_ioctl).

use std::ffi::c_int;
use std::sync::Arc;

use nix::errno::Errno;

use super::Kfd;
use super::uapi::*;
use crate::kernel::ioctl::{IN, OUT, size};
use crate::kernel::uapi::Plain;
use crate::kernel::{File, Result, require, user};

/// Finds the render node behind a descriptor.
type Descriptors<'a> = &'a dyn Fn(c_int) -> Option<Arc<File>>;

pub struct Ioctl {
    pub name: &'static str,
    request: u32,
    /// It gets the bytes that the caller passed, padded to the size of the structure.
    handler: fn(&'static Kfd, &mut [u8], Descriptors<'_>) -> Result<()>,
}

/// Lets `handler` change the structure at the start of `data`, whether it fails or not.
fn in_place<T: Plain>(
    data: &mut [u8],
    handler: impl FnOnce(&mut T, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let (head, tail) = data.split_at_mut(size_of::<T>());
    let mut argument = T::from_bytes(head);
    let result = handler(&mut argument, tail);
    head.copy_from_slice(argument.as_bytes());
    result
}

macro_rules! ioctls {
    ($($name:ident = $number:literal, $direction:expr, $argument:ty, $how:tt;)*) => {
        pub static IOCTLS: &[Ioctl] = &[$(Ioctl {
            name: stringify!($name),
            request: $direction | (size_of::<$argument>() as u32) << 16 | 0x4b << 8 | $number,
            handler: ioctls!(@handler $how),
        }),*];
    };
    (@handler $method:ident) => {
        |kfd, data, _| in_place(data, |argument, _| kfd.$method(argument))
    };
    (@handler $closure:expr) => { $closure };
}

ioctls! {
    GET_VERSION = 0x01, OUT, GetVersion, get_version;
    CREATE_QUEUE = 0x02, IN | OUT, CreateQueue, create_queue;
    DESTROY_QUEUE = 0x03, IN | OUT, DestroyQueue, destroy_queue;
    SET_MEMORY_POLICY = 0x04, IN, MemoryPolicy, set_memory_policy;
    GET_CLOCK_COUNTERS = 0x05, IN | OUT, ClockCounters, get_clock_counters;
    GET_PROCESS_APERTURES = 0x06, OUT, GetApertures, get_apertures;
    UPDATE_QUEUE = 0x07, IN, UpdateQueue, update_queue;
    CREATE_EVENT = 0x08, IN | OUT, CreateEvent, create_event;
    DESTROY_EVENT = 0x09, IN, EventId, destroy_event;
    SET_EVENT = 0x0a, IN, EventId, set_event;
    RESET_EVENT = 0x0b, IN, EventId, reset_event;
    WAIT_EVENTS = 0x0c, IN | OUT, WaitEvents, wait_events;
    SET_SCRATCH_BACKING_VA = 0x11, IN | OUT, ScratchBacking, set_scratch_backing;
    SET_TRAP_HANDLER = 0x13, IN, TrapHandler, set_trap_handler;
    GET_PROCESS_APERTURES_NEW = 0x14, IN | OUT, GetAperturesNew, get_apertures_new;
    ACQUIRE_VM = 0x15, IN, AcquireVm, (|kfd, data, descriptors| {
        let request = AcquireVm::from_bytes(data);
        kfd.acquire_vm(&request, descriptors(request.drm_fd.cast_signed()))
    });
    ALLOC_MEMORY_OF_GPU = 0x16, IN | OUT, AllocMemory, alloc_memory;
    FREE_MEMORY_OF_GPU = 0x17, IN, FreeMemory, free_memory;
    MAP_MEMORY_TO_GPU = 0x18, IN | OUT, MapMemory, map_memory;
    UNMAP_MEMORY_FROM_GPU = 0x19, IN | OUT, MapMemory, unmap_memory;
    SVM = 0x20, IN | OUT, Svm, (|kfd, data, _| in_place(data, |svm, rest| kfd.svm(svm, rest)));
    SET_XNACK_MODE = 0x21, IN | OUT, XnackMode, set_xnack_mode;
    AVAILABLE_MEMORY = 0x23, IN | OUT, AvailableMemory, available_memory;
    RUNTIME_ENABLE = 0x25, IN | OUT, RuntimeEnable, runtime_enable;
}

/// The last ioctl of Linux 6.1.
const LAST_IN_6_1: u8 = 0x23;

/// Ioctls that KFD has, named so that the error can say which was tried.
static NOT_MODELLED: &[(&str, u8)] = &[
    ("GET_TILE_CONFIG", 0x12),
    ("SET_CU_MASK", 0x1a),
    ("GET_QUEUE_WAVE_STATE", 0x1b),
    ("GET_DMABUF_INFO", 0x1c),
    ("IMPORT_DMABUF", 0x1d),
    ("ALLOC_QUEUE_GWS", 0x1e),
    ("SMI_EVENTS", 0x1f),
    ("CRIU_OP", 0x22),
    ("EXPORT_DMABUF", 0x24),
    ("DBG_TRAP", 0x26),
];

pub fn is_kfd_request(request: u32) -> bool {
    request >> 8 & 0xff == 0x4b
}

impl Kfd {
    /// The number selects the ioctl and its direction; the size is the caller's.
    pub fn ioctl(
        &'static self,
        request: u32,
        argument: u64,
        descriptors: Descriptors<'_>,
    ) -> Result<()> {
        let number = request as u8;
        let Some(ioctl) = IOCTLS.iter().find(|ioctl| ioctl.request as u8 == number) else {
            return self.kernel.refuse(
                match NOT_MODELLED.iter().find(|(_, known)| *known == number) {
                    Some((name, _)) => format!("KFD's ioctl {name} is not modelled"),
                    None => format!("unknown ioctl {request:#010x}"),
                },
            );
        };
        require(!self.is_linux_6_1 || number <= LAST_IN_6_1, Errno::ENOTTY)?;
        self.kernel.injected_failure(ioctl.name)?;
        let copied = |direction| match ioctl.request & direction {
            0 => 0,
            _ => size(request),
        };
        let mut data = user::read_bytes(argument, copied(IN))?;
        data.resize(size(request).max(size(ioctl.request)), 0);
        let result = (ioctl.handler)(self, &mut data, descriptors);
        // Unlike DRM's clients, KFD's read the reply of a call that failed.
        user::write_bytes(argument, &data[..copied(OUT)]).and(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::ioctl::tests::compare_with_headers;

    #[test]
    fn layouts_constants_and_requests_match_the_kernel_headers() {
        let mut facts = layouts();
        facts.extend(CONSTANTS.iter().map(|(name, n)| (name.to_string(), *n)));
        let requests = IOCTLS.iter();
        facts.extend(requests.map(|i| (format!("AMDKFD_IOC_{}", i.name), i.request.into())));
        for (name, number) in NOT_MODELLED {
            facts.push((format!("_IOC_NR(AMDKFD_IOC_{name})"), (*number).into()));
        }
        for (index, field) in (0..).zip(["NotPresent", "ReadOnly", "NoExecute", "imprecise"]) {
            let offset = format!("offsetof(struct kfd_memory_exception_failure, {field})");
            facts.push((offset, 4 * index));
        }
        facts.push(("offsetof(struct kfd_ioctl_svm_args, attrs)".into(), 24));
        compare_with_headers(&["linux/kfd_ioctl.h", "linux/kfd_sysfs.h"], &facts);
    }
}
