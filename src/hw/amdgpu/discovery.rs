//! Finds the render nodes and asks the kernel what each GPU is.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::drm::{DrmVm, Node, uapi};
use super::kfd::TopologyNode;
use super::sysfs::{self, SysfsDevice};
use super::{Adapter, Rejection, selection};
use crate::hw::{
    Chip, Gpu, InstructionSet, IpVersion, MissedFaults, NoComputeRing, PciId, Topology,
};
use crate::os::Error;

const AMD_VENDOR_ID: u32 = 0x1002;
/// The amdgpu interface version of Linux 6.1.
const OLDEST_MINOR: i32 = 49;
/// The first interface version that says whether the GPU is a virtual function.
const MINOR_WITH_MODE: i32 = 62;
/// AMDGPU_BO_LIST_MAX_ENTRIES in amdgpu_bo_list.c.
const MAX_LISTED_OBJECTS: usize = 128 * 1024;
/// The usual size, for kernels and chips that report none (Mesa's ac_query_gpu_info).
const L2_BLOCK_KIB: u32 = 256;
const LARGEST_PAGE: u64 = 64 << 10;

/// The usable GPUs that `RESCL_DEVICES` shows, and the reason for each one left out. The two are never both empty.
pub struct Enumeration {
    pub gpus: Vec<Adapter>,
    pub rejections: Vec<Rejection>,
}

/// Examines every render node, and leaves none open.
pub fn enumerate() -> Enumeration {
    let is_render_node = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"renderD")
    };
    let mut nodes: Vec<_> = sysfs::entries(Path::new("/dev/dri"))
        .filter(is_render_node)
        .collect();
    nodes.sort();

    let (mut found, mut rejections) = (Vec::new(), Vec::new());
    for node in &nodes {
        match examine(node) {
            Ok(gpu) => found.extend(gpu),
            Err(rejection) => rejections.push(rejection),
        }
    }
    // Most programs take the first device.
    found.sort_by_key(|(gpu, _)| gpu.integrated);
    for (index, (gpu, _)) in found.iter_mut().enumerate() {
        gpu.index = index;
    }
    let chosen = selection::choose(found, &mut rejections);
    let gpus = Adapter::choose_backends(chosen, &mut rejections);
    if gpus.is_empty() && rejections.is_empty() {
        rejections.push(Rejection::NoNode);
    }
    Enumeration { gpus, rejections }
}

/// Host-pointer buffers and small SVM allocations reach the GPU that way.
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

/// `None` for a node with no GPU behind it.
fn examine(path: &Path) -> Result<Option<(Gpu, Option<TopologyNode>)>, Rejection> {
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
    let node = match Node::open(path) {
        Ok(node) => node,
        // gfx942 has a node for each partition that it could have (amdgpu_xcp_open_device).
        Err(error) if error.errno == Errno::ENOENT => return Ok(None),
        Err(error) if matches!(error.errno, Errno::EACCES | Errno::EPERM) => {
            return Err(Rejection::NoPermission(path.into()));
        }
        Err(error) => return Err(refused(error)),
    };

    let (name, interface) = node.version().map_err(refused)?;
    if name != b"amdgpu" {
        return Err(Rejection::NotAmdgpu(path.into()));
    }

    if interface < OLDEST_MINOR {
        return Err(unusable(format!(
            "the kernel's amdgpu interface, 3.{interface}, is older than Linux 6.1's"
        )));
    }

    let accelerated: u32 = node.info(uapi::INFO_ACCEL_WORKING).map_err(refused)?;
    let engine: uapi::HwIpInfo = node.info(uapi::INFO_HW_IP_INFO).map_err(refused)?;
    let device: uapi::DeviceInfo = node.info(uapi::INFO_DEV_INFO).map_err(refused)?;
    let memory: uapi::MemoryInfo = node.info(uapi::INFO_MEMORY).map_err(refused)?;

    let [revision, minor, major, _] = engine.ip_discovery_version.to_le_bytes();
    let ip_version = IpVersion(major, minor, revision);
    let chip = Chip::find(ip_version).map_err(|reason| Rejection::UnsupportedChip {
        node: path.into(),
        device_id: device.device_id,
        ip_version,
        reason,
    })?;
    if accelerated == 0 {
        return Err(unusable("the kernel could not start its engines".into()));
    }
    if device.high_va_offset >= device.high_va_max {
        let problem = "its address space is too small for SVM (unset amdgpu.vm_size)";
        return Err(unusable(problem.into()));
    }

    if lacks_userptr(&node) {
        return Err(Rejection::NoUserptr(path.into()));
    }

    let integrated = device.ids_flags & uapi::IDS_FLAGS_FUSION != 0;
    let l2_cache_kib = match device.gl2c_cache_size {
        0 => device.num_tcc_blocks * L2_BLOCK_KIB,
        reported => reported,
    };
    let kfd_node = TopologyNode::of(path);
    let gpu = Gpu {
        index: 0,
        node: path.into(),
        chip,
        pci_id: PciId {
            device: device.device_id,
            revision: device.pci_rev,
        },
        pci_address: sysfs.as_ref().and_then(SysfsDevice::pci_address),
        integrated,
        topology: Topology {
            shader_engines: device.num_shader_engines,
            arrays_per_engine: device.num_shader_arrays_per_engine,
            // cu_active_number counts all of a gfx942's XCCs, and the bitmap is of one.
            compute_units: device.cu_bitmap.map(u32::count_ones).iter().sum(),
        },
        dies: kfd_node.map_or(1, |node| node.dies),
        compute_rings: engine.available_rings.count_ones(),
        user_queue_slots: kfd_node.map_or(0, |node| node.queue_slots),
        max_clock_mhz: (device.max_engine_clock / 1000) as u32,
        counter_khz: device.gpu_counter_freq,
        l2_cache_bytes: u64::from(l2_cache_kib) << 10,
        memory_bus_bits: device.vram_bit_width,
        system_memory_bytes: memory.gtt.usable_heap_size,
        vram_bytes: memory.vram.usable_heap_size,
        // Elsewhere, unaligned accesses to a device's memory may fault.
        has_large_bar: cfg!(target_arch = "x86_64")
            && memory.cpu_accessible_vram.total_heap_size >= memory.vram.total_heap_size,
        max_allocation_bytes: memory.gtt.max_allocation.max(memory.vram.max_allocation),
        max_resident_objects: MAX_LISTED_OBJECTS,
        interface,
        // An APU does not reach memory over PCIe (amdgpu_device_init).
        host_atomics: integrated || kfd_node.is_some_and(|node| node.link_carries_atomics),
        missed_faults: missed_faults(chip, interface, device.ids_flags),
        no_compute_ring: match engine.available_rings {
            0 => Some(NoComputeRing::Missing),
            _ => (chip.family.compute_rings_hang).then_some(NoComputeRing::Hangs),
        },
    };
    Ok(Some((gpu, kfd_node)))
}

fn missed_faults(chip: &Chip, interface: i32, ids_flags: u64) -> Option<MissedFaults> {
    let is_guest = match interface {
        MINOR_WITH_MODE.. => ids_flags & uapi::IDS_FLAGS_MODE_MASK == uapi::IDS_FLAGS_MODE_VF,
        // Every guest has this flag, and another machine only by request (amdgpu_device_set_mcbp).
        _ => ids_flags & uapi::IDS_FLAGS_PREEMPTION != 0,
    };
    if !DrmVm::has_fault_query(interface) {
        Some(MissedFaults::OldKernel)
    } else if is_guest {
        Some(MissedFaults::Guest)
    } else {
        (chip.family.instruction_set == InstructionSet::Gfx9).then_some(MissedFaults::RateLimited)
    }
}
