//! Reads an interpreter's memory through the kernel, in few system calls.
//!
//! A walk touches small objects all over the heap, and mostly the same ones as the walk before it. So each walk starts by
//! fetching, in a few calls, the blocks that the last walk has used. Nothing is kept from one walk to the next but
//! their addresses.

use jitperf_declaration::{Route, Test};
use jitperf_sampler::{AddressSpace, MOST_PIECES, PAGE_SIZE};

/// It divides a page, so all of a block is readable, or none of it.
const BLOCK_SIZE: usize = 512;
const MOST_BLOCKS: usize = 512;
const TABLE_SIZE: usize = 8 * MOST_BLOCKS;
/// No process has memory here, or below a page. Testing for that spares a system call.
const END_OF_USER_SPACE: u64 = 1 << 56;

pub struct Memory {
    space: AddressSpace,
    pointer_size: u8,
    /// The blocks that this walk has read, in the order of `bytes`.
    blocks: Vec<Block>,
    bytes: Vec<[u8; BLOCK_SIZE]>,
    /// From the hash of an address to an index in `blocks`. An entry may be stale, or another address's.
    table: Vec<u16>,
}

#[derive(Clone, Copy)]
struct Block {
    /// It is 0 if the block could not be read.
    address: u64,
    is_used: bool,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            space: AddressSpace::OfThread(0),
            pointer_size: 8,
            blocks: Vec::with_capacity(MOST_BLOCKS),
            bytes: vec![[0; _]; MOST_BLOCKS],
            table: vec![0; TABLE_SIZE],
        }
    }
}

impl Memory {
    /// Forgets all that has been read, and fetches what this walk is likely to need.
    pub(crate) fn begin_walk(&mut self, space: AddressSpace, pointer_size: u8) {
        self.space = space;
        self.pointer_size = pointer_size;
        self.blocks.retain(|block| block.is_used);
        for (blocks, bytes) in self.blocks.chunks_mut(MOST_PIECES).zip(self.bytes.chunks_mut(MOST_PIECES)) {
            let pieces = blocks.iter().zip(bytes).map(|(block, bytes)| (block.address, &mut bytes[..]));
            let is_read = self.space.read(pieces).is_some();
            for block in blocks {
                *block = Block { address: if is_read { block.address } else { 0 }, is_used: false };
            }
        }
        for (index, block) in self.blocks.iter().enumerate() {
            self.table[hash(block.address)] = index as u16;
        }
    }

    #[inline]
    fn block(&mut self, address: u64) -> Option<&[u8; BLOCK_SIZE]> {
        if !(PAGE_SIZE as u64..END_OF_USER_SPACE).contains(&address) {
            return None;
        }
        let mut index = usize::from(self.table[hash(address)]);
        match self.blocks.get_mut(index) {
            Some(block) if block.address == address => block.is_used = true,
            _ => index = self.fetch(address)?,
        }
        Some(&self.bytes[index])
    }

    /// Returns the block's index.
    fn fetch(&mut self, address: u64) -> Option<usize> {
        // The block may be there although another has taken its entry in the table.
        let displaced = self.blocks.iter().position(|block| block.address == address);
        let index = match displaced {
            Some(index) => index,
            None => {
                if self.blocks.len() == MOST_BLOCKS {
                    // The older half stays, so that a walk which is too large still gains from the one before it.
                    self.blocks.truncate(MOST_BLOCKS / 2);
                }
                self.space.read([(address, &mut self.bytes[self.blocks.len()][..])])?;
                self.blocks.push(Block { address, is_used: true });
                self.blocks.len() - 1
            }
        };
        self.blocks[index].is_used = true;
        self.table[hash(address)] = index as u16;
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
        self.space.read([(address, buffer)])
    }
}

fn hash(address: u64) -> usize {
    let mixed = (address / BLOCK_SIZE as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> 40) as usize % TABLE_SIZE
}
