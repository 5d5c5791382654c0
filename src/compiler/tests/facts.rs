//! What the analysis says of kernels. Each test builds its kernels as one program.

use super::*;

const HELPERS: &str = "
    typedef struct { int n; global int *p; } Pair;
    global int variable;
    #define CALLED static __attribute__((noinline))
    #define SPIN(count) for (int i = 0; i < (count); i++) out[i * 7] ^= i
    CALLED void put(global int *to, global int *from) { *to = *from; }
    CALLED global int *second(global int *a, global int *b) { return b + *a; }
    CALLED void spin(global int *out, int count) { SPIN(count); }
    CALLED int first_of(int a, int b, global int *out) { *out = b; return a * a; }
    CALLED int choose(int a, global int *out) { if (a) { *out = 1; return 900; } return 5; }
    CALLED void check(int a) { if (a) __builtin_trap(); }
    CALLED int recurse(global int *p, int n) { return n ? recurse(p, n - 1) * recurse(p, n / 2) + *p : 1; }
";

/// Checks what `describe` makes of each body, in a binary that has been stored and loaded.
fn assert_each(cases: &[(&str, &str)], options: &str, describe: fn(&KernelInfo) -> String) {
    let texts = cases.iter().enumerate().map(|(index, (body, _))| {
        format!(
            "kernel void k{index}(global int *in, global int *out, int n, int m, Pair pair, \
             local int *shared) {{ size_t id = get_global_id(0); {body}; }}\n"
        )
    });
    let stored = built(HELPERS.to_owned() + &String::from_iter(texts), options).to_bytes();
    let binary = Binary::from_bytes(&stored, &gfx1100()).unwrap();
    assert_eq!(kernels(&binary).len(), cases.len());
    let wrong = kernels(&binary).iter().filter_map(|kernel| {
        let (body, expected) = cases[kernel.name[1..].parse::<usize>().unwrap()];
        let found = describe(kernel);
        (found != expected).then(|| format!("{body}: `{found}`, not `{expected}`\n"))
    });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

fn names_of(kernel: &KernelInfo, is_wanted: impl Fn(&Arg) -> bool) -> String {
    let wanted = kernel.args.iter().filter(|it| is_wanted(it));
    Vec::from_iter(wanted.map(|it| it.name.as_deref().unwrap())).join(" ")
}

#[test]
fn the_memory_that_a_kernel_may_use_is_found() {
    let cases = [
        ("out[id] = in[id]", "out"),
        ("out[in[id]] = variable++", "out"),
        ("shared[id] = in[id]; printf(\"%d\", shared[n])", ""),
        ("if (in[id]) __builtin_trap()", ""),
        ("*(n ? in : out) = 1", "in out"),
        ("atomic_max(out, *in)", "out"),
        ("atomic_cmpxchg(in, 1, 2)", "in"),
        ("__builtin_memcpy(out, in, n)", "out"),
        ("__builtin_memset(in, 0, n)", "in"),
        ("vstore4(vload4(id, in), id, out)", "out"),
        ("out[id] = work_group_reduce_add(in[id])", "out"),
        ("put(in, out)", "in"),
        ("put(out, in)", "out"),
        ("*second(in, out) = 1", "out"),
        ("*out = *pair.p", "out, beyond"),
        ("*out = **(global int *global *)in", "out, beyond"),
        ("*out = *(global int *)(ulong)n", "out, beyond"),
        ("*out = *(global int *)4096", "out, beyond"),
        ("*out = *((global char *)0 + id)", "out, beyond"),
        ("put(out, pair.p)", "out, beyond"),
        ("*pair.p = 1", "in out, beyond"),
        ("*(global int *)((ulong)out ^ n) = 1", "in out, beyond"),
        ("*out = recurse(in, n)", "in out, beyond"),
        ("__asm__ volatile(\"s_nop 0\")", "in out, beyond"),
        ("*out = __builtin_readcyclecounter()", "in out, beyond"),
    ];
    assert_each(&cases, "-cl-std=CL2.0 -cl-kernel-arg-info", |kernel| {
        let beyond = ["", ", beyond"][usize::from(kernel.reaches_beyond_arguments)];
        names_of(kernel, |it| it.may_write) + beyond
    });
}

#[test]
fn a_kernel_may_poll_only_if_it_loops_and_could_see_the_host_write() {
    let cases = [
        ("while (!atomic_load((global atomic_int *)in)) {}", "polls"),
        ("while (!*(volatile global int *)pair.p) {}", "polls"),
        (
            "while (atomic_exchange_explicit((global atomic_int *)in, 1, memory_order_acquire, \
             memory_scope_all_svm_devices)) {}",
            "polls",
        ),
        ("*out = atomic_load((global atomic_int *)in)", ""),
        ("SPIN(*in)", ""),
        ("SPIN(*in); atomic_inc(in)", ""),
        ("while (!*(volatile local int *)shared) {}", ""),
    ];
    assert_each(&cases, "-cl-std=CL2.0", |kernel| {
        ["", "polls"][usize::from(kernel.may_poll)].into()
    });
}

#[test]
fn what_decides_a_kernels_time_is_found() {
    let cases = [
        ("out[id] = in[id] + n", "2 accesses, 0 atomics"),
        (
            "if (in[id]) out[0] = 1; else in[9] = out[4]",
            "4 accesses, 0 atomics",
        ),
        (
            "atomic_max(out, n); atomic_inc(shared)",
            "0 accesses, 1 atomics",
        ),
        ("put(in, out); put(out, in)", "4 accesses, 0 atomics"),
        ("__builtin_memcpy(out, in, 1600)", "200 accesses, 0 atomics"),
        ("SPIN(n); *in = m", "follows n"),
        ("SPIN(100000)", "follows "),
        (
            "SPIN(id + get_num_groups(1) + get_local_size(0))",
            "follows ",
        ),
        ("SPIN(pair.n)", "follows pair"),
        ("if (m) SPIN(n)", "follows n m"),
        (
            "for (global int *p = in; p < out; p += 3) *p *= 3",
            "follows in out",
        ),
        (
            "for (int i = 0; i < n; i++) if (in[i] > m) out[i] = 1",
            "follows n",
        ),
        ("if (*in) *out = 4; SPIN(n)", "follows n"),
        ("__builtin_memset(out, *in, n)", "follows n"),
        ("spin(out, m); spin(in, 9)", "follows m"),
        (
            "SPIN(first_of(n, *in, out) + first_of(n, 1, in))",
            "follows n",
        ),
        (
            "switch (m) { case 1: *in = 1; break; case 4: SPIN(n); case 9: in[7] = 2; }",
            "follows n m",
        ),
        ("SPIN(*in)", "unknown"),
        ("SPIN(shared[0])", "unknown"),
        ("SPIN(variable)", "unknown"),
        ("int count = atomic_inc(in); SPIN(count)", "unknown"),
        ("if (*in) SPIN(n)", "unknown"),
        ("if (*in) return; SPIN(n)", "unknown"),
        (
            "switch (*in) { case 1: *in = 1; break; case 4: SPIN(n); case 9: in[7] = 2; }",
            "unknown",
        ),
        (
            "int count = 5; if (*in) { *in = 0; count = 900; } SPIN(count)",
            "unknown",
        ),
        ("int count = choose(*in, out); SPIN(count)", "unknown"),
        (
            "for (int i = 0; i < n; i++) { if (in[i]) break; out[i] = 1; }",
            "unknown",
        ),
        (
            "for (int i = 0; i < n; i++) if (in[i]) { out[i] = 1; i += 9; }",
            "unknown",
        ),
        ("for (int j = 0; j < n; j++) if (in[j]) SPIN(m)", "unknown"),
        ("if (*in) spin(out, n); else *in = 1", "unknown"),
        ("check(*in); SPIN(n)", "unknown"),
        (
            "int count = 1; if (*in) count = sub_group_reduce_add(1); SPIN(count)",
            "unknown",
        ),
        ("__builtin_memset(out, 0, *in)", "unknown"),
        ("for (;;) *(volatile global int *)out = 1", "unknown"),
        ("*out = recurse(in, n)", "unknown"),
        ("__builtin_amdgcn_s_sleep(9)", "unknown"),
    ];
    let describe = |kernel: &KernelInfo| match &kernel.runtime {
        Runtime::Bounded {
            accesses, atomics, ..
        } => format!("{accesses} accesses, {atomics} atomics"),
        Runtime::Repeatable { arguments } => {
            let matters = |it: &Arg| arguments.contains(&(it.offset..it.offset + it.size));
            format!("follows {}", names_of(kernel, matters))
        }
        Runtime::Unknown => "unknown".into(),
    };
    for options in ["", "-g"] {
        let options = format!("-cl-std=CL2.0 -cl-kernel-arg-info {options}");
        assert_each(&cases, &options, describe);
    }
}

#[test]
fn a_program_that_reads_the_argument_segment_itself_may_do_anything() {
    let source = "kernel void k(global int *p) { ((global int *constant *)__builtin_amdgcn_implicitarg_ptr())[-1][0] = 1; }";
    let binary = built(source, "");
    let kernel = &kernels(&binary)[0];
    assert!(kernel.args[0].may_write && kernel.reaches_beyond_arguments);
}

#[test]
fn the_bound_on_instructions_covers_the_code() {
    for body in [
        "p[id] = 1",
        "p[id] = p[1] / p[id + 1] % p[id + 2]",
        "f[id] = pow(f[id], f[1]) + sin(f[id])",
        "((global double4 *)f)[id] /= sqrt(((global double4 *)p)[id])",
    ] {
        let source = format!(
            "kernel void k(global long *p, global float *f) {{ size_t id = get_global_id(0); {body}; }}"
        );
        let listing = generated_code::disassemble(&source, "");
        let code = listing.lines().filter(|it| it.starts_with('\t'));
        let count = code.filter(|it| !it.contains("s_code_end")).count() as u32;
        let runtime = kernels(&built(&source, ""))[0].runtime.clone();
        let covers = |bound| (count..10 * count).contains(&bound);
        assert!(
            matches!(runtime, Runtime::Bounded { instructions, .. } if covers(instructions)),
            "{body}: {count} instructions, {runtime:?}"
        );
    }
}

#[test]
fn a_descriptor_stands_for_its_image_unless_the_program_makes_its_own() {
    let mut target = gfx1100();
    (target.features).extend(["__opencl_c_images", "__opencl_c_read_write_images"]);
    let options = parsed("-cl-std=CL3.0 -cl-kernel-arg-info", Stage::Build);
    let facts_of = |more: &str| {
        let source = "kernel void k(read_only image2d_t in, sampler_t s, read_write image2d_t read,
                                    read_write image1d_buffer_t out, global float2 *at) {
            write_imagef(out, 0, read_imagef(in, s, *at) + read_imagef(read, (int2)0));
        }";
        let source = [source, more].concat();
        let binary = success(UNCACHED.build(source.as_bytes(), &options, &target));
        let kernel = &kernels(&binary)[0];
        let is_bounded = matches!(kernel.runtime, Runtime::Bounded { .. });
        (names_of(kernel, |it| it.may_write), is_bounded)
    };
    assert_eq!(facts_of(""), ("out".into(), true));
    let own = "void __ockl_image_store_1Db(constant uint *, int, float4);
        kernel void raw(constant uint *p) { __ockl_image_store_1Db(p, 0, 0); }";
    assert_eq!(facts_of(own), ("read out at".into(), false));
}
