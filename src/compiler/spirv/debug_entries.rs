//! What a module's debug information says of lines, inlined calls and names.
//!
//! None of it changes what a program does, so whatever is amiss in it is passed over.

use foldhash::HashMap;
use spirv::{NonsemanticShaderDebuginfo100Op as Debug, Op};

use super::annotations::{Annotations, DebugVersion, InstructionSet};
use super::output::Budget;
use super::words::{Id, Instruction};
use crate::compiler::places::Text;

/// Khronos's translator puts a checksum in the place of a source's text.
const CHECKSUM: &[u8] = b"//__";
/// Of scopes, and of inlined calls. A damaged module may have a circle of them.
pub const MAX_NESTING: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Position {
    /// The id of its name.
    pub file: Id,
    pub line: u32,
    pub column: u16,
    /// The entries of its scope and, if that was inlined, of the call.
    scope: Id,
    call: Id,
}

/// An instruction of debug information, with only its own operands. The sets number their kinds alike.
#[derive(Clone, Copy)]
struct Entry<'a> {
    kind: Debug,
    own: Instruction<'a>,
    version: DebugVersion,
}

#[derive(Default)]
pub struct Entries<'a> {
    by_id: HashMap<Id, Entry<'a>>,
    numbers: HashMap<Id, u32>,
    /// The entry that describes each function and each variable at program scope.
    descriptions: HashMap<Id, Id>,
    /// The sources that the module holds, by the ids of their names.
    sources: Vec<(Id, Vec<u8>)>,
}

impl<'a> Entry<'a> {
    fn of(it: Instruction<'a>, annotations: &Annotations) -> Option<Self> {
        let InstructionSet::DebugInfo(version) = annotations.set_of(it)? else {
            return None;
        };
        Some(Self {
            kind: Debug::from_u32(it.word(3).ok()?)?,
            own: it.skip(4),
            version,
        })
    }

    fn operand(&self, index: usize) -> Option<u32> {
        self.own.operands.get(index).copied()
    }

    fn has_ids(&self) -> bool {
        self.version != DebugVersion::OpenCl
    }
}

impl<'a> Entries<'a> {
    pub fn read(
        &mut self,
        it: Instruction<'a>,
        annotations: &Annotations,
        budget: &mut Budget,
    ) -> Option<()> {
        let word = |index| it.word(index).ok();
        match it.op {
            Op::Constant => _ = self.numbers.insert(word(1)?, word(2)?),
            Op::Source => self.sources.push((word(2)?, it.string(3).ok()?.0)),
            Op::SourceContinued => self.sources.last_mut()?.1.extend(it.string(0).ok()?.0),
            _ => {}
        }
        let entry = Entry::of(it, annotations)?;
        self.by_id.insert(word(1)?, entry);
        let operand = |index| entry.operand(index);
        let mut text = |index| {
            let text = annotations.strings.get(&operand(index)?)?;
            budget.spend(text.len()).ok()?;
            (!text.starts_with(CHECKSUM)).then(|| text.clone())
        };
        match entry.kind {
            // With a third operand, the second is the kind of a checksum.
            Debug::DebugSource if entry.own.operands.len() == 2 => {
                self.sources.push((operand(0)?, text(1)?))
            }
            Debug::DebugSourceContinued => self.sources.last_mut()?.1.extend(text(0)?),
            Debug::DebugGlobalVariable => _ = self.descriptions.insert(operand(7)?, word(1)?),
            Debug::DebugFunction if !entry.has_ids() => {
                _ = self.descriptions.insert(operand(9)?, word(1)?)
            }
            Debug::DebugFunctionDefinition => {
                _ = self.descriptions.insert(operand(1)?, operand(0)?)
            }
            _ => {}
        }
        Some(())
    }

    pub fn into_texts(self, annotations: &Annotations) -> Vec<Text> {
        let by_name = HashMap::from_iter(self.sources.into_iter().filter(|it| !it.1.is_empty()));
        let text = |(name, content)| {
            Some(Text {
                name: annotations.strings.get(&name)?.clone(),
                content,
            })
        };
        let mut texts = Vec::from_iter(by_name.into_iter().filter_map(text));
        texts.sort_by(|a, b| a.name.cmp(&b.name));
        texts
    }

    /// The position of what follows an instruction, if that changes it.
    pub fn position_after(
        &self,
        it: Instruction,
        before: Position,
        annotations: &Annotations,
    ) -> Option<Position> {
        let in_scope = |it| {
            Some(Position {
                scope: before.scope,
                call: before.call,
                ..it
            })
        };
        match (it.op, it.operands) {
            (Op::Line, &[file, line, column]) => {
                return in_scope(Position::new(file, line, column));
            }
            (Op::NoLine, _) => return in_scope(Position::default()),
            _ => {}
        }
        let entry = Entry::of(it, annotations)?;
        match entry.kind {
            Debug::DebugLine if entry.has_ids() => in_scope(self.position(entry, [0, 1, 3])?),
            Debug::DebugNoLine if entry.has_ids() => in_scope(Position::default()),
            Debug::DebugScope | Debug::DebugNoScope => {
                let [scope, call] = [0, 1].map(|index| entry.operand(index).unwrap_or(0));
                Some(Position {
                    scope,
                    call,
                    ..before
                })
            }
            _ => None,
        }
    }

    /// Where the function was called in which a position lies, if it was inlined.
    pub fn caller_of(&self, position: Position) -> Option<Position> {
        let entry = *self
            .by_id
            .get(&position.call)
            .filter(|it| it.kind == Debug::DebugInlinedAt)?;
        let (column, next) = match entry.version {
            DebugVersion::Shader200 => (self.number(entry, 1)?, 2),
            _ => (0, 1),
        };
        let (scope, call) = (entry.operand(next)?, entry.operand(next + 1).unwrap_or(0));
        let within = self.by_id.get(&scope)?;
        let source = within.operand(if within.kind == Debug::DebugFunction {
            2
        } else {
            0
        })?;
        Some(Position {
            scope,
            call,
            ..Position::new(self.file_of(source), self.number(entry, 0)?, column)
        })
    }

    /// The entry of the function in whose source a position lies.
    pub fn function_of(&self, position: Position) -> Option<Id> {
        let outer = |scope: &Id| {
            let entry = self.by_id.get(scope)?;
            match entry.kind {
                Debug::DebugLexicalBlock => entry.operand(3),
                Debug::DebugLexicalBlockDiscriminator => entry.operand(2),
                _ => None,
            }
        };
        std::iter::successors(Some(position.scope), outer)
            .take(MAX_NESTING)
            .last()
    }

    /// The name and the position in the entry of a function or a variable.
    pub fn declared<'n>(
        &self,
        entry: Id,
        annotations: &'n Annotations,
    ) -> Option<(&'n [u8], Position)> {
        let entry = *self.by_id.get(&entry)?;
        let name = annotations
            .strings
            .get(&entry.operand(0)?)
            .filter(|it| !it.is_empty())?;
        Some((name, self.position(entry, [2, 3, 4])?))
    }

    /// The same for a function or a variable at program scope itself.
    pub fn described<'n>(
        &self,
        id: Id,
        annotations: &'n Annotations,
    ) -> Option<(&'n [u8], Position)> {
        let declared = (self.descriptions.get(&id)).and_then(|&it| self.declared(it, annotations));
        declared.or_else(|| Some((annotations.name(id)?, Position::default())))
    }

    /// If the instruction declares a private variable: its id, its name and its position.
    pub fn declaration<'n>(
        &self,
        it: Instruction,
        annotations: &'n Annotations,
    ) -> Option<(Id, &'n [u8], Position)> {
        let entry = Entry::of(it, annotations).filter(|it| it.kind == Debug::DebugDeclare)?;
        let (name, position) = self.declared(entry.operand(0)?, annotations)?;
        Some((entry.operand(1)?, name, position))
    }

    /// `at` has the indices of the source, the line and the column.
    fn position(&self, entry: Entry, at: [usize; 3]) -> Option<Position> {
        let file = self.file_of(entry.operand(at[0])?);
        Some(Position::new(
            file,
            self.number(entry, at[1])?,
            self.number(entry, at[2])?,
        ))
    }

    /// In a `DebugLine`, Khronos's translator gives the name in the place of the source.
    fn file_of(&self, source: Id) -> Id {
        (self.by_id.get(&source).and_then(|it| it.operand(0))).unwrap_or(source)
    }

    fn number(&self, entry: Entry, index: usize) -> Option<u32> {
        match entry.operand(index)? {
            id if entry.has_ids() => Some(self.numbers.get(&id).copied().unwrap_or(0)),
            literal => Some(literal),
        }
    }
}

impl Position {
    fn new(file: Id, line: u32, column: u32) -> Self {
        let column = column.try_into().unwrap_or(0);
        Self {
            file,
            line,
            column,
            ..Self::default()
        }
    }
}
