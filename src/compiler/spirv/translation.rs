//! The order in which the parts of a module are read.

use spirv::Op;

use super::annotations::Annotations;
use super::functions::{EntryPoints, Function, Functions};
use super::globals::Globals;
use super::instructions::write_function;
use super::kernels::Kernels;
use super::lines::Lines;
use super::module::Spirv;
use super::output::{CALL, FUNCTION, Output};
use super::support;
use super::template::Template;
use super::words::{Result, Words, for_each};
use crate::compiler::options::Options;
use crate::compiler::places::Text;
use crate::compiler::target::Target;

/// Gives the IR. With `keeps_lines` that has debug information, and the module's sources come too.
pub fn translate(
    module: &Spirv,
    template: &Template,
    options: &Options,
    target: &Target,
    keeps_lines: bool,
) -> Result<(String, Vec<Text>)> {
    let words = Words::parse(module.bytes())?;
    let instructions = words.instructions();
    support::check(&instructions, target)?;
    let mut output = Output::for_module_of(module.bytes().len());
    template.lines.iter().for_each(|line| output.line(line));
    output.line(format_args!(
        "attributes {FUNCTION} = {{ {} }}",
        template.function_attributes
    ));
    output.line(format_args!(
        "attributes {CALL} = {{ convergent nounwind }}"
    ));
    let mut globals = Globals::new(Annotations::of(&instructions)?, output, module);
    if keeps_lines {
        globals.lines = Some(Lines::new(
            &instructions,
            &globals.annotations,
            &mut globals.output,
        ));
    }

    let entry_points = std::mem::take(&mut globals.annotations.entry_points);
    let entries = EntryPoints {
        names: entry_points
            .iter()
            .filter_map(|it| Some(it.string(2).ok()?.0))
            .collect(),
        functions: entry_points
            .iter()
            .filter_map(|it| it.word(1).ok())
            .collect(),
    };
    let (mut functions, mut order) = (Functions::default(), Vec::new());
    for part in instructions.split_inclusive(|it| it.op == Op::FunctionEnd) {
        let start = part.iter().position(|it| it.op == Op::Function);
        let (outside, inside) = part.split_at(start.unwrap_or(part.len()));
        for_each(outside, |it| globals.read(it))?;
        if let [inside @ .., _] = inside {
            for_each(&inside[..1], |_| {
                let function = Function::read(inside, &globals, &entries)?;
                globals.output.budget.spend(function.name.len())?;
                order.push(function.id);
                functions.insert(function.id, function);
                Ok(())
            })?;
        }
    }
    for function in order
        .iter()
        .map(|id| &functions[id])
        .filter(|it| !it.body.is_empty())
    {
        write_function(function, &functions, template, options.flags, &mut globals)?;
    }
    write_targets(&functions, &mut globals)?;
    let kernels = Kernels::new(
        &functions,
        template,
        options.wants_argument_info(),
        &globals,
    );
    for_each(&entry_points, |it| kernels.write(it, &mut globals))?;
    let texts = globals
        .lines
        .map(|it| it.entries.into_texts(&globals.annotations));
    Ok((globals.output.finish(), texts.unwrap_or_default()))
}

/// For each function whose address is taken, one that calls it, and whose name tells the token.
fn write_targets(functions: &Functions, globals: &mut Globals) -> Result<()> {
    for (id, (it, _, symbol)) in std::mem::take(&mut globals.targets.by_function) {
        let mut write = || {
            let function = functions.get(&id).ok_or("it names no function")?;
            function.declare(globals)?;
            let parameters = function.parameters.iter().enumerate();
            let parameters =
                Vec::from_iter(parameters.map(|(index, it)| format!("{} %p{index}", it.1)))
                    .join(", ");
            let (returns, callee) = (&function.returns, &function.symbol);
            let (result, returned) = match returns.is_void() {
                true => ("", "void".into()),
                false => ("%result = ", format!("{returns} %result")),
            };
            globals.output.line(format_args!(
                "define weak_odr hidden {returns} @{symbol}({parameters}) alwaysinline {FUNCTION} {{
  {result}call {returns} @{callee}({parameters}) {CALL}
  ret {returned}
}}"
            ));
            globals.output.define(&symbol)
        };
        write().map_err(|reason| it.blame(reason))?;
    }
    Ok(())
}
