//! Finds the render nodes and asks the kernel what each GPU is.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::node::{Node, os_error};
use super::sysfs::{self, SysfsDevice};
use super::uapi;
use crate::hw::{Chip, Error, Gpu, IpVersion, Rejection, Survey};

const AMD_VENDOR_ID: u32 = 0x1002;
/// The amdgpu interface version that added INFO_GPUVM_FAULT, in Linux 6.7.
const MINOR_WITH_FAULT_QUERY: i32 = 55;
/// AMDGPU_BO_LIST_MAX_ENTRIES in amdgpu_bo_list.c.
const MAX_LISTED_OBJECTS: usize = 128 * 1024;
const LARGEST_PAGE: u64 = 64 << 10;

/// Examines every render node, and leaves none open.
pub fn survey() -> Survey {
    let is_render_node = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"renderD")
    };
    let mut nodes: Vec<_> = sysfs::entries(Path::new("/dev/dri"))
        .filter(is_render_node)
        .collect();
    nodes.sort();

    let (mut gpus, mut rejections) = (Vec::new(), Vec::new());
    if nodes.is_empty() {
        rejections.push(Rejection::NoNode);
    }
    for node in &nodes {
        match examine(node) {
            Ok(gpu) => gpus.push(gpu),
            Err(rejection) => rejections.push(rejection),
        }
    }
    Survey { gpus, rejections }
}

/// All of an application's memory reaches the GPU that way.
fn lacks_userptr(node: &Node) -> bool {
    let request = uapi::GemUserptr {
        addr: LARGEST_PAGE,
        size: LARGEST_PAGE,
        flags: uapi::GEM_USERPTR_READONLY | uapi::GEM_USERPTR_REGISTER,
        handle: 0,
    };
    // SAFETY: without VALIDATE or a submission, the kernel does not look at the pages.
    match unsafe { node.call_with_addresses(request) } {
        Ok(created) => {
            let _ = drm_ffi::gem::close(node.as_fd(), created.handle);
            false
        }
        Err(error) => error.errno == Errno::ENODEV,
    }
}

fn examine(path: &Path) -> Result<Gpu, Rejection> {
    let unusable = |problem: String| Rejection::Unusable {
        node: path.into(),
        problem,
    };
    let refused = |error: Error| unusable(error.to_string());

    // Opening another vendor's node would wake a sleeping GPU for nothing.
    let sysfs = SysfsDevice::of(path);
    let vendor = sysfs.as_ref().and_then(SysfsDevice::vendor_id);
    if vendor.is_some_and(|vendor| vendor != AMD_VENDOR_ID) {
        return Err(Rejection::NotAmdgpu(path.into()));
    }
    let node = Node::open(path).map_err(|error| match error.errno {
        Errno::EACCES | Errno::EPERM => Rejection::NoPermission(path.into()),
        _ => refused(error),
    })?;

    let mut name = Vec::new();
    let version = drm_ffi::get_version(node.as_fd(), Some(&mut name), None, None)
        .map_err(|error| refused(os_error("VERSION", &error)))?;
    if !name.iter().map(|&c| c as u8).eq(*b"amdgpu") {
        return Err(Rejection::NotAmdgpu(path.into()));
    }

    let accelerated: u32 = node.info(uapi::INFO_ACCEL_WORKING).map_err(refused)?;
    let engine: uapi::HwIpInfo = node.info(uapi::INFO_HW_IP_INFO).map_err(refused)?;
    let device: uapi::DeviceInfo = node.info(uapi::INFO_DEV_INFO).map_err(refused)?;
    let memory: uapi::MemoryInfo = node.info(uapi::INFO_MEMORY).map_err(refused)?;

    let [revision, minor, major, _] = engine.ip_discovery_version.to_le_bytes();
    let ip_version = IpVersion(major, minor, revision);
    let chip = Chip::find(ip_version).ok_or_else(|| Rejection::UnsupportedChip {
        node: path.into(),
        device_id: device.device_id,
        ip_version,
    })?;
    if accelerated == 0 || engine.available_rings == 0 {
        return Err(unusable(
            "the kernel has no working compute ring on it".into(),
        ));
    }
    if device.high_va_offset >= device.high_va_max {
        let problem = "its address space is too small for SVM (unset amdgpu.vm_size)";
        return Err(unusable(problem.into()));
    }

    if lacks_userptr(&node) {
        return Err(Rejection::NoUserptr(path.into()));
    }

    let integrated = device.ids_flags & uapi::IDS_FLAGS_FUSION != 0;
    Ok(Gpu {
        node: path.into(),
        chip,
        pci_address: sysfs.as_ref().and_then(SysfsDevice::pci_address),
        integrated,
        shader_engines: device.num_shader_engines,
        compute_units: device.cu_active_number,
        max_clock_mhz: (device.max_engine_clock / 1000) as u32,
        counter_khz: device.gpu_counter_freq,
        l2_cache_bytes: u64::from(device.gl2c_cache_size) << 10,
        system_memory_bytes: memory.gtt.usable_heap_size,
        max_allocation_bytes: memory.gtt.max_allocation,
        max_resident_objects: MAX_LISTED_OBJECTS,
        // An APU does not reach memory over PCIe (amdgpu_device_init).
        host_atomics: integrated || sysfs.is_some_and(|sysfs| sysfs.link_carries_atomics()),
        reports_faults: version.version_minor >= MINOR_WITH_FAULT_QUERY,
    })
}
