//! Packets that are encoded once, and run in many submissions of one queue.

use std::ops::Range;

use super::encoder::{Encoder, ProgramState};
use super::packets::Packets;
use crate::hw::{Call, GpuAddress};

/// The value of the barrier that a piece starts with. Those of its body count on from there.
const FIRST_BARRIER: u32 = 1;

/// It assumes nothing of the registers.
pub struct Piece {
    /// An indirect buffer: a barrier, the body, and padding.
    packets: Packets,
    body: Range<usize>,
    /// What it leaves behind.
    last_barrier: u32,
    bound: Option<ProgramState>,
    threads: [u32; 3],
    has_waves: bool,
    owes_acquire: bool,
}

impl Piece {
    pub fn buffer(&self) -> &[u32] {
        self.packets.dwords()
    }

    /// The buffer with other addresses, each of which starts at a dword of the body.
    pub fn buffer_with(&self, addresses: impl Iterator<Item = (usize, GpuAddress)>) -> Vec<u32> {
        let mut copy = Packets::default();
        copy.append(self.buffer());
        addresses.for_each(|(dword, address)| copy.place_address(self.body.start + dword, address));
        copy.dwords().to_vec()
    }

    pub fn body(&self) -> &[u32] {
        &self.buffer()[self.body.clone()]
    }
}

impl Encoder {
    /// Starts the body of a piece, before which all work has ended and can be seen.
    pub fn begin_piece(&mut self) {
        self.clear();
        self.barrier = FIRST_BARRIER;
    }

    pub fn end_piece(&mut self) -> Piece {
        let body = std::mem::take(&mut self.packets);
        let (last_barrier, owes_acquire) = (self.barrier, self.owes_acquire);
        self.barrier = FIRST_BARRIER - 1;
        self.barrier();
        self.acquire_dispatch_writes();
        let start = self.dwords().len();
        self.packets.append(body.dwords());
        self.pad();
        Piece {
            packets: std::mem::take(&mut self.packets),
            body: start..start + body.dwords().len(),
            last_barrier,
            bound: self.bound,
            threads: self.threads,
            has_waves: self.has_waves,
            owes_acquire,
        }
    }

    /// Copies the body, and gives the dword at which it starts. Earlier dispatches must have been
    /// waited for, and their writes acquired.
    pub fn append(&mut self, piece: &Piece) -> usize {
        self.enter(piece, FIRST_BARRIER + 1);
        let start = self.dwords().len();
        self.packets.append(piece.body());
        start
    }

    /// Has the piece run at `address`, where its buffer is. No condition may be open.
    pub fn call(&mut self, piece: &Piece, address: GpuAddress) {
        self.enter(piece, FIRST_BARRIER);
        if !self.queue.is_user_queue {
            self.pad();
        }
        let (after, dwords) = (self.dwords().len(), piece.buffer().len());
        match self.calls.last_mut() {
            // Buffers that follow each other in memory are one.
            Some(last)
                if last.after == after && last.address + 4 * last.dwords as u64 == address =>
            {
                last.dwords += dwords
            }
            _ => self.calls.push(Call {
                after,
                address,
                dwords,
            }),
        }
    }

    /// Takes on the state that the piece leaves, if it runs from the barrier of this value on.
    fn enter(&mut self, piece: &Piece, first_barrier: u32) {
        if self.queue.barrier_word.is_some() && first_barrier <= piece.last_barrier {
            // A barrier would not wait for a value that the word has already.
            if self.barrier == first_barrier {
                self.barrier();
            }
            self.barrier = piece.last_barrier;
        }
        (self.bound, self.threads) = (piece.bound, piece.threads);
        (self.has_waves, self.owes_acquire) = (piece.has_waves, piece.owes_acquire);
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The dword at which the address of the last `timestamp_now` starts.
    pub fn last_timestamp_address(&self) -> usize {
        self.dwords().len() - 2
    }

    /// Gives another address to a timestamp that has been copied.
    pub fn place_address(&mut self, dword: usize, address: GpuAddress) {
        self.packets.place_address(dword, address);
    }
}
