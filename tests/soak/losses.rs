//! Resets and unplugs that come while a context is idle, which the random sequences seldom meet.

use crate::support::*;
use crate::trial::{on_each_backend, order};

fn first_word(queue: &Queue, buffer: &Buffer) -> Result<u32, cl_int> {
    let mut word = 0_u32;
    enqueue!(queue, clEnqueueReadBuffer(buffer.0, CL_TRUE, 0, 4, (&raw mut word).cast()))?;
    Ok(word)
}

#[test]
fn a_queue_made_after_a_reset_does_not_read_the_video_memory_that_was_lost() {
    on_each_backend(|| {
        let gpu = Gpu::open();
        let buffer = gpu.buffer(&[7_u32]);
        assert_eq!(gpu.queue.read::<u32>(&buffer), [7]);
        order("reset");
        let read = first_word(&gpu.new_queue(0), &buffer);
        // On an APU the buffer is in system memory, and survives.
        assert!(matches!(read, Ok(7) | Err(CL_OUT_OF_RESOURCES)), "{read:?}");
    });
}

#[test]
fn a_read_by_the_host_after_an_unplug_fails() {
    on_each_backend(|| {
        let (gpu, words) = (Gpu::open(), vec![7_u32; MIB]);
        let flags = CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;
        let buffer = gpu.new_buffer(flags, 4 * MIB, address_of(&words[..])).unwrap();
        order("unplug");
        assert_eq!(first_word(&gpu.queue, &buffer), Err(CL_OUT_OF_RESOURCES));
    });
}
