//! Gives the GPUs memory that the application owns.

use std::sync::{Arc, OnceLock};

use nix::errno::Errno;

use super::block::Holdings;
use super::process_memory::{Protection, populate, protection_of};
use super::{AddressSpace, Allocation, Backing, Block, Error, Purpose, Request, Result};
use crate::hw::{Access, GpuAddress, Mapping, page_size};

impl AddressSpace {
    /// Read-only pages are taken, read-only, unless `must_write` is set. Where the kernel cannot
    /// give the GPUs the pages themselves, the result is mirrored, and its content is undefined.
    ///
    /// # Safety
    /// The memory must stay the GPUs' to use for as long as the allocation lives.
    pub unsafe fn import(
        &self,
        host_address: usize,
        size: usize,
        must_write: bool,
    ) -> Result<Arc<Allocation>> {
        let skew = host_address % page_size();
        let (first_page, span) = (
            host_address - skew,
            (skew + size).next_multiple_of(page_size()),
        );
        // SAFETY: the caller's promise.
        let take = |is_writable| unsafe { self.take_in_place(first_page, span, is_writable) };
        let in_place = match take(true)? {
            None if !must_write => take(false)?,
            taken => taken,
        };
        let block = match in_place {
            Some(block) => block,
            None => self.mirror(first_page, span, must_write)?,
        };
        let mut allocation = Allocation::new(block.into(), skew, size, None);
        allocation.is_imported = true;
        Ok(Arc::new(allocation))
    }

    /// `None` if the pages are not of a kind that allows it.
    ///
    /// # Safety
    /// As for `import`.
    unsafe fn take_in_place(
        &self,
        first_page: usize,
        size: usize,
        is_writable: bool,
    ) -> Result<Option<Block>> {
        let mut block = Block {
            address: GpuAddress(first_page as u64),
            size,
            backing: Backing::Faulted,
            host_address: Some(first_page),
            is_mirrored: false,
            is_writable,
            is_protected: false,
            trace_id: OnceLock::new(),
            objects: Vec::new(),
            holdings: Holdings::default(),
        };
        // KFD lets no page be both a userptr and system SVM, and neighbours share these.
        if self.has_system_svm() {
            return Ok(populate(first_page, size, is_writable).then_some(block));
        }
        // It gets a new address, since its first and last page may be another buffer's too.
        (block.address, block.holdings.addresses) = self.reserve(size)?;
        block.backing = Backing::Userptr;
        let mapping = Mapping {
            address: block.address,
            size: size as u64,
            access: match is_writable {
                true => Access::WRITE,
                false => Access::empty(),
            },
        };
        // SAFETY: the caller's promise.
        block.objects = match unsafe { self.adopt_everywhere(first_page, mapping) } {
            Ok(objects) => objects,
            Err(refusal) => match refusal.errno {
                Errno::EFAULT | Errno::EPERM | Errno::EADDRINUSE => return Ok(None),
                _ => return Err(refusal.into()),
            },
        };
        Ok(Some(block))
    }

    /// For a device's memory, such as another buffer's mapping, and under KFD for read-only pages.
    fn mirror(&self, first_page: usize, size: usize, must_write: bool) -> Result<Block> {
        let is_writable = match protection_of(first_page..first_page + size) {
            Protection::None => return Err(Error::Unreadable),
            Protection::Read if must_write => return Err(Error::ReadOnly),
            protection => protection == Protection::ReadWrite,
        };
        let mut block = self.block(Request {
            purpose: Purpose::Buffer,
            size,
            alignment: 1,
            may_mirror: true,
            is_protected: false,
        })?;
        block.host_address = Some(first_page);
        (block.is_mirrored, block.is_writable) = (true, is_writable);
        Ok(block)
    }
}
