//! One interface to the encoders of both packet formats.

use super::pm4::DispatchState;
use super::{Slice, aql, pm4};
use crate::hw::{Call, Family, GpuAddress, PacketFormat, QueueCaps, Topology};

/// Builds the submissions of one hardware queue. See [`pm4::Encoder`] for what each method does.
pub enum Encoder {
    Pm4(pm4::Encoder),
    Aql(aql::Encoder),
}

/// Packets that an encoder has made for many submissions of its queue.
pub enum Piece {
    Pm4(pm4::Piece),
    Aql(Vec<aql::packets::Packet>),
}

impl Piece {
    /// An AQL queue runs only what is on its ring.
    pub fn as_pm4(&self) -> Option<&pm4::Piece> {
        match self {
            Self::Pm4(piece) => Some(piece),
            Self::Aql(_) => None,
        }
    }

    /// What it adds to a submission's own packets, unless it is called.
    pub fn copied_bytes(&self) -> usize {
        match self {
            Self::Pm4(piece) => size_of_val(piece.body()),
            Self::Aql(packets) => size_of_val(&packets[..]),
        }
    }
}

impl Encoder {
    pub fn new(family: &'static Family, topology: Topology, queue: QueueCaps) -> Self {
        match queue.format {
            PacketFormat::Pm4 => Self::Pm4(pm4::Encoder::new(family, topology, queue)),
            PacketFormat::Aql => Self::Aql(aql::Encoder::default()),
        }
    }

    /// For what only PM4 can do. Every queue with a job time-out takes PM4.
    pub fn pm4(&self) -> Option<&pm4::Encoder> {
        match self {
            Self::Pm4(pm4) => Some(pm4),
            Self::Aql(_) => None,
        }
    }

    pub fn pm4_mut(&mut self) -> Option<&mut pm4::Encoder> {
        match self {
            Self::Pm4(pm4) => Some(pm4),
            Self::Aql(_) => None,
        }
    }

    pub fn begin(&mut self) {
        match self {
            Self::Pm4(pm4) => pm4.begin(),
            Self::Aql(aql) => aql.begin(),
        }
    }

    pub fn begin_piece(&mut self) {
        match self {
            Self::Pm4(pm4) => pm4.begin_piece(),
            Self::Aql(aql) => aql.begin_piece(),
        }
    }

    pub fn end_piece(&mut self) -> Piece {
        match self {
            Self::Pm4(pm4) => Piece::Pm4(pm4.end_piece()),
            Self::Aql(aql) => Piece::Aql(aql.end_piece()),
        }
    }

    /// Has the piece run at `address` if there is one, and otherwise copies it. Gives the dword at
    /// which a copy of PM4 starts.
    pub fn include(&mut self, piece: &Piece, address: Option<GpuAddress>) -> Option<usize> {
        match (self, piece, address) {
            (Self::Pm4(pm4), Piece::Pm4(piece), None) => return Some(pm4.append(piece)),
            (Self::Pm4(pm4), Piece::Pm4(piece), Some(address)) => pm4.call(piece, address),
            (Self::Aql(aql), Piece::Aql(piece), None) => aql.append(piece),
            _ => unreachable!("the piece is another queue's"),
        }
        None
    }

    pub fn calls(&self) -> &[Call] {
        self.pm4().map_or(&[], pm4::Encoder::calls)
    }

    pub fn wait_for_dispatches(&mut self) {
        match self {
            Self::Pm4(pm4) => pm4.wait_for_dispatches(),
            Self::Aql(aql) => aql.wait_for_dispatches(),
        }
    }

    /// An AQL dispatch has a fence of its own for this.
    pub fn acquire_dispatch_writes(&mut self) {
        self.pm4_mut().map(pm4::Encoder::acquire_dispatch_writes);
    }

    /// An AQL dispatch carries all its state.
    pub fn bind(&mut self, dispatch: &DispatchState) {
        if let Self::Pm4(pm4) = self {
            pm4.bind(dispatch);
        }
    }

    /// AQL runs only whole grids.
    pub fn dispatch(&mut self, dispatch: &DispatchState, groups: &Slice) {
        match self {
            Self::Pm4(pm4) => pm4.dispatch(dispatch, groups),
            Self::Aql(aql) => {
                assert_eq!(groups.size, dispatch.grid.groups().map(u64::from));
                aql.dispatch(dispatch);
            }
        }
    }

    /// `target` is the start time of a pending [`aql::signal::Signal`].
    pub fn timestamp_now(&mut self, target: GpuAddress) {
        match self {
            Self::Pm4(pm4) => pm4.timestamp_now(target),
            Self::Aql(aql) => aql.timestamp_now(target),
        }
    }

    /// It follows a dispatch, and `target` is the end time of a pending signal. AQL stores the
    /// dispatch's start time there too.
    pub fn timestamp_after_work(&mut self, target: GpuAddress) {
        match self {
            Self::Pm4(pm4) => pm4.timestamp_after_work(target),
            Self::Aql(aql) => aql.time_last_packet(target),
        }
    }

    /// The same after dispatches that may overlap.
    pub fn timestamp_after_all_work(&mut self, target: GpuAddress) {
        match self {
            Self::Pm4(pm4) => pm4.timestamp_after_work(target),
            Self::Aql(aql) => aql.timestamp_now(target),
        }
    }

    pub fn finish(&mut self) {
        match self {
            Self::Pm4(pm4) => pm4.finish(),
            Self::Aql(aql) => aql.finish(),
        }
    }

    /// Ends a submission that has no dispatch, and so need not have begun.
    pub fn pad(&mut self) {
        match self {
            Self::Pm4(pm4) => pm4.pad(),
            Self::Aql(aql) => aql.finish(),
        }
    }

    pub fn dwords(&self) -> &[u32] {
        match self {
            Self::Pm4(pm4) => pm4.dwords(),
            Self::Aql(aql) => aql.dwords(),
        }
    }
}
