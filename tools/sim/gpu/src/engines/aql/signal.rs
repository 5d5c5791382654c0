//! Signals, which packets wait for and complete (amd_signal_t in amd_hsa_signal.h). A signal is a
//! 64-bit value in memory, and may name an event of KFD's that wakes the host when it changes.

use rescl_sim_shader::GpuAddress;

use crate::cost::Step;
use crate::engines::pm4::{Memory, Submission, address};

/// Offsets of the fields.
const KIND: u64 = 0;
const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const START_TIME: u64 = 32;
const END_TIME: u64 = 40;

/// AMD_SIGNAL_KIND_USER. The other kinds stand for doorbells.
const USER: u64 = 1;

#[derive(Clone, Copy)]
pub struct Signal(GpuAddress);

/// What the packet processor does to a signal's value.
#[derive(Clone, Copy)]
pub enum Change {
    Decrement,
    Store(u64),
}

/// A function that gives `None` has faulted.
impl Signal {
    /// `None` for the null handle.
    pub fn at(handle: u64) -> Result<Option<Self>, String> {
        let place = address(handle, 64).map_err(|text| format!("a signal: {text}"))?;
        Ok((handle != 0).then_some(Self(place)))
    }

    fn field(self, offset: u64) -> GpuAddress {
        GpuAddress(self.0.0 + offset)
    }

    pub fn value_address(self) -> GpuAddress {
        self.field(VALUE)
    }

    /// What is wrong with it, if anything is.
    pub fn flaw(self, memory: &Memory<'_, impl Submission>) -> Option<String> {
        let (kind, mailbox) = (
            memory.load(self.field(KIND), true)?,
            memory.load(self.field(MAILBOX), true)?,
        );
        let problem = match address(mailbox, 8) {
            _ if kind != USER => format!("has kind {}, not USER", kind.cast_signed()),
            Err(text) => format!("has a bad mailbox: {text}"),
            Ok(_) => return None,
        };
        Some(format!("the signal at {} {problem}", self.0))
    }

    pub fn has_mailbox(self, memory: &Memory<'_, impl Submission>) -> bool {
        memory.load(self.field(MAILBOX), true) > Some(0)
    }

    pub fn value(self, memory: &Memory<'_, impl Submission>) -> Option<i64> {
        memory.load(self.field(VALUE), true).map(u64::cast_signed)
    }

    pub fn stamp(self, memory: &Memory<'_, impl Submission>, [start, end]: [u64; 2]) -> Option<()> {
        memory.store(self.field(START_TIME), start, true)?;
        memory.store(self.field(END_TIME), end, true)
    }

    /// Changes the value, and then sets the event, as ROCr's trap handler does too.
    pub fn send(self, queue: &impl Submission, change: Change) -> Option<()> {
        let memory = Memory::new(queue, "a signal");
        // Whoever sees the new value may destroy the signal.
        let mailbox = memory.load(self.field(MAILBOX), true)?;
        let event = memory.load(self.field(EVENT_ID), false)?;
        queue.charge(Step::Signal {
            at: Some(self.value_address().0),
            released: matches!(change, Change::Decrement),
        });
        match change {
            Change::Decrement => memory.add(self.field(VALUE), u64::MAX)?,
            Change::Store(value) => memory.store(self.field(VALUE), value, true)?,
        }
        if mailbox != 0 {
            memory.store(address(mailbox, 8).ok()?, event, false)?;
            queue.charge(Step::Interrupt { polled: true });
            queue.interrupt(event as u32);
        }
        Some(())
    }
}
