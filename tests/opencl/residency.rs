//! What each submission lists, and how it is mapped.

use crate::support::journal::{assert_resident, backs, items, last_submission, number};
use crate::support::*;

const ADD: &str = "kernel void k(global uint *a, global uint *b) { *a += b ? *b : 100; }";

fn mapping_of(pointer: *mut c_void) -> serde_json::Value {
    let submission = last_submission();
    let bo = items(&submission["bos"]).iter().find(|bo| backs(bo, pointer)).expect("its BO");
    let [mapping] = items(&bo["mappings"]) else { panic!("not one mapping: {bo}") };
    assert_eq!(mapping["va"], bo["userptr"], "the GPU's address is the CPU's");
    mapping.clone()
}

#[test]
fn only_the_current_arguments_are_listed() {
    with_gpu(|gpu| {
        let (kernel, a, b, c) = (gpu.kernel(ADD), gpu.svm(&[1]), gpu.svm(&[2]), gpu.svm(&[4]));
        gpu.queue.run(kernel.set(&[&a, &b]), 1);
        assert_resident(&[a.ptr(), b.ptr()]);
        gpu.queue.run(kernel.set(&[&a, &c]), 1);
        assert_resident(&[a.ptr(), c.ptr()]);
        gpu.queue.run(kernel.set(&[&a, &null_mut::<c_void>()]), 1);
        assert_resident(&[a.ptr()]);
        assert_eq!(a[0], 107);
    });
}

#[test]
fn an_allocation_reached_in_several_ways_is_listed_once() {
    with_gpu(|gpu| {
        let (kernel, svm) = (gpu.kernel(ADD), gpu.svm(&[3_u32; 2048]));
        let buffer = gpu.new_buffer(CL_MEM_USE_HOST_PTR, 8192, svm.ptr()).unwrap();
        let part = buffer.part(0, 4096, 4096).unwrap();
        kernel.declare(&[svm.at(5)]);
        for arguments in [[&svm as &dyn Argument, &svm.at(1)], [&buffer, &part], [&svm, &part]] {
            gpu.queue.run(kernel.set(&arguments), 1);
            assert_resident(&[svm.ptr()]);
        }
        assert_eq!(svm[0], 12);
    });
}

#[test]
fn a_buffer_is_listed_only_while_it_is_an_argument() {
    with_gpu(|gpu| {
        let (kernel, buffer, svm) = (gpu.kernel(INCREMENT), gpu.buffer(&[0]), gpu.svm(&[0]));
        let _unused = gpu.buffer(&[0]);
        gpu.queue.run(kernel.set(&[&buffer]), 1);
        let submission = last_submission();
        assert_eq!(items(&submission["bos"]).iter().filter(|bo| bo["userptr"].is_u64()).count(), 1);
        gpu.queue.run(kernel.set(&[&svm]), 1);
        assert_resident(&[svm.ptr()]);
    });
}

#[test]
fn another_kernels_code_and_scratch_are_not_listed() {
    with_gpu(|gpu| {
        let (plain, data) = (gpu.kernel(INCREMENT), gpu.svm(&[5]));
        let with_scratch = gpu.kernel(
            "kernel void k(global uint *data) {
                 volatile uint stack[512];
                 stack[*data] = 7;
                 *data = stack[*data];
             }",
        );
        for kernel in [&with_scratch, &plain, &with_scratch] {
            gpu.queue.run(kernel.set(&[&data]), 1);
            assert_resident(&[data.ptr()]);
        }
        assert_eq!(data[0], 7);
    });
}

#[test]
fn svm_is_host_memory_at_its_own_address_and_uncached_if_fine_grain() {
    // AMDGPU_VM_MTYPE_MASK and AMDGPU_VM_MTYPE_UC in amdgpu_drm.h.
    const MTYPE: u64 = 0xf << 5;
    const UNCACHED: u64 = 4 << 5;
    with_gpu(|gpu| {
        let (fine, coarse) = (gpu.svm(&[0]), gpu.allocate::<u32>(0, MIB));
        gpu.queue.run(gpu.kernel(ADD).set(&[&fine, &coarse]), 1);
        // On gfx12, uncached accesses to one address can pass each other.
        let expected = if tested_gpu().starts_with("gfx12") { 0 } else { UNCACHED };
        assert_eq!(number(&mapping_of(fine.ptr())["flags"]) & MTYPE, expected);
        assert_eq!(number(&mapping_of(coarse.ptr())["flags"]) & MTYPE, 0);
        assert!(number(&mapping_of(coarse.ptr())["size"]) >= 4 * MIB as u64);
    });
}

#[test]
fn the_info_log_has_a_line_for_each_listed_bo() {
    Machine::plain().env("RESCL_LOG", "info").with_gpu(|gpu| {
        let (kernel, argument, declared) = (gpu.kernel(INCREMENT), gpu.svm(&[0]), gpu.svm(&[0]));
        kernel.set(&[&argument]).declare(&[declared.ptr()]);
        gpu.queue.run(&kernel, 1);
        let log = written_to("stderr");
        for bo in items(&last_submission()["bos"]) {
            // High addresses may be shown sign-extended or not.
            let address = number(&bo["mappings"][0]["va"]) & ((1 << 48) - 1);
            assert_holds(&log, &format!("{address:x}"));
        }
    });
}

#[test]
fn a_launch_that_cannot_all_be_resident_is_refused_and_the_context_lives() {
    Machine::new("GPU:gtt-mib=64").with_gpu(|gpu| {
        let (kernel, data) = (gpu.kernel(INCREMENT), gpu.svm(&[0]));
        let large = [(); 3].map(|()| gpu.allocate::<u8>(0, 30 * MIB));
        let pointers = large.each_ref().map(Svm::ptr);
        kernel.set(&[&data]).declare(&pointers);
        assert_eq!(
            gpu.queue.launch(&kernel, 1, &[]).unwrap_err(),
            CL_MEM_OBJECT_ALLOCATION_FAILURE
        );
        kernel.declare(&pointers[..2]);
        gpu.queue.run(&kernel, 1);
        assert_eq!(data[0], 1);
    });
}
