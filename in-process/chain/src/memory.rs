//! Reads an interpreter's memory through the kernel, in few system calls.
//!
//! A walk touches small objects all over the heap, and mostly the same ones as the walks before it. So each walk starts by
//! fetching, in a few calls, the blocks that the last few have used. Nothing is kept from one walk to the next but their
//! addresses.

use std::iter;

use jitperf_declaration::{Route, Test};
use jitperf_sampler::{AddressSpace, MOST_BLOCKS as BLOCKS_IN_A_CALL, PAGE_SIZE};

/// It divides a page, so all of a block is readable, or none of it.
const BLOCK_SIZE: usize = 512;
const MOST_BLOCKS: usize = 1024;
const TABLE_SIZE: usize = 2 * MOST_BLOCKS;
/// A block is fetched ahead until so many walks in a row have not used it.
const MOST_IDLE_WALKS: u8 = 4;
/// No process has memory here, or below a page. Testing for that spares a system call.
const END_OF_USER_SPACE: u64 = 1 << 56;

pub struct Memory {
    space: AddressSpace,
    pointer_size: u8,
    /// The blocks that this walk has read, in the order of `bytes`.
    blocks: Vec<Block>,
    bytes: Vec<u8>,
    /// A hash table with linear probing, from an address to one more than its index in `blocks`.
    table: Vec<u16>,
}

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    idle_walks: u8,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            space: AddressSpace::OfThread(0),
            pointer_size: 8,
            blocks: Vec::with_capacity(MOST_BLOCKS),
            bytes: vec![0; MOST_BLOCKS * BLOCK_SIZE],
            table: vec![0; TABLE_SIZE],
        }
    }
}

impl Memory {
    /// Forgets all that has been read, and fetches what this walk is likely to need.
    pub(crate) fn begin_walk(&mut self, space: AddressSpace, pointer_size: u8) {
        self.space = space;
        self.pointer_size = pointer_size;
        self.blocks.retain_mut(|block| {
            block.idle_walks += 1;
            block.idle_walks <= MOST_IDLE_WALKS
        });
        let mut fetched = 0;
        for (blocks, bytes) in
            self.blocks.chunks(BLOCKS_IN_A_CALL).zip(self.bytes.chunks_mut(BLOCKS_IN_A_CALL * BLOCK_SIZE))
        {
            let addresses = blocks.iter().map(|block| block.address);
            // A call fails if one of its blocks has been unmapped.
            if self.space.gather(addresses, BLOCK_SIZE, &mut bytes[..blocks.len() * BLOCK_SIZE]).is_none() {
                break;
            }
            fetched += blocks.len();
        }
        self.keep_first(fetched);
    }

    /// Forgets all blocks but so many, and enters those in the table.
    fn keep_first(&mut self, count: usize) {
        self.blocks.truncate(count);
        self.table.fill(0);
        for index in 0..count {
            let slot = self.slot_of(self.blocks[index].address);
            self.table[slot] = index as u16 + 1;
        }
    }

    /// The slot of the table that has this address, or else the empty slot in which it belongs.
    #[inline]
    fn slot_of(&self, address: u64) -> usize {
        let mut slot =
            ((address / BLOCK_SIZE as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % TABLE_SIZE;
        while self.table[slot] != 0 && self.blocks[usize::from(self.table[slot]) - 1].address != address {
            slot = (slot + 1) % TABLE_SIZE;
        }
        slot
    }

    #[inline]
    fn block(&mut self, address: u64) -> Option<&[u8]> {
        let index = match usize::from(self.table[self.slot_of(address)]).checked_sub(1) {
            Some(index) => index,
            None => self.fetch(address)?,
        };
        self.blocks[index].idle_walks = 0;
        Some(&self.bytes[index * BLOCK_SIZE..][..BLOCK_SIZE])
    }

    /// Returns the block's index.
    #[cold]
    fn fetch(&mut self, address: u64) -> Option<usize> {
        if !(PAGE_SIZE as u64..END_OF_USER_SPACE).contains(&address) {
            return None;
        }
        if self.blocks.len() == MOST_BLOCKS {
            // The older half stays, so that a walk which is too large still gains from the one before it.
            self.keep_first(MOST_BLOCKS / 2);
        }
        let index = self.blocks.len();
        self.space.gather(
            iter::once(address),
            BLOCK_SIZE,
            &mut self.bytes[index * BLOCK_SIZE..][..BLOCK_SIZE],
        )?;
        let slot = self.slot_of(address);
        self.blocks.push(Block { address, idle_walks: 0 });
        self.table[slot] = index as u16 + 1;
        Some(index)
    }

    /// Reads an unsigned number of `size` bytes, or a pointer if `size` is 0.
    #[inline]
    fn number(&mut self, address: u64, size: u8) -> Option<u64> {
        let size = usize::from(if size == 0 { self.pointer_size } else { size });
        let offset = address as usize % BLOCK_SIZE;
        let mut bytes = [0; 8];
        match self.block(address - offset as u64)?[offset..].first_chunk() {
            Some(whole_word) => bytes = *whole_word,
            None => self.read(address, &mut bytes[..size])?,
        }
        Some(u64::from_le_bytes(bytes) & (u64::MAX >> (64 - 8 * size)))
    }

    /// Reads the 64-bit field at `offset` of a structure.
    #[inline]
    pub fn word(&mut self, structure: u64, offset: u64) -> Option<u64> {
        self.number(structure.checked_add(offset)?, 8)
    }

    #[inline]
    pub fn int(&mut self, structure: u64, offset: u64) -> Option<u32> {
        Some(self.number(structure.checked_add(offset)?, 4)? as u32)
    }

    #[inline]
    pub fn byte(&mut self, structure: u64, offset: u64) -> Option<u8> {
        Some(self.number(structure.checked_add(offset)?, 1)? as u8)
    }

    #[inline]
    pub(crate) fn follow(&mut self, route: &Route, start: u64) -> Option<u64> {
        route.follow(start, |address, size| self.number(address, size))
    }

    #[inline]
    pub(crate) fn holds(&mut self, test: &Test, start: u64) -> Option<bool> {
        test.holds(start, |address, size| self.number(address, size))
    }

    /// Fills `buffer` with a system call of its own. That suits bytes which the next walk will not need.
    pub(crate) fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.space.gather(iter::once(address), buffer.len().max(1), buffer)
    }
}
