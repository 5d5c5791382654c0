//! What is alive, for tests that look for leaks: the `alive FILE` command.

use std::sync::Weak;
use std::sync::atomic::Ordering;

use serde::Serialize;

use super::Kernel;
use crate::lock;

#[derive(Default, Serialize)]
pub struct Census {
    version: u32,
    /// Of render nodes and of /dev/kfd.
    pub descriptors: usize,
    files: usize,
    /// Whatever keeps them: a handle, a BO list, a CPU mapping or a job.
    bos: u64,
    gpu_mappings: usize,
    cpu_mappings: usize,
    contexts: usize,
    bo_lists: usize,
    syncobjs: usize,
    jobs: usize,
    pub(super) queues: usize,
    pub(super) events: usize,
}

impl Kernel {
    pub fn census(&self) -> Census {
        let files: Vec<_> = lock(&self.open_files).values().cloned().collect();
        let mut census = Census {
            version: 1,
            bos: self
                .devices
                .iter()
                .map(|device| device.bos.load(Ordering::Relaxed))
                .sum(),
            cpu_mappings: self.cpu_mappings.count(),
            jobs: lock(&self.unfinished).len(),
            ..Census::default()
        };
        for file in files.iter().filter_map(Weak::upgrade) {
            let handles = lock(&file.handles);
            census.files += 1;
            census.contexts += handles.contexts.values().count();
            census.bo_lists += handles.bo_lists.values().count();
            census.syncobjs += handles.syncobjs.values().count();
            census.gpu_mappings += lock(&file.vm).mappings.count();
        }
        if let Some(kfd) = self.kfd.get() {
            kfd.add_to(&mut census);
        }
        census
    }
}
