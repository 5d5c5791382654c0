//! What `hazards strict` demands of a packet that wakes the host. ROCm also wakes it only to read a
//! packet's times, and the simulator cannot tell that from a promise of results.

use super::packet::{Body, Packet, Scope};

/// Follows the dispatches whose results the host may not see yet.
#[derive(Default)]
pub struct Unreleased {
    /// Since the last barrier bit.
    may_run: bool,
    /// Since the last release of system scope that came after them all.
    may_be_cached: bool,
}

impl Unreleased {
    /// Gives what the packet lacks, if its signal is to tell the host that all work is done
    /// (HSA's system architecture, "Memory fences"; CLR's releaseGpuMemoryFence).
    pub fn add(&mut self, packet: &Packet) -> Option<&'static str> {
        let overtakes = self.may_run && !packet.barrier;
        let is_dispatch = matches!(packet.body, Body::Dispatch(_));
        self.may_run = overtakes || is_dispatch;
        self.may_be_cached |= is_dispatch;
        self.may_be_cached &= overtakes || packet.release != Scope::System;
        match (overtakes, self.may_be_cached) {
            (true, _) => Some("an earlier dispatch may be running: the barrier bit is missing"),
            (_, true) => Some("results may be in L2: a release fence of system scope is missing"),
            _ => None,
        }
    }
}
