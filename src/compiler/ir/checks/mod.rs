//! Adds the debugger's checks to the front end's IR.
//!
//! This comes before the optimiser, which would drop or move a wrong access, and then removes the
//! checks that it can prove. Each pointer gets two more values: the object that it was derived from,
//! and its offset there. `bounds` works those out, `guards` puts a test around each access, and
//! builtins/check_*.cl has the code that the tests call.

mod accesses;
mod body;
mod bounds;
mod debug_info;
mod guards;
mod layout;
mod located;
mod pixels;
mod races;
mod runtime;
mod syntax;
mod values;
mod variables;

use std::collections::{HashMap, HashSet};

pub use runtime::allow_speculation;
pub use syntax::Signature;

use self::accesses::Barrier;
use self::body::Program;
use self::debug_info::{Numbering, node_of};
use self::layout::Types;
use self::runtime::Calls;
use super::instruction::symbols_in;
use super::module::{Function, Module};
use crate::compiler::places::{Places, SourceTexts};

/// The module must have debug information, which it loses.
pub fn add(module: &mut Module, texts: &mut SourceTexts, finds_races: bool) -> Places {
    // Earlier edits may have put several instructions in one entry.
    let old = Module::parse(module.to_string().as_bytes());
    let definitions = Vec::from_iter(old.functions.iter().filter(|it| is_the_programs(it)));
    let variables = old.globals.iter().filter(|line| line.starts_with('@'));
    let numbering = Numbering::new(&old.globals, texts);
    let is_foreign =
        |it: &&&Function| !node_of(&it.header).is_some_and(|it| numbering.is_in_own_file(it));
    let mut program = Program {
        foreign: definitions
            .iter()
            .filter(is_foreign)
            .map(|it| &*it.name)
            .collect(),
        finds_races,
        types: Types::new(&old.globals),
        numbering,
        calls: Calls::default(),
        globals: variables.filter_map(|it| it.split_once(" = ")).collect(),
        global_pointers: HashMap::new(),
        defined: definitions.iter().map(|it| &*it.name).collect(),
        extended: only_called(&old, &definitions),
        with_barriers: with_barriers(&definitions),
    };
    let edit = |function| match is_the_programs(function) {
        true => body::with_checks(function, &mut program),
        false => function.clone(),
    };
    module.functions = old.functions.iter().map(edit).collect();
    module.append(&program.calls.declarations());
    // A function that the source calls pure now reports, and returns through the state.
    for group in module.attribute_groups() {
        if let Some((before, rest)) = group.split_once(" memory(") {
            *group = [before, rest.split_once(')').map_or("", |it| it.1)].concat();
        }
    }
    debug_info::strip(module);
    program.numbering.finish()
}

/// For the optimised program.
pub fn finish(module: &mut Module, wave_size: u32) {
    runtime::ask_the_wave(module, wave_size);
    // The counts of calls become a profile for the linker, which LLVM 19 cannot write for a GPU.
    for line in module.globals.iter_mut().filter(|it| it.starts_with('!')) {
        if line.contains(r#" !"CG Profile", "#) {
            *line = line.replace("CG Profile", "unused");
        }
    }
}

fn is_the_programs(function: &Function) -> bool {
    !function.body.is_empty() && !function.name.starts_with("__rescl.printf.")
}

/// The functions whose every use is a call, so that their parameters can change.
fn only_called<'a>(module: &'a Module, definitions: &[&'a Function]) -> HashSet<&'a str> {
    let functions = definitions.iter().filter(|it| !it.is_kernel());
    let mut names: HashSet<_> = functions.map(|it| &*it.name).collect();
    let in_code = definitions
        .iter()
        .flat_map(|it| it.instructions())
        .flat_map(|it| symbols_in(it.rest).skip(usize::from(Signature::of_call(it).is_some())));
    let in_variables =
        (module.globals.iter().filter(|it| it.starts_with('@'))).flat_map(|it| symbols_in(it));
    for name in in_code.chain(in_variables) {
        names.remove(name);
    }
    names
}

/// The functions from which a barrier can be reached.
fn with_barriers<'a>(definitions: &[&'a Function]) -> HashSet<&'a str> {
    let (mut callers, mut pending) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for function in definitions {
        for call in function.instructions().filter_map(Signature::of_call) {
            callers.entry(call.name).or_default().push(&*function.name);
            pending.extend(Barrier::of(&call).map(|_| &*function.name));
        }
    }
    let mut found = HashSet::new();
    while let Some(name) = pending.pop() {
        if found.insert(name) {
            pending.extend(callers.get(name).into_iter().flatten());
        }
    }
    found
}
