//! The commands that may be enqueued at once or recorded, and what each does to the model.

use std::ops::Range;

use super::launches::Launch;
use super::memory::{Access, Memory, Name, Place, Rows};
use super::order::{Events, Step, command};
use super::sequence::Sequence;
use crate::support::command_buffer::{CommandBuffer, MutableCommand};
use crate::support::*;

#[derive(Clone)]
pub enum Work {
    Launch(Launch),
    /// The target and the source.
    Copy([Operand; 2]),
    Fill(Operand, Vec<u8>),
}

#[derive(Clone)]
pub struct Operand {
    pub place: Place,
    /// It has all the rows.
    pub part: Range<usize>,
    pub rows: Rows,
}

impl Work {
    /// The target, and the source if there is one.
    pub fn places(&self) -> Vec<&Place> {
        match self {
            Self::Launch(launch) => launch.shape.sides.iter().map(|(place, _)| place).collect(),
            Self::Copy([to, from]) => vec![&to.place, &from.place],
            Self::Fill(to, _) => vec![&to.place],
        }
    }

    pub fn accesses(&self) -> Vec<Access> {
        match self {
            Self::Launch(launch) => [launch.shape.accesses(), launch.declared.clone()].concat(),
            Self::Copy([to, from]) => vec![to.access(true), from.access(false)],
            Self::Fill(to, _) => vec![to.access(true)],
        }
    }

    pub fn apply(&self, memories: &mut [Memory]) {
        match self {
            Self::Launch(launch) => launch.apply(memories),
            Self::Copy([to, from]) => {
                let bytes = from.rows.gather(&from.place, memories);
                to.rows.scatter(&to.place, memories, &bytes);
            }
            Self::Fill(to, pattern) => {
                to.rows.scatter(&to.place, memories, &pattern.repeat(to.part.len() / pattern.len()))
            }
        }
    }

    fn enqueue(&self, queue: Handle, events: Events) -> cl_int {
        match self {
            Self::Launch(launch) => {
                let (kernel, items) = (launch.kernel, &launch.shape.items);
                command!(clEnqueueNDRangeKernel(kernel, 1, null(), items, null()))(queue, events)
            }
            Self::Copy([to, from]) => enqueue_copy(to, from, queue, events),
            Self::Fill(to, pattern) => {
                let (start, size) = (to.part.start, to.part.len());
                let (from, unit) = (address_of(&pattern[..]), pattern.len());
                match to.place.name {
                    Name::Buffer(to) => {
                        command!(clEnqueueFillBuffer(to, from, unit, start, size))(queue, events)
                    }
                    _ if to.place.kind.is_usm() => {
                        command!(clEnqueueMemFillINTEL_t[to.start(), from, unit, size])(
                            queue, events,
                        )
                    }
                    _ => command!(clEnqueueSVMMemFill(to.start(), from, unit, size))(queue, events),
                }
            }
        }
    }

    /// A copy between a buffer and a pointer is a read or a write, which no command buffer takes.
    pub fn can_be_recorded(&self) -> bool {
        !matches!(self, Self::Copy([to, from]) if to.place.is_buffer() != from.place.is_buffer())
    }

    pub fn record(
        &self,
        buffer: &CommandBuffer,
        after: &[cl_sync_point_khr],
    ) -> Result<(Option<MutableCommand>, cl_sync_point_khr), cl_int> {
        let point = match self {
            Self::Launch(launch) => {
                let sizes = [&[][..], &[launch.shape.items], &[]];
                let kernel = std::mem::ManuallyDrop::new(Kernel(launch.kernel));
                let (command, point) = buffer.launch_grid(&kernel, &[], sizes, after)?;
                return Ok((Some(command), point));
            }
            Self::Copy([to, from]) => record_copy(to, from, buffer, after),
            Self::Fill(to, pattern) => {
                let (start, size) = (to.part.start, to.part.len());
                let (from, unit) = (address_of(&pattern[..]), pattern.len());
                match to.place.name {
                    Name::Buffer(to) => {
                        record!(
                            buffer,
                            clCommandFillBufferKHR_t(to, from, unit, start, size),
                            after
                        )
                    }
                    _ => record!(
                        buffer,
                        clCommandSVMMemFillKHR_t(to.start(), from, unit, size),
                        after
                    ),
                }
            }
        };
        point.map(|point| (None, point))
    }
}

impl Operand {
    fn access(&self, writes: bool) -> Access {
        self.place.access(&self.part, writes)
    }

    fn start(&self) -> *mut c_void {
        self.place.pointer_to(self.part.start)
    }
}

fn enqueue_copy(to: &Operand, from: &Operand, queue: Handle, events: Events) -> cl_int {
    let (size, Rows { origin, region, pitch }) = (to.part.len(), &to.rows);
    let (source, target) = (from.part.start, to.part.start);
    match (to.place.name, from.place.name) {
        (Name::Buffer(to), Name::Buffer(buffer)) if region[1] > 1 => {
            let [source, target, region] =
                [&from.rows.origin, origin, region].map(|it| it.as_ptr());
            command!(clEnqueueCopyBufferRect(
                buffer, to, source, target, region, *pitch, 0, *pitch, 0
            ))(queue, events)
        }
        (Name::Buffer(to), Name::Buffer(from)) => {
            command!(clEnqueueCopyBuffer(from, to, source, target, size))(queue, events)
        }
        (Name::Buffer(to), Name::Pointer(_)) => {
            command!(clEnqueueWriteBuffer(to, CL_FALSE, target, size, from.start()))(queue, events)
        }
        (Name::Pointer(_), Name::Buffer(from)) => {
            command!(clEnqueueReadBuffer(from, CL_FALSE, source, size, to.start()))(queue, events)
        }
        (Name::Pointer(_), Name::Pointer(_)) => {
            let is_usm = to.place.kind.is_usm() || from.place.kind.is_usm();
            memcpy(is_usm, false, to.start(), from.start(), size)(queue, events)
        }
    }
}

/// USM has a call of its own.
pub fn memcpy(
    is_usm: bool,
    blocks: bool,
    to: *mut c_void,
    from: *mut c_void,
    size: usize,
) -> impl FnOnce(Handle, Events) -> cl_int {
    move |queue, events| match is_usm {
        true => command!(clEnqueueMemcpyINTEL_t[blocks.into(), to, from, size])(queue, events),
        false => command!(clEnqueueSVMMemcpy(blocks.into(), to, from, size))(queue, events),
    }
}

fn record_copy(
    to: &Operand,
    from: &Operand,
    buffer: &CommandBuffer,
    after: &[cl_sync_point_khr],
) -> Result<cl_sync_point_khr, cl_int> {
    let (size, Rows { origin, region, pitch }) = (to.part.len(), &to.rows);
    let (Name::Buffer(target), Name::Buffer(source)) = (to.place.name, from.place.name) else {
        return record!(buffer, clCommandSVMMemcpyKHR_t(to.start(), from.start(), size), after);
    };
    if region[1] == 1 {
        let (from, to) = (from.part.start, to.part.start);
        return record!(buffer, clCommandCopyBufferKHR_t(source, target, from, to, size), after);
    }
    let [from, to, region] = [&from.rows.origin, origin, region].map(|it| it.as_ptr());
    record!(
        buffer,
        clCommandCopyBufferRectKHR_t(source, target, from, to, region, *pitch, 0, *pitch, 0),
        after
    )
}

impl Sequence {
    /// Records the work if a command buffer is being recorded, and otherwise enqueues it.
    pub fn submit(&mut self, work: Work) -> Step {
        if self.open_recording.is_some() {
            return self.record(work);
        }
        // A copy may be of any GPU's device memory, whatever its queue.
        let owner = match work {
            Work::Copy(_) => None,
            _ => work.places().iter().find_map(|place| place.owner),
        };
        let (queue, accesses) = (self.order.any_queue_on(owner)?, work.accesses());
        self.enqueue_on(queue, &accesses, false, |queue, events| work.enqueue(queue, events))?;
        work.apply(&mut self.memories);
        Ok(())
    }
}
