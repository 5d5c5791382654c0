//! The faults of LLVM and of the device libraries that the driver works around.
//!
//! Each row has a reproducer of the same name in tools/fuzz/cases, which fails without it.
//! docs/developing/compiler.md says how to add one.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use super::builtins::{self, File};
use super::ir::module::{Module, source_name};
use super::ir::{functions, lanes, merges, patterns};
use super::options::{CodeFlags, Options};
use super::target::Target;
use super::toolchain::{Toolchain, Version};
use super::tools::BackEndSettings;

pub struct Workaround {
    pub name: &'static str,
    /// What goes wrong without it.
    pub fault: &'static str,
    /// The public report, or else what found the fault.
    pub source: &'static str,
    pub needed: Needed,
    remedies: &'static [Remedy],
}

/// The toolchains that get a workaround. Versions older than any that was tried get it too, and
/// versions newer than any that was tried get what the newest one needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needed {
    /// The newest LLVM that was tried still has the fault.
    Always,
    /// This is the oldest back end with which the reproducer was seen to pass.
    Before(Version),
    /// The fault is in the device libraries, whose release cannot be told from their files.
    ByLibraries,
}

enum Remedy {
    /// An option of LLVM, for the programs that the function picks.
    OptimiserOption(&'static str, fn(&Module) -> bool),
    GeneratorOption(&'static str, fn(&Module) -> bool),
    EditBeforeOptimising(fn(&mut Module)),
    EditAfterOptimising(fn(&mut Module)),
    BuiltIns(File),
    /// Source text to put before the program's.
    Prelude(&'static str),
    /// An option of the front end, for a second try after a build that lacked a function.
    RetryWith(&'static str),
    /// A remedy for only these major versions of the back end.
    For(Range<u32>, &'static Remedy),
    /// A remedy for only the GPUs whose names start so.
    On(&'static str, &'static Remedy),
}

const LLVM_19: Version = Version(19, 1, 7);
const LLVM_22: Version = Version(22, 1, 8);
const LLVM_23: Version = Version(23, 1, 4);

pub static WORKAROUNDS: &[Workaround] = &[
    Workaround {
        name: "byte-permutation",
        fault: "Bytes that an arithmetic shift filled with the sign become a wrong `v_perm`.",
        source: "https://github.com/llvm/llvm-project/pull/198708",
        needed: Needed::Before(LLVM_23),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_sign_bytes)],
    },
    Workaround {
        name: "repeated-byte",
        fault: "A word's top byte that is packed twice brings another byte with it, in a wrong `v_perm`.",
        source: "rescl-fuzz",
        needed: Needed::Before(LLVM_23),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_top_bytes)],
    },
    Workaround {
        name: "or-with-ones",
        fault: "`x | -1` gives `x`, where the -1 is one word of a wider value.",
        source: "https://github.com/SemiAnalysisAI/FuzzX (m031)",
        needed: Needed::Before(LLVM_23),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_words_of_ones)],
    },
    Workaround {
        name: "narrowed-division",
        fault: "Division and remainder are done in fewer bits, with the wrong sign or range.",
        source: "https://github.com/llvm/llvm-project/pull/201186",
        needed: Needed::Before(LLVM_23),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_dividends)],
    },
    Workaround {
        name: "dot-product",
        fault: "A sum of products of bytes becomes a `v_dot4` of the wrong bytes or width.",
        source: "https://github.com/llvm/llvm-project/pull/216015",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(
            functions::withhold_dot_products,
        )],
    },
    Workaround {
        name: "zero-minus",
        fault: "`0 - x` becomes `-x`, which has the wrong sign where `x` is zero.",
        source: "https://github.com/SemiAnalysisAI/FuzzX (m106)",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_zero_minuends)],
    },
    Workaround {
        name: "plus-zero",
        fault: "Of two additions of zero around `fmax`, each is dropped because of the other, so -0 stays.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::For(
            23..u32::MAX,
            &Remedy::EditBeforeOptimising(patterns::hide_zero_terms),
        )],
    },
    Workaround {
        name: "narrowed-product",
        fault: "A product of floats that becomes a half has zero added to it, so -0 turns into 0.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(
            patterns::hide_narrowed_products,
        )],
    },
    Workaround {
        name: "carry-out",
        fault: "An addition to a 64-bit product is merged with the product's own, and gives its carry.",
        source: "https://github.com/SemiAnalysisAI/FuzzX (m101)",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_terms_with_carry)],
    },
    Workaround {
        name: "product-of-24-bits",
        fault: "A 64-bit product of 24-bit factors that is added to loses the factors' masks.",
        source: "https://github.com/SemiAnalysisAI/FuzzX (m054)",
        needed: Needed::Before(LLVM_23),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_narrow_products)],
    },
    Workaround {
        name: "one-lane-of-loop",
        fault: "Where only one lane of a loop's vector is used, `c - v` becomes `v - c`.",
        source: "rescl-fuzz",
        needed: Needed::Before(LLVM_22),
        remedies: &[Remedy::EditBeforeOptimising(
            lanes::split_ordered_operations,
        )],
    },
    Workaround {
        name: "half-negative-zero",
        fault: "A half's constant -0 becomes 0 where it is packed beside another half.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(
            patterns::hide_negative_half_zeros,
        )],
    },
    Workaround {
        name: "unsigned-to-float",
        fault: "Unsigned integers that are converted side by side lose their upper bits.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::OptimiserOption(
            "-vectorize-slp=0",
            may_convert_unsigned,
        )],
    },
    Workaround {
        name: "vector-distance",
        fault: "The distance between unsigned vectors is negated where its top bit is known to be set.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_vector_distances)],
    },
    Workaround {
        name: "one-bit-index",
        fault: "Of a scalar bit's comparisons with 0 and with 1, one stands in for both.",
        source: "rescl-fuzz",
        needed: Needed::Before(LLVM_23),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_one_bit_indices)],
    },
    Workaround {
        name: "signed-24-bits",
        fault: "Factors that do not fit in 24 signed bits are multiplied as if they did.",
        source: "rescl-fuzz",
        needed: Needed::Before(LLVM_19),
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_narrow_factors)],
    },
    Workaround {
        name: "half-registers",
        fault: "On RDNA3, a copy of a register's upper half copies the whole register.",
        source: "rescl-fuzz",
        needed: Needed::Before(LLVM_22),
        // Older versions use whole registers anyway.
        remedies: &[Remedy::For(
            20..22,
            &Remedy::EditAfterOptimising(functions::withhold_half_registers),
        )],
    },
    Workaround {
        name: "half-copysign",
        fault: "On RDNA3, `copysign` of halves loses a magnitude that is the same for a whole wave.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::For(
            22..u32::MAX,
            &Remedy::EditAfterOptimising(functions::withhold_half_registers),
        )],
    },
    Workaround {
        name: "narrowed-sign",
        fault: "`copysign` of a vector of halves takes the wrong bit of signs that were doubles.",
        source: "rescl-fuzz, through SPIR-V",
        needed: Needed::Always,
        remedies: &[Remedy::For(
            20..u32::MAX,
            &Remedy::EditAfterOptimising(patterns::hide_narrowed_signs),
        )],
    },
    Workaround {
        name: "shift-and-pack",
        fault: "On gfx950, a word that `v_ashr_pk` packs two bytes into keeps its old upper half.",
        source: "AMD's CDNA4 instruction set manual, against LLVM's pattern for the instruction",
        needed: Needed::Always,
        remedies: &[Remedy::On(
            "gfx950",
            &Remedy::EditAfterOptimising(patterns::hide_clamped_values),
        )],
    },
    Workaround {
        name: "chosen-constant",
        fault: "`islessgreater(x, K) ? y : K` gives `x` in the place of `K`, also where `x` is NaN.",
        source: "https://github.com/SemiAnalysisAI/FuzzX (m092)",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(
            patterns::hide_compared_constants,
        )],
    },
    Workaround {
        name: "negated-vector",
        fault: "Of a vector that was cast from another type, only the last element is negated.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::EditAfterOptimising(patterns::hide_negated_vectors)],
    },
    Workaround {
        name: "sdwa",
        fault: "SDWA instructions that differ in their operands' order are merged.",
        source: "https://github.com/llvm/llvm-project/pull/106920",
        needed: Needed::Before(LLVM_22),
        remedies: &[Remedy::GeneratorOption("-amdgpu-sdwa-peephole=0", |_| true)],
    },
    Workaround {
        name: "indexed-register",
        fault: "On RDNA1 and RDNA2, the back end crashes on an array's element that becomes a byte of a word.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::On(
            "gfx10",
            &Remedy::GeneratorOption("-amdgpu-sdwa-peephole=0", |_| true),
        )],
    },
    Workaround {
        name: "constant-power",
        fault: "`powr`, `pow` and `rootn` with a constant argument are wrong at special values.",
        source: "https://github.com/llvm/llvm-project/pull/200579",
        needed: Needed::Always,
        remedies: &[
            Remedy::EditBeforeOptimising(functions::keep_powers),
            // These versions pay no heed to the mark.
            Remedy::For(
                0..19,
                &Remedy::OptimiserOption("-amdgpu-simplify-libcall=0", |_| true),
            ),
        ],
    },
    Workaround {
        name: "private-array",
        fault: "The back end crashes on a private array whose elements are indices into it.",
        source: "https://github.com/llvm/llvm-project/pull/123173",
        needed: Needed::Before(LLVM_23),
        remedies: &[
            // The code generator does the same for arrays, and by then the indices are hidden.
            Remedy::OptimiserOption("-disable-promote-alloca-to-vector", |_| true),
            Remedy::EditAfterOptimising(patterns::hide_private_indices),
        ],
    },
    Workaround {
        name: "machine-sink",
        fault: "The last step of a reduction is moved into the branch that uses its result, where \
                the lanes that it reads are switched off.",
        source: "rescl's tests",
        needed: Needed::Always,
        remedies: &[Remedy::GeneratorOption(
            "-disable-machine-sink",
            crosses_lanes,
        )],
    },
    Workaround {
        name: "atomic-sum",
        fault: "A wave's atomic additions of floats are summed first, which rounds as no order of \
                them does.",
        source: "the Khronos CTS",
        needed: Needed::Always,
        remedies: &[Remedy::GeneratorOption(
            "-amdgpu-atomic-optimizer-strategy=None",
            adds_floats_atomically,
        )],
    },
    Workaround {
        name: "merged-value",
        fault: "Where more than two paths meet, a value that one only passes on is lost or takes \
                another's place.",
        source: "https://github.com/llvm/llvm-project/pull/183792",
        needed: Needed::Always,
        remedies: &[Remedy::For(
            22..u32::MAX,
            &Remedy::EditAfterOptimising(merges::hide_movable_values),
        )],
    },
    Workaround {
        name: "recursion",
        fault: "Clang marks every function as never recursive, so a recursive one overruns its stack.",
        source: "rescl's tests",
        needed: Needed::Always,
        remedies: &[Remedy::EditBeforeOptimising(functions::allow_recursion)],
    },
    Workaround {
        name: "kernel-call",
        fault: "A kernel is called as if it were a function, though the hardware enters it differently.",
        source: "rescl's tests",
        needed: Needed::Always,
        remedies: &[Remedy::EditBeforeOptimising(functions::copy_called_kernels)],
    },
    Workaround {
        name: "inline-body",
        fault: "A plain `inline` function has no body where it is not inlined.",
        source: "rescl's tests",
        needed: Needed::Always,
        remedies: &[Remedy::EditBeforeOptimising(functions::keep_inline_bodies)],
    },
    Workaround {
        name: "noinline-body",
        fault: "Clang emits no body at all for a plain `inline` function that is also `noinline`.",
        source: "https://github.com/openwall/john/issues/5778",
        needed: Needed::Always,
        remedies: &[Remedy::RetryWith("-fgnu89-inline")],
    },
    Workaround {
        name: "constant-nan",
        fault: "`NAN` is not a constant expression, so it cannot initialise a table.",
        source: "rescl-fuzz",
        needed: Needed::Always,
        remedies: &[Remedy::Prelude(
            "#undef NAN\n#define NAN __builtin_nanf(\"0x3fffff\")\n",
        )],
    },
    Workaround {
        name: "denormal-root",
        fault: "In single precision, `sqrt` gives zero for a denormal.",
        source: "rescl's tests",
        needed: Needed::Before(LLVM_19),
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| name == "sqrt",
            text: include_str!("builtins/denormal_root.cl"),
        })],
    },
    Workaround {
        name: "signed-overflow",
        fault: "Signed `abs`, `abs_diff`, `mad_sat`, `mul24` and `mad24` overflow on the way to a \
                defined result.",
        source: "the OpenCL CTS and rescl-fuzz",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| matches!(name, "abs" | "abs_diff" | "mad_sat" | "mul24" | "mad24"),
            text: include_str!("builtins/signed_overflow.cl"),
        })],
    },
    Workaround {
        name: "half-math",
        fault: "In half precision, `sin` gives NaN, and `atan2` and `atan2pi` miss their error bounds.",
        source: "the OpenCL CTS",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| matches!(name, "sin" | "atan2" | "atan2pi"),
            text: include_str!("builtins/half_math.cl"),
        })],
    },
    Workaround {
        name: "tgamma",
        fault: "In single precision, `tgamma` gives zero below about -31.",
        source: "the OpenCL CTS",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| name == "tgamma",
            text: include_str!("builtins/tgamma.cl"),
        })],
    },
    Workaround {
        name: "native-tan",
        fault: "`native_tan` divides its argument by 2π twice.",
        source: "rescl's SYCL programs",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| name == "native_tan",
            text: include_str!("builtins/native_tan.cl"),
        })],
    },
    Workaround {
        name: "roots-of-sinpi",
        fault: "`sinpi` and `cospi` give a zero of the wrong sign at every other root.",
        source: "the OpenCL CTS",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| matches!(name, "sinpi" | "cospi"),
            text: include_str!("builtins/roots_of_sinpi.cl"),
        })],
    },
    Workaround {
        name: "signed-to-half",
        fault: "`convert_half` with a rounding mode clamps `int` and `long` to 16 bits, and rounds a \
                negative `short` the wrong way.",
        source: "the OpenCL CTS",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| name.starts_with("convert_half") && name.contains("_rt"),
            text: include_str!("builtins/signed_to_half.cl"),
        })],
    },
    Workaround {
        name: "saturated-nan",
        fault: "A conversion to an integer with `_sat` does not make 0 of a NaN.",
        source: "rescl-fuzz",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| name.starts_with("convert_") && name.contains("_sat"),
            text: include_str!("builtins/saturated_nan.cl"),
        })],
    },
    Workaround {
        name: "three-halves",
        fault: "`vstorea_half3` overwrites the element after its three.",
        source: "the OpenCL CTS",
        needed: Needed::ByLibraries,
        remedies: &[Remedy::BuiltIns(File {
            defines: |name| name.starts_with("vstorea_half3"),
            text: include_str!("builtins/three_halves.cl"),
        })],
    },
];

/// Whether some instruction will read the registers of other work-items.
fn crosses_lanes(module: &Module) -> bool {
    let marks = [
        "_group_reduce_",
        "_group_scan_",
        "_uniform_reduce_",
        "_uniform_scan_",
        "_clustered_",
        "sub_group_shuffle",
        "sub_group_rotate",
        "__ockl_wf",
        "llvm.amdgcn.permlane",
    ];
    module.declares(|symbol| marks.iter().any(|mark| source_name(symbol).contains(mark)))
}

fn may_convert_unsigned(module: &Module) -> bool {
    let prefixes = ["convert_half", "convert_float", "convert_double"];
    let mut instructions = module.functions.iter().flat_map(|f| f.instructions());
    module.declares(|symbol| prefixes.iter().any(|p| source_name(symbol).starts_with(p)))
        || instructions.any(|instruction| instruction.opcode == "uitofp")
}

fn adds_floats_atomically(module: &Module) -> bool {
    let is_built_in = |symbol: &str| {
        let names = ["atomic_fetch_add", "atomic_fetch_sub"];
        builtins::float_atomic(symbol)
            .is_some_and(|(name, _)| names.iter().any(|it| name.starts_with(it)))
    };
    let instructions = module.functions.iter().flat_map(|f| f.instructions());
    let mut atomics = instructions.filter(|it| it.opcode == "atomicrmw");
    module.declares(is_built_in)
        || atomics.any(|it| it.rest.contains("fadd ") || it.rest.contains("fsub "))
}

impl Workaround {
    pub fn is_needed_by(&self, toolchain: &Toolchain) -> bool {
        match self.needed {
            Needed::Before(mended) => toolchain.back_end.version < mended,
            Needed::Always | Needed::ByLibraries => true,
        }
    }
}

/// The workarounds that are in force.
pub(super) struct Workarounds {
    rows: Vec<&'static Workaround>,
    back_end: Version,
    processor: &'static str,
}

impl Hash for Workarounds {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Vec::from_iter(self.rows.iter().map(|row| row.name)).hash(state);
    }
}

impl Workarounds {
    pub fn new(toolchain: &Toolchain, target: &Target, skipped: &[String]) -> Self {
        let rows = WORKAROUNDS.iter().filter(|row| row.is_needed_by(toolchain));
        let rows = rows.filter(|row| !skipped.iter().any(|name| name == row.name));
        Self {
            rows: rows.collect(),
            back_end: toolchain.back_end.version,
            processor: target.processor,
        }
    }

    pub fn settings(&self, module: &Module, flags: CodeFlags) -> BackEndSettings {
        let (mut optimiser_options, mut generator_options) = (Vec::new(), Vec::new());
        for remedy in self.remedies() {
            match remedy {
                Remedy::OptimiserOption(option, applies) if applies(module) => {
                    optimiser_options.push(*option)
                }
                Remedy::GeneratorOption(option, applies) if applies(module) => {
                    generator_options.push(*option)
                }
                _ => {}
            }
        }
        BackEndSettings {
            flags,
            optimiser_options,
            generator_options,
        }
    }

    pub fn edit_before_optimising(&self, module: &mut Module) {
        for remedy in self.remedies() {
            if let Remedy::EditBeforeOptimising(edit) = remedy {
                edit(module);
            }
        }
    }

    pub fn edit_after_optimising(&self, module: &mut Module) {
        for remedy in self.remedies() {
            if let Remedy::EditAfterOptimising(edit) = remedy {
                edit(module);
            }
        }
    }

    pub fn prelude(&self) -> String {
        let texts = self.remedies().filter_map(|remedy| match remedy {
            Remedy::Prelude(text) => Some(*text),
            _ => None,
        });
        texts.collect()
    }

    pub fn built_ins(&self) -> impl Iterator<Item = &'static File> {
        self.remedies().filter_map(|remedy| match remedy {
            Remedy::BuiltIns(file) => Some(file),
            _ => None,
        })
    }

    pub fn options_if_undefined(&self, options: &Options) -> Option<Options> {
        self.remedies().find_map(|remedy| match remedy {
            Remedy::RetryWith(switch) => Some(options.with_front_end_switch(switch)),
            _ => None,
        })
    }

    fn remedies(&self) -> impl Iterator<Item = &'static Remedy> {
        let remedies = self.rows.iter().flat_map(|row| row.remedies);
        remedies.map(|remedy| match remedy {
            Remedy::For(majors, further) if majors.contains(&self.back_end.0) => further,
            Remedy::On(processor, further) if self.processor.starts_with(processor) => further,
            _ => remedy,
        })
    }
}
