//! Pieces of text that findings and the `rescl trace` commands share.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

/// A name from the program, with whatever could steer a terminal or forge a line escaped.
pub struct Plain<'a>(pub &'a str);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match c.is_control() || reorders {
                true => write!(f, "{}", c.escape_default()),
                false => f.write_char(c),
            }
        })
    }
}

/// A kernel's name. SYCL names a kernel by the mangled name of a C++ type, which is spelled out.
pub struct KernelName<'a>(pub &'a str);

impl fmt::Display for KernelName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled = (self.0.starts_with("_ZTS"))
            .then(|| addr2line::demangle(self.0, addr2line::gimli::DW_LANG_C_plus_plus));
        match spelled.flatten() {
            Some(it) => Plain(
                &it.replacen("typeinfo name for ", "", 1)
                    .replace("::_V1::", "::"),
            )
            .fmt(f),
            None => Plain(self.0).fmt(f),
        }
    }
}

/// A number with a noun whose plural ends in s: "1 byte", "2 bytes".
pub struct Count(pub u64, pub &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, noun) = *self;
        let ending = match count {
            1 => "",
            _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
            _ => "s",
        };
        write!(f, "{count} {noun}{ending}")
    }
}

/// One write keeps threads' messages apart. A closed stream is the application's choice.
pub(crate) fn print(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn warn(message: fmt::Arguments<'_>) {
    print(&format!("rescl: warn: {message}\n"));
}
