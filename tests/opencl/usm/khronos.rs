//! `cl_khr_unified_svm`, and that its memory is that of the other two interfaces.

use super::*;
use crate::support::api::{check, create, query};

const DEVICE: u64 = CL_SVM_ALLOC_ASSOCIATED_DEVICE_HANDLE_KHR as _;
const ACCESS: u64 = CL_SVM_ALLOC_ACCESS_FLAGS_KHR as _;
const ALIGNMENT: u64 = CL_SVM_ALLOC_ALIGNMENT_KHR as _;

fn types() -> Vec<cl_svm_capabilities_khr> {
    device_info(CL_DEVICE_SVM_TYPE_CAPABILITIES_KHR).list()
}

fn allocate(gpu: &Gpu, properties: &[u64], index: usize, size: usize) -> Result<Handle, cl_int> {
    create(|status| {
        extension!(clSVMAllocWithPropertiesKHR_t(
            gpu.context.0,
            array_or_null(properties),
            index as _,
            size,
            status
        ))
    })
}

fn free(gpu: &Gpu, flags: u64, pointer: *mut c_void) -> Result<(), cl_int> {
    check(extension!(clSVMFreeWithPropertiesKHR_t(gpu.context.0, null(), flags, pointer)))
}

fn info(gpu: &Gpu, pointer: *mut c_void, name: cl_svm_pointer_info_khr) -> Answer {
    let answer = query(|size, value, size_ret| {
        extension!(clGetSVMPointerInfoKHR_t(
            gpu.context.0,
            null_mut(),
            pointer,
            name,
            size,
            value,
            size_ret
        ))
    });
    answer.unwrap()
}

fn type_of(gpu: &Gpu, pointer: *mut c_void) -> cl_uint {
    info(gpu, pointer, CL_SVM_INFO_TYPE_INDEX_KHR).get()
}

fn each_type_does_what_its_capabilities_say(gpu: &Gpu) {
    let (kernel, types) = (gpu.kernel(BUMP), types());
    assert_eq!(types.len(), 6 + usize::from(has_system_svm()));
    assert_eq!(kernel.set_flag(CL_KERNEL_EXEC_INFO_SVM_INDIRECT_ACCESS_KHR, true), CL_SUCCESS);
    for (index, capabilities) in types.into_iter().enumerate() {
        let properties = [ALIGNMENT, 64, DEVICE, gpu.device as u64, 0];
        let memory = allocate(gpu, &properties, index, 40).unwrap();
        let inside = memory.wrapping_byte_add(36);
        assert_eq!(type_of(gpu, inside), index as cl_uint);
        assert_eq!(info(gpu, inside, CL_SVM_INFO_CAPABILITIES_KHR).get::<u64>(), capabilities);
        assert_eq!(info(gpu, inside, CL_SVM_INFO_PROPERTIES_KHR).list::<u64>(), properties);
        assert_eq!(info(gpu, inside, CL_SVM_INFO_BASE_PTR_KHR).get::<Handle>(), memory);
        assert_eq!(info(gpu, inside, CL_SVM_INFO_SIZE_KHR).get::<usize>(), 40);

        let is_indirect = capabilities & CL_SVM_CAPABILITY_INDIRECT_ACCESS_KHR != 0;
        kernel.declare(&[memory][usize::from(is_indirect)..]);
        enqueue!(gpu.queue, clEnqueueSVMMemFill(memory, address_of(&41_u32), 4, 40)).unwrap();
        gpu.queue.run(kernel.set(&[&gpu.svm(&[inside])]), 1);
        let mut word = 0_u32;
        match capabilities & CL_SVM_CAPABILITY_HOST_READ_KHR {
            0 => gpu.queue.copy_usm((&raw mut word).cast(), inside, 4, &[]).unwrap().wait(),
            // SAFETY: the host may read this type.
            _ => word = unsafe { inside.cast::<u32>().read() },
        }
        assert_eq!(word, 42, "{index}");
        assert_eq!([free(gpu, 0, memory), free(gpu, 0, memory)], [Ok(()), Err(CL_INVALID_VALUE)]);
    }
}
on_each_back_end!(each_type_does_what_its_capabilities_say);

#[test]
fn memory_of_the_other_interfaces_has_a_type_and_can_be_freed() {
    Machine::with_defaults("gfx1100").with_gpu(|gpu| {
        let svm = [0, FINE_GRAIN, FINE_GRAIN | CL_MEM_SVM_ATOMICS];
        let svm = svm.map(|flags| gpu.allocate::<u8>(flags, 1).into_raw());
        let usm = [Device, Host, Shared].map(|kind| gpu.usm(kind, 1).into_raw());
        for (index, memory) in (0..).zip([svm, usm].concat()) {
            assert_eq!((type_of(gpu, memory), free(gpu, 0, memory)), (index, Ok(())));
            assert_eq!(type_of(gpu, memory), cl_uint::MAX);
        }
    });
}

#[test]
fn wrong_requests_get_the_specifications_errors() {
    Machine::with_defaults("gfx1100").with_gpu(|gpu| {
        assert_eq!(allocate(gpu, &[], 6, 8), Err(CL_INVALID_VALUE));
        assert_eq!(allocate(gpu, &[], 0, usize::MAX), Err(CL_INVALID_BUFFER_SIZE));
        assert_eq!(allocate(gpu, &[], 3, 8), Err(CL_INVALID_PROPERTY));
        for properties in
            [&[1, 0, 0][..], &[ALIGNMENT, 3, 0], &[ACCESS, 1 << 40, 0], &[ACCESS, 0, ACCESS, 0, 0]]
        {
            assert_eq!(allocate(gpu, properties, 0, 8), Err(CL_INVALID_PROPERTY));
        }
        assert_eq!(
            [0, 1].map(|flags| free(gpu, flags, null_mut())),
            [Ok(()), Err(CL_INVALID_VALUE)]
        );
    });
}

#[test]
fn the_suggested_type_is_the_fastest_that_has_what_is_asked_for() {
    Machine::with_defaults("gfx1100").with_gpu(|gpu| {
        let suggest = |required, desired, properties: &[u64]| {
            let mut index = 77;
            let status = extension!(clGetSVMSuggestedTypeIndexKHR_t(
                gpu.context.0,
                required,
                desired,
                array_or_null(properties),
                0,
                &mut index
            ));
            check(status).map(|()| index).unwrap()
        };
        let (writes, reads) = (CL_SVM_CAPABILITY_DEVICE_WRITE_KHR, CL_SVM_CAPABILITY_HOST_READ_KHR);
        assert_eq!(suggest(writes, 0, &[DEVICE, gpu.device as u64, 0]), 3);
        assert_eq!([suggest(writes, 0, &[]), suggest(writes, reads, &[])], [0, 5]);
        assert_eq!(suggest(reads | CL_SVM_CAPABILITY_CONCURRENT_ATOMIC_ACCESS_KHR, 0, &[]), 4);
        assert_eq!(suggest(CL_SVM_CAPABILITY_SYSTEM_ALLOCATED_KHR, 0, &[]), cl_uint::MAX);
    });
}
