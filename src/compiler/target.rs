//! The GPU that code is built for, and the language it offers.

use std::fmt::Write;

use super::options::Language;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// LLVM's name for the GPU, such as `gfx1100`.
    pub processor: &'static str,
    /// The XNACK mode that the code will run in. Code for an unknown mode runs in both.
    pub xnack: Option<bool>,
    pub wave_size: u32,
    /// Atomics on buffers may cross PCIe, as those on SVM do.
    pub uncached_buffers: bool,
    /// Every extension that the device reports. Each becomes a macro.
    pub extensions: Vec<&'static str>,
    /// Every `__opencl_c_*` feature that the device reports.
    pub features: Vec<&'static str>,
}

/// Macros that clang's OpenCL header may define whatever `-cl-ext` says.
const HEADER_MACROS: &[&str] = &[
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_device_enqueue",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_pipes",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
    "__opencl_c_work_group_collective_functions",
    "cl_khr_depth_images",
];

impl Target {
    /// LLVM's target id, such as `gfx90a:xnack+`.
    pub(super) fn id(&self) -> String {
        let feature = match self.xnack {
            None => "",
            Some(true) => ":xnack+",
            Some(false) => ":xnack-",
        };
        format!("{}{feature}", self.processor)
    }

    /// The target that code with this id was built for, if it can run here.
    pub(super) fn admitting(&self, id: &[u8]) -> Option<Self> {
        let either_mode = Self {
            xnack: None,
            ..self.clone()
        };
        let candidates = [self.clone(), either_mode];
        candidates.into_iter().find(|own| own.id().as_bytes() == id)
    }

    /// The number by which the device libraries know the processor: 11000 for gfx1100, 9010 for
    /// gfx90a.
    pub(super) fn isa_version(&self) -> Option<u32> {
        let digits = self.processor.strip_prefix("gfx")?;
        let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        let rest = u32::from_str_radix(rest, 16).ok()?;
        Some(major.parse::<u32>().ok()? * 1000 + rest / 16 * 100 + rest % 16)
    }

    /// Arguments that make clang's language checks and its OpenCL header follow the two lists.
    pub(super) fn language_arguments(&self, language: Language) -> Vec<String> {
        let names = self.extensions.iter().chain(&self.features);
        let enabled = names.fold("-cl-ext=-all".to_string(), |flag, name| flag + ",+" + name);
        let mut arguments = vec!["-Xclang".into(), enabled];
        if language == Language::Cl3_0 {
            // Some features are known to the header alone.
            arguments.extend(self.features.iter().map(|name| format!("-D{name}=1")));
        }
        arguments
    }

    /// Source text that makes the predefined macros follow the two lists.
    pub(super) fn prelude(&self, language: Language) -> String {
        let features = match language >= Language::Cl2_0 {
            true => self.features.as_slice(),
            false => &[],
        };
        let mut text = String::from("#undef __OPENCL_VERSION__\n#define __OPENCL_VERSION__ 300\n");
        for name in HEADER_MACROS {
            let _ = writeln!(text, "#undef {name}");
        }
        for name in self.extensions.iter().chain(features) {
            let _ = writeln!(text, "#undef {name}\n#define {name} 1");
        }
        if language < Language::Cl2_0 && self.extensions.contains(&"cl_khr_subgroups") {
            text += &self.sub_group_declarations();
        }
        text
    }

    /// Clang declares these only from OpenCL C 2.0 on, but the extension's macro promises them.
    fn sub_group_declarations(&self) -> String {
        let mut text = String::new();
        let declare = |signature: String| format!("__attribute__((overloadable)) {signature};\n");
        let queries = [
            "sub_group_size",
            "max_sub_group_size",
            "num_sub_groups",
            "sub_group_id",
            "sub_group_local_id",
        ];
        text.extend(queries.map(|name| declare(format!("uint get_{name}(void)"))));
        text.extend(["all", "any"].map(|name| declare(format!("int sub_group_{name}(int)"))));
        text += &declare("void sub_group_barrier(cl_mem_fence_flags)".into());
        let for_type = |t: &str| {
            let mut text = declare(format!("{t} sub_group_broadcast({t}, uint)"));
            for kind in ["reduce", "scan_exclusive", "scan_inclusive"] {
                let name = |operation| declare(format!("{t} sub_group_{kind}_{operation}({t})"));
                text.extend(["add", "min", "max"].map(name));
            }
            text
        };
        text.extend(["int", "uint", "long", "ulong", "float"].map(for_type));
        for (extension, name) in [("cl_khr_fp64", "double"), ("cl_khr_fp16", "half")] {
            if self.extensions.contains(&extension) {
                let pragma = format!("#pragma OPENCL EXTENSION {extension} :");
                let _ = writeln!(text, "{pragma} enable\n{}{pragma} disable", for_type(name));
            }
        }
        text
    }
}
