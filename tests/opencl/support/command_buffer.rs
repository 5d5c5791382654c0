//! Command buffers. Their calls have no slot in the loader, and are looked up by name.
#![allow(dead_code, unused_macros, reason = "the soak tests share this module")]

use super::api::check;
use super::*;

/// Records a copy, a fill or a barrier, after the given sync points if any. It gives
/// `Result<cl_sync_point_khr, cl_int>`.
macro_rules! record {
    ($buffer:expr, $type:ident($($argument:expr),* $(,)?)) => {
        record!($buffer, $type($($argument),*), &[])
    };
    ($buffer:expr, $type:ident($($argument:expr),* $(,)?), $after:expr) => {
        $crate::support::command_buffer::sync_point($after, |count, list, point| {
            extension!($type($buffer.0, null_mut(), null(), $($argument,)* count, list, point, null_mut()))
        })
    };
}

pub const MUTABLE: cl_command_buffer_flags_khr =
    CL_COMMAND_BUFFER_MUTABLE_KHR | CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR;

pub fn sync_point(
    after: &[cl_sync_point_khr],
    call: impl FnOnce(cl_uint, *const cl_sync_point_khr, *mut cl_sync_point_khr) -> cl_int,
) -> Result<cl_sync_point_khr, cl_int> {
    let mut point = 0;
    check(call(after.len() as cl_uint, array_or_null(after), &mut point)).map(|()| point)
}

#[derive(Debug)]
pub struct CommandBuffer(pub Handle);

// SAFETY: OpenCL objects may be used from any thread.
unsafe impl Sync for CommandBuffer {}

/// A recorded launch, which lasts as long as its command buffer.
#[derive(Clone, Copy, Debug)]
pub struct MutableCommand(pub Handle);

/// What an update changes of one launch. An empty list changes nothing.
#[derive(Default)]
pub struct Change<'a> {
    /// By index, each with the bytes that `clSetKernelArg` would get.
    pub arguments: &'a [(cl_uint, &'a [u8])],
    pub pointers: &'a [(cl_uint, *mut c_void)],
    /// By name, each with the bytes that `clSetKernelExecInfo` would get.
    pub exec_info: &'a [(cl_uint, &'a [u8])],
    pub offset: &'a [usize],
    pub global: &'a [usize],
    pub local: &'a [usize],
}

/// `T` must have no padding.
pub fn bytes_of<T: ?Sized>(value: &T) -> &[u8] {
    // SAFETY: the value has that many bytes.
    unsafe { std::slice::from_raw_parts(address_of(value).cast(), size_of_val(value)) }
}

impl CommandBuffer {
    #[track_caller]
    pub fn new(queue: &Queue, flags: cl_command_buffer_flags_khr) -> Self {
        Self::with_properties(queue, &[CL_COMMAND_BUFFER_FLAGS_KHR, flags, 0]).unwrap()
    }

    pub fn with_properties(queue: &Queue, properties: &[cl_properties]) -> Result<Self, cl_int> {
        let properties = array_or_null(properties);
        api::create(|status| {
            extension!(clCreateCommandBufferKHR_t(1, &queue.0, properties, status))
        })
        .map(Self)
    }

    /// In one dimension, leaving the work-group size to the driver.
    #[track_caller]
    pub fn launch(&self, kernel: &Kernel, items: usize) -> MutableCommand {
        self.launch_grid(kernel, &[], [&[], &[items], &[]], &[]).unwrap().0
    }

    /// An empty list is passed as NULL.
    pub fn launch_grid(
        &self,
        kernel: &Kernel,
        properties: &[cl_properties],
        sizes @ [_, global, _]: [&[usize]; 3],
        after: &[cl_sync_point_khr],
    ) -> Result<(MutableCommand, cl_sync_point_khr), cl_int> {
        let (dimensions, mut handle) = (global.len() as cl_uint, null_mut());
        let ([offset, global, local], properties) =
            (sizes.map(array_or_null), array_or_null(properties));
        let point = sync_point(after, |count, list, point| {
            extension!(clCommandNDRangeKernelKHR_t(
                self.0,
                null_mut(),
                properties,
                kernel.0,
                dimensions,
                offset,
                global,
                local,
                count,
                list,
                point,
                &mut handle
            ))
        })?;
        Ok((MutableCommand(handle), point))
    }

    #[track_caller]
    pub fn finalise(&self) -> &Self {
        assert_eq!(extension!(clFinalizeCommandBufferKHR_t(self.0)), CL_SUCCESS);
        self
    }

    pub fn enqueue(&self, queue: &Queue, after: &[&Event]) -> Result<Event, cl_int> {
        let mut queue = queue.0;
        Event::of_command(after, |count, list, event| {
            extension!(clEnqueueCommandBufferKHR_t(1, &mut queue, self.0, count, list, event))
        })
    }

    /// Replays it on its own queue, and waits.
    #[track_caller]
    pub fn run(&self) {
        let replay = |count, list, event| {
            extension!(clEnqueueCommandBufferKHR_t(0, null_mut(), self.0, count, list, event))
        };
        Event::of_command(&[], replay).unwrap().wait();
    }

    pub fn update(&self, changes: &[(MutableCommand, Change<'_>)]) -> Result<(), cl_int> {
        let argument = |arg_index, arg_size, arg_value| cl_mutable_dispatch_arg_khr {
            arg_index,
            arg_size,
            arg_value,
        };
        let info = |&(param_name, value): &(_, &[u8])| cl_mutable_dispatch_exec_info_khr {
            param_name,
            param_value_size: value.len(),
            param_value: array_or_null(value).cast(),
        };
        let lists = Vec::from_iter(changes.iter().map(|(_, it)| {
            let values = it
                .arguments
                .iter()
                .map(|&(at, bytes)| argument(at, bytes.len(), bytes.as_ptr().cast()));
            let pointers =
                it.pointers.iter().map(|&(at, pointer)| argument(at, 0, pointer.cast_const()));
            (
                Vec::from_iter(values),
                Vec::from_iter(pointers),
                Vec::from_iter(it.exec_info.iter().map(info)),
            )
        }));
        let configs =
            changes.iter().zip(&lists).map(|((command, it), (values, pointers, infos))| {
                cl_mutable_dispatch_config_khr {
                    command: command.0,
                    num_args: values.len() as cl_uint,
                    num_svm_args: pointers.len() as cl_uint,
                    num_exec_infos: infos.len() as cl_uint,
                    work_dim: 0,
                    arg_list: array_or_null(values),
                    arg_svm_list: array_or_null(pointers),
                    exec_info_list: array_or_null(infos),
                    global_work_offset: array_or_null(it.offset),
                    global_work_size: array_or_null(it.global),
                    local_work_size: array_or_null(it.local),
                }
            });
        let configs = Vec::from_iter(configs);
        let addresses = Vec::from_iter(configs.iter().map(|it| address_of(it).cast_const()));
        let types = vec![CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR; configs.len()];
        let (count, types, addresses) =
            (configs.len() as cl_uint, array_or_null(&types), array_or_null(&addresses));
        check(extension!(clUpdateMutableCommandsKHR_t(self.0, count, types, addresses.cast_mut())))
    }

    #[track_caller]
    pub fn info(&self, name: cl_command_buffer_info_khr) -> Answer {
        api::query(|room, value, size| {
            extension!(clGetCommandBufferInfoKHR_t(self.0, name, room, value, size))
        })
        .unwrap()
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        assert_eq!(extension!(clReleaseCommandBufferKHR_t(self.0)), CL_SUCCESS);
    }
}

impl MutableCommand {
    #[track_caller]
    pub fn info(self, name: cl_mutable_command_info_khr) -> Answer {
        api::query(|room, value, size| {
            extension!(clGetMutableCommandInfoKHR_t(self.0, name, room, value, size))
        })
        .unwrap()
    }
}
