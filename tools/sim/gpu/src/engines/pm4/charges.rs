//! What PM4 packets mean to the [cost model](crate::cost). Dispatches and waits tell it themselves.

use super::Submission;
use super::fields::{CS_PARTIAL_FLUSH, WRITE_CONFIRM};
use super::packet::{Dma, Grid, Packet, Place, Source, Value};
use super::processor::Processor;
use crate::cost::Step;

impl<S: Submission> Processor<'_, S> {
    /// `words` begin with the packet, and `rest` is what follows it.
    #[cold]
    pub(super) fn charge_packet(&self, packet: &Packet<'_>, words: &[u32], rest: &[u32]) {
        let charge = |step| self.job.charge(step);
        let block_on = |place: Place| charge(Step::Blocking(place.span(4)));
        let write = |to: Place| {
            if WRITE_CONFIRM.is_set(words[1]) {
                block_on(to);
            }
        };
        let dwords = (words.len() - rest.len()) as u64;
        charge(Step::Packet(self.origin.packet, dwords));
        match packet {
            Packet::Event(event) if event.kind == CS_PARTIAL_FLUSH => charge(Step::Drain),
            Packet::Acquire { caches, .. } => charge(Step::Acquire(caches.actions(|_| true))),
            Packet::Release {
                caches,
                store,
                interrupt,
            } => {
                charge(Step::Release(caches.actions(|_| true)));
                let flag = (store.as_ref()).filter(|it| matches!(it.value, Value::Immediate(_)));
                match flag.map(|flag| flag.to) {
                    Some(to) if interrupt.is_none() && !self.is_for_others(to, rest) => {
                        charge(Step::OwnFlag(to.address.0));
                    }
                    None if interrupt.is_none() => {}
                    to => charge(Step::Signal {
                        at: to.map(|to| to.address.0),
                        released: true,
                    }),
                }
                if interrupt.is_some() {
                    charge(Step::Interrupt { polled: false });
                }
            }
            Packet::LoadRegisters { from, .. }
            | Packet::Skip { unless: from, .. }
            | Packet::Dispatch {
                grid: Grid::Indirect(from),
                ..
            } => block_on(*from),
            Packet::Write { to, .. } => write(*to),
            Packet::Copy(store) => {
                if let Value::Memory(from) = store.value {
                    block_on(from);
                }
                write(store.to);
            }
            Packet::Dma(Dma {
                from,
                to: Some(to),
                bytes: bytes @ 1..,
            }) => charge(Step::Copy {
                from: match from {
                    Source::Fill(_) => None,
                    Source::Memory(from) => Some(from.address.0),
                },
                to: to.address.0,
                bytes: (*bytes).into(),
            }),
            _ => {}
        }
    }
}
