//! Accesses to memory that other threads, the application's among them, use at the same time.
//!
//! An aligned access of up to 8 bytes is one host access. Loads acquire and stores release, which
//! costs nothing on x86 and is at least as strong as any cache policy bit.

use crate::ops::lanes::{LANES, Row};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

/// # Safety
/// `BYTES` bytes at `host` are readable. `BYTES` is 1, 2, 4 or 8.
#[inline(always)]
pub unsafe fn load<const BYTES: usize>(host: *mut u8) -> u64 {
    // SAFETY: the caller vouches for the range, and the wider types are used only when aligned.
    unsafe {
        match BYTES {
            2 if host.addr().is_multiple_of(2) => {
                AtomicU16::from_ptr(host.cast()).load(Acquire).into()
            }
            4 if host.addr().is_multiple_of(4) => {
                AtomicU32::from_ptr(host.cast()).load(Acquire).into()
            }
            8 if host.addr().is_multiple_of(8) => AtomicU64::from_ptr(host.cast()).load(Acquire),
            8 => load::<4>(host) | load::<4>(host.add(4)) << 32,
            _ => (0..BYTES)
                .map(|at| u64::from(AtomicU8::from_ptr(host.add(at)).load(Acquire)) << (8 * at))
                .sum(),
        }
    }
}

/// # Safety
/// `BYTES` bytes at `host` are writable. `BYTES` is 1, 2, 4 or 8.
#[inline(always)]
pub unsafe fn store<const BYTES: usize>(host: *mut u8, value: u64) {
    // SAFETY: as in `load`.
    unsafe {
        match BYTES {
            2 if host.addr().is_multiple_of(2) => {
                AtomicU16::from_ptr(host.cast()).store(value as u16, Release)
            }
            4 if host.addr().is_multiple_of(4) => {
                AtomicU32::from_ptr(host.cast()).store(value as u32, Release)
            }
            8 if host.addr().is_multiple_of(8) => {
                AtomicU64::from_ptr(host.cast()).store(value, Release)
            }
            8 => {
                store::<4>(host, value);
                store::<4>(host.add(4), value >> 32);
            }
            _ => (0..BYTES).for_each(|at| {
                AtomicU8::from_ptr(host.add(at)).store((value >> (8 * at)) as u8, Release)
            }),
        }
    }
}

/// Asks for the row that a later work-group is likely to want. A group's waves run last first,
/// which the host's own prefetcher cannot follow.
#[inline(always)]
fn prefetch_after(_row: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    for ahead in [2048, 2048 + 64] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch accesses nothing, and never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(_row.wrapping_add(ahead).cast()) };
    }
}

/// Loads a whole row with vector instructions, which tear no aligned dword on the hosts that the
/// core is built for.
///
/// # Safety
/// The row's bytes at `host` are readable, and aligned to 4.
#[inline(always)]
pub unsafe fn load_row(host: *mut u8) -> Row {
    prefetch_after(host);
    // SAFETY: passed on from the caller.
    let row = Row(unsafe { host.cast::<[u32; LANES]>().read() });
    fence(Acquire);
    row
}

/// # Safety
/// The row's bytes at `host` are writable, and aligned to 4.
#[inline(always)]
pub unsafe fn store_row(host: *mut u8, row: &Row) {
    prefetch_after(host);
    fence(Release);
    // SAFETY: passed on from the caller.
    unsafe { host.cast::<[u32; LANES]>().write(row.0) }
}

/// Replaces a value of 4 or 8 bytes atomically, and returns the old one.
///
/// # Safety
/// The bytes at `host` are writable and aligned to their size.
pub unsafe fn update(host: *mut u8, bytes: u8, new: impl Fn(u64) -> u64) -> u64 {
    // SAFETY: the caller vouches for range and alignment.
    unsafe {
        if bytes == 8 {
            AtomicU64::from_ptr(host.cast()).update(SeqCst, SeqCst, new)
        } else {
            AtomicU32::from_ptr(host.cast())
                .update(SeqCst, SeqCst, |old| new(old.into()) as u32)
                .into()
        }
    }
}
