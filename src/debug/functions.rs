//! The names of the API functions that make commands.

use opencl_sys::*;

use crate::command::{
    CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL, CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL,
};
use crate::trace::Stack;

/// `call` is the stack that enqueued the command.
pub fn function_of(kind: cl_command_type, call: &Stack) -> &'static str {
    match call.recorded() {
        Some(_) => recording(kind),
        None => enqueueing(kind),
    }
}

fn recording(kind: cl_command_type) -> &'static str {
    match kind {
        CL_COMMAND_NDRANGE_KERNEL => "clCommandNDRangeKernelKHR",
        CL_COMMAND_COPY_BUFFER => "clCommandCopyBufferKHR",
        CL_COMMAND_FILL_BUFFER => "clCommandFillBufferKHR",
        CL_COMMAND_COPY_BUFFER_RECT => "clCommandCopyBufferRectKHR",
        CL_COMMAND_COPY_IMAGE => "clCommandCopyImageKHR",
        CL_COMMAND_FILL_IMAGE => "clCommandFillImageKHR",
        CL_COMMAND_COPY_IMAGE_TO_BUFFER => "clCommandCopyImageToBufferKHR",
        CL_COMMAND_COPY_BUFFER_TO_IMAGE => "clCommandCopyBufferToImageKHR",
        CL_COMMAND_BARRIER => "clCommandBarrierWithWaitListKHR",
        CL_COMMAND_SVM_MEMCPY => "clCommandSVMMemcpyKHR",
        CL_COMMAND_SVM_MEMFILL => "clCommandSVMMemFillKHR",
        _ => "a recorded command",
    }
}

fn enqueueing(kind: cl_command_type) -> &'static str {
    match kind {
        CL_COMMAND_NDRANGE_KERNEL => "clEnqueueNDRangeKernel",
        CL_COMMAND_TASK => "clEnqueueTask",
        CL_COMMAND_READ_BUFFER => "clEnqueueReadBuffer",
        CL_COMMAND_WRITE_BUFFER => "clEnqueueWriteBuffer",
        CL_COMMAND_COPY_BUFFER => "clEnqueueCopyBuffer",
        CL_COMMAND_FILL_BUFFER => "clEnqueueFillBuffer",
        CL_COMMAND_READ_BUFFER_RECT => "clEnqueueReadBufferRect",
        CL_COMMAND_WRITE_BUFFER_RECT => "clEnqueueWriteBufferRect",
        CL_COMMAND_COPY_BUFFER_RECT => "clEnqueueCopyBufferRect",
        CL_COMMAND_READ_GLOBAL_VARIABLE_INTEL => "clEnqueueReadGlobalVariableINTEL",
        CL_COMMAND_WRITE_GLOBAL_VARIABLE_INTEL => "clEnqueueWriteGlobalVariableINTEL",
        CL_COMMAND_MAP_BUFFER => "clEnqueueMapBuffer",
        CL_COMMAND_READ_IMAGE => "clEnqueueReadImage",
        CL_COMMAND_WRITE_IMAGE => "clEnqueueWriteImage",
        CL_COMMAND_COPY_IMAGE => "clEnqueueCopyImage",
        CL_COMMAND_FILL_IMAGE => "clEnqueueFillImage",
        CL_COMMAND_COPY_IMAGE_TO_BUFFER => "clEnqueueCopyImageToBuffer",
        CL_COMMAND_COPY_BUFFER_TO_IMAGE => "clEnqueueCopyBufferToImage",
        CL_COMMAND_MAP_IMAGE => "clEnqueueMapImage",
        CL_COMMAND_UNMAP_MEM_OBJECT => "clEnqueueUnmapMemObject",
        CL_COMMAND_MIGRATE_MEM_OBJECTS => "clEnqueueMigrateMemObjects",
        CL_COMMAND_MARKER => "clEnqueueMarkerWithWaitList",
        CL_COMMAND_BARRIER => "clEnqueueBarrierWithWaitList",
        CL_COMMAND_SVM_FREE => "clEnqueueSVMFree",
        CL_COMMAND_SVM_MEMCPY => "clEnqueueSVMMemcpy",
        CL_COMMAND_SVM_MEMFILL => "clEnqueueSVMMemFill",
        CL_COMMAND_SVM_MAP => "clEnqueueSVMMap",
        CL_COMMAND_SVM_UNMAP => "clEnqueueSVMUnmap",
        CL_COMMAND_SVM_MIGRATE_MEM => "clEnqueueSVMMigrateMem",
        CL_COMMAND_COMMAND_BUFFER_KHR => "clEnqueueCommandBufferKHR",
        CL_COMMAND_MEMCPY_INTEL => "clEnqueueMemcpyINTEL",
        CL_COMMAND_MEMFILL_INTEL => "clEnqueueMemFillINTEL",
        CL_COMMAND_MIGRATEMEM_INTEL => "clEnqueueMigrateMemINTEL",
        CL_COMMAND_MEMADVISE_INTEL => "clEnqueueMemAdviseINTEL",
        _ => "a command",
    }
}
