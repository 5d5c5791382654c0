//! The types and values of the front end's instructions, which may be any that LLVM has.

use crate::compiler::ir::instruction::{Instruction, split_list, symbols_in};

const SIMPLE_TYPES: [&str; 6] = ["void", "half", "bfloat", "float", "double", "ptr"];
const SIMPLE_VALUES: [&str; 6] = [
    "null",
    "undef",
    "poison",
    "true",
    "false",
    "zeroinitializer",
];
const EXPRESSIONS: [&str; 9] = [
    "getelementptr",
    "addrspacecast",
    "inttoptr",
    "ptrtoint",
    "bitcast",
    "splat",
    "trunc",
    "add",
    "sub",
];

/// An operand with its type.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub kind: &'a str,
    pub value: &'a str,
}

/// LLVM's numbers for AMD's address spaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    /// Constant memory is the same to the checks.
    Global,
    Local,
    Private,
}

impl Space {
    /// `None` if the type is no pointer.
    pub fn of(kind: &str) -> Option<Self> {
        Some(match kind.strip_prefix("ptr")? {
            "" => Self::Generic,
            " addrspace(3)" => Self::Local,
            " addrspace(5)" => Self::Private,
            _ => Self::Global,
        })
    }
}

impl<'a> Typed<'a> {
    /// Leaves out the attributes between the type and the value, and what follows the value.
    pub fn parse(operand: &'a str) -> Option<Self> {
        let (kind, mut rest) = take_type(operand)?;
        loop {
            let (word, after) = take_word(rest)?;
            if EXPRESSIONS.contains(&word) {
                let open = rest.find('(')?;
                let value = &rest[..open + take_word(&rest[open..])?.0.len()];
                return Some(Self { kind, value });
            } else if SIMPLE_VALUES.contains(&word) || !word.starts_with(char::is_alphabetic) {
                return Some(Self { kind, value: word });
            }
            rest = if word == "align" {
                take_word(after)?.1
            } else {
                after
            };
        }
    }

    pub fn space(self) -> Option<Space> {
        Space::of(self.kind)
    }

    pub fn constant(self) -> Option<i64> {
        self.value.parse().ok()
    }
}

impl std::fmt::Display for Typed<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.value)
    }
}

/// Splits at the first space outside all brackets and quotes.
fn take_word(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut is_quoted) = (0, false);
    let end = text.find(|character| {
        match character {
            '"' => is_quoted = !is_quoted,
            '(' | '<' | '[' | '{' if !is_quoted => depth += 1,
            ')' | '>' | ']' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        character == ' ' && depth == 0 && !is_quoted
    });
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (!word.is_empty()).then_some((word, rest.trim_start()))
}

/// The first type in a text, and what follows it.
pub fn take_type(mut text: &str) -> Option<(&str, &str)> {
    loop {
        let (word, rest) = take_word(text)?;
        if word == "ptr" && rest.starts_with("addrspace(") {
            let (space, rest) = take_word(rest)?;
            return Some((&text[..word.len() + 1 + space.len()], rest));
        }
        let is_integer = word
            .strip_prefix('i')
            .is_some_and(|it| it.parse::<u32>().is_ok());
        if is_integer || SIMPLE_TYPES.contains(&word) || word.starts_with(['%', '<', '[', '{']) {
            return Some((word, rest));
        }
        text = rest;
    }
}

/// The operands of a constant expression such as `getelementptr inbounds (...)`, if it is one.
pub fn expression<'a>(value: &'a str, opcode: &str) -> Option<Vec<&'a str>> {
    let (_, operands) = value.strip_prefix(opcode)?.split_once('(')?;
    Some(split_list(operands))
}

/// A direct call, or the first line of a function.
pub struct Signature<'a> {
    pub returns: &'a str,
    pub name: &'a str,
    pub arguments: Vec<&'a str>,
    /// The line before and after the list of arguments.
    around: [&'a str; 2],
}

impl<'a> Signature<'a> {
    pub fn of_call(call: Instruction<'a>) -> Option<Self> {
        call.callee()?;
        Self::parse(call.line, call.rest)
    }

    pub fn of_header(header: &'a str) -> Option<Self> {
        Self::parse(header, header)
    }

    fn parse(line: &'a str, typed: &'a str) -> Option<Self> {
        let name = symbols_in(line).next()?;
        let start = line.find('@')? + name.len() + 2;
        let (before, list) = line
            .split_at_checked(start)
            .filter(|it| it.0.ends_with('('))?;
        let mut arguments = split_list(list);
        let last = arguments.last()?;
        let end = match last.is_empty() {
            true => 0,
            false => last.as_ptr().addr() + last.len() - list.as_ptr().addr(),
        };
        arguments.retain(|it| !it.is_empty());
        Some(Self {
            returns: take_type(typed)?.0,
            name,
            arguments,
            around: [before, &list[end..]],
        })
    }

    pub fn argument(&self, index: usize) -> Option<Typed<'a>> {
        Typed::parse(self.arguments.get(index)?)
    }

    /// Of the arguments.
    pub fn types(&self) -> impl Iterator<Item = &'a str> {
        self.arguments
            .iter()
            .filter_map(|it| Some(take_type(it)?.0))
    }

    pub fn pointers(&self) -> impl Iterator<Item = Typed<'a>> {
        let typed = self.arguments.iter().filter_map(|it| Typed::parse(it));
        typed.filter(|it| it.space().is_some())
    }

    /// The line with more arguments at the end.
    pub fn extended(&self, more: &[String]) -> String {
        let all = self
            .arguments
            .iter()
            .copied()
            .chain(more.iter().map(String::as_str));
        [
            self.around[0],
            &Vec::from_iter(all).join(", "),
            self.around[1],
        ]
        .concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_loses_its_attributes_and_its_ordering() {
        let element = "getelementptr inbounds ([4 x i32], ptr addrspace(4) @t, i64 0, i64 2)";
        for (text, kind, value) in [
            (
                "ptr addrspace(5) noundef byref(%struct.a) align 4 %1",
                "ptr addrspace(5)",
                "%1",
            ),
            (
                "ptr %\"a b\" syncscope(\"agent\") monotonic",
                "ptr",
                "%\"a b\"",
            ),
            ("atomic volatile i32 -1", "i32", "-1"),
            ("<2 x i8> noundef <i8 1, i8 2>", "<2 x i8>", "<i8 1, i8 2>"),
            (
                &format!("ptr addrspace(4) align 8 {element} acquire"),
                "ptr addrspace(4)",
                element,
            ),
        ] {
            let parsed = Typed::parse(text).unwrap();
            assert_eq!((parsed.kind, parsed.value), (kind, value));
        }
    }

    #[test]
    fn arguments_are_added_to_an_empty_list_and_to_a_full_one() {
        let extended = |header| {
            Signature::of_header(header)
                .unwrap()
                .extended(&["i8 %x".into()])
        };
        assert_eq!(
            extended("define void @f() #0 {"),
            "define void @f(i8 %x) #0 {"
        );
        assert_eq!(
            extended("define ptr addrspace(1) @f(ptr byref(i8) %0) {"),
            "define ptr addrspace(1) @f(ptr byref(i8) %0, i8 %x) {"
        );
    }
}
