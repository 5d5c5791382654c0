//! A command buffer is encoded once, and its packets stay right wherever they run.

use super::*;
use crate::support::journal::{events, items};

fn launches_are_encoded_once_and_run_in_order(gpu: &Gpu) {
    let (kernel, out) = (gpu.kernel(MIX), gpu.buffer(&[0_u32]));
    kernel.set(&[&out]);
    let [long, pair] = [(); 2].map(|()| CommandBuffer::new(&gpu.queue, 0));
    record_each(&long, &kernel, 0..150);
    // It has one barrier, whose value the next replay must not take for its own.
    record_each(&pair, &kernel, [5, 6]);
    let replay = |it: &CommandBuffer| drop(it.enqueue(&gpu.queue, &[]).unwrap());
    let round = || {
        [&long, &long, &pair, &pair].into_iter().for_each(replay);
        gpu.queue.launch(&kernel, 1, &[]).unwrap();
        replay(&pair);
    };
    long.finalise();
    pair.finalise();
    assert_eq!(encoded_by(|| together(gpu, &gpu.queue, round)), 152);
    assert_eq!(encoded_by(|| (0..3).for_each(|_| pair.run())), 0);
    let values = (0..150).chain(0..150).chain([5, 6, 5, 6, 6]).chain([5, 6].repeat(4));
    assert_eq!(gpu.queue.read::<u32>(&out), [mixed(values)]);
}
on_each_queue!(launches_are_encoded_once_and_run_in_order);

#[test]
fn long_replays_share_a_job_and_run_their_own_indirect_buffers() {
    render_node().without_execution().in_simulated_time().with_gpu(|gpu| {
        let (kernel, out) = (gpu.kernel(MIX), gpu.buffer(&[0_u32]));
        let buffer = CommandBuffer::new(&gpu.queue, 0);
        record_each(&buffer, kernel.set(&[&out]), 0..500);
        buffer.finalise().run();
        let before = events("submit").len();
        together(gpu, &gpu.queue, || {
            (0..3).for_each(|_| drop(buffer.enqueue(&gpu.queue, &[]).unwrap()))
        });
        let [job] = &events("submit")[before..] else { panic!("not one job") };
        let [_, replays @ .., _] = items(&job["ibs"]) else { panic!("{job}") };
        assert!(replays.len() == 3 && replays.iter().all(|it| *it == replays[0]), "{job}");
    });
}

#[test]
fn only_launches_that_share_memory_have_a_barrier_between_them() {
    render_node().with_gpu(|gpu| {
        let (kernel, buffer) = (gpu.kernel(MIX), CommandBuffer::new(&gpu.queue, 0));
        let outs = [(); 4].map(|()| gpu.buffer(&[0_u32]));
        for out in outs.iter().chain(&outs) {
            record_each(&buffer, kernel.set(&[out]), [1]);
        }
        buffer.finalise().run();
        let batch = journal::batches().pop().unwrap();
        // One is between the rounds, and one ends the job.
        assert_eq!(batch.iter().filter(|it| it.contains("PARTIAL_FLUSH")).count(), 2, "{batch:?}");
        assert!(outs.iter().all(|it| gpu.queue.read::<u32>(it) == [4]));
    });
}

/// A loop by an argument is timed once. One by memory keeps its gates, on the render node.
fn launches_with_loops_are_encoded_once_they_have_been_short(gpu: &Gpu) {
    for bound in ["value", "out[1]"] {
        let kernel = gpu.kernel(&format!(
            "kernel void k(global volatile uint *out, uint value) {{
                 for (uint n = 0; n < {bound}; n++) out[2] = n;
                 out[0] = 3 * out[0] + value;
             }}"
        ));
        let (out, buffer) = (gpu.buffer(&[0_u32, 2, 0]), CommandBuffer::new(&gpu.queue, 0));
        record_each(&buffer, kernel.set(&[&out]), 0..10);
        buffer.finalise();
        assert_eq!([(); 3].map(|()| encoded_by(|| buffer.run())), [0, 10, 0]);
        together(gpu, &gpu.queue, || {
            (0..2).for_each(|_| drop(buffer.enqueue(&gpu.queue, &[]).unwrap()))
        });
        assert_eq!(gpu.queue.read::<u32>(&out)[0], mixed((0..50).map(|it| it % 10)));
    }
}
on_each_queue!(launches_with_loops_are_encoded_once_they_have_been_short);

fn scratch_may_grow_between_replays(gpu: &Gpu) {
    let with_array = |length: u32| {
        gpu.kernel(&format!(
            "kernel void k(global uint *out, uint value) {{
                 volatile uint array[{length}];
                 array[value % {length}] = value;
                 out[0] = 3 * out[0] + array[value % {length}];
             }}"
        ))
    };
    let (small, large, plain, out) =
        (with_array(64), with_array(4096), gpu.kernel(MIX), gpu.buffer(&[0_u32]));
    let buffer = CommandBuffer::new(&gpu.queue, 0);
    for kernel in [&small, &plain, &small] {
        record_each(&buffer, kernel.set(&[&out]), [70, 9]);
    }
    buffer.finalise().run();
    buffer.run();
    together(gpu, &gpu.queue, || {
        buffer.enqueue(&gpu.queue, &[]).unwrap();
        gpu.queue.launch(large.set(&[&out, &Value(4000_u32)]), 1, &[]).unwrap();
        buffer.enqueue(&gpu.queue, &[]).unwrap();
    });
    let values = [70, 9].repeat(9).into_iter().chain([4000]).chain([70, 9].repeat(3));
    assert_eq!(gpu.queue.read::<u32>(&out), [mixed(values)]);
}
on_each_queue!(scratch_may_grow_between_replays);

fn each_queue_has_its_own_packets_and_times_a_replay_as_a_whole(gpu: &Gpu) {
    let (kernel, out, buffer) =
        (gpu.kernel(MIX), gpu.buffer(&[0_u32]), CommandBuffer::new(&gpu.queue, MUTABLE));
    let launches = record_each(&buffer, kernel.set(&[&out]), 0..100);
    buffer.finalise().run();
    let other = gpu.new_queue(CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    let timed_replay = || {
        let event = buffer.enqueue(&other, &[]).unwrap();
        event.wait();
        assert_eq!(event.command(), CL_COMMAND_COMMAND_BUFFER_KHR);
        let times = (CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE)
            .map(|name| info!(clGetEventProfilingInfo(event.0, name)).unwrap().get::<u64>());
        let times = Vec::from_iter(times);
        // Each access of a kernel takes a microsecond.
        assert!(times.is_sorted() && times[3] - times[2] >= 100_000, "{times:?}");
    };
    assert_eq!(encoded_by(timed_replay), 100);
    assert_eq!(encoded_by(|| buffer.run()), 0);
    // It is then three commands.
    buffer.update(&[(launches[97], Change::default())]).unwrap();
    timed_replay();
    assert_eq!(gpu.queue.read::<u32>(&out), [mixed((0..400).map(|it| it % 100))]);
}
on_each_queue!(each_queue_has_its_own_packets_and_times_a_replay_as_a_whole);

#[test]
fn a_replay_runs_without_its_encoding_if_memory_is_short() {
    logged(render_node()).with_gpu(|gpu| {
        let (kernel, out, buffer) =
            (gpu.kernel(MIX), gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, 0));
        gpu.queue.run(kernel.set(&[&out, &Value(0_u32)]), 1);
        record_each(&buffer, &kernel, 0..200);
        control(c"fail GEM_CREATE ENOMEM 100");
        assert_eq!(encoded_by(|| buffer.finalise().run()), 0);
        assert_eq!(out[0], mixed(0..200));
    });
}

#[test]
fn a_context_that_leaves_kfd_encodes_its_command_buffers_again() {
    logged(aql_queue()).expecting_a_fault().with_gpu(|gpu| {
        let (kernel, out, buffer) =
            (gpu.kernel(MIX), gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, 0));
        record_each(&buffer, kernel.set(&[&out]), 0..20);
        buffer.finalise().run();
        let other = Gpu::open();
        let wild = other.kernel("kernel void k(ulong address) { *(global uint *)address = 1; }");
        other.queue.launch(wild.set(&[&Value(0x1000_u64)]), 1, &[]).unwrap().failure();
        assert_eq!(encoded_by(|| (0..3).for_each(|_| buffer.run())), 20);
        assert_eq!(out[0], mixed((0..80).map(|it| it % 20)));
    });
}

fn a_fault_in_a_replay_loses_the_context(gpu: &Gpu) {
    let (kernel, out, buffer) =
        (gpu.kernel(MIX), gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, 0));
    let wild = gpu.program("kernel void wild(ulong at) { *(global uint *)at = 1; }").built("");
    record_each(&buffer, kernel.set(&[&out]), 0..3);
    buffer.launch(wild.kernel(c"wild").unwrap().set(&[&Value(0x1000_u64)]), 1);
    record_each(&buffer, &kernel, 0..3);
    assert_eq!(buffer.finalise().enqueue(&gpu.queue, &[]).unwrap().failure(), CL_OUT_OF_RESOURCES);
    assert_holds(&CONTEXT_ERRORS.wait_for(1)[0], "`wild`");
    assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap().failure(), CL_OUT_OF_RESOURCES);
}
on_machines!(a_fault_in_a_replay_loses_the_context {
    on_the_render_node: render_node().expecting_a_fault(),
    under_kfd: pm4_queue().expecting_a_fault(),
});

#[test]
fn a_command_buffer_of_several_sections_and_pieces_runs_whole() {
    logged(render_node()).without_journal().with_gpu(|gpu| {
        let (kernel, out, buffer) =
            (gpu.kernel(MIX), gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, 0));
        record_each(&buffer, kernel.set(&[&out]), 0..1100);
        assert_eq!(encoded_by(|| buffer.finalise().run()), 1100);
        assert_eq!(out[0], mixed(0..1100));
    });
}
