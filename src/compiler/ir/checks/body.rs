//! Writes a function anew, instruction by instruction, with its checks.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use super::accesses::{Barrier, Effects};
use super::debug_info::{Numbering, declaration, node_of};
use super::layout::Types;
use super::runtime::{Calls, PAIR, STATE, STATE_BYTES};
use super::syntax::{Signature, Space, Typed, take_type};
use super::values::{Deferred, Number, Pointer};
use super::variables::Variables;
use crate::compiler::check_record::{Does, site};
use crate::compiler::ir::functions::with_attribute;
use crate::compiler::ir::instruction::{Instruction, split_list};
use crate::compiler::ir::module::{Function, source_name};

/// So that a short loop is still unrolled when it looks for races. The default is 300.
const MORE_UNROLLING: &str = r#" "amdgpu-unroll-threshold"="2000""#;
/// The instructions that end a block, and a call that is not direct.
const LEAVING: [&str; 5] = ["br", "switch", "ret", "unreachable", "call"];

const CALLER: &str = "i32 %check.caller";

/// What the functions of a module share while they are edited.
pub struct Program<'a> {
    pub finds_races: bool,
    pub types: Types<'a>,
    pub numbering: Numbering<'a>,
    pub calls: Calls,
    /// The line of each variable at program scope, by its `@` and name.
    pub globals: HashMap<&'a str, &'a str>,
    pub global_pointers: HashMap<&'a str, Option<Pointer<'a>>>,
    pub defined: HashSet<&'a str>,
    /// The functions that are given the state, and the offset and object of each pointer.
    pub extended: HashSet<&'a str>,
    pub with_barriers: HashSet<&'a str>,
    /// The functions of system headers, and those with no source. If they are extended, they are also
    /// given the site in the program's own source that has led to them, or 0.
    pub foreign: HashSet<&'a str>,
}

pub struct Body<'a, 'p> {
    pub program: &'p mut Program<'a>,
    pub variables: Variables<'a>,
    pub pointers: HashMap<&'a str, Pointer<'a>>,
    /// For a private variable, one of its size whose bytes are not zero once they have been written.
    pub written: HashMap<&'a str, (String, u64)>,
    /// It is given the state of its work-item, or is the kernel that has it.
    pub has_state: bool,
    returns_bounds: bool,
    knows_caller: bool,
    lines: Vec<String>,
    names: u32,
    /// The label of the block that is being written.
    pub block: String,
    /// For each of the old blocks, the last of those that it has become.
    last_parts: HashMap<String, String>,
    /// The line of each `phi`, and the names of its offset and object if it is a pointer.
    phis: Vec<(usize, Instruction<'a>, Option<[String; 2]>)>,
    /// The debug node of the latest instruction that had one.
    pub position: &'a str,
    pub deferred: Vec<Deferred<'a>>,
}

pub fn with_checks<'a>(function: &'a Function, program: &mut Program<'a>) -> Function {
    let Some(signature) = Signature::of_header(&function.header) else {
        return function.clone();
    };
    let is_extended = program.extended.contains(&*function.name);
    let knows_caller = is_extended && program.foreign.contains(&*function.name);
    let is_numbered = |it: &&&str| {
        it.rsplit('%')
            .next()
            .is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let mut old_block = match label_of(&function.body[0]) {
        Some(label) => label.into(),
        None => signature
            .arguments
            .iter()
            .filter(is_numbered)
            .count()
            .to_string(),
    };
    let mut body = Body {
        program,
        variables: Variables::of(function),
        pointers: HashMap::new(),
        written: HashMap::new(),
        has_state: is_extended || function.is_kernel(),
        returns_bounds: is_extended,
        knows_caller,
        lines: vec![format!("{old_block}:")],
        names: 0,
        block: old_block.clone(),
        last_parts: HashMap::new(),
        phis: Vec::new(),
        position: "",
        deferred: Vec::new(),
    };
    let header = match is_extended {
        true => signature.extended(&body.take_parameters(&signature)),
        false => function.header.clone(),
    };
    let header = match body.program.finds_races {
        true => with_attribute(&header, MORE_UNROLLING),
        false => header,
    };
    // With a count of calls, LLVM leaves in the blocks of failed tests what only those need.
    let header = format!(
        "{} !prof !{{!\"function_entry_count\", i64 1000}} {{",
        header.trim_end_matches(" {")
    );
    // Variables must stay in the first block, which a check may end.
    let lines = &function.body[usize::from(label_of(&function.body[0]).is_some())..];
    let (variables, rest) = lines.split_at(
        lines
            .iter()
            .take_while(|it| it.contains(" = alloca "))
            .count(),
    );
    variables.iter().for_each(|line| body.add(line));
    if !is_extended {
        body.begin(function, &signature);
    }
    for line in rest {
        if let Some(label) = label_of(line) {
            let last = std::mem::replace(&mut body.block, label.into());
            body.last_parts
                .insert(std::mem::replace(&mut old_block, label.into()), last);
        }
        body.add(line);
    }
    body.last_parts.insert(old_block, body.block.clone());
    body.complete_phis();
    Function {
        name: function.name.clone(),
        header,
        body: body.lines,
    }
}

fn label_of(line: &str) -> Option<&str> {
    Some(line.split_once(':').filter(|_| !line.starts_with(' '))?.0)
}

impl<'a> Body<'a, '_> {
    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("check.{}", self.names)
    }

    pub fn emit(&mut self, instruction: impl Display) {
        self.lines.push(format!("  {instruction}"));
    }

    /// Emits an instruction, and gives its result.
    pub fn value(&mut self, instruction: impl Display) -> String {
        let name = format!("%{}", self.name());
        self.emit(format_args!("{name} = {instruction}"));
        name
    }

    pub fn start_block(&mut self, label: &str) {
        self.lines.push(format!("{label}:"));
        self.block = label.into();
    }

    pub fn call(&mut self, name: &str, arguments: &[&str]) {
        let call = self.program.calls.of("void", name, arguments);
        self.emit(call);
    }

    pub fn call_for(&mut self, returns: &str, name: &str, arguments: &[&str]) -> String {
        let call = self.program.calls.of(returns, name, arguments);
        self.value(call)
    }

    /// Calls a function that gives an offset and an object.
    pub fn call_for_pointer(&mut self, name: &str, arguments: &[&str]) -> Pointer<'a> {
        let pair = self.call_for(PAIR, name, arguments);
        let parts =
            [0, 1].map(|lane| self.value(format_args!("extractelement {PAIR} {pair}, i32 {lane}")));
        Pointer::computed(parts)
    }

    /// The operand that tells the runtime what the present instruction does, and where.
    pub fn site(&mut self, does: Does) -> String {
        let own = self.program.numbering.own_part(self.position);
        let here = site(
            self.program.numbering.place(own.unwrap_or(self.position)),
            does,
        );
        if own.is_some() || !self.knows_caller {
            return format!("i32 {here}");
        }
        let is_known = self.value(format_args!("icmp ne {CALLER}, 0"));
        let there = self.value(format_args!("or {CALLER}, {}", site(0, does)));
        let site = self.value(format_args!(
            "select i1 {is_known}, i32 {there}, i32 {here}"
        ));
        format!("i32 {site}")
    }

    /// What the present instruction gives to a foreign function.
    fn caller_site(&mut self) -> String {
        match self.program.numbering.own_part(self.position) {
            Some(_) => self.site(Does::empty()),
            None if self.knows_caller => CALLER.into(),
            None => "i32 0".into(),
        }
    }

    /// Gives the parameters to add.
    fn take_parameters(&mut self, signature: &Signature<'a>) -> Vec<String> {
        let mut added = Vec::new();
        for parameter in signature.pointers() {
            let parts = [(); 2].map(|()| format!("%{}", self.name()));
            added.extend(parts.iter().map(|it| format!("i64 {it}")));
            self.pointers
                .insert(parameter.value, Pointer::computed(parts));
        }
        added.push(STATE.into());
        added.extend(self.knows_caller.then(|| CALLER.into()));
        added
    }

    /// For a function that has only its own parameters.
    fn begin(&mut self, function: &Function, signature: &Signature<'a>) {
        self.emit(format_args!(
            "%check.state = alloca [{STATE_BYTES} x i8], align 8, addrspace(5)"
        ));
        if !function.is_kernel() {
            return;
        }
        self.fill("%check.state", &Number::Constant(STATE_BYTES), 0);
        let mut indices = (0..).map(|index| format!("i32 {index}"));
        for text in &signature.arguments {
            let Some(parameter) = Typed::parse(text).filter(|it| it.space().is_some()) else {
                continue;
            };
            let pointer = match parameter.space() {
                // A structure, which is among the arguments.
                _ if text.contains(" byref(") => Pointer::unknown(),
                Some(Space::Local) => {
                    let home = self.variables.homes.get(parameter.value);
                    let node = home.and_then(|it| self.variables.usage[it].node);
                    let variable = format!("i32 {}", self.object(0, node, Space::Local));
                    let index = indices.next().unwrap_or_default();
                    self.call_for_pointer("local_argument", &[&index, &variable])
                }
                _ => {
                    let (pointer, index) = (self.as_global(parameter), indices.next());
                    self.call_for_pointer(
                        "global_argument",
                        &[&pointer, &index.unwrap_or_default()],
                    )
                }
            };
            self.pointers.insert(parameter.value, pointer);
        }
        if self.program.with_barriers.contains(&*function.name) {
            self.call("begin_barriers", &[STATE]);
        }
        if self.program.finds_races {
            self.call("begin_races", &[STATE]);
        }
    }

    fn add(&mut self, line: &'a str) {
        if let Some((address, _)) = declaration(line) {
            return self.forget_content(address);
        }
        let Some(instruction) = Instruction::parse(line).filter(|it| !it.opcode.is_empty()) else {
            return self.lines.push(line.into());
        };
        self.position = node_of(line).unwrap_or(self.position);
        let call = Signature::of_call(instruction);
        let goes_elsewhere = call
            .as_ref()
            .map_or(LEAVING.contains(&instruction.opcode), |it| {
                self.program.defined.contains(it.name)
                    || it.name.contains("barrier")
                    || Barrier::of(it).is_some()
            });
        if goes_elsewhere {
            self.examine_deferred();
        }
        if let Some(call) = &call {
            if self.program.extended.contains(call.name) {
                return self.add_own_call(instruction, call);
            } else if self.has_state && !self.program.defined.contains(call.name) {
                if let Some(barrier) = Barrier::of(call) {
                    return self.add_barrier(line, barrier);
                } else if self.program.finds_races && source_name(call.name) == "sub_group_barrier"
                {
                    self.call("sub_group_barrier", &[STATE]);
                }
                self.check_pixel(call);
            }
        }
        match (instruction.opcode, instruction.result) {
            ("phi", Some(result)) => return self.add_phi(instruction, result),
            ("ret", _) if self.returns_bounds => {
                let returned = Typed::parse(instruction.operands()[0]);
                if let Some(returned) = returned.filter(|it| it.space().is_some()) {
                    let [offset, object] = self.pointer(returned).operands();
                    self.call("return", &[STATE, &offset, &object]);
                }
            }
            _ => {}
        }
        let is_own = call.is_some_and(|it| self.program.defined.contains(it.name));
        let effects = Effects::of(instruction, &mut self.program.types).filter(|_| !is_own);
        let was_made = match effects {
            Some(effects) => self.guard(instruction, &effects),
            None => {
                self.lines.push(line.into());
                None
            }
        };
        self.follow_pointers(instruction, was_made);
    }

    fn add_own_call(&mut self, instruction: Instruction<'a>, call: &Signature<'a>) {
        let pointers = Vec::from_iter(call.pointers().map(|it| self.pointer(it)));
        let mut added = Vec::from_iter(pointers.iter().flat_map(Pointer::operands));
        added.push(STATE.into());
        if self.program.foreign.contains(call.name) {
            added.push(self.caller_site());
        }
        // The callee writes the caller's state, which a tail call promises not to do.
        self.lines
            .push(call.extended(&added).replacen(" tail call ", " call ", 1));
        if let Some(result) = instruction
            .result
            .filter(|_| Space::of(call.returns).is_some())
        {
            let pointer = self.call_for_pointer("returned", &[STATE]);
            self.pointers.insert(result, pointer);
        }
    }

    fn add_barrier(&mut self, line: &str, barrier: Barrier<'a>) {
        let site = self.site(Does::empty());
        if self.program.finds_races && matches!(barrier, Barrier::WithFences { is_wide: true, .. })
        {
            self.call("synchronise", &[STATE]);
        }
        self.call("arrive", &[STATE, &site]);
        self.lines.push(line.into());
        self.call("depart", &[STATE, &site]);
        if let (Barrier::WithFences { flags, .. }, true) = (barrier, self.program.finds_races) {
            self.call("next_epoch", &[STATE, &flags.to_string()]);
        }
    }

    /// Its line is written last, when all its blocks and values are known.
    fn add_phi(&mut self, phi: Instruction<'a>, result: &'a str) {
        let is_pointer = take_type(phi.rest).is_some_and(|it| Space::of(it.0).is_some());
        let names = is_pointer.then(|| [(); 2].map(|()| format!("%{}", self.name())));
        self.pointers
            .extend(names.clone().map(|it| (result, Pointer::computed(it))));
        self.phis.push((self.lines.len(), phi, names));
        self.lines.push(String::new());
    }

    fn complete_phis(&mut self) {
        for (index, phi, names) in std::mem::take(&mut self.phis) {
            let (kind, list) = take_type(phi.rest).unwrap_or_default();
            let (mut values, mut offsets, mut objects) = (Vec::new(), Vec::new(), Vec::new());
            for pair in split_list(list)
                .into_iter()
                .filter_map(|it| it.strip_prefix("[ "))
            {
                let (value, label) =
                    (pair.trim_end_matches(" ]").rsplit_once(", %")).unwrap_or_default();
                let label = self
                    .last_parts
                    .get(label)
                    .map_or(label, String::as_str)
                    .to_owned();
                values.push(format!("[ {value}, %{label} ]"));
                if names.is_some() {
                    let pointer = self.known_pointer(value).unwrap_or_else(Pointer::unknown);
                    offsets.push(format!("[ {}, %{label} ]", pointer.offset));
                    objects.push(format!("[ {}, %{label} ]", pointer.object));
                }
            }
            let start = &phi.line[..phi.line.len() - phi.rest.len()];
            self.lines[index] = format!("{start}{kind} {}", values.join(", "));
            for (name, list) in names.into_iter().flatten().zip([offsets, objects]) {
                self.lines[index] += &format!("\n  {name} = phi i64 {}", list.join(", "));
            }
        }
    }
}
