//! A module's lines and variable names, as the debug information that the checks read.

use foldhash::HashMap;

use super::annotations::Annotations;
use super::debug_entries::{Entries, MAX_NESTING, Position};
use super::output::Output;
use super::words::{Id, Instruction};
use crate::compiler::places::NO_FILE;
use crate::compiler::symbols::quoted;

#[derive(Default)]
pub struct Lines<'a> {
    pub entries: Entries<'a>,
    /// Of the latest location.
    pub position: Position,
    files: HashMap<Id, String>,
    /// The nodes of the unit, and of the types that all variables and all functions are given.
    common: [String; 3],
    /// The nodes of the function that is being written, and of those that were inlined, by their entries.
    function: String,
    inlined: HashMap<Option<Id>, String>,
    locations: HashMap<Position, Location>,
}

/// The nodes of a position, and of the function in whose source it lies.
struct Location {
    node: String,
    function: String,
}

impl<'a> Lines<'a> {
    pub fn new(
        instructions: &[Instruction<'a>],
        annotations: &Annotations,
        output: &mut Output,
    ) -> Self {
        let mut lines = Self::default();
        for &it in instructions {
            lines.entries.read(it, annotations, &mut output.budget);
        }
        let file = lines.file(0, annotations, output);
        let unit = output.node(format_args!(
            "distinct !DICompileUnit(language: DW_LANG_OpenCL, file: {file}, emissionKind: FullDebug)"
        ));
        let version = output.node(r#"!{i32 2, !"Debug Info Version", i32 3}"#);
        output.line(format_args!(
            "!llvm.dbg.cu = !{{{unit}}}\n!llvm.module.flags = !{{{version}}}"
        ));
        let variable = output.node(r#"!DIBasicType(tag: DW_TAG_unspecified_type, name: "any")"#);
        lines.common = [unit, variable, output.node("!DISubroutineType(types: !{})")];
        lines
    }

    fn file(&mut self, id: Id, annotations: &Annotations, output: &mut Output) -> String {
        let name = || quoted(annotations.strings.get(&id).map_or(NO_FILE, Vec::as_slice));
        let node = || {
            output.node(format_args!(
                r#"!DIFile(filename: {}, directory: "")"#,
                name()
            ))
        };
        self.files.entry(id).or_insert_with(node).clone()
    }

    /// How the line of a variable at program scope ends.
    pub fn global(&mut self, id: Id, annotations: &Annotations, output: &mut Output) -> String {
        let Some((name, Position { file, line, .. })) = self.entries.described(id, annotations)
        else {
            return String::new();
        };
        let (name, file, [unit, ty, _]) = (
            quoted(name),
            self.file(file, annotations, output),
            &self.common,
        );
        let variable = output.node(format_args!(
            "distinct !DIGlobalVariable(name: {name}, scope: {unit}, file: {file}, line: {line}, type: {ty}, isDefinition: true)"
        ));
        let node = output.node(format_args!(
            "!DIGlobalVariableExpression(var: {variable}, expr: !DIExpression())"
        ));
        format!(", !dbg {node}")
    }

    fn subprogram(
        &mut self,
        (name, position): (&[u8], Position),
        annotations: &Annotations,
        output: &mut Output,
    ) -> String {
        let (name, file) = (quoted(name), self.file(position.file, annotations, output));
        let [unit, _, ty] = &self.common;
        output.node(format_args!(
            "distinct !DISubprogram(name: {name}, file: {file}, type: {ty}, spFlags: DISPFlagDefinition, unit: {unit})"
        ))
    }

    /// Gives what the function's first line gets.
    pub fn begin_function(
        &mut self,
        id: Id,
        name: &[u8],
        annotations: &Annotations,
        output: &mut Output,
    ) -> String {
        let described = self.entries.described(id, annotations);
        self.function = self.subprogram(
            described.unwrap_or((name, Position::default())),
            annotations,
            output,
        );
        self.locations = HashMap::default();
        format!(" !dbg {}", self.function)
    }

    fn inlined_function(
        &mut self,
        position: Position,
        annotations: &Annotations,
        output: &mut Output,
    ) -> String {
        let entry = self.entries.function_of(position);
        if !self.inlined.contains_key(&entry) {
            let declared = entry.and_then(|it| self.entries.declared(it, annotations));
            let node = self.subprogram(declared.unwrap_or_default(), annotations, output);
            self.inlined.insert(entry, node);
        }
        self.inlined[&entry].clone()
    }

    /// How the line of an instruction at that position ends.
    pub fn location(
        &mut self,
        position: Position,
        annotations: &Annotations,
        output: &mut Output,
    ) -> String {
        let chain = std::iter::successors(Some(position), |it| self.entries.caller_of(*it));
        let chain = chain
            .take(MAX_NESTING)
            .take_while(|it| !self.locations.contains_key(it));
        for position in Vec::from_iter(chain).into_iter().rev() {
            let caller = self
                .entries
                .caller_of(position)
                .and_then(|it| self.locations.get(&it));
            let (call, function) = match caller.map(|it| format!(", inlinedAt: {}", it.node)) {
                Some(call) => (call, self.inlined_function(position, annotations, output)),
                None => (String::new(), self.function.clone()),
            };
            let Position {
                file, line, column, ..
            } = position;
            let file = self.file(file, annotations, output);
            let scope = output.node(format_args!(
                "!DILexicalBlockFile(scope: {function}, file: {file}, discriminator: 0)"
            ));
            let node = output.node(format_args!(
                "!DILocation(line: {line}, column: {column}, scope: {scope}{call})"
            ));
            self.locations.insert(position, Location { node, function });
        }
        self.position = position;
        format!(", !dbg {}", self.locations[&position].node)
    }

    /// If the instruction declares a private variable: its id, and a node that describes it.
    pub fn declaration(
        &mut self,
        it: Instruction,
        annotations: &Annotations,
        output: &mut Output,
    ) -> Option<(Id, String)> {
        let (id, name, position) = self.entries.declaration(it, annotations)?;
        Some((id, self.variable(name, position, annotations, output)))
    }

    /// A node for a variable that is declared at the latest location.
    pub fn variable(
        &mut self,
        name: &[u8],
        Position { file, line, .. }: Position,
        annotations: &Annotations,
        output: &mut Output,
    ) -> String {
        let (name, file) = (quoted(name), self.file(file, annotations, output));
        let (function, [_, ty, _]) = (&self.locations[&self.position].function, &self.common);
        output.node(format_args!(
            "!DILocalVariable(name: {name}, scope: {function}, file: {file}, line: {line}, type: {ty})"
        ))
    }
}

/// The instruction that says which variable lies at an address.
pub fn declaring(address: impl std::fmt::Display, node: &str, output: &mut Output) -> String {
    let name = "llvm.dbg.declare";
    output.declare(name, || {
        format!("declare void @{name}(metadata, metadata, metadata)")
    });
    format!("call void @{name}(metadata {address}, metadata {node}, metadata !DIExpression())")
}
