//! How records lie in a file; docs/formats/traces.md describes it.

use memchr::memmem;

use crate::trace::Record;

pub const VERSION: u32 = 4;
/// Each process writes this before its first record.
pub const HEADER: &[u8] = b"rescl-trace 4\n";
const SIGNATURE: &[u8] = b"rescl-trace ";

/// Starts a frame. The first byte occurs neither in UTF-8 nor as a MessagePack type.
const MARKER: &[u8; 4] = b"\xc1REC";
/// The marker, the length of what follows the frame's head, and its CRC-32.
const HEAD_BYTES: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Tells apart the processes that share a file, even if they had one pid.
    pub writer: u64,
    pub time: u64,
    pub record: Record,
}

impl Entry {
    /// Appends the entry's frame.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        encode(self.writer, self.time, &self.record, bytes);
    }
}

pub fn encode(writer: u64, time: u64, record: &Record, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.extend_from_slice(MARKER);
    bytes.extend_from_slice(&[0; 8]);
    bytes.extend_from_slice(&writer.to_le_bytes());
    bytes.extend_from_slice(&time.to_le_bytes());
    let encoded = rmp_serde::encode::write(bytes, record);
    let (head, body) = bytes[start..].split_at_mut(HEAD_BYTES);
    let (Ok(()), Ok(length)) = (encoded, u32::try_from(body.len())) else {
        return bytes.truncate(start);
    };
    head[4..8].copy_from_slice(&length.to_le_bytes());
    head[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the file is empty")]
    Empty,
    #[error("not a rescl trace; `rescl run --trace FILE` records one")]
    Foreign,
    #[error("the trace has format version {0}, and this release reads only up to {VERSION}")]
    Newer(u32),
}

/// The entries of a trace, in the order written. It steps over whatever is damaged.
pub struct Reader<'a> {
    rest: &'a [u8],
    skipped: usize,
    /// Bytes that may yet be summed in vain. It keeps a file of false markers from taking
    /// quadratic time.
    patience: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, ReadError> {
        if bytes.is_empty() {
            return Err(ReadError::Empty);
        }
        if !HEADER.starts_with(bytes) {
            after_header(bytes)?.ok_or(ReadError::Foreign)?;
        }
        Ok(Self {
            rest: bytes,
            skipped: 0,
            patience: bytes.len().saturating_mul(16),
        })
    }

    /// How many bytes so far were part of no whole record.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    fn frame(&mut self) -> Option<Entry> {
        let (length, rest) = self.rest.strip_prefix(MARKER)?.split_first_chunk()?;
        let (sum, rest) = rest.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let patience = self.patience;
        self.patience = patience.checked_sub(body.len())?;
        if crc32fast::hash(body) != u32::from_le_bytes(*sum) {
            return None;
        }
        let (writer, body) = body.split_first_chunk()?;
        let (time, body) = body.split_first_chunk()?;
        let record = rmp_serde::from_slice(body).ok()?;
        (self.rest, self.patience) = (rest, patience);
        Some(Entry {
            writer: u64::from_le_bytes(*writer),
            time: u64::from_le_bytes(*time),
            record,
        })
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Entry, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            if let Some(entry) = self.frame() {
                return Some(Ok(entry));
            }
            match after_header(self.rest) {
                Ok(Some(rest)) => self.rest = rest,
                Ok(None) => {
                    let next = memmem::find(&self.rest[1..], MARKER);
                    let damaged = next.map_or(self.rest.len(), |offset| offset + 1);
                    self.skipped += damaged;
                    self.rest = &self.rest[damaged..];
                }
                Err(error) => {
                    self.rest = &[];
                    return Some(Err(error));
                }
            }
        }
        None
    }
}

/// What follows the header line, if `bytes` start with one.
fn after_header(bytes: &[u8]) -> Result<Option<&[u8]>, ReadError> {
    let parsed = bytes.strip_prefix(SIGNATURE).and_then(|rest| {
        let end = rest.iter().take(10).position(|&byte| byte == b'\n')?;
        let version: u32 = str::from_utf8(&rest[..end]).ok()?.parse().ok()?;
        Some((version, &rest[end + 1..]))
    });
    match parsed {
        Some((1..=VERSION, rest)) => Ok(Some(rest)),
        Some((0, _)) | None => Ok(None),
        Some((version, _)) => Err(ReadError::Newer(version)),
    }
}
