//! Executable memory filled with copies of the trampoline.
#![allow(unsafe_code)]

use std::io;
use std::slice::ChunksExact;

use memmap2::MmapMut;

use crate::cpu;

const SIZE: usize = cpu::TRAMPOLINE.len();
/// A multiple of every page size.
const BLOCK: usize = 64 << 10;

/// One copy of the trampoline. It is never unmapped or rewritten, so it is always safe to call.
#[derive(Clone, Copy)]
pub(super) struct Trampoline(&'static u8);

impl Trampoline {
    #[inline]
    pub(super) fn address(self) -> usize {
        std::ptr::from_ref(self.0).expose_provenance()
    }
}

#[derive(Default)]
pub(super) struct Arena {
    unused: Option<ChunksExact<'static, u8>>,
}

impl Arena {
    pub(super) fn take(&mut self) -> io::Result<Trampoline> {
        loop {
            match self.unused.as_mut().and_then(Iterator::next) {
                Some(code) => return Ok(Trampoline(&code[0])),
                None => self.unused = Some(map_block()?.chunks_exact(SIZE)),
            }
        }
    }
}

/// Workaround "unmerged blocks", for stock perf: the kernel reports adjacent executable blocks as one new
/// mapping, which hides the names that a forked child has inherited. Untouched padding keeps them apart.
fn map_block() -> io::Result<&'static [u8]> {
    let mut map = MmapMut::map_anon(2 * BLOCK)?;
    for copy in map[..BLOCK].chunks_exact_mut(SIZE) {
        copy.copy_from_slice(cpu::TRAMPOLINE);
    }
    // SAFETY: the range is the start of our own mapping, which is only read from here on.
    if unsafe { libc::mprotect(map.as_mut_ptr().cast(), BLOCK, libc::PROT_READ | libc::PROT_EXEC) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let block = &Box::leak(Box::new(map))[..BLOCK];
    cpu::flush_instruction_cache(block);
    Ok(block)
}
