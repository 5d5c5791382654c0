//! Facts about a render node that only sysfs has.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::hw::PciAddress;

const KFD_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The flags of a KFD link (kfd_crat.h).
const LINK_ENABLED: u64 = 1 << 0;
const LINK_NO_ATOMICS: u64 = 1 << 2 | 1 << 3;

pub struct SysfsDevice {
    minor: u32,
    directory: PathBuf,
}

impl SysfsDevice {
    pub fn of(node: &Path) -> Option<Self> {
        let number = fs::metadata(node).ok()?.rdev();
        let (major, minor) = (libc::major(number), libc::minor(number));
        let directory = format!("/sys/dev/char/{major}:{minor}/device").into();
        Some(Self { minor, directory })
    }

    pub fn vendor_id(&self) -> Option<u32> {
        let text = fs::read_to_string(self.directory.join("vendor")).ok()?;
        u32::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    }

    pub fn pci_address(&self) -> Option<PciAddress> {
        let uevent = fs::read_to_string(self.directory.join("uevent")).ok()?;
        let slot = uevent
            .lines()
            .find_map(|line| line.strip_prefix("PCI_SLOT_NAME="))?;
        let mut parts = slot.split([':', '.']);
        let mut next = || u32::from_str_radix(parts.next()?, 16).ok();
        Some(PciAddress {
            domain: next()?,
            bus: next()?,
            device: next()?,
            function: next()?,
        })
    }

    /// Whether KFD's topology says that the link from this GPU to a CPU carries atomics.
    /// No render-node query tells.
    pub fn link_carries_atomics(&self) -> bool {
        let nodes = Path::new(KFD_NODES);
        let is_this_gpu =
            |node: &PathBuf| property(node, "drm_render_minor") == Some(self.minor.into());
        let Some(gpu) = entries(nodes).find(is_this_gpu) else {
            return false;
        };
        let leads_to_cpu = |link: &PathBuf| {
            let peer = property(link, "node_to").map(|peer| nodes.join(peer.to_string()));
            peer.and_then(|peer| property(&peer, "cpu_cores_count")) > Some(0)
        };
        let link = entries(&gpu.join("io_links")).find(leads_to_cpu);
        link.and_then(|link| property(&link, "flags"))
            .is_some_and(|flags| flags & (LINK_ENABLED | LINK_NO_ATOMICS) == LINK_ENABLED)
    }
}

/// The paths in a directory; none if it cannot be read.
pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(directory).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}

fn property(directory: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(directory.join("properties")).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.find(|(key, _)| *key == name)?.1.parse().ok()
}
