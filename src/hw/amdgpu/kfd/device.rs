//! A GPU whose address space a KFD context has taken over.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;

use super::hdp::Hdp;
use super::{TopologyNode, uapi};
use crate::hw::Gpu;
use crate::hw::amdgpu::drm::Node;
use crate::hw::amdgpu::ioctl::DeviceFile;
use crate::os::Result;

/// The amdgpu interface version of Linux 6.12, whose ACQUIRE_VM waits for all updates of page tables.
const LAST_MINOR_THAT_WAITS: i32 = 61;

pub struct Device {
    pub kfd: Arc<DeviceFile>,
    /// The render node whose address space it is. The CPU maps KFD's memory through it.
    pub node: Arc<Node>,
    pub topology: TopologyNode,
    /// Present if the CPU may use the GPU's video memory.
    pub hdp: Option<Hdp>,
}

impl Device {
    pub fn acquire(kfd: &Arc<DeviceFile>, gpu: &Gpu, topology: TopologyNode) -> Result<Self> {
        let node = Arc::new(Node::open(&gpu.node)?);
        if gpu.has_large_bar && gpu.interface > LAST_MINOR_THAT_WAITS {
            node.expose_table_updates()?;
        }
        kfd.call(uapi::AcquireVm {
            drm_fd: node.as_fd().as_raw_fd() as u32,
            gpu_id: topology.gpu_id,
        })?;
        let has_aperture = gpu.has_large_bar && !gpu.chip.family.hdp_caches_reads;
        Ok(Self {
            hdp: (has_aperture.then(|| Hdp::map(kfd, topology.gpu_id))).and_then(Result::ok),
            kfd: kfd.clone(),
            node,
            topology,
        })
    }
}
