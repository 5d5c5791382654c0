//! What every `clCommand…KHR` call has in common: the command buffer and the sync points.

use std::cell::RefCell;
use std::ffi::c_void;

use opencl_sys::{cl_command_properties_khr, cl_command_type, cl_sync_point_khr};

use super::ffi::args::{Arg, In, Out, Properties};
use super::ffi::boundary::{RawRecordCall, RecordCall};
use super::ffi::handle::{Handle, Ref};
use super::objects::{CommandBuffer, Memory};
use crate::error::{Result, ensure, error};
use crate::runtime::Content;

pub struct Record {
    pub buffer: Ref<CommandBuffer>,
    pub properties: Properties<cl_command_properties_khr>,
    pub handle: Out<*mut c_void>,
    /// The memory objects that the command has named so far.
    pub retained: RefCell<Vec<Ref<Memory>>>,
    /// As indices of commands. A sync point is one more, so that zero is none.
    waits: Vec<usize>,
    sync_point: Out<cl_sync_point_khr>,
}

impl RecordCall for Record {
    unsafe fn from_raw(raw: RawRecordCall) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (buffer, properties, wait_list, sync_point, handle) = unsafe {
            (
                Handle::<CommandBuffer>::from_raw(raw.buffer),
                Properties::from_raw(raw.properties),
                In::from_raw(raw.wait_list),
                Out::from_raw(raw.sync_point),
                Out::from_raw(raw.handle),
            )
        };
        let buffer = buffer.get()?;
        ensure!(
            raw.queue.is_null(),
            CL_INVALID_COMMAND_QUEUE,
            "command_queue is not NULL"
        );
        let recorded = buffer.with_contents(|it| {
            it.recording.check_is_recording()?;
            Ok(it.recording.command_count())
        })?;
        ensure!(
            recorded < cl_sync_point_khr::MAX as usize,
            CL_OUT_OF_RESOURCES,
            "the command buffer has as many commands as there are sync points"
        );
        // SAFETY: the list has `wait_count` entries.
        let points = unsafe { wait_list.list(raw.wait_count as usize, "sync_point_wait_list") };
        let points = points
            .map_err(|cause| error!(CL_INVALID_SYNC_POINT_WAIT_LIST_KHR, "{}", cause.reason))?;
        let index_of = |point: cl_sync_point_khr| {
            ensure!(
                (1..=recorded).contains(&(point as usize)),
                CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
                "{point} is no sync point of the command buffer"
            );
            Ok(point as usize - 1)
        };
        Ok(Self {
            waits: points.into_iter().map(index_of).collect::<Result<_>>()?,
            buffer,
            properties,
            handle,
            retained: RefCell::default(),
            sync_point,
        })
    }
}

impl Record {
    /// Gives the command's index.
    pub fn add(&self, kind: cl_command_type, content: Content) -> Result<usize> {
        let index = self.buffer.with_contents(|contents| {
            let index = contents.recording.add(content, kind, &self.waits)?;
            contents.memory.append(&mut self.retained.borrow_mut());
            Ok(index)
        })?;
        self.sync_point.put(index as cl_sync_point_khr + 1);
        Ok(index)
    }
}
