//! Every extension, and every optional feature of OpenCL C, that the driver has.
//!
//! A row here is all that it takes to advertise one. The platform's and the devices' queries, the
//! compiler's macros and `clGetExtensionFunctionAddress` all read this table.

use opencl_sys::make_version;

use super::api::{buffer_commands, command_buffer, image_commands, mutable_dispatch, rect};
use super::api::{
    kernel, kernel_info, launch, platform, program, svm, unified_svm, usm, variables,
};
use super::ffi::boundary::{Command, Create, Query, Record, Status, wrap};
use crate::hw::{Gpu, Textures};
use crate::os::SETTINGS;
use crate::runtime::{Feature, FeatureKind};

/// The calls that an extension adds, as `name: shape, entry point`.
macro_rules! functions {
    ($($name:literal: $shape:expr, $entry:path;)*) => {
        &[$(($name, || wrap($shape, $entry).map_or(0, |function| function as usize))),*]
    };
}

pub static FEATURES: &[Feature] = &[
    extension("cl_amd_device_attribute_query"),
    extension("cl_amd_media_ops"),
    extension("cl_amd_media_ops2"),
    Feature {
        version: make_version(1, 0, 2),
        functions: functions! {
            "clSetKernelArgDevicePointerEXT": Status, kernel::clSetKernelArgDevicePointerEXT;
        },
        ..extension("cl_ext_buffer_device_address")
    },
    extension("cl_ext_float_atomics"),
    extension("cl_intel_devicelib_assert"),
    Feature {
        version: make_version(0, 9, 0),
        functions: functions! {
            "clEnqueueReadGlobalVariableINTEL": Command, variables::clEnqueueReadGlobalVariableINTEL;
            "clEnqueueWriteGlobalVariableINTEL": Command, variables::clEnqueueWriteGlobalVariableINTEL;
        },
        ..extension("cl_intel_global_variable_access")
    },
    extension("cl_intel_required_subgroup_size"),
    intel_sub_groups("cl_intel_spirv_subgroups"),
    intel_sub_groups("cl_intel_subgroups"),
    intel_sub_groups("cl_intel_subgroups_char"),
    intel_sub_groups("cl_intel_subgroups_long"),
    intel_sub_groups("cl_intel_subgroups_short"),
    Feature {
        version: make_version(1, 2, 0),
        functions: functions! {
            "clHostMemAllocINTEL": Create, usm::clHostMemAllocINTEL;
            "clDeviceMemAllocINTEL": Create, usm::clDeviceMemAllocINTEL;
            "clSharedMemAllocINTEL": Create, usm::clSharedMemAllocINTEL;
            "clMemFreeINTEL": Status, usm::clMemFreeINTEL;
            "clMemBlockingFreeINTEL": Status, usm::clMemBlockingFreeINTEL;
            "clGetMemAllocInfoINTEL": Query, usm::clGetMemAllocInfoINTEL;
            "clSetKernelArgMemPointerINTEL": Status, kernel::clSetKernelArgMemPointerINTEL;
            "clEnqueueMemFillINTEL": Command, usm::clEnqueueMemFillINTEL;
            "clEnqueueMemsetINTEL": Command, usm::clEnqueueMemsetINTEL;
            "clEnqueueMemcpyINTEL": Command, usm::clEnqueueMemcpyINTEL;
            "clEnqueueMigrateMemINTEL": Command, usm::clEnqueueMigrateMemINTEL;
            "clEnqueueMemAdviseINTEL": Command, usm::clEnqueueMemAdviseINTEL;
        },
        ..extension("cl_intel_unified_shared_memory")
    },
    with_images(extension("cl_khr_3d_image_writes")),
    extension("cl_khr_byte_addressable_store"),
    Feature {
        // The conformance tests skip any other. Version 1.0 has the same calls.
        version: make_version(0, 9, 8),
        functions: functions! {
            "clCreateCommandBufferKHR": Create, command_buffer::clCreateCommandBufferKHR;
            "clRetainCommandBufferKHR": Status, command_buffer::clRetainCommandBufferKHR;
            "clReleaseCommandBufferKHR": Status, command_buffer::clReleaseCommandBufferKHR;
            "clFinalizeCommandBufferKHR": Status, command_buffer::clFinalizeCommandBufferKHR;
            "clEnqueueCommandBufferKHR": Status, command_buffer::clEnqueueCommandBufferKHR;
            "clGetCommandBufferInfoKHR": Query, command_buffer::clGetCommandBufferInfoKHR;
            "clCommandBarrierWithWaitListKHR": Record, command_buffer::clCommandBarrierWithWaitListKHR;
            "clCommandCopyBufferKHR": Record, buffer_commands::clEnqueueCopyBuffer;
            "clCommandCopyBufferRectKHR": Record, rect::clEnqueueCopyBufferRect;
            "clCommandCopyBufferToImageKHR": Record, image_commands::clEnqueueCopyBufferToImage;
            "clCommandCopyImageKHR": Record, image_commands::clEnqueueCopyImage;
            "clCommandCopyImageToBufferKHR": Record, image_commands::clEnqueueCopyImageToBuffer;
            "clCommandFillBufferKHR": Record, buffer_commands::clEnqueueFillBuffer;
            "clCommandFillImageKHR": Record, image_commands::clEnqueueFillImage;
            "clCommandNDRangeKernelKHR": Record, command_buffer::clCommandNDRangeKernelKHR;
            "clCommandSVMMemcpyKHR": Record, command_buffer::clCommandSVMMemcpyKHR;
            "clCommandSVMMemFillKHR": Record, svm::clEnqueueSVMMemFill;
        },
        ..extension("cl_khr_command_buffer")
    },
    Feature {
        version: make_version(0, 9, 5),
        functions: functions! {
            "clUpdateMutableCommandsKHR": Status, mutable_dispatch::clUpdateMutableCommandsKHR;
            "clGetMutableCommandInfoKHR": Query, mutable_dispatch::clGetMutableCommandInfoKHR;
        },
        ..extension("cl_khr_command_buffer_mutable_dispatch")
    },
    with_images(extension("cl_khr_depth_images")),
    extension("cl_khr_device_uuid"),
    extension("cl_khr_expect_assume"),
    extension("cl_khr_extended_bit_ops"),
    extension("cl_khr_fp16"),
    extension("cl_khr_fp64"),
    extension("cl_khr_global_int32_base_atomics"),
    extension("cl_khr_global_int32_extended_atomics"),
    Feature {
        functions: functions! {
            "clIcdGetPlatformIDsKHR": Status, platform::clGetPlatformIDs;
            // ocl-icd asks for this one here before it tries the symbol.
            "clGetPlatformInfo": Query, platform::clGetPlatformInfo;
        },
        ..extension("cl_khr_icd")
    },
    Feature {
        functions: functions! {
            "clCreateProgramWithILKHR": Create, program::clCreateProgramWithIL;
        },
        ..extension("cl_khr_il_program")
    },
    Feature {
        // gfx10.1 cannot be told a pitch.
        condition: Some(|gpu| !matches!(gpu.chip.family.textures, None | Some(Textures::Gfx10_1))),
        ..extension("cl_khr_image2d_from_buffer")
    },
    extension("cl_khr_int64_base_atomics"),
    extension("cl_khr_int64_extended_atomics"),
    Feature {
        version: make_version(2, 0, 0),
        ..extension("cl_khr_integer_dot_product")
    },
    extension("cl_khr_kernel_clock"),
    extension("cl_khr_local_int32_base_atomics"),
    extension("cl_khr_local_int32_extended_atomics"),
    extension("cl_khr_spirv_linkonce_odr"),
    extension("cl_khr_spirv_no_integer_wrap_decoration"),
    extension("cl_khr_spirv_queries"),
    extension("cl_khr_subgroup_ballot"),
    extension("cl_khr_subgroup_clustered_reduce"),
    extension("cl_khr_subgroup_extended_types"),
    extension("cl_khr_subgroup_non_uniform_arithmetic"),
    extension("cl_khr_subgroup_non_uniform_vote"),
    extension("cl_khr_subgroup_rotate"),
    extension("cl_khr_subgroup_shuffle"),
    extension("cl_khr_subgroup_shuffle_relative"),
    Feature {
        functions: functions! {
            "clGetKernelSubGroupInfoKHR": Status, kernel_info::clGetKernelSubGroupInfo;
        },
        ..extension("cl_khr_subgroups")
    },
    Feature {
        functions: functions! {
            "clGetKernelSuggestedLocalWorkSizeKHR": Status, launch::clGetKernelSuggestedLocalWorkSize;
        },
        ..extension("cl_khr_suggested_local_work_size")
    },
    Feature {
        // A version below 1 marks it as provisional.
        version: make_version(0, 9, 0),
        functions: functions! {
            "clSVMAllocWithPropertiesKHR": Create, unified_svm::clSVMAllocWithPropertiesKHR;
            "clSVMFreeWithPropertiesKHR": Status, unified_svm::clSVMFreeWithPropertiesKHR;
            "clGetSVMPointerInfoKHR": Query, unified_svm::clGetSVMPointerInfoKHR;
            "clGetSVMSuggestedTypeIndexKHR": Status, unified_svm::clGetSVMSuggestedTypeIndexKHR;
        },
        ..extension("cl_khr_unified_svm")
    },
    Feature {
        condition: Some(has_pci_address),
        ..extension("cl_khr_pci_bus_info")
    },
    Feature {
        functions: functions! {
            "clMarkPoolRESCL": Status, svm::clMarkPoolRESCL;
        },
        ..extension("cl_rescl_pool_marks")
    },
    with_images(language("__opencl_c_3d_image_writes")),
    language("__opencl_c_atomic_order_acq_rel"),
    language("__opencl_c_atomic_order_seq_cst"),
    language("__opencl_c_atomic_scope_all_devices"),
    language("__opencl_c_atomic_scope_device"),
    language("__opencl_c_ext_fp16_global_atomic_add"),
    language("__opencl_c_ext_fp16_global_atomic_load_store"),
    language("__opencl_c_ext_fp16_global_atomic_min_max"),
    language("__opencl_c_ext_fp16_local_atomic_add"),
    language("__opencl_c_ext_fp16_local_atomic_load_store"),
    language("__opencl_c_ext_fp16_local_atomic_min_max"),
    language("__opencl_c_ext_fp32_global_atomic_add"),
    language("__opencl_c_ext_fp32_global_atomic_min_max"),
    language("__opencl_c_ext_fp32_local_atomic_add"),
    language("__opencl_c_ext_fp32_local_atomic_min_max"),
    language("__opencl_c_ext_fp64_global_atomic_add"),
    language("__opencl_c_ext_fp64_global_atomic_min_max"),
    language("__opencl_c_ext_fp64_local_atomic_add"),
    language("__opencl_c_ext_fp64_local_atomic_min_max"),
    language("__opencl_c_fp64"),
    language("__opencl_c_generic_address_space"),
    with_images(language("__opencl_c_images")),
    language("__opencl_c_int64"),
    language("__opencl_c_integer_dot_product_input_4x8bit"),
    language("__opencl_c_integer_dot_product_input_4x8bit_packed"),
    language("__opencl_c_kernel_clock_scope_device"),
    language("__opencl_c_kernel_clock_scope_sub_group"),
    language("__opencl_c_kernel_clock_scope_work_group"),
    language("__opencl_c_pipes"),
    language("__opencl_c_program_scope_global_variables"),
    with_images(language("__opencl_c_read_write_images")),
    language("__opencl_c_subgroups"),
    language("__opencl_c_work_group_collective_functions"),
];

/// Of version 1.0.0, on every GPU, and with no calls.
const fn extension(name: &'static str) -> Feature {
    Feature {
        name,
        kind: FeatureKind::Extension,
        version: make_version(1, 0, 0),
        condition: None,
        functions: &[],
    }
}

const fn language(name: &'static str) -> Feature {
    Feature {
        kind: FeatureKind::Language,
        version: make_version(3, 0, 0),
        ..extension(name)
    }
}

const fn with_images(feature: Feature) -> Feature {
    Feature {
        condition: Some(|gpu| gpu.chip.family.textures.is_some()),
        ..feature
    }
}

/// On seeing these, OpenCV and CLBlast run kernels that take a sub-group to have 8 work-items.
const fn intel_sub_groups(name: &'static str) -> Feature {
    Feature {
        condition: Some(|_| SETTINGS.intel_sub_groups),
        ..extension(name)
    }
}

fn has_pci_address(gpu: &Gpu) -> bool {
    gpu.pci_address.is_some()
}
