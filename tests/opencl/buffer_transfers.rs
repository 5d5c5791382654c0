//! Reading, writing, copying, filling and migrating buffers.

use crate::support::*;

fn copy(
    gpu: &Gpu,
    from: (&Buffer, usize),
    to: (&Buffer, usize),
    size: usize,
) -> Result<Event, cl_int> {
    enqueue!(gpu.queue, clEnqueueCopyBuffer(from.0.0, to.0.0, from.1, to.1, size))
}

/// One side of a rectangular transfer.
#[derive(Clone, Copy)]
struct Layout {
    origin: [usize; 3],
    row: usize,
    slice: usize,
}

const REGION: [usize; 3] = [5, 3, 2];
const WIDE: Layout = Layout { origin: [2, 1, 1], row: 16, slice: 80 };
const NARROW: Layout = Layout { origin: [1, 2, 0], row: 7, slice: 42 };
/// Zero pitches are taken from the region.
const PACKED: Layout = Layout { origin: [0; 3], row: 0, slice: 0 };
const SIZE: usize = 256;

impl Layout {
    fn offsets(self) -> impl Iterator<Item = usize> {
        let [width, height, depth] = REGION;
        let (row, [x, y, z]) = (self.row.max(width), self.origin);
        let slice = self.slice.max(row * height);
        (0..width * height * depth).map(move |i| {
            x + i % width + (y + i / width % height) * row + (z + i / (width * height)) * slice
        })
    }
}

/// `target` after the region has been copied into it from noise.
fn after_rect(mut target: Vec<u8>, from: Layout, to: Layout) -> Vec<u8> {
    let source = noise(SIZE);
    from.offsets().zip(to.offsets()).for_each(|(from, to)| target[to] = source[from]);
    target
}

fn copy_rect(
    gpu: &Gpu,
    (from, a): (&Buffer, Layout),
    (to, b): (&Buffer, Layout),
    region: [usize; 3],
) -> Result<Event, cl_int> {
    let (source, target, region) = (a.origin.as_ptr(), b.origin.as_ptr(), region.as_ptr());
    enqueue!(
        gpu.queue,
        clEnqueueCopyBufferRect(
            from.0, to.0, source, target, region, a.row, a.slice, b.row, b.slice
        )
    )
}

#[test]
fn reads_and_writes_take_any_offset_and_size() {
    with_gpu(|gpu| {
        let (buffer, data, mut back) = (gpu.buffer(&[0_u8; 10_000]), noise(9001), vec![0_u8; 9003]);
        let write = enqueue!(
            gpu.queue,
            clEnqueueWriteBuffer(buffer.0, CL_FALSE, 3, 9001, address_of(&data[..]))
        )
        .unwrap();
        let to = back.as_mut_ptr().cast();
        let read =
            enqueue!(gpu.queue, clEnqueueReadBuffer(buffer.0, CL_FALSE, 2, 9003, to)).unwrap();
        read.wait();
        assert!(back == [&[0], &data[..], &[0]].concat());
        assert_eq!(
            [write.command(), read.command()],
            [CL_COMMAND_WRITE_BUFFER, CL_COMMAND_READ_BUFFER]
        );
    });
}

#[test]
fn reads_and_writes_stay_in_bounds_and_in_their_context() {
    with_gpu(|gpu| {
        let (buffer, foreign, mut host) =
            (gpu.buffer(&[0_u8; 8]), Gpu::open().buffer(&[0_u8; 8]), [0_u8; 16]);
        let host: *mut c_void = host.as_mut_ptr().cast();
        for (memory, offset, size, host, error) in [
            (buffer.0, 0, 9, host, CL_INVALID_VALUE),
            (buffer.0, 8, 1, host, CL_INVALID_VALUE),
            (buffer.0, usize::MAX, 2, host, CL_INVALID_VALUE),
            (buffer.0, 0, 8, null_mut(), CL_INVALID_VALUE),
            (foreign.0, 0, 8, host, CL_INVALID_CONTEXT),
            (gpu.context.0, 0, 8, host, CL_INVALID_MEM_OBJECT),
            (null_mut(), 0, 8, host, CL_INVALID_MEM_OBJECT),
        ] {
            let read =
                enqueue!(gpu.queue, clEnqueueReadBuffer(memory, CL_TRUE, offset, size, host));
            let write =
                enqueue!(gpu.queue, clEnqueueWriteBuffer(memory, CL_TRUE, offset, size, host));
            assert_eq!([read.unwrap_err(), write.unwrap_err()], [error; 2]);
        }
    });
}

#[test]
fn a_copy_moves_exactly_its_range() {
    with_gpu(|gpu| {
        let source = gpu.buffer(&noise(20_000));
        for (from, to, size) in [(0, 0, 20_000), (1, 6, 1), (4095, 2, 8195)] {
            let (target, mut expected) = (gpu.buffer(&[0_u8; 20_000]), vec![0; 20_000]);
            let event = copy(gpu, (&source, from), (&target, to), size).unwrap();
            assert_eq!(event.command(), CL_COMMAND_COPY_BUFFER);
            expected[to..][..size].copy_from_slice(&noise(20_000)[from..][..size]);
            assert!(gpu.queue.read::<u8>(&target) == expected, "{size} bytes");
        }
    });
}

#[test]
fn a_copy_refuses_overlap_even_through_sub_buffers() {
    with_gpu(|gpu| {
        let parent = gpu.buffer(&[0_u8; 8192]);
        let (whole, half) = (parent.part(0, 0, 8192).unwrap(), parent.part(0, 4096, 4096).unwrap());
        assert_eq!(copy(gpu, (&parent, 0), (&parent, 3), 4).unwrap_err(), CL_MEM_COPY_OVERLAP);
        assert_eq!(copy(gpu, (&whole, 4093), (&half, 0), 4).unwrap_err(), CL_MEM_COPY_OVERLAP);
        assert_eq!(copy(gpu, (&whole, 0), (&half, 1), 4096).unwrap_err(), CL_INVALID_VALUE);
        copy(gpu, (&whole, 0), (&half, 0), 4096).unwrap().wait();
    });
}

#[test]
fn a_fill_repeats_its_pattern_over_its_range() {
    with_gpu(|gpu| {
        let fill = |buffer: &Buffer, pattern: &[u8], offset, size| {
            enqueue!(
                gpu.queue,
                clEnqueueFillBuffer(buffer.0, address_of(pattern), pattern.len(), offset, size)
            )
        };
        for size in [1, 2, 4, 8, 16, 32, 64, 128] {
            let buffer = gpu.buffer(&vec![0xee_u8; 5 * size]);
            let event = fill(&buffer, &noise(size), size, 3 * size).unwrap();
            assert_eq!(event.command(), CL_COMMAND_FILL_BUFFER);
            let expected = [vec![0xee; size], noise(size).repeat(3), vec![0xee; size]].concat();
            assert_eq!(gpu.queue.read::<u8>(&buffer), expected);
        }
        let buffer = gpu.buffer(&[0_u8; 512]);
        for (pattern, offset, size) in
            [(0, 0, 4), (3, 0, 6), (256, 0, 256), (4, 2, 4), (4, 0, 6), (4, 512, 4)]
        {
            assert_eq!(fill(&buffer, &noise(pattern), offset, size).unwrap_err(), CL_INVALID_VALUE);
        }
    });
}

#[test]
fn rectangles_are_read_written_and_copied() {
    with_gpu(|gpu| {
        let (data, region) = (noise(SIZE), REGION.as_ptr());
        for (a, b) in [(WIDE, NARROW), (NARROW, PACKED), (PACKED, WIDE)] {
            let (from, to, expected) =
                (a.origin.as_ptr(), b.origin.as_ptr(), after_rect(vec![0; SIZE], a, b));
            let (source, mut read) = (gpu.buffer(&data), vec![0_u8; SIZE]);
            let [written, copied] = [(); 2].map(|()| gpu.buffer(&[0_u8; SIZE]));

            let host = read.as_mut_ptr().cast();
            enqueue!(
                gpu.queue,
                clEnqueueReadBufferRect(
                    source.0, CL_TRUE, from, to, region, a.row, a.slice, b.row, b.slice, host
                )
            )
            .unwrap();
            assert_eq!(read, expected);

            let host = address_of(&data[..]);
            enqueue!(
                gpu.queue,
                clEnqueueWriteBufferRect(
                    written.0, CL_TRUE, to, from, region, b.row, b.slice, a.row, a.slice, host
                )
            )
            .unwrap();
            assert_eq!(gpu.queue.read::<u8>(&written), expected);

            copy_rect(gpu, (&source, a), (&copied, b), REGION).unwrap();
            assert_eq!(gpu.queue.read::<u8>(&copied), expected);
        }
    });
}

#[test]
fn rectangles_in_one_buffer_may_interleave_but_not_overlap() {
    with_gpu(|gpu| {
        let (buffer, at) = (gpu.buffer(&noise(SIZE)), |x| Layout { origin: [x, 1, 1], ..WIDE });
        let overlapping = copy_rect(gpu, (&buffer, at(2)), (&buffer, at(6)), REGION);
        assert_eq!(overlapping.unwrap_err(), CL_MEM_COPY_OVERLAP);
        copy_rect(gpu, (&buffer, at(2)), (&buffer, at(7)), REGION).unwrap();
        assert_eq!(gpu.queue.read::<u8>(&buffer), after_rect(noise(SIZE), at(2), at(7)));
    });
}

#[test]
fn rectangles_refuse_bad_shapes() {
    with_gpu(|gpu| {
        let [from, to] = [(); 2].map(|()| gpu.buffer(&[0_u8; SIZE]));
        for (layout, region) in [
            (WIDE, [5, 0, 2]),
            (Layout { row: 4, ..WIDE }, REGION),
            (Layout { slice: 32, ..WIDE }, REGION),
            (Layout { origin: [0, 0, 2], ..WIDE }, REGION),
            (Layout { origin: [0, 0, 1 << 60], ..WIDE }, REGION),
        ] {
            let result = copy_rect(gpu, (&from, layout), (&to, PACKED), region);
            assert_eq!(result.unwrap_err(), CL_INVALID_VALUE);
        }
    });
}

#[test]
fn migration_keeps_the_content() {
    with_gpu(|gpu| {
        let buffer = gpu.buffer(&noise(100));
        let migrate =
            |count, flags| enqueue!(gpu.queue, clEnqueueMigrateMemObjects(count, &buffer.0, flags));
        for flags in [0, CL_MIGRATE_MEM_OBJECT_HOST] {
            assert_eq!(migrate(1, flags).unwrap().command(), CL_COMMAND_MIGRATE_MEM_OBJECTS);
            assert_eq!(gpu.queue.read::<u8>(&buffer), noise(100));
        }
        assert_eq!(migrate(0, 0).unwrap_err(), CL_INVALID_VALUE);
        assert_eq!(migrate(1, 1 << 9).unwrap_err(), CL_INVALID_VALUE);
    });
}
