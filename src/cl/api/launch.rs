//! Enqueueing kernels, and asking what work-group size that would choose.

use super::prelude::*;
use crate::runtime::NdRange;

pub fn clEnqueueNDRangeKernel(
    enqueue: Enqueue,
    kernel: Handle<Kernel>,
    dimensions: cl_uint,
    offset: In<usize>,
    global: In<usize>,
    local: In<usize>,
) -> Result<()> {
    let kernel = kernel.borrow()?;
    let range = read_range(dimensions, offset, global, Some(local))?;
    launch(enqueue, &kernel, &range, CL_COMMAND_NDRANGE_KERNEL)
}

pub fn clGetKernelSuggestedLocalWorkSize(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    dimensions: cl_uint,
    offset: In<usize>,
    global: In<usize>,
    suggested: Array<usize>,
) -> Result<()> {
    let (queue, kernel) = (queue.borrow()?, kernel.borrow()?);
    (queue.context).check_owns(&kernel.program.context, "the kernel")?;
    let range = read_range(dimensions, offset, global, None)?;
    ensure!(
        !range.global.contains(&0),
        CL_INVALID_GLOBAL_WORK_SIZE,
        "global_work_size is NULL, or has a 0"
    );
    ensure!(
        !suggested.is_null(),
        CL_INVALID_VALUE,
        "suggested_local_work_size is NULL"
    );
    let group = runtime::suggest_group(&kernel.runtime.lock(), queue.runtime.device, &range)?;
    // SAFETY: it has room for work_dim elements.
    unsafe { suggested.put_all(&group.map(|size| size as usize)[..dimensions as usize]) };
    Ok(())
}

#[inline]
pub fn read_range(
    dimensions: cl_uint,
    offset: In<usize>,
    global: In<usize>,
    local: Option<In<usize>>,
) -> Result<NdRange> {
    ensure!(
        (1..=3).contains(&dimensions),
        CL_INVALID_WORK_DIMENSION,
        "work_dim is {dimensions}; it must be 1 to 3"
    );
    let read = |sizes: &In<usize>, unused| {
        let axis = |axis| {
            match axis < dimensions as usize {
                // SAFETY: each array has work_dim elements.
                true => unsafe { sizes.at(axis) },
                false => Some(unused),
            }
        };
        Some([axis(0)?, axis(1)?, axis(2)?])
    };
    Ok(NdRange {
        dimensions,
        offset: read(&offset, 0).unwrap_or_default(),
        // NULL is an empty range, since OpenCL 2.1.
        global: read(&global, 1).unwrap_or_default(),
        local: local.and_then(|sizes| read(&sizes, 1)),
    })
}

pub fn clEnqueueTask(enqueue: Enqueue, kernel: Handle<Kernel>) -> Result<()> {
    let range = NdRange {
        dimensions: 1,
        offset: [0; 3],
        global: [1; 3],
        local: Some([1; 3]),
    };
    launch(enqueue, &*kernel.borrow()?, &range, CL_COMMAND_TASK)
}

fn launch(
    enqueue: Enqueue,
    kernel: &Kernel,
    range: &NdRange,
    command: cl_command_type,
) -> Result<()> {
    let queue = &enqueue.queue;
    queue
        .context
        .check_owns(&kernel.program.context, "the kernel")?;
    let op = queue.runtime.pool().make(|arguments| {
        runtime::snapshot(
            &mut kernel.runtime.lock(),
            queue.runtime.device,
            range,
            arguments,
        )
    })?;
    enqueue.submit(command, op)
}
