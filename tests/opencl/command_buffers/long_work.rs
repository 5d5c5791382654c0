//! Replays that need longer than the render node gives a job. They run in simulated time, in which
//! each access of a kernel takes a microsecond.

use super::*;

fn with_impatient_gpu(body: impl FnOnce(&Gpu)) {
    logged(Machine::new("gfx1010:job-timeout-ms=500")).on_render_node().run_before_listing(|| {
        control(c"clock simulated");
        body(&Gpu::open());
    });
}

#[test]
fn encoded_launches_that_turn_slow_are_cut_short_and_go_on_where_they_stopped() {
    with_impatient_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global uint *out, uint value, global volatile uint *turns) {
                 for (uint n = 0; n < turns[value]; n++) {}
                 out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;
             }",
        );
        let (out, mut turns) = (gpu.svm(&[0_u32; 1500]), gpu.svm(&[0_u32; 21]));
        let buffer = CommandBuffer::new(&gpu.queue, 0);
        kernel.set(&[&out, &Value(0_u32), &turns]);
        record_each(&buffer, &kernel, 0..10);
        kernel.set(&[&out, &Value(20_u32)]);
        buffer.launch_grid(&kernel, &[], [&[], &[1500], &[1]], &[]).unwrap();
        record_each(&buffer, &kernel, 10..20);
        buffer.finalise().run();
        assert_eq!(encoded_by(|| buffer.run()), 21);
        // The grid needs more than a time-out, and is cut short within the encoded packets.
        turns[20] = 500;
        buffer.run();
        turns[20] = 0;
        (0..3).for_each(|_| buffer.run());
        // So do the small launches together.
        turns[..20].fill(30_000);
        together(gpu, &gpu.queue, || drop(buffer.enqueue(&gpu.queue, &[]).unwrap()));
        let once = (0..10).chain([20]).chain(10..20);
        assert_eq!(out[0], mixed(Vec::from_iter(once).repeat(7)));
        assert!(out[1..].iter().all(|&it| it == mixed([20; 7])));
    });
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
