//! The ids, the kernel and the source line of a fault.

use crate::gpu::{Gpu, Kind, PAGE, set_user_data};
use crate::program::Program;
use rescl_sim_shader::*;

const SOURCE: &str = r#"kernel void innocent(global int *out) { *out = 1; }
#line 1 "library.h"
static void __attribute__((overloadable)) put(global int *to) { *to = 1; }
#line 20 "helpers.h"
static void helper(global int *to) { *to = 2; }
#line 100 "main.cl"
#define ONLY if (get_global_id(0) == 1013 && get_global_id(1) == 25 && get_global_id(2) == 3)
kernel void plain(global int *out) {
    ONLY out[1] = 3;
}
kernel void in_a_built_in(global int *out) {
    ONLY atomic_inc(out);
}
kernel void in_a_library(global int *out) {
    ONLY put(out);
}
kernel void in_a_header(global int *out) {
    ONLY helper(out);
}"#;

fn culprit(gpu: &Gpu, registers: &Registers) -> Culprit {
    match gpu.run(registers) {
        Err(Stop::Fault(fault)) => Culprit::of(&fault, registers, gpu),
        other => panic!("{other:?} is no fault"),
    }
}

fn culprit_in(program: &Program, kernel: &str) -> Culprit {
    let gpu = Gpu::of(program.isa);
    let registers = program.prepare(&gpu, kernel, [15, 8, 2], [4, 2, 1], &[0x1000]);
    culprit(&gpu, &registers)
}

#[test]
fn a_fault_has_its_ids_its_kernel_and_the_users_line() {
    for (isa, lanes) in [(Isa::Gfx900, 64), (Isa::Gfx1201, 32)] {
        let mut program = Program::build(SOURCE, isa, lanes, "-O2 -g");
        (program.global_offset, program.load_file) = ([1000, 20, 2], true);
        for (kernel, file, line) in [
            ("plain", "main.cl", 102),
            ("in_a_built_in", "main.cl", 105),
            ("in_a_library", "main.cl", 108),
            ("in_a_header", "helpers.h", 20),
        ] {
            let culprit = culprit_in(&program, kernel);
            let text = culprit.to_string();
            let who = "work-item [1013, 25, 3] (local [1, 1, 0] of group [3, 2, 1])";
            assert!(
                text.starts_with(&format!("{who} of kernel {kernel} at "))
                    && text.ends_with(&format!("/{file}:{line}")),
                "{isa}: {text}"
            );
        }
        program.load_file = false;
        let culprit = culprit_in(&program, "plain");
        assert_eq!((culprit.global_id, culprit.source), ([1013, 25, 3], None));
    }
}

#[test]
fn code_without_a_header_or_with_a_damaged_one_still_has_ids() {
    let gpu = Gpu::new();
    let source = "v_cmpx_eq_u32 5, v0\nv_mov_b32 v1, 0\nglobal_store_b32 v1, v1, s[0:1]\ns_endpgm";
    let code = gpu.machine_code(source, 32);
    let mut rng = fastrand::Rng::with_seed(6);
    for round in 0..300 {
        // A 64-bit ELF header with six segments, each of small random words.
        let mut words: Vec<u32> = (0..PAGE / 4)
            .map(|_| rng.u32(..) >> rng.u32(..32))
            .collect();
        if round > 0 {
            words[..2].copy_from_slice(&[0x464c_457f, 0x0001_0102]);
            words[8..10].copy_from_slice(&[64, 0]);
            words[13..15].copy_from_slice(&[56 << 16, 6]);
            (0..6).for_each(|segment| words[16 + 14 * segment] = rng.u32(1..5));
        }
        let image = words.iter().flat_map(|word| word.to_le_bytes());
        let image: Vec<u8> = image.chain(code.iter().copied()).collect();
        let mut registers = gpu.one_wave(gpu.allocate(Kind::Code, &image).address + PAGE, 32);
        set_user_data(&mut registers, &[0x1000]);
        (registers.dispatch_initiator, registers.start[0]) = (1 | 1 << 15, 2);
        registers.dim[0] = 3;
        assert_eq!(
            culprit(&gpu, &registers).to_string(),
            "work-item [69, 0, 0] (local [5, 0, 0] of group [2, 0, 0])"
        );
    }
}

#[test]
fn names_from_the_program_stay_on_one_line() {
    let culprit = Culprit {
        global_id: [0; 3],
        group_id: [0; 3],
        local_id: [0; 3],
        kernel: Some("k\x1b".into()),
        source: Some(SourceLine {
            file: "é\n.cl".into(),
            line: 4,
        }),
    };
    assert!((culprit.to_string()).ends_with("kernel k\u{fffd} at é\u{fffd}.cl:4"));
}
