//! Contexts, and what all handles have in common.

use std::thread;

use crate::support::*;

#[test]
fn a_context_describes_itself_and_ignores_duplicate_devices() {
    with_gpu(|gpu| {
        let properties = [CL_CONTEXT_PLATFORM, platform() as _, 0];
        let context = Context::new(&properties, &[gpu.device; 2]).unwrap();
        assert_eq!(context.info(CL_CONTEXT_PROPERTIES).list::<cl_context_properties>(), properties);
        assert_eq!(context.info(CL_CONTEXT_NUM_DEVICES).get::<cl_uint>(), 1);
        assert_eq!(context.info(CL_CONTEXT_DEVICES).list::<Handle>(), [gpu.device]);
        assert!(gpu.context.info(CL_CONTEXT_PROPERTIES).0.is_empty());
    });
}

#[test]
fn a_context_is_made_from_a_device_type() {
    Machine::plain().run(|| {
        let of_type =
            |kind| create!(clCreateContextFromType(null(), kind, None, null_mut())).map(Context);
        let context = of_type(CL_DEVICE_TYPE_GPU).unwrap();
        assert_eq!(context.info(CL_CONTEXT_DEVICES).list::<Handle>(), devices());
        assert_eq!(of_type(CL_DEVICE_TYPE_CPU).unwrap_err(), CL_DEVICE_NOT_FOUND);
    });
}

#[test]
fn creation_refuses_bad_properties_and_devices() {
    with_gpu(|gpu| {
        let (key, value) = (CL_CONTEXT_PLATFORM, platform() as cl_context_properties);
        for properties in [[key, value, 0x7777, 0, 0], [key, value, key, value, 0]] {
            assert_eq!(Context::new(&properties, &[gpu.device]).unwrap_err(), CL_INVALID_PROPERTY);
        }
        assert_eq!(Context::new(&[key, value, 0], &[]).unwrap_err(), CL_INVALID_VALUE);
        assert_eq!(Context::new(&[], &[gpu.device, gpu.queue.0]).unwrap_err(), CL_INVALID_DEVICE);
        let data_without_callback = create!(clCreateContext(null(), 1, &gpu.device, None, 7 as _));
        assert_eq!(data_without_callback, Err(CL_INVALID_VALUE));
    });
}

#[test]
fn destructor_callbacks_run_in_reverse_after_the_last_object() {
    static CALLS: Calls<usize> = Calls::new();
    extern "C" fn record(_: Handle, data: *mut c_void) {
        CALLS.record(data as usize);
    }
    Machine::plain().run(|| {
        let gpu = Gpu::open();
        for tag in [2, 1] {
            assert_eq!(
                cl!(clSetContextDestructorCallback(gpu.context.0, Some(record), tag as _)),
                CL_SUCCESS
            );
        }
        let buffer = gpu.buffer(&[0]);
        drop(gpu);
        assert!(CALLS.so_far().is_empty());
        drop(buffer);
        assert_eq!(CALLS.wait_for(2), [1, 2]);
    });
}

#[test]
fn references_are_counted() {
    fn assert_counted<T: Clone>(object: T, info: fn(&T, cl_uint) -> Answer, name: cl_uint) {
        let count = || info(&object, name).get::<cl_uint>();
        let second = object.clone();
        assert_eq!(count(), 2);
        drop(second);
        assert_eq!(count(), 1);
    }
    with_gpu(|gpu| {
        assert_counted(
            Context::new(&[], &devices()).unwrap(),
            Context::info,
            CL_CONTEXT_REFERENCE_COUNT,
        );
        assert_counted(gpu.new_queue(0), Queue::info, CL_QUEUE_REFERENCE_COUNT);
        assert_counted(gpu.buffer(&[0]), Buffer::info, CL_MEM_REFERENCE_COUNT);
        assert_counted(gpu.program(INCREMENT), Program::info, CL_PROGRAM_REFERENCE_COUNT);
        assert_counted(gpu.kernel(INCREMENT), Kernel::info, CL_KERNEL_REFERENCE_COUNT);
        assert_counted(gpu.user_event(), Event::info, CL_EVENT_REFERENCE_COUNT);
    });
}

#[test]
fn a_handle_of_another_kind_gets_the_wanted_kinds_error() {
    Machine::plain().run(|| {
        let wrong = platform();
        assert_eq!(cl!(clReleaseDevice(wrong)), CL_INVALID_DEVICE);
        assert_eq!(cl!(clReleaseContext(wrong)), CL_INVALID_CONTEXT);
        assert_eq!(cl!(clReleaseCommandQueue(wrong)), CL_INVALID_COMMAND_QUEUE);
        assert_eq!(cl!(clReleaseMemObject(wrong)), CL_INVALID_MEM_OBJECT);
        assert_eq!(cl!(clReleaseProgram(wrong)), CL_INVALID_PROGRAM);
        assert_eq!(cl!(clReleaseKernel(wrong)), CL_INVALID_KERNEL);
        assert_eq!(cl!(clReleaseEvent(wrong)), CL_INVALID_EVENT);
    });
}

#[test]
fn threads_share_a_context_and_a_queue() {
    with_gpu(|gpu| {
        let work = || {
            let kernel = gpu.kernel(INCREMENT);
            for round in 0..25 {
                let data = gpu.svm(&[round; 64]);
                gpu.queue.run(kernel.set(&[&data]), 64);
                assert_eq!(*data, [round + 1; 64]);
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    });
}
