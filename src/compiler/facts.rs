//! What the driver has found out about a program's kernels, as the code object stores it.
//!
//! docs/formats/program-binaries.md has the format. A kernel with no entry may do anything.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::kernel::{Arg, KernelInfo, Runtime};

pub(super) const SECTION: &str = ".rescl.facts";

/// How many times as much a kernel may do with its checks, if every access needs a closer look.
const CHECKED_WORK: u32 = 64;

/// By the kernels' names.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Facts(pub BTreeMap<String, KernelFacts>);

/// Arguments are given by their indices.
#[derive(Serialize, Deserialize)]
pub(super) struct KernelFacts {
    /// The instructions, accesses and atomics of a kernel with no loop.
    pub bounds: Option<[u32; 3]>,
    /// The arguments that decide, together with the range, how often each loop turns.
    pub loops_follow: Option<Vec<usize>>,
    pub written: Vec<usize>,
    pub reaches_beyond_arguments: bool,
    /// Older binaries lack it.
    #[serde(default)]
    pub accesses: Option<Accesses>,
    /// Likewise.
    #[serde(default)]
    pub polls: Option<bool>,
}

/// What a kernel does through each argument itself, and through other pointers.
#[derive(Serialize, Deserialize)]
pub(super) struct Accesses {
    pub read: Vec<usize>,
    pub written: Vec<usize>,
    pub writes_beyond_arguments: bool,
}

impl Facts {
    /// For the checked form of these kernels, whose own loops turn only a few times.
    pub fn with_checks(plain: &[KernelInfo]) -> Self {
        let facts = plain.iter().map(|kernel| {
            let those = |is_one: &dyn Fn(&Arg) -> bool| {
                let numbered = kernel.args.iter().enumerate();
                numbered.filter(|it| is_one(it.1)).map(|it| it.0).collect()
            };
            let facts = KernelFacts {
                bounds: match kernel.runtime {
                    Runtime::Bounded {
                        instructions,
                        accesses,
                        atomics,
                    } => {
                        let checked =
                            |count: u32| count.saturating_add(1).saturating_mul(CHECKED_WORK);
                        Some([checked(instructions), checked(accesses), atomics])
                    }
                    _ => None,
                },
                loops_follow: match &kernel.runtime {
                    Runtime::Repeatable { arguments } => Some(those(&|arg| {
                        arguments.iter().any(|it| it.start == arg.offset)
                    })),
                    _ => None,
                },
                written: those(&|arg| arg.may_write),
                reaches_beyond_arguments: kernel.reaches_beyond_arguments,
                polls: Some(kernel.may_poll),
                accesses: Some(Accesses {
                    read: those(&|arg| arg.is_read),
                    written: those(&|arg| arg.is_written),
                    writes_beyond_arguments: kernel.writes_beyond_arguments,
                }),
            };
            (kernel.name.clone(), facts)
        });
        Self(facts.collect())
    }

    pub fn apply_to(&self, kernel: &mut KernelInfo) {
        let Some(facts) = self.0.get(&kernel.name) else {
            return;
        };
        kernel.reaches_beyond_arguments = facts.reaches_beyond_arguments;
        kernel.may_poll =
            (facts.polls).unwrap_or(facts.bounds.is_none() && facts.loops_follow.is_none());
        kernel.writes_beyond_arguments = (facts.accesses.as_ref())
            .map_or(facts.reaches_beyond_arguments, |it| {
                it.writes_beyond_arguments
            });
        for (index, argument) in kernel.args.iter_mut().enumerate() {
            argument.may_write &= facts.written.contains(&index);
            if let Some(accesses) = &facts.accesses {
                argument.is_read = accesses.read.contains(&index);
                argument.is_written = accesses.written.contains(&index);
            }
        }
        kernel.runtime = match (facts.bounds, &facts.loops_follow) {
            (Some([instructions, accesses, atomics]), _) => Runtime::Bounded {
                instructions,
                accesses,
                atomics,
            },
            (None, Some(indices)) => Runtime::Repeatable {
                arguments: (kernel.args.iter().enumerate())
                    .filter(|(index, _)| indices.contains(index))
                    .map(|(_, it)| it.offset..it.offset + it.size)
                    .collect(),
            },
            (None, None) => Runtime::Unknown,
        };
    }
}
