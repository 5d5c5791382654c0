//! Handles that release themselves, with the calls that many tests make.

use std::ffi::CString;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use super::api::check;
use super::*;

macro_rules! owned_handle {
    ($type:ident, $retain:ident, $release:ident, $info:ident) => {
        #[derive(Debug)]
        pub struct $type(pub Handle);

        impl $type {
            #[track_caller]
            pub fn info(&self, name: cl_uint) -> Answer {
                info!($info(self.0, name)).unwrap()
            }
        }

        impl Clone for $type {
            fn clone(&self) -> Self {
                assert_eq!(cl!($retain(self.0)), CL_SUCCESS);
                Self(self.0)
            }
        }

        impl Drop for $type {
            fn drop(&mut self) {
                assert_eq!(cl!($release(self.0)), CL_SUCCESS);
            }
        }

        // SAFETY: OpenCL objects may be used from any thread; tests do not share a kernel.
        unsafe impl Sync for $type {}
    };
}

owned_handle!(Context, clRetainContext, clReleaseContext, clGetContextInfo);
owned_handle!(Queue, clRetainCommandQueue, clReleaseCommandQueue, clGetCommandQueueInfo);
owned_handle!(Buffer, clRetainMemObject, clReleaseMemObject, clGetMemObjectInfo);
owned_handle!(Program, clRetainProgram, clReleaseProgram, clGetProgramInfo);
owned_handle!(Kernel, clRetainKernel, clReleaseKernel, clGetKernelInfo);
owned_handle!(Event, clRetainEvent, clReleaseEvent, clGetEventInfo);

impl Queue {
    #[track_caller]
    pub fn finish(&self) {
        assert_eq!(cl!(clFinish(self.0)), CL_SUCCESS);
    }

    pub fn flush(&self) {
        assert_eq!(cl!(clFlush(self.0)), CL_SUCCESS);
    }

    /// Launches in one dimension, leaving the work-group size to the driver.
    pub fn launch(&self, kernel: &Kernel, items: usize, after: &[&Event]) -> Result<Event, cl_int> {
        enqueue!(self, clEnqueueNDRangeKernel(kernel.0, 1, null(), &items, null()), after)
    }

    /// An empty `offset` or `local` is passed as NULL.
    pub fn launch_grid(
        &self,
        kernel: &Kernel,
        offset: &[usize],
        global: &[usize],
        local: &[usize],
    ) -> Result<Event, cl_int> {
        let dimensions = global.len() as cl_uint;
        let [offset, global, local] = [offset, global, local].map(array_or_null);
        enqueue!(self, clEnqueueNDRangeKernel(kernel.0, dimensions, offset, global, local))
    }

    #[track_caller]
    pub fn run(&self, kernel: &Kernel, items: usize) {
        self.launch(kernel, items, &[]).unwrap().wait();
    }

    pub fn marker(&self, after: &[&Event]) -> Event {
        enqueue!(self, clEnqueueMarkerWithWaitList(), after).unwrap()
    }

    #[track_caller]
    pub fn read<T: Copy>(&self, buffer: &Buffer) -> Vec<T> {
        let size = buffer.info(CL_MEM_SIZE).get();
        let mut bytes = vec![0_u8; size];
        let to = bytes.as_mut_ptr().cast();
        enqueue!(self, clEnqueueReadBuffer(buffer.0, CL_TRUE, 0, size, to)).unwrap();
        Answer(bytes).list()
    }

    /// Maps and blocks.
    pub fn map(
        &self,
        buffer: &Buffer,
        flags: cl_map_flags,
        offset: usize,
        size: usize,
    ) -> Result<*mut c_void, cl_int> {
        let (queue, buffer) = (self.0, buffer.0);
        create!(clEnqueueMapBuffer(
            queue,
            buffer,
            CL_TRUE,
            flags,
            offset,
            size,
            0,
            null(),
            null_mut()
        ))
    }

    #[track_caller]
    pub fn unmap(&self, buffer: &Buffer, pointer: *mut c_void) {
        enqueue!(self, clEnqueueUnmapMemObject(buffer.0, pointer)).unwrap().wait();
    }
}

impl Buffer {
    pub fn part(&self, flags: cl_mem_flags, origin: usize, size: usize) -> Result<Self, cl_int> {
        let region = cl_buffer_region { origin, size };
        let kind = CL_BUFFER_CREATE_TYPE_REGION;
        create!(clCreateSubBuffer(self.0, flags, kind, address_of(&region))).map(Self)
    }
}

impl Program {
    pub fn build(&self, options: &str) -> cl_int {
        let options = CString::new(options).unwrap();
        cl!(clBuildProgram(self.0, 0, null(), options.as_ptr(), None, null_mut()))
    }

    #[track_caller]
    pub fn built(self, options: &str) -> Self {
        assert_eq!(self.build(options), CL_SUCCESS, "{}", self.log());
        self
    }

    /// For the program's first device.
    pub fn build_info(&self, name: cl_program_build_info) -> Answer {
        let device = self.info(CL_PROGRAM_DEVICES).list()[0];
        info!(clGetProgramBuildInfo(self.0, device, name)).unwrap()
    }

    pub fn log(&self) -> String {
        self.build_info(CL_PROGRAM_BUILD_LOG).text()
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel, cl_int> {
        create!(clCreateKernel(self.0, name.as_ptr())).map(Kernel)
    }
}

impl Kernel {
    #[track_caller]
    pub fn set(&self, arguments: &[&dyn Argument]) -> &Self {
        for (index, argument) in (0..).zip(arguments) {
            assert_eq!(argument.pass(self, index), CL_SUCCESS, "argument {index}");
        }
        self
    }

    /// Sets CL_KERNEL_EXEC_INFO_SVM_PTRS.
    #[track_caller]
    pub fn declare(&self, pointers: &[*mut c_void]) {
        let (size, array) = (size_of_val(pointers), array_or_null(pointers).cast());
        let status = cl!(clSetKernelExecInfo(self.0, CL_KERNEL_EXEC_INFO_SVM_PTRS, size, array));
        assert_eq!(status, CL_SUCCESS);
    }

    pub fn copy(&self) -> Self {
        Self(create!(clCloneKernel(self.0)).unwrap())
    }

    /// For the only device.
    pub fn group_info(&self, name: cl_kernel_work_group_info) -> Answer {
        info!(clGetKernelWorkGroupInfo(self.0, null_mut(), name)).unwrap()
    }
}

impl Event {
    pub fn of_command(
        after: &[&Event],
        call: impl FnOnce(cl_uint, *const Handle, *mut Handle) -> cl_int,
    ) -> Result<Self, cl_int> {
        let list: Vec<_> = after.iter().map(|event| event.0).collect();
        let mut event = null_mut();
        check(call(list.len() as cl_uint, array_or_null(&list), &mut event)).map(|()| Self(event))
    }

    pub fn status(&self) -> cl_int {
        self.info(CL_EVENT_COMMAND_EXECUTION_STATUS).get()
    }

    pub fn command(&self) -> cl_command_type {
        self.info(CL_EVENT_COMMAND_TYPE).get()
    }

    /// Waits for success.
    #[track_caller]
    pub fn wait(&self) {
        assert_eq!((cl!(clWaitForEvents(1, &self.0)), self.status()), (CL_SUCCESS, CL_COMPLETE));
    }

    /// Waits for failure, and gives the error status.
    #[track_caller]
    pub fn failure(&self) -> cl_int {
        let waited = cl!(clWaitForEvents(1, &self.0));
        assert_eq!(waited, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        assert!(self.status() < 0, "status {}", self.status());
        self.status()
    }

    /// Ends a user event.
    pub fn end(&self, status: cl_int) {
        assert_eq!(cl!(clSetUserEventStatus(self.0, status)), CL_SUCCESS);
    }
}

/// An SVM allocation. The host may use it as a slice whenever the specification allows.
pub struct Svm<T> {
    pub(super) context: Context,
    pub(super) memory: *mut [T],
}

impl<T> Svm<T> {
    pub fn ptr(&self) -> *mut c_void {
        self.at(0)
    }

    pub fn at(&self, index: usize) -> *mut c_void {
        self.memory.cast::<T>().wrapping_add(index).cast()
    }

    /// Leaves freeing it to the caller.
    pub fn into_raw(mut self) -> *mut c_void {
        std::mem::replace(&mut self.memory, std::ptr::slice_from_raw_parts_mut(null_mut(), 0))
            .cast()
    }
}

impl<T> Deref for Svm<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the allocation lives as long as `self`, and holds plain numbers.
        unsafe { &*self.memory }
    }
}

impl<T> DerefMut for Svm<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.memory }
    }
}

impl<T> Drop for Svm<T> {
    fn drop(&mut self) {
        cl!(clSVMFree(self.context.0, self.ptr()));
    }
}

pub trait Argument {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int;
}

/// An argument passed by value.
pub struct Value<T>(pub T);

/// A `local` argument of so many bytes.
pub struct Local(pub usize);

impl<T> Argument for Value<T> {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        cl!(clSetKernelArg(kernel.0, index, size_of::<T>(), address_of(&self.0)))
    }
}

impl Argument for Local {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        cl!(clSetKernelArg(kernel.0, index, self.0, null()))
    }
}

impl Argument for Buffer {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        Value(self.0).pass(kernel, index)
    }
}

impl Argument for *mut c_void {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        let pointer = *self;
        cl!(clSetKernelArgSVMPointer(kernel.0, index, pointer))
    }
}

impl<T> Argument for Svm<T> {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        self.ptr().pass(kernel, index)
    }
}

/// What callbacks were called with. Each test has a process, and so each static, to itself.
pub struct Calls<T>(Mutex<Vec<T>>);

impl<T: Clone> Calls<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn record(&self, call: T) {
        self.0.lock().unwrap().push(call);
    }

    pub fn so_far(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<T> {
        eventually("the callbacks are called", || self.so_far().len() >= count);
        self.so_far()
    }
}

pub fn array_or_null<T>(items: &[T]) -> *const T {
    if items.is_empty() { null() } else { items.as_ptr() }
}
