//! OpenCL's built-in functions, as clang and the ROCm libraries compile them, against the host.

use crate::gpu::{Gpu, float_value, other_isas, random, random_float, wave_sizes};
use crate::program::Program;
use crate::tools::exhaustive;
use fastrand::Rng;
use rescl_sim_shader::Isa;
use std::collections::BTreeMap;

const ITEMS: usize = 4096;

/// An expression in `x`, `y` and `z`, whose value's bits are the result.
struct Case {
    input: &'static str,
    output: &'static str,
    expression: String,
    accepts: Box<dyn Fn([u64; 3], u64) -> bool>,
}

fn width(ty: &str) -> u32 {
    match ty.trim_start_matches('u') {
        "char" => 8,
        "short" | "half" => 16,
        "int" | "float" => 32,
        _ => 64,
    }
}

const FLOATS: [&str; 3] = ["half", "float", "double"];
const INTEGERS: [&str; 8] = [
    "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong",
];

fn operand(rng: &mut Rng, ty: &str) -> u64 {
    match rng.u8(..4) {
        _ if FLOATS.contains(&ty) => random_float(rng, width(ty)),
        0 => (rng.i64(..) >> rng.u32(..64)) as u64,
        1 => (1u64 << rng.u32(..width(ty))).wrapping_sub(rng.u64(..3)),
        _ => rng.u64(..),
    }
}

/// On gfx1100, tries every case with every build. Each other instruction set gets a different
/// share of the cases, unless the run is exhaustive.
fn check(cases: &[Case], builds: &[(usize, &str)]) {
    check_on(Isa::Gfx1100, &Vec::from_iter(cases), builds);
    let share = if exhaustive() { 1 } else { 7 };
    for (turn, isa) in other_isas().enumerate() {
        for (index, &(lanes, options)) in builds.iter().enumerate() {
            let cases = cases.iter().skip((turn + 2 * index) % share).step_by(share);
            check_on(
                isa,
                &Vec::from_iter(cases),
                &[(lanes.max(wave_sizes(isa)[0]), options)],
            );
        }
    }
}

/// Runs each case at every host level, which must also agree with each other to the bit.
fn check_on(isa: Isa, cases: &[&Case], builds: &[(usize, &str)]) {
    let mut source = String::from("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n");
    let bits = |ty| INTEGERS[2 * (width(ty) / 8).ilog2() as usize + 1];
    for (
        index,
        Case {
            input,
            output,
            expression,
            ..
        },
    ) in cases.iter().enumerate()
    {
        let read = |at| format!("as_{input}(({})in[3 * i + {at}])", bits(input));
        source += &format!(
            "kernel void k{index}(global ulong *in, global ulong *out) {{ typedef {input} T; \
             uint i = INDEX(0); T x = {}, y = {}, z = {}; \
             out[i] = as_{}(({output})({expression})); }}\n",
            read(0),
            read(1),
            read(2),
            bits(output)
        );
    }
    let mut wrong = BTreeMap::new();
    for &(lanes, options) in builds {
        // With one item in a group its operands are uniform, and the scalar unit does the work.
        let (options, group) = match options.strip_suffix(" uniform") {
            Some(options) => (format!("{options} -DINDEX=get_group_id"), 1),
            None => (format!("{options} -DINDEX=get_global_id"), 64),
        };
        let program = Program::build(&source, isa, lanes, &options);
        for (index, case) in cases.iter().enumerate() {
            let mut rng = Rng::with_seed(index as u64);
            let operands = random(3 * ITEMS, || operand(&mut rng, case.input));
            let run = |gpu: Gpu| {
                let out = gpu.buffer(&[0u64; ITEMS]);
                program.run(
                    &gpu,
                    &format!("k{index}"),
                    ITEMS,
                    group,
                    &[&gpu.buffer(&operands), &out],
                );
                out.read::<u64>()
            };
            let results: Vec<_> = Gpu::each_host_level(isa).map(run).collect();
            let name = format!("{} of {}, {}", case.expression, case.input, program.label);
            assert!(
                results.iter().all(|result| *result == results[0]),
                "host levels differ: {name}"
            );
            let mut items = operands.as_chunks().0.iter().zip(&results[0]);
            if let Some(item) =
                items.find(|&(&operands, &result)| !(case.accepts)(operands, result))
            {
                wrong.insert(name, format!("{item:x?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The error in units of the last place of a float `width` bits wide.
fn ulps(actual: f64, exact: f64, width: u32) -> f64 {
    let (mantissa, bias) = match width {
        16 => (10, 15),
        32 => (23, 127),
        _ => (52, 1023),
    };
    if actual == exact || actual.is_nan() && exact.is_nan() {
        return 0.0;
    }
    // An infinity counts as the first power of two that does not fit.
    let limit = 2f64.powi(bias + 1).min(f64::MAX);
    let (actual, exact) = (actual.clamp(-limit, limit), exact.clamp(-limit, limit));
    let exponent = ((exact.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(1 - bias, bias);
    (actual - exact).abs() / 2f64.powi(exponent) * 2f64.powi(mantissa)
}

type Reference = fn(f64, f64, f64) -> f64;

/// The bounds are OpenCL C's. The host's own error, in double, is allowed on top.
const MATH: &[(&str, f64, Reference)] = &[
    ("x + y", 0.5, |x, y, _| x + y),
    ("x - y", 0.5, |x, y, _| x - y),
    ("x * y", 0.5, |x, y, _| x * y),
    ("x / y", 0.5, |x, y, _| x / y),
    ("fma(x, y, z)", 0.5, f64::mul_add),
    ("sqrt(x)", 0.5, |x, _, _| x.sqrt()),
    ("floor(x)", 0.0, |x, _, _| x.floor()),
    ("ceil(x)", 0.0, |x, _, _| x.ceil()),
    ("rint(x)", 0.0, |x, _, _| x.round_ties_even()),
    ("round(x)", 0.0, |x, _, _| x.round()),
    ("fmod(x, y)", 0.0, |x, y, _| x % y),
    ("fmax(fmin(x, y), -z)", 0.0, |x, y, z| x.min(y).max(-z)),
    ("ldexp(x, -9)", 0.5, |x, _, _| x / 512.0),
    ("x < y ? -z : fabs(x)", 0.0, |x, y, z| {
        if x < y { -z } else { x.abs() }
    }),
    ("rsqrt(x)", 2.0, |x, _, _| 1.0 / x.sqrt()),
    ("cbrt(x)", 2.0, |x, _, _| x.cbrt()),
    ("exp(x)", 3.0, |x, _, _| x.exp()),
    ("exp2(x)", 3.0, |x, _, _| x.exp2()),
    ("expm1(x)", 3.0, |x, _, _| x.exp_m1()),
    ("log(x)", 3.0, |x, _, _| x.ln()),
    ("log2(x)", 3.0, |x, _, _| x.log2()),
    ("log1p(x)", 2.0, |x, _, _| x.ln_1p()),
    ("sin(x)", 4.0, |x, _, _| x.sin()),
    ("cos(x)", 4.0, |x, _, _| x.cos()),
    ("tan(x)", 5.0, |x, _, _| x.tan()),
    ("asin(x)", 4.0, |x, _, _| x.asin()),
    ("atan2(x, y)", 6.0, |x, y, _| x.atan2(y)),
    ("tanh(x)", 5.0, |x, _, _| x.tanh()),
    ("hypot(x, y)", 4.0, |x, y, _| x.hypot(y)),
    ("pow(x, y)", 16.0, |x, y, _| x.powf(y)),
];

fn math_cases(ty: &'static str, flushes: bool) -> impl Iterator<Item = Case> {
    MATH.iter()
        .map(move |&(expression, bound, reference)| Case {
            input: ty,
            output: ty,
            expression: expression.into(),
            accepts: Box::new(move |operands, result| {
                let [x, y, z] = operands.map(|bits| float_value(bits, width(ty)));
                // OpenCL treats signalling NaNs as quiet ones, and the host's library does not.
                let [x, y, z] =
                    [x, y, z].map(|value| if value.is_nan() { f64::NAN } else { value });
                let exact = reference(x, y, z);
                let denormal =
                    |value: &f64| *value != 0.0 && value.abs() < f32::MIN_POSITIVE.into();
                flushes && [x, y, z, exact].iter().any(denormal)
                    || ulps(float_value(result, width(ty)), exact, width(ty)) <= bound
            }),
        })
}

#[test]
fn math_functions_meet_their_error_bounds() {
    let mut cases: Vec<_> = FLOATS.iter().flat_map(|ty| math_cases(ty, false)).collect();
    // In device libraries 5.2.3 this one has a test inverted, and gives NaN for every finite half.
    cases.retain(|case| (case.input, &*case.expression) != ("half", "sin(x)"));
    let exact = "-cl-fp32-correctly-rounded-divide-sqrt";
    check(
        &cases,
        &[(32, &format!("-O3 {exact}")), (64, &format!("-O1 {exact}"))],
    );
}

/// gfx1151 and gfx1201 have scalar instructions for these.
#[test]
fn uniform_math_meets_its_error_bounds() {
    let simple = |ty| math_cases(ty, false).take(20);
    let cases: Vec<_> = ["half", "float"].into_iter().flat_map(simple).collect();
    for isa in [Isa::Gfx1151, Isa::Gfx1201] {
        check_on(
            isa,
            &Vec::from_iter(&cases),
            &[(32, "-O2 -cl-fp32-correctly-rounded-divide-sqrt uniform")],
        );
    }
}

#[test]
fn math_functions_work_with_denormals_flushed() {
    let cases: Vec<_> = math_cases("float", true).collect();
    check(
        &cases,
        &[(
            32,
            "-O2 -cl-denorms-are-zero -cl-fp32-correctly-rounded-divide-sqrt",
        )],
    );
}

fn integer_value(bits: u64, ty: &str) -> i128 {
    let shifted = u128::from(bits) << (128 - width(ty));
    if ty.starts_with('u') {
        (shifted >> (128 - width(ty))) as i128
    } else {
        shifted as i128 >> (128 - width(ty))
    }
}

fn saturate(value: i128, ty: &str) -> i128 {
    let span = 1 << (width(ty) - u32::from(!ty.starts_with('u')));
    value.clamp(if ty.starts_with('u') { 0 } else { -span }, span - 1)
}

#[test]
fn integer_functions_are_exact_at_every_width() {
    type Reference = fn(i128, i128, i128, &str) -> i128;
    fn unsigned(value: i128, ty: &str) -> u128 {
        value as u128 & ((1 << width(ty)) - 1)
    }
    let functions: &[(&str, Reference)] = &[
        ("(x < y) + 2 * (x >= z) + 4 * (y == z)", |x, y, z, _| {
            i128::from(x < y) + 2 * i128::from(x >= z) + 4 * i128::from(y == z)
        }),
        ("x * y - z", |x, y, z, _| x.wrapping_mul(y).wrapping_sub(z)),
        ("x / (T)(y | 1) + x % (T)(z | 1)", |x, y, z, _| {
            x / (y | 1) + x % (z | 1)
        }),
        ("(x >> (y & 7)) ^ (z << (x & 7))", |x, y, z, _| {
            x >> (y & 7) ^ z << (x & 7)
        }),
        ("add_sat(x, y)", |x, y, _, ty| saturate(x + y, ty)),
        ("sub_sat(x, y)", |x, y, _, ty| saturate(x - y, ty)),
        ("mad_sat(x, y, z)", |x, y, z, ty| {
            saturate(x.saturating_mul(y).saturating_add(z), ty)
        }),
        ("mul_hi(x, y)", |x, y, _, ty| x.wrapping_mul(y) >> width(ty)),
        ("rhadd(x, y) + abs(z)", |x, y, z, _| {
            ((x + y + 1) >> 1) + z.abs()
        }),
        ("min(max(x, y), z) - max(max(x, y), z)", |x, y, z, _| {
            x.max(y).min(z) - x.max(y).max(z)
        }),
        ("bitselect(x, y, z)", |x, y, z, _| x & !z | y & z),
        ("rotate(x, y)", |x, y, _, ty| {
            let shifted = unsigned(x, ty) << (y as u32 % width(ty));
            (shifted | shifted >> width(ty)) as i128
        }),
        ("clz(x) + 2 * popcount(y) + 3 * ctz(z)", |x, y, z, ty| {
            let leading = unsigned(x, ty).leading_zeros() + width(ty) - 128;
            (leading + 2 * unsigned(y, ty).count_ones() + 3 * z.trailing_zeros().min(width(ty)))
                .into()
        }),
    ];
    let mut cases = Vec::new();
    for ty in INTEGERS {
        cases.extend(functions.iter().map(|&(expression, reference)| Case {
            input: ty,
            output: ty,
            expression: expression.into(),
            accepts: Box::new(move |operands, result| {
                let [x, y, z] = operands.map(|bits| integer_value(bits, ty));
                unsigned(reference(x, y, z, ty), ty) == result.into()
            }),
        }));
    }
    check(&cases, &[(32, "-O3"), (64, "-O2"), (32, "-O2 uniform")]);
}

/// These compile to SDWA, packed instructions and half-register writes, which differ the most
/// between generations. Each reference gives one component from those of `a` and `b`.
#[test]
fn vector_components_stay_apart() {
    type Reference = fn(i128, i128) -> i128;
    let functions: [(&str, Reference); 4] = [
        ("a * b + a", |a, b| a * b + a),
        ("max(a, b) - (a >> 3)", |a, b| a.max(b) - (a >> 3)),
        (
            "a < b ? a ^ b : a - b",
            |a, b| if a < b { a ^ b } else { a - b },
        ),
        (
            "TO_INT(fma(TO_FLOAT(a >> SHIFT), -TO_FLOAT(b >> SHIFT), TO_FLOAT(b >> SHIFT)))",
            |a, b| b - a * b,
        ),
    ];
    let mut cases = Vec::new();
    for (ty, float) in [
        ("char", "half"),
        ("uchar", "float"),
        ("short", "half"),
        ("int", "float"),
    ] {
        let (bits, count) = (width(ty), 64 / width(ty));
        for (expression, reference) in functions {
            // Operands of four bits keep float results exact.
            let shift = if expression.contains("SHIFT") {
                bits - 4
            } else {
                0
            };
            let expression = expression
                .replace("TO_INT", &format!("convert_{ty}{count}_sat"))
                .replace("TO_FLOAT", &format!("convert_{float}{count}"))
                .replace("SHIFT", &shift.to_string());
            let reversed = &"76543210"[8 - count as usize..];
            cases.push(Case {
                input: "ulong",
                output: "ulong",
                expression: format!(
                    "({{ {ty}{count} a = as_{ty}{count}(x), b = as_{ty}{count}(y).s{reversed}; as_ulong({expression}); }})"
                ),
                accepts: Box::new(move |[x, y, _], result| {
                    let part = |word: u64, index: u32| integer_value(word >> (bits * index), ty);
                    (0..count).all(|index| {
                        let exact = reference(part(x, index) >> shift, part(y, count - 1 - index) >> shift);
                        let expected = if shift == 0 { exact } else { saturate(exact, ty) };
                        part(result, index) == integer_value(expected as u64, ty)
                    })
                }),
            });
        }
    }
    for isa in Isa::ALL {
        check_on(isa, &Vec::from_iter(&cases), &[(wave_sizes(isa)[0], "-O3")]);
    }
}

#[test]
fn conversions_round_and_saturate() {
    type Rounding = fn(f64) -> f64;
    let modes: [(&str, Rounding); 4] = [
        ("rte", f64::round_ties_even),
        ("rtp", f64::ceil),
        ("rtn", f64::floor),
        ("rtz", f64::trunc),
    ];
    let mut cases = Vec::new();
    for (mode, round) in modes {
        for (float, integer) in [
            ("float", "uchar"),
            ("float", "int"),
            ("float", "ulong"),
            ("double", "uint"),
            ("double", "long"),
            ("half", "short"),
        ] {
            cases.push(Case {
                input: float,
                output: integer,
                expression: format!("convert_{integer}_sat_{mode}(x)"),
                accepts: Box::new(move |[x, ..], result| {
                    let x = float_value(x, width(float));
                    x.is_nan()
                        || integer_value(result, integer) == saturate(round(x) as i128, integer)
                }),
            });
        }
        for (integer, float, digits) in [
            ("int", "float", 24),
            ("ulong", "float", 24),
            ("long", "double", 53),
        ] {
            cases.push(Case {
                input: integer,
                output: float,
                expression: format!("convert_{float}_{mode}(x)"),
                accepts: Box::new(move |[x, ..], result| {
                    // Rounds in units of the last place; the quotient's parity settles ties.
                    let x = integer_value(x, integer);
                    let unit = 1 << (128 - x.abs().leading_zeros()).saturating_sub(digits);
                    let whole = x / (2 * unit) * 2;
                    let rest = round((x - whole * unit) as f64 / unit as f64) as i128;
                    float_value(result, width(float)) as i128 == (whole + rest) * unit
                }),
            });
        }
    }
    check(&cases, &[(32, "-O2")]);
}
