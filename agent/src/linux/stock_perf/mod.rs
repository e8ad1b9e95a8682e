//! The recipe that makes `perf inject --jit` give whole stacks for code with no padding after it.
//!
//! perf makes an ELF file of each function, with the unwind tables after the code, and libunwind reads them
//! through perf's maps of the process. In a JIT the next function lies there. So a *shadow* move maps the file
//! a second time, tables included, at an address that nothing uses. libdw reads the file itself, and needs
//! only the dump to lie under `/tmp/jitted-`.

mod reserve;

use jitperf_cfi::eh_frame::{Pointers, Writer};
pub(crate) use reserve::Reserve;

use crate::Line;
use crate::platform::sys::CPU;

/// Where the search table of an `.eh_frame_hdr` starts.
const TABLE_AT: usize = 12;
const ENTRY_SIZE: usize = 8;
/// perf 6.3 and its neighbours look for the header further on, by the offset of the code in their file.
const OLD_PERF_SKEW: usize = 0x80;

/// The second map of a function's file.
#[derive(Clone, Copy)]
pub(crate) struct Shadow {
    pub(crate) address: u64,
    pub(crate) size: u64,
}

/// Finds a place for the shadow map of the code at `address`, whose tables end `extent` bytes from its start.
#[inline]
pub(crate) fn shadow(reserve: &Reserve, address: u64, extent: u64) -> Option<Shadow> {
    // libunwind reads whole words, so it may go a little past the tables.
    let size = extent + 8;
    reserve.take(size, address).map(|address| Shadow { address, size })
}

/// Appends an `.eh_frame_hdr` to the `.eh_frame` in `tables`. [`set_address`] completes it.
///
/// Seen through the shadow map, relative pointers lead to the shadow and not to the code. So the header has
/// one entry that matches every address, and leads to an FDE of its own with the code's absolute address.
#[inline]
pub(crate) fn write_absolute_header(tables: &mut Vec<u8>, size: u32, program: &[u8]) {
    /// Version 1; a relative pointer to `.eh_frame`; a 32-bit count; entries relative to the header.
    const ENCODINGS: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    const AFTER_ENTRY: usize = (TABLE_AT + ENTRY_SIZE).next_multiple_of(8);
    const SKEWED_AT: usize = OLD_PERF_SKEW + TABLE_AT;
    const AFTER_SKEWED: usize = (SKEWED_AT + ENTRY_SIZE).next_multiple_of(8);
    /// The most that a CIE, an FDE and a terminator add to a program.
    const OVERHEAD: usize = 24 + 25 + 7 + 4;

    let start = tables.len();
    let fits_between = AFTER_ENTRY + OVERHEAD + program.len() <= SKEWED_AT;
    let section_at = if fits_between { AFTER_ENTRY } else { AFTER_SKEWED };
    tables.resize(start + section_at, 0);
    let mut section = Writer::new(tables, CPU, section_at as u64, Pointers::Absolute, false);
    let fde_at = section.fde(0, size, program) as i32;
    section.finish();
    tables.resize(tables.len().max(start + SKEWED_AT + ENTRY_SIZE), 0);

    let header = &mut tables[start..];
    header[..4].copy_from_slice(&ENCODINGS);
    let mut put = |at: usize, first: i32, second: i32| {
        header[at..at + 4].copy_from_slice(&first.to_le_bytes());
        header[at + 4..at + 8].copy_from_slice(&second.to_le_bytes());
    };
    put(4, -(start as i32 + 4), 1);
    put(TABLE_AT, i32::MIN, fde_at);
    put(SKEWED_AT, i32::MIN, fde_at - OLD_PERF_SKEW as i32);
}

/// Fills in the code's address, in a header from [`write_absolute_header`].
#[inline]
pub(crate) fn set_address(header: &mut [u8], address: u64) {
    /// An FDE starts with its length and its CIE's place.
    const ADDRESS_IN_FDE: usize = 8;
    let fde_at = u32::from_le_bytes(std::array::from_fn(|index| header[TABLE_AT + 4 + index])) as usize;
    let word = (address as usize).to_le_bytes();
    header[fde_at + ADDRESS_IN_FDE..][..word.len()].copy_from_slice(&word);
}

/// perf ends a line table at its last row, which then covers nothing. One more row, at the end of the code,
/// gives it its extent.
#[inline]
pub(crate) fn closing_line(last: Line<'_>, size: u32) -> Option<Line<'_>> {
    (last.offset < size).then_some(Line { offset: size, ..last })
}
