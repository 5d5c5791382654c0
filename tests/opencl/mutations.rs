//! Has the simulator ignore each barrier, cache operation and register write of the driver's
//! submissions in turn, to show which of them the tests would miss.

use std::collections::BTreeSet;
use std::ffi::CString;

use crate::support::*;

const UNNOTICED: &str = include_str!("mutations-unnoticed.txt");

/// Uses arguments, constants, LDS, a stack, a generic pointer and partial groups.
const PROBE: &str = "
    constant uint STEPS[] = {1, 2, 3};
    __attribute__((noinline)) void add(uint *to, uint step) { *to += step; }
    kernel void k(global uint *data, uint round) {
        local uint shared[64];
        uint own[40], id = get_global_linear_id(), place = get_local_linear_id();
        for (int i = 0; i < 40; i++) own[i] = i;
        shared[place] = data[id];
        barrier(CLK_LOCAL_MEM_FENCE);
        add(own + id % 40, STEPS[round]);
        add(shared + place, own[id % 40]);
        data[id] = shared[place];
    }";
const GLOBAL: [usize; 3] = [9, 5, 3];

/// Whether three launches, with the host's writes between them, give the right answer.
fn probe_passes() -> bool {
    let gpu = Gpu::open();
    let (queue, kernel) = (gpu.new_queue(CL_QUEUE_PROFILING_ENABLE), gpu.kernel(PROBE));
    let items: usize = GLOBAL.iter().product();
    let buffer = gpu.buffer(&vec![0_u32; items]);
    (0..3_u32).all(|round| {
        let input = vec![round * 1000; items];
        let (size, from) = (size_of_val(&input[..]), address_of(&input[..]));
        let none = null_mut();
        cl!(clEnqueueWriteBuffer(queue.0, buffer.0, CL_TRUE, 0, size, from, 0, null(), none));
        let event =
            queue.launch_grid(kernel.set(&[&buffer, &Value(round)]), &[], &GLOBAL, &[4, 4, 2]);
        let expected = (0..items as u32).map(|id| round * 1000 + id % 40 + round + 1);
        cl!(clWaitForEvents(1, &event.as_ref().unwrap().0)) == CL_SUCCESS
            && expected.eq(queue.read::<u32>(&buffer))
    })
}

fn listed_for_this_gpu() -> BTreeSet<String> {
    let rows = UNNOTICED.lines().filter(|line| !line.starts_with('#'));
    let rows = rows.filter_map(|line| line.split_once(':'));
    let rows = rows.filter(|(gpus, _)| gpus.split(' ').any(|gpu| tested_gpu().starts_with(gpu)));
    rows.flat_map(|(_, names)| names.split_whitespace().map(String::from)).collect()
}

#[test]
fn each_part_of_a_submission_is_needed_or_has_its_reason_listed() {
    Machine::plain().breaking_rules().run(|| {
        assert!(probe_passes());
        let stream = journal::events("packets").pop().unwrap();
        let names: Vec<_> =
            journal::items(&stream["names"]).iter().flat_map(|n| n.as_str()).collect();
        let distinct: BTreeSet<_> = names.iter().collect();
        assert_eq!(distinct.len(), names.len(), "a repeat would hide a removal: {names:?}");

        let goes_unnoticed = |name: &&str| {
            control(c"drop none");
            control(&CString::new(format!("drop {name}")).unwrap());
            probe_passes()
        };
        let unnoticed: BTreeSet<_> =
            names.iter().copied().filter(goes_unnoticed).map(String::from).collect();
        println!("{} of {} removals fail the test", names.len() - unnoticed.len(), names.len());
        assert_eq!(unnoticed, listed_for_this_gpu());
    });
}
