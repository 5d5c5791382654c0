//! What the simulated machine has in /dev and /sys.

use nix::errno::Errno;
use rescl_sim_config::{GpuConfig, Linux};

use super::tree::{DRM_MAJOR, Node, PARTITIONS, PCI_DOMAIN, PCI_ROOT, Tree};

const AMD: u32 = 0x1002;
const FIRST_RENDER_MINOR: u32 = 128;
const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// CRAT_IOLINK_FLAGS_*.
const LINK_ENABLED: u64 = 1;
const LINK_NON_COHERENT: u64 = 1 << 1;
const LINK_NO_ATOMICS: u64 = 1 << 2 | 1 << 3;

/// A GPU, and where the machine has it.
struct Placed<'a> {
    gpu: &'a GpuConfig,
    /// Its number in `RESCL_SIM`.
    index: usize,
    /// The minor of its primary node. That of its render node is as far above the first.
    card: u32,
}

impl Placed<'_> {
    fn pci_bus(&self) -> u32 {
        self.index as u32 + 1
    }
}

pub fn build(gpus: &[GpuConfig]) -> Tree {
    let mut tree = Tree::default();
    let mut in_kfd = Vec::new();
    let (mut cards, mut partitions) = (0, 0);
    for (index, gpu) in gpus.iter().enumerate() {
        let placed = Placed {
            gpu,
            index,
            card: cards,
        };
        add_pci_device(&mut tree, &placed);
        cards += 1;
        for _ in (1..gpu.model.xccs).filter(|_| gpu.partitioned) {
            add_spare_partition(&mut tree, partitions, cards);
            (cards, partitions) = (cards + 1, partitions + 1);
        }
        in_kfd.extend(gpu.kfd.then_some(placed));
    }
    if !in_kfd.is_empty() {
        add_topology(&mut tree, &in_kfd);
    }
    tree
}

/// Adds a link within /sys. Like sysfs's own, it is relative.
fn link(tree: &mut Tree, path: String, target: &str) {
    let up = "../".repeat(path.matches('/').count() - 2);
    let target = up + target.trim_start_matches("/sys/");
    tree.add(path, Node::Link(target));
}

fn add_pci_device(tree: &mut Tree, placed: &Placed) {
    let gpu = placed.gpu;
    // A VGA controller, a display controller with no VGA, or a processing accelerator.
    let class = match (gpu.model.graphics && !gpu.model.apu, gpu.model.xccs) {
        (true, _) => 0x03_0000,
        (false, 1) => 0x03_8000,
        _ => 0x12_0000,
    };
    let slot = format!("{PCI_DOMAIN:04x}:{:02x}:00.0", placed.pci_bus());
    let device = format!("{PCI_ROOT}/{slot}");
    let (id, revision) = (gpu.model.pci_device, gpu.model.pci_revision);
    let uevent = format!(
        "DRIVER=amdgpu\nPCI_CLASS={class:X}\nPCI_ID={AMD:04X}:{id:04X}\n\
         PCI_SUBSYS_ID={AMD:04X}:{id:04X}\nPCI_SLOT_NAME={slot}"
    );
    for (name, text) in [
        ("vendor", format!("{AMD:#06x}")),
        ("device", format!("{id:#06x}")),
        ("subsystem_vendor", format!("{AMD:#06x}")),
        ("subsystem_device", format!("{id:#06x}")),
        ("revision", format!("{revision:#04x}")),
        ("class", format!("{class:#08x}")),
        ("uevent", uevent),
    ] {
        tree.add(format!("{device}/{name}"), Node::File(text + "\n"));
    }
    link(tree, format!("{device}/subsystem"), "/sys/bus/pci");
    link(
        tree,
        format!("{device}/driver"),
        "/sys/bus/pci/drivers/amdgpu",
    );

    let opens = gpu.accessible.then_some(placed.index).ok_or(Errno::EACCES);
    add_drm_nodes(tree, &device, placed.card, opens);
}

/// Every partition that a GPU could have has nodes, on a platform device with no PCI identity
/// (amdgpu_xcp_dev_alloc). Those not in use cannot be opened (amdgpu_xcp_open_device).
fn add_spare_partition(tree: &mut Tree, number: u32, card: u32) {
    let device = format!("{PARTITIONS}{number}");
    let uevent = format!("MODALIAS=platform:amdgpu_xcp_{number}\n");
    tree.add(format!("{device}/uevent"), Node::File(uevent));
    link(tree, format!("{device}/subsystem"), "/sys/bus/platform");
    add_drm_nodes(tree, &device, card, Err(Errno::ENOENT));
}

fn add_drm_nodes(tree: &mut Tree, device: &str, card: u32, opens: Result<usize, Errno>) {
    let slot = device.rsplit('/').next().unwrap_or_default();
    let render = FIRST_RENDER_MINOR + card;
    // libdrm tells GPUs apart by their primary nodes, so those exist, for some other user.
    for (name, minor, gpu) in [
        (format!("card{card}"), card, Err(Errno::EACCES)),
        (format!("renderD{render}"), render, opens),
    ] {
        let node = format!("{device}/drm/{name}");
        let number = format!("{DRM_MAJOR}:{minor}");
        let uevent =
            format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{name}\nDEVTYPE=drm_minor\n");
        tree.add(format!("{node}/uevent"), Node::File(uevent));
        tree.add(format!("{node}/dev"), Node::File(format!("{number}\n")));
        tree.add(
            format!("{node}/device"),
            Node::Link(format!("../../../{slot}")),
        );
        link(tree, format!("{node}/subsystem"), "/sys/class/drm");
        link(tree, format!("/sys/dev/char/{number}"), &node);
        link(tree, format!("/sys/class/drm/{name}"), &node);
        tree.add(format!("/dev/dri/{name}"), Node::Device { minor, gpu });
    }
}

/// One property a line; those that `values` does not give are 0.
fn properties(names: &str, values: &[(&str, u64)]) -> Node {
    let line = |name| {
        let value = values.iter().find(|(known, _)| *known == name);
        format!("{name} {}\n", value.map_or(0, |(_, value)| *value))
    };
    Node::File(names.split(' ').map(line).collect())
}

/// (kfd_topology.c: node_show)
const NODE: &str = "cpu_cores_count simd_count mem_banks_count caches_count io_links_count \
    p2p_links_count cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb \
    gds_size_in_kb num_gws wave_front_size array_count simd_arrays_per_engine cu_per_simd_array \
    simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id location_id domain \
    drm_render_minor hive_id num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine \
    num_cp_queues cwsr_size ctl_stack_size";
const GPU_NODE: &str = "max_engine_clk_fcompute local_mem_size fw_version capability debug_prop \
    sdma_fw_version unique_id num_xcc";

/// (kfd_topology.c: iolink_show)
const IO_LINK: &str = "type version_major version_minor node_from node_to weight min_latency \
    max_latency min_bandwidth max_bandwidth recommended_transfer_size \
    recommended_sdma_engine_id_mask flags";

/// Node 0 is the CPU.
fn add_topology(tree: &mut Tree, gpus: &[Placed]) {
    link(
        tree,
        "/sys/class/kfd/kfd".into(),
        "/sys/devices/virtual/kfd/kfd",
    );
    let generation = Node::File(format!("{}\n", gpus.len() + 1));
    tree.add(format!("{TOPOLOGY}/generation_id"), generation);
    let platform = properties("platform_oem platform_id platform_rev", &[]);
    tree.add(format!("{TOPOLOGY}/system_properties"), platform);

    let cpu = [
        ("cpu_cores_count", 1),
        ("io_links_count", gpus.len() as u64),
    ];
    let cpu = properties(&format!("{NODE} max_engine_clk_ccompute"), &cpu);
    add_node(tree, 0, 0, "", cpu);
    for (node, placed) in (1..).zip(gpus) {
        let gpu = placed.gpu;
        // The real id is a 16-bit hash of the GPU's place on the bus.
        let id = 0x5150 + placed.index as u64;
        add_node(tree, node, id, gpu.model.asic_name, gpu_properties(placed));
        // Only the GPU's own link says whether it has atomics; the CPU's tells of the GPU as a
        // completer (kfd_set_iolink_no_atomics).
        let atomics = if gpu.pcie_atomics { 0 } else { LINK_NO_ATOMICS };
        add_io_link(tree, 0, (node, 0), LINK_ENABLED | atomics);
        add_io_link(tree, node - 1, (0, node), LINK_ENABLED | LINK_NON_COHERENT);
    }
}

fn add_node(tree: &mut Tree, node: u64, id: u64, name: &str, properties: Node) {
    let node = format!("{TOPOLOGY}/nodes/{node}");
    tree.add(format!("{node}/gpu_id"), Node::File(format!("{id}\n")));
    tree.add(format!("{node}/name"), Node::File(format!("{name}\n")));
    tree.add(format!("{node}/properties"), properties);
}

fn add_io_link(tree: &mut Tree, number: u64, (from, to): (u64, u64), flags: u64) {
    // PCI Express 4.0 with 16 lanes, in MB/s.
    let values = [
        ("type", 2),
        ("node_from", from),
        ("node_to", to),
        ("weight", 20),
        ("min_bandwidth", 312),
        ("max_bandwidth", 32_000),
        ("flags", flags),
    ];
    let path = format!("{TOPOLOGY}/nodes/{from}/io_links/{number}/properties");
    tree.add(path, properties(IO_LINK, &values));
}

fn gpu_properties(placed: &Placed) -> Node {
    let model = placed.gpu.model;
    let values = [
        ("simd_count", model.compute_units() * model.simds_per_cu),
        ("io_links_count", 1),
        ("simd_id_base", 0x8000_1000),
        ("max_waves_per_simd", model.waves_per_simd),
        ("lds_size_in_kb", 64),
        ("wave_front_size", model.wave_size),
        (
            "array_count",
            model.xccs * model.shader_engines * model.arrays_per_engine,
        ),
        ("simd_arrays_per_engine", model.arrays_per_engine),
        ("cu_per_simd_array", model.cus_per_array),
        ("simd_per_cu", model.simds_per_cu),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", model.gfx_target_version),
        ("vendor_id", AMD),
        ("device_id", model.pci_device.into()),
        ("location_id", placed.pci_bus() << 8),
        ("domain", PCI_DOMAIN),
        ("drm_render_minor", FIRST_RENDER_MINOR + placed.card),
        ("num_sdma_engines", model.sdma_engines),
        ("max_engine_clk_fcompute", model.engine_mhz),
        ("fw_version", model.cp_firmware.0),
        ("num_xcc", model.xccs),
    ];
    let names = format!("{NODE} {GPU_NODE} max_engine_clk_ccompute");
    let too_new = ["cwsr_size", "ctl_stack_size", "debug_prop", "num_xcc"];
    let known = |name: &&str| placed.gpu.linux != Linux::V6_1 || !too_new.contains(name);
    properties(
        &names.split(' ').filter(known).collect::<Vec<_>>().join(" "),
        &values.map(|(name, value)| (name, value.into())),
    )
}
