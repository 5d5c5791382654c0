//! Kernels that reach USM through pointers in memory.

use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::support::journal::number;

fn a_kernel_with_the_flags_reaches_small_and_large_usm_of_each_kind(gpu: &Gpu) {
    let both_sizes = |kind| [1, MIB / 4].map(|words| gpu.usm_of(kind, &vec![41_u32; words]));
    let targets = Vec::from_iter(UsmKind::ALL.into_iter().flat_map(both_sizes));
    let table = gpu.usm_of(Device, &Vec::from_iter(targets.iter().map(Usm::ptr)));
    gpu.queue.run(gpu.kernel(BUMP).reach(&UsmKind::ALL).set(&[&table]), targets.len());
    for target in targets {
        assert_eq!(gpu.queue.read_usm::<u32>(&target)[0], 42);
        target.free_blocking();
    }
}
on_each_back_end!(a_kernel_with_the_flags_reaches_small_and_large_usm_of_each_kind);

fn a_list_of_pointers_serves_in_place_of_the_flags(gpu: &Gpu) {
    let (kernel, (targets, table)) = (gpu.kernel(BUMP), targets_and_table(gpu));
    kernel.set(&[&table]).declare_usm(&targets.each_ref().map(|it| it.at(3)));
    // The two lists do not replace each other.
    kernel.declare(&[]);
    gpu.queue.run(&kernel.copy(), 3);
    assert_eq!(first_words(&gpu.queue, &targets), [42; 3]);
}
on_each_back_end!(a_list_of_pointers_serves_in_place_of_the_flags);

#[test]
fn a_flag_is_one_cl_bool() {
    with_gpu(|gpu| {
        let (kernel, value) = (gpu.kernel(BUMP), 1_u64);
        for name in INDIRECT_FLAGS {
            for (size, value) in [(8, address_of(&value)), (1, address_of(&value)), (4, null_mut())]
            {
                assert_eq!(cl!(clSetKernelExecInfo(kernel.0, name, size, value)), CL_INVALID_VALUE);
            }
        }
    });
}

fn a_launch_reaches_what_is_allocated_after_its_enqueue(gpu: &Gpu) {
    let (kernel, table, gate) = (gpu.kernel(BUMP), gpu.usm(Shared, 16), gpu.user_event());
    gpu.queue.launch(kernel.reach(&[Host, Shared]).set(&[&table]), 2, &[&gate]).unwrap();
    let late = [Host, Shared].map(|kind| gpu.usm(kind, 2 * MIB));
    late.iter().for_each(|it| it.on_host()[0] = 41_u32);
    table.on_host().copy_from_slice(&late.each_ref().map(Usm::ptr));
    gate.end(CL_COMPLETE);
    gpu.queue.finish();
    assert_eq!(late.map(|it| it.on_host::<u32>()[0]), [42; 2]);
}
on_machines!(a_launch_reaches_what_is_allocated_after_its_enqueue {
    one_gpu: Machine::plain().on_render_node(),
    two_gpus: Machine::new("GPU,GPU").on_render_node(),
});

fn commands_that_meet_only_through_pointers_keep_their_order(gpu: &Gpu) {
    let (bump, increment) = (gpu.kernel(BUMP), gpu.kernel(INCREMENT));
    let (targets, table) = targets_and_table(gpu);
    let copies = gpu.usm(Host, 12);
    together(gpu, &gpu.queue, || {
        for (index, target) in targets.iter().enumerate() {
            gpu.queue.fill_usm(target.ptr(), &7_u32.to_ne_bytes(), 4, &[]).unwrap();
            gpu.queue.launch(bump.reach(&UsmKind::ALL).set(&[&table]), 3, &[]).unwrap();
            gpu.queue.launch(increment.set(&[target]), 1, &[]).unwrap();
            gpu.queue.launch(&bump, 3, &[]).unwrap();
            gpu.queue.copy_usm(copies.at(4 * index), target.ptr(), 4, &[]).unwrap();
        }
    });
    assert_eq!(copies.on_host::<u32>(), [10; 3]);
    assert_eq!(first_words(&gpu.queue, &targets), [14, 12, 10]);
}
on_each_back_end!(commands_that_meet_only_through_pointers_keep_their_order);

#[test]
fn linux_does_the_same_work_for_a_launch_with_100_000_allocations_as_with_a_few() {
    in_simulated_time(Machine::plain().on_render_node().without_journal(), |gpu| {
        let (kernel, (_targets, table)) = (gpu.kernel(BUMP), targets_and_table(gpu));
        kernel.reach(&UsmKind::ALL).set(&[&table]);
        let rounds = || {
            for kind in UsmKind::ALL.repeat(4) {
                let passing = gpu.usm(kind, 300);
                gpu.queue.launch(&kernel, 3, &[]).unwrap();
                drop(passing);
                gpu.queue.finish();
            }
        };
        let work_of_linux = || {
            let counts = || {
                let all = statistics();
                ["bo_list_entries", "userptr_pages_walked", "submissions"]
                    .map(|it| number(&all[it]))
            };
            rounds();
            let before = counts();
            let mut ioctls = ioctls_of(rounds);
            ioctls.remove("WAIT_CS");
            (ioctls, Vec::from_iter(counts().into_iter().zip(before).map(|it| it.0 - it.1)))
        };
        let with_few = work_of_linux();
        let _many = Vec::from_iter((0..100_000).map(|it| gpu.usm(UsmKind::ALL[it % 3], 256)));
        assert_eq!(work_of_linux(), with_few);
    });
}

/// A kernel that may wait for the host would end its batch.
fn a_stream_of_launches_as_sycl_makes_them_shares_submissions(gpu: &Gpu) {
    let (kernel, (targets, table)) = (gpu.kernel(BUMP), targets_and_table(gpu));
    gpu.queue.run(kernel.reach(&UsmKind::ALL).set(&[&table]), 3);
    let before = journal::batches().len();
    together(gpu, &gpu.queue, || (0..100).for_each(|_| _ = gpu.queue.launch(&kernel, 3, &[])));
    let batches = journal::batches().len() - before;
    assert!(batches <= 5, "{batches}");
    assert_eq!(first_words(&gpu.queue, &targets), [142; 3]);
}
on_machines!(a_stream_of_launches_as_sycl_makes_them_shares_submissions {
    render_node: Machine::plain().on_render_node().in_simulated_time(),
    xnack: Machine::with_defaults("gfx90a").in_simulated_time(),
});

/// The host answers only once it has seen the launch before that one end.
fn a_kernel_that_polls_host_usm_holds_up_no_earlier_launch(gpu: &Gpu) {
    let polling = gpu.kernel(
        "kernel void k(global atomic_uint *global *go) {
             while (!atomic_load_explicit(*go, memory_order_acquire, memory_scope_all_devices)) {}
         }",
    );
    let (go, data) = (gpu.usm_of(Host, &[0_u32]), gpu.usm(Device, 4));
    let (table, gate) = (gpu.usm_of(Device, &[go.ptr()]), gpu.user_event());
    let earlier = gpu.queue.launch(gpu.kernel(INCREMENT).set(&[&data]), 1, &[&gate]).unwrap();
    gpu.queue.launch(polling.reach(&[Host]).set(&[&table]), 1, &[]).unwrap();
    gpu.queue.flush();
    gate.end(CL_COMPLETE);
    earlier.wait();
    go.on_host::<AtomicU32>()[0].store(1, Ordering::Release);
    gpu.queue.finish();
}
on_each_back_end!(a_kernel_that_polls_host_usm_holds_up_no_earlier_launch);

#[test]
fn usm_is_still_reached_after_another_contexts_fault_has_ended_kfd() {
    Machine::with_defaults("gfx90a:linux=6.1").expecting_a_fault().with_gpu(|gpu| {
        let (kernel, (targets, table)) = (gpu.kernel(BUMP), targets_and_table(gpu));
        gpu.queue.run(kernel.reach(&UsmKind::ALL).set(&[&table]), 3);
        let culprit = Gpu::open();
        let faulting = culprit.kernel(INCREMENT);
        culprit.queue.launch(faulting.set(&[&UsmPointer(null_mut())]), 1, &[]).unwrap().failure();
        gpu.queue.run(&kernel, 3);
        assert_eq!(first_words(&gpu.queue, &targets), [43; 3]);
        a_kernel_with_the_flags_reaches_small_and_large_usm_of_each_kind(gpu);
    });
}
