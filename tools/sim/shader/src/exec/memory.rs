//! Moves one row's data between registers and memory, once the addresses are known.

use super::atomics::why_lost;
use super::host_memory::{load, load_row, store, store_row, update};
use super::{Context, Trap};
use crate::host::multiversion;
use crate::inst::{MemoryInst, Vgpr};
use crate::ops::lanes::{LANES, Row, lane_bits, lanes_of};
use crate::ops::memory::{Action, MemoryOp, Number, Part};
use crate::tlb::Span;
use crate::wave::Wave;
use crate::{Access, AccessKind};

/// One access of one half of a wave.
pub struct Transfer {
    pub addresses: [u64; LANES],
    /// What is stored or was loaded. An atomic has its operands at 0 and 2, and its result at 0.
    pub data: [Row; 4],
    hosts: [*mut u8; LANES],
}

/// The memory that addresses refer to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Lds,
    Global,
    /// Global memory that is private to a wave.
    Scratch,
}

/// Some of the bytes of each lane's value.
#[derive(Clone, Copy)]
pub struct Piece {
    pub at: usize,
    pub bytes: usize,
}

impl Transfer {
    pub fn new() -> Self {
        Self {
            addresses: [0; LANES],
            data: [Row::ZERO; 4],
            hosts: [std::ptr::null_mut(); LANES],
        }
    }

    #[inline(always)]
    fn get<const BYTES: usize>(&self, lane: usize, at: usize) -> u64 {
        let low = u64::from(self.data[at / 4 % 4].0[lane] >> (8 * (at % 4)));
        if BYTES == 8 {
            low | u64::from(self.data[(at / 4 + 1) % 4].0[lane]) << 32
        } else {
            low
        }
    }

    /// A part of a dword is added to what is there, which starts as zero.
    #[inline(always)]
    fn put<const BYTES: usize>(&mut self, lane: usize, at: usize, value: u64) {
        let word = &mut self.data[at / 4 % 4].0[lane];
        *word = if BYTES < 4 {
            *word | (value as u32) << (8 * (at % 4))
        } else {
            value as u32
        };
        if BYTES == 8 {
            self.data[(at / 4 + 1) % 4].0[lane] = (value >> 32) as u32;
        }
    }

    /// Moves bytes `at..at + BYTES` of each lane's value from or to `host(lane)`.
    ///
    /// # Safety
    /// For each lane in `mask`, `BYTES` bytes there allow the access.
    #[inline(always)]
    unsafe fn copy<const BYTES: usize>(
        &mut self,
        stores: bool,
        mask: u32,
        at: usize,
        host: impl Fn(&Self, usize) -> *mut u8,
    ) {
        // SAFETY: passed on from the caller.
        unsafe {
            if stores {
                for lane in lanes_of(mask) {
                    store::<BYTES>(host(self, lane), self.get::<BYTES>(lane, at));
                }
            } else {
                for lane in lanes_of(mask) {
                    self.put::<BYTES>(lane, at, load::<BYTES>(host(self, lane)));
                }
            }
        }
    }

    /// # Safety
    /// For each lane in `mask`, `piece.bytes` bytes at its host pointer allow the access.
    #[inline(never)]
    unsafe fn copy_piece(&mut self, stores: bool, mask: u32, piece: Piece) {
        let mut done = 0;
        while done < piece.bytes {
            let (at, host) = (piece.at + done, |this: &Self, lane: usize| {
                this.hosts[lane].wrapping_add(done)
            });
            let bytes = 1 << (piece.bytes - done).ilog2().min(3);
            // SAFETY: these bytes are within the piece.
            unsafe {
                match bytes {
                    1 => self.copy::<1>(stores, mask, at, host),
                    2 => self.copy::<2>(stores, mask, at, host),
                    4 => self.copy::<4>(stores, mask, at, host),
                    _ => self.copy::<8>(stores, mask, at, host),
                }
            }
            done += bytes;
        }
    }

    /// Whether the address of each lane in `mask` passes a test. It compiles to vector code.
    #[inline(always)]
    fn all(&self, mask: u32, test: impl Fn(usize, u64) -> bool) -> bool {
        let (lane_bits, mut all) = (lane_bits(), true);
        for lane in 0..LANES {
            all &= test(lane, self.addresses[lane]) | (mask & lane_bits.0[lane] == 0);
        }
        all
    }

    /// # Safety
    /// For each lane in `mask`, `BYTES` bytes at `skip` from its host pointer allow the access, and
    /// are aligned to their size.
    #[inline(always)]
    unsafe fn copy_aligned<const BYTES: usize>(
        &mut self,
        stores: bool,
        mask: u32,
        at: usize,
        skip: usize,
    ) {
        let host = |this: &Self, lane: usize| {
            let host = this.hosts[lane].wrapping_add(skip);
            // SAFETY: passed on from the caller.
            unsafe { std::hint::assert_unchecked(host.addr().is_multiple_of(BYTES)) };
            host
        };
        // SAFETY: passed on from the caller.
        unsafe {
            if mask != u32::MAX {
                self.copy::<BYTES>(stores, mask, at, host);
            } else if stores {
                for lane in 0..LANES {
                    store::<BYTES>(host(self, lane), self.get::<BYTES>(lane, at));
                }
            } else {
                for lane in 0..LANES {
                    self.put::<BYTES>(lane, at, load::<BYTES>(host(self, lane)));
                }
            }
        }
    }

    /// Moves the piece if every lane in `mask` has it inside `span`, and says whether it did.
    ///
    /// # Safety
    /// The span allows the access.
    #[inline(always)]
    unsafe fn copy_within(&mut self, span: Span, stores: bool, mask: u32, piece: Piece) -> bool {
        let (start, bytes) = (self.addresses[0], piece.bytes as u64);
        if mask == u32::MAX
            && bytes == 4
            && start.is_multiple_of(4)
            && self.all(mask, |lane, at| at == start.wrapping_add(4 * lane as u64))
            && let Some(host) = span.locate(start, 4 * LANES as u64)
        {
            let row = &mut self.data[piece.at / 4 % 4];
            // SAFETY: the span holds all 32 dwords, and keeps their alignment.
            unsafe {
                match stores {
                    true => store_row(host, row),
                    false => *row = load_row(host),
                }
            }
            return true;
        }
        if !self.all(mask, |_, address| span.holds(address, bytes)) {
            return false;
        }
        for lane in 0..LANES {
            self.hosts[lane] = span.host_of(self.addresses[lane]);
        }
        let aligned = self.all(mask, |_, address| address & (bytes.min(8) - 1) == 0);
        // SAFETY: the span holds each lane's piece, and keeps the alignment that was just tested.
        unsafe {
            match bytes {
                4 if aligned => self.copy_aligned::<4>(stores, mask, piece.at, 0),
                8 | 16 if aligned => {
                    for skip in (0..piece.bytes).step_by(8) {
                        self.copy_aligned::<8>(stores, mask, piece.at + skip, skip);
                    }
                }
                _ => self.copy_piece(stores, mask, piece),
            }
        }
        true
    }
}

multiversion! {
    pub fn run(simd, context: &mut Context, wave: &mut Wave, inst: &MemoryInst) -> Result<(), Box<Trap>> {
        context.memory(wave, inst)
    }
}

impl Context<'_> {
    #[inline(always)]
    fn memory(&mut self, wave: &mut Wave, inst: &MemoryInst) -> Result<(), Box<Trap>> {
        let op = &inst.op;
        let registers = op.registers() as usize;
        self.watch.scope = inst.scope;
        for half in 0..wave.halves() {
            let exec = wave.exec(half);
            if exec == 0 {
                continue;
            }
            // The first result of two is held back: it may overwrite the second one's address.
            let mut first_result = None;
            let last = usize::from(op.pair_unit.is_some());
            for access in 0..=last {
                if access == 1 && inst.dst.is_some() {
                    first_result = Some([self.transfer.data[0], self.transfer.data[1]]);
                }
                self.stage(wave, half, op, &inst.data[access..]);
                self.address_and_transfer(wave, half, inst, inst.offsets[access])?;
            }
            if let Some(dst) = inst.dst.map(usize::from) {
                if let Some(rows) = &first_result {
                    deliver(wave, half, op, dst, rows);
                }
                deliver(wave, half, op, dst + last * registers, &self.transfer.data);
            }
        }
        self.watch.instruction_ended();
        Ok(())
    }

    /// Copies an access's operands from registers.
    #[inline(always)]
    fn stage(&mut self, wave: &Wave, half: usize, op: &MemoryOp, operands: &[Vgpr]) {
        let data = &mut self.transfer.data;
        for index in 0..op.registers() as usize {
            if op.action == Action::Load {
                data[index] = Row::ZERO;
            }
            for (operand, &register) in operands.iter().enumerate().take(op.operands() as usize) {
                data[2 * operand + index] = *wave.vgpr(half, usize::from(register) + index);
            }
        }
        if op.part == Part::High {
            data[0] = Row::from_fn(|lane| data[0].0[lane] >> 16);
        }
    }

    /// Lanes whose access is out of a buffer's range read zero.
    pub(super) fn read_zero(&mut self, op: &MemoryOp, mask: u32) {
        if matches!(op.action, Action::Atomic(_)) {
            self.transfer.data[..2]
                .iter_mut()
                .for_each(|row| row.merge(&Row::ZERO, mask, !0));
        }
    }

    /// Moves one piece for the lanes in `mask`, at `self.transfer.addresses`.
    #[inline(always)]
    pub(super) fn transfer(
        &mut self,
        space: Space,
        op: &MemoryOp,
        half: usize,
        mask: u32,
        piece: Piece,
    ) -> Result<(), Box<Trap>> {
        if self.watch.on && space != Space::Lds {
            let kind = match op.action {
                Action::Load => AccessKind::Read,
                Action::Store => AccessKind::Write,
                Action::Atomic(_) => AccessKind::Atomic,
            };
            let (bytes, scratch) = (piece.bytes as u64, space == Space::Scratch);
            self.watch
                .lanes(&self.transfer.addresses, mask, bytes, kind, scratch);
        }
        let first = self.transfer.addresses[mask.trailing_zeros() as usize % LANES];
        if mask != 0
            && !matches!(op.action, Action::Atomic(_))
            && let Ok(span) = self.span(space, op, first, 0)
            // SAFETY: the span was looked up for this access.
            && unsafe { self.transfer.copy_within(span, op.action == Action::Store, mask, piece) }
        {
            self.watch.accessed();
            return Ok(());
        }
        let result = self.transfer_scattered(space, op, half * LANES, mask, piece);
        self.watch.accessed();
        result
    }

    /// For LDS, the span need not hold the address.
    #[inline(always)]
    fn span(
        &mut self,
        space: Space,
        op: &MemoryOp,
        address: u64,
        lane: usize,
    ) -> Result<Span, Box<Trap>> {
        match (space, op.action) {
            (Space::Lds, _) => Ok(self.lds),
            (_, Action::Load) => self.tlb.span(address, Access::Read, lane),
            _ => self.tlb.span(address, Access::Write, lane),
        }
    }

    #[inline(never)]
    fn transfer_scattered(
        &mut self,
        space: Space,
        op: &MemoryOp,
        first_lane: usize,
        mask: u32,
        piece: Piece,
    ) -> Result<(), Box<Trap>> {
        if let Action::Atomic(_) = op.action {
            return lanes_of(mask).try_for_each(|lane| self.atomic(space, op, first_lane, lane));
        }
        // A retry fault in one lane may withdraw the windows of those before it.
        let split = loop {
            let (epoch, mut span, mut split) = (self.tlb.epoch(), Span::EMPTY, 0);
            for lane in lanes_of(mask) {
                let address = self.transfer.addresses[lane];
                if span.locate(address, piece.bytes as u64).is_none() {
                    span = self.span(space, op, address, first_lane + lane)?;
                }
                match span.locate(address, piece.bytes as u64) {
                    Some(host) => self.transfer.hosts[lane] = host,
                    None => split |= 1 << lane,
                }
            }
            if epoch == self.tlb.epoch() {
                break split;
            }
        };
        let stores = op.action == Action::Store;
        // SAFETY: each of these lanes has just been located in a span that allows the access.
        unsafe { self.transfer.copy_piece(stores, mask & !split, piece) };

        // These cross the end of a window, or of LDS.
        for lane in lanes_of(split) {
            for byte in 0..piece.bytes {
                let address = self.transfer.addresses[lane].wrapping_add(byte as u64);
                match self
                    .span(space, op, address, first_lane + lane)?
                    .locate(address, 1)
                {
                    // SAFETY: the byte is in a span that allows the access.
                    Some(host) => unsafe {
                        self.transfer
                            .copy::<1>(stores, 1 << lane, piece.at + byte, |_, _| host)
                    },
                    None if stores => return Err(self.beyond_lds(first_lane + lane, address)),
                    // ISA, "Out-of-Range Behavior": LDS reads as zero there.
                    None => {}
                }
            }
        }
        Ok(())
    }

    /// Hardware drops the write, and the kernel computes nonsense.
    fn beyond_lds(&self, lane: usize, address: u64) -> Box<Trap> {
        let size = self.launch.lds_bytes;
        Trap::violation(
            lane,
            format!(
                "a write to LDS address {address:#x}, beyond the {size} bytes of COMPUTE_PGM_RSRC2"
            ),
        )
    }

    fn atomic(
        &mut self,
        space: Space,
        op: &MemoryOp,
        first_lane: usize,
        lane: usize,
    ) -> Result<(), Box<Trap>> {
        let Action::Atomic(atomic) = op.action else {
            return Ok(());
        };
        let address = self.transfer.addresses[lane];
        let refuse = |reason: &str| {
            Err(Trap::violation(
                first_lane + lane,
                format!("the atomic at {address:#x} {reason}"),
            ))
        };
        if !address.is_multiple_of(op.bytes.into()) {
            return refuse("is not aligned to its size");
        }
        let span = self.span(space, op, address, first_lane + lane)?;
        let host = match span.locate(address, op.bytes.into()) {
            Some(host) => host,
            None if space == Space::Lds => return Err(self.beyond_lds(first_lane + lane, address)),
            None => return refuse("crosses the end of its mapping"),
        };
        let isa = self.launch.target.isa;
        if let Some(reason) = why_lost(span.atomics, isa, op, self.watch.scope) {
            return refuse(reason);
        }
        let operand = |at| self.transfer.get::<8>(lane, at) & u64::MAX >> (64 - 8 * op.bytes);
        let (data, second) = (operand(0), operand(8));
        // SAFETY: the span allows writes, and keeps the alignment that was checked above.
        let old = unsafe { update(host, op.bytes, |old| atomic.apply(op, old, data, second)) };
        self.transfer.put::<8>(lane, 0, old);
        Ok(())
    }
}

/// Writes what an access gave to registers.
#[inline(always)]
fn deliver(wave: &mut Wave, half: usize, op: &MemoryOp, dst: usize, data: &[Row]) {
    let exec = wave.exec(half);
    if op.bytes >= 4 {
        for (index, row) in data.iter().enumerate().take(op.registers() as usize) {
            wave.vgpr_mut(half, dst + index).merge(row, exec, !0);
        }
        return;
    }
    let spare = if op.number == Number::Signed {
        32 - 8 * op.bytes
    } else {
        0
    };
    let (shift, bits) = match op.part {
        Part::Whole => (0, !0),
        Part::Low => (0, 0xffff),
        Part::High => (16, 0xffff_0000),
    };
    let row = Row::from_fn(|lane| (((data[0].0[lane] << spare) as i32 >> spare) as u32) << shift);
    wave.vgpr_mut(half, dst).merge(
        &Row::from_fn(|lane| row.0[lane] & bits),
        exec,
        if op.clears_rest { !0 } else { bits },
    );
}
