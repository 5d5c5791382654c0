//! Updates of recorded launches.

use super::*;

fn set_value(buffer: &CommandBuffer, launch: MutableCommand, value: u32) {
    buffer
        .update(&[(launch, Change { arguments: &[(1, bytes_of(&value))], ..Change::default() })])
        .unwrap();
}

fn an_update_encodes_little_and_leaves_pending_replays_alone(gpu: &Gpu) {
    let (kernel, out, buffer) =
        (gpu.kernel(MIX), gpu.buffer(&[0_u32]), CommandBuffer::new(&gpu.queue, MUTABLE));
    let mut values = Vec::from_iter(0..10);
    let launches = record_each(&buffer, kernel.set(&[&out]), values.clone());
    buffer.finalise().run();
    let mut all = values.clone();
    let mut replays_with = |index: usize, new: &[u32]| {
        encoded_by(|| {
            together(gpu, &gpu.queue, || {
                for &value in new {
                    values[index] = value;
                    set_value(&buffer, launches[index], value);
                    buffer.enqueue(&gpu.queue, &[]).unwrap();
                    all.extend(&values);
                }
            });
        })
    };
    assert_eq!(replays_with(4, &[40, 41, 42]), 9);
    assert_eq!(replays_with(4, &[43, 44]), 0);
    assert_eq!(replays_with(7, &[70]), 4);
    // Launches that have long been left alone are encoded with the others again.
    assert_eq!(encoded_by(|| (0..70).for_each(|_| buffer.run())), 7 + 10);
    all.extend(values.repeat(70));
    assert_eq!(gpu.queue.read::<u32>(&out), [mixed(all)]);
}
on_each_queue!(an_update_encodes_little_and_leaves_pending_replays_alone);

#[test]
fn an_update_of_memory_brings_the_barrier_that_it_needs() {
    with_gpu(|gpu| {
        let (kernel, buffer) = (gpu.kernel(MIX), CommandBuffer::new(&gpu.queue, MUTABLE));
        let outs = [(); 3].map(|()| gpu.buffer(&[0_u32]));
        let launches = outs.each_ref().map(|out| record_each(&buffer, kernel.set(&[out]), [1])[0]);
        buffer.finalise().run();
        let arguments = &[(0, bytes_of(&outs[0].0))];
        buffer.update(&[(launches[2], Change { arguments, ..Change::default() })]).unwrap();
        buffer.run();
        assert_eq!(outs.map(|it| gpu.queue.read::<u32>(&it)[0]), [13, 4, 1]);
    });
}

#[test]
fn a_range_may_move_grow_vanish_and_come_back() {
    with_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global uint *out) { out[get_global_id(0)] += get_local_size(0); }",
        );
        let (mut out, buffer) = (gpu.svm(&[0_u32; 8]), CommandBuffer::new(&gpu.queue, MUTABLE));
        let (launch, _) =
            buffer.launch_grid(kernel.set(&[&out]), &[], [&[], &[0], &[1]], &[]).unwrap();
        buffer.finalise().run();
        let mut after = |offset, global, local| {
            buffer
                .update(&[(launch, Change { offset, global, local, ..Change::default() })])
                .unwrap();
            out.fill(0);
            buffer.run();
            out.to_vec()
        };
        assert_eq!(after(&[], &[2], &[]), [1, 1, 0, 0, 0, 0, 0, 0]);
        assert_eq!(after(&[3], &[], &[2]), [0, 0, 0, 2, 2, 0, 0, 0]);
        assert_eq!(after(&[], &[0], &[]), [0; 8]);
        assert_eq!(after(&[], &[4], &[]), [0, 0, 0, 2, 2, 2, 2, 0]);
        let sizes =
            CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR..=CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR;
        assert_eq!(Vec::from_iter(sizes.map(|it| launch.info(it).get::<usize>())), [3, 4, 2]);
    });
}

#[test]
fn arguments_may_be_left_until_after_the_buffer_is_finalised() {
    with_gpu(|gpu| {
        let (kernel, out, buffer) =
            (gpu.kernel(MIX), gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, MUTABLE));
        let state = || buffer.info(CL_COMMAND_BUFFER_STATE_KHR).get::<cl_uint>();
        let launches = [(); 2].map(|()| buffer.launch(&kernel, 1));
        assert_eq!(state(), CL_COMMAND_BUFFER_STATE_RECORDING_KHR);
        buffer.finalise();
        for (launch, value) in launches.into_iter().zip([7, 8]) {
            set_value(&buffer, launch, value);
            assert_eq!(state(), CL_COMMAND_BUFFER_STATE_FINALIZED_KHR);
            assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap_err(), CL_INVALID_OPERATION);
            buffer
                .update(&[(launch, Change { pointers: &[(0, out.ptr())], ..Change::default() })])
                .unwrap();
        }
        assert_eq!(state(), CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);
        buffer.run();
        assert_eq!(out[0], mixed([7, 8]));
    });
}

#[test]
fn an_update_that_fails_in_any_part_changes_nothing() {
    with_gpu(|gpu| {
        let (kernel, out, buffer) =
            (gpu.kernel(MIX), gpu.svm(&[0_u32; 8]), CommandBuffer::new(&gpu.queue, MUTABLE));
        let first = record_each(&buffer, kernel.set(&[&out]), [1])[0];
        let properties =
            [CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR, CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR, 0];
        let (second, _) = buffer.launch_grid(&kernel, &properties, [&[], &[2], &[2]], &[]).unwrap();
        let another = CommandBuffer::new(&gpu.queue, 0);
        let foreign = another.launch(&kernel, 1);
        let (good, none) = (&[(1, bytes_of(&9_u32))], Change::default);
        assert_eq!(buffer.update(&[]), Err(CL_INVALID_OPERATION));
        assert_eq!(another.finalise().update(&[]), Err(CL_INVALID_OPERATION));
        buffer.finalise();
        for (launch, bad, code) in [
            (first, Change { arguments: &[(2, &[0; 4])], ..none() }, CL_INVALID_ARG_INDEX),
            (first, Change { arguments: &[(1, &[0; 2])], ..none() }, CL_INVALID_ARG_SIZE),
            (first, Change { pointers: &[(1, out.ptr())], ..none() }, CL_INVALID_ARG_VALUE),
            (first, Change { exec_info: &[(1, &[0; 8])], ..none() }, CL_INVALID_VALUE),
            (first, Change { local: &[1 << 20], ..none() }, CL_INVALID_WORK_ITEM_SIZE),
            (first, Change { offset: &[usize::MAX], ..none() }, CL_INVALID_GLOBAL_OFFSET),
            (second, Change { arguments: good, ..none() }, CL_INVALID_OPERATION),
            (second, Change { global: &[3], ..none() }, CL_INVALID_OPERATION),
            (foreign, none(), CL_INVALID_MUTABLE_COMMAND_KHR),
            (MutableCommand(null_mut()), none(), CL_INVALID_MUTABLE_COMMAND_KHR),
        ] {
            assert_eq!(
                buffer.update(&[(first, Change { arguments: good, ..none() }), (launch, bad)]),
                Err(code)
            );
        }
        buffer.run();
        assert_eq!(out[..3], [4, 1, 0]);
    });
}
