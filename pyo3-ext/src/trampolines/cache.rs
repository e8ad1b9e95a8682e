//! From a code object's address to its trampoline's, in two loads and without a lock.
//!
//! Each code object has one entry that it may use, and shares it with others. An entry holds the
//! trampoline's address, and that address XOR the code object's, so a half-written one reads as a miss.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(super) const ENTRIES: usize = 1 << 14;

#[repr(align(16))]
struct Entry {
    trampoline: AtomicUsize,
    check: AtomicUsize,
}

static CACHE: [Entry; ENTRIES] =
    [const { Entry { trampoline: AtomicUsize::new(0), check: AtomicUsize::new(0) } }; ENTRIES];

/// Which entry a code object may use. None is smaller than 128 bytes.
#[inline]
pub(super) fn index(code: usize) -> usize {
    (code >> 7) % ENTRIES
}

/// The address of a trampoline. `code` is not null.
#[inline]
pub(super) fn get(code: usize) -> Option<usize> {
    let entry = &CACHE[index(code)];
    let trampoline = entry.trampoline.load(Relaxed);
    (entry.check.load(Relaxed) ^ trampoline == code && trampoline != 0).then_some(trampoline)
}

pub(super) fn insert(code: usize, trampoline: usize) {
    let entry = &CACHE[index(code)];
    entry.trampoline.store(trampoline, Relaxed);
    entry.check.store(trampoline ^ code, Relaxed);
}

pub(super) fn clear(index: usize) {
    CACHE[index].check.store(0, Relaxed);
}
