//! The blocks that a submission may touch.

use std::collections::HashSet;
use std::fmt;

use super::{Backing, Block};
use crate::hw::{BoHandle, GpuAddress};

/// Why memory is resident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Argument(usize),
    ExecInfo,
    Everything,
    Code,
    Scratch,
    Printf,
    Commands,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(index) => write!(f, "argument {index}"),
            Self::ExecInfo => f.write_str("exec-info set"),
            Self::Everything => f.write_str("RESCL_RESIDENCY=all"),
            Self::Code => f.write_str("code"),
            Self::Scratch => f.write_str("scratch"),
            Self::Printf => f.write_str("printf buffer"),
            Self::Commands => f.write_str("IB and kernel arguments"),
        }
    }
}

/// Distinct blocks on one device, each with the first reason given for it. The launches hold them.
#[derive(Default)]
pub struct ResidencyList {
    handles: Vec<BoHandle>,
    entries: Vec<(GpuAddress, usize, Backing, Reason)>,
    listed: HashSet<BoHandle>,
    system_bytes: u64,
}

impl ResidencyList {
    pub fn clear(&mut self) {
        self.handles.clear();
        self.entries.clear();
        self.listed.clear();
        self.system_bytes = 0;
    }

    pub fn add(&mut self, block: &Block, device: usize, reason: Reason) {
        // Most launches need what the ones before did, and a short scan beats hashing.
        const SCANNED: usize = 8;
        if let Some(handle) = block.handle(device)
            && !self
                .handles
                .iter()
                .take(SCANNED)
                .any(|&seen| seen == handle)
            && self.listed.insert(handle)
        {
            self.handles.push(handle);
            (self.entries).push((block.address, block.size, block.backing, reason));
            self.system_bytes += block.system_bytes();
        }
    }

    pub fn handles(&self) -> &[BoHandle] {
        &self.handles
    }

    pub fn system_bytes(&self) -> u64 {
        self.system_bytes
    }
}

impl fmt::Display for ResidencyList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (address, size, backing, reason) in &self.entries {
            let place = match backing {
                Backing::Video => "VRAM",
                Backing::Gtt => "GTT",
                Backing::Userptr | Backing::Faulted => "userptr",
            };
            writeln!(f, "  {address:#18} {size:>11} bytes  {place:<7}  {reason}")?;
        }
        Ok(())
    }
}
