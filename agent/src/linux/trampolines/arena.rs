//! Executable memory filled with copies of the trampoline.
#![allow(unsafe_code)]

use std::io;

use memmap2::MmapMut;

use crate::Trampoline;
use crate::platform::sys::{self, TRAMPOLINE};

const SIZE: usize = TRAMPOLINE.len();
/// A multiple of every page size.
const BLOCK: usize = 64 << 10;
const PER_BLOCK: usize = BLOCK / SIZE;

/// Numbered trampolines, none of which is ever unmapped or rewritten.
#[derive(Default)]
pub(super) struct Arena {
    blocks: Vec<usize>,
    /// Each block's address and its place in `blocks`, in ascending order.
    by_address: Vec<(usize, usize)>,
}

impl Arena {
    /// The trampoline of this number, which is at most one more than any that has been asked for.
    pub(super) fn get(&mut self, number: usize) -> io::Result<Trampoline> {
        if number / PER_BLOCK == self.blocks.len() {
            let has_room = self.blocks.try_reserve(1).and_then(|()| self.by_address.try_reserve(1));
            has_room.map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
            let start = map_block()?.as_ptr().expose_provenance();
            let place = self.by_address.partition_point(|&(other, _)| other < start);
            self.by_address.insert(place, (start, self.blocks.len()));
            self.blocks.push(start);
        }
        // SAFETY: each block is filled with trampolines, for good.
        Ok(unsafe { Trampoline::at(self.blocks[number / PER_BLOCK] + number % PER_BLOCK * SIZE) })
    }

    pub(super) fn number_of(&self, address: usize) -> Option<usize> {
        let below = &self.by_address[..self.by_address.partition_point(|&(start, _)| start <= address)];
        let (start, block) = below.last()?;
        Some((address - start) / SIZE)
            .filter(|&index| index < PER_BLOCK)
            .map(|index| block * PER_BLOCK + index)
    }
}

/// Workaround "unmerged blocks", for stock perf: the kernel reports adjacent executable blocks as one new
/// mapping, which hides the names that a forked child has inherited. Untouched padding keeps them apart.
fn map_block() -> io::Result<&'static [u8]> {
    let mut map = MmapMut::map_anon(2 * BLOCK)?;
    for copy in map[..BLOCK].chunks_exact_mut(SIZE) {
        copy.copy_from_slice(TRAMPOLINE);
    }
    // SAFETY: the range is the start of our own mapping, which is only read from here on.
    if unsafe { libc::mprotect(map.as_mut_ptr().cast(), BLOCK, libc::PROT_READ | libc::PROT_EXEC) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let block = &Box::leak(Box::new(map))[..BLOCK];
    sys::flush_instruction_cache(block);
    Ok(block)
}
