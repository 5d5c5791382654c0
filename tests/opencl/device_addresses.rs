//! cl_ext_buffer_device_address

use crate::support::journal::assert_resident;
use crate::support::*;

const FOLLOW: &str = "kernel void k(global uint *out, ulong address) {
    *out = address ? *(global uint *)address : 0;
}";

/// A buffer over new SVM, so that the journal can tell it by its host address.
fn addressable(gpu: &Gpu, content: &[u32]) -> (Buffer, Svm<u32>) {
    let svm = gpu.svm(content);
    (with_address(gpu, CL_MEM_USE_HOST_PTR, size_of_val(content), svm.ptr()), svm)
}

fn with_address(gpu: &Gpu, flags: cl_mem_flags, size: usize, host: *mut c_void) -> Buffer {
    let properties = [CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, CL_TRUE.into(), 0];
    let properties = properties.as_ptr();
    Buffer(
        create!(clCreateBufferWithProperties(gpu.context.0, properties, flags, size, host))
            .unwrap(),
    )
}

fn address(buffer: &Buffer) -> u64 {
    buffer.info(CL_MEM_DEVICE_ADDRESS_EXT).get()
}

fn declare(kernel: &Kernel, addresses: &[u64]) {
    let (name, size) = (CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT, size_of_val(addresses));
    assert_eq!(
        cl!(clSetKernelExecInfo(kernel.0, name, size, array_or_null(addresses).cast())),
        CL_SUCCESS
    );
}

fn set_by_address(kernel: &Kernel, index: cl_uint, address: u64) -> cl_int {
    extension!(clSetKernelArgDevicePointerEXT_t(kernel.0, index, address))
}

#[test]
fn a_kernel_follows_a_declared_address() {
    with_gpu(|gpu| {
        let content = [5_u32, 6, 7];
        let buffer = with_address(gpu, CL_MEM_COPY_HOST_PTR, 12, address_of(&content));
        let (kernel, out) = (gpu.kernel(FOLLOW), gpu.svm(&[0]));
        declare(&kernel, &[0, address(&buffer) + 4, 1, address(&buffer)]);
        gpu.queue.run(kernel.set(&[&out, &Value(address(&buffer) + 8)]), 1);
        assert_eq!(out[0], 7);
    });
}

#[test]
fn an_undeclared_address_fails_the_launch() {
    Machine::plain().on_render_node().expecting_a_fault().with_gpu(|gpu| {
        let (buffer, out) = (with_address(gpu, 0, 4, null_mut()), gpu.svm(&[0]));
        let kernel = gpu.kernel(FOLLOW);
        gpu.queue.launch(kernel.set(&[&out, &Value(address(&buffer))]), 1, &[]).unwrap().failure();
    });
}

#[test]
fn the_set_is_replaced_inherited_and_apart_from_the_svm_set() {
    with_gpu(|gpu| {
        let [(first, first_svm), (second, second_svm)] = [1, 2].map(|n| addressable(gpu, &[n]));
        let (kernel, out, other) = (gpu.kernel(FOLLOW), gpu.svm(&[0]), gpu.svm(&[0]));
        kernel.set(&[&out, &Value(0_u64)]).declare(&[other.ptr(), first_svm.ptr()]);
        declare(&kernel, &[address(&first), address(&second)]);
        let clone = kernel.copy();
        declare(&kernel, &[]);
        gpu.queue.run(&kernel, 1);
        assert_resident(&[out.ptr(), other.ptr(), first_svm.ptr()]);
        gpu.queue.run(&clone, 1);
        assert_resident(&[out.ptr(), other.ptr(), first_svm.ptr(), second_svm.ptr()]);
        drop(second);
        gpu.queue.run(&clone, 1);
        assert_resident(&[out.ptr(), other.ptr(), first_svm.ptr()]);
    });
}

#[test]
fn an_argument_is_set_by_an_address_in_a_buffer_or_sub_buffer() {
    with_gpu(|gpu| {
        let (buffer, svm) = addressable(gpu, &[0; 64]);
        let part = buffer.part(0, 128, 128).unwrap();
        assert_eq!(address(&part), address(&buffer) + 128);
        let kernel = gpu.kernel(INCREMENT);
        assert_eq!(set_by_address(&kernel, 0, address(&part) + 4), CL_SUCCESS);
        assert_eq!(set_by_address(&kernel, 1, address(&buffer)), CL_INVALID_ARG_INDEX);
        gpu.queue.run(&kernel, 2);
        assert_eq!(svm[32..36], [0, 1, 1, 0]);
    });
}

#[test]
fn only_a_buffer_that_asked_has_an_address() {
    with_gpu(|gpu| {
        let plain = gpu.buffer(&[0]);
        let answer = info!(clGetMemObjectInfo(plain.0, CL_MEM_DEVICE_ADDRESS_EXT));
        assert_eq!(answer.unwrap_err(), CL_INVALID_OPERATION);
    });
}

#[test]
fn only_a_pointer_to_global_memory_takes_an_address() {
    with_gpu(|gpu| {
        let kernel = gpu.kernel("kernel void k(global uint *a, local uint *b, ulong c) {}");
        let codes = [0, 1, 2, 3].map(|index| set_by_address(&kernel, index, 0));
        assert_eq!(
            codes,
            [CL_SUCCESS, CL_INVALID_ARG_INDEX, CL_INVALID_ARG_INDEX, CL_INVALID_ARG_INDEX]
        );
    });
}
