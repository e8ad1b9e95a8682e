//! Reads an interpreter's memory through the kernel, so that a bad address is an error and not a crash.

use std::sync::Arc;

use crate::sys;

/// The unit of the cache. A CPU's pages are this large or larger, so all of one unit is readable, or none of it.
pub const PAGE_SIZE: usize = 4096;
/// A chain of frames alternates between a few areas, such as a data stack, the C stack and generators.
const CACHED_PAGES: usize = 8;

/// A copy of the first bytes of a C structure. A field beyond the end reads as 0.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    fn bytes<const N: usize>(self, offset: u64) -> [u8; N] {
        let field = self.0.get(offset as usize..).and_then(<[u8]>::first_chunk);
        field.copied().unwrap_or([0; N])
    }

    #[inline]
    pub fn word(self, offset: u64) -> u64 {
        u64::from_ne_bytes(self.bytes(offset))
    }

    #[inline]
    pub fn int(self, offset: u64) -> i32 {
        i32::from_ne_bytes(self.bytes(offset))
    }

    #[inline]
    pub fn byte(self, offset: u64) -> u8 {
        u8::from_ne_bytes(self.bytes(offset))
    }
}

/// The memory that a process had at one moment, as a core file holds it.
pub trait SavedMemory: Send + Sync {
    /// Returns `None` unless all of `buffer` could be filled.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;
}

/// Where a process's memory is read.
#[derive(Clone)]
pub enum AddressSpace {
    /// In the running process that has the thread with this id.
    OfThread(u32),
    /// In this process, by the thread with this id.
    Own(u32),
    Saved(Arc<dyn SavedMemory>),
}

impl AddressSpace {
    /// Fills up to [`MOST_PIECES`](crate::MOST_PIECES) buffers, each from its address, in one system call.
    pub fn read<'a>(&self, pieces: impl IntoIterator<Item = (u64, &'a mut [u8])>) -> Option<()> {
        match self {
            Self::OfThread(tid) | Self::Own(tid) => sys::read(*tid, pieces),
            Self::Saved(memory) => {
                pieces.into_iter().try_for_each(|(address, buffer)| memory.read(address, buffer))
            }
        }
    }

    /// Fills `buffer` with the blocks at up to [`MOST_BLOCKS`](crate::MOST_BLOCKS) addresses, one after another.
    pub fn gather(
        &self,
        addresses: impl Iterator<Item = u64> + Clone,
        block_size: usize,
        buffer: &mut [u8],
    ) -> Option<()> {
        if let Self::Own(tid) = *self
            && let Some(size) = sys::gather_own(tid, addresses.clone(), block_size, buffer)
        {
            return (size == buffer.len()).then_some(());
        }
        let mut pieces = addresses.zip(buffer.chunks_mut(block_size)).peekable();
        while pieces.peek().is_some() {
            self.read(pieces.by_ref().take(sys::MOST_PIECES))?;
        }
        Some(())
    }

    /// Reads the 64-bit field at `offset` of a structure.
    pub fn word(&self, structure: u64, offset: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read([(structure.checked_add(offset)?, &mut bytes[..])])?;
        Some(u64::from_ne_bytes(bytes))
    }
}

/// Reads the memory of one process. Each read costs a system call, so the last few pages are cached.
pub struct MemoryReader {
    space: AddressSpace,
    slots: [CacheSlot; CACHED_PAGES],
    /// The bytes of each slot's page, one page after another.
    pages: Vec<u8>,
    /// Counts the uses of the cache.
    clock: u64,
    /// Room for a structure that crosses from one page to the next.
    straddling: [u8; 256],
}

#[derive(Clone, Copy)]
struct CacheSlot {
    page_address: u64,
    /// The reader's `clock` at the last use of the page, or 0 if the slot is empty.
    last_used: u64,
}

impl CacheSlot {
    const EMPTY: Self = Self { page_address: 0, last_used: 0 };
}

impl Default for MemoryReader {
    fn default() -> Self {
        Self {
            space: AddressSpace::OfThread(0),
            slots: [CacheSlot::EMPTY; _],
            pages: vec![0; CACHED_PAGES * PAGE_SIZE],
            clock: 0,
            straddling: [0; _],
        }
    }
}

impl MemoryReader {
    /// Empties the cache, and reads from `space` from now on.
    pub fn reset(&mut self, space: AddressSpace) {
        self.space = space;
        self.slots = [CacheSlot::EMPTY; _];
    }

    /// Reads the first `size` bytes of the structure at `address`, through the cache.
    pub fn fields(&mut self, address: u64, size: usize) -> Option<Fields<'_>> {
        let offset_in_page = address as usize % PAGE_SIZE;
        if offset_in_page + size > PAGE_SIZE {
            let buffer = self.straddling.get_mut(..size)?;
            self.space.read([(address, &mut *buffer)])?;
            return Some(Fields(buffer));
        }
        let page = self.page(address - offset_in_page as u64)?;
        Some(Fields(&page[offset_in_page..][..size]))
    }

    fn page(&mut self, page_address: u64) -> Option<&[u8]> {
        let has_page = |slot: &CacheSlot| slot.page_address == page_address && slot.last_used != 0;
        let index = match self.slots.iter().position(has_page) {
            Some(index) => index,
            None => {
                let oldest = (0..CACHED_PAGES).min_by_key(|&index| self.slots[index].last_used)?;
                // A read that fails may still overwrite some of the slot's bytes.
                self.slots[oldest] = CacheSlot::EMPTY;
                self.space.read([(page_address, &mut self.pages[oldest * PAGE_SIZE..][..PAGE_SIZE])])?;
                oldest
            }
        };
        self.clock += 1;
        self.slots[index] = CacheSlot { page_address, last_used: self.clock };
        Some(&self.pages[index * PAGE_SIZE..][..PAGE_SIZE])
    }

    /// Reads one field past the cache. That suits a field that has no neighbours of interest.
    pub fn word(&self, structure: u64, offset: u64) -> Option<u64> {
        self.space.word(structure, offset)
    }

    /// Fills `buffer` from `address`, past the cache.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.space.read([(address, buffer)])
    }

    /// Fills up to [`MOST_PIECES`](crate::MOST_PIECES) buffers, each from its address, in one system call.
    pub fn read_many<'a>(&self, pieces: impl IntoIterator<Item = (u64, &'a mut [u8])>) -> Option<()> {
        self.space.read(pieces)
    }
}
