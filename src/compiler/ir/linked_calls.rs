//! Calls between a SPIR-V module and the others that it was linked with.
//!
//! The module does not know that a function which it imports is a kernel. Nor can it know how clang
//! would take a small structure apart to pass it.

use std::collections::HashMap;

use super::checks::Signature;
use super::module::Module;

/// A line of the IR of each object that was made from SPIR-V.
pub const MARK: &str = "!rescl.spirv = !{}";

pub fn reconcile(module: &mut Module) -> Result<(), String> {
    if !module.globals.iter().any(|line| line == MARK) {
        return Ok(());
    }
    let types =
        |it: &Signature| format!("{}({})", it.returns, Vec::from_iter(it.types()).join(", "));
    let definitions = module.functions.iter().filter(|it| !it.body.is_empty());
    let definitions: HashMap<_, _> = definitions
        .filter_map(|it| {
            Some((
                it.name.clone(),
                (types(&Signature::of_header(&it.header)?), it.is_kernel()),
            ))
        })
        .collect();
    let mut result = Ok(());
    module.rewrite(|instruction| {
        let call = Signature::of_call(instruction)?;
        let ((defined, is_kernel), called) = (definitions.get(call.name)?, types(&call));
        if *defined != called {
            result = Err(format!(
                "`{}` is called as {called} and defined as {defined}. Between SPIR-V and OpenCL C, \
                 pass a structure by a pointer",
                call.name
            ));
        }
        let is_taken_for_function = *is_kernel && !instruction.rest.starts_with("amdgpu_kernel ");
        is_taken_for_function.then(|| instruction.line.replacen("call ", "call amdgpu_kernel ", 1))
    });
    result
}
