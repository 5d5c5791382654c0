//! Reads places and names from clang's debug information, and numbers them for the checks.

use std::collections::HashMap;

use crate::compiler::ir::functions::describes_variable;
use crate::compiler::ir::module::Module;
use crate::compiler::places::{NO_FILE, Place, Places, SourceTexts, Variable};
use crate::trace::stack::is_system_header;

pub struct Numbering<'a> {
    /// Each node of metadata, by its `!` and number.
    nodes: HashMap<&'a str, &'a str>,
    texts: &'a mut SourceTexts,
    places: Places,
    /// By file, line and column.
    numbers: HashMap<(&'a str, u32, u32), u32>,
    /// By file and line.
    lines: HashMap<(&'a str, u32), usize>,
    /// What `own_part` has said of each node.
    own_parts: HashMap<&'a str, Option<&'a str>>,
}

impl<'a> Numbering<'a> {
    pub fn new(globals: &'a [String], texts: &'a mut SourceTexts) -> Self {
        let nodes = globals.iter().filter(|line| line.starts_with('!'));
        Self {
            nodes: nodes.filter_map(|it| it.split_once(" = ")).collect(),
            texts,
            places: Places::default(),
            numbers: HashMap::new(),
            lines: HashMap::new(),
            own_parts: HashMap::new(),
        }
    }

    pub fn finish(self) -> Places {
        self.places
    }

    /// The innermost of a position and the calls that it was inlined at, that is a line of the
    /// program's own and not of a system header.
    pub fn own_part(&mut self, node: &'a str) -> Option<&'a str> {
        if let Some(&known) = self.own_parts.get(node) {
            return known;
        }
        let has_line = |it: &str| self.field(it, "line").is_some_and(|it| it != "0");
        let own = std::iter::successors(Some(node), |it| self.field(it, "inlinedAt"))
            .find(|it| has_line(it) && self.is_in_own_file(it));
        *self.own_parts.entry(node).or_insert(own)
    }

    pub fn is_in_own_file(&self, node: &str) -> bool {
        let file = self.scopes(node).find_map(|it| self.field(it, "file"));
        let name = file.and_then(|it| self.text(it, "filename"));
        name.is_some_and(|it| it != NO_FILE && !is_system_header(&String::from_utf8_lossy(&it)))
    }

    fn scopes<'n>(&self, node: &'n str) -> impl Iterator<Item = &'n str>
    where
        'a: 'n,
    {
        std::iter::successors(Some(node), |it| self.field(it, "scope"))
    }

    /// The number of the place that a node names, counted from 1. It is 0 if there is none.
    pub fn place(&mut self, node: &'a str) -> u32 {
        let number = |name| self.field(node, name).and_then(|it| it.parse().ok());
        let (line, column) = (number("line").unwrap_or(0), number("column").unwrap_or(0));
        let scopes = || self.scopes(node);
        let Some(file) = scopes()
            .find_map(|it| self.field(it, "file"))
            .filter(|_| line > 0)
        else {
            return 0;
        };
        if let Some(&number) = self.numbers.get(&(file, line, column)) {
            return number;
        }
        let is_function = |it: &&str| {
            self.nodes
                .get(it)
                .is_some_and(|it| it.contains("!DISubprogram("))
        };
        let function = scopes().find(is_function).and_then(|it| self.name(it));
        let name = self.text(file, "filename").unwrap_or_default();
        let known = &mut self.places.lines;
        let index = *self.lines.entry((file, line)).or_insert_with(|| {
            known.push(self.texts.line(&name, line));
            known.len() - 1
        });
        self.places.places.push(Place {
            line: index,
            column,
            function,
        });
        let number = self.places.places.len() as u32;
        *self.numbers.entry((file, line, column)).or_insert(number)
    }

    /// Whether a node describes a variable that has a name in the source.
    pub fn is_named(&self, node: &str) -> bool {
        self.field(node, "name").is_some()
    }

    /// The number of the variable that a node describes, counted from 1.
    pub fn variable(&mut self, node: &'a str) -> u32 {
        let node = self.field(node, "var").unwrap_or(node);
        let (name, place) = (self.name(node), self.place(node));
        self.places.variables.push(Variable { name, place });
        self.places.variables.len() as u32
    }

    /// It starts at the field's value.
    fn after(&self, node: &str, name: &str) -> Option<&'a str> {
        let text = *self.nodes.get(node)?;
        let mut found = text.match_indices(name).map(|(at, _)| text.split_at(at));
        found.find_map(|(before, rest)| {
            let is_outside_strings = before.matches('"').count() % 2 == 0;
            let value = rest[name.len()..].strip_prefix(": ");
            value.filter(|_| before.ends_with(['(', ' ']) && is_outside_strings)
        })
    }

    fn field(&self, node: &str, name: &str) -> Option<&'a str> {
        self.after(node, name)?.split([',', ')']).next()
    }

    fn name(&self, node: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.text(node, "name")?).into())
    }

    fn text(&self, node: &str, name: &str) -> Option<Vec<u8>> {
        Some(unescaped(self.after(node, name)?.split('"').nth(1)?))
    }
}

/// LLVM writes an odd byte as a backslash and two digits, and a backslash as two.
fn unescaped(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let byte = escape
            .get(..2)
            .and_then(|it| u8::from_str_radix(it, 16).ok());
        bytes.extend(plain.bytes().chain([byte.unwrap_or(b'\\')]));
        rest = escape
            .get(1 + usize::from(byte.is_some())..)
            .unwrap_or_default();
    }
    bytes.extend(rest.bytes());
    bytes
}

/// The node that follows `!dbg` in a line, other than in one of the program's strings.
pub fn node_of(line: &str) -> Option<&str> {
    let (_, rest) = line
        .rsplit_once(" !dbg ")
        .filter(|it| !it.1.contains("\"") || it.0.starts_with("define "))?;
    rest.split([',', ' ']).next()
}

/// The address and the variable's node, if the line declares a variable.
pub fn declaration(line: &str) -> Option<(&str, &str)> {
    let (_, list) =
        (line.split_once("#dbg_declare(")).or_else(|| line.split_once("@llvm.dbg.declare("))?;
    let mut last_words = list.split(", ").filter_map(|it| it.rsplit(' ').next());
    Some((last_words.next()?, last_words.next()?))
}

/// The back end would spend time on it, and one that is newer than the front end may refuse it.
pub fn strip(module: &mut Module) {
    let without_node = |line: &mut String| {
        if let Some(node) = node_of(line) {
            let start = node.as_ptr().addr() - line.as_ptr().addr();
            let before = line[..start - " !dbg ".len()].trim_end_matches(',');
            *line = [before, &line[start + node.len()..]].concat();
        }
    };
    module
        .functions
        .retain(|it| !it.name.starts_with("llvm.dbg."));
    for function in &mut module.functions {
        function.body.retain(|line| !describes_variable(line));
        (function.body.iter_mut().chain([&mut function.header])).for_each(without_node);
    }
    module
        .globals
        .retain(|line| !line.starts_with("!llvm.dbg.cu "));
    for line in &mut module.globals {
        match line.split_once(" = ").filter(|_| line.starts_with('!')) {
            // The hints of loops still name such nodes.
            Some((name, node)) if node.trim_start_matches("distinct ").starts_with("!DI") => {
                *line = format!(r#"{name} = !{{!"stripped"}}"#);
            }
            Some(_) => {}
            None => without_node(line),
        }
    }
}
