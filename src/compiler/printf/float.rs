//! The digits of floating-point conversions, as C99 defines them and in no locale.

const FRACTION_BITS: usize = 52;
const FRACTION_DIGITS: usize = FRACTION_BITS / 4;

/// The value of a half, a float or a double.
pub(super) fn decode(bits: u64, bytes: u8) -> f64 {
    match bytes {
        2 => {
            let fraction = (bits & 0x3ff) as f64;
            let magnitude = match (bits >> 10 & 0x1f) as i32 {
                0 => fraction * 2f64.powi(-24),
                31 if fraction == 0.0 => f64::INFINITY,
                31 => f64::NAN,
                exponent => (1024.0 + fraction) * 2f64.powi(exponent - 25),
            };
            if bits & 0x8000 == 0 {
                magnitude
            } else {
                -magnitude
            }
        }
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// `magnitude` in the style `f`, `e`, `g` or `a`, with no sign and no `0x`.
pub(super) fn digits(
    magnitude: f64,
    style: u8,
    precision: Option<usize>,
    alternate: bool,
) -> String {
    if !magnitude.is_finite() {
        return if magnitude.is_nan() { "nan" } else { "inf" }.into();
    }
    let places = precision.unwrap_or(6);
    let (mut mantissa, exponent) = match style {
        b'f' => (format!("{magnitude:.places$}"), None),
        b'e' => scientific(magnitude, places),
        b'g' => general(magnitude, places.max(1)),
        _ => hexadecimal(magnitude, precision),
    };
    if !mantissa.contains('.') {
        mantissa.push('.');
    }
    let shortest = (style == b'g' && !alternate) || (style == b'a' && precision.is_none());
    let mut mantissa = mantissa.as_str();
    if shortest {
        mantissa = mantissa.trim_end_matches('0');
    }
    if !alternate {
        mantissa = mantissa.trim_end_matches('.');
    }
    match exponent {
        Some(exponent) if style == b'a' => format!("{mantissa}p{exponent:+}"),
        Some(exponent) => format!("{mantissa}e{exponent:+03}"),
        None => mantissa.into(),
    }
}

fn scientific(magnitude: f64, places: usize) -> (String, Option<i32>) {
    let text = format!("{magnitude:.places$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, ""));
    (mantissa.into(), exponent.parse().ok())
}

fn general(magnitude: f64, significant: usize) -> (String, Option<i32>) {
    match scientific(magnitude, significant - 1) {
        (_, Some(exponent)) if (-4..significant as i32).contains(&exponent) => {
            let places = (significant as i32 - 1 - exponent) as usize;
            (format!("{magnitude:.places$}"), None)
        }
        other => other,
    }
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> (String, Option<i32>) {
    let bits = magnitude.to_bits();
    let fraction = bits & ((1 << FRACTION_BITS) - 1);
    let (mut significand, exponent) = match (bits >> FRACTION_BITS) as i32 {
        0 => (fraction, if bits == 0 { 0 } else { -1022 }),
        biased => (fraction | 1 << FRACTION_BITS, biased - 1023),
    };
    let places = precision.unwrap_or(FRACTION_DIGITS);
    if places < FRACTION_DIGITS {
        // To nearest, ties to even.
        let dropped = 4 * (FRACTION_DIGITS - places);
        significand += (1 << (dropped - 1)) - 1 + (significand >> dropped & 1);
    }
    let digits = format!("{significand:014x}");
    let (whole, fraction) = digits.split_at(1);
    (
        format!("{whole}.{fraction:0<places$.places$}"),
        Some(exponent),
    )
}
