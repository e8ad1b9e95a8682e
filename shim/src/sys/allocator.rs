//! An allocator without a lock. A hook may run in a signal handler that has interrupted `malloc`, or in the
//! child of a raw fork.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::memory::{PAGE, map, unmap};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator([const { FreeList(AtomicU64::new(0)) }; SIZES]);

/// Blocks have a power of two as their size, and are never unmapped. Anything larger is a mapping of its own.
const SMALLEST: usize = 16;
const LARGEST: usize = 1 << 16;
const SIZES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

struct Allocator([FreeList; SIZES]);

/// The first free block, whose first word leads to the next. The bits that no address uses count changes, so
/// that a thread that has slept through some does not take the list for the same.
struct FreeList(AtomicU64);

/// Linux maps nothing beyond 48 bits unless asked to, and blocks are aligned.
const ADDRESS_BITS: u64 = (1 << 48) - SMALLEST as u64;

impl FreeList {
    fn change(&self, mut new_first: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        let first = |word| (word & ADDRESS_BITS) as usize;
        let counted = |word: u64| (word | ADDRESS_BITS).wrapping_add(1) & !ADDRESS_BITS;
        let changed = |word| Some(new_first(first(word))? as u64 | counted(word));
        self.0.fetch_update(AcqRel, Acquire, changed).ok().map(first)
    }

    fn pop(&self) -> Option<usize> {
        // SAFETY: blocks stay mapped. If another thread has just taken this one, the value is not used.
        self.change(|first| (first != 0).then(|| unsafe { link(first) }.load(Relaxed)))
    }

    /// The block must be the caller's to give.
    unsafe fn push(&self, block: usize) {
        self.change(|first| {
            // SAFETY: the caller's promise.
            unsafe { link(block) }.store(first, Relaxed);
            Some(block)
        });
    }

    /// Maps blocks of `size` bytes, and keeps all but the one that it returns.
    #[cold]
    fn refill(&self, size: usize) -> *mut u8 {
        let length = size.max(2 * PAGE);
        let first = map(length);
        if !first.is_null() {
            for offset in (size..length).step_by(size) {
                // SAFETY: the block is new.
                unsafe { self.push(first.expose_provenance() + offset) };
            }
        }
        first
    }
}

unsafe fn link(block: usize) -> &'static AtomicUsize {
    // SAFETY: the caller gives a block, which is aligned and stays mapped.
    unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(block)) }
}

impl Allocator {
    fn list(&self, layout: Layout) -> Option<(&FreeList, usize)> {
        let size = layout.size().max(layout.align()).max(SMALLEST).next_power_of_two();
        Some((self.0.get((size / SMALLEST).ilog2() as usize)?, size))
    }
}

// SAFETY: a block has one owner at a time, and is aligned to its size or to a page.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.list(layout) {
            _ if layout.align() > PAGE => ptr::null_mut(),
            Some((list, size)) => {
                list.pop().map_or_else(|| list.refill(size), ptr::with_exposed_provenance_mut)
            }
            None => map(layout.size()),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block that `alloc` gave for the same layout.
        unsafe {
            match self.list(layout) {
                Some((list, _)) => list.push(block.expose_provenance()),
                None => unmap(block, layout.size()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_never_share_a_block() {
        std::thread::scope(|scope| {
            for mark in 1..=4 {
                scope.spawn(move || {
                    for round in 0..2000 {
                        let blocks = [1, 16, 17, 5000, 70_000].map(|size| vec![mark; size + round % 3]);
                        assert!(blocks.iter().flatten().all(|&byte: &u8| byte == mark));
                    }
                });
            }
        });
    }
}
