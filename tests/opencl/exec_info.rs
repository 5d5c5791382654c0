//! clSetKernelExecInfo.

use std::fs;

use crate::support::journal::assert_resident;
use crate::support::*;

const POINTERS: cl_kernel_exec_info = CL_KERNEL_EXEC_INFO_SVM_PTRS;
const SYSTEM: cl_kernel_exec_info = CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM;

/// Replaces each address in the table with the value found there.
const FOLLOW: &str = "kernel void k(global ulong *table) {
    size_t i = get_global_id(0);
    table[i] = *(global ulong *)table[i];
}";

/// A kernel whose one argument is set, and two allocations that it may be told about.
struct Fixture<'a> {
    gpu: &'a Gpu,
    kernel: Kernel,
    argument: Svm<u32>,
    a: Svm<u64>,
    b: Svm<u64>,
}

impl<'a> Fixture<'a> {
    fn new(gpu: &'a Gpu) -> Self {
        let (kernel, argument) = (gpu.kernel(INCREMENT), gpu.svm(&[0]));
        kernel.set(&[&argument]);
        Self { gpu, kernel, argument, a: gpu.allocate(0, MIB / 8), b: gpu.allocate(0, MIB / 8) }
    }

    fn set_info(&self, name: cl_kernel_exec_info, size: usize, value: *const c_void) -> cl_int {
        cl!(clSetKernelExecInfo(self.kernel.0, name, size, value))
    }

    fn allow_system(&self, allowed: cl_bool) -> cl_int {
        self.set_info(SYSTEM, size_of::<cl_bool>(), address_of(&allowed))
    }

    /// Launches the kernel, and checks what was listed besides its argument.
    #[track_caller]
    fn assert_set(&self, set: &[*mut c_void]) {
        self.gpu.queue.run(&self.kernel, 1);
        assert_resident(&[set, &[self.argument.ptr()]].concat());
    }
}

fn with_fixture(body: impl FnOnce(Fixture)) {
    with_gpu(|gpu| body(Fixture::new(gpu)));
}

#[test]
fn a_kernel_follows_pointers_into_declared_allocations() {
    with_gpu(|gpu| {
        let targets: Vec<_> = (0..100_u64).map(|value| gpu.svm(&[value * value])).collect();
        let pointers: Vec<_> = targets.iter().map(Svm::ptr).collect();
        let (kernel, table) = (gpu.kernel(FOLLOW), gpu.svm(&pointers));
        kernel.set(&[&table]).declare(&pointers);
        gpu.queue.run(&kernel, table.len());
        assert!(table.iter().map(|&value| value as u64).eq((0..100).map(|value| value * value)));
        assert_resident(&[&pointers[..], &[table.ptr()]].concat());
    });
}

#[test]
fn the_set_starts_empty_and_lasts_over_launches() {
    with_fixture(|f| {
        f.assert_set(&[]);
        f.kernel.declare(&[f.a.ptr()]);
        f.assert_set(&[f.a.ptr()]);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn the_array_is_copied() {
    with_fixture(|f| {
        let mut array = [f.a.ptr()];
        f.kernel.declare(&array);
        array[0] = f.b.ptr();
        std::hint::black_box(&array);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn the_array_need_not_be_aligned() {
    with_fixture(|f| {
        let bytes = [&[0][..], &(f.a.ptr() as usize).to_ne_bytes()].concat();
        assert_eq!(f.set_info(POINTERS, 8, address_of(&bytes[1..])), CL_SUCCESS);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn each_call_replaces_the_set() {
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr()]);
        f.kernel.declare(&[f.b.ptr()]);
        f.assert_set(&[f.b.ptr()]);
    });
}

#[test]
fn size_zero_with_null_empties_the_set() {
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr(), f.b.ptr()]);
        assert_eq!(f.set_info(POINTERS, 0, null()), CL_SUCCESS);
        f.assert_set(&[]);
    });
}

#[test]
fn a_pointer_anywhere_inside_stands_for_the_whole_allocation() {
    with_gpu(|gpu| {
        let target = gpu.svm(&(0..MIB as u64 / 8).collect::<Vec<_>>());
        let (kernel, last) = (gpu.kernel(FOLLOW), target.len() - 1);
        for offset in [1, MIB / 2, MIB - 1] {
            let table = gpu.svm(&[target.at(0) as usize, target.at(last) as usize]);
            kernel.set(&[&table]).declare(&[target.ptr().wrapping_byte_add(offset)]);
            gpu.queue.run(&kernel, 2);
            assert_eq!(*table, [0, last]);
        }
    });
}

#[test]
fn duplicates_and_arguments_are_listed_once() {
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr(), f.b.ptr(), f.a.at(9), f.argument.ptr(), f.a.ptr()]);
        f.assert_set(&[f.a.ptr(), f.b.ptr()]);
    });
}

#[test]
fn null_and_unknown_entries_are_accepted_and_logged() {
    Machine::plain().on_render_node().env("RESCL_LOG", "info").with_gpu(|gpu| {
        let (f, heap) = (Fixture::new(gpu), Box::new(0));
        let logged = |entry| {
            let before = written_to("stderr").len();
            f.kernel.declare(&[entry, f.a.ptr()]);
            let log = written_to("stderr").split_off(before);
            f.assert_set(&[f.a.ptr()]);
            log
        };
        assert_holds(&logged(null_mut()), "NULL");
        assert_holds(&logged(address_of(&*heap)), &format!("{heap:p}"));
        assert_eq!(logged(f.a.at(1)), "");
    });
}

#[test]
fn another_contexts_allocation_is_an_unknown_entry() {
    with_fixture(|f| {
        let foreign = Gpu::open().svm(&[0]);
        f.kernel.declare(&[foreign.ptr(), f.a.ptr()]);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn a_freed_allocation_drops_out_and_its_successor_does_not_drop_in() {
    with_fixture(|f| {
        let doomed = f.gpu.allocate::<u8>(0, MIB);
        let address = doomed.ptr();
        f.kernel.declare(&[address, f.a.ptr()]);
        f.assert_set(&[address, f.a.ptr()]);
        drop(doomed);
        eventually("the set no longer keeps it alive", || !journal::is_mapped(address));
        f.assert_set(&[f.a.ptr()]);
        let _likely_at_the_same_address = f.gpu.allocate::<u8>(0, MIB);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn an_enqueue_snapshots_the_set() {
    with_fixture(|f| {
        let gate = f.gpu.user_event();
        f.kernel.declare(&[f.a.ptr()]);
        let launch = f.gpu.queue.launch(&f.kernel, 1, &[&gate]).unwrap();
        f.kernel.declare(&[f.b.ptr()]);
        gate.end(CL_COMPLETE);
        launch.wait();
        assert_resident(&[f.argument.ptr(), f.a.ptr()]);
        f.assert_set(&[f.b.ptr()]);
    });
}

#[test]
fn a_clone_inherits_the_set_and_then_goes_its_own_way() {
    with_fixture(|mut f| {
        f.kernel.declare(&[f.a.ptr()]);
        assert_eq!(f.allow_system(CL_FALSE), CL_SUCCESS);
        let mut other = f.kernel.copy();
        f.kernel.declare(&[f.b.ptr()]);
        std::mem::swap(&mut f.kernel, &mut other);
        f.assert_set(&[f.a.ptr()]);
        f.kernel.declare(&[]);
        f.kernel = other;
        f.assert_set(&[f.b.ptr()]);
    });
}

#[test]
fn kernels_of_one_program_have_their_own_sets() {
    with_fixture(|f| {
        let program = f.kernel.info(CL_KERNEL_PROGRAM).get();
        let sibling = Kernel(create!(clCreateKernel(program, c"k".as_ptr())).unwrap());
        sibling.declare(&[f.a.ptr()]);
        f.assert_set(&[]);
    });
}

#[test]
fn system_svm_cannot_be_allowed_without_a_capable_device() {
    Machine::plain().on_render_node().with_gpu(|gpu| {
        let f = Fixture::new(gpu);
        f.kernel.declare(&[f.a.ptr()]);
        assert_eq!(f.allow_system(CL_TRUE), CL_INVALID_OPERATION);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn forbidding_system_svm_leaves_the_set_alone() {
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr()]);
        assert_eq!(f.allow_system(CL_FALSE), CL_SUCCESS);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn a_system_pointer_as_an_argument_is_refused_at_enqueue() {
    Machine::plain().on_render_node().with_gpu(|gpu| {
        let f = Fixture::new(gpu);
        let heap = Box::new(0_u32);
        f.kernel.set(&[&address_of(&*heap)]);
        assert_eq!(f.gpu.queue.launch(&f.kernel, 1, &[]).unwrap_err(), CL_INVALID_OPERATION);
        assert_eq!(f.allow_system(CL_FALSE), CL_SUCCESS);
        assert_eq!(f.gpu.queue.launch(&f.kernel, 1, &[]).unwrap_err(), CL_INVALID_OPERATION);
        f.kernel.set(&[&f.argument]);
        f.assert_set(&[]);
    });
}

#[test]
fn only_a_kernel_is_a_valid_kernel() {
    with_fixture(|f| {
        let (buffer, event) = (f.gpu.buffer(&[0]), f.gpu.user_event());
        let program = f.kernel.info(CL_KERNEL_PROGRAM).get();
        let (context, queue, device) = (f.gpu.context.0, f.gpu.queue.0, f.gpu.device);
        for handle in [null_mut(), platform(), device, context, queue, buffer.0, program, event.0] {
            assert_eq!(cl!(clSetKernelExecInfo(handle, POINTERS, 0, null())), CL_INVALID_KERNEL);
        }
        // The loader answers for NULL itself; layers and other loaders may not.
        let direct = dispatch_table(f.kernel.0).clSetKernelExecInfo.unwrap();
        // SAFETY: no pointer is passed.
        assert_eq!(unsafe { direct(null_mut(), POINTERS, 0, null()) }, CL_INVALID_KERNEL);
    });
}

#[test]
fn invalid_values_are_refused_and_change_nothing() {
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr()]);
        let (array, no) = ([f.b.ptr(); 2], [CL_FALSE; 2]);
        let (array, no) = (address_of(&array), address_of(&no));
        for (name, size, value) in [
            (0, 8, array),
            (CL_KERNEL_NUM_ARGS, 8, array),
            (SYSTEM + 1, 4, no),
            (POINTERS, 8, null_mut()),
            (POINTERS, 1, array),
            (POINTERS, 4, array),
            (POINTERS, 12, array),
            (SYSTEM, 4, null_mut()),
            (SYSTEM, 0, null_mut()),
            (SYSTEM, 0, no),
            (SYSTEM, 1, no),
            (SYSTEM, 8, no),
        ] {
            assert_eq!(f.set_info(name, size, value), CL_INVALID_VALUE, "{name:#x}, size {size}");
        }
        f.assert_set(&[f.a.ptr()]);
    });
}

/// Runs `body` while the process may grow by no more than `bytes`.
fn with_address_space_left<T>(bytes: usize, body: impl FnOnce() -> T) -> T {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `usual` is a valid place for the limits.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut usual) }, 0);
    // SAFETY: the call only reads `limit`.
    let set =
        |limit: libc::rlimit| assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    set(libc::rlimit { rlim_cur: (pages * 4096 + bytes) as u64, ..usual });
    let result = body();
    set(usual);
    result
}

#[test]
fn an_array_that_cannot_be_copied_is_out_of_host_memory() {
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr()]);
        // Never written, so it takes no memory.
        let huge = vec![0_u8; 128 * MIB];
        let declare = || f.set_info(POINTERS, huge.len(), address_of(&huge[..]));
        assert_eq!(with_address_space_left(64 * MIB, declare), CL_OUT_OF_HOST_MEMORY);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn a_set_past_the_limit_is_out_of_resources() {
    const MOST_POINTERS: usize = 1 << 24;
    with_fixture(|f| {
        f.kernel.declare(&[f.a.ptr()]);
        let huge = vec![0_usize; MOST_POINTERS + 1];
        let status = f.set_info(POINTERS, size_of_val(&huge[..]), address_of(&huge[..]));
        assert_eq!(status, CL_OUT_OF_RESOURCES);
        f.assert_set(&[f.a.ptr()]);
    });
}

#[test]
fn a_set_of_more_bos_than_a_submission_can_list_is_out_of_resources() {
    const LIMIT: usize = 131_000;
    Machine::plain().on_render_node().with_gpu(|gpu| {
        let f = Fixture::new(gpu);
        // An alignment above a page's keeps an allocation out of the slabs.
        let alone = |_| cl!(clSVMAlloc(gpu.context.0, FINE_GRAIN, 1, 8192));
        let mut pointers: Vec<_> = (0..=LIMIT).map(alone).collect();
        f.kernel.declare(&[f.a.ptr()]);
        let status = f.set_info(POINTERS, size_of_val(&pointers[..]), address_of(&pointers[..]));
        assert_eq!(status, CL_OUT_OF_RESOURCES);
        f.assert_set(&[f.a.ptr()]);

        // The limit counts BOs, not entries, and a set at the limit can be launched.
        pointers[LIMIT] = pointers[0];
        f.kernel.declare(&pointers);
        f.gpu.queue.run(&f.kernel, 1);
        assert_eq!(f.argument[0], 2);
    });
}
