//! Kernels that reach USM through pointers in memory.

use super::*;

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
