//! Host call stacks. Capturing one only collects return addresses; finding their modules and
//! names waits until someone will read them.

mod frame;
mod modules;
mod python;
mod symbols;
mod unwind;

use std::sync::Arc;

pub use frame::{Frame, Module, Site, abridge, first_own, is_system_header};
use frame::{PYTHON, file_name, is_pythons};
use python::{INTERPRETER, ScriptFrame};
pub use symbols::symbolise;

/// The calls that led somewhere in this process, innermost first. The default is empty and costs
/// nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Return addresses. If there is a script, they stop short of its interpreter.
    native: Option<Arc<[usize]>>,
    script: Option<Arc<[ScriptFrame]>>,
    /// If the call replays a command, the stack that recorded that.
    recorded: Option<Arc<Stack>>,
}

impl Stack {
    pub fn capture() -> Self {
        Self::with_script(unwind::return_addresses())
    }

    /// For a signal handler: the stack from the instruction on that has caused the signal.
    pub fn capture_at_fault(instruction: usize) -> Self {
        // A return address is just past its instruction.
        let all = std::iter::once(instruction + 1).chain(unwind::callers_of(instruction));
        Self::with_script(all.take(unwind::DEPTH).collect())
    }

    fn with_script(native: Arc<[usize]>) -> Self {
        let found = INTERPRETER.as_ref().map(|it| (it, it.frames()));
        let Some((interpreter, script)) = found.filter(|(_, script)| !script.is_empty()) else {
            return Self {
                native: Some(native),
                ..Self::default()
            };
        };
        let called = native
            .iter()
            .take_while(|it| !interpreter.module.contains(it));
        Self {
            native: Some(called.copied().collect()),
            script: Some(script.into()),
            recorded: None,
        }
    }

    /// One frame, with no callers.
    pub fn of_instruction_before(address: usize) -> Self {
        let native = Some([address].into());
        Self {
            native,
            ..Self::default()
        }
    }

    /// The same calls, as the replay of the command that `recorded` has recorded, or of none.
    pub fn replaying(self, recorded: Option<&Self>) -> Self {
        let recorded = recorded.cloned().map(Arc::new);
        Self { recorded, ..self }
    }

    pub fn recorded(&self) -> Option<&Self> {
        self.recorded.as_deref()
    }

    /// It reads the program's debug information, which is slow.
    pub fn frames(&self) -> Vec<Frame> {
        Self::frames_of(&[self]).concat()
    }

    /// The same for several, which reads each module once.
    pub fn frames_of(stacks: &[&Self]) -> Vec<Vec<Frame>> {
        let mut named = symbolise(&Vec::from_iter(stacks.iter().map(|it| it.sites())));
        (named.iter_mut().zip(stacks)).for_each(|(frames, stack)| frames.extend(stack.script()));
        named
    }

    pub fn is_empty(&self) -> bool {
        self.native.is_none()
    }

    pub(crate) fn sites(&self) -> Vec<Site> {
        let all = modules::locate(self.native.as_deref().unwrap_or_default());
        of_the_program(all, self.script.is_some())
    }

    /// The frames that come after its sites.
    pub(crate) fn script(&self) -> impl Iterator<Item = Frame> {
        self.script.iter().flat_map(|it| it.iter()).map(|it| Frame {
            function: Some(it.function.as_ref().into()),
            file: Some(it.file.as_ref().into()),
            line: Some(it.line),
            module: PYTHON.into(),
            offset: 0,
        })
    }
}

/// Leaves out the driver, the ICD loader, DPC++'s runtime, and the libraries through which a script has called them.
fn of_the_program(mut sites: Vec<Site>, has_script: bool) -> Vec<Site> {
    sites.retain(|Site { module, .. }| {
        let is = |library| file_name(&module.path).starts_with(library);
        let is_glue = has_script && (is("libffi") || is_pythons(&module.path));
        !(["librescl", "libOpenCL", "libsycl", "libur_"]
            .into_iter()
            .any(is)
            || is_glue)
    });
    sites
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_begins_at_the_programs_call() {
        let site = |path: &str| Site {
            module: Module {
                path: path.into(),
                identity: String::new(),
            },
            offset: 0,
        };
        let stack = [
            "/l/librescl.so",
            "/l/libOpenCL.so.1",
            "/l/libur_loader.so.0",
            "/l/libsycl.so.8",
            "/a",
            "/l/libffi.so.8",
            "/v/site-packages/_cl.so",
        ]
        .map(site);
        assert_eq!(of_the_program(stack.to_vec(), false), stack[4..]);
        assert_eq!(of_the_program(stack.to_vec(), true), stack[4..5]);
    }
}
