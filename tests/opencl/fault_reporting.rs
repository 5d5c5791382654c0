//! No fault goes unreported. Where the render node could miss one, the driver takes KFD by default;
//! elsewhere it keeps to the render node.

use crate::support::journal::uses_kfd;
use crate::support::*;

const STORE: &str = "kernel void k(global uint *to, global uint *from) { *to = *from; }";
const WARNING: &str = "can end as CL_COMPLETE";

fn faulting(spec: &str) -> Machine {
    Machine::with_defaults(spec).expecting_a_fault()
}

/// On the context's last GPU. A launch that does not fault comes first.
fn assert_fault_is_reported(gpu: &Gpu, writes: bool) {
    let queue = gpu.context.queue(*devices().last().unwrap(), 0).unwrap();
    let (kernel, data, nowhere) = (gpu.kernel(STORE), gpu.svm(&[0_u32]), null_mut::<c_void>());
    queue.run(kernel.set(&[&data, &data]), 1);
    let reports = CONTEXT_ERRORS.so_far().len();
    match writes {
        true => kernel.set(&[&nowhere, &data]),
        false => kernel.set(&[&data, &nowhere]),
    };
    let (launch, marker) = (queue.launch(&kernel, 1, &[]).unwrap(), queue.marker(&[]));
    assert_eq!([launch.failure(), marker.failure()], [CL_OUT_OF_RESOURCES; 2]);
    assert_holds(&CONTEXT_ERRORS.wait_for(reports + 1)[reports], "fault");
}

fn kfd_reports_what_the_render_node_would_miss(gpu: &Gpu) {
    assert_fault_is_reported(gpu, true);
    assert!(uses_kfd());
    assert!(!written_to("stderr").contains(WARNING));
}

on_machines!(kfd_reports_what_the_render_node_would_miss {
    linux_6_1: faulting("gfx1100:linux=6.1"),
    linux_6_1_without_pcie_atomics: faulting("gfx1010:linux=6.1:no-pcie-atomics"),
    linux_6_6_on_an_apu: faulting("gfx1151:drm-minor=54"),
    guest: faulting("gfx1030:sriov"),
    guest_on_linux_7_2: faulting("gfx1201:sriov:linux=7.2"),
    guest_that_is_refused_xnack: faulting("gfx90a:sriov"),
    guest_with_several_dies: faulting("gfx942:sriov"),
    vega_with_a_full_log: faulting("gfx900:log-limited"),
    instinct_without_hmm_with_a_full_log: faulting("gfx90a:no-hmm:log-limited"),
    second_of_two_gpus: faulting("gfx1100,gfx900:log-limited"),
    no_compute_ring: faulting("gfx1100:linux=7.2:no-compute-ring"),
});

fn the_render_node_stays_the_default_where_it_reports_faults(gpu: &Gpu) {
    assert_fault_is_reported(gpu, false);
    assert!(!uses_kfd());
    assert!(!written_to("stderr").contains(WARNING));
}

on_machines!(the_render_node_stays_the_default_where_it_reports_faults {
    linux_6_7: faulting("gfx1010:drm-minor=55"),
    linux_6_12: faulting("gfx1100"),
    linux_7_2: faulting("gfx1201:linux=7.2"),
    apu: faulting("gfx1151"),
    two_gpus: faulting("gfx1030,gfx1100"),
});

/// A fault stops KFD's primary context for good, but Linux 7.2 gives a process further ones.
fn the_faults_of_later_contexts_are_reported_too(gpu: &Gpu) {
    assert_fault_is_reported(gpu, false);
    [true, false, true]
        .into_iter()
        .for_each(|writes| assert_fault_is_reported(&Gpu::open(), writes));
}

on_machines!(the_faults_of_later_contexts_are_reported_too {
    guest: faulting("gfx1100:sriov:linux=7.2"),
    vega_with_a_full_log: faulting("gfx900:log-limited:linux=7.2"),
    after_system_svm: faulting("gfx90a:log-limited:linux=7.2"),
});

/// Before Linux 7.2 only the render node is left after a fault.
#[test]
fn contexts_that_lose_kfd_to_a_fault_are_warned_that_further_faults_can_be_missed() {
    faulting("gfx1100:linux=6.1").with_gpu(|gpu| {
        let warnings = || written_to("stderr").matches(WARNING).count();
        assert_fault_is_reported(&Gpu::open(), true);
        let_the_gpu_work(gpu);
        assert_eq!(warnings(), 1, "for the context that has moved");
        Gpu::open();
        assert_eq!(warnings(), 2, "for a new context");
    });
}

fn without_kfd_the_user_is_warned_and_a_trap_is_still_reported(gpu: &Gpu) {
    assert_holds(&written_to("stderr"), WARNING);
    let kernel = gpu.kernel("kernel void k(global uint *p) { if (++*p == 2) __builtin_trap(); }");
    let count = gpu.svm(&[0_u32]);
    gpu.queue.run(kernel.set(&[&count]), 1);
    assert_eq!(gpu.queue.launch(&kernel, 1, &[]).unwrap().failure(), CL_OUT_OF_RESOURCES);
    assert_holds(&CONTEXT_ERRORS.wait_for(1)[0], "trap");
}

on_machines!(without_kfd_the_user_is_warned_and_a_trap_is_still_reported {
    linux_6_1: Machine::with_defaults("gfx1100:linux=6.1:no-kfd-access"),
    guest: Machine::with_defaults("gfx1201:sriov:no-kfd"),
    vega: Machine::with_defaults("gfx900:no-kfd-access"),
});

/// A launch whose fault Linux records only after it has signalled the fence.
fn launch_with_a_late_fault(gpu: &Gpu) {
    control(c"late-faults on");
    gpu.queue.run(gpu.kernel(STORE).set(&[&null_mut::<c_void>(), &gpu.svm(&[0_u32])]), 1);
}

#[test]
fn a_late_fault_fails_the_next_batch_even_if_that_cannot_fault() {
    faulting("gfx1100").with_gpu(|gpu| {
        let (from, to) = (gpu.buffer(&[0_u32; 64]), gpu.buffer(&[0_u32; 64]));
        launch_with_a_late_fault(gpu);
        let copy = enqueue!(gpu.queue, clEnqueueCopyBuffer(from.0, to.0, 0, 0, 256)).unwrap();
        assert_eq!(copy.failure(), CL_OUT_OF_RESOURCES);
        assert_holds(&CONTEXT_ERRORS.wait_for(1)[0], "fault");
    });
}

#[test]
fn a_late_fault_of_the_last_batch_is_reported_when_the_context_goes() {
    faulting("gfx1100").run(|| {
        launch_with_a_late_fault(&Gpu::open());
        eventually("it is reported", || written_to("stderr").contains("but had a GPU page fault"));
    });
}
