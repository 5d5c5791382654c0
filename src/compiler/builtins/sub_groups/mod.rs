//! The sub-group functions that the device libraries lack.
//!
//! They have over a thousand overloads. So the files hold macros, and the source ends with one use
//! of a macro for each overload that is wanted.

use std::collections::BTreeSet;

use crate::compiler::ir::blocks::Block;
use crate::compiler::ir::module::demangle;
use crate::compiler::ir::sub_groups::combines_waves;

const FILES: &str = concat!(
    include_str!("lanes.cl"),
    include_str!("ids.cl"),
    include_str!("ballots.cl"),
    include_str!("shuffles.cl"),
    include_str!("arithmetic.cl"),
    include_str!("work_groups.cl"),
    include_str!("image_blocks.cl"),
);

struct Scalar {
    /// In a mangled name.
    code: &'static str,
    name: &'static str,
    /// The types in which it is compared, and in which it is added without overflow.
    ordered: &'static str,
    wrapping: &'static str,
    least: &'static str,
    most: &'static str,
}

const SCALARS: [Scalar; 11] = [
    integer("c", "char", ["int", "uint"], ["CHAR_MIN", "CHAR_MAX"]),
    integer("h", "uchar", ["uint", "uint"], ["0", "UCHAR_MAX"]),
    integer("s", "short", ["int", "uint"], ["SHRT_MIN", "SHRT_MAX"]),
    integer("t", "ushort", ["uint", "uint"], ["0", "USHRT_MAX"]),
    integer("i", "int", ["int", "uint"], ["INT_MIN", "INT_MAX"]),
    integer("j", "uint", ["uint", "uint"], ["0", "UINT_MAX"]),
    integer("l", "long", ["long", "ulong"], ["LONG_MIN", "LONG_MAX"]),
    integer("m", "ulong", ["ulong", "ulong"], ["0", "ULONG_MAX"]),
    real("Dh", "half"),
    real("f", "float"),
    real("d", "double"),
];

const fn integer(
    code: &'static str,
    name: &'static str,
    [ordered, wrapping]: [&'static str; 2],
    [least, most]: [&'static str; 2],
) -> Scalar {
    Scalar {
        code,
        name,
        ordered,
        wrapping,
        least,
        most,
    }
}

const fn real(code: &'static str, name: &'static str) -> Scalar {
    integer(code, name, [name; 2], ["-INFINITY", "INFINITY"])
}

impl Scalar {
    fn is_real(&self) -> bool {
        self.most == "INFINITY"
    }

    /// Whether the device libraries have the functions of cl_khr_subgroups for it.
    fn is_in_libraries(&self) -> bool {
        self.is_real() || self.name.ends_with("int") || self.name.ends_with("long")
    }
}

/// What all functions of sub-groups share, and those among `symbols`.
pub(super) fn source(symbols: &[&str], wave_size: u32) -> String {
    let overloads = BTreeSet::from_iter(symbols.iter().filter_map(|symbol| overload(symbol)));
    let overloads = Vec::from_iter(overloads).join("\n");
    format!("#define WAVE_SIZE {wave_size}\n{FILES}{overloads}\n")
}

/// The use of a macro that defines this symbol.
fn overload(symbol: &str) -> Option<String> {
    let (name, parameters) = demangle(symbol)?;
    if let Some(block) = Block::named(name) {
        return image_block(name, parameters, &block);
    }
    let is_intels = name.starts_with("intel_");
    let function = match combines_waves(symbol) {
        true => name,
        false => (name.trim_start_matches("intel_")).strip_prefix("sub_group_")?,
    };
    let (width, element) = match parameters.strip_prefix("Dv") {
        Some(vector) => vector.split_once('_')?,
        None => ("", parameters),
    };
    let scalar = SCALARS.iter().find(|it| element.starts_with(it.code))?;
    let may_be_in_libraries = width.is_empty() && scalar.is_in_libraries() && !is_intels;
    let definer = match function {
        // Their work-group functions call these, and must not change with what else is wanted.
        _ if may_be_in_libraries && is_of_khr_subgroups(function) => return None,
        "broadcast" | "non_uniform_broadcast" => "BROADCAST".into(),
        "shuffle_up" | "shuffle_down" if is_intels => format!("INTEL_{}", function.to_uppercase()),
        "broadcast_first" | "shuffle" | "shuffle_xor" | "shuffle_up" | "shuffle_down"
        | "rotate" | "clustered_rotate" => function.to_uppercase(),
        "non_uniform_all_equal" if width.is_empty() => "ALL_EQUAL".into(),
        _ if width.is_empty() => return arithmetic(name, function, scalar),
        _ => return None,
    };
    let count = if width.is_empty() { "1" } else { width };
    let element = scalar.name;
    Some(format!(
        "{definer}({name}, {element}{width}, {element}, {count})"
    ))
}

fn image_block(name: &str, parameters: &str, block: &Block) -> Option<String> {
    let (definer, access) = match (
        block.writes,
        parameters.strip_prefix("14ocl_image2d_")?.get(..2)?,
    ) {
        (false, "ro") => ("BLOCK_READ", "read_only"),
        (false, "rw") => ("BLOCK_READ", "read_write"),
        (true, "wo") => ("BLOCK_WRITE", "write_only"),
        (true, "rw") => ("BLOCK_WRITE", "read_write"),
        _ => return None,
    };
    let Block { element, count, .. } = *block;
    let width = if count == 1 {
        String::new()
    } else {
        count.to_string()
    };
    Some(format!(
        "{definer}({name}, {access}, {element}{width}, {element}, {count})"
    ))
}

fn is_of_khr_subgroups(function: &str) -> bool {
    function == "broadcast" || function.starts_with("reduce_") || function.starts_with("scan_")
}

fn arithmetic(name: &str, function: &str, scalar: &Scalar) -> Option<String> {
    let function = function.trim_start_matches("non_uniform_");
    let kinds = [
        "reduce",
        "clustered_reduce",
        "scan_inclusive",
        "scan_exclusive",
        "work_group_reduce",
        "work_group_scan_inclusive",
        "work_group_scan_exclusive",
    ];
    let (definer, operation) = kinds.iter().find_map(|kind| {
        let operation = function.strip_prefix(kind)?.strip_prefix('_')?;
        Some((kind.to_uppercase(), operation))
    })?;
    let (wide, identity, expression) = match operation {
        "add" => (scalar.wrapping, "0", "a + b"),
        "mul" => (scalar.wrapping, "1", "a * b"),
        "min" if scalar.is_real() => (scalar.ordered, scalar.most, "LESSER_REAL(a, b)"),
        "max" if scalar.is_real() => (scalar.ordered, scalar.least, "GREATER_REAL(a, b)"),
        _ if scalar.is_real() => return None,
        "min" => (scalar.ordered, scalar.most, "a < b ? a : b"),
        "max" => (scalar.ordered, scalar.least, "a > b ? a : b"),
        "and" => (scalar.wrapping, "-1", "a & b"),
        "or" => (scalar.wrapping, "0", "a | b"),
        "xor" => (scalar.wrapping, "0", "a ^ b"),
        "logical_and" | "logical_or" | "logical_xor" if !function.starts_with("work_group_") => {
            return Some(format!("LOGICAL_{definer}({name}, {operation})"));
        }
        "logical_and" => ("int", "1", "!!a & !!b"),
        "logical_or" => ("int", "0", "!!a | !!b"),
        "logical_xor" => ("int", "0", "!!a ^ !!b"),
        _ => return None,
    };
    let own = scalar.name;
    Some(format!(
        "{definer}({name}, {own}, {wide}, {identity}, {expression})"
    ))
}
