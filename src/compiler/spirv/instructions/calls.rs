//! Calls of functions, and hints about values.

use crate::compiler::ir::indirect_calls::CALLEE;
use crate::compiler::printf::ASSERTION_FORMAT;
use crate::compiler::spirv::body::{Body, Operation};
use crate::compiler::spirv::output::CALL;
use crate::compiler::spirv::types::{Space, Type, Value};
use crate::compiler::spirv::words::{Result, require};
use crate::compiler::symbols::quoted;

/// What cl_intel_devicelib_assert promises. DPC++ brings a definition of its own, which is silent.
const ASSERTION_FAILURE: &[u8] = b"__devicelib_assert_fail";

impl Body<'_, '_> {
    pub fn call_function(&mut self, operation: &Operation) -> Result<Value> {
        let callee = self
            .functions
            .get(&operation.it.word(0)?)
            .ok_or("it calls no function")?;
        let (ids, count) = (operation.it.words_from(1), callee.parameters.len());
        require!(ids.len() == count, "the function takes {count} arguments");
        if callee.name == ASSERTION_FAILURE && count == 10 {
            return self.fail_assertion(operation);
        }
        let arguments = ids.iter().zip(&callee.parameters).map(|(&id, (_, ty))| {
            let text = self.value(id)?.retyped(ty)?.to_string();
            self.globals.output.budget.spend(text.len()).map(|()| text)
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
        callee.declare(self.globals)?;
        let is_wrapper = callee.is_kernels_body
            && self.function.is_entry_point
            && !self.function.is_kernels_body;
        let (returns, inlining) = (
            &callee.returns,
            if is_wrapper { "alwaysinline " } else { "" },
        );
        Ok(self.compute(
            returns,
            format_args!(
                "call {returns} @{}({arguments}) {inlining}{CALL}",
                callee.symbol
            ),
        ))
    }

    pub fn call_pointer(&mut self, Operation { it, ty, .. }: &Operation) -> Result<Value> {
        let pointer = self.value(it.word(0)?)?;
        pointer.ty.space()?;
        let token = self.cast("ptrtoint", &pointer, &Type::int(32));
        let mut arguments = token.to_string();
        for &id in it.words_from(1) {
            let argument = format!(", {}", self.value(id)?);
            self.globals.output.budget.spend(argument.len())?;
            arguments += &argument;
        }
        (self.globals.output).declare(CALLEE, || format!("declare hidden void @{CALLEE}()"));
        Ok(self.compute(ty, format_args!("call {ty} @{CALLEE}({arguments}) {CALL}")))
    }

    /// Its arguments are the expression, the file, the line, the function and the six ids.
    fn fail_assertion(&mut self, Operation { it, .. }: &Operation) -> Result<Value> {
        let (name, length) = ("__rescl.assertion", ASSERTION_FORMAT.len() + 1);
        self.globals.output.declare(name, || {
            let text = quoted(&[ASSERTION_FORMAT, &[0]].concat());
            format!("@{name} = private unnamed_addr addrspace(4) constant [{length} x i8] c{text}")
        });
        let mut arguments = self.all_operands(it.skip(1))?;
        arguments.rotate_left(1);
        self.print(
            &Value::new(&Type::pointer(Space::Constant), format!("@{name}")),
            arguments,
        )?;
        Ok(self.call("llvm.trap", &Type::void(), &[]))
    }

    pub fn assume(&mut self, operation: &Operation) -> Result<()> {
        let condition = self.value(operation.it.word(0)?)?.retyped(&Type::bool())?;
        self.call("llvm.assume", &Type::void(), &[&condition]);
        Ok(())
    }

    pub fn expect(&mut self, operation: &Operation) -> Result<Value> {
        let [value, expected] = self.operands(operation.it)?;
        expected.ty.require(&value.ty)?;
        Ok(match expected.bits.is_some() && !value.ty.has_floats() {
            true => self.intrinsic("expect", &value.ty, &[&value, &expected]),
            false => value,
        })
    }
}
