//! What a module says about its ids before it defines them.

use foldhash::HashMap;
use spirv::{Decoration, FunctionParameterAttribute, LinkageType, Op};

use super::words::{Id, Instruction, Result, for_each};
use crate::compiler::variables::HostAccess;

/// The others are hints that the reader has no use for.
const READ: [Decoration; 16] = [
    Decoration::Alignment,
    Decoration::AlignmentId,
    Decoration::BuiltIn,
    Decoration::CPacked,
    Decoration::Constant,
    Decoration::FPFastMathMode,
    Decoration::FPRoundingMode,
    Decoration::FuncParamAttr,
    Decoration::HostAccessINTEL,
    Decoration::LinkageAttributes,
    Decoration::NoSignedWrap,
    Decoration::NoUnsignedWrap,
    Decoration::Restrict,
    Decoration::SaturatedConversion,
    Decoration::SpecId,
    Decoration::Volatile,
];

/// The number that `HostAccessINTEL` had in its draft.
const DRAFT_HOST_ACCESS: u32 = 6147;

/// A decoration, and for `FuncParamAttr` which attribute. An id has at most one of each.
type Key = (Decoration, Option<FunctionParameterAttribute>);

#[derive(Default)]
pub struct Annotations<'a> {
    /// Each instruction has only the operands after the decoration. `HostAccessINTEL` keeps its number.
    decorations: HashMap<Id, Vec<(Key, Instruction<'a>)>>,
    names: HashMap<Id, Vec<u8>>,
    pub strings: HashMap<Id, Vec<u8>>,
    pub instruction_sets: HashMap<Id, InstructionSet>,
    pub entry_points: Vec<Instruction<'a>>,
    /// By function.
    pub execution_modes: HashMap<Id, Vec<Instruction<'a>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InstructionSet {
    OpenCl,
    DebugInfo(DebugVersion),
    NonSemantic,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DebugVersion {
    OpenCl,
    /// From here on, numbers are the ids of constants.
    Shader100,
    /// Khronos's translator has it, and DPC++ writes it.
    Shader200,
}

impl InstructionSet {
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"OpenCL.std" => Self::OpenCl,
            b"OpenCL.DebugInfo.100" | b"SPIRV.debug" => Self::DebugInfo(DebugVersion::OpenCl),
            b"NonSemantic.Shader.DebugInfo.200" => Self::DebugInfo(DebugVersion::Shader200),
            _ if name.starts_with(b"NonSemantic.Shader.DebugInfo.") => {
                Self::DebugInfo(DebugVersion::Shader100)
            }
            _ if name.starts_with(b"NonSemantic.") || name == b"DebugInfo" => Self::NonSemantic,
            _ => Self::Unknown,
        }
    }
}

impl<'a> Annotations<'a> {
    pub fn of(instructions: &[Instruction<'a>]) -> Result<Self> {
        let mut all = Self::default();
        for_each(instructions, |it| all.read(it))?;
        Ok(all)
    }

    fn read(&mut self, it: Instruction<'a>) -> Result<()> {
        match it.op {
            Op::Name => _ = self.names.insert(it.word(0)?, it.string(1)?.0),
            Op::String => _ = self.strings.insert(it.word(0)?, it.string(1)?.0),
            Op::ExtInstImport => {
                let set = InstructionSet::named(&it.string(1)?.0);
                self.instruction_sets.insert(it.word(0)?, set);
            }
            Op::EntryPoint => self.entry_points.push(it),
            Op::ExecutionMode | Op::ExecutionModeId => {
                self.execution_modes
                    .entry(it.word(0)?)
                    .or_default()
                    .push(it);
            }
            Op::Decorate | Op::DecorateId => {
                let decoration = match it.word(1)? {
                    DRAFT_HOST_ACCESS => Some(Decoration::HostAccessINTEL),
                    number => Decoration::from_u32(number).filter(|it| READ.contains(it)),
                };
                let attribute = match decoration {
                    Some(Decoration::FuncParamAttr) => {
                        FunctionParameterAttribute::from_u32(it.word(2)?)
                    }
                    _ => None,
                };
                if let Some(decoration) = decoration {
                    let start = if decoration == Decoration::HostAccessINTEL {
                        1
                    } else {
                        2
                    };
                    self.decorate(it.word(0)?, (decoration, attribute), it.skip(start));
                }
            }
            Op::GroupDecorate => {
                let group = self
                    .decorations
                    .get(&it.word(0)?)
                    .cloned()
                    .unwrap_or_default();
                for &target in it.words_from(1) {
                    for &(key, operands) in &group {
                        self.decorate(target, key, operands);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn decorate(&mut self, target: Id, key: Key, operands: Instruction<'a>) {
        let list = self.decorations.entry(target).or_default();
        list.retain(|it| it.0 != key);
        list.push((key, operands));
    }

    fn find(&self, id: Id, key: Key) -> Option<Instruction<'a>> {
        Some(self.decorations.get(&id)?.iter().find(|it| it.0 == key)?.1)
    }

    pub fn has(&self, id: Id, decoration: Decoration) -> bool {
        self.find(id, (decoration, None)).is_some()
    }

    pub fn has_attribute(&self, id: Id, attribute: FunctionParameterAttribute) -> bool {
        self.find(id, (Decoration::FuncParamAttr, Some(attribute)))
            .is_some()
    }

    /// The operand of a decoration that has one.
    pub fn number(&self, id: Id, decoration: Decoration) -> Option<u32> {
        self.find(id, (decoration, None))?.word(0).ok()
    }

    pub fn name(&self, id: Id) -> Option<&[u8]> {
        self.names
            .get(&id)
            .map(Vec::as_slice)
            .filter(|it| !it.is_empty())
    }

    pub fn linkage(&self, id: Id) -> Result<Option<(Vec<u8>, LinkageType)>> {
        let Some(operands) = self.find(id, (Decoration::LinkageAttributes, None)) else {
            return Ok(None);
        };
        let (name, rest) = operands.string(0)?;
        Ok(Some((name, rest.enumerant(0, LinkageType::from_u32)?)))
    }

    /// The name by which the host knows a variable, and what it may do with it.
    pub fn host_access(&self, id: Id) -> Result<Option<(Vec<u8>, HostAccess)>> {
        let Some(operands) = self.find(id, (Decoration::HostAccessINTEL, None)) else {
            return Ok(None);
        };
        // The draft numbers the accesses from Read on, and has None last.
        let is_draft = operands.word(0)? == DRAFT_HOST_ACCESS;
        let access = operands.word(1)?.wrapping_add(is_draft.into());
        Ok(Some((
            operands.string(2)?.0,
            HostAccess::from_bits_truncate(access),
        )))
    }

    /// The set of an `OpExtInst`.
    pub fn set_of(&self, it: Instruction) -> Option<InstructionSet> {
        let is_extended = matches!(it.op, Op::ExtInst | Op::ExtInstWithForwardRefsKHR);
        let set = it.operands.get(2).filter(|_| is_extended)?;
        self.instruction_sets.get(set).copied()
    }

    /// Whether an instruction changes nothing of what the program does.
    pub fn is_remark(&self, it: Instruction) -> bool {
        use InstructionSet::{DebugInfo, NonSemantic};
        let is_hint = matches!(
            it.op,
            Op::Nop
                | Op::Line
                | Op::NoLine
                | Op::AliasDomainDeclINTEL
                | Op::AliasScopeDeclINTEL
                | Op::AliasScopeListDeclINTEL
        );
        is_hint || matches!(self.set_of(it), Some(DebugInfo(_) | NonSemantic))
    }
}
