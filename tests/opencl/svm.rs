//! Shared virtual memory: allocation, the enqueued operations, and atomics.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::support::*;

fn map<T>(gpu: &Gpu, svm: &Svm<T>, flags: cl_map_flags) -> Event {
    enqueue!(gpu.queue, clEnqueueSVMMap(CL_TRUE, flags, svm.ptr(), size_of_val(&**svm))).unwrap()
}

fn unmap<T>(gpu: &Gpu, svm: &Svm<T>) -> Event {
    enqueue!(gpu.queue, clEnqueueSVMUnmap(svm.ptr())).unwrap()
}

fn copy(gpu: &Gpu, to: *mut c_void, from: *mut c_void, size: usize) -> Result<Event, cl_int> {
    enqueue!(gpu.queue, clEnqueueSVMMemcpy(CL_TRUE, to, from, size))
}

fn fill(gpu: &Gpu, to: *mut c_void, pattern: &[u8], size: usize) -> Result<Event, cl_int> {
    enqueue!(gpu.queue, clEnqueueSVMMemFill(to, address_of(pattern), pattern.len(), size))
}

#[test]
fn allocations_are_aligned() {
    with_gpu(|gpu| {
        for (asked, least) in [(0, 128), (1, 1), (4, 4), (64, 64), (128, 128)] {
            let pointer = cl!(clSVMAlloc(gpu.context.0, CL_MEM_READ_WRITE, 3, asked));
            assert!(!pointer.is_null() && (pointer as usize).is_multiple_of(least));
            cl!(clSVMFree(gpu.context.0, pointer));
        }
    });
}

#[test]
fn bad_allocations_give_null() {
    with_gpu(|gpu| {
        let limit: usize = device_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE).get();
        for (flags, size, alignment) in [
            (0, 0, 0),
            (0, limit + 1, 0),
            (0, usize::MAX, 0),
            (0, 4, 24),
            (CL_MEM_SVM_ATOMICS, 4, 0),
            (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY, 4, 0),
            (CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY, 4, 0),
            (CL_MEM_ALLOC_HOST_PTR, 4, 0),
            (CL_MEM_HOST_READ_ONLY, 4, 0),
            (1 << 40, 4, 0),
        ] {
            let pointer = cl!(clSVMAlloc(gpu.context.0, flags, size, alignment));
            assert!(pointer.is_null(), "flags {flags:#x}, size {size}, alignment {alignment}");
        }
        assert!(cl!(clSVMAlloc(gpu.queue.0, 0, 4, 0)).is_null());
    });
}

#[test]
fn coarse_grain_memory_is_exchanged_by_mapping() {
    with_gpu(|gpu| {
        let (kernel, mut data) = (gpu.kernel(INCREMENT), gpu.allocate::<u32>(0, 3000));
        for round in [10, 20] {
            assert_eq!(
                map(gpu, &data, CL_MAP_WRITE_INVALIDATE_REGION).command(),
                CL_COMMAND_SVM_MAP
            );
            data.fill(round);
            assert_eq!(unmap(gpu, &data).command(), CL_COMMAND_SVM_UNMAP);
            gpu.queue.launch(kernel.set(&[&data]), 3000, &[]).unwrap();
            map(gpu, &data, CL_MAP_READ);
            assert_eq!(*data, [round + 1; 3000]);
            unmap(gpu, &data);
        }
    });
}

#[test]
fn kernels_read_read_only_and_write_write_only_memory() {
    with_gpu(|gpu| {
        let kernel =
            gpu.kernel("kernel void k(constant uint *in, global uint *out) { *out = *in; }");
        let [mut input, output] = [CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY]
            .map(|access| gpu.allocate::<u32>(access | CL_MEM_SVM_FINE_GRAIN_BUFFER, 1));
        for value in [5, 6] {
            input[0] = value;
            gpu.queue.run(kernel.set(&[&input, &output]), 1);
            assert_eq!(output[0], value);
        }
    });
}

#[test]
fn an_argument_may_point_into_an_allocation() {
    with_gpu(|gpu| {
        let data = gpu.svm(&[0; 5]);
        gpu.queue.run(gpu.kernel(INCREMENT).set(&[&data.at(2)]), 2);
        assert_eq!(*data, [0, 0, 1, 1, 0]);
    });
}

#[test]
fn the_host_follows_pointers_that_a_kernel_wrote() {
    with_gpu(|gpu| {
        let kernel =
            gpu.kernel("kernel void k(global int *global *out, global int *to) { *out = to + 3; }");
        let (out, to) = (gpu.svm(&[null_mut()]), gpu.svm(&[0; 4]));
        gpu.queue.run(kernel.set(&[&out, &to]), 1);
        assert_eq!(out[0], to.at(3));
    });
}

#[test]
fn only_global_and_constant_pointers_take_svm() {
    with_gpu(|gpu| {
        let (kernel, svm) = (gpu.kernel("kernel void k(ulong a, local int *b) {}"), gpu.svm(&[0]));
        assert_eq!(svm.pass(&kernel, 0), CL_INVALID_ARG_VALUE);
        assert_eq!(svm.pass(&kernel, 1), CL_INVALID_ARG_VALUE);
        assert_eq!(svm.pass(&kernel, 2), CL_INVALID_ARG_INDEX);
    });
}

#[test]
fn memcpy_takes_svm_or_heap_on_either_side_at_any_alignment() {
    const SIZE: usize = 20_000;
    with_gpu(|gpu| {
        let (coarse, fine) = (gpu.allocate::<u8>(0, SIZE), gpu.svm(&[0_u8; SIZE]));
        for (a, b, c, d, size) in [(0, 0, 0, 0, SIZE), (1, 2, 3, 5, 1), (7, 4095, 1, 6, 8195)] {
            let (source, mut middle, mut result) =
                (noise(SIZE), vec![0_u8; SIZE], vec![0_u8; SIZE]);
            let mut from = address_of(&source[a..]);
            let heaps = [middle[d..].as_mut_ptr().cast(), result[a..].as_mut_ptr().cast()];
            for to in [coarse.at(b), fine.at(c), heaps[0], heaps[1]] {
                assert_eq!(copy(gpu, to, from, size).unwrap().command(), CL_COMMAND_SVM_MEMCPY);
                from = to;
            }
            let mut expected = vec![0; SIZE];
            expected[a..a + size].copy_from_slice(&source[a..a + size]);
            assert!(result == expected, "{size} bytes");
        }
    });
}

#[test]
fn memcpy_is_ordered_with_kernels() {
    with_gpu(|gpu| {
        let (kernel, data, mut result) =
            (gpu.kernel(INCREMENT), gpu.allocate::<u32>(0, 2), [0_u32; 2]);
        let (gate, input) = (gpu.user_event(), [4_u32, 8]);
        let from = address_of(&input);
        enqueue!(gpu.queue, clEnqueueSVMMemcpy(CL_FALSE, data.ptr(), from, 8), &[&gate]).unwrap();
        gpu.queue.launch(kernel.set(&[&data]), 2, &[]).unwrap();
        gate.end(CL_COMPLETE);
        copy(gpu, result.as_mut_ptr().cast(), data.ptr(), 8).unwrap();
        assert_eq!(result, [5, 9]);
    });
}

#[test]
fn memcpy_refuses_null_and_overlap() {
    with_gpu(|gpu| {
        let svm = gpu.svm(&[1_u8, 2, 3, 4]);
        assert_eq!(copy(gpu, null_mut(), svm.ptr(), 1).unwrap_err(), CL_INVALID_VALUE);
        assert_eq!(copy(gpu, svm.ptr(), null_mut(), 1).unwrap_err(), CL_INVALID_VALUE);
        for (to, from) in [(0, 1), (1, 0), (0, 0)] {
            assert_eq!(copy(gpu, svm.at(to), svm.at(from), 2).unwrap_err(), CL_MEM_COPY_OVERLAP);
        }
        copy(gpu, svm.at(2), svm.at(0), 2).unwrap();
        assert_eq!(*svm, [1, 2, 1, 2]);
    });
}

#[test]
fn fill_takes_every_pattern_size_and_copies_the_pattern() {
    with_gpu(|gpu| {
        for size in [1, 2, 4, 8, 16, 32, 64, 128] {
            let (svm, gate, mut pattern) =
                (gpu.svm(&vec![0xee_u8; 5 * size]), gpu.user_event(), noise(size));
            gpu.queue.marker(&[&gate]);
            let event = fill(gpu, svm.at(size), &pattern, 3 * size).unwrap();
            pattern.fill(0x11);
            gate.end(CL_COMPLETE);
            event.wait();
            assert_eq!(event.command(), CL_COMMAND_SVM_MEMFILL);
            assert_eq!(*svm, [vec![0xee; size], noise(size).repeat(3), vec![0xee; size]].concat());
        }
    });
}

#[test]
fn fill_refuses_bad_patterns() {
    with_gpu(|gpu| {
        let svm = gpu.svm(&[0_u8; 768]);
        for (to, pattern, size) in [
            (null_mut(), 4, 4),
            (svm.at(2), 4, 4),
            (svm.ptr(), 0, 4),
            (svm.ptr(), 3, 6),
            (svm.ptr(), 256, 256),
            (svm.ptr(), 4, 6),
        ] {
            assert_eq!(fill(gpu, to, &noise(pattern), size).unwrap_err(), CL_INVALID_VALUE);
        }
        let no_pattern = enqueue!(gpu.queue, clEnqueueSVMMemFill(svm.ptr(), null(), 4, 4));
        assert_eq!(no_pattern.unwrap_err(), CL_INVALID_VALUE);
    });
}

#[test]
fn map_and_unmap_refuse_bad_values() {
    with_gpu(|gpu| {
        let svm = gpu.allocate::<u8>(0, 4);
        for (flags, pointer, size) in [
            (CL_MAP_READ, null_mut(), 4),
            (CL_MAP_READ, svm.ptr(), 0),
            (CL_MAP_READ | CL_MAP_WRITE_INVALIDATE_REGION, svm.ptr(), 4),
            (1 << 20, svm.ptr(), 4),
        ] {
            let result = enqueue!(gpu.queue, clEnqueueSVMMap(CL_TRUE, flags, pointer, size));
            assert_eq!(result.unwrap_err(), CL_INVALID_VALUE);
        }
        let result = enqueue!(gpu.queue, clEnqueueSVMUnmap(null_mut()));
        assert_eq!(result.unwrap_err(), CL_INVALID_VALUE);
    });
}

#[test]
fn migration_keeps_the_content_and_checks_its_ranges() {
    with_gpu(|gpu| {
        let svm = gpu.svm(&noise(100));
        let migrate = |count, pointer: *mut c_void, size: *const usize, flags| {
            enqueue!(
                gpu.queue,
                clEnqueueSVMMigrateMem(count, &mut pointer.cast_const(), size, flags)
            )
        };
        for (size, flags) in [(null(), 0), (&0, CL_MIGRATE_MEM_OBJECT_HOST), (&90, 0)] {
            let event = migrate(1, svm.at(10), size, flags).unwrap();
            event.wait();
            assert_eq!(event.command(), CL_COMMAND_SVM_MIGRATE_MEM);
        }
        assert_eq!(*svm, noise(100));
        assert_eq!(migrate(0, svm.ptr(), null(), 0).unwrap_err(), CL_INVALID_VALUE);
        assert_eq!(migrate(1, svm.at(10), &91, 0).unwrap_err(), CL_INVALID_VALUE);
        assert_eq!(migrate(1, svm.ptr(), null(), 1 << 9).unwrap_err(), CL_INVALID_VALUE);
    });
}

#[test]
fn an_enqueued_free_waits_its_turn() {
    with_gpu(|gpu| {
        let (pointers, gate) =
            ([(); 2].map(|()| gpu.allocate::<u8>(0, MIB).into_raw()), gpu.user_event());
        let mut array = pointers;
        let free = enqueue!(
            gpu.queue,
            clEnqueueSVMFree(2, array.as_mut_ptr(), None, null_mut()),
            &[&gate]
        )
        .unwrap();
        array.fill(null_mut());
        assert_eq!(pointers.map(journal::is_mapped), [true; 2]);
        gate.end(CL_COMPLETE);
        free.wait();
        assert_eq!(free.command(), CL_COMMAND_SVM_FREE);
        eventually("both are freed", || pointers.map(journal::is_mapped) == [false; 2]);

        for (count, array) in [(0, array.as_mut_ptr()), (1, null_mut())] {
            let result = enqueue!(gpu.queue, clEnqueueSVMFree(count, array, None, null_mut()));
            assert_eq!(result.unwrap_err(), CL_INVALID_VALUE);
        }
    });
}

#[test]
fn an_enqueued_free_with_a_callback_leaves_the_freeing_to_it() {
    static CALLS: Calls<[usize; 4]> = Calls::new();
    extern "C" fn record(
        queue: Handle,
        count: cl_uint,
        array: *mut *mut c_void,
        data: *mut c_void,
    ) {
        // SAFETY: the array has the one entry that the test passed.
        CALLS.record([queue as usize, count as usize, unsafe { *array } as usize, data as usize]);
    }
    with_gpu(|gpu| {
        let svm = gpu.svm(&[9]);
        enqueue!(gpu.queue, clEnqueueSVMFree(1, &mut svm.ptr(), Some(record), 7 as _))
            .unwrap()
            .wait();
        assert_eq!(CALLS.so_far(), [[gpu.queue.0 as usize, 1, svm.ptr() as usize, 7]]);
        gpu.queue.run(gpu.kernel(INCREMENT).set(&[&svm]), 1);
        assert_eq!(svm[0], 10);
    });
}

#[test]
fn a_host_pointer_buffer_over_svm_is_the_same_memory() {
    with_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global uint *buffer, global uint *svm) {
                 *buffer = buffer == svm ? 7 : 0;
             }",
        );
        let svm = gpu.svm(&[0_u32; 64]);
        let buffer = gpu.new_buffer(CL_MEM_USE_HOST_PTR, 256, svm.ptr()).unwrap();
        gpu.queue.run(kernel.set(&[&buffer, &svm]), 1);
        assert_eq!((svm[0], gpu.queue.read::<u32>(&buffer)[0]), (7, 7));
        assert_eq!(buffer.info(CL_MEM_USES_SVM_POINTER).get::<cl_bool>(), CL_TRUE);
        assert_eq!(gpu.buffer(&svm).info(CL_MEM_USES_SVM_POINTER).get::<cl_bool>(), CL_FALSE);
        let too_large = gpu.new_buffer(CL_MEM_USE_HOST_PTR, 257, svm.ptr());
        assert_eq!(too_large.unwrap_err(), CL_INVALID_BUFFER_SIZE);
    });
}

#[test]
fn host_and_running_kernel_exchange_values_through_atomics() {
    const ROUNDS: u32 = 20;
    with_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global atomic_uint *turn, global uint *value, uint rounds) {
                 for (uint round = 0; round < rounds; round++) {
                     while (atomic_load_explicit(turn, memory_order_acquire,
                                                 memory_scope_all_svm_devices) != 2 * round + 1) {}
                     *value = *value * 3 + 1;
                     atomic_fetch_add_explicit(turn, 1, memory_order_release,
                                               memory_scope_all_svm_devices);
                 }
             }",
        );
        let shared = gpu.atomics(2);
        let (turn, value) = (&shared[0], &shared[1]);
        kernel.set(&[&shared, &shared.at(1), &Value(ROUNDS)]);
        let launch = gpu.queue.launch(&kernel, 1, &[]).unwrap();
        gpu.queue.flush();
        for round in 0..ROUNDS {
            assert!(launch.status() > CL_COMPLETE);
            value.store(100 + round, Relaxed);
            turn.fetch_add(1, Release);
            eventually("the kernel answers", || turn.load(Acquire) == 2 * round + 2);
            assert_eq!(value.load(Relaxed), (100 + round) * 3 + 1);
        }
        launch.wait();
    });
}

#[test]
fn no_increment_is_lost_between_host_and_kernel() {
    with_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global atomic_uint *counter) {
                 // Lanes differ, or the compiler would fold a wave's increments into one.
                 global atomic_uint *mine = counter + get_global_id(0) % 2;
                 for (int i = 0; i < 200; i++)
                     atomic_fetch_add_explicit(mine, 1, memory_order_relaxed,
                                               memory_scope_all_svm_devices);
             }",
        );
        let counters = gpu.atomics(2);
        let launch = gpu.queue.launch(kernel.set(&[&counters]), 2048, &[]).unwrap();
        gpu.queue.flush();
        let mut by_host = 0;
        while launch.status() > CL_COMPLETE {
            counters[0].fetch_add(1, Relaxed);
            by_host += 1;
        }
        launch.wait();
        assert_eq!(counters[0].load(Relaxed), 1024 * 200 + by_host);
    });
}

#[test]
fn a_freed_allocation_as_an_argument_is_refused_at_enqueue() {
    // With system SVM, it is just another pointer.
    Machine::plain().on_render_node().with_gpu(|gpu| {
        let kernel = gpu.kernel(INCREMENT);
        kernel.set(&[&gpu.allocate::<u8>(0, MIB)]);
        let error = gpu.queue.launch(&kernel, 1, &[]).unwrap_err();
        assert!([CL_INVALID_OPERATION, CL_INVALID_KERNEL_ARGS].contains(&error), "{error}");
    });
}

#[test]
fn copies_and_fills_of_nothing_succeed() {
    with_gpu(|gpu| {
        let svm = gpu.svm(&[1_u8, 2]);
        copy(gpu, svm.at(0), svm.at(1), 0).unwrap();
        fill(gpu, svm.ptr(), &[9], 0).unwrap().wait();
        enqueue!(gpu.queue, clEnqueueSVMFree(0, null_mut(), None, null_mut())).unwrap().wait();
        assert_eq!(*svm, [1, 2]);
    });
}
