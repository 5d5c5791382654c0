//! The printf buffer, from its first bytes to the text that it stands for.
//!
//! Kernels append records that hold addresses and raw arguments. The formats, the strings and the
//! types of the arguments are read from the program, not from GPU memory. Stored executables write
//! the buffer, so its layout is part of the binary format: see docs/formats/program-binaries.md.

mod argument;
mod conversion;
mod float;

use argument::Argument;
pub(super) use argument::{Class, Shape};
use conversion::Conversion;

pub(super) const HEADER_BYTES: usize = 32;
const HEADER_BYTES_V1: usize = 24;
/// The most text that one launch prints. Wide fields can make it far longer than the buffer.
const MAX_TEXT_BYTES: usize = 256 << 20;

/// What a false assertion prints with. Its first byte tells it from a call of printf.
pub(super) const ASSERTION_FORMAT: &[u8] =
    b"\x01%s:%d: %s: global id: [%lu,%lu,%lu], local id: [%lu,%lu,%lu] Assertion `%s` failed.\n";

/// What a launch printed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Printed {
    pub text: Vec<u8>,
    /// The messages of false assertions.
    pub assertions: Vec<u8>,
    pub dropped: Dropped,
}

/// The calls of printf that found the buffer full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dropped {
    #[default]
    None,
    Calls(u64),
    /// Some did, but the executable is of version 1 and does not count them.
    Uncounted,
}

/// A program's constant data, which holds its formats and string literals.
#[derive(Debug, Default)]
pub struct PrintfFormats {
    /// Each with its offset in the image.
    constants: Vec<(u64, Vec<u8>)>,
    /// The header has the count of dropped calls.
    counts_dropped: bool,
}

impl PrintfFormats {
    pub(super) fn new(constants: Vec<(u64, Vec<u8>)>, counts_dropped: bool) -> Self {
        Self {
            constants,
            counts_dropped,
        }
    }

    /// What a buffer of `size` bytes must start with before a launch. The rest may hold anything.
    pub fn buffer_header(size: u64) -> [u8; HEADER_BYTES] {
        let capacity = size.saturating_sub(HEADER_BYTES as u64) & !3;
        let mut header = [0; HEADER_BYTES];
        header[8..16].copy_from_slice(&capacity.to_le_bytes());
        header
    }

    /// Reads a whole buffer after a launch. The text ends at the first record that makes no sense.
    pub fn render(&self, buffer: &[u8]) -> Printed {
        let header_bytes = match self.counts_dropped {
            true => HEADER_BYTES,
            false => HEADER_BYTES_V1,
        };
        let Some((header, records)) = buffer.split_at_checked(header_bytes) else {
            return Printed::default();
        };
        let word = |at: usize| little_endian(&header[at..at + 8]);
        let [used, capacity, image] = [0, 8, 16].map(word);
        let records = &records[..used.min(capacity).min(records.len() as u64) as usize];
        let [text, assertions] = self.texts(records, image);
        Printed {
            text,
            assertions,
            dropped: match (used > capacity, self.counts_dropped) {
                (false, _) => Dropped::None,
                (true, true) => Dropped::Calls(word(24)),
                (true, false) => Dropped::Uncounted,
            },
        }
    }

    fn texts(&self, mut records: &[u8], image: u64) -> [Vec<u8>; 2] {
        let mut texts = [Vec::new(), Vec::new()];
        let string_at = |address: u64| self.string(address.wrapping_sub(image));
        while let Some(arguments) = self.take_record(&mut records, image) {
            let mut arguments = arguments.iter();
            let format = arguments.next().and_then(|a| string_at(*a.lanes.first()?));
            let is_assertion = usize::from(format == Some(ASSERTION_FORMAT));
            let (text, mut format) = (
                &mut texts[is_assertion],
                &format.unwrap_or_default()[is_assertion..],
            );
            while let [byte, rest @ ..] = format {
                if text.len() >= MAX_TEXT_BYTES {
                    return texts;
                }
                format = rest;
                if *byte != b'%' {
                    text.push(*byte);
                } else if let [b'%', rest @ ..] = rest {
                    text.push(b'%');
                    format = rest;
                } else if let Some((conversion, rest)) = Conversion::parse(rest)
                    && let Some(argument) = arguments.next()
                {
                    conversion.write(argument, string_at, text);
                    format = rest;
                } else {
                    text.push(b'%');
                }
            }
        }
        texts
    }

    fn take_record(&self, records: &mut &[u8], image: u64) -> Option<Vec<Argument>> {
        let shapes = little_endian(records.split_off(..4)?) as u32;
        if shapes == u32::MAX {
            return None;
        }
        let shapes = self.string(shapes.wrapping_sub(image as u32).into())?;
        let take_argument = |encoded: &[u8; Shape::ENCODED_BYTES]| {
            let shape = Shape::decode(*encoded)?;
            let stored = records.split_off(..shape.stored_bytes())?;
            let lanes = stored.chunks(shape.bytes.into()).take(shape.lanes.into());
            let lanes = lanes.map(little_endian).collect();
            Some(Argument { shape, lanes })
        };
        shapes.as_chunks().0.iter().map(take_argument).collect()
    }

    fn string(&self, offset: u64) -> Option<&[u8]> {
        self.constants.iter().find_map(|(start, bytes)| {
            let rest = bytes.get(usize::try_from(offset.checked_sub(*start)?).ok()?..)?;
            Some(&rest[..memchr::memchr(0, rest)?])
        })
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte))
}
