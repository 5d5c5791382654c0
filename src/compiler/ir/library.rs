//! Settings for the ROCm device libraries, and replacements for functions that they get wrong.

use std::fmt::Write;

use super::demangle;
use crate::compiler::options::CodeFlags;
use crate::compiler::target::Target;

/// Some versions of clang define this control themselves; ours replaces theirs.
pub(super) const ABI_VERSION: &str = "@__oclc_ABI_version =";

/// The constants on which the libraries branch. They ship as one file for each value, but an old
/// release has no file for a new GPU.
pub(super) fn controls(target: &Target, flags: CodeFlags) -> Result<String, String> {
    let isa = target.isa_version();
    let isa = isa.ok_or_else(|| format!("{} is not an AMD GPU", target.processor))?;
    let flag = |flag| u32::from(flags.contains(flag));
    let controls = [
        ("ABI_version", "i32", 500),
        ("ISA_version", "i32", isa),
        ("wavefrontsize64", "i8", u32::from(target.wave_size == 64)),
        (
            "wavefrontsize_log2",
            "i32",
            target.wave_size.trailing_zeros(),
        ),
        ("daz_opt", "i8", flag(CodeFlags::FLUSH_DENORMALS)),
        ("finite_only_opt", "i8", flag(CodeFlags::FINITE_ONLY)),
        ("unsafe_math_opt", "i8", flag(CodeFlags::UNSAFE_MATH)),
        (
            "correctly_rounded_sqrt32",
            "i8",
            flag(CodeFlags::EXACT_SQRT),
        ),
    ];
    let mut text = String::new();
    for (name, kind, value) in controls {
        let _ = writeln!(
            text,
            "@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {kind} {value}"
        );
    }
    Ok(text)
}

/// Built-ins that opencl.bc only passes on to the function of the same name in ockl.bc.
const PASSED_ON: [&str; 8] = [
    "get_global_id",
    "get_global_offset",
    "get_global_size",
    "get_group_id",
    "get_local_id",
    "get_local_size",
    "get_num_groups",
    "get_work_dim",
];

/// The function in ockl.bc that does the work of `symbol`, if that is all there is to it.
pub(super) fn shortcut(symbol: &str) -> Option<String> {
    let (name, parameters) = demangle(symbol)?;
    let standard = parameters == if name == "get_work_dim" { "v" } else { "j" };
    (standard && PASSED_ON.contains(&name)).then(|| format!("__ockl_{name}"))
}

/// Whether a module can do with ockl.bc alone. Reading opencl.bc is most of a small build.
pub(super) fn shortcuts_suffice(declared: &[&str]) -> bool {
    let covered = |s: &&str| s.starts_with("llvm.") || *s == "printf" || shortcut(s).is_some();
    declared.iter().all(covered)
}

/// Whether `symbol` is a reduction or a scan over a sub-group or a work-group.
pub(super) fn crosses_lanes(symbol: &str) -> bool {
    let name = demangle(symbol).map_or(symbol, |(name, _)| name);
    let marks = [
        "_group_reduce_",
        "_group_scan_",
        "__ockl_wf",
        "llvm.amdgcn.permlane",
    ];
    marks.iter().any(|mark| name.contains(mark))
}

/// The libraries compute the linear id from the enqueued local size, which is wrong in a partial
/// work-group. Their sub-group and work-group functions all build on it. A definition in the
/// program takes the place of theirs.
const LOCAL_LINEAR_ID: &str = "
define linkonce_odr hidden i64 @__ockl_get_local_linear_id() alwaysinline nounwind {
  %x = call i64 @__ockl_get_local_id(i32 0)
  %y = call i64 @__ockl_get_local_id(i32 1)
  %z = call i64 @__ockl_get_local_id(i32 2)
  %width = call i64 @__ockl_get_local_size(i32 0)
  %height = call i64 @__ockl_get_local_size(i32 1)
  %rows_below = mul nuw i64 %z, %height
  %row = add nuw i64 %rows_below, %y
  %items_before = mul nuw i64 %row, %width
  %id = add nuw i64 %items_before, %x
  ret i64 %id
}
";

pub(super) fn corrections(declared: &[&str]) -> String {
    if declared.contains(&"__ockl_get_local_linear_id") {
        return String::new();
    }
    let mut text = String::from(LOCAL_LINEAR_ID);
    for callee in ["__ockl_get_local_id", "__ockl_get_local_size"] {
        if !declared.contains(&callee) {
            let _ = writeln!(text, "declare i64 @{callee}(i32)");
        }
    }
    text
}
