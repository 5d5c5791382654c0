//! What a replay makes of pointer sets, freed memory, maps and several GPUs.

use std::sync::atomic::Ordering;

use super::*;

const FOLLOW: &str = "kernel void k(global uint *global *table) { **table += 1; }";

fn a_recorded_launch_keeps_the_set_that_it_had(gpu: &Gpu) {
    let [first, second] = [(); 2].map(|()| gpu.svm(&vec![0_u32; MIB]));
    let (kernel, mut table) = (gpu.kernel(FOLLOW), gpu.svm(&[first.ptr()]));
    let buffer = CommandBuffer::new(&gpu.queue, MUTABLE);
    kernel.set(&[&table]).declare(&[first.ptr()]);
    let launches = [(); 3].map(|()| buffer.launch(&kernel, 1));
    kernel.declare(&[second.ptr()]);
    buffer.finalise().run();
    journal::assert_resident(&[first.ptr()]);

    table[0] = second.ptr();
    let exec_info = &[(CL_KERNEL_EXEC_INFO_SVM_PTRS, bytes_of(&table[..]))];
    buffer.update(&launches.map(|it| (it, Change { exec_info, ..Change::default() }))).unwrap();
    buffer.run();
    journal::assert_resident(&[second.ptr()]);
    assert_eq!([first[0], second[0]], [3, 3]);
}
on_machines!(a_recorded_launch_keeps_the_set_that_it_had {
    on_the_render_node: render_node(),
    under_kfd: pm4_queue(),
});

#[test]
fn a_member_of_a_set_that_is_freed_is_gone_from_later_replays() {
    render_node().in_simulated_time().expecting_a_fault().with_gpu(|gpu| {
        let (member, kernel) = (gpu.svm(&vec![0_u32; MIB]), gpu.kernel(FOLLOW));
        let (table, buffer) = (gpu.svm(&[member.ptr()]), CommandBuffer::new(&gpu.queue, 0));
        kernel.set(&[&table]).declare(&table);
        (0..2).for_each(|_| _ = buffer.launch(&kernel, 1));
        buffer.finalise();
        // A replay that is pending keeps it.
        together(gpu, &gpu.queue, || {
            buffer.enqueue(&gpu.queue, &[]).unwrap();
            drop(member);
        });
        outlast_caches();
        assert!(!journal::is_mapped(table[0]));
        assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap().failure(), CL_OUT_OF_RESOURCES);
    });
}

fn freed_arguments_refuse_a_replay_until_each_is_replaced(gpu: &Gpu) {
    let kernel = gpu.kernel("kernel void k(global uint *a, global uint *b) { *a += 1; *b += 2; }");
    let (kept, svm, memory) = (gpu.svm(&[0_u32; 2]), gpu.svm(&[0_u32]), gpu.buffer(&[0_u32]));
    let buffer = CommandBuffer::new(&gpu.queue, MUTABLE);
    buffer.launch(kernel.set(&[&kept, &kept.at(1)]), 1);
    let launch = buffer.launch(kernel.set(&[&svm, &memory]), 1);
    buffer.finalise().run();
    drop((svm, memory));
    // It would have the same address, if nothing held that.
    let successor = gpu.svm(&[0_u32]);
    for index in 0..2 {
        assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap_err(), CL_INVALID_OPERATION);
        assert_holds(
            &written_to("stderr"),
            &format!("command 1 has it in argument {index} of `k`"),
        );
        let pointers = &[(index, kept.at(index as usize))];
        buffer.update(&[(launch, Change { pointers, ..Change::default() })]).unwrap();
    }
    buffer.run();
    assert_eq!((&kept[..], successor[0]), (&[3, 6][..], 0));
}
on_machines!(freed_arguments_refuse_a_replay_until_each_is_replaced {
    on_the_render_node: logged(render_node()),
    with_system_svm: logged(aql_queue()),
});

#[test]
fn a_pointer_to_the_end_of_memory_does_not_need_what_starts_there() {
    with_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global uint *start, global uint *end) { *start += end - start; }",
        );
        let mut all = Vec::from_iter((0..4).map(|_| gpu.svm(&[0_u32; 64])));
        all.sort_by_key(Svm::ptr);
        let (used, buffer) = (all.remove(1), CommandBuffer::new(&gpu.queue, 0));
        assert_eq!(used.at(64), all[1].ptr());
        buffer.launch(kernel.set(&[&used, &used.at(64)]), 1);
        drop(all);
        buffer.finalise().run();
        assert_eq!(used[0], 64);
    });
}

#[test]
fn a_copy_keeps_its_buffers_but_not_its_svm() {
    static DESTROYED: Calls<()> = Calls::new();
    extern "C" fn note(_: Handle, _: *mut c_void) {
        DESTROYED.record(());
    }
    with_gpu(|gpu| {
        let (source, target, svm) = (gpu.buffer(&[5_u32]), gpu.buffer(&[0_u32]), gpu.svm(&[0_u32]));
        assert_eq!(
            cl!(clSetMemObjectDestructorCallback(source.0, Some(note), null_mut())),
            CL_SUCCESS
        );
        let buffer = CommandBuffer::new(&gpu.queue, 0);
        record!(buffer, clCommandCopyBufferKHR_t(source.0, target.0, 0, 0, 4)).unwrap();
        record!(buffer, clCommandSVMMemFillKHR_t(svm.ptr(), address_of(&1), 4, 4)).unwrap();
        drop(source);
        buffer.finalise().run();
        assert_eq!(
            (gpu.queue.read::<u32>(&target)[0], svm[0], DESTROYED.so_far().len()),
            (5, 1, 0)
        );
        drop(svm);
        assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap_err(), CL_INVALID_OPERATION);
        drop(buffer);
        DESTROYED.wait_for(1);
    });
}

fn a_copy_of_svm_takes_whichever_copy_is_valid_at_its_replay(gpu: &Gpu) {
    let (queue, kernel) = (&gpu.queue, gpu.kernel(MIX));
    let [mut source, target] = [(); 2].map(|()| gpu.allocate::<u32>(CL_MEM_READ_WRITE, 1));
    let (out, buffer) = (gpu.svm(&[0_u32]), CommandBuffer::new(queue, 0));
    enqueue!(queue, clEnqueueSVMMemFill(source.ptr(), address_of(&10), 4, 4)).unwrap();
    record_each(&buffer, kernel.set(&[&target]), [1, 2]);
    record!(buffer, clCommandSVMMemcpyKHR_t(target.ptr(), source.ptr(), 4)).unwrap();
    record_each(&buffer, &kernel, [3, 4]);
    record!(buffer, clCommandSVMMemcpyKHR_t(out.ptr(), target.ptr(), 4)).unwrap();
    assert_eq!(encoded_by(|| buffer.finalise().run()), 6);
    assert_eq!(out[0], mixed([10, 3, 4]));
    enqueue!(queue, clEnqueueSVMMap(CL_TRUE, CL_MAP_WRITE, source.ptr(), 4)).unwrap();
    source[0] = 20;
    buffer.run();
    assert_eq!(out[0], mixed([20, 3, 4]));
    source[0] = 30;
    enqueue!(queue, clEnqueueSVMUnmap(source.ptr())).unwrap();
    buffer.run();
    assert_eq!(out[0], mixed([30, 3, 4]));
}
on_each_queue!(a_copy_of_svm_takes_whichever_copy_is_valid_at_its_replay);

#[test]
fn staged_transfers_keep_their_order_around_a_replay() {
    in_simulated_time(Machine::plain(), |gpu| {
        let (queue, kernel, buffer) =
            (&gpu.queue, gpu.kernel(MIX), CommandBuffer::new(&gpu.queue, 0));
        let (shared, [first, second]) =
            (gpu.svm(&[0_u32]), [[7_u32], [0]].map(|it| gpu.buffer(&it)));
        record_each(&buffer, kernel.set(&[&shared]), [1, 2]);
        buffer.finalise();
        together(gpu, queue, || {
            enqueue!(queue, clEnqueueReadBuffer(first.0, CL_FALSE, 0, 4, shared.ptr())).unwrap();
            buffer.enqueue(queue, &[]).unwrap();
            enqueue!(queue, clEnqueueWriteBuffer(second.0, CL_FALSE, 0, 4, shared.ptr())).unwrap();
        });
        assert_eq!(queue.read::<u32>(&second), [mixed([7, 1, 2])]);
    });
}

#[test]
fn memory_moves_to_the_gpu_that_replays() {
    Machine::new("gfx1100,gfx1100").with_gpu(|gpu| {
        let queues =
            Vec::from_iter(devices().into_iter().map(|it| gpu.context.queue(it, 0).unwrap()));
        let (kernel, out) = (gpu.kernel(MIX), gpu.buffer(&[0_u32]));
        let buffers = Vec::from_iter(queues.iter().map(|it| CommandBuffer::new(it, 0)));
        for (buffer, first) in buffers.iter().zip([0, 10]) {
            record_each(buffer, kernel.set(&[&out]), first..first + 3);
            buffer.finalise();
        }
        let turns = [0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0];
        let mut last = gpu.queue.marker(&[]);
        for turn in turns {
            last = buffers[turn].enqueue(&queues[turn], &[&last]).unwrap();
        }
        last.wait();
        let values = turns.into_iter().flat_map(|it| 10 * it as u32..10 * it as u32 + 3);
        assert_eq!(gpu.queue.read::<u32>(&out), [mixed(values)]);
        assert_eq!(buffers[0].enqueue(&queues[1], &[]).unwrap_err(), CL_INVALID_DEVICE);
    });
}

#[test]
fn an_earlier_event_completes_while_a_replay_waits_for_the_host() {
    with_gpu(|gpu| {
        let waiting = gpu.kernel(
            "kernel void k(global atomic_uint *flag) {
                 while (!atomic_load_explicit(flag, memory_order_acquire, memory_scope_all_svm_devices)) {}
             }",
        );
        let (kernel, out, flag) = (gpu.kernel(MIX), gpu.svm(&[0_u32]), gpu.atomics(1));
        let (buffer, gate) = (CommandBuffer::new(&gpu.queue, 0), gpu.user_event());
        record_each(&buffer, kernel.set(&[&out]), [1, 2]);
        buffer.launch(waiting.set(&[&flag]), 1);
        flag[0].store(1, Ordering::Release);
        buffer.finalise().run();
        flag[0].store(0, Ordering::Release);
        let earlier = gpu.queue.launch(&kernel, 1, &[&gate]).unwrap();
        let replay = buffer.enqueue(&gpu.queue, &[]).unwrap();
        gate.end(CL_COMPLETE);
        eventually("the launch has ended", || earlier.status() == CL_COMPLETE);
        flag[0].store(1, Ordering::Release);
        replay.wait();
        assert_eq!(out[0], mixed([1, 2, 2, 1, 2]));
    });
}

#[test]
fn launches_are_prepared_anew_when_their_set_loses_its_atomics() {
    logged(render_node()).with_gpu(|gpu| {
        let (kernel, counter, flag) = (gpu.kernel(FOLLOW), gpu.svm(&[0_u32]), gpu.atomics(1));
        let (table, buffer) = (gpu.svm(&[counter.ptr()]), CommandBuffer::new(&gpu.queue, 0));
        kernel.set(&[&table]).declare(&[counter.ptr(), flag.ptr()]);
        (0..2).for_each(|_| _ = buffer.launch(&kernel, 1));
        buffer.finalise().run();
        drop(flag);
        assert_eq!([(); 2].map(|()| encoded_by(|| buffer.run())), [2, 0]);
        assert_eq!(counter[0], 6);
    });
}
