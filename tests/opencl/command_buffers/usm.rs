//! Replays of launches that reach USM indirectly.

use super::*;
use crate::support::journal::{items, last_submission};
use crate::support::usm::UsmKind;

const FOLLOW: &str = "kernel void k(global uint *global *table) { **table += 1; }";

fn a_replay_reaches_the_usm_that_is_live_at_its_enqueue(gpu: &Gpu) {
    let (kernel, mut table) = (gpu.kernel(FOLLOW), gpu.svm(&[null_mut::<c_void>()]));
    let buffer = CommandBuffer::new(&gpu.queue, 0);
    kernel.set(&[&table]).reach(&UsmKind::ALL);
    (0..3).for_each(|_| _ = buffer.launch(&kernel, 1));
    buffer.finalise();
    for kind in UsmKind::ALL {
        let usm = gpu.usm(kind, 2 * MIB);
        gpu.queue.fill_usm(usm.ptr(), &[0; 4], 4, &[]).unwrap().wait();
        table[0] = usm.ptr();
        buffer.run();
        let mut count = 0_u32;
        gpu.queue.copy_usm((&raw mut count).cast(), usm.ptr(), 4, &[]).unwrap().wait();
        assert_eq!(count, 3, "{kind:?}");
        // A replay that is pending keeps it.
        together(gpu, &gpu.queue, || {
            buffer.enqueue(&gpu.queue, &[]).unwrap();
            drop(usm);
        });
    }
}
on_each_queue!(a_replay_reaches_the_usm_that_is_live_at_its_enqueue);

#[test]
fn allocations_and_frees_neither_encode_a_replay_again_nor_lengthen_its_list() {
    logged(render_node()).in_simulated_time().with_gpu(|gpu| {
        let (kernel, first) = (gpu.kernel(FOLLOW), gpu.usm_of(UsmKind::Device, &[0_u32]));
        let (table, buffer) = (gpu.svm(&[first.ptr()]), CommandBuffer::new(&gpu.queue, 0));
        kernel.set(&[&table]).reach(&UsmKind::ALL);
        (0..2).for_each(|_| _ = buffer.launch(&kernel, 1));
        buffer.finalise().run();
        let listed = || items(&last_submission()["bos"]).len();
        let before = listed();
        let many = Vec::from_iter((0..20).map(|_| gpu.usm(UsmKind::Device, 2 * MIB)));
        assert_eq!((encoded_by(|| buffer.run()), listed()), (0, before));
        // The command buffer keeps none of them.
        let one = many[0].ptr();
        drop(many);
        outlast_caches();
        assert!(!journal::is_mapped(one));
        assert_eq!(encoded_by(|| buffer.run()), 0);
        assert_eq!(gpu.queue.read_usm::<u32>(&first), [6]);
    });
}

#[test]
fn usm_that_is_an_argument_may_be_freed_only_to_refuse_the_replay() {
    with_gpu(|gpu| {
        let (kernel, usm) = (gpu.kernel(INCREMENT), gpu.usm_of(UsmKind::Device, &[0_u32]));
        let buffer = CommandBuffer::new(&gpu.queue, 0);
        (0..2).for_each(|_| _ = buffer.launch(kernel.set(&[&usm]), 1));
        let pending = buffer.finalise().enqueue(&gpu.queue, &[]).unwrap();
        gpu.context.free_usm(usm.into_raw(), true).unwrap();
        assert_eq!(pending.status(), CL_COMPLETE);
        assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap_err(), CL_INVALID_OPERATION);
    });
}
