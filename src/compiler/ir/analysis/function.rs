//! Summarises one function, by following origins and inputs along its values.

use super::body::Body;
use super::control;
use super::effects::{Callee, Effect, is_descriptor};
use super::sources::{Flow, Sources};
use super::summary::{Summary, Time};
use super::work::Work;
use crate::compiler::ir::instruction::Instruction;

const LOCAL: &str = "ptr addrspace(3)";
const CONSTANT: &str = "ptr addrspace(4)";
/// A filter reads the corners of a cube, each of up to 16 bytes.
const MOST_SAMPLED_BYTES: u32 = 8 * 16;
const PRIVATE: &str = "ptr addrspace(5)";

struct Step<'a> {
    block: usize,
    instruction: Instruction<'a>,
    result: Option<usize>,
    effect: Effect<'a>,
}

struct Function<'a> {
    body: &'a Body<'a>,
    steps: Vec<Step<'a>>,
    /// Of each value.
    origins: Vec<Sources>,
    /// The origins of pointers into the argument segment.
    arguments: Sources,
}

pub fn summarise(body: &Body, callees: &dyn Fn(&str) -> Option<Callee>) -> Option<Summary> {
    let function = Function::new(body, callees)?;
    let (reads, writes, result_origins) = function.memory();
    let (time, result_inputs) = function.time();
    Some(Summary {
        parameters: (0..body.parameters.len()).map(Sources::parameter).collect(),
        reads,
        writes,
        listens: function.steps.iter().any(Step::listens),
        time,
        result_origins,
        result_inputs,
    })
}

impl Step<'_> {
    /// Only an atomic for all devices is sure to see the host's writes, but programs also poll with
    /// other atomic loads and with volatile ones.
    fn listens(&self) -> bool {
        let Instruction { rest, .. } = self.instruction;
        let is_global = |pointer: &str| ![LOCAL, PRIVATE].iter().any(|it| pointer.starts_with(it));
        let is_for_all_devices = || !rest.contains(" syncscope(") || rest.contains(r#"("one-as")"#);
        match &self.effect {
            Effect::Loads(pointer, _) => {
                is_global(pointer)
                    && (rest.starts_with("atomic ") || self.instruction.has_flag(&["volatile"]))
            }
            Effect::Updates(pointer) => is_global(pointer) && is_for_all_devices(),
            Effect::Calls(callee, _) => callee.listens,
            _ => false,
        }
    }
}

impl<'a> Function<'a> {
    fn new(body: &'a Body<'a>, callees: &dyn Fn(&str) -> Option<Callee>) -> Option<Self> {
        let mut steps = Vec::new();
        for (block, instructions) in body.blocks.iter().enumerate() {
            for instruction in instructions {
                steps.push(Step {
                    block,
                    instruction: *instruction,
                    result: body.result_of(instruction),
                    effect: Effect::of(instruction, callees)?,
                });
            }
        }
        // Clang passes a kernel's structures as pointers to their place in the segment.
        let structures = (body.parameters.iter().enumerate())
            .filter(|(_, parameter)| body.is_kernel && parameter.contains(" byref("))
            .map(|(index, _)| Sources::parameter(index));
        let mut function = Self {
            body,
            steps,
            origins: Vec::new(),
            arguments: structures.chain([Sources::HIDDEN]).collect(),
        };
        // The first round shows which loads take a pointer from the hidden arguments.
        function.origins = function.trace_pointers(&|_| false);
        let is_hidden = |pointer: &str| function.origins_of(pointer) == Sources::HIDDEN;
        function.origins = function.trace_pointers(&is_hidden);
        Some(function)
    }

    fn trace_pointers(&self, is_hidden: &dyn Fn(&str) -> bool) -> Vec<Sources> {
        let body = self.body;
        let mut flow = Flow::new(body.parameters.len(), body.value_count());
        for step in &self.steps {
            let Some(result) = step.result else { continue };
            let (own, operands) = match &step.effect {
                Effect::Forwards(them) | Effect::Merges(them) => (Sources::NONE, them.clone()),
                Effect::Allocates => (Sources::OWN, Vec::new()),
                Effect::Loads(pointer, _) if is_hidden(pointer) => (Sources::OWN, Vec::new()),
                // A descriptor stands for the image that it was loaded from.
                Effect::Loads(pointer, _)
                    if pointer.starts_with(CONSTANT) && is_descriptor(step.instruction.rest) =>
                {
                    (Sources::NONE, vec![*pointer])
                }
                Effect::GivesHiddenArguments => (Sources::HIDDEN, Vec::new()),
                Effect::Calls(callee, arguments) => passed(callee.result_origins, arguments),
                _ => (Sources::UNKNOWN, Vec::new()),
            };
            flow.seed(result, own);
            for operand in operands {
                match body.values_in(operand).last() {
                    Some(value) => flow.connect([value], result),
                    None => flow.seed(result, origins_of_constant(operand)),
                }
            }
        }
        flow.solve()
    }

    fn origins_of(&self, pointer: &str) -> Sources {
        let value = self.body.values_in(pointer).last();
        value.map_or_else(|| origins_of_constant(pointer), |it| self.origins[it])
    }

    fn is_in_arguments(&self, pointer: &str) -> bool {
        self.arguments.has(self.origins_of(pointer))
    }

    /// The origins of what it reads, of what it writes, and of its result.
    fn memory(&self) -> (Sources, Sources, Sources) {
        let [mut reads, mut writes, mut result] = [Sources::NONE; 3];
        let global = |pointer: &str| match [LOCAL, PRIVATE].iter().any(|it| pointer.starts_with(it))
        {
            true => Sources::NONE,
            false => self.origins_of(pointer),
        };
        for step in &self.steps {
            match &step.effect {
                Effect::Loads(pointer, _) => reads |= global(pointer),
                Effect::Stores(pointer, _) | Effect::Updates(pointer) => writes |= global(pointer),
                Effect::Moves { to, from, .. } => {
                    reads |= from.map_or(Sources::NONE, global);
                    writes |= global(to);
                }
                Effect::UsesImage {
                    descriptor,
                    writes: true,
                } => writes |= self.origins_of(descriptor),
                Effect::UsesImage { descriptor, .. } => reads |= self.origins_of(descriptor),
                Effect::Calls(callee, arguments) => {
                    for (ours, theirs) in [(&mut reads, callee.reads), (&mut writes, callee.writes)]
                    {
                        let (own, pointers) = passed(theirs, arguments);
                        *ours |= own | pointers.into_iter().map(global).collect();
                    }
                }
                Effect::Returns => result |= self.origins_of(step.instruction.rest),
                _ => {}
            }
        }
        (reads, writes, result)
    }

    /// Its time, and the inputs of its result.
    fn time(&self) -> (Time, Sources) {
        let body = self.body;
        let Some(dependences) = control::dependences(&body.successors) else {
            return (Time::Follows(Sources::UNKNOWN), Sources::UNKNOWN);
        };
        // After the values come two nodes for each block, and two for the answers.
        let runs = |block: usize| body.value_count() + 2 * block;
        let goes_to = |block: usize| runs(block) + 1;
        let (loops, returned) = (runs(body.blocks.len()), goes_to(body.blocks.len()));
        let mut flow = Flow::new(body.parameters.len(), returned + 1);
        for (branch, block) in dependences {
            flow.connect([goes_to(branch)], runs(block));
        }
        let headers = control::loop_headers(&body.successors);
        let mut work = headers.is_empty().then(Work::default);
        flow.connect(headers.into_iter().map(runs), loops);
        let values = |(own, operands): (Sources, Vec<&str>), to: usize, flow: &mut Flow| {
            flow.seed(to, own);
            flow.connect(operands.iter().flat_map(|it| body.values_in(it)), to);
        };
        for step in &self.steps {
            let (block, operands) = (step.block, vec![step.instruction.rest]);
            let inputs = match &step.effect {
                Effect::Calls(callee, arguments) => passed(callee.result_inputs, arguments),
                Effect::Loads(pointer, _) if self.is_in_arguments(pointer) => {
                    (Sources::NONE, operands)
                }
                Effect::Loads(..)
                | Effect::Updates(_)
                | Effect::UsesImage { .. }
                | Effect::CrossesLanes => (Sources::UNKNOWN, operands),
                _ => (Sources::NONE, operands),
            };
            let target = match step.instruction.opcode {
                "br" | "switch" => Some(goes_to(block)),
                "ret" => Some(returned),
                _ => step.result,
            };
            if let Some(target) = target {
                values(inputs, target, &mut flow);
                match &step.effect {
                    Effect::Merges(all) => {
                        flow.connect(all.iter().map(|it| goes_to(body.block_of(it))), target)
                    }
                    _ if step.result.is_none() => flow.connect([runs(block)], target),
                    _ => {}
                }
            }
            match self.work_of(step) {
                Ok(more) => work.iter_mut().for_each(|work| work.add(more)),
                Err(inputs) => {
                    work = None;
                    values(inputs, loops, &mut flow);
                    flow.connect([runs(block)], loops);
                }
            }
        }
        let inputs = flow.solve();
        let time = work.map_or(Time::Follows(inputs[loops]), Time::Bounded);
        (time, inputs[returned])
    }

    /// If the step is a loop of its own, the error has what decides its length.
    fn work_of(&self, step: &Step<'a>) -> Result<Work, (Sources, Vec<&'a str>)> {
        let mut work = Work::of(&step.instruction);
        let access = |pointer: &str, bytes| {
            let is_near = pointer.starts_with(LOCAL) || self.is_in_arguments(pointer);
            Work::of_access(bytes, !is_near)
        };
        match &step.effect {
            Effect::Loads(pointer, bytes) | Effect::Stores(pointer, bytes) => {
                work.add(access(pointer, bytes.ok_or((Sources::NONE, Vec::new()))?));
            }
            Effect::UsesImage { .. } => work.add(Work::of_access(MOST_SAMPLED_BYTES, true)),
            Effect::Updates(pointer) => work.atomics = u32::from(!pointer.starts_with(LOCAL)),
            Effect::Moves { to, from, size } => {
                let bytes = size.parse().map_err(|_| (Sources::NONE, vec![*size]))?;
                (from.iter().chain([to])).for_each(|pointer| work.add(access(pointer, bytes)));
            }
            Effect::Calls(callee, arguments) => match callee.time {
                Time::Bounded(more) => work.add(more),
                Time::Follows(inputs) => return Err(passed(inputs, arguments)),
            },
            // The caller would not see that its later loops depend on this.
            Effect::EndsWave if !self.body.is_kernel => return Err((Sources::UNKNOWN, Vec::new())),
            _ => {}
        }
        Ok(work)
    }
}

/// Splits a callee's sources into those that are no parameters, and the arguments for the others.
fn passed<'a>(sources: Sources, arguments: &[&'a str]) -> (Sources, Vec<&'a str>) {
    let arguments = sources.parameters().map(|index| arguments[index]);
    (sources.without_parameters(), arguments.collect())
}

/// A null pointer is of unknown origin too, since an address can be added to it.
fn origins_of_constant(operand: &str) -> Sources {
    let is_number = ["inttoptr", " null", "ptrtoint"]
        .iter()
        .any(|it| operand.contains(it));
    let is_undefined = operand.contains(" poison") || operand.contains(" undef");
    match !is_number && (operand.contains('@') || is_undefined) {
        true => Sources::OWN,
        false => Sources::UNKNOWN,
    }
}
