//! Queries, and the error codes of bad calls.

use super::*;

/// opencl-sys has another number for it.
const BUFFER_ASSERTS: cl_properties = 0x12B7;

#[test]
fn queries_give_back_what_was_given() {
    with_gpu(|gpu| {
        let properties = [BUFFER_ASSERTS, 1, CL_COMMAND_BUFFER_FLAGS_KHR, MUTABLE, 0];
        let buffer = CommandBuffer::with_properties(&gpu.queue, &properties).unwrap();
        assert_eq!(buffer.info(CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR).list::<u64>(), properties);
        assert_eq!(buffer.info(CL_COMMAND_BUFFER_QUEUES_KHR).list::<Handle>(), [gpu.queue.0]);
        assert_eq!(buffer.info(CL_COMMAND_BUFFER_CONTEXT_KHR).get::<Handle>(), gpu.context.0);
        assert_eq!(buffer.info(CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR).get::<u32>(), 1);
        let kernel = gpu.kernel(MIX);
        let (launch, _) = buffer.launch_grid(&kernel, &[], [&[], &[4, 6], &[2, 3]], &[]).unwrap();
        assert_eq!(launch.info(CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR).get::<Handle>(), buffer.0);
        assert_eq!(launch.info(CL_MUTABLE_DISPATCH_KERNEL_KHR).get::<Handle>(), kernel.0);
        assert_eq!(launch.info(CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR).list::<usize>(), [0, 0]);
        assert_eq!(launch.info(CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR).list::<usize>(), [2, 3]);
        assert_eq!(launch.info(CL_MUTABLE_COMMAND_PROPERTIES_ARRAY_KHR).0.len(), 0);
        assert_eq!(
            buffer.launch_grid(&kernel, &[], [&[], &[4], &[]], &[]).unwrap_err(),
            CL_INVALID_VALUE
        );
        assert_eq!(device_info(CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR).get::<u64>(), 0x1f);
        assert_eq!(device_info(CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR).get::<u64>(), 0b101);
    });
}

#[test]
fn a_refused_command_is_not_recorded() {
    logged(Machine::plain()).with_gpu(|gpu| {
        let flags = CL_COMMAND_BUFFER_FLAGS_KHR;
        for (properties, code) in [
            (&[flags, 0, flags, 0, 0][..], CL_INVALID_VALUE),
            (&[flags, 1 << 40, 0], CL_INVALID_VALUE),
            (&[BUFFER_ASSERTS, 2, 0], CL_INVALID_VALUE),
            (&[flags, CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR, 0], CL_INVALID_PROPERTY),
        ] {
            assert_eq!(CommandBuffer::with_properties(&gpu.queue, properties).unwrap_err(), code);
        }
        let (buffer, kernel, out) =
            (CommandBuffer::new(&gpu.queue, 0), gpu.kernel(MIX), gpu.buffer(&[0_u32; 2]));
        let launch = |properties: &[u64], after: &[u32]| {
            buffer.launch_grid(&kernel, properties, [&[], &[1], &[]], after)
        };
        assert_eq!(launch(&[], &[]).unwrap_err(), CL_INVALID_KERNEL_ARGS);
        kernel.set(&[&out, &Value(1_u32)]);
        let points = [launch(&[], &[]).unwrap().1];
        let unknown = [points[0] + 1];
        assert_eq!(launch(&[], &unknown).unwrap_err(), CL_INVALID_SYNC_POINT_WAIT_LIST_KHR);
        assert_eq!(launch(&[flags, 0, 0], &points).unwrap_err(), CL_INVALID_VALUE);
        assert_eq!(
            record!(buffer, clCommandCopyBufferKHR_t(out.0, out.0, 0, 2, 4)),
            Err(CL_MEM_COPY_OVERLAP)
        );
        assert_holds(&written_to("stderr"), "clCommandCopyBufferKHR: CL_MEM_COPY_OVERLAP");
        let other = Gpu::open();
        let foreign = other.buffer(&[0_u32]);
        assert_eq!(
            record!(buffer, clCommandCopyBufferKHR_t(foreign.0, out.0, 0, 0, 4)),
            Err(CL_INVALID_CONTEXT)
        );
        assert_eq!(buffer.enqueue(&gpu.queue, &[]).unwrap_err(), CL_INVALID_OPERATION);
        buffer.finalise();
        assert_eq!(launch(&[], &points).unwrap_err(), CL_INVALID_OPERATION);
        assert_eq!(extension!(clFinalizeCommandBufferKHR_t(buffer.0)), CL_INVALID_OPERATION);
        assert_eq!(extension!(clFinalizeCommandBufferKHR_t(out.0)), CL_INVALID_COMMAND_BUFFER_KHR);
        assert_eq!(buffer.enqueue(&other.queue, &[]).unwrap_err(), CL_INVALID_CONTEXT);
        buffer.run();
        assert_eq!(gpu.queue.read::<u32>(&out), [1, 0]);
    });
}
