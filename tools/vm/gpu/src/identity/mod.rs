//! What tells the kernel which GPU this is: the video BIOS, the firmware files and the module's
//! parameters.

pub mod firmware;
pub mod spec;
pub mod video_bios;

/// Bytes that are filled in at the offsets of a C structure's fields.
#[derive(Clone)]
pub struct Image(pub Vec<u8>);

impl Image {
    pub fn zeroed(len: usize) -> Self {
        Self(vec![0; len])
    }

    pub fn bytes(&mut self, at: usize, bytes: &[u8]) -> &mut Self {
        self.0[at..at + bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn word(&mut self, at: usize, value: u16) -> &mut Self {
        self.bytes(at, &value.to_le_bytes())
    }

    pub fn dword(&mut self, at: usize, value: u32) -> &mut Self {
        self.bytes(at, &value.to_le_bytes())
    }
}
