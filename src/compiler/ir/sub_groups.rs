//! What the sub-group functions need from the program that calls them.

use super::module::{Module, demangle};

/// Of the functions that the files in builtins/sub_groups/ declare.
const QUESTIONS: &str = "__rescl_program_";

pub fn is_function(symbol: &str) -> bool {
    symbol.contains("sub_group") || combines_waves(symbol)
}

/// Whether it is one of the work-group functions that builtins/sub_groups/work_groups.cl has.
pub fn combines_waves(symbol: &str) -> bool {
    demangle(symbol).is_some_and(|(name, _)| {
        let operations = ["_mul", "_and", "_or", "_xor"];
        (name.starts_with("work_group_reduce_") || name.starts_with("work_group_scan_"))
            && operations.iter().any(|it| name.ends_with(it))
    })
}

pub fn is_answered_by_program(symbol: &str) -> bool {
    symbol.starts_with(QUESTIONS)
}

/// Defines the functions through which the library, which is optimised once for all programs, asks
/// about this one.
pub fn answer_library(module: &mut Module, has_whole_sub_groups: bool) {
    if !module.declares(is_function) {
        return;
    }
    let (define, whole) = ("define linkonce_odr hidden i32", has_whole_sub_groups as u8);
    module.append(&format!(
        "declare i1 @llvm.is.constant.i32(i32)
{define} @{QUESTIONS}is_constant(i32 %value) alwaysinline nounwind {{
  %is = call i1 @llvm.is.constant.i32(i32 %value)
  %answer = zext i1 %is to i32
  ret i32 %answer
}}
{define} @{QUESTIONS}has_whole_sub_groups() alwaysinline nounwind {{
  ret i32 {whole}
}}"
    ));
    if module.declares(combines_waves) {
        module.append(&format!(
            "@__rescl.wave_totals = internal addrspace(3) global [32 x i64] undef, align 8
define linkonce_odr hidden ptr addrspace(3) @{QUESTIONS}wave_totals() alwaysinline nounwind {{
  ret ptr addrspace(3) @__rescl.wave_totals
}}"
        ));
    }
}
