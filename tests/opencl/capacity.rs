//! Valid programs that need much of something, or do something unusual, are not refused.

use std::fs;

use crate::support::*;

/// Linux allows a process 65,530 mappings by default, whatever this machine's setting is.
fn buffers_leave_the_process_most_of_its_mappings(gpu: &Gpu) {
    let memory = device_info(CL_DEVICE_GLOBAL_MEM_SIZE).get::<usize>();
    let count = (memory / (2 * MIB)).min(70_000) / 2;
    let buffers = Vec::from_iter((0..count).map(|_| gpu.new_buffer(0, MIB, null_mut()).unwrap()));
    let svm = Vec::from_iter((0..count).map(|_| gpu.allocate::<u8>(CL_MEM_READ_WRITE, MIB)));
    let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    assert!(mappings < 65_530 / 2, "{mappings} mappings for twice {count} allocations");

    let (queue, size) = (&gpu.queue, 4);
    let (first, last, kernel) = (&svm[0], &buffers[count - 1], gpu.kernel(INCREMENT));
    enqueue!(queue, clEnqueueSVMMemFill(first.ptr(), address_of(&41), size, size)).unwrap();
    enqueue!(queue, clEnqueueWriteBuffer(last.0, CL_FALSE, 0, size, first.ptr())).unwrap();
    queue.run(kernel.set(&[last]), 1);
    assert_eq!(queue.read::<u32>(last)[0], 42);
}

on_machines!(buffers_leave_the_process_most_of_its_mappings {
    system_svm: Machine::with_defaults("gfx942").without_journal(),
    linux_6_1: Machine::with_defaults("gfx90a:linux=6.1:no-hmm").without_journal(),
});

fn a_device_pointer_that_is_never_followed_may_have_any_value(gpu: &Gpu) {
    let kernel = gpu.kernel("kernel void k(global ulong *out, global int *p) { *out = (ulong)p; }");
    let (out, heap) = (gpu.svm(&[7_u64]), Box::new(0));
    kernel.set(&[&out]);
    for address in [0, 4, address_of(&*heap) as u64, 1 << 47, 0xdead_beef_dead_beec, u64::MAX - 3] {
        assert_eq!(extension!(clSetKernelArgDevicePointerEXT_t(kernel.0, 1, address)), CL_SUCCESS);
        gpu.queue.run(&kernel.copy(), 1);
        assert_eq!(out[0], address);
    }
}

on_machines!(a_device_pointer_that_is_never_followed_may_have_any_value {
    render_node: Machine::with_defaults("gfx1100"),
    system_svm: Machine::with_defaults("gfx90a"),
});

/// Each call takes over 128 bytes of the buffer. Gives the lines printed, and the driver's warnings.
fn print(gpu: &Gpu, calls: usize) -> (usize, String) {
    let lines = || written_to("stdout").lines().filter(|line| line.starts_with("call ")).count();
    let (earlier, logged) = (lines(), written_to("stderr").len());
    let kernel = gpu.kernel(r#"kernel void k(uint x) { printf("call %v16lu\n", (ulong16)x); }"#);
    gpu.queue.run(kernel.set(&[&Value(0_u32)]), calls);
    (lines() - earlier, written_to("stderr").split_off(logged))
}

#[track_caller]
fn assert_overflow_is_counted(gpu: &Gpu, calls: usize, mebibytes: usize) {
    let (printed, warning) = print(gpu, calls);
    assert!((mebibytes * MIB / 256..mebibytes * MIB / 128).contains(&printed), "{printed} lines");
    let mut numbers = warning.split([' ', ':', ';']).map(|word| word.replace(',', ""));
    assert!(numbers.any(|it| it == (calls - printed).to_string()), "{printed} lines; {warning}");
    assert_holds(&warning, "RESCL_PRINTF_MIB");
}

#[test]
fn a_full_printf_buffer_says_how_many_calls_were_dropped() {
    Machine::with_defaults("gfx1100").with_gpu(|gpu| {
        assert_overflow_is_counted(gpu, 33_000, 4);
        assert_eq!(print(gpu, 100), (100, String::new()));
    });
}

#[test]
fn the_printf_buffer_has_the_size_that_is_set() {
    Machine::with_defaults("gfx90a").env("RESCL_PRINTF_MIB", "1").with_gpu(|gpu| {
        assert_eq!(device_info(CL_DEVICE_PRINTF_BUFFER_SIZE).get::<usize>(), MIB);
        assert_overflow_is_counted(gpu, 9000, 1);
        assert_overflow_is_counted(gpu, 10_000, 1);
    });
}

#[test]
fn a_larger_printf_buffer_holds_what_the_default_one_drops() {
    Machine::with_defaults("gfx1100").env("RESCL_PRINTF_MIB", "9").with_gpu(|gpu| {
        assert_eq!(print(gpu, 33_000), (33_000, String::new()));
    });
}

#[test]
fn a_printf_size_that_is_out_of_range_gives_a_warning_and_the_default() {
    Machine::with_defaults("gfx1100").env("RESCL_PRINTF_MIB", "0").run(|| {
        assert_eq!(device_info(CL_DEVICE_PRINTF_BUFFER_SIZE).get::<usize>(), 4 * MIB);
        assert_holds(&written_to("stderr"), "RESCL_PRINTF_MIB");
    });
}
