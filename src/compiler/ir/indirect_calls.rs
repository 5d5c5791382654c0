//! Calls through SPIR-V's function pointers, once the whole program is there.
//!
//! Each becomes a choice among direct calls, of the functions of its type whose address is taken. So
//! those can be inlined, checked and analysed, and the stack's size is known. A wrong pointer traps.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use super::checks::Signature;
use super::module::Module;

/// What such a call names. Its first argument is the pointer's token.
pub const CALLEE: &str = "__rescl.indirect";
/// How the functions start that may be called so. The token and a dot follow.
pub const TARGET: &str = "__rescl.target.";

pub fn lower(module: &mut Module) -> Result<(), String> {
    if !module.declares(|name| name == CALLEE) {
        return Ok(());
    }
    // The number of the function that chooses, by the types of a call's result and arguments.
    let mut choosers = BTreeMap::new();
    module.rewrite(|instruction| {
        let call = Signature::of_call(instruction).filter(|it| it.name == CALLEE)?;
        let (types, next) = (
            Vec::from_iter(call.types().skip(1).map(String::from)),
            choosers.len(),
        );
        let number = *choosers
            .entry((call.returns.to_owned(), types))
            .or_insert(next);
        Some(
            instruction
                .line
                .replacen(CALLEE, &format!("{CALLEE}.{number}"), 1),
        )
    });
    let mut targets = HashMap::<_, BTreeMap<_, _>>::new();
    for function in &module.functions {
        if let Some((token, _)) =
            (function.name.strip_prefix(TARGET)).and_then(|it| it.split_once('.'))
            && let Some(it) = Signature::of_header(&function.header)
        {
            let types = (
                it.returns.to_owned(),
                Vec::from_iter(it.types().map(String::from)),
            );
            if targets
                .entry(types)
                .or_default()
                .insert(token, it.name)
                .is_some()
            {
                return Err("the pointers to two functions would be equal; rename one".into());
            }
        }
    }
    let mut text = String::from("declare void @llvm.trap()\n");
    for (types, number) in &choosers {
        text += &chooser(*number, types, &targets.remove(types).unwrap_or_default());
    }
    module.functions.retain(|it| it.name != CALLEE);
    module.append(&text);
    Ok(())
}

fn chooser(
    number: usize,
    (returns, types): &(String, Vec<String>),
    targets: &BTreeMap<&str, &str>,
) -> String {
    let arguments = Vec::from_iter(
        types
            .iter()
            .enumerate()
            .map(|(index, it)| format!("{it} %p{index}")),
    );
    let parameters = [&["i32 %token".into()], &arguments[..]].concat().join(", ");
    let (arguments, mut cases, mut blocks) = (arguments.join(", "), String::new(), String::new());
    for (token, target) in targets {
        let call = format!("call {returns} @{target}({arguments})");
        let _ = write!(cases, " i32 {token}, label %to{token}");
        let _ = match &**returns {
            "void" => writeln!(blocks, "to{token}:\n  {call}\n  ret void"),
            _ => writeln!(
                blocks,
                "to{token}:\n  %from{token} = {call}\n  ret {returns} %from{token}"
            ),
        };
    }
    format!(
        "define internal {returns} @{CALLEE}.{number}({parameters}) convergent nounwind {{
entry:
  switch i32 %token, label %wrong [{cases} ]
{blocks}wrong:
  call void @llvm.trap()
  unreachable
}}
"
    )
}
