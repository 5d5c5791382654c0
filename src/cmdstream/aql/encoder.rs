//! The packets of a submission. The fences are those of CLR's `VirtualGPU`.

use super::packets::{self, Packet, Scope};
use super::signal::Signal;
use crate::cmdstream::pm4::DispatchState;
use crate::hw::GpuAddress;

#[derive(Default)]
pub struct Encoder {
    packets: Vec<Packet>,
    has_dispatch: bool,
    /// The next dispatch must wait for all earlier packets.
    next_waits: bool,
}

impl Encoder {
    /// Starts a submission. Its dispatches follow the last one's, and see what the host has written.
    pub fn begin(&mut self) {
        self.packets.clear();
        (self.has_dispatch, self.next_waits) = (false, true);
    }

    /// Starts packets that many submissions are to have.
    pub fn begin_piece(&mut self) {
        self.packets.clear();
        (self.has_dispatch, self.next_waits) = (true, true);
    }

    pub fn end_piece(&mut self) -> Vec<Packet> {
        std::mem::take(&mut self.packets)
    }

    /// The piece starts with a dispatch, which waits for all earlier packets.
    pub fn append(&mut self, piece: &[Packet]) {
        let first = self.packets.len();
        self.packets.extend_from_slice(piece);
        if !std::mem::replace(&mut self.has_dispatch, true) {
            packets::set_acquire(&mut self.packets[first], Scope::System);
        }
        self.next_waits = false;
    }

    pub fn wait_for_dispatches(&mut self) {
        self.next_waits = true;
    }

    /// Each die has its own L2, so every dispatch must release what a later one may read.
    pub fn dispatch(&mut self, dispatch: &DispatchState) {
        let mut packet = packets::kernel_dispatch(dispatch);
        if std::mem::take(&mut self.next_waits) {
            packets::set_barrier(&mut packet);
        }
        let acquire = match std::mem::replace(&mut self.has_dispatch, true) {
            false => Scope::System,
            true => Scope::Agent,
        };
        packets::set_acquire(&mut packet, acquire);
        packets::set_release(&mut packet, Scope::Agent);
        self.packets.push(packet);
    }

    /// Stores a time in the signal that `target` is in, after earlier work and before later work.
    pub fn timestamp_now(&mut self, target: GpuAddress) {
        self.packets.push(packets::barrier());
        self.time_last_packet(target);
        self.next_waits = true;
    }

    /// Has the last packet store both of its times in the signal that `target` is in.
    pub fn time_last_packet(&mut self, target: GpuAddress) {
        let signal = GpuAddress(target.0 & !(align_of::<Signal>() as u64 - 1));
        packets::set_signal(self.packets.last_mut().expect("it has a packet"), signal);
    }

    /// Ends with a packet after which the host sees all results. The queue gives that its signal.
    pub fn finish(&mut self) {
        if !self.packets.last().is_some_and(packets::can_signal_for_all) {
            self.packets.push(packets::barrier());
        }
        let last = self.packets.last_mut().expect("it has a packet");
        packets::set_release(last, Scope::System);
    }

    pub fn dwords(&self) -> &[u32] {
        self.packets.as_flattened()
    }
}
