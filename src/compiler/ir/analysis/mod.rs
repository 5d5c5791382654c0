//! Finds, in optimised IR, what memory each kernel uses and how long it can run.
//!
//! Each function gets a summary in terms of its parameters, callees first. The scheduler leaves
//! out barriers and time slicing on the strength of the result, so whatever is not understood gives
//! no summary at all: inline assembly, indirect and recursive calls, and unknown instructions.

mod body;
mod control;
mod effects;
mod function;
mod sources;
mod summary;
mod work;

use std::collections::{HashMap, HashSet};

use self::body::Body;
use self::effects::Callee;
use self::sources::Sources;
use self::summary::{Summary, Time};
use super::module::{Function, Module};
use crate::compiler::facts::{Accesses, Facts, KernelFacts};
use crate::compiler::symbols::name_of;

/// Deeper chains of calls are not followed, to spare the application's stack.
const MOST_DEPTH: usize = 32;

pub fn facts_of(module: &Module) -> Facts {
    let mut analysis = Analysis {
        functions: module.functions.iter().map(|f| (&*f.name, f)).collect(),
        attributes: (module.globals.iter())
            .filter_map(|line| line.strip_prefix("attributes ")?.split_once(" = "))
            .collect(),
        callees: HashMap::new(),
    };
    let kernels = module.functions.iter().filter(|f| f.is_kernel());
    let facts = kernels.filter_map(|kernel| {
        let summary = analysis.summarise(kernel, 0)?;
        Some((name_of(&kernel.name).into(), facts_from(&summary)))
    });
    Facts(facts.collect())
}

struct Analysis<'a> {
    functions: HashMap<&'a str, &'a Function>,
    /// The text of each group, by its `#` and number.
    attributes: HashMap<&'a str, &'a str>,
    /// `None` for a function that is not understood.
    callees: HashMap<&'a str, Option<Callee>>,
}

impl<'a> Analysis<'a> {
    fn summarise(&mut self, function: &'a Function, depth: usize) -> Option<Summary> {
        let body = Body::parse(function).filter(|_| depth < MOST_DEPTH)?;
        let called: HashSet<_> = body.instructions().filter_map(|it| it.callee()).collect();
        for name in called {
            if !self.callees.contains_key(name) {
                // A recursive call finds this.
                self.callees.insert(name, None);
                let callee = self.describe(name, depth + 1);
                self.callees.insert(name, callee);
            }
        }
        function::summarise(&body, &|name| *self.callees.get(name)?)
    }

    fn describe(&mut self, name: &str, depth: usize) -> Option<Callee> {
        let function = *self.functions.get(name).filter(|f| !f.is_kernel())?;
        if !function.body.is_empty() {
            return self.summarise(function, depth).map(Callee::Defined);
        }
        let group = (function.header.split(' ')).find_map(|word| self.attributes.get(word));
        Callee::intrinsic(name, group?)
    }
}

fn facts_from(kernel: &Summary) -> KernelFacts {
    // A pointer of unknown origin may well point into an argument's memory.
    let written = match kernel.writes.has(Sources::UNKNOWN) {
        true => kernel.parameters,
        false => kernel.writes,
    };
    KernelFacts {
        bounds: match kernel.time {
            Time::Bounded(work) => Some([work.instructions, work.accesses, work.atomics]),
            Time::Follows(_) => None,
        },
        loops_follow: match kernel.time {
            Time::Follows(it) if !it.has(Sources::UNKNOWN) => Some(it.parameters().collect()),
            _ => None,
        },
        written: written.parameters().collect(),
        reaches_beyond_arguments: (kernel.reads | kernel.writes).has(Sources::UNKNOWN),
        polls: Some(
            kernel.listens && matches!(kernel.time, Time::Follows(it) if it.has(Sources::UNKNOWN)),
        ),
        accesses: Some(Accesses {
            read: kernel.reads.parameters().collect(),
            written: kernel.writes.parameters().collect(),
            writes_beyond_arguments: kernel.writes.has(Sources::UNKNOWN),
        }),
    }
}
