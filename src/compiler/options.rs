//! Build options. Only what is listed here ever reaches clang.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use bitflags::bitflags;

/// Linux passes no longer argument to a child.
const MAX_WORD_BYTES: usize = 128 * 1024 - 8;

/// The API call that the options were given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Build,
    Compile,
    Link,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Language {
    Cl1_0,
    Cl1_1,
    #[default]
    Cl1_2,
    Cl2_0,
    Cl3_0,
}

const LANGUAGES: [(&str, Language); 5] = [
    ("-cl-std=CL1.0", Language::Cl1_0),
    ("-cl-std=CL1.1", Language::Cl1_1),
    ("-cl-std=CL1.2", Language::Cl1_2),
    ("-cl-std=CL2.0", Language::Cl2_0),
    ("-cl-std=CL3.0", Language::Cl3_0),
];

bitflags! {
    /// What the back end must know about how a module was compiled. Program binaries store these
    /// bits: never reassign one.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(super) struct CodeFlags: u32 {
        const FLUSH_DENORMALS = 1;
        const FINITE_ONLY = 1 << 1;
        const UNSAFE_MATH = 1 << 2;
        const EXACT_SQRT = 1 << 3;
        const LOW_OPTIMISATION = 1 << 4;
        /// The source states work-group limits with AMD's attribute.
        const OWN_GROUP_LIMITS = 1 << 5;
    }
}

impl CodeFlags {
    /// Flags for two modules linked together: a liberty needs both to allow it, a demand just one.
    pub(super) fn merge(self, other: Self) -> Self {
        let liberties = Self::FLUSH_DENORMALS | Self::FINITE_ONLY | Self::UNSAFE_MATH;
        (self & other) | (self | other).difference(liberties)
    }

    /// Never `-O0`: the device libraries hold branches for other GPUs, which must be folded away.
    pub(super) fn optimisation_flag(self) -> &'static str {
        match self.contains(Self::LOW_OPTIMISATION) {
            true => "-O1",
            false => "-O3",
        }
    }
}

/// Options that go to clang's front end as they are.
const FRONT_END_SWITCHES: [(&str, CodeFlags); 13] = [
    ("-cl-denorms-are-zero", CodeFlags::FLUSH_DENORMALS),
    (
        "-cl-fast-relaxed-math",
        CodeFlags::FINITE_ONLY.union(CodeFlags::UNSAFE_MATH),
    ),
    ("-cl-finite-math-only", CodeFlags::FINITE_ONLY),
    (
        "-cl-fp32-correctly-rounded-divide-sqrt",
        CodeFlags::EXACT_SQRT,
    ),
    ("-cl-kernel-arg-info", CodeFlags::empty()),
    ("-cl-mad-enable", CodeFlags::empty()),
    ("-cl-no-signed-zeros", CodeFlags::empty()),
    ("-cl-single-precision-constant", CodeFlags::empty()),
    ("-cl-uniform-work-group-size", CodeFlags::empty()),
    ("-cl-unsafe-math-optimizations", CodeFlags::UNSAFE_MATH),
    ("-g", CodeFlags::empty()),
    ("-w", CodeFlags::empty()),
    ("-Werror", CodeFlags::empty()),
];

/// Options that allow something or restate a default, so that ignoring them is right.
const IDLE_WHEN_COMPILING: [&str; 5] = [
    "-cl-no-subgroup-ifp",
    "-cl-strict-aliasing",
    "-O1",
    "-O2",
    "-O3",
];
const IDLE_WHEN_LINKING: [&str; 7] = [
    "-cl-denorms-are-zero",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-no-signed-zeroes",
    "-cl-no-signed-zeros",
    "-cl-no-subgroup-ifp",
    "-cl-unsafe-math-optimizations",
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("`{0}` is not a compiler option")]
    NotForCompiler(String),
    #[error("`{0}` is not a linker option")]
    NotForLinker(String),
    #[error("`{0}` names no supported language: use CL1.0, CL1.1, CL1.2, CL2.0 or CL3.0")]
    Language(String),
    #[error("`{0}` needs a value")]
    MissingValue(String),
    #[error("`{0}` does not start with a macro name")]
    MacroName(String),
    #[error("the options have a quotation mark that is not closed")]
    OpenQuote,
    #[error("an option is longer than the limit of {MAX_WORD_BYTES} bytes")]
    TooLong,
    #[error("`-enable-link-options` needs `-create-library`")]
    LinkOptionsWithoutLibrary,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub(super) language: Language,
    pub(super) flags: CodeFlags,
    /// Switches, macros and include directories for the front end, in the order given.
    arguments: Vec<OsString>,
    library: bool,
}

impl Options {
    pub fn parse(text: &[u8], stage: Stage) -> Result<Self, OptionError> {
        let words = split(text)?;
        match stage {
            Stage::Build | Stage::Compile => Self::for_compiler(words),
            Stage::Link => Self::for_linker(&words),
        }
    }

    pub fn creates_library(&self) -> bool {
        self.library
    }

    pub(super) fn front_end_arguments(&self) -> impl Iterator<Item = OsString> {
        let language = LANGUAGES.iter().filter(|entry| entry.1 == self.language);
        (language.map(|entry| entry.0.into())).chain(self.arguments.iter().cloned())
    }

    pub(super) fn include_directories(&self) -> impl Iterator<Item = &Path> {
        let paths = self
            .arguments
            .iter()
            .filter_map(|argument| argument.as_bytes().strip_prefix(b"-I"));
        paths.map(|path| Path::new(OsStr::from_bytes(path)))
    }

    fn for_compiler(words: Vec<Vec<u8>>) -> Result<Self, OptionError> {
        let mut options = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let name = String::from_utf8_lossy(&word).into_owned();
            if let [b'-', letter @ (b'D' | b'U' | b'I'), joined @ ..] = word.as_slice() {
                let value = match joined {
                    [] => words.next().unwrap_or_default(),
                    _ => joined.to_vec(),
                };
                options.arguments.push(valued_argument(*letter, &value)?);
            } else if let Some((_, flags)) = FRONT_END_SWITCHES.iter().find(|s| s.0 == name) {
                options.flags |= *flags;
                options.arguments.push(name.into());
            } else if name == "-cl-opt-disable" || name == "-O0" {
                options.flags |= CodeFlags::LOW_OPTIMISATION;
                options.arguments.push("-fno-strict-aliasing".into());
            } else if name.starts_with("-cl-std=") {
                let known = LANGUAGES.iter().find(|entry| entry.0 == name);
                options.language = known.ok_or(OptionError::Language(name))?.1;
            } else if !IDLE_WHEN_COMPILING.contains(&name.as_str()) {
                return Err(OptionError::NotForCompiler(name));
            }
        }
        Ok(options)
    }

    fn for_linker(words: &[Vec<u8>]) -> Result<Self, OptionError> {
        let (mut library, mut link_options) = (false, false);
        for word in words {
            match &*String::from_utf8_lossy(word) {
                "-create-library" => library = true,
                "-enable-link-options" => link_options = true,
                name if IDLE_WHEN_LINKING.contains(&name) => {}
                name => return Err(OptionError::NotForLinker(name.into())),
            }
        }
        if link_options && !library {
            return Err(OptionError::LinkOptionsWithoutLibrary);
        }
        Ok(Self {
            library,
            ..Self::default()
        })
    }
}

/// `-D`, `-U` or `-I` joined to its value, in a form that clang cannot take for anything else.
fn valued_argument(letter: u8, value: &[u8]) -> Result<OsString, OptionError> {
    let guard: &[u8] = match (letter, value.first()) {
        (_, None) => return Err(OptionError::MissingValue(format!("-{}", letter as char))),
        // To clang these start a response file, a path in the system root or another option.
        (b'I', Some(b'@' | b'=' | b'$' | b'-')) => b"./",
        (b'I', _) | (_, Some(b'a'..=b'z' | b'A'..=b'Z' | b'_')) => b"",
        _ => {
            let value = String::from_utf8_lossy(value);
            return Err(OptionError::MacroName(value.into()));
        }
    };
    Ok(OsString::from_vec([&[b'-', letter], guard, value].concat()))
}

/// Splits at white space. Quotes and backslashes work as in a shell, except that a character
/// constant in a macro's value, as in `-DSEPARATOR=','`, keeps its quotes.
fn split(mut text: &[u8]) -> Result<Vec<Vec<u8>>, OptionError> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    while let [byte, rest @ ..] = text {
        let in_value = || word.as_ref().is_some_and(|word| word.contains(&b'='));
        let (kept, used) = match (quote, *byte, rest) {
            (None, space, _) if space.is_ascii_whitespace() => {
                words.extend(word.take());
                text = rest;
                continue;
            }
            (None, b'\'', [b'\\', _, b'\'', ..]) if in_value() => (0..4, 4),
            (None, b'\'', [_, b'\'', ..]) if in_value() => (0..3, 3),
            (None, b'\\', [b' ' | b'"' | b'\'' | b'\\', ..])
            | (Some(b'"'), b'\\', [b'"' | b'\\', ..]) => (1..2, 2),
            (None, b'"' | b'\'', _) => {
                quote = Some(*byte);
                (0..0, 1)
            }
            (Some(open), close, _) if open == close => {
                quote = None;
                (0..0, 1)
            }
            _ => (0..1, 1),
        };
        let word = word.get_or_insert_default();
        word.extend(&text[kept]);
        if word.len() > MAX_WORD_BYTES {
            return Err(OptionError::TooLong);
        }
        text = &text[used..];
    }
    words.extend(word);
    match quote {
        Some(_) => Err(OptionError::OpenQuote),
        None => Ok(words),
    }
}
