use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use std::{io, ptr};

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::cpu::prefetch;

/// Where in a record its size is. Readers stop at a size of 0.
const SIZE_FIELD: Range<usize> = 4..8;

const CACHE_LINE: usize = 64;
const PREFETCH_LIMIT: usize = 1024;

/// A shared, writable mapping of a part of the dump.
pub(crate) struct Window {
    map: Arc<MmapRaw>,
    start: u64,
}

impl Window {
    pub(crate) fn new(file: &File, range: Range<u64>) -> io::Result<Self> {
        let map =
            MmapOptions::new().offset(range.start).len((range.end - range.start) as usize).map_raw(file)?;
        Ok(Self { map: Arc::new(map), start: range.start })
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + self.map.len() as u64
    }

    pub(crate) fn pages(&self, range: Range<u64>) -> Pages {
        let (offset, length) = (range.start - self.start, range.end.saturating_sub(range.start));
        Pages { map: Arc::clone(&self.map), offset: offset as usize, length: length as usize }
    }

    /// Copies a group of records over zeros at this offset in the file. False if it is not in the window.
    ///
    /// The first record's size is stored last. If the process dies before that, readers see none of the group.
    #[inline]
    pub(crate) fn commit(&mut self, offset: u64, [records, code]: [&[u8]; 2]) -> bool {
        /// Records are not padded, so the field may lie at any address.
        #[repr(C, packed)]
        struct Unaligned(u32);

        let Some((&[i0, i1, i2, i3, s0, s1, s2, s3], rest)) = records.split_first_chunk() else {
            return false;
        };
        let size = (records.len() + code.len()) as u64;
        if offset < self.start || offset + size > self.end() {
            return false;
        }
        // SAFETY: the group lies in the mapping, to which no reference exists and only this method writes.
        unsafe {
            let group = self.map.as_mut_ptr().add((offset - self.start) as usize);
            group.cast::<[u8; 4]>().write([i0, i1, i2, i3]);
            let mut next = group.add(SIZE_FIELD.end);
            for part in [rest, code] {
                if !part.is_empty() {
                    ptr::copy_nonoverlapping(part.as_ptr(), next, part.len());
                    next = next.add(part.len());
                }
            }
            fence(Ordering::Release);
            // One instruction on each of our CPUs, so no signal can come between its bytes.
            let size = Unaligned(u32::from_ne_bytes([s0, s1, s2, s3]));
            group.add(SIZE_FIELD.start).cast::<Unaligned>().write_volatile(size);
            // The next group is likely to be of a like size, and need not wait for its memory.
            let ahead = (next.addr() - group.addr()).min(PREFETCH_LIMIT);
            (CACHE_LINE..ahead + CACHE_LINE)
                .step_by(CACHE_LINE)
                .for_each(|at| prefetch(next.wrapping_add(at)));
        }
        true
    }
}

/// Some pages of a window, which they keep mapped.
pub(crate) struct Pages {
    map: Arc<MmapRaw>,
    offset: usize,
    length: usize,
}

impl Pages {
    /// Takes their write faults in one go. Where that fails, as before Linux 5.14, the stores take them.
    pub(crate) fn populate(&self) {
        let _ = self.map.advise_range(Advice::PopulateWrite, self.offset, self.length);
    }

    /// Maps pages that exist already, many to a fault. Only on tmpfs does that also make them writable.
    pub(crate) fn map_present(&self) {
        let _ = self.map.advise_range(Advice::PopulateRead, self.offset, self.length);
    }
}
