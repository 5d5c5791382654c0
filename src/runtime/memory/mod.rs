//! The application's memory: buffers, images, pipes, and shared virtual memory.

mod buffer;
mod image;
mod pipe;
mod svm;

pub use buffer::{BASE_ALIGNMENT, Buffer, BufferSpec, Origin};
pub use image::{HostCopy, Image, ImageSpec, Part};
pub use pipe::{MAX_PACKET_BYTES, Pipe};
pub use svm::{Svm, SvmRequest};
