//! Replays that need longer than the render node gives a job. They run in simulated time, in which
//! each access of a kernel takes a microsecond.

use std::iter::repeat_n;

use super::*;

fn with_impatient_gpu(body: impl FnOnce(&Gpu)) {
    logged(Machine::new("gfx1010:job-timeout-ms=500")).on_render_node().run_before_listing(|| {
        control(c"clock simulated");
        body(&Gpu::open());
    });
}

/// A launch of a grid, between `padding` small ones and ten more.
fn check_launches_that_turn_slow(padding: usize) {
    with_impatient_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global uint *out, uint value, global volatile uint *turns) {
                 for (uint n = 0; n < turns[value]; n++) {}
                 out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;
             }",
        );
        let (out, mut turns) = (gpu.svm(&[0_u32; 1200]), gpu.svm(&[0_u32; 12]));
        let buffer = CommandBuffer::new(&gpu.queue, 0);
        let once = Vec::from_iter(repeat_n(11, padding).chain([10]).chain(0..10));
        record_each(&buffer, kernel.set(&[&out, &Value(0_u32), &turns]), repeat_n(11, padding));
        kernel.set(&[&out, &Value(10_u32)]);
        buffer.launch_grid(&kernel, &[], [&[], &[1200], &[1]], &[]).unwrap();
        record_each(&buffer, &kernel, 0..10);
        buffer.finalise().run();
        assert_eq!(encoded_by(|| buffer.run()), once.len());
        // The grid needs more than a time-out, and is cut short within the encoded packets. So is
        // the replay behind it, which has the other slot.
        turns[10] = 450;
        together(gpu, &gpu.queue, || {
            (0..2).for_each(|_| drop(buffer.enqueue(&gpu.queue, &[]).unwrap()))
        });
        turns[10] = 0;
        (0..2).for_each(|_| buffer.run());
        // So do the last launches together.
        turns[..10].fill(55_000);
        buffer.run();
        assert_eq!(out[0], mixed(once.repeat(7)));
        assert!(out[1..].iter().all(|&it| it == mixed([10; 7])));
        let calls = |job: &serde_json::Value| journal::items(&job["ibs"]).len() > 1;
        assert_eq!(journal::events("submit").iter().any(calls), padding > 100);
    });
}

#[test]
fn copied_launches_that_turn_slow_are_cut_short_and_go_on_where_they_stopped() {
    check_launches_that_turn_slow(3);
}

#[test]
fn called_launches_that_turn_slow_are_cut_short_and_go_on_where_they_stopped() {
    check_launches_that_turn_slow(420);
}

#[test]
fn encoded_launches_that_are_each_short_do_not_add_up_to_the_time_out() {
    with_impatient_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global uint *out, uint value, uint micros) {
                 for (uint n = 0; n < micros; n++) __builtin_amdgcn_s_memrealtime();
                 out[0] = 3 * out[0] + value;
             }",
        );
        let (out, buffer) = (gpu.svm(&[0_u32]), CommandBuffer::new(&gpu.queue, 0));
        gpu.queue.run(kernel.set(&[&out, &Value(1_u32), &Value(4000_u32)]), 1);
        record_each(&buffer, &kernel, [1; 150]);
        buffer.finalise();
        assert_eq!(encoded_by(|| buffer.run()), 150);
        assert_eq!(out[0], mixed([1; 151]));
    });
}
