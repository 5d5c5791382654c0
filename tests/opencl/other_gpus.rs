//! Runs a sample of these tests again on each simulated GPU. `make test-every-gpu` runs them all.

use std::env;
use std::process::Command;

use crate::support::*;

/// Tests of what differs between GPUs: ids, LDS, scratch, calls, lanes, atomics, faults and clocks.
const SAMPLE: [&str; 17] = [
    "events::a_launchs_times_come_from_the_gpu_and_lie_between_readings_of_the_device_timer",
    "faults::a_write_to_the_hosts_heap_fails_the_launch_and_leaves_the_heap_alone",
    "faults::an_undeclared_allocation_fails_the_launch",
    "language::a_generic_pointer_reaches_every_address_space",
    "language::functions_that_are_not_inlined_have_a_stack",
    "language::printf_formats_scalars_strings_and_vectors",
    "language::scoped_atomics_count_across_waves_and_groups",
    "launch::barriers_hold_across_the_waves_of_the_largest_group",
    "launch::each_work_item_has_its_own_scratch_however_it_grows",
    "launch::the_last_groups_may_be_partial",
    "machines::atomics_on_fine_grain_svm_work_without_pcie_atomics",
    "machines::linux_6_1_runs_kernels",
    "machines::the_limits_are_the_gpus_own",
    "mutations::each_part_of_a_submission_is_needed_or_has_its_reason_listed",
    "sub_groups::size_and_count_match_the_kernels_own",
    "svm::host_and_running_kernel_exchange_values_through_atomics",
    "svm::no_increment_is_lost_between_host_and_kernel",
];

#[test]
fn a_sample_passes_on_each() {
    for gpu in simulated_gpus().into_iter().filter(|gpu| *gpu != tested_gpu()) {
        let mut tests = Command::new(env::current_exe().unwrap());
        tests.arg("--exact").args(SAMPLE).env("RESCL_TEST_GPU", gpu);
        println!("on {gpu}");
        let report = Outcome::of(&mut tests).succeeded().stdout;
        assert_holds(&report, &format!(" {} passed", SAMPLE.len()));
    }
}
