//! Our own definitions of built-ins that the device libraries get wrong at the edges.

use super::demangle;

/// What takes the place of a built-in's declaration, if the libraries' version will not do.
pub(super) fn definition(declaration: &str, symbol: &str, declared: &[&str]) -> Option<String> {
    let (name, codes) = demangle(symbol)?;
    let Some(rounding) = name.strip_prefix("vstorea_half3") else {
        return signed_arithmetic(symbol, name, Integer::first_in(codes)?);
    };

    // The libraries store four halves, and so overwrite the one after the three.
    let unaligned = format!("vstore_half3{rounding}");
    let unaligned = format!("_Z{}{unaligned}{codes}", unaligned.len());
    let value = if codes.starts_with("Dv3_d") {
        "<3 x double>"
    } else {
        "<3 x float>"
    };
    let pointer = &declaration[declaration.find(", ptr")? + 2..];
    let pointer = match pointer.starts_with("ptr addrspace(") {
        true => &pointer[..=pointer.find(')')?],
        false => "ptr",
    };
    let mut text = define(
        &format!("void @{symbol}({value} %value, i64 %offset, {pointer} %base)"),
        &format!(
            "%at = getelementptr [4 x half], {pointer} %base, i64 %offset
  call void @{unaligned}({value} %value, i64 0, {pointer} %at)
  ret void"
        ),
    );
    if !declared.contains(&unaligned.as_str()) {
        text += &declaration.replacen(symbol, &unaligned, 1);
    }
    Some(text)
}

/// The libraries let these overflow a signed integer on the way to a result that is defined, and
/// the optimiser takes them at their word.
fn signed_arithmetic(symbol: &str, name: &str, integer: Integer) -> Option<String> {
    let (own, mask) = (integer.of_width(integer.bits), integer.of_width(1));
    let wide = integer.of_width(2 * integer.bits);
    let distance = |from: &str| {
        format!(
            "%up = sub {own} %a, {from}
  %down = sub {own} {from}, %a
  %above = icmp sgt {own} %a, {from}
  %result = select {mask} %above, {own} %up, {own} %down"
        )
    };
    let (parameters, body) = match name {
        "abs" => (format!("{own} %a"), distance("zeroinitializer")),
        "abs_diff" => (format!("{own} %a, {own} %b"), distance("%b")),
        "mad_sat" => {
            let most = (1_i128 << (integer.bits - 1)) - 1;
            let (least, most) = (integer.constant(!most), integer.constant(most));
            let body = format!(
                "%wide_a = sext {own} %a to {wide}
  %wide_b = sext {own} %b to {wide}
  %wide_c = sext {own} %c to {wide}
  %product = mul {wide} %wide_a, %wide_b
  %exact = add {wide} %product, %wide_c
  %cut = trunc {wide} %exact to {own}
  %restored = sext {own} %cut to {wide}
  %fits = icmp eq {wide} %restored, %exact
  %negative = icmp slt {wide} %exact, zeroinitializer
  %limit = select {mask} %negative, {own} {least}, {own} {most}
  %result = select {mask} %fits, {own} %cut, {own} %limit"
            );
            (format!("{own} %a, {own} %b, {own} %c"), body)
        }
        _ => return None,
    };
    Some(define(
        &format!("{own} @{symbol}({parameters})"),
        &format!("{body}\n  ret {own} %result"),
    ))
}

fn define(signature: &str, body: &str) -> String {
    format!("define linkonce_odr hidden {signature} alwaysinline nounwind {{\n  {body}\n}}\n")
}

/// `int`, `long`, or a vector of either.
#[derive(Clone, Copy)]
struct Integer {
    lanes: Option<usize>,
    bits: u32,
}

impl Integer {
    fn first_in(codes: &str) -> Option<Self> {
        let (lanes, element) = match codes
            .strip_prefix("Dv")
            .and_then(|rest| rest.split_once('_'))
        {
            Some((lanes, element)) => (Some(lanes.parse().ok()?), element),
            None => (None, codes),
        };
        let bits = match element.chars().next()? {
            'i' => 32,
            'l' => 64,
            _ => return None,
        };
        Some(Self { lanes, bits })
    }

    /// The type of this shape whose elements have `bits`.
    fn of_width(self, bits: u32) -> String {
        self.lanes
            .map_or(format!("i{bits}"), |lanes| format!("<{lanes} x i{bits}>"))
    }

    fn constant(self, value: i128) -> String {
        let element = format!("i{} {value}", self.bits);
        self.lanes.map_or(value.to_string(), |lanes| {
            format!("<{}>", vec![element; lanes].join(", "))
        })
    }
}
