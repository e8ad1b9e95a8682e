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

/// A free list for each size of block.
struct Allocator([FreeList; SIZES]);

/// A stack of free blocks. This word has the address of the first, and each block's first word has that of the next.
///
/// The bits that no address uses count the changes. That solves the ABA problem: a thread that has slept while the first
/// block was taken and given back sees that the list has changed.
struct FreeList(AtomicU64);

/// Linux maps nothing beyond 48 bits unless asked to, and blocks are aligned.
const ADDRESS_BITS: u64 = (1 << 48) - SMALLEST as u64;

impl FreeList {
    /// Atomically replaces the first block with what `new_first` makes of it, and returns the old first block. An empty
    /// list has 0 as its first block. If `new_first` returns `None`, so does this, and nothing changes.
    fn change(&self, mut new_first: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        let update = |word: u64| {
            let first = new_first((word & ADDRESS_BITS) as usize)?;
            // With all address bits set, a carry passes from the count's low bits to its high bits.
            let next_count = (word | ADDRESS_BITS).wrapping_add(1) & !ADDRESS_BITS;
            Some(first as u64 | next_count)
        };
        let old_word = self.0.fetch_update(AcqRel, Acquire, update).ok()?;
        Some((old_word & ADDRESS_BITS) as usize)
    }

    fn pop(&self) -> Option<usize> {
        self.change(|first| {
            if first == 0 {
                return None;
            }
            // SAFETY: blocks stay mapped. If another thread has just taken this block, the value is not used.
            Some(unsafe { link(first) }.load(Relaxed))
        })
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

/// The word of a free block that holds the address of the next.
unsafe fn link(block: usize) -> &'static AtomicUsize {
    // SAFETY: the caller gives a block, which is aligned and stays mapped.
    unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(block)) }
}

impl Allocator {
    /// The free list for a layout, and the size of its blocks. Returns `None` if the layout is too large for a block.
    fn list(&self, layout: Layout) -> Option<(&FreeList, usize)> {
        let size = layout.size().max(layout.align()).max(SMALLEST).next_power_of_two();
        Some((self.0.get((size / SMALLEST).ilog2() as usize)?, size))
    }
}

// SAFETY: a block has one owner at a time, and is aligned to its size or to a page.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > PAGE {
            return ptr::null_mut();
        }
        let Some((list, size)) = self.list(layout) else { return map(layout.size()) };
        match list.pop() {
            Some(block) => ptr::with_exposed_provenance_mut(block),
            None => list.refill(size),
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and the block has the layout's size.
        unsafe {
            let block = self.alloc(layout);
            // A new mapping has zeros already. Writing them would bring in pages that may never be used.
            if !block.is_null() && self.list(layout).is_some() {
                block.write_bytes(0, layout.size());
            }
            block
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
