//! The driver's own library of built-in functions, in OpenCL C.
//!
//! It is linked ahead of the ROCm device libraries, so a function here takes the place of theirs,
//! and may call any that it does not replace. Only the files that a program needs are compiled.

mod sub_groups;

use super::ir::module::source_name;
use super::ir::sub_groups::is_function;

const COMMON: &str = include_str!("common.cl");

pub(super) struct File {
    /// Whether it may define a function of this name.
    pub defines: fn(&str) -> bool,
    pub text: &'static str,
}

/// The files that every toolchain gets. The others are in the table of workarounds.
pub(super) const STANDARD: &[File] = &[
    File {
        // The libraries' own functions call these too.
        defines: |_| true,
        text: include_str!("work_item.cl"),
    },
    File {
        defines: |name| matches!(name, "barrier" | "work_group_barrier"),
        text: include_str!("barrier.cl"),
    },
    File {
        defines: |name| name == "get_image_dim",
        text: include_str!("depth_images.cl"),
    },
    File {
        defines: is_of_bit_ops,
        text: include_str!("bit_ops.cl"),
    },
    File {
        defines: |name| name.starts_with("clock_read_"),
        text: include_str!("kernel_clock.cl"),
    },
    File {
        defines: |name| name == "__rescl_trap",
        text: include_str!("trap.cl"),
    },
    File {
        defines: |name| name.starts_with("__rescl_check_"),
        text: concat!(
            include_str!("check_launch.cl"),
            include_str!("check_bounds.cl"),
            include_str!("check_barriers.cl"),
            include_str!("check_images.cl"),
            include_str!("check_races.cl"),
        ),
    },
];

/// These come last, and go by the whole symbol. Pipes use the sub-groups' lanes. The others add
/// overloads to names that most programs call with other types, and would hide those.
const LAST: [File; 3] = [
    File {
        defines: is_of_pipes,
        text: include_str!("pipes.cl"),
    },
    File {
        defines: |symbol| {
            ["_Z3dotDv4_c", "_Z3dotDv4_h"]
                .iter()
                .any(|it| symbol.starts_with(it))
                || source_name(symbol).starts_with("dot_")
        },
        text: include_str!("dot_product.cl"),
    },
    File {
        defines: |symbol| {
            float_atomic(symbol)
                .is_some_and(|(name, bits)| bits == 16 || name.starts_with("atomic_fetch_"))
        },
        text: include_str!("float_atomics.cl"),
    },
];

/// Whether a symbol's source is long, and few programs have a use for it.
pub(super) fn is_costly(symbol: &str) -> bool {
    is_function(symbol)
        || is_of_bit_ops(source_name(symbol))
        || LAST.iter().any(|file| (file.defines)(symbol))
}

/// The name of a function of atomic floats, and their width.
pub(super) fn float_atomic(symbol: &str) -> Option<(&str, u32)> {
    let (_, kind) = symbol.split_once("U7_Atomic")?;
    let widths = [("Dh", 16), ("f", 32), ("d", 64)];
    let (_, bits) = widths.iter().find(|it| kind.starts_with(it.0))?;
    Some((source_name(symbol), *bits))
}

fn is_of_bit_ops(name: &str) -> bool {
    name == "bit_reverse" || name.starts_with("bitfield_")
}

fn is_of_pipes(symbol: &str) -> bool {
    source_name(symbol) == "is_valid_reserve_id"
        || (symbol.starts_with("__") && symbol.contains("_pipe"))
}

/// One source that holds those of `files` which may define any of `symbols`.
pub(super) fn source<'a>(
    files: impl Iterator<Item = &'a File>,
    symbols: &[&str],
    wave_size: u32,
) -> String {
    let needed = files.filter(|file| symbols.iter().any(|s| (file.defines)(source_name(s))));
    let last = (LAST.iter()).filter(|file| symbols.iter().any(|s| (file.defines)(s)));
    let mut text = String::from(COMMON);
    text.extend(needed.map(|file| file.text));
    if symbols.iter().any(|it| is_function(it) || is_of_pipes(it)) {
        text += &sub_groups::source(symbols, wave_size);
    }
    text.extend(last.map(|file| file.text));
    text
}
