//! The answers of `clGetDeviceInfo`.

use super::platform::{NUMERIC_VERSION, PROFILE, VERSION, names, names_and_versions};
use super::prelude::*;
use super::{amd_attributes, image_info, pipe, unified_svm, usm};
use crate::compiler::{SPIRV_VERSIONS, SpirvSupport};
use crate::hw::DotProducts;
use crate::os::SETTINGS;
use crate::runtime::{BASE_ALIGNMENT, FeatureKind};

pub const QUEUE_PROPERTIES: cl_command_queue_properties =
    CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

const FLOATING_POINT: cl_device_fp_config = CL_FP_DENORM
    | CL_FP_INF_NAN
    | CL_FP_ROUND_TO_NEAREST
    | CL_FP_ROUND_TO_ZERO
    | CL_FP_ROUND_TO_INF
    | CL_FP_FMA;
const ATOMICS: cl_device_atomic_capabilities = CL_DEVICE_ATOMIC_ORDER_RELAXED
    | CL_DEVICE_ATOMIC_ORDER_ACQ_REL
    | CL_DEVICE_ATOMIC_ORDER_SEQ_CST
    | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP
    | CL_DEVICE_ATOMIC_SCOPE_DEVICE
    | CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES;

const CL_DEVICE_SINGLE_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4231;
const CL_DEVICE_DOUBLE_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4232;
const CL_DEVICE_HALF_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4233;
/// Loads and stores, sums, and extremes, in global memory and from bit 16 on in local memory.
const FLOAT_ATOMICS: cl_bitfield = 0b111 | 0b111 << 16;

pub fn clGetDeviceInfo(device: Handle<Device>, name: cl_device_info) -> Result<Info> {
    let device = device.borrow()?.runtime;
    let answers = [
        identity,
        limits,
        language,
        spirv,
        built_in_functions,
        absent_features,
        amd_attributes::answer,
        image_info::limits,
        pipe::limits,
        usm::capabilities,
        unified_svm::capabilities,
    ];
    answers
        .iter()
        .find_map(|answer| answer(device, name))
        .ok_or_else(|| unknown_query(name))
}

fn identity(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    let gpu = &device.gpu;
    Some(match name {
        CL_DEVICE_TYPE => Info::of(CL_DEVICE_TYPE_GPU),
        // With AMD's attributes, programs such as CLBlast take this as the architecture.
        CL_DEVICE_NAME => Info::text(gpu.chip.processor),
        CL_DEVICE_VENDOR => Info::text("Advanced Micro Devices, Inc."),
        CL_DEVICE_VENDOR_ID => Info::of::<cl_uint>(0x1002),
        CL_DEVICE_PLATFORM => Info::of(Platform::get().raw()),
        CL_DEVICE_PROFILE => Info::text(PROFILE),
        CL_DEVICE_VERSION => Info::text(VERSION),
        CL_DEVICE_NUMERIC_VERSION => Info::of(NUMERIC_VERSION),
        CL_DRIVER_VERSION => Info::text(crate::version::VERSION),
        // The form that the query must have, with a date that claims nothing.
        CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => Info::text("v0000-01-01-00"),
        CL_DEVICE_EXTENSIONS => names(device.caps.list(FeatureKind::Extension)),
        CL_DEVICE_EXTENSIONS_WITH_VERSION => {
            names_and_versions(device.caps.list(FeatureKind::Extension))
        }
        CL_DEVICE_AVAILABLE | CL_DEVICE_ENDIAN_LITTLE => Info::of(true),
        CL_DEVICE_REFERENCE_COUNT => Info::of::<cl_uint>(1),
        CL_DEVICE_PCI_BUS_INFO_KHR => Info::list(gpu.pci_address?.words()),
        CL_DEVICE_UUID_KHR => Info::list(gpu.uuid()),
        CL_DRIVER_UUID_KHR => Info::list(*b"rescl-amdgpu\0\0\0\0"),
        CL_DEVICE_LUID_VALID_KHR => Info::of(false),
        CL_DEVICE_LUID_KHR => Info::list([0u8; CL_LUID_SIZE_KHR]),
        CL_DEVICE_NODE_MASK_KHR => Info::of::<cl_uint>(0),
        _ => return None,
    })
}

fn limits(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    let (gpu, family) = (&device.gpu, device.gpu.chip.family);
    Some(match name {
        CL_DEVICE_MAX_COMPUTE_UNITS => {
            Info::of(gpu.topology.compute_units * gpu.dies_under(gpu.backend()))
        }
        CL_DEVICE_MAX_CLOCK_FREQUENCY => Info::of(gpu.max_clock_mhz),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => Info::of::<cl_uint>(3),
        CL_DEVICE_MAX_WORK_ITEM_SIZES => Info::list([family.max_work_group_size as usize; 3]),
        CL_DEVICE_MAX_WORK_GROUP_SIZE => Info::of(family.max_work_group_size as usize),
        CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => Info::of(family.wave_size as usize),
        CL_DEVICE_MAX_NUM_SUB_GROUPS => Info::of(family.max_work_group_size / family.wave_size),
        CL_DEVICE_SUB_GROUP_SIZES_INTEL => {
            let target = device.caps.target(gpu.chip, None);
            Info::list(target.wave_sizes().iter().map(|&size| size as usize))
        }
        CL_DEVICE_ADDRESS_BITS => Info::of::<cl_uint>(64),
        CL_DEVICE_GLOBAL_MEM_SIZE => Info::of(device.global_memory_bytes()),
        CL_DEVICE_MAX_MEM_ALLOC_SIZE | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => {
            Info::of(device.max_allocation_bytes())
        }
        CL_DEVICE_HOST_UNIFIED_MEMORY => Info::of(gpu.integrated),
        CL_DEVICE_ERROR_CORRECTION_SUPPORT => Info::of(false),
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => Info::of(CL_READ_WRITE_CACHE),
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => Info::of(gpu.l2_cache_bytes),
        CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => Info::of(family.cache_line_bytes),
        CL_DEVICE_LOCAL_MEM_TYPE => Info::of(CL_LOCAL),
        CL_DEVICE_LOCAL_MEM_SIZE => Info::of(cl_ulong::from(family.lds_bytes)),
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => Info::of(BASE_ALIGNMENT as cl_uint * 8),
        CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => Info::of(BASE_ALIGNMENT as cl_uint),
        CL_DEVICE_MAX_PARAMETER_SIZE => Info::of(runtime::MAX_ARGUMENT_BYTES),
        CL_DEVICE_MAX_CONSTANT_ARGS => Info::of::<cl_uint>(64),
        CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => {
            Info::of(runtime::MAX_GLOBAL_VARIABLE_BYTES)
        }
        CL_DEVICE_PRINTF_BUFFER_SIZE => Info::of(SETTINGS.printf_buffer_bytes),
        CL_DEVICE_PROFILING_TIMER_RESOLUTION => {
            Info::of(1_000_000_usize.div_ceil(gpu.counter_khz.max(1) as usize))
        }
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => Info::of(QUEUE_PROPERTIES),
        CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR => Info::of(super::command_buffer::CAPABILITIES),
        CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR => Info::of(QUEUE_PROPERTIES),
        CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR => {
            Info::of::<cl_command_queue_properties>(0)
        }
        CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR => Info::of(super::mutable_dispatch::FIELDS),
        CL_DEVICE_EXECUTION_CAPABILITIES => Info::of(CL_EXEC_KERNEL),
        CL_DEVICE_SVM_CAPABILITIES => Info::of(device.svm_capabilities()),
        // Zero means that natural alignment will do.
        CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        | CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT
        | CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => Info::of::<cl_uint>(0),
        CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => Info::of(true),
        _ => return None,
    })
}

fn language(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    let has = |feature| device.caps.has(feature);
    let precision = |extension| Info::of(if has(extension) { FLOATING_POINT } else { 0 });
    Some(match name {
        // A full-profile device must say yes. A missing compiler is explained in the build log.
        CL_DEVICE_COMPILER_AVAILABLE | CL_DEVICE_LINKER_AVAILABLE => Info::of(true),
        // The newest version that 3.1 is wholly compatible with, lacking device enqueue.
        CL_DEVICE_OPENCL_C_VERSION => Info::text("OpenCL C 1.2 rescl"),
        CL_DEVICE_OPENCL_C_ALL_VERSIONS => {
            let versions = [(1, 0), (1, 1), (1, 2), (3, 0), (3, 1)];
            Info::list(versions.map(|(major, minor)| ("OpenCL C", make_version(major, minor, 0))))
        }
        CL_DEVICE_OPENCL_C_FEATURES => names_and_versions(device.caps.list(FeatureKind::Language)),
        CL_DEVICE_SINGLE_FP_CONFIG => {
            Info::of(FLOATING_POINT | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
        }
        CL_DEVICE_DOUBLE_FP_CONFIG => precision("cl_khr_fp64"),
        CL_DEVICE_HALF_FP_CONFIG => precision("cl_khr_fp16"),
        CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => Info::of(ATOMICS),
        CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => Info::of(ATOMICS | CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM),
        CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => Info::of(true),
        CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT => {
            Info::of(has("__opencl_c_work_group_collective_functions"))
        }
        CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => {
            Info::of(has("__opencl_c_generic_address_space"))
        }
        CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => Info::of(has("cl_khr_subgroups")),
        CL_DEVICE_IMAGE_SUPPORT => Info::of(has("__opencl_c_images")),
        CL_DEVICE_PIPE_SUPPORT => Info::of(has("__opencl_c_pipes")),
        // A lane is 32 bits wide.
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR => {
            Info::of::<cl_uint>(4)
        }
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => Info::of::<cl_uint>(2),
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_INT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => Info::of::<cl_uint>(1),
        _ => return None,
    })
}

fn spirv(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    let support = || SpirvSupport::of(|feature| device.caps.has(feature));
    Some(match name {
        CL_DEVICE_IL_VERSION => Info::text(
            SPIRV_VERSIONS
                .map(|(major, minor)| format!("SPIR-V_{major}.{minor}"))
                .join(" "),
        ),
        CL_DEVICE_ILS_WITH_VERSION => Info::list(
            SPIRV_VERSIONS.map(|(major, minor)| ("SPIR-V", make_version(major, minor, 0))),
        ),
        CL_DEVICE_SPIRV_EXTENDED_INSTRUCTION_SETS => Info::list(SpirvSupport::INSTRUCTION_SETS),
        CL_DEVICE_SPIRV_EXTENSIONS => Info::list(support().extensions()),
        CL_DEVICE_SPIRV_CAPABILITIES => Info::list(support().capabilities()),
        _ => return None,
    })
}

/// What the extensions that add built-in functions offer.
#[allow(non_upper_case_globals, reason = "the specification writes 4x8")]
fn built_in_functions(device: &runtime::Device, name: cl_device_info) -> Option<Info> {
    Some(match name {
        CL_DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES => Info::of(
            CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT
                | CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT_PACKED,
        ),
        CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_8BIT
        | CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_4x8BIT_PACKED => {
            let has = |least| device.gpu.chip.dot_products() >= least;
            let (same, mixed) = (has(DotProducts::OfOneSign), has(DotProducts::OfMixedSigns));
            // Signed, unsigned and mixed, and then the same with saturation.
            Info::list([same, same, mixed, same, same, mixed])
        }
        CL_DEVICE_KERNEL_CLOCK_CAPABILITIES_KHR => Info::of(
            CL_DEVICE_KERNEL_CLOCK_SCOPE_DEVICE_KHR
                | CL_DEVICE_KERNEL_CLOCK_SCOPE_WORK_GROUP_KHR
                | CL_DEVICE_KERNEL_CLOCK_SCOPE_SUB_GROUP_KHR,
        ),
        CL_DEVICE_SINGLE_FP_ATOMIC_CAPABILITIES_EXT
        | CL_DEVICE_DOUBLE_FP_ATOMIC_CAPABILITIES_EXT
        | CL_DEVICE_HALF_FP_ATOMIC_CAPABILITIES_EXT => Info::of(FLOAT_ATOMICS),
        _ => return None,
    })
}

/// Device queues, built-in kernels and sub-devices.
fn absent_features(_: &runtime::Device, name: cl_device_info) -> Option<Info> {
    Some(match name {
        CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE
        | CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE
        | CL_DEVICE_MAX_ON_DEVICE_QUEUES
        | CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | CL_DEVICE_PARTITION_MAX_SUB_DEVICES => Info::of::<cl_uint>(0),
        CL_DEVICE_PARENT_DEVICE | CL_DEVICE_PARTITION_PROPERTIES => Info::of::<usize>(0),
        CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES
        | CL_DEVICE_PARTITION_AFFINITY_DOMAIN => Info::of::<cl_bitfield>(0),
        CL_DEVICE_BUILT_IN_KERNELS => Info::text(""),
        CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION | CL_DEVICE_PARTITION_TYPE => Info::EMPTY,
        _ => return None,
    })
}
