//! PM4 type-3 packets for a compute queue, laid out as in the kernel's `soc15d.h` and `nvd.h`.

use super::registers::{
    COMPUTE_DISPATCH_INITIATOR, CP_COHER_CNTL, DMA_DATA_COMMAND, DMA_DATA_CONTROL, GCR_CNTL,
    RELEASE_MEM_DATA_CNTL, Register, VGT_EVENT_INITIATOR,
};
use crate::hw::GpuAddress;

#[derive(Clone, Copy)]
pub enum Opcode {
    DispatchDirect = 0x15,
    CondExec = 0x22,
    WriteData = 0x37,
    WaitRegMem = 0x3c,
    IndirectBuffer = 0x3f,
    CopyData = 0x40,
    EventWrite = 0x46,
    ReleaseMem = 0x49,
    DmaData = 0x50,
    AcquireMem = 0x58,
    SetShReg = 0x76,
    SetUconfigReg = 0x79,
}

pub const SH_REGISTERS_START: u32 = 0xB000;
pub const UCONFIG_REGISTERS_START: u32 = 0x30000;
/// A header bit that Mesa sets on dispatches.
const SHADER_TYPE_COMPUTE: u32 = 1 << 1;
/// A NOP that is one dword long.
pub const PADDING: u32 = 0xffff_1000;
/// The start and size of an indirect buffer are multiples of 32 bytes.
const IB_ALIGNMENT_DWORDS: usize = 8;

pub const EVENT_CS_PARTIAL_FLUSH: u32 = 0x07;
pub const EVENT_CACHE_FLUSH_AND_INV_TS: u32 = 0x14;
const EVENT_INDEX_PARTIAL_FLUSH: u32 = 4;
const EVENT_INDEX_END_OF_PIPE: u32 = 5;
const DATA_SEL_32_BITS: u32 = 1;
const DATA_SEL_64_BITS: u32 = 2;
const DATA_SEL_GPU_CLOCK: u32 = 3;
const INT_SEL_AFTER_WRITE: u32 = 2;
pub const INDIRECT_BUFFER_VALID: u32 = 1 << 23;
/// Lets the pipe serve its other queues during a wait. kfdtest and PAL always set it.
const OPTIMIZE_ACE_OFFLOAD_MODE: u32 = 1 << 31;
/// The function "equal", on a word of memory.
pub const WAIT_UNTIL_MEMORY_EQUALS: u32 = 3 | 1 << 4;
/// The GPU's clock, to memory, as 64 bits (Mesa's COPY_DATA_* in sid.h). The command processor
/// does not wait for the store, which the submission's fence follows.
const COPY_CLOCK_TO_MEMORY: u32 = 9 | 5 << 8 | 1 << 16;
/// To memory, confirmed.
pub const WRITE_TO_MEMORY: u32 = 5 << 8 | 1 << 20;
/// DMA_DATA's selections of a source or a target.
const DMA_THROUGH_L2: u32 = 3;
const DMA_IMMEDIATE: u32 = 2;
/// The width of COND_EXEC's count.
const MOST_SKIPPED_DWORDS: usize = (1 << 14) - 1;

/// An open run of packets that the GPU may skip.
#[must_use]
pub struct Condition {
    count_at: usize,
}

/// What RELEASE_MEM writes.
pub enum Data {
    Dword(u32),
    Qword(u64),
    /// The GPU's clock, as 64 bits.
    Clock,
    /// This number as 64 bits, and then an interrupt that carries it.
    Interrupt(u32),
}

#[derive(Default)]
pub struct Packets(Vec<u32>);

impl Packets {
    fn push(&mut self, opcode: Opcode, header_flags: u32, body: &[&[u32]]) {
        let body_dwords: usize = body.iter().map(|part| part.len()).sum();
        let count = body_dwords as u32 - 1;
        self.0
            .push(3 << 30 | count << 16 | (opcode as u32) << 8 | header_flags);
        body.iter().for_each(|part| self.0.extend_from_slice(part));
    }

    pub fn set<R: Register>(&mut self, register: R) {
        self.set_from::<R>(&[register.bits()]);
    }

    /// Sets `First` and the registers that follow it.
    pub fn set_from<First: Register>(&mut self, values: &[u32]) {
        let (opcode, start) = match First::ADDRESS {
            UCONFIG_REGISTERS_START.. => (Opcode::SetUconfigReg, UCONFIG_REGISTERS_START),
            _ => (Opcode::SetShReg, SH_REGISTERS_START),
        };
        if !values.is_empty() {
            self.push(opcode, 0, &[&[(First::ADDRESS - start) / 4], values]);
        }
    }

    /// Sets a pair of registers that hold a 48-bit address in units of 256 bytes.
    pub fn set_address<Low: Register>(&mut self, address: GpuAddress) {
        assert!(address.0.is_multiple_of(256), "{address:#} is not aligned");
        self.set_from::<Low>(&[(address.0 >> 8) as u32, (address.0 >> 40) as u32 & 0xff]);
    }

    pub fn dispatch_direct(&mut self, groups: [u32; 3], initiator: COMPUTE_DISPATCH_INITIATOR) {
        self.push(
            Opcode::DispatchDirect,
            SHADER_TYPE_COMPUTE,
            &[&groups, &[initiator.0]],
        );
    }

    /// Waits until every earlier wave has ended.
    pub fn cs_partial_flush(&mut self) {
        let event = VGT_EVENT_INITIATOR::default()
            .event_type(EVENT_CS_PARTIAL_FLUSH)
            .event_index(EVENT_INDEX_PARTIAL_FLUSH);
        self.push(Opcode::EventWrite, 0, &[&[event.0]]);
    }

    /// Acts on the caches, for all addresses, and waits for that. gfx10 added `gcr` to the packet.
    pub fn acquire_mem(&mut self, coher: CP_COHER_CNTL, gcr: Option<GCR_CNTL>) {
        let (size, base, poll_interval) = ([u32::MAX, 0xff_ffff], [0, 0], 10);
        let gcr = gcr.map(|gcr| gcr.0);
        self.push(
            Opcode::AcquireMem,
            0,
            &[&[coher.0], &size, &base, &[poll_interval], gcr.as_slice()],
        );
    }

    /// Once earlier work has ended, acts on the caches and then writes `data`.
    pub fn release_mem(&mut self, cache_actions: u32, target: GpuAddress, data: Data) {
        let event = VGT_EVENT_INITIATOR(cache_actions)
            .event_type(EVENT_CACHE_FLUSH_AND_INV_TS)
            .event_index(EVENT_INDEX_END_OF_PIPE);
        let select = |kind: u32| RELEASE_MEM_DATA_CNTL::default().data_sel(kind);
        let (control, payload) = match data {
            Data::Dword(value) => (select(DATA_SEL_32_BITS), [value, 0, 0]),
            Data::Qword(value) => (
                select(DATA_SEL_64_BITS),
                [value as u32, (value >> 32) as u32, 0],
            ),
            Data::Clock => (select(DATA_SEL_GPU_CLOCK), [0; 3]),
            // The interrupt carries the data on gfx9, and the last dword since.
            Data::Interrupt(id) => (
                select(DATA_SEL_64_BITS).int_sel(INT_SEL_AFTER_WRITE),
                [id, 0, id],
            ),
        };
        let body: [&[u32]; 3] = [&[event.0, control.0], &target.halves(), &payload];
        self.push(Opcode::ReleaseMem, 0, &body);
    }

    pub fn indirect_buffer(&mut self, start: GpuAddress, dwords: u32) {
        let body: [&[u32]; 2] = [&start.halves(), &[dwords | INDIRECT_BUFFER_VALID]];
        self.push(Opcode::IndirectBuffer, 0, &body);
    }

    pub fn wait_for_value(&mut self, word: GpuAddress, value: u32) {
        let (mask, poll_interval) = (u32::MAX, 4 | OPTIMIZE_ACE_OFFLOAD_MODE);
        self.push(
            Opcode::WaitRegMem,
            0,
            &[
                &[WAIT_UNTIL_MEMORY_EQUALS],
                &word.halves(),
                &[value, mask, poll_interval],
            ],
        );
    }

    /// Writes the GPU clock, as 64 bits, when the command processor gets here.
    pub fn copy_clock(&mut self, target: GpuAddress) {
        let body: [&[u32]; 2] = [&[COPY_CLOCK_TO_MEMORY, 0, 0], &target.halves()];
        self.push(Opcode::CopyData, 0, &body);
    }

    /// The bytes are whole dwords, and so is the target's alignment.
    pub fn write_data(&mut self, target: GpuAddress, bytes: &[u8]) {
        let header = self.0.len();
        self.push(
            Opcode::WriteData,
            0,
            &[&[WRITE_TO_MEMORY], &target.halves()],
        );
        let dwords = bytes.as_chunks().0;
        self.0[header] += (dwords.len() as u32) << 16;
        self.0
            .extend(dwords.iter().map(|&it| u32::from_le_bytes(it)));
    }

    pub fn dma_copy(&mut self, source: GpuAddress, target: GpuAddress, bytes: u32) {
        self.dma_data(DMA_THROUGH_L2, source.halves(), target, bytes);
    }

    /// As for `write_data`, the size and the alignment are whole dwords.
    pub fn dma_fill(&mut self, value: u32, target: GpuAddress, bytes: u32) {
        self.dma_data(DMA_IMMEDIATE, [value, 0], target, bytes);
    }

    /// It follows the last one, and the next packet follows it, with the bits that RADV uses.
    fn dma_data(&mut self, selection: u32, source: [u32; 2], target: GpuAddress, bytes: u32) {
        let control = (DMA_DATA_CONTROL::default().src_sel(selection))
            .dst_sel(DMA_THROUGH_L2)
            .cp_sync(true);
        let command = DMA_DATA_COMMAND(bytes).cmd_raw_wait(true);
        let body: [&[u32]; 4] = [&[control.0], &source, &target.halves(), &[command.0]];
        self.push(Opcode::DmaData, 0, &body);
    }

    /// The packets up to `end_condition` run only if the dword at `word` is not zero by then.
    pub fn begin_condition(&mut self, word: GpuAddress) -> Condition {
        self.push(Opcode::CondExec, 0, &[&word.halves(), &[0, 0]]);
        let count_at = self.0.len() - 1;
        Condition { count_at }
    }

    /// How many more dwords the condition can cover.
    pub fn room_in(&self, condition: &Condition) -> usize {
        MOST_SKIPPED_DWORDS - (self.0.len() - condition.count_at - 1)
    }

    pub fn end_condition(&mut self, Condition { count_at }: Condition) {
        let skipped = self.0.len() - count_at - 1;
        assert!(skipped <= MOST_SKIPPED_DWORDS);
        self.0[count_at] = skipped as u32;
    }

    pub fn append(&mut self, packets: &[u32]) {
        self.0.extend_from_slice(packets);
    }

    /// Replaces the address that starts at this dword.
    pub fn place_address(&mut self, at: usize, address: GpuAddress) {
        self.0[at..at + 2].copy_from_slice(&address.halves());
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn dwords(&self) -> &[u32] {
        &self.0
    }

    /// Pads the packets to the size of an indirect buffer.
    pub fn pad(&mut self) {
        self.pad_to(IB_ALIGNMENT_DWORDS);
    }

    pub fn pad_to(&mut self, multiple: usize) {
        let padded = self.0.len().next_multiple_of(multiple);
        self.0.resize(padded, PADDING);
    }
}
