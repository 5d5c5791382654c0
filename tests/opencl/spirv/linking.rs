//! Modules that are compiled, and linked with each other and with OpenCL C.

use super::*;
use crate::programs::{compile, link};

pub fn object(program: Program) -> Program {
    assert_eq!(compile(&program, c"-cl-std=CL2.0", &[]), CL_SUCCESS, "{}", program.log());
    program
}

/// The program is there even if the link fails.
fn linked(gpu: &Gpu, inputs: [(&str, bool); 2]) -> (Program, cl_int) {
    let objects = inputs.map(|(source, is_spirv)| match is_spirv {
        true => object(program(gpu, &translated(source, "-cl-std=CL2.0"))),
        false => object(gpu.program(source)),
    });
    let (program, status) = link(gpu, c"", &[&objects[0], &objects[1]]);
    (program.unwrap(), status)
}

#[test]
fn functions_kernels_and_variables_are_found_in_either_language() {
    const CALLER: &str = "extern global uint base; int sum(local uint *, uint *, char); kernel void add(global uint *);
        kernel void k(global uint *out) {
            local uint near; uint own = 20; near = 300;
            *out = sum(&near, &own, -1) + base; add(out);
        }";
    const CALLEE: &str = "global uint base = 4000;
        __attribute__((noinline)) int sum(local uint *a, uint *b, char c) { return *a + *b + c; }
        kernel void add(global uint *to) { *to += 50000; }";
    with_gpu(|gpu| {
        for (caller, callee) in [(true, true), (true, false), (false, true)] {
            let (program, status) = linked(gpu, [(CALLER, caller), (CALLEE, callee)]);
            assert_eq!(status, CL_SUCCESS, "{}", program.log());
            assert_eq!(gpu.output_of(&program, 1), [54319]);
        }
    });
}

#[test]
fn a_structure_passes_between_modules_and_is_refused_between_languages() {
    const CALLER: &str = "typedef struct { int a, b; } S; S swap(S);
        kernel void k(global uint *out) { S s = {1, 2}; *out = swap(s).a * 10 + s.a; }";
    const CALLEE: &str = "typedef struct { int a, b; } S; S swap(S s) { s.a = s.b; return s; }";
    with_gpu(|gpu| {
        assert_eq!(gpu.output_of(&linked(gpu, [(CALLER, true), (CALLEE, true)]).0, 1), [21]);
        let (program, status) = linked(gpu, [(CALLER, true), (CALLEE, false)]);
        assert_eq!(status, CL_LINK_PROGRAM_FAILURE);
        assert_holds(&program.log(), "`swap` is called as ");
    });
}

#[test]
fn a_definition_that_may_be_repeated_serves_a_later_module() {
    with_gpu(|gpu| {
        let definition = assembled(&format!(
            "{HEADER}OpExtension \"SPV_KHR_linkonce_odr\"\n{MODEL}
            OpDecorate %f LinkageAttributes \"one\" LinkOnceODR\n{TYPES}%type = OpTypeFunction %u32
            %f = OpFunction %u32 None %type\n%entry = OpLabel\nOpReturnValue %one\nOpFunctionEnd"
        ));
        let [first, second] = [(); 2].map(|()| object(program(gpu, &definition)));
        let library = link(gpu, c"-create-library", &[&first, &second]).0.unwrap();
        let user = object(
            gpu.program("uint one(void); kernel void k(global uint *out) { *out = one(); }"),
        );
        assert_eq!(gpu.output_of(&link(gpu, c"", &[&library, &user]).0.unwrap(), 1), [1]);
    });
}
