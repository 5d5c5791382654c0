//! Each kind of command, and a replay as one command of its queue.

use super::*;

fn copies_and_fills_are_encoded_among_launches(gpu: &Gpu) {
    let (kernel, buffer) = (gpu.kernel(INCREMENT), CommandBuffer::new(&gpu.queue, 0));
    let [a, b] = [(); 2].map(|()| gpu.buffer(&[0_u32; 2048]));
    record!(buffer, clCommandFillBufferKHR_t(a.0, address_of(&5), 4, 0, 8192)).unwrap();
    record!(buffer, clCommandFillBufferKHR_t(a.0, address_of(&7), 4, 4, 4)).unwrap();
    buffer.launch(kernel.set(&[&a]), 3);
    record!(buffer, clCommandBarrierWithWaitListKHR_t()).unwrap();
    record!(buffer, clCommandCopyBufferKHR_t(a.0, b.0, 0, 0, 8192)).unwrap();
    let (from, to, region) = ([0_usize; 3], [16_usize, 0, 0], [4_usize, 2, 1]);
    let [from, to, region] = [&from, &to, &region].map(|it| it.as_ptr());
    record!(buffer, clCommandCopyBufferRectKHR_t(a.0, b.0, from, to, region, 4, 0, 8, 0)).unwrap();
    record!(buffer, clCommandCopyBufferKHR_t(b.0, a.0, 24, 0, 4)).unwrap();
    assert_eq!(encoded_by(|| buffer.finalise().run()), 6);
    together(gpu, &gpu.queue, || {
        buffer.enqueue(&gpu.queue, &[]).unwrap();
        gpu.queue.launch(&kernel, 1, &[]).unwrap();
    });
    assert_eq!(gpu.queue.read::<u32>(&b)[..8], [6, 8, 6, 5, 6, 5, 8, 5]);
    assert_eq!(gpu.queue.read::<u32>(&a)[..2], [9, 8]);
}
on_each_queue!(copies_and_fills_are_encoded_among_launches);

#[test]
fn images_are_filled_sampled_and_copied() {
    render_node().with_gpu(|gpu| {
        let format = cl_image_format { image_channel_order: CL_R, image_channel_data_type: CL_UNSIGNED_INT32 };
        // SAFETY: it is plain numbers and a pointer.
        let blank = unsafe { std::mem::zeroed() };
        let shape = cl_image_desc { image_type: CL_MEM_OBJECT_IMAGE2D, image_width: 2, image_height: 2, ..blank };
        let [a, b] = [(); 2].map(|()| Buffer(create!(clCreateImage(gpu.context.0, 0, &format, &shape, null_mut())).unwrap()));
        let kernel = gpu.kernel(
            "kernel void k(read_only image2d_t from, write_only image2d_t to) {
                 write_imageui(to, (int2)(1, 1), read_imageui(from, (int2)(0, 0)) + read_imageui(from, (int2)(1, 0)));
             }",
        );
        let (data, buffer) = (gpu.buffer(&[30_u32, 0, 0, 0, 0]), CommandBuffer::new(&gpu.queue, 0));
        let boxes = [[0_usize; 3], [1; 3], [2, 2, 1]];
        let [origin, one, all] = boxes.each_ref().map(|it| it.as_ptr());
        record!(buffer, clCommandFillImageKHR_t(a.0, address_of(&[4_u32; 4]), origin, all)).unwrap();
        record!(buffer, clCommandCopyBufferToImageKHR_t(data.0, a.0, 0, origin, one)).unwrap();
        record!(buffer, clCommandCopyImageKHR_t(a.0, b.0, origin, origin, all)).unwrap();
        buffer.launch(kernel.set(&[&a, &b]), 1);
        record!(buffer, clCommandCopyImageToBufferKHR_t(b.0, data.0, origin, all, 4)).unwrap();
        buffer.finalise().run();
        assert_eq!(gpu.queue.read::<u32>(&data), [30, 30, 4, 4, 34]);
    });
}

/// Launches around one that prints, and a copy to the host's own memory.
fn mixed_commands(gpu: &Gpu, queue: &Queue, out: &Svm<u32>, copy: &mut u32) -> CommandBuffer {
    let (kernel, buffer) = (gpu.kernel(MIX), CommandBuffer::new(queue, 0));
    let printing = gpu.kernel(r#"kernel void k(global uint *out) { printf("at %u\n", *out); }"#);
    record_each(&buffer, kernel.set(&[out]), [1, 2]);
    buffer.launch(printing.set(&[out]), 1);
    record!(buffer, clCommandSVMMemcpyKHR_t(std::ptr::from_mut(copy).cast(), out.ptr(), 4))
        .unwrap();
    record_each(&buffer, &kernel, [3, 4]);
    buffer.finalise();
    buffer
}

fn what_cannot_be_encoded_runs_in_its_turn(gpu: &Gpu) {
    let (out, mut copy) = (gpu.svm(&[0_u32]), 0);
    let buffer = mixed_commands(gpu, &gpu.queue, &out, &mut copy);
    assert_eq!(encoded_by(|| (0..2).for_each(|_| buffer.run())), 4);
    let later = mixed([1, 2, 3, 4, 1, 2]);
    assert_holds(&written_to("stdout"), &format!("at 5\nat {later}\n"));
    assert_eq!((copy, out[0]), (later, mixed([1, 2, 3, 4].repeat(2))));
}
on_each_queue!(what_cannot_be_encoded_runs_in_its_turn);

#[test]
fn all_of_a_replay_waits_for_its_events_and_fails_with_them() {
    in_simulated_time(Machine::plain(), |gpu| {
        for properties in [0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE] {
            let (queue, out, mut copy) = (gpu.new_queue(properties), gpu.svm(&[0_u32]), 0);
            let buffer = mixed_commands(gpu, &gpu.queue, &out, &mut copy);
            let [failing, passing] = [(); 2].map(|()| gpu.user_event());
            let replays = [&failing, &passing].map(|it| buffer.enqueue(&queue, &[it]).unwrap());
            drop(buffer);
            queue.flush();
            let_the_driver_work();
            failing.end(-1);
            assert_eq!(replays[0].failure(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            let_the_driver_work();
            assert_eq!(out[0], 0);
            passing.end(CL_COMPLETE);
            queue.finish();
            assert_eq!((replays[1].status(), out[0]), (CL_COMPLETE, mixed(1..=4)));
        }
    });
}

#[test]
fn replays_from_two_threads_do_not_interleave() {
    with_gpu(|gpu| {
        let (kernel, out, buffer) =
            (gpu.kernel(MIX), gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, MUTABLE));
        let launches = record_each(&buffer, kernel.set(&[&out]), 1..=5);
        buffer.finalise().run();
        buffer.update(&[(launches[2], Change::default())]).unwrap();
        std::thread::scope(|scope| {
            (0..2).for_each(|_| {
                drop(
                    scope.spawn(|| {
                        (0..25).for_each(|_| drop(buffer.enqueue(&gpu.queue, &[]).unwrap()))
                    }),
                )
            });
        });
        gpu.queue.finish();
        assert_eq!(out[0], mixed([1, 2, 3, 4, 5].repeat(51)));
    });
}

#[test]
fn an_empty_command_buffer_is_a_marker() {
    with_gpu(|gpu| {
        let (buffer, gate) = (CommandBuffer::new(&gpu.queue, 0), gpu.user_event());
        let event = buffer.finalise().enqueue(&gpu.queue, &[&gate]).unwrap();
        assert!(event.status() > CL_COMPLETE);
        gate.end(CL_COMPLETE);
        event.wait();
    });
}
