//! The interpreter's memory. A read costs a system call, so neighbours share one.

use crate::sys;

pub(crate) const PAGE: usize = 4096;
/// A chain alternates between the data stack, the C stack and generators.
const CACHED_PAGES: usize = 8;

/// The first bytes of a C structure.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl Fields<'_> {
    fn bytes<const N: usize>(self, offset: u64) -> [u8; N] {
        self.0.get(offset as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    pub(crate) fn word(self, offset: u64) -> u64 {
        u64::from_ne_bytes(self.bytes(offset))
    }

    pub(crate) fn int(self, offset: u64) -> i32 {
        i32::from_ne_bytes(self.bytes(offset))
    }

    pub(crate) fn byte(self, offset: u64) -> u8 {
        u8::from_ne_bytes(self.bytes(offset))
    }
}

pub(crate) struct Memory {
    pub(crate) thread: u32,
    /// The address of each cached page, and when it was last used. 0 is never.
    cached: [(u64, u64); CACHED_PAGES],
    pages: Vec<u8>,
    uses: u64,
    /// For a structure that crosses from one page to the next.
    joined: [u8; 256],
}

impl Memory {
    pub(crate) fn new() -> Self {
        let (cached, pages) = ([(0, 0); CACHED_PAGES], vec![0; CACHED_PAGES * PAGE]);
        Self { thread: 0, cached, pages, uses: 0, joined: [0; _] }
    }

    /// Forgets what has been read.
    pub(crate) fn turn_to(&mut self, thread: u32) {
        (self.thread, self.cached) = (thread, [(0, 0); CACHED_PAGES]);
    }

    pub(crate) fn fields(&mut self, address: u64, size: usize) -> Option<Fields<'_>> {
        let within = address as usize % PAGE;
        if within + size > PAGE {
            let joined = self.joined.get_mut(..size)?;
            sys::read(self.thread, [(address, &mut *joined)])?;
            return Some(Fields(joined));
        }
        let page = address - within as u64;
        let index = match self.cached.iter().position(|&(cached, used)| cached == page && used != 0) {
            Some(index) => index,
            None => {
                let oldest = (0..CACHED_PAGES).min_by_key(|&index| self.cached[index].1)?;
                self.cached[oldest].1 = 0;
                sys::read(self.thread, [(page, &mut self.pages[oldest * PAGE..][..PAGE])])?;
                oldest
            }
        };
        self.uses += 1;
        self.cached[index] = (page, self.uses);
        Some(Fields(&self.pages[index * PAGE + within..][..size]))
    }

    /// A field that has no neighbours of interest.
    pub(crate) fn word(&self, structure: u64, offset: u64) -> Option<u64> {
        word(self.thread, structure, offset)
    }
}

pub(crate) fn word(thread: u32, structure: u64, offset: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    sys::read(thread, [(structure.checked_add(offset)?, &mut bytes[..])])?;
    Some(u64::from_ne_bytes(bytes))
}
