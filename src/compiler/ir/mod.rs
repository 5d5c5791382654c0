//! Completes the front end's LLVM IR, as text, for the back end.
//!
//! LLVM prints one declaration or instruction a line, and escapes line ends and quotes in strings.
//! So the edits here look at how a line starts, and never touch a user's data.

mod atomics;
mod library;
mod printf;
mod replacements;

use std::borrow::Cow;

use super::options::CodeFlags;
use super::target::Target;
use super::toolchain::LIBRARY_FILES;

/// What clang gives a kernel whose source says nothing. Without it, LLVM allows 1024 items.
const SMALL_GROUPS: &str = r#" "amdgpu-flat-work-group-size"="1,256""#;

/// Beginnings of the names of library functions that need a service that the driver lacks.
const UNSUPPORTED: [(&str, &[&str]); 4] = [
    (
        "images",
        &[
            "read_image",
            "write_image",
            "get_image_",
            "__translate_sampler",
        ],
    ),
    (
        "pipes",
        &["__read_pipe", "__write_pipe", "__reserve_", "__get_pipe_"],
    ),
    (
        "device-side enqueue",
        &[
            "__enqueue_kernel",
            "__get_kernel_",
            "get_default_queue",
            "enqueue_marker",
            "create_user_event",
        ],
    ),
    (
        "calls to the host",
        &[
            "__ockl_hostcall",
            "__ockl_call_host",
            "__ockl_printf",
            "__ockl_fprintf",
            "__ockl_dm_",
            "__ockl_devmem",
            "__ockl_grid_",
            "__ockl_multi_grid_",
            "__printf_alloc",
        ],
    ),
];

/// What the back end compiles.
pub(super) struct Module {
    pub text: String,
    /// The device libraries to link.
    pub libraries: &'static [&'static str],
    /// Some instruction reads the registers of other work-items.
    pub crosses_lanes: bool,
}

/// The kernels named in `narrow` keep clang's limit of 256 work-items.
pub(super) fn complete(
    ir: &str,
    target: &Target,
    flags: CodeFlags,
    narrow: &[&str],
) -> Result<Module, String> {
    let declarations = ir.lines().filter(|line| line.starts_with("declare "));
    let declared: Vec<&str> = declarations.filter_map(global_name).collect();
    refuse_unsupported(&declared)?;
    let shortcuts = library::shortcuts_suffice(&declared);
    let mut printf = declared.contains(&"printf").then(printf::Lowering::default);
    let atomics: Vec<_> = declared
        .iter()
        .filter_map(|name| atomics::Wrapper::of(name))
        .collect();

    let mut replacements = replacements::Replacements::default();

    let mut module = String::with_capacity(ir.len() + 4096);
    for line in ir.lines() {
        let mut line = Cow::Borrowed(line);
        if shortcuts
            && (line.starts_with("  ") || line.starts_with("declare "))
            && let Some(symbol) = global_name(&line).filter(|name| declared.contains(name))
            && let Some(shortcut) = library::shortcut(symbol)
        {
            line = line.replacen(symbol, &shortcut, 1).into();
        } else if line.starts_with("  ") {
            match (global_name(&line), &mut printf) {
                (Some("printf"), Some(printf)) => line = printf.redirect(&line)?.into(),
                (Some(callee), _) if atomics.iter().any(|wrapper| wrapper.wraps(callee)) => {
                    line = atomics::redirect(&line).into();
                }
                // The hardware enters a kernel differently from a function.
                _ if line.starts_with("  call amdgpu_kernel ") => {
                    line = with_attribute(&line, " alwaysinline").into();
                }
                _ => {}
            }
        } else if let Some(rest) = line.strip_prefix("define available_externally ") {
            // A plain `inline` function must have a body even where it is not inlined.
            line = format!("define linkonce_odr {rest}").into();
        } else if line.starts_with("define ") {
            if global_name(&line).is_some_and(|name| narrow.contains(&name)) {
                line = with_attribute(&line, SMALL_GROUPS).into();
            }
        } else if line.starts_with("declare ") {
            // The back end would crash on the call before the linker could miss the kernel.
            if let Some(name) = global_name(&line).filter(|_| line.contains(" amdgpu_kernel ")) {
                return Err(format!("the kernel `{name}` is called, but not defined"));
            }
            let own = global_name(&line).and_then(|symbol| replacements.definition(&line, symbol));
            line = own.map_or(line, Cow::Owned);
        } else if line.starts_with("attributes ") {
            // Clang takes it on trust that nothing recurses, and the stack would be sized for that.
            line = line.replace(" norecurse", "").into();
            if !flags.contains(CodeFlags::OWN_GROUP_LIMITS) {
                line = line.replace(SMALL_GROUPS, "").into();
            }
        } else if line.starts_with(library::ABI_VERSION) {
            continue;
        }
        module += &line;
        module.push('\n');
    }

    module += &library::controls(target, flags)?;
    module.extend(atomics.iter().map(|wrapper| wrapper.definition(target)));
    module.extend(replacements.declarations(&declared));
    module.extend(printf.map(|printf| printf.definitions()));
    let libraries: &[_] = if shortcuts {
        &["ockl.bc"]
    } else {
        module += &library::corrections(&declared);
        &LIBRARY_FILES
    };
    Ok(Module {
        text: module,
        libraries,
        crosses_lanes: declared.iter().any(|name| library::crosses_lanes(name)),
    })
}

fn refuse_unsupported(declared: &[&str]) -> Result<(), String> {
    for symbol in declared {
        let name = demangle(symbol).map_or(*symbol, |(name, _)| name);
        // Built-ins are overloaded or reserved: any other name is the user's own.
        let built_in = symbol.starts_with("_Z") || symbol.starts_with("__");
        for (feature, prefixes) in UNSUPPORTED {
            if built_in && prefixes.iter().any(|prefix| name.starts_with(prefix)) {
                return Err(format!(
                    "the program uses {feature} ({name}), which this device does not support"
                ));
            }
        }
    }
    Ok(())
}

/// The function that a line declares, defines or calls.
fn global_name(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once('@')?;
    Some(rest.split_once('(')?.0)
}

/// Splits an overloaded function's symbol into its name and the codes of its parameters.
fn demangle(symbol: &str) -> Option<(&str, &str)> {
    let rest = symbol.strip_prefix("_Z")?;
    let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

/// Adds a function attribute to a definition or a call, before its attribute group.
fn with_attribute(line: &str, attribute: &str) -> String {
    let (before, after) = line.split_at(line.rfind(" #").unwrap_or(line.len()));
    [before, attribute, after].concat()
}
