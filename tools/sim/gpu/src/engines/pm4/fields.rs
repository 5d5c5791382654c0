//! The numbers in PM4 packets: opcodes, events and the positions of fields. Where the kernel's headers
//! have a macro for one, it is named here, so that a test can compare the two.

/// Bits of one dword.
#[derive(Clone, Copy)]
pub struct Field {
    pub low: u32,
    pub width: u32,
}

impl Field {
    pub const fn mask(self) -> u32 {
        ((1 << self.width) - 1) << self.low
    }

    pub const fn of(self, word: u32) -> u32 {
        (word & self.mask()) >> self.low
    }

    pub const fn is_set(self, word: u32) -> bool {
        word & self.mask() != 0
    }
}

/// Refuses the bits of `word` that are outside `mask`.
pub fn only(what: &str, word: u32, mask: u32) -> Result<(), String> {
    match word & !mask {
        0 => Ok(()),
        bits => Err(format!(
            "{what} has reserved or unsupported bits {bits:#010x} set"
        )),
    }
}

/// Refuses the bits of `word` that are in none of `fields`.
pub fn only_fields(what: &str, word: u32, fields: &[Field]) -> Result<(), String> {
    let mask = fields.iter().fold(0, |all, field| all | field.mask());
    only(what, word, mask)
}

/// Each field has its lowest bit, its width and, where the kernel has one, a C expression for
/// the value 1 in it.
macro_rules! fields {
    ($($name:ident = $low:literal, $width:literal $(, $kernel:literal)?;)*) => {
        $(pub const $name: Field = Field { low: $low, width: $width };)*
        #[cfg(test)]
        pub const KERNEL_FIELDS: &[(&str, Field)] = &[$($(($kernel, $name),)?)*];
    };
}

fields! {
    HEADER_TYPE = 30, 2, "(unsigned)PACKET3(0, 0) / 3";
    HEADER_COUNT = 16, 14, "PACKET3(0, 1) ^ PACKET3(0, 0)";
    HEADER_OPCODE = 8, 8, "PACKET3(1, 0) ^ PACKET3(0, 0)";
    HEADER_COMPUTE = 1, 1, "PACKET3_COMPUTE(0, 0) ^ PACKET3(0, 0)";

    WRITE_DST_SEL = 8, 4, "WRITE_DATA_DST_SEL(1)";
    WRITE_ONE_ADDR = 16, 1, "WR_ONE_ADDR";
    WRITE_CONFIRM = 20, 1, "WR_CONFIRM";
    CACHE_POLICY = 25, 2, "WRITE_DATA_CACHE_POLICY(1)";
    WRITE_PFP = 30, 1, "WRITE_DATA_ENGINE_SEL(1)";

    WAIT_FUNCTION = 0, 3, "WAIT_REG_MEM_FUNCTION(1)";
    WAIT_MEM_SPACE = 4, 1, "WAIT_REG_MEM_MEM_SPACE(1)";
    WAIT_PFP = 8, 1, "WAIT_REG_MEM_ENGINE(1)";

    IB_PRE_ENABLE = 21, 1, "INDIRECT_BUFFER_PRE_ENB(1)";
    IB_VALID = 23, 1, "INDIRECT_BUFFER_VALID";
    IB_CACHE_POLICY = 28, 2, "INDIRECT_BUFFER_CACHE_POLICY(1)";

    EVENT_TYPE = 0, 6, "EVENT_TYPE(1)";
    EVENT_INDEX = 8, 4, "EVENT_INDEX(1)";
    RELEASE_TO_L2 = 16, 1, "DST_SEL(1)";
    RELEASE_INT_SEL = 24, 2, "INT_SEL(1)";
    RELEASE_DATA_SEL = 29, 3, "DATA_SEL(1)";

    DMA_PFP = 0, 1, "PACKET3_DMA_DATA_ENGINE(1)";
    DMA_SRC_POLICY = 13, 2, "PACKET3_DMA_DATA_SRC_CACHE_POLICY(1)";
    DMA_DST_SEL = 20, 2, "PACKET3_DMA_DATA_DST_SEL(1)";
    DMA_DST_POLICY = 25, 2, "PACKET3_DMA_DATA_DST_CACHE_POLICY(1)";
    DMA_SRC_SEL = 29, 2, "PACKET3_DMA_DATA_SRC_SEL(1)";
    DMA_CP_SYNC = 31, 1, "PACKET3_DMA_DATA_CP_SYNC";
    DMA_RAW_WAIT = 30, 1, "PACKET3_DMA_DATA_CMD_RAW_WAIT";

    // Linux 6.12 has no macros for these. They are from the comments in its nvd.h, from Mesa's
    // sid.h and pkt3.json, and from tinygrad's pm4_nv.py.
    HEADER_RESET_FILTER_CAM = 2, 1;
    COPY_SRC_SEL = 0, 4;
    COPY_SRC_POLICY = 13, 2;
    COPY_WIDE = 16, 1;
    IB_DWORDS = 0, 20;
    IB_CHAIN = 20, 1;
    DMA_BYTES = 0, 26;
    DMA_NO_CONFIRM = 31, 1;
    ACQUIRE_IN_ME = 31, 1;
    POLL_INTERVAL = 0, 16;
    WAIT_ACE_OFFLOAD = 31, 1;
}

/// Numbers under the kernel's own names, less a prefix.
macro_rules! numbers {
    ($all:ident, $prefix:literal: $($name:ident = $value:literal,)*) => {
        $(pub const $name: u32 = $value;)*
        #[cfg(test)]
        pub const $all: &[(&str, u32)] = &[$((concat!($prefix, stringify!($name)), $name)),*];
    };
}

numbers! {
    KERNEL_EVENTS, "":
    CACHE_FLUSH_TS = 0x04,
    CS_PARTIAL_FLUSH = 0x07,
    CACHE_FLUSH_AND_INV_TS_EVENT = 0x14,
    PIPELINESTAT_START = 0x19,
    PIPELINESTAT_STOP = 0x1a,
    BOTTOM_OF_PIPE_TS = 0x28,
    CS_DONE = 0x2f,
}

numbers! {
    KERNEL_RANGES, "PACKET3_":
    SET_SH_REG_START = 0x2c00,
    SET_SH_REG_END = 0x3000,
    SET_UCONFIG_REG_START = 0xc000,
    SET_UCONFIG_REG_END = 0xc400,
}
