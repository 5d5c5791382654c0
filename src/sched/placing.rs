//! Puts the packets of long runs of pieces where the GPU can run them, so that no batch copies them.
//!
//! The marks of a piece with gates lie in the slot of the batch that runs it. So such a piece is
//! placed once for each slot, and is called only from the one slice that its marks were placed for.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::command_memory::{CommandMemory, MOST_SLICES_IN_A_BATCH, Timestamp};
use super::piece::{Piece, Placement};
use crate::hw::{GpuAddress, QUEUE_DEPTH};
use crate::mm::{self, Allocation};

/// Fewer packets cost less to copy than the command processor needs to start on a buffer.
const FEWEST_BYTES: usize = 8 << 10;
/// With gates a run must start a batch, which fewer packets are not worth.
const FEWEST_BYTES_WITH_GATES: usize = 48 << 10;

/// `allocate` gives memory of that size, which this returns if it has placed any.
pub fn place(
    pieces: &mut [Piece],
    queue: &CommandMemory,
    allocate: impl FnOnce(usize) -> mm::Result<Arc<Allocation>>,
) -> mm::Result<Option<Arc<Allocation>>> {
    let mut dwords = Vec::new();
    let runs = pieces.chunk_by_mut(|one, next| {
        one.members.end == next.members.start && one.has_gates() == next.has_gates()
    });
    for run in runs {
        let buffers = run.iter().filter_map(|it| it.packets.as_pm4());
        let bytes = buffers.map(|it| size_of_val(it.buffer())).sum::<usize>();
        match run[0].has_gates() {
            false if bytes >= FEWEST_BYTES => lay_out(run, &mut dwords),
            true if bytes >= FEWEST_BYTES_WITH_GATES => lay_out_with_gates(run, queue, &mut dwords),
            _ => {}
        }
    }
    if dwords.is_empty() {
        return Ok(None);
    }
    let memory = allocate(size_of_val(&dwords[..]))?;
    // SAFETY: nothing else knows the allocation yet.
    unsafe { memory.write(0, dwords.as_bytes()) };
    for placement in pieces.iter_mut().filter_map(|it| it.placement.as_mut()) {
        (placement.addresses.iter_mut()).for_each(|it| *it = memory.address() + it.0);
    }
    Ok(Some(memory))
}

/// Until there is memory, an address is an offset in it.
fn end_of(dwords: &[u32]) -> GpuAddress {
    GpuAddress(size_of_val(dwords) as u64)
}

fn lay_out(run: &mut [Piece], dwords: &mut Vec<u32>) {
    for piece in run {
        piece.placement = Some(Placement {
            addresses: [end_of(dwords); QUEUE_DEPTH],
            first_slice: None,
        });
        dwords.extend(piece.packets.as_pm4().map_or(&[][..], |it| it.buffer()));
    }
}

fn lay_out_with_gates(run: &mut [Piece], queue: &CommandMemory, dwords: &mut Vec<u32>) {
    for index in 0..QUEUE_DEPTH {
        let (slot, mut slices) = (queue.slot(index), 0);
        for piece in run.iter_mut() {
            if slices + piece.slice_count() > MOST_SLICES_IN_A_BATCH {
                slices = 0;
            }
            let address = end_of(dwords);
            let marks = (piece.marks_in_packets()).map(|(mark, dword)| {
                (
                    dword,
                    slot.timestamp_address(slices + mark.slice, Timestamp::Start),
                )
            });
            let packets = piece.packets.as_pm4().expect("only PM4 has gates");
            dwords.extend(packets.buffer_with(marks));
            let placement = piece.placement.get_or_insert(Placement {
                addresses: Default::default(),
                first_slice: Some(slices),
            });
            placement.addresses[index] = address;
            slices += piece.slice_count();
        }
    }
}
