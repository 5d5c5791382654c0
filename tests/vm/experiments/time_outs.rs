//! The job time-out, and long work that must not meet it.

use std::thread;
use std::time::{Duration, Instant};

use crate::lab::*;
use crate::support::command_buffer::CommandBuffer;
use crate::support::*;

/// The driver's largest slice of a grid of 32 of them: 16 groups for each compute unit.
const SLICE: usize = 16 * 104;
const SLICES: usize = 32;

#[test]
fn a_work_group_that_outlasts_the_time_out_loses_only_its_context_and_only_on_the_render_node() {
    let (lab, bystander) = (Lab::open(), Lab::open());
    let data = bystander.usm_of(UsmKind::Device, &[7_u32]);
    let waiting = lab.start_waiting(&lab.atomics(1), 1);
    if is_kfd() {
        thread::sleep(TIME_OUT + Duration::from_millis(500));
        waiting.finish();
    } else {
        assert_eq!(waiting.event.failure(), CL_OUT_OF_RESOURCES);
        assert_holds(&CONTEXT_ERRORS.wait_for(1)[0], "time-out");
    }
    bystander.queue.run(bystander.kernel(c"count_in_pages").set(&[&data]), 1);
    assert_eq!(bystander.queue.read_usm::<u32>(&data), [8]);
}

/// `work` runs the kernel on `SLICES` times `SLICE` groups. It gets more turns until it has taken
/// longer than the time-out, and each group must count once each time.
fn outlast_the_time_out(groups: usize, work: impl Fn(&Lab, &Kernel)) {
    let lab = Lab::open();
    let (kernel, mut turns) = (lab.kernel(c"toil"), 16_u32);
    loop {
        let counts = lab.buffer(&vec![0_u32; groups]);
        kernel.set(&[&counts, &Value(turns)]);
        let start = Instant::now();
        work(&lab, &kernel);
        let (time, each) = (start.elapsed(), (SLICES * SLICE / groups) as u32);
        assert!(lab.queue.read::<u32>(&counts).iter().all(|&count| count == each));
        if time > TIME_OUT * 3 / 2 {
            return;
        }
        turns *= 3;
    }
}

#[test]
fn a_long_grid_is_sliced_in_time_on_the_render_node() {
    outlast_the_time_out(SLICES * SLICE, |lab, kernel| {
        lab.queue.launch_grid(kernel, &[], &[SLICES * SLICE * 64], &[64]).unwrap().wait();
    });
}

#[test]
fn a_long_replay_is_cut_in_time_on_the_render_node() {
    outlast_the_time_out(SLICE, |lab, kernel| {
        let recording = CommandBuffer::new(&lab.queue, 0);
        for _ in 0..SLICES {
            recording.launch_grid(kernel, &[], [&[], &[SLICE * 64], &[64]], &[]).unwrap();
        }
        recording.finalise().run();
    });
}
