//! A function's blocks, and the branches between them.

use std::fmt::Write;

use foldhash::HashMap;
use spirv::{FunctionParameterAttribute, LoopControl, Op};

use crate::compiler::options::CodeFlags;
use crate::compiler::spirv::body::{Body, Local};
use crate::compiler::spirv::debug_entries::Position;
use crate::compiler::spirv::flow::Flow;
use crate::compiler::spirv::functions::{Function, Functions};
use crate::compiler::spirv::globals::Globals;
use crate::compiler::spirv::lines::declaring;
use crate::compiler::spirv::template::Template;
use crate::compiler::spirv::types::{Type, Value};
use crate::compiler::spirv::words::{Id, Instruction, Result, for_each, require, signed};

const ENDINGS: [Op; 6] = [
    Op::Branch,
    Op::BranchConditional,
    Op::Switch,
    Op::Return,
    Op::ReturnValue,
    Op::Unreachable,
];

struct Block<'a> {
    label: Id,
    /// Up to the one that ends it.
    instructions: &'a [Instruction<'a>],
    /// The position at its start.
    position: Position,
    /// A switch's default comes first.
    successors: Vec<usize>,
    /// The metadata for the branches back to it.
    loop_hint: Option<String>,
    phis: Vec<(Instruction<'a>, Value)>,
    text: String,
}

pub fn write_function<'a>(
    function: &Function<'a>,
    functions: &Functions<'a>,
    template: &Template,
    flags: CodeFlags,
    globals: &mut Globals<'a>,
) -> Result<()> {
    let blame = |reason| function.start.blame(reason);
    globals.output.define(&function.symbol).map_err(blame)?;
    let mut header = function.header(globals).map_err(blame)?;
    if let Some(lines) = &mut globals.lines {
        header += &lines.begin_function(
            function.id,
            &function.name,
            &globals.annotations,
            &mut globals.output,
        );
    }
    let mut blocks = blocks_of(function, globals)?;
    let flow = Flow::new(&Vec::from_iter(
        blocks.iter().map(|it| it.successors.clone()),
    ));
    let order = flow.order.clone();
    let mut body = Body::new(function, functions, template, flags, globals, flow);
    body.move_to(blocks[0].position);
    body.take_parameters().map_err(blame)?;
    let lifetimes = body.marks_only_variables();
    for &index in &order {
        body.write_block(index, &mut blocks, lifetimes)?;
    }
    let mut phis = vec![String::new(); blocks.len()];
    for &index in &order {
        for (phi, result) in &blocks[index].phis {
            phis[index] += &body
                .phi(*phi, result, index, &blocks)
                .map_err(|reason| phi.blame(reason))?;
        }
    }
    let mut text = format!(
        "{header} {{\nb0:\n{}{}{}",
        body.variables, body.prologue, blocks[0].text
    );
    for &index in &order[1..] {
        let _ = write!(text, "b{index}:\n{}{}", phis[index], blocks[index].text);
    }
    globals.output.line(text + "}");
    Ok(())
}

fn blocks_of<'a>(function: &Function<'a>, globals: &Globals) -> Result<Vec<Block<'a>>> {
    let (mut blocks, mut indices, mut position) =
        (Vec::new(), HashMap::default(), Position::default());
    for all in function.body.chunk_by(|_, next| next.op != Op::Label) {
        for_each(&all[..1], |label| {
            let last = all
                .iter()
                .rposition(|it| !globals.annotations.is_remark(*it))
                .unwrap_or(0);
            require!(
                ENDINGS.contains(&all[last].op),
                "its block ends with Op{:?}",
                all[last].op
            );
            require!(
                indices.insert(label.word(0)?, blocks.len()).is_none(),
                "it is defined twice"
            );
            blocks.push(Block {
                label: label.word(0)?,
                instructions: &all[1..=last],
                position,
                successors: Vec::new(),
                loop_hint: None,
                phis: Vec::new(),
                text: String::new(),
            });
            Ok(())
        })?;
        // Khronos's translator does not repeat a line at the start of a block.
        if let Some(lines) = &globals.lines {
            position = all.iter().fold(position, |before, it| {
                (lines
                    .entries
                    .position_after(*it, before, &globals.annotations))
                .unwrap_or(before)
            });
        }
    }
    let mut selectors = Selectors::default();
    for Block {
        instructions,
        successors,
        ..
    } in &mut blocks
    {
        for_each(&instructions[instructions.len() - 1..], |it| {
            let labels = match it.op {
                Op::Branch => vec![it.word(0)?],
                Op::BranchConditional => vec![it.word(1)?, it.word(2)?],
                Op::Switch => {
                    let words = selectors.words_of(it.word(0)?, function, globals);
                    let cases = it
                        .words_from(2)
                        .chunks(words + 1)
                        .map(|case| case[case.len() - 1]);
                    [it.word(1)?].into_iter().chain(cases).collect()
                }
                _ => Vec::new(),
            };
            for label in labels {
                let index = indices.get(&label).filter(|&&it| it > 0);
                successors
                    .push(*index.ok_or_else(|| format!("%{label} is not a block to branch to"))?);
            }
            Ok(())
        })?;
    }
    Ok(blocks)
}

/// The size of a switch's literals depends on the type of its selector, and so the edges of the blocks
/// do, before any instruction has been read.
#[derive(Default)]
struct Selectors(Option<HashMap<Id, Type>>);

impl Selectors {
    fn words_of(&mut self, selector: Id, function: &Function, globals: &Globals) -> usize {
        let types = self.0.get_or_insert_with(|| {
            let results = function
                .body
                .iter()
                .filter(|it| !matches!(it.op, Op::Line | Op::Label));
            let results = results
                .filter_map(|it| Some((it.word(1).ok()?, globals.ty(it.word(0).ok()?).ok()?)));
            results.chain(function.parameters.iter().cloned()).collect()
        });
        let ty = types
            .get(&selector)
            .or(globals.values.get(&selector).map(|it| &it.0));
        ty.map_or(1, |it| it.bits().div_ceil(32) as usize)
    }
}

impl<'a> Body<'a, '_> {
    fn move_to(&mut self, position: Position) {
        let Globals {
            lines,
            annotations,
            output,
            ..
        } = &mut *self.globals;
        if let Some(lines) = lines {
            self.location = lines.location(position, annotations, output);
        }
    }

    fn take_parameters(&mut self) -> Result<()> {
        for (index, (id, ty)) in self.function.parameters.iter().enumerate() {
            let mut value = Value::new(ty, format!("%p{index}"));
            if self
                .globals
                .annotations
                .has_attribute(*id, FunctionParameterAttribute::ByVal)
            {
                let (copy, size) = (self.variable(ty, *id)?, self.globals.pointee(ty)?.size);
                let alignment = self.globals.stated_alignment(*id)?.unwrap_or(1);
                self.copy(
                    [(&copy, alignment), (&value, alignment)],
                    &Value::int(64, size),
                    false,
                )?;
                value = self.in_space_of(&copy, ty)?;
            }
            self.define(*id, Local::Value(value))?;
        }
        Ok(())
    }

    /// LLVM takes marks of lifetime only on variables, and a variable needs all its marks or none.
    fn marks_only_variables(&self) -> bool {
        let mut variables = HashMap::default();
        self.function
            .body
            .iter()
            .all(|it| match (it.op, it.operands) {
                (Op::Variable, &[_, id, _]) | (Op::UntypedVariableKHR, &[_, id, _, _]) => {
                    variables.insert(id, ()).is_none()
                }
                (Op::Bitcast, &[_, id, from]) if variables.contains_key(&from) => {
                    variables.insert(id, ()).is_none()
                }
                (Op::LifetimeStart | Op::LifetimeStop, [pointer, ..]) => {
                    variables.contains_key(pointer)
                }
                _ => true,
            })
    }

    fn write_block(
        &mut self,
        index: usize,
        blocks: &mut [Block<'a>],
        keeps_lifetimes: bool,
    ) -> Result<()> {
        self.block = index;
        self.move_to(blocks[index].position);
        let instructions = blocks[index].instructions;
        let (inner, ending) = instructions.split_at(instructions.len() - 1);
        for_each(inner, |it| {
            match it.op {
                _ if self.globals.annotations.is_remark(it) => self.remark(it),
                Op::Phi => {
                    let ty = self.globals.ty(it.word(0)?)?;
                    require!(index > 0, "it is in the first block");
                    let result = ty.require_values().map(|()| self.fresh(&ty))?;
                    self.define(it.word(1)?, Local::Value(result.clone()))?;
                    blocks[index].phis.push((it, result));
                }
                Op::SelectionMerge => {}
                Op::LoopMerge => blocks[index].loop_hint = self.loop_hint(it.skip(2))?,
                Op::LoopControlINTEL => blocks[index].loop_hint = self.loop_hint(it)?,
                Op::LifetimeStart | Op::LifetimeStop if keeps_lifetimes => {
                    self.mark_lifetime(it)?
                }
                Op::LifetimeStart | Op::LifetimeStop => {}
                _ => self.add(it)?,
            }
            self.globals.output.budget.spend(0)
        })?;
        for_each(ending, |it| self.end_block(it, blocks))?;
        blocks[index].text = std::mem::take(&mut self.text);
        Ok(())
    }

    fn remark(&mut self, it: Instruction) {
        let Globals {
            lines: Some(lines),
            annotations,
            output,
            ..
        } = &mut *self.globals
        else {
            return;
        };
        if let Some(position) = lines
            .entries
            .position_after(it, lines.position, annotations)
        {
            self.move_to(position);
        } else if let Some((id, node)) = lines.declaration(it, annotations, output)
            && let Ok(Some(Local::Value(variable))) = self.local(id).map(|it| it.cloned())
            && variable.ty.space().is_ok()
        {
            let call = declaring(variable, &node, &mut self.globals.output);
            self.emit(call);
        }
    }

    /// `it` starts at the mask.
    fn loop_hint(&mut self, it: Instruction) -> Result<Option<String>> {
        let control = LoopControl::from_bits_truncate(it.word(0)?);
        let with_operands = LoopControl::DEPENDENCY_LENGTH
            | LoopControl::MIN_ITERATIONS
            | LoopControl::MAX_ITERATIONS
            | LoopControl::ITERATION_MULTIPLE
            | LoopControl::PEEL_COUNT;
        let hint = if control.contains(LoopControl::DONT_UNROLL) {
            r#"disable""#.into()
        } else if control.contains(LoopControl::PARTIAL_COUNT) {
            let count = it.word(1 + (control & with_operands).bits().count_ones() as usize)?;
            format!(r#"count", i32 {}"#, count.clamp(1, u16::MAX.into()))
        } else if control.contains(LoopControl::UNROLL) {
            r#"enable""#.into()
        } else {
            return Ok(None);
        };
        let output = &mut self.globals.output;
        let hint = output.node(format_args!(r#"!{{!"llvm.loop.unroll.{hint}}}"#));
        let own = output.next_node();
        Ok(Some(format!(
            ", !llvm.loop {}",
            output.node(format_args!("distinct !{{{own}, {hint}}}"))
        )))
    }

    fn end_block(&mut self, it: Instruction, blocks: &[Block]) -> Result<()> {
        let Block {
            successors,
            loop_hint,
            ..
        } = &blocks[self.block];
        let header = successors
            .iter()
            .find(|&&it| self.flow.dominates(it, self.block));
        let hint = header.and_then(|&it| blocks[it].loop_hint.as_deref().or(loop_hint.as_deref()));
        let (hint, returns) = (hint.unwrap_or_default(), &self.function.returns);
        let line = match (it.op, &successors[..]) {
            (Op::Branch, [next]) => format!("br label %b{next}{hint}"),
            (Op::BranchConditional, [one, other]) => {
                let condition = self.value(it.word(0)?)?.retyped(&Type::bool())?;
                format!("br {condition}, label %b{one}, label %b{other}{hint}")
            }
            (Op::Switch, [default, targets @ ..]) => self.switch(it, *default, targets)?,
            (Op::Return, _) => Type::void().require(returns).map(|()| "ret void".into())?,
            (Op::ReturnValue, _) => format!("ret {}", self.value(it.word(0)?)?.retyped(returns)?),
            _ => "unreachable".into(),
        };
        self.emit(line);
        self.globals.output.budget.spend(0)
    }

    fn switch(&mut self, it: Instruction, default: usize, targets: &[usize]) -> Result<String> {
        let selector = self.value(it.word(0)?)?;
        let (ty, bits) = (&selector.ty, selector.ty.bits());
        require!(ty.is_scalar() && ty.has_ints(), "its selector is a {ty}");
        let (mut line, mut seen) = (
            format!("switch {selector}, label %b{default} ["),
            HashMap::default(),
        );
        let stride = 1 + bits.div_ceil(32) as usize;
        require!(
            it.operands.len() == 2 + stride * targets.len(),
            "its cases do not fit its selector"
        );
        for (index, target) in targets.iter().enumerate() {
            let number = signed(it.number(2 + index * stride, bits)?, bits);
            require!(
                seen.insert(number, ()).is_none(),
                "it has the case {number} twice"
            );
            let _ = write!(line, " {ty} {number}, label %b{target}");
        }
        Ok(line + " ]")
    }

    /// LLVM wants a value for each edge, and SPIR-V gives one for each block.
    fn phi(
        &mut self,
        it: Instruction,
        result: &Value,
        block: usize,
        blocks: &[Block],
    ) -> Result<String> {
        let incoming = HashMap::from_iter(
            it.words_from(2)
                .as_chunks()
                .0
                .iter()
                .map(|&[value, label]| (label, value)),
        );
        let mut pairs = Vec::new();
        for predecessor in self.flow.predecessors[block].clone() {
            let label = blocks[predecessor].label;
            let id = incoming
                .get(&label)
                .ok_or_else(|| format!("it has no value for the block %{label}"))?;
            self.block = predecessor;
            let pair = format!(
                "[ {}, %b{predecessor} ]",
                self.value(*id)?.retyped(&result.ty)?.text
            );
            self.globals.output.budget.spend(pair.len())?;
            pairs.push(pair);
        }
        Ok(format!(
            "  {} = phi {} {}\n",
            result.text,
            result.ty,
            pairs.join(", ")
        ))
    }
}
