//! The four rounding modes, against the host's FPU and, for f16, a search of all values.

use crate::gpu::{Gpu, float_value, random, random_float, set_user_data};
use fastrand::Rng;
use std::hint::black_box;

unsafe extern "C" {
    safe fn fesetround(mode: i32) -> i32;
    safe fn fegetround() -> i32;
}

/// fenv.h's modes, in the order of MODE.FP_ROUND: nearest, up, down, to zero.
const HOST_MODES: [i32; 4] = if cfg!(target_arch = "x86_64") {
    [0, 0x800, 0x400, 0xc00]
} else {
    [0, 1 << 22, 2 << 22, 3 << 22]
};

const ITEMS: usize = 1 << 14;

type Operation<T> = fn(T) -> f64;

/// Runs an instruction on v[2:3], v[4:5] and v[6:7], and returns v[10:11].
fn runner(instruction: &str) -> impl Fn(usize, &[u64]) -> Vec<u64> {
    let gpu = Gpu::new();
    let source = format!(
        "v_lshl_add_u32 v0, s8, 5, v0
         v_mul_u32_u24 v1, 24, v0
         v_lshlrev_b32 v0, 3, v0
         global_load_b128 v[2:5], v1, s[0:1]
         global_load_b64 v[6:7], v1, s[0:1] offset:16
         v_dual_mov_b32 v10, 0 :: v_dual_mov_b32 v11, 0
         {instruction}
         global_store_b64 v0, v[10:11], s[2:3]
         s_endpgm"
    );
    let registers = gpu.assemble(&source, 32);
    move |mode, operands| {
        let (mut registers, out) = (registers.clone(), gpu.buffer(&[0u64; ITEMS]));
        set_user_data(&mut registers, &[gpu.buffer(operands).address, out.address]);
        registers.pgm_rsrc1 |= (mode as u32 * 5) << 12;
        registers.dim[0] = ITEMS as u32 / 32;
        gpu.run(&registers).unwrap();
        out.read()
    }
}

/// `width` is the operands', `result_width` the result's.
fn check(
    instruction: &str,
    width: u32,
    result_width: u32,
    reference: impl Fn(usize, [u64; 3]) -> f64,
) {
    let (run, mut rng) = (runner(instruction), Rng::with_seed(3));
    for mode in 0..4 {
        let operands = random(3 * ITEMS, || random_float(&mut rng, width));
        for (&operands, result) in operands.as_chunks().0.iter().zip(run(mode, &operands)) {
            let (actual, expected) = (float_value(result, result_width), reference(mode, operands));
            let same =
                actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan();
            assert!(
                same,
                "{instruction} in mode {mode} on {operands:x?}: {actual:e}, not {expected:e}"
            );
        }
    }
}

/// `black_box` keeps the arithmetic between the two changes of mode.
fn on_host<T>(mode: usize, operands: T, operation: Operation<T>) -> f64 {
    fesetround(HOST_MODES[mode]);
    let result = black_box(black_box(operation)(black_box(operands)));
    fesetround(HOST_MODES[0]);
    result
}

#[test]
fn f32_rounds_as_the_host_does() {
    let operations: [(&str, Operation<[f32; 3]>); 7] = [
        ("v_add_f32 v10, v2, v4", |[a, b, _]| (a + b).into()),
        ("v_sub_f32 v10, v2, v2", |[a, _, _]| {
            (a - black_box(a)).into()
        }),
        ("v_mul_f32 v10, v2, v4", |[a, b, _]| (a * b).into()),
        ("v_fma_f32 v10, v2, v4, v6", |[a, b, c]| {
            a.mul_add(b, c).into()
        }),
        ("v_ldexp_f32 v10, v2, -16", |[a, _, _]| (a / 65536.0).into()),
        ("v_cvt_f32_i32 v10, v2", |[a, _, _]| {
            (a.to_bits() as i32 as f32).into()
        }),
        (
            "v_mul_f32 v9, v2, v4\nv_fma_f32 v10, v2, v4, -v9",
            |[a, b, _]| {
                let product = a * b;
                a.mul_add(b, -black_box(product)).into()
            },
        ),
    ];
    for (instruction, operation) in operations {
        check(instruction, 32, 32, |mode, bits| {
            on_host(
                mode,
                bits.map(|bits| f32::from_bits(bits as u32)),
                operation,
            )
        });
    }
}

#[test]
fn f64_rounds_as_the_host_does() {
    let operations: [(&str, u32, Operation<[f64; 3]>); 6] = [
        ("v_add_f64 v[10:11], v[2:3], v[4:5]", 64, |[a, b, _]| a + b),
        ("v_mul_f64 v[10:11], v[2:3], v[4:5]", 64, |[a, b, _]| a * b),
        (
            "v_fma_f64 v[10:11], v[2:3], v[4:5], v[6:7]",
            64,
            |[a, b, c]| a.mul_add(b, c),
        ),
        ("v_ldexp_f64 v[10:11], v[2:3], 40", 64, |[a, _, _]| {
            a * (1u64 << 40) as f64
        }),
        ("v_ldexp_f64 v[10:11], v[2:3], -16", 64, |[a, _, _]| {
            a / 65536.0
        }),
        ("v_cvt_f32_f64 v10, v[2:3]", 32, |[a, _, _]| {
            (a as f32).into()
        }),
    ];
    for (instruction, width, operation) in operations {
        check(instruction, 64, width, |mode, bits| {
            on_host(mode, bits.map(f64::from_bits), operation)
        });
    }
}

#[test]
fn f16_rounds_to_the_right_neighbour() {
    let mut halves: Vec<_> = (0..0x7c00).map(|bits| float_value(bits, 16)).collect();
    halves.push(65536.0);
    let round = |mode: usize, exact: f64| {
        let size = exact.abs();
        let below = halves
            .partition_point(|&half| half <= size)
            .clamp(1, 0x7c00)
            - 1;
        let middle = (halves[below] + halves[below + 1]) / 2.0;
        let up = match mode {
            0 => size > middle || size == middle && below % 2 == 1,
            _ => mode == 1 + usize::from(exact < 0.0) && size > halves[below],
        };
        if exact.is_finite() {
            float_value(below as u64 + u64::from(up), 16).copysign(exact)
        } else {
            exact
        }
    };
    let operations: [(&str, u32, Operation<[f64; 3]>); 4] = [
        ("v_cvt_f16_f32 v10, v2", 32, |[a, _, _]| a),
        ("v_add_f16 v10, v2, v4", 16, |[a, b, _]| a + b),
        ("v_mul_f16 v10, v2, v4", 16, |[a, b, _]| a * b),
        ("v_fma_f16 v10, v2, v4, v6", 16, |[a, b, c]| a.mul_add(b, c)),
    ];
    for (instruction, width, operation) in operations {
        check(instruction, width, 16, |mode, bits| {
            round(
                mode,
                on_host(mode, bits.map(|bits| float_value(bits, width)), operation),
            )
        });
    }
    check("v_cvt_pk_rtz_f16_f32 v10, v2, 0", 32, 16, |_, [a, ..]| {
        round(3, float_value(a, 32))
    });
}

#[test]
fn the_transcendental_unit_is_within_one_ulp() {
    use std::f64::consts::TAU;
    let operations: [(&str, Operation<f64>); 5] = [
        ("exp", f64::exp2),
        ("log", f64::log2),
        ("rsq", |x| 1.0 / x.sqrt()),
        ("sin", |x| (x % 1.0 * TAU).sin()),
        ("cos", |x| (x % 1.0 * TAU).cos()),
    ];
    let mut rng = Rng::with_seed(4);
    for (name, reference) in operations {
        let operands = random(3 * ITEMS, || {
            u64::from((rng.f32() * 2f32.powi(rng.i32(-8..7))).to_bits())
        });
        for (operands, result) in operands
            .chunks(3)
            .zip(runner(&format!("v_{name}_f32 v10, v2"))(0, &operands))
        {
            let (actual, exact) = (
                float_value(result, 32),
                reference(float_value(operands[0], 32)),
            );
            assert!(
                (actual - exact).abs() <= exact.abs() * 6e-8 + 1e-15,
                "{name} of {:#x}",
                operands[0]
            );
        }
    }
}

#[test]
fn the_callers_rounding_mode_changes_nothing_and_is_kept() {
    let (run, mut rng) = (runner("v_mul_f32 v10, v2, v4"), Rng::with_seed(5));
    let operands = random(3 * ITEMS, || random_float(&mut rng, 32));
    let expected = run(0, &operands);
    fesetround(HOST_MODES[1]);
    let (actual, mode_after) = (run(0, &operands), fegetround());
    let rounded_up = black_box(black_box(1f32) + black_box(1e-20));
    fesetround(HOST_MODES[0]);
    assert!(actual == expected && mode_after == HOST_MODES[1] && rounded_up > 1.0);
}
