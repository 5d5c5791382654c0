//! The error bounds of the math functions whose code the driver edits.

use crate::support::*;

const SAMPLES: u32 = 4096;

/// Each with the specification's bound in ulps.
type Case = (&'static str, fn(f64) -> f64, f64);
const CASES: [Case; 15] = [
    ("exp(x)", f64::exp, 3.0),
    ("exp(x - 95)", |x| f64::from(x as f32 - 95.0).exp(), 3.0),
    ("exp2(x - 135)", |x| f64::from(x as f32 - 135.0).exp2(), 3.0),
    ("exp10(x)", |x| 10_f64.powf(x), 3.0),
    ("log(x)", f64::ln, 3.0),
    ("log2(x)", f64::log2, 3.0),
    ("log10(x)", f64::log10, 3.0),
    ("asin(x)", f64::asin, 4.0),
    ("acos(x)", f64::acos, 4.0),
    ("acosh(x)", f64::acosh, 4.0),
    ("tanh(x)", f64::tanh, 5.0),
    ("cbrt(x)", f64::cbrt, 2.0),
    ("hypot(x, x)", |x| x.hypot(x), 4.0),
    ("length((float2)(x, x))", |x| x.hypot(x), 3.75),
    ("sqrt(x)", f64::sqrt, 3.0),
];

fn is_within(found: f32, exact: f64, ulps: f64) -> bool {
    let rounded = exact as f32;
    let ulp = f64::from(rounded.abs().next_up() - rounded.abs());
    found == rounded
        || (found.is_nan() && exact.is_nan())
        || (f64::from(found) - exact).abs() <= ulps * ulp
}

#[test]
fn functions_keep_their_bounds_from_the_denormals_to_infinity() {
    assert_bounds(&CASES, "");
}

#[test]
fn square_roots_are_exact_on_request() {
    let cases: [Case; 2] =
        [("sqrt(x)", f64::sqrt, 0.0), ("sqrt((float2)(x, -x)).x", f64::sqrt, 0.0)];
    assert_bounds(&cases, "-cl-fp32-correctly-rounded-divide-sqrt");
}

/// The specification gives them no bound, but DPC++ takes them for C++'s functions by default.
#[test]
fn native_functions_are_near_for_ordinary_arguments() {
    fn y(x: f64) -> f64 {
        if x.abs() < 1.0 { f64::from(0.25 + x.abs() as f32 / 2.0) } else { 1.25 }
    }
    let cases: [Case; 14] = [
        ("native_sin(Y)", |x| y(x).sin(), 16.0),
        ("native_cos(Y)", |x| y(x).cos(), 16.0),
        ("native_tan((float3)Y).z", |x| y(x).tan(), 32.0),
        ("native_exp(Y)", |x| y(x).exp(), 16.0),
        ("native_exp2(Y)", |x| y(x).exp2(), 16.0),
        ("native_exp10(Y)", |x| 10_f64.powf(y(x)), 16.0),
        ("native_log(Y)", |x| y(x).ln(), 16.0),
        ("native_log2(Y)", |x| y(x).log2(), 16.0),
        ("native_log10(Y)", |x| y(x).log10(), 16.0),
        ("native_powr(Y, Y)", |x| y(x).powf(y(x)), 16.0),
        ("native_divide(3, Y)", |x| 3.0 / y(x), 16.0),
        ("native_recip(Y)", |x| y(x).recip(), 16.0),
        ("native_sqrt(Y)", |x| y(x).sqrt(), 16.0),
        ("native_rsqrt(Y)", |x| y(x).sqrt().recip(), 16.0),
    ];
    assert_bounds(&cases, "-DY=(fabs(x)<1?0.25f+fabs(x)/2:1.25f)");
}

fn assert_bounds(cases: &[Case], options: &str) {
    with_gpu(|gpu| {
        let spread = (0..SAMPLES - 4).map(|index| f32::from_bits(index.wrapping_mul(0x9e37_79b9)));
        let inputs = Vec::from_iter(spread.chain([1e-45, 1.0, f32::INFINITY, f32::MAX]));
        let results = String::from_iter(cases.iter().map(|(call, ..)| format!("*out++ = {call};")));
        let program = gpu.program(format!(
            "kernel void k(global float *in, global float *out) {{
                 float x = in[get_global_id(0)];
                 out += get_global_id(0) * {};
                 {results}
             }}",
            cases.len()
        ));
        let kernel = program.built(options).kernel(c"k").unwrap();
        let output = gpu.svm(&vec![0_f32; inputs.len() * cases.len()]);
        let input = gpu.svm(&inputs);
        gpu.queue.run(kernel.set(&[&input, &output]), inputs.len());
        for (&x, results) in inputs.iter().zip(output.chunks(cases.len())) {
            for (&found, &(call, exact, ulps)) in results.iter().zip(cases) {
                let exact = exact(x.into());
                assert!(is_within(found, exact, ulps), "{call} at {x:e}: {found:e}, not {exact:e}");
            }
        }
    });
}
