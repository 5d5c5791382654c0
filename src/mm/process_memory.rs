//! Asks the kernel about the process's own mappings, without touching them.

use std::ffi::c_void;
use std::ops::Range;

use crate::hw::page_size;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    None,
    Read,
    ReadWrite,
}

/// The least that any byte of the range allows.
pub fn protection_of(range: Range<usize>) -> Protection {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let parse = |line: &str| {
        let (span, rest) = line.split_once(' ')?;
        let (start, end) = span.split_once('-')?;
        let protection = match rest.get(..2)? {
            "rw" => Protection::ReadWrite,
            "r-" => Protection::Read,
            _ => Protection::None,
        };
        let [start, end] = [start, end].map(|digits| usize::from_str_radix(digits, 16).ok());
        Some((start?..end?, protection))
    };
    let (mut covered_until, mut least) = (range.start, Protection::ReadWrite);
    for (mapping, protection) in String::from_utf8_lossy(&maps).lines().filter_map(parse) {
        if mapping.contains(&covered_until) {
            (covered_until, least) = (mapping.end, least.min(protection));
        }
        if covered_until >= range.end {
            return least;
        }
    }
    Protection::None
}

pub(super) fn allows(range: Range<usize>, for_writing: bool) -> bool {
    let first_page = range.start - range.start % page_size();
    let needed = match for_writing {
        true => Protection::ReadWrite,
        false => Protection::Read,
    };
    // The quick way refuses a device's memory too.
    populate(first_page, range.end - first_page, for_writing) || protection_of(range) >= needed
}

pub fn is_mapped(address: usize) -> bool {
    let page = address - address % page_size();
    // SAFETY: with MS_ASYNC the call only looks the page up.
    unsafe { libc::msync(page as *mut c_void, 1, libc::MS_ASYNC) == 0 }
}

/// Faults whole pages in. False unless all are ordinary memory that allows the access.
pub(super) fn populate(first_page: usize, size: usize, for_writing: bool) -> bool {
    let advice = match for_writing {
        true => libc::MADV_POPULATE_WRITE,
        false => libc::MADV_POPULATE_READ,
    };
    // SAFETY: it changes no content.
    unsafe { libc::madvise(first_page as *mut c_void, size, advice) == 0 }
}
