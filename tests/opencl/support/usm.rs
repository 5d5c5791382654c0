//! Calls of `cl_intel_unified_shared_memory` and `cl_khr_unified_svm`, and USM that frees itself.

#![allow(dead_code, reason = "the soak tests share this module")]

use super::api::{check, create, query};
use super::*;

pub const INDIRECT_FLAGS: [cl_kernel_exec_info; 3] = [
    CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
    CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
    CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
];

/// In the order of `INDIRECT_FLAGS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsmKind {
    Host,
    Device,
    Shared,
}

impl UsmKind {
    pub const ALL: [Self; 3] = [Self::Host, Self::Device, Self::Shared];
}

impl Context {
    /// Host USM takes no device.
    pub fn allocate_usm(
        &self,
        (kind, device): (UsmKind, Handle),
        properties: &[cl_mem_properties_intel],
        size: usize,
        alignment: cl_uint,
    ) -> Result<Usm, cl_int> {
        let (context, list) = (self.0, array_or_null(properties));
        let pointer = create(|status| match kind {
            UsmKind::Host => {
                extension!(clHostMemAllocINTEL_t(context, list, size, alignment, status))
            }
            UsmKind::Device => {
                extension!(clDeviceMemAllocINTEL_t(context, device, list, size, alignment, status))
            }
            UsmKind::Shared => {
                extension!(clSharedMemAllocINTEL_t(context, device, list, size, alignment, status))
            }
        })?;
        Ok(Usm { context: self.clone(), pointer, size })
    }

    pub fn free_usm(&self, pointer: *mut c_void, blocks: bool) -> Result<(), cl_int> {
        check(match blocks {
            true => extension!(clMemBlockingFreeINTEL_t(self.0, pointer)),
            false => extension!(clMemFreeINTEL_t(self.0, pointer)),
        })
    }

    pub fn usm_info(
        &self,
        pointer: *mut c_void,
        name: cl_mem_info_intel,
    ) -> Result<Answer, cl_int> {
        query(|size, value, size_ret| {
            extension!(clGetMemAllocInfoINTEL_t(self.0, pointer, name, size, value, size_ret))
        })
    }
}

impl Gpu {
    #[track_caller]
    pub fn usm(&self, kind: UsmKind, size: usize) -> Usm {
        self.context.allocate_usm((kind, self.device), &[], size, 0).unwrap()
    }

    #[track_caller]
    pub fn usm_of<T>(&self, kind: UsmKind, content: &[T]) -> Usm {
        let usm = self.usm(kind, size_of_val(content));
        self.queue.copy_usm(usm.ptr(), address_of(content), usm.size, &[]).unwrap().wait();
        usm
    }
}

impl Queue {
    /// It does not block.
    pub fn copy_usm(
        &self,
        to: *mut c_void,
        from: *mut c_void,
        size: usize,
        after: &[&Event],
    ) -> Result<Event, cl_int> {
        Event::of_command(after, |count, list, event| {
            extension!(clEnqueueMemcpyINTEL_t(self.0, CL_FALSE, to, from, size, count, list, event))
        })
    }

    pub fn fill_usm(
        &self,
        to: *mut c_void,
        pattern: &[u8],
        size: usize,
        after: &[&Event],
    ) -> Result<Event, cl_int> {
        let bytes = array_or_null(pattern).cast();
        Event::of_command(after, |count, list, event| {
            extension!(clEnqueueMemFillINTEL_t(
                self.0,
                to,
                bytes,
                pattern.len(),
                size,
                count,
                list,
                event
            ))
        })
    }

    pub fn migrate_usm(
        &self,
        start: *mut c_void,
        size: usize,
        flags: cl_mem_migration_flags,
        after: &[&Event],
    ) -> Result<Event, cl_int> {
        Event::of_command(after, |count, list, event| {
            extension!(clEnqueueMigrateMemINTEL_t(self.0, start, size, flags, count, list, event))
        })
    }

    pub fn advise_usm(
        &self,
        start: *mut c_void,
        size: usize,
        advice: cl_mem_advice_intel,
    ) -> Result<Event, cl_int> {
        Event::of_command(&[], |count, list, event| {
            extension!(clEnqueueMemAdviseINTEL_t(self.0, start, size, advice, count, list, event))
        })
    }

    #[track_caller]
    pub fn read_usm<T: Copy>(&self, usm: &Usm) -> Vec<T> {
        let mut bytes = vec![0_u8; usm.size];
        self.copy_usm(bytes.as_mut_ptr().cast(), usm.ptr(), usm.size, &[]).unwrap().wait();
        Answer(bytes).list()
    }
}

impl Kernel {
    pub fn set_flag(&self, name: cl_kernel_exec_info, value: bool) -> cl_int {
        let value = cl_bool::from(value);
        cl!(clSetKernelExecInfo(self.0, name, size_of::<cl_bool>(), address_of(&value)))
    }

    /// Lets it reach these kinds indirectly, and no others.
    #[track_caller]
    pub fn reach(&self, kinds: &[UsmKind]) -> &Self {
        for (kind, name) in UsmKind::ALL.into_iter().zip(INDIRECT_FLAGS) {
            assert_eq!(self.set_flag(name, kinds.contains(&kind)), CL_SUCCESS);
        }
        self
    }

    /// Sets CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL.
    #[track_caller]
    pub fn declare_usm(&self, pointers: &[*mut c_void]) {
        let (size, array) = (size_of_val(pointers), array_or_null(pointers).cast());
        let status =
            cl!(clSetKernelExecInfo(self.0, CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, size, array));
        assert_eq!(status, CL_SUCCESS);
    }
}

/// A USM allocation. Dropping it frees it, and does not wait.
pub struct Usm {
    context: Context,
    pointer: *mut c_void,
    pub size: usize,
}

impl Usm {
    pub fn ptr(&self) -> *mut c_void {
        self.pointer
    }

    pub fn at(&self, offset: usize) -> *mut c_void {
        self.pointer.wrapping_byte_add(offset)
    }

    /// For host and shared USM, which holds plain numbers.
    #[allow(clippy::mut_from_ref, reason = "kernels write it too")]
    pub fn on_host<T>(&self) -> &mut [T] {
        // SAFETY: the allocation lives as long as `self`, and has that many bytes.
        unsafe { std::slice::from_raw_parts_mut(self.pointer.cast(), self.size / size_of::<T>()) }
    }

    /// Leaves freeing it to the caller.
    pub fn into_raw(mut self) -> *mut c_void {
        std::mem::take(&mut self.pointer)
    }

    #[track_caller]
    pub fn free_blocking(self) {
        self.context.clone().free_usm(self.into_raw(), true).unwrap();
    }
}

impl Drop for Usm {
    fn drop(&mut self) {
        self.context.free_usm(self.pointer, false).unwrap();
    }
}

/// An argument for clSetKernelArgMemPointerINTEL.
pub struct UsmPointer(pub *mut c_void);

impl Argument for UsmPointer {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        extension!(clSetKernelArgMemPointerINTEL_t(kernel.0, index, self.0))
    }
}

impl Argument for Usm {
    fn pass(&self, kernel: &Kernel, index: cl_uint) -> cl_int {
        UsmPointer(self.pointer).pass(kernel, index)
    }
}
