//! OpenCL C features that need the driver's help, or that it must switch on.

use crate::support::*;

#[track_caller]
fn assert_output(source: &str, expected: &[u32]) {
    with_gpu(|gpu| {
        for options in ["-cl-std=CL3.0", "-cl-std=CL3.0 -cl-opt-disable"] {
            let output = gpu.output_of(&gpu.program(source).built(options), expected.len());
            assert_eq!(output, expected, "{options}");
        }
    });
}

#[test]
fn the_language_is_1_2_unless_asked_otherwise() {
    with_gpu(|gpu| {
        let source = "kernel void k(global uint *out) {
            *out = __OPENCL_VERSION__ * 1000 + __OPENCL_C_VERSION__;
        }";
        for (options, version) in [("", 120), ("-cl-std=CL1.2", 120), ("-cl-std=CL3.0", 300)] {
            assert_eq!(gpu.output_of(&gpu.program(source).built(options), 1), [300_000 + version]);
        }
    });
}

#[test]
fn every_reported_feature_has_its_macro() {
    with_gpu(|gpu| {
        let features = device_info(CL_DEVICE_OPENCL_C_FEATURES).names();
        for wanted in ["generic_address_space", "atomic_scope_all_devices", "atomic_order_acq_rel"]
        {
            assert!(features.contains(&format!("__opencl_c_{wanted}")), "{wanted}");
        }
        let require = |name| format!("#ifndef {name}\n#error {name}\n#endif\n");
        gpu.program(features.iter().map(require).collect::<String>()).built("-cl-std=CL3.0");
    });
}

#[test]
fn a_generic_pointer_reaches_every_address_space() {
    assert_output(
        "__attribute__((noinline)) uint mark(uint *p) {
             *p = to_global(p) ? 1 : to_local(p) ? 2 : to_private(p) ? 3 : 0;
             return *p;
         }
         kernel void k(global uint *out) {
             local uint shared[3];
             uint own, me = get_global_id(0);
             uint *pointers[] = {&out[me], &shared[me], &own};
             out[me] = mark(pointers[me]) * 10;
         }",
        &[10, 20, 30],
    );
}

#[test]
fn functions_that_are_not_inlined_have_a_stack() {
    assert_output(
        "__attribute__((noinline)) uint inner(uint n) {
             volatile uint frame[300];
             frame[n] = n + 1;
             return frame[n];
         }
         __attribute__((noinline)) uint outer(uint n) {
             volatile uint frame[300];
             frame[n] = 100;
             return inner(n) + frame[n];
         }
         kernel void k(global uint *out) { out[get_global_id(0)] = outer(get_global_id(0)); }",
        &[101, 102, 103],
    );
}

#[test]
fn the_math_library_is_linked() {
    assert_output(
        "kernel void k(global uint *out) {
             uint me = get_global_id(0);
             out[me] = round(1000 * sin((float)me + 1) + exp((double)me) * 100);
         }",
        &[941, 1181, 880],
    );
}

#[test]
fn scoped_atomics_count_across_waves_and_groups() {
    with_gpu(|gpu| {
        let kernel = gpu.kernel(
            "kernel void k(global atomic_uint *total) {
                 local atomic_uint sum;
                 if (get_local_id(0) == 0) atomic_init(&sum, 0);
                 work_group_barrier(CLK_LOCAL_MEM_FENCE);
                 atomic_fetch_add_explicit(&sum, get_global_id(0), memory_order_relaxed,
                                           memory_scope_work_group);
                 work_group_barrier(CLK_LOCAL_MEM_FENCE);
                 if (get_local_id(0) == 0)
                     atomic_fetch_add_explicit(total, atomic_load(&sum), memory_order_acq_rel,
                                               memory_scope_device);
             }",
        );
        let total = gpu.buffer(&[0_u32]);
        gpu.queue.launch_grid(kernel.set(&[&total]), &[], &[4000], &[200]).unwrap();
        assert_eq!(gpu.queue.read::<u32>(&total), [(0..4000).sum::<u32>()]);
    });
}

#[test]
fn program_scope_variables_last_as_long_as_their_program() {
    with_gpu(|gpu| {
        let source = "
            constant uint steps[] = {0, 5};
            global uint counter = 100, zeros[5000];
            global uint *global pointer = &counter;
            constant uint *global stride = &steps[1];
            kernel void k(global uint *out) { *out = (*pointer += *stride) + zeros[4999]++; }
            kernel void other(void) { pointer = zeros; stride = steps; }";
        let [first, second] = [(); 2].map(|()| gpu.program(source).built("-cl-std=CL3.0"));
        let results = [&first, &first, &second, &first].map(|program| gpu.output_of(program, 1)[0]);
        assert_eq!(results, [105, 111, 105, 117]);
        gpu.queue.run(&first.kernel(c"other").unwrap(), 1);
        assert_eq!(gpu.output_of(&first, 1), [3]);
        let size = first.build_info(CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE);
        assert!(size.get::<usize>() >= 20_004);
    });
}

/// What a kernel has printed by the time its event is complete.
fn printed(gpu: &Gpu, body: &str, items: usize) -> String {
    let before = written_to("stdout").len();
    gpu.queue.run(&gpu.kernel(&format!("kernel void k(void) {{ {body} }}")), items);
    written_to("stdout").split_off(before)
}

#[test]
fn printf_formats_scalars_strings_and_vectors() {
    with_gpu(|gpu| {
        let body = r#"
            printf("plain: 100%%\n");
            printf("%d %5u|%-4x|%#o %c %ld %hhd\n", -1, 2u, 255, 8, 'z', -(1L << 40), (char)-3);
            printf("%.2f %e %g %+08.1f\n", 1.5f, 1024.0, 0.25f, -2.5f);
            printf("[%s] [%6.3s]\n", "text", "abcdef");
            printf("%v4hld %.1v2hlf %v3hhx\n", (int4)(1, 2, 3, -4), (float2)(0.5f, 2),
                   (uchar3)(1, 16, 255));
        "#;
        let expected = [
            "plain: 100%",
            "-1     2|ff  |010 z -1099511627776 -3",
            "1.50 1.024000e+03 0.25 -00002.5",
            "[text] [   abc]",
            "1,2,3,-4 0.5,2.0 1,10,ff\n",
        ];
        assert_eq!(printed(gpu, body, 1), expected.join("\n"));
    });
}

#[test]
fn printf_prints_once_for_each_work_item_of_each_launch() {
    with_gpu(|gpu| {
        for items in [300, 2] {
            let text = printed(gpu, r#"printf("%d\n", (int)get_global_id(0));"#, items);
            let mut ids: Vec<usize> = text.lines().map(|line| line.parse().unwrap()).collect();
            ids.sort();
            assert!(ids.into_iter().eq(0..items), "{text}");
        }
    });
}

#[test]
fn printf_past_its_buffer_loses_only_whole_lines() {
    with_gpu(|gpu| {
        let items = device_info(CL_DEVICE_PRINTF_BUFFER_SIZE).get::<usize>() / 100;
        let text = printed(gpu, r#"printf("%v16ld\n", (long16)7);"#, items);
        assert!(text.lines().count() >= items / 2);
        assert!(text.lines().all(|line| line == ["7"; 16].join(",")));
    });
}

#[test]
fn a_kernel_calls_another_kernel() {
    assert_output(
        "kernel void callee(global uint *out, uint add) { out[get_global_id(0)] += add; }
         kernel void k(global uint *out) { callee(out, 3); callee(out, get_global_size(0)); }",
        &[5, 5],
    );
}
