//! The places and variables of the source that checked code names by number.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

pub(super) const SECTION: &str = ".rescl.places";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Places {
    pub(super) lines: Vec<Line>,
    pub(super) places: Vec<Place>,
    pub(super) variables: Vec<Variable>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub number: u32,
    /// It is empty if the file could not be read.
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Place {
    /// An index into the lines.
    pub(super) line: usize,
    /// In bytes, from 1. It is 0 if it is not known.
    pub column: u32,
    pub function: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: Option<String>,
    /// Where it is declared.
    pub place: u32,
}

impl Places {
    pub fn count(&self) -> usize {
        self.places.len()
    }

    /// Both kinds of number start at 1.
    pub fn place(&self, number: u32) -> Option<(&Line, &Place)> {
        let place = self.places.get((number as usize).checked_sub(1)?)?;
        Some((self.lines.get(place.line)?, place))
    }

    pub fn variable(&self, number: u32) -> Option<&Variable> {
        self.variables.get((number as usize).checked_sub(1)?)
    }
}

/// A text that clang was given, and that is in no file.
#[derive(Clone, Hash)]
pub(super) struct Text {
    /// As debug information has it.
    pub name: Vec<u8>,
    pub content: Vec<u8>,
}

/// The lines of a program's texts, by the names and numbers that clang gives them.
#[derive(Default)]
pub(super) struct SourceTexts(HashMap<Vec<u8>, HashMap<u32, String>>);

impl SourceTexts {
    pub fn new(texts: &[Text]) -> Self {
        let mut all = Self::default();
        texts.iter().for_each(|it| all.add(&it.name, &it.content));
        all
    }

    fn add(&mut self, name: &[u8], content: &[u8]) {
        let (mut name, mut number) = (name.to_vec(), 1u32);
        let content = String::from_utf8_lossy(content).replace("\r\n", "\n");
        for line in content.split(['\n', '\r']) {
            let lines = self.0.entry(name.clone()).or_default();
            lines
                .entry(number)
                .or_insert_with(|| line.trim_start_matches('\u{feff}').into());
            number = number.saturating_add(1);
            if let Some((next, file)) = line_directive(line) {
                number = next;
                name = file.map_or(name, Into::into);
            }
        }
    }

    /// A file that is not among the texts is read now, as clang has just read it.
    pub fn line(&mut self, file: &[u8], number: u32) -> Line {
        let name = file
            .strip_prefix(b"./")
            .filter(|it| self.0.contains_key(*it))
            .unwrap_or(file);
        if !self.0.contains_key(name) {
            let path = std::path::Path::new(OsStr::from_bytes(name));
            let content = path.is_file().then(|| std::fs::read(path).ok()).flatten();
            self.add(name, &content.unwrap_or_default());
        }
        let shown = String::from_utf8_lossy(name);
        Line {
            file: shown
                .split_inclusive(SOURCE_NAME)
                .next()
                .unwrap_or_default()
                .into(),
            number,
            text: self.0[name].get(&number).cloned().unwrap_or_default(),
        }
    }
}

/// What clang calls a program's source. The debug information has a digest after it, which tells the
/// sources of a linked program apart.
pub(super) const SOURCE_NAME: &str = "<source>";

/// The file of what a SPIR-V module gives none.
pub(super) const NO_FILE: &[u8] = b"<module>";

/// The number and the file that `#line 7 "a.cl"` or `# 7` gives the next line.
fn line_directive(line: &str) -> Option<(u32, Option<&str>)> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start();
    let number = rest.trim_start_matches("line").split_whitespace().next()?;
    Some((number.parse().ok()?, rest.split('"').nth(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_found_after_any_line_end_and_any_directive() {
        let content =
            b"\xef\xbb\xbfone\r\ntwo \xe9\rthree\n#line 10\nten\n# 5 \"b.cl\"\nfive".into();
        let mut texts = SourceTexts::new(&[Text {
            name: b"<source>12".into(),
            content,
        }]);
        let mut text = |file: &str, number| texts.line(file.as_bytes(), number).text;
        assert_eq!(
            [1, 2, 3, 10].map(|it| text("<source>12", it)),
            ["one", "two \u{fffd}", "three", "ten"]
        );
        assert_eq!([text("b.cl", 5), text("no such file", 5)], ["five", ""]);
        assert_eq!(texts.line(b"<source>12", 1).file, "<source>");
    }
}
