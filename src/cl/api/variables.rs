//! cl_intel_global_variable_access: the host reads and writes a program's variables by name.

use super::prelude::*;
use crate::command::{
    CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL, CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL, Operand,
    Transfer,
};
use crate::compiler::HostAccess;

pub fn clEnqueueReadGlobalVariableINTEL(
    enqueue: Enqueue,
    program: Handle<Program>,
    name: Text,
    blocking: cl_bool,
    size: usize,
    offset: usize,
    host: Address,
) -> Result<()> {
    let enqueue = enqueue.blocking(blocking);
    let variable = part_of(&enqueue, program, name, HostAccess::READ, offset, size)?;
    // SAFETY: ptr has `size` bytes until the command has ended.
    let host = unsafe { enqueue.pointer(host, size, "ptr") }?;
    enqueue.transfer(
        CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL,
        Transfer::linear(variable, host, size),
    )
}

pub fn clEnqueueWriteGlobalVariableINTEL(
    enqueue: Enqueue,
    program: Handle<Program>,
    name: Text,
    blocking: cl_bool,
    size: usize,
    offset: usize,
    host: In<c_void>,
) -> Result<()> {
    let enqueue = enqueue.blocking(blocking);
    let variable = part_of(&enqueue, program, name, HostAccess::WRITE, offset, size)?;
    // SAFETY: ptr has `size` bytes until the command has ended.
    let host = unsafe { enqueue.pointer(host.address(), size, "ptr") }?;
    enqueue.transfer(
        CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL,
        Transfer::linear(host, variable, size),
    )
}

fn part_of(
    enqueue: &Enqueue,
    program: Handle<Program>,
    name: Text,
    access: HostAccess,
    offset: usize,
    size: usize,
) -> Result<Operand> {
    let program = program.get()?;
    (enqueue.queue.context).check_owns(&program.context, "the program")?;
    let name = name.require("name")?;
    let (start, variable) = program
        .runtime
        .variable(enqueue.queue.runtime.device, name)?;
    let name = name.escape_ascii();
    ensure!(
        offset
            .checked_add(size)
            .is_some_and(|end| end <= variable.size),
        CL_INVALID_VALUE,
        "{size} bytes from offset {offset} do not fit in the {} of `{name}`",
        variable.size
    );
    ensure!(
        variable.access.contains(access),
        CL_INVALID_OPERATION,
        "the module does not let the host do that with `{name}`"
    );
    Ok(Operand::Device(start.at(start.offset + offset)))
}
