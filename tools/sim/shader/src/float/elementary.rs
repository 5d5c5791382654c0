//! The transcendental unit. Series in f64 give about 40 good bits, so results are nearly always
//! correctly rounded. Hardware promises 1 ULP, and may differ from these in the last place.

use super::{Float, Mode, frexp, ldexp, power_of_two};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

#[inline(always)]
pub fn exp2(x: f64) -> f64 {
    let x = x.clamp(-200.0, 200.0);
    let whole = x.round_ties_even();
    let reduced = (x - whole) * LN_2;
    let mut sum = 1.0;
    for term in (1..11).rev() {
        sum = 1.0 + sum * (reduced * (1.0 / f64::from(term)));
    }
    sum * power_of_two(super::to_integer(whole, -200.0, 200.0) as i32)
}

#[inline(always)]
pub fn log2<F: Float>(value: F) -> f64 {
    let (significand, exponent) = frexp(value);
    let low = significand < FRAC_1_SQRT_2;
    let near_one = if low { significand * 2.0 } else { significand };
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let mut sum = 0.0;
    for term in (0..8).rev() {
        sum = sum * (ratio * ratio) + 1.0 / f64::from(2 * term + 1);
    }
    let finite = f64::from(exponent - i32::from(low)) + 2.0 * LOG2_E * ratio * sum;
    match value.wide() {
        0.0 => f64::NEG_INFINITY,
        f64::INFINITY => f64::INFINITY,
        x if x > 0.0 => finite,
        _ => f64::NAN,
    }
}

/// The sine of at most a quarter turn.
#[inline(always)]
fn sine_series(turns: f64) -> f64 {
    let angle = turns * TAU;
    let mut sum = 1.0;
    for term in (1..9).rev() {
        sum = 1.0 - sum * (angle * angle * (1.0 / f64::from(2 * term * (2 * term + 1))));
    }
    angle * sum
}

#[inline(always)]
pub fn sin_turns(turns: f64) -> f64 {
    let reduced = turns - turns.round_ties_even();
    let folded = if reduced.abs() > 0.25 {
        0.5f64.copysign(reduced) - reduced
    } else {
        reduced
    };
    if turns == 0.0 {
        turns
    } else {
        sine_series(folded)
    }
}

#[inline(always)]
pub fn cos_turns(turns: f64) -> f64 {
    sine_series(0.25 - (turns - turns.round_ties_even()).abs())
}

/// The first 1201 bits of 2/pi, as many as the hardware holds.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// V_TRIG_PREOP_F64: the 53 bits of 2/pi that matter to one step of reducing `value`.
pub fn two_over_pi_segment(value: f64, segment: u32) -> f64 {
    let skipped = (segment & 31) as i32 * 53 + (value.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(*TWO_OVER_PI.get(index as usize).unwrap_or(&0));
    let window = word(skipped / 64) << 64 | word(skipped / 64 + 1);
    let bits = (window << (skipped % 64) >> (128 - 53)) as u64;
    let boost = if value.exponent() >= 1968 { 128 } else { 0 };
    ldexp(Mode(0), bits as f64, boost - 53 - skipped)
}
