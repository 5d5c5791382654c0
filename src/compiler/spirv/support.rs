//! The versions, capabilities and extensions of SPIR-V that a device takes.

use std::ffi::CStr;

use spirv::{AddressingModel, Capability, MemoryModel, Op};

use super::annotations::InstructionSet;
use super::words::{Instruction, Result, for_each, require, unsupported};
use crate::compiler::target::Target;

pub const VERSIONS: [(u32, u32); 7] = [(1, 0), (1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (1, 6)];
const IMAGES: &str = "__opencl_c_images";

/// The extension or feature of OpenCL that a device must have, if any, and what it then takes.
struct Row(
    Option<&'static str>,
    &'static [&'static CStr],
    &'static [Capability],
);

const ROWS: &[Row] = {
    use Capability::*;
    &[
        Row(
            None,
            &[],
            &[
                Addresses,
                Float16Buffer,
                Int8,
                Int16,
                Int64,
                Kernel,
                Linkage,
                UniformDecoration,
                Vector16,
            ],
        ),
        Row(
            None,
            &[
                c"SPV_EXT_relaxed_printf_string_address_space",
                c"SPV_KHR_linkonce_odr",
                c"SPV_KHR_no_integer_wrap_decoration",
                c"SPV_KHR_non_semantic_info",
            ],
            &[],
        ),
        Row(None, &[c"SPV_KHR_expect_assume"], &[ExpectAssumeKHR]),
        Row(
            None,
            &[c"SPV_INTEL_fp_fast_math_mode"],
            &[FPFastMathModeINTEL],
        ),
        Row(
            None,
            &[c"SPV_INTEL_long_composites"],
            &[LongCompositesINTEL],
        ),
        Row(
            None,
            &[c"SPV_INTEL_unstructured_loop_controls"],
            &[UnstructuredLoopControlsINTEL],
        ),
        Row(
            None,
            &[c"SPV_INTEL_function_pointers"],
            &[FunctionPointersINTEL, IndirectReferencesINTEL],
        ),
        Row(
            None,
            &[c"SPV_INTEL_global_variable_host_access"],
            &[GlobalVariableHostAccessINTEL],
        ),
        Row(None, &[c"SPV_KHR_untyped_pointers"], &[UntypedPointersKHR]),
        Row(
            None,
            &[c"SPV_KHR_uniform_group_instructions"],
            &[GroupUniformArithmeticKHR],
        ),
        // These only give hints.
        Row(
            None,
            &[c"SPV_EXT_optnone", c"SPV_INTEL_optnone"],
            &[OptNoneEXT],
        ),
        Row(None, &[c"SPV_INTEL_cache_controls"], &[CacheControlsINTEL]),
        Row(None, &[c"SPV_INTEL_debug_module"], &[DebugInfoModuleINTEL]),
        Row(
            None,
            &[c"SPV_INTEL_memory_access_aliasing"],
            &[MemoryAccessAliasingINTEL],
        ),
        Row(
            Some("__opencl_c_generic_address_space"),
            &[],
            &[GenericPointer],
        ),
        Row(
            Some(IMAGES),
            &[],
            &[
                Image1D,
                ImageBasic,
                ImageBuffer,
                ImageReadWrite,
                LiteralSampler,
                Sampled1D,
                SampledBuffer,
            ],
        ),
        Row(Some("__opencl_c_pipes"), &[], &[Pipes]),
        Row(Some("cl_khr_fp16"), &[], &[Float16]),
        Row(Some("cl_khr_fp64"), &[], &[Float64]),
        Row(Some("cl_khr_int64_base_atomics"), &[], &[Int64Atomics]),
        Row(Some("cl_khr_subgroups"), &[], &[Groups, SubgroupDispatch]),
        Row(
            Some("cl_ext_float_atomics"),
            &[
                c"SPV_EXT_shader_atomic_float16_add",
                c"SPV_EXT_shader_atomic_float_add",
                c"SPV_EXT_shader_atomic_float_min_max",
            ],
            &[
                AtomicFloat16AddEXT,
                AtomicFloat16MinMaxEXT,
                AtomicFloat32AddEXT,
                AtomicFloat32MinMaxEXT,
                AtomicFloat64AddEXT,
                AtomicFloat64MinMaxEXT,
            ],
        ),
        Row(
            Some("cl_khr_subgroup_shuffle"),
            &[c"SPV_INTEL_subgroups"],
            &[
                SubgroupBufferBlockIOINTEL,
                SubgroupImageBlockIOINTEL,
                SubgroupShuffleINTEL,
            ],
        ),
        Row(
            Some("cl_khr_extended_bit_ops"),
            &[c"SPV_KHR_bit_instructions"],
            &[BitInstructions],
        ),
        Row(
            Some("cl_khr_integer_dot_product"),
            &[c"SPV_KHR_integer_dot_product"],
            &[
                DotProduct,
                DotProductInput4x8Bit,
                DotProductInput4x8BitPacked,
                DotProductInputAll,
            ],
        ),
        Row(
            Some("cl_khr_kernel_clock"),
            &[c"SPV_KHR_shader_clock"],
            &[ShaderClockKHR],
        ),
        Row(
            Some("cl_khr_subgroup_ballot"),
            &[],
            &[GroupNonUniformBallot],
        ),
        Row(
            Some("cl_khr_subgroup_clustered_reduce"),
            &[],
            &[GroupNonUniformClustered],
        ),
        Row(
            Some("cl_khr_subgroup_non_uniform_arithmetic"),
            &[],
            &[GroupNonUniformArithmetic],
        ),
        Row(
            Some("cl_khr_subgroup_non_uniform_vote"),
            &[],
            &[GroupNonUniform, GroupNonUniformVote],
        ),
        Row(
            Some("cl_khr_subgroup_rotate"),
            &[c"SPV_KHR_subgroup_rotate"],
            &[GroupNonUniformRotateKHR],
        ),
        Row(
            Some("cl_khr_subgroup_shuffle"),
            &[],
            &[GroupNonUniformShuffle],
        ),
        Row(
            Some("cl_khr_subgroup_shuffle_relative"),
            &[],
            &[GroupNonUniformShuffleRelative],
        ),
    ]
};

/// What DPC++ writes, with its capability. It is accepted and not listed, since only a part works.
const UNLISTED: [(&str, u32); 3] = [
    // Up to 64 bits.
    (
        "SPV_INTEL_arbitrary_precision_integers",
        Capability::ArbitraryPrecisionIntegersINTEL as u32,
    ),
    (
        "SPV_INTEL_fpga_loop_controls",
        Capability::FPGALoopControlsINTEL as u32,
    ),
    // A draft of SPV_INTEL_global_variable_host_access, which Khronos's grammar lacks.
    ("SPV_INTEL_global_variable_decorations", 6146),
];

/// The answers of `cl_khr_spirv_queries`.
pub struct SpirvSupport(Vec<&'static Row>);

impl SpirvSupport {
    pub const INSTRUCTION_SETS: [&CStr; 3] = [
        c"OpenCL.std",
        c"OpenCL.DebugInfo.100",
        c"NonSemantic.Shader.DebugInfo.100",
    ];

    /// `has` says whether the device has an extension or a feature of OpenCL C.
    pub fn of(has: impl Fn(&str) -> bool) -> Self {
        Self(ROWS.iter().filter(|row| row.0.is_none_or(&has)).collect())
    }

    pub fn extensions(&self) -> impl Iterator<Item = &'static CStr> {
        self.0.iter().flat_map(|row| row.1).copied()
    }

    pub fn capabilities(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|row| row.2).map(|&it| it as u32)
    }
}

/// Refuses a module that declares a need which the device cannot meet.
pub fn check(instructions: &[Instruction], target: &Target) -> Result<()> {
    // As with source, a GPU without images loses only the kernels that use them.
    let support = SpirvSupport::of(|name| {
        name == IMAGES || target.extensions.contains(&name) || target.features.contains(&name)
    });
    for_each(instructions, |it| {
        match it.op {
            Op::Capability if UNLISTED.iter().any(|row| it.word(0) == Ok(row.1)) => {}
            Op::Capability => {
                let capability = it.enumerant(0, Capability::from_u32)?;
                if !support.capabilities().any(|it| it == capability as u32) {
                    return unsupported(format_args!("the capability {capability:?}"));
                }
            }
            Op::Extension => {
                let name = it.string(0)?.0;
                let listed = support.extensions().map(CStr::to_bytes);
                if !listed
                    .chain(UNLISTED.map(|row| row.0.as_bytes()))
                    .any(|it| it == name)
                {
                    return unsupported(format_args!("the extension \"{}\"", name.escape_ascii()));
                }
            }
            Op::ExtInstImport => {
                let name = it.string(1)?.0;
                if InstructionSet::named(&name) == InstructionSet::Unknown {
                    return unsupported(format_args!(
                        "the instruction set \"{}\"",
                        name.escape_ascii()
                    ));
                }
            }
            Op::MemoryModel => {
                let addressing = it.enumerant(0, AddressingModel::from_u32)?;
                let memory = it.enumerant(1, MemoryModel::from_u32)?;
                require!(
                    (addressing, memory) == (AddressingModel::Physical64, MemoryModel::OpenCL),
                    "the module is for {addressing:?} {memory:?}, and the device takes Physical64 OpenCL (spirv64)"
                );
            }
            _ => require!(it.is_known(), "this instruction is unknown"),
        }
        Ok(())
    })
}
