//! Our own definitions of built-ins that the device libraries get wrong at the edges.

use std::collections::BTreeMap;

use super::demangle;

#[derive(Default)]
pub(super) struct Replacements {
    /// The declaration of each library function that the definitions call.
    callees: BTreeMap<String, String>,
}

impl Replacements {
    /// What takes the place of a built-in's declaration, if the libraries' version will not do.
    pub fn definition(&mut self, declaration: &str, symbol: &str) -> Option<String> {
        let (name, codes) = demangle(symbol)?;
        if name.starts_with("convert_half") && name.contains("_rt") {
            return self.signed_to_half(symbol, name, codes);
        }
        let first = Number::first_in(codes)?;
        match name.strip_prefix("vstorea_half3") {
            Some(rounding) => self.store_three_halves(
                declaration,
                symbol,
                &format!("vstore_half3{rounding}"),
                first,
            ),
            None if first.is_float => self.math(symbol, name, first),
            None => signed_arithmetic(symbol, name, first),
        }
    }

    /// What the module must declare for the definitions' sake.
    pub fn declarations(self, declared: &[&str]) -> impl Iterator<Item = String> {
        let missing = self
            .callees
            .into_iter()
            .filter(|(callee, _)| !declared.contains(&callee.as_str()));
        missing.map(|(_, declaration)| declaration + "\n")
    }

    /// The libraries clamp to 16 bits first, and round a `short` the wrong way. A float is exact
    /// throughout the range of a half.
    fn signed_to_half(&mut self, symbol: &str, name: &str, codes: &str) -> Option<String> {
        let signed = [('s', 16), ('i', 32), ('l', 64)];
        let (vector, bits) = (signed.into_iter())
            .find_map(|(code, bits)| Some((codes.strip_suffix(code)?, bits)))?;
        let callee = format!("_Z{}{name}{vector}f", name.len());
        let float = Number::first_in(&format!("{vector}f"))?;
        let [integer, half, float] =
            [(bits, false), (16, true), (32, true)].map(|(bits, is_float)| {
                Number {
                    bits,
                    is_float,
                    ..float
                }
                .name()
            });
        let text = define(
            &format!("{half} @{symbol}({integer} %value)"),
            &format!(
                "%exact = sitofp {integer} %value to {float}
  %rounded = call {half} @{callee}({float} %exact)
  ret {half} %rounded"
            ),
        );
        let declaration = format!("declare {half} @{callee}({float})");
        self.callees.insert(callee, declaration);
        Some(text)
    }

    /// The libraries store four halves, and so overwrite the one after the three.
    fn store_three_halves(
        &mut self,
        declaration: &str,
        symbol: &str,
        unaligned: &str,
        value: Number,
    ) -> Option<String> {
        let (value, (_, codes)) = (value.name(), demangle(symbol)?);
        let callee = format!("_Z{}{unaligned}{codes}", unaligned.len());
        let pointer = &declaration[declaration.find(", ptr")? + 2..];
        let pointer = match pointer.starts_with("ptr addrspace(") {
            true => &pointer[..=pointer.find(')')?],
            false => "ptr",
        };
        let text = define(
            &format!("void @{symbol}({value} %value, i64 %offset, {pointer} %base)"),
            &format!(
                "%at = getelementptr [4 x half], {pointer} %base, i64 %offset
  call void @{callee}({value} %value, i64 0, {pointer} %at)
  ret void"
            ),
        );
        let declaration = declaration.replacen(symbol, &callee, 1);
        self.callees.insert(callee, declaration);
        Some(text)
    }

    /// Calls the library's scalar function for each element, and mends what it gives.
    fn math(&mut self, symbol: &str, name: &str, number: Number) -> Option<String> {
        // `#` stands for the element's number.
        let (own, element) = (number.name(), number.element());
        let (computed, operands, mend): (_, &[_], _) = match (name, number.bits) {
            // In half precision, sin gives NaN and the other two miss their error bound.
            ("sin" | "atan2" | "atan2pi", 16) => (
                Number { bits: 32, ..number },
                if name == "sin" { &["a"] } else { &["a", "b"] },
                "%mended# = fptrunc float %raw# to half".into(),
            ),
            // Below -30, a product overflows on the way and the result is zero.
            ("tgamma", 32) => (
                Number { bits: 64, ..number },
                &["a"],
                "%mended# = fptrunc double %raw# to float".into(),
            ),
            // Their zeros have the wrong sign at every other root.
            ("cospi", _) => (
                number,
                &["a"],
                format!("%mended# = fadd {element} %raw#, 0.0"),
            ),
            ("sinpi", _) => (
                number,
                &["a"],
                format!(
                    "%zero# = fmul {element} %a#, 0.0
  %is_root# = fcmp oeq {element} %raw#, 0.0
  %mended# = select i1 %is_root#, {element} %zero#, {element} %raw#"
                ),
            ),
            _ => return None,
        };
        let (callee, inner) = (
            format!("__ocml_{name}_f{}", computed.bits),
            computed.element(),
        );
        let list = |each: &dyn Fn(&str) -> String| {
            Vec::from_iter(operands.iter().map(|operand| each(operand))).join(", ")
        };

        let widen = if computed.bits == number.bits {
            "bitcast"
        } else {
            "fpext"
        };
        let mut step = String::new();
        for operand in operands {
            step += &match number.lanes {
                Some(_) => {
                    format!("%given_{operand}# = extractelement {own} %{operand}, i32 #\n  ")
                }
                None => format!("%given_{operand}# = bitcast {own} %{operand} to {own}\n  "),
            };
            step += &format!("%{operand}# = {widen} {element} %given_{operand}# to {inner}\n  ");
        }
        let arguments = list(&|operand| format!("{inner} %{operand}#"));
        step += &format!("%raw# = call {inner} @{callee}({arguments})\n  {mend}\n  ");

        let (mut body, mut result) = (String::new(), String::from("poison"));
        for lane in 0..number.lanes.unwrap_or(1) {
            body += &step.replace('#', &lane.to_string());
            result = match number.lanes {
                Some(_) => {
                    body += &format!(
                        "%all{lane} = insertelement {own} {result}, {element} %mended{lane}, i32 {lane}\n  "
                    );
                    format!("%all{lane}")
                }
                None => "%mended0".into(),
            };
        }
        let declaration = format!("declare {inner} @{callee}({})", list(&|_| inner.clone()));
        self.callees.insert(callee, declaration);
        let parameters = list(&|operand| format!("{own} %{operand}"));
        Some(define(
            &format!("{own} @{symbol}({parameters})"),
            &format!("{body}ret {own} {result}"),
        ))
    }
}

/// The libraries let these overflow a signed integer on the way to a result that is defined, and
/// the optimiser takes them at their word.
fn signed_arithmetic(symbol: &str, name: &str, integer: Number) -> Option<String> {
    let [own, mask, wide] =
        [integer.bits, 1, 2 * integer.bits].map(|bits| Number { bits, ..integer }.name());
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

/// `int`, `long`, a floating-point type, or a vector of one.
#[derive(Clone, Copy)]
struct Number {
    lanes: Option<usize>,
    bits: u32,
    is_float: bool,
}

impl Number {
    fn first_in(codes: &str) -> Option<Self> {
        let (lanes, element) = match codes
            .strip_prefix("Dv")
            .and_then(|rest| rest.split_once('_'))
        {
            Some((lanes, element)) => (Some(lanes.parse().ok()?), element),
            None => (None, codes),
        };
        let kinds = [
            ("i", 32, false),
            ("l", 64, false),
            ("Dh", 16, true),
            ("f", 32, true),
            ("d", 64, true),
        ];
        let (_, bits, is_float) = kinds
            .into_iter()
            .find(|(code, ..)| element.starts_with(code))?;
        Some(Self {
            lanes,
            bits,
            is_float,
        })
    }

    fn element(self) -> String {
        match (self.is_float, self.bits) {
            (true, 16) => "half".into(),
            (true, 32) => "float".into(),
            (true, _) => "double".into(),
            (false, bits) => format!("i{bits}"),
        }
    }

    fn name(self) -> String {
        self.lanes.map_or(self.element(), |lanes| {
            format!("<{lanes} x {}>", self.element())
        })
    }

    fn constant(self, value: i128) -> String {
        let element = format!("{} {value}", self.element());
        self.lanes.map_or(value.to_string(), |lanes| {
            format!("<{}>", vec![element; lanes].join(", "))
        })
    }
}
