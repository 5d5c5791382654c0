//! The residency list: the blocks that a submission may touch.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::{Block, DeviceIndex, Heap, SetSnapshot, UsmHold, UsmScope};
use crate::hw::{BoHandle, GpuAddress};

/// Why memory is resident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Argument(usize),
    ExecInfo,
    Indirect,
    Everything,
    Code,
    Scratch,
    Printf,
    Commands,
    Checks,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(index) => write!(f, "argument {index}"),
            Self::ExecInfo => f.write_str("exec-info set"),
            Self::Indirect => f.write_str("indirect access"),
            Self::Everything => f.write_str("RESCL_RESIDENCY=all"),
            Self::Checks => f.write_str("the check's tables"),
            Self::Code => f.write_str("code"),
            Self::Scratch => f.write_str("scratch"),
            Self::Printf => f.write_str("printf buffer"),
            Self::Commands => f.write_str("IB and kernel arguments"),
        }
    }
}

/// Distinct blocks on one device, each with the first reason given for it. The list does not keep
/// them alive: the launches do.
pub struct ResidencyList {
    device: DeviceIndex,
    entries: Vec<Entry>,
    /// The identity of each.
    listed: HashSet<usize>,
    /// The identity and version of the sets that were listed last.
    sets: Vec<(usize, u64)>,
    /// The same for USM.
    usm: Vec<(UsmScope, u64)>,
    handles: Vec<BoHandle>,
    system_bytes: u64,
}

struct Entry {
    identity: usize,
    address: GpuAddress,
    size: usize,
    heap: Heap,
    reason: Reason,
}

/// Most launches need what the ones before did, and a short scan beats hashing.
const SCANNED: usize = 8;

impl ResidencyList {
    pub fn new(device: DeviceIndex) -> Self {
        Self {
            device,
            entries: Vec::new(),
            listed: HashSet::new(),
            sets: Vec::new(),
            usm: Vec::new(),
            handles: Vec::new(),
            system_bytes: 0,
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.listed.clear();
        self.sets.clear();
        self.usm.clear();
        self.handles.clear();
        self.system_bytes = 0;
    }

    pub fn add(&mut self, block: &Arc<Block>, reason: Reason) {
        let identity = Arc::as_ptr(block).addr();
        let mut first = self.entries.iter().take(SCANNED);
        if !first.any(|entry| entry.identity == identity) && self.listed.insert(identity) {
            block.list_in(self.device, &mut self.handles);
            self.system_bytes += block.system_bytes();
            self.entries.push(Entry {
                identity,
                address: block.address,
                size: block.size,
                heap: block.heap,
                reason,
            });
        }
    }

    /// Whether adding the set would change nothing, as far as can be told at no cost.
    pub fn covers(&self, snapshot: &SetSnapshot) -> bool {
        let identity = Arc::as_ptr(&snapshot.set).addr();
        let mut last = self.sets.iter().rev().take(SCANNED);
        last.any(|&(set, version)| set == identity && version <= snapshot.version())
    }

    pub fn add_set(&mut self, snapshot: &SetSnapshot, reason: Reason) {
        if !self.covers(snapshot) {
            (self.sets).push((Arc::as_ptr(&snapshot.set).addr(), snapshot.version()));
            snapshot.for_each_block(|block| self.add(block, reason));
        }
    }

    /// A batch's commands have all been enqueued before it is begun, so what has been listed for one
    /// of them includes all that was live for a later one.
    #[inline]
    pub fn covers_usm(&self, hold: &UsmHold) -> bool {
        (self.usm.iter()).any(|&(scope, version)| scope == hold.scope && version <= hold.version())
    }

    #[inline]
    pub fn add_usm(&mut self, hold: &UsmHold) {
        if !self.covers_usm(hold) {
            self.usm.retain(|it| it.0 != hold.scope);
            self.usm.push((hold.scope, hold.version()));
            hold.for_each_listed(|block| self.add(block, Reason::Indirect));
        }
    }

    pub fn block_count(&self) -> usize {
        self.entries.len()
    }

    pub fn system_bytes(&self) -> u64 {
        self.system_bytes
    }

    /// What the kernel is given. Blocks can have buffer objects in common.
    pub fn handles(&mut self) -> &[BoHandle] {
        self.handles.sort_unstable();
        self.handles.dedup();
        &self.handles
    }
}

impl fmt::Display for ResidencyList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for entry in &self.entries {
            let heap = match entry.heap {
                Heap::Vram => "VRAM",
                Heap::Gtt => "GTT",
                Heap::Userptr => "userptr",
                Heap::SystemSvm => "system",
                Heap::Movable => "movable",
            };
            let (address, size, reason) = (entry.address, entry.size, entry.reason);
            writeln!(f, "  {address:#18} {size:>11} bytes  {heap:<7}  {reason}")?;
        }
        Ok(())
    }
}
