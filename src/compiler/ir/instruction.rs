//! One line of a function's body, taken apart as far as the edits need.

/// The words that may stand between an opcode and its first type.
const FLAGS: [&str; 15] = [
    "nuw ",
    "nsw ",
    "exact ",
    "disjoint ",
    "nneg ",
    "samesign ",
    "volatile ",
    "fast ",
    "nnan ",
    "ninf ",
    "nsz ",
    "arcp ",
    "contract ",
    "afn ",
    "reassoc ",
];

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub line: &'a str,
    /// With its `%`.
    pub result: Option<&'a str>,
    pub opcode: &'a str,
    /// What follows the opcode and its flags.
    pub rest: &'a str,
}

impl<'a> Instruction<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let text = line.strip_prefix("  ")?;
        let (result, text) = match text.starts_with('%') {
            true => text.split_once(" = ").map(|(r, text)| (Some(r), text))?,
            false => (None, text),
        };
        let text = text.strip_prefix("tail ").unwrap_or(text);
        let (opcode, mut rest) = text.split_once(' ').unwrap_or((text, ""));
        while let Some(shorter) = FLAGS.iter().find_map(|flag| rest.strip_prefix(flag)) {
            rest = shorter;
        }
        Some(Self {
            line,
            result,
            opcode,
            rest,
        })
    }

    pub fn has_flag(&self, flags: &[&str]) -> bool {
        let head = &self.line[..self.line.len() - self.rest.len()];
        head.split(' ').any(|word| flags.contains(&word))
    }

    /// The function that a direct call names.
    pub fn callee(&self) -> Option<&'a str> {
        let is_call = self.opcode == "call" && !self.rest.contains(" asm ");
        symbols_in(self.rest).next().filter(|_| is_call)
    }

    /// The arguments of a call, or the operands of any other instruction.
    pub fn operands(&self) -> Vec<&'a str> {
        let call = self.callee().and_then(|_| self.rest.split_once('@'));
        let arguments = call.and_then(|(_, call)| call.split_once('('));
        split_list(arguments.map_or(self.rest, |(_, arguments)| arguments))
    }

    /// The type and the two operands of an instruction such as `add`.
    pub fn binary(&self) -> Option<(&'a str, [&'a str; 2])> {
        let operands = self.operands();
        let (kind, left) = split_type(operands.first()?)?;
        Some((kind, [left, operands.get(1)?]))
    }

    /// The predicate, the type and the two operands of `icmp` or `fcmp`.
    pub fn comparison(&self) -> Option<(&'a str, &'a str, [&'a str; 2])> {
        let compares = self.opcode == "icmp" || self.opcode == "fcmp";
        let (predicate, rest) = self.rest.split_once(' ').filter(|_| compares)?;
        let (kind, sides) = Self { rest, ..*self }.binary()?;
        Some((predicate, kind, sides))
    }

    /// The old type, the value and the new type of an instruction such as `sext`.
    pub fn conversion(&self) -> Option<(&'a str, &'a str, &'a str)> {
        let (from, rest) = split_type(self.operands().first()?)?;
        let (value, to) = rest.rsplit_once(" to ")?;
        Some((from, value, to))
    }

    /// The names of the local values that it uses.
    pub fn values(&self) -> Vec<&'a str> {
        let words = self.rest.split([' ', ',', '(', ')']);
        words.filter(|word| word.starts_with('%')).collect()
    }

    /// How the line starts: its indentation and its result, if it has one.
    pub fn assignment(&self) -> String {
        (self.result).map_or("  ".into(), |result| format!("  {result} = "))
    }

    /// The source position to give to an instruction that takes this one's place.
    pub fn position(&self) -> String {
        let node = self.line.rsplit_once(", !dbg ").map(|(_, node)| node);
        let node = node.and_then(|node| node.split(',').next());
        node.map_or(String::new(), |node| format!(", !dbg {node}"))
    }
}

/// Splits `i32 %a`, `<2 x half> %a` or `ptr addrspace(1) %a` after the type.
pub fn split_type(operand: &str) -> Option<(&str, &str)> {
    let end = match operand {
        _ if operand.starts_with('<') => operand.find('>')? + 1,
        _ if operand.starts_with("ptr addrspace(") => operand.find(')')? + 1,
        _ => operand.find(' ')?,
    };
    Some((&operand[..end], operand[end..].trim_start()))
}

/// The type and the value of a call's argument, without the attributes between them.
pub fn split_argument(argument: &str) -> Option<(&str, &str)> {
    let (kind, mut rest) = split_type(argument)?;
    loop {
        rest = match rest.split_once(") ") {
            _ if rest.starts_with("noundef ") => &rest["noundef ".len()..],
            Some((_, shorter)) if rest.starts_with("range(") => shorter,
            _ => return Some((kind, rest)),
        };
    }
}

/// The lanes and the element type of a vector type.
pub fn vector(kind: &str) -> Option<(u32, &str)> {
    let (lanes, element) = (kind.strip_prefix('<')?.strip_suffix('>')?).split_once(" x ")?;
    Some((lanes.parse().ok()?, element))
}

/// The size of an integer or floating-point type, or of each element of a vector.
pub fn element_bits(kind: &str) -> Option<u32> {
    match vector(kind).map_or(kind, |(_, element)| element) {
        "half" | "bfloat" => Some(16),
        "float" => Some(32),
        "double" => Some(64),
        integer => integer.strip_prefix('i')?.parse().ok(),
    }
}

pub fn total_bits(kind: &str) -> Option<u32> {
    Some(element_bits(kind)? * vector(kind).map_or(1, |(lanes, _)| lanes))
}

/// The names that follow each `@` in a line.
pub fn symbols_in(line: &str) -> impl Iterator<Item = &str> {
    line.split('@')
        .skip(1)
        .filter_map(|rest| match rest.strip_prefix('"') {
            Some(quoted) => Some(&rest[..quoted.find('"')? + 2]),
            None => rest.split(['(', ')', ',', ' ']).next(),
        })
}

/// Splits at the commas outside all brackets and quotes, up to a parenthesis that closes the list.
pub fn split_list(list: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0, false);
    for (at, character) in list.char_indices().chain([(list.len(), ')')]) {
        match character {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted && at < list.len() => {}
            ',' | ')' if depth == 0 => {
                items.push(list[start..at].trim());
                start = at + 1;
                if character == ')' {
                    break;
                }
            }
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    items
}

#[cfg(test)]
mod tests {
    #[test]
    fn punctuation_in_a_string_does_not_count() {
        let text = r#"[5 x i8] c"a(,<\00""#;
        assert_eq!(
            super::split_list(&format!("{text}, align 1")),
            [text, "align 1"]
        );
    }
}
