//! What a kernel reads about its own launch (AMDGPUUsage, "Code Object V5 Metadata").
//!
//! Most values depend on the queue and on the tile, so they are written when a dispatch is
//! encoded, and are no part of the op.

use std::array;

use zerocopy::IntoBytes;

use super::{Dispatch, MemoryUse};
use crate::cmdstream::{Grid, Slice};
use crate::compiler::{AtomicsMemory, HiddenArgs};
use crate::hw::{Gpu, GpuAddress};
use crate::mm::Heap;

/// Each descriptor has a line of the scalar cache.
const DESCRIPTOR_ROOM: usize = 64;

/// Memory of the queue's that kernels write.
#[derive(Clone, Copy)]
pub struct QueueAddresses {
    pub printf_buffer: GpuAddress,
    pub trap_status: GpuAddress,
}

/// Writes the argument segment for one tile, which runs as `grid`. `segment` has the kernel's size.
pub fn write_kernarg(
    dispatch: &Dispatch,
    tile: &Slice,
    grid: &Grid,
    queue: QueueAddresses,
    segment: &mut [u8],
) {
    let (info, range) = (dispatch.code.info(), &dispatch.geometry);
    let (own, rest) = segment.split_at_mut(dispatch.arguments.kernarg.len());
    own.copy_from_slice(&dispatch.arguments.kernarg);
    if info.hidden_offset.is_none() {
        return;
    }
    let is_partial =
        |axis: usize| tile.size[axis] * u64::from(grid.local[axis]) != u64::from(grid.global[axis]);
    let block_count = array::from_fn(|axis| tile.size[axis] as u32 - u32::from(is_partial(axis)));
    let hidden = HiddenArgs {
        block_count,
        group_size: grid.local.map(|size| size as u16),
        remainder: array::from_fn(|axis| {
            (grid.global[axis] - block_count[axis] * grid.local[axis]) as u16
        }),
        check_record: dispatch.checks.as_ref().map_or(0, |it| it.record.0),
        atomics_memory: dispatch.atomics_memory,
        global_offset: array::from_fn(|axis| {
            range.offset[axis] + tile.start[axis] * u64::from(grid.local[axis])
        }),
        grid_dims: range.dimensions.into(),
        printf_buffer: queue.printf_buffer.0,
        trap_status: queue.trap_status.0,
        dynamic_lds_size: (dispatch.lds_bytes - info.descriptor.group_segment_size).into(),
        first_group: tile.start,
        range_size: range.global,
        range_groups: range.groups,
        range_offset: range.offset,
        ..HiddenArgs::default()
    };
    rest[..size_of_val(&hidden)].copy_from_slice(hidden.as_bytes());
}

/// Writes the descriptors of images and samplers, and points the segment's arguments at them.
/// `table` has [`Dispatch::descriptor_bytes`], and the GPU sees it at `address`.
pub fn write_descriptors(
    dispatch: &Dispatch,
    segment: &mut [u8],
    table: &mut [u8],
    address: GpuAddress,
) {
    let starts = (0..).step_by(DESCRIPTOR_ROOM);
    for ((argument, words), start) in dispatch.arguments.descriptors.iter().zip(starts) {
        table[start..][..size_of_val(words)].copy_from_slice(words.as_bytes());
        let pointer = (address + start as u64).0.to_le_bytes();
        segment[*argument as usize..][..pointer.len()].copy_from_slice(&pointer);
    }
}

impl Dispatch {
    pub fn descriptor_bytes(&self) -> usize {
        self.arguments.descriptors.len() * DESCRIPTOR_ROOM
    }

    /// The room for its segment, wherever that must start, and for its descriptors.
    pub fn argument_bytes(&self) -> usize {
        let info = self.code.info();
        (info.kernarg_size + info.kernarg_align) as usize + self.descriptor_bytes()
    }

    /// Lets its atomics take the GPU's own instructions if its memory allows. It needs its reach.
    #[inline]
    pub fn choose_atomics(&mut self, gpu: &Gpu) {
        // Linux maps system SVM uncached, also where it is the memory of a host-pointer buffer.
        let is_system = |it: &MemoryUse| it.memory.allocation().block().heap == Heap::SystemSvm;
        let is_shared = self.shares_with_host
            || self.arguments.uses.iter().any(is_system)
            || (self.sets.buffers.is_some() && self.system_svm.is_denied);
        self.atomics_memory = match (is_shared, gpu.integrated) {
            (false, _) => AtomicsMemory::Unshared,
            (true, true) => AtomicsMemory::SharedWithoutBus,
            (true, false) => AtomicsMemory::SharedOverBus,
        };
    }
}
