//! Buffers and sub-buffers: creation, flags, mapping and destruction.

use crate::support::*;

/// # Safety
/// `pointer` is a live mapping of at least `length` words.
unsafe fn words<'a>(pointer: *mut c_void, length: usize) -> &'a mut [u32] {
    // SAFETY: by this function's contract.
    unsafe { std::slice::from_raw_parts_mut(pointer.cast(), length) }
}

/// The alignment of a sub-buffer's origin, in bytes.
fn alignment() -> usize {
    device_info(CL_DEVICE_MEM_BASE_ADDR_ALIGN).get::<cl_uint>() as usize / 8
}

#[test]
fn creation_refuses_bad_flags_sizes_and_pointers() {
    with_gpu(|gpu| {
        let (limit, mut host) = (device_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE).get::<usize>(), 0_u32);
        let (host, none) = ((&raw mut host).cast(), null_mut());
        for (flags, size, pointer, error) in [
            (0, 0, none, CL_INVALID_BUFFER_SIZE),
            (0, limit + 1, none, CL_INVALID_BUFFER_SIZE),
            (0, usize::MAX, none, CL_INVALID_BUFFER_SIZE),
            (0, 4, host, CL_INVALID_HOST_PTR),
            (CL_MEM_USE_HOST_PTR, 4, none, CL_INVALID_HOST_PTR),
            (CL_MEM_COPY_HOST_PTR, 4, none, CL_INVALID_HOST_PTR),
            (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, none, CL_INVALID_VALUE),
            (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS, 4, none, CL_INVALID_VALUE),
            (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR, 4, host, CL_INVALID_VALUE),
            (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR, 4, host, CL_INVALID_VALUE),
            (CL_MEM_SVM_FINE_GRAIN_BUFFER, 4, none, CL_INVALID_VALUE),
        ] {
            assert_eq!(
                gpu.new_buffer(flags, size, pointer).unwrap_err(),
                error,
                "{flags:#x}, {size}"
            );
        }
    });
}

#[test]
fn a_buffer_describes_itself() {
    with_gpu(|gpu| {
        let flags = CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR;
        let buffer = gpu.new_buffer(flags, 10, null_mut()).unwrap();
        assert_eq!(buffer.info(CL_MEM_TYPE).get::<cl_uint>(), CL_MEM_OBJECT_BUFFER);
        assert_eq!(buffer.info(CL_MEM_FLAGS).get::<cl_mem_flags>(), flags);
        assert_eq!(buffer.info(CL_MEM_SIZE).get::<usize>(), 10);
        assert_eq!(buffer.info(CL_MEM_CONTEXT).get::<Handle>(), gpu.context.0);
        for name in [CL_MEM_HOST_PTR, CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_OFFSET] {
            assert_eq!(buffer.info(name).get::<usize>(), 0);
        }
        assert!(buffer.info(CL_MEM_PROPERTIES).0.is_empty());
    });
}

#[test]
fn properties_are_kept_and_unknown_ones_refused() {
    with_gpu(|gpu| {
        let create = |properties: &[cl_mem_properties]| {
            create!(clCreateBufferWithProperties(
                gpu.context.0,
                properties.as_ptr(),
                0,
                4,
                null_mut()
            ))
            .map(Buffer)
        };
        assert_eq!(create(&[0]).unwrap().info(CL_MEM_PROPERTIES).list::<u64>(), [0]);
        assert_eq!(create(&[0x7777, 1, 0]).unwrap_err(), CL_INVALID_PROPERTY);
    });
}

#[test]
fn copy_host_ptr_copies_at_creation() {
    with_gpu(|gpu| {
        for flags in [CL_MEM_COPY_HOST_PTR, CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR] {
            let mut host = noise(5000);
            let buffer = gpu.new_buffer(flags, 5000, host.as_mut_ptr().cast()).unwrap();
            host.fill(0);
            assert!(gpu.queue.read::<u8>(&buffer) == noise(5000));
        }
    });
}

#[test]
fn use_host_ptr_maps_to_the_hosts_own_memory() {
    with_gpu(|gpu| {
        let (kernel, mut host) = (gpu.kernel(INCREMENT), vec![5_u32; 3002]);
        let start: *mut c_void = host[1..].as_mut_ptr().cast();
        let buffer = gpu.new_buffer(CL_MEM_USE_HOST_PTR, 12_000, start).unwrap();
        assert_eq!(buffer.info(CL_MEM_HOST_PTR).get::<*mut c_void>(), start);
        gpu.queue.run(kernel.set(&[&buffer]), 3000);
        let mapped = gpu.queue.map(&buffer, CL_MAP_READ, 0, 12_000).unwrap();
        assert_eq!(mapped, start);
        assert!(host == [&[5][..], &[6; 3000], &[5]].concat());
        gpu.queue.unmap(&buffer, mapped);
    });
}

#[test]
fn host_pointer_buffers_may_share_a_page() {
    #[repr(align(4096))]
    struct Page([u32; 1024]);
    with_gpu(|gpu| {
        let kernel =
            gpu.kernel("kernel void k(global uint *a, global uint *b) { *a += 1; *b += 2; }");
        let mut page = Box::new(Page([10; 1024]));
        let start = page.0.as_mut_ptr();
        let [a, b] = [0, 64].map(|word| {
            gpu.new_buffer(CL_MEM_USE_HOST_PTR, 4, start.wrapping_add(word).cast()).unwrap()
        });
        gpu.queue.run(kernel.set(&[&a, &b]), 1);
        assert_eq!(gpu.queue.read::<u32>(&a), [11]);
        drop(a);
        gpu.queue.run(gpu.kernel(INCREMENT).set(&[&b]), 1);
        assert_eq!(gpu.queue.read::<u32>(&b), [13]);
    });
}

#[test]
fn a_read_only_buffer_may_use_read_only_host_memory() {
    static TABLE: [u32; 2] = [3, 4];
    with_gpu(|gpu| {
        let kernel = gpu
            .kernel("kernel void k(constant uint *in, global uint *out) { *out = in[0] * in[1]; }");
        let table = gpu.new_buffer(CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, 8, address_of(&TABLE));
        let (table, out) = (table.unwrap(), gpu.svm(&[0]));
        gpu.queue.run(kernel.set(&[&table, &out]), 1);
        assert_eq!(out[0], 12);
    });
}

#[test]
fn host_access_flags_restrict_the_host_alone() {
    with_gpu(|gpu| {
        let (kernel, mut word) = (gpu.kernel(INCREMENT), 0_u32);
        let word: *mut c_void = (&raw mut word).cast();
        let (yes, no) = (None, Some(CL_INVALID_OPERATION));
        for (flag, reading, writing) in [
            (CL_MEM_HOST_READ_ONLY, yes, no),
            (CL_MEM_HOST_WRITE_ONLY, no, yes),
            (CL_MEM_HOST_NO_ACCESS, no, no),
        ] {
            let parent = gpu.new_buffer(flag, 4, null_mut()).unwrap();
            for buffer in [&parent, &parent.part(0, 0, 4).unwrap()] {
                let map = |flags| {
                    gpu.queue.map(buffer, flags, 0, 4).map(|at| gpu.queue.unmap(buffer, at)).err()
                };
                assert_eq!(
                    enqueue!(gpu.queue, clEnqueueReadBuffer(buffer.0, CL_TRUE, 0, 4, word)).err(),
                    reading
                );
                assert_eq!(
                    enqueue!(gpu.queue, clEnqueueWriteBuffer(buffer.0, CL_TRUE, 0, 4, word)).err(),
                    writing
                );
                assert_eq!(map(CL_MAP_READ), reading);
                assert_eq!([CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION].map(map), [writing; 2]);
                gpu.queue.run(kernel.set(&[buffer]), 1);
            }
        }
    });
}

#[test]
fn a_mapping_carries_data_both_ways() {
    with_gpu(|gpu| {
        let (kernel, buffer) = (gpu.kernel(INCREMENT), gpu.buffer(&[0_u32, 10, 20, 30]));
        gpu.queue.launch(kernel.set(&[&buffer]), 4, &[]).unwrap();
        let mapped = gpu.queue.map(&buffer, CL_MAP_READ | CL_MAP_WRITE, 4, 8).unwrap();
        // SAFETY: eight bytes are mapped.
        let view = unsafe { words(mapped, 2) };
        assert_eq!(view, [11, 21]);
        view[1] = 99;
        gpu.queue.unmap(&buffer, mapped);
        gpu.queue.run(&kernel, 4);
        assert_eq!(gpu.queue.read::<u32>(&buffer), [2, 12, 100, 32]);
    });
}

#[test]
fn a_mapping_that_does_not_block_is_ready_with_its_event() {
    with_gpu(|gpu| {
        let (buffer, gate, mut event) = (gpu.buffer(&[1_u32]), gpu.user_event(), null_mut());
        gpu.queue.launch(gpu.kernel(INCREMENT).set(&[&buffer]), 1, &[&gate]).unwrap();
        let mapped = create!(clEnqueueMapBuffer(
            gpu.queue.0,
            buffer.0,
            CL_FALSE,
            CL_MAP_READ,
            0,
            4,
            0,
            null(),
            &mut event
        ))
        .unwrap();
        let event = Event(event);
        gate.end(CL_COMPLETE);
        event.wait();
        assert_eq!(event.command(), CL_COMMAND_MAP_BUFFER);
        // SAFETY: four bytes are mapped.
        assert_eq!(unsafe { words(mapped, 1) }, [2]);
        gpu.queue.unmap(&buffer, mapped);
    });
}

#[test]
fn mappings_are_checked_and_counted() {
    with_gpu(|gpu| {
        let buffer = gpu.buffer(&[0_u8; 16]);
        for (flags, offset, size) in [
            (CL_MAP_READ, 0, 0),
            (CL_MAP_READ, 8, 9),
            (CL_MAP_READ, usize::MAX, 2),
            (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION, 0, 4),
            (1 << 20, 0, 4),
        ] {
            assert_eq!(gpu.queue.map(&buffer, flags, offset, size), Err(CL_INVALID_VALUE));
        }
        let mappings =
            [0, 0, 8].map(|offset| gpu.queue.map(&buffer, CL_MAP_READ, offset, 4).unwrap());
        assert_eq!(buffer.info(CL_MEM_MAP_COUNT).get::<cl_uint>(), 3);
        mappings.into_iter().for_each(|mapped| gpu.queue.unmap(&buffer, mapped));
        assert_eq!(buffer.info(CL_MEM_MAP_COUNT).get::<cl_uint>(), 0);
        let again = enqueue!(gpu.queue, clEnqueueUnmapMemObject(buffer.0, mappings[0]));
        assert_eq!(again.unwrap_err(), CL_INVALID_VALUE);
    });
}

#[test]
fn a_sub_buffer_is_a_window_on_its_parent() {
    with_gpu(|gpu| {
        let (origin, mut host) = (alignment(), vec![0_u32; alignment()]);
        let start: *mut c_void = host.as_mut_ptr().cast();
        let flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
        let parent = gpu.new_buffer(flags, 4 * host.len(), start).unwrap();
        let part = parent.part(0, origin, 8).unwrap();
        assert_eq!(part.info(CL_MEM_ASSOCIATED_MEMOBJECT).get::<Handle>(), parent.0);
        assert_eq!(part.info(CL_MEM_OFFSET).get::<usize>(), origin);
        assert_eq!(part.info(CL_MEM_FLAGS).get::<cl_mem_flags>(), flags);
        assert_eq!(part.info(CL_MEM_HOST_PTR).get::<usize>(), start as usize + origin);

        gpu.queue.run(gpu.kernel(INCREMENT).set(&[&part]), 2);
        assert_eq!(gpu.queue.read::<u32>(&parent)[origin / 4 - 1..][..4], [0, 1, 1, 0]);
        drop(parent);
        assert_eq!(gpu.queue.read::<u32>(&part), [1, 1]);
    });
}

#[test]
fn sub_buffers_refuse_bad_regions_and_wider_access() {
    with_gpu(|gpu| {
        let size = 2 * alignment();
        let parent =
            gpu.new_buffer(CL_MEM_READ_ONLY | CL_MEM_HOST_READ_ONLY, size, null_mut()).unwrap();
        for (flags, origin, length, error) in [
            (0, 0, 0, CL_INVALID_BUFFER_SIZE),
            (0, 0, size + 1, CL_INVALID_VALUE),
            (0, alignment(), usize::MAX, CL_INVALID_VALUE),
            (0, 4, 4, CL_MISALIGNED_SUB_BUFFER_OFFSET),
            (CL_MEM_READ_WRITE, 0, 4, CL_INVALID_VALUE),
            (CL_MEM_HOST_WRITE_ONLY, 0, 4, CL_INVALID_VALUE),
            (CL_MEM_ALLOC_HOST_PTR, 0, 4, CL_INVALID_VALUE),
        ] {
            assert_eq!(
                parent.part(flags, origin, length).unwrap_err(),
                error,
                "{flags:#x}, {origin}, {length}"
            );
        }
        let part = parent.part(CL_MEM_HOST_NO_ACCESS, 0, 4).unwrap();
        assert_eq!(part.part(0, 0, 4).unwrap_err(), CL_INVALID_MEM_OBJECT);
    });
}

#[test]
fn destructor_callbacks_run_in_reverse_after_the_last_use() {
    static CALLS: Calls<usize> = Calls::new();
    extern "C" fn record(_: Handle, data: *mut c_void) {
        CALLS.record(data as usize);
    }
    with_gpu(|gpu| {
        let (parent, gate) = (gpu.buffer(&[0]), gpu.user_event());
        let part = parent.part(0, 0, 4).unwrap();
        for (buffer, tag) in [(&parent, 3), (&parent, 2), (&part, 1)] {
            assert_eq!(
                cl!(clSetMemObjectDestructorCallback(buffer.0, Some(record), tag as _)),
                CL_SUCCESS
            );
        }
        assert_eq!(
            cl!(clSetMemObjectDestructorCallback(parent.0, None, null_mut())),
            CL_INVALID_VALUE
        );
        let launch = gpu.queue.launch(gpu.kernel(INCREMENT).set(&[&part]), 1, &[&gate]).unwrap();
        drop((parent, part));
        assert!(CALLS.so_far().is_empty());
        gate.end(CL_COMPLETE);
        launch.wait();
        assert_eq!(CALLS.wait_for(3), [1, 2, 3]);
    });
}
