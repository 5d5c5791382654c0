//! The two ways to free USM.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::*;
use crate::support::journal::is_mapped;

#[test]
fn only_the_start_of_live_usm_or_null_can_be_freed() {
    with_gpu(|gpu| {
        for blocks in [false, true] {
            let free = |pointer| gpu.context.free_usm(pointer, blocks);
            let (usm, svm) = (gpu.usm(Device, 64).into_raw(), gpu.svm(&[0]));
            for wrong in [usm.wrapping_byte_add(1), svm.ptr(), address_of(&*Box::new(0))] {
                assert_eq!(free(wrong), Err(CL_INVALID_VALUE));
            }
            assert_eq!([null_mut(), usm, usm].map(free), [Ok(()), Ok(()), Err(CL_INVALID_VALUE)]);
        }
    });
}

fn what_is_freed_under_a_queued_launch_stays_its_own(gpu: &Gpu) {
    let kernel = gpu.kernel(
        "kernel void k(global uint *global *table, global uint *out) {
             out[get_global_id(0)] = table[get_global_id(0)][0]++;
         }",
    );
    for words in [1, MIB / 4] {
        let targets = UsmKind::ALL.map(|kind| gpu.usm_of(kind, &vec![41_u32; words]));
        let addresses = targets.each_ref().map(Usm::ptr);
        let (table, out, gate) =
            (gpu.usm_of(Device, &addresses), gpu.usm(Host, 12), gpu.user_event());
        gpu.queue.launch(kernel.reach(&UsmKind::ALL).set(&[&table, &out]), 3, &[&gate]).unwrap();
        drop((targets, table));
        let later = UsmKind::ALL.map(|kind| gpu.usm(kind, 4 * words));
        assert!(later.iter().all(|it| !addresses.contains(&it.ptr())));
        gate.end(CL_COMPLETE);
        gpu.queue.finish();
        assert_eq!(out.on_host::<u32>(), [41; 3]);
    }
}
on_each_back_end!(what_is_freed_under_a_queued_launch_stays_its_own);

/// Frees on another thread, which must not return before the gate opens.
fn assert_free_waits(gpu: &Gpu, usm: Usm, gate: Event) {
    let (address, has_returned) = (usm.into_raw().expose_provenance(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            gpu.context.free_usm(address as _, true).unwrap();
            has_returned.store(true, Ordering::Relaxed);
        });
        let_the_driver_work();
        assert!(!has_returned.load(Ordering::Relaxed));
        gate.end(CL_COMPLETE);
    });
}

#[test]
fn a_blocking_free_flushes_and_waits_for_each_kind_of_use() {
    in_simulated_time(Machine::plain(), |gpu| {
        let kernel = gpu.kernel(BUMP);
        for queue in [&gpu.queue, &gpu.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)] {
            for which in 0..3 {
                let (target, gate) = (gpu.usm_of(Device, &[0_u32]), gpu.user_event());
                let table = gpu.usm_of(Shared, &[target.ptr()]);
                let (command, used) = match which {
                    0 => (queue.fill_usm(target.ptr(), &[1], 4, &[&gate]), target),
                    _ => {
                        kernel.reach(&[Device]).set(&[&table]);
                        let launch = queue.launch(&kernel, 1, &[&gate]);
                        (launch, if which == 1 { target } else { table })
                    }
                };
                assert_free_waits(gpu, used, gate);
                let command = command.unwrap();
                let_the_driver_work();
                assert_eq!(command.status(), CL_COMPLETE);
            }
        }
    });
}

#[test]
fn a_blocking_free_does_not_wait_for_commands_that_cannot_reach_the_memory() {
    with_gpu(|gpu| {
        let (gate, (targets, table)) = (gpu.user_event(), targets_and_table(gpu));
        let [host, device, shared] = targets;
        gpu.queue.launch(gpu.kernel(BUMP).reach(&[Host]).set(&[&table]), 1, &[&gate]).unwrap();
        // This one follows no pointer but its argument.
        let plain = gpu.kernel(INCREMENT);
        gpu.queue.launch(plain.reach(&UsmKind::ALL).set(&[&host]), 1, &[]).unwrap();
        device.free_blocking();
        shared.free_blocking();
        gate.end(CL_COMPLETE);
        assert_eq!(first_words(&gpu.queue, &[host]), [43]);
    });
}

/// DPC++ does this.
#[test]
fn a_blocking_free_may_be_called_from_an_events_callback() {
    static FREED: Calls<()> = Calls::new();
    extern "C" fn free(_: cl_event, _: cl_int, usm: *mut c_void) {
        // SAFETY: it is the box that the test has given up.
        unsafe { Box::from_raw(usm.cast::<Usm>()) }.free_blocking();
        FREED.record(());
    }
    with_gpu(|gpu| {
        let (kernel, usm, gate) = (gpu.kernel(INCREMENT), gpu.usm(Device, 4), gpu.user_event());
        let first = gpu.queue.launch(kernel.set(&[&usm]), 1, &[&gate]).unwrap();
        gpu.queue.launch(&kernel, 1, &[]).unwrap();
        let usm = Box::into_raw(Box::new(usm)).cast();
        assert_eq!(cl!(clSetEventCallback(first.0, CL_COMPLETE, Some(free), usm)), CL_SUCCESS);
        gate.end(CL_COMPLETE);
        gpu.queue.finish();
        FREED.wait_for(1);
    });
}

fn freed_usm_goes_back_to_linux_though_a_kernel_keeps_its_flags(gpu: &Gpu) {
    let (kernel, (_targets, table)) = (gpu.kernel(BUMP), targets_and_table(gpu));
    let large = [Host, Device].map(|kind| gpu.usm(kind, 8 * MIB));
    let addresses = large.each_ref().map(Usm::ptr);
    gpu.queue.run(kernel.reach(&UsmKind::ALL).set(&[&table]), 3);
    assert!(addresses.into_iter().all(is_mapped));
    drop(large);
    outlast_caches();
    assert!(!addresses.into_iter().any(is_mapped));
}
on_machines!(freed_usm_goes_back_to_linux_though_a_kernel_keeps_its_flags {
    render_node: Machine::plain().on_render_node().in_simulated_time(),
    kfd: Machine::plain().on_kfd().in_simulated_time(),
});
