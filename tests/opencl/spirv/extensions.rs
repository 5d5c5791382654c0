//! What DPC++ needs of a module: function pointers, variables that the host reaches, and assertions.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use super::linking::object;
use super::*;
use crate::programs::link;

const MODULE: &str = include_str!("../../common/programs/extensions.spvasm");
const READ: (&CStr, cl_command_type) = (c"clEnqueueReadGlobalVariableINTEL", 0x418e);
const WRITE: (&CStr, cl_command_type) = (c"clEnqueueWriteGlobalVariableINTEL", 0x418f);
/// The last wave is partial.
const ITEMS: usize = 150;

type Access = unsafe extern "C" fn(
    Handle,
    Handle,
    *const c_char,
    cl_bool,
    usize,
    usize,
    *mut c_void,
    cl_uint,
    *const Handle,
    *mut Handle,
) -> cl_int;

/// Of one word. It is not waited for.
fn access(
    queue: &Queue,
    (function, command): (&CStr, cl_command_type),
    (program, name): (&Program, &CStr),
    offset: usize,
    word: *mut u32,
) -> Result<Event, cl_int> {
    let address = cl!(clGetExtensionFunctionAddressForPlatform(platform(), function.as_ptr()));
    let mut event = null_mut();
    // SAFETY: that is the function's type, and the callers' words outlive the commands.
    crate::support::api::check(unsafe {
        let function = std::mem::transmute::<*mut c_void, Option<Access>>(address).unwrap();
        function(
            queue.0,
            program.0,
            name.as_ptr(),
            CL_FALSE,
            4,
            offset,
            word.cast(),
            0,
            null(),
            &mut event,
        )
    })?;
    let event = Event(event);
    assert_eq!(event.command(), command);
    Ok(event)
}

fn read(gpu: &Gpu, program: &Program, name: &CStr, offset: usize) -> Result<u32, cl_int> {
    let mut word = 0;
    access(&gpu.queue, READ, (program, name), offset, &raw mut word)?.wait();
    Ok(word)
}

/// `scale` is the sum of the variable `a b` and the second word of `base`.
fn assert_results(gpu: &Gpu, program: &Program, scale: u32) {
    let (kernel, out) = (program.kernel(c"k").unwrap(), gpu.svm(&[[0_u32; 5]; ITEMS]));
    gpu.queue.launch_grid(kernel.set(&[&out]), &[], &[ITEMS], &[ITEMS]).unwrap().wait();
    let called = |id: u32| [2 * id, id * id][id as usize % 2];
    let picked = |id: u32| [3, 5][id as usize % 2];
    let mixed = (0..ITEMS as u32).fold(0, |all, id| all ^ called(id));
    let expected = (0..ITEMS as u32).map(|id| {
        let powers = (0..id).fold(1, |all, id| all * picked(id) % 256);
        [called(id), scale * picked(id), powers, (1 << 24) - mixed, (id / 2 + 1) % 2]
    });
    assert_eq!(out.to_vec(), Vec::from_iter(expected));
}

fn assert_runs_and_shares_variables(machine: Machine) {
    machine.with_gpu(|gpu| {
        let program = program(gpu, &assembled(MODULE)).built("");
        assert_eq!(read(gpu, &program, c"limit", 0), Ok(7));
        assert_results(gpu, &program, 6);
        let mut words = [20, 300];
        access(&gpu.queue, WRITE, (&program, c"a b"), 0, &raw mut words[0]).unwrap();
        access(&gpu.queue, WRITE, (&program, c"base"), 4, &raw mut words[1]).unwrap();
        assert_results(gpu, &program, 320);
        assert_eq!(read(gpu, &program, c"limit", 0), Ok(2));
        assert_eq!([0, 4].map(|offset| read(gpu, &program, c"base", offset)), [Ok(3), Ok(300)]);
    });
}

#[test]
fn pointers_products_and_variables_work() {
    assert_runs_and_shares_variables(Machine::plain());
}

#[test]
fn they_work_under_the_check_in_waves_of_64() {
    assert_runs_and_shares_variables(Machine::new("gfx90a").env("RESCL_CHECK", "1"));
}

#[test]
fn a_wrong_access_of_a_variable_is_refused() {
    with_gpu(|gpu| {
        let program = program(gpu, &assembled(MODULE));
        assert_eq!(read(gpu, &program, c"base", 0), Err(CL_INVALID_PROGRAM_EXECUTABLE));
        let (program, mut word) = (program.built(""), 0);
        assert_eq!(read(gpu, &program, c"table", 0), Err(CL_INVALID_ARG_VALUE));
        assert_eq!(read(gpu, &program, c"a b", 0), Err(CL_INVALID_OPERATION));
        for offset in [5, usize::MAX] {
            assert_eq!(read(gpu, &program, c"base", offset), Err(CL_INVALID_VALUE));
        }
        let write = |queue, name, word| access(queue, WRITE, (&program, name), 0, word).err();
        assert_eq!(write(&gpu.queue, c"limit", &raw mut word), Some(CL_INVALID_OPERATION));
        assert_eq!(write(&gpu.queue, c"base", null_mut()), Some(CL_INVALID_VALUE));
        let other = Gpu::open();
        assert_eq!(write(&other.queue, c"base", &raw mut word), Some(CL_INVALID_CONTEXT));
        assert_eq!(read(gpu, &program, c"base", 0), Ok(3));
    });
}

#[test]
fn a_pointer_leads_to_a_function_of_another_module() {
    with_gpu(|gpu| {
        let (start, end) =
            (MODULE.find("%twice_entry").unwrap(), MODULE.find("%doubled\nOpF").unwrap());
        let importing = [&MODULE[..start], &MODULE[end + "%doubled".len()..]].concat();
        let importing = assembled(&importing.replace("\"twice\" Export", "\"twice\" Import"));
        let inputs =
            [program(gpu, &importing), gpu.program("uint twice(uint x) { return 2 * x; }")]
                .map(object);
        let linked = link(gpu, c"", &[&inputs[0], &inputs[1]]).0.unwrap();
        assert_results(gpu, &linked, 6);
        assert_eq!(read(gpu, &linked, c"base", 4), Ok(5));
    });
}

#[test]
fn a_call_through_a_wrong_pointer_traps() {
    with_gpu(|gpu| {
        let wrong = assembled(&MODULE.replace("%u32 %callee %id", "%u32 %out %id"));
        let (kernel, out) =
            (program(gpu, &wrong).built("").kernel(c"k").unwrap(), gpu.svm(&[0_u32; 5]));
        let launch = gpu.queue.launch(kernel.set(&[&out]), 1, &[]).unwrap();
        assert_eq!(launch.failure(), CL_OUT_OF_RESOURCES);
        assert_holds(&CONTEXT_ERRORS.wait_for(1)[0], "reached a trap");
    });
}

#[test]
fn a_false_assertion_is_told_and_aborts() {
    const SOURCE: &str = r#"
        __attribute__((noinline)) void __devicelib_assert_fail(constant char *a, constant char *b, int c,
            constant char *d, ulong e, ulong f, ulong g, ulong h, ulong i, ulong j) {}
        kernel void k(global uint *out) {
            if (*out) __devicelib_assert_fail("!*out", "a.cpp", 7, "k", 1, 2, 3, 4, 5, 6);
            *out = 1;
        }"#;
    extern "C" fn on_abort(_: i32) {
        let told = "a.cpp:7: k: global id: [1,2,3], local id: [4,5,6] Assertion `!*out` failed.\n";
        assert_holds(&written_to("stderr"), told);
        exit_as_passed();
    }
    with_gpu(|gpu| {
        let kernel = program(gpu, &translated(SOURCE, "-O0")).built("").kernel(c"k").unwrap();
        let out = gpu.svm(&[0_u32]);
        gpu.queue.run(kernel.set(&[&out]), 1);
        // SAFETY: the handler ends the process.
        unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as usize) };
        let status = gpu.queue.launch(&kernel, 1, &[]).unwrap().failure();
        panic!("the launch ended with {status}");
    });
}
