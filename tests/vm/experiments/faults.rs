//! The order of a page fault and its job's fence.

use std::thread;

use crate::lab::*;
use crate::support::*;

/// The launch has a fault, which must fail it or else the next one. True in the second case.
pub fn is_reported_late(lab: &Lab, launch: &Event) -> bool {
    let is_late = cl!(clWaitForEvents(1, &launch.0)) == CL_SUCCESS;
    if is_late {
        thread::sleep(TIME_OUT / 10);
        assert_eq!(harmless_launch(lab).failure(), CL_OUT_OF_RESOURCES);
    }
    is_late
}

fn harmless_launch(lab: &Lab) -> Event {
    lab.queue.launch(lab.kernel(c"count_in_pages").set(&[&lab.svm(&[0_u32])]), 1, &[]).unwrap()
}

fn faulty_launch(lab: &Lab) -> Event {
    lab.queue.launch(lab.kernel(c"count_in_pages").set(&[&null_mut::<c_void>()]), 1, &[]).unwrap()
}

/// Under KFD all contexts but the first are secondary ones.
#[test]
fn a_fault_fails_its_own_launch_under_kfd_and_at_least_the_next_on_the_render_node() {
    const CONTEXTS: usize = 8;
    let is_late = |_: &usize| {
        let lab = Lab::open();
        is_reported_late(&lab, &faulty_launch(&lab))
    };
    let late = (0..CONTEXTS).filter(is_late).count();
    println!("{late} of {CONTEXTS} faults came on record after their fence");
    assert!(late == 0 || !is_kfd());
    assert!(CONTEXT_ERRORS.wait_for(CONTEXTS).iter().all(|report| report.contains("NULL pointer")));
}

/// That is why gfx9 gets KFD by default.
#[test]
fn a_full_log_hides_a_fault_from_the_render_node_but_not_from_kfd() {
    sysctl("kernel/printk_ratelimit_burst", 0);
    sysctl("kernel/printk_ratelimit", 60);
    let lab = Lab::open();
    let launch = faulty_launch(&lab);
    let status = cl!(clWaitForEvents(1, &launch.0));
    thread::sleep(TIME_OUT / 10);
    sysctl("kernel/printk_ratelimit", 0);
    sysctl("kernel/printk_ratelimit_burst", 10);
    assert_eq!(status == CL_SUCCESS, !is_kfd());
    if !is_kfd() {
        harmless_launch(&lab).wait();
    }
}
