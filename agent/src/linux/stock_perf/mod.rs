//! The recipe that makes `perf inject --jit` give whole stacks for code with no padding after it.
//!
//! perf makes an ELF file of each function, with the unwind tables after the code, and libunwind reads them
//! through perf's maps of the process. In a JIT the next function lies there. So a *shadow* load maps the file
//! a second time, tables included, at an address that nothing uses. libdw reads the file itself, and needs
//! only the dump to lie under `/tmp/jitted-`.

mod reserve;

use jitperf_cfi::eh_frame::{Pointers, Writer};
pub(crate) use reserve::Reserve;

use crate::Line;
use crate::platform::sys::CPU;
use crate::platform::tables::eh_frame_at;

/// Where the search table of an `.eh_frame_hdr` starts.
const TABLE_AT: usize = 12;
const ENTRY_SIZE: usize = 8;
const ENTRY_COUNT: usize = 3;
/// perf 6.3 and its neighbours look for the header further on, by the offset of the code in their file.
const OLD_PERF_SKEW: usize = 0x80;

/// The second map of a function's file.
#[derive(Clone, Copy)]
pub(crate) struct Shadow {
    pub(crate) address: u64,
    pub(crate) size: u64,
}

/// Finds a place for the shadow map of the code at `address`, whose two sections take `tables_size` bytes.
#[inline]
pub(crate) fn shadow(reserve: &Reserve, address: u64, code_size: u32, tables_size: usize) -> Option<Shadow> {
    // libunwind reads whole words, so it may go a little past the tables.
    let size = eh_frame_at(code_size) + tables_size as u64 + 8;
    loop {
        let shadow = reserve.take(size, address)?;
        // libunwind searches the header with the low 32 bits of an address. In a shadow that lies a multiple of
        // 4 GiB from its code, it would find the entry that is meant for libdw.
        let distance = (address.wrapping_sub(shadow) as i32).unsigned_abs();
        if distance >= code_size {
            return Some(Shadow { address: shadow, size });
        }
    }
}

/// Appends an `.eh_frame_hdr` to the `.eh_frame` in `tables`, whose FDE is `relative_fde` bytes from the start of the
/// code. [`set_address`] completes it.
///
/// Seen through the shadow map, relative pointers lead to the shadow and not to the code. So the header's entries for
/// the addresses below and above the code lead to an FDE of its own, with the code's absolute address. libdw reads the
/// file where the code is, and newer versions insist that the entry which they find starts where its FDE does. The
/// entry in the middle is for them.
#[inline]
pub(crate) fn write_absolute_header(tables: &mut Vec<u8>, size: u32, relative_fde: u64, program: &[u8]) {
    /// Version 1; a relative pointer to `.eh_frame`; a 32-bit count; entries relative to the header.
    const ENCODINGS: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    const TABLE_SIZE: usize = ENTRY_COUNT * ENTRY_SIZE;
    const AFTER_TABLE: usize = (TABLE_AT + TABLE_SIZE).next_multiple_of(8);
    const SKEWED_AT: usize = OLD_PERF_SKEW + TABLE_AT;
    const AFTER_SKEWED: usize = (SKEWED_AT + TABLE_SIZE).next_multiple_of(8);
    /// The most that a CIE, an FDE and a terminator add to a program.
    const OVERHEAD: usize = 24 + 25 + 7 + 4;

    let start = tables.len();
    let fits_between = AFTER_TABLE + OVERHEAD + program.len() <= SKEWED_AT;
    let section_at = if fits_between { AFTER_TABLE } else { AFTER_SKEWED };
    tables.resize(start + section_at, 0);
    let mut section = Writer::new(tables, CPU, section_at as u64, Pointers::Absolute, false);
    let absolute_fde = section.fde(0, size, program) as i32;
    section.finish();
    tables.resize(tables.len().max(start + SKEWED_AT + TABLE_SIZE), 0);

    let header = &mut tables[start..];
    header[..4].copy_from_slice(&ENCODINGS);
    let mut put = |at: usize, first: i32, second: i32| {
        header[at..at + 4].copy_from_slice(&first.to_le_bytes());
        header[at + 4..at + 8].copy_from_slice(&second.to_le_bytes());
    };
    put(4, -(start as i32 + 4), ENTRY_COUNT as i32);
    let code = -((eh_frame_at(size) + start as u64) as i32);
    for skew in [0, OLD_PERF_SKEW] {
        let table = TABLE_AT + skew;
        put(table, i32::MIN, absolute_fde - skew as i32);
        put(table + ENTRY_SIZE, code, code + relative_fde as i32);
        put(table + 2 * ENTRY_SIZE, code + size as i32, absolute_fde - skew as i32);
    }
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
