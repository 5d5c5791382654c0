//! What each call of `cl_intel_unified_shared_memory` does, and its errors.

use super::*;

const FLAGS: cl_mem_properties_intel = CL_MEM_ALLOC_FLAGS_INTEL as _;

fn capabilities() -> [u64; 5] {
    [
        CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL,
        CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL,
        CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL,
        CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL,
        CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL,
    ]
    .map(|name| device_info(name).get())
}

/// The bits are access, atomic access, concurrent access and concurrent atomic access.
#[test]
fn without_system_svm_only_host_usm_has_concurrent_atomics() {
    Machine::with_defaults("gfx1100").run(|| {
        let listed = info!(clGetPlatformInfo(platform(), CL_PLATFORM_EXTENSIONS)).unwrap().text();
        for list in [listed, device_info(CL_DEVICE_EXTENSIONS).text()] {
            assert_holds(&list, "cl_intel_unified_shared_memory");
            assert_holds(&list, "cl_khr_unified_svm");
        }
        assert_eq!(capabilities(), [0b1111, 0b0011, 0b0111, 0b0111, 0]);
    });
}

#[test]
fn with_system_svm_shared_and_system_memory_have_every_capability() {
    Machine::with_defaults("gfx90a")
        .run(|| assert_eq!(capabilities(), [0b1111, 0b0011, 0b1111, 0b1111, 0b1111]));
}

#[test]
fn wrong_requests_get_the_specifications_errors() {
    Machine::new("GPU,GPU").run(|| {
        let [device, stranger] = devices()[..] else { panic!() };
        let context = Context::new(&[], &[device]).unwrap();
        let error = |whose, properties: &[u64], size, alignment| {
            context.allocate_usm(whose, properties, size, alignment).err()
        };
        let most: usize = device_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE).get();
        let (on_host, on_device) = (
            CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL,
            CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL,
        );
        for whose in UsmKind::ALL.map(|kind| (kind, device)) {
            for size in [0, most + 1, usize::MAX] {
                assert_eq!(error(whose, &[], size, 0), Some(CL_INVALID_BUFFER_SIZE));
            }
            for alignment in [3, 256] {
                assert_eq!(error(whose, &[], 8, alignment), Some(CL_INVALID_VALUE));
            }
            for properties in [
                &[0x7777, 0, 0][..],
                &[FLAGS, 0, FLAGS, 0, 0],
                &[FLAGS, 1 << 20, 0],
                &[FLAGS, on_host | on_device, 0],
            ] {
                assert_eq!(error(whose, properties, 8, 0), Some(CL_INVALID_PROPERTY));
            }
            let placed = error(whose, &[FLAGS, on_host, 0], 8, 128);
            assert_eq!(placed, (whose.0 != Shared).then_some(CL_INVALID_PROPERTY));
        }
        for whose in [(Device, null_mut()), (Device, stranger), (Shared, stranger)] {
            assert_eq!(error(whose, &[], 8, 0), Some(CL_INVALID_DEVICE));
        }
        assert_eq!(error((Shared, null_mut()), &[0], 8, 0), None);
    });
}

#[test]
fn any_pointer_can_be_asked_about() {
    with_gpu(|gpu| {
        let about = |pointer| {
            let ask = |name| gpu.context.usm_info(pointer, name).unwrap();
            (
                ask(CL_MEM_ALLOC_TYPE_INTEL).get::<cl_uint>(),
                ask(CL_MEM_ALLOC_BASE_PTR_INTEL).get::<*mut c_void>(),
                ask(CL_MEM_ALLOC_SIZE_INTEL).get::<usize>(),
                ask(CL_MEM_ALLOC_DEVICE_INTEL).get::<Handle>(),
                ask(FLAGS as _).get::<u64>(),
            )
        };
        let unknown = (CL_MEM_TYPE_UNKNOWN_INTEL, null_mut(), 0, null_mut(), 0);
        for (kind, name, device) in [
            (Host, CL_MEM_TYPE_HOST_INTEL, null_mut()),
            (Device, CL_MEM_TYPE_DEVICE_INTEL, gpu.device),
            (Shared, CL_MEM_TYPE_SHARED_INTEL, gpu.device),
            (Shared, CL_MEM_TYPE_SHARED_INTEL, null_mut()),
        ] {
            // The second has the memory of the first, and must have nothing else of it.
            for (size, flags) in [(100, CL_MEM_ALLOC_WRITE_COMBINED_INTEL), (99, 0)] {
                let usm = gpu.context.allocate_usm((kind, device), &[FLAGS, flags, 0], size, 0);
                let usm = usm.unwrap();
                let last = usm.at(size - 1);
                assert_eq!(about(last), (name, usm.ptr(), size, device, flags));
                assert_eq!((usm.ptr().addr() % 128, about(usm.at(size))), (0, unknown));
                drop(usm);
                assert_eq!(about(last), unknown);
            }
        }
        for other in [null_mut(), address_of(&*Box::new(0)), gpu.svm(&[0]).ptr()] {
            assert_eq!(about(other), unknown);
        }
        assert_eq!(gpu.context.usm_info(null_mut(), 1).err(), Some(CL_INVALID_VALUE));
    });
}

fn bytes_pass_between_any_two_kinds_of_memory(gpu: &Gpu) {
    for size in [1001, 100_003] {
        let (data, mut back) = (noise(size), vec![0_u8; size]);
        let stops = [Host, Host, Device, Device, Shared, Shared, Host, Shared, Device, Host];
        let stops = stops.map(|kind| gpu.usm(kind, size + 16));
        let svm = gpu.allocate::<u8>(0, size);
        let way = (1..).zip(&stops).map(|(offset, it)| it.at(offset));
        let mut from = address_of(&data[..]);
        for to in way.chain([svm.ptr(), stops[2].ptr(), back.as_mut_ptr().cast()]) {
            let copy = gpu.queue.copy_usm(to, from, size, &[]).unwrap();
            assert_eq!(copy.command(), CL_COMMAND_MEMCPY_INTEL);
            from = to;
        }
        gpu.queue.finish();
        assert!(back == data);
    }
}
on_each_back_end!(bytes_pass_between_any_two_kinds_of_memory);

fn a_fill_has_each_size_of_pattern_and_keeps_to_its_range(gpu: &Gpu) {
    for (kind, width) in UsmKind::ALL.into_iter().flat_map(|it| [1, 4, 32, 128].map(|n| (it, n))) {
        let (usm, pattern) = (gpu.usm_of(kind, &vec![0xee_u8; 5 * width]), noise(width));
        let fill = gpu.queue.fill_usm(usm.at(width), &pattern, 3 * width, &[]).unwrap();
        assert_eq!(fill.command(), CL_COMMAND_MEMFILL_INTEL);
        let wanted = [vec![0xee; width], pattern.repeat(3), vec![0xee; width]].concat();
        assert_eq!(gpu.queue.read_usm::<u8>(&usm), wanted);
    }
}
on_each_back_end!(a_fill_has_each_size_of_pattern_and_keeps_to_its_range);

#[test]
fn wrong_commands_get_the_specifications_errors() {
    with_gpu(|gpu| {
        let (usm, other, queue) = (gpu.usm(Device, 512), gpu.usm(Host, 512), &gpu.queue);
        let (start, none) = (usm.ptr(), null_mut());
        for (index, refused) in [
            queue.copy_usm(none, start, 4, &[]),
            queue.copy_usm(start, none, 4, &[]),
            queue.copy_usm(usm.at(1), other.ptr(), 512, &[]),
            queue.fill_usm(none, &[0], 4, &[]),
            queue.fill_usm(start, &[], 4, &[]),
            queue.fill_usm(start, &[0; 3], 6, &[]),
            queue.fill_usm(start, &[0; 256], 256, &[]),
            queue.fill_usm(start, &[0; 4], 6, &[]),
            queue.fill_usm(usm.at(2), &[0; 4], 4, &[]),
            queue.fill_usm(usm.at(4), &[0; 4], 512, &[]),
            queue.migrate_usm(start, 512, 1 << 9, &[]),
            queue.migrate_usm(start, 513, 0, &[]),
            queue.advise_usm(start, 512, 1),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(refused.err(), Some(CL_INVALID_VALUE), "{index}");
        }
        assert_eq!(queue.copy_usm(usm.at(3), start, 4, &[]).err(), Some(CL_MEM_COPY_OVERLAP));
        queue.copy_usm(start, start, 0, &[]).unwrap().wait();
        assert_eq!(queue.advise_usm(start, 512, 0).unwrap().command(), CL_COMMAND_MEMADVISE_INTEL);
        let migration = queue.migrate_usm(start, 512, 0, &[]).unwrap();
        assert_eq!(migration.command(), CL_COMMAND_MIGRATEMEM_INTEL);
    });
}

/// SYCL passes every pointer that a lambda has captured.
fn an_argument_may_be_any_pointer_that_the_kernel_does_not_follow(gpu: &Gpu) {
    let kernel =
        gpu.kernel("kernel void k(global ulong *out, global char *it) { *out = (ulong)it; }");
    let (out, usm, own) = (gpu.usm(Shared, 16), gpu.usm(Device, 128), Box::new(0));
    for pointer in [null_mut(), usm.at(5), usm.at(128), address_of(&*own)] {
        gpu.queue.run(kernel.set(&[&UsmPointer(out.at(8)), &UsmPointer(pointer)]), 1);
        assert_eq!(out.on_host::<usize>()[1], pointer.addr());
    }
    assert_eq!(UsmPointer(null_mut()).pass(&kernel, 2), CL_INVALID_ARG_INDEX);
}
on_each_back_end!(an_argument_may_be_any_pointer_that_the_kernel_does_not_follow);

#[test]
fn a_buffer_may_lie_over_usm_that_the_host_can_reach() {
    with_gpu(|gpu| {
        let over = |usm: &Usm| gpu.new_buffer(CL_MEM_USE_HOST_PTR, 4, usm.ptr());
        for usm in [Host, Shared].map(|kind| gpu.usm_of(kind, &[1_u32])) {
            gpu.queue.run(gpu.kernel(INCREMENT).set(&[&over(&usm).unwrap()]), 1);
            assert_eq!(usm.on_host::<u32>(), [2]);
        }
        assert_eq!(over(&gpu.usm(Device, 4)).err(), Some(CL_INVALID_HOST_PTR));
    });
}
