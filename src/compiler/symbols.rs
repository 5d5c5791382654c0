//! Names from a SPIR-V module, which may hold any bytes, as symbols and strings of LLVM IR.

use std::borrow::Cow;
use std::fmt::Write;

/// LLVM prints most punctuation as it is, even in quotes, and the edits of IR would take that for
/// syntax. So such a name is spelled in hexadecimal after this prefix.
const SPELLED: &str = "__rescl.name.";
const RESERVED: [&str; 4] = ["llvm.", "__rescl", "__oclc_", "__ehdr_start"];

/// What follows the `@`. It is the same that clang writes for any name that OpenCL C can have.
pub fn symbol(name: &[u8]) -> String {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte) || !byte.is_ascii();
    let is_usual = name
        .first()
        .is_some_and(|it| !it.is_ascii_digit() && *it != b'.')
        && name.iter().all(is_plain)
        && !name.ends_with(b".kd")
        && !RESERVED.iter().any(|it| name.starts_with(it.as_bytes()));
    match str::from_utf8(name).ok().filter(|_| is_usual) {
        Some(name) if name.is_ascii() && !name.contains('$') => name.into(),
        Some(_) => quoted(name),
        None => format!("{SPELLED}{}", hexadecimal(name)),
    }
}

/// The name that a kernel's symbol in a code object stands for.
pub fn name_of(symbol: &str) -> Cow<'_, str> {
    let spelled = symbol.strip_prefix(SPELLED).and_then(from_hexadecimal);
    let spelled = spelled.and_then(|it| String::from_utf8(it).ok());
    spelled.map_or(symbol.into(), Cow::Owned)
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    (bytes.iter()).fold(String::new(), |text, byte| text + &format!("{byte:02x}"))
}

pub fn from_hexadecimal(digits: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// A string, with its quotes, in which nothing looks like syntax.
pub fn quoted(text: &[u8]) -> String {
    let mut quoted = String::from('"');
    for &byte in text {
        match byte.is_ascii_alphanumeric() || b"_.$".contains(&byte) {
            true => quoted.push(byte.into()),
            false => _ = write!(quoted, "\\{byte:02X}"),
        }
    }
    quoted + "\""
}
