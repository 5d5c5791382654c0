//! Programs from SPIR-V.

mod api;
mod extensions;
mod instructions;
mod linking;
mod translated;

use crate::khronos::{assembled, translated};
use crate::support::*;

const HEADER: &str = "OpCapability Addresses\nOpCapability Kernel\nOpCapability Linkage\n";
const MODEL: &str = "OpMemoryModel Physical64 OpenCL\n";
const TYPES: &str = "%void = OpTypeVoid
%bool = OpTypeBool
%u8 = OpTypeInt 8 0
%u32 = OpTypeInt 32 0
%u64 = OpTypeInt 64 0
%f16 = OpTypeFloat 16
%f32 = OpTypeFloat 32
%f64 = OpTypeFloat 64
%global = OpTypePointer CrossWorkgroup %u32
%signature = OpTypeFunction %void %global
%zero = OpConstant %u32 0
%one = OpConstant %u32 1
";

/// A module with a kernel `k(global uint *out)`, whose instructions are `body`.
fn module(annotations: &str, globals: &str, body: &str) -> Vec<u8> {
    assembled(&format!(
        "{HEADER}{MODEL}OpEntryPoint Kernel %k \"k\"\n{annotations}\n{TYPES}{globals}
        %k = OpFunction %void None %signature
        %out = OpFunctionParameter %global
        %entry = OpLabel\n{body}\nOpReturn\nOpFunctionEnd"
    ))
}

fn with_il(gpu: &Gpu, module: &[u8]) -> Result<Program, cl_int> {
    create!(clCreateProgramWithIL(gpu.context.0, address_of(module), module.len())).map(Program)
}

#[track_caller]
fn program(gpu: &Gpu, module: &[u8]) -> Program {
    with_il(gpu, module).unwrap()
}

fn specialise<T>(program: &Program, id: u32, value: T) -> cl_int {
    cl!(clSetProgramSpecializationConstant(program.0, id, size_of::<T>(), address_of(&value)))
}
