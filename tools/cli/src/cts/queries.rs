//! The tests that do their whole work without a command: they query, create, build or are refused.

use glob::Pattern;

use super::selection;

/// Any other test that passes without enqueueing has returned early.
const QUERYING: &[&str] = &[
    "api/*",
    "basic/createkernelsinprogram",
    "basic/host_numeric_constants",
    "buffers/array_info_size",
    "buffers/mem_alloc_ref_flags",
    "cl_ext_buffer_device_address/negative_*",
    "cl_get_info/*",
    "cl_khr_command_buffer/finalize_invalid",
    "cl_khr_command_buffer/info_*",
    "cl_khr_command_buffer/multi_flag_creation",
    "cl_khr_command_buffer/negative_*",
    "cl_khr_mutable_dispatch/mutable_command_dimensions",
    "cl_khr_mutable_dispatch/mutable_command_info_*",
    "cl_khr_mutable_dispatch/mutable_command_kernel",
    "cl_khr_mutable_dispatch/mutable_command_properties_array",
    "compiler/*",
    "computeinfo/*",
    "device_timer/*",
    "events/callback_on_error_simple",
    "mem_host_flags/mem_host_no_access_*",
    "pipes/pipe_info",
    "printf/buffer_size",
    "spirv_new/decorate_alignment",
    "spirv_new/get_program_il",
    "spirv_new/linkage_*_compile",
    "spirv_new/op_type_opaque_simple",
    "spirv_new/spirv14_usersemantic_*",
    "svm/svm_allocate_shared_buffer_negative",
    "svm/svm_negative_*",
];

pub fn needs_no_command(test: &str) -> bool {
    QUERYING
        .iter()
        .any(|pattern| selection::names(&Pattern::new(pattern).expect("these are patterns"), test))
}
