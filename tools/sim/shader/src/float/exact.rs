//! Fused multiply-add in integers, for the roundings that the host is not asked to do.

use super::{Float, Round};

/// `significand * 2^exponent`, with the significand's top bit at `TOP` unless it is zero.
#[derive(Clone, Copy)]
struct Term {
    exponent: i32,
    significand: u128,
    negative: bool,
}

/// Leaves room for a carry above, and 20 bits below a product of two f64 significands.
const TOP: i32 = 125;

impl Term {
    fn product(a: f64, b: f64) -> Self {
        let split = |x: f64| {
            let hidden = u64::from(x.exponent() != 0) << 52;
            (
                u128::from(x.to_bits() & ((1 << 52) - 1) | hidden),
                x.exponent().max(1) - 1075,
            )
        };
        let ((left, left_exponent), (right, right_exponent)) = (split(a), split(b));
        let significand = left * right;
        let shift = significand.leading_zeros() as i32 - (127 - TOP);
        let exponent = left_exponent + right_exponent - shift;
        Self {
            exponent: if significand == 0 {
                i32::MIN / 2
            } else {
                exponent
            },
            significand: significand << shift,
            negative: a.negative() != b.negative(),
        }
    }
}

/// Shifts right, and sets the lowest bit if any is lost.
fn shift_sticky(value: u128, count: i32) -> u128 {
    match count {
        ..=0 => value << -count,
        1..128 => value >> count | u128::from(value << (128 - count) != 0),
        _ => u128::from(value != 0),
    }
}

/// `(a * b + c) * 2^scale`, rounded once. The operands are finite.
pub fn fma<F: Float>(a: f64, b: f64, c: f64, scale: i32, round: Round) -> F {
    let (mut large, mut small) = (Term::product(a, b), Term::product(c, 1.0));
    if (large.exponent, large.significand) < (small.exponent, small.significand) {
        (large, small) = (small, large);
    }
    let aligned = shift_sticky(small.significand, large.exponent - small.exponent);
    let same_sign = large.negative == small.negative;
    let sum = if same_sign {
        large.significand + aligned
    } else {
        large.significand - aligned
    };
    if sum == 0 {
        return F::with_bits(0).with_sign(if same_sign {
            large.negative
        } else {
            round == Round::Down
        });
    }

    let exponent = large.exponent + scale;
    let leading = (exponent + sum.ilog2() as i32).max(1 - F::BIAS);
    // Two bits stay below the last place: the half and the sticky bit.
    let guarded = shift_sticky(sum, leading - F::MANTISSA as i32 - 2 - exponent) as u64;
    let away = round
        == if large.negative {
            Round::Down
        } else {
            Round::Up
        };
    let up = match round {
        Round::Nearest => guarded & 3 == 3 || guarded & 7 == 6,
        _ => away && guarded & 3 != 0,
    };
    let bits = if leading > F::BIAS {
        F::INFINITY - u64::from(round != Round::Nearest && !away)
    } else {
        (((leading + F::BIAS - 1) as u64) << F::MANTISSA) + (guarded >> 2) + u64::from(up)
    };
    F::with_bits(bits).with_sign(large.negative)
}
