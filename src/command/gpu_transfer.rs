//! A copy or a fill that the GPU does.

use super::{Dispatch, MemoryAt, Transfer, TransferKind};
use crate::cmdstream::pm4::SmallTransfer;
use crate::hw::GpuAddress;
use crate::mm::Heap;

pub struct Blit {
    /// Both sides are the GPU's copies.
    pub transfer: Transfer,
    /// The kernel that does it, unless the command processor can.
    pub dispatch: Dispatch,
    /// Its source is in the staging ring by now, and does not change.
    pub is_staged_upload: bool,
    pub ends_batch: bool,
}

impl Blit {
    /// The same work for the command processor, and its target.
    pub fn as_small(&self) -> Option<(SmallTransfer<'_>, GpuAddress)> {
        let (transfer, [bytes, rows, layers]) = (&self.transfer, self.transfer.extent());
        let heap = |at: &MemoryAt| at.allocation().block().heap;
        // Only waves try again after a page fault.
        let may_fault = transfer.memory().any(|at| heap(at) == Heap::SystemSvm);
        if bytes > SmallTransfer::MOST_BYTES || rows * layers > 1 || may_fault {
            return None;
        }
        let to = transfer.target().operand.memory()?;
        let is_in_dwords = (to.address().0 as usize | bytes).is_multiple_of(4);
        let small = match transfer.kind() {
            TransferKind::Fill(pattern) if is_in_dwords => {
                let value: [u8; 4] = std::array::from_fn(|index| pattern[index % pattern.len()]);
                let repeats = pattern.as_chunks().0.iter().all(|&it| it == value);
                repeats.then_some(SmallTransfer::Fill(u32::from_le_bytes(value), bytes as u32))?
            }
            TransferKind::Fill(_) => return None,
            TransferKind::CopyFrom(source) => {
                let from = source.operand.memory()?;
                // A word that goes past L2 to the host would look like a sign that all work is done.
                let kind = to.allocation().kind();
                let is_inline = self.is_staged_upload && kind.is_some_and(|it| !it.is_fine_grain());
                if is_inline && is_in_dwords && bytes <= SmallTransfer::MOST_WRITTEN {
                    let start = from.allocation().host_pointer(from.offset, bytes);
                    // SAFETY: the ring's bytes are this blit's until its step has ended.
                    SmallTransfer::Write(unsafe { std::slice::from_raw_parts(start, bytes) })
                } else {
                    SmallTransfer::Copy(from.address(), bytes as u32)
                }
            }
        };
        Some((small, to.address()))
    }
}
